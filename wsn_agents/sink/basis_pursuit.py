"""The solver behind `cs` and `gs-cs`: Douglas–Rachford splitting, stopped by the duality gap.

    primal   min Σᵢ |(DCT x)ᵢ|₂          subject to  |xⱼ − yⱼ|₂ ≤ εⱼ on the samples of each series j
    dual     max <y, λ> − Σⱼ εⱼ |λⱼ|₂    subject to  |(DCT λ)ᵢ|₂ ≤ 1, and λ = 0 off the samples

Arrays are (problem, series, time). A group is one frequency across the series of one problem.
The DCT is orthonormal, so projecting onto the constraint is putting the samples back.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct

from wsn_agents.arrays import Floats
from wsn_agents.sink.block import Block, Reconstruction
from wsn_agents.sink.standardise import Scale

TOLERANCE = 1e-3
MAX_ITERATIONS = 20_000
RELAXATION = 1.7
STEP = 0.2
CHECK_EVERY = 5


@dataclass(frozen=True)
class Solution:
    signals: Floats
    gap: float
    iterations: int


def recover(block: Block, joint: bool) -> Reconstruction:
    scale = Scale.of(block.samples)
    standard = np.zeros(block.samples.shape)
    if not scale.varies.any():
        return Reconstruction(scale.undo(standard))
    rows = scale.apply(block.samples)[:, scale.varies].T
    solution = minimise(np.expand_dims(rows, 0 if joint else 1))
    standard[:, scale.varies] = solution.signals.reshape(rows.shape).T
    details = {"iterations": solution.iterations, "gap": solution.gap}
    return Reconstruction(scale.undo(standard), solution.gap <= TOLERANCE, details=details)


def minimise(samples: Floats) -> Solution:
    known = ~np.isnan(samples)
    y = np.where(known, samples, 0)
    step = STEP * samples.shape[1] ** 0.5
    z = y.copy()
    for iteration in range(1, MAX_ITERATIONS + 1):
        pull = (y - z) * known
        x = z + pull
        spectrum = dct(x + pull, norm="ortho")
        spectrum *= 1 - step / np.maximum(_group_norms(spectrum), step)
        z += RELAXATION * (idct(spectrum, norm="ortho") - x)
        if iteration % CHECK_EVERY == 0:
            upper = _group_norms(dct(x, norm="ortho")).sum(axis=(1, 2))
            lower = (pull * y).sum(axis=(1, 2)) / _group_norms(dct(pull, norm="ortho")).max(axis=(1, 2))
            gap = float((1 - lower / upper).max())
            if gap <= TOLERANCE:
                break
    return Solution(x, gap, iteration)


def _group_norms(spectrum: Floats) -> Floats:
    return np.sqrt(np.einsum("pst,pst->pt", spectrum, spectrum))[:, None]
