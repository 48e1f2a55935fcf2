"""The baseline: straight lines between the samples of each series, held level past the ends."""

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.sink.block import Block, Reconstruction


def reconstruct(block: Block) -> Reconstruction:
    return Reconstruction(interpolate(block.samples))


def interpolate(samples: Floats) -> Floats:
    """Fill the gaps along the first axis. A series with no samples stays NaN."""
    rows = np.array(samples.reshape(len(samples), -1).T, dtype=float, order="C")
    slots = np.arange(len(samples), dtype=float)
    for series in rows:
        known = np.flatnonzero(~np.isnan(series))
        if known.size:
            series[:] = np.interp(slots, known, series[known])
    return rows.T.reshape(samples.shape)
