"""Text tables: separated by commas, semicolons, tabs, bars or spaces."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

from wsn_agents.files.tables import intel
from wsn_agents.files.tables.header import (
    SEARCHED_ROWS,
    column_names,
    filled,
    find_start,
    is_remark,
    named_header,
)
from wsn_agents.files.tables.rows import parse_rows, split_line
from wsn_agents.files.tables.table import SourceTable, key

# Commas come late, because they also serve as decimal marks between the others.
SEPARATORS = ("\t", ";", "|", ",")
TWO_NUMBERS = re.compile(r" *-?[\d.]+ +-?[\d.]+ *")
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def parse_text(text: str, source: str, known: Collection[str]) -> SourceTable:
    lines = _head(text)
    if any(intel.ROW.fullmatch(line) for line in lines):
        if not _split(lines, " ", known)[1]:
            return intel.parse_log(text, source)
        if [key(name) for name in lines[0].split()][:3] == ["date", "time", "epoch"]:
            return intel.parse_log(text[len(lines[0]) :], source, lines[0].split())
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
    return parse_rows(body, source, separator, column_names(header, width, escaped=True), skipped)


def _head(text: str) -> list[str]:
    return [line.group() for line in islice(LINE.finditer(text), SEARCHED_ROWS)]


def _split(lines: list[str], separator: str, known: Collection[str]) -> tuple[list[list[str]], bool]:
    """The lines as cells, and whether a known header shows."""
    rows = [split_line(line, separator) for line in lines]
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
        if separator == "\t" and not has_header and any(map(TWO_NUMBERS.fullmatch, rows[0])):
            continue  # aligned with both tabs and spaces
        widths = [len(row) for row in rows if filled(row) and not is_remark(row)]
        if 2 * sum(width > 1 for width in widths) > len(widths) or has_header:
            splitting.append((not has_header, separator))
    return min(splitting, key=lambda found: found[0], default=(True, " "))[1]
