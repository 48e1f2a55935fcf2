"""Where the sink stands, and which sensors reach it."""

import numpy as np

from wsn_agents.arrays import Bools, Floats
from wsn_agents.errors import InputError
from wsn_agents.topology.graph import find_links
from wsn_agents.topology.links import delivery_at, padded, reach
from wsn_agents.topology.network import Network, Sink
from wsn_agents.topology.settings import LinkSettings


def as_point(coordinates: tuple[float, ...], network: Network, key: str) -> Floats:
    if not network.located:
        raise InputError(f"{key} gives coordinates, but this network has no positions; name a sensor instead")
    if len(coordinates) != (needed := network.positions.shape[1]):
        raise InputError(f"{key} has {len(coordinates)} coordinates; this network needs {needed}")
    return np.array(coordinates)


def sink_in_range(point: Floats, positions: Floats, radio_range: float, links: LinkSettings) -> Sink:
    """A sink with the same radio as the sensors."""
    distances = np.linalg.norm(positions - point, axis=1)
    neighbours = np.flatnonzero(distances <= padded(reach(radio_range, links), positions))
    delivery = np.array(delivery_at(distances[neighbours], radio_range, links))
    return Sink(point, neighbours, delivery, delivery)


def _sink_beside(sensor: int, point: Floats, network: Network, links: LinkSettings) -> Sink:
    """A sink that reaches one sensor, and shares that sensor's links."""
    row = slice(network.indptr[sensor], network.indptr[sensor + 1])
    others = network.indices[row]
    back = find_links(network.indptr, network.indices, others, np.full(len(others), sensor))
    place = np.searchsorted(others, sensor)
    return Sink(
        point,
        np.insert(others, place, sensor),
        np.insert(network.delivery[row], place, 1 - links.loss),
        np.insert(network.delivery[back], place, 1 - links.loss),
    )


def place_sink(
    network: Network, where: str | tuple[float, ...] | None, links: LinkSettings, main: Bools
) -> Sink:
    """By default the sink is beside the most central sensor of `main`, the largest component."""
    positions = network.positions
    if isinstance(where, tuple):
        point = as_point(where, network, "topology.sink")
        sensor = np.linalg.norm(positions - point, axis=1).argmin()
    else:
        if where is None:
            off_centre = np.linalg.norm(positions - positions[main].mean(axis=0), axis=1)
            sensor = np.where(main, off_centre, np.inf).argmin()
        else:
            sensor = network.index_of([where], "topology.sink")[0]
        point = positions[sensor].copy()
    if network.radio_range is None:
        return _sink_beside(int(sensor), point, network, links)
    return sink_in_range(point, positions, network.radio_range, links)
