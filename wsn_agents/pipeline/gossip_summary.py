"""What a result says about its gossip, as data and as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.engine.outcome import TRACE
from wsn_agents.engine.plan import Plan
from wsn_agents.engine.state import DROP_CAUSES
from wsn_agents.text import plural

_VERDICTS = {
    "converged": "reached",
    "false_stop": "NOT reached: the sensors stopped on a wrong value (a false stop)",
    "biased": "NOT reached: the sensors agree on a wrong value (biased)",
    "stalled": "NOT reached: the error stopped falling",
    "diverged": "NOT reached: the error grew without bound",
    "max_rounds": "NOT reached within gossip.max_rounds",
}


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


def gossip_lines(summary: dict[str, Any]) -> dict[str, str]:
    given = f", given {summary['global_knowledge']}" if summary["global_knowledge"] else ""
    error = "not finite" if summary["error"] is None else f"{summary['error']:.2g}"
    lines = {
        "Consensus": (
            f"{_VERDICTS[summary['verdict']]}; error {error} after {plural(summary['rounds'], 'round')}"
        ),
        "Protocol": (
            f"{summary['protocol']}{given}; {summary['scope']} scope, tolerance {summary['tolerance']:g}"
        ),
        "Gossip cost": f"{summary['transmissions']:,} transmissions, {summary['messages']:,} messages, "
        f"{summary['bytes']:,} bytes, {summary['gossip_j']:,.4g} J",
    }
    if dropped := [
        f"{count:,} by {cause.replace('_', ' ')}" for cause, count in summary["dropped"].items() if count
    ]:
        lines["Dropped"] = ", ".join(dropped)
    return lines


def network_line(summary: dict[str, Any]) -> str:
    where = plural(summary["actors"], "Ray actor") if summary["actors"] else "in process"
    lost = (
        f", after {plural(summary['recoveries'], 'restart')} for lost workers"
        if summary["recoveries"]
        else ""
    )
    dead = f" ({summary['alive']:,} alive at the end)" if summary["alive"] < summary["sensors"] else ""
    return f"{plural(summary['sensors'], 'sensor')}{dead}, {plural(summary['links'], 'link')}; {where}{lost}"
