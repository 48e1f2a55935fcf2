"""Lines of text into columns, with every row's line number, and broken rows accounted for."""

import csv
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wsn_agents.arrays import Ints
from wsn_agents.errors import InputError
from wsn_agents.files.tables.header import filled, is_remark
from wsn_agents.files.tables.table import SourceTable, flags


def split_line(line: str, separator: str) -> list[str]:
    try:
        return next(
            csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=separator != " "), []
        )
    except csv.Error:
        return [line]


def read_rows(
    content: str | pa.BufferReader,
    separator: str,
    types: Sequence[pa.DataType | None],
    quoted: bool = False,
    threads: bool = False,
) -> tuple[list[pa.ChunkedArray], Ints, dict[int, str]]:
    """The columns that have a type, their rows' numbers, and by number the rows of another width."""
    ragged: dict[int, str] = {}

    def set_aside(row: pa.csv.InvalidRow) -> str:
        ragged[row.number] = row.text
        return "error" if row.number is None else "skip"

    fields = [str(i) for i in range(len(types))]
    wanted = {name: kind for name, kind in zip(fields, types, strict=True) if kind is not None}
    cells = pa.csv.read_csv(
        content,
        # A block must hold a whole row.
        pa.csv.ReadOptions(
            column_names=fields, use_threads=threads, block_size=(1 << 20) + 4096 * len(types)
        ),
        pa.csv.ParseOptions(
            delimiter=separator,
            quote_char=quoted and '"',
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(
            column_types=wanted, include_columns=list(wanted), null_values=[""], strings_can_be_null=True
        ),
        # NumPy can then reuse the pages that parsing frees, which Arrow's own pool would keep.
        memory_pool=pa.system_memory_pool(),
    )
    numbers = np.arange(1, len(cells) + len(ragged) + 1, dtype=np.int32)
    return cells.columns, np.delete(numbers, np.fromiter(ragged, int) - 1), ragged


def parse_rows(body: str, source: str, separator: str, names: list[str], skipped: int) -> SourceTable:
    """The text below the first `skipped` lines, as cells of text."""
    quoted = '"' in body
    if quoted and separator != " " and f'{separator} "' in body:
        body = re.sub(f'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", body)  # spaces before a quote
    try:
        content = pa.BufferReader(body.encode() or b"\n")
        columns, lines, ragged = read_rows(content, separator, [pa.string()] * len(names), quoted)
    except pa.ArrowInvalid as error:
        raise InputError(f"{source} is not a table ({error}). Look for a quote that is not closed.") from None
    table = SourceTable(source, list(names), columns, lines + skipped, separator=separator)
    if ragged:
        unfinished = not body.endswith(("\n", "\r"))
        _restore(table, {line + skipped: text for line, text in ragged.items()}, unfinished)
    if quoted:
        _count_line_breaks(table)
    first = table.columns[0]
    table.drop(flags(pc.starts_with(first, "# ")) | flags(pc.equal(first, "#")))
    return table


def _restore(table: SourceTable, ragged: dict[int, str], unfinished: bool) -> None:
    """Put back the rows that have too few cells, or too many empty ones."""
    width, rows = len(table.names), {}
    whole = table.lines[~table.blank(range(width))]
    last = max(max(ragged), whole[-1] if len(whole) else 0)
    for line, text in ragged.items():
        row = split_line(text, table.separator)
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


def _count_line_breaks(table: SourceTable) -> None:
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
