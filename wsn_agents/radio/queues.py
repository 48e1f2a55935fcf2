"""Each sensor's bounded queue of messages, which are sent in order, frame by frame."""

from typing import Any

from wsn_agents.radio.air import EVERYONE, OFFERED, QUEUE_FULL, RELAY, SENDER_DEAD, Air
from wsn_agents.radio.frames import LONGEST_MESSAGE, frame_count, frame_time


def enqueue(air: Air, now: int, node: int, link: int, size: int, traffic: int) -> int:
    """The message's slot, or -1 if it was dropped."""
    if link != EVERYONE and not air.indptr[node] <= link < air.indptr[node + 1]:
        raise ValueError("a sensor can send only on one of its own links, or to everyone")
    if not (0 <= size <= LONGEST_MESSAGE and 0 <= traffic <= RELAY):
        raise ValueError("a message needs a size from 0 bytes to 1 GiB, and a known class of traffic")
    mac, frames, room = air.macs[node], frame_count(air.rules[0], size), len(air.queue)
    air.counts[traffic, OFFERED, node] += frames
    if not air.radios[node].alive:
        air.counts[traffic, SENDER_DEAD, node] += frames
        return -1
    if mac.length == room:
        air.counts[traffic, QUEUE_FULL, node] += frames
        return -1
    slot = int(mac.head + mac.length)
    if slot >= room:
        slot -= room
    message = air.queue[slot, node]
    message.link, message.payload, message.frames, message.traffic = link, size, frames, traffic
    mac.length += 1
    mac.longest = max(mac.longest, mac.length)
    mac.waited -= now
    return slot


def first_message(air: Air, node: int) -> Any:
    return air.queue[air.macs[node].head, node]


def current_frame_time(air: Air, node: int) -> int:
    message = first_message(air, node)
    return frame_time(air.rules[0], message.payload, message.frames, air.macs[node].piece)


def dequeue(air: Air, now: int, node: int) -> None:
    mac = air.macs[node]
    mac.length -= 1
    # An empty queue starts again from slot 0, which is then the only one that needs to be in the cache.
    mac.head = mac.head + 1 if mac.length and mac.head + 1 < len(air.queue) else 0
    mac.piece = 0
    mac.waited += now


def finish_frame(air: Air, now: int, node: int) -> None:
    mac = air.macs[node]
    mac.number += 1
    mac.attempts = 0
    mac.piece += 1
    if mac.piece == first_message(air, node).frames:
        dequeue(air, now, node)


def abandon(air: Air, now: int, node: int, cause: int) -> None:
    """Drop the current frame, and with it the rest of its message, which nobody could use."""
    mac, message = air.macs[node], first_message(air, node)
    air.counts[message.traffic, cause, node] += message.frames - mac.piece
    message.frames = 0  # until the slot is used again, this tells its sender
    mac.number += 1
    mac.attempts = 0
    dequeue(air, now, node)
