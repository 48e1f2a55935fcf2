"""A shard: some sensors, their gossip, and the parcels that keep their halo up to date.

It does no I/O. A runtime calls it, in a thread or as a Ray actor, and carries the parcels.
"""

from operator import attrgetter
from typing import Any

from wsn_agents.engine.halo import Parcel, pack, unpack
from wsn_agents.engine.motes import Motes
from wsn_agents.engine.partition import Piece
from wsn_agents.engine.shard_gossip import ShardGossip


class Shard:
    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self.motes = Motes(piece)
        self.gossip = ShardGossip(piece, self.motes)

    def call(self, method: str, arguments: tuple[Any, ...], *parcels: Parcel) -> Any:
        """Take in the peers' parcels, then run a method such as "gossip.advance"."""
        part = getattr(self, method.partition(".")[0])
        for parcel in parcels:
            unpack(parcel, part.tables, self.piece)
        return attrgetter(method)(self)(*arguments)

    def exchange(self, method: str, arguments: tuple[Any, ...], *parcels: Parcel) -> tuple[Parcel, Any]:
        """As `call`, and also pack what the peers need of the outcome."""
        result = self.call(method, arguments, *parcels)
        part = getattr(self, method.partition(".")[0])
        return pack(part.news(), part.tables, self.piece), result
