"""The sink. It sees only delivered samples, positions and public settings."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from wsn_agents.arrays import Floats, Ints
from wsn_agents.own_code.shipping import ByValue
from wsn_agents.sensing.kinds import Kind
from wsn_agents.sink.answer import answer
from wsn_agents.sink.block import Block, Reconstruction
from wsn_agents.sink.method import SinkMethod
from wsn_agents.sink.tiles import Mapper, solve_tiled


@dataclass(frozen=True)
class Request(ByValue):
    """How the sink is to rebuild what it has received."""

    method: SinkMethod
    kinds: tuple[Kind, ...]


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

    def reconstruct(self, request: Request, known: Block) -> Reconstruction:
        """Rebuild the block received, given all else that is `known`. Tiles are solved in parallel."""
        solver = partial(solve_tiled, request.method, mapper=self.parallel_map)
        return answer(solver, replace(known, samples=self.samples), request.kinds)
