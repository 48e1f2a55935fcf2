"""Layouts in which sensors have positions, and hear those within radio range."""

import math
from dataclasses import replace

import numpy as np

from wsn_agents.arrays import Floats, Ints
from wsn_agents.draws import normal, random_bits, uniform
from wsn_agents.errors import InputError
from wsn_agents.topology.graph import components, curve_order, in_largest
from wsn_agents.topology.layout import Layout
from wsn_agents.topology.links import connecting_range, gaps_to, range_for_degree, reach, within_range
from wsn_agents.topology.settings import LinkSettings, TopologySettings

_FLOOR_HEIGHT = 4.5


def link_by_range(positions: Floats, topology: TopologySettings, links: LinkSettings, usual: float) -> Layout:
    """Link by the range or degree that the user set, or else by the `usual` range."""
    if topology.range is not None:
        radio_range = topology.range
    elif topology.degree is not None:
        radio_range = range_for_degree(positions, topology.degree) / reach(1.0, links)
    else:
        radio_range = usual
    return Layout(positions, *within_range(positions, reach(radio_range, links)), radio_range=radio_range)


def link_until_connected(positions: Floats, topology: TopologySettings, links: LinkSettings) -> Layout:
    """Unless told otherwise, use a range that gives six neighbours on average and connects everyone."""
    if topology.range is not None or topology.degree is not None:
        return link_by_range(positions, topology, links, 0.0)
    radius = connecting_range(positions, range_for_degree(positions, 6)) / min(reach(1.0, links), 1.0) or 1.0
    step = 10.0 ** (math.floor(math.log10(radius)) - 2)
    radius = float(f"{math.ceil(radius / step - 1e-9) * step:.3g}")  # three digits, so that it can be typed
    note = f"Radio range set to {radius:g} m, which connects all sensors; topology.range changes it."
    return replace(link_by_range(positions, topology, links, radius), notes=(note,))


def _lattice(numbers: Ints, sides: tuple[int, ...]) -> Floats:
    """Coordinates of lattice points, with x running fastest."""
    return np.stack(np.unravel_index(numbers, sides, order="F"), axis=1).astype(float)


def building(size: int, topology: TopologySettings, links: LinkSettings, key: np.uint64) -> Layout:
    """One sensor near the middle of each room, on floors twice as long as they are wide."""
    floors, room = min(topology.floors or 3, size), topology.spacing or 8.0
    floor = np.arange(size) * floors // size
    per_floor = math.ceil(size / floors)
    length = math.ceil(math.sqrt(2 * per_floor))
    rooms = _lattice(np.arange(size) - np.searchsorted(floor, floor), (length, math.ceil(per_floor / length)))
    offsets = (uniform(key, np.arange(size)[:, None], np.arange(2)) - 0.5) / 4
    positions = np.column_stack([(rooms + 0.5 + offsets) * room, 1.5 + _FLOOR_HEIGHT * floor])
    # Always enough for the next room and the room above, wherever in them the sensors hang.
    usual = max(1.3 * room, math.hypot(0.36 * room, _FLOOR_HEIGHT))
    layout = link_by_range(positions, topology, links, usual)
    return replace(layout, groups=floor) if 0.5 <= per_floor / topology.cluster_size <= 1.5 else layout


def grid(size: int, topology: TopologySettings, links: LinkSettings, key: np.uint64) -> Layout:
    """A square or cubic lattice, filled row by row."""
    dimensions, spacing = topology.dimensions or 2, topology.spacing or 1.0
    side = math.ceil(size ** (1 / dimensions) - 1e-9)
    return link_by_range(_lattice(np.arange(size), (side,) * dimensions) * spacing, topology, links, spacing)


def clustered(size: int, topology: TopologySettings, links: LinkSettings, key: np.uint64) -> Layout:
    """Dense Gaussian groups around the points of a lattice, thinly joined to each other."""
    count = min(topology.groups or math.ceil(size / 25), size)
    group, side = np.arange(size) * count // size, math.ceil(math.sqrt(count))
    scatter = 0.15 * normal(key, np.arange(size)[:, None], np.arange(2))
    pitch = (topology.spacing or 10.0) * math.sqrt(size / count)
    positions = (_lattice(group, (side, side)) + 0.5 + scatter) * pitch
    return replace(link_until_connected(positions, topology, links), groups=group)


def geometric(size: int, topology: TopologySettings, links: LinkSettings, key: np.uint64) -> Layout:
    """Uniform points in a square or cube, numbered along a space-filling curve.

    For a connected one, small networks are drawn again until they are. Large ones almost never
    are, so their few stray pieces are moved into range.
    """
    dimensions = topology.dimensions or 2
    side = (topology.spacing or 10.0) * size ** (1 / dimensions)
    if topology.range is None and topology.degree is None:
        topology = topology.model_copy(update={"degree": 12.0})
    for attempt in range(min(max(100_000 // size, 1), 50)):
        positions = side * uniform(random_bits(key, attempt), np.arange(size)[:, None], np.arange(dimensions))
        layout = link_by_range(positions[curve_order(positions)], topology, links, 0.0)
        if not topology.connected or not (labels := components(layout.indptr, layout.indices)).any():
            return layout
    return _pull_in_strays(layout, labels, links)


def _pull_in_strays(layout: Layout, labels: Ints, links: LinkSettings) -> Layout:
    """Shift each lesser component, as a whole, until it touches the largest."""
    main = in_largest(labels)
    if main.mean() < 0.5 or not layout.radio_range:
        raise InputError(
            f"the network is too sparse to connect: its largest piece holds {main.mean():.0%} of the "
            "sensors; raise topology.degree or topology.range, or drop topology.connected"
        )
    radius, strays = reach(layout.radio_range, links), np.flatnonzero(~main)
    gaps, nearest = gaps_to(layout.positions, main)
    shifts = (layout.positions[nearest] - layout.positions[strays]) * (1 - 0.95 * radius / gaps)[:, None]
    by_gap = np.argsort(gaps, kind="stable")
    _, closest, piece = np.unique(labels[strays[by_gap]], return_index=True, return_inverse=True)
    positions = layout.positions.copy()
    positions[strays[by_gap]] += shifts[by_gap[closest]][piece]
    indptr, indices = within_range(positions, radius)
    note = f"Moved {len(strays):,} stray sensors into range, to connect the network."
    return replace(layout, positions=positions, indptr=indptr, indices=indices, notes=(note,))


PLACED = {"building": building, "grid": grid, "clustered": clustered, "geometric": geometric}
