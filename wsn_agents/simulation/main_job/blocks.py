"""The main job, block by block: sample, gossip, filter, forward and reconstruct.

Each stage's outcome is a checkpoint. When a run is resumed, finished stages are read back, and the
world and the batteries are brought forward from them.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.collection.collector import Request
from wsn_agents.collection.forwarding import Forwarded, forward
from wsn_agents.draws import node_keys
from wsn_agents.energy.ledger import CAUSES, sensing_joules
from wsn_agents.engine.shard.motes import Duty, as_columns, waking_slots
from wsn_agents.engine.shard.partition import Placement
from wsn_agents.gossip.state import DROP_CAUSES
from wsn_agents.scenario import Scenario
from wsn_agents.sensing.sampling import sample_budget, schedule_bytes
from wsn_agents.simulation.agreement import exchange_outcome, exchange_samples, gossip_block, side_by_side
from wsn_agents.simulation.job import Job, digest
from wsn_agents.simulation.main_job.recording import Recording, by_type, read_truth
from wsn_agents.simulation.main_job.steps import Steps
from wsn_agents.simulation.outcome import TRACE, Outcome, event_record
from wsn_agents.simulation.saving.checkpoints import Record
from wsn_agents.sink.block import Block, Reconstruction
from wsn_agents.sink.method import SinkMethod
from wsn_agents.topology.world import World

FORWARDING_COUNTS = ("transmissions", "messages", "bytes", "retries", "duplicates", "packets_lost", "repairs")


@dataclass
class Sensed:
    """A block up to its arrival at the sink."""

    measured: Floats  # (time, node, type), NaN where not sampled
    filtered: Floats
    gamma: Floats
    received: Floats
    sigma: Floats  # by type
    scheduled: float  # slots, for the mean sensor
    joules: Floats  # (node, cause)
    drained_at: Floats  # by node: the share of the block after which its battery was empty, or NaN
    unfiltered: int  # sensors that were alone or could not trust their gossip
    rounds: int
    verdicts: list[str]
    trace: Floats
    drops: Ints
    forwarding: dict[str, int]
    parent: Ints
    hops: Ints
    schedule: Floats  # (2, node): start and end in seconds
    schedule_s: float
    digest: str


@dataclass
class BlockResult:
    truth: Floats
    sensed: Sensed
    reconstructions: dict[str, Reconstruction]
    events: list[dict[str, Any]]
    alive: Bools
    slots_up: Ints  # by sensor


def is_in_step(scenario: Scenario) -> bool:
    return scenario.sampling.shared and scenario.gossip.scope == "cluster"


class MainJob:
    def __init__(self, job: Job, recording: Recording, world: World, steps: Steps) -> None:
        self.steps = steps
        self.job, self.recording, self.scenario = job, recording, job.plan.scenario
        self.world, self.known = world.copy(), world.copy()  # as it is, and as routing last saw it
        self.network = network = world.network
        self.keys = node_keys(network.ids)
        self.schedule_keys = self.keys
        if self.scenario.sampling.shared:
            lowest = np.full(network.clusters.max() + 1, np.iinfo(np.uint64).max, np.uint64)
            np.minimum.at(lowest, network.clusters, self.keys)
            self.schedule_keys = lowest[network.clusters]
        self.clock, self.spent, self.stuck = 0, np.zeros(network.size), np.full(network.size, np.nan)

    def run(self) -> list[BlockResult]:
        length, total = self.scenario.sampling.block, len(self.recording.times)
        results: list[BlockResult] = []
        for first in range(0, total, length):
            earlier = results[-1].sensed.received if results else None
            results.append(self._block(slice(first, min(first + length, total)), earlier))
        return results

    def _block(self, slots: slice, earlier: Floats | None) -> BlockResult:
        job, name = self.job, f"block{slots.start // self.scenario.sampling.block}"
        job.progress.stage("Sampling")
        truth = read_truth(self.recording, self.scenario.seed, slots)
        events = [event_record("round", happening) for happening in self.world.advance_to_round(self.clock)]
        alive, stuck = self._live_through(slots, events)
        record, remembered = job.checkpoints.remember(
            f"{name}-sensed", lambda: vars(self._sense(name, slots, truth, alive, stuck))
        )
        job.checkpoints.forget(f"{name}-chunk")
        sensed = Sensed(**record)
        if remembered:
            job.runtime.call_sink(
                "receive", self.network.size, (np.arange(self.network.size), sensed.received)
            )

        self.clock += sensed.rounds
        self.spent += sensed.joules.sum(axis=1)
        events += [event_record("round", happening) for happening in self.world.advance_to_round(self.clock)]
        self.world.exhaust(np.flatnonzero(~np.isnan(sensed.drained_at)))
        self.known = self.world.copy()

        positions = self.world.positions if self.network.located else None
        reconstructions: dict[str, Reconstruction] = {}
        for method, solver in self.steps.methods.items():
            job.progress.stage(f"Reconstructing {name.replace('block', 'block ')} with {method}")
            noise = sensed.sigma if self._fits_within_noise(solver) else None
            known = Block(np.zeros(0), positions, self.recording.period, earlier, noise, self.scenario.seed)
            solved, _ = job.checkpoints.remember(
                f"{name}-{method}", partial(self._reconstruct, solver, known)
            )
            reconstructions[method] = Reconstruction(**solved)
        return BlockResult(truth, sensed, reconstructions, events, self.world.alive, alive.sum(axis=0))

    def _fits_within_noise(self, method: SinkMethod) -> bool:
        """By default the papers' methods and the baseline pass through the samples, as published."""
        noise_is_stated = self.recording.noise is not None or self.scenario.filter.sigma is not None
        fit = self.scenario.sink.fit
        return fit == "within-noise" or (fit == "auto" and method.models_noise and noise_is_stated)

    def _reconstruct(self, method: SinkMethod, known: Block) -> Record:
        return vars(self.job.runtime.call_sink("reconstruct", Request(method, self.recording.kinds), known))

    def _live_through(self, slots: slice, events: list[dict[str, Any]]) -> tuple[Bools, Floats]:
        """Apply the block's slot events. By slot and sensor: who is alive, and at what value it is stuck."""
        shape = slots.stop - slots.start, self.network.size
        alive, stuck = np.empty(shape, bool), np.empty(shape)
        changes = [slots.start, *(slot for slot in self.world.slots if slots.start < slot < slots.stop)]
        for first, end in zip(changes, [*changes[1:], slots.stop], strict=True):
            for happening in self.world.advance_to_slot(first):
                events.append(event_record("slot", happening))
                if happening.action == "set-reading":
                    self.stuck[happening.nodes] = happening.value
            during = slice(first - slots.start, end - slots.start)
            alive[during], stuck[during] = self.world.alive, self.stuck
        return alive, stuck

    def _sense(self, name: str, slots: slice, truth: Floats, alive: Bools, stuck: Floats) -> Sensed:
        scenario, recording, device = self.scenario, self.recording, self.scenario.energy
        noise = np.zeros(len(recording.types)) if recording.noise is None else recording.noise
        duty = Duty(
            self.steps.policy,
            self.steps.filter,
            scenario.sampling.rho,
            scenario.seed,
            scenario.data.start + slots.start,
            recording.period,
            recording.types,
            recording.kinds,
            noise,
            is_in_step(scenario),
        )

        left = device.battery_j - self.spent
        drained_at = self._drained_by_sensing(left, alive)
        alive = alive & ~(np.arange(1, len(truth) + 1)[:, None] > drained_at * len(truth))

        def to_sample(place: Placement) -> tuple[Any, ...]:
            own = place.sensors[: place.owned]
            return duty, truth[:, own], alive[:, own], stuck[:, own], self.keys[own], self.schedule_keys[own]

        measured, scheduled = self._by_slot("motes.sample", to_sample)
        awake = scheduled & alive
        samples, sigma = awake.sum(axis=0), self._sigma(measured)
        sample_bytes = -(-len(recording.types) * device.bits_per_sample // 8)
        extra_bytes = schedule_bytes(duty.policy, len(truth), samples)

        final, world = slots.stop == len(recording.times), self.world.copy()
        world.exhaust(np.flatnonzero(drained_at < 1))
        joules = sensing_joules(device, samples, recording.types, alive.sum(axis=0), recording.period)
        filtered, gamma = measured, np.where(np.isnan(measured), np.nan, 0.0)
        outcomes: list[Outcome] = []
        if self.steps.gossips and scenario.gossip.scope == "neighbourhood":
            filtered, gamma, outcomes = self._filter_by_exchange(
                world, sigma, samples * sample_bytes + extra_bytes, final
            )
        elif self.steps.gossips:
            columns = as_columns(duty.gossiped(measured), waking_slots(scheduled) if duty.in_step else None)
            outcomes = gossip_block(
                self.job, world, columns, name, self.clock, final, left - joules.sum(axis=1)
            )
            trusting = np.logical_and.reduce([outcome.trusting for outcome in outcomes])
            filtered, gamma = self._by_slot(
                "motes.shrink",
                lambda place: (sigma, trusting[place.sensors[: place.owned]]),
            )
        rounds = max((outcome.rounds for outcome in outcomes), default=0)
        world.advance_to_round(self.clock + rounds)

        joules[:, CAUSES.index("gossip")] = sum(outcome.joules for outcome in outcomes)
        empty = joules.sum(axis=1) >= left
        for outcome in outcomes:
            empty[outcome.drained] = True
        world.exhaust(np.flatnonzero(empty))
        forwarded, received = self._forward(world, slots, awake, sample_bytes, extra_bytes)
        joules += forwarded.joules
        drained_at = np.fmin(drained_at, np.where(empty | (joules.sum(axis=1) >= left), 1.0, np.nan))

        return Sensed(
            measured,
            filtered,
            gamma,
            received,
            sigma,
            float(scheduled.sum(axis=0).mean()),
            joules,
            drained_at,
            unfiltered=self._count_unfiltered(world, outcomes),
            rounds=rounds,
            verdicts=[outcome.verdict for outcome in outcomes],
            trace=side_by_side([outcome.trace for outcome in outcomes])
            if outcomes
            else np.zeros((1, len(TRACE))),
            drops=sum((outcome.drops for outcome in outcomes), np.zeros(len(DROP_CAUSES), int)),
            forwarding={count: int(getattr(forwarded, count)) for count in FORWARDING_COUNTS},
            parent=forwarded.parent,
            hops=forwarded.hops,
            schedule=np.array([forwarded.schedule.start_s, forwarded.schedule.end_s]),
            schedule_s=forwarded.schedule.duration_s,
            digest=digest(
                filtered, received, joules, *(part for o in outcomes for part in (o.mean, o.variance))
            ),
        )

    def _drained_by_sensing(self, left: Floats, alive: Bools) -> Floats:
        """The share of the block after which sleep and sampling alone empty each battery, or NaN."""
        recording, slots = self.recording, alive.sum(axis=0)
        samples = slots * sample_budget(self.scenario.sampling.rho, len(alive)) / len(alive)
        needed = sensing_joules(self.scenario.energy, samples, recording.types, slots, recording.period).sum(
            axis=1
        )
        return np.divide(left, needed, out=np.full(len(left), np.nan), where=(needed > left) & (slots > 0))

    def _sigma(self, measured: Floats) -> Floats:
        """The filter's sigma by type: as given, else the noise that was added, else an estimate."""
        given, types = self.scenario.filter.sigma, self.recording.types
        sigma = (
            np.full(len(types), np.nan) if given is None else by_type(given, types, "filter.sigma", np.nan)
        )
        if self.recording.noise is not None:
            sigma = np.where(np.isnan(sigma), self.recording.noise, sigma)
        if np.isnan(sigma).any():
            from wsn_agents.sensing.noise import estimate_sigma

            estimate = estimate_sigma(
                measured, self.network.indptr, self.network.indices, self.world.positions
            )
            sigma = np.where(np.isnan(sigma), estimate, sigma)
        return sigma

    def _filter_by_exchange(
        self, world: World, sigma: Floats, payload_bytes: Ints, final: bool
    ) -> tuple[Floats, Floats, list[Outcome]]:
        clock = max([self.clock, *world.rounds]) if final else self.clock
        world.advance_to_round(clock)
        exchange = exchange_samples(self.job, world, payload_bytes, clock)

        def to_filter(place: Placement) -> tuple[Any, ...]:
            heard = exchange.heard[place.links[: place.owned_links]]
            return sigma, heard, world.positions[place.sensors]

        filtered, gamma = self._by_slot("motes.filter_neighbourhoods", to_filter)
        unkept = np.zeros((self.network.size, 0))
        outcome = exchange_outcome(self.job, world, exchange, unkept, unkept, unkept)
        # A sensor filters with whichever neighbours it has heard.
        return (
            filtered,
            gamma,
            [replace(outcome, rounds=outcome.rounds + clock - self.clock, trusting=world.alive)],
        )

    def _forward(
        self, world: World, slots: slice, awake: Bools, sample_bytes: int, extra_bytes: Ints
    ) -> tuple[Forwarded, Floats]:
        self.job.progress.stage("Forwarding")
        forwarded = forward(
            replace(self.network, sink=world.sink),
            alive=world.alive,
            open=world.open,
            known_alive=self.known.alive,
            known_open=self.known.open,
            samples=awake.sum(axis=0),
            sample_bytes=sample_bytes,
            extra_bytes=extra_bytes,
            device=self.scenario.energy,
            burst=self.scenario.links.burst,
            seed=self.scenario.seed,
            block=slots.start,
        )
        sensor, slot = np.nonzero(awake.T & world.alive[:, None])
        arrives = np.zeros_like(awake)
        arrives[slot, sensor] = forwarded.arrived[sensor, np.cumsum(awake, axis=0)[slot, sensor] - 1]

        def to_send(place: Placement) -> tuple[Any, ...]:
            own = place.sensors[: place.owned]
            return own, arrives[:, own]

        return forwarded, self.job.runtime.send_to_sink(self.network.size, to_send)

    def _count_unfiltered(self, world: World, outcomes: list[Outcome]) -> int:
        if not outcomes:
            return 0
        component = outcomes[0].component
        alone = np.bincount(component + 1)[component + 1] == 1
        trusting = np.logical_and.reduce([outcome.trusting for outcome in outcomes])
        return int((world.alive & (alone | ~trusting)).sum())

    def _by_slot(self, method: str, arguments: Any) -> tuple[Any, ...]:
        """Call the shards, and join each of the (time, sensor, ...) arrays that they return."""
        runtime = self.job.runtime
        return tuple(
            runtime.gather(parts, axis=1) for parts in zip(*runtime.call(method, arguments), strict=True)
        )
