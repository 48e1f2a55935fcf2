"""Hashes of everything that compiled code freezes, so that no cache ever serves an old protocol.

Numba's own cache misses an edit to a function that is inlined from another file.
"""

import dis
import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from wsn_agents.gossip.hooks import hooks_of
from wsn_agents.gossip.protocol import Protocol, norm

_PACKAGE = Path(__file__).parents[2]
_KERNEL_SOURCES = ("draws.py", "gossip/state.py", "gossip/control/*.py", "radio/*.py", "engine/*/*.py")


@functools.cache
def engine_source() -> str:
    paths = sorted(path for pattern in _KERNEL_SOURCES for path in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def fingerprint(protocol: Protocol) -> str:
    """Covers the engine's source, and the bytecode and constants of the protocol and all that it calls."""
    described = [(name, list(_describe(method, set()))) for name, method in hooks_of(protocol).items()]
    return hashlib.sha256(f"{engine_source()}{described}".encode()).hexdigest()


def referenced(function: Any) -> dict[str, Any]:
    """The globals that a function uses, in a fixed order."""
    scope = function.__globals__
    return {name: scope[name] for name in _global_names(function.__code__) if name in scope}


def is_plain(value: Any) -> bool:
    """Whether this is a Python function that Numba must compile, as it has no version of its own."""
    return isinstance(value, FunctionType) and value is not norm and not value.__module__.startswith("numpy")


@functools.cache
def _global_names(code: CodeType) -> tuple[str, ...]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [name for part in code.co_consts if isinstance(part, CodeType) for name in _global_names(part)]
    return (*own, *inner)


def _describe(value: Any, seen: set[Any], attributes: tuple[str, ...] = ()) -> Iterator[Any]:
    """`attributes` are the names that the function at hand may look up on a module."""
    value = getattr(value, "py_func", value)
    if isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_argcount
        yield from _describe(value.co_consts, seen)
    elif is_plain(value):
        if value not in seen:
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = (value.__code__, value.__defaults__, *cells, *referenced(value).values())
            yield from _describe(parts, seen, value.__code__.co_names)
    elif isinstance(value, ModuleType | type):
        if (value, attributes) not in seen:
            seen.add((value, attributes))
            yield value.__name__
            yield from _describe(tuple(vars(value).get(name) for name in attributes), seen, attributes)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield len(value)
        for item in value:
            yield from _describe(item, seen, attributes)
    else:
        yield getattr(value, "__qualname__", None) or repr(value)
