"""A column of times, however they are spelled, as whole microseconds."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.numbers import NUMBER, read_numbers
from wsn_agents.files.tables.table import SourceTable, key, matches, trimmed
from wsn_agents.files.time.zones import localise, offset_name

SECOND = 10**6
DAY = 86_400 * SECOND
UNITS = {"s": SECOND, "ms": 1000, "us": 1, "ns": 1e-3, "excel": DAY, "slot": SECOND}
EXCEL_DAYS_TO_1970 = 25_569
COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
SHORT_DATE = (
    r"^(?:[A-Za-z]+,? )?(?P<a>\d\d?)(?P<mark>[-./])(?P<b>\d\d?)[-./](?P<c>\d{4}|\d\d)(?P<rest>$|\D.*)"
)
ZONED = (
    r"^(?P<wall>.*:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?) ?"
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)$"
)
CLOCK_ONLY = r"^\s*\d+:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m)?\s*(Z|[-+][\d:]+)?\s*$"
NOT_A_TIME = "is not a date and time. Write it like 2024-03-01 14:30:00, or remove the row."


@dataclass(frozen=True)
class Stamps:
    ticks: Ints  # by row: microseconds since 1970, or millionths of a plain number
    dated: bool = True
    zone: str | None = None  # the ticks are UTC, to be shown in this zone; None for a bare wall clock


def read_stamps(table: SourceTable, column: int, series: Ints, format: ReadingsFormat) -> Stamps:
    """`series` numbers each row's series. Their order tells apart the hour that a clock change repeats."""
    cells = table.columns[column]
    if (empty := table.blank([column])).any():
        raise table.bad_cell(empty, column, "is not a time. Fill it in, or remove the row.")
    if pa.types.is_timestamp(cells.type):
        stamps = Stamps(_ticks(cells), zone=cells.type.tz)
    elif pa.types.is_duration(cells.type):
        stamps = Stamps(cells.cast(pa.duration("us"), safe=False).cast(pa.int64()).to_numpy(), dated=False)
    elif cells.type != pa.string() or _mostly_numbers(cells):
        stamps = _from_numbers(table, column, format)
    else:
        stamps = _from_text(table, column, series, format)
    if not stamps.dated or format.timezone is None:
        return stamps
    if stamps.zone is None:
        return Stamps(localise(table, column, stamps.ticks, series, format.timezone), zone=format.timezone)
    return replace(stamps, zone=format.timezone)


def _ticks(times: pa.ChunkedArray) -> Ints:
    return times.cast(pa.timestamp("us", times.type.tz), safe=False).cast(pa.int64()).to_numpy()


def _mostly_numbers(cells: pa.ChunkedArray) -> bool:
    sample = trimmed(cells.slice(0, 99))
    return bool(matches(sample, "|".join(NUMBER.values())).mean() > 0.5)


def _from_numbers(table: SourceTable, column: int, format: ReadingsFormat) -> Stamps:
    numbers = read_numbers(table, [column], format.decimal, remedy="The other times are numbers.")[column]
    if np.isnan(numbers).any():
        raise table.bad_cell(np.isnan(numbers), column, NOT_A_TIME)
    unit: str | None = format.time_unit or ("slot" if key(table.names[column]) == "slot" else None)
    if unit is None:
        if (dates := _compact_dates(numbers)) is not None:
            return Stamps(dates)
        unit = _likely_unit(numbers)
        if unit != "slot":
            meaning = "spreadsheet days" if unit == "excel" else f"Unix time in {unit}"
            table.notes.append(f"Read the times as {meaning}. To change that, use {option('time_unit')}.")
    ticks = (numbers - (EXCEL_DAYS_TO_1970 if unit == "excel" else 0)) * UNITS[unit]
    if (beyond := np.abs(ticks) > 2e17).any():
        raise table.bad_cell(
            beyond, column, f"is out of range as a time. Correct it, or {option('time_unit')}."
        )
    # Spreadsheet days are saved with too few digits to give more than whole seconds, unless they need to.
    grain = SECOND if unit == "excel" and np.abs(ticks / SECOND - np.rint(ticks / SECOND)).max() < 0.05 else 1
    whole = np.rint(ticks / grain).astype(np.int64) * grain
    return Stamps(whole, dated=unit != "slot", zone=None if unit in ("slot", "excel") else "UTC")


def _likely_unit(numbers: Floats) -> str:
    """Dates from 1973 to 5000 are far apart in the four Unix units."""
    middle = np.quantile(numbers, 0.5, method="higher")
    for unit, least in (("ns", 1e17), ("us", 1e14), ("ms", 1e11), ("s", 1e8)):
        if middle >= least:
            return unit
    return (
        "excel" if 30_000 < np.quantile(numbers, 0.1) <= middle < 60_000 and (numbers % 1).any() else "slot"
    )


def _compact_dates(numbers: Floats) -> Ints | None:
    """Such as 202403011430, if every number is one."""
    low, high = (str(int(number)) for number in (numbers.min(), numbers.max()))
    if len(low) != len(high) or len(low) not in COMPACT or not "1950" <= low[:4] <= high[:4] < "2100":
        return None
    distinct, codes = np.unique(numbers, return_inverse=True)
    times = pd.to_datetime(distinct.astype(np.int64).astype(str), format=COMPACT[len(low)], errors="coerce")
    return None if times.hasnans or (distinct % 1).any() else times.as_unit("us").asi8[codes]


def _from_text(table: SourceTable, column: int, series: Ints, format: ReadingsFormat) -> Stamps:
    cells = table.columns[column]
    with suppress(pa.ArrowInvalid):
        cells.slice(0, 99).cast(pa.timestamp("us"))  # a failed cast is slow, so try a few first
        return Stamps(_ticks(cells.cast(pa.timestamp("us"))))
    encoded = cells.combine_chunks().dictionary_encode()
    codes = encoded.indices.to_numpy()
    text = pc.utf8_normalize(trimmed(encoded.dictionary), "NFKC")
    for pattern, replacement in ((r"\s+", " "), (r"(:\d\d),(\d)", r"\1.\2")):
        text = pc.replace_substring_regex(text, pattern, replacement)
    text, offsets = _split_offsets(text)
    if (undated := matches(text, CLOCK_ONLY)).any():
        remedy = f"Add one, or join a date column to it as 'DATE,CLOCK' with {option('time_column')}."
        raise table.bad_cell(undated[codes], column, f"has no date. {remedy}")
    wall, unread = _parse(_year_first(table, column, text, codes, format.date_order))
    if unread.any():
        raise table.bad_cell(unread[codes], column, NOT_A_TIME)
    bare = np.isnan(offsets)
    ticks = (wall - np.nan_to_num(offsets).astype(np.int64) * SECOND)[codes]
    if bare.all():
        return Stamps(ticks)
    if bare.any():
        if format.timezone is None:
            remedy = f"Name its zone with {option('timezone')}."
            raise table.bad_cell(bare[codes], column, f"has no UTC offset, and other rows do. {remedy}")
        ticks = localise(table, column, ticks, series, format.timezone, only=bare[codes])
    return Stamps(ticks, zone=offset_name(offsets[0]) if (offsets == offsets[0]).all() else "UTC")


def _groups(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """The pattern's named groups, null where it does not match."""
    found = pc.extract_regex(text, pattern)
    return {part.name: pc.struct_field(found, part.name) for part in found.type}


def _whole(digits: pa.Array) -> Floats:
    return pc.utf8_lpad(digits, 1, "0").cast(pa.float64()).to_numpy(zero_copy_only=False)


def _split_offsets(text: pa.Array) -> tuple[pa.Array, Floats]:
    """The wall-clock part, and the seconds ahead of UTC (NaN where not stated)."""
    parts = _groups(text, ZONED)
    sign = np.where(matches(parts["sign"], "-"), -1, 1)
    return pc.coalesce(parts["wall"], text), sign * (
        3600 * _whole(parts["hours"]) + 60 * _whole(parts["minutes"])
    )


def _year_first(table: SourceTable, column: int, text: pa.Array, codes: Ints, order: str | None) -> pa.Array:
    """Rewrite dates such as 31/01/2024, all in one order, which is never left to a guess."""
    parts = _groups(text, SHORT_DATE)
    if parts["a"].null_count == len(text):
        return text
    if order is None:
        orders = _possible_orders(parts)
        if len(orders) != 1:
            doubt = "could be read in more than one order" if orders else "is among dates in mixed orders"
            remedy = f"Give dmy, mdy or ymd as {option('date_order')}, or write dates like 2024-03-01."
            short = ~np.isnan(_whole(parts["a"]))
            raise table.bad_cell(short[codes], column, f"{doubt} of day, month and year. {remedy}")
        order = orders[0]
    day, month, year = (pc.utf8_lpad(parts["abc"[order.index(unit)]], 2, "0") for unit in "dmy")
    year = pc.replace_substring_regex(year, r"^([0-6]\d)$", r"20\1")
    year = pc.replace_substring_regex(year, r"^(\d\d)$", r"19\1")
    rest = pc.replace_substring_regex(parts["rest"], r"^[-,_ T]+", " ")
    return pc.coalesce(pc.binary_join_element_wise(year, "-", month, "-", day, rest, ""), text)


def _possible_orders(parts: dict[str, pa.Array]) -> list[str]:
    a, b, c = (_whole(parts[name].drop_null()) for name in "abc")
    dotted = matches(parts["mark"].drop_null(), r"\.").all()  # nowhere is the month first with dots
    fits = {
        "dmy": a.max() <= 31 and b.max() <= 12,
        "mdy": a.max() <= 12 and b.max() <= 31 and not dotted and (a != b).any(),
        # With two-digit years, the year is the end that changes least.
        "ymd": c.max() <= 31 and b.max() <= 12 and not dotted and len(set(a)) <= len(set(c)),
    }
    if fits["ymd"] and len(set(c)) > len(set(a)) + 1:
        return ["ymd"]
    return [order for order, fit in fits.items() if fit]


def _parse(text: pa.Array) -> tuple[Ints, Bools]:
    """Ticks, and where there are none. A file may hold a few spellings, such as bare dates at midnight."""
    with suppress(pa.ArrowInvalid):
        text.slice(0, 99).cast(pa.timestamp("us"))
        return _ticks(pa.chunked_array([text.cast(pa.timestamp("us"))])), np.zeros(len(text), bool)
    ticks, unread = np.zeros(len(text), np.int64), np.ones(len(text), bool)
    # Only a leading year or a month's name leaves no doubt about the order.
    waiting = text.to_pandas()[matches(text, r"^\d{4}\D\d\d?\D\d|^\d{8}[T _]\d|[a-z]{3}.*\d|\d.*[a-z]{3}")]
    for _ in range(8):
        if waiting.empty or (spelling := _spelling(waiting.iloc[0])) is None:
            break
        times = pd.to_datetime(waiting, format=spelling, errors="coerce").dropna()
        ticks[times.index], unread[times.index] = times.dt.as_unit("us").astype(np.int64), False
        waiting = waiting.drop(times.index)
    if not waiting.empty and unread.sum() < len(text):
        unread[waiting.index[1:]] = False  # not yet tried: only the first is known to be bad
    return ticks, unread


def _spelling(example: str) -> str | None:
    """The strptime format of a full date with no zone."""
    for spelling in _spellings(example):
        whole_date = "%d" in spelling and re.search("%[Yy]", spelling) and re.search("%[mbB]", spelling)
        if whole_date and not re.search("%[zZ]", spelling):
            with suppress(ValueError):
                pd.to_datetime(example, format=spelling)
                return spelling
    return None


def _spellings(example: str) -> list[str]:
    dates = ("%Y-%m-%d", "%Y/%m/%d", "%d-%b-%y", "%d %b %y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%B %d, %Y")
    clocks = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H.%M", " %H.%M.%S")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guess = guess_datetime_format(example) or ""
    # The guess can take a 12-hour clock for a 24-hour one, so it comes last.
    return [
        *(date + clock for date in dates for clock in clocks),
        guess.replace("%H", "%I") if "%p" in guess else guess,
    ]
