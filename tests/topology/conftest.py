import networkx as nx
import numpy as np
import pytest

from wsn_agents.topology.build import build_network
from wsn_agents.topology.settings import LinkSettings, TopologySettings


@pytest.fixture(scope="session")
def build():
    def built(radio=None, seed=0, **topology):
        return build_network(TopologySettings(**topology), LinkSettings(**radio or {}), seed)

    return built


@pytest.fixture(scope="session")
def as_graph():
    def converted(network, open=None):
        hearers = np.repeat(np.arange(network.size), network.degrees)
        pairs = np.column_stack([hearers, network.indices])
        graph = nx.empty_graph(network.size)
        graph.add_edges_from((pairs if open is None else pairs[open]).tolist())
        return graph

    return converted


@pytest.fixture(scope="session")
def as_arrays():
    def converted(graph):
        matrix = nx.to_scipy_sparse_array(graph, nodelist=sorted(graph))
        matrix.sort_indices()
        arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        for array in arrays:
            array.flags.writeable = False  # as they are when they arrive from another process
        return arrays

    return converted
