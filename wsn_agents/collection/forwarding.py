"""One block's collection: the service flood, the packets' way to the sink, and route repair.

Sensors start on the tree that they know. One whose parent no longer answers keeps its packets and
asks its neighbours for a new route, as do its descendants and any sensor that had none. The packets
then go on along the repaired tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import dijkstra

from wsn_agents.arrays import Bools, Floats, Ints, Keys
from wsn_agents.collection.account import Account
from wsn_agents.collection.relay import Packets, Traffic, relay
from wsn_agents.collection.routing import (
    NO_ROUTE,
    SINK,
    Hops,
    Tree,
    catchments,
    least_cost_tree,
    routing_tree,
    tree_over,
    working_hops,
)
from wsn_agents.collection.schedule import Schedule, cps_schedule
from wsn_agents.draws import node_keys, random_bits, stream_key, uniform
from wsn_agents.energy.power import packet_count
from wsn_agents.energy.settings import EnergySettings
from wsn_agents.topology.network import Network


@dataclass(frozen=True)
class Forwarded:
    arrived: Bools  # (sensor, most packets): whether its k-th packet reached the sink
    joules: Floats  # (sensor, cause)
    parent: Ints  # after any repair: a sensor, -1 for the sink, -2 for no route
    hops: Ints  # 0 with no route
    station: Ints  # at which its route ends; -1 with none
    transmissions: int  # packets sent by sensors: data, repeats, acknowledgements and control
    messages: int  # packets heard, by sensors or the sink
    bytes: int  # of the transmissions, headers included
    retries: int  # repeats of data packets
    duplicates: int  # repeats that the parent already had, because an acknowledgement was lost
    packets_lost: int  # data packets of living sensors that did not reach the sink
    repairs: int  # sensors that took a new parent
    schedule: Schedule


def forward(
    network: Network,
    *,
    alive: Bools,
    open: Bools,
    known_alive: Bools,
    known_open: Bools,
    sizes: Sequence[Sequence[int]],
    device: EnergySettings,
    burst: float | None,
    seed: int,
    block: int,
) -> Forwarded:
    """Send each living sensor's packets to the sink. `sizes` has their payloads' bytes, by sensor.

    The tree was built for the `known_*` masks; `alive` (by sensor) and `open` (by link) hold now.
    `burst` is the mean length of a run of lost packets, or None for independent loss.
    """
    keys = np.append(node_keys(network.ids), np.uint64(0))  # the last is the sink's
    hops = working_hops(network, alive, open)
    known = routing_tree(network, known_alive, known_open)
    intact = tree_over(hops, known.parent)
    payloads = np.zeros((network.size, max(map(len, sizes), default=0)), np.int64)
    for sensor in np.flatnonzero(alive).tolist():
        payloads[sensor, : len(sizes[sensor])] = sizes[sensor]
    packets, number = _in_turn(payloads, known, device)
    account = Account(device, network.size)

    def carry(tree: Tree, stage: str) -> Traffic:
        hop_keys = random_bits(stream_key(seed, "forwarding", block, stage), keys[:-1], keys[tree.parent])
        traffic = relay(packets, tree, hop_keys, device.retries, burst)
        account.charge_data(tree, traffic)
        return traffic

    account.charge_flood(alive, _flood_depth(hops, keys, stream_key(seed, "service", block)))
    traffic = carry(replace(intact, parent=known.parent), "known")
    cut_off = alive & (intact.hops == 0)
    tree = intact
    if cut_off.any():
        tree = tree_over(hops, np.where(cut_off, least_cost_tree(hops).parent, intact.parent))
        carry(tree, "repaired")
    # A sensor cannot tell a dead parent from bad luck until it has asked.
    account.charge_repair(hops, cut_off | (traffic.acknowledged < traffic.offered), tree)

    arrived, lost = payloads > 0, packets.holder != SINK
    arrived[packets.origin[lost], number[lost]] = False
    routed, station = tree.parent != NO_ROUTE, catchments(tree, network.sink)
    opening_s = account.control_s + account.turn_s[~routed].sum()
    return Forwarded(
        arrived=arrived,
        joules=account.joules,
        parent=tree.parent,
        hops=tree.hops,
        station=station,
        transmissions=account.transmissions,
        messages=account.messages,
        bytes=account.bytes,
        retries=account.retries,
        duplicates=account.duplicates,
        packets_lost=int(np.count_nonzero(lost)),
        repairs=int(np.count_nonzero(routed & (tree.parent != known.parent))),
        schedule=cps_schedule(tree, account.turn_s, opening_s, station),
    )


def _flood_depth(hops: Hops, keys: Keys, stream: np.uint64) -> Floats:
    """The step in which each sensor first hears a flood from the sink, or infinity if it never does."""
    heard = uniform(stream, keys[hops.parent], keys[hops.child]) < hops.downlink
    return dijkstra(hops.graph(heard.astype(float)), indices=hops.sensors)[:-1]


def _in_turn(payloads: Ints, tree: Tree, device: EnergySettings) -> tuple[Packets, Ints]:
    """What goes on the air, and its column in `payloads`. A payload that is too long goes in pieces."""
    turns = np.concatenate([tree.order, np.flatnonzero(tree.parent == NO_ROUTE)])
    ordered = payloads[turns].ravel()
    pieces = packet_count(device, ordered)
    whole = np.repeat(np.arange(len(ordered)), pieces)
    piece = np.arange(len(whole)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    carried = np.minimum(ordered[whole] - piece * device.payload_bytes, device.payload_bytes)
    turn, number = np.divmod(whole, max(payloads.shape[1], 1))
    return Packets(turns[turn], carried + device.header_bytes, turns[turn]), number
