"""One block's collection: the service flood, the packets' way to the sink, and route repair.

Sensors start on the tree that they know. One whose parent no longer answers keeps its packets and
asks its neighbours for a new route, as do its descendants and any sensor that had none. The packets
then go on along the repaired tree.
"""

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
    arrived: Bools  # (sensor, most samples): whether its k-th sample reached the sink
    joules: Floats  # (sensor, cause)
    parent: Ints  # after any repair: a sensor, -1 for the sink, -2 for no route
    hops: Ints  # 0 with no route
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
    samples: Ints,
    sample_bytes: int,
    extra_bytes: Ints,
    device: EnergySettings,
    burst: float | None,
    seed: int,
    block: int,
) -> Forwarded:
    """Send each living sensor's `samples`, of `sample_bytes` each, and its `extra_bytes` to the sink.

    The tree was built for the `known_*` masks; `alive` (by sensor) and `open` (by link) hold now.
    `burst` is the mean length of a run of lost packets, or None for independent loss.
    """
    keys = np.append(node_keys(network.ids), np.uint64(0))  # the last is the sink's
    hops = working_hops(network, alive, open)
    known = routing_tree(network, known_alive, known_open)
    intact = tree_over(hops, known.parent)
    samples = np.where(alive, samples, 0)
    payload = np.where(alive, samples * sample_bytes + extra_bytes, 0).astype(np.int64)
    packets = _pack(payload, known, device)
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

    routed = tree.parent != NO_ROUTE
    opening_s = account.control_s + account.turn_s[~routed].sum()
    return Forwarded(
        arrived=_arrived(packets, samples, payload, device),
        joules=account.joules,
        parent=tree.parent,
        hops=tree.hops,
        transmissions=account.transmissions,
        messages=account.messages,
        bytes=account.bytes,
        retries=account.retries,
        duplicates=account.duplicates,
        packets_lost=int(np.count_nonzero(packets.holder != SINK)),
        repairs=int(np.count_nonzero(routed & (tree.parent != known.parent))),
        schedule=cps_schedule(tree, account.turn_s, opening_s),
    )


def _flood_depth(hops: Hops, keys: Keys, stream: np.uint64) -> Floats:
    """The step in which each sensor first hears a flood from the sink, or infinity if it never does."""
    heard = uniform(stream, keys[hops.parent], keys[hops.child]) < hops.downlink
    return dijkstra(hops.graph(heard.astype(float)), indices=hops.sensors)[:-1]


def _pack(payload: Ints, tree: Tree, device: EnergySettings) -> Packets:
    """Cut each sensor's payload into packets, all full but the last."""
    turns = np.concatenate([tree.order, np.flatnonzero(tree.parent == NO_ROUTE)])
    counts = packet_count(device, payload[turns])
    origin = np.repeat(turns, counts)
    number = np.arange(len(origin)) - np.repeat(np.cumsum(counts) - counts, counts)
    carried = np.minimum(payload[origin] - number * device.payload_bytes, device.payload_bytes)
    return Packets(origin, carried + device.header_bytes, origin.copy())


def _arrived(packets: Packets, samples: Ints, payload: Ints, device: EnergySettings) -> Bools:
    """A sample needs every packet that holds a part of it, or of its even share of the extra bytes."""
    number = np.arange(samples.max(initial=0))
    arrived = number < samples[:, None]
    lost = packets.holder != SINK
    hit = np.unique(packets.origin[lost])
    origins, first_packets = np.unique(packets.origin, return_index=True)
    first = first_packets[np.searchsorted(origins, hit), None]
    size, count = payload[hit, None], np.maximum(samples[hit, None], 1)
    begin = np.minimum(number, count) * size // (count * device.payload_bytes)
    end = -(-np.minimum(number + 1, count) * size // (count * device.payload_bytes))
    lost_before = np.concatenate([[0], np.cumsum(lost)])
    arrived[hit] &= lost_before[first + begin] == lost_before[first + end]
    return arrived
