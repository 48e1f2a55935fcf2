"""The sink's best guess where a method has no estimate. Scores use it, so that losing a series never pays."""

from collections.abc import Sequence

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.sensing.kinds import Kind, last_known
from wsn_agents.sensing.means import known_mean


def with_guesses(values: Floats, kinds: Sequence[Kind]) -> Floats:
    """Fill the gaps of (time, node, type) estimates. Only a type with no estimate at all keeps them.

    A gap gets its type's mean over the other nodes, plus its own node's usual distance from that mean.
    """
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    filled = values.copy()
    for k, kind in enumerate(kinds):
        own = values[..., k]
        if kind.shape == "circular":
            guess = kind.angle(*map(_like_the_others, kind.components(own)))
        else:
            guess = np.clip(_like_the_others(own), kind.low, kind.high)
        np.copyto(filled[..., k], guess, where=gaps[..., k])
    return filled


def usual_values(values: Floats, kinds: Sequence[Kind]) -> Floats:
    """Each series' mean, as one slot. Put before a later block, it tells `with_guesses` what is usual."""
    usual = known_mean(values, axis=0)
    for k, kind in enumerate(kinds):
        if kind.shape == "circular":
            usual[..., k] = kind.angle(
                *(known_mean(part, axis=0) for part in kind.components(values[..., k]))
            )
    return usual


def _like_the_others(values: Floats) -> Floats:
    common = last_known(known_mean(values, axis=1))
    common = last_known(common[::-1])[::-1]
    return common + np.nan_to_num(known_mean(values - common, axis=0))
