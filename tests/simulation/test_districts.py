"""Large runs: districts side by side, and results that stream."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest

import wsn_agents
from tests.jobs import run
from tests.simulation.test_checkpoints import interrupt  # noqa: F401
from wsn_agents import InputError
from wsn_agents.collection.districts import find_districts, part_of
from wsn_agents.collection.routing import routing_tree
from wsn_agents.scenario import load_scenario

FOUR = {"kind": "geometric", "nodes": 120, "sinks": 4, "district_size": 40, "connected": True}


@pytest.mark.parametrize("seed", range(8))
def test_districts_keep_clusters_whole_and_every_route_that_there_was(seed):
    topology = {"kind": "geometric", "nodes": 400, "degree": 6, "sinks": 9}
    network = load_scenario({"topology": topology, "seed": seed}).network()
    districts, routed = find_districts(network, 100), routing_tree(network).hops > 0
    assert np.array_equal(np.sort(np.concatenate(districts)), np.arange(400)) and len(districts) > 3
    assert (
        sum(len(np.unique(network.clusters[sensors])) for sensors in districts) == network.clusters.max() + 1
    )
    for sensors in districts:
        assert np.array_equal(routing_tree(part_of(network, sensors)).hops > 0, routed[sensors])


def test_districts_sense_and_filter_as_the_whole_network_does_and_their_totals_add_up():
    events = [
        {"slot": 40, "action": "crash", "share": 0.05},
        {"slot": 9, "action": "set-reading", "nodes": [7], "value": 30.0},
    ]
    tables = {"set": {"data.blocks": 2}, "events": events}
    parts, whole = (run(topology=FOUR | {"district_size": size}, **tables) for size in (40, 120))
    summary = parts.summary
    assert (summary["districts"], whole.summary["districts"]) == (4, 1)
    for name in "truth", "measured", "filtered", "alive":
        np.testing.assert_array_equal(parts[name], whole[name])
    for key in "events", "transmissions", "bytes", "rounds", "sampled_share":
        assert summary[key] == whole.summary[key]
    assert summary["gossip_j"] == pytest.approx(float(parts["energy"].sel(cause="gossip").sum()))

    graph, parent = nx.Graph(parts["link_nodes"].values.tolist()), parts["parent"].values
    assert all(graph.has_edge(child, parent[child]) for child in np.flatnonzero(parent >= 0))
    assert (parts["hops"].values[parent[parent >= 0]] + 1 == parts["hops"].values[parent >= 0]).all()
    complete = parts["reconstruction"].notnull().all("time")
    rmse = np.sqrt(((parts["reconstruction"] - parts["truth"]) ** 2).mean("time"))
    np.testing.assert_allclose(parts["rmse"].where(complete), rmse.where(complete))


def test_a_district_that_is_lost_whole_is_scored_by_the_others():
    whole = run(topology=FOUR)
    lost = whole["catchment"].values == 0
    result = run(
        topology=FOUR, events=[{"slot": 0, "action": "crash", "nodes": np.flatnonzero(lost).tolist()}]
    )
    rebuilt = result["reconstruction"][0]
    rmse = np.sqrt(
        ((rebuilt.fillna(rebuilt.mean(["time", "node"])) - result["truth"]) ** 2).mean(["time", "node"])
    )
    assert list(result.summary["rmse"]["linear"].values()) == pytest.approx(rmse.values)
    assert result.summary["guessed_series"]["linear"] == 3 * lost.sum()


def test_a_saved_run_goes_from_file_to_file_and_resumes_by_district(tmp_path, monkeypatch, interrupt):  # noqa: F811
    given = {"set": {"data.blocks": 2, "sampling.block": 16}, "topology": FOUR}
    whole = run(**given)
    monkeypatch.setattr("wsn_agents.simulation.main_job.run._SAVED_FROM_MEMORY", 0)
    with interrupt(35):
        run(out=tmp_path, **given)
    assert 0 < len(list(tmp_path.glob("checkpoint/*totals*"))) < 4
    resumed = run(out=tmp_path, resume=True, **given)
    assert resumed.summary["digest"] == whole.summary["digest"] and not (tmp_path / "checkpoint").exists()
    for result in resumed, wsn_agents.load(tmp_path):
        assert result.data.equals(whole.data)


def test_a_run_over_the_limit_keeps_its_summary_and_no_more_memory_for_more_blocks():
    def peak(blocks):
        tracemalloc.start()
        given = {
            "data.blocks": blocks,
            "sampling.block": 256,
            "record.limit_mb": 0.01,
            "filter.method": "none",
        }
        result = run(set=given | {"sampling.rho": 0.05})
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result, most

    (result, _), (_, few), (_, many) = peak(1), peak(3), peak(30)
    assert many < 1.2 * few and "were not kept" in result.summary["notes"][-1]
    kept = run(set={"sampling.block": 256, "filter.method": "none", "sampling.rho": 0.05})
    assert result.summary["snr_db"] == kept.summary["snr_db"] and result["rmse"].equals(kept["rmse"])
    with pytest.raises(InputError, match="`out`"):
        result["truth"]
