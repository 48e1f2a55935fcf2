"""The sink. It sees only delivered samples, positions and public settings."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from wsn_agents.arrays import Floats, Ints
from wsn_agents.sink.block import Block, Reconstruction

Mapper = Callable[[Callable[[Block], Reconstruction], Iterable[Block]], Iterable[Reconstruction]]


class Collector:
    def __init__(self, parallel_map: Mapper) -> None:
        self.parallel_map = parallel_map

    def receive(self, sensors: int, *packets: tuple[Ints, Floats]) -> Floats:
        """Put the shards' packets together as one block of (time, node, type) samples."""
        slots, _, types = packets[0][1].shape
        self.samples = np.full((slots, sensors, types), np.nan)
        for senders, samples in packets:
            self.samples[:, senders] = samples
        return self.samples

    def reconstruct(self, method: str, known: Block) -> Reconstruction:
        """Rebuild the block received, given all else that is `known`. Tiles are solved in parallel."""
        from wsn_agents.sink.tiles import restrict, solve_tiled, split, stitch

        block = replace(known, samples=self.samples)
        tiles = split(np.zeros((self.samples.shape[1], 1)) if block.positions is None else block.positions)
        if len(tiles) == 1:
            return solve_tiled(method, block)
        parts = self.parallel_map(partial(solve_tiled, method), (restrict(block, tile) for tile in tiles))
        return stitch(tiles, parts, self.samples.shape)
