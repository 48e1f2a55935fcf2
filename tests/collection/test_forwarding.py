from dataclasses import asdict

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsn_agents.collection import relay
from wsn_agents.collection.forwarding import forward
from wsn_agents.collection.packets import Format, encode
from wsn_agents.energy.ledger import CAUSES, sensing_joules
from wsn_agents.energy.settings import EnergySettings

SEND_W, RECEIVE_W = 3.3 * (1e-6 + 1.6e-7 + 3.1e-2), 3.3 * (1.6e-7 + 1.8e-2)
BYTE_S = 8 / 150e3
PACKET_S, ACK_S, BEACON_S = 5e-3 + 127 * BYTE_S, 10 * BYTE_S, 5e-3 + 18 * BYTE_S
DIAMOND = [(0, -1), (1, -1), (2, 0), (2, 1, 1, 0.5), (3, 2)]


def collect(network, packets=1, dead=(), known_dead=(), retries=30, **changes):
    """By default, each sensor sends `packets` full ones."""
    sensors, links = np.arange(network.size), np.ones(len(network.indices), bool)
    settings = {
        "alive": ~np.isin(sensors, dead),
        "known_alive": ~np.isin(sensors, known_dead),
        "open": links,
        "known_open": links,
        "sizes": [[117] * count for count in np.broadcast_to(packets, network.size)],
        "device": EnergySettings(retries=retries),
        "burst": None,
        "seed": 0,
        "block": 0,
    }
    return forward(network, **(settings | changes))


def cause(result, name):
    return result.joules[:, CAUSES.index(name)]


@pytest.mark.parametrize(("samples", "packets", "awake_microjoules"), [(102, 6, 17), (512, 27, 83)])
def test_a_leaf_spends_what_equation_9_says(wired, samples, packets, awake_microjoules):
    volts, slots, rho = 3.3, 512, samples / 512
    p_soff, p_toff = volts * (1.5e-7 + 0.01e-6), volts * 10e-6
    t_store = 3 * 5.25e-5
    t_nv = samples * t_store
    t_send = packets * 5e-3 + (samples * 6 + packets * 10) * 8 / 150e3
    t_sleep = 600 - rho * (5e-4 + 2e-5 + 1e-5 + t_store) - t_nv / slots
    p_store = volts * 7.5e-3 + p_soff + p_toff
    expected = {
        "wake-up": rho * 5e-4 * (volts * 7.5e-3 + p_soff + p_toff),
        "sampling": rho
        * (2e-5 * (volts * (1.1e-3 + 3e-4) + p_toff) + 1e-5 * (volts * (1.1e-3 + 150e-6) + p_toff)),
        "storage": rho * t_store * p_store + t_nv * p_store / slots,
        "sending": t_send * (volts * 1e-6 + p_soff + volts * 3.1e-2) / slots,
        "sleep": t_sleep * (volts * 1.3e-6 + p_soff + p_toff),
    }

    types = ("temperature", "humidity", "light")
    sent = encode(Format((None,) * 3), np.random.default_rng(0).normal(20, 1, (samples, 3)))
    joules = collect(wired(2, [(0, -1), (1, 0)]), sizes=[list(map(len, sent))] * 2).joules
    joules = joules + sensing_joules(EnergySettings(), np.full(2, samples), types, np.full(2, slots), 600)
    leaf = dict(zip(CAUSES, joules[1] / slots, strict=True))
    assert {name: leaf[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    assert round(1e6 * (sum(expected.values()) - expected["sleep"])) == awake_microjoules
    assert round(1e3 * leaf["sleep"], 1) == 22.7


def test_a_chain_pays_for_relaying_acknowledgements_and_the_service_packet(wired):
    result = collect(wired(3, [(0, -1), (1, 0), (2, 1)]), packets=2)
    relayed = np.array([4, 2, 0])
    assert cause(result, "sending") == pytest.approx(2 * PACKET_S * SEND_W)
    assert cause(result, "relaying") == pytest.approx((relayed * (PACKET_S + ACK_S) + PACKET_S) * SEND_W)
    assert cause(result, "receiving") == pytest.approx(
        ((relayed + 1) * PACKET_S + (relayed + 2) * ACK_S) * RECEIVE_W
    )
    assert (result.transmissions, result.bytes) == (12 + 6 + 3, 15 * 127 + 6 * 10)
    assert (result.messages, result.retries, result.packets_lost, result.repairs) == (12 + 12 + 3, 0, 0, 0)
    turns = np.array([0, 2, 6]) * (PACKET_S + ACK_S)
    assert result.schedule.start_s == pytest.approx(4 * PACKET_S + turns)
    assert result.schedule.duration_s == pytest.approx(4 * PACKET_S + 12 * (PACKET_S + ACK_S))
    assert result.arrived.all() and result.hops.tolist() == [1, 2, 3]


def test_loss_retries_and_duplicates_follow_their_closed_forms(wired):
    count, up, down = 10_000, 0.6, 0.7
    result = collect(wired(1, [(0, -1, up, down)]), count, retries=2)
    attempts = sum((1 - up * down) ** k for k in range(3))
    assert result.packets_lost == (~result.arrived).sum() == pytest.approx(count * 0.4**3, rel=0.1)
    assert result.retries == pytest.approx(count * (attempts - 1), rel=0.03)
    assert result.duplicates == pytest.approx(count * (attempts * up - (1 - 0.4**3)), rel=0.06)
    assert cause(result, "sending") == pytest.approx((count + result.retries) * PACKET_S * SEND_W)


@pytest.mark.parametrize(("burst", "run"), [(None, 1 / 0.7), (1, 1 / 0.7), (6, 6)])
def test_bursts_keep_the_loss_rate_and_have_their_length(wired, burst, run):
    lost = ~collect(wired(1, [(0, -1, 0.7, 1)]), 15_000, retries=0, burst=burst).arrived[0]
    assert lost.mean() == pytest.approx(0.3, abs=0.03)
    assert lost.sum() / (np.diff(lost.astype(int)) == 1).sum() == pytest.approx(run, rel=0.1)


def test_a_payload_that_is_too_long_needs_all_its_pieces(wired):
    network = wired(1, [(0, -1, 0.6, 1)])
    pieces = collect(network, 600, retries=0).arrived[0]
    result = collect(network, retries=0, sizes=[[250] * 200])
    assert np.array_equal(result.arrived[0], pieces.reshape(200, 3).all(axis=1))
    assert (
        0 < result.arrived.sum() < 200 and result.bytes == 200 * 280 + 127 + 18
    )  # the flood, and a route request


def test_an_orphan_finds_out_by_silence_pays_for_it_and_loses_nothing(wired):
    network = wired(4, [(0, -1), (1, -1), (2, 0), (3, 2), (2, 1)])
    tree = collect(network).parent
    dead, other = tree[2], 1 - tree[2]
    surprised = collect(network, 3, dead=[dead], retries=5)
    told = collect(network, 3, dead=[dead], known_dead=[dead], retries=5)
    assert surprised.parent[2] == other and (surprised.repairs, told.repairs) == (1, 0)
    assert np.array_equal(surprised.arrived, told.arrived) and surprised.arrived.sum() == 9
    assert not surprised.joules[dead].any()
    assert cause(surprised, "sending")[2] - cause(told, "sending")[2] == pytest.approx(6 * PACKET_S * SEND_W)
    # The orphan and its child each ask and answer; the new parent only answers.
    beacons = (cause(surprised, "relaying") - cause(told, "relaying")) / (BEACON_S * SEND_W)
    assert beacons[[other, 2, 3]] == pytest.approx([1, 2, 2])
    assert surprised.schedule.duration_s > told.schedule.duration_s + 6 * PACKET_S


def test_a_working_route_is_kept_when_a_better_one_appears(wired):
    result = collect(wired(4, DIAMOND), known_dead=[0])
    assert result.parent.tolist() == [-1, -1, 1, 2] and result.repairs == 1 and result.arrived.all()


def test_a_sensor_with_no_route_sends_no_data(wired):
    result = collect(wired(2, [(0, -1)]), 4)
    assert result.parent.tolist() == [-1, -2] and result.packets_lost == 4
    assert result.arrived.sum(axis=1).tolist() == [4, 0] and cause(result, "sending")[1] == 0


@pytest.mark.parametrize("changes", [{"packets": 0}, {"dead": [0, 1, 2, 3]}])
def test_nothing_to_send(wired, changes):
    result = collect(wired(4, DIAMOND), **changes)
    assert not result.arrived.any() and result.packets_lost == 0


@given(st.integers(0, 10_000))
def test_after_any_failures_exactly_the_connected_sensors_deliver(wired, seed):
    rng = np.random.default_rng(seed)
    graph = nx.relabel_nodes(nx.gnp_random_graph(21, 0.2, seed), {20: -1})
    network = wired(20, [(max(edge), min(edge), *rng.uniform(0.7, 1, 2)) for edge in graph.edges])
    dead, known_dead = rng.choice(20, (2, 4))
    open, known_open = rng.random((2, len(network.indices))) < 0.9
    samples = rng.integers(1, 40, 20)
    result = collect(network, samples, dead, known_dead, open=open, known_open=known_open)

    rows = np.repeat(np.arange(20), network.degrees)
    graph.remove_edges_from(zip(rows[~open], network.indices[~open], strict=True))
    graph.remove_nodes_from(dead)
    connected = np.isin(np.arange(20), list(nx.node_connected_component(graph, -1)))
    assert np.array_equal(result.arrived.sum(axis=1), samples * connected)
    assert np.array_equal(result.parent != -2, connected)
    assert all(graph.has_edge(sensor, result.parent[sensor]) for sensor in np.flatnonzero(connected))
    assert not result.joules[dead].any()


def test_compiled_and_interpreted_runs_agree_and_blocks_differ(wired, monkeypatch):
    network = wired(4, [(a, b, 0.7, 0.6) for a, b, *_ in DIAMOND])
    job = {"packets": 50, "dead": [0], "retries": 2, "burst": 3.0}
    interpreted = collect(network, **job)
    monkeypatch.setattr(relay, "INTERPRETED_HOPS", -1)
    np.testing.assert_equal(asdict(collect(network, **job)), asdict(interpreted))
    assert not np.array_equal(collect(network, **job, block=1).arrived, interpreted.arrived)
