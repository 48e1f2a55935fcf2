"""Who hears whom: link tables, edge lists and GraphML."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wsn_agents.arrays import Floats
from wsn_agents.errors import InputError
from wsn_agents.files import limits
from wsn_agents.files.networks.nodes import HEIGHT, LATITUDE, LONGITUDE, X, Y, axis_named, read_nodes
from wsn_agents.files.tables.numbers import read_numbers
from wsn_agents.files.tables.sources import Source, damage_reported, existing_file, open_table
from wsn_agents.files.tables.table import SourceTable, from_frame, key
from wsn_agents.text import listing, plural

SENDER = ("sender", "source", "from", "src", "tx")
RECEIVER = ("receiver", "target", "to", "dst", "destination", "rx")
PLAIN_HEADERS = (("u", "v"), ("node1", "node2"), ("nodea", "nodeb"))
LOSS = ("loss", "lossrate", "lossprobability", "packetloss", "per")
DELIVERY = ("probability", "delivery", "deliveryprobability", "deliveryratio", "prob", "prr", "pdr")
# NetworkX ends each line of an edge list with the edge's attributes, as a Python dictionary.
ATTRIBUTES = re.compile(r'(?m)(?<=[ \t,;|])"?(\{.*\})"?[ \t]*(?:#.*)?$')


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
    attributes: dict[str, NDArray[Any]] = field(default_factory=dict)  # a graph's, by node; None if absent


def read_links(path: Source) -> Links:
    """A table with delivery probabilities is directed. A list of bare pairs is not."""
    if isinstance(path, str | Path) and ".graphml" in Path(path).name.lower():
        return _read_graphml(existing_file(path))
    attributes: list[dict[Any, Any]] = []

    @cache
    def chance(text: str) -> str:
        try:
            attributes.append(dict(ast.literal_eval(re.sub(r"np\.\w+(?=\()", "", text))))
        except (ValueError, SyntaxError, TypeError, RecursionError):
            raise InputError(f"{path}: {text[:80]} is not a dictionary of plain values.") from None
        return str(_delivery(attributes[-1]))

    known = {*SENDER, *RECEIVER, *DELIVERY}
    table = open_table(path, known, rewrite=lambda text: ATTRIBUTES.sub(lambda end: chance(end[1]), text))
    if not table.has_header and len(table.names) in (2, 3):
        table.names = ["sender", "receiver", "probability"][: len(table.names)]
        _drop_letter_header(table)
    sender, receiver, delivery = table.find(SENDER), table.find(RECEIVER), table.find((*DELIVERY, *LOSS))
    if sender is None and receiver is None and len(table.names) == 2 + (delivery == 2):
        sender, receiver = 0, 1
    if sender is None or receiver is None:
        raise table.lacks("sender and receiver", "Call the columns sender, receiver and probability.")
    if not attributes:
        _gives_delivery(table, (name for i, name in enumerate(table.names) if i not in (sender, receiver)))
        table.drop_margins(sender, [] if delivery is None else [delivery])
        return _links(table, sender, receiver, delivery, directed=delivery is not None)
    table.report_cut_rows(allowed=0)
    delivery = len(table.names) - 1 if _gives_delivery(table, chain(*attributes)) else None
    # The list does not say whether its graph was directed, but only then can a pair come both ways.
    pairs = set(zip(*(table.columns[end].to_pylist() for end in (sender, receiver)), strict=True))
    directed = delivery is not None and any(u != v and (v, u) in pairs for u, v in pairs)
    return _links(table, sender, receiver, delivery, directed)


def _gives_delivery(table: SourceTable, attributes: Iterable[Any]) -> bool:
    """Whether one of the links' attributes is their delivery. A note names the others."""
    names = dict.fromkeys(str(name) for name in attributes if name != "")
    if unused := [name for name in names if key(name) not in (*DELIVERY, *LOSS)]:
        table.notes.append(f"Left out the links' {listing(unused)}. Delivery is read from 'probability'.")
    return len(unused) < len(names)


def _drop_letter_header(table: SourceTable) -> None:
    """Above ids that are words, `u,v` could be an edge. It is a header if neither name comes again."""
    first = [column[0].as_py() or "" for column in table.columns[:2]]
    if tuple(map(key, first)) in PLAIN_HEADERS and len(table.lines) > 1 and table.lines[0] == 1:
        again = any(column[1:].to_pandas().isin(first).any() for column in table.columns[:2])
        table.drop((table.lines == 1) & (not again), "taken for a header")


def _links(table: SourceTable, sender: int, receiver: int, delivery: int | None, directed: bool) -> Links:
    ends = [ids[codes] for codes, ids in (table.labels(end, needed="node id") for end in (sender, receiver))]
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
    chances = read_numbers(table, [column], remedy)[column]
    if re.search("%|percent|pct", table.names[column] + table.unit(column)):
        chances = chances / 100
    table.refuse(~((chances >= 0) & (chances <= 1)), column, f"is not a probability. {remedy}")
    return 1 - chances if key(table.names[column]) in LOSS else chances


def _read_graphml(path: Path) -> Links:
    import networkx as nx

    limits.check_bytes(path, path.stat().st_size, limits.MAX_GRAPHML_BYTES)
    with damage_reported(path, nx.NetworkXError):
        return links_from_graph(nx.read_graphml(path), str(path))


def links_from_graph(graph: Any, source: str = "The graph") -> Links:
    """Delivery comes from the edges' `probability`; positions from the nodes' `pos`, `x,y` or `lat,lon`."""
    ids = np.array([str(node).strip() for node in graph], object)
    if not len(ids) or len(set(ids)) < len(ids):
        raise InputError(f"{source} has no nodes, or two whose ids read the same. Give each its own id.")
    attributes = [graph.graph.get("edge_default", {}) | data for *_, data in graph.edges(data=True)]
    edges = pd.DataFrame([(str(u), str(v)) for u, v in graph.edges()], columns=["sender", "receiver"])
    table = from_frame(edges.assign(probability=[*map(_delivery, attributes)]), source, "edge")
    delivery = 2 if _gives_delivery(table, chain(*attributes)) else None
    links = _links(table, 0, 1, delivery, graph.is_directed())
    default = graph.graph.get("node_default", {})
    by_node = [default | data for _, data in graph.nodes(data=True)]
    names = dict.fromkeys(name for data in by_node for name in data if isinstance(name, str))
    links.attributes.update({name: np.fromiter((d.get(name) for d in by_node), object) for name in names})
    places = pd.DataFrame([*map(_place, by_node)])
    axes = {axis_named(name)[0] for name in places}
    if not any(axes & {*first} and axes & {*second} for first, second in ((X, Y), (LATITUDE, LONGITUDE))):
        return replace(links, nodes=ids)
    if (unplaced := places.isna().any(axis=1).to_numpy()).any():
        note = f"Left out all positions, because node {listing(ids[unplaced])} has none."
        return replace(links, nodes=ids, notes=(*links.notes, note))
    return replace(links, nodes=ids, positions=read_nodes(places.assign(node=ids)).positions)


def _delivery(data: dict[Any, Any]) -> Any:
    """An edge's chance of delivery, or NaN."""
    values = {key(str(name)): value for name, value in data.items()}
    lost = (1 - pd.to_numeric(values[name], errors="coerce") for name in LOSS if name in values)
    return next((values[name] for name in DELIVERY if name in values), next(lost, np.nan))


def _place(data: dict[Any, Any]) -> dict[str, Any]:
    if np.ndim(data.get("pos", 0)) == 1:
        return dict(zip("xyz", data["pos"], strict=False))
    axes = (*X, *Y, *HEIGHT, *LATITUDE, *LONGITUDE)
    return {str(name): value for name, value in data.items() if axis_named(str(name))[0] in axes}
