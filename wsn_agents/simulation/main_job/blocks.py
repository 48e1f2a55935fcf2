"""The main job, block by block: sample, gossip, filter, forward and reconstruct.

Each stage's outcome is a checkpoint. When a run is resumed, finished stages are read back, and the
world and the batteries are brought forward from them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from wsn_agents.arrays import Bools, Floats
from wsn_agents.collection.collector import Request
from wsn_agents.draws import node_keys
from wsn_agents.energy.ledger import CAUSES, sensing_joules
from wsn_agents.engine.shard.partition import Placement
from wsn_agents.gossip.state import DROP_CAUSES
from wsn_agents.scenario import Scenario
from wsn_agents.sensing.duty import Duty
from wsn_agents.sensing.sampling import sample_budget
from wsn_agents.simulation.job import Job, call_by_slot, digest
from wsn_agents.simulation.main_job.delivery import deliver, packet_format, precision_of
from wsn_agents.simulation.main_job.filtering import (
    Filtering,
    scopes_of,
    stated_sigma,
)
from wsn_agents.simulation.main_job.recording import Recording, read_truth
from wsn_agents.simulation.main_job.records import FORWARDING_COUNTS, BlockResult, Probe, Sensed
from wsn_agents.simulation.main_job.steps import Steps
from wsn_agents.simulation.main_job.supplies import Supplies
from wsn_agents.simulation.outcome import event_record
from wsn_agents.simulation.saving.checkpoints import Record
from wsn_agents.sink.block import Block, Reconstruction
from wsn_agents.sink.method import SinkMethod
from wsn_agents.topology.world import World

_PROBED_SENSORS, _PROBED_BLOCKS = 32, 2  # on which the filter's effect is measured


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
        self.supplies = Supplies.of(network, self.scenario.energy)
        self.clock, self.charge, self.stuck = 0, self.supplies.capacity_j, np.full(network.size, np.nan)
        self.precision = precision_of(self.scenario, recording.types)

    def run(self) -> list[BlockResult]:
        length, total = self.scenario.sampling.block, len(self.recording.times)
        results: list[BlockResult] = []
        for first in range(0, total, length):
            earlier = results[-1].sensed if results else None
            results.append(self._block(slice(first, min(first + length, total)), earlier))
        return results

    def _block(self, slots: slice, earlier: Sensed | None) -> BlockResult:
        job, name = self.job, f"block{slots.start // self.scenario.sampling.block}"
        job.progress.stage("Sampling")
        truth = read_truth(self.recording, self.scenario.seed, slots)
        events = [event_record("round", happening) for happening in self.world.advance_to_round(self.clock)]
        alive, stuck = self._live_through(slots, events)
        record, _ = job.checkpoints.remember(
            f"{name}-sensed", lambda: vars(self._sense(name, slots, truth, alive, stuck))
        )
        job.checkpoints.forget(f"{name}-chunk")
        sensed = Sensed(**record)

        self.clock += sensed.rounds
        balance = self._harvest(alive) - sensed.joules.sum(axis=1)
        self.charge = np.minimum(self.charge + balance, self.supplies.capacity_j)
        events += [event_record("round", happening) for happening in self.world.advance_to_round(self.clock)]
        self.world.exhaust(np.flatnonzero(~np.isnan(sensed.drained_at)))
        self.known = self.world.copy()

        reconstructions, probe = {}, None
        probed = (
            self.recording.is_noisy
            and sensed.gossiped
            and slots.start < _PROBED_BLOCKS * self.scenario.sampling.block
        )
        for method, solver in self.steps.methods.items():
            job.progress.stage(f"Reconstructing {name.replace('block', 'block ')} with {method}")
            block = self._as_given_to(solver, sensed, earlier)
            reconstructions[method] = self._reconstruct(f"{name}-{method}", solver, block)
            if probed and method == self.steps.judge:
                probe = self._probe(
                    f"{name}-probe", solver, block, sensed, earlier, reconstructions[method].values
                )
        slots_up = alive.sum(axis=0)
        return BlockResult(truth, sensed, reconstructions, probe, events, self.world.alive, slots_up)

    def _as_given_to(self, method: SinkMethod, sensed: Sensed, earlier: Sensed | None) -> Block:
        """By default the papers' methods and the baseline pass through the samples, as published."""
        noise_is_stated = self.recording.noise is not None or self.scenario.filter.sigma is not None
        fit = self.scenario.sink.fit
        free = fit == "within-noise" or (fit == "auto" and method.models_noise and noise_is_stated)
        restored = method.models_noise and fit != "exact"
        noise = np.where(sensed.sigma > 0, np.hypot(sensed.sigma, self.precision / np.sqrt(12)), 0)
        return Block(
            sensed.samples(restored=restored),
            self.world.positions if self.network.located else None,
            self.recording.period,
            None if earlier is None else earlier.samples(restored=restored),
            noise if free else None,
            self.scenario.seed,
        )

    def _probe(
        self,
        stage: str,
        method: SinkMethod,
        block: Block,
        sensed: Sensed,
        earlier: Sensed | None,
        rebuilt: Floats,
    ) -> Probe:
        """Solving a large network twice would double the run, so a patch at its centre stands for it."""
        places, sensors = self.network.positions, np.arange(self.network.size)

        def solve(label: str, samples: Floats, before: Floats | None) -> Floats:
            part = replace(
                block,
                samples=samples[:, sensors],
                positions=None if block.positions is None else block.positions[sensors],
                earlier=None if before is None else before[:, sensors],
                wanted="values",
            )
            return self._reconstruct(f"{stage}-{label}", method, part).values

        if len(sensors) > 2 * _PROBED_SENSORS:
            off_centre = np.linalg.norm(places - np.median(places, axis=0), axis=1)
            sensors = np.sort(np.argsort(off_centre, kind="stable")[:_PROBED_SENSORS])
            rebuilt = solve("filtered", block.samples, block.earlier)
        before = None if earlier is None else self._unfiltered(earlier)
        return Probe(sensors, rebuilt, solve("raw", self._unfiltered(sensed), before))

    def _unfiltered(self, sensed: Sensed) -> Floats:
        """What would have arrived without the filter. It serves only to score the filter."""
        step = np.where(self.precision > 0, self.precision, 1)
        rounded = np.where(self.precision > 0, np.rint(sensed.measured / step) * step, sensed.measured)
        return np.where(
            (sensed.filtered == sensed.measured) | np.isnan(sensed.received), sensed.received, rounded
        )

    def _reconstruct(self, stage: str, method: SinkMethod, block: Block) -> Reconstruction:
        def solve() -> Record:
            return vars(
                self.job.runtime.call_sink("reconstruct", Request(method, self.recording.kinds), block)
            )

        return Reconstruction(**self.job.checkpoints.remember(stage, solve)[0])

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

    def _duty(self, slots: slice) -> Duty:
        scenario, recording = self.scenario, self.recording
        return Duty(
            self.steps.policy,
            self.steps.filter,
            scenario.sampling.rho,
            scenario.seed,
            scenario.data.start + slots.start,
            slots.stop - slots.start,
            recording.period,
            recording.types,
            recording.kinds,
            np.zeros(len(recording.types)) if recording.noise is None else recording.noise,
            is_in_step(scenario),
        )

    def _sense(self, name: str, slots: slice, truth: Floats, alive: Bools, stuck: Floats) -> Sensed:
        job, scenario, duty = self.job, self.scenario, self._duty(slots)
        drained_at = self._drained_by_sensing(alive)
        alive = alive & ~(np.arange(1, len(truth) + 1)[:, None] > drained_at * len(truth))
        left = self.charge + self._harvest(alive)

        def to_sample(place: Placement) -> tuple[Any, ...]:
            own = place.sensors[: place.owned]
            return duty, truth[:, own], alive[:, own], stuck[:, own], self.keys[own], self.schedule_keys[own]

        measured, scheduled = call_by_slot(job, "motes.sample", to_sample)
        awake, stated = scheduled & alive, stated_sigma(scenario, self.recording)
        joules = self._sensing_joules(awake.sum(axis=0), alive)

        world = self.world.copy()
        world.exhaust(np.flatnonzero(drained_at < 1))
        filtering = Filtering(job, world, duty, name, self.clock, slots.stop == len(self.recording.times))
        filtered = filtering.run(measured, scheduled, awake, stated, left - joules.sum(axis=1))
        outcomes, gossip_s = filtered.outcomes, filtered.airtime_s(scenario)
        world.advance_to_round(self.clock + filtered.rounds)
        joules[:, CAUSES.index("gossip")] = sum(outcome.joules for outcome in outcomes)
        empty = joules.sum(axis=1) >= left
        for outcome in outcomes:
            empty[outcome.drained] = True
        world.exhaust(np.flatnonzero(empty))

        format = packet_format(scenario, duty, stated)
        job.runtime.call_sink("expect", duty, format, self.schedule_keys, scopes_of(scenario, self.network))
        forwarded, received, restored = deliver(job, world, self.known, format, slots.start)
        joules += forwarded.joules
        statistics = (part for outcome in outcomes for part in (outcome.mean, outcome.variance))
        return Sensed(
            measured,
            filtered.values,
            filtered.gamma,
            received,
            restored,
            filtered.sigma,
            float(scheduled.sum(axis=0).mean()),
            joules,
            drained_at=np.fmin(drained_at, np.where(empty | (joules.sum(axis=1) >= left), 1.0, np.nan)),
            gossiped=bool(outcomes),
            unfiltered=filtered.count_unfiltered(world.alive),
            rounds=filtered.rounds,
            verdicts=[outcome.verdict for outcome in outcomes],
            trace=filtered.trace,
            drops=sum((outcome.drops for outcome in outcomes), np.zeros(len(DROP_CAUSES), int)),
            forwarding={count: int(getattr(forwarded, count)) for count in FORWARDING_COUNTS},
            parent=forwarded.parent,
            hops=forwarded.hops,
            station=forwarded.station,
            schedule=np.array([forwarded.schedule.start_s, forwarded.schedule.end_s]),
            schedule_s=forwarded.schedule.duration_s,
            gossip_s=gossip_s,
            gossip_memory_bytes=filtered.memory_bytes,
            arrival_s=gossip_s + forwarded.schedule.delivered_s,
            digest=digest(filtered.values, received, joules, *statistics),
        )

    def _sensing_joules(self, samples: Floats, alive: Bools) -> Floats:
        device, period, slots = self.scenario.energy, self.recording.period, alive.sum(axis=0)
        joules = sensing_joules(device, samples, self.recording.types, slots, period)
        joules[:, CAUSES.index("sleep")] += slots * period * self.supplies.extra_leak_w(device)
        return joules

    def _harvest(self, alive: Bools) -> Floats:
        return self.supplies.harvest_w * alive.sum(axis=0) * self.recording.period

    def _drained_by_sensing(self, alive: Bools) -> Floats:
        """The share of the block after which sleep and sampling alone empty each battery, or NaN."""
        slots = alive.sum(axis=0)
        samples = slots * sample_budget(self.scenario.sampling.rho, len(alive)) / len(alive)
        needed = self._sensing_joules(samples, alive).sum(axis=1) - self._harvest(alive)
        empties = (needed > self.charge) & (slots > 0)
        return np.divide(self.charge, needed, out=np.full(len(slots), np.nan), where=empties)
