"""What every medium does at the far end of a link: scripted faults, random loss, and handing over."""

from typing import Any

import numpy as np

from wsn_agents.draws import mix
from wsn_agents.radio.air import (
    DELIVERED,
    DUPLICATES,
    EVERYONE,
    FOR_LOSS,
    LINK_DOWN,
    NOISE,
    RECEIVED,
    RECEIVER_DEAD,
    Air,
)
from wsn_agents.radio.queues import first_message


def link_fate(air: Air, at: Any, frame_key: Any) -> int:
    """`RECEIVED`, or why the link itself lost a frame."""
    link = air.links[at]
    radio = air.radios[link.neighbour]
    if not link.open:
        return LINK_DOWN
    if not radio.alive:
        return RECEIVER_DEAD
    if not link.loss:
        return RECEIVED
    lost = mix(mix(frame_key, FOR_LOSS), radio.key) >> np.uint64(32) < link.loss
    if len(air.bursts):
        link.loss = air.bursts[1 if lost else 0, at]
    return NOISE if lost else RECEIVED


def completes(air: Air, node: int, at: int) -> bool:
    """Take in the sender's current frame over a link, and say whether that makes its message whole."""
    mac, message = air.macs[node], first_message(air, node)
    if message.link == EVERYONE and message.frames == 1:
        return True
    assembly = air.assembly[at]
    if assembly.number == mac.number:
        air.counts[message.traffic, DUPLICATES, air.links[at].neighbour] += 1
        return False
    assembly.whole = mac.piece == 0 or (assembly.whole and assembly.number == mac.number - 1)
    assembly.number = mac.number
    return assembly.whole and mac.piece + 1 == message.frames


def hand_over(air: Air, node: int, at: int, row: int) -> None:
    link, message = air.links[at], first_message(air, node)
    air.counts[message.traffic, DELIVERED, link.neighbour] += message.frames
    air.arrived[row, 0] = link.neighbour
    air.arrived[row, 1] = link.reverse
    air.arrived[row, 2] = node
    air.arrived[row, 3] = air.macs[node].head
