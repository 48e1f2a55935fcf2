"""One round of beacons on one shard: hear them, suspect silent links, and send the next.

Most beacons repeat the last one, so a sensor compares a version number and reads only those that
changed. What it then does is in `waves`.
"""

import numpy as np

from wsn_agents.engine.state import (
    ASLEEP,
    BEACONS_HEARD,
    BEACONS_SENT,
    CLEARED,
    DEAD,
    HEARTBEAT,
    IDLE,
    LIVE,
    REFERENCES_SENT,
    REPORTS_SENT,
    RUNNING,
    SAME_ORIGIN,
    SLOW,
    STARTING,
    UNREAD,
    Beacons,
    Sensors,
    StoppingRule,
    Wiring,
)
from wsn_agents.engine.waves import SURVEY, drop_link, join_tree, read_beacon, report, stamp


def exchange_beacons(
    wiring: Wiring, sensors: Sensors, beacons: Beacons, step: int, rule: StoppingRule
) -> None:
    """Run before the protocol's step."""
    ring = beacons.version.shape[0]
    slot, newest = step % ring, (step - 1) % ring
    indptr, neighbour, status, heard_at = wiring.indptr, wiring.neighbour, sensors.status, beacons.heard_at
    versions, fates = beacons.version[newest], sensors.fate[newest]
    for i in range(np.uint64(wiring.computed)):
        if sensors.phase[i] == DEAD:
            beacons.version[slot, i] = 0
            continue
        own, mind, tally = beacons.own[i], beacons.mind[i], beacons.counts[i]
        first, end = indptr[i], indptr[i + np.uint64(1)]
        if mind.on_air:
            tally[BEACONS_SENT] += 1
            if mind.reporting or mind.offering:
                tally[REPORTS_SENT] += mind.reporting
                tally[REFERENCES_SENT] += mind.offering
        if own.tree == 0:
            # A sensor that boots late yields to any tree, and founds its own once it has a reference.
            join_tree(wiring, sensors, beacons, i, stamp(0, wiring.rank[i]), -1, step)
            mind.noticed = mind.rebooted = step > 0

        heard = 0
        for at in range(first, end):
            version = versions[neighbour[at]]
            unchanged = (version > 0) & (version <= heard_at[at]) & (status[at] & (LIVE | UNREAD) == LIVE)
            if unchanged & (fates[at] == 0) & (ring == 2):
                heard_at[at] = step
                heard += 1
                continue
            for age in range(ring - 2, -1, -1):
                earlier = newest - age if age <= newest else newest - age + ring
                version = beacons.version[earlier, neighbour[at]]
                if version == 0 or sensors.fate[earlier, at] != age:
                    continue
                heard += 1
                if step - age > heard_at[at]:
                    if version > heard_at[at] or status[at] & (LIVE | UNREAD) != LIVE:
                        read_beacon(wiring, sensors, beacons, i, at, earlier, step)
                    heard_at[at] = step - age
            patience = wiring.patience[at] * (HEARTBEAT if status[at] & SLOW else 1)
            if status[at] & LIVE and step - heard_at[at] > patience:
                drop_link(wiring, sensors, beacons, i, at)
        tally[BEACONS_HEARD] += heard

        if mind.noticed and own.origin != 0:
            mind.noticed = False
            join_tree(wiring, sensors, beacons, i, stamp(step + 1, wiring.rank[i]), -1, step)
        if sensors.phase[i] == IDLE and own.origin != 0 and not own.stopped and step >= own.origin >> 32:
            sensors.phase[i] = STARTING
        if mind.touched:
            everywhere = CLEARED | ASLEEP | SAME_ORIGIN
            for at in range(first, end):
                if status[at] & LIVE:
                    everywhere &= status[at]
            mind.touched = False
            mind.waiting = not everywhere & CLEARED
            mind.quiet = everywhere & ASLEEP != 0
            mind.offering = own.origin != 0 and not everywhere & SAME_ORIGIN
        due = not mind.waiting and own.reported < own.wave and step >= own.report_at
        if due and (own.wave == SURVEY or sensors.phase[i] == RUNNING):
            report(wiring, sensors, beacons, i, step, rule)

        mind.on_air = not (own.stopped and mind.quiet) or (step + wiring.rank[i]) % HEARTBEAT == 0
        beacons.version[slot, i] = mind.version if mind.on_air else 0
        if step + 1 - mind.version < ring:
            sensors.survey[i, 0], sensors.survey[i, 1] = own.hops, own.mean_degree
            beacons.beacon[slot, i] = own
            for column in range(beacons.report.shape[1]):
                beacons.aired_reference[slot, i, column] = sensors.reference[i, column]
                for field in range(beacons.report.shape[2]):
                    beacons.aired_report[slot, i, column, field] = beacons.report[i, column, field]
