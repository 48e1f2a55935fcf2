"""How sensors find their routes: a flood from the sinks, in which each says what its best route costs.

The flood is the service packet of each block, so every block's tree is new, and goes round whatever has
failed since the last. A cost is the expected number of transmissions to a sink. Costs only fall during
a flood, and a parent's is always below its child's, so a route never loops.

A sensor calls the good neighbours that it has not heard a few times. One that the flood misses altogether
asks for a route afterwards, for as long as its weakest link may need.
"""

import math
from typing import NamedTuple

from wsn_agents.radio.air import RELAY
from wsn_agents.radio.said import ADDRESS_BYTES, Said

NO_ROUTE = -2
WORTH_SAYING = 0.5  # transmissions: a lesser gain is taken, but not passed on
_GOOD_COST, _MOST_CALLS, _MOST_ASKS = 3.0, 3, 100


class Beacon(NamedTuple):
    cost: float
    calls: frozenset[int]  # the neighbours that it has not heard, and that are to answer


class Hop(NamedTuple):
    cost: float
    patience: int  # calls, after which the neighbour is taken for dead


class RouteFinder:
    """A sensor or, as a `root`, a sink."""

    def __init__(self, id: int, hops: dict[int, Hop], sizes: tuple[int, int], root: bool) -> None:
        """`sizes` are the payloads of the service packet, which is its first beacon, and of later ones."""
        self.id, self.hops, (self.size, self.later_size) = id, hops, sizes
        self.cost, self.parent = 0.0 if root else math.inf, NO_ROUTE
        self.said, self.said_in, self.due = math.inf, 0, root
        self.unheard = {
            id: min(hop.patience, _MOST_CALLS) for id, hop in hops.items() if hop.cost <= _GOOD_COST
        }
        self.asks = 0

    def ask(self) -> bool:
        """Begin to ask for a route, if it has none and has neighbours. Says whether it does."""
        if self.cost == math.inf:
            self.asks = min(max((hop.patience for hop in self.hops.values()), default=0), _MOST_ASKS)
        return self.asks > 0

    def hear(self, sender: int, beacon: Beacon | None) -> None:
        if beacon is None:
            return
        if beacon.cost < math.inf:
            self.unheard.pop(sender, None)
        hop = self.hops[sender].cost
        if beacon.cost + hop < self.cost:
            self.cost, self.parent, self.asks = beacon.cost + hop, sender, 0
        has_missed_one = beacon.cost > self.cost + hop + WORTH_SAYING
        self.due |= self.cost < self.said - WORTH_SAYING or has_missed_one or self.id in beacon.calls

    def speak(self, turn: int) -> list[Said]:
        if self.asks:
            self.asks -= 1
            return [Said(Beacon(math.inf, frozenset()), self.later_size, RELAY)]
        # A beacon takes one turn to get there, and its answer another to get back.
        is_overdue = self.said < math.inf and turn >= self.said_in + 2
        calls = frozenset(self.unheard if is_overdue else ())
        if not (self.due or calls):
            return []
        if is_overdue or self.said == math.inf:
            self.said_in = turn
        if calls:
            self.unheard = {neighbour: left - 1 for neighbour, left in self.unheard.items() if left > 1}
        said = Said(Beacon(self.cost, calls), self.size + ADDRESS_BYTES * len(calls), RELAY)
        self.said, self.size, self.due = self.cost, self.later_size, False
        return [said]

    @property
    def silent(self) -> bool:
        return not (self.due or self.asks or (self.unheard and self.cost < math.inf))
