import networkx as nx
import pytest
from pydantic import ValidationError

from wsn_agents.topology.settings import ChurnSettings, Event, LinkSettings, TopologySettings


@pytest.mark.parametrize(
    "settings",
    [
        TopologySettings(),
        TopologySettings(nodes=1000, sink=3),
        TopologySettings(kind="geometric", degree=8, connected=True, sink=[1, 2]),
        TopologySettings(path="nodes.csv", links="links.csv"),
        LinkSettings(loss=0.9, burst=20),
        Event(round=0, action="link-down", links=[[1, "a"]]),
        Event(slot=3, action="move", nodes=[1], to=[0, 0]),
        ChurnSettings(rate=0.1),
    ],
)
def test_settings_survive_a_dump(settings):
    assert type(settings).model_validate(settings.model_dump(mode="json", exclude_none=True)) == settings


def test_files_and_graphs_imply_their_kind():
    assert TopologySettings(links="links.csv").kind == "file"
    dumped = TopologySettings(graph=nx.path_graph(3)).model_dump(mode="json", exclude_none=True)
    assert dumped == {"kind": "graph", "cluster_size": 8, "district_size": 1000}


@pytest.mark.parametrize(
    ("table", "keys", "complaint"),
    [
        (TopologySettings, {"kind": "ring", "range": 3}, 'range does not apply to kind = "ring"'),
        (TopologySettings, {"path": "a.csv", "nodes": 3}, "nodes does not apply"),
        (TopologySettings, {"degree": 3, "range": 3}, "keep one"),
        (TopologySettings, {"links": "a.csv", "range": 3}, "keep one"),
        (TopologySettings, {"kind": "file"}, "needs path"),
        (LinkSettings, {"loss": 0.95}, "no link delivers"),
        (Event, {"action": "heal"}, "either round or slot"),
        (Event, {"action": "heal", "round": 1, "slot": 1}, "either round or slot"),
        (Event, {"action": "crash", "round": 1}, "which sensors"),
        (Event, {"action": "move", "round": 1, "nodes": [1]}, "needs to"),
        (Event, {"action": "crash", "round": 1, "nodes": [1], "value": 2}, "value does not apply"),
        (Event, {"action": "crash", "round": 1, "where": "left"}, "x > 20"),
        (ChurnSettings, {"start": 600}, "raise end"),
    ],
)
def test_a_key_that_cannot_work_is_refused(table, keys, complaint):
    with pytest.raises(ValidationError, match=complaint):
        table(**keys)
