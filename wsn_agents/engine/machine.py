"""Makes the engine's loops runnable: as machine code or, for `gossip.compile = false`, as they stand."""

from collections.abc import Callable
from typing import Any

from wsn_agents.engine.compile.compiler import compiled_loop
from wsn_agents.engine.interpret.interpreter import interpreted, interpreted_loop
from wsn_agents.engine.program import Program
from wsn_agents.jit import kernel


def runnable(function: Callable[..., Any], program: Program) -> Callable[..., Any]:
    """A loop that is the same for every protocol."""
    return kernel(function) if program.compiled else interpreted(function)


def with_protocol(template: Callable[..., Any], program: Program) -> Callable[..., Any]:
    """A clock's template, with the protocol's methods and records in its blanks."""
    return (compiled_loop if program.compiled else interpreted_loop)(template, program)
