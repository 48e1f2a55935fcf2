"""Epidemic gossip: sensors pass each other's packets on until all in a scope hold the same ones.

A scope's samples are smaller than one message of their moments, so this is far cheaper than averaging.
Its messages have no fixed size, which is why it is not a `Protocol`. Turns go in cycles of three:

    SEND       broadcast the packets that were asked for; at first, one's own
    ADVERTISE  say what one holds if that has changed, and call the neighbours that seem to differ
    ASK        answer a call, and ask the best-connected holder for each packet that one lacks

A sensor is silent while every living neighbour has advertised just what it holds itself. So silence
everywhere means that each connected piece holds the same packets, and nobody need know who is in it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from wsn_agents.radio.air import CONTROL, PROTOCOL
from wsn_agents.radio.said import ADDRESS_BYTES, Said

SEND, ADVERTISE, ASK = range(3)
PACKET_HEADER = ADDRESS_BYTES + 2  # its origin and its number
FIRST_RETRY = 32  # in this cycle, and at each doubling, neighbours that were given up are tried again
_SLOW = 3  # a holder that has missed so many calls is asked last

Name = tuple[int, int]  # a packet's origin and number
Names = frozenset[Name]


class Packet(NamedTuple):
    name: Name
    schedule_key: int  # follows from the origin's address, and so costs nothing
    payload: bytes

    @property
    def size(self) -> int:
        return PACKET_HEADER + len(self.payload)


class Advert(NamedTuple):
    holds: Names
    degree: int
    calls: frozenset[int]  # the neighbours that are to answer


class Request(NamedTuple):
    wanted: dict[int, Names]  # by neighbour


Message = Packet | Advert | Request


class Neighbour:
    def __init__(self, loss: float, patience: int) -> None:
        self.loss, self.patience = loss, patience
        self.holds: Names | None = None
        self.degree = self.missed = 0
        self.heard = True  # since this sensor's last turn to advertise

    @property
    def given_up(self) -> bool:
        return self.missed >= self.patience


class Spreader:
    """One sensor. Unless it `begins`, it joins in only when it hears another."""

    def __init__(self, id: int, own: list[Packet], neighbours: dict[int, Neighbour], begins: bool) -> None:
        self.id, self.own, self.neighbours = id, own, neighbours
        self.held: dict[Name, Packet] = {}
        self.owed: set[Name] = set()
        self._names: Names = frozenset()
        self.awake = self.must_advertise = False
        if begins and neighbours:
            self.wake()

    def hear(self, sender: int, message: Message | None) -> None:
        """None stands for frames that completed no message."""
        if not self.awake:
            self.wake()
        neighbour = self.neighbours[sender]
        neighbour.heard, neighbour.missed = True, 0
        if isinstance(message, Packet):
            if message.name not in self.held:
                self.held[message.name], self.must_advertise = message, True
        elif isinstance(message, Advert):
            neighbour.holds, neighbour.degree = message.holds, message.degree
            self.must_advertise |= self.id in message.calls
        elif message and (wanted := message.wanted.get(self.id)):
            self.owed |= wanted & self.held.keys()
            self.must_advertise |= not wanted <= self.held.keys()  # it has rebooted since

    def speak(self, turn: int) -> list[Said]:
        cycle, phase = divmod(turn, 3)
        if not self.awake:
            return []
        if phase == SEND:
            if cycle >= FIRST_RETRY and cycle.bit_count() == 1:
                for neighbour in self.neighbours.values():
                    neighbour.missed *= not neighbour.given_up
            owed, self.owed = sorted(self.owed), set()
            return [Said(self.held[name], self.held[name].size, PROTOCOL) for name in owed]
        if phase == ADVERTISE:
            return self._advertise(self._call())
        return self._advertise(frozenset()) + self._ask()

    @property
    def silent(self) -> bool:
        return not (self.awake and (self.owed or self.must_advertise or self._differing()))

    @property
    def misses_someone(self) -> bool:
        return any(neighbour.given_up for neighbour in self.neighbours.values())

    @property
    def memory_bytes(self) -> int:
        """Its packets, and each neighbour's last advert."""
        return sum(packet.size for packet in self.held.values()) + len(self.neighbours) * bitmap_bytes(
            self.held
        )

    def wake(self) -> None:
        self.held = {packet.name: packet for packet in self.own}
        self.owed, self.awake, self.must_advertise = set(self.held), True, True

    @property
    def names(self) -> Names:
        """Of what it holds, which only grows. Sets compare faster than a dictionary's keys."""
        if len(self._names) != len(self.held):
            self._names = frozenset(self.held)
        return self._names

    def _differing(self) -> dict[int, Neighbour]:
        names = self.names
        return {id: each for id, each in self.neighbours.items() if each.holds != names and not each.given_up}

    def _call(self) -> frozenset[int]:
        """Who is to answer. One that has just been heard is still at work, and will advertise anyway."""
        calls = frozenset(id for id, neighbour in self._differing().items() if not neighbour.heard)
        for id, neighbour in self.neighbours.items():
            neighbour.heard = False
            neighbour.missed += id in calls
        return calls

    def _advertise(self, calls: frozenset[int]) -> list[Said]:
        if not (self.must_advertise or calls):
            return []
        self.must_advertise = False
        size = 2 + bitmap_bytes(self.held) + ADDRESS_BYTES * len(calls)
        return [Said(Advert(self.names, len(self.neighbours), calls), size, CONTROL)]

    def _ask(self) -> list[Said]:
        # Neighbours that rank holders alike ask the same one, and share its broadcast.
        holders = sorted(
            (each.missed >= _SLOW, each.loss, -each.degree, id, each.holds)
            for id, each in self._differing().items()
            if each.holds
        )
        covered, wanted = self.names, {}
        for *_, id, holds in holders:
            if lacking := holds - covered:
                wanted[id] = lacking
                covered |= lacking
        size = 1 + sum(ADDRESS_BYTES + 1 + bitmap_bytes(names) for names in wanted.values())
        return [Said(Request(wanted), size, CONTROL)] if wanted else []


def bitmap_bytes(names: Iterable[Name]) -> int:
    """For each origin: its address, and a bitmap of seven packets to a byte, whose eighth bit ends it."""
    last = dict(sorted(names))
    return sum(ADDRESS_BYTES + 1 + number // 7 for number in last.values())
