"""Readings from a file or an object, on a regular (time, node, type) grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import xarray as xr

from wsn_agents.files.cells import fill_cells
from wsn_agents.files.labelled import labelled_table
from wsn_agents.files.layouts import header_names, read_entries, time_column
from wsn_agents.files.results.netcdf import NETCDF_SUFFIXES, open_netcdf
from wsn_agents.files.settings import ReadingsFormat
from wsn_agents.files.tables.sources import damage_reported, existing_file, open_table
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.files.time.grid import make_grid
from wsn_agents.files.time.stamps import read_stamps
from wsn_agents.files.time.zones import zone_named
from wsn_agents.files.writing import write_readings

__all__ = ["Readings", "ReadingsSource", "read_readings", "write_readings"]

ReadingsSource: TypeAlias = str | Path | pd.DataFrame | xr.Dataset | xr.DataArray


@dataclass(frozen=True)
class Readings:
    # (time, node, type), NaN where absent. Times that had a zone are UTC, with time.attrs["timezone"].
    values: xr.DataArray
    period: float | None  # seconds between slots; None for slot numbers or a single time
    notes: tuple[str, ...] = ()  # the step, and what was moved, merged or left out


def read_readings(
    source: ReadingsSource, format: ReadingsFormat | None = None, types: Sequence[str] | None = None
) -> Readings:
    """Read any of the three layouts. `types` picks some of the types, in that order."""
    format = format or ReadingsFormat()
    types = [types] if isinstance(types, str) else types
    if format.timezone is not None:
        zone_named(format.timezone)
    table, format = _open(source, format, types)
    time = time_column(table, format)
    entries = read_entries(table, time, format, types)
    stamps = read_stamps(table, time, entries.series, format)
    grid = make_grid(table, time, stamps, entries.series, len(entries.nodes) * len(entries.types), format)
    values = xr.DataArray(
        fill_cells(table, entries, grid, stamps, format),
        dims=("time", "node", "type"),
        coords={
            "time": ("time", grid.times, {"timezone": stamps.zone} if stamps.zone else {}),
            "node": ("node", pd.Index(entries.nodes, dtype=object)),
            "type": ("type", pd.Index(entries.types, dtype=object)),
        },
    )
    return Readings(values, grid.period, tuple(table.notes))


def _open(
    source: ReadingsSource, format: ReadingsFormat, types: Sequence[str] | None
) -> tuple[SourceTable, ReadingsFormat]:
    if isinstance(source, xr.Dataset | xr.DataArray):
        return labelled_table(source, f"The {type(source).__name__}", format, types)
    if isinstance(source, pd.DataFrame) and source.columns.nlevels == 2:
        source = source.rename_axis(index="time", columns=_levels(source.columns)).stack("node")
    elif isinstance(source, str | Path) and Path(source).suffix.lower() in NETCDF_SUFFIXES:
        path = existing_file(source)
        with damage_reported(path), open_netcdf(path) as data:
            return labelled_table(data, str(path), format, types)
    return open_table(source, header_names(format), format), format


def _levels(columns: pd.MultiIndex) -> list[str]:
    """Two levels of columns are (node, type), unless their names say otherwise."""
    return ["type", "node"] if columns.names[0] == "type" or columns.names[1] == "node" else ["node", "type"]
