"""Node files: ids, positions, clusters, and any other numbers by node."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wsn_agents.arrays import Floats
from wsn_agents.errors import InputError
from wsn_agents.files.tables.numbers import read_numbers
from wsn_agents.files.tables.sources import Source, open_table
from wsn_agents.files.tables.table import SourceTable
from wsn_agents.text import listing

NODE_NAMES = (
    *("node", "nodeid", "mote", "moteid", "station", "stationid", "device", "deviceid", "sensorid"),
    *("logger", "loggerid", "sensor"),
)
LATITUDE, LONGITUDE = ("lat", "latitude"), ("lon", "longitude", "lng", "long")
HEIGHT = ("z", "alt", "altitude", "elevation")
X, Y = ("x", "xm", "easting"), ("y", "ym", "northing")
EARTH_RADIUS, EARTH_FLATTENING = 6_378_137.0, 1 / 298.257223563  # WGS 84
FLAT_WITHIN = 250e3  # metres from the centre, within which a plane keeps distances to 0.1%


@dataclass(frozen=True)
class Nodes:
    ids: NDArray[Any]  # text, in the file's order
    positions: Floats  # (node, 2 or 3) in metres
    clusters: NDArray[Any] | None = None  # text labels
    columns: dict[str, Floats] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def positions_of(self, ids: NDArray[Any]) -> Floats:
        """The positions of these nodes, all of which must be in the file."""
        rows = pd.Index(self.ids).get_indexer(ids)
        if (rows < 0).any():
            raise InputError(
                f"The node file has no position for node {listing(ids[rows < 0])}. Add a row for each, "
                f"spelled as in the readings. The file has: {listing(self.ids)}."
            )
        return self.positions[rows]


def read_nodes(source: Source) -> Nodes:
    """Read `node` with `x,y[,z]` or `lat,lon`, or the same without a header as in mote_locs.txt."""
    table = open_table(source, {*NODE_NAMES, "id", *X, *Y, *LATITUDE, *LONGITUDE}, every_row=True)
    if not any(table.names) and len(table.names) in (3, 4):
        table.names = ["node", "x", "y", "z"][: len(table.names)]
        table.notes.append(f"{table.source} has no header: read it as {', '.join(table.names)} in metres.")
    node = table.find((*NODE_NAMES, "id", "name"))
    if node is None:
        raise table.lacks("column of node ids", "Call that column 'node'.")
    axes, on_globe = _axes(table)
    table.drop_margins(node, axes)
    ids = _ids(table, node)
    numbers = read_numbers(table, axes, remedy="Correct it.")
    positions = np.column_stack(list(numbers.values()))
    unplaced = np.isnan(positions).any(axis=1)
    if unplaced.any():
        raise InputError(
            f"{table.source}, {table.place(int(unplaced.argmax()))}: node {listing(ids[unplaced])} has no "
            f"position. Fill in {', '.join(table.names[axis] for axis in axes)}, or remove the row."
        )
    if on_globe:
        for axis, limit in zip(axes, (90, 360), strict=False):
            if (beyond := np.abs(numbers[axis]) > limit).any():
                raise table.bad_cell(beyond, axis, f"is beyond ±{limit}°. Give degrees, or use x and y.")
        positions = project(positions)
    cluster = table.find(("cluster", "clusterid"))
    others = [i for i, name in enumerate(table.names) if name and i not in (node, cluster, *axes)]
    clusters = None if cluster is None else _clusters(table, cluster)
    return Nodes(ids, positions, clusters, _other_numbers(table, others), tuple(table.notes))


def _axes(table: SourceTable) -> tuple[list[int], bool]:
    height = table.find(HEIGHT)
    for names in ((X, Y), (LATITUDE, LONGITUDE)):
        first, second = map(table.find, names)
        if first is not None and second is not None:
            usable = height is not None and not table.blank([height]).all()
            return [first, second, *([height] if height is not None and usable else [])], names[0] is LATITUDE
    raise table.lacks("positions", "Give x and y (and z) in metres, or lat and lon in degrees.")


def _ids(table: SourceTable, column: int) -> NDArray[Any]:
    codes, ids = table.labels(column)
    if (codes < 0).any():
        raise table.bad_cell(codes < 0, column, "is not a node id. Name the node, or remove the row.")
    if len(ids) < len(codes):
        repeats = codes != np.arange(len(codes))
        row = int(repeats.argmax())
        raise InputError(
            f"{table.source}: node {ids[codes[row]]} is on both {table.place(codes[row])} and "
            f"{table.place(row)}. Give each node one row."
        )
    return ids


def _clusters(table: SourceTable, column: int) -> NDArray[Any] | None:
    codes, labels = table.labels(column)
    if not len(labels):
        return None
    if (codes < 0).any():
        raise table.bad_cell(codes < 0, column, "is not a cluster. Give every node one, or none.")
    return labels[codes]


def _other_numbers(table: SourceTable, columns: list[int]) -> dict[str, Floats]:
    found = {}
    for column in columns:
        try:
            numbers = read_numbers(table, [column], words_allowed=[column])
        except InputError as error:  # it matters only if the column is asked for
            table.notes.append(f"Left out column {table.names[column]!r}. {error}")
        else:
            found.update({table.plain_name(column, like=0): values for values in numbers.values()})
    return found


def project(places: Floats) -> Floats:
    """Latitude, longitude and optional height to metres east, north and up from the network's centre.

    The points are put on the WGS 84 ellipsoid and turned, so distances are those of a straight radio
    path, across the date line and the poles too. Up is left out where the network is small and flat.
    """
    latitude, longitude = np.radians(places[:, :2]).T
    height = places[:, 2] if places.shape[1] == 3 else 0.0
    squared_eccentricity = EARTH_FLATTENING * (2 - EARTH_FLATTENING)
    radius = EARTH_RADIUS / np.sqrt(1 - squared_eccentricity * np.sin(latitude) ** 2)
    normals = np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    points = normals * (radius + height)[:, None]
    points[:, 2] -= squared_eccentricity * radius * np.sin(latitude)
    centre = normals.mean(axis=0)
    turn, tilt = np.arctan2(centre[1], centre[0]), np.arctan2(centre[2], np.hypot(*centre[:2]))
    east = np.array([-np.sin(turn), np.cos(turn), 0])
    up = np.array([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)])
    local = (points - points.mean(axis=0)) @ np.column_stack([east, np.cross(up, east), up])
    flat = places.shape[1] == 2 and np.linalg.norm(local, axis=1).max() < FLAT_WITHIN
    return local[:, :2].copy() if flat else local
