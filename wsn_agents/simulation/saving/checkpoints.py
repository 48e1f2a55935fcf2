"""Work that is already done, kept so that a lost worker or a killed driver does not lose it.

A checkpoint is a zip of `.npy` arrays and one JSON text. Nothing is pickled, every entry has a
checksum, and a file is replaced only by a complete one.
"""

import json
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wsn_agents.errors import InputError, RunError
from wsn_agents.files.atomic import replacing

FOLDER = "checkpoint"
_SUFFIX = ".checkpoint"
_FACTS = "facts.json"
_IDENTITY = "identity"
# However short the period, at most this share of the time goes to writing a large checkpoint.
_TIME_SHARE = 0.05

Record = dict[str, Any]  # arrays, and anything that JSON can hold


def discard(folder: Path) -> None:
    """Remove the checkpoints in a folder, and the folder if nothing else is in it."""
    if is_unfinished(folder):
        identity = folder / f"{_IDENTITY}{_SUFFIX}"
        for path in [*set(folder.glob(f"*{_SUFFIX}")) - {identity}, *folder.glob(".partial-*"), identity]:
            path.unlink()
        with suppress(OSError):
            folder.rmdir()


def is_unfinished(folder: Path) -> bool:
    return (folder / f"{_IDENTITY}{_SUFFIX}").is_file()


class Checkpoints:
    def __init__(self, folder: Path, period: float, lasting: bool) -> None:
        """`lasting` says that the folder outlives this process, so that finished stages belong in it."""
        self.folder, self.period, self.lasting = folder, period, lasting
        self._stages: dict[str, Record] = {}
        self._due = time.monotonic() + period

    def claim(self, identity: str, resume: bool, force: bool) -> None:
        """Make the folder this run's. Earlier work in it is continued or discarded only on request."""
        if self.has(_IDENTITY) and resume:
            if dict(self.read(_IDENTITY)) != {_IDENTITY: identity}:
                raise InputError(
                    f"{self.folder} is from another scenario, input or version. Resume with the same ones, "
                    "or start again with --force and without --resume."
                )
        elif self.has(_IDENTITY) and not force:
            raise InputError(
                f"{self.folder.parent} holds an unfinished run. Continue it with --resume, "
                "or discard it with --force."
            )
        else:
            discard(self.folder)
        self._identity = identity

    def remember(self, name: str, compute: Callable[[], Record]) -> tuple[Record, bool]:
        """A stage's outcome, computed only if it is not at hand, and whether it was."""
        if name in self._stages:
            return self._stages[name], True
        found = self.has(name)
        self._stages[name] = dict(self.read(name)) if found else compute()
        if self.lasting and not found:
            self.write(name, self._stages[name].items())
        return self._stages[name], found

    def forget(self, prefix: str) -> None:
        self._stages = {name: stage for name, stage in self._stages.items() if not name.startswith(prefix)}
        for path in self.folder.glob(f"{prefix}*{_SUFFIX}"):
            path.unlink()

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def has(self, name: str) -> bool:
        return self._path(name).is_file()

    def write(self, name: str, entries: Iterable[tuple[str, Any]]) -> None:
        """Write the entries one at a time, so that they need not all be in memory."""
        if name != _IDENTITY and self.lasting and not self.has(_IDENTITY):
            self.write(_IDENTITY, [(_IDENTITY, self._identity)])
        began, facts = time.monotonic(), {}
        with replacing(self._path(name)) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for key, value in entries:
                if isinstance(value, np.ndarray):
                    with archive.open(key, "w", force_zip64=True) as entry:
                        np.lib.format.write_array(entry, value, allow_pickle=False)
                else:
                    facts[key] = value
            archive.writestr(_FACTS, json.dumps(facts))
        now = time.monotonic()
        self._due = now + max(self.period, (now - began) / _TIME_SHARE)

    def read(self, name: str) -> Iterator[tuple[str, Any]]:
        """The facts, then the arrays one at a time."""
        try:
            with zipfile.ZipFile(self._path(name)) as archive:
                yield from json.loads(archive.read(_FACTS)).items()
                for key in archive.namelist():
                    if key != _FACTS:
                        with archive.open(key) as entry:
                            array = np.lib.format.read_array(entry, allow_pickle=False)
                            entry.read()  # the checksum is compared at the entry's end
                        yield key, array
        except Exception as error:  # damage surfaces as nearly any error of zipfile, json or NumPy
            raise RunError(
                f"The checkpoint {self._path(name)} is damaged ({error}). Delete that file and --resume "
                "to redo only its part, or start again with --force."
            ) from None

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}{_SUFFIX}"
