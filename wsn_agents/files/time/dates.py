"""Dates and clock times in text. An order of day, month and year is used only if no other one fits."""

import datetime
import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.errors import InputError
from wsn_agents.files.settings import option
from wsn_agents.files.tables.table import flags, matches
from wsn_agents.files.time.zones import OFFSET, offset_name, zone_named

SECOND = 10**6
DAY = 86_400 * SECOND
ORDERS = ("dmy", "mdy", "ymd")
MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: i for i, name in enumerate(MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
PART = r"(?:\d{1,4}(?:st|nd|rd|th)?|[a-z]{3,9})"
STAMP = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{PART}[-/., ]+{PART}[-/., ]+\d{{1,4}}"
    r"|\d{8}|\d{6}|\d\d?[a-z]{3}\d{2,4})\.?(?:(?:[-T_, ]+| at )(?P<hour>\d\d?)(?P<mark>[:.h]?)"
    r"(?P<minute>\d\d?)?(?:[:.]?(?P<second>\d\d?(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?)?)?"
    rf" ?(?P<zone>{OFFSET})?$"
)
CLOCK_ONLY = r"^\d+:\d\d?(:\d\d?([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(Z|UTC|[-+][\d:]+)?$"
SPELL_IT = f"Write it like 2024-03-01 14:30:00, or give its spelling as {option('time_format')}."
Refuse = Callable[[Bools, str], None]  # raises the error for the first of the texts marked, if any


def parse_stamps(text: pa.Array, order: str | None, refuse: Refuse) -> tuple[Ints, Bools, str]:
    """Microseconds since 1970; which of them had an offset, and so are in UTC; and the zone to show."""
    remedy = f"Add one, or join a date column to it as 'DATE,CLOCK' with {option('time_column')}."
    refuse(matches(text, CLOCK_ONLY), f"has no date. {remedy}")
    text = pc.replace_substring_regex(
        text, r"^(\D+ \d+) (\d+:[\d:]+(?: UTC)?) (\d{4})$", r"\1 \3 \2"
    )  # C's ctime
    found = pc.extract_regex(text, STAMP)
    refuse(flags(found.is_null()), f"is not a date and time. {SPELL_IT}")
    parts = {part.name: found.field(part.name) for part in found.type}
    dates, zones = parts["date"].dictionary_encode(), parts["zone"].dictionary_encode()
    by_date, by_zone = dates.indices.to_numpy(), zones.indices.to_numpy()
    days = _days(dates.dictionary.to_pylist(), order, lambda where, why: refuse(where[by_date], why))
    names = [name and offset_name(name) for name in zones.dictionary.to_pylist()]
    refuse(
        np.array([name[1:3].isdigit() and name[1:] > "14:00" for name in names])[by_zone],
        "has no such offset.",
    )
    offsets = (
        pd.to_timedelta([zone_named(name or "UTC").utcoffset(None) for name in names]).as_unit("us").asi8
    )
    ticks = (
        days[by_date] * DAY + np.rint(_seconds(parts, refuse) * SECOND).astype(np.int64) - offsets[by_zone]
    )
    return ticks, np.array(names, bool)[by_zone], names[0] if len(set(names)) == 1 else "UTC"


def _seconds(parts: dict[str, pa.Array], refuse: Refuse) -> Floats:
    hour, minute, second = (
        pc.utf8_lpad(pc.replace_substring(parts[name], ",", "."), 1, "0").cast(pa.float64()).to_numpy()
        for name in ("hour", "minute", "second")
    )
    size = {name: pc.utf8_length(digits).to_numpy() for name, digits in parts.items()}
    twelve_hour = size["half"] > 0
    seconds = (
        3600 * np.where(twelve_hour, hour % 12 + 12 * matches(parts["half"], "p"), hour)
        + 60 * minute
        + second
    )
    # Without colons only full pairs of digits make a clock, and 8.25 or 8.50 may be decimal hours.
    in_pairs = (size["minute"] == 2) & (size["second"] != 1)
    is_clock = (
        matches(parts["mark"], ":") | in_pairs | (size["hour"] == 0) | (twelve_hour & (size["minute"] == 0))
    )
    decimal = matches(parts["mark"], r"\.") & (size["second"] == 0) & (minute > 0) & (minute % 25 == 0).all()
    beyond = (minute > 59) | (second >= 61) | (seconds > 86_400) | (twelve_hour & (hour > 12))
    refuse(
        ~is_clock | decimal | beyond, f"is not a date and time of day. {SPELL_IT} Its %H may be a decimal."
    )
    return seconds


def _days(dates: list[str], order: str | None, refuse: Refuse) -> Ints:
    """Days since 1970, all in one order."""
    days = np.array([[_day(date, each) for each in ORDERS] for date in dates])
    unreadable = np.isnan(days).all(axis=1)
    refuse(unreadable, f"is not a date. {SPELL_IT}")
    # A year in full, at the front or beside a month's name, can be read in only one way.
    plain = matches(pa.array(dates), r"^\d{4}\D|[a-z].*\d{4}")
    days[plain] = np.nanmax(days[plain], axis=1, keepdims=True)
    if order is not None:
        days = days[:, [ORDERS.index(order)]]
        refuse(np.isnan(days[:, 0]), f"is not a date in the order {order}. Correct {option('date_order')}.")
    fits = ~np.isnan(days).any(axis=0)
    if not fits.any():
        commonest = np.isnan(days).sum(axis=0).argmin()
        refuse(np.isnan(days[:, commonest]), "is among dates in mixed orders. Write all like 2024-03-01.")
    if (doubtful := np.ptp(days[:, fits], axis=1) > 0).any():
        choices = " or ".join(np.array(ORDERS)[fits])
        refuse(doubtful, f"could be read in more than one order. Give {choices} as {option('date_order')}.")
    return days[:, fits.argmax()].astype(np.int64)


def _day(date: str, order: str) -> float:
    """Days since 1970, or NaN if there is no such date in this order."""
    parts = re.findall(r"\d+|[a-z]{3,}", date.lower())
    if len(parts) == 1:
        year_pattern = r"(19\d\d|20\d\d)" if len(date) == 8 else r"(\d\d)"
        compact = re.fullmatch("".join(year_pattern if unit == "y" else r"(\d\d)" for unit in order), date)
        parts = list(compact.groups()) if compact else ["", "", ""]
    day, month, year = (parts[order.index(unit)] for unit in "dmy")
    if len(year) not in (2, 4) or len(day) > 2:
        return np.nan
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
        found = datetime.date(century + int(year), MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return np.nan
    return (found - datetime.date(1970, 1, 1)).days


def parse_by_format(text: pa.Array, spelling: str, refuse: Refuse) -> tuple[Ints, Bools, str]:
    """As `parse_stamps`, by strptime's codes. A last %j, %H or %H%M is a number: 40.5, 23.5, 24, 30."""
    if not re.search("%[Yy]", spelling):
        raise InputError(f"{option('time_format')} needs a year, as in '%Y %j %H'. It is {spelling!r}.")
    cells, seconds, zoned = text.to_pandas(), np.zeros(len(text)), "%z" in spelling.lower()
    start, _, last = spelling.rpartition(" ")
    if start and last in ("%j", "%H", "%H%M"):
        cells, _, tail = (cells.str.rpartition(" ")[i] for i in range(3))
        number = pd.to_numeric(tail.str.replace(",", "."), errors="coerce").to_numpy(float)
        if last == "%j":
            cells, seconds = cells + " " + tail.str.replace(r"[.,]\d*$", "", regex=True), number % 1 * 86_400
        elif last == "%H":
            seconds = number * 3600
        else:
            seconds = np.where(number % 100 < 60, number // 100 * 3600 + number % 100 * 60, np.nan)
    try:
        codes = start if start and last in ("%H", "%H%M") else spelling
        times = pd.DatetimeIndex(pd.to_datetime(cells, format=codes, errors="coerce", utc=zoned))
    except (ValueError, re.error) as error:
        raise InputError(f"{option('time_format')} cannot be {spelling!r}: {error}.") from None
    unfit = times.isna() | ~((seconds >= 0) & (seconds <= 86_400))
    refuse(unfit, f"does not fit {spelling!r}. Correct it, or {option('time_format')}.")
    return (
        times.as_unit("us").asi8 + np.rint(seconds).astype(np.int64) * SECOND,
        np.full(len(text), zoned),
        "UTC",
    )
