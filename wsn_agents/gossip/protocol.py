"""The interface of an averaging protocol: a short program for one sensor.

Each round, a sensor runs `receive` for every message that arrived and `scan` for every link, then
`update`, then `broadcast` once or `send` for every link. The methods are compiled, so they hold
arithmetic and branches, and keep state only in the fields declared on `Sensor` and `Link`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from wsn_agents.arrays import Floats, Ints
from wsn_agents.errors import InputError
from wsn_agents.jit import overloaded

if TYPE_CHECKING:
    Values = float
else:

    class Values:
        """All the numbers being averaged at once. They add, subtract and scale like one float."""


@overloaded
def norm(values: Values) -> float:
    """The largest magnitude among the values, for a protocol that needs to compare them."""
    raise TypeError("norm() works only inside a protocol's compiled methods")


@dataclass(frozen=True)
class Graph:
    """The links that gossip may use, as CSR arrays. Link `l` in row `i` leads to `indices[l]`."""

    indptr: Ints
    indices: Ints


class Protocol:
    """Subclass this, and define `receive` and one of `broadcast` and `send`.

    Public class attributes that hold a number or a string are options. They are set from
    `gossip.options` or as keyword arguments, and the compiled methods read the numbers from `self`.
    """

    # Have silent links noticed and left out, when the scenario has faults.
    watches_links: ClassVar[bool] = False
    # Have the network measured first, which fills `sensor.hops` and `sensor.mean_degree`.
    surveys: ClassVar[bool] = False

    class Sensor:
        estimate: Values  # the sensor's answer so far; starts as the reading
        reading: Values
        degree: int  # links believed to work
        round: int
        draw: float  # uniform on (0, 1), new each round
        hops: float  # the length of the network, from the survey
        mean_degree: float  # from the survey

    class Link:
        weight: float  # from `prepare`
        draw: float  # uniform on (0, 1), new each round, the same at both ends

    class Message:
        value: Values
        sent_at: int  # the sender's `round`, which tells late messages from new ones

    # broadcast(self, sensor, message) fills one message for all neighbours, and
    # send(self, sensor, link, message) one for each. Either returns False to stay silent.
    broadcast: Callable[..., bool | None]
    send: Callable[..., bool | None]
    # receive(self, sensor, link, message) takes in one message.
    receive: Callable[..., None]

    def __init__(self, **options: Any) -> None:
        known = self.options()
        for name, value in options.items():
            if name not in known:
                offer = f"its options are {', '.join(known)}" if known else "it has none"
                raise InputError(f"{type(self).__name__} has no option '{name}'; {offer}.")
            if isinstance(value, str) != isinstance(known[name], str) or not isinstance(value, _OPTION):
                kind = "text" if isinstance(known[name], str) else "a number"
                raise InputError(f"Option '{name}' of {type(self).__name__} must be {kind}, not {value!r}.")
            setattr(self, name, float(value) if isinstance(known[name], float) else value)

    def options(self) -> dict[str, Any]:
        names = [name for name in dir(self) if not name.startswith("_") and not hasattr(Protocol, name)]
        return {name: getattr(self, name) for name in names if isinstance(getattr(self, name), _OPTION)}

    def prepare(self, graph: Graph) -> Floats | None:
        """Plain Python, run once before the first round. May set options and return link weights."""
        return None

    def global_knowledge(self) -> str | None:
        """What `prepare` hands the sensors that they could not know. Results are marked with it."""
        return None if type(self).prepare is Protocol.prepare else "the whole graph"

    def predicted_factor(self, graph: Graph, weights: Floats | None) -> float | None:
        """The factor by which theory says the error falls each round, where there is a theory."""
        return None

    def start(self, sensor: Any) -> None:
        """Runs once, when the sensor begins or reboots. Its own fields are zero."""

    def connect(self, sensor: Any, link: Any) -> None:
        """Runs when a link is first used or comes back. Its own fields are zero."""

    def scan(self, sensor: Any, link: Any) -> None:
        """Runs each round for every working link, whether or not a message came."""

    def update(self, sensor: Any) -> None:
        """Runs each round, after the links."""


_OPTION = (int, float, str)
