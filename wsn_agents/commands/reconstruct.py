"""`wsn reconstruct`: fill the gaps in a recording, and say how far to trust the result."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from wsn_agents.arrays import Bools, Floats
from wsn_agents.commands.expected_error import ExpectedError, expected_error
from wsn_agents.commands.file_to_file import GivenReadings, described, figure, open_recording
from wsn_agents.errors import InputError
from wsn_agents.files.readings import ReadingsSource, write_readings
from wsn_agents.files.results import Result
from wsn_agents.files.tables.sources import Source
from wsn_agents.sink.block import Block
from wsn_agents.sink.linear import interpolate
from wsn_agents.sink.methods import METHODS
from wsn_agents.sink.tiles import solve_tiled
from wsn_agents.text import listing, plural


def reconstruct(
    readings: ReadingsSource,
    nodes: Source | None = None,
    *,
    method: str = "smoother",
    out: str | Path | None = None,
    force: bool = False,
    seed: int = 0,
    types: Sequence[str] | None = None,
    sd_out: str | Path | None = None,
    **format_options: Any,
) -> Result:
    """Fill every gap, and leave the given readings as they are.

    The result has `reconstruction`, `readings` and, if the method gives it, `sd`, by (time, node, type);
    and `from_positions` by (node, type), which marks the series that had no sample at all.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed is {seed!r}. Give a whole number, 0 or more.")
    if sd_out is not None and method != "smoother":
        raise InputError(f"{method} gives no standard deviations. Use smoother, or leave out --sd-out.")
    recording = open_recording(readings, nodes, types, [out, sd_out], force, format_options)
    given, samples = recording.values, recording.values.values
    block = Block(samples, recording.positions, recording.period, seed=seed)
    solved = solve_tiled(method, block)
    silent = np.isnan(samples).all(axis=0)
    # Without positions, nothing ties a series that has no sample to the others.
    empty = silent if recording.positions is None else silent & np.isnan(solved.values).any(axis=0)
    values = np.where(np.isnan(samples), np.where(empty, np.nan, solved.values), samples)
    data = xr.Dataset({"reconstruction": given.copy(data=values), "readings": given})
    data["from_positions"] = ("node", "type"), silent & ~empty
    if solved.sd is not None:
        data["sd"] = given.copy(data=np.where(np.isnan(samples), np.where(empty, np.nan, solved.sd), 0.0))

    def rebuild(fewer: Floats) -> Floats:
        return solve_tiled(method, replace(block, samples=fewer)).values

    error = expected_error(samples, [rebuild, interpolate], seed)
    summary = recording.summary("reconstruct", method, out) | {
        "converged": bool(solved.converged),
        "filled": int(np.count_nonzero(np.isnan(samples) & ~empty)),
        "expected_rmse": _by_type(recording, error.rmse[0]),
        "linear_rmse": _by_type(recording, error.rmse[1]),
        "held_out": dict(zip(recording.types, error.held_out.tolist(), strict=True)),
        "empty": _series(recording, empty),
        "from_positions": _series(recording, silent & ~empty),
    }
    summary["notes"] = [*recording.notes, *_cautions(summary, error, np.isnan(samples) & ~silent)]
    if out is not None:
        write_readings(data["reconstruction"], out, force)
    if sd_out is not None:
        write_readings(data["sd"], sd_out, force)
    return Result(summary, data)


def _by_type(recording: GivenReadings, figures: Floats) -> dict[str, float | None]:
    return {name: None if np.isnan(x) else float(x) for name, x in zip(recording.types, figures, strict=True)}


def _series(recording: GivenReadings, marked: Bools) -> dict[str, list[str]]:
    """By type, the nodes whose series is marked."""
    ids = recording.values["node"].values
    return {name: ids[own].tolist() for name, own in zip(recording.types, marked.T, strict=True) if own.any()}


def _cautions(summary: dict[str, Any], error: ExpectedError, gaps: Bools) -> list[str]:
    notes = [
        f"{name} has no sample at node {listing(ids)}, and stays empty."
        for name, ids in summary["empty"].items()
    ]
    for name, ids in summary["from_positions"].items():
        notes.append(
            f"{name} has no sample at node {listing(ids)}. It is estimated from nearby nodes, and the "
            "expected error does not cover it."
        )
    for k, name in enumerate(summary["types"]):
        if not gaps[:, :, k].any():
            continue
        if error.held_out[k] < 30:
            held = plural(error.held_out[k], "sample")
            notes.append(f"Only {held} of {name} could be held out: too few to trust the expected error.")
        elif error.untested[k] > 0.05:
            notes.append(
                f"{error.untested[k]:.0%} of the gaps in {name} are longer than any that could be tested, "
                "so the true error is likely above the expected one."
            )
    return notes


def describe(summary: dict[str, Any]) -> str:
    headline = f"Filled {plural(summary['filled'], 'gap')} with {summary['method']}."
    if not summary["converged"]:
        headline += " The solver did NOT converge, so treat them with care."
    rows = [["type", "expected RMSE", "with linear interpolation", "samples held out"]]
    for name in summary["types"]:
        errors = (figure(summary[whose][name]) for whose in ("expected_rmse", "linear_rmse"))
        rows.append([name, *errors, f"{summary['held_out'][name]:,}"])
    return described(summary, headline, rows if any(summary["held_out"].values()) else [])
