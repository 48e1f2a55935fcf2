"""The radio: draws the fate of each link's message in a round, from a hash of the link and round."""

from typing import Any

import numpy as np

from wsn_agents.arrays import Floats, Table
from wsn_agents.draws import mix

# A message's fate on a link is its delay in rounds, or has one of these bits.
LOST, CUT = 0x80, 0x40

# The chance, over all links in one round, that a working link is taken for dead.
_FALSE_ALARM = 1e-7
_SCALE = 2.0**32


def stays_bad(loss: Floats, burst: float | None) -> Floats:
    """The chance that a loss follows a loss. No burst is shorter than independent loss would give."""
    return loss if burst is None else np.where(loss > 0, np.maximum(1 - 1 / burst, loss), 0.0)


def loss_thresholds(loss: Floats, burst: float | None, links: int) -> Table:
    """Rows of 32-bit chances of loss by link: at first, after a delivery and after a loss."""
    chances = [loss]
    if burst is not None:
        stay = stays_bad(loss, burst)
        chances += [loss * (1 - stay) / (1 - loss), stay]
    scaled = np.minimum(np.array(chances) * _SCALE, _SCALE - 1).astype(np.uint32)
    return np.array(np.broadcast_to(scaled, (len(scaled), links)), order="C")


def chain(thresholds: Table, first: bool) -> tuple[Table, Table]:
    """The chances of loss after a delivery and after a loss. The first round has no past."""
    return (thresholds[0], thresholds[0]) if first or len(thresholds) == 1 else (thresholds[1], thresholds[2])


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
        good, bad = after_delivery[at], after_loss[at]
        lost = _hash(link_ids[at], key) < (bad if before[at] & LOST else good)
        fate[at] = np.uint8(LOST * lost) | np.uint8(CUT * cut[at])
    if delay:
        key = mix(key, np.uint64(0))
        for at in range(np.uint64(len(link_ids))):
            fate[at] |= np.uint8(
                (np.uint64(_hash(link_ids[at], key)) * np.uint64(delay + 1)) >> np.uint64(32)
            )


def _hash(link_id: Any, key: Any) -> Any:
    """Three rounds of multiply and shift in 32 bits, which a processor does for many links at once."""
    bits = np.uint32(np.uint32(link_id ^ np.uint32(key)) * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) + np.uint32(key >> np.uint64(32)))
    bits = np.uint32(bits * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))
