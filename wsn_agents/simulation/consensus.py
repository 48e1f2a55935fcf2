"""Gossip alone, from a scenario to its result."""

import time
from typing import Any

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.draws import node_keys
from wsn_agents.errors import InputError
from wsn_agents.files.results import Result
from wsn_agents.progress import Progress
from wsn_agents.scenario import Scenario
from wsn_agents.sensing.fields import FIELDS, field
from wsn_agents.simulation.agreement import gossip, gossip_in_neighbourhoods
from wsn_agents.simulation.gossip_summary import gossip_facts, trace_variables
from wsn_agents.simulation.job import carry_out, digest
from wsn_agents.simulation.outcome import Outcome
from wsn_agents.simulation.plan import Plan
from wsn_agents.simulation.saving.destination import Destination
from wsn_agents.text import some
from wsn_agents.topology.build import build_network
from wsn_agents.topology.network import Network
from wsn_agents.topology.world import World

_PREDICTED_UP_TO = 20_000  # sensors; beyond it the spectrum would take longer than the gossip
_DRIVER_BYTES_A_LINK = 50


def simulate(scenario: Scenario, destination: Destination, progress: Progress) -> Result:
    began = time.perf_counter()
    progress.stage("Building the network")
    _check(scenario)
    network = build_network(
        scenario.topology, scenario.links, scenario.seed, clusters=scenario.gossip.scope == "cluster"
    )
    world = World(network, scenario.events, scenario.churn, scenario.mobility, scenario.links, scenario.seed)
    if world.rounds and world.rounds[-1] >= scenario.gossip.max_rounds:
        raise InputError(
            f"The last event is at round {world.rounds[-1]:,}, "
            f"and gossip.max_rounds is {scenario.gossip.max_rounds:,}. "
            "Raise max_rounds, so that the run outlasts its events."
        )
    readings = _readings(scenario, network)[:, None]
    plan = Plan(scenario, world, blockwise=False)
    exchanged = scenario.gossip.scope == "neighbourhood"
    agree = gossip_in_neighbourhoods if exchanged else gossip
    outcome, engine = carry_out(
        lambda job: agree(job, world, readings),
        plan,
        destination,
        progress,
        columns=0 if exchanged else 1,
        other_bytes=_DRIVER_BYTES_A_LINK * plan.program.links,
    )
    summary = _summary(plan, world, outcome) | engine | {"seconds": time.perf_counter() - began}
    return Result(summary, _dataset(network, outcome), scenario.to_toml())


def _check(scenario: Scenario) -> None:
    if any(event.slot is not None for event in scenario.events):
        raise InputError("An event has a slot, but `wsn consensus` has only rounds. Give it a round instead.")


def _readings(scenario: Scenario, network: Network) -> Floats:
    name = scenario.data.field
    if name in network.columns:
        values = network.columns[name]
        if len(blank := network.ids[~(np.abs(values) < 1e100)]):
            raise InputError(
                f"Column '{name}' has no usable number for {some(list(blank))}. "
                "Give every sensor a reading below 1e100."
            )
        return values
    if name not in FIELDS:
        raise InputError(
            f"data.field cannot be '{name}'. Use one of {', '.join([*FIELDS, *network.columns])}, "
            "or a column of the node file."
        )
    return field(name, network.positions, node_keys(network.ids), scenario.seed)


def _summary(plan: Plan, world: World, outcome: Outcome) -> dict[str, Any]:
    deaths = [event["round"] for event in outcome.events if event["action"] == "battery"]
    return {
        "command": "consensus",
        "sensors": plan.network.size,
        "links": len(world.network.indices) // 2,
        "alive": int((outcome.component >= 0).sum()),
        "components": int(outcome.component.max()) + 1,
        **gossip_facts(plan, outcome.trace, [outcome.verdict], outcome.total("error"), outcome.drops),
        "setup_rounds": outcome.setup_rounds,
        "measured_factor": _measured_factor(outcome),
        "predicted_factor": _predicted_factor(plan),
        "first_battery_death_round": min(deaths, default=None),
        "events": outcome.events,
        "digest": digest(outcome.mean, outcome.variance, outcome.joules, outcome.trace[-1]),
        "notes": [*world.network.notes, *_unused(plan.scenario)],
    }


def _unused(scenario: Scenario) -> list[str]:
    if scenario.data.source is None:
        return []
    return [
        f"consensus takes its readings from data.field ({scenario.data.field}); "
        "the readings file is for `wsn run`"
    ]


def _measured_factor(outcome: Outcome) -> float | None:
    """What a round multiplied the error by, over the second half of its fall after the last event."""
    since = max([outcome.setup_rounds or 0, *(event["round"] + 1 for event in outcome.events)])
    rounds, error = outcome.trace[outcome.trace[:, 0] >= since, :2].T
    if outcome.verdict == "biased" or not len(error) or not np.isfinite(error).all():
        return None
    # The fall ends where the sensors stop, or where rounding takes over.
    end = int(np.argmax(error <= max(error.min(), 1e-11)))
    half = (rounds >= (rounds[0] + rounds[end]) / 2) & (rounds <= rounds[end]) & (error > 0)
    return float(np.exp(np.polyfit(rounds[half], np.log(error[half]), 1)[0])) if half.sum() > 1 else None


def _predicted_factor(plan: Plan) -> float | None:
    """Theory covers only a fixed graph with perfect links."""
    if plan.random_fates or plan.settings.scope == "neighbourhood" or plan.network.size > _PREDICTED_UP_TO:
        return None
    return plan.protocol.predicted_factor(plan.graph, plan.weights)


def _dataset(network: Network, outcome: Outcome) -> Any:
    from wsn_agents.topology.dataset import network_dataset

    by_node = {
        "reading": outcome.readings[:, 0],
        "mean": outcome.mean[:, 0],
        "variance": outcome.variance[:, 0],
        "alive": outcome.component >= 0,
        "component": outcome.component,
        "energy": outcome.joules,
    }
    return network_dataset(network).assign(
        {name: ("node", values) for name, values in by_node.items()} | trace_variables(outcome.trace)
    )
