"""What a result says about its gossip."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.gossip.state import DROP_CAUSES
from wsn_agents.simulation.outcome import TRACE
from wsn_agents.simulation.plan import Plan


def gossip_facts(
    plan: Plan, trace: Floats, verdicts: Sequence[str], error: float, drops: Any
) -> dict[str, Any]:
    verdict = next((verdict for verdict in verdicts if verdict != "converged"), "converged")
    totals = dict(zip(TRACE, trace[-1].tolist(), strict=True))
    settings, exchanged = plan.settings, plan.settings.scope == "neighbourhood"
    name = settings.protocol if plan.scenario.has_built_in_protocol() else type(plan.protocol).__name__
    return {
        "protocol": "one exchange" if exchanged else name,
        "global_knowledge": None if exchanged else plan.protocol.global_knowledge(),
        "scope": settings.scope,
        "stop": settings.stop,
        "tolerance": plan.tolerance,
        "converged": verdict == "converged",
        "verdict": verdict,
        "false_stop": "false_stop" in verdicts,
        "biased": "biased" in verdicts,
        "error": error,
        "rounds": int(totals["round"]),
        **{name: int(totals[name]) for name in ("messages", "transmissions", "bytes")},
        "gossip_j": totals["joules"],
        "dropped": dict(zip(DROP_CAUSES, map(int, drops), strict=True)),
    }


def trace_variables(trace: Floats) -> dict[str, Any]:
    """The trace as the variables of a dataset, with `round` as their coordinate."""
    whole = ("round", "transmissions", "messages", "bytes")
    return {
        name: ("round", column.astype(np.int64) if name in whole else column)
        for name, column in zip(TRACE, trace.T, strict=True)
    }
