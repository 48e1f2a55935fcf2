"""The observer's side of a session: the exact statistics, and how the sensors' answers compare."""

import numpy as np

from wsn_agents.arrays import Floats, Ints
from wsn_agents.gossip.control.certificate import GRAIN, ROUNDING_FLOOR


class Scopes:
    """Sensors grouped by a label, for sums within each group. The dead, labelled -1, form one too."""

    def __init__(self, labels: Ints) -> None:
        self.order = np.argsort(labels, kind="stable")
        _, self.starts, self.member_of = np.unique(labels[self.order], return_index=True, return_inverse=True)
        self.member_of[self.order] = self.member_of.copy()

    def reduce(self, operation: np.ufunc, values: Floats) -> Floats:
        """For each sensor and column, the operation over its scope."""
        return operation.reduceat(values[self.order], self.starts)[self.member_of]

    def first(self, readings: Floats) -> Floats:
        """One reading from each scope and column, or NaN where it has none."""
        rows = np.arange(len(readings))[:, None]
        earliest = self.reduce(np.minimum, np.where(np.isnan(readings), len(readings), rows))
        padded = np.vstack([readings, np.full(readings.shape[1], np.nan)])
        return np.take_along_axis(padded, earliest.astype(int), axis=0)

    def statistics(self, readings: Floats) -> tuple[Floats, Floats]:
        """Mean and variance by two passes about one of the readings, so that equal readings are exact."""
        count, origin = self.reduce(np.add, np.isfinite(readings).astype(float)), self.first(readings)
        with np.errstate(all="ignore"):
            gap = self.reduce(np.add, np.nan_to_num(readings - origin)) / count
            variance = self.reduce(np.add, np.nan_to_num(readings - origin - gap) ** 2) / count
        return origin + gap, variance


def within_tolerance(
    scopes: Scopes, readings: Floats, mean: Floats, variance: Floats, tolerance: float, centred: bool
) -> bool:
    """Whether every mean is, and every variance that there is. Only sensors with a reading are judged."""
    true_mean, true_variance = scopes.statistics(readings)
    with np.errstate(all="ignore"):
        share, deviation = tolerance + ROUNDING_FLOOR, np.sqrt(true_variance)
        # Uncentred numbers are only as fine as the largest of them, and so of the reference.
        grain = 0.0 if centred else GRAIN * scopes.reduce(np.fmax, np.abs(readings))
        width = scopes.reduce(np.fmax, readings) - scopes.reduce(np.fmin, readings)
        close = np.abs(mean - true_mean) <= share * deviation + grain + 2 * np.spacing(np.abs(true_mean))
        close &= ~(np.abs(variance - true_variance) > share * true_variance + grain * (2 * width + grain))
    return bool(close[~np.isnan(readings)].all())


def agree(scopes: Scopes, answers: Floats, target: Floats) -> bool:
    """Whether the sensors that have a target are far closer to each other than to it."""
    with np.errstate(all="ignore"):
        judged = ~np.isnan(target) & ~np.isnan(answers)
        disagreement = scopes.statistics(np.where(judged, answers, np.nan))[1][judged].sum()
        return bool(disagreement < 1e-4 * ((answers - target)[judged] ** 2).sum() < np.inf)
