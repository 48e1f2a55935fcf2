"""Compiles the engine's loops, and a protocol into its round, with a disk cache that is never stale.

Numba's own cache misses edits to a function inlined from another file. So each compiled loop is
named after a hash of everything that goes into it: the engine's source, and the bytecode and
constants of the protocol and of whatever it calls.
"""

import dis
import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from wsn_agents.engine import rounds
from wsn_agents.engine.records import Layout, accessors, layouts
from wsn_agents.errors import InputError
from wsn_agents.gossip.protocol import Protocol, norm

_PACKAGE = Path(__file__).parents[1]
_KERNEL_SOURCES = ("draws.py", "gossip/certificate.py") + tuple(
    f"engine/{name}.py"
    for name in (
        "beacons",
        "channel",
        "compiler",
        "observer",
        "records",
        "rounds",
        "state",
        "vectors",
        "waves",
    )
)
# Without the runtime nothing can allocate, and no loop pays for reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_ARGUMENTS = {
    "start": ("self", "sensor"),
    "connect": ("self", "sensor", "link"),
    "receive": ("self", "sensor", "link", "message"),
    "scan": ("self", "sensor", "link"),
    "update": ("self", "sensor"),
    "broadcast": ("self", "sensor", "message"),
    "send": ("self", "sensor", "link", "message"),
}
_compiled: dict[str, Any] = {}


class Variant(NamedTuple):
    """What a round must allow for. Leaving out what a scenario lacks is what makes it fast."""

    lanes: int
    weighted: bool
    lossy: bool
    full: bool


def kernel(function: Callable[..., Any], inline: bool = False, **bound: Any) -> Any:
    """Compile `function` and the plain functions that it calls, with `bound` as extra globals."""
    constants = {name: value for name, value in bound.items() if not callable(value)}
    key = hashlib.sha256(f"{engine_source()}{constants}".encode()).hexdigest()[:20]
    name = f"{function.__name__}_{key}"
    if name not in _compiled:
        copy = _with_compiled_calls(function, bound, inline, {})
        copy.__qualname__ = name
        _compiled[name] = numba.njit(cache=True, nogil=True, **_OPTIONS)(copy)
    return _compiled[name]


def protocol_round(protocol: Protocol, variant: Variant) -> Callable[..., None]:
    """`rounds.advance` for one protocol. A mistake in it raises InputError at the first call."""
    methods, records = _methods(protocol), layouts(protocol, variant.lanes)
    for name, method in methods.items():
        _check_fields(method, dict(zip(method.__code__.co_varnames, _ARGUMENTS[name], strict=False)), records)
    bound: dict[str, Any] = {name: _callee(method, {}, True, {}) for name, method in methods.items()}
    for name, layout in (records | {"values": Layout({"value": "Values"}, {}, variant.lanes)}).items():
        bound |= {f"{verb}_{name}": accessor for verb, accessor in accessors(layout).items()}
    advance = kernel(
        rounds.advance,
        inline=True,
        transmit=bound["broadcast" if "broadcast" in methods else "send"],
        BROADCASTS="broadcast" in methods,
        FLOAT_SLOTS=records["message"].floats,
        WEIGHTED=variant.weighted,
        LOSSY=variant.lossy,
        FULL=variant.full,
        PROGRAM=(records, fingerprint(protocol)),
        **bound,
    )

    def run(*arguments: Any) -> None:
        try:
            advance(*arguments)
        except NumbaError:
            for name, method in methods.items():
                _check_types(method, bound[name], [records[argument].record for argument in _ARGUMENTS[name]])
            raise

    return run


def fingerprint(protocol: Protocol) -> str:
    """A hash that changes whenever the engine or the protocol's compiled code would."""
    described = [(name, list(_describe(method, set()))) for name, method in _methods(protocol).items()]
    return hashlib.sha256(f"{engine_source()}{described}".encode()).hexdigest()


def option_table(protocol: Protocol) -> np.ndarray:
    """The protocol's numeric options, laid out as the record `self`."""
    fields = layouts(protocol, 1)["self"].kept
    record = np.array(
        [(*(getattr(protocol, name) for name in fields), 0.0)],
        [*((name, "f8" if kind == "float" else "i8") for name, kind in fields.items()), ("_end", "f8")],
    )
    return record.view(np.float64).reshape(1, -1)


def _methods(protocol: Protocol) -> dict[str, Any]:
    name = type(protocol).__name__
    methods = {hook: getattr(type(protocol), hook) for hook in _ARGUMENTS if hasattr(protocol, hook)}
    if "receive" not in methods or ("broadcast" in methods) == ("send" in methods):
        raise InputError(f"{name} must define receive(), and exactly one of broadcast() and send().")
    for hook, method in methods.items():
        wanted = f"def {hook}({', '.join(_ARGUMENTS[hook])})"
        if not isinstance(method, FunctionType):
            raise InputError(f"{name}.{hook} must be a method: {wanted}.")
        if method.__code__.co_argcount != len(_ARGUMENTS[hook]):
            raise _mistake(method, method.__code__.co_firstlineno, f"write it as {wanted}.")
    return methods


def _referenced(function: Any) -> dict[str, Any]:
    """The globals that a function names, in a fixed order."""

    def names(code: CodeType) -> Iterator[str]:
        yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from names(constant)

    return {
        name: function.__globals__[name] for name in names(function.__code__) if name in function.__globals__
    }


def _is_plain(value: Any) -> bool:
    return isinstance(value, FunctionType) and value is not norm and not value.__module__.startswith("numpy")


def _with_compiled_calls(function: Any, bound: dict[str, Any], inline: bool, done: dict[Any, Any]) -> Any:
    scope = function.__globals__ | bound
    for name, value in _referenced(function).items():
        if _is_plain(value) and value is not function:
            scope[name] = _callee(value, bound, inline, done)
    return FunctionType(
        function.__code__, scope, function.__name__, function.__defaults__, function.__closure__
    )


def _callee(function: Any, bound: dict[str, Any], inline: bool, done: dict[Any, Any]) -> Any:
    if function not in done:
        copy = _with_compiled_calls(function, bound, inline, done)
        # Numba imports a function's module when it loads cached code, and a user's may be out of reach.
        copy.__globals__["__name__"] = copy.__module__ = __name__
        done[function] = numba.njit(forceinline=inline, no_cpython_wrapper=True, **_OPTIONS)(copy)
    return done[function]


def _describe(value: Any, seen: set[Any], attributes: tuple[str, ...] = ()) -> Iterator[Any]:
    """Everything about a value that compiled code would freeze."""
    value = getattr(value, "py_func", value)
    if isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_argcount
        for constant in value.co_consts:
            yield from _describe(constant, seen)
    elif isinstance(value, FunctionType | ModuleType) and (value, attributes) in seen:
        return
    elif _is_plain(value):
        seen.add((value, attributes))
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        for part in (value.__code__, value.__defaults__, *cells, *_referenced(value).values()):
            yield from _describe(part, seen, value.__code__.co_names if isinstance(part, ModuleType) else ())
    elif isinstance(value, ModuleType):
        seen.add((value, attributes))
        for name in attributes:
            yield from _describe(vars(value).get(name), seen, attributes)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _describe(item, seen)
    else:
        yield getattr(value, "__qualname__", None) or repr(value)


@functools.cache
def engine_source() -> str:
    return hashlib.sha256(b"".join((_PACKAGE / name).read_bytes() for name in _KERNEL_SOURCES)).hexdigest()


def _check_fields(method: Any, roles: dict[str, str], records: dict[str, Layout]) -> None:
    """Catch a misspelt field, or a write that the engine would discard."""
    owner = None
    for instruction in dis.get_instructions(method):
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and owner in roles:
            role, field = roles[owner], instruction.argval
            layout, line = records[role], instruction.positions and instruction.positions.lineno
            if field not in layout.kept | layout.given:
                remedy = (
                    "Call plain functions, not methods"
                    if role == "self"
                    else f"Declare it in class {role.title()}"
                )
                fields = ", ".join(layout.kept | layout.given) or "none"
                raise _mistake(method, line, f"{owner} has no field '{field}' (it has: {fields}). {remedy}.")
            read_only = role == "self" or (field in layout.given and field != "estimate")
            if read_only and instruction.opname == "STORE_ATTR":
                raise _mistake(
                    method, line, f"{owner}.{field} is read-only. Keep state in a field of your own."
                )
        if instruction.opname not in ("COPY", "EXTENDED_ARG"):
            loaded = instruction.argval if "LOAD_FAST" in instruction.opname else None
            owner = loaded[-1] if isinstance(loaded, tuple) else loaded


def _check_types(method: Any, compiled: Any, records: list[Any]) -> None:
    try:
        compiled.compile(tuple(records))
    except NumbaError as error:
        lines = [line.strip() for line in error.msg.splitlines() if line.strip() and "Failed in" not in line]
        cause = " ".join(lines[:3:2]) if lines[0].startswith("No implementation") else lines[0]
        line = (
            getattr(error.loc, "line", None)
            if error.loc and error.loc.filename == method.__code__.co_filename
            else None
        )
        raise _mistake(
            method,
            line or method.__code__.co_firstlineno,
            f"this cannot be compiled: {cause.replace('>>> ', '')[:200]}. Methods hold arithmetic on floats "
            "and Values; compare Values through norm().",
        ) from None
    returned = compiled.overloads[tuple(records)].signature.return_type
    if (
        method.__name__ in ("broadcast", "send")
        and getattr(returned, "type", returned) not in (types.none, types.boolean)
        and not isinstance(returned, types.Boolean)
    ):
        raise _mistake(method, method.__code__.co_firstlineno, "fill `message`, and return nothing or False.")


def _mistake(method: Any, line: int | None, text: str) -> InputError:
    return InputError(f"{method.__code__.co_filename}, line {line}, in {method.__name__}(): {text}")
