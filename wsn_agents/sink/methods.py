"""The reconstruction methods by name, and the guarantees that hold for all of them."""

from dataclasses import replace
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np
from threadpoolctl import ThreadpoolController

from wsn_agents.arrays import Floats
from wsn_agents.errors import InputError
from wsn_agents.sink.block import Block, Reconstruction

METHODS = ("cs", "gs-cs", "cp", "lv-map", "linear", "smoother")


def solve(method: str, block: Block) -> Reconstruction:
    """Rebuild a block as one problem. `tiles.solve_tiled` takes networks and records of any size.

    Samples come back unchanged or, with `block.noise`, each series' within an RMS distance of sigma.
    A series whose samples, two or more, are all equal comes back as that constant.
    """
    block = checked(method, block)
    if np.isnan(block.samples).all():
        return Reconstruction(np.full(block.samples.shape, np.nan))
    module, libraries = _load(method)
    # One BLAS thread gives the same sums in every process, and is the fastest on matrices this small.
    with libraries.limit(limits=1, user_api="blas"):
        result = module.reconstruct(block)
    return replace(result, values=_honour_samples(block, result.values), converged=bool(result.converged))


def checked(method: str, block: Block) -> Block:
    """The block with its samples as doubles, or an InputError that says what is wrong with the request."""
    if method not in METHODS:
        raise InputError(f"There is no sink method {method!r}. Choose from {', '.join(METHODS)}.")
    samples = np.asarray(block.samples, float)
    if samples.ndim != 3:
        raise InputError(f"The samples have shape {samples.shape}. Arrange them as (time, node, type).")
    if np.isinf(samples).any():
        raise InputError("The samples hold an infinite value. Mark a missing reading with NaN.")
    _, nodes, types = samples.shape
    if block.positions is not None and len(block.positions) != nodes:
        raise InputError(f"There are {len(block.positions)} positions for {nodes} nodes. Give one for each.")
    if block.earlier is not None and block.earlier.shape[1:] != (nodes, types):
        raise InputError(
            f"The earlier block has shape {block.earlier.shape}. "
            f"Give it the same {nodes} nodes and {types} types as the samples."
        )
    noise = None if block.noise is None else np.asarray(block.noise, float)
    if noise is not None and (noise.shape != (types,) or not (np.isfinite(noise) & (noise >= 0)).all()):
        raise InputError(f"The noise is {noise}. Give one sigma, 0 or more, for each of the {types} types.")
    return replace(block, samples=samples, noise=noise)


@cache
def _load(method: str) -> tuple[ModuleType, ThreadpoolController]:
    """The method's module, and the BLAS libraries that are loaded once it is imported."""
    return import_module(f"wsn_agents.sink.{method.replace('-', '_')}"), ThreadpoolController()


def _honour_samples(block: Block, values: Floats) -> Floats:
    samples = block.samples
    known = ~np.isnan(samples)
    fitted = samples
    if block.noise is not None:
        miss = np.where(known, values - samples, 0)
        allowed, missed = block.noise * np.sqrt(known.sum(axis=0)), np.linalg.norm(miss, axis=0)
        fitted = samples + miss * np.divide(allowed, missed, out=np.ones_like(missed), where=missed > allowed)
    values = np.where(known, fitted, values)
    lowest = np.fmin.reduce(samples, axis=0)
    constant = (lowest == np.fmax.reduce(samples, axis=0)) & (known.sum(axis=0) > 1)
    values[:, constant] = lowest[constant]
    return values
