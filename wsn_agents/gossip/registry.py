"""Finds a protocol by name, or in the user's own module."""

import copy
import importlib
import sys
import threading
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from wsn_agents.errors import InputError
from wsn_agents.gossip.locate import is_users_own, package_of
from wsn_agents.gossip.protocol import Protocol

BUILT_IN = (
    "pdmm", "linear", "chebyshev", "pairwise", "broadcast", "push-sum", "running-sum", "flow-updating", "tree"
)  # fmt: skip
_importing = threading.RLock()  # `sys.path` and `sys.modules` belong to all threads


def find_protocol(name: Any, options: dict[str, Any]) -> Protocol:
    """Make a protocol from a built-in name, `module:Class`, `file.py:Class`, a class or an object."""
    if isinstance(name, Protocol):
        protocol = copy.copy(name)
        Protocol.__init__(protocol, **_checked(options, name))
        return protocol
    if isinstance(name, type) and issubclass(name, Protocol):
        return name(**_checked(options, name))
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
    found = find_object(name)
    if not (isinstance(found, type) and issubclass(found, Protocol)):
        raise InputError(f"'{source}' has no subclass of wsn_agents.Protocol called '{class_name}'.")
    return found(**_checked(options, found))


def _checked(options: dict[str, Any], protocol: Any) -> dict[str, Any]:
    for key, value in options.items():
        default = getattr(protocol, key, None)
        if type(value) is bool and type(default) in (int, float):
            raise InputError(f"gossip.options.{key} cannot be {str(value).lower()}. Give a number.")
        if type(value) is int and type(default) is not float and abs(value) >= 2**63:
            raise InputError(f"gossip.options.{key} is too large. Give a number that fits in 64 bits.")
    return options


def find_object(name: str) -> Any:
    """What `module:name` or `file.py:name` stands for, or None if the module has no such name."""
    source, _, attribute = name.rpartition(":")
    with _importing:
        return getattr(_import(source), attribute, None)


def _import(source: str) -> ModuleType:
    try:
        return (
            _run_file(Path(source).absolute()) if source.endswith(".py") else importlib.import_module(source)
        )
    except Exception as error:
        if (source.endswith(".py") and not Path(source).exists()) or getattr(error, "name", None) == source:
            raise InputError(
                f"The module '{source}' was not found. Put it beside the scenario file, "
                "in the current folder or on PYTHONPATH."
            ) from None
        last = error if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(f"{last.filename}, line {last.lineno}: {type(error).__name__}: {error}") from None


def _run_file(path: Path) -> ModuleType:
    """Run the file, and the user's modules that it imports, afresh: Python's caches could hide an edit."""
    module = ModuleType(f"wsn_user_{path.stem}")
    root, module.__package__ = package_of(path)
    module.__file__ = str(path)
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(root))
    sys.dont_write_bytecode = True
    try:
        importlib.invalidate_caches()
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        if str(root) in sys.path:
            sys.path.remove(str(root))
        for name in set(sys.modules) - before:
            if is_users_own(name, sys.modules[name]):
                del sys.modules[name]
    return module
