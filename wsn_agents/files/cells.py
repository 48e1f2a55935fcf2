"""Readings into their cells. Those that share one are averaged, unless that would hide a misreading."""

import numpy as np
import pandas as pd

from wsn_agents.arrays import Floats, Ints
from wsn_agents.errors import InputError
from wsn_agents.files.layouts import Entries
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.files.time.grid import Grid, pieces
from wsn_agents.files.time.stamps import Stamps
from wsn_agents.files.time.zones import could_repeat
from wsn_agents.text import plural


def fill_cells(
    table: SourceTable, entries: Entries, grid: Grid, stamps: Stamps, format: ReadingsFormat
) -> Floats:
    """The (time, node, type) array, NaN where there is no reading."""
    shape = (len(grid.times), len(entries.nodes), len(entries.types))
    per_slot = shape[1] * shape[2] // len(entries.columns)
    # Rows that are left out go to a spare slot at the end.
    cells = np.full(((shape[0] + 1) * per_slot, len(entries.columns)), np.nan)
    taken = np.zeros(len(cells), bool)
    for rows in pieces(len(grid.slots)):
        where = grid.slots[rows] * per_slot + entries.series[rows]
        taken[where] = True
        for column, values in zip(cells.T, entries.columns, strict=True):
            column[where] = values[rows]
    cells = cells[:-per_slot]
    if np.count_nonzero(taken[:-per_slot]) < np.count_nonzero(grid.slots >= 0):
        merged, mixed = _merge(cells, entries, grid, per_slot)
        if mixed.any():
            filled = np.count_nonzero(~np.isnan(cells).reshape(shape[0], -1), axis=1)
            _check_merge(table, grid, stamps, format, mixed, filled)
        _note_merge(table, grid, merged, mixed)
    if all(np.isnan(cells[rows]).all() for rows in pieces(len(cells))):
        raise InputError(f"{table.source} has no readings: every cell is empty. Check the export.")
    return cells.reshape(shape)


def _merge(cells: Floats, entries: Entries, grid: Grid, per_slot: int) -> tuple[int, Ints]:
    """Refill the cells that rows share. Counts the readings merged, and by slot the cells that differed."""
    where = grid.slots * per_slot + entries.series
    rows = np.flatnonzero((np.bincount(where + per_slot)[where + per_slot] > 1) & (grid.slots >= 0))
    shared = pd.DataFrame(np.column_stack([values[rows] for values in entries.columns])).groupby(where[rows])
    least, counts = shared.min(), shared.count().to_numpy()
    differed = (shared.max() > least).to_numpy()
    cells[least.index] = np.where(differed, shared.mean(), least)  # exact repeats so keep their bits
    mixed = np.bincount(least.index // per_slot, differed.sum(axis=1), len(grid.times))
    return int(counts.sum() - np.count_nonzero(counts)), mixed.astype(np.int64)


def _note_merge(table: SourceTable, grid: Grid, merged: int, mixed: Ints) -> None:
    if not merged:
        return
    how = "All were exact repeats."
    if mixed.any():
        first = table.place(int((grid.slots == (mixed > 0).argmax()).argmax()))
        how = f"They differed in {plural(int(mixed.sum()), 'cell')}, now averages (first near {first})."
    table.notes.append(f"Merged {plural(merged, 'reading')} into a slot that already had one. {how}")


def _check_merge(
    table: SourceTable, grid: Grid, stamps: Stamps, format: ReadingsFormat, mixed: Ints, filled: Ints
) -> None:
    if stamps.dated and stamps.zone is None:
        _check_clock_change(table, grid, mixed, filled)
    if format.step is None and mixed.sum() > max(1, filled.sum() / 2):
        raise InputError(
            f"{table.source} has several different readings for most of its times and nodes, so a column "
            f"that tells them apart was missed. Name it with {option('node_column')}, "
            f"{option('type_column')} or, as in 'DATE,HOUR', {option('time_column')}; or, to average "
            f"them, give {option('step')}."
        )


def _check_clock_change(table: SourceTable, grid: Grid, mixed: Ints, filled: Ints) -> None:
    """Refuse to average the two passes of an hour. `mixed` and `filled` count cells by slot."""
    slots = np.flatnonzero(mixed)
    slots = slots[could_repeat(grid.times[slots])]
    if not len(slots) or grid.period is None or grid.period > 3600:
        return
    hours = grid.times.astype("M8[h]")
    elsewhere = (mixed.sum() - mixed[slots].sum()) / filled.sum()
    for hour in np.unique(hours[slots]):
        inside = hours == hour
        if mixed[inside].sum() / filled[inside].sum() > max(0.1, 3 * elsewhere):
            row = int(np.isin(grid.slots, np.flatnonzero(inside)).argmax())
            raise InputError(
                f"{table.source}, {table.place(row)}: the hour from {hour}:00 comes twice, as when daylight "
                f"saving ends. Name the zone, such as Europe/Paris, with {option('timezone')}; or give UTC "
                "to average the repeats."
            )
