"""One round of a protocol on one shard: the loop into which its methods are compiled.

`advance` is a template. The compiler copies it for each protocol, and binds the names declared
below to that protocol's methods and records. Messages are taken in sender order, oldest first.
"""

from typing import Any

import numpy as np

from wsn_agents.arrays import Table
from wsn_agents.draws import mix, to_unit
from wsn_agents.engine.compile.records import prefetch
from wsn_agents.engine.compile.vectors import lane, spoke
from wsn_agents.gossip.state import (
    BY_CUT,
    BY_LOSS,
    DEAD,
    FRESH,
    HEARD,
    LIVE,
    OUTGOING,
    RUNNING,
    SAME_ORIGIN,
    SENT,
    STARTING,
    TO_THE_DEAD,
    Sensors,
    Wiring,
)
from wsn_agents.radio.ideal import CUT

Row = tuple[Any, Any, Any]  # a sensor's row, its first link and the end of its links
Counts = tuple[Any, Any, Any]  # messages heard, lost, and of those, lost on a cut link

_LOOK_AHEAD = 96  # links

_UNBOUND: Any = None
BROADCASTS = WEIGHTED = _UNBOUND
LOSSY = _UNBOUND  # messages may be lost
FAULTS = _UNBOUND  # also: delay, cut links, dead and idle sensors, rounded payloads, and doubted links
FLOAT_SLOTS = _UNBOUND  # the leading slots of a message that hold floats
start = connect = receive = scan = update = _UNBOUND
transmit = _UNBOUND  # `broadcast` or `send`
fetch_self = fetch_sensor = store_sensor = copy_sensor = blend_sensor = _UNBOUND
fetch_link = store_link = copy_link = blend_link = _UNBOUND
blank_message = fetch_message = store_message = blank_values = fetch_values = store_values = _UNBOUND


def advance(
    wiring: Wiring, sensors: Sensors, options: Table, step: int, clock: int, key: Any, split: float
) -> None:
    """Run step `step` of a session, which is round `clock` of the whole run.

    `key` is this round's stream of draws. `split` is 2^k + 1 to drop k bits of each payload, or 0.
    """
    self = fetch_self(options, 0)
    ring, groups = sensors.mail.shape[:2]
    newest = (step - 1) % ring
    for group in range(groups):
        memory, link_memory = sensors.memory[group], sensors.link_memory[group]
        moments, estimate = sensors.moments[group], sensors.estimate[group]
        tally, drops = sensors.tally[group], sensors.drops[group]
        inbox, fates = sensors.mail[newest, group], sensors.fate[newest]
        outbox = sensors.mail[step % ring, group]
        for i in range(np.uint64(wiring.computed)):
            row = (i, np.uint64(wiring.indptr[i]), np.uint64(wiring.indptr[i + np.uint64(1)]))
            phase = sensors.phase[i] if FAULTS else STARTING if step == 0 else RUNNING
            if phase == STARTING:
                memory[i] = 0.0
            sensor = fetch_sensor(memory, i)
            sensor.reading = fetch_values(moments, i).value
            sensor.estimate = fetch_values(estimate, i).value
            sensor.degree = sensors.degree[i] if FAULTS else np.int64(row[2] - row[1])
            sensor.round = clock
            sensor.draw = to_unit(mix(key, np.uint64(wiring.rank[i])))
            if FAULTS:
                sensor.hops, sensor.mean_degree = sensors.survey[i, 0], sensors.survey[i, 1]

            if phase == STARTING:
                sensor.estimate = sensor.reading
                start(self, sensor)
            if phase == STARTING or (FAULTS and phase == RUNNING and sensors.fresh[i]):
                _connect(self, sensor, wiring, sensors, group, row, key, phase == STARTING)
            all_working = phase == RUNNING and (not FAULTS or sensors.all_working[i])
            heard = lost = cut = 0
            if all_working and (not FAULTS or ring == 2):
                heard, lost, cut = _hear(self, sensor, wiring, link_memory, inbox, fates, row, key)
            elif FAULTS:
                heard, lost, cut = _hear_with_care(
                    self, sensor, wiring, sensors, group, newest, row, key, phase
                )
            if phase == RUNNING:
                update(self, sensor)

            active = phase >= STARTING
            outgoing = _speak(
                self, sensor, wiring, sensors, link_memory, outbox, row, key, active, all_working
            )
            if FAULTS and split:
                _round_payloads(outbox, row, split)
            if active:
                store_sensor(memory, i, sensor)
                answer = blank_values()
                answer.value = sensor.estimate
                store_values(estimate, i, answer)
            # A message is paid for in the round in which it flies, the one after it is written.
            tally[i, SENT] += tally[i, OUTGOING]
            tally[i, OUTGOING] = outgoing
            if FAULTS and phase == DEAD:
                drops[i, TO_THE_DEAD] += heard
            else:
                tally[i, HEARD] += heard
            if LOSSY and (not FAULTS or lost):
                drops[i, BY_LOSS] += lost - cut
            if FAULTS and cut:
                drops[i, BY_CUT] += cut


def _connect(
    self: Any, sensor: Any, wiring: Wiring, sensors: Sensors, group: int, row: Row, key: Any, starting: bool
) -> None:
    """Start every working link or, later on, those that have come back."""
    i, first, end = row
    link_memory, status, last_group = (
        sensors.link_memory[group],
        sensors.status,
        group == len(sensors.memory) - 1,
    )
    for at in range(first, end):
        if not FAULTS or (status[at] & LIVE and (starting or status[at] & FRESH)):
            link_memory[at] = 0.0
            link = fetch_link(link_memory, at)
            _describe(link, wiring, at, i, key)
            connect(self, sensor, link)
            store_link(link_memory, at, link)
            if FAULTS and last_group:
                status[at] &= ~FRESH
    if last_group:
        sensors.phase[i], sensors.fresh[i] = RUNNING, False


def _hear(
    self: Any, sensor: Any, wiring: Wiring, link_memory: Table, inbox: Table, fates: Table, row: Row, key: Any
) -> Counts:
    """The usual case: the sensor is running, all its links work, and no message is late."""
    i, first, end = row
    silent = lost = cut = 0
    for at in range(first, end):
        link, message = fetch_link(link_memory, at), fetch_message(inbox, wiring.source[at])
        _describe(link, wiring, at, i, key)
        message.sent_at = sensor.round - 1
        _look_ahead(wiring, inbox, at)
        if np.isnan(lane(message.value, 0)):
            silent += 1
        elif LOSSY:
            # A processor cannot predict a loss. Receiving always and then undoing it is faster than a branch.
            undo = wiring.undo[fates[at]]
            sensor_before, link_before = copy_sensor(sensor), copy_link(link)
            receive(self, sensor, link, message)
            blend_sensor(sensor, sensor_before, undo)
            blend_link(link, link_before, undo)
            lost -= undo
            cut += fates[at] & CUT if FAULTS else 0
        else:
            receive(self, sensor, link, message)
        scan(self, sensor, link)
        store_link(link_memory, at, link)
    return np.int64(end - first) - silent - lost, lost, cut // CUT


def _hear_with_care(
    self: Any,
    sensor: Any,
    wiring: Wiring,
    sensors: Sensors,
    group: int,
    newest: int,
    row: Row,
    key: Any,
    phase: int,
) -> Counts:
    i, first, end = row
    ring, link_memory = len(sensors.mail), sensors.link_memory[group]
    inbox = sensors.mail[newest, group]
    heard = lost = cut = 0
    for at in range(first, end):
        working = phase == RUNNING and sensors.status[at] & LIVE != 0
        link = fetch_link(link_memory, at)
        _describe(link, wiring, at, i, key)
        _look_ahead(wiring, inbox, at)
        for age in range(ring - 2, -1, -1):
            slot = np.uint64(newest - age if age <= newest else newest - age + ring)
            message, fate = (
                fetch_message(sensors.mail[slot, group], wiring.source[at]),
                sensors.fate[slot, at],
            )
            if np.isnan(lane(message.value, 0)):
                continue
            if fate == age:
                heard += 1
                if working and sensors.status[at] & SAME_ORIGIN:
                    message.sent_at = sensor.round - 1 - age
                    receive(self, sensor, link, message)
            elif age == 0:
                lost += fate >= CUT
                cut += fate & CUT != 0
        if working:
            scan(self, sensor, link)
            store_link(link_memory, at, link)
    return heard, lost, cut


def _speak(
    self: Any,
    sensor: Any,
    wiring: Wiring,
    sensors: Sensors,
    link_memory: Table,
    outbox: Table,
    row: Row,
    key: Any,
    active: bool,
    all_working: bool,
) -> int:
    """Fill the sensor's rows of the outbox, and count the messages."""
    i = row[0]
    outgoing = 0
    for at in _outbox_rows(row):
        message, speaks = blank_message(), False
        if BROADCASTS:
            speaks = active and spoke(transmit(self, sensor, message))
        elif all_working or (active and (not FAULTS or sensors.status[at] & LIVE)):
            link = fetch_link(link_memory, at)
            _describe(link, wiring, at, i, key)
            speaks = spoke(transmit(self, sensor, link, message))
            store_link(link_memory, at, link)
        if not speaks:
            message.value = np.nan
        store_message(outbox, at, message)
        outgoing += speaks
    return outgoing


def _look_ahead(wiring: Wiring, inbox: Table, at: Any) -> None:
    """Messages by link are scattered too widely for the processor to see them coming."""
    if not BROADCASTS:
        prefetch(inbox, wiring.source[min(at + np.uint64(_LOOK_AHEAD), np.uint64(len(wiring.source) - 1))])


def _outbox_rows(row: Row) -> range:
    i, first, end = row
    return range(i, i + np.uint64(1)) if BROADCASTS else range(first, end)


def _describe(link: Any, wiring: Wiring, at: Any, i: Any, key: Any) -> None:
    """Fill the engine's fields of a link. The compiler drops those that the protocol never reads."""
    link.weight = wiring.weight[at] if WEIGHTED else 1.0
    mine, theirs = np.uint64(wiring.rank[i]), np.uint64(wiring.rank[wiring.neighbour[at]])
    link.draw = to_unit(mix(mix(key, min(mine, theirs)), max(mine, theirs)))


def _round_payloads(outbox: Table, row: Row, split: float) -> None:
    """Round to a shorter significand, by Veltkamp's splitting."""
    for at in _outbox_rows(row):
        for slot in range(FLOAT_SLOTS):
            scaled = outbox[at, slot] * split
            outbox[at, slot] = scaled - (scaled - outbox[at, slot])
