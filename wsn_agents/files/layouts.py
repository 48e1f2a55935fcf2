"""What each column of a readings table means, in each of the three layouts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wsn_agents.arrays import Floats, Ints
from wsn_agents.errors import InputError
from wsn_agents.files.limits import MAX_TYPES
from wsn_agents.files.networks.nodes import NODE_NAMES
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.marks import without_marks
from wsn_agents.files.tables.numbers import MISSING, read_numbers
from wsn_agents.files.tables.table import SourceTable, key
from wsn_agents.files.time.columns import CALENDAR, TIME_NAMES
from wsn_agents.text import listing

TYPE_NAMES = ("type", "sensortype", "variable", "parameter", "quantity", "measurement", "metric", "channel")
VALUE_NAMES = ("value", "reading")
COUNTERS = (*TIME_NAMES, *CALENDAR, "#", "id", "entryid", "record", "recno", "no", "index", "row", "seq")
OFTEN_EMPTY = ("latitude", "longitude", "elevation", "status")
QUANTITY = re.compile(
    r"(?<![a-z])(temp|hum|light|volt|press|batt|wind|rain|co2|lux|rh|moist|pm|ph|conduct|turbid)"
    r"(?:erature|id|idity|ivity|ity|age|ure|ery|speed|fall)?(?![a-z])"
)
UNIT = re.compile(r"(°|deg) ?[CF]|% ?(RH)?|[hk]?Pa|m?bar|m?V|pp[mb]|lu?x|mm|m/s|W/m.*|dBm?")


@dataclass(frozen=True)
class Entries:
    """A table's numbers, and the node and type of each."""

    nodes: NDArray[Any]
    types: list[str]
    # A slot's (node, type) cells, read in order, are its (series, column) cells.
    series: Ints  # by row: the node, or the node and type in the long layout, or 0 in the wide one
    columns: list[Floats]
    units: list[str]  # by type; empty where none is stated


def header_names(format: ReadingsFormat) -> set[str]:
    given = (format.time_column, format.node_column, format.type_column, format.value_column)
    named = {key(part) for name in given if name for part in (name, *name.split(","))}
    return {name for name in (*TIME_NAMES, *NODE_NAMES, *named) if name and not name.isdecimal()}


def read_entries(
    table: SourceTable, times: list[int], format: ReadingsFormat, types: Sequence[str] | None
) -> Entries:
    kind = _column(table, "type_column", format, TYPE_NAMES)
    value = _column(table, "value_column", format, VALUE_NAMES)
    node = None if format.layout == "wide" else _column(table, "node_column", format, (*NODE_NAMES, "id"))
    if node is not None and format.node_column is None and _counts_rows(table, node, times[-1]):
        node = None
    if kind is None and value is not None and node is not None and key(table.names[node]) != "sensor":
        kind = table.find(("sensor",))
    rest = [i for i in range(len(table.names)) if i not in (*times, node)]
    if kind is not None and value is None:
        numeric = [i for i in rest if i != kind and i != table.find(("unit", "units"))]
        if len(numeric) == 1 and (format.type_column or table.mostly(kind, r"^\pL")):
            value = numeric[0]
    for column, what in ((times[-1], "time"), (node, "node")):
        if column is not None and (empty := table.blank([column])).any():
            table.drop(empty & table.blank(rest), f"with no {what} and no reading")
    if not len(table.lines):
        raise InputError(f"{table.source} has no row with a time and a node. Was it saved in full?")
    layout: str | None = format.layout
    if layout == "long" or (layout is None and (format.type_column or None not in (kind, value))):
        if kind is None or value is None:
            remedy = f"Name them with {option('type_column')} and {option('value_column')}."
            raise table.lacks("columns of types and of values", remedy)
        _note_unused(table, [i for i in rest if i not in (kind, value, table.find(("unit", "units")))])
        return _long(table, node, kind, value, format, types)
    if layout is None:
        layout = (
            "rows" if node is not None or format.value_column else _rows_or_wide(table, rest, format, types)
        )
    if layout == "wide":
        return _wide(table, rest, format, types)
    if format.value_column is not None and value is not None:
        rest = [value]
    names = {i: table.plain_name(i, like=times[0]) for i in rest}
    if types is not None:
        names = {rest[i]: name for name, i in choose_types(table.source, list(names.values()), types).items()}
    codes, ids = _nodes(table, node)
    numbers = _numbers(table, list(names), format, all_needed=bool(types or format.value_column))
    columns = [without_marks(table, i, values, format) for i, values in numbers.items()]
    shared_unit = _unit_in_rows(table, slice(None)) if len(numbers) == 1 else ""
    return Entries(
        ids, [names[i] for i in numbers], codes, columns, [table.unit(i) or shared_unit for i in numbers]
    )


def _column(table: SourceTable, name: str, format: ReadingsFormat, aliases: Sequence[str]) -> int | None:
    if (given := getattr(format, name)) is not None:
        return table.named(given, f"Correct {option(name)}.")
    return None if table.logger else table.find(aliases)


def _counts_rows(table: SourceTable, column: int, time: int) -> bool:
    """Whether a column called "id" numbers the rows, and so does not name nodes."""
    if key(table.names[column]) != "id" or not table.mostly(column, r"^\d+$"):
        return False
    return len(table.labels(column)[1]) == len(table.lines) < 2 * len(table.columns[time].unique())


def _is_counter(table: SourceTable, column: int) -> bool:
    name = key(table.names[column]) or table.names[column]
    return name in COUNTERS or (name in OFTEN_EMPTY and bool(table.blank([column]).all()))


def _rows_or_wide(
    table: SourceTable, rest: list[int], format: ReadingsFormat, types: Sequence[str] | None
) -> str:
    """With no column of nodes, the columns are either one logger's types or the nodes of one type."""
    if table.logger or (types and {*map(str.casefold, types)} <= {table.names[i].casefold() for i in rest}):
        return "rows"
    worded = [i for i in rest[:20] if table.mostly(i, r"^\pL") and not table.mostly(i, MISSING)]
    for column in worded:
        if 1 < len(set(table.labels(column)[1]) - set(format.missing or ())) <= len(table.lines) / 2:
            raise InputError(
                f"{table.source}: does column {table.names[column]!r} hold node ids? If so, name it with "
                f"{option('node_column')}. If not, give rows or wide as {option('layout')}."
            )
    columns = [i for i in rest if table.names[i] and i not in worded and not _is_counter(table, i)]
    names = [table.names[i] for i in columns]
    found = [QUANTITY.search(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()) for name in names]
    quantities = {match[1] for match in found if match}
    units = {
        table.unit(i) for i in columns if table.units.get(table.names[i]) or UNIT.fullmatch(table.unit(i))
    }
    several = len(quantities) > 1 and 2 * sum(map(bool, found)) > len(columns)
    if several or len(units) > 1 or (len(columns) == 1 and (quantities or units)):
        return "rows"
    numbered_fields = any(re.fullmatch(r"(field|ch|channel)\d+", key(name)) for name in names)
    is_export = any(key(table.names[i]) in ("record", "entryid") for i in rest) or "#" in table.names
    if (quantities and not all(found)) or (len(columns) > 1 and (numbered_fields or is_export)):
        raise InputError(
            f"{table.source}: are {listing(names)} the types of one node, or nodes that measure one type? "
            f"Give rows for the first or wide for the second as {option('layout')}."
        )
    table.notes.append(
        f"No column holds node ids, so each column is read as a node. Otherwise use {option('node_column')}, "
        f"or rows as {option('layout')} if they are one node's types."
    )
    return "wide"


def _nodes(table: SourceTable, column: int | None) -> tuple[Ints, NDArray[Any]]:
    if column is None:
        name = table.logger or "1"
        table.notes.append(
            f"No column holds node ids, so all readings are taken as those of one node, {name!r}."
        )
        return np.zeros(len(table.lines), np.int64), np.array([name], object)
    codes, ids = table.labels(column, needed="node id")
    if len({name.casefold() for name in ids}) < len(ids):
        table.notes.append("Some node ids differ only in letter case. They are kept apart.")
    return codes, ids


def choose_types(source: str, present: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Where each wanted type is among those present. Letter case and units matter only between rivals."""
    chosen = {}
    for name in wanted:
        spellings = (str.strip, str.casefold, key)
        matching = ([i for i, own in enumerate(present) if spell(own) == spell(name)] for spell in spellings)
        found = next(filter(None, matching), [])
        if len(found) != 1:
            problem = "more than one" if found else "no"
            raise InputError(f"{source} has {problem} type {name!r}. Choose from: {listing(present, 20)}.")
        chosen[name] = found[0]
    if not chosen or len(set(chosen.values())) < len(wanted):
        raise InputError(f"The types {list(wanted)} must name each once. Choose from: {listing(present)}.")
    return chosen


def _numbers(
    table: SourceTable, columns: list[int], format: ReadingsFormat, all_needed: bool
) -> dict[int, Floats]:
    named = [i for i in columns if table.names[i] and not table.names[i].startswith("Unnamed: ")]
    named = [i for i in named if all_needed or not _is_counter(table, i)]
    remedy = f"Correct it, or if it marks a missing reading, give it as {option('missing')}."
    numbers = read_numbers(table, named, format, () if all_needed else named, remedy)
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


def _unit_in_rows(table: SourceTable, rows: Ints | slice) -> str:
    """The one unit that a column of units gives to these rows of a type."""
    column = table.find(("unit", "units", "unitofmeasurement"))
    if column is None:
        return ""
    codes, units = table.labels(column)
    used = units[np.unique(codes[rows][codes[rows] >= 0])]
    if len(used) > 1:
        raise InputError(
            f"{table.source} has one type in several units: {listing(used)}. Convert them, or make each a "
            f"type by giving {table.names[column]!r} as {option('type_column')}."
        )
    return "".join(used)


def _wide(
    table: SourceTable, columns: list[int], format: ReadingsFormat, types: Sequence[str] | None
) -> Entries:
    if types is not None and len(types) != 1:
        raise InputError(f"{table.source} has a column per node, so it holds one type. Name just one.")
    numbers = _numbers(table, columns, format, all_needed=False)
    ids = np.array([table.names[i] for i in numbers], object)
    units = {table.units[name] for name in ids if table.units.get(name)}
    if len(units) > 1:
        raise InputError(
            f"{table.source} has columns in {listing(sorted(units))}. Give rows as {option('layout')}."
        )
    values = [without_marks(table, i, own, format) for i, own in numbers.items()]
    return Entries(
        ids, list(types or ["value"]), np.zeros(len(table.lines), np.int64), values, ["".join(units)]
    )


def _long(
    table: SourceTable,
    node: int | None,
    kind: int,
    value: int,
    format: ReadingsFormat,
    types: Sequence[str] | None,
) -> Entries:
    nodes, ids = _nodes(table, node)
    codes, spellings = table.labels(kind, needed="type")
    if len(spellings) > MAX_TYPES:
        raise InputError(
            f"{table.source} has {len(spellings):,} types in column {table.names[kind]!r}, and the limit is "
            f"{MAX_TYPES:,}. Name the right column with {option('type_column')}."
        )
    # Spellings that differ only in case or a full stop are one type, which goes by the commonest.
    words, _ = pd.factorize(pd.Series([normalize("NFKC", s).casefold().rstrip(".") for s in spellings]))
    uses = np.bincount(codes)
    present = [spellings[np.argmax(uses * (words == word))] for word in range(words.max() + 1)]
    chosen = choose_types(table.source, present, present if types is None else types)
    kinds = pd.Index(list(chosen.values())).get_indexer(words)[codes]
    table.drop(kinds < 0)
    nodes, kinds = nodes[kinds >= 0].astype(np.int64), kinds[kinds >= 0]
    values, units = _numbers(table, [value], format, all_needed=True)[value].copy(), []
    for rows in np.split(np.argsort(kinds.astype(np.int16), kind="stable"), np.bincount(kinds).cumsum()[:-1]):
        values[rows] = without_marks(table, value, values, format, rows)
        units.append(_unit_in_rows(table, rows) or table.unit(value))
    return Entries(ids, list(chosen), nodes * len(chosen) + kinds, [values], units)
