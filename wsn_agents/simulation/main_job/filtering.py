"""One block's gossip and filter. Sensors gossip only about the types that the filter can improve."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.energy.power import radio_seconds
from wsn_agents.engine.shard.partition import Placement
from wsn_agents.scenario import Scenario
from wsn_agents.sensing.duty import Duty
from wsn_agents.sensing.noise import estimate_sigma
from wsn_agents.sensing.sampling import schedule_bytes
from wsn_agents.sensing.screening import can_average
from wsn_agents.simulation.agreement import exchange_outcome, exchange_samples, gossip_block, side_by_side
from wsn_agents.simulation.job import Job, call_by_slot
from wsn_agents.simulation.main_job.delivery import packet_format
from wsn_agents.simulation.main_job.recording import Recording, by_type
from wsn_agents.simulation.main_job.spreading import Spreading
from wsn_agents.simulation.outcome import TRACE, Outcome
from wsn_agents.simulation.prices import message_bytes
from wsn_agents.topology.graph import rows
from wsn_agents.topology.network import Network
from wsn_agents.topology.world import World


def stated_sigma(scenario: Scenario, recording: Recording) -> Floats:
    """The filter's sigma by type: as given, else the noise that was added, else NaN."""
    given = np.nan if scenario.filter.sigma is None else scenario.filter.sigma
    sigma = by_type(given, recording.types, "filter.sigma", np.nan)
    return sigma if recording.noise is None else np.where(np.isnan(sigma), recording.noise, sigma)


def completed_sigma(stated: Floats, measured: Floats, world: World) -> Floats:
    if not np.isnan(stated).any():
        return stated
    estimate = estimate_sigma(measured, world.network.indptr, world.network.indices, world.positions)
    return np.where(np.isnan(stated), estimate, stated)


def scopes_of(scenario: Scenario, network: Network) -> Ints:
    """By sensor, the group with which it was installed to agree."""
    return network.clusters if scenario.gossip.scope == "cluster" else np.zeros(network.size, np.int64)


@dataclass(frozen=True)
class Filtered:
    values: Floats
    gamma: Floats
    outcomes: list[Outcome]  # none if the sensors did not gossip
    rounds: int
    sigma: Floats  # by type; where sensors estimate their own, the median
    memory_bytes: int = 0  # the most that a sensor needs for gossip

    @property
    def trace(self) -> Floats:
        traces = [outcome.trace for outcome in self.outcomes]
        return side_by_side(traces) if traces else np.zeros((1, len(TRACE)))

    def airtime_s(self, scenario: Scenario) -> float:
        """With one packet on the air at a time, as in the collection."""
        totals, device = dict(zip(TRACE, self.trace[-1], strict=True)), scenario.energy
        packets = max(totals["transmissions"], totals["bytes"] / device.packet_bytes)
        return float(radio_seconds(device, packets, totals["bytes"]))

    def count_unfiltered(self, alive: Bools) -> int:
        if not self.outcomes:
            return 0
        component = self.outcomes[0].component
        alone = np.bincount(component + 1)[component + 1] == 1
        return int((alive & (alone | ~_trusting(self.outcomes))).sum())


@dataclass(frozen=True)
class Filtering:
    job: Job
    world: World
    duty: Duty
    name: str
    clock: int  # the rounds before this block
    final: bool  # the last block outlasts the last event

    def run(
        self, measured: Floats, scheduled: Bools, awake: Bools, sigma: Floats, charge: Floats
    ) -> Filtered:
        """`sigma` is NaN where it is not stated. `charge` is the joules that each sensor has left."""
        scenario = self.job.plan.scenario
        if not scenario.spreads_samples:
            sigma = completed_sigma(sigma, measured, self.world)
        by_exchange, scopes = (
            scenario.gossip.scope == "neighbourhood",
            scopes_of(scenario, self.world.network),
        )
        members = np.bincount(scopes)[scopes]
        largest = 1 + self.world.network.degrees.max() if by_exchange else members.max()
        types = self._worth_gossip(sigma, largest, angles=by_exchange)
        if not types.any():
            gamma = np.where(np.isnan(measured), np.nan, 0.0)
            return Filtered(measured, gamma, [], self._wait(), completed_sigma(sigma, measured, self.world))
        if scenario.spreads_samples:
            return self._by_epidemic(sigma, types, charge)
        if by_exchange:
            return self._by_exchange(sigma, types, awake.sum(axis=0))
        self.job.runtime.call("motes.offer", (types,))
        columns = self.duty.gossiped(measured, scheduled, types)
        outcomes = gossip_block(self.job, self.world, columns, self.name, self.clock, self.final, charge)
        trusting = _trusting(outcomes)

        def to_shrink(place: Placement) -> tuple[Any, ...]:
            own = place.sensors[: place.owned]
            return sigma, trusting[own], members[own]

        values, gamma = call_by_slot(self.job, "motes.shrink", to_shrink)
        rounds, memory = max(outcome.rounds for outcome in outcomes), self._averaging_memory(columns.shape[1])
        return Filtered(values, gamma, outcomes, rounds, sigma, memory)

    def _averaging_memory(self, columns: int) -> int:
        """A sensor's estimate and fields, one message, and the fields of each of its links."""
        plan = self.job.plan
        size = {
            role: message_bytes(plan.program.records[role], plan.scenario.links.bits, columns)
            for role in ("values", "sensor", "message", "link")
        }
        return sum(size.values()) + (int(plan.links.network.degrees.max()) - 1) * size["link"]

    def _worth_gossip(self, sigma: Floats, largest_scope: int, *, angles: bool) -> Bools:
        method = self.duty.filter
        helps = method.needs == "neighbours"
        if method.needs == "moments":
            helps = bool(largest_scope > 1 and method.trust(np.array(float(largest_scope))) > 0)
        return can_average(self.duty.kinds, angles=angles) & helps & ((sigma != 0) | (not method.needs_sigma))

    def _wait(self) -> int:
        """The rounds until the last event, in the last block."""
        return max([self.clock, *self.world.rounds]) - self.clock if self.final else 0

    def _by_epidemic(self, sigma: Floats, types: Bools, charge: Floats) -> Filtered:
        format = packet_format(self.job.plan.scenario, self.duty, sigma)
        spread = Spreading(self.job, self.world, self.clock, self.final).run(format, types, sigma, charge)
        found = [np.median(used[used > 0]) if used.any() else 0.0 for used in spread.sigma.T]
        outcomes = [spread.outcome] if spread.began else []
        sigma = np.where(np.isnan(sigma), found, sigma)
        return Filtered(
            spread.values, spread.gamma, outcomes, spread.outcome.rounds, sigma, spread.memory_bytes
        )

    def _by_exchange(self, sigma: Floats, types: Bools, samples: Ints) -> Filtered:
        job, world, wait = self.job, self.world, self._wait()
        world.advance_to_round(self.clock + wait)
        sample_bytes = -(-np.count_nonzero(types) * job.plan.scenario.energy.bits_per_sample // 8)
        payload = samples * sample_bytes + schedule_bytes(self.duty.policy, self.duty.slots, samples)
        exchange = exchange_samples(job, world, payload, self.clock + wait)

        def to_filter(place: Placement) -> tuple[Any, ...]:
            heard = exchange.heard[place.links[: place.owned_links]]
            return sigma, types, heard, world.positions[place.sensors]

        values, gamma = call_by_slot(job, "motes.filter_neighbourhoods", to_filter)
        unkept = np.zeros((world.network.size, 0))
        outcome = exchange_outcome(job, world, exchange, unkept, unkept, unkept)
        # A sensor filters with whichever neighbours it has heard.
        network = job.plan.links.network
        held = payload + np.bincount(rows(network.indptr), payload[network.indices], network.size)
        outcomes = [replace(outcome, trusting=world.alive)]
        return Filtered(values, gamma, outcomes, outcome.rounds + wait, sigma, int(held.max()))


def _trusting(outcomes: list[Outcome]) -> Bools:
    return np.logical_and.reduce([outcome.trusting for outcome in outcomes])
