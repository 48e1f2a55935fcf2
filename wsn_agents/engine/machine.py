"""Makes the engine's loops runnable: as machine code or, for `gossip.compile = false`, as they stand."""

from collections.abc import Callable
from typing import Any

from wsn_agents.engine.clocks import events
from wsn_agents.engine.compile.compiler import compiled_loop
from wsn_agents.engine.interpret.interpreter import interpreted, interpreted_loop, interpreted_template
from wsn_agents.engine.program import Program
from wsn_agents.jit import kernel
from wsn_agents.radio.medium import MEDIA


def runnable(function: Callable[..., Any], program: Program) -> Callable[..., Any]:
    """A loop that is the same for every protocol."""
    return kernel(function) if program.compiled else interpreted(function)


def with_protocol(template: Callable[..., Any], program: Program, **switches: bool) -> Callable[..., Any]:
    """A clock's template, with the protocol's methods and records in its blanks."""
    medium = _medium(program) if template is events.run else {}
    return (compiled_loop if program.compiled else interpreted_loop)(template, program, **medium, **switches)


def with_medium(template: Callable[..., Any], program: Program) -> Callable[..., Any]:
    """A template that has only the medium to fill in."""
    bound = _medium(program)
    if program.compiled:
        return kernel(template, bound["medium_offer"].__module__, lambda: bound)
    return interpreted_template(template, bound)


def _medium(program: Program) -> dict[str, Any]:
    if program.timing is None:
        return {}
    medium = MEDIA[program.timing.radio.mac]
    return {"medium_offer": medium.offer, "medium_advance": medium.advance}
