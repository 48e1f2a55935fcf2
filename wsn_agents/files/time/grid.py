"""Readings onto a regular grid of slots, with an account of all that was moved, merged or left out."""

from dataclasses import dataclass

import numpy as np

from wsn_agents.arrays import Bools, Ints
from wsn_agents.errors import InputError
from wsn_agents.files import limits
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.table import SourceTable, key
from wsn_agents.files.time.dates import DAY, SECOND
from wsn_agents.files.time.stamps import Stamps
from wsn_agents.files.time.step import find_step, gaps_within_series
from wsn_agents.files.time.zones import in_zone
from wsn_agents.text import plural

MAX_SLOTS_PER_ROW = 1000


@dataclass(frozen=True)
class Grid:
    slots: Ints  # by row; -1 where the row is left out
    times: np.ndarray  # by slot: datetime64, or numbers
    period: float | None


def pieces(count: int) -> list[slice]:
    """Runs of rows that are short enough for their arithmetic to stay in cache."""
    return [slice(start, start + 16_384) for start in range(0, count, 16_384)]


def make_grid(
    table: SourceTable, column: int, stamps: Stamps, series: Ints, width: int, format: ReadingsFormat
) -> Grid:
    """Give each row its nearest slot. `width` is the number of cells in a slot."""
    kept = ~_strays(table, stamps)
    ticks, series = (stamps.ticks, series) if kept.all() else (stamps.ticks[kept], series[kept])
    gaps = gaps_within_series(ticks, series)
    if format.step is not None:
        step: int | None = round(format.step * SECOND)
    elif key(table.names[column]) == "slot" and not (ticks % SECOND).any():
        step = SECOND
    else:
        step = find_step(ticks, gaps, stamps.dated)
    if step is None:
        return Grid(kept - 1, _labels(ticks[:1], stamps.dated), None)
    at_own_rate = bool(2 * np.count_nonzero(gaps > step * 3 // 4) >= len(gaps))
    origin, shifts = _phases(ticks, series, step, _midnight(ticks, stamps), at_own_rate)
    slots, moved, farthest = np.empty(len(ticks), np.int64), 0, 0
    for rows in pieces(len(ticks)):
        offsets = ticks[rows] - origin
        slots[rows] = (offsets - shifts.take(series[rows]) + step // 2) // step
        offsets -= slots[rows] * step
        moved, farthest = moved + int(np.count_nonzero(offsets)), max(farthest, int(np.abs(offsets).max()))
    first = int(slots.min())
    slots -= first
    count = int(slots.max()) + 1
    _check_size(table, stamps, kept, step, count, width)
    if format.step is None and (stamps.dated or step != SECOND):
        table.notes.append(f"The time stamps give a step of {spoken(step, stamps.dated)}.")
    if moved:
        table.notes.append(
            f"Moved {plural(moved, 'time stamp')} onto the grid, by at most "
            f"{spoken(farthest, stamps.dated)}. For another grid, use {option('step')}."
        )
    if len(slots) < len(kept):
        slots = np.where(kept, slots[kept.cumsum() - 1], -1)
    times = _labels(origin + step * np.arange(first, first + count), stamps.dated)
    return Grid(slots, times, step / SECOND * stamps.seconds if stamps.seconds else None)


def spoken(ticks: int, dated: bool = True) -> str:
    for unit, size in (("d", DAY), ("h", 3600 * SECOND), ("min", 60 * SECOND)):
        if dated and ticks % size == 0:
            return f"{ticks // size} {unit}"
    return f"{ticks / SECOND:g}{' s' if dated else ''}"


def _labels(ticks: Ints, dated: bool) -> np.ndarray:
    if dated:
        return ticks.view("M8[us]")
    return ticks / SECOND if (ticks % SECOND).any() else ticks // SECOND


def _shown(tick: int, dated: bool) -> str:
    return str(np.datetime64(int(tick), "us").astype("M8[s]")) if dated else f"{tick / SECOND:.12g}"


def _strays(table: SourceTable, stamps: Stamps) -> Bools:
    """A few rows that lie years from all the others, as after a clock's reset."""
    ticks = stamps.ticks
    stray = np.zeros(len(ticks), bool)
    if not stamps.dated or len(ticks) < 4 or np.ptp(ticks) < 365 * DAY:
        return stray
    ordered, few = np.sort(ticks), max(1, len(ticks) // 20)
    if ordered[few] == ordered[-1 - few]:
        return stray
    # The gap must dwarf the recording, or a second campaign would be taken for an error.
    breaks = np.flatnonzero(np.diff(ordered) > max(5 * (ordered[-1 - few] - ordered[few]), 365 * DAY))
    before, after = breaks[breaks < few], breaks[breaks >= len(ticks) - 1 - few]
    stray = (ticks < ordered[before.max(initial=-1) + 1]) | (
        ticks > ordered[after.min(initial=len(ticks) - 1)]
    )
    if stray.any():
        row = int(stray.argmax())
        table.notes.append(
            f"Left out {plural(int(stray.sum()), 'row')} stamped over a year away from all the rest "
            f"(first at {table.place(row)}: {_shown(ticks[row], True)})."
        )
    return stray


def _midnight(ticks: Ints, stamps: Stamps) -> int:
    """The start of the first day, on the recording's own clock."""
    first = ticks.min(keepdims=True)
    if not stamps.dated:
        return 0
    wall = first if stamps.zone is None else in_zone(first.view("M8[us]"), stamps.zone).tz_localize(None).asi8
    return int(first[0] - wall[0] % DAY)


def _phases(ticks: Ints, series: Ints, step: int, midnight: int, at_own_rate: bool) -> tuple[int, Ints]:
    """A time on the grid, and each series' steady offset from the grid.

    A sensor that reports half-way between slots would fall now on one side and now on the other. So its
    offset, a circular mean, is taken out before rounding.
    """
    phases = (ticks[:: len(ticks) // 10_000 + 1] - midnight) % step
    usual = int(np.quantile(phases, 0.5, method="lower"))
    on_usual = np.mean(phases == usual)
    origin = midnight + (usual if on_usual == 1 or (at_own_rate and on_usual > 0.5) else 0)
    count = int(series.max()) + 1
    if not at_own_rate:
        return origin, np.zeros(count, np.int64)
    sums, rows_of = np.zeros(count, np.complex128), np.zeros(count, np.int64)
    for rows in pieces(len(ticks)) if count < 10_000 else [slice(None)]:
        offsets, own = ticks[rows] - origin, series[rows].astype(np.intp)
        angles = (offsets - offsets // step * step).astype(np.float32) * np.float32(2 * np.pi / step)
        sums += np.bincount(own, np.cos(angles), count) + 1j * np.bincount(own, np.sin(angles), count)
        rows_of += np.bincount(own, minlength=count)
    # Sensors that report together must not be parted by the half-way line either.
    turn = np.angle(sums.sum()) if abs(sums.sum()) > 0.5 * len(ticks) else 0.0
    turns = np.where(np.abs(sums) > 0.5 * rows_of, turn + np.angle(sums * np.exp(-1j * turn)), 0)
    return origin, (turns * step / (2 * np.pi)).astype(np.int64)


def _check_size(table: SourceTable, stamps: Stamps, kept: Bools, step: int, count: int, width: int) -> None:
    too_sparse = count > MAX_SLOTS_PER_ROW * max(len(kept), 100)
    if not too_sparse and count * width <= limits.MAX_CELLS:
        return
    rows = np.flatnonzero(kept)[np.argsort(stamps.ticks[kept])]
    widest = int(np.diff(stamps.ticks[rows], append=stamps.ticks[rows[-1]]).argmax())
    ends = [f"{_shown(stamps.ticks[row], stamps.dated)} ({table.place(row)})" for row in rows[widest:][:2]]
    remedy = (
        f"The longest gap is from {' to '.join(ends)}. Correct a wrong stamp, split the file, or give a "
        f"longer step with {option('step')}."
    )
    span = f"{table.source}, at {count:,} slots of {spoken(step, stamps.dated)},"
    limits.check_cells(span, count * width, remedy)
    raise InputError(f"{span} has only {plural(len(kept), 'row')} to fill them. {remedy}")
