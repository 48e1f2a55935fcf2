"""The step at which a recording was made, from stamps that jitter, repeat and go missing."""

import numpy as np

from wsn_agents.arrays import Ints
from wsn_agents.files.stamps import DAY, SECOND

ROUND_STEPS = np.array(
    [factor * 10**power for power in range(6) for factor in (1, 2, 5)]
    + [count * unit * SECOND for unit in (1, 60) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [hours * 3600 * SECOND for hours in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)
RESENT_WITHIN = 10 * SECOND
# Stamps that all fall on multiples of this much were meant to. Finer ones show only the clock's resolution.
DELIBERATE = 300 * SECOND


def gaps_within_series(ticks: Ints, series: Ints) -> Ints:
    """The positive gaps between each series' successive stamps."""
    order = np.argsort(series.astype(np.min_scalar_type(series.max())), kind="stable")
    ordered, starts = ticks[order], np.cumsum(np.bincount(series))[:-1]
    if len(starts) < len(ticks) // 50:
        for own in np.split(ordered, starts):
            own.sort()
    else:
        ordered = ticks[np.lexsort((ticks, series))]
    gaps = np.diff(ordered)
    gaps[starts[(starts > 0) & (starts < len(ticks))] - 1] = 0
    return gaps[gaps > 0]


def find_step(ticks: Ints, gaps: Ints, dated: bool) -> int | None:
    """The step in ticks, or None for a single time."""
    lattice = int(np.gcd.reduce(ticks - ticks[0]))
    if lattice == 0:
        return None
    if not len(gaps):
        gaps = np.diff(np.unique(ticks))
    if not dated and lattice % SECOND == 0 and _quantile(gaps, 0.5) <= 100 * lattice:
        return lattice  # slot numbers
    gaps = gaps[(gaps > RESENT_WITHIN) | (20 * gaps > _quantile(gaps, 0.75))]
    step = _usual_gap(gaps)
    stray = float(np.mean(gaps % step != 0))
    if DELIBERATE <= lattice < step < DAY and step <= 100 * lattice:
        # Sensors that take turns fill the finer grid between them.
        in_turns = len(np.unique(ticks)) > 0.9 * (np.ptp(ticks) / lattice + 1)
        if stray > 0.1 or in_turns:
            return lattice
    if np.mean(np.abs(gaps / step - np.rint(gaps / step)) > 0.25) > 0.25:
        # Not multiples of that step: sparse samples of a finer one, or no clock at all.
        common = int(np.gcd.reduce(gaps))
        if 4 * common >= step or (common == gaps.min() and 100 * common >= step):
            return common
        return int(ROUND_STEPS[step >= ROUND_STEPS].max())
    return _faster_rate(gaps, step) or step


def _quantile(gaps: Ints, share: float) -> int:
    return int(np.quantile(gaps, share, method="lower"))


def _usual_gap(gaps: Ints) -> int:
    """The centre of the main cluster of gaps, or of the shortest one where many samples are absent."""
    step = _quantile(gaps, 0.5)
    if np.mean(np.abs(gaps - step) < 0.15 * step) < 0.6:
        step = _quantile(gaps, 0.05)
    for _ in range(3):
        near = gaps[(gaps > 0.5 * step) & (gaps < 1.5 * step)]
        step = _quantile(near, 0.5)
    if len(near) > 2 and np.mean(near == step) > 0.75:
        return step
    mean = float(near.mean())
    doubt = max(0.01 * mean, min(3 * float(near.std()) / len(near) ** 0.5, 0.1 * mean))
    nearest = int(ROUND_STEPS[np.abs(ROUND_STEPS - mean).argmin()])
    if abs(nearest - mean) <= doubt:
        return nearest
    grain = min(SECOND, 10 ** max(0, int(np.log10(mean)) - 1))
    return step if np.ptp(near) == 0 else round(mean / grain) * grain


def _faster_rate(gaps: Ints, step: int) -> int | None:
    """The step of a few sensors that sample steadily and faster than the rest, so that none is averaged."""
    short = (gaps < 0.6 * step) & (100 * gaps >= step)
    if short.sum() < 10:
        return None
    steady = short[1:] & (np.abs(np.diff(gaps)) < 0.1 * gaps[1:])
    runs = np.lib.stride_tricks.sliding_window_view(steady, 8).all(axis=1)
    return _usual_gap(gaps[1:-7][runs]) if runs.any() else None
