"""Readings from a file or an object, on a regular (time, node, type) grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import xarray as xr

from wsn_agents.files.cells import fill_cells
from wsn_agents.files.cf import labelled_table, netcdf_table
from wsn_agents.files.layouts import header_names, read_entries
from wsn_agents.files.results.netcdf import NETCDF_SUFFIXES
from wsn_agents.files.settings import ReadingsFormat
from wsn_agents.files.tables.sources import existing_file, open_table
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.files.time.columns import time_columns
from wsn_agents.files.time.grid import make_grid
from wsn_agents.files.time.stamps import read_stamps
from wsn_agents.files.time.zones import zone_named
from wsn_agents.files.writing import write_readings
from wsn_agents.text import listing

__all__ = ["Readings", "ReadingsSource", "read_readings", "write_readings"]

ReadingsSource: TypeAlias = str | Path | pd.DataFrame | xr.Dataset | xr.DataArray


@dataclass(frozen=True)
class Readings:
    # (time, node, type), NaN where absent. Times that had a zone are UTC, with time.attrs["timezone"].
    values: xr.DataArray
    period: float | None  # seconds between slots; None for slot numbers or a single time
    notes: tuple[str, ...] = ()  # the step, and what was moved, merged or left out
    units: dict[str, str] = field(default_factory=dict)  # by type, where the source states one


def read_readings(
    source: ReadingsSource, format: ReadingsFormat | None = None, types: Sequence[str] | None = None
) -> Readings:
    """Read any of the three layouts. `types` picks some of the types, in that order."""
    format = format or ReadingsFormat()
    types = [types] if isinstance(types, str) else types
    if format.timezone is not None:
        zone_named(format.timezone)
    table, format = _open(source, format, types)
    times = time_columns(table, format)
    entries = read_entries(table, times, format, types)
    stamps = read_stamps(table, times, entries.series, format)
    grid = make_grid(
        table, times[-1], stamps, entries.series, len(entries.nodes) * len(entries.types), format
    )
    values = xr.DataArray(
        fill_cells(table, entries, grid, stamps, format),
        dims=("time", "node", "type"),
        coords={
            "time": ("time", grid.times, {"timezone": stamps.zone} if stamps.zone else {}),
            "node": ("node", pd.Index(entries.nodes, dtype=object)),
            "type": ("type", pd.Index(entries.types, dtype=object)),
        },
    )
    units = {name: unit for name, unit in zip(entries.types, entries.units, strict=True) if unit}
    if unseen := [f"{name} in {unit}" for name, unit in units.items() if unit not in name or len(unit) < 2]:
        table.notes.append(f"The units are: {listing(unseen, 20)}.")
    return Readings(values, grid.period, tuple(table.notes), units)


def _open(
    source: ReadingsSource, format: ReadingsFormat, types: Sequence[str] | None
) -> tuple[SourceTable, ReadingsFormat]:
    if isinstance(source, xr.Dataset | xr.DataArray):
        table = labelled_table(source, f"The {type(source).__name__}", format, types)
    elif isinstance(source, str | Path) and Path(source).suffix.lower() in NETCDF_SUFFIXES:
        table = netcdf_table(existing_file(source), format, types)
    else:
        if isinstance(source, pd.DataFrame) and source.columns.nlevels == 2:
            source = source.rename_axis(index="time", columns=_levels(source.columns)).stack("node")
        return open_table(source, header_names(format), format), format
    names = {"time_column": "time", "node_column": "node", "type_column": None, "value_column": None}
    return table, format.model_copy(update={**names, "layout": "rows"})


def _levels(columns: pd.MultiIndex) -> list[str]:
    """Two levels of columns are (node, type), unless their names say otherwise."""
    return ["type", "node"] if columns.names[0] == "type" or columns.names[1] == "node" else ["node", "type"]
