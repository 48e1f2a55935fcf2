"""Plain CP factorisation with missing cells, by TensorLy: x_tns ≈ Σₖ a_tk c_nk b_sk (equation 6).

The rank is chosen on held-out samples.
"""

import warnings

import numpy as np
from tensorly import cp_to_tensor
from tensorly.decomposition import parafac

from wsn_agents.arrays import Floats
from wsn_agents.draws import stream_key
from wsn_agents.sink.block import Block, Reconstruction
from wsn_agents.sink.holdout import Holdout
from wsn_agents.sink.standardise import Scale


def reconstruct(block: Block) -> Reconstruction:
    scale = Scale.of(block.samples)
    if not scale.varies.any():
        return Reconstruction(scale.undo(np.zeros(block.samples.shape)))
    standard = scale.informative(block.samples)
    holdout = Holdout.of(standard, block.seed)
    rank = min((1, 2, 4), key=lambda rank: holdout.error(factorise(holdout.training, rank, block.seed)[0]))
    estimate, converged = factorise(standard, rank, block.seed)
    return Reconstruction(scale.undo(estimate), converged, details={"rank": rank})


def factorise(samples: Floats, rank: int, seed: int) -> tuple[Floats, bool]:
    known = ~np.isnan(samples)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model, errors = parafac(
            np.where(known, samples, 0),
            rank,
            mask=known.astype(float),
            n_iter_max=300,
            tol=1e-4,
            l2_reg=1e-9,
            random_state=int(stream_key(seed, "cp")) % 2**32,
            return_errors=True,
        )
    return cp_to_tensor(model), len(errors) < 300
