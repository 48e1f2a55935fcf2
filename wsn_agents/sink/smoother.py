"""The `smoother` method: a multivariate state-space model, learned from the samples alone.

This file takes readings to standard units and back, and deals with the series that the model cannot
hold. The model is in `state_space.learning`, and inference in `state_space.kalman`.
"""

from dataclasses import dataclass

import numpy as np

from wsn_agents.arrays import Bools, Floats
from wsn_agents.sink.block import Block, Reconstruction
from wsn_agents.sink.state_space import daily, kalman, kriging, learning, units

SATURATED = 3  # this many samples at a type's very highest or lowest value make that a limit
TOLERANCE = 1e-4  # on the residual, in standard deviations of a series


@dataclass(frozen=True)
class _Standard:
    """One type's modelled series, and the way back to the user's units."""

    kind: int
    series: learning.Series
    centre: Floats
    scale: Floats


def reconstruct(block: Block) -> Reconstruction:
    """Every cell's mean and standard deviation, given the samples.

    `converged` says that the result solves the learned model's equations to within `TOLERANCE`.
    """
    slots, _, types = block.samples.shape
    present = np.count_nonzero(~np.isnan(block.samples), axis=0) > 0
    samples = np.asarray(block.samples, float)
    if block.earlier is not None:
        samples = np.concatenate([np.where(present, block.earlier, np.nan), samples])
    noise = np.zeros(types) if block.noise is None else np.broadcast_to(block.noise, types)

    values, sd = np.full((2, *samples.shape), np.nan)
    modelled = []
    for kind in np.flatnonzero(present.any(axis=0)):
        nodes = np.flatnonzero(present[:, kind])
        columns = samples[:, nodes, kind]
        centre, scale, stuck = units.summarise(columns)
        values[:, nodes, kind] = centre
        sd[:, nodes, kind] = scale / np.sqrt((~np.isnan(columns)).sum(axis=0))
        if not stuck.all():
            centre, scale = centre[~stuck], scale[~stuck]
            standard = (columns[:, ~stuck] - centre) / scale
            series = learning.Series(standard, nodes[~stuck], (noise[kind] / scale) ** 2)
            modelled.append(_Standard(int(kind), series, centre, scale))

    residuals = [0.0]
    day = daily.slots_per_day(block.period, len(samples))
    fits = learning.learn([each.series for each in modelled], day, block.positions) if modelled else []
    for each, fit in zip(modelled, fits, strict=True):
        mean, spread, residual = _infer(fit, each.series)
        limits = _limits(samples[..., each.kind])
        values[:, each.series.nodes, each.kind] = np.clip(each.centre + each.scale * mean, *limits)
        sd[:, each.series.nodes, each.kind] = each.scale * spread
        residuals.append(residual)

    exact = ~np.isnan(samples) & (noise == 0)
    values, sd = np.where(exact, samples, values)[-slots:], np.where(exact, 0, sd)[-slots:]
    if block.positions is not None:
        _fill_from_neighbours(values, sd, present, block.positions)
    residual = float(np.max(residuals))
    return Reconstruction(values, residual <= TOLERANCE, sd, {"residual": residual})


def _infer(fit: learning.Fit, series: learning.Series) -> tuple[Floats, Floats, float]:
    """The mean, the standard deviation, and the largest residual of sample = mean + noise."""
    posterior = kalman.smooth(fit.model, series.samples - fit.cycle, variance=True)
    mean = fit.cycle + kalman.mean(fit.model, posterior)
    white, seen = fit.model.own[:, -1], ~np.isnan(series.samples)
    residual = np.abs(series.samples - mean - white * posterior.pulls[:, -1])[seen].max()
    # White variation beyond the known noise is part of the signal, and a sample reveals its share.
    signal = white - series.noise
    revealed = np.where(seen, signal / white, 0)
    mean += signal * posterior.pulls[:, -1]
    variance = (1 - revealed) ** 2 * posterior.variance.clip(0) + (1 - revealed) * signal
    return mean, fit.widening * np.sqrt(variance), float(residual)


def _limits(samples: Floats) -> tuple[float, float]:
    """Where a type saturates, as light does in the dark and in the sun, and humidity at 100%."""
    low, high = float(np.nanmin(samples)), float(np.nanmax(samples))
    return (
        low if (samples == low).sum() >= SATURATED else -np.inf,
        high if (samples == high).sum() >= SATURATED else np.inf,
    )


def _fill_from_neighbours(values: Floats, sd: Floats, present: Bools, positions: Floats) -> None:
    located = np.isfinite(positions).all(axis=1)
    for kind, has in enumerate(present.T):
        known, wanted = has & located, ~has & located
        if wanted.any() and known.sum() >= kriging.MIN_NODES:
            around = values[:, known, kind]
            guess, sd[:, wanted, kind] = kriging.krige(
                around, sd[:, known, kind], positions[known], positions[wanted]
            )
            values[:, wanted, kind] = guess.clip(around.min(), around.max())
