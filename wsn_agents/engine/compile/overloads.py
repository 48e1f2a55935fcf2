"""Functions that a rewritten method calls, whose code depends on the types of their arguments."""

# mypy: allow-untyped-defs

import functools
import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from wsn_agents.engine.compile.lanes import Lanes, lane
from wsn_agents.engine.compile.operations import assign, number, operation
from wsn_agents.gossip.protocol import norm
from wsn_agents.linking import Part

OPTIONS: Any = {"forceinline": True, "boundscheck": True, "error_model": "numpy", "pipeline_class": Part}


def _by_type(choose: Any) -> Any:
    """Make a function that exists only in compiled code, from one that picks its code by type."""

    def stub(*_: Any) -> None:
        raise NotImplementedError

    overload(stub, jit_options=OPTIONS, prefer_literal=False)(choose)
    return stub


@_by_type
def as_array(value):
    """Lists and tuples of numbers stand for arrays, as they do in NumPy."""
    if isinstance(value, types.List | types.BaseTuple):
        return lambda value: np.array(number(value))
    return lambda value: number(value)


@_by_type
def set_item(target, index, value):
    if not isinstance(target, types.Array):
        return lambda target, index, value: operator.setitem(target, index, value)
    parts = tuple(index) if isinstance(index, types.BaseTuple) else (index,)
    whole = sum(isinstance(part, types.Integer) for part in parts)
    views = all(isinstance(part, types.Integer | types.SliceType | types.EllipsisType) for part in parts)
    if views and whole < target.ndim:
        return lambda target, index, value: assign(target[index], as_array(value))

    def scatter(target, index, value):
        target[index] = number(value)

    return scatter


@_by_type
def set_all(target, value):
    """`target[:] = value`, which keeps a shape that is known."""
    if isinstance(target, types.Array):
        return lambda target, value: assign(target, as_array(value))
    return lambda target, value: operator.setitem(target, slice(None), value)


@functools.cache
def set_field(name: str) -> Any:
    """`record.name = value`. An array is copied into its field."""

    @_by_type
    def choose(record, value):
        kind = record.typeof(name)
        if isinstance(kind, types.Array):
            return lambda record, value: assign(getattr(record, name), as_array(value))
        store = record.setter(name)
        if isinstance(kind, Lanes):
            return lambda record, value: store(record, value)
        return lambda record, value: store(record, number(value))

    return choose


@_by_type
def pick(condition, chosen, other):
    return lambda condition, chosen, other: chosen if condition else other


_larger, _smaller = operation(np.maximum, True), operation(np.minimum, True)


@_by_type
def clipped(value, low, high):
    return lambda value, low, high: _smaller((_larger((value, low)), high))


@overload(norm, jit_options=OPTIONS)
def _norm(values):
    if isinstance(values, Lanes) and not values.shadowed:
        count = values.count

        def largest_lane(values):
            found = 0.0
            for index in range(count):
                found = max(found, abs(lane(values, index)))
            return found

        return largest_lane
    if not isinstance(values, types.Array):
        return lambda values: abs(number(values))

    def largest(values):
        found = 0.0
        for value in values.flat:
            found = max(found, abs(value))
        return found

    return largest
