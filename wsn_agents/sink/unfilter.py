"""Undoes Empirical Bayes at the sink, for methods that would take its shared error for signal.

The filter keeps a scope's mean and multiplies its spread s by 1 − σ²/s². So filtered samples of spread r
came from samples of spread s = (r + √(r² + 4σ²)) / 2, unless s ≤ σ and all were replaced by their mean.
"""

import numpy as np

from wsn_agents.arrays import Floats, Ints

_SAME = 0.02  # of sigma: a spread that is only the error of gossip


def undo_empirical_bayes(
    filtered: Floats, scopes: Ints, sigma: Floats, step: Floats, offset: Floats | float = 0.0
) -> Floats:
    """Arrays are (time, node, type), and `scopes` numbers each node's group.

    `sigma` is 0 where a sample was not filtered, and `step` is that to which it was rounded afterwards.
    `offset` is what its sensor took away before the filter and put back after it.
    Where some of a scope's samples were lost, the spread of the rest still grows by at most sigma.
    """
    order = np.argsort(scopes, kind="stable")
    _, firsts, group = np.unique(scopes[order], return_index=True, return_inverse=True)
    group = group[np.argsort(order)]
    used = (sigma > 0) & ~np.isnan(filtered)

    def total(cells: Floats) -> Floats:
        return np.add.reduceat(np.where(used, cells, 0.0)[:, order], firsts, axis=1)[:, group]

    count = np.maximum(total(np.ones(1)), 1)
    departure = filtered - offset
    departure -= total(departure) / count
    spread = np.sqrt(total(departure**2) / count)
    # Rounding alone can part equal samples by this much.
    used &= spread > _SAME * sigma + np.sqrt(total(step**2) / count) / 2
    growth = (np.sqrt(1 + (2 * sigma / np.where(used, spread, 1)) ** 2) - 1) / 2
    return np.where(used, filtered + growth * departure, filtered)
