"""The main job, from a scenario to its result."""

import time

import numpy as np

from wsn_agents.errors import InputError
from wsn_agents.files.results import Result
from wsn_agents.gossip.settings import AVERAGING, EPIDEMIC
from wsn_agents.progress import Progress
from wsn_agents.scenario import Scenario
from wsn_agents.sensing.sampling import sample_budget
from wsn_agents.simulation.job import carry_out
from wsn_agents.simulation.main_job.blocks import MainJob, is_in_step
from wsn_agents.simulation.main_job.delivery import precision_of
from wsn_agents.simulation.main_job.filtering import scopes_of
from wsn_agents.simulation.main_job.recording import Recording, by_type, open_recording
from wsn_agents.simulation.main_job.steps import Steps
from wsn_agents.simulation.main_job.supplies import Supplies
from wsn_agents.simulation.plan import Plan
from wsn_agents.simulation.saving.destination import Destination
from wsn_agents.text import plural
from wsn_agents.topology.network import Network
from wsn_agents.topology.world import World

# Copies of a (time, node, type) array that a run holds at its peak, besides those of each sink method.
_COPIES, _COPIES_A_METHOD = 22, 2
_LARGEST_EPIDEMIC = 100  # sensors in a scope, each of which holds the samples of all


def simulate(scenario: Scenario, destination: Destination, progress: Progress) -> Result:
    began = time.perf_counter()
    progress.stage("Reading the inputs")
    steps, recording = Steps.of(scenario), open_recording(scenario)
    world = World(
        recording.network, scenario.events, scenario.churn, scenario.mobility, scenario.links, scenario.seed
    )
    _check(scenario, recording, world, steps)
    as_given, scenario = scenario, with_protocol(scenario, world.network)
    precision_of(scenario, recording.types)  # these two refuse bad input before any worker starts
    Supplies.of(recording.network, scenario.energy)
    plan = Plan(scenario, world, blockwise=True)
    cells = len(recording.times) * recording.network.size * len(recording.types)
    blocks, engine = carry_out(
        lambda job: MainJob(job, recording, world, steps).run(),
        plan,
        destination,
        progress,
        columns=_widest_session(plan, recording, steps) if steps.gossips else 0,
        other_bytes=8 * cells * (_COPIES + _COPIES_A_METHOD * len(scenario.sink.methods)),
    )
    from wsn_agents.simulation.main_job.run_result import run_result

    progress.stage("Scoring")
    summary, data = run_result(plan, recording, steps, blocks)
    summary |= engine | {"seconds": time.perf_counter() - began}
    return Result(summary, data, as_given.to_toml())


def with_protocol(scenario: Scenario, network: Network) -> Scenario:
    """Epidemic gossip is the default, unless a scope is too large or a key asks for averaging."""
    gossip, largest = scenario.gossip, np.bincount(scopes_of(scenario, network)).max()
    for_averaging = {"options": gossip.options, "weights": gossip.weights, "stop": gossip.stop != "sensors"}
    keys = [key for key, given in for_averaging.items() if given]
    if scenario.spreads_samples and keys:
        raise InputError(f'gossip.{keys[0]} is for protocols that average. Remove it, or use "{AVERAGING}".')
    if scenario.spreads_samples and largest > _LARGEST_EPIDEMIC:
        raise InputError(
            f"Epidemic gossip takes scopes of up to {_LARGEST_EPIDEMIC} sensors, and one here has "
            f"{largest:,}. "
            f'Use smaller clusters, or gossip.protocol = "{AVERAGING}".'
        )
    if gossip.protocol is not None:
        return scenario
    name = AVERAGING if keys or largest > _LARGEST_EPIDEMIC else EPIDEMIC
    return scenario.model_copy(update={"gossip": gossip.model_copy(update={"protocol": name})})


def _check(scenario: Scenario, recording: Recording, world: World, steps: Steps) -> None:
    general = {
        "task": any(value is not None for _, value in scenario.task),
        "fields": scenario.fields,
        "radio.mac": scenario.radio.mac != "ideal",
        "radio.latency": scenario.radio.latency is not None,
        "gossip.clock": scenario.gossip.clock not in (None, "rounds")
        or "rounds" not in scenario.protocol().clocks,
        "gossip.period": scenario.gossip.period is not None,
        "gossip.payload": scenario.gossip.payload is not None,
        "an event's time": any(event.time is not None for event in scenario.events),
        "record": scenario.record.fields,
        "links.one_way": world.exists is not None,
        "a sequence of graphs": callable(graph := scenario.topology.graph) or isinstance(graph, list | tuple),
    }
    if used := [name for name, given in general.items() if given]:
        raise InputError(
            f"`wsn run` cannot use {used[0]}, which is for `wsn consensus` and Simulation. Remove it."
        )
    if scenario.filter.sigma is not None:
        by_type(scenario.filter.sigma, recording.types, "filter.sigma")
    if world.rounds and world.rounds[-1] > 0 and not steps.gossips:
        raise InputError(
            'With filter.method = "none" there are no gossip rounds. Time the events by slot, '
            "and drop churn and mobility."
        )
    blocks = -(-len(recording.times) // scenario.sampling.block)
    if world.rounds and world.rounds[-1] > (most := blocks * max(scenario.gossip.max_rounds, 10**6)):
        raise InputError(
            f"The last event is at round {world.rounds[-1]:,}, and the run waits for at most {most:,}. "
            "Move the event, or raise gossip.max_rounds."
        )
    if any(event.action == "set-reading" and event.slot is None for event in scenario.events):
        raise InputError(
            "In `wsn run` readings are taken before gossip starts. "
            "Give set-reading a slot instead of a round."
        )
    if world.slots and world.slots[-1] >= len(recording.times):
        raise InputError(
            f"An event is at slot {world.slots[-1]:,}, "
            f"and the run has {plural(len(recording.times), 'slot')}. "
            "Move the event, or raise data.blocks."
        )
    if steps.filter.needs_positions and not recording.network.located:
        raise InputError(
            f'filter.method = "{steps.filter.name}" needs positions, and this network has none. '
            'Give a node file, or use "eb".'
        )


def _widest_session(plan: Plan, recording: Recording, steps: Steps) -> int:
    scenario = plan.scenario
    if scenario.gossip.scope == "neighbourhood" or scenario.spreads_samples:
        return 0
    slots = min(scenario.sampling.block, len(recording.times))
    gossiped = sample_budget(scenario.sampling.rho, slots) if is_in_step(scenario) else slots
    return plan.chunks(gossiped * (len(recording.types) + steps.filter.needs_count))[0].stop
