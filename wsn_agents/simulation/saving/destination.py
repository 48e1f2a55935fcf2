"""Where a command's results go, and what may be done with those already there."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from wsn_agents.errors import InputError
from wsn_agents.files.results import SUMMARY, Result, check_destination, load, save
from wsn_agents.progress import Progress, showing_progress
from wsn_agents.scenario import Scenario, without_engine
from wsn_agents.simulation.saving.checkpoints import FOLDER, discard, is_unfinished


@dataclass(frozen=True)
class Destination:
    folder: Path | None = None
    force: bool = False
    resume: bool = False

    @classmethod
    def of(cls, out: str | Path | None, force: bool, resume: bool = False) -> "Destination":
        if resume and out is None:
            raise InputError("--resume continues the run in a folder. Name that folder with --out.")
        return cls(None if out is None else Path(out).expanduser(), force, resume)

    def produce(self, command: str, scenario: Scenario, simulate: "Simulation", progress: bool) -> Result:
        """Simulate and save, unless --resume finds the result already there."""
        scenario = scenario.resolved(command)
        if finished := self.finished(command, scenario.to_toml()):
            return finished
        with showing_progress(progress) as bar:
            result = simulate(scenario, self, bar)
            bar.stage("Saving")
            return self.save(result)

    def finished(self, command: str, scenario_toml: str) -> Result | None:
        """The result that --resume finds already complete. Refuses a folder that could not be written."""
        if self.folder is None:
            return None
        if self.resume and (self.folder / SUMMARY).exists() and not self._is_unfinished():
            result = load(self.folder)
            if result.summary.get("command") == command and without_engine(
                result.scenario_toml
            ) == without_engine(scenario_toml):
                return result
            if not self.force:
                raise InputError(
                    f"{self.folder} holds the results of another scenario. Choose another --out, "
                    "or replace them with --force."
                )
        check_destination(self.folder, self._may_replace())
        return None

    def save(self, result: Result) -> Result:
        if self.folder is not None:
            from wsn_agents.report.page import render

            save(result, self.folder, report=render, force=self._may_replace())
            discard(self.folder / FOLDER)
        return result

    def _is_unfinished(self) -> bool:
        return self.folder is not None and is_unfinished(self.folder / FOLDER)

    def _may_replace(self) -> bool:
        # A run can be unfinished beside older results only if it was started with --force.
        return self.force or (self.resume and self._is_unfinished())


Simulation = Callable[[Scenario, Destination, Progress], Result]
