"""A shard: some sensors, their gossip, and the parcels that keep their halo up to date.

It does no I/O. A runtime calls it, in a thread or as a Ray actor, and carries the parcels.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from wsn_agents.engine.shard.gossip import ShardGossip
from wsn_agents.engine.shard.halo import Parcel, pack, unpack
from wsn_agents.engine.shard.motes import Motes
from wsn_agents.engine.shard.partition import Subgraph
from wsn_agents.engine.shard.spreading import ShardSpreading


class Shard:
    def __init__(self, subgraph: Subgraph) -> None:
        self.load(subgraph)

    def load(self, subgraph: Subgraph) -> None:
        """Become this part of a network, with no state."""
        self.subgraph = subgraph
        self.motes = Motes(subgraph)
        self.gossip = ShardGossip(subgraph, self.motes)
        self.spreading = ShardSpreading(self.motes)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run `function(shard, *arguments)` where the shard lives."""
        return function(self, *arguments)

    def call(self, method: str, arguments: tuple[Any, ...], *parcels: Parcel) -> Any:
        """Take in the peers' parcels, then run a method such as "gossip.advance"."""
        for parcel in parcels:
            unpack(parcel, getattr(self, method.partition(".")[0]).tables, self.subgraph)
        return attrgetter(method)(self)(*arguments)

    def exchange(self, method: str, arguments: tuple[Any, ...], *parcels: Parcel) -> tuple[Parcel, Any]:
        """As `call`, and also pack what the peers need of the outcome."""
        result = self.call(method, arguments, *parcels)
        part = getattr(self, method.partition(".")[0])
        return pack(part.news(), part.tables, self.subgraph), result
