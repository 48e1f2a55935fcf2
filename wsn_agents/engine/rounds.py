"""One round of a protocol on one shard: the loop into which its methods are compiled.

`advance` is a template. The compiler copies it for each protocol, and binds the names declared
below to that protocol's methods and records. Messages are taken in sender order, oldest first.
"""

from typing import Any

import numpy as np

from wsn_agents.draws import mix, to_unit
from wsn_agents.engine.state import (
    CUT,
    DEAD,
    FRESH,
    HEARD,
    LIVE,
    OUTGOING,
    RUNNING,
    SAME_ORIGIN,
    SENT,
    STARTING,
    Sensors,
    Table,
    Wiring,
)
from wsn_agents.engine.vectors import lane, spoke

_UNBOUND: Any = None
BROADCASTS = WEIGHTED = _UNBOUND
LOSSY = _UNBOUND  # messages may be lost, links cut and sensors dead
FULL = _UNBOUND  # also: delay, rounded payloads, and links that sensors doubt
FLOAT_SLOTS = _UNBOUND  # the leading slots of a message that hold floats
start = connect = receive = scan = update = _UNBOUND
transmit = _UNBOUND  # `broadcast` or `send`
fetch_self = fetch_sensor = store_sensor = fetch_link = store_link = _UNBOUND
blank_message = fetch_message = store_message = blank_values = fetch_values = store_values = _UNBOUND


def advance(
    wiring: Wiring, sensors: Sensors, options: Table, step: int, clock: int, key: Any, split: float
) -> None:
    """Run step `step` of a session, which is round `clock` of the whole run.

    `key` is this round's stream of draws. `split` is 2^k + 1 to drop k bits of each payload, or 0.
    """
    self = fetch_self(options, 0)
    ring, groups = sensors.mail.shape[:2]
    ages = ring - 1 if FULL else 1
    indptr, source, rank = wiring.indptr, wiring.source, wiring.rank
    status = sensors.status
    newest = (step - 1) % ring
    for group in range(groups):
        memory, link_memory = sensors.memory[group], sensors.link_memory[group]
        moments, estimate = sensors.moments[group], sensors.estimate[group]
        tally, drops = sensors.tally[group], sensors.drops[group]
        inbox, fates = sensors.mail[newest, group], sensors.fate[newest]
        outbox = sensors.mail[step % ring, group]
        last_group = group == groups - 1
        for i in range(np.uint64(wiring.computed)):
            first, end = indptr[i], indptr[i + np.uint64(1)]
            phase = sensors.phase[i]
            starting = phase == STARTING
            running = phase == RUNNING if LOSSY else not starting
            if starting:
                memory[i] = 0.0
            sensor = fetch_sensor(memory, i)
            sensor.reading = fetch_values(moments, i).value
            sensor.estimate = sensor.reading if starting else fetch_values(estimate, i).value
            sensor.degree = sensors.degree[i] if FULL else np.int64(end - first)
            sensor.round = clock
            sensor.draw = to_unit(mix(key, np.uint64(rank[i])))
            if FULL:
                sensor.hops, sensor.mean_degree = sensors.survey[i, 0], sensors.survey[i, 1]

            if starting:
                start(self, sensor)
            if starting or (FULL and running and sensors.fresh[i]):
                for at in range(first, end):
                    if not FULL or (status[at] & LIVE and (starting or status[at] & FRESH)):
                        link_memory[at] = 0.0
                        link = fetch_link(link_memory, at)
                        _describe(link, wiring, at, i, key)
                        connect(self, sensor, link)
                        store_link(link_memory, at, link)
                        if FULL and last_group:
                            status[at] &= ~FRESH
                if last_group:
                    sensors.phase[i] = RUNNING
                    sensors.fresh[i] = False

            heard = lost = cut = 0
            if LOSSY or running:
                for at in range(first, end):
                    working = running and (not FULL or status[at] & LIVE != 0)
                    listening = working and (not FULL or status[at] & SAME_ORIGIN != 0)
                    link = fetch_link(link_memory, at)
                    _describe(link, wiring, at, i, key)
                    for newer in range(ages):
                        age = ages - 1 - newer
                        if FULL and ages > 1:
                            slot = (step - 1 - age) % ring
                            inbox, fates = sensors.mail[slot, group], sensors.fate[slot]
                        message = fetch_message(inbox, source[at])
                        if np.isnan(lane(message.value, 0)):
                            continue
                        if LOSSY and fates[at] != age:
                            if age == 0:
                                lost += fates[at] >= CUT
                                cut += fates[at] & CUT != 0
                            continue
                        heard += 1
                        if listening:
                            message.sent_at = clock - 1 - age
                            receive(self, sensor, link, message)
                    if working:
                        scan(self, sensor, link)
                        store_link(link_memory, at, link)
                if running:
                    update(self, sensor)

            outgoing = 0
            for at in range(i if BROADCASTS else first, i + np.uint64(1) if BROADCASTS else end):
                message = blank_message()
                speaks = False
                if BROADCASTS:
                    speaks = (starting or running) and spoke(transmit(self, sensor, message))
                elif (starting or running) and (not FULL or status[at] & LIVE):
                    link = fetch_link(link_memory, at)
                    _describe(link, wiring, at, i, key)
                    speaks = spoke(transmit(self, sensor, link, message))
                    store_link(link_memory, at, link)
                if speaks:
                    store_message(outbox, at, message)
                    if FULL and split:
                        _round_payload(outbox[at], split)
                    outgoing += 1
                else:
                    outbox[at, 0] = np.nan

            if starting or running:
                store_sensor(memory, i, sensor)
                answer = blank_values()
                answer.value = sensor.estimate
                store_values(estimate, i, answer)
            # A message is paid for in the round in which it flies, which is the one after it is written.
            tally[i, SENT] += tally[i, OUTGOING]
            tally[i, OUTGOING] = outgoing
            if LOSSY and phase == DEAD:
                drops[i, 2] += heard
            else:
                tally[i, HEARD] += heard
            if LOSSY and lost:
                drops[i, 0] += lost - cut
                drops[i, 1] += cut


def _describe(link: Any, wiring: Wiring, at: Any, i: Any, key: Any) -> None:
    """Fill the engine's fields of a link. The compiler drops those that the protocol never reads."""
    link.weight = wiring.weight[at] if WEIGHTED else 1.0
    mine, theirs = np.uint64(wiring.rank[i]), np.uint64(wiring.rank[wiring.neighbour[at]])
    link.draw = to_unit(mix(mix(key, min(mine, theirs)), max(mine, theirs)))


def _round_payload(payload: Table, split: float) -> None:
    """Round to a shorter significand, by Veltkamp's splitting."""
    for slot in range(FLOAT_SLOTS):
        scaled = payload[slot] * split
        payload[slot] = scaled - (scaled - payload[slot])
