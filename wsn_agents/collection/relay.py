"""How packets get to a sink: each sensor passes its own, and those that it is given, to its parent."""

from collections import deque
from itertools import islice
from typing import NamedTuple

from wsn_agents.radio.air import DATA, RELAY
from wsn_agents.radio.said import Said


class Data(NamedTuple):
    origin: int
    number: int
    payload: bytes


class Manner(NamedTuple):
    """What the medium asks of a sensor."""

    window: int | None = None  # the most packets that it hands to its radio in a turn
    tries: int = 1  # how often it does so with one that is not acknowledged
    header_bytes: int = 0  # for the origin and number, where the radio's own header has no room for them


class Relay:
    """A sensor. With no `parent` it keeps all that it has, and so does a sink."""

    def __init__(self, id: int, parent: int | None, own: list[bytes], manner: Manner) -> None:
        self.id, self.parent, self.manner = id, parent, manner
        self.waiting = deque(Data(id, number, payload) for number, payload in enumerate(own))
        self.sent: list[Data] = []
        self.failures: dict[Data, int] = {}
        self.seen: set[Data] = set()

    def hear(self, sender: int, packet: Data) -> None:
        if self.manner.tries > 1:  # it comes again if only its acknowledgement was lost
            if packet in self.seen:
                return
            self.seen.add(packet)
        self.waiting.append(packet)

    def refused(self, number: int) -> None:
        """That message of its last turn was not acknowledged."""
        packet = self.sent[number]
        self.failures[packet] = self.failures.get(packet, 0) + 1
        if self.failures[packet] < self.manner.tries:
            self.waiting.append(packet)

    def speak(self, turn: int) -> list[Said]:
        if self.parent is None:
            return []
        self.sent = list(islice(self.waiting, self.manner.window))
        for _ in self.sent:
            self.waiting.popleft()
        id, parent, header = self.id, self.parent, self.manner.header_bytes
        return [
            Said(data, header + len(data.payload), DATA if data.origin == id else RELAY, parent, data.origin)
            for data in self.sent
        ]

    @property
    def silent(self) -> bool:
        return self.parent is None or not self.waiting
