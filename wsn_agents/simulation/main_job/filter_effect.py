"""What the filter did: to the samples, and to the reconstruction.

Both need added noise. Without it the truth is the recording, and any change would count as a loss.
"""

from typing import Any

import numpy as np
import xarray as xr

from wsn_agents.metrics import field_errors
from wsn_agents.scenario import Scenario
from wsn_agents.sensing.kinds import unwrapped
from wsn_agents.simulation.main_job.delivery import precision_of
from wsn_agents.simulation.main_job.filtering import stated_sigma
from wsn_agents.simulation.main_job.recording import Recording
from wsn_agents.simulation.main_job.records import BlockResult
from wsn_agents.simulation.main_job.scores import keep_possible, method_score
from wsn_agents.simulation.main_job.steps import Steps


def filter_facts(
    scenario: Scenario,
    recording: Recording,
    steps: Steps,
    blocks: list[BlockResult],
    data: xr.Dataset,
    scores: dict[str, dict[str, Any]],
) -> dict[str, Any]:
    truth, effect = data["truth"].where(data["scored"]).values, {}
    gain: dict[str, float | None] = dict.fromkeys(recording.types)
    stages = {
        stage: unwrapped(data[stage].values, truth, recording.kinds) for stage in ("measured", "filtered")
    }
    errors = {}
    for at, name in enumerate(recording.types):
        if recording.noise is not None and recording.noise[at] > 0 and data["measured"][..., at].count():
            errors[name] = {
                stage: field_errors(truth[..., at], values[..., at]) for stage, values in stages.items()
            }
            before, after = (errors[name][stage]["d1"] for stage in ("measured", "filtered"))
            gain[name] = float(20 * np.log10(before / after)) if before > 0 and after > 0 else None
    parts = [block.without_filter for block in blocks if block.without_filter is not None]
    if parts and steps.judge is not None:
        values = np.concatenate(parts)
        keep_possible(values, data["received"].values, recording, precision_of(scenario, recording.types))
        if (without := method_score(truth, values, recording)["snr_db"]) is not None:
            effect[steps.judge] = scores[steps.judge]["snr_db"] - without
    sigma = np.mean([block.sensed.sigma for block in blocks], axis=0)
    return {
        "sigma": dict(zip(recording.types, sigma.tolist(), strict=True)),
        "sigma_estimated": bool(np.isnan(stated_sigma(scenario, recording)).any()),
        "gain_db": gain,
        "reconstruction_gain_db": effect,
        "field_errors": errors,
        "gossiped_blocks": sum(block.sensed.gossiped for block in blocks),
        "unfiltered_blocks": sum(block.sensed.unfiltered for block in blocks),
    }
