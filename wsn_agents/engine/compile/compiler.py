"""Compiles a protocol into its round."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wsn_agents.engine.clocks import rounds
from wsn_agents.engine.compile.fingerprint import fingerprint
from wsn_agents.engine.compile.mistakes import check_fields, check_types
from wsn_agents.engine.compile.records import Layout, accessors, layouts
from wsn_agents.gossip.hooks import hooks_of
from wsn_agents.gossip.protocol import Protocol
from wsn_agents.gossip.state import NARROW_LANES
from wsn_agents.jit import inlined, kernel


class Variant(NamedTuple):
    """What a round must allow for. Leaving out what a scenario lacks is what makes it fast."""

    lanes: int
    weighted: bool
    lossy: bool
    faults: bool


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
    return {hook: inlined(method, {}, done) for hook, method in hooks.items()}
