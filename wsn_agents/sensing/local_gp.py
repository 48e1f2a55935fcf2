"""Empirical Bayes with geometry: each sensor averages small Gaussian-process fits to its neighbourhood.

Let d be the neighbours' readings minus the sensor's own, in units of sigma. Under a model with
variogram g and an unknown level, d is normal with covariance

    C[j, k] = g(j, self) + g(k, self) - g(j, k) + 1 + [j = k],

and the sensor's true value is expected to be its reading + sigma * 1' C^-1 d. The models' answers are
averaged by prior times marginal likelihood. Plain Empirical Bayes is the case of a constant g.

The innermost loops run over the models, so they vectorise without reordering any sum.
"""

import numba
import numpy as np

from wsn_agents.arrays import Floats, Ints

NEAREST = 32  # neighbours that enter a fit
_LIMIT = 5.0  # no reading is moved by more sigmas than this


def _models() -> Floats:
    rows = [(0.0, 0.0, 0.0, 1.0, 8.0)]
    rows += [(v, 0.0, 0.0, 1.0, 0.5) for v in (1.0, 10.0, 1e2, 1e4, 1e7, 1e12)]
    rows += [(0.0, v, 0.0, 1.0, 1.0) for v in (0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1e3)]
    rows += [(0.0, 0.0, v, s, 1.0) for s in (0.3, 0.1, 0.02) for v in (1.0, 4.0, 16.0, 64.0, 256.0, 2e3)]
    return np.array(rows).T.copy()


_NUGGET, _ROUGH, _SMOOTH, _BEND, _PRIOR = _models()
_MODELS = len(_PRIOR)


def local_gp(
    samples: Floats, indptr: Ints, indices: Ints, positions: Floats, sigma: Floats
) -> tuple[Floats, Floats]:
    """The filtered samples and gamma of the first `len(indptr) - 1` nodes."""
    series = np.array(samples.transpose(1, 0, 2), float, order="C")
    filtered = series[: len(indptr) - 1].copy()
    gamma = np.where(np.isnan(filtered), np.nan, 0.0)
    _filter(
        series,
        np.array(indptr, np.int64),
        np.array(indices, np.int64),
        np.array(positions, float, order="C"),
        np.array(sigma, float),
        filtered,
        gamma,
    )
    return filtered.transpose(1, 0, 2), gamma.transpose(1, 0, 2)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _filter(series, indptr, indices, positions, sigma, filtered, gamma):
    for i in range(len(indptr) - 1):
        row = indices[indptr[i] : indptr[i + 1]]
        r2 = ((positions[row] - positions[i]) ** 2).sum(axis=1)
        order = np.argsort(r2, kind="mergesort")
        row = row[order]
        if len(row) == 0:
            continue
        scale = max(r2[order[:NEAREST]].mean(), 1e-300)
        L = np.empty((NEAREST + 1, NEAREST + 1, _MODELS))
        g0 = np.empty((NEAREST, _MODELS))
        for t in range(series.shape[1]):
            for c in range(series.shape[2]):
                if np.isnan(series[i, t, c]) or sigma[c] == 0:
                    continue
                use = row[~np.isnan(series[:, t, c][row])][:NEAREST]
                n = len(use)
                if n == 0:
                    continue
                u = np.empty((n, _MODELS))
                z = np.empty((n, _MODELS))
                w = _PRIOR.copy()
                for j in range(n):
                    s = ((positions[use[j]] - positions[i]) ** 2).sum() / scale
                    g0[j] = _NUGGET + _ROUGH * np.sqrt(s) + _SMOOTH * (1 - (1 + _BEND * s) ** -4)
                    u[j] = 1.0
                    z[j] = (series[use[j], t, c] - series[i, t, c]) / sigma[c]
                    for k in range(j + 1):
                        s = ((positions[use[j]] - positions[use[k]]) ** 2).sum() / scale
                        for m in range(_MODELS):
                            g = (
                                _NUGGET[m]
                                + _ROUGH[m] * np.sqrt(s)
                                + _SMOOTH[m] * (1 - (1 + _BEND[m] * s) ** -4)
                            )
                            v = g0[j, m] + g0[k, m] + 1 + (1.0 if j == k else -g)
                            for p in range(k):
                                v -= L[j, p, m] * L[k, p, m]
                            L[j, k, m] = np.sqrt(v) if j == k else v / L[k, k, m]
                            if k < j:
                                u[j, m] -= L[j, k, m] * u[k, m]
                                z[j, m] -= L[j, k, m] * z[k, m]
                    u[j] /= L[j, j]
                    z[j] /= L[j, j]
                    w /= L[j, j]
                q = (z * z).sum(axis=0)
                w *= np.exp(-0.5 * (q - q.min()))
                w /= w.sum()
                move = (w * (u * z).sum(axis=0)).sum()
                filtered[i, t, c] += sigma[c] * min(max(move, -_LIMIT), _LIMIT)
                gamma[i, t, c] = (w * (u * u).sum(axis=0)).sum() * (n + 1) / n
