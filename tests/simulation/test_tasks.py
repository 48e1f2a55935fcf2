"""Tasks, plain numbers, and graphs that are directed or change."""

import networkx as nx
import numpy as np
import pytest

from gallery.directed_push_sum import DirectedPushSum
from gallery.dynamic_average import DynamicAverage
from gallery.max_consensus import MaxConsensus
from tests.jobs import SMALL, adjacency, consensus
from wsn_agents import InputError, Protocol, Simulation, Values, norm

RNG = np.random.default_rng(5)


class HeavyBall(Protocol):
    momentum = 0.3

    class Sensor:
        pull: Values
        velocity: Values

    def broadcast(self, sensor, message):
        message.value = sensor.estimate

    def receive(self, sensor, link, message):
        sensor.pull += 0.08 * (message.value - sensor.estimate)

    def update(self, sensor):
        sensor.velocity = self.momentum * sensor.velocity + sensor.pull
        sensor.estimate += sensor.velocity
        sensor.pull = 0.0


@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_a_linear_protocol_on_plain_numbers_also_yields_the_variance(offset):
    readings = RNG.normal(offset, 2, 30)
    result = consensus(topology=SMALL, gossip={"protocol": HeavyBall}, fields={"reading": readings})
    assert result.summary["verdict"] == "converged" and result.summary["stop"] == "sensors"
    np.testing.assert_allclose(result["mean"], readings.mean(), atol=1e-6 * readings.std(), rtol=0)
    np.testing.assert_allclose(result["variance"], readings.var(), rtol=1e-6)


class Literal(HeavyBall):
    """Says what it means in every way that is not linear."""

    def update(self, sensor):
        if sensor.id == 0:
            sensor.estimate = 5.0
        elif sensor.pull > 0 and norm(sensor.pull) > 0.01:
            sensor.estimate = (
                np.floor(sensor.estimate) + abs(sensor.pull) * sensor.pull + max(sensor.reading, 20.5)
            )
        sensor.pull = 0.0


@pytest.mark.parametrize("compile", [True, False])
def test_numbers_mean_what_they_say(compile):
    gossip, x = (
        {"protocol": Literal, "stop": "never", "max_rounds": 1, "compile": compile},
        RNG.normal(20, 2, 30),
    )
    result = consensus(topology=SMALL, gossip=gossip, fields={"reading": x})
    pull = 0.08 * (adjacency(result) @ x - result["degree"].values * x)
    expected = np.where(pull > 0.01, np.floor(x) + pull**2 + np.maximum(x, 20.5), x)
    np.testing.assert_allclose(result["mean"], [5.0, *expected[1:]], atol=1e-12)
    assert result["variance"].isnull().all() and "not linear" in result.summary["notes"][-1]


@pytest.mark.parametrize("protocol", ["pdmm", HeavyBall])
def test_sensors_agree_on_a_vector_and_stop_by_themselves(protocol):
    readings = RNG.normal([0, 100, -5], [1, 10, 0.01], (30, 3))
    result = consensus(topology=SMALL, gossip={"protocol": protocol}, fields={"reading": readings})
    assert (result.summary["verdict"], result.summary["task"], result.summary["stop"]) == (
        "converged",
        "mean",
        "sensors",
    )
    assert (abs(result["mean"] - readings.mean(axis=0)) <= 1e-6 * readings.std(axis=0)).all()


def test_the_maximum_takes_its_holders_eccentricity_and_the_observer_says_that_it_stopped():
    graph, readings = nx.path_graph(9), np.eye(9)[2]
    result = consensus(
        topology={"graph": graph}, gossip={"protocol": MaxConsensus}, fields={"reading": readings}
    )
    assert (result.summary["verdict"], result.summary["rounds"], result.summary["stop"]) == (
        "converged",
        6,
        "observer",
    )
    assert (result["estimate"] == 1).all() and "observer" in result.summary["notes"][-1]


def test_a_users_error_sees_the_chosen_living_sensors():
    def gap(estimate, round):
        assert len(estimate) == (3 if round <= 2 else 2)
        return np.ptp(estimate)

    gossip, crash = (
        {"protocol": MaxConsensus, "tolerance": 0.5},
        {"round": 2, "action": "crash", "nodes": [8]},
    )
    tables = {"topology": {"graph": nx.path_graph(9)}, "gossip": gossip, "fields": {"reading": np.eye(9)[0]}}
    result = consensus(task={"error": gap, "nodes": [0, 5, 8]}, events=[crash], **tables)
    assert result["error"].values.tolist() == [1, 1, 1, 1, 1, 0] and result.summary["converged"]
    with pytest.raises(InputError, match="task.error takes 'state'"):
        consensus(task=lambda state: 0.0, **tables)


def test_a_users_error_sees_ids_and_where_the_sensors_are_now():
    events = [
        {"round": 2, "action": "move", "nodes": [3], "to": [7, 1]},
        {"round": 4, "action": "crash", "nodes": [1]},
    ]
    gossip = {"protocol": MaxConsensus, "compile": False, "stop": "never", "max_rounds": 5}
    result = consensus(
        topology={"kind": "grid", "nodes": 4},
        gossip=gossip,
        task=lambda id, position: 100 * id.sum() + position[:, 0].sum(),
        events=events,
    )
    assert result["error"].sel(round=[1, 3, 5]).values.tolist() == [602, 608, 507]


def test_tracking_error_is_the_distance_from_the_signals_mean():
    signal = np.sin(np.arange(41)[:, None] / 7 + np.arange(30))
    tables = {"topology": SMALL, "gossip": {"protocol": DynamicAverage}, "record": "estimate"}
    result = consensus(task={"signal": signal}, **tables)
    expected = np.sqrt(((result["estimate"].values - signal.mean(axis=1, keepdims=True)) ** 2).mean(axis=1))
    np.testing.assert_allclose(result["error"], expected)
    assert (result.summary["verdict"], result.summary["rounds"]) == ("finished", 40)
    again = consensus(
        shards=3, set={"gossip.max_rounds": 40}, task={"signal": lambda round: signal[round]}, **tables
    )
    assert again.summary["digest"] == result.summary["digest"]


def metropolis(graph):
    linked = nx.to_numpy_array(graph, range(10))
    weights = linked / (1 + np.maximum.outer(linked.sum(axis=1), linked.sum(axis=1)))
    return weights + np.diag(1 - weights.sum(axis=1))


def sparse_graph(round, directed=False):
    return nx.gnp_random_graph(10, 0.15, seed=round % 7, directed=directed)


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize(
    "graphs", [sparse_graph, [sparse_graph(round) for round in range(7)]], ids=["function", "list"]
)
def test_a_sequence_of_graphs_has_metropolis_weights_from_the_current_degrees(graphs, shards):
    x = first = RNG.normal(size=10)
    gossip = {"protocol": "linear", "stop": "never", "max_rounds": 12}
    result = consensus(shards=shards, topology={"graph": graphs}, gossip=gossip, fields={"reading": first})
    for round in range(12):
        x = metropolis(sparse_graph(round)) @ x
    np.testing.assert_allclose(result["mean"], x, atol=1e-12)
    assert result.summary["error"] == pytest.approx(np.std(x) / np.std(first), rel=1e-6)
    assert result.summary["messages"] == sum(2 * sparse_graph(round).number_of_edges() for round in range(12))
    assert not any(result.summary["dropped"].values())


def test_push_sum_keeps_the_mean_on_directed_graphs_that_change():
    tables = {"topology": {"graph": lambda round: sparse_graph(round, True)}, "links": {"one_way": True}}
    result = consensus(gossip={"protocol": DirectedPushSum}, **tables)
    assert result.summary["converged"]
    np.testing.assert_allclose(result["mean"], result["reading"].mean(), atol=1e-5)


def test_one_way_links_are_kept_only_when_asked_and_only_for_protocols_that_can_use_them():
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 0), (0, 2)])
    tables = {"topology": {"graph": graph}, "links": {"one_way": True}, "engine": {"kind": "local"}}
    with Simulation(gossip={"protocol": "push-sum"}, **tables) as sim:
        assert (sim["in_degree"].values.tolist(), sim["out_degree"].values.tolist()) == ([1, 1, 2], [2, 1, 1])
        assert sim.run() and sim.result().summary["converged"]
    for protocol in ("pdmm", "linear"):
        with pytest.raises(InputError, match="needs links that work both ways"):
            Simulation(gossip={"protocol": protocol}, **tables)
    assert consensus(topology={"graph": graph}).summary["links"] == 1


def test_error_is_against_the_whole_network_when_asked():
    tables = {"topology": {"graph": nx.Graph([(0, 1), (2, 3)])}, "fields": {"reading": [0, 2, 4, 6]}}
    gossip = {"protocol": "linear", "stop": "never", "max_rounds": 5}
    assert consensus(gossip=gossip, **tables).summary["error"] == 0
    whole = consensus(gossip=gossip, task={"whole_network": True}, **tables).summary
    assert whole["error"] == pytest.approx(4 / 20**0.5, rel=1e-6) and not whole["converged"]
