import numpy as np
import pytest


@pytest.fixture(scope="session")
def walks():
    """Makes (truth, samples): a few shared random walks, mixed into each series with a little of its own."""

    def make(slots=96, nodes=5, types=2, rho=0.4, seed=0):
        rng = np.random.default_rng(seed)
        common = rng.normal(size=(slots, 2)).cumsum(axis=0) @ rng.normal(size=(2, nodes * types))
        own = 0.1 * rng.normal(size=(slots, nodes * types)).cumsum(axis=0)
        truth = 20 + (common + own).reshape(slots, nodes, types)
        awake = rng.random((slots, nodes)).argsort(axis=0) < max(1, round(rho * slots))
        return truth, np.where(awake[:, :, None], truth, np.nan)

    return make


@pytest.fixture(scope="session")
def recording(shared):
    """Reads a whole reference recording as (truth, samples at rho = 0.2)."""
    import pandas as pd

    def read(name):
        rows = pd.read_csv(shared / "data" / name / "readings.csv.gz")
        wide = rows.pivot(index="time", columns="node")
        truth = wide.to_numpy().reshape(len(wide), -1, rows["node"].nunique()).swapaxes(1, 2)
        awake = np.random.default_rng(0).random((*truth.shape[:2], 1)) < 0.2
        return truth, np.where(awake, truth, np.nan)

    return read
