"""Compiles the engine's loops, and a protocol into its round.

Each loop is cached on disk under a name that holds a hash of all that went into it.
"""

import hashlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np

from wsn_agents.engine.clocks import rounds
from wsn_agents.engine.compile.fingerprint import engine_source, fingerprint, is_plain, referenced
from wsn_agents.engine.compile.mistakes import check_fields, check_types
from wsn_agents.engine.compile.records import Layout, accessors, layouts
from wsn_agents.gossip.hooks import hooks_of
from wsn_agents.gossip.protocol import Protocol
from wsn_agents.gossip.state import NARROW_LANES

# Without Numba's runtime nothing can allocate, and no loop pays for reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
_kernels: dict[tuple[Any, str], Any] = {}


class Variant(NamedTuple):
    """What a round must allow for. Leaving out what a scenario lacks is what makes it fast."""

    lanes: int
    weighted: bool
    lossy: bool
    faults: bool


def kernel(function: Callable[..., Any], key: str = "", bind: Callable[[], dict[str, Any]] = dict) -> Any:
    """Compile `function` with the plain functions that it calls.

    For a template, `bind` gives the globals to fill in, and `key` must tell each filling from the others.
    """
    if (function, key) not in _kernels:
        copy = _with_compiled_calls(function, bind(), {})
        copy.__qualname__ += "_" + hashlib.sha256(f"{engine_source()}{key}".encode()).hexdigest()[:20]
        _kernels[function, key] = numba.njit(cache=True, nogil=True, **_OPTIONS)(copy)
    return _kernels[function, key]


def protocol_round(protocol: Protocol, variant: Variant) -> Callable[..., None]:
    """`rounds.advance` for one protocol. A mistake in it raises InputError at the first call."""
    records = layouts(protocol, variant.lanes)

    def bind() -> dict[str, Any]:
        bound = _compiled_hooks(protocol, records)
        for name, layout in (records | {"values": Layout({"value": "Values"}, {}, variant.lanes)}).items():
            bound |= {f"{verb}_{name}": accessor for verb, accessor in accessors(layout).items()}
        return bound | {
            "transmit": bound.get("broadcast") or bound["send"],
            "BROADCASTS": "broadcast" in bound,
            "FLOAT_SLOTS": records["message"].floats,
            "WEIGHTED": variant.weighted,
            "LOSSY": variant.lossy,
            "FAULTS": variant.faults,
        }

    advance = kernel(rounds.advance, f"{variant}{records}{fingerprint(protocol)}", bind)

    def run(*arguments: Any) -> None:
        try:
            advance(*arguments)
        except Exception:
            check_compiles(protocol)
            raise

    return run


def check_compiles(protocol: Protocol) -> None:
    records = layouts(protocol, NARROW_LANES)
    for hook, compiled in _compiled_hooks(protocol, records).items():
        check_types(hook, compiled, records)


def option_table(protocol: Protocol) -> np.ndarray:
    """The protocol's numeric options, laid out as the record `self`."""
    fields = layouts(protocol, 1)["self"].kept
    slots = [np.array(getattr(protocol, name), kind).view(float) for name, kind in fields.items()]
    return np.array([slots], float)


def _compiled_hooks(protocol: Protocol, records: dict[str, Layout]) -> dict[str, Any]:
    hooks = hooks_of(protocol)
    for hook, method in hooks.items():
        check_fields(hook, method, records)
    done: dict[Any, Any] = {}
    return {hook: _callee(method, {}, done) for hook, method in hooks.items()}


def _with_compiled_calls(function: Any, bound: dict[str, Any], done: dict[Any, Any]) -> Any:
    scope = function.__globals__ | bound
    for name, value in referenced(function).items():
        if is_plain(value) and value is not function:
            scope[name] = _callee(value, bound, done)
    return FunctionType(
        function.__code__, scope, function.__name__, function.__defaults__, function.__closure__
    )


def _callee(function: Any, bound: dict[str, Any], done: dict[Any, Any]) -> Any:
    """Always inlined: a real call would copy every array's header, and force records out of registers."""
    if function not in done:
        copy = _with_compiled_calls(function, bound, done)
        # Numba imports a function's module when it loads cached code, and a user's may be out of reach.
        copy.__globals__["__name__"] = copy.__module__ = __name__
        done[function] = numba.njit(**_OPTIONS, **_INLINED)(copy)
    return done[function]
