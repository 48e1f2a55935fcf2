"""Readings rounded to a given step, in as few bits as their changes need.

The first is written whole. Each change is then written in a Rice code whose parameter follows the size of
the last few, so a mote needs only shifts and additions, and one word of state.
"""

from collections.abc import Iterable, Iterator

from wsn_agents.collection.bits import Reader, integer, natural, unsigned

_LONGEST_UNARY = 4  # beyond this a jump costs its logarithm
_FIRST_ACTIVITY = 64  # activity is 16 times the recent mean of the folded changes


def write_steps(readings: Iterable[float], step: float) -> Iterator[str]:
    """One code for each reading. None depends on a later one, so a packet may end after any."""
    last, activity = None, _FIRST_ACTIVITY
    for reading in readings:
        level = round(reading / step)
        if last is None:
            yield integer(level)
        else:
            folded = 2 * (level - last) if level >= last else 2 * (last - level) - 1
            width = _width(activity)
            high = folded >> width
            lead = "1" if high < _LONGEST_UNARY else natural(high - _LONGEST_UNARY)
            yield "0" * min(high, _LONGEST_UNARY) + lead + unsigned(folded - (high << width), width)
            activity = _followed(activity, folded)
        last = level


def read_steps(reader: Reader, count: int, step: float) -> list[float]:
    levels, activity = [reader.integer()], _FIRST_ACTIVITY
    for _ in range(count - 1):
        width = _width(activity)
        high = reader.zeros(_LONGEST_UNARY) + reader.natural()  # the 1 that ends a short run reads as 0
        folded = high << width | reader.unsigned(width)
        levels.append(levels[-1] + (-(folded + 1) // 2 if folded & 1 else folded // 2))
        activity = _followed(activity, folded)
    return [level * step for level in levels]


def _width(activity: int) -> int:
    return (activity >> 5).bit_length()


def _followed(activity: int, folded: int) -> int:
    """One jump may raise the activity only so far, because the next change is seldom as large."""
    return activity - (activity + 3) // 4 + min(4 * folded, 2 * activity + 16)
