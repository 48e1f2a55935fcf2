"""Readings out: a row per time and node, and a column per type."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import xarray as xr

from wsn_agents.errors import InputError
from wsn_agents.files.results.atomic import check_file, replacing
from wsn_agents.files.results.netcdf import NETCDF_SUFFIXES, in_utc, write_netcdf
from wsn_agents.files.tables.table import FORMULA_START
from wsn_agents.files.time.zones import in_zone

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
SUFFIXES = (*SEPARATORS, *(f"{suffix}.gz" for suffix in SEPARATORS), ".parquet", ".xlsx", *NETCDF_SUFFIXES)
SHEET_ROWS = 1_048_575
BATCH_ROWS = 100_000


def check_output(path: str | Path, force: bool = False, values: xr.DataArray | None = None) -> Path:
    """Refuse, before any work is done, what `write_readings` would refuse after it."""
    path = Path(path).expanduser()
    if not path.name.lower().endswith(SUFFIXES):
        raise InputError(f"Cannot tell the format of {path}. End its name with one of {', '.join(SUFFIXES)}.")
    check_file(path, force)
    if values is None:
        return path
    if {"time", "node"} & set(values["type"].values):
        raise InputError("A type cannot be called 'time' or 'node' in the output. Rename that type.")
    if path.suffix.lower() == ".xlsx" and values.sizes["time"] * values.sizes["node"] > SHEET_ROWS:
        raise InputError(f"{path} would exceed a sheet's {SHEET_ROWS:,} rows. Write .csv or .parquet.")
    return path


def write_readings(values: xr.DataArray, path: str | Path, force: bool = False) -> None:
    """Write (time, node, type) values in the format of the suffix. They read back bit for bit."""
    path = check_output(path, force, values)
    values = in_utc(values.transpose("time", "node", "type").to_dataset(name="readings"))["readings"]
    suffix = path.suffix.lower()
    with replacing(path) as scratch:
        if suffix in NETCDF_SUFFIXES:
            write_netcdf(values.to_dataset(), scratch)
        elif suffix == ".parquet":
            _write_parquet(values, scratch)
        elif suffix == ".xlsx":
            _write_workbook(values, scratch)
        else:
            _write_text(values, scratch, SEPARATORS[Path(path.name.lower().removesuffix(".gz")).suffix])


def as_text(label: Any) -> str:
    """A label that a spreadsheet will not run as a formula. The readers take the apostrophe off again."""
    text = str(label)
    return f"'{text}" if re.match(FORMULA_START, text) and not re.fullmatch(r"-[1-9]\d*", text) else text


def _times(values: xr.DataArray) -> pd.Index:
    zone = values["time"].attrs.get("timezone")
    return in_zone(values["time"].values, zone) if zone else pd.Index(values["time"].values)


def _iso(times: pd.Index) -> list[Any]:
    return [time.isoformat() for time in times] if isinstance(times, pd.DatetimeIndex) else times.tolist()


def _batches(values: xr.DataArray, times: pa.Array, label: Any) -> Iterator[pa.Table]:
    ids = pa.array(map(label, values["node"].values), pa.string())
    names = ["time", "node", *map(label, values["type"].values)]
    cells = values.values.reshape(-1, len(names) - 2)
    for start in range(0, len(cells), BATCH_ROWS):
        rows = np.arange(start, min(start + BATCH_ROWS, len(cells)))
        numbers = [pa.array(column, from_pandas=True) for column in cells[rows].T]
        yield pa.table([times.take(rows // len(ids)), ids.take(rows % len(ids)), *numbers], names)


def _write_text(values: xr.DataArray, path: Path, separator: str) -> None:
    labels = [as_text(label) for name in ("type", "node") for label in values[name].values]
    # Some spreadsheets split at semicolons, which would set a formula inside a label free.
    quoting = "needed" if re.search('[,;|"\t\r\n]', "".join(labels)) else "none"
    with gzip.open(path, "wb", compresslevel=3) if path.suffix.lower() == ".gz" else path.open("wb") as file:
        for number, batch in enumerate(_batches(values, pa.array(_iso(_times(values))), as_text)):
            options = pa.csv.WriteOptions(
                include_header=number == 0, delimiter=separator, quoting_style=quoting, quoting_header=quoting
            )
            pa.csv.write_csv(batch, file, options)


def _write_parquet(values: xr.DataArray, path: Path) -> None:
    from pyarrow import parquet

    parquet.write_table(pa.concat_tables(_batches(values, pa.array(_times(values)), str)), path)


def _write_workbook(values: xr.DataArray, path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def typed(text: str, kind: str) -> Any:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = kind
        return cell

    ids, types = ([str(label) for label in values[name].values] for name in ("node", "type"))
    if ILLEGAL_CHARACTERS_RE.search("".join(ids + types)):
        raise InputError("A node id or type has a control character, which xlsx cannot hold. Write .csv.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("readings")
    sheet.column_dimensions["A"].width = 26
    sheet.append([typed(name, "s") for name in ("time", "node", *types)])
    times = _times(values)
    # A sheet's dates have no zone, and keep only milliseconds.
    native = isinstance(times, pd.DatetimeIndex) and times.tz is None and not times.microsecond.any()
    for time, plane in zip(times if native else _iso(times), values.values, strict=True):
        for node, row in zip(ids, plane.tolist(), strict=True):
            # Left to itself, openpyxl writes 16 digits, one too few.
            numbers = [None if np.isnan(number) else typed(repr(number), "n") for number in row]
            sheet.append([time, typed(node, "s"), *numbers])
    book.save(path)
