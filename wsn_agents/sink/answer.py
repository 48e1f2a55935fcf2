"""The sink's answer for a block: a method's estimate from the sound samples, in possible values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.sensing.faults import SOUND, STUCK, Faults, find_faults
from wsn_agents.sensing.kinds import Kind, last_known
from wsn_agents.sink.block import Block, Reconstruction
from wsn_agents.sink.encoding import Solver, solve_by_kind
from wsn_agents.sink.linear import interpolate


def screened(block: Block, kinds: Sequence[Kind]) -> tuple[Block, Faults]:
    """The block without its faulty samples, and their flags. The earlier block helps to judge them."""
    record = block.samples if block.earlier is None else np.concatenate([block.earlier, block.samples])
    faults, first = find_faults(record, kinds), len(record) - len(block.samples)
    sound = np.where(faults == SOUND, record, np.nan)
    earlier = None if block.earlier is None else sound[:first]
    return replace(block, samples=sound[first:], earlier=earlier), faults[first:]


def answer(
    solver: Solver, block: Block, kinds: Sequence[Kind], *, replace_faulty: bool = False
) -> Reconstruction:
    """Faulty samples inform no estimate, but come back as they are unless `replace_faulty` is set."""
    sound, faults = screened(block, kinds)
    solved = replace(solve_by_kind(solver, sound, kinds), faults=faults)
    if replace_faulty or not faults.any():
        return solved
    values = np.where(faults == SOUND, solved.values, block.samples)
    for node, k in zip(*np.nonzero(faults.any(axis=0)), strict=True):
        at = np.s_[:, node, k]
        values[at] = _own_gaps(values[at], block.samples[at], faults[at], kinds[k])
    if solved.sd is None:
        return replace(solved, values=values)
    sd = np.where(faults == SOUND, solved.sd, 0.0)
    for node, k in zip(*np.nonzero((np.isnan(sd) & ~np.isnan(values)).any(axis=0)), strict=True):
        own = block.samples[:, node, k]  # all faulty, so the method has said nothing of this series
        sd[np.isnan(own), node, k] = np.nanstd(own - np.nanmin(own))
    return replace(solved, values=values, sd=sd)


def _own_gaps(values: Floats, samples: Floats, faults: Faults, kind: Kind) -> Floats:
    """A series follows its faulty samples only where it holds still, or if it has no others."""
    gaps = np.isnan(samples)
    held = np.where(faults == STUCK, samples, np.where(gaps, np.nan, np.inf))
    before, after = last_known(held), last_known(held[::-1])[::-1]
    still = np.isfinite(np.fmax(before, after)) & (np.fmin(before, after) == np.fmax(before, after))
    own = kind.nearest_possible(interpolate(samples), samples)
    return np.where(gaps & (still | np.isnan(values)), own, values)
