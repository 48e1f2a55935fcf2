"""Readings in a fixed number of bits, as block floating point.

Nobody knows a quantity's range in advance, so each packet states its own: a step that is a power of two,
the lowest reading in steps, and each reading's steps above that. The scale comes out of the readings' own
bits. Whole numbers stay exact while their range fits.
"""

import math
from operator import sub

from wsn_agents.collection.bits import Reader, integer, natural, real

_APART = 32  # a gap this many times the rest of the range pays for a second scale
_USUAL_SCALE_BITS = 36
_FEWEST = 10  # fewer readings cannot spare the bits of their scale, which then comes on top


def write_fixed(readings: list[float], bits: int, room: int) -> str:
    """At most `bits` for each reading, and `room` in all, if each can keep 5/8 of `bits`."""
    groups, head = [readings], "0"
    # With one scale, a glitch such as 9999 would blur every reading beside it.
    if (cut := _wide_gap(readings)) is not None:
        groups = [[value for value in readings if (value > cut) == above] for above in (False, True)]
        head = "1" + "".join("01"[value > cut] for value in readings)
    least = bits if len(readings) < _FEWEST else max(1, 5 * bits // 8)
    width = max(least, min(bits, (room - _USUAL_SCALE_BITS) // len(readings)))
    while True:
        code = head + "".join([_write_group(group, bits, width) for group in groups])
        if len(code) <= room or width == least:
            return code
        width -= 1


def read_fixed(reader: Reader, count: int, bits: int) -> tuple[list[float], float]:
    """The readings, and the step to which they were rounded."""
    if reader.take(1) == "0":
        return _read_group(reader, count, bits)
    sides = reader.take(count)
    (low, low_step), (high, high_step) = (_read_group(reader, sides.count(side), bits) for side in "01")
    groups = {"0": iter(low), "1": iter(high)}
    return [next(groups[side]) for side in sides], max(low_step, high_step)


def _wide_gap(readings: list[float]) -> float | None:
    """The reading below a gap that dwarfs the rest of the range."""
    if len(readings) < 3:
        return None
    ordered = sorted(readings)
    gaps = list(map(sub, ordered[1:], ordered))
    widest = max(gaps)
    return ordered[gaps.index(widest)] if widest > _APART * (ordered[-1] - ordered[0] - widest) else None


def _write_group(readings: list[float], bits: int, width: int) -> str:
    low, high = min(readings), max(readings)
    if low == high:
        return natural(bits) + real(low, 2 * bits + 8)
    exponent = max(math.frexp(high - low)[1] - width, -1000)
    while round(math.ldexp(high, -exponent)) - (anchor := round(math.ldexp(low, -exponent))) >> width:
        exponent += 1
    scale, steps = math.ldexp(1, -exponent), 1  # the top bit keeps the leading zeros
    for value in readings:
        steps = (steps << width) + round(value * scale) - anchor
    return natural(bits - width) + integer(exponent) + integer(anchor) + bin(steps)[3:]


def _read_group(reader: Reader, count: int, bits: int) -> tuple[list[float], float]:
    if not (width := bits - reader.natural()):
        return [reader.real()] * count, 0.0
    step, anchor = math.ldexp(1, reader.integer()), reader.integer()
    steps, mask = reader.unsigned(count * width), (1 << width) - 1
    return [(anchor + (steps >> at & mask)) * step for at in range((count - 1) * width, -1, -width)], step
