"""Cuts a network into shards, each with a halo of its neighbours' sensors.

Sensors are ranked along a space-filling curve, and a shard owns a range of ranks. Nothing that a
sensor does depends on its rank. With a halo `depth` hops deep, a shard also computes the sensors within
`depth - 1` hops, and listens to those at `depth`. Its own sensors then stay exact for `depth` rounds
between exchanges, while stale values creep in from the halo's edge.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wsn_agents.arrays import Ints
from wsn_agents.topology.graph import as_matrix, components, reverse_links, spatial_order
from wsn_agents.topology.network import Network

_SORTED_STRETCH = 1024  # sensors along the curve, whose data stay in cache together


class Route(NamedTuple):
    """The rows and links that one shard sends to another, in the local numbers of one of them."""

    rows: Ints
    links: Ints
    computed_rows: int  # this many lead `rows`, and need all their state, not just what they transmit
    computed_links: int


@dataclass(frozen=True)
class Subgraph:
    """One shard's part of the graph. Each row's links stay in the order of their senders' ids."""

    number: int
    owned: int
    computed: int
    depth: int
    within: Ints  # the rows up to `within[k]` are at most k hops away
    id: Ints  # by row: the sensor's place among the user's nodes
    indptr: Ints  # a row that is only listened to has just its links to computed rows
    neighbour: Ints  # by link
    reverse: Ints  # by link of a computed row
    sends: dict[int, Route]  # by peer
    receives: dict[int, Route]


class Placement(NamedTuple):
    """Where a shard's rows and links are in the user's network."""

    sensors: Ints
    links: Ints
    owned: int
    computed: int
    owned_links: int
    computed_links: int
    peers: tuple[int, ...]

    def own(self, by_link: bool = False) -> Ints:
        return self.links[: self.owned_links] if by_link else self.sensors[: self.owned]


def cut_network(network: Network, shards: int, deepest: int) -> Iterator[tuple[Subgraph, Placement]]:
    """Yield the shards one at a time, which bounds the memory that they take here."""
    order, indptr, neighbour, user_link = _ranked(network)
    bounds = _balanced_bounds(indptr, shards)
    rings = [_rings(indptr, neighbour, first, end, deepest) for first, end in pairwise(bounds)]
    depth = min(reach for _, reach in rings)
    halos = [
        _Halo(indptr, neighbour, bounds, number, found, depth) for number, (found, _) in enumerate(rings)
    ]
    ranked_link = np.empty_like(user_link)
    ranked_link[user_link] = np.arange(len(user_link), dtype=user_link.dtype)
    reverse = ranked_link[reverse_links(network.indptr, network.indices)[user_link]]
    del ranked_link
    local_row, local_link = np.zeros(network.size, np.uint32), np.zeros(len(neighbour), np.uint32)
    for number, halo in enumerate(halos):
        first, end = bounds[number : number + 2]
        rank = np.concatenate([np.arange(first, end, dtype=np.int32), halo.rows], dtype=np.int32)
        links = np.concatenate(
            [np.arange(indptr[first], indptr[end], dtype=np.int32), halo.links], dtype=np.int32
        )
        local_row[rank], local_link[links] = np.arange(len(rank)), np.arange(len(links), dtype=np.uint32)
        owned, owned_links = int(end - first), int(indptr[end] - indptr[first])
        computed, computed_links = owned + halo.computed_rows, owned_links + halo.computed_links
        sends = {}
        for peer in halo.routes:
            asked = halos[peer].routes[number]
            sends[peer] = asked._replace(rows=asked.rows - first, links=asked.links - indptr[first])
        receives = {
            peer: route._replace(rows=local_row[route.rows], links=local_link[route.links])
            for peer, route in halo.routes.items()
        }
        subgraph = Subgraph(
            number,
            owned,
            computed,
            depth,
            owned + halo.within,
            order[rank],
            indptr=np.concatenate([indptr[first : end + 1] - indptr[first], owned_links + halo.ends]).astype(
                np.uint32
            ),
            neighbour=local_row[neighbour[links]],
            reverse=local_link[reverse[links[:computed_links]]],
            sends=sends,
            receives=receives,
        )
        yield (
            subgraph,
            Placement(
                subgraph.id, user_link[links], owned, computed, owned_links, computed_links, tuple(sends)
            ),
        )


def whole_network(network: Network) -> Iterator[tuple[Subgraph, Placement]]:
    """One shard whose rows and links are the network's own, as a medium numbers them."""
    size, count = network.size, len(network.indices)
    sensors, reverse = np.arange(size, dtype=np.int32), reverse_links(network.indptr, network.indices)
    indptr, neighbour, back = (
        array.astype(np.uint32) for array in (network.indptr, network.indices, reverse)
    )
    subgraph = Subgraph(0, size, size, 1, np.array([size]), sensors, indptr, neighbour, back, {}, {})
    yield subgraph, Placement(sensors, np.arange(count, dtype=np.int32), size, size, count, count, ())


class _Halo:
    """The other shards' rows and links that one shard needs, by rank."""

    def __init__(
        self, indptr: Ints, neighbour: Ints, bounds: Ints, number: int, rings: list[Ints], depth: int
    ):
        nobody = np.zeros(0, np.int32)
        computed = np.concatenate([nobody, *rings[: depth - 1]])
        self.within = np.cumsum([0, *map(len, rings[: depth - 1])])
        self.rows = np.concatenate([computed, *rings[depth - 1 : depth]])
        self.computed_rows = len(computed)
        links, row = _links_of(indptr, self.rows)
        far_end = neighbour[links]
        owned = (bounds[number] <= far_end) & (far_end < bounds[number + 1])
        wanted = (row < len(computed)) | owned | np.isin(far_end, computed)
        self.links, row = links[wanted], row[wanted]
        self.computed_links = int((row < len(computed)).sum())
        self.ends = np.cumsum(np.bincount(row, minlength=len(self.rows)))
        owner = np.searchsorted(bounds, self.rows, side="right") - 1
        self.routes = {
            int(peer): Route(
                self.rows[owner == peer],
                self.links[owner[row] == peer],
                int((owner[: self.computed_rows] == peer).sum()),
                int((owner[row[: self.computed_links]] == peer).sum()),
            )
            for peer in np.unique(owner)
        }


def _ranked(network: Network) -> tuple[Ints, Ints, Ints, Ints]:
    """The order of the sensors, the graph by rank, and each link's number in the user's network."""
    order = spatial_order(network)
    # Keeping each component together spares cluster-wide gossip nearly all exchanges.
    component = components(network.indptr, network.indices)[order]
    first_rank = np.unique(component, return_index=True)[1]
    # A run of equal degrees lets the processor predict where each sensor's loop over links ends.
    stretch = np.arange(network.size) // np.clip(network.size // 32, 1, _SORTED_STRETCH)
    order = order[np.lexsort((network.degrees[order], stretch, first_rank[component]))].astype(np.int32)
    rank = np.argsort(order).astype(np.int32)
    numbers = np.arange(len(network.indices), dtype=np.int32)
    matrix = as_matrix(network.indptr, rank[network.indices], numbers)[order]
    return order, matrix.indptr.astype(np.int64), matrix.indices, matrix.data


def _balanced_bounds(indptr: Ints, shards: int) -> Ints:
    """Ranges of about equal work, none of them empty."""
    size = len(indptr) - 1
    work = indptr + np.arange(size + 1)
    bounds = np.searchsorted(work, np.linspace(0, work[-1], shards + 1))
    spare = np.maximum.accumulate(bounds - np.arange(shards + 1))
    return np.clip(spare, 0, size - shards) + np.arange(shards + 1)


def _rings(indptr: Ints, neighbour: Ints, first: int, end: int, deepest: int) -> tuple[list[Ints], int]:
    """The sensors 1, 2, ... hops from a shard, and how deep a halo is worth its repeated work."""
    affordable = max((end - first) // 10, min(end - first, 2000))
    reached = np.zeros(len(indptr) - 1, bool)
    reached[first:end] = True
    rings: list[Ints] = []
    heard = neighbour[indptr[first] : indptr[end]]
    while len(rings) < deepest and len(ring := np.unique(heard[~reached[heard]])):
        if sum(map(len, rings)) > affordable:
            return rings, len(rings)
        rings.append(ring)
        reached[ring] = True
        heard = neighbour[_links_of(indptr, ring)[0]]
    return rings, deepest


def _links_of(indptr: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The links of some rows, and for each link its row's place in `rows`."""
    counts = indptr[rows + 1] - indptr[rows]
    place = np.repeat(np.arange(len(rows)), counts)
    return np.arange(len(place)) + (indptr[rows] - np.cumsum(counts) + counts)[place], place
