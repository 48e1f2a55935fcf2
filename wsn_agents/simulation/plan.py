"""Works out from a scenario how its gossip is to run: on which links, compiled how, at what price."""

from typing import Any

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.energy.power import message_cost, payload_cost
from wsn_agents.engine.compile.compiler import Variant
from wsn_agents.engine.compile.records import layouts
from wsn_agents.engine.shard.allocation import session_bytes
from wsn_agents.engine.shard.partition import Placement
from wsn_agents.engine.shard.program import Prices, Program
from wsn_agents.errors import InputError
from wsn_agents.gossip.control.certificate import FIELDS
from wsn_agents.gossip.protocol import Graph
from wsn_agents.gossip.state import (
    BEACON_BYTES,
    GROUP_COLUMNS,
    HEARTBEAT,
    NARROW_LANES,
    WIDE_LANES,
    StoppingRule,
)
from wsn_agents.radio import ideal
from wsn_agents.scenario import Scenario
from wsn_agents.topology.graph import at_both_ends, components, keep_links
from wsn_agents.topology.world import World

# From this many sensors on, the observer looks only once in LARGE_STRIDE rounds.
LARGE_NETWORK = 50_000
LARGE_STRIDE = 16
_SMALL_STRIDE = 64
# A block's columns are gossiped in chunks whose arrays take about this much over all shards.
_CHUNK_BYTES = 2**28


class Plan:
    def __init__(self, scenario: Scenario, world: World, blockwise: bool) -> None:
        """`blockwise` gossip is a block's columns, with gaps. Otherwise every sensor has one reading."""
        self.scenario, self.settings, self.blockwise = scenario, scenario.gossip, blockwise
        self.tolerance = self.settings.tolerance or 0.0
        network, links = world.network, scenario.links
        self._used: Bools | None = None
        if self.settings.scope == "cluster":
            self._used = np.equal(*at_both_ends(network.indptr, network.indices, network.clusters))
        self.network = network if self._used is None else keep_links(network, self._used)
        self.graph = Graph(self.network.indptr, self.network.indices)
        delivery = self.network.delivery
        uniform = delivery.strides == (0,) or len(delivery) < 2
        self.loss = 1 - np.array([delivery[0] if len(delivery) else 1.0] if uniform else delivery, float)

        self.protocol = protocol = scenario.protocol()
        self.weights = self._checked_weights(protocol.prepare(self.graph))
        self.random_fates = bool(self.loss.any() or links.delay or world.scripted)
        watches = self.settings.stop == "sensors" or protocol.surveys
        # Batteries are watched only if one could run out, as a part-used one always could.
        self.most_joules_a_round = self._most_joules_a_round()
        self.mortal = (
            blockwise or self.most_joules_a_round * self.settings.max_rounds >= scenario.energy.battery_j
        )
        changes = world.scripted or self.mortal
        beacons = watches or (changes and protocol.watches_links)
        faults = beacons or changes or links.delay > 0 or links.bits < 64
        lossy = faults or self.random_fates
        self.program = Program(
            protocol,
            Variant(WIDE_LANES if blockwise else NARROW_LANES, self.weights is not None, lossy, faults),
            beacons,
            StoppingRule(self.tolerance, self.settings.stop == "sensors"),
            seed=scenario.seed,
            delay=links.delay,
            burst=links.burst,
            bits=links.bits,
            links=len(self.network.indices),
        )

        large = self.network.size >= LARGE_NETWORK
        self.look_every = LARGE_STRIDE if large else 1
        self.longest_stride = _SMALL_STRIDE
        if blockwise or self.settings.scope == "neighbourhood":
            self.longest_stride = 1
        elif large:
            # With beacons a round is slower and a sensor's state larger, so a shallower halo is cheaper.
            self.longest_stride = LARGE_STRIDE // 4 if beacons else LARGE_STRIDE
        # How long a stopped sensor may need to notice a change, and how long the error may stand still.
        worst = self.loss.max(keepdims=True)
        patience = int(ideal.patience(worst, links.burst, links.delay, self.program.links)[0])
        self.settle = HEARTBEAT * (patience + 1) + links.delay
        hop = (1 + links.delay) / (1 - ideal.stays_bad(worst, links.burst)[0])
        self.stall = self.settle + (200 + 4 * self.network.size) * hop

    def open_links(self, world: World) -> Bools:
        return world.open if self._used is None else world.open[self._used]

    def components(self, world: World | None = None) -> Ints:
        """Who agrees with whom now or, without a world, who ever could."""
        masks = (self.open_links(world), world.alive) if world else ()
        return components(self.graph.indptr, self.graph.indices, *masks)

    def configuration(self, place: Placement) -> tuple[Any, ...]:
        """The arguments of `ShardGossip.configure`."""
        links = place.links[: place.computed_links]
        weights = None if self.weights is None else self.weights[links]
        return (
            self.program,
            weights,
            self.loss[links] if len(self.loss) > 1 else self.loss,
            links[: len(links) * self.random_fates],
        )

    def chunks(self, columns: int) -> list[slice]:
        """Equal chunks of whole groups. They depend on the scenario alone, and each is a message."""
        groups = -(-columns // GROUP_COLUMNS)
        count = -(-groups // max(_CHUNK_BYTES // self.bytes_needed(GROUP_COLUMNS), 1))
        width = GROUP_COLUMNS * -(-groups // count)
        return [slice(first, min(first + width, columns)) for first in range(0, columns, width)]

    def bytes_needed(self, columns: int) -> int:
        return session_bytes(self.program, self.network.size, self.program.links, columns)

    def prices(self, columns: int) -> Prices:
        device, message = self.scenario.energy, layouts(self.protocol, 1)["message"].kept.values()
        numbers = sum((3 * columns if self.blockwise else 2) if kind == "Values" else 1 for kind in message)
        costs = (
            message_cost(device, -(-numbers * self.scenario.links.bits // 8)),
            message_cost(device, BEACON_BYTES),
            self._attachment(8 * columns * (FIELDS if self.blockwise else FIELDS - 2)),
            self._attachment(8 * columns),
        )
        return Prices(
            joules=np.array([(cost.send_j, cost.receive_j) for cost in costs]).ravel(),
            bytes=np.array([(cost.bytes, 0.0) for cost in costs]).ravel(),
        )

    def _attachment(self, size: int) -> Any:
        """What it adds to a beacon, which is more packets if it does not fit."""
        device = self.scenario.energy
        return (payload_cost if BEACON_BYTES + size <= device.payload_bytes else message_cost)(device, size)

    def _most_joules_a_round(self) -> float:
        return float(
            self.prices(1).joules.sum() * (self.network.degrees.max() + 1) * (self.scenario.links.delay + 1)
        )

    def _checked_weights(self, weights: Any) -> Floats | None:
        if weights is not None and np.shape(weights) != self.graph.indices.shape:
            raise InputError(
                f"{type(self.protocol).__name__}.prepare() returned shape {np.shape(weights)}. Return None, "
                f"or one weight for each of the {len(self.graph.indices)} entries of graph.indices."
            )
        return None if weights is None else np.asarray(weights, float)
