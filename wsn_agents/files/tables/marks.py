"""Numbers such as -9999, which loggers write where they have no reading."""

import numpy as np

from wsn_agents.arrays import Floats, Ints
from wsn_agents.files.limits import MAX_READING
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.text import plural

NINES = [10**digits - last for digits in range(2, 8) for last in (1, 0.1, 0.01, 0.001)]
FULL_SCALE = [top / scale for top in (2**15 - 1, 2**15, 2**16 - 1) for scale in (1, 10, 100)]
SIZES = [*NINES, *FULL_SCALE, 6999, 7999, 8888, 2**31, 2**32, 1e20, 1e30]
# In single precision, since many files have passed through it.
CUSTOMARY = set(np.array([*SIZES, *np.negative(SIZES), -127, -888], np.float32).tolist())
LARGEST_SINGLES = (9.9e36, 3.41e38)  # from NetCDF's default fill to the largest that there is
FAR = 3  # times the nearest reading


def without_marks(
    table: SourceTable, column: int, values: Floats, format: ReadingsFormat, rows: Ints | slice = slice(None)
) -> Floats:
    """The readings of one type in these rows, with gaps for customary marks that lie far outside the rest."""
    own = others = values[rows]
    marks: list[float] = []
    while True:
        low, high = float(np.fmin.reduce(others)), float(np.fmax.reduce(others))
        if max(-low, high) > MAX_READING:
            remedy = f"Give it in a larger unit, or if it marks a missing reading, as {option('missing')}."
            table.refuse(np.abs(values) > MAX_READING, column, f"is too large: the limit is 1e100. {remedy}")
        ends = [end for end in {low, high} if _is_customary(end)]
        if not ends:
            break
        marks += ends
        others = np.where(np.isin(others, ends), np.nan, others)
    for mark in marks:
        if np.isclose(mark, format.not_missing or [], rtol=1e-6).any():
            continue
        where = np.zeros(len(values), bool)
        where[rows] = own == mark
        if (verdict := _is_mark(mark, low, high)) is None:
            remedy = f"Give it as {option('missing')}, or as {option('not_missing')}."
            table.refuse(where, column, f"could be a reading or a mark for none. {remedy}")
        elif verdict:
            own = np.where(own == mark, np.nan, own)
            table.notes.append(
                f"Took {mark:.7g} for a gap in {plural(int(where.sum()), 'cell')} of {table.names[column]!r} "
                f"(first at {table.place(int(where.argmax()))}). To keep it, use {option('not_missing')}."
            )
    return own


def _is_customary(value: float) -> bool:
    least, most = LARGEST_SINGLES
    return least < abs(value) < most or (abs(value) < least and float(np.float32(value)) in CUSTOMARY)


def _is_mark(number: float, low: float, high: float) -> bool | None:
    """Whether a customary number is a mark, beside readings from `low` to `high`. None if unclear."""
    if np.isnan(low):
        return not -999 < number < 9999
    nearest = low if number < low else high
    apart = abs(number - nearest) > max(high - low, abs(nearest) / 2)
    if nearest / number < 1 / FAR or (nearest / number > FAR and apart):
        return None if number == 99 else True
    return None if apart and not 0 < number < 100 else False  # percentages do end near 100
