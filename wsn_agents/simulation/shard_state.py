"""Streams the shards' tables to and from a checkpoint, through the driver, so no disk need be shared.

Entries are named by rank or by ranked link, so a run can resume on a different number of shards.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from wsn_agents.engine.runtime.base import Runtime

_ENTRY_BYTES = 2**24


def read_shards(runtime: Runtime, facts: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield from facts.items()
    for shard, sizes in enumerate(runtime.call("gossip.sizes")):
        for name, (by_link, row_bytes) in sizes.items():
            first, end = _bounds(runtime, by_link)[shard : shard + 2]
            rows = max(_ENTRY_BYTES // row_bytes, 1)
            for at in range(first, end, rows):
                table = runtime.call_one(shard, "gossip.read", name, at - first, min(at + rows, end) - first)
                yield f"{name} {'link' if by_link else 'row'} {at}", table


def write_shards(runtime: Runtime, entries: Iterator[tuple[str, Any]], step: int) -> None:
    runtime.call("gossip.sizes")  # delivers the pending parcels, which must not land on what is written
    for key, table in entries:
        name, axis, at = key.split()
        bounds = _bounds(runtime, axis == "link")
        for shard in range(len(runtime.places)):
            first, end = max(bounds[shard], int(at)), min(bounds[shard + 1], int(at) + table.shape[2])
            if first < end:
                part = table[:, :, first - int(at) : end - int(at)]
                runtime.call_one(shard, "gossip.write", name, first - bounds[shard], part)
    runtime.exchange("gossip.resume", (step,))


def _bounds(runtime: Runtime, by_link: bool) -> list[int]:
    return [0, *accumulate(place.owned_links if by_link else place.owned for place in runtime.places)]
