"""Chooses what the search for a sampling rate takes as given: block length, transmit power and precision.

Each is tried in turn with interpolation, which is nearly free, at about the rate that the goal needs.
A key that the user has set stays as it is.
"""

from math import ceil
from typing import Any

from wsn_agents.energy.devices import DEVICES
from wsn_agents.studies.planning.goal import Goal
from wsn_agents.studies.planning.pilot import Pilot, Setting, Trial
from wsn_agents.studies.planning.search import USUAL_SLOPE, Search

# As shares of the error target. Rounding to the coarsest adds 4% to an error that is at the target.
_STEPS = (0.25, 0.5, 1.0)


def outfit(pilot: Pilot, goal: Goal, policy: str) -> Pilot:
    if powers := _powers(pilot):
        pilot = pilot.changed(powers[0])
    pilot = _within_delay(pilot, goal)
    needed = Search(pilot, goal, ["linear"], iter(())).estimate(policy, "none").setting

    def rank(candidate: Pilot) -> tuple[float, ...]:
        trial = _trial(candidate, needed)
        # More samples would make up for more error, at a price.
        price = goal.cost(trial) * max(goal.excess(trial), 1.0) ** (1 / USUAL_SLOPE)
        return goal.unanswered(trial), "delay_s" in goal.missed([trial]), price

    for choices in (powers[1:], _precisions(pilot, goal)):
        if choices:
            pilot = min([pilot, *map(pilot.changed, choices)], key=rank)
    return pilot


def _trial(pilot: Pilot, setting: Setting) -> Trial:
    return pilot.trial(setting, pilot.scenario.seed, pilot.blocks)


def _within_delay(pilot: Pilot, goal: Goal) -> Pilot:
    """The longest block that is soon enough, since a longer one shares its packets and its flood better."""
    if goal.delay_s is None or "block" in pilot.scenario.sampling.model_fields_set:
        return pilot
    period = pilot.recording.period
    block = min(max(int(goal.delay_s / period), 1), pilot.slots)
    while True:
        chosen = pilot.changed({"sampling.block": block})
        fullest = chosen.trial(Setting("staggered", "none", "linear", block), pilot.scenario.seed, range(1))
        late = (fullest.summary["reading_age_s"]["oldest"] or 0.0) - goal.delay_s
        if late <= 0 or block == 1:
            return chosen
        block = max(block - ceil(late / period), block // 2)


def _powers(pilot: Pilot) -> list[dict[str, Any]]:
    """The device's levels, strongest first, where it is they that set the range."""
    scenario, levels = pilot.scenario, DEVICES[pilot.scenario.energy.device].send_ma
    fixed = scenario.topology.model_fields_set & {"range", "degree", "links", "graph"}
    own_current = "send_a" in pilot.document.get("energy", {})
    if len(levels) < 2 or fixed or own_current or scenario.radio.transmit_dbm is not None:
        return []
    located = scenario.topology.path is not None and pilot.recording.network.located
    return [{"radio.transmit_dbm": float(dbm)} for dbm in sorted(levels, reverse=True) if located]


def _precisions(pilot: Pilot, goal: Goal) -> list[dict[str, Any]]:
    if pilot.scenario.sampling.precision is not None:
        return []
    # A step would blur counts and states, which are exact at a fixed rate.
    smooth = [k for k in set(goal.types.tolist()) if pilot.recording.kinds[k].shape in ("free", "bounded")]
    tightest = {pilot.types[k]: goal.targets[goal.types == k].min() for k in sorted(smooth)}
    steps = [{name: float(f"{share * rmse:.2g}") for name, rmse in tightest.items()} for share in _STEPS]
    return [{"sampling": {"precision": by_type}} for by_type in steps if by_type]
