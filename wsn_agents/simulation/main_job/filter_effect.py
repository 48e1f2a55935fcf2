"""What the filter did: to the samples, and to the reconstruction.

Both need added noise. Without it the truth is the recording, and any change would count as a loss.
"""

from typing import Any

import numpy as np
import xarray as xr

from wsn_agents.arrays import Floats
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
) -> dict[str, Any]:
    truth = data["truth"].where(data["scored"]).values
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
    effect = _effect(scenario, recording, blocks, truth) if steps.judge else None
    sigma = np.mean([block.sensed.sigma for block in blocks], axis=0)
    return {
        "sigma": dict(zip(recording.types, sigma.tolist(), strict=True)),
        "sigma_estimated": bool(np.isnan(stated_sigma(scenario, recording)).any()),
        "gain_db": gain,
        "reconstruction_gain_db": {} if effect is None else {steps.judge: effect},
        "field_errors": errors,
        "gossiped_blocks": sum(block.sensed.gossiped for block in blocks),
        "unfiltered_blocks": sum(block.sensed.unfiltered for block in blocks),
    }


def _effect(
    scenario: Scenario, recording: Recording, blocks: list[BlockResult], truth: Floats
) -> float | None:
    """The gain in SNR, over the blocks and sensors that were probed."""
    starts = range(0, len(truth), scenario.sampling.block)
    probed = [(start, block, block.probe) for start, block in zip(starts, blocks, strict=True) if block.probe]
    if not probed:
        return None
    sensors = probed[0][2].sensors
    truth = np.concatenate([truth[start : start + len(block.truth), sensors] for start, block, _ in probed])
    received = np.concatenate([block.sensed.received[:, sensors] for _, block, _ in probed])
    snr = []
    for stage in ("filtered", "unfiltered"):
        values = np.concatenate([getattr(probe, stage) for *_, probe in probed])
        keep_possible(values, received, recording, precision_of(scenario, recording.types))
        snr.append(method_score(truth, values, recording)["snr_db"])
    return None if None in snr else snr[0] - snr[1]
