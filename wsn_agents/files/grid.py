"""Readings onto a regular grid of slots, with an account of all that was moved, merged or left out."""

from dataclasses import dataclass

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.errors import InputError
from wsn_agents.files import limits
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.stamps import DAY, SECOND, Stamps
from wsn_agents.files.step import find_step, gaps_within_series
from wsn_agents.files.table import Table, counted, key
from wsn_agents.files.zones import could_repeat, in_zone

MAX_SLOTS_PER_ROW = 1000


@dataclass(frozen=True)
class Grid:
    slots: Ints  # by row; -1 where the row is left out
    times: np.ndarray  # by slot: datetime64, or numbers
    period: float | None


def make_grid(
    table: Table, column: int, stamps: Stamps, series: Ints, width: int, format: ReadingsFormat
) -> Grid:
    """Give each row its nearest slot. `width` is the number of cells in a slot."""
    kept = ~_strays(table, stamps)
    ticks, series = stamps.ticks[kept], series[kept]
    gaps = gaps_within_series(ticks, series)
    if format.step is not None:
        step: int | None = round(format.step * SECOND)
    elif key(table.names[column]) == "slot" and not (ticks % SECOND).any():
        step = SECOND
    else:
        step = find_step(ticks, gaps, stamps.dated)
    slots = np.full(len(kept), -1)
    if step is None:
        slots[kept] = 0
        return Grid(slots, _labels(ticks[:1], stamps.dated), None)
    at_own_rate = not len(gaps) or np.median(gaps) > 0.75 * step
    origin, own = _nearest_slots(ticks, series, step, _midnight(ticks, stamps), at_own_rate)
    slots[kept], count = own, int(own.max()) + 1
    _check_size(table, stamps, kept, step, count, width)
    moved = np.abs(ticks - origin - own * step)
    if format.step is None and (stamps.dated or step != SECOND):
        table.notes.append(f"The time stamps give a step of {spoken(step, stamps.dated)}.")
    if moved.any():
        table.notes.append(
            f"Moved {counted(np.count_nonzero(moved), 'time stamp')} onto the grid, by at most "
            f"{spoken(int(moved.max()), stamps.dated)}. For another grid, use {option('step')}."
        )
    times = _labels(origin + step * np.arange(count), stamps.dated)
    return Grid(slots, times, step / SECOND if stamps.dated else None)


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


def _strays(table: Table, stamps: Stamps) -> Bools:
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
            f"Left out {counted(int(stray.sum()), 'row')} stamped over a year away from all the rest "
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


def _nearest_slots(
    ticks: Ints, series: Ints, step: int, midnight: int, at_own_rate: bool
) -> tuple[int, Ints]:
    """The time of slot 0, and each row's slot."""
    phases = (ticks - midnight) % step
    usual = int(np.quantile(phases[:: len(phases) // 10_000 + 1], 0.5, method="lower"))
    on_usual = np.mean(phases == usual)
    origin = midnight + (usual if on_usual == 1 or (at_own_rate and on_usual > 0.5) else 0)
    offsets = ticks - origin
    if at_own_rate and on_usual < 1:
        # A sensor that reports half-way between slots would fall now on one side and now on the other.
        # So take out each sensor's own steady offset, its circular mean, before rounding.
        angles = (offsets % step * (2 * np.pi / step)).astype(np.float32)
        means = np.bincount(series, np.cos(angles)) + 1j * np.bincount(series, np.sin(angles))
        steady = np.abs(means) > 0.5 * np.bincount(series)
        turn = np.angle(means.sum()) if abs(means.sum()) > 0.5 * len(ticks) else 0.0
        shifts = np.where(steady, turn + np.angle(means * np.exp(-1j * turn)), 0) * step / (2 * np.pi)
        offsets = offsets - shifts.astype(np.int64)[series]
    slots = (offsets + step // 2) // step
    return origin + int(slots.min()) * step, slots - slots.min()


def _check_size(table: Table, stamps: Stamps, kept: Bools, step: int, count: int, width: int) -> None:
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
    raise InputError(f"{span} has only {counted(len(kept), 'row')} to fill them. {remedy}")


def place(cells: Floats, where: Ints, values: Floats) -> Ints:
    """Put values in `cells`, averaging those that share one. Returns the cells whose values differed."""
    cells[where] = values
    excess = values - cells[where]  # zero for exact repeats, which so keep their bits
    differs = excess != 0
    if not differs.any():
        return where[differs]
    mixed, codes = np.unique(where[differs], return_inverse=True)
    cells[mixed] += np.bincount(codes, excess[differs]) / np.bincount(where)[mixed]
    return mixed


def check_clock_change(table: Table, grid: Grid, mixed: Ints, filled: Ints) -> None:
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
