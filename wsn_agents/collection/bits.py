"""Codes for single numbers. Bits are text of 0s and 1s until a packet is sealed.

Each function that writes has a method of `Reader` with the same name.
"""

import math
from collections.abc import Sequence


def unsigned(value: int, width: int) -> str:
    return bin(value | 1 << width)[3:]


def natural(value: int) -> str:
    """The exponential Golomb code: one bit for 0, and two more for each doubling."""
    digits = bin(value + 1)[2:]
    return "0" * (len(digits) - 1) + digits


def integer(value: int) -> str:
    """Its length, its sign, and its digits after the first."""
    return natural(value.bit_length()) + ("01"[value < 0] + bin(abs(value))[3:] if value else "")


def real(value: float, significant: int) -> str:
    """Rounded to so many binary digits. Round numbers are short."""
    exponent = math.frexp(value)[1] - significant
    mantissa = round(math.ldexp(value, -exponent))
    zeros = (mantissa & -mantissa).bit_length() - 1
    return integer(mantissa >> zeros) + integer(exponent + zeros) if mantissa else integer(0)


def rising(values: Sequence[int]) -> str:
    """Distinct natural numbers in order, as runs: how many are skipped, and how many follow."""
    if values and values[-1] - values[0] == len(values) - 1:
        return natural(1) + natural(values[0]) + natural(len(values) - 1)
    starts = [at for at, value in enumerate(values) if not at or value != values[at - 1] + 1]
    return natural(len(starts)) + "".join(
        natural(values[at] - (values[at - 1] + 2 if at else 0)) + natural(end - at - 1)
        for at, end in zip(starts, [*starts[1:], len(values)], strict=False)
    )


def sealed(bits: str) -> bytes:
    return (int(bits, 2) << -len(bits) % 8).to_bytes((len(bits) + 7) // 8)


class Reader:
    def __init__(self, packet: bytes) -> None:
        self.bits, self.at = unsigned(int.from_bytes(packet), 8 * len(packet)), 0

    def take(self, width: int) -> str:
        self.at += width
        return self.bits[self.at - width : self.at]

    def unsigned(self, width: int) -> int:
        return int(self.take(width), 2) if width else 0

    def zeros(self, most: int) -> int:
        """Count and pass the 0s that come next, up to `most` of them."""
        count = min(self.bits.index("1", self.at) - self.at, most)
        self.at += count
        return count

    def natural(self) -> int:
        one = self.bits.index("1", self.at)
        self.at = 2 * one - self.at + 1
        return int(self.bits[one : self.at], 2) - 1

    def integer(self) -> int:
        if not (length := self.natural()):
            return 0
        digits = self.take(length)
        size = int("1" + digits[1:], 2)
        return -size if digits[0] == "1" else size

    def real(self) -> float:
        mantissa = self.integer()
        return math.ldexp(mantissa, self.integer()) if mantissa else 0.0

    def rising(self) -> list[int]:
        values: list[int] = []
        for _ in range(self.natural()):
            first = self.natural() + (values[-1] + 2 if values else 0)
            values += range(first, first + self.natural() + 1)
        return values
