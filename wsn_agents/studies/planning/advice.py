"""Turns a finished search into a summary, labelled arrays and text."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from wsn_agents.arrays import Floats
from wsn_agents.own_code.part import written
from wsn_agents.report.run_text import duration
from wsn_agents.scenario import merged
from wsn_agents.sensing.sampling import DAY
from wsn_agents.studies.planning.goal import CONFIDENCE, MAX_UNANSWERED, OUTLYING, Goal
from wsn_agents.studies.planning.pilot import Pilot
from wsn_agents.studies.planning.search import Candidate, Search
from wsn_agents.text import aligned, labelled, plural, some

_COLUMNS = ("policy", "rho", "filter", "method", "meets", "confirmed", "awake_j_a_day", "total_j_a_day")


def plan_summary(
    search: Search, found: Sequence[Candidate], without: tuple[Goal, Candidate] | None
) -> dict[str, Any]:
    """`without` is the goal that leaves out the outlying nodes, and its best candidate."""
    pilot, goal = search.pilot, search.goal
    choice, *runners_up = (_facts(pilot, goal, each) for each in found)
    summary = {
        "command": "plan",
        "sensors": pilot.recording.network.size,
        "slots": pilot.slots,
        "period_s": pilot.recording.period,
        "block": pilot.block,
        "types": list(pilot.types),
        "target": _by_type(pilot, goal, goal.targets),
        "battery_days_target": goal.battery_days,
        "delay_s_target": goal.delay_s,
        "converged": choice["meets"],
        "stretches": len(found[0].trials[0].stretches),
        "faulty": pilot.recording.network.ids[~goal.nodes].tolist(),
        "choice": choice,
        "runners_up": runners_up,
        "without_outliers": None,
        "methods_tried": list(search.methods),
        "runs": len(pilot.trials),
        "notes": [*pilot.recording.network.notes, *pilot.recording.notes, *_notes(search, found[0])],
    }
    if without is not None:
        outliers = pilot.recording.network.ids[goal.nodes & ~without[0].nodes].tolist()
        summary["without_outliers"] = {"outliers": outliers, **_facts(pilot, *without)}
    return summary


def _by_type(pilot: Pilot, goal: Goal, figures: Floats) -> dict[str, float]:
    names = (
        pilot.types[at] + ", worst sensor" * bool(worst)
        for at, worst in zip(goal.types, goal.worst, strict=True)
    )
    return dict(zip(names, map(float, figures), strict=True))


def _facts(pilot: Pilot, goal: Goal, candidate: Candidate) -> dict[str, Any]:
    setting, trials = candidate.setting, candidate.trials
    runs, errors = [trial.summary for trial in trials], np.nan_to_num([goal.rmse(trial) for trial in trials])
    sensor_days = runs[0]["sensors"] * runs[0]["slots"] * runs[0]["period_s"] / DAY
    keys = pilot.keys(setting) | {"seed": (*candidate.seeds, pilot.scenario.seed)[0]}
    missed = goal.missed(trials)
    facts = {
        "policy": setting.policy,
        "rho": pilot.rho(setting.samples),
        "samples_a_block": setting.samples,
        "filter": setting.filter,
        "method": setting.method,
        "precision": pilot.scenario.sampling.precision,
        "transmit_dbm": pilot.scenario.radio.transmit_dbm,
        "delay_s": max(run["reading_age_s"]["oldest"] or 0.0 for run in runs),
        "meets": candidate.meets and not missed,
        "missed": ["rmse"] * (not candidate.meets) + missed,
        "confirmed": candidate.meets and not missed and bool(candidate.seeds),
        "seeds": list(candidate.seeds),
        "unanswered": max(map(goal.unanswered, trials)),
        "solver_converged": all(all(run["solvers_converged"].values()) for run in runs),
        "awake_j_a_day": float(np.mean([run["awake_j"] for run in runs]) / sensor_days),
        "total_j_a_day": float(np.mean([run["total_j"] for run in runs]) / sensor_days),
        "battery_days": {
            which: float(np.array([run["battery_days"][which] for run in runs], float).mean())
            for which in ("shortest", "median")
        },
        "set": list(_assignments(merged(pilot.document, keys))),
    }
    if candidate.seeds:
        spread = {
            "rmse": errors.mean(axis=0),
            "rmse_low": errors.min(axis=0),
            "rmse_high": errors.max(axis=0),
        }
        spread["rmse_bound"] = goal.bound(trials)
        facts |= {name: _by_type(pilot, goal, figures) for name, figures in spread.items()}
    return facts


def _assignments(document: Mapping[str, Any]) -> Iterator[str]:
    """A scenario as `--set` values. Other objects than named methods have no such form, and are left out."""
    for name, table in document.items():
        pairs = table.items() if isinstance(table, dict) else [("", table)]
        for key, value in pairs:
            if f"{name}.{key}" in ("sampling.policy", "filter.method", "sink.methods"):
                value = written(value)
            if isinstance(value, str | int | float | list | tuple | dict):
                yield f"{name}{'.' if key else ''}{key}={_toml(value, bare=True)}"


def _toml(value: Any, bare: bool = False) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    # A bare word is a string, unless TOML has another meaning for it.
    if bare and isinstance(value, str) and re.fullmatch(r"(?!(true|false|inf|nan)$)[A-Za-z/][\w./-]*", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _notes(search: Search, choice: Candidate) -> Iterator[str]:
    pilot, run = search.pilot, choice.trials[0].summary
    if not pilot.knows_neighbours:
        yield "energy assumes that every sensor is one hop from the sink; a node file adds relaying"
    if "method" not in pilot.scenario.filter.model_fields_set:
        if not pilot.is_noisy:
            yield (
                "no filter was tried: the pilot counts as the truth, so one can pay only if data.noise says "
                "that the deployed sensors are noisier"
            )
        elif not pilot.knows_neighbours:
            yield "no filter was tried, because without a node file no sensor has neighbours"
    if run["no_route"]:
        yield f"no route to the sink from {some(run['no_route'])}; raise topology.range or move topology.sink"
    if unanswered := max(map(search.goal.unanswered, choice.trials)):
        yield f"up to {unanswered:.2%} of the readings are in series that sent no sample, and were guessed"
    if pilot.scenario.data.path is None:
        yield "the pilot came from Python, so to repeat the plan give it again, as data.readings or data.path"
    if not run["forwarding"]["schedule_fits"]:
        yield "a block's traffic takes longer than a block lasts; raise sampling.period"
    if choice.meets and choice.setting.samples == pilot.block:
        yield "every slot must be sampled, and the pilot cannot show what happens between its slots"
    if choice.meets and choice.setting.samples == 1:
        yield "one sample a block is enough; a longer pilot or sampling.block may allow a lower rate"
    if len(choice.trials[0].stretches) == 1:
        yield "the pilot is too short to show how the error varies in time, so the bound covers only seeds"
    if pilot.slots * pilot.recording.period < DAY:
        yield "the pilot is shorter than a day, so it may not show how much the readings can change"


def candidates_dataset(summary: dict[str, Any]) -> xr.Dataset:
    """The choice and the runners-up. An RMSE is NaN where it was not checked on the whole pilot."""
    rows, types = [summary["choice"], *summary["runners_up"]], list(summary["target"])
    variables: dict[str, Any] = {name: ("candidate", [row[name] for row in rows]) for name in _COLUMNS}
    variables["battery_days"] = "candidate", [row["battery_days"]["shortest"] for row in rows]
    variables["target"] = "type", list(summary["target"].values())
    for name in ("rmse", "rmse_low", "rmse_high", "rmse_bound"):
        variables[name] = (
            ("candidate", "type"),
            [[row.get(name, {}).get(k, np.nan) for k in types] for row in rows],
        )
    return xr.Dataset(variables, {"candidate": np.arange(len(rows)), "type": types})


def describe(summary: dict[str, Any]) -> str:
    choice, battery = summary["choice"], summary["choice"]["battery_days"]
    slots, minutes = plural(summary["slots"], "slot"), summary["period_s"] / choice["rho"] / 60
    lines = {"Pilot": f"{plural(summary['sensors'], 'sensor')}, {slots} of {summary['period_s']:g} s"}
    if summary["faulty"]:
        lines["Left out"] = f"{some(summary['faulty'], 12)}, for their faulty readings"
    if not choice["meets"]:
        lines["NOT met"] = f"no setting meets every target. {_obstacle(choice)}"
    lines["Plan" if choice["meets"] else "Nearest"] = (
        f"{_setting_text(choice)}\n{plural(choice['samples_a_block'], 'sample')} of "
        f"{', '.join(summary['types'])} in {plural(summary['block'], 'slot')}, or one in {minutes:,.4g} min"
    )
    if steps := choice["precision"]:
        steps = steps if isinstance(steps, dict) else {"all": steps}
        lines["Precision"] = ", ".join(f"{name} {step:g}" for name, step in steps.items())
    if choice["transmit_dbm"] is not None:
        lines["Transmit power"] = f"{choice['transmit_dbm']:g} dBm"
    lines["Delay"] = f"a reading is up to {duration(choice['delay_s'])} old when the sink has it"
    lines["RMSE"] = _error_table(summary["target"], choice)
    lines["Energy"] = (
        f"{choice['total_j_a_day']:,.4g} J a sensor a day, {choice['awake_j_a_day']:,.3g} J of it awake"
    )
    lines["Battery life"] = (
        f"{battery['shortest']:,.1f} days at the shortest; median {battery['median']:,.1f}"
    )
    if summary["runners_up"] and choice["meets"]:
        lines["Runners-up"] = _runners_up_table(summary["runners_up"])
    if without := summary["without_outliers"]:
        lines["Outliers"] = (
            f"much of the error is from {some(without['outliers'])}, with over {OUTLYING:g} times the median "
            "node's RMSE. Check for faults."
        )
        if without["meets"] and (not choice["meets"] or without["awake_j_a_day"] < choice["awake_j_a_day"]):
            lines["Outliers"] += f"\nThe other nodes meet the target with {_setting_text(without)}"
    lines["Repeat it"] = shlex.join(
        ["wsn", "run", *(word for text in choice["set"] for word in ("--set", text))]
    )
    return labelled(lines, summary["notes"])


def _obstacle(nearest: dict[str, Any]) -> str:
    if nearest["missed"][0] == "battery_days":
        awake = nearest["awake_j_a_day"] / nearest["total_j_a_day"]
        return f"The cheapest that is accurate runs out too soon, and {awake:.2%} of its energy goes awake."
    if nearest["missed"][0] == "delay_s":
        return "A block and its traffic take longer than the delay allows."
    if nearest["unanswered"] > MAX_UNANSWERED:
        return f"{nearest['unanswered']:.0%} of the readings never reach the sink."
    if not nearest["solver_converged"]:
        return "The solver did not converge: try other sink.methods."
    return "Sampling every slot still leaves too much noise, loss or rounding to energy.bits_per_sample."


def _setting_text(facts: dict[str, Any]) -> str:
    filter = "no filter" if facts["filter"] == "none" else f"the {facts['filter']} filter"
    return f"rho {facts['rho']:g}, {facts['policy']} sampling, {filter}, rebuilt by {facts['method']}"


def _error_table(target: dict[str, float], choice: dict[str, Any]) -> str:
    rows = [
        [
            f"on {len(choice['seeds'])} fresh seeds",
            "target",
            "mean",
            "lowest",
            "highest",
            f"{CONFIDENCE:.0%} bound",
        ]
    ]
    for name, rmse in target.items():
        figures = (choice[key][name] for key in ("rmse", "rmse_low", "rmse_high", "rmse_bound"))
        rows.append([name, f"{rmse:g}", *(f"{figure:.3g}" for figure in figures)])
    return aligned(rows)


def _runners_up_table(runners_up: Sequence[dict[str, Any]]) -> str:
    rows = [["policy", "filter", "method", "rho", "awake J a day", "battery days", "target"]]
    for each in runners_up:
        verdict = "confirmed" if each["confirmed"] else "estimated" if each["meets"] else "missed"
        figures = (
            f"{each['rho']:g}",
            f"{each['awake_j_a_day']:,.3g}",
            f"{each['battery_days']['shortest']:,.1f}",
        )
        rows.append([each["policy"], each["filter"], each["method"], *figures, verdict])
    return aligned(rows)
