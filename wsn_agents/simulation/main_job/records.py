"""What is kept of each block."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.sink.block import Reconstruction

FORWARDING_COUNTS = ("transmissions", "messages", "bytes", "retries", "duplicates", "packets_lost", "repairs")


@dataclass
class Sensed:
    """A block up to its arrival at the sink."""

    measured: Floats  # (time, node, type), NaN where not sampled
    filtered: Floats
    gamma: Floats
    received: Floats
    restored: Floats | None  # `received` with the filter undone, if the sink can do that
    sigma: Floats  # by type
    scheduled: float  # slots, for the mean sensor
    joules: Floats  # (node, cause)
    drained_at: Floats  # by node: the share of the block after which its battery was empty, or NaN
    gossiped: bool
    unfiltered: int  # sensors that were alone or could not trust their gossip
    rounds: int
    verdicts: list[str]
    trace: Floats
    drops: Ints
    forwarding: dict[str, int]
    parent: Ints
    hops: Ints
    station: Ints
    schedule: Floats  # (2, node): start and end in seconds
    schedule_s: float
    gossip_s: float  # on the air, before the schedule starts
    gossip_memory_bytes: int  # the most that any sensor needs
    arrival_s: Floats  # by node: from the block's last slot until the sink has its packets
    digest: str

    def samples(self, *, restored: bool) -> Floats:
        return self.restored if restored and self.restored is not None else self.received


class Probe(NamedTuple):
    """What `Steps.judge` makes of some sensors' samples, with the filter and without it."""

    sensors: Ints
    filtered: Floats
    unfiltered: Floats


@dataclass
class BlockResult:
    truth: Floats
    sensed: Sensed
    reconstructions: dict[str, Reconstruction]
    probe: Probe | None
    events: list[dict[str, Any]]
    alive: Bools
    slots_up: Ints  # by sensor
