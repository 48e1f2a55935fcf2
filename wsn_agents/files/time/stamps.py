"""A column of times, whether text, numbers or typed, as whole microseconds."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.numbers import NUMBER, read_numbers
from wsn_agents.files.tables.table import SourceTable, key, trimmed
from wsn_agents.files.time.dates import DAY, SECOND, parse_by_format, parse_stamps
from wsn_agents.files.time.zones import OFFSET, localise, offset_name

TICKS = {"s": SECOND, "ms": 1000, "us": 1, "ns": 1e-3, "excel": DAY, "slot": SECOND}
SECONDS = {"us|microseconds": 1e-6, "ms|milliseconds": 1e-3, "s|sec|seconds": 1, "min|minutes": 60}
SECONDS |= {"h|hr|hours": 3600, "d|days": 86_400}
EXCEL_DAYS_TO_1970 = 25_569


@dataclass(frozen=True)
class Stamps:
    ticks: Ints  # by row: microseconds since 1970, or millionths of a plain number
    dated: bool = True
    zone: str | None = None  # the ticks are UTC, to be shown in this zone; None for a bare wall clock
    seconds: float | None = 1  # in a million ticks; None for slot numbers


def read_stamps(table: SourceTable, columns: list[int], series: Ints, format: ReadingsFormat) -> Stamps:
    """`series` numbers each row's series. Their order tells apart the hour that a clock change repeats."""
    column, cells = columns[-1], table.columns[columns[-1]]
    table.refuse(table.blank([column]), column, "is not a time. Fill it in, or remove the row.")
    if pa.types.is_timestamp(cells.type):
        stamps = Stamps(_ticks(cells), zone=cells.type.tz)
    elif pa.types.is_duration(cells.type):
        stamps = Stamps(cells.cast(pa.duration("us"), safe=False).cast(pa.int64()).to_numpy(), dated=False)
    elif format.time_format is None and len(columns) == 1 and table.mostly(column, "|".join(NUMBER.values())):
        stamps = _from_numbers(table, column, format)
    else:
        stamps = _from_text(table, column, series, format)
    if not stamps.dated:
        return stamps
    heading = " ".join(f"{table.names[i]} {table.unit(i)}" for i in columns)
    stated = re.search(rf"(?<![a-z])(?=UTC|GMT)({OFFSET})(?![a-z])", heading, re.IGNORECASE)
    zone = offset_name(stated[1]) if stated else format.timezone
    if stamps.zone is None and zone is not None:
        stamps = Stamps(localise(table, column, stamps.ticks, series, zone), zone=zone)
    return replace(stamps, zone=format.timezone or stamps.zone)


def _ticks(times: pa.ChunkedArray) -> Ints:
    return times.cast(pa.timestamp("us", times.type.tz), safe=False).cast(pa.int64()).to_numpy()


def _from_text(table: SourceTable, column: int, series: Ints, format: ReadingsFormat) -> Stamps:
    cells = table.columns[column].cast(pa.string())
    if format.time_format is None:
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 99).cast(pa.timestamp("us"))  # a failed cast is slow, so try a few first
            return Stamps(_ticks(cells.cast(pa.timestamp("us"))))
    encoded = cells.combine_chunks().dictionary_encode()
    codes = encoded.indices.to_numpy()
    text = pc.binary_join(pc.utf8_split_whitespace(trimmed(encoded.dictionary)), " ")

    def refuse(where: Bools, problem: str) -> None:
        table.refuse(where[codes], column, problem)

    if format.time_format is None:
        ticks, zoned, zone = parse_stamps(text, format.date_order, refuse)
    else:
        ticks, zoned, zone = parse_by_format(text, format.time_format, refuse)
    if zoned.all() or not zoned.any():
        return Stamps(ticks[codes], zone=zone if zoned.any() else None)
    if format.timezone is None:
        refuse(~zoned, f"has no UTC offset, and other rows do. Name its zone with {option('timezone')}.")
    return Stamps(
        localise(table, column, ticks[codes], series, str(format.timezone), ~zoned[codes]), zone=zone
    )


def _from_numbers(table: SourceTable, column: int, format: ReadingsFormat) -> Stamps:
    as_given = ReadingsFormat(decimal=format.decimal)  # a mark for no reading, such as 0, may be a time
    numbers = read_numbers(table, [column], as_given, remedy="The other times are numbers.")[column]
    table.refuse(np.isnan(numbers), column, "is not a time. Fill it in, or remove the row.")
    stated = table.unit(column)
    seconds = next((size for names, size in SECONDS.items() if stated.lower() in names.split("|")), None)
    unit: str | None = format.time_unit or ("slot" if key(table.names[column]) == "slot" else None)
    if unit is None:
        if seconds is None and (dates := _compact_dates(table, column, numbers)) is not None:
            return Stamps(dates)
        unit = _likely_unit(numbers)
        if seconds is not None and not np.isclose(TICKS[unit], seconds * SECOND):
            unit = "slot"  # time since the start, in the header's unit
        if unit != "slot":
            meaning = "spreadsheet days" if unit == "excel" else f"Unix time in {unit}"
            table.notes.append(f"Read the times as {meaning}. To change that, use {option('time_unit')}.")
    numbers = numbers - (EXCEL_DAYS_TO_1970 if unit == "excel" else 0)
    beyond = np.abs(numbers) > 2e17 / TICKS[unit]
    table.refuse(beyond, column, f"is out of range as a time. Correct it, or {option('time_unit')}.")
    ticks = numbers * TICKS[unit]
    # Spreadsheet days are saved with too few digits to give more than whole seconds, unless they need to.
    grain = SECOND if unit == "excel" and np.abs(ticks / SECOND - np.rint(ticks / SECOND)).max() < 0.05 else 1
    whole = np.rint(ticks / grain).astype(np.int64) * grain
    if unit == "slot":
        return Stamps(whole, dated=False, seconds=seconds)
    return Stamps(whole, zone=None if unit == "excel" else "UTC")


def _likely_unit(numbers: Floats) -> str:
    """Dates from 1973 to 5000 are far apart in the four Unix units."""
    middle = np.quantile(numbers, 0.5, method="higher")
    for unit, least in (("ns", 1e17), ("us", 1e14), ("ms", 1e11), ("s", 1e8)):
        if middle >= least:
            return unit
    is_days = 30_000 < np.quantile(numbers, 0.1) <= middle < 60_000 and (numbers % 1).any()
    return "excel" if is_days else "slot"


def _compact_dates(table: SourceTable, column: int, numbers: Floats) -> Ints | None:
    """Such as 202403011430, if every number is one. In any other order they could as well be numbers."""
    size = len(str(table.columns[column][0]).strip().removesuffix(".0"))
    size += size % 2 * (size > 6)  # a spreadsheet drops the zero of 01032024
    if not 6 <= size <= 14 or not 0 < numbers.min() <= numbers.max() < 10**size or (numbers % 1).any():
        return None
    distinct, codes = np.unique(numbers.astype(np.int64), return_inverse=True)
    for date in ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y", "%m%d%y"):
        clock = size - (8 if "Y" in date else 6)
        spelling = date + "%H%M%S"[:clock]
        for some in (distinct[:99], distinct) if 0 <= clock <= 6 else ():
            text = pd.Index(some.astype(str)).str.zfill(size)
            times = pd.to_datetime(text, format=spelling, errors="coerce")
            if (
                not ((times.year >= 1950) & (times.year < 2100)).all()
                or (times[:99].strftime(spelling) != text[:99]).any()
            ):
                break
            if len(some) == len(distinct) and date == "%Y%m%d":
                return times.as_unit("us").asi8[codes]
            remedy = f"Give, say, {spelling} as {option('time_format')}, or {option('time_unit')}."
            # A pair of Unix times fits one of these spellings too often to ask.
            unsure = len(some) == len(distinct) and (len(some) > 2 or not 1e9 < distinct[0] < 2e9)
            table.refuse(np.full(1, unsure), column, f"could be a date or a plain number. {remedy}")
    return None
