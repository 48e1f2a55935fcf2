"""From a method's estimates to its scores."""

from typing import Any

import numpy as np

from wsn_agents.arrays import Bools, Floats
from wsn_agents.metrics import score
from wsn_agents.sensing.faults import SOUND, STUCK, find_faults
from wsn_agents.sensing.kinds import unwrapped
from wsn_agents.sensing.means import known_mean
from wsn_agents.simulation.main_job.recording import Recording
from wsn_agents.sink.last_resort import with_guesses


def keep_possible(values: Floats, received: Floats, recording: Recording, precision: Floats) -> None:
    """Mend what no single block shows: a counter's fall between blocks, added noise, and rounding."""
    for at, kind in enumerate(recording.kinds):
        own, samples = values[..., at], received[..., at]
        noisy = recording.noise is not None and recording.noise[at] > 0
        if noisy or precision[at] or kind.shape == "cumulative":
            possible = kind.nearest_possible(own, samples)
            rounded = np.abs(possible - own) <= precision[at] / 2
            np.copyto(own, possible, where=noisy | rounded | np.isnan(samples))


def scored_cells(truth: Floats, recording: Recording) -> Bools:
    """A recording's own wild readings are no truth to measure a method against."""
    if recording.values is None:
        return ~np.isnan(truth)
    return ~np.isnan(truth) & np.isin(find_faults(truth, recording.kinds), (SOUND, STUCK))


def method_score(truth: Floats, values: Floats, recording: Recording) -> dict[str, Any]:
    guessed = with_guesses(values, recording.kinds)
    lost = np.isnan(values) & ~np.isnan(guessed) & ~np.isnan(truth)
    estimate = unwrapped(guessed, truth, recording.kinds)
    return score(truth, estimate, recording.types) | {
        "guessed_series": int(lost.any(axis=0).sum()),
        "rmse_by_sensor": np.sqrt(known_mean((estimate - truth) ** 2, axis=0)[0]),
    }


def typical_and_worst(rmse: Floats, recording: Recording) -> dict[str, Any]:
    """By type that was scored, from a (node, type) array."""
    return {
        name: {
            "typical": float(np.nanmedian(errors)),
            "worst": float(np.nanmax(errors)),
            "worst_sensor": str(recording.network.ids[np.nanargmax(errors)]),
        }
        for name, errors in zip(recording.types, rmse.T, strict=True)
        if not np.isnan(errors).all()
    }
