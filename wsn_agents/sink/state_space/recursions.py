"""The compiled Kalman filter and its backward pass (Durbin and Koopman's r and N recursions).

The state has `parts` values for each of n series, and a sample is the sum of its series' parts. The
transition is diagonal, so a slot with k samples costs O(k n²), not O(n³). Matrices over the state are
held as (parts, parts, n, n), which makes the element-wise work long loops over contiguous memory.

The samples of slot t are numbers `first[t]` to `first[t + 1]`, and `series` says whose each is.
"""

import numpy as np

from wsn_agents import jit
from wsn_agents.arrays import Floats, Ints

compiled = jit.compiled(fastmath={"reassoc", "contract"})


@compiled
def _blend(target: Floats, keep: float, weight: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] = keep * target[i] + weight * source[i]


@compiled
def accumulate(steps: Floats, decay: float) -> Floats:
    """Overwrite (time, n) steps with x[t] = decay x[t-1] + steps[t]."""
    for t in range(1, len(steps)):
        _blend(steps[t], 1.0, decay, steps[t - 1])
    return steps


@compiled
def _whiten(matrix: Floats) -> None:
    """Overwrite a positive definite matrix with the inverse of its lower Cholesky factor."""
    size = len(matrix)
    row = np.empty(size)
    for q in range(size):
        pivot = matrix[q, q]
        for j in range(q):
            total = 0.0
            for i in range(j + 1):
                total += matrix[j, i] * matrix[q, i]
            row[j] = total
            pivot -= total * total
        root = 1 / np.sqrt(pivot)
        for j in range(size):
            matrix[q, j] = 0.0
        matrix[q, q] = root
        for j in range(q):
            weight = root * row[j]
            for i in range(j + 1):
                matrix[q, i] -= weight * matrix[j, i]


@compiled
def forward(
    first: Ints,
    series: Ints,
    values: Floats,
    decay: Floats,
    loadings: Floats,
    shared: Floats,
    level: Floats,
    own: Floats,
    state: Floats,
    cov: Floats,
    gains: Floats,
    inverses: Floats,
    scores: Floats,
    links: Floats,
) -> None:
    """Advance `state` and `cov` (its blocks on and above the diagonal) through a run of slots.

    With innovations v of covariance F, each sample gets its row of F⁻¹HP in `gains`, of F⁻¹ in
    `inverses` and of F⁻¹v in `scores`. `links`, unless empty, gets HP for every series and slot.
    """
    parts, n = state.shape
    sources = len(loadings)
    flat, shocks = cov.reshape(parts, parts, n * n), shared.reshape(sources, n * n)
    scratch = np.empty((n, n))
    for t in range(len(level)):
        for a in range(parts):
            for i in range(n):
                state[a, i] *= decay[a]
            for b in range(a, parts):
                keep = decay[a] * decay[b]
                for c in range(sources):
                    weight = loadings[c, a] * loadings[c, b]
                    if weight != 0:
                        _blend(flat[a, b], keep, weight * level[t, c], shocks[c])
                        keep = 1.0
                        for i in range(n):
                            cov[a, b, i, i] += weight * own[t, c, i]
        if len(links):
            for i in range(n):
                _link(cov, i, links[t], i)
        start, count = first[t], first[t + 1] - first[t]
        if count == 0:
            continue
        rows, root = np.zeros((parts, count, n)), np.zeros((count, count))
        innovation, white = np.empty(count), np.empty((parts, count, n))
        for q in range(count):
            i = series[start + q]
            _link(cov, i, rows, q)
            innovation[q], root[q, q] = values[start + q], own[t, sources, i]
            for a in range(parts):
                innovation[q] -= state[a, i]
                for j in range(q + 1):
                    root[q, j] += rows[a, q, series[start + j]]
        _whiten(root)
        inverse = np.dot(root.T, root)
        for b in range(parts):
            np.dot(root, rows[b], white[b])
            np.dot(root.T, white[b], gains[b][start : start + count])
            for a in range(b + 1):
                np.dot(white[a].T, white[b], scratch)
                _blend(flat[a, b], 1.0, -1.0, scratch.reshape(n * n))
        for q in range(count):
            for j in range(count):
                inverses[start + q, j] = inverse[q, j]
                scores[start + q] += inverse[q, j] * innovation[j]
            for a in range(parts):
                _blend(state[a], 1.0, innovation[q], gains[a, start + q])


@compiled
def _link(cov: Floats, i: int, rows: Floats, row: int) -> None:
    """Add the covariance of series i with each part of the state to `rows[:, row]`."""
    parts, _, n = rows.shape
    for b in range(parts):
        for a in range(b + 1):
            for j in range(n):
                rows[b, row, j] += cov[a, b, i, j]
        for a in range(b + 1, parts):
            for j in range(n):
                rows[b, row, j] += cov[b, a, j, i]


@compiled
def backward(
    first: Ints,
    series: Ints,
    decay: Floats,
    loadings: Floats,
    shared: Floats,
    level: Floats,
    gains: Floats,
    inverses: Floats,
    scores: Floats,
    links: Floats,
    pull: Floats,
    information: Floats,
    pulls: Floats,
    own_information: Floats,
    shared_freedom: Floats,
    shared_information: Floats,
    variance: Floats,
) -> None:
    """Carry r (`pull`) and N (`information`) back through the slots that `forward` went through.

    Fills the last five arrays, which `kalman.Posterior` describes. `variance` needs `links`.
    """
    parts, n = pull.shape
    sources = len(loadings)
    flat, shocks = information.reshape(parts, parts, n * n), shared.reshape(sources, n * n)
    totals, source = shared_information.reshape(sources, n * n), np.zeros(n * n)
    for t in range(len(level) - 1, -1, -1):
        start, count = first[t], first[t + 1] - first[t]
        if count:
            gain = np.zeros((parts, count, n))
            for a in range(parts):
                for q in range(count):
                    _blend(gain[a, q], 1.0, 1.0, gains[a, start + q])
            spread = _times(gain, information)
            precision = np.zeros((count, count))
            for a in range(parts):
                product = np.dot(spread[a], gain[a].T)
                _blend(precision.reshape(count * count), 1.0, 1.0, product.reshape(count * count))
            for q in range(count):
                i, score = series[start + q], scores[start + q]
                for a in range(parts):
                    for j in range(n):
                        score -= gain[a, q, j] * pull[a, j]
                    for j in range(count):
                        spread[a, q, series[start + j]] -= (precision[q, j] + inverses[start + q, j]) / 2
                pulls[t, sources, i] = score
                own_information[t, sources, i] = precision[q, q] + inverses[start + q, q]
            for q in range(count):
                i = series[start + q]
                for a in range(parts):
                    pull[a, i] += pulls[t, sources, i]
                    for b in range(parts):
                        for j in range(n):
                            information[a, b, i, j] -= spread[b, q, j]
                        for j in range(n):
                            information[b, a, j, i] -= spread[b, q, j]
        if len(links):
            explained = _times(links[t], information)
            for a in range(parts):
                for i in range(n):
                    total = links[t, a, i, i]
                    for j in range(n):
                        total -= explained[a, i, j] * links[t, a, i, j]
                    variance[t, i] += total
        for c in range(sources):
            keep = 0.0
            for a in range(parts):
                if loadings[c, a] != 0:
                    _blend(pulls[t, c], 1.0, loadings[c, a], pull[a])
                for b in range(a, parts):
                    weight = loadings[c, a] * loadings[c, b]
                    if weight != 0:  # a block above the diagonal stands for its mirror image too
                        _blend(source, keep, weight if a == b else 2 * weight, flat[a, b])
                        keep = 1.0
            total, weight = 0.0, level[t, c]
            for j in range(n * n):
                total += source[j] * shocks[c, j]
                totals[c, j] += weight * source[j]
            shared_freedom[t, c] = weight * total
            for i in range(n):
                own_information[t, c, i] = source[i * n + i]
        for a in range(parts):
            for i in range(n):
                pull[a, i] *= decay[a]
            for b in range(parts):
                block, keep = flat[a, b], decay[a] * decay[b]
                for j in range(n * n):
                    block[j] *= keep


@compiled
def _times(rows: Floats, matrix: Floats) -> Floats:
    """The product of (parts, k, n) rows and a (parts, parts, n, n) matrix."""
    parts, count, n = rows.shape
    product, term = np.zeros((parts, count * n)), np.empty((count, n))
    for a in range(parts):
        for b in range(parts):
            np.dot(rows[a], matrix[a, b], term)
            _blend(product[b], 1.0, 1.0, term.reshape(count * n))
    return product.reshape(parts, count, n)
