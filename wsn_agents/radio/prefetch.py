"""A hint that a row of an array will soon be needed. It never changes a result.

In a large network every frame touches memory that has left the cache. A loop that branches on what it
loads waits for one miss after another, while hints let the processor fetch them all at once.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from wsn_agents.arrays import Table
from wsn_agents.jit import overloaded
from wsn_agents.radio.air import (
    ACCESS,
    DELIVERED,
    FRAME_END,
    NOISE,
    RECEIVED,
    RECEIVING_TIME,
    SENDING_TIME,
    SENT,
    Air,
)
from wsn_agents.radio.heap import NEVER, first

_CACHED_SENSORS = 20_000  # up to here, fetching ahead costs more than it saves
_ROWS_IN_A_LINE = 4
_INLINED: Any = {"_nrt": False, "forceinline": True}


def look_ahead(air: Air) -> None:
    """Fetch what the next event will need, while this one runs."""
    time, kind, node = first(air.events)
    if len(air.radios) <= _CACHED_SENSORS or time == NEVER:
        return
    start, end = np.uint64(air.signal_ptr[node]), np.uint64(air.signal_ptr[node + 1])
    counts = air.counts[air.macs[node].traffic]
    if kind == ACCESS:
        prefetch(counts[SENT], node)
        prefetch(counts[SENDING_TIME], node)
        for at in range(start, end, np.uint64(_ROWS_IN_A_LINE)):
            prefetch(air.signals, at)
        return
    for at in range(start, end):
        prefetch(air.radios, air.signals[at].hearer)
    if kind == FRAME_END:
        for at in range(air.indptr[node], air.indptr[node + 1], _ROWS_IN_A_LINE):
            prefetch(air.links, at)
        for at in range(start, end):
            if air.signals[at].link >= 0:
                for counter in (RECEIVED, DELIVERED, RECEIVING_TIME, NOISE):
                    prefetch(counts[counter], air.signals[at].hearer)


@overloaded
def prefetch(array: Table, row: int) -> None:
    """`array` is contiguous and has one dimension. Any `row` is safe, as nothing is read."""


@intrinsic
def _hint(typing: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(data, [context.cast(builder, values[1], row, types.intp)])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, every_level, of_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, every_level, of_data]
        )
        return context.get_dummy_value()

    return types.void(array, row), generate


@overload(prefetch, jit_options=_INLINED, strict=False)
def _compiled_prefetch(array: Any, row: Any) -> Any:
    return lambda array, row: _hint(array, row)  # type: ignore[call-arg]
