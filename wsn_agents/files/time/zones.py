"""Time zones, and the hour that daylight saving skips or repeats."""

import datetime
import re
import zoneinfo

import numpy as np
import pandas as pd

from wsn_agents.arrays import Bools, Ints
from wsn_agents.errors import InputError
from wsn_agents.files.settings import option
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.text import plural

OFFSET = r"(?:UTC|GMT) ?[-+]\d\d?(?::?\d\d)?|UTC|GMT|[-+]\d\d?(?::?\d\d)?|Z"


def offset_name(text: str) -> str:
    """An offset such as GMT-5, written as -05:00."""
    sign, hours, minutes = (re.findall(r"([-+])(\d\d??):?(\d\d)?$", text) or [("+", "0", "")])[0]
    return f"{sign}{hours:0>2}:{minutes:0>2}" if int(hours + minutes) else "UTC"


def zone_named(name: str) -> datetime.tzinfo:
    try:
        if re.fullmatch(OFFSET, name, re.IGNORECASE):
            return (
                datetime.datetime.strptime(offset_name(name).replace("UTC", "Z"), "%z").tzinfo or datetime.UTC
            )
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"{option('timezone')} cannot be {name!r}. Give a name such as Europe/Paris or UTC, or +01:00."
        ) from None


def in_zone(utc: np.ndarray, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(zone_named(zone))


def localise(
    table: SourceTable, column: int, wall: Ints, series: Ints, zone: str, only: Bools | None = None
) -> Ints:
    """Wall-clock ticks as UTC. Rows outside `only` are UTC already."""
    clock = pd.DatetimeIndex(wall.view("M8[us]"))
    readings = [
        clock.tz_localize(zone_named(zone), ambiguous=np.full(len(wall), summer), nonexistent="NaT")
        for summer in (True, False)
    ]
    only = np.ones(len(wall), bool) if only is None else only
    remedy = f"If the logger keeps one offset all year, give that, such as +01:00, as {option('timezone')}."
    table.refuse(
        readings[0].isna() & only, column, f"never happened in {zone}: the clocks skipped it. {remedy}"
    )
    early, late = np.sort([times.asi8 for times in readings], axis=0)
    ticks = np.where(only, early, wall)
    twice = np.flatnonzero((early != late) & only)
    if len(twice):
        if np.sign(np.diff(wall)).sum() < 0:
            twice = twice[::-1]  # the newest row is first
        second, unsure = _second_pass(wall[twice], series[twice], twice)
        ticks[twice[second]] = late[twice[second]]
        if unsure.any():
            table.notes.append(
                f"The order of rows does not show in which pass of a repeated hour to put "
                f"{plural(int(unsure.sum()), 'row')} (first at {table.place(twice[unsure].min())}). "
                "They are in the earlier one."
            )
    return ticks


def _second_pass(wall: Ints, series: Ints, rows: Ints) -> tuple[Bools, Bools]:
    """Which rows of repeated hours come after the clock went back, and for which that is unknown."""
    second, unsure = np.zeros((2, len(wall)), bool)
    frame = pd.DataFrame({"night": wall.view("M8[us]").astype("M8[M]"), "series": series, "wall": wall})
    for _, night in frame.groupby("night"):
        back = np.diff(night["wall"], prepend=night["wall"].iloc[0]) < 0
        if back.sum() == 1 and np.ptp(rows[night.index]) < len(night):
            second[night.index] = back.cumsum() > 0  # one log in time order, with one step back
            continue
        for _, own in night.groupby("series"):
            back = np.r_[False, np.diff(own["wall"]) <= 0]
            second[own.index] = back.cumsum() > 0 if back.sum() == 1 else own["wall"].duplicated()
            unsure[own.index] = back.sum() != 1 and ~own["wall"].duplicated(keep=False)
    return second, unsure


def could_repeat(wall: np.ndarray) -> Bools:
    """Whether each wall-clock time is in the small hours of a Sunday on which clocks go back somewhere."""
    clock = pd.DatetimeIndex(wall)
    last_of_october = (clock.month == 10) & (clock.day > 24)
    first_of_month = clock.month.isin((4, 11)) & (clock.day <= 7)
    return (last_of_october | first_of_month) & (clock.day_of_week == 6) & clock.hour.isin((1, 2, 3))
