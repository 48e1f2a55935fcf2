"""One exchange between neighbours: each sensor broadcasts its packets, and passes on nobody else's.

Turns go in pairs. In the first a sensor sends, and in the second it says which packets it holds of those
whom it has just heard. It sends again whatever a living neighbour lacks. Flawless links need no receipts.
"""

from typing import NamedTuple

from wsn_agents.gossip.epidemic import Name, Names, Neighbour, Packet, bitmap_bytes
from wsn_agents.radio.air import CONTROL, PROTOCOL
from wsn_agents.radio.said import Said


class Receipt(NamedTuple):
    holds: Names


class Teller:
    """One sensor. Unless it `begins`, it joins in only when it hears another."""

    misses_someone = False

    def __init__(self, id: int, own: list[Packet], neighbours: dict[int, Neighbour], begins: bool) -> None:
        self.id, self.own, self.neighbours = id, own, neighbours
        self.held: dict[Name, Packet] = {packet.name: packet for packet in own}
        self.lacking = {neighbour: set(self.held) for neighbour in neighbours if own}
        self.owed: set[int] = set()  # a receipt
        self.awake = begins and bool(neighbours)

    def wake(self) -> None:
        self.awake = True

    def hear(self, sender: int, message: Packet | Receipt | None) -> None:
        self.awake, self.neighbours[sender].missed = True, 0
        if isinstance(message, Packet):
            self.held[message.name] = message
            if self.neighbours[sender].loss:
                self.owed.add(sender)
        elif message is not None and sender in self.lacking:
            self.lacking[sender] -= message.holds
            if not self.lacking[sender]:
                del self.lacking[sender]

    def speak(self, turn: int) -> list[Said]:
        if self.silent:
            return []
        if turn % 2:
            holds, self.owed = frozenset(name for name in self.held if name[0] in self.owed), set()
            return [Said(Receipt(holds), bitmap_bytes(holds), CONTROL)] if holds else []
        wanted = sorted(set().union(*self.lacking.values()))
        for id in list(self.lacking):
            self.neighbours[id].missed += 1
            if self.neighbours[id].given_up or not self.neighbours[id].loss:
                del self.lacking[id]
        return [Said(self.held[name], self.held[name].size, PROTOCOL) for name in wanted]

    @property
    def silent(self) -> bool:
        return not (self.awake and (self.lacking or self.owed))

    @property
    def memory_bytes(self) -> int:
        return sum(packet.size for packet in self.held.values())
