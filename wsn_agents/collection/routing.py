"""The routing tree: each sensor's path of least expected transmissions to the sink.

A hop succeeds when the packet and its acknowledgement both arrive, so it is expected to take
1 / (uplink * downlink) transmissions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.topology.network import Network, Sink

SINK = -1
NO_ROUTE = -2


@dataclass(frozen=True)
class Tree:
    """All by sensor."""

    parent: Ints  # a sensor, SINK or NO_ROUTE
    uplink: Floats  # the chance that the parent hears the sensor; 0 with no route
    downlink: Floats  # the chance that the sensor hears its parent

    @cached_property
    def order(self) -> Ints:
        """The sensors whose parents lead to the sink, depth-first, each before its children."""
        children: dict[int, list[int]] = {}
        for sensor, parent in enumerate(self.parent.tolist()):
            children.setdefault(parent, []).append(sensor)
        order, waiting = [], [SINK]
        while waiting:
            order.append(waiting.pop())
            waiting.extend(reversed(children.get(order[-1], ())))
        return np.array(order[1:], np.int64)

    @cached_property
    def hops(self) -> Ints:
        """Hops to the sink, and 0 with no route."""
        hops, parents = [0] * (len(self.parent) + 1), self.parent.tolist()  # the last entry is the sink's
        for sensor in self.order.tolist():
            hops[sensor] = hops[parents[sensor]] + 1
        return np.array(hops[:-1], np.int64)


@dataclass(frozen=True)
class Hops:
    """Every hop that works in both directions, as a possible child and parent. The parent may be SINK."""

    sensors: int
    child: Ints
    parent: Ints
    uplink: Floats
    downlink: Floats

    def graph(self, weights: Floats) -> csr_array:
        """Edges from parent to child, without those of weight 0. The sink is the last node."""
        size = self.sensors + 1
        used = weights > 0
        return csr_array((weights[used], (self.parent[used] % size, self.child[used])), shape=(size, size))


def working_hops(network: Network, alive: Bools | None = None, open: Bools | None = None) -> Hops:
    """The hops between living sensors over open links, and those to the sink. By default, all."""
    sink = network.sink
    alive = np.ones(network.size, bool) if alive is None else alive
    heard = network.delivery if open is None else network.delivery * open
    reverse = np.argsort(network.indices, kind="stable")
    child = np.concatenate([np.repeat(np.arange(network.size), network.degrees), sink.neighbours])
    parent = np.concatenate([network.indices, np.full(len(sink.neighbours), SINK)])
    uplink = np.concatenate([heard[reverse], sink.uplink], dtype=float)
    downlink = np.concatenate([heard, sink.downlink], dtype=float)
    works = alive[child] & np.append(alive, True)[parent] & (uplink > 0) & (downlink > 0)
    return Hops(network.size, child[works], parent[works], uplink[works], downlink[works])


def least_cost_tree(hops: Hops) -> Tree:
    graph = hops.graph(1 / (hops.uplink * hops.downlink))
    _, before = dijkstra(graph, indices=hops.sensors, return_predecessors=True)
    before = before[:-1]
    return tree_over(hops, np.select([before == hops.sensors, before < 0], [SINK, NO_ROUTE], before))


def tree_over(hops: Hops, parent: Ints) -> Tree:
    """The tree with these parents. A sensor whose hop is not among `hops` has no route."""
    used = parent[hops.child] == hops.parent
    tree = Tree(np.full(hops.sensors, NO_ROUTE), np.zeros(hops.sensors), np.zeros(hops.sensors))
    tree.parent[hops.child[used]] = hops.parent[used]
    tree.uplink[hops.child[used]] = hops.uplink[used]
    tree.downlink[hops.child[used]] = hops.downlink[used]
    return tree


def catchments(tree: Tree, sink: Sink) -> Ints:
    """By sensor, the station at which its route ends, or -1."""
    stations = np.full(len(tree.parent), -1)
    stations[sink.neighbours] = sink.station
    found, parents = [-1] * len(stations), tree.parent.tolist()
    for sensor in tree.order.tolist():
        found[sensor] = stations[sensor] if parents[sensor] == SINK else found[parents[sensor]]
    return np.array(found)


def routing_tree(network: Network, alive: Bools | None = None, open: Bools | None = None) -> Tree:
    """The tree over the sensors that are `alive` and the links that are `open`."""
    return least_cost_tree(working_hops(network, alive, open))
