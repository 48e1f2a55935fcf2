"""Finding the header among a file's first rows, below any title or export details."""

import re
from collections.abc import Collection, Sequence
from statistics import median_low

import pyarrow as pa

from wsn_agents.files.tables.table import as_labels, key

SEARCHED_ROWS = 200
Rows = Sequence[Sequence[str]]


def is_remark(row: Sequence[str]) -> bool:
    """A comment or a code fence. `#7` beside other cells is a node's id."""
    first = row[0].strip() if row else ""
    return first == "#" or first.startswith(("# ", "```")) or (first.startswith("#") and not any(row[1:]))


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def named_header(rows: Rows, known: Collection[str]) -> int | None:
    """The row with the most known column names, if one comes before the data."""
    usual = median_low([filled(row) for row in rows if filled(row) and not is_remark(row)] or [0])
    best, best_score, data_rows = None, (0, 0), 0
    for number, row in enumerate(rows):
        names = len({key(cell) for cell in row}.intersection(known))
        if filled(row) < max(2, usual // 2) or (is_remark(row) and names < 2):
            continue
        if not names:
            data_rows += filled(row) >= usual and any(map(_is_figure, row))
        elif data_rows and (names == 1 or names <= best_score[0]) and (data_rows > 1 or best is not None):
            continue  # a node that is called "x", or the header of a second part
        elif (names, filled(row)) >= best_score and (best is None or row != rows[best]):
            best, best_score, data_rows = number, (names, filled(row)), 0
    return best


def find_start(rows: Rows, known: Collection[str]) -> tuple[int, bool]:
    """The row at which the table starts, and whether that row is a header."""
    header = named_header(rows, known)
    if header is not None:
        return header, True
    body = [number for number, row in enumerate(rows) if filled(row) and not is_remark(row)]
    if not body:
        return len(rows), False
    usual = median_low(filled(rows[number]) for number in body)
    start = next(number for number in body if filled(rows[number]) >= max(min(2, usual), usual - 1))
    below = [rows[number] for number in body if number > start]
    # A header has words above numbers. Above dates, one word will do: the other names may be nodes' numbers.
    wordy = not any(map(_is_figure, rows[start]))
    for column, cell in enumerate(rows[start]):
        cells = [row[column] for row in below[1:] or below if column < len(row) and row[column].strip()]
        if cells and not _is_figure(cell) and all(map(_is_figure if wordy else _is_date, cells)):
            return start, True
    return start, False


def _is_date(cell: str) -> bool:
    return re.match(r"\s*\d+[-/. ]\w+[-/. ]\d|\s*\d{8}", cell) is not None


def _is_figure(cell: str) -> bool:
    return re.match(r"\s*[-+.,]?\d", cell) is not None


def column_names(header: Sequence[str], width: int, escaped: bool) -> list[str]:
    names = [cell.strip() for cell in header[:width]] + [""] * (width - len(header))
    if names and names[0].startswith("#") and len(names[0]) > 1:
        names[0] = names[0].lstrip("# ")
    return as_labels(pa.array(names, pa.string()), escaped).fill_null("").to_pylist()
