"""Carries packets up a tree, one attempt at a time, with acknowledgements and bounded retries.

Each direction of a hop is a two-state (Gilbert-Elliott) chain that steps once for each attempt, on
hashed draws. The one loop is interpreted for small jobs, which then never wait for Numba, and compiled
for large ones. Both give the same counts.
"""

from typing import NamedTuple

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints, Keys
from wsn_agents.collection.routing import NO_ROUTE, Tree
from wsn_agents.draws import mix, random_bits, to_unit, uniform
from wsn_agents.jit import kernel

DROPPED = -3
INTERPRETED_HOPS = 20_000  # about as long as Numba takes to load


class Packets(NamedTuple):
    """By packet, in the order of their turns."""

    origin: Ints
    size: Ints  # bytes, header included
    holder: Ints  # a sensor, SINK or DROPPED; `relay` moves it


class Traffic(NamedTuple):
    """By sensor. The first three have two columns: attempts and their bytes."""

    own: Ints  # sent to its parent, of its own packets
    relayed: Ints  # sent to its parent, of others' packets
    caused: Ints  # sent by anyone, of its packets
    heard: Ints  # attempts that its parent heard, and so acknowledged
    acknowledged: Ints  # acknowledgements that it heard
    offered: Ints  # distinct packets that it tried to send
    passed: Ints  # distinct packets that its parent heard


class _Channel(NamedTuple):
    """By sensor and direction: to its parent, and back."""

    key: Keys
    after_success: Floats  # the chance of delivery when the attempt before got through
    after_loss: Floats
    clear: Bools  # whether the attempt before got through


def relay(packets: Packets, tree: Tree, keys: Keys, retries: int, burst: float | None) -> Traffic:
    """Move every held packet as far as it gets. `keys` gives each sensor's hop its own draws.

    A sensor that has a parent but an uplink of 0 spends all its retries on one packet, and from then
    on keeps what it has, like a sensor with no route.
    """
    sensors = len(keys)
    traffic = Traffic(*np.zeros((3, sensors, 2), np.int64), *np.zeros((4, sensors), np.int64))
    work = tree.hops[packets.holder[packets.holder >= 0]].sum()
    carry = _carry if work <= INTERPRETED_HOPS else kernel(_carry)
    with np.errstate(over="ignore"):
        carry(packets, tree.parent.copy(), tree.uplink == 0, _channel(tree, keys, burst), retries, traffic)
    return traffic


def _channel(tree: Tree, keys: Keys, burst: float | None) -> _Channel:
    delivery = np.column_stack([tree.uplink, tree.downlink])
    after_success = after_loss = delivery
    if burst is not None:
        # Runs of losses last `burst` attempts on average, and no less than under independent loss.
        rate = 1 / np.maximum(burst * delivery, 1)
        after_loss, after_success = rate * delivery, 1 - rate * (1 - delivery)
    key = random_bits(keys[:, None], np.arange(2))
    return _Channel(key, after_success, after_loss, uniform(key, -1) < delivery)


def _carry(
    packets: Packets, parent: Ints, broken: Bools, channel: _Channel, retries: int, traffic: Traffic
) -> None:
    origins, sizes, holders = packets
    key, after_success, after_loss, clear = channel
    own, relayed, caused, heard, acknowledged, offered, passed = traffic
    for packet in range(len(origins)):
        origin, size, at = origins[packet], sizes[packet], holders[packet]
        while at >= 0 and parent[at] != NO_ROUTE:
            earlier = own[at, 0] + relayed[at, 0]
            attempts = copies = 0
            while attempts <= retries:
                for way in range(2):
                    chance = after_success[at, way] if clear[at, way] else after_loss[at, way]
                    clear[at, way] = (
                        chance >= 1 or to_unit(mix(key[at, way], np.uint64(earlier + attempts))) < chance
                    )
                attempts += 1
                if clear[at, 0]:
                    copies += 1
                    if clear[at, 1]:
                        acknowledged[at] += 1
                        break
            if at == origin:
                own[at, 0] += attempts
                own[at, 1] += attempts * size
            else:
                relayed[at, 0] += attempts
                relayed[at, 1] += attempts * size
            caused[origin, 0] += attempts
            caused[origin, 1] += attempts * size
            heard[at] += copies
            offered[at] += 1
            if copies:  # the parent passes on one copy, and knows the rest by their sequence number
                passed[at] += 1
                at = parent[at]
            elif broken[at]:
                parent[at] = NO_ROUTE
            else:
                at = DROPPED
        holders[packet] = at
