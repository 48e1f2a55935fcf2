"""What a session of gossip ends with."""

from dataclasses import dataclass
from typing import Any

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.topology.world import Happening

# The columns of a trace. All but the first two are totals so far.
TRACE = ("round", "error", "transmissions", "messages", "bytes", "joules")


@dataclass
class Outcome:
    rounds: int
    setup_rounds: int | None  # until every sensor had started; None if some never did
    verdict: str  # converged, false_stop, biased, stalled, diverged or max_rounds
    readings: Floats  # (sensor, column), after any events
    mean: Floats  # NaN for the dead, and where a sensor has no reading
    variance: Floats
    trusting: Bools  # by sensor: it has reason to use its answer
    component: Ints  # by sensor; -1 for the dead
    drained: Ints  # the sensors whose batteries ran out
    joules: Floats  # by sensor
    drops: Ints  # by cause
    trace: Floats  # (look, column)
    events: list[dict[str, Any]]

    def total(self, name: str) -> float:
        return float(self.trace[-1, TRACE.index(name)])


def event_record(clock: str, happening: Happening) -> dict[str, Any]:
    return {clock: int(happening.time), "action": happening.action, "label": happening.label}
