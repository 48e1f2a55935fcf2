"""Spreadsheets. Their cells become text, and then follow the same rules as a text file's."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa

from wsn_agents.errors import InputError
from wsn_agents.files.limits import MAX_WORKBOOK_BYTES, check_bytes
from wsn_agents.files.settings import option
from wsn_agents.files.tables.header import SEARCHED_ROWS, column_names, filled, find_start, named_header
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.text import listing


def read_workbook(path: Path, known: Collection[str], sheet: str | None, has_options: bool) -> SourceTable:
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, sum(part.file_size for part in archive.infolist()), MAX_WORKBOOK_BYTES)
    with warnings.catch_warnings(action="ignore", category=UserWarning), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        title = _choose(path, sheets, known, sheet, has_options)
        rows = list(_rows(sheets[title]))
    start, has_header = find_start(rows[:SEARCHED_ROWS], known)
    skipped = start + has_header
    width = max(map(len, rows[start:]), default=1)
    cells = list(zip_longest(*rows[skipped:], fillvalue=""))
    cells += [("",) * (len(rows) - skipped)] * (width - len(cells))
    return SourceTable(
        f"{path}, sheet {title!r}",
        column_names(rows[start] if has_header else [], width, escaped=False),
        [pa.chunked_array([[cell or None for cell in column]], pa.string()) for column in cells],
        np.arange(skipped, len(rows)) + 1,
        unit="row",
    )


def _choose(
    path: Path, sheets: dict[str, Any], known: Collection[str], sheet: str | None, has_options: bool
) -> str:
    remedy = f"Choose one with {option('sheet')}." if has_options else "Save the one you mean by itself."
    if sheet is not None:
        for title in sheets:
            if title.strip().casefold() == sheet.strip().casefold():
                return title
        raise InputError(f"{path} has no sheet {sheet!r}. Its sheets are: {listing(sheets)}. {remedy}")
    heads = {title: list(islice(_rows(page), SEARCHED_ROWS)) for title, page in sheets.items()}
    tables = [title for title, rows in heads.items() if sum(filled(row) > 1 for row in rows) > 1]
    tables = [title for title in tables if named_header(heads[title], known) is not None] or tables
    if len(tables) > 1:
        raise InputError(f"{path} has a table on several sheets: {listing(tables)}. {remedy}")
    return tables[0] if tables else next(iter(sheets))


def _rows(page: Any) -> Iterator[list[str]]:
    page.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    for cells in page.iter_rows():
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        yield row


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # an id that is shown as 007
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", repr(value)):
        return f"{value!r}0"  # a true number, never to be taken for thousands
    return str(value)
