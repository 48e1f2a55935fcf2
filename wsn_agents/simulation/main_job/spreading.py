"""One block of epidemic gossip, from the outside: events happen to the sensors, and the observer counts."""

from typing import Any, NamedTuple

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.collection.packets import Format
from wsn_agents.draws import stream_key
from wsn_agents.engine.shard.partition import Placement
from wsn_agents.engine.shard.spreading import (
    BYTES_SENT,
    MESSAGES_HEARD,
    MESSAGES_SENT,
    Channel,
    TurnReport,
    joules_of,
)
from wsn_agents.gossip.epidemic import FIRST_RETRY
from wsn_agents.radio import ideal
from wsn_agents.simulation.job import Job, call_by_slot
from wsn_agents.simulation.outcome import Outcome
from wsn_agents.topology.graph import reverse_links
from wsn_agents.topology.world import World


class Spread(NamedTuple):
    values: Floats  # (time, sensor, type), filtered
    gamma: Floats
    sigma: Floats  # (sensor, type): what each filtered with, or 0
    memory_bytes: int  # the most that a sensor holds
    began: bool  # False if no sensor saw any noise to filter
    outcome: Outcome


class Spreading:
    def __init__(self, job: Job, world: World, clock: int, final: bool) -> None:
        self.job, self.world, self.clock, self.final = job, world.copy(), clock, final
        self.plan, self.runtime = job.plan, job.runtime
        self.pace = 1 + self.plan.scenario.links.delay  # a turn waits for its slowest frame
        self.booted, self.drained = world.alive.copy(), np.zeros(world.network.size, bool)
        self.changed, self.last_event = True, 0

    def run(self, format: Format, types: Bools, sigma: Floats, charge: Floats) -> Spread:
        self.job.progress.stage("Gossip")
        patience = self._patience()
        self.runtime.call(
            "spreading.begin", lambda place: (format, types, sigma, self._channel(place, patience, charge))
        )
        limit, turn, trace = self.plan.settings.max_rounds // self.pace, 0, []
        while True:
            self._apply_events(turn)
            seen = self._turn(turn)
            trace.append(self._row(turn, seen))
            busy = seen.in_flight or not seen.silent.all() or self.changed
            upcoming = turn + 1 if busy else self._after_silence(turn, seen)
            if upcoming is None or turn >= limit:
                break
            turn = min(upcoming, limit)
        trusting = seen.silent & self.world.alive
        values, gamma, used, memory, hashes = call_by_slot(
            self.job, "spreading.finish", lambda place: (trusting[place.own()],)
        )
        unkept = np.zeros((len(trusting), 0))
        outcome = Outcome(
            rounds=turn * self.pace,
            setup_rounds=0,
            verdict="max_rounds" if busy else self._verdict(hashes[0]),
            readings=unkept,
            mean=unkept,
            variance=unkept,
            trusting=trusting,
            component=self.labels,
            drained=np.flatnonzero(self.drained),
            joules=joules_of(seen.counts, self.plan.scenario.energy).sum(axis=1),
            drops=seen.drops,
            trace=np.array(trace),
            events=[],
        )
        began = bool(seen.counts.any() or not np.isnan(sigma[types]).all())
        return Spread(values, gamma, used[0], int(memory.max()), began, outcome)

    def _patience(self) -> Ints:
        """By link. A call must get there, and its answer back."""
        network, burst = self.plan.links.network, self.plan.scenario.links.burst
        kept = 1 - ideal.stays_bad(np.broadcast_to(self.plan.links.loss, len(network.indices)), burst)
        both_ways = kept * kept[reverse_links(network.indptr, network.indices)]
        return ideal.patience(1 - both_ways, None, 0, len(kept))

    def _channel(self, place: Placement, patience: Ints, charge: Floats) -> Channel:
        scenario, links = self.plan.scenario, place.own(by_link=True)
        loss = np.broadcast_to(self.plan.links.loss, len(patience))[links]
        seed, keys = stream_key(scenario.seed, "epidemic", self.clock), self.plan.keys[place.sensors]
        return Channel(
            scenario.energy, seed, scenario.links.burst, keys, loss, patience[links], charge[place.own()]
        )

    def _apply_events(self, turn: int) -> None:
        for happening in self.world.advance_to_round(self.clock + turn * self.pace):
            self.changed, self.last_event = True, turn
            if happening.action in ("recover", "join"):
                self.booted[happening.nodes] = True

    def _turn(self, turn: int) -> TurnReport:
        """Afterwards, `changed` says whether a battery has just run out."""
        change, alive = self.changed, self.world.alive
        if change:
            is_open, self.labels = self.plan.links.open(self.world), self.plan.links.components(self.world)

        def orders(place: Placement) -> tuple[Any, ...]:
            own = place.own()
            return turn, (alive[own], self.booted[own], is_open[place.own(True)]) if change else None

        parts = list(zip(*self.runtime.exchange("spreading.turn", orders), strict=True))
        counts, held, offered, silent, empty = map(self.runtime.gather, parts[:5])
        seen = TurnReport(
            counts, held, offered, silent, empty, np.sum(parts[5], axis=0), any(parts[6]), any(parts[7])
        )
        emptied = seen.empty & alive
        self.world.exhaust(np.flatnonzero(emptied))
        self.drained |= emptied
        self.changed, self.booted = bool(emptied.any()), np.zeros_like(alive)
        return seen

    def _after_silence(self, turn: int, seen: TurnReport) -> int | None:
        """The next turn in which anything happens. Gossip lasts until an event could have been noticed."""
        events = [
            -((self.clock - round) // self.pace)
            for round in self.world.rounds
            if self.final and round > self.clock + turn * self.pace
        ]
        retry = 3 * max(FIRST_RETRY, 1 << (turn // 3).bit_length())
        unnoticed = self.last_event > (retry // 2 if retry > 3 * FIRST_RETRY else 0)
        if seen.misses_someone and (events or unnoticed):
            events.append(retry)
        return min(events, default=None)

    def _row(self, turn: int, seen: TurnReport) -> list[float]:
        """Of the trace. The error is the share of packets that the living have still to get."""
        living = self.labels >= 0
        needed = np.bincount(self.labels[living], seen.offered[living])[self.labels[living]]
        error = np.maximum(needed - seen.held[living], 0).sum() / max(needed.sum(), 1)
        counts = seen.counts.sum(axis=0)
        costs = np.column_stack(
            [
                counts[:, [MESSAGES_SENT, MESSAGES_HEARD, BYTES_SENT]],
                joules_of(counts, self.plan.scenario.energy),
            ]
        )
        return [self.clock + turn * self.pace, error, *costs.sum(axis=0), *costs[1], 0.0]

    def _verdict(self, hashes: Ints) -> str:
        living = self.labels >= 0
        pieces = len(np.unique(self.labels[living]))
        if not pieces or (self.drained.any() and pieces == living.sum()):
            return "dead"
        holdings = np.unique(np.column_stack([self.labels, hashes])[living], axis=0)
        return "converged" if len(holdings) == pieces else "false_stop"
