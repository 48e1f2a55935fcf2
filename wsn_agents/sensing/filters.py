"""Filters that each sensor applies to its own samples. Arrays are (time, node, type), NaN if unsampled.

Each filter returns the filtered samples and gamma: 0 where a reading was kept as it was, and 1 where
it was replaced by an average. A sensor's result depends on its own row of neighbours alone.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from wsn_agents.arrays import Floats, Ints
from wsn_agents.errors import InputError

FILTERS = ("eb", "moving-average", "local-gp", "none")

_CELLS_AT_ONCE = 1 << 15  # keeps the running sums in cache


def shrink(
    method: str, samples: Floats, mean: Floats, variance: Floats, sigma: ArrayLike
) -> tuple[Floats, Floats]:
    """Move each sample toward the mean of its scope: gamma * mean + (1 - gamma) * sample.

    Empirical Bayes takes gamma = min(1, sigma^2 / variance), and the moving average gamma = 1.
    A sample whose statistics are NaN is kept.
    """
    _check_method(method)
    if method == "local-gp":
        raise InputError('local-gp needs the neighbours\' readings; use gossip.scope = "neighbourhood"')
    noise = np.square(_checked_sigma(sigma))
    gamma: Floats | float = float(method == "moving-average")
    if method == "eb":
        gamma = noise / np.where(noise > 0, np.maximum(variance, noise), 1.0)
    gamma = np.where(np.isnan(mean) | np.isnan(gamma), 0.0, gamma)
    filtered = np.where(gamma > 0, samples + gamma * (mean - samples), samples)
    return filtered, np.where(np.isnan(samples), np.nan, gamma)


def neighbourhood_moments(samples: Floats, indptr: Ints, indices: Ints) -> tuple[Floats, Floats]:
    """Mean and variance (divided by n) of the samples of each row's sensor and its neighbours.

    Both are NaN where none of them sampled. The variance takes a second pass about the mean, so a
    large offset does not cancel it.
    """
    slots, nodes, types = samples.shape
    series = np.ascontiguousarray(samples.transpose(1, 0, 2), float).reshape(nodes, slots * types)
    present = ~np.isnan(series)
    values = np.where(present, series, 0.0)
    degrees = np.diff(indptr)
    by_degree = np.argsort(-degrees, kind="stable")
    moments = np.empty((2, len(degrees), slots * types))
    step = max(1, _CELLS_AT_ONCE // max(1, slots * types))
    for first in range(0, len(degrees), step):
        rows = by_degree[first : first + step]
        count, total, squares = np.zeros((3, len(rows), slots * types))
        for members in _members(rows, indptr, indices):
            count[: len(members)] += present[members]
            total[: len(members)] += values[members]
        count[count == 0] = np.nan
        mean = total / count
        for members in _members(rows, indptr, indices):
            squares[: len(members)] += np.square((values[members] - mean[: len(members)]) * present[members])
        moments[0, rows], moments[1, rows] = mean, squares / count
    mean, variance = moments.reshape(2, len(degrees), slots, types).transpose(0, 2, 1, 3)
    return mean, variance


def _members(rows: Ints, indptr: Ints, indices: Ints) -> Iterator[Ints]:
    """The sensors themselves, then each one's first neighbour, and so on. `rows` fall in degree."""
    yield rows
    links, ends = indptr[rows], indptr[rows + 1]
    while remaining := np.count_nonzero(links < ends):
        yield indices[links[:remaining]]
        links, ends = links[:remaining] + 1, ends[:remaining]


def filter_neighbourhoods(
    method: str, samples: Floats, indptr: Ints, indices: Ints, positions: Floats, sigma: ArrayLike
) -> tuple[Floats, Floats]:
    """Filter the first `len(indptr) - 1` nodes, each from one exchange with the neighbours in its row.

    Any further nodes serve only as neighbours. Rows leave out the sensor itself.
    """
    _check_method(method)
    own = samples[:, : len(indptr) - 1]
    if method == "none":
        return shrink(method, own, own, own, sigma)
    if method == "local-gp":
        from wsn_agents.sensing.local_gp import local_gp

        by_type = np.broadcast_to(_checked_sigma(sigma), samples.shape[2:])
        return local_gp(samples, indptr, indices, positions, by_type)
    return shrink(method, own, *neighbourhood_moments(samples, indptr, indices), sigma)


def _check_method(method: str) -> None:
    if method not in FILTERS:
        raise InputError(f"there is no filter {method!r}; choose one of {', '.join(FILTERS)}")


def _checked_sigma(sigma: ArrayLike) -> Floats:
    values = np.asarray(sigma, float)
    if not np.all(np.isfinite(values) & (values >= 0)):
        raise InputError(f"sigma is {values}; give the noise's standard deviation, which is 0 or more")
    return values
