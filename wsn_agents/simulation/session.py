"""One session of gossip, as the driver runs it: strides of rounds, events between them, and the end.

Shards run several rounds between exchanges, but the observer looks at rounds that depend on the
scenario alone. When a look inside a stride ends the session or shows a dead battery, the shards
go back to that round. So no result depends on the stride.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.engine.memory import release_after_setup
from wsn_agents.engine.runtime.base import Runtime
from wsn_agents.engine.shard.gossip import Answers, Situation
from wsn_agents.engine.shard.observer import ALIVE, COUNTERS, GOSSIPING, STOPPED, error_norms
from wsn_agents.engine.shard.partition import Placement
from wsn_agents.engine.shard.program import Battery
from wsn_agents.simulation.outcome import TRACE, Outcome, event_record
from wsn_agents.simulation.plan import Plan
from wsn_agents.simulation.saving.checkpoints import Checkpoints
from wsn_agents.simulation.shard_state import read_shards, write_shards
from wsn_agents.simulation.verdict import Scopes, compare
from wsn_agents.topology.world import World

# Receives the rounds so far and the error.
Watcher = Callable[[int, float], None]


@dataclass
class _Course:
    """All that the driver must remember of a session so far."""

    step: int = 0
    first_error: float = 0.0  # what errors are relative to
    least_error: float = np.inf  # since the last change
    improved_at: int = 0
    changed_at: int | None = None
    setup_rounds: int | None = None
    ending: str = ""
    trace: list[list[float]] = field(default_factory=list)  # step, error norm, then the counters
    deaths: list[tuple[int, list[int]]] = field(
        default_factory=list
    )  # step, the sensors with empty batteries


class Session:
    def __init__(
        self,
        plan: Plan,
        runtime: Runtime,
        world: World,
        readings: Floats,
        *,
        columns: slice | None = None,
        clock: int = 0,
        final: bool = True,
        charge: Floats | None = None,
    ) -> None:
        """`readings` is (sensor, column). With `columns`, shards use those of their own samples instead.

        The session begins at round `clock` of the run. The `final` one outlasts the last event.
        `charge` is the joules that each sensor may spend, if not a full battery.
        """
        self.plan, self.runtime, self.world = plan, runtime, world.copy()
        self.readings, self.columns, self.clock = readings.copy(), columns, clock
        self.prices = plan.prices(readings.shape[1])
        self.event_steps = np.array([r - clock for r in world.rounds if r > clock], int)
        self.not_before = int(self.event_steps[-1]) + 1 if final and len(self.event_steps) else 0
        self.limit = max(plan.settings.max_rounds, self.not_before)
        self.extremes = np.fmin.reduce(readings), np.fmax.reduce(readings)
        self.charge = np.broadcast_to(
            plan.scenario.energy.battery_j if charge is None else charge, len(readings)
        )
        self.course = _Course()
        self.events: list[dict[str, Any]] = []

    def run(self, checkpoints: Checkpoints, name: str, watch: Watcher) -> Outcome:
        saved = checkpoints.read(name) if checkpoints.has(name) else None
        if saved:
            self.course = _Course(**next(saved)[1])
        self._begin(saved)
        course = self.course
        while not course.ending:
            if checkpoints.is_due():
                checkpoints.write(name, read_shards(self.runtime, {"course": asdict(course)}))
            self._stride()
            watch(course.step, self._relative(course.trace[-1][1]))
        return self._finish()

    def _begin(self, saved: Iterator[tuple[str, Any]] | None) -> None:
        self._advance_world()
        for step, sensors in self.course.deaths:
            self._exhaust(step, np.array(sensors))
        self._find_truth()
        reference = None if self.plan.program.beacons else Scopes(self.plan.components()).first(self.readings)

        def arguments(place: Placement) -> tuple[Any, ...]:
            rows = place.sensors
            given = self.readings[rows] if self.columns is None else self.columns
            origin = None if reference is None else np.nan_to_num(reference[rows])
            battery = Battery(self.charge[rows], self.plan.most_joules_a_round) if self.plan.mortal else None
            return given, origin, self._situation(place), self.clock, self.prices, battery

        first_look = np.sum(self.runtime.exchange("gossip.begin", arguments), axis=0)
        release_after_setup(self.plan.program.links)
        if saved:
            write_shards(self.runtime, saved, self.course.step)
        else:
            self._take_looks(np.zeros(1, int), first_look)

    def _stride(self) -> None:
        course, plan = self.course, self.plan
        start, every = course.step, plan.look_every
        end = min(start + self.runtime.depth, self.limit, *self.event_steps[self.event_steps > start][:1])
        if every > 1:
            end = min(end, start - start % every + every)
        steps = np.arange(start + 1, end + 1)
        decisive = plan.settings.stop != "never" or plan.mortal
        due = (steps % every == 0) & (decisive | _is_traced(steps))
        steps = steps[due | self._is_marked(steps) | (steps == self.limit)]

        may_redo = bool(decisive and len(steps) and steps[0] < end)
        looks = np.sum(self.runtime.exchange("gossip.advance", (int(end - start), steps, may_redo)), axis=0)
        course.step = int(end)
        died = self._take_looks(steps, looks)
        if course.step < end:
            self.runtime.exchange("gossip.redo", (course.step - start,))
        if died:
            drained = np.flatnonzero(self.runtime.gather(self.runtime.call("gossip.dead")) & self.world.alive)
            course.deaths.append((course.step, drained.tolist()))
            self._exhaust(course.step, drained)
        if died or (not course.ending and course.step in self.event_steps):
            self._apply_changes()

    def _take_looks(self, steps: Ints, looks: Ints) -> bool:
        """Go through the looks up to one that ends the session or shows a death. Says whether one died."""
        course = self.course
        traced = _is_traced(steps) | self._is_marked(steps)
        census = looks[:, : COUNTERS + 3].tolist()
        for step, error, look, keep in zip(
            steps.tolist(), error_norms(looks).tolist(), census, traced, strict=True
        ):
            died = look[ALIVE] < self.living
            course.first_error = course.first_error or error
            course.ending = "" if died and step < self.limit else self._ending(step, error, look)
            if keep or course.ending:
                course.trace.append([step, error, *look[:COUNTERS]])
            if died or course.ending:
                course.step = step
                return bool(died)
        return False

    def _ending(self, step: int, error: float, look: list[int]) -> str:
        course, plan = self.course, self.plan
        waiting = look[GOSSIPING] + look[STOPPED] < look[ALIVE]
        if course.setup_rounds is None and not waiting:
            course.setup_rounds = step
        # A setback, as when the protocol is retuned, starts the watch for a stall afresh.
        if waiting or not course.least_error * (1 - 1e-6) <= error <= 10 * course.least_error:
            course.least_error, course.improved_at = error, step
        stop = plan.settings.stop
        noticed = course.changed_at is None or step >= min(course.changed_at + plan.settle, self.limit)
        if step >= self.not_before:
            if stop == "sensors" and noticed and look[STOPPED] == look[ALIVE]:
                return "stopped"
            if stop == "observer" and self._relative(error) <= plan.tolerance:
                return "reached"
            if stop != "never" and not self._relative(error) < 1e30:
                return "diverged"
            if stop != "never" and step - course.improved_at > plan.stall:
                return "stalled"
        return "max_rounds" if step >= self.limit else ""

    def _apply_changes(self) -> None:
        before, course = self.world.alive, self.course
        booted, reread = self._advance_world()
        crashed = before & ~self.world.alive
        course.changed_at, course.improved_at, course.least_error = course.step, course.step, np.inf
        self._find_truth()

        def arguments(place: Placement) -> tuple[Any, ...]:
            rows = place.sensors
            struck = (np.flatnonzero(chosen[rows]) for chosen in (crashed, booted, reread))
            return self._situation(place), *struck, self.readings[rows[reread[rows]], 0]

        self.runtime.exchange("gossip.change", arguments)

    def _advance_world(self) -> tuple[Bools, Bools]:
        """Apply the events that are due. Returns who has booted, and whose reading has changed."""
        booted, reread = np.zeros((2, len(self.readings)), bool)
        for happening in self.world.advance_to_round(self.clock + self.course.step):
            self.events.append(event_record("round", happening))
            if happening.action in ("recover", "join"):
                booted[happening.nodes] = True
            elif happening.value is not None:
                low, high = self.extremes
                self.extremes = np.fmin(low, happening.value), np.fmax(high, happening.value)
                self.readings[happening.nodes], reread[happening.nodes] = happening.value, True
        return booted & self.world.alive, reread

    def _exhaust(self, step: int, sensors: Ints) -> None:
        self.world.exhaust(sensors)
        names = ", ".join(self.world.network.ids[sensors[:6]]) + (", …" if len(sensors) > 6 else "")
        self.events.append(
            {"round": self.clock + step, "action": "battery", "label": f"battery empty: {names}"}
        )

    def _find_truth(self) -> None:
        self.labels = self.plan.components(self.world)
        self.living = int(self.world.alive.sum())
        self.target = Scopes(self.labels).statistics(self._living_readings())[0]

    def _living_readings(self) -> Floats:
        return np.where(self.world.alive[:, None], self.readings, np.nan)

    def _situation(self, place: Placement) -> Situation:
        is_open = self.plan.open_links(self.world)[place.links]
        return Situation(self.world.alive[place.sensors], is_open, self.target[place.sensors[: place.owned]])

    def _finish(self) -> Outcome:
        course, plan = self.course, self.plan
        answers = Answers(*map(self.runtime.gather, zip(*self.runtime.call("gossip.finish"), strict=True)))
        comparison = compare(
            Scopes(self.labels),
            self._living_readings(),
            answers.mean,
            answers.variance,
            answers.reference,
            plan.tolerance,
            self._past_range(),
        )
        trace = np.array(course.trace)
        error, counters = self._relative(trace[-1, 1]), trace[:, 2:]
        if course.ending == "stopped":
            verdict = "converged" if comparison.within_tolerance else "false_stop"
        elif plan.settings.stop != "sensors" and error <= plan.tolerance:
            verdict = "converged"
        else:
            verdict = "biased" if comparison.agreed and error > plan.tolerance else course.ending
        columns = {
            "round": self.clock + trace[:, 0],
            "error": np.array([self._relative(norm) for norm in trace[:, 1]]),
            "transmissions": counters[:, 0] + counters[:, 2],
            "messages": counters[:, 1] + counters[:, 3],
            "bytes": counters @ self.prices.bytes,
            "joules": self.prices.charge(counters),
        }
        trusting = (
            answers.stopped
            if plan.settings.stop == "sensors"
            else np.full(len(self.labels), verdict == "converged")
        )
        return Outcome(
            rounds=course.step,
            setup_rounds=course.setup_rounds,
            verdict=verdict,
            readings=self.readings,
            mean=answers.mean,
            variance=answers.variance,
            trusting=trusting,
            component=self.labels,
            drained=np.array([sensor for _, sensors in course.deaths for sensor in sensors], int),
            joules=self.prices.charge(answers.counters),
            drops=answers.drops.sum(axis=0),
            trace=np.column_stack([columns[name] for name in TRACE]),
            events=sorted(self.events, key=lambda event: (event["round"], event["action"] != "battery")),
        )

    def _past_range(self) -> Floats:
        low, high = self.extremes
        return np.nan_to_num(high - low) * (self.course.changed_at is not None)

    def _is_marked(self, steps: Ints) -> Bools:
        """The rounds on either side of an event."""
        return (
            np.isin(steps, self.event_steps) | np.isin(steps - 1, self.event_steps)
            if len(self.event_steps)
            else steps < 0
        )

    def _relative(self, error: float) -> float:
        return float(error / self.course.first_error) if error else 0.0


def _is_traced(steps: Ints) -> Bools:
    """Every step below 128, and then 64 evenly spaced ones to each doubling."""
    return steps % (1 << np.maximum(np.frexp(steps)[1] - 7, 0)) == 0
