"""Finds the cheapest setting that meets a goal.

Energy follows from the policy, the filter and the number of samples, and the sink's method is free.
So each policy and filter is searched for the fewest samples with which some method is enough. That
search uses one seed and, of a long pilot, a few typical blocks. Its answer is only an estimate until
it has passed on the whole pilot with seeds that were not used before.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log

import numpy as np

from wsn_agents.planning.goal import Goal
from wsn_agents.planning.pilot import Pilot, Setting, Trial

RESOLUTION = 1.04  # sample counts closer than this are not told apart
USUAL_SLOPE = 0.7  # error falls about as samples^-0.7. This only guides the next guess.
SEARCH_CELLS = 12_000  # a longer pilot is searched on an excerpt
CONFIRMING_CELLS, FEWEST_SEEDS, MOST_SEEDS = 300_000, 3, 8
HEADROOM = 1.02  # aim this far under a target, so that most confirmations pass at once

Sink = tuple[str, str]  # method and fit


@dataclass(frozen=True)
class Candidate:
    setting: Setting
    trials: tuple[Trial, ...]
    meets: bool
    excess: float
    seeds: tuple[int, ...] = ()  # those that it was checked on. With none, it is an estimate.

    @property
    def watts_awake(self) -> float:
        runs = [trial.summary for trial in self.trials]
        return float(np.mean([run["awake_j"] / (run["slots"] * run["period_s"]) for run in runs]))

    def rank(self) -> tuple[float, ...]:
        """Those that meet the goal, cheapest first, and then the others, nearest first."""
        return (0, self.watts_awake, self.excess) if self.meets else (1, self.excess)


def fewest(excess: Callable[[int], float], low: int, guess: int, most: int) -> int | None:
    """The smallest count in (low, most] whose excess is at most 1, by secants on logarithmic axes."""
    tried: dict[int, float] = {}
    high = None
    while True:
        tried[guess] = log(np.clip(excess(guess), 1e-2, 1e2))
        low, high = (low, guess) if tried[guess] <= 0 else (guess, high)
        if low == most or (high is not None and high <= max(low + 1, low * RESOLUTION)):
            return high
        if high is not None and low in tried:
            share = np.clip(tried[low] / (tried[low] - tried[high]), 0.2, 0.8)
            aim = low * (high / low) ** share
        else:
            aim = guess * np.exp(tried[guess] / USUAL_SLOPE)
            # Where the error is nearly flat, steps must still grow.
            least = RESOLUTION ** (2 ** (len(tried) - 1))
            aim = min(aim, guess / least) if high else max(aim, guess * least)
        guess = int(np.clip(ceil(aim), low + 1, most if high is None else high - 1))


class Search:
    def __init__(self, pilot: Pilot, goal: Goal, sinks: Sequence[Sink], seeds: Iterator[int]) -> None:
        self.pilot, self.goal, self.sinks, self._fresh_seeds = pilot, goal, sinks, seeds
        self._seed_count = int(np.clip(CONFIRMING_CELLS // pilot.cells, FEWEST_SEEDS, MOST_SEEDS))
        # `_scale` turns an error on the excerpt into one on the whole pilot.
        self.excerpt, self._scale = self._typical_blocks()

    def best(self, policies: Sequence[str], filters: Sequence[str]) -> list[Candidate]:
        """One candidate for each policy, and for each further filter with the best policy, in rank order.

        The first has been checked on fresh seeds.
        """
        found = [self.estimate(policy, filters[0]) for policy in policies]
        policy = min(found, key=Candidate.rank).setting.policy
        found += [self.estimate(policy, other) for other in filters[1:]]
        while True:
            leader, *others = sorted(found, key=Candidate.rank)
            if leader.seeds:
                return [leader, *others]
            scale, checked = self._scale, self.confirm(leader.setting)
            if scale != self._scale:
                others = [each if each.seeds else self._again(each.setting) for each in others]
            found = [checked, *others]

    def estimate(self, policy: str, filter: str) -> Candidate:
        """A later method is searched only if it is enough where the best so far is not."""
        most = self.pilot.block
        best = self._descend(Setting(policy, filter, *self.sinks[0], ceil(most / 5)), self._scale)
        for method, fit in self.sinks[1:]:
            fewer = floor(best.setting.samples / RESOLUTION) if best.meets else most
            rival = self._probe(Setting(policy, filter, method, fit, max(fewer, 1)), self._scale)
            if rival.meets:
                rival = self._descend(rival.setting, self._scale)
            best = min(best, rival, key=Candidate.rank)
        return best

    def confirm(self, setting: Setting) -> Candidate:
        """Raise the samples until fresh seeds pass on the whole pilot, or every slot is sampled."""
        scale, whole, seed = self._scale, self.pilot.blocks, self.pilot.scenario.seed
        if self.excerpt != whole:
            scale = self._rescaled(setting, self.goal.excess(self.pilot.trial(setting, seed, whole)), scale)
            self._scale = scale
        setting = self._descend(setting, scale * HEADROOM).setting
        while True:
            checked = self._check(setting)
            if checked.meets or setting.samples == self.pilot.block:
                return checked
            scale = self._rescaled(setting, checked.excess, scale)
            more = min(ceil(setting.samples * RESOLUTION), self.pilot.block)
            # One rare miss can be huge, and says little about how many samples would avoid it.
            most = min(2 * more, self.pilot.block)
            wanted = self._descend(replace(setting, samples=more), scale * HEADROOM, more - 1, most)
            setting = wanted.setting

    def _check(self, setting: Setting) -> Candidate:
        seeds, trials = [], []
        for _ in range(self._seed_count):
            seeds.append(next(self._fresh_seeds))
            trials.append(self.pilot.trial(setting, seeds[-1], self.pilot.blocks))
            if self.goal.excess(trials[-1]) > 1 and setting.samples < self.pilot.block:
                return Candidate(setting, tuple(trials), False, self.goal.excess(trials[-1]), tuple(seeds))
        excess = self.goal.excess(*trials)
        return Candidate(setting, tuple(trials), excess <= 1, excess, tuple(seeds))

    def _again(self, setting: Setting) -> Candidate:
        return self._descend(setting, self._scale)

    def _probe(self, setting: Setting, scale: float) -> Candidate:
        trial = self.pilot.trial(setting, self.pilot.scenario.seed, self.excerpt)
        excess = scale * self.goal.excess(trial)
        return Candidate(setting, (trial,), excess <= 1, excess)

    def _descend(self, start: Setting, scale: float, low: int = 0, most: int | None = None) -> Candidate:
        """The setting with the fewest samples in (low, most] that is enough, or else with the most."""

        def probe(samples: int) -> Candidate:
            return self._probe(replace(start, samples=samples), scale)

        most = most or self.pilot.block
        return probe(fewest(lambda samples: probe(samples).excess, low, start.samples, most) or most)

    def _rescaled(self, setting: Setting, excess: float, otherwise: float) -> float:
        """The scale at which the search's own run of `setting` would have shown `excess`."""
        seen = self._probe(setting, 1.0).excess
        return excess / seen if 0 < seen < np.inf and 0 < excess < np.inf else otherwise

    def _typical_blocks(self) -> tuple[range, float]:
        """The consecutive blocks on which interpolation errs most nearly as on the whole pilot."""
        pilot, goal = self.pilot, self.goal
        length = max(round(SEARCH_CELLS * len(pilot.blocks) / pilot.cells), 1)
        # Events are timed from the start of a run, so they would move with an excerpt.
        if len(pilot.blocks) <= 2 * length or pilot.scenario.events:
            return pilot.blocks, 1.0
        whole, choices = pilot.plain_trial(), []
        for first in range(pilot.slots // pilot.block - length + 1):
            blocks = range(first, first + length)
            part = Trial(whole.summary, whole.squares[blocks], whole.answered[blocks], whole.known[blocks])
            if goal.rmse(part).all():
                ratio = goal.rmse(whole) / goal.rmse(part)
                choices.append((np.abs(np.log(ratio)).max(), first, float(np.exp(np.log(ratio).mean()))))
        if not choices:
            return pilot.blocks, 1.0
        _, first, scale = min(choices)
        return range(first, first + length), scale
