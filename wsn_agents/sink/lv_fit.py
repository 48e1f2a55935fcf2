"""Climbs LV-MAP's posterior for one σ, by exact updates of one factor at a time. It minimises

    Σ_observed (x_tns − Σₖ a_tk c_nk b_sk)² + σ² Σₖ (penalty(aₖ) + penalty(cₖ) + penalty(bₖ)),

which is −2σ² times the log posterior, up to a constant.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solveh_banded

from wsn_agents.arrays import Floats
from wsn_agents.sink.linear import interpolate
from wsn_agents.sink.lv_priors import Priors

MAX_SWEEPS = 1000
MOMENTUM = 0.9
NEGLIGIBLE = 1e-6  # the penalty of a component that the priors have switched off
GRADIENT_STEPS = 100
GRADIENT_TOLERANCE = 1e-4  # on the squared, preconditioned residual


class Factors(NamedTuple):
    """One column for each component."""

    time: Floats
    node: Floats
    type: Floats

    @property
    def rank(self) -> int:
        return self.time.shape[1]

    def loadings(self) -> Floats:
        """c_nk b_sk, with one row for each series."""
        return (self.node[:, None] * self.type).reshape(len(self.node) * len(self.type), self.rank)

    def tensor(self) -> Floats:
        return (self.time @ self.loadings().T).reshape([len(factor) for factor in self])


@dataclass(frozen=True)
class Fit:
    factors: Factors
    variance: float  # σ²
    sweeps: int
    converged: bool


def first_guess(samples: Floats, rank: int) -> Factors:
    """The strongest principal components of each type's interpolated samples."""
    paths = np.nan_to_num(interpolate(samples)).transpose(2, 0, 1)
    power, directions = np.linalg.eigh(paths.transpose(0, 2, 1) @ paths)
    kind, index = np.unravel_index(np.argsort(-power, axis=None, kind="stable")[:rank], power.shape)
    scores = paths @ directions
    return Factors(scores[kind, :, index].T, directions[kind, :, index].T, np.eye(len(paths))[:, kind])


class Posterior:
    """Samples, with NaN for gaps, and the priors on their factors."""

    def __init__(self, samples: Floats, priors: Priors) -> None:
        self.priors = priors
        self.known = ~np.isnan(samples).reshape(len(samples), -1)
        self.values = np.where(self.known, samples.reshape(self.known.shape), 0)
        # The types of one node mostly share a mask, so sums over time are taken once for each mask.
        seen: dict[bytes, int] = {}
        self.mask_of = np.array([seen.setdefault(mask.tobytes(), len(seen)) for mask in self.known.T])
        self.masks = self.known[:, np.unique(self.mask_of, return_index=True)[1]].astype(float)
        self.sharing = np.eye(len(seen))[:, self.mask_of]

    def maximise(self, start: Factors, variance: float, tolerance: float) -> Fit:
        for fit in islice(self.climb(start, variance, tolerance), MAX_SWEEPS):
            if fit.converged:
                break
        return fit

    def climb(self, start: Factors, variance: float, tolerance: float) -> Iterator[Fit]:
        """Yield the fit after each sweep.

        It has converged when a sweep with no momentum, which solves for each factor in turn, lowers
        the objective by less than `tolerance` of its value: no factor alone can do much better.
        """
        factors, objective = self._balance(start, variance)
        ahead = factors
        sweeps = 0
        while factors.rank:
            sweeps += 1
            swept, lower = self._balance(self._sweep(ahead, variance), variance)
            stalled = objective - lower <= tolerance * objective
            converged = stalled and ahead is factors
            before = factors
            if lower < objective:
                factors, objective = swept, lower
            ahead = factors
            if not stalled and factors.rank == before.rank:
                ahead = Factors(
                    *(new + MOMENTUM * (new - old) for new, old in zip(factors, before, strict=True))
                )
            yield Fit(factors, variance, sweeps, converged)
        yield Fit(factors, variance, sweeps, True)  # zero is a local maximum of every such posterior

    def strongest(self, factors: Factors, rank: int) -> Factors:
        keep = np.argsort(-self._penalties(factors).prod(axis=0), kind="stable")[:rank]
        return Factors(*(factor[:, keep] for factor in factors))

    def _penalties(self, factors: Factors) -> Floats:
        node = (factors.node * (self.priors.node @ factors.node)).sum(axis=0)
        kind = (factors.type * (self.priors.type @ factors.type)).sum(axis=0)
        return np.array([self.priors.time.penalty(factors.time), node, kind])

    def _balance(self, factors: Factors, variance: float) -> tuple[Factors, float]:
        """Rescale each component so that its three penalties are equal, which minimises their sum.

        Returns the components that are still alive, and the objective.
        """
        penalties = self._penalties(factors)
        equal = np.cbrt(penalties.prod(axis=0))
        alive = equal > NEGLIGIBLE
        scales = np.sqrt(equal[alive] / penalties[:, alive])
        factors = Factors(*(factor[:, alive] * scale for factor, scale in zip(factors, scales, strict=True)))
        residual = (factors.time @ factors.loadings().T - self.values) * self.known
        return factors, float(np.vdot(residual, residual) + 3 * variance * equal[alive].sum())

    def _sweep(self, factors: Factors, variance: float) -> Factors:
        time = self._solve_time(factors, variance)
        shape = len(factors.node), len(factors.type), factors.rank
        grams = (self.masks.T @ _outer(time).reshape(len(time), -1))[self.mask_of].reshape(*shape, -1)
        moments = (self.values.T @ time).reshape(shape)
        node = _solve_rows(grams, moments, factors.type, variance * self.priors.node, factors.node)
        kind = _solve_rows(
            grams.swapaxes(0, 1), moments.swapaxes(0, 1), node, variance * self.priors.type, factors.type
        )
        return Factors(time, node, kind)

    def _solve_time(self, factors: Factors, variance: float) -> Floats:
        """Each slot is tied only to the next, so all of time is one banded system, of bandwidth K."""
        prior, (slots, rank) = self.priors.time, factors.time.shape
        loadings = factors.loadings()
        # Entry (k, d) is w_k w_(k+d): each series' outer product, already in LAPACK's band layout.
        shifted = sliding_window_view(np.hstack([loadings, np.zeros_like(loadings)]), rank + 1, axis=1)
        products = (loadings[:, :, None] * shifted).reshape(len(loadings), -1)
        band = (self.masks @ (self.sharing @ products)).reshape(slots, rank, rank + 1)
        band[:, :, 0] += variance * prior.diagonal[:, None]
        band[:-1, :, rank] = variance * prior.beside
        right = self.values @ loadings + variance * prior.pull_of_mean(factors.time)
        return solveh_banded(
            band.reshape(-1, rank + 1).T, right.ravel(), lower=True, overwrite_ab=True, check_finite=False
        ).reshape(slots, rank)


def _outer(factor: Floats) -> Floats:
    return np.einsum("ik,il->ikl", factor, factor)


def _solve_rows(grams: Floats, moments: Floats, other: Floats, precision: Floats, rows: Floats) -> Floats:
    """Update the node or type factor: solve Hᵢxᵢ + Σⱼ Pᵢⱼxⱼ = rᵢ by conjugate gradients, from `rows`.

    `grams` and `moments` hold Σₜ aaᵀ and Σₜ xa for each pair of a row and a row of `other`.
    """
    curvature = np.einsum("ijkl,jkl->ikl", grams, _outer(other))
    preconditioner = np.linalg.inv(curvature + np.diag(precision)[:, None, None] * np.eye(rows.shape[1]))
    residual = (moments * other).sum(axis=1) - _each(curvature, rows) - precision @ rows
    direction = _each(preconditioner, residual)
    size = first_size = np.vdot(residual, direction)
    for _ in range(GRADIENT_STEPS):
        if size <= GRADIENT_TOLERANCE * first_size:
            break
        image = _each(curvature, direction) + precision @ direction
        step = size / np.vdot(direction, image)
        rows = rows + step * direction
        residual -= step * image
        scaled = _each(preconditioner, residual)
        size, last_size = np.vdot(residual, scaled), size
        direction = scaled + size / last_size * direction
    return rows


def _each(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]
