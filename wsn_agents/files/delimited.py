"""Text tables: separated by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wsn_agents.errors import InputError
from wsn_agents.files.header import SEARCHED_ROWS, column_names, filled, find_start, is_remark, named_header
from wsn_agents.files.table import Table, flags

# Commas come late, because they also serve as decimal marks between the others.
SEPARATORS = ("\t", ";", "|", ",")
# The Intel Lab's data.txt has no header, and single spaces, so that two in a row mean an empty cell.
INTEL_ROW = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+ \d+ \d+( [-\d.e]*){4}\s*")
INTEL_NAMES = ["date", "time", "", "node", "temperature", "humidity", "light", "voltage"]
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def parse_text(text: str, source: str, known: Collection[str]) -> Table:
    lines = _head(text)
    if any(INTEL_ROW.fullmatch(line) for line in lines) and not _split(lines, " ", known)[1]:
        if any(line.count(" ") >= len(INTEL_NAMES) for line in lines):
            text = re.sub(r"(?m)^((?:\S* ){7}\S*)[ \t]+(?=\r|$)", r"\1", text)
        table = _parse(text, source, " ", INTEL_NAMES, skipped=0)
        del table.names[2], table.columns[2]  # the mote's own count of epochs, which wraps and restarts
        return table
    separator = _separator(lines, known)
    if separator == " ":
        # Columns may be aligned with runs of spaces. NetworkX ends an edge with its attributes in braces.
        text = re.sub(r"(?m)^[ \t]+|[ \t]+(?:\{.*\})?(?=\r|$)", "", text)
        text = re.sub(r"[ \t]{2,}|\t", " ", text)
        lines = _head(text)
    rows, _ = _split(lines, separator, known)
    start, has_header = find_start(rows, known)
    header = rows[start] if has_header else []
    if separator == " " and header[:1] == ["#"]:
        header = header[1:]
    skipped = start + has_header
    widths = Counter(len(row) for row in rows[skipped:] if filled(row) and not is_remark(row))
    width = len(header) or max(widths, key=widths.__getitem__, default=1)
    if widths and min(widths) > width and not any(filled(row[width:]) for row in rows[skipped:]):
        width = min(widths)  # a separator after each row's last cell
    body = text[sum(map(len, lines[:skipped])) :]
    return _parse(body, source, separator, column_names(header, width), skipped)


def _head(text: str) -> list[str]:
    return [line.group() for line in islice(LINE.finditer(text), SEARCHED_ROWS)]


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(
            csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=separator != " "), []
        )
    except csv.Error:
        return [line]


def _split(lines: list[str], separator: str, known: Collection[str]) -> tuple[list[list[str]], bool]:
    """The lines as cells, and whether a known header shows."""
    rows = [_cells(line, separator) for line in lines]
    return rows, named_header(rows, known) is not None


def _separator(lines: list[str], known: Collection[str]) -> str:
    """The first separator that splits most rows, best of all one that also reveals a header."""
    splitting = []
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        rows, has_header = _split(lines, separator, known)
        if has_header and len(rows[-1]) > 1:
            return separator
        widths = [len(row) for row in rows if filled(row) and not is_remark(row)]
        if 2 * sum(width > 1 for width in widths) > len(widths) or has_header:
            splitting.append((not has_header, separator))
    return min(splitting, key=lambda found: found[0], default=(True, " "))[1]


def _parse(body: str, source: str, separator: str, names: list[str], skipped: int) -> Table:
    fields = [str(i) for i in range(len(names))]
    ragged: dict[int, str] = {}

    def set_aside(row: pa.csv.InvalidRow) -> str:
        ragged[row.number] = row.text
        return "skip"

    quoted = '"' in body
    if quoted and separator != " " and f'{separator} "' in body:
        body = re.sub(f'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", body)  # spaces before a quote
    try:
        cells = pa.csv.read_csv(
            pa.BufferReader(body.encode() or b"\n"),
            pa.csv.ReadOptions(column_names=fields, use_threads=False, block_size=1 << 24),
            pa.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(fields, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{source} is not a table ({error}). Look for a quote that is not closed.") from None
    lines = np.delete(np.arange(1, len(cells) + len(ragged) + 1), np.fromiter(ragged, int) - 1) + skipped
    table = Table(source, list(names), cells.columns, lines, separator=separator)
    if ragged:
        unfinished = not body.endswith(("\n", "\r"))
        _restore(table, {line + skipped: text for line, text in ragged.items()}, unfinished)
    if quoted:
        _count_line_breaks(table)
    first = table.columns[0]
    table.drop(flags(pc.starts_with(first, "# ")) | flags(pc.equal(first, "#")))
    return table


def _restore(table: Table, ragged: dict[int, str], unfinished: bool) -> None:
    """Put back the rows that have too few cells, or too many empty ones."""
    width, rows = len(table.names), {}
    whole = table.lines[~table.blank(range(width))]
    last = max(max(ragged), whole[-1] if len(whole) else 0)
    for line, text in ragged.items():
        row = _cells(text, table.separator)
        if not filled(row) or is_remark(row):
            continue
        if text.count('"') % 2 and "\n" in text.strip():
            raise InputError(f"{table.source}, line {line}: a quote is not closed. Close or remove it.")
        # Between spaces there is no telling which cell is absent. Elsewhere it is the last ones.
        unplaceable = table.separator == " " or (line == last and unfinished and len(ragged) == 1)
        if len(row) < width and unplaceable:
            table.cut[line] = text
        elif filled(row[width:]):
            raise InputError(
                f"{table.source}, line {line}: {text[:80]!r} has {len(row)} cells, and the table has {width} "
                "columns. Correct the line; a cell that holds the separator needs quotes."
            )
        else:
            rows[line] = [cell or None for cell in row[:width]] + [None] * (width - len(row))
    if rows:
        lines = np.concatenate([table.lines, list(rows)])
        order = np.argsort(lines, kind="stable")
        table.lines = lines[order]
        table.columns = [
            pa.chunked_array([*column.chunks, pa.array(added, pa.string())]).take(order)
            for column, added in zip(table.columns, zip(*rows.values(), strict=True), strict=True)
        ]


def _count_line_breaks(table: Table) -> None:
    """A quoted cell may span lines. One that holds whole rows comes from a stray quote."""
    breaks = np.zeros(len(table.lines), int)
    for number, column in enumerate(table.columns):
        inside = pc.count_substring(column, "\n").fill_null(0).to_numpy()
        if inside.any():
            separators = pc.count_substring(column, table.separator).fill_null(0).to_numpy()
            swallowed = (inside > 0) & (separators >= len(table.names) - 1)
            if swallowed.any():
                raise table.bad_cell(swallowed, number, "opens a quote that runs over other rows. Remove it.")
            breaks += inside
    table.lines = table.lines + np.cumsum(breaks) - breaks
