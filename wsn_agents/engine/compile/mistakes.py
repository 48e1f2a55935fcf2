"""Turns what is wrong with a protocol into one message that points at the user's line."""

import dis
import re
from typing import Any

from numba import types

from wsn_agents.engine.compile.records import Layout
from wsn_agents.gossip.hooks import ARGUMENTS, mistake


def check_fields(hook: str, method: Any, records: dict[str, Layout]) -> None:
    """Catch a misspelt field, or a write that the engine would discard."""
    roles, owner = dict(zip(method.__code__.co_varnames, ARGUMENTS[hook], strict=False)), None
    # In `a.b += c` the store comes long after the load, so owners are kept by the attribute's place.
    owners: dict[Any, Any] = {}
    for step in dis.get_instructions(method):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and step.positions:
            name = owners.setdefault(step.positions, owner)
            if name in roles and (problem := _field_problem(name, roles[name], step, records)):
                raise mistake(method, step.positions.lineno, problem)
        if step.opname not in ("COPY", "EXTENDED_ARG"):
            loaded = step.argval if "LOAD_FAST" in step.opname else None
            owner = loaded[-1] if isinstance(loaded, tuple) else loaded


def _field_problem(name: str, role: str, step: dis.Instruction, records: dict[str, Layout]) -> str | None:
    layout, field = records[role], step.argval
    fields = layout.kept | layout.given
    if field not in fields:
        remedy = f"Declare it in class {role.title()}."
        if role == "self":
            remedy = "Here self holds only the numeric options; make a helper a plain function."
        return f"{name} has no field '{field}' (it has: {', '.join(fields) or 'none'}). {remedy}"
    if step.opname == "STORE_ATTR" and (role == "self" or (field in layout.given and field != "estimate")):
        return f"{name}.{field} is read-only. Keep state in a field declared in class Sensor or Link."
    return None


def check_types(hook: str, compiled: Any, records: dict[str, Layout]) -> None:
    """Compile one method alone, so that a failure is known to be its own."""
    method, signature = compiled.py_func, tuple(records[argument].record for argument in ARGUMENTS[hook])
    try:
        compiled.compile(signature)
    except Exception as error:  # Numba raises several unrelated kinds
        # Numba gives the place in one of three forms.
        file, text = re.escape(method.__code__.co_filename), f"{getattr(error, 'loc', '')} {error}"
        place = re.search(file + r'(?: \(|", line )(\d+)', text)
        line = int(place[1]) if place else None
        raise mistake(
            method,
            line,
            f"this cannot be compiled: {_cause(error)}. Methods hold arithmetic and branches on numbers "
            "and Values; to compare Values, take their norm().",
        ) from None
    returned = compiled.overloads[signature].signature.return_type
    returned = returned.type if isinstance(returned, types.Optional) else returned
    if hook in ("broadcast", "send") and not isinstance(returned, types.Boolean | types.NoneType):
        raise mistake(
            method, None, "fill the fields of `message`, and return nothing, or False to stay silent."
        )


def _cause(error: Exception) -> str:
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    cause = lines[0] if lines else type(error).__name__
    if cause.startswith("No implementation"):
        cause = f"there is no {lines[1].removeprefix('>>> ')}"
    return re.sub(r"Values\d+", "Values", re.sub(r"Record\(.*?;(False|True)\)", "the record", cause))[
        :200
    ].rstrip(".")
