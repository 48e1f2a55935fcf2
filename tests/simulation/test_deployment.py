"""Power supplies by sensor, the age of readings, and whether all of the traffic fits."""

import networkx as nx
import numpy as np
import pytest

import wsn_agents
from tests.jobs import run, write_nodes
from wsn_agents import InputError
from wsn_agents.commands.run import describe

ASLEEP_W = 3.3 * (1.3e-6 + 1.6e-7 + 1e-5)


def square(tmp_path, **columns):
    return {
        "path": write_nodes(tmp_path / "nodes.csv", [[0, 0], [1, 0], [0, 1], [1, 1]], **columns),
        "range": 2,
    }


@pytest.mark.parametrize("method", ["none", "eb"])
def test_each_sensor_lives_on_its_own_supply(tmp_path, method):
    topology = square(
        tmp_path,
        power=["Mains", "", "harvesting", "battery"],
        battery_j=[0.01, 10.5 * 600 * ASLEEP_W, 30, None],
        harvest_w=[None, None, 1e-2, ASLEEP_W / 2],
    )
    result = run(
        set={"filter.method": method, "data.blocks": 40, "sampling.block": 40, "radio.mac": "ideal"},
        topology=topology,
    )
    spent, seconds = result["energy"].sum("cause").values, 1600 * 600
    assert result["alive"].values.tolist() == [True, False, True, True] and spent[2] > 30
    assert (result.summary["shortest_lived"], result.summary["first_battery_death_slot"]) == ("1", 10)
    days = result["battery_days"].values
    assert days[0] == days[2] == np.inf
    assert days[3] == pytest.approx(27_000 / (spent[3] / seconds - ASLEEP_W / 2) / 86_400)


def test_a_network_on_mains_has_no_battery_to_lose(tmp_path):
    summary = run(topology=square(tmp_path, power="mains"), energy={"self_discharge": 0.5}).summary
    assert "unlimited" in describe(summary) and summary["converged"]
    assert summary["energy_j"]["sleep"] == pytest.approx(4 * 32 * 600 * ASLEEP_W, rel=1e-4)


@pytest.mark.parametrize(
    ("column", "value"),
    [("power", "coal"), ("power", "harvesting"), ("battery_j", 0), ("battery_j", "big"), ("harvest_w", -1)],
)
def test_a_bad_supply_is_named(tmp_path, column, value):
    with pytest.raises(InputError, match=f"Node 0 has {column}"):
        run(topology=square(tmp_path, **{column: value}))


def test_a_reading_waits_for_the_end_of_its_block_and_its_sensors_turn():
    summary = run(set={"filter.method": "none", "sampling.rho": 1.0, "data.blocks": 2}).summary
    age, collection = summary["reading_age_s"], summary["forwarding"]["schedule_s"]
    assert age["oldest"] == pytest.approx(31 * 600 + collection)
    assert 15.5 * 600 < age["mean"] < 15.5 * 600 + collection and "up to 5.17 h" in describe(summary)


def test_gossip_counts_against_the_blocks_time():
    clique = {"kind": "complete", "nodes": 8}  # in which only one can speak at a time
    summary = run(set={"sampling.period": 0.1, "gossip.protocol": "pdmm"}, topology=clique).summary
    forwarding = summary["forwarding"]
    assert forwarding["schedule_s"] < 3.2 and not forwarding["schedule_fits"]
    assert forwarding["traffic_s"] > forwarding["schedule_s"] + 8 * summary["bytes"] / 150e3
    assert "of it gossip" in describe(summary)


def test_buffers_are_held_against_the_devices_ram():
    given = {"sampling.block": 64, "sampling.rho": 0.5, "energy.device": "telosb"}
    star = {"topology": {"kind": "star", "nodes": 5}}
    epidemic, averaging, exchange = (
        run(set=given | {"gossip.scope": scope, "gossip.protocol": protocol}, **star).summary
        for protocol, scope in (("epidemic", "network"), ("linear", "network"), ("linear", "neighbourhood"))
    )
    samples = 5 * 32 * 3 * 2  # bytes in all
    assert samples < exchange["gossip_memory_bytes"] < epidemic["gossip_memory_bytes"] < 1.2 * samples
    # An estimate, a pull and a message, each of three moments for every slot and type.
    assert averaging["gossip_memory_bytes"] == 3 * 3 * 64 * 3 * 8
    assert "NOT fit in its 10,240" in describe(averaging) and "NOT fit" not in describe(epidemic)


@pytest.mark.parametrize("layout", [{"kind": "path"}, {"kind": "grid"}])
def test_each_sensor_goes_to_the_nearest_of_several_sinks(layout, tmp_path):
    given, topology = {"filter.method": "none"}, layout | {"nodes": 36}
    one = run(set=given, topology=topology | {"sink": 0})
    two = run(set=given, topology=topology | {"sinks": [0, "35"]}, out=tmp_path)
    graph = nx.Graph(two["link_nodes"].values.tolist())
    away = np.array([[nx.shortest_path_length(graph, node, end) for end in (0, 35)] for node in range(36)])
    assert two["hops"].values.tolist() == np.maximum(away.min(axis=1), 1).tolist()
    assert (away[np.arange(36), two["catchment"]] == away.min(axis=1)).all()
    np.testing.assert_array_equal(two["reconstruction"], one["reconstruction"])
    starts = two["schedule_start"].groupby(two["catchment"]).min()
    assert starts[0] == starts[1] and two["schedule_end"].max() == two.summary["forwarding"]["schedule_s"]
    assert "could not be drawn" not in (tmp_path / "report.html").read_text()
    assert wsn_agents.load(tmp_path)["sink_position"].shape == (2, 2)


def test_a_number_of_sinks_is_spread_evenly():
    grid = {"kind": "grid", "nodes": 36, "spacing": 1.0}
    found = wsn_agents.topology(topology=grid | {"sinks": 4})
    assert found["sink_position"].values.tolist() == [[1, 1], [1, 4], [4, 1], [4, 4]]
    assert np.bincount(found["catchment"]).tolist() == [9] * 4
    for bad, words in (
        ({"sinks": 37}, "only 36"),
        ({"sinks": 2, "sink": 0}, "keep one"),
        ({"sinks": ["x"]}, "x"),
    ):
        with pytest.raises(InputError, match=words):
            wsn_agents.topology(topology=grid | bad)
