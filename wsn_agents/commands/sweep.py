"""`wsn sweep`: every setting of a study, several times over, in parallel."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from wsn_agents.engine.runtime.shipping import pickled_by_value
from wsn_agents.files.atomic import check_file, replacing
from wsn_agents.files.results import SUMMARY, Result, check_destination
from wsn_agents.progress import showing_progress
from wsn_agents.scenario import Overrides, Scenario, Source
from wsn_agents.simulation.saving.destination import Destination
from wsn_agents.studies.runs import Identities, Worker, input_files
from wsn_agents.studies.study import TABLE_FILES, Study, load_study
from wsn_agents.text import aligned, labelled, plural

RUNS_FOLDER = "runs"
_ROWS_PRINTED = 40


def sweep(
    study: Source = None,
    set: Overrides = None,
    *,
    out: str | Path | None = None,
    force: bool = False,
    progress: bool = True,
    **tables: Any,
) -> Result:
    """Run a study: a TOML file or a dict that holds a scenario and a `study` table.

    With `out`, each run is saved as it finishes, and a rerun does only those that are missing.
    """
    began, loaded = time.perf_counter(), load_study(study, set, tables)
    identities = Identities()
    keys = [identities.of(loaded.command, setting.scenario) for setting in loaded.settings]
    runs = list(product(range(len(keys)), range(loaded.replications)))
    folder = None if out is None else Path(out).expanduser()
    paths = {run: folder / RUNS_FOLDER / f"{keys[run[0]]}-{run[1]}.json" for run in runs} if folder else {}
    if folder:
        _check_folder(folder, keys, loaded.replications, force)

    records = {}
    for run, path in paths.items():
        with suppress(OSError, ValueError):  # a missing or damaged record is simply run again
            records[run] = json.loads(path.read_bytes())
    missing = [run for run in runs if run not in records]
    with showing_progress(progress) as bar:
        bar.stage("Sweeping", total=len(runs))
        for run, record in _carry_out(loaded, missing) if missing else ():
            records[run] = record
            if paths and "metrics" in record:
                with replacing(paths[run]) as scratch:
                    scratch.write_text(json.dumps(record))
            bar.update(len(records), f"{len(records):,} of {len(runs):,} runs")

    from wsn_agents.studies.table import means_table, study_dataset, write_tables

    data = study_dataset(loaded, records)
    summary: dict[str, Any] = _summary(loaded, records, list(map(str, data.data_vars))) | {
        "table": means_table(loaded, data, records),
        "setting_keys": keys,
        "reused": len(runs) - len(missing),
        "compute_seconds": sum(records[run].get("seconds", 0.0) for run in missing),
        "seconds": time.perf_counter() - began,
    }
    if folder:
        write_tables(loaded, data, summary["table"], records, folder)
    return Destination(folder, force=True).save(Result(summary, data, loaded.toml))


def _check_folder(folder: Path, keys: list[str], replications: int, force: bool) -> None:
    """An earlier table may be replaced unasked only by one that holds all its runs."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        earlier = json.loads((folder / SUMMARY).read_bytes())
        force |= earlier["replications"] <= replications and {*earlier["setting_keys"]} <= {*keys}
    check_destination(folder, force)
    for name in TABLE_FILES:
        check_file(folder / name, force or (folder / RUNS_FOLDER).is_dir())


def _carry_out(study: Study, runs: list[tuple[int, int]]) -> Iterator[tuple[tuple[int, int], dict[str, Any]]]:
    from wsn_agents.engine.runtime.ray_start import joins_a_cluster, ray_session

    scenarios = [setting.scenario for setting in study.settings]
    engine = scenarios[0].engine
    far = engine.kind == "ray" and joins_a_cluster(engine.address)
    files = {path for scenario in scenarios for path in input_files(scenario).values() if far}
    worker = Worker(study.command, list(_packed(scenarios)), {path: path.read_bytes() for path in files})
    if engine.kind == "local":
        yield from ((run, worker(run)) for run in runs)
        return
    with ray_session(engine.address):
        from wsn_agents.engine.runtime.ray_tasks import as_completed

        for run, record in as_completed(worker, runs):
            yield (
                run,
                {"error": f"its worker died: {str(record).splitlines()[0]}"}
                if isinstance(record, Exception)
                else record,
            )


def _packed(scenarios: Iterable[Scenario]) -> Iterator[bytes]:
    """Each scenario with the user's protocol inside it, once that is known to compile."""
    compiled = []
    for scenario in scenarios:
        protocol = scenario.protocol()
        if not scenario.has_built_in_protocol():
            if scenario.gossip.protocol not in compiled:
                from wsn_agents.engine.compile.compiler import check_compiles

                check_compiles(protocol)
                compiled.append(scenario.gossip.protocol)
            scenario = scenario.model_copy(
                update={"gossip": scenario.gossip.model_copy(update={"protocol": protocol})}
            )
        yield pickled_by_value(scenario)


def _summary(
    study: Study, records: dict[tuple[int, int], dict[str, Any]], metrics: list[str]
) -> dict[str, Any]:
    failures = [
        {"setting": setting, "replication": replication, "error": record["error"]}
        for (setting, replication), record in sorted(records.items())
        if "error" in record
    ]
    not_converged = sum(
        any(
            value == 0
            for name, value in record.get("metrics", {}).items()
            if name.partition(".")[0].endswith("converged")
        )
        for record in records.values()
    )
    headline = ["rounds", "messages", "gossip_j", "error"]
    if study.command == "run":
        headline = [
            *(name for name in metrics if name.startswith("snr_db.")),
            "awake_j",
            "battery_days.shortest",
        ]
    return {
        "command": "sweep",
        "study_command": study.command,
        "vary": study.vary,
        "cases": list(dict.fromkeys(setting.case for setting in study.settings)),
        "replications": study.replications,
        "runs": len(records),
        "failed": len(failures),
        "failures": failures,
        "not_converged": not_converged,
        "converged": not not_converged,
        "headline": [name for name in headline if name in metrics],
    }


def describe(summary: dict[str, Any]) -> str:
    def cell(found: dict[str, Any]) -> str:
        if found["mean"] is None:
            return "-"
        digits = ",.0f" if abs(found["mean"]) >= 1000 else ".3g"
        return f"{found['mean']:{digits}}" + (
            "" if found["low"] is None else f" +- {found['high'] - found['mean']:{digits}}"
        )

    keys = [*(["case"] if any(summary["cases"]) else []), *summary["vary"]]
    rows = [[*keys, *summary["headline"], "converged"]]
    for row in summary["table"][:_ROWS_PRINTED]:
        share = row.get("converged", {}).get("mean")
        converged = "-" if share is None else f"{round(share * row['runs'])} of {row['runs']}"
        if biased := row.get("biased", {}).get("mean"):
            converged += f", {round(biased * row['runs'])} biased"
        rows.append(
            [*(str(row[key]) for key in keys), *(cell(row[name]) for name in summary["headline"]), converged]
        )
    lines = {
        "Runs": (
            f"{plural(summary['runs'], 'run')} of {summary['study_command']}, "
            f"{summary['reused']:,} of them from before; means with 95% intervals"
        )
    }
    if summary["not_converged"]:
        lines["NOT converged"] = f"{plural(summary['not_converged'], 'run')}, which are in the means"
    if summary["failed"]:
        lines["FAILED"] = (
            f"{plural(summary['failed'], 'run')}, left out of the means. The first: "
            f"{summary['failures'][0]['error']}"
        )
    more = len(summary["table"]) - _ROWS_PRINTED
    return f"{aligned(rows)}\n" + (f"and {more:,} more settings\n" if more > 0 else "") + labelled(lines)
