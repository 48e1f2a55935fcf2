import json
from math import ceil, cos, log, pi

import pytest
import xarray as xr

from wsn_agents.commands.topology import describe, describe_network, topology
from wsn_agents.topology.build import build_network
from wsn_agents.topology.dataset import network_dataset
from wsn_agents.topology.settings import LinkSettings, TopologySettings


def built(**topology):
    return build_network(TopologySettings(**topology), LinkSettings(), 0)


def test_the_summary_says_how_far_the_sink_is():
    summary = topology(topology={"kind": "path", "nodes": 5, "sink": 0}).summary
    assert "the farthest is 4 hops away" in describe(summary)


def test_a_path_is_described_by_its_closed_forms():
    summary = describe_network(built(kind="path", nodes=5))
    factor = (1 + 2 * cos(pi / 5)) / 3
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert (summary["links"], summary["components"], summary["diameter"]) == (4, 1, 4)
    assert summary["spectral_gap"] == pytest.approx(1 - factor)
    assert summary["predicted_rounds"] == ceil(log(1e-6) / log(factor))
    assert summary["cut_vertices"] == ["1", "2", "3"]
    assert "Diameter          4 hops" in describe(summary)


def test_sensors_without_links_are_named():
    summary = describe_network(built(kind="grid", nodes=3, range=0.5, sink=0))
    assert (summary["components"], summary["diameter"], summary["predicted_rounds"]) == (3, 0, 0)
    assert "No route to sink  1, 2" in describe(summary)


def test_weights_that_oscillate_never_converge():
    assert "linear never" in describe(describe_network(built(kind="ring", nodes=6), weights="max-degree"))


def test_parts_past_their_limits_are_skipped_with_a_reason():
    network = built(kind="grid", nodes=450**2)
    summary = describe_network(network)
    assert (summary["diameter"], summary["spectral_gap"], summary["cut_vertices"]) == (898, None, None)
    assert describe(summary).count("skipped: computed for at most") == 2
    assert "link_nodes" not in network_dataset(network)


def test_the_dataset_survives_a_file(tmp_path):
    dataset = network_dataset(built(kind="ring", nodes=4))
    assert dataset.link_nodes.values.tolist() == [[0, 1], [0, 3], [1, 2], [2, 3]]
    dataset.to_netcdf(tmp_path / "network.nc", engine="h5netcdf")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "network.nc"), dataset)
