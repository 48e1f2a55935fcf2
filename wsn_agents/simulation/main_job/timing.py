"""Whether a block's traffic fits in a block, and how long readings take to reach the sink."""

from typing import Any

import numpy as np

from wsn_agents.scenario import Scenario
from wsn_agents.simulation.main_job.records import Sensed


def timing_facts(scenario: Scenario, period: float, blocks: list[Sensed]) -> dict[str, Any]:
    traffic_s = max(block.gossip_s + block.schedule_s for block in blocks)
    return {
        "schedule_s": max(block.schedule_s for block in blocks),
        "traffic_s": traffic_s,
        "schedule_fits": traffic_s <= scenario.sampling.block * period,
    }


def reading_ages(period: float, blocks: list[Sensed]) -> dict[str, float | None]:
    """Seconds from a reading to its arrival: the rest of its block, gossip, and the turns up to its own."""
    ages = []
    for block in blocks:
        slot, node, _ = np.nonzero(~np.isnan(block.received))
        # One whose route broke during the collection delivered some packets, and has no turn of its own.
        arrival_s = np.fmin(block.arrival_s, block.gossip_s + block.schedule_s)
        ages.append((len(block.received) - 1 - slot) * period + arrival_s[node])
    every = np.concatenate(ages)
    if not len(every):
        return {"mean": None, "oldest": None}
    return {"mean": float(every.mean()), "oldest": float(every.max())}
