"""What each column of a readings table means, in each of the three layouts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wsn_agents.arrays import Floats, Ints
from wsn_agents.errors import InputError
from wsn_agents.files.limits import MAX_TYPES
from wsn_agents.files.networks.nodes import NODE_NAMES
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.numbers import MISSING, read_numbers
from wsn_agents.files.tables.table import SourceTable, key, matches, trimmed
from wsn_agents.files.time.stamps import CLOCK_ONLY
from wsn_agents.text import listing

TIME_NAMES = ("time", "timestamp", "datetime", "timeutc", "date", "slot", "unixtime", "ts", "epoch")
TYPE_NAMES = ("type", "sensortype", "variable", "parameter", "quantity", "measurement", "metric", "channel")
VALUE_NAMES = ("value", "reading")
QUANTITY = r"(temp|humid|light|volt|press|batt|wind|rain|co2|lux|rh)(?:erature|ity|age|ure|ery|speed)?"


@dataclass(frozen=True)
class Entries:
    """A table's numbers, and the node and type of each."""

    nodes: NDArray[Any]
    types: list[str]
    # A slot's (node, type) cells, read in order, are its (series, column) cells.
    series: Ints  # by row: the node, or the node and type in the long layout, or 0 in the wide one
    columns: list[Floats]


def header_names(format: ReadingsFormat) -> set[str]:
    given = (format.time_column, format.node_column, format.type_column, format.value_column)
    named = {key(part) for name in given if name for part in (name, *name.split(","))}
    return {*TIME_NAMES, *NODE_NAMES, *named} - {""}


def time_column(table: SourceTable, format: ReadingsFormat) -> int:
    """The column of times. A date in a column of its own is joined to it and removed."""
    remedy = f"Name the column of times with {option('time_column')}."
    if format.time_column is not None:
        whole = format.time_column in table.names
        parts = [format.time_column] if whole else format.time_column.split(",", 1)
        *dates, column = (table.named(part, remedy) for part in parts)
        return _join(table, dates[0], column) if dates else column
    found = table.find(TIME_NAMES)
    if found is None:
        found = next((i for i, cells in enumerate(table.columns) if _holds_dates(cells)), None)
        if found is None or not any(table.names):
            raise table.lacks("column of times", f"Head the columns time, node, and each type. {remedy}")
        table.notes.append(f"Took the times from column {table.names[found] or found + 1!r}.")
    clocks = [i for i, cells in enumerate(table.columns[:20]) if _mostly(cells, CLOCK_ONLY)]
    if found in clocks:
        dates = [i for i, cells in enumerate(table.columns[:20]) if _holds_dates(cells)]
        return _join(table, dates[0], found) if len(dates) == 1 else found
    days_only = _mostly(table.columns[found], r"^[^:]*$|[T ]00:00:00(\.0*)?$")
    return _join(table, found, clocks[0]) if len(clocks) == 1 and days_only else found


def _mostly(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(matches(cells.slice(0, 99).cast(pa.string()), pattern).mean() >= 0.5)


def _holds_dates(cells: pa.ChunkedArray) -> bool:
    return _mostly(cells, r"^\s*\d{1,4}([-/. ])(\d\d?|[a-z]{3,9})[-/. ]\d{2,4}($|[T ,])")


def _join(table: SourceTable, date: int, clock: int) -> int:
    if date == clock:
        raise InputError(f"{option('time_column')} names one column twice. Give it once.")
    days = trimmed(table.columns[date])
    if _mostly(days, ":"):  # a spreadsheet's dates come with midnight attached
        days = pc.replace_substring_regex(days, r"[T ]00:00:00(\.0*)?$", "")
    table.columns[clock] = pc.binary_join_element_wise(days, trimmed(table.columns[clock]), " ")
    del table.columns[date], table.names[date]
    return clock - (date < clock)


def read_entries(
    table: SourceTable, time: int, format: ReadingsFormat, types: Sequence[str] | None
) -> Entries:
    kind = _column(table, "type_column", format, TYPE_NAMES)
    value = _column(table, "value_column", format, VALUE_NAMES)
    node = None if format.layout == "wide" else _column(table, "node_column", format, (*NODE_NAMES, "id"))
    if kind is None and value is not None and node is not None and key(table.names[node]) != "sensor":
        kind = table.find(("sensor",))
    rest = [i for i in range(len(table.names)) if i not in (time, node)]
    if kind is not None and value is None and len(rest) == 2 and _mostly(table.columns[kind], r"^\s*\pL"):
        value = next(i for i in rest if i != kind)
    layout = format.layout or _likely_layout(table, node, kind, value, rest, format)
    if layout == "long" and (kind is None or value is None):
        remedy = f"Name them with {option('type_column')} and {option('value_column')}."
        raise table.lacks("columns of types and of values", remedy)
    table.drop_margins(time, rest[:50])
    for column, what in ((time, "time"), (node, "node")):
        if column is not None and (empty := table.blank([column])).any():
            table.drop(empty & table.blank(rest), f"with no {what} and no reading")
    if not len(table.lines):
        raise InputError(
            f"{table.source} has no row with a time and a node. Check that it was saved in full."
        )
    if layout == "wide":
        return _wide(table, rest, format, types)
    codes, ids = _nodes(table, node)
    if layout == "long" and kind is not None and value is not None:
        _note_unused(table, [i for i in rest if i not in (kind, value)])
        return _long(table, codes, ids, kind, value, format, types)
    if format.value_column is not None and value is not None:
        rest = [value]
    names = {i: table.plain_name(i, like=time) for i in rest}
    if types is None:
        counters = [i for i in rest if key(names[i]) in (*TIME_NAMES, "id")]
        _note_unused(table, counters)
        names = {i: name for i, name in names.items() if i not in counters}
    else:
        names = {rest[i]: name for name, i in choose_types(table.source, list(names.values()), types).items()}
    numbers = _numbers(table, list(names), format, all_needed=types is not None)
    return Entries(ids, [names[i] for i in numbers], codes, list(numbers.values()))


def _column(table: SourceTable, name: str, format: ReadingsFormat, aliases: Sequence[str]) -> int | None:
    given = getattr(format, name)
    return table.find(aliases) if given is None else table.named(given, f"Correct {option(name)}.")


def _likely_layout(
    table: SourceTable,
    node: int | None,
    kind: int | None,
    value: int | None,
    rest: list[int],
    format: ReadingsFormat,
) -> str:
    if format.type_column is not None or (kind is not None and value is not None):
        return "long"
    if node is not None or format.value_column is not None:
        return "rows"
    for column in rest[:20]:
        worded = _mostly(table.columns[column], r"^\s*\pL") and not _mostly(table.columns[column], MISSING)
        if worded and format.missing is None and 1 < len(table.labels(column)[1]) <= len(table.lines) / 2:
            raise InputError(
                f"{table.source}: does column {table.names[column]!r} hold node ids? If so, name it with "
                f"{option('node_column')}. If not, give rows or wide as {option('layout')}."
            )
    quantities = [re.fullmatch(QUANTITY, key(table.names[i])) for i in rest]
    if any(quantities) and len({found[1] for found in quantities if found}) * 2 > len(rest):
        return "rows"  # one logger's own export
    table.notes.append(
        f"No column holds node ids, so each column is read as a node. Otherwise use {option('node_column')}, "
        f"or rows as {option('layout')} if they are one node's types."
    )
    return "wide"


def _nodes(table: SourceTable, column: int | None) -> tuple[Ints, NDArray[Any]]:
    if column is None:
        table.notes.append("No column holds node ids, so all readings are taken as those of one node, '1'.")
        return np.zeros(len(table.lines), np.int64), np.array(["1"], object)
    codes, ids = table.labels(column)
    if (codes < 0).any():
        raise table.bad_cell(codes < 0, column, "is not a node id. Name the node, or remove the row.")
    if len({name.casefold() for name in ids}) < len(ids):
        table.notes.append("Some node ids differ only in letter case. They are kept apart.")
    return codes, ids


def choose_types(source: str, present: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Where each wanted type is among those present. Letter case matters only between rivals."""
    chosen = {}
    for name in wanted:
        found = [i for i, own in enumerate(present) if own == name] or [
            i for i, own in enumerate(present) if own.casefold() == name.strip().casefold()
        ]
        if len(found) != 1:
            problem = "more than one" if found else "no"
            raise InputError(f"{source} has {problem} type {name!r}. Choose from: {listing(present, 20)}.")
        chosen[name] = found[0]
    if not chosen or len(set(chosen.values())) < len(wanted):
        raise InputError(
            f"The types {list(wanted)} must name each type once. Choose from: {listing(present)}."
        )
    return chosen


def _numbers(
    table: SourceTable, columns: list[int], format: ReadingsFormat, all_needed: bool
) -> dict[int, Floats]:
    named = [i for i in columns if table.names[i] and not table.names[i].startswith("Unnamed: ")]
    remedy = f"Correct it, or if it marks a missing reading, give it as {option('missing')}."
    numbers = read_numbers(table, named, format.decimal, format.missing, () if all_needed else named, remedy)
    _note_unused(table, [i for i in columns if i not in numbers and not table.blank([i]).all()])
    if not numbers:
        raise table.lacks("column of numbers", "Give each reading as a bare number, under a column name.")
    names = [table.names[i] for i in numbers]
    if len(set(names)) < len(names):
        table.named(next(name for name in names if names.count(name) > 1), "")
    return numbers


def _note_unused(table: SourceTable, columns: list[int]) -> None:
    if columns:
        names = listing(repr(table.names[i]) if table.names[i] else i + 1 for i in columns)
        table.notes.append(f"Left out column {names}: not readings.")


def _wide(
    table: SourceTable, columns: list[int], format: ReadingsFormat, types: Sequence[str] | None
) -> Entries:
    if types is not None and len(types) != 1:
        raise InputError(f"{table.source} has a column per node, so it holds one type. Name just one.")
    numbers = _numbers(table, columns, format, all_needed=False)
    ids = np.array([table.names[i] for i in numbers], object)
    return Entries(ids, list(types or ["value"]), np.zeros(len(table.lines), np.int64), [*numbers.values()])


def _long(
    table: SourceTable,
    nodes: Ints,
    ids: NDArray[Any],
    kind: int,
    value: int,
    format: ReadingsFormat,
    types: Sequence[str] | None,
) -> Entries:
    codes, spellings = table.labels(kind)
    if (codes < 0).any():
        raise table.bad_cell(codes < 0, kind, "is not a type. Name the type, or remove the row.")
    if len(spellings) > MAX_TYPES:
        raise InputError(
            f"{table.source} has {len(spellings):,} types in column {table.names[kind]!r}, and the limit is "
            f"{MAX_TYPES:,}. Name the right column with {option('type_column')}."
        )
    # Spellings that differ only in case or a full stop are one type, which goes by the commonest.
    words, _ = pd.factorize(
        np.array([normalize("NFKC", s).casefold().rstrip(".") for s in spellings], object)
    )
    uses = np.bincount(codes)
    present = [spellings[np.argmax(uses * (words == word))] for word in range(words.max() + 1)]
    chosen = choose_types(table.source, present, present if types is None else types)
    kinds = pd.Index(list(chosen.values())).get_indexer(words)[codes]
    table.drop(kinds < 0)
    series = (nodes.astype(np.int64) * len(chosen) + kinds)[kinds >= 0]
    return Entries(ids, list(chosen), series, [_numbers(table, [value], format, all_needed=True)[value]])
