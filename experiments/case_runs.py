"""Runs the main job on a reference case."""

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

import wsn_agents
from experiments.accuracy import cases, cube, positions_of, truth_of


def run_case(name, changes):
    """In process, with the smoother alone, and all sensors in range of each other."""
    case = cases().CASES[name]
    table = truth_of(case)
    nodes = table.columns.get_level_values(0).unique()
    labels = {"time": pd.to_datetime(table.index).values, "node": list(nodes), "type": list(case.types)}
    positions = positions_of(case, nodes)
    settings = {
        "data.readings": xr.DataArray(cube(table), labels, list(labels)),
        "topology.graph": _graph(nodes, positions),
        "sink.methods": "smoother",
        "engine.kind": "local",
    }
    return wsn_agents.run(set=settings | changes, progress=False)


def case_snr(name, result):
    """The reference score of a run's first method, which leaves out no reading."""
    table = truth_of(cases().CASES[name])
    rebuilt = result["reconstruction"][0].sel(node=list(table.columns.get_level_values(0).unique()))
    return cases().snr_db(table, rebuilt.values.reshape(table.shape))


def _graph(nodes, positions):
    graph = nx.complete_graph(nodes)
    if positions is not None:
        nx.set_node_attributes(graph, dict(zip(nodes, np.asarray(positions).tolist(), strict=True)), "pos")
    return graph
