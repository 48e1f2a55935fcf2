"""Each medium's times, repeats and joules, against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.radio.traffic import SILENT, Traffic, totals
from wsn_agents.energy.ledger import CAUSES
from wsn_agents.energy.power import message_cost
from wsn_agents.radio.air import EVERYONE, PROTOCOL, RELAY, SECOND
from wsn_agents.radio.changes import moved, set_alive
from wsn_agents.topology.graph import hop_distances

PAIR = {"kind": "path", "nodes": 2}
TELOSB = {"device": "telosb"}


def joules(traffic, accounts, node):
    return dict(zip(CAUSES, accounts.joules(traffic.device)[node], strict=True))


def test_ideal_messages_take_their_air_time_in_turn_and_cost_what_a_round_charges():
    traffic = Traffic("ideal", PAIR)
    traffic.offer(0, 0, EVERYONE, 200), traffic.offer(0, 0, EVERYONE, 200)
    seconds = 2 * 5e-3 + 220 * 8 / 150e3
    assert [row[0] / SECOND for row in traffic.arrivals()] == pytest.approx([seconds, 2 * seconds])
    accounts, cost = traffic.run(1), message_cost(traffic.device, 200)
    spent = [joules(traffic, accounts, node)["gossip"] for node in (0, 1)]
    assert spent == pytest.approx([2 * cost.send_j, 2 * cost.receive_j])
    assert accounts.asleep == pytest.approx(1 - 2 * seconds)


@pytest.mark.parametrize("latency", [0, 0.25])
def test_a_stated_latency_is_exact(latency):
    traffic = Traffic("ideal", PAIR, {"latency": latency})
    traffic.offer(5, 0, EVERYONE, 2000), traffic.offer(5, 0, EVERYONE, 1)
    assert traffic.arrivals(5 + int(latency * SECOND)) == []
    assert [row[0] for row in traffic.arrivals()] == [5 + latency * SECOND] * 2


def test_a_lone_csma_sender_waits_a_mean_backoff_and_its_radio_never_sleeps():
    traffic = Traffic("csma", PAIR, energy=TELOSB).plan(50, 10, 5000, [0, SILENT])
    accounts = traffic.run(50_001)
    assert traffic.totals[1] / 5000 / 1000 == pytest.approx(3.5 * 320 + 128 + 192 + 67 * 32, rel=0.01)
    assert accounts.sending[PROTOCOL] == pytest.approx([5000 * 67 * 32e-6, 5000 * 11 * 32e-6])
    assert accounts.receiving[PROTOCOL] == pytest.approx(accounts.sending[PROTOCOL, ::-1])
    assert accounts.duty_cycle == pytest.approx(1)
    idle = 50_001 - 5000 * 78 * 32e-6
    assert joules(traffic, accounts, 0)["listening"] == pytest.approx(idle * 3 * 18.8e-3, rel=1e-4)


@pytest.mark.parametrize(("mac", "tries"), [("csma", 4), ("tsch", 8)])
def test_repeats_follow_the_geometric_law_and_nothing_is_delivered_twice(mac, tries):
    traffic = Traffic(mac, PAIR, links={"loss": 0.5}).plan(50, 60, 10_000, [0, SILENT])
    count = totals(traffic.run())
    unacknowledged = 1 - 0.5**2
    assert count["sent"] / 1e4 == pytest.approx((1 - unacknowledged**tries) / 0.25, rel=0.02)
    assert count["no_ack"] / 1e4 == pytest.approx(unacknowledged**tries, abs=0.015)
    assert traffic.totals[0] / 1e4 == pytest.approx(1 - 0.5**tries, abs=0.008)
    assert count["received"] - count["duplicates"] == count["delivered"] == traffic.totals[0]
    assert count["sent"] - count["retries"] == 10_000


def test_a_sensor_that_moves_away_stops_hearing():
    traffic = Traffic("csma", {"kind": "grid", "nodes": 2, "range": 2}).plan(50, 1, 200, [EVERYONE, SILENT])
    heard = totals(traffic.run(100))["received"]
    places = 10 * traffic.network.positions
    traffic.air = moved(traffic.air, 100 * SECOND, traffic.network, places, traffic.budget)
    assert totals(traffic.run())["received"] == heard >= 99


def test_an_idle_tsch_network_has_the_duty_cycle_of_its_schedule():
    accounts = Traffic("tsch", {"kind": "geometric", "nodes": 25}).run(17 * 31 * 397 / 100)
    free = 16 / 17 * 30 / 31
    listening, beacons = 0.22 * (1 - free * 396 / 397), 41 * 32e-6 / 0.01 * free / 397
    assert accounts.duty_cycle == pytest.approx(listening + beacons, rel=1e-12)


@given(st.permutations([3, 4, 7]), st.integers(0, 300), st.integers(0, 300))
def test_idle_listening_is_that_of_a_walk_through_the_slots_a_sensor_lived(lengths, wakes, lives):
    keys = dict(zip(("unicast_slots", "broadcast_slots", "beacon_slots"), lengths, strict=True))
    traffic = Traffic("tsch", {"kind": "ring", "nodes": 6}, keys)
    for slot, alive in ((0, False), (wakes, True), (wakes + lives, False)):
        set_alive(traffic.air, slot * 10**7, np.full(6, alive))
    accounts, cells, slots = traffic.run(10), traffic.air.cells, np.arange(wakes, wakes + lives)[:, None]
    data = (slots % lengths[0] == cells["unicast"]) | (slots % lengths[1] == 0)
    listens = data | ((slots - 1) % lengths[2] == cells["beacon"])
    beacons = ~data & (slots % lengths[2] == cells["beacon"])
    assert accounts.listening == pytest.approx(0.0022 * listens.sum(axis=0))
    assert accounts.sending[RELAY] == pytest.approx(41 * 32e-6 * beacons.sum(axis=0))


def test_a_tsch_broadcast_waits_for_the_shared_cell_and_replaces_listening():
    idle, traffic = Traffic("tsch", PAIR).run(1), Traffic("tsch", PAIR)
    traffic.offer(1, 0, EVERYONE, 50)
    assert [row[0] for row in traffic.arrivals()] == [310_000_000 + 2_120_000 + 67 * 32_000]
    assert traffic.run(1).radio_on - idle.radio_on == pytest.approx(67 * 32e-6 - np.array([0.0022, 0.0011]))


def test_tsch_senders_that_share_a_cell_back_off_until_all_get_through():
    traffic = Traffic("tsch", {"kind": "star", "nodes": 6})
    for leaf in range(1, 6):
        traffic.offer(0, leaf, traffic.link(leaf, 0), 50)
    assert sorted(row[3] for row in traffic.arrivals()) == [1, 2, 3, 4, 5]
    assert totals(traffic.run())["collision"] >= 4


def test_more_channels_mean_fewer_collisions():
    def collisions(channels):
        traffic = Traffic(
            "tsch", {"kind": "geometric", "nodes": 200}, {"channels": channels, "unicast_slots": 3}
        )
        links = traffic.network.indptr[:-1] + traffic.network.degrees // 2
        return totals(traffic.plan(50, 0.5, 40, np.where(traffic.network.degrees, links, SILENT)).run())[
            "collision"
        ]

    assert collisions(16) < collisions(1) / 2


def test_25_tsch_sensors_in_light_traffic_are_on_for_two_to_three_percent_and_lose_nearly_nothing():
    traffic = Traffic("tsch", {"kind": "geometric", "nodes": 25, "degree": 8, "connected": True})
    network = traffic.network
    hops = hop_distances(network.indptr, network.indices, 0)[network.indices]
    uplinks = [
        start + hops[start:end].argmin()
        for start, end in zip(network.indptr, network.indptr[1:], strict=False)
    ]
    accounts = traffic.plan(50, 10, 360, [SILENT, *uplinks[1:]]).run(3610)
    assert 0.02 < accounts.duty_cycle.mean() < 0.03
    assert traffic.totals[0] > 0.998 * 24 * 360


@pytest.mark.slow
def test_fetching_ahead_in_a_large_network_changes_no_bit():
    runs = [Traffic("csma", {"kind": "grid", "nodes": 30_000}, compiled=mode) for mode in (True, False)]
    assert all(
        totals(run.plan(50, 0.01, 3, np.where(np.arange(30_000) < 40, -1, SILENT)).run())["collision"]
        for run in runs
    )
    assert all(np.array_equal(one, other) for one, other in zip(runs[0].air, runs[1].air, strict=True))
