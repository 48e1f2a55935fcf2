"""Opening a table, whatever holds it."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wsn_agents.errors import InputError
from wsn_agents.files import limits
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.intel import parse_log, read_sound_log
from wsn_agents.files.tables.table import SourceTable, flags, from_frame, trimmed
from wsn_agents.files.tables.text import parse_text
from wsn_agents.text import plural

Source: TypeAlias = str | Path | pd.DataFrame
NOT_READ = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".7z", ".json", ".jsonl", ".mat")


def existing_file(source: object) -> Path:
    if not isinstance(source, str | Path):
        raise InputError(f"Cannot read a {type(source).__name__}. Give a file's path or a pandas DataFrame.")
    path = Path(source).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    if not path.exists():
        raise InputError(f"The file {path} does not exist. Check its name and folder.")
    return path


def open_table(
    source: Source,
    known: Collection[str],
    format: ReadingsFormat | None = None,
    every_row: bool = False,
    rewrite: Callable[[str], str] = str,
) -> SourceTable:
    """The rows below the header, less the empty ones. `known` has the column names that mark a header.

    `format` is None for a file that takes no options. A text file passes through `rewrite` first.
    """
    if isinstance(source, pd.DataFrame):
        table = from_frame(source, "The DataFrame")
    else:
        path = existing_file(source)
        with damage_reported(path):
            table = _read(path, known, format, rewrite)
    _report_cut_rows(table, allowed=0 if every_row else max(1, len(table.lines) // 100))
    table.drop(table.blank(range(len(table.names))))
    if not len(table.lines):
        raise InputError(f"{table.source} has no rows of data. Check that it was saved in full.")
    _drop_repeated_headers(table)
    return table


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, SyntaxError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. "
            "Check that it is complete, readable, and what its suffix says."
        ) from error


def _read(
    path: Path, known: Collection[str], format: ReadingsFormat | None, rewrite: Callable[[str], str]
) -> SourceTable:
    suffix = path.suffix.lower()
    if suffix in NOT_READ:
        raise InputError(f"{path}: {suffix} files are not read. Save or unpack it as CSV, xlsx or Parquet.")
    if suffix in (".xlsx", ".xlsm"):
        from wsn_agents.files.tables.workbook import read_workbook

        return read_workbook(path, known, format)
    if suffix in (".parquet", ".pq"):
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            limits.check_cells(path, file.metadata.num_rows * file.metadata.num_columns)
            return from_frame(file.read().to_pandas(), str(path))
    limits.check_bytes(path, path.stat().st_size, limits.MAX_TEXT_BYTES)
    if log := read_sound_log(path):
        return log
    text = rewrite(_text(path, format))
    return parse_log(text, str(path)) or parse_text(text, str(path), known)


def _text(path: Path, format: ReadingsFormat | None) -> str:
    content = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while part := file.read(1 << 22):
            content += part
            limits.check_bytes(path, len(content), limits.MAX_TEXT_BYTES)
    encoding = (format.encoding if format else None) or "UTF-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"{option('encoding')} cannot be {encoding!r}. Try cp1252 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        other = f", or name its encoding, such as cp1252 or utf-16, with {option('encoding')}"
        raise InputError(
            f"{path}, line {line}: this is not {encoding} text. Save it as UTF-8{other if format else ''}."
        ) from None


def _report_cut_rows(table: SourceTable, allowed: int) -> None:
    """A logger that loses power leaves a broken row. More than a few mean that the table was misread."""
    if not table.cut:
        return
    line, text = next(iter(table.cut.items()))
    if len(table.cut) > allowed:
        raise InputError(
            f"{table.source}, line {line}: {text[:80]!r} has too few cells for {len(table.names)} columns. "
            "Complete the line, or remove it."
        )
    table.notes.append(f"Left out {plural(len(table.cut), 'row')} cut short (first at line {line}).")


def _drop_repeated_headers(table: SourceTable) -> None:
    """Files that were joined end to end keep their headers."""
    named = [i for i, name in enumerate(table.names) if name and table.columns[i].type == pa.string()]
    if len(named) < 2 or not table.has_header:
        return
    repeated = flags(pc.ends_with(table.columns[named[0]], table.names[named[0]]))
    if repeated.any():
        repeated = repeated & flags(pc.equal(trimmed(table.columns[named[1]]), table.names[named[1]]))
        for column in named[2:]:
            unlike = ~flags(pc.ends_with(trimmed(table.columns[column]), table.names[column]))
            table.refuse(
                repeated & unlike, column, "is in a second header, unlike the first. Make them alike."
            )
        table.drop(repeated, "repeating the header")
