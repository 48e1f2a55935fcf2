from html.parser import HTMLParser

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import wsn_agents
from wsn_agents.report import render


class Page(HTMLParser):
    """A rendered report as a browser would take it apart."""

    def __init__(self, result):
        super().__init__()
        self.html, self.tags, self.text = render(result), [], {}
        self.feed(self.html)
        self.images = [attributes for tag, attributes in self.tags if tag == "img"]
        self.headline, self.warnings = self.text["h1"][0], self.text.get("warning", [])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            tag, attributes = self.tags[-1]
            self.text.setdefault("warning" if attributes.get("class") == "warning" else tag, []).append(data)


@pytest.fixture(scope="session")
def page_of():
    return Page


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure()).figure.add_subplot()


@pytest.fixture(scope="session")
def simulate():
    def carry_out(command, **tables):
        if command == "run":
            small = {"sampling": {"block": 64}, "sink": {"methods": ["linear"]}}
            tables = small | {"gossip": {"scope": "neighbourhood"}} | tables
        return getattr(wsn_agents, command)(tables | {"engine": {"kind": "local"}}, progress=False)

    return carry_out


@pytest.fixture(scope="session")
def run(simulate):
    events = [{"slot": 40, "action": "crash", "nodes": ["3"]}]
    return simulate("run", events=events, data={"types": ["temperature", "light"]})


@pytest.fixture(scope="session")
def consensus(simulate):
    """Metropolis gossip on a path, whose convergence factor has a closed form."""
    gossip = {"protocol": "linear", "stop": "observer"}
    return simulate("consensus", topology={"kind": "path", "nodes": 6}, gossip=gossip)


@pytest.fixture(scope="session")
def sweep(simulate):
    """Paths and rings of three sizes. The longest path runs out of rounds."""
    study = {
        "command": "consensus",
        "replications": 3,
        "vary": {"topology.nodes": [8, 4, 6]},
        "cases": [{"topology.kind": "path"}, {"topology.kind": "ring"}],
    }
    return simulate(
        "sweep", study=study, gossip={"protocol": "linear", "stop": "observer", "max_rounds": 200}
    )
