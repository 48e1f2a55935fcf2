"""Who hears whom: link tables, edge lists and GraphML."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wsn_agents.arrays import Floats
from wsn_agents.errors import InputError
from wsn_agents.files import limits
from wsn_agents.files.networks.nodes import LATITUDE, LONGITUDE, read_nodes
from wsn_agents.files.tables.numbers import read_numbers
from wsn_agents.files.tables.sources import Source, damage_reported, existing_file, open_table
from wsn_agents.files.tables.table import SourceTable, from_frame, key
from wsn_agents.text import listing, plural

SENDER = ("sender", "source", "from", "src", "tx")
RECEIVER = ("receiver", "target", "to", "dst", "destination", "rx")
PLAIN_HEADERS = (("u", "v"), ("node1", "node2"), ("nodea", "nodeb"))
DELIVERY = ("probability", "delivery", "deliveryprobability", "prob", "prr", "pdr")


@dataclass(frozen=True)
class Links:
    """Each link once, and none from a node to itself."""

    senders: NDArray[Any]  # text
    receivers: NDArray[Any]
    delivery: Floats | None  # by link: the chance that a message arrives
    directed: bool  # if not, each link works both ways
    nodes: NDArray[Any]  # every id in first-seen order, the isolated ones too
    positions: Floats | None = None  # by node, in metres
    notes: tuple[str, ...] = ()


def read_links(path: Source) -> Links:
    """A table with delivery probabilities is directed. A list of bare pairs is not."""
    if isinstance(path, str | Path) and ".graphml" in Path(path).name.lower():
        return _read_graphml(existing_file(path))
    table = open_table(path, {*SENDER, *RECEIVER, *DELIVERY})
    if not any(table.names) and len(table.names) in (2, 3):
        table.names = ["sender", "receiver", "probability"][: len(table.names)]
    _drop_letter_header(table)
    sender, receiver, delivery = table.find(SENDER), table.find(RECEIVER), table.find(DELIVERY)
    if sender is None and receiver is None and len(table.names) == 2 + (delivery == 2):
        sender, receiver = 0, 1
    if sender is None or receiver is None:
        raise table.lacks(
            "sender and receiver", "Call the columns sender, receiver and, if any, probability."
        )
    unused = [name for i, name in enumerate(table.names) if name and i not in (sender, receiver, delivery)]
    if unused:
        table.notes.append(f"Left out column {listing(unused)}. Delivery is read from 'probability'.")
    table.drop_margins(sender, [] if delivery is None else [delivery])
    return _links(table, sender, receiver, delivery, directed=delivery is not None)


def _drop_letter_header(table: SourceTable) -> None:
    """Above ids that are words, `u,v` could be an edge. It is a header if neither name comes again."""
    if table.names[:2] != ["sender", "receiver"] or table.lines[0] != 1 or table.unit != "line":
        return
    first = [column[0].as_py() or "" for column in table.columns[:2]]
    if tuple(map(key, first)) in PLAIN_HEADERS and len(table.lines) > 1:
        again = any(column[1:].to_pandas().isin(first).any() for column in table.columns[:2])
        table.drop((table.lines == 1) & (not again), "taken for a header")


def _links(table: SourceTable, sender: int, receiver: int, delivery: int | None, directed: bool) -> Links:
    ends = []
    for column in (sender, receiver):
        codes, ids = table.labels(column)
        if (codes < 0).any():
            raise table.bad_cell(codes < 0, column, "is not a node id. Name both ends of each link.")
        ends.append(ids[codes])
    codes, nodes = pd.factorize(np.column_stack(ends).ravel())
    pairs = codes.reshape(-1, 2)
    loops = pairs[:, 0] == pairs[:, 1]
    if loops.any():
        table.notes.append(f"Left out {plural(int(loops.sum()), 'link')} from a node to itself.")
    ordered = pairs if directed else np.sort(pairs, axis=1)
    link, _ = pd.factorize(ordered[:, 0] * len(nodes) + ordered[:, 1])
    first = np.unique(link, return_index=True)[1]
    kept = first[~loops[first]]
    chances = None
    if delivery is not None:
        chances = _chances(table, delivery)
        chances = (np.bincount(link, chances) / np.bincount(link))[link[kept]]
        if repeats := int((~loops).sum()) - len(kept):
            table.notes.append(f"Averaged {plural(repeats, 'repeated link')} with the first.")
    return Links(ends[0][kept], ends[1][kept], chances, directed, nodes, notes=tuple(table.notes))


def _chances(table: SourceTable, column: int) -> Floats:
    remedy = "Give the chance of delivery, from 0 to 1."
    chances = read_numbers(table, [column], remedy=remedy)[column]
    if "%" in table.names[column] or "%" in str(table.columns[column][0]):
        chances = chances / 100
    wrong = ~((chances >= 0) & (chances <= 1))
    if wrong.any():
        raise table.bad_cell(wrong, column, f"is not a probability. {remedy}")
    return chances


def _read_graphml(path: Path) -> Links:
    import networkx as nx

    limits.check_bytes(path, path.stat().st_size, limits.MAX_GRAPHML_BYTES)
    with damage_reported(path):
        try:
            graph = nx.read_graphml(path)
        except nx.NetworkXError as error:
            raise ValueError(error) from error
    return links_from_graph(graph, str(path))


def links_from_graph(graph: Any, source: str = "The graph") -> Links:
    """Delivery comes from the edges' `probability`; positions from the nodes' `pos`, `x,y` or `lat,lon`."""
    ids = np.array([str(node).strip() for node in graph], object)
    if not len(ids) or len(set(ids)) < len(ids):
        raise InputError(f"{source} has no nodes, or two whose ids read the same. Give each its own id.")
    default = graph.graph.get("edge_default", {})
    edges = pd.DataFrame(
        [(str(u), str(v), _delivery({**default, **data})) for u, v, data in graph.edges(data=True)],
        columns=["sender", "receiver", "probability"],
    )
    table = from_frame(edges, source)
    table.unit = "edge"
    links = _links(table, 0, 1, 2 if edges["probability"].notna().any() else None, graph.is_directed())
    places = pd.DataFrame([_place(data) for _, data in graph.nodes(data=True)])
    if not ({"x", "y"} <= set(places) or {"lat", "lon"} <= set(places)):
        return replace(links, nodes=ids)
    if (unplaced := places.isna().any(axis=1).to_numpy()).any():
        note = f"Left out all positions, because node {listing(ids[unplaced])} has none."
        return replace(links, nodes=ids, notes=(*links.notes, note))
    return replace(links, nodes=ids, positions=read_nodes(places.assign(node=ids)).positions)


def _delivery(data: dict[Any, Any]) -> Any:
    return next((value for name, value in data.items() if key(str(name)) in DELIVERY), None)


def _place(data: dict[Any, Any]) -> dict[str, Any]:
    if np.ndim(data.get("pos", 0)) == 1:
        return dict(zip("xyz", data["pos"], strict=False))
    axes = {**{axis: axis for axis in "xyz"}, **dict.fromkeys(LATITUDE, "lat")}
    axes |= dict.fromkeys(LONGITUDE, "lon")
    return {axes[key(str(name))]: value for name, value in data.items() if key(str(name)) in axes}
