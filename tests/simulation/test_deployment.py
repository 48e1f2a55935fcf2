"""Power supplies by sensor, the age of readings, and whether all of the traffic fits."""

import numpy as np
import pytest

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
    result = run(set={"filter.method": method, "data.blocks": 40, "sampling.block": 40}, topology=topology)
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
    summary = run(set={"sampling.period": 1, "gossip.protocol": "pdmm"}).summary
    forwarding = summary["forwarding"]
    assert forwarding["schedule_s"] < 32 and not forwarding["schedule_fits"]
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
    assert exchange["gossip_memory_bytes"] == samples < epidemic["gossip_memory_bytes"] < 1.2 * samples
    # An estimate, a pull and a message, each of three moments for every slot and type.
    assert averaging["gossip_memory_bytes"] == 3 * 3 * 64 * 3 * 8
    assert "NOT fit in its 10,240" in describe(averaging) and "NOT fit" not in describe(epidemic)
