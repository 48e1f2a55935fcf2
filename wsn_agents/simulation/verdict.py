"""The observer's side of a session: the exact statistics, and how the sensors' answers compare."""

from typing import NamedTuple

import numpy as np

from wsn_agents.arrays import Floats, Ints
from wsn_agents.gossip.control.certificate import ROUNDING_FLOOR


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


class Comparison(NamedTuple):
    within_tolerance: bool  # every mean and variance is
    agreed: bool  # the sensors are far closer to each other than to the truth


def compare(
    scopes: Scopes,
    readings: Floats,
    mean: Floats,
    variance: Floats,
    reference: Floats,
    tolerance: float,
    past_range: Floats,
) -> Comparison:
    """`readings` is NaN for the dead, and where a sensor has none. Only the rest are judged.

    `past_range` is, by column, how far apart the readings have been if any has changed or gone, else 0.
    """
    judged = ~np.isnan(readings)
    true_mean, true_variance = scopes.statistics(readings)
    with np.errstate(all="ignore"):
        reach = true_variance + (true_mean - reference) ** 2 + past_range**2
        floor = ROUNDING_FLOOR * np.sqrt(reach) + 2 * np.spacing(np.abs(true_mean))
        close = np.abs(mean - true_mean) <= tolerance * np.sqrt(true_variance) + floor
        close &= np.abs(variance - true_variance) <= tolerance * true_variance + ROUNDING_FLOOR * reach
        disagreement = scopes.statistics(np.where(judged, mean, np.nan))[1][judged].sum()
        agreed = disagreement < 1e-4 * ((mean - true_mean)[judged] ** 2).sum() < np.inf
    return Comparison(bool(close[judged].all()), bool(agreed))
