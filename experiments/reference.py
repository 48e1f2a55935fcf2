"""Finds the reference data, which is not part of the project. WSN_SHARED names its folder."""

import importlib.util
import os
import sys
from pathlib import Path

FOLDER = Path(os.environ.get("WSN_SHARED", Path(__file__).resolve().parents[2] / "shared"))
ABSENT = None if (FOLDER / "data").is_dir() else f"no reference data in {FOLDER}; set WSN_SHARED"


def module(name):
    """Import `cases` or `fields` from the reference folder."""
    spec = importlib.util.spec_from_file_location(f"reference_{name}", FOLDER / f"{name}.py")
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded
