"""How far apart sensors are in hops, and which of them hold the network together."""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from wsn_agents.arrays import Ints
from wsn_agents.topology.graph import as_matrix, components, from_pairs, hop_distances, rows

_SEARCH_BUDGET = 100_000_000  # sensors and links visited, over all searches for the diameter


def diameter_bounds(indptr: Ints, indices: Ints, labels: Ints) -> tuple[int, int]:
    """Bounds on the longest shortest path within any component. They meet unless the budget runs out.

    Takes and Kosters: a search from v, whose farthest sensor is e hops away, shows that a sensor d
    hops from v has its own farthest between max(d, e - d) and e + d. One search covers all components.
    """
    members = np.bincount(labels)
    if not len(indices):
        return 0, 0
    size, degrees = len(labels), np.diff(indptr)
    least, most = np.zeros(size, int), np.where(degrees == members[labels] - 1, 1, members[labels] - 1)
    by_component, starts = np.argsort(labels, kind="stable"), np.cumsum(members) - members
    searched = np.zeros(size, bool)
    for search in range(max(_SEARCH_BUDGET // (10 * size + len(indices)), 6)):
        # In turn, the sensor that may be the most remote and the one that may be the most central.
        score = np.where(searched, -size, -least if search % 2 else most)
        best = np.maximum.reduceat((score * size + np.arange(size))[by_component], starts) % size
        searched[best] = True
        hops = hop_distances(indptr, indices, best)
        farthest = np.maximum.reduceat(hops[by_component], starts)[labels]
        least = np.maximum(least, np.maximum(hops, farthest - hops))
        most = np.minimum(most, farthest + hops)
        if least.max() == most.max():
            break
    return int(least.max()), int(most.max())


def cut_vertices(indptr: Ints, indices: Ints) -> Ints:
    """The sensors whose loss splits their component."""
    import networkx as nx

    graph = nx.Graph(zip(*(ends.tolist() for ends in _sparse_certificate(indptr, indices)), strict=True))
    return np.array(sorted(nx.articulation_points(graph)), int)


def _sparse_certificate(indptr: Ints, indices: Ints) -> tuple[Ints, Ints]:
    """At most two links a sensor that have the same cut vertices as all the links.

    Cheriyan, Kao and Thurimella: a breadth-first forest, and a second one of the links left over.
    """
    size, hearers = len(indptr) - 1, rows(indptr)
    parents = _forest(indptr, indices)
    spare = (hearers < indices) & (parents[hearers] != indices) & (parents[indices] != hearers)
    parents = np.concatenate([parents, _forest(*from_pairs(size, hearers[spare], indices[spare]))])
    return np.tile(np.arange(size), 2)[parents < size], parents[parents < size]


def _forest(indptr: Ints, indices: Ints) -> Ints:
    """Each sensor's parent in a breadth-first forest. Roots get an extra sensor that joins them all."""
    size = len(indptr) - 1
    roots = np.unique(components(indptr, indices), return_index=True)[1].astype(np.int32)
    joined = as_matrix(np.append(indptr, indptr[-1] + len(roots)), np.append(indices, roots))
    return breadth_first_order(joined, size)[1][:size]
