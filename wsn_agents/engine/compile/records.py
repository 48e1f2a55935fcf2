"""The `self`, `sensor`, `link` and `message` that a protocol's methods see.

Each is a record on the stack, which the compiler keeps in registers. Its first `stored` slots of
eight bytes are copied from and to a row of a table; the engine fills the rest.
"""

import functools
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from wsn_agents.engine.compile.vectors import Vector, fill_lanes, intrinsic
from wsn_agents.errors import InputError
from wsn_agents.gossip.protocol import Protocol, Values

SLOT = 8
_KINDS = {"float": types.float64, "int": types.int64, "bool": types.boolean}


class _Record(types.Record):
    @property
    def dtype(self) -> np.dtype:
        # NumPy has no type for a vector field, and only the size is asked for.
        return np.dtype(f"V{self.size}")


register_model(_Record)(models.RecordModel)


@dataclass(frozen=True)
class Layout:
    kept: dict[str, str]  # field name to "Values", "float", "int" or "bool"
    given: dict[str, str]  # the fields that the engine fills
    lanes: int

    def slots(self, kind: str) -> int:
        return self.lanes if kind == Values.__name__ else 1

    @property
    def stored(self) -> int:
        return sum(map(self.slots, self.kept.values()))

    @property
    def floats(self) -> int:
        return sum(self.slots(kind) for kind in self.kept.values() if kind not in ("int", "bool"))

    @property
    def record(self) -> types.Record:
        fields: list[Any] = []
        offset = 0
        for name, kind in (self.kept | self.given).items():
            fields.append((name, {"type": _KINDS.get(kind) or Vector(self.lanes), "offset": offset}))
            offset += SLOT * self.slots(kind)
        return _Record(fields, max(offset, SLOT), aligned=False)


def layouts(protocol: Protocol, lanes: int) -> dict[str, Layout]:
    """The four records of a protocol, by the names that its methods call them."""
    numbers = {name: value for name, value in protocol.options().items() if not isinstance(value, str)}
    found = {
        "self": Layout({n: "float" if isinstance(v, float) else "int" for n, v in numbers.items()}, {}, lanes)
    }
    for part in ("Sensor", "Link", "Message"):
        given = dict(_declared(getattr(Protocol, part)))
        # `value` leads every message, so that NaN in a message's first slot can mean silence.
        kept = {"value": given.pop("value")} if part == "Message" else {}
        kept |= {name: kind for name, kind in _declared(getattr(protocol, part)).items() if name not in given}
        floats_first = sorted(kept.items(), key=lambda field: field[1] in ("int", "bool"))
        found[part.lower()] = Layout(dict(floats_first), given, lanes)
    return found


@functools.lru_cache(64)
def _declared(part: type) -> dict[str, str]:
    fields = {}
    for base in reversed(part.__mro__):
        for name, annotation in inspect.get_annotations(base).items():
            kind = str(getattr(annotation, "__name__", annotation)).rpartition(".")[2]
            if kind not in (*_KINDS, Values.__name__):
                raise InputError(
                    f"{part.__qualname__}.{name} is declared as {kind}. Use Values, float, int or bool."
                )
            if name in vars(base):
                raise InputError(
                    f"{part.__qualname__}.{name} has a default. Fields start at zero: set it in start()."
                )
            fields[name] = kind
    return fields


@intrinsic
def prefetch(typing: Any, table: Any, row: Any) -> Any:
    """Ask the processor to start loading a row of a table."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, word = context.make_array(table)(context, builder, args[0]), ir.IntType(32)
        offset = builder.mul(args[1], builder.extract_value(array.strides, 0))
        address = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, into every cache, as data
        return context.get_dummy_value()

    return types.none(table, types.uint64), emit


def accessors(layout: Layout) -> dict[str, Any]:
    """Compiled functions for one record.

    They are `blank()`, `fetch(table, row)`, `store(table, row, record)`, `copy(record)`, and
    `blend(record, other, mask)`, which makes `record` equal to `other` if the mask's bits are set.
    """
    record, stored = layout.record, layout.stored

    def allocate(builder: Any) -> Any:
        return cgutils.alloca_once(builder, ir.ArrayType(ir.IntType(8), record.size), zfill=True)

    def address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.gep(data, [builder.mul(args[1], args[1].type(stored))])

    def copy(builder: Any, target: Any, source: Any) -> None:
        cgutils.raw_memcpy(builder, target, source, cgutils.intp_t(stored), SLOT)

    @intrinsic
    def blank(typing: Any) -> Any:
        return record(), lambda context, builder, signature, args: allocate(builder)

    @intrinsic
    def fetch(typing: Any, table: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            fetched = allocate(builder)
            copy(builder, fetched, address(context, builder, signature, args))
            return fetched

        return record(table, types.uint64), emit

    @intrinsic
    def store(typing: Any, table: Any, row: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            copy(builder, address(context, builder, signature, args), args[2])
            return context.get_dummy_value()

        return types.none(table, types.uint64, record), emit

    @intrinsic
    def duplicate(typing: Any, original: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            twin = allocate(builder)
            cgutils.raw_memcpy(builder, twin, args[0], cgutils.intp_t(record.size), 1)
            return twin

        return record(record), emit

    @intrinsic
    def blend(typing: Any, target: Any, other: Any, mask: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            for name, kind in (layout.kept | layout.given).items():
                _blend_field(
                    builder,
                    args[0],
                    args[1],
                    args[2],
                    record.offset(name),
                    layout.slots(kind),
                    kind == "bool",
                )
            return context.get_dummy_value()

        return types.none(record, record, types.int64), emit

    return {"blank": blank, "fetch": fetch, "store": store, "copy": duplicate, "blend": blend}


def _blend_field(
    builder: Any, target: Any, other: Any, mask: Any, offset: int, slots: int, one_byte: bool
) -> None:
    """Take the bits under the mask from `other`. A field that is the same in both compiles to nothing."""
    bits: Any = ir.IntType(8 if one_byte else 64)
    mask = builder.trunc(mask, bits)
    if slots > 1:
        bits = ir.VectorType(bits, slots)
        mask = fill_lanes(builder, bits, mask)
    mine, theirs = (cgutils.get_record_member(builder, record, offset, bits) for record in (target, other))
    kept = builder.load(mine, align=1)
    builder.store(
        builder.xor(kept, builder.and_(builder.xor(kept, builder.load(theirs, align=1)), mask)), mine, align=1
    )
