"""A command's result, and the folder that keeps it."""

from __future__ import annotations

import json
import math
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsn_agents.errors import InputError
from wsn_agents.files.atomic import check_file, flush, replacing

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
SUMMARY, SCENARIO, REPORT, ARRAYS = FILES = ("summary.json", "scenario.toml", "report.html", "result.nc")


@dataclass
class Result:
    summary: dict[str, Any]
    data: xr.Dataset
    scenario_toml: str = ""

    def __getitem__(self, name: str) -> xr.DataArray:
        return self.data[name]


def summary_json(summary: Mapping[str, Any]) -> str:
    """Strict JSON: NaN and infinity become null."""
    return json.dumps(_plain(summary), indent=2, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_destination(out: str | Path, force: bool = False) -> None:
    """Refuse, before any work is done, a folder that `save` would refuse after it."""
    for name in FILES:
        check_file(Path(out).expanduser() / name, force)


def save(
    result: Result, out: str | Path, *, report: Callable[[Result], str] | None = None, force: bool = False
) -> None:
    """Write every file beside its place, and only then move them all in."""
    from wsn_agents.files.netcdf import write_netcdf

    folder = Path(out).expanduser()
    texts = {SUMMARY: summary_json(result.summary) + "\n", SCENARIO: result.scenario_toml}
    if report is not None:
        texts[REPORT] = report(result)
    data = result.data.assign_attrs(format_version=FORMAT_VERSION)
    if "node" in data.coords and data["node"].dtype.kind not in "OU":
        data = data.assign_coords(node=data["node"].values.astype(object).astype(str))
    check_destination(folder, force)
    with ExitStack() as staged:
        for name, text in texts.items():
            scratch = staged.enter_context(replacing(folder / name))
            scratch.write_text(text, encoding="utf-8")
            flush(scratch)
        scratch = staged.enter_context(replacing(folder / ARRAYS))
        write_netcdf(data, scratch)
        flush(scratch)
        with _uninterrupted():
            staged.close()
            if report is None:
                (folder / REPORT).unlink(missing_ok=True)  # it would describe the replaced result


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and termination until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread is ever interrupted
        return
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda caught, _: held.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is not None  # a handler set outside Python could not be put back
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])


def load(folder: str | Path) -> Result:
    """Read back the result that a command wrote to `folder`."""
    from wsn_agents.files.netcdf import open_netcdf

    folder = Path(folder).expanduser()
    for name in (SUMMARY, SCENARIO, ARRAYS):
        if not (folder / name).is_file():
            raise InputError(f"{folder} holds no result: {name} is missing. Give the folder named by --out.")
    with open_netcdf(folder / ARRAYS) as data:
        version = _plain(data.attrs.get("format_version"))
        if not isinstance(version, int):
            raise InputError(f"{folder / ARRAYS} has no format_version, so wsn-agents did not write it.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder} is in result format {version}, and this wsn-agents reads up to "
                f"{FORMAT_VERSION}. Upgrade wsn-agents."
            )
        with _damage_reported(folder / ARRAYS):
            data.load()
    with _damage_reported(folder / SUMMARY):
        summary = {**json.loads((folder / SUMMARY).read_bytes())}
    with _damage_reported(folder / SCENARIO):
        scenario = (folder / SCENARIO).read_text(encoding="utf-8-sig")
    return Result(summary, data, scenario)


@contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again, or rerun with --force.") from error
