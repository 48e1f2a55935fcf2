"""What `run` and `consensus` share: the destination, checkpoints, and the start of the shards."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from wsn_agents.engine.runtime.base import Runtime
from wsn_agents.progress import Progress
from wsn_agents.simulation.launch import equip, open_runtime
from wsn_agents.simulation.plan import Plan
from wsn_agents.simulation.saving.checkpoints import Checkpoints
from wsn_agents.simulation.saving.destination import Destination

T = TypeVar("T")


@dataclass
class Job:
    plan: Plan
    runtime: Runtime
    checkpoints: Checkpoints
    progress: Progress


def call_by_slot(job: Job, method: str, arguments: Any) -> tuple[Any, ...]:
    """Call the shards, and join each of the (time, sensor, ...) arrays that they return."""
    parts = zip(*job.runtime.call(method, arguments), strict=True)
    return tuple(job.runtime.gather(part, axis=1) for part in parts)


def digest(*parts: Any) -> str:
    """A hash of arrays and text, in which every NaN counts the same, and so do both zeros."""
    hashed = hashlib.sha256()
    for part in parts:
        array = np.frombuffer(part.encode(), np.uint8) if isinstance(part, str) else np.asarray(part)
        if array.dtype.kind == "f":
            array = np.where(np.isnan(array), np.nan, array + 0.0)
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def carry_out(
    work: Callable[[Job], T],
    plan: Plan,
    destination: Destination,
    progress: Progress,
    *,
    columns: int,
    other_bytes: int,
) -> tuple[T, dict[str, Any]]:
    """Do `work` on fresh shards, until no worker is lost. Also returns the summary's facts about the engine.

    Sessions have up to `columns` columns, or none.
    """
    with destination.checkpoints(plan.scenario.engine.checkpoint_seconds) as checkpoints:
        progress.stage("Starting")
        with open_runtime(plan, columns, other_bytes, with_sink=plan.blockwise) as runtime:

            def attempt() -> tuple[T, float]:
                if columns:
                    progress.stage("Starting the sensors")
                    equip(plan, runtime)
                began = time.perf_counter()
                return work(Job(plan, runtime, checkpoints, progress)), time.perf_counter() - began

            done, seconds = runtime.recovering(attempt)
    return done, engine_facts(plan, runtime, seconds)


def engine_facts(plan: Plan, runtime: Runtime, seconds: float) -> dict[str, Any]:
    facts = {"engine": plan.scenario.engine.kind, "shards": len(runtime.places), "actors": runtime.actors}
    return facts | {"recoveries": runtime.recoveries, "simulation_seconds": seconds}
