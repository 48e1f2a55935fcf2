import numpy as np
import pytest
from scipy.sparse import csr_array

from wsn_agents.topology.network import Network, Sink


@pytest.fixture(scope="session")
def wired():
    """Build a network from edges (a, b[, chance that b hears a, chance that a hears b]). The sink is -1."""

    def build(size, edges):
        a, b, there, back = np.array([(*edge, 1, 1)[:4] for edge in edges], float).reshape(-1, 4).T
        a, b = a.astype(int), b.astype(int)
        up, on = b < 0, b >= 0
        heard = csr_array(
            (np.r_[there[on], back[on]], (np.r_[b[on], a[on]], np.r_[a[on], b[on]])), (size, size)
        )
        heard.sort_indices()
        return Network(
            ids=np.arange(size).astype(str),
            positions=np.zeros((size, 2)),
            located=False,
            indptr=heard.indptr.astype(np.int64),
            indices=heard.indices.astype(np.int32),
            delivery=heard.data,
            clusters=np.zeros(size, int),
            sink=Sink(np.zeros(2), a[up], there[up], back[up]),
        )

    return build
