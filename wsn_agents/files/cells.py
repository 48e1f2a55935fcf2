"""Readings into their cells. Those that share one are averaged, unless that would hide a misreading."""

import numpy as np
import pandas as pd

from wsn_agents.arrays import Floats, Ints
from wsn_agents.files.layouts import Entries
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.files.time.grid import Grid
from wsn_agents.files.time.stamps import Stamps
from wsn_agents.files.time.zones import could_repeat
from wsn_agents.text import plural


def fill_cells(table: SourceTable, entries: Entries, grid: Grid, stamps: Stamps) -> Floats:
    """The (time, node, type) array, NaN where there is no reading."""
    shape = (len(grid.times), len(entries.nodes), len(entries.types))
    per_slot = shape[1] * shape[2] // len(entries.columns)
    cells = np.full((shape[0] * per_slot, len(entries.columns)), np.nan)
    where = grid.slots * per_slot + entries.series
    for column, values in zip(cells.T, entries.columns, strict=True):
        column[where] = values
    if (sharers := np.bincount(where)).max() > 1:
        rows = np.flatnonzero(sharers[where] > 1)
        shared = pd.DataFrame(np.array([own[rows] for own in entries.columns]).T).groupby(where[rows])
        least = shared.min()
        differed = (shared.max() > least).to_numpy()
        cells[least.index] = np.where(differed, shared.mean(), least)  # exact repeats so keep their bits
        mixed = np.bincount(least.index // per_slot, differed.sum(axis=1), shape[0]).astype(np.int64)
        _check_merge(table, grid, stamps, mixed, (~np.isnan(cells)).reshape(shape[0], -1).sum(axis=1))
        if merged := int((shared.count() - 1).clip(lower=0).sum(axis=None)):
            first = table.first(mixed[grid.slots] > 0)
            how = f"They differed in {plural(mixed.sum(), 'cell')}, now averages ({first})."
            how = how if mixed.any() else "All were exact repeats."
            table.notes.append(f"Merged {plural(merged, 'reading')} into a slot that already had one. {how}")
    if np.isnan(cells).all():
        raise table.error("has no readings: every cell is empty. Check the export.")
    return cells.reshape(shape)


def _check_merge(table: SourceTable, grid: Grid, stamps: Stamps, mixed: Ints, filled: Ints) -> None:
    """Refuse to average an hour's two passes, or most cells. `mixed` and `filled` count cells by slot."""
    if stamps.dated and stamps.zone is None and mixed.any() and (grid.period or np.inf) <= 3600:
        hours, suspect = grid.times.astype("M8[h]"), could_repeat(grid.times)
        usual = mixed[~suspect].sum() / max(filled.sum(), 1)
        for hour in np.unique(hours[suspect & (mixed > 0)]):
            if mixed[hours == hour].sum() / filled[hours == hour].sum() > max(0.1, 3 * usual):
                raise table.error(
                    f"has a doubled hour: {hour}:00 comes twice, as when daylight saving ends. Name the "
                    "zone, such as Europe/Paris, with --timezone; or give UTC to average the repeats."
                )
    if table.format.step is None and mixed.sum() > max(1, filled.sum() / 2):
        raise table.error(
            "has several different readings for most of its times and nodes. Name the column that tells them "
            "apart with --node-column, --type-column or --time-column; or, to average them, give --step."
        )
