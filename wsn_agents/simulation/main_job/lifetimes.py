"""What a run's ledger means for its batteries."""

from typing import Any

import numpy as np
import xarray as xr

from wsn_agents.arrays import Floats
from wsn_agents.energy.ledger import CAUSES
from wsn_agents.scenario import Scenario
from wsn_agents.simulation.main_job.recording import Recording
from wsn_agents.simulation.main_job.records import BlockResult
from wsn_agents.simulation.main_job.supplies import Supplies


def battery_days(
    scenario: Scenario, recording: Recording, blocks: list[BlockResult], energy: Floats
) -> Floats:
    """By sensor: when its battery ran out, or would at the power that it drew while it was up.

    Infinite on mains or enough harvest, and NaN for one that ends the run dead of another cause.
    """
    period, supplies = recording.period, Supplies.of(recording.network, scenario.energy)
    up_s = period * sum(block.slots_up for block in blocks)
    projected = supplies.life_days(energy.sum(axis=1) / np.where(up_s > 0, up_s, np.nan))
    drained = _drained_slots(scenario, blocks) * period / 86_400
    return np.where(np.isnan(drained) & blocks[-1].alive, projected, drained)


def energy_facts(scenario: Scenario, blocks: list[BlockResult], data: xr.Dataset) -> dict[str, Any]:
    energy, days = data["energy"].values, data["battery_days"].values
    by_cause = dict(zip(CAUSES, energy.sum(axis=0).tolist(), strict=True))
    first_death = np.fmin.reduce(_drained_slots(scenario, blocks))
    facts = {
        "energy_j": by_cause,
        "awake_j": sum(joules for cause, joules in by_cause.items() if cause != "sleep"),
        "total_j": sum(by_cause.values()),
        "battery_days": {"shortest": None, "median": None},
        "shortest_lived": None,
        "shortest_lived_j": None,
        "first_battery_death_slot": None if np.isnan(first_death) else int(first_death),
    }
    if np.isnan(days).all():
        return facts
    first = np.nanargmin(days)
    return facts | {
        "battery_days": {"shortest": float(days[first]), "median": float(np.nanmedian(days))},
        "shortest_lived": str(data["node"].values[first]),
        "shortest_lived_j": dict(zip(CAUSES, energy[first].tolist(), strict=True)),
    }


def _drained_slots(scenario: Scenario, blocks: list[BlockResult]) -> Floats:
    """By sensor, the slot in which its battery ran out, or NaN."""
    length = scenario.sampling.block
    return np.fmin.reduce(
        [at * length + block.sensed.drained_at * len(block.truth) for at, block in enumerate(blocks)]
    )
