"""The methods of a protocol that are compiled, and how a mistake in one is reported."""

from types import FunctionType
from typing import Any

from wsn_agents.errors import InputError
from wsn_agents.gossip.protocol import Protocol

ARGUMENTS = {
    "start": ("self", "sensor"),
    "connect": ("self", "sensor", "link"),
    "receive": ("self", "sensor", "link", "message"),
    "scan": ("self", "sensor", "link"),
    "update": ("self", "sensor"),
    "broadcast": ("self", "sensor", "message"),
    "send": ("self", "sensor", "link", "message"),
}


def hooks_of(protocol: Protocol) -> dict[str, Any]:
    """The protocol's compiled methods by name, once they are known to have the right shape."""
    name = type(protocol).__name__
    hooks = {hook: getattr(type(protocol), hook) for hook in ARGUMENTS if hasattr(type(protocol), hook)}
    if "receive" not in hooks or ("broadcast" in hooks) == ("send" in hooks):
        raise InputError(f"{name} must define receive(), and exactly one of broadcast() and send().")
    for hook, method in hooks.items():
        wanted = f"def {hook}({', '.join(ARGUMENTS[hook])})"
        if not isinstance(method, FunctionType):
            raise InputError(f"{name}.{hook} must be a method: {wanted}.")
        if method.__code__.co_argcount != len(ARGUMENTS[hook]):
            raise mistake(method, None, f"write it as {wanted}.")
    return hooks


def mistake(method: Any, line: int | None, text: str) -> InputError:
    code = method.__code__
    return InputError(
        f"{code.co_filename}, line {line or code.co_firstlineno}, in {method.__name__}(): {text}"
    )
