"""Finds a protocol by name, or in the user's own module."""

import copy
import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

from wsn_agents.errors import InputError
from wsn_agents.gossip.locate import is_users_own
from wsn_agents.gossip.protocol import Protocol

BUILT_IN = (
    "pdmm", "linear", "chebyshev", "pairwise", "broadcast", "push-sum", "running-sum", "flow-updating", "tree"
)  # fmt: skip


def find_protocol(name: Any, options: dict[str, Any]) -> Protocol:
    """Make a protocol from a built-in name, `module:Class`, `file.py:Class`, a class or an object."""
    if isinstance(name, Protocol):
        protocol = copy.copy(name)
        Protocol.__init__(protocol, **options)
        return protocol
    if isinstance(name, type) and issubclass(name, Protocol):
        return name(**options)
    if not isinstance(name, str):
        raise InputError(
            f"gossip.protocol cannot be {name!r}. Give a name, or a subclass of wsn_agents.Protocol."
        )
    if name in BUILT_IN:
        name = f"wsn_agents.gossip.{name.replace('-', '_')}:{name.title().replace('-', '')}"
    source, _, class_name = name.rpartition(":")
    if not source:
        raise InputError(
            f"There is no protocol '{name}'. Use one of {', '.join(BUILT_IN)}, "
            "or 'module:Class' for your own."
        )
    found = getattr(_import(source), class_name, None)
    if not (isinstance(found, type) and issubclass(found, Protocol)):
        raise InputError(f"'{source}' has no subclass of wsn_agents.Protocol called '{class_name}'.")
    return found(**options)


def _import(source: str) -> ModuleType:
    try:
        return (
            _run_file(Path(source).absolute()) if source.endswith(".py") else importlib.import_module(source)
        )
    except Exception as error:
        if isinstance(error, FileNotFoundError) or getattr(error, "name", None) == source:
            raise InputError(
                f"The protocol's module '{source}' was not found. Put it beside the scenario file, "
                "in the current folder or on PYTHONPATH."
            ) from None
        last = error if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(f"{last.filename}, line {last.lineno}: {type(error).__name__}: {error}") from None


def _run_file(path: Path) -> ModuleType:
    """Run the file, and the user's modules that it imports, afresh: Python's caches could hide an edit."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    module = ModuleType(f"wsn_user_{path.stem}")
    module.__file__, module.__package__ = str(path), ".".join(path.parent.relative_to(root).parts)
    before = set(sys.modules)
    sys.modules[module.__name__] = module
    try:
        with mock.patch.multiple(sys, path=[str(root), *sys.path], dont_write_bytecode=True):
            importlib.invalidate_caches()
            exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    finally:
        for name in set(sys.modules) - before:
            if is_users_own(name, sys.modules[name]):
                del sys.modules[name]
    return module
