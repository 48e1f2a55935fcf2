"""Short ways to run the product in process, and to check its answers directly."""

import numpy as np
import pytest

import wsn_agents

SMALL = {"kind": "geometric", "nodes": 30, "degree": 8, "connected": True}
# The engine treats all protocols alike, but for whether they send by link or to all.
UNICAST_AND_BROADCAST = "pdmm", "linear"
FAULTS = {
    "links": {"loss": 0.2, "delay": 2, "burst": 2},
    "events": [
        {"round": 22, "action": "crash", "nodes": [1, 4]},
        {"round": 30, "action": "partition", "share": 0.4},
        {"round": 37, "action": "recover", "nodes": [4]},
        {"round": 41, "action": "set-reading", "nodes": [2], "value": 9.0},
        {"round": 48, "action": "heal"},
    ],
}


def quick_for(values, *quick):
    """Parameters for a test. All but the `quick` ones run with `pytest -m thorough`."""
    assert all(value in values for value in quick)
    return [
        pytest.param(
            *value if isinstance(value, tuple) else [value],
            marks=() if value in quick else pytest.mark.thorough,
        )
        for value in values
    ]


def consensus(scenario=None, shards=1, **tables):
    return wsn_agents.consensus(scenario, engine={"kind": "local", "shards": shards}, **tables)


def run(scenario=None, set=None, shards=1, **tables):
    """A short main job."""
    quick = {
        "sampling.block": 32,
        "sink.methods": ["linear"],
        "engine.kind": "local",
        "engine.shards": shards,
    }
    return wsn_agents.run(scenario, quick | (set or {}), **tables)


def write_nodes(path, positions, **columns):
    import pandas as pd

    table = pd.DataFrame(np.asarray(positions), columns=list("xyz"[: len(positions[0])])).assign(**columns)
    table.to_csv(path, index_label="node")
    return path


def adjacency(result):
    """Dense, from the result's own list of links."""
    matrix = np.zeros((result.summary["sensors"],) * 2, bool)
    matrix[tuple(result["link_nodes"].values.T)] = True
    return matrix | matrix.T


def assert_agreed(result, together, tolerance=1e-6):
    """`together[i, j]` says that sensor j's reading belongs in sensor i's statistics."""
    readings = result["reading"].values.astype(np.longdouble)
    for sensor in np.flatnonzero(result["alive"].values):
        own = readings[together[sensor]]
        assert abs(result["mean"].values[sensor] - own.mean()) <= tolerance * own.std() + 1e-9
        assert abs(result["variance"].values[sensor] - own.var()) <= tolerance * own.var() + 1e-9
