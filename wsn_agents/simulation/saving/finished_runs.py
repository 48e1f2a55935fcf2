"""A sweep's runs, each saved as it finishes, under a name that only its identity gives."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from wsn_agents.files.results.atomic import replacing
from wsn_agents.files.results.lock import remove_if_empty

FOLDER = "runs"
_NAME = re.compile(r"([0-9a-f]{16,20}-)+\d+\.json")


def read(out: Path, key: str, replication: int) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):  # a missing or damaged record is simply run again
        record = json.loads(_path(out, key, replication).read_bytes())
        if _is_record(record):
            return dict(record)
    return None


def write(out: Path, key: str, replication: int, record: dict[str, Any]) -> None:
    with replacing(_path(out, key, replication)) as scratch:
        scratch.write_text(json.dumps(record))


def discard(out: Path) -> None:
    """Remove the saved runs, and their folder if nothing else is in it."""
    for path in [path for path in (out / FOLDER).glob("*.json") if _NAME.fullmatch(path.name)]:
        key, _, replication = path.stem.rpartition("-")
        if read(out, key, int(replication)):
            path.unlink()
            remove_if_empty(path.parent)


def _is_record(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("metrics"), dict) and "digest" in record


def _path(out: Path, key: str, replication: int) -> Path:
    return out / FOLDER / f"{key}-{replication}.json"
