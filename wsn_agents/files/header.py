"""Finding the header among a file's first rows, below any title or export details."""

import re
from collections.abc import Collection, Sequence
from statistics import median_low

import pyarrow as pa

from wsn_agents.files.table import as_labels, key

SEARCHED_ROWS = 200
Rows = Sequence[Sequence[str]]


def is_remark(row: Sequence[str]) -> bool:
    """A comment or a code fence. `#7` beside other cells is a node's id."""
    first = row[0].strip() if row else ""
    return first.startswith(("# ", "```")) or (first.startswith("#") and not any(row[1:]))


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def named_header(rows: Rows, known: Collection[str]) -> int | None:
    """The row with the most known column names, if any row has one."""
    body = [filled(row) for row in rows if filled(row) and not is_remark(row)]
    least = max(2, median_low(body or [0]) - 1)
    best, best_score = None, (1, least)
    for number, row in enumerate(rows):
        score = (len({key(cell) for cell in row}.intersection(known)), filled(row))
        if score[1] < least or (is_remark(row) and score[0] < 2):
            continue
        # Export details such as "Date,2024-03-01" come above the header. A repeat of it comes below.
        ties = score == best_score and (best is None or (_has_digits(rows[best]) and row != rows[best]))
        if score > best_score or ties:
            best, best_score = number, score
    return best


def _has_digits(row: Sequence[str]) -> bool:
    return any(re.match(r"\s*\d+[-/.:]\d", cell) for cell in row)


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
    # A header has a word, or nothing, above a column of numbers or dates.
    return start, any(
        below
        and not _is_figure(cell)
        and (cell.strip() or column == 0)
        and all(_is_figure(row[column]) for row in below[1:] or below if column < len(row))
        and any(column < len(row) for row in below)
        for column, cell in enumerate(rows[start])
    )


def _is_figure(cell: str) -> bool:
    return re.match(r"\s*[-+.,]?\d", cell) is not None


def column_names(header: Sequence[str], width: int) -> list[str]:
    names = [cell.strip() for cell in header[:width]] + [""] * (width - len(header))
    if names and names[0].startswith("#") and len(names[0]) > 1:
        names[0] = names[0].lstrip("# ")
    return as_labels(pa.array(names, pa.string())).fill_null("").to_pylist()
