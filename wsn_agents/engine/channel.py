"""The radio: draws the fate of each link's message in a round, from a hash of the link and round."""

from typing import Any

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.draws import mix
from wsn_agents.engine.state import CUT, LOST, Table

# The chance, over all links in one round, that a working link is taken for dead.
_FALSE_ALARM = 1e-7
_SCALE = 2.0**32


def stays_bad(loss: Floats, burst: float | None) -> Floats:
    """The chance that a loss follows a loss. No burst is shorter than independent loss would give."""
    return loss if burst is None else np.where(loss > 0, np.maximum(1 - 1 / burst, loss), 0.0)


def loss_thresholds(loss: Floats, burst: float | None) -> Table:
    """Rows of 32-bit chances of loss by link: at first, after a delivery and after a loss."""
    chances = [loss]
    if burst is not None:
        stay = stays_bad(loss, burst)
        chances += [loss * (1 - stay) / (1 - loss), stay]
    return np.minimum(np.array(chances) * _SCALE, _SCALE - 1).astype(np.uint32)


def patience(loss: Floats, burst: float | None, delay: int, links: int) -> Table:
    """The rounds of silence after which each link is suspected, which grow as its quality falls."""
    with np.errstate(divide="ignore"):
        unlucky = np.log(_FALSE_ALARM / max(links, 1)) / np.log(stays_bad(loss, burst))
    return np.minimum(np.ceil(unlucky) + delay + 2, np.iinfo(np.uint16).max).astype(np.uint16)


def draw_fates(
    fate: Table,
    before: Table,
    link_ids: Table,
    after_delivery: Table,
    after_loss: Table,
    cut: Table,
    key: Any,
    delay: int,
) -> None:
    """Fill `fate`. Gilbert-Elliott loss is a chain whose state is the link's fate in the round before."""
    for at in range(np.uint64(len(link_ids))):
        bits = mix(key, np.uint64(link_ids[at]))
        good, bad = after_delivery[at], after_loss[at]
        lost = np.uint32(bits) < (bad if before[at] & LOST else good)
        late = ((bits >> np.uint64(32)) * np.uint64(delay + 1)) >> np.uint64(32)
        fate[at] = np.uint8(late) | np.uint8(LOST * lost) | np.uint8(CUT * cut[at])
