"""Which columns hold the time."""

import pyarrow.compute as pc

from wsn_agents.errors import InputError
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.header import DATE
from wsn_agents.files.tables.table import SourceTable, key, trimmed
from wsn_agents.files.time.dates import CLOCK_ONLY

TIME_NAMES = ("time", "timestamp", "datetime", "timeutc", "date", "slot", "unixtime", "ts", "epoch")
CALENDAR = {
    "year": "%Y",
    "month": "%m",
    "day": "%d",
    "doy": "%j",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
}
BARE_CLOCK = r"^\d{1,6}([.,h]\d+){0,2}$"
MIDNIGHT = r"[T ]00:00:00(\.0*)?$"  # a spreadsheet's dates come with it


def time_columns(table: SourceTable, format: ReadingsFormat) -> list[int]:
    """The columns that make up the time. The last of them is given the whole of it."""
    if format.time_column is None:
        columns = _find(table)
    else:
        parts = [format.time_column] if format.time_column in table.names else format.time_column.split(",")
        columns = [table.named(part, f"Correct {option('time_column')}.") for part in parts]
    if len(set(columns)) < len(columns):
        raise InputError(f"{option('time_column')} names one column twice. Give it once.")
    table.drop_margins(columns[0], range(min(len(table.names), 50)))
    if len(columns) > 1:
        first, *others = (trimmed(table.columns[i]) for i in columns)
        day = pc.replace_substring_regex(first, MIDNIGHT, "")
        table.columns[columns[-1]] = pc.binary_join_element_wise(day, *others, " ")
    return columns


def _find(table: SourceTable) -> list[int]:
    keys = [key(name) for name in table.names[:20]]
    dates = [i for i, name in enumerate(keys) if name == "date" or table.mostly(i, DATE)]
    found = table.find(TIME_NAMES)
    parts = sorted((name for name in keys if name in CALENDAR), key=list(CALENDAR).index)
    # Beside a year and a day, a column called "time" holds only the clock.
    clock_only = found is not None and "year" in parts and table.mostly(found, f"{CLOCK_ONLY}|{BARE_CLOCK}")
    if not table.has_header or (not dates and (found is None or clock_only)):
        names = ",".join(parts) + ",time" * clock_only if len(parts) > 1 else "1,2,3"
        codes = (
            " ".join(CALENDAR[name] for name in parts) + " %H%M" * clock_only
            if len(parts) > 1
            else "%Y %j %H"
        )
        example = dates[0] + 1 if len(dates) == 1 else f"{names} --time-format '{codes}'"
        raise table.lacks(
            "column of times",
            f"Give its columns, by name or number, as {option('time_column')}, and an unusual spelling as "
            f"{option('time_format')}. For example: --time-column {example}",
        )
    if found is None:
        found = dates[0]
        table.notes.append(f"Took the times from column {table.names[found] or found + 1!r}.")
    clocks = [
        i
        for i, name in enumerate(keys)
        if table.mostly(i, CLOCK_ONLY) or (name in ("time", "hour") and table.mostly(i, BARE_CLOCK))
    ]
    days = [i for i in dates if i not in clocks and table.mostly(i, f"^[^:]*$|{MIDNIGHT}")]
    days, clocks = ([found] if found in own else own for own in (days, clocks))
    return days + clocks if len(days) == len(clocks) == 1 and found in days + clocks else [found]
