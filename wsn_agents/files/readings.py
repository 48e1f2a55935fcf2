"""Readings from a file or an object, on a regular (time, node, type) grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from wsn_agents.arrays import Floats
from wsn_agents.errors import InputError
from wsn_agents.files.grid import Grid, check_clock_change, make_grid, place
from wsn_agents.files.labelled import labelled_table
from wsn_agents.files.layouts import Entries, header_names, read_entries, time_column
from wsn_agents.files.netcdf import NETCDF_SUFFIXES, open_netcdf
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.sources import damage_reported, existing_file, open_table
from wsn_agents.files.stamps import Stamps, read_stamps
from wsn_agents.files.table import Table, counted
from wsn_agents.files.writing import write_readings
from wsn_agents.files.zones import zone_named

__all__ = ["Readings", "ReadingsSource", "read_readings", "write_readings"]

ReadingsSource = str | Path | pd.DataFrame | xr.Dataset | xr.DataArray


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
        _fill(table, entries, grid, stamps, format),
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
) -> tuple[Table, ReadingsFormat]:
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


def _fill(table: Table, entries: Entries, grid: Grid, stamps: Stamps, format: ReadingsFormat) -> Floats:
    width = len(entries.nodes) * len(entries.types)
    cells = np.full((len(grid.times), width), np.nan)
    mixed, given = np.zeros(len(grid.times), np.int64), 0
    for values, places in entries.columns:
        present = ~np.isnan(values) & (grid.slots >= 0)
        where = (grid.slots * width + places)[present]
        np.add.at(mixed, place(cells.reshape(-1), where, values[present]) // width, 1)
        given += len(where)
    filled = width - np.isnan(cells).sum(axis=1)
    if not given:
        raise InputError(f"{table.source} has no readings: every cell is empty. Check the export.")
    if mixed.any() and stamps.dated and stamps.zone is None:
        check_clock_change(table, grid, mixed, filled)
    if format.step is None and mixed.sum() > max(1, filled.sum() / 2):
        raise InputError(
            f"{table.source} has several different readings for most of its times and nodes, so a column "
            f"that tells them apart was missed. Name it with {option('node_column')} or "
            f"{option('type_column')}; or, to average them, give {option('step')}."
        )
    if merged := given - int(filled.sum()):
        how = "All were exact repeats."
        if mixed.any():
            first = table.place(int((grid.slots == (mixed > 0).argmax()).argmax()))
            how = f"They differed in {counted(int(mixed.sum()), 'cell')}, now averages (first near {first})."
        table.notes.append(f"Merged {counted(merged, 'reading')} into a slot that already had one. {how}")
    return cells.reshape(len(grid.times), len(entries.nodes), len(entries.types))
