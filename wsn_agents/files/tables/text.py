"""Text tables, separated by commas, semicolons, tabs, bars or spaces. Arrow parses their rows."""

import csv
import re
from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wsn_agents.arrays import Ints
from wsn_agents.errors import InputError
from wsn_agents.files.tables.header import SEARCHED_ROWS, filled, named_header, read_heading
from wsn_agents.files.tables.table import SourceTable, flags

# Commas come late, because they also serve as decimal marks between the others.
SEPARATORS = ("\t", ";", "|", ",")
TWO_NUMBERS = re.compile(r" *-?[\d.]+ +-?[\d.]+ *")
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def parse_text(text: str, source: str, known: Collection[str]) -> SourceTable:
    separator = _separator(head(text), known)
    if separator == " ":  # columns may be aligned with runs of spaces, and followed by a comment
        text = re.sub(r"(?m)^[ \t]+|[ \t]+(?:# [^\r\n]*)?(?=\r|$)", "", text)
        text = re.sub(r"[ \t]{2,}|\t", " ", text)
    lines = head(text)
    table, skipped = read_heading([_split(line, separator) for line in lines], known, source, separator)
    return parse_rows(table, text[sum(map(len, lines[:skipped])) :], skipped)


def head(text: str) -> list[str]:
    return [line.group() for line in islice(LINE.finditer(text), SEARCHED_ROWS)]


def _split(line: str, separator: str) -> list[str]:
    try:
        row = next(
            csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=separator != " "), []
        )
    except csv.Error:
        return [line]
    return [" ".join(row[:2]), *row[2:]] if separator == " " and row[:1] == ["#"] else row


def _separator(lines: list[str], known: Collection[str]) -> str:
    """The first separator that splits most rows, best of all one that also reveals a header."""
    splitting = []
    for separator in filter("".join(lines).__contains__, SEPARATORS):
        rows = [_split(line, separator) for line in lines]
        has_header = named_header(rows, known) is not None
        if separator == "\t" and not has_header and any(map(TWO_NUMBERS.fullmatch, rows[0])):
            continue  # aligned with both tabs and spaces
        split = [len(row) > 1 for row in rows if filled(row)]
        if 2 * sum(split) > len(split) or has_header:
            splitting.append(((has_header, has_header and len(rows[-1]) > 1), separator))
    return max(splitting, key=lambda found: found[0], default=(0, " "))[1]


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
    block = (1 << 20) + 4096 * len(types)  # it must hold a whole row
    cells = pa.csv.read_csv(
        content,
        pa.csv.ReadOptions(column_names=fields, use_threads=threads, block_size=block),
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


def parse_rows(table: SourceTable, body: str, skipped: int) -> SourceTable:
    """Fill a table from the text below the first `skipped` lines."""
    separator, quoted = table.separator, '"' in body
    if quoted and separator != " " and f'{separator} "' in body:
        body = re.sub(f'("[^"]*")|(?<={re.escape(separator)}) +(?=")', r"\1", body)  # spaces before a quote
    try:
        content = pa.BufferReader(body.encode() or b"\n")
        table.columns, lines, ragged = read_rows(content, separator, [pa.string()] * len(table.names), quoted)
    except pa.ArrowInvalid as error:
        raise InputError(f"{table.source} is not a table ({error}). Is a quote not closed?") from None
    table.lines = lines + skipped
    # A power cut leaves the last row short, with no line break after it.
    broken_off = list(ragged) == [len(lines) + 1] and not body.endswith(("\n", "\r"))
    _restore(table, {line + skipped: text for line, text in ragged.items()}, broken_off)
    if quoted:
        _count_line_breaks(table)
    if "#" in body:
        table.drop(flags(pc.match_substring_regex(table.columns[0], "^# " + "|^#$" * (separator == " "))))
    return table


def _restore(table: SourceTable, ragged: dict[int, str], broken_off: bool) -> None:
    """Put back the rows that have too few cells, or too many empty ones."""
    width, rows = len(table.names), {}
    for line, text in ragged.items():
        row = _split(text, table.separator)
        if not filled(row):
            continue
        if text.count('"') % 2 and "\n" in text.strip():
            raise InputError(f"{table.source}, line {line}: a quote is not closed. Close or remove it.")
        if "".join(row[width:]).strip():
            raise InputError(
                f"{table.source}, line {line}: {text[:80]!r} has {len(row)} cells, and the table has {width} "
                "columns. Correct the line; a cell that holds the separator needs quotes."
            )
        # Between spaces there is no telling which cell is absent. Elsewhere it is the last ones.
        if len(row) < width and (table.separator == " " or broken_off):
            table.cut[line] = text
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
            table.refuse(swallowed, number, "opens a quote that runs over other rows. Remove it.")
            breaks += inside
    table.lines = table.lines + np.cumsum(breaks) - breaks
