"""The arrays of one shard during gossip, and the codes stored in them.

Rows are local: the shard's own sensors, then the halo sensors that it also computes, then those
that it only listens to. What a sensor puts on the air in step t goes to slot t % ring of a ring
buffer, and is heard in step t + 1 or, when late, up to `delay` steps after that.

The values of a message are moments about a reference r. A narrow message is (d, d^2) with
d = reading - r. A wide one is groups of eight columns, each group as (w..., w d..., w d^2...),
where w is 1 for a sensor that has a reading in that column and 0 for one that does not.
"""

from typing import Any, NamedTuple

import numpy as np

from wsn_agents.arrays import Table

NARROW_LANES = 2
GROUP_COLUMNS = 8
WIDE_LANES = 3 * GROUP_COLUMNS

# A sensor's phase. An idle one is waiting to start, or has stopped.
DEAD, IDLE, STARTING, RUNNING = range(4)

# What a sensor believes about one of its links.
LIVE = 1  # heard from lately
SAME_ORIGIN = 2  # the neighbour's moments are about the same reference
CLEARED = 4  # the neighbour is in this tree and, if a child, has reported this wave
CHILD = 8
ASLEEP = 16  # the neighbour has stopped
SLOW = 32  # the neighbour may have stopped, so expect only its heartbeat
UNREAD = 64  # read the next beacon even if it has not changed
FRESH = 128  # the protocol has not connected this link yet

# Columns of `tally`, which counts the protocol's messages.
SENT, HEARD, OUTGOING = range(3)
# Columns of `drops`.
DROP_CAUSES = ("loss", "link_down", "receiver_dead")
BY_LOSS, BY_CUT, TO_THE_DEAD = range(3)


# Columns of `Beacons.counts`. A report or a reference rides on a beacon.
BEACONS_SENT, BEACONS_HEARD, REPORTS_SENT, REPORTS_HEARD, REFERENCES_SENT, REFERENCES_HEARD = range(6)
HEARTBEAT = 4  # once a sensor and its neighbours have stopped, it sends one beacon in this many rounds

NEVER = 2**31 - 1

BEACON = np.dtype(
    [
        ("tree", "i8"),  # (step it was founded, root's lot): the highest wins
        ("origin", "i8"),  # (step at which gossip starts, root's lot): the lowest wins; 0 for none
        ("surveyed", "i8"),  # (step at which `hops` and `mean_degree` were found, root's lot)
        ("link_ends", "i8"),  # this and the next three describe the sender's subtree
        ("size", "i4"),
        ("height", "i4"),
        ("length", "i4"),
        ("hops", "f4"),
        ("mean_degree", "f4"),
        ("parent", "i4"),  # by rank; -1 at a root
        ("wave", "i4"),  # 1 is the survey; later ones are certificates
        ("report_at", "i4"),  # the step before which nobody reports this wave
        ("reported", "i4"),  # the last wave reported
        ("stopped", "?"),
    ],
    align=True,
)
BEACON_BYTES = 40  # the same fields, packed as a mote would

PRIVATE = np.dtype(
    [
        ("excess", "f8"),  # at a root: the last certificate's bound over the tolerance
        ("decay", "f4"),  # and the rounds in which it has lately fallen by e, or 0
        ("judged_at", "i4"),  # and the step of its snapshot
        ("busy_at", "i4"),  # the step from which it has something to do even if it hears no news
        ("all_heard_at", "i4"),  # no link's `heard_at` is really earlier than this
        ("version", "i4"),  # 1 + the step in which the beacon last changed
        ("corrections", "u1"),  # that this root has made to its survey
        ("rebooted", "?"),
        ("noticed", "?"),  # a change that calls for a new tree
        ("touched", "?"),  # the next three need working out again
        ("waiting", "?"),  # some link is not CLEARED
        ("quiet", "?"),  # every neighbour is ASLEEP
        ("offering", "?"),  # some neighbour lacks the reference
        ("reporting", "?"),  # the parent may lack the report
        ("on_air", "?"),
    ],
    align=True,
)


class StoppingRule(NamedTuple):
    tolerance: float
    stops: bool  # otherwise certificates only keep the survey true


class Wiring(NamedTuple):
    """What stays fixed through a session."""

    computed: int  # the rows that are advanced
    rank: Table  # by row: the sensor's place in the whole network's order
    indptr: Table
    neighbour: Table  # by link
    source: Table  # by link: the row of `mail` that it hears
    weight: Table  # by link; empty if the protocol has none
    undo: Table  # by fate: all bits set unless it is prompt delivery; a table, so that it stays a mask
    patience: Table  # by link, or one for all perfect links: the silence after which it is suspected


class Sensors(NamedTuple):
    """The protocol's side of every sensor."""

    phase: Table  # (row,)
    degree: Table  # (row,)
    all_working: Table  # (row,): every link is LIVE and of the SAME_ORIGIN, and none is UNREAD
    fresh: Table  # (row,): some link is FRESH
    survey: Table  # (row, 2): hops and mean degree
    reading: Table  # (row, column), NaN where there is none
    reference: Table  # (row, column)
    moments: Table  # (group, row, lane): the reading as it is gossiped
    estimate: Table  # (group, row, lane)
    memory: Table  # (group, row, slot): the protocol's own fields
    tally: Table  # (group, row, 3)
    drops: Table  # (group, row, cause)
    link_memory: Table  # (group, link, slot)
    status: Table  # (link,)
    fate: Table  # (ring, link)
    mail: Table  # (ring, group, row or link, slot), NaN in the first slot for silence


class Beacons(NamedTuple):
    """The side of every sensor that watches links, surveys the network and decides when to stop."""

    own: Table  # (row,) of BEACON
    private: Table  # (row,) of PRIVATE
    report: Table  # (row, column, field): the certificate of the subtree so far
    peak: Table  # (row, column): see `certificate.add_estimate`
    snapshot: Table  # (group, row, lane): the estimate that was last reported
    counts: Table  # (row, 6)
    heard_at: Table  # (link,): 1 + the step in which the newest beacon heard was written
    version: Table  # (ring, row): 0 for silence
    beacon: Table  # (ring, row) of BEACON
    aired_report: Table  # (ring, row, column, field)
    aired_reference: Table  # (ring, row, column)


def moments_at(table: Table, row: Any, column: Any) -> tuple[float, float, float]:
    """(w, w d, w d^2) in one column of a table of lanes."""
    if table.shape[2] == NARROW_LANES:
        return 1.0, table[0, row, 0], table[0, row, 1]
    group, lane = column // GROUP_COLUMNS, column % GROUP_COLUMNS
    return (
        table[group, row, lane],
        table[group, row, lane + GROUP_COLUMNS],
        table[group, row, lane + 2 * GROUP_COLUMNS],
    )


def centre(sensors: Sensors, row: Any) -> None:
    """Work out a sensor's moments from its reading and its reference."""
    moments = sensors.moments
    for column in range(sensors.reading.shape[1]):
        present = not np.isnan(sensors.reading[row, column])
        gap = sensors.reading[row, column] - sensors.reference[row, column] if present else 0.0
        if moments.shape[2] == NARROW_LANES:
            moments[0, row, 0], moments[0, row, 1] = gap, gap * gap
        else:
            group, lane = column // GROUP_COLUMNS, column % GROUP_COLUMNS
            moments[group, row, lane] = present
            moments[group, row, lane + GROUP_COLUMNS] = gap
            moments[group, row, lane + 2 * GROUP_COLUMNS] = gap * gap


def copy_lanes(target: Table, source: Table, row: Any) -> None:
    for group in range(source.shape[0]):
        for lane in range(source.shape[2]):
            target[group, row, lane] = source[group, row, lane]


def recentre(sensors: Sensors, rows: Table, forget: bool) -> None:
    """Follow new readings or references. With `forget`, the estimate goes back to the reading."""
    for row in rows:
        centre(sensors, row)
        if forget:
            copy_lanes(sensors.estimate, sensors.moments, row)
