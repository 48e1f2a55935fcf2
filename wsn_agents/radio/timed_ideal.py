"""The ideal medium in time: no contention, no acknowledgements, and radios that wake only for a message.

A message arrives `radio.latency` after it was offered. Without that setting a radio sends one message at a
time, and each takes its frames' air time. Each frame is lost by its link's own chance.
"""

import numpy as np

from wsn_agents.draws import mix
from wsn_agents.radio.air import (
    EVERYONE,
    FOR_FRAME,
    FRAME_END,
    NOISE,
    RECEIVED,
    RECEIVING_TIME,
    SENDING_TIME,
    SENT,
    Air,
    next_draw,
)
from wsn_agents.radio.arrival import hand_over, link_fate
from wsn_agents.radio.frames import message_time
from wsn_agents.radio.heap import first, first_time, pop, push, replace_first
from wsn_agents.radio.queues import dequeue, enqueue, first_message


def offer(air: Air, now: int, node: int, link: int, size: int, traffic: int) -> int:
    slot = enqueue(air, now, node, link, size, traffic)
    if slot >= 0:
        rules, mac, message = air.rules[0], air.macs[node], air.queue[slot, node]
        if rules.latency < 0:
            mac.ready_at = max(now, mac.ready_at) + message_time(rules, size, message.frames)
            message.due = mac.ready_at
        else:
            message.due = now + rules.latency
        if mac.length == 1:
            push(air.events, message.due, FRAME_END, node)
    return slot


def advance(air: Air, until: int) -> int:
    while first_time(air.events) < until:
        now, _, node = first(air.events)
        air.now[0] = now
        count = _arrive(air, node)
        dequeue(air, now, node)
        if air.macs[node].length:
            replace_first(air.events, first_message(air, node).due, FRAME_END, node)
        else:
            pop(air.events)
        if count:
            return count
    return 0


def _arrive(air: Air, node: int) -> int:
    message, key = first_message(air, node), next_draw(air, node, FOR_FRAME)
    frames, traffic = message.frames, message.traffic
    air_time = message_time(air.rules[0], message.payload, frames)
    air.counts[traffic, SENT, node] += frames
    air.counts[traffic, SENDING_TIME, node] += air_time
    count = 0
    start, end = int(message.link), int(message.link) + 1
    if message.link == EVERYONE:
        start, end = air.indptr[node], air.indptr[node + 1]
    for at in range(start, end):
        receiver, got, fate = air.links[at].neighbour, 0, RECEIVED
        for piece in range(frames):
            fate = link_fate(air, at, mix(key, np.uint64(piece)))
            air.counts[traffic, fate, receiver] += 1
            got += fate == RECEIVED
        if fate in (RECEIVED, NOISE):
            air.counts[traffic, RECEIVING_TIME, receiver] += air_time
        if got == frames:
            hand_over(air, node, at, count)
            count += 1
    return count
