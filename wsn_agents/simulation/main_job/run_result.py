"""Turns the finished blocks of a run into labelled arrays and a summary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from wsn_agents.arrays import Floats
from wsn_agents.collection.routing import NO_ROUTE
from wsn_agents.energy.ledger import CAUSES
from wsn_agents.sensing.faults import FLAG_ATTRIBUTES, fault_counts, fault_notes
from wsn_agents.sensing.kinds import intervals
from wsn_agents.simulation.agreement import end_to_end
from wsn_agents.simulation.gossip_summary import gossip_facts, trace_variables
from wsn_agents.simulation.job import digest
from wsn_agents.simulation.main_job.delivery import precision_of
from wsn_agents.simulation.main_job.filter_effect import filter_facts
from wsn_agents.simulation.main_job.lifetimes import battery_days, energy_facts
from wsn_agents.simulation.main_job.recording import Recording
from wsn_agents.simulation.main_job.records import FORWARDING_COUNTS, BlockResult
from wsn_agents.simulation.main_job.scores import keep_possible, method_score, scored_cells, typical_and_worst
from wsn_agents.simulation.main_job.steps import Steps
from wsn_agents.simulation.main_job.timing import reading_ages, timing_facts
from wsn_agents.simulation.plan import Plan
from wsn_agents.topology.dataset import network_dataset

_CELL = ("time", "node", "type")


def run_result(
    plan: Plan, recording: Recording, steps: Steps, blocks: list[BlockResult]
) -> tuple[dict[str, Any], xr.Dataset]:
    data = _dataset(plan, recording, steps, blocks)
    truth = data["truth"].where(data["scored"]).values
    rebuilt = zip(steps.methods, data["reconstruction"].values, strict=True)
    scores = {method: method_score(truth, values, recording) for method, values in rebuilt}
    by_sensor = np.reshape([found["rmse_by_sensor"] for found in scores.values()], (-1, *truth.shape[1:]))
    data["rmse"] = ("sink_method", "node", "type"), by_sensor
    return _summary(plan, recording, steps, blocks, data, scores), data


def _dataset(plan: Plan, recording: Recording, steps: Steps, blocks: list[BlockResult]) -> xr.Dataset:
    methods, last = list(steps.methods), blocks[-1].sensed

    def joined(pick: Callable[[BlockResult], Any]) -> Floats:
        return pick(blocks[0]) if len(blocks) == 1 else np.concatenate([pick(block) for block in blocks])

    truth = joined(lambda block: block.truth)
    reconstruction = np.empty((len(methods), *truth.shape))
    for at, method in enumerate(methods):
        np.concatenate([block.reconstructions[method].values for block in blocks], out=reconstruction[at])
    received = joined(lambda block: block.sensed.received)
    for values in reconstruction:
        keep_possible(values, received, recording, precision_of(plan.scenario, recording.types))
    energy = np.sum([block.sensed.joules for block in blocks], axis=0)
    variables = {
        "truth": (_CELL, truth),
        "measured": (_CELL, joined(lambda block: block.sensed.measured)),
        "filtered": (_CELL, joined(lambda block: block.sensed.filtered)),
        "gamma": (_CELL, joined(lambda block: block.sensed.gamma)),
        "received": (_CELL, received),
        "reconstruction": (("sink_method", *_CELL), reconstruction),
        "energy": (("node", "cause"), energy, {"units": "J"}),
        "battery_days": ("node", battery_days(plan.scenario, recording, blocks, energy)),
        "alive": ("node", blocks[-1].alive),
        "parent": ("node", last.parent),
        "hops": ("node", last.hops),
        "catchment": ("node", last.station),
        "schedule_start": ("node", last.schedule[0], {"units": "s"}),
        "schedule_end": ("node", last.schedule[1], {"units": "s"}),
    }
    if methods:
        faults = joined(lambda block: block.reconstructions[methods[0]].faults)
        variables["fault"] = (_CELL, faults, FLAG_ATTRIBUTES)
    variables["scored"] = (_CELL, scored_cells(truth, recording))
    for method, values in zip(methods, reconstruction, strict=True):
        if steps.methods[method].gives_sd or any(b.reconstructions[method].sd is not None for b in blocks):
            sd = joined(partial(_sd, method))
            lower, upper = intervals(values, sd, received, recording.kinds)
            for suffix, cells in {"sd": sd, "lower": lower, "upper": upper}.items():
                variables[f"{method}_{suffix}"] = (_CELL, cells)
    times = np.array(recording.times) if isinstance(recording.times, range) else recording.times
    labels = {
        "time": times,
        "type": list(recording.types),
        "sink_method": np.array(methods, str),
        "cause": list(CAUSES),
    }
    trace = trace_variables(end_to_end([block.sensed.trace for block in blocks]))
    return network_dataset(recording.network).assign_coords(labels).assign(variables | trace)


def _summary(
    plan: Plan,
    recording: Recording,
    steps: Steps,
    blocks: list[BlockResult],
    data: xr.Dataset,
    scores: dict[str, Any],
) -> dict[str, Any]:
    scenario, types, sensed = plan.scenario, recording.types, [block.sensed for block in blocks]
    faults = fault_counts(data["fault"].values, recording.network.ids, types) if "fault" in data else {}
    verdicts = [verdict for block in sensed for verdict in block.verdicts]
    error = max(float(block.trace[-1, 1]) for block in sensed)
    unrouted = np.logical_or.reduce([(block.sensed.parent == NO_ROUTE) & block.alive for block in blocks])
    return {
        "command": "run",
        "sensors": recording.network.size,
        "links": len(recording.network.indices) // 2,
        "alive": int(blocks[-1].alive.sum()),
        "clusters": int(recording.network.clusters.max()) + 1,
        "blocks": len(blocks),
        "slots": len(recording.times),
        "period_s": recording.period,
        "types": list(types),
        "kinds": dict(zip(types, map(str, recording.kinds), strict=True)),
        "units": {name: unit for name, unit in recording.units.items() if name in types},
        "faults": faults,
        "policy": steps.policy.name,
        "rho": scenario.sampling.rho,
        "sampled_share": sum(block.scheduled for block in sensed) / len(recording.times),
        **gossip_facts(
            plan,
            end_to_end([block.trace for block in sensed]),
            verdicts,
            error,
            sum(block.drops for block in sensed),
        ),
        "gossip_memory_bytes": max(block.gossip_memory_bytes for block in sensed),
        "ram_bytes": scenario.energy.ram_bytes,
        "filter": {
            "method": steps.filter.name,
            **filter_facts(scenario, recording, steps, blocks, data),
        },
        "forwarding": {
            **{count: sum(block.forwarding[count] for block in sensed) for count in FORWARDING_COUNTS},
            "samples_taken": int(data["measured"].count()),
            "samples_received": int(data["received"].count()),
            **timing_facts(scenario, recording.period, sensed),
        },
        "reading_age_s": reading_ages(recording.period, sensed),
        "coding": _coding_facts(plan, recording, data),
        "no_route": recording.network.ids[unrouted].tolist(),
        "snr_db": {method: found["snr_db"] for method, found in scores.items()},
        "snr_db_by_type": {method: found["snr_db_by_type"] for method, found in scores.items()},
        "rmse": {method: found["rmse_by_type"] for method, found in scores.items()},
        "rmse_by_sensor": {
            method: typical_and_worst(found["rmse_by_sensor"], recording) for method, found in scores.items()
        },
        "unscored_series": {method: found["unscored_series"] for method, found in scores.items()},
        "guessed_series": {method: found["guessed_series"] for method, found in scores.items()},
        "solvers_converged": {
            method: all(block.reconstructions[method].converged for block in blocks) for method in scores
        },
        **energy_facts(scenario, blocks, data),
        "events": [event for block in blocks for event in block.events],
        "digest": digest(*(block.digest for block in sensed)),
        "notes": [*recording.network.notes, *recording.notes, *fault_notes(faults)],
    }


def _coding_facts(plan: Plan, recording: Recording, data: xr.Dataset) -> dict[str, Any]:
    steps = precision_of(plan.scenario, recording.types).tolist()
    errors = np.fmax.reduce(np.abs(data["received"].values - data["filtered"].values), axis=(0, 1)).tolist()
    return {
        "bits_per_sample": plan.scenario.energy.bits_per_sample,
        "precision": {name: step or None for name, step in zip(recording.types, steps, strict=True)},
        "largest_error": {
            name: None if np.isnan(error) else error
            for name, error in zip(recording.types, errors, strict=True)
        },
    }


def _sd(method: str, block: BlockResult) -> Floats:
    sd = block.reconstructions[method].sd
    return np.full(block.truth.shape, np.nan) if sd is None else sd
