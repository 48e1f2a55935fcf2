"""Teaches Numba the `Values` of a protocol: a SIMD vector that behaves like one float.

A protocol is written for one number, and runs on all the lanes at once, in registers. Every
operation is lane by lane and correctly rounded, so the width never changes a result.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.extending import models, overload, register_model

from wsn_agents.gossip.protocol import norm

# Compiled code calls an intrinsic without its first argument, which a type checker cannot follow.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_SCALARS = (types.Float, types.Integer, types.Boolean)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Values{lanes}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _SCALARS) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, _SCALARS) else None


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.lanes))


def fill_lanes(builder: Any, vector: Any, value: Any) -> Any:
    """An LLVM vector with one value in every lane."""
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _fill(context: Any, builder: Any, scalar: Any, vector: Vector, value: Any) -> Any:
    return fill_lanes(
        builder, context.get_value_type(vector), context.cast(builder, value, scalar, types.float64)
    )


for _scalar in _SCALARS:
    lower_cast(_scalar, Vector)(_fill)


def _define(emit: Callable[[Any, Any, Any], Any], *functions: Any) -> None:
    """Give two-argument `functions` their meaning when either argument is a vector."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right
        return vector(vector, vector), lambda context, builder, signature, args: emit(builder, *args)

    def choose(left, right):  # type: ignore[no-untyped-def]
        kinds = (left, right)
        if any(isinstance(k, Vector) for k in kinds) and all(
            isinstance(k, (Vector, *_SCALARS)) for k in kinds
        ):
            return lambda left, right: apply(left, right)
        return None

    for function in functions:
        overload(function, jit_options={"forceinline": True})(choose)


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv, operator.itruediv)
_define(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), min)
_define(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), max)


@intrinsic
def lane(typing: Any, values: Any, index: Any) -> Any:
    return types.float64(values, types.int32), lambda _, builder, __, args: builder.extract_element(*args)


@overload(operator.neg)
def _negative(values):  # type: ignore[no-untyped-def]
    return (lambda values: values * -1.0) if isinstance(values, Vector) else None


@overload(abs)
def _magnitude(values):  # type: ignore[no-untyped-def]
    return (lambda values: max(values, -values)) if isinstance(values, Vector) else None


@overload(norm)
def _norm(values):  # type: ignore[no-untyped-def]
    if not isinstance(values, Vector):
        return None
    lanes = values.lanes

    def largest(values):  # type: ignore[no-untyped-def]
        found = 0.0
        for index in range(lanes):
            found = max(found, abs(lane(values, index)))
        return found

    return largest


@intrinsic
def spoke(typing: Any, result: Any) -> Any:
    """Whether a message goes out, given what `broadcast` or `send` returned: only False withholds it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        optional = types.Optional(types.boolean)
        given = context.make_helper(builder, optional, context.cast(builder, args[0], result, optional))
        return builder.or_(builder.not_(given.valid), given.data)

    return types.boolean(result), emit
