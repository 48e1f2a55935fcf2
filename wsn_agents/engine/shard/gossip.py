"""One shard's side of a gossip session. Arguments that go by row or link are in local numbers."""

from typing import Any, NamedTuple

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints, Table
from wsn_agents.draws import random_bits, stream_key
from wsn_agents.engine.compile.compiler import option_table, protocol_round
from wsn_agents.engine.memory import release_after_setup
from wsn_agents.engine.shard.allocation import ON_AIR, allocate, list_tables
from wsn_agents.engine.shard.halo import News, Shared
from wsn_agents.engine.shard.motes import Motes
from wsn_agents.engine.shard.observer import COUNTERS, LOOK_SIZE, look
from wsn_agents.engine.shard.partition import Subgraph
from wsn_agents.engine.shard.program import Battery, Prices, Program
from wsn_agents.gossip.control.beacons import attend, pass_repeats
from wsn_agents.gossip.state import (
    DEAD,
    GROUP_COLUMNS,
    IDLE,
    LIVE,
    NARROW_LANES,
    OUTGOING,
    SAME_ORIGIN,
    STARTING,
    Wiring,
    recentre,
)
from wsn_agents.jit import kernel
from wsn_agents.radio import ideal


class Situation(NamedTuple):
    """The world as it now stands."""

    alive: Bools  # by row
    open: Bools  # by link
    target: Floats  # by own row and column: the exact mean, for the observer alone


class Answers(NamedTuple):
    """What a shard's own sensors ended with."""

    mean: Floats  # (sensor, column)
    variance: Floats
    reference: Floats
    stopped: Bools
    counters: Ints  # (sensor, counter)
    drops: Ints  # (sensor, cause)


class ShardGossip:
    def __init__(self, subgraph: Subgraph, motes: Motes) -> None:
        self.subgraph, self.motes = subgraph, motes
        self.tables: dict[str, Shared] = {}
        self.kept: dict[str, Table] = {}

    def configure(self, program: Program, weight: Floats | None, loss: Floats, link_ids: Ints) -> None:
        """`loss` is by link, or one number for all. `link_ids` is empty when no fate is random."""
        subgraph, self.program = self.subgraph, program
        patience = ideal.patience(loss, program.burst, program.delay, program.links)
        self.wiring = Wiring(
            subgraph.computed,
            _read_only(subgraph.rank),
            _read_only(subgraph.indptr),
            neighbour := _read_only(subgraph.neighbour),
            source=neighbour if hasattr(program.protocol, "broadcast") else _read_only(subgraph.reverse),
            weight=np.zeros(0) if weight is None else np.array(weight, float),
            undo=-np.sign(np.arange(256)),
            patience=np.array(np.broadcast_to(patience, len(link_ids)) if len(link_ids) else patience[:1]),
        )
        self.link_ids = np.array(link_ids, np.uint32)
        self.thresholds = ideal.loss_thresholds(loss[: len(link_ids) or 1], program.burst, len(link_ids))
        self.options = option_table(program.protocol)
        self.run_protocol = protocol_round(program.protocol, program.variant)
        self.pass_repeats, self.attend = kernel(pass_repeats), kernel(attend)
        self.draw_fates = kernel(ideal.draw_fates)
        self.busy = np.zeros(subgraph.computed * program.beacons, np.uint32)
        self.look, self.recentre = kernel(look), kernel(recentre)

    def begin(
        self,
        readings: Floats | slice,
        reference: Floats | None,
        situation: Situation,
        clock: int,
        prices: Prices,
        battery: Battery | None,
    ) -> Table:
        """Start a session at round `clock`, on given readings or on some columns of the sensors' own.

        Without beacons nobody floods a reference, and `reference` is the origin of the arithmetic.
        `battery` is None if none can run out. Returns the first look.
        """
        self.columns = readings if isinstance(readings, slice) else None
        if isinstance(readings, slice):
            readings = self.motes.columns(readings)
        subgraph, program = self.subgraph, self.program
        self.clock, self.step, self.prices, self.battery, self.kept = clock, 0, prices, battery, {}
        self.wiring = self.wiring._replace(computed=subgraph.computed)
        self.batteries_last = 0.0  # the step before which none can be empty
        self.sensors, self.beacons = allocate(
            program, len(subgraph.rank), len(subgraph.neighbour), readings.shape[1]
        )
        self.tables = list_tables(program, self.sensors, self.beacons)
        self.sensors.mail[..., 0] = np.nan
        self.sensors.reading[: len(readings)] = readings
        self.sensors.reference[:] = self.sensors.reading if reference is None else reference
        self.change(
            situation, np.zeros(0, int), np.flatnonzero(situation.alive), np.zeros(0, int), np.zeros(0)
        )
        self._run_step(np.uint64(0), np.uint64(stream_key(program.seed, "first draws", clock)))
        release_after_setup(len(subgraph.neighbour))
        return self.advance(0, np.zeros(1, int))

    def change(self, situation: Situation, crashed: Ints, booted: Ints, reread: Ints, values: Floats) -> None:
        """Apply events between two rounds. Only the sensors that they strike know of them."""
        sensors, beacons, indptr = self.sensors, self.beacons, self.subgraph.indptr
        self.cut, self.target = ~situation.open[: len(self.link_ids)], np.array(situation.target, order="C")
        sensors.reading[reread, 0] = values
        self.recentre(sensors, np.array(reread, np.int64), False)
        self._kill(crashed)
        if len(booted):
            links = self._links_of(booted)
            if self.program.beacons:
                # A rebooted sensor has forgotten the network, and finds its neighbours by listening.
                known = situation.open & situation.alive[self.subgraph.neighbour] & (self.step == 0)
                sensors.status[links] = known[links] * np.uint8(LIVE)
                sensors.all_working[booted] = False
                beacons.own[booted], beacons.private[booted], beacons.heard_at[links] = 0, 0, self.step
                sensors.reference[booted] = sensors.reading[booted]
            elif self.program.variant.faults:
                sensors.status[links] = LIVE | SAME_ORIGIN
            if self.program.variant.faults:
                live_before = np.concatenate(
                    [[0], np.cumsum(sensors.status & LIVE, dtype=np.int32)], dtype=np.int32
                )
                sensors.degree[booted] = np.diff(live_before[indptr])[booted]
            sensors.phase[booted] = IDLE if self.program.beacons else STARTING
            self.recentre(sensors, np.array(booted, np.int64), True)
        if self.program.beacons:
            beacons.private["noticed"][reread], beacons.private["busy_at"][reread] = True, 0
            unstarted = reread[beacons.own["origin"][reread] == 0]
            self.recentre(sensors, np.array(unstarted, np.int64), True)
        self.written = 1

    def advance(self, count: int, looks: Ints, keep: bool = False) -> Table:
        """Run `count` rounds and return a look at each step in `looks`. `keep` allows a `redo`."""
        if keep:
            self.kept = {name: shared.table.copy() for name, shared in self.tables.items()}
        self.batteries_last = 0.0
        self.kept_step, self.written = self.step, max(count, 1)
        rounds = self.clock + self.step + 1 + np.arange(count)
        fate_keys = random_bits(stream_key(self.program.seed, "channel"), rounds)
        draw_keys = random_bits(stream_key(self.program.seed, "draws"), rounds)
        rows = np.zeros((len(looks), LOOK_SIZE), np.int64)
        wanted = dict(zip(looks.tolist(), rows, strict=True))
        for index in range(-1, count):
            if index >= 0:
                self.step += 1
                # The halo matters only as far out as its news can still reach this shard in the stride.
                if len(within := self.subgraph.within) > 1:
                    needed = int(within[min(count - 1 - index, len(within) - 1)])
                    self.wiring = self.wiring._replace(computed=needed)
                self._run_step(fate_keys[index], draw_keys[index])
            if self.step in wanted:
                self.look(self.sensors, self.beacons, self.target, wanted[self.step])
        return rows

    def redo(self, count: int) -> None:
        """Go back to before the last `advance`, and run only `count` rounds of it."""
        for name, table in self.kept.items():
            self.tables[name].table[:] = table
        self.step = self.kept_step
        self.advance(count, np.zeros(0, int))

    def dead(self) -> Bools:
        return self.sensors.phase[: self.subgraph.owned] == DEAD

    def finish(self) -> Answers:
        """End the session and free its memory."""
        # The largest tables go first, so that the answers do not raise the peak.
        self.tables, self.kept = {}, {}
        self.sensors = sensors = self.sensors._replace(mail=np.zeros(0), link_memory=np.zeros(0))
        owned = self.subgraph.owned
        lanes = sensors.estimate[:, :owned]
        weight: Any
        if lanes.shape[2] == NARROW_LANES:
            weight, first, second = 1.0, lanes[0, :, :1], lanes[0, :, 1:]
        else:
            weight, first, second = (
                lanes.reshape(-1, owned, 3, GROUP_COLUMNS).transpose(2, 1, 0, 3).reshape(3, owned, -1)
            )
        reference = sensors.reference[:owned].copy()
        columns = slice(reference.shape[1])
        with np.errstate(all="ignore"):
            absent = np.isnan(sensors.reading[:owned]) | self.dead()[:, None]
            gap = np.where(absent, np.nan, (first / weight)[:, columns])
            variance = np.maximum((second / weight)[:, columns] - gap * gap, 0.0)
        stopped = (
            self.beacons.own["stopped"][:owned].copy() if self.program.beacons else np.zeros(owned, bool)
        )
        drops = (
            sensors.drops.max(axis=0)[:owned]
            if self.program.variant.lossy
            else np.zeros((owned, 3), np.int64)
        )
        answers = Answers(reference + gap, variance, reference, stopped, self._counters()[:owned], drops)
        if self.columns is not None:
            self.motes.learn(self.columns, answers.mean, answers.variance)
        del self.sensors, self.beacons
        return answers

    def news(self) -> list[News]:
        """What the last steps wrote."""
        ring = self.program.delay + 2
        slots = [(self.step - back) % ring for back in range(min(self.written, ring))]
        # A beacon is rewritten only just after it changes. A deep halo overwrites its copies, so needs all.
        changed = None
        if self.program.beacons and self.subgraph.depth == 1 and self.written == 1:
            changed = self.step + 1 - self.beacons.private["version"] < ring
        return [
            News(name, slot, changed if name in ON_AIR[2:] else None)
            for name, shared in self.tables.items()
            if shared.on_air or self.subgraph.depth > 1
            for slot in (slots if shared.on_air else range(len(shared.table)))
        ]

    def sizes(self) -> dict[str, tuple[bool, int]]:
        """For each table, whether it goes by link, and the bytes in one of its rows."""
        return {name: (shared.by_link, shared.table[:, :, 0].size) for name, shared in self.tables.items()}

    def read(self, name: str, first: int, end: int) -> Table:
        return self.tables[name].table[:, :, first:end]

    def write(self, name: str, first: int, rows: Table) -> None:
        self.tables[name].table[:, :, first : first + rows.shape[2]] = rows

    def resume(self, step: int) -> None:
        """Go on from tables that were written back from a checkpoint."""
        self.step, self.written = step, self.program.delay + 2

    def _run_step(self, fate_key: Any, draw_key: Any) -> None:
        program, sensors, step = self.program, self.sensors, self.step
        if step and len(self.link_ids):
            ring = len(sensors.fate)
            chain = ideal.chain(self.thresholds, first=step == 1)
            fate, before = sensors.fate[(step - 1) % ring], sensors.fate[(step - 2) % ring]
            self.draw_fates(fate, before, self.link_ids, *chain, self.cut, fate_key, program.delay)
        if program.beacons:
            count = self.pass_repeats(
                self.wiring, sensors, self.beacons, step, not len(self.link_ids), self.busy
            )
            self.attend(self.wiring, sensors, self.beacons, step, self.busy[:count], program.rule)
        self.run_protocol(
            self.wiring, sensors, self.options, step, self.clock + step, draw_key, program.split
        )
        if self.battery is not None and step >= self.batteries_last:
            left = (self.battery.joules - self.prices.charge(self._counters()))[: self.subgraph.computed]
            living = sensors.phase[: self.subgraph.computed] != DEAD
            self._kill(np.flatnonzero(living & (left <= 0)))
            self.batteries_last = step + left[living].min(initial=np.inf) / self.battery.most_a_round

    def _kill(self, rows: Ints) -> None:
        """The messages that these sensors had ready are never sent."""
        if not len(rows):
            return
        sensors, slot = self.sensors, self.step % len(self.sensors.mail)
        sensors.phase[rows] = DEAD
        sensors.tally[:, rows, OUTGOING] = 0
        sensors.mail[slot][
            :, rows if hasattr(self.program.protocol, "broadcast") else self._links_of(rows), 0
        ] = np.nan
        if self.program.beacons:
            self.beacons.version[slot, rows] = 0

    def _links_of(self, rows: Ints) -> Bools:
        chosen = np.zeros(len(self.subgraph.rank), bool)
        chosen[rows] = True
        return np.repeat(chosen, np.diff(self.subgraph.indptr))

    def _counters(self) -> Ints:
        counters = np.zeros((len(self.subgraph.rank), COUNTERS), np.int64)
        counters[:, :2] = self.sensors.tally.max(axis=0)[:, :2]
        if self.program.beacons:
            counters[:, 2:] = self.beacons.counts
        return counters


def _read_only(array: Table) -> Table:
    """Arrays from Ray are read-only. Numba takes that for a type, so all must be, to compile only once."""
    view = array.view()
    view.flags.writeable = False
    return view
