"""All that a shard needs to know about a scenario's gossip, decided once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.engine.compile.compiler import Variant
from wsn_agents.gossip.protocol import Protocol
from wsn_agents.gossip.state import StoppingRule
from wsn_agents.own_code.shipping import ByValue

# A short float keeps a sign and eight bits of exponent, as float32 and bfloat16 do.
_EXPONENT_BITS = 8


@dataclass(frozen=True)
class Program(ByValue):
    protocol: Protocol
    variant: Variant
    beacons: bool  # sensors watch links and survey the network
    rule: StoppingRule
    seed: int
    delay: int
    burst: float | None
    bits: int
    links: int  # in the whole network

    @property
    def split(self) -> float:
        """The factor with which Veltkamp's splitting rounds a double to `bits`, or 0 to leave it."""
        dropped = 53 - (self.bits - _EXPONENT_BITS)
        return 2.0**dropped + 1 if dropped > 0 else 0.0


@dataclass(frozen=True)
class Prices:
    """What each counter of a look costs: SENT and HEARD, then the columns of `Beacons.counts`."""

    joules: Floats
    bytes: Floats

    def charge(self, counters: Any) -> Floats:
        """Joules for each row of counters, summed in a fixed order."""
        return sum((counters[..., k] * price for k, price in enumerate(self.joules)), np.zeros(()))


class Battery(NamedTuple):
    joules: Floats  # by row: the charge at the start of the session
    most_a_round: float  # that any sensor can spend
