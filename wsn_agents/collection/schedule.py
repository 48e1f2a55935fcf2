"""Conservative power scheduling (CPS): one sensor's data is on the air at a time.

Sensors take their turns depth-first, parent before child. A turn lasts until the sensor's data has
reached the sink, and the sensor stays active until the last of its descendants has had its own.
Each station has a channel of its own, so their catchments take their turns side by side.
"""

from dataclasses import dataclass

import numpy as np

from wsn_agents.arrays import Floats, Ints
from wsn_agents.collection.routing import SINK, Tree


@dataclass(frozen=True)
class Schedule:
    start_s: Floats  # by sensor, from the start of the collection; NaN with no route
    end_s: Floats
    delivered_s: Floats  # when its own turn ends
    duration_s: float  # must fit in the communication period


def cps_schedule(tree: Tree, turn_s: Floats, opening_s: float, station: Ints | int = 0) -> Schedule:
    """Lay out turns of `turn_s` seconds by sensor, after `opening_s` seconds of control traffic."""
    start, end = np.full((2, len(turn_s)), np.nan)
    stations = np.broadcast_to(station, len(turn_s))[tree.order]
    by_station = tree.order[np.argsort(stations, kind="stable")]
    for turns in np.split(by_station, np.cumsum(np.bincount(stations))[:-1]):
        edges = opening_s + np.concatenate([[0.0], np.cumsum(turn_s[turns])])
        start[turns], end[turns] = edges[:-1], edges[1:]
    delivered = end.copy()
    for sensor in tree.order[::-1].tolist():
        if (parent := tree.parent[sensor]) != SINK:
            end[parent] = max(end[parent], end[sensor])
    return Schedule(start, end, delivered, float(np.fmax.reduce(end, initial=opening_s)))
