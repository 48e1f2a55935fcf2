"""Turns a collection's radio traffic into joules, seconds and counts.

Data is charged to `sending` or `relaying`. Acknowledgements, the service packet and route repair are
charged to `relaying` when sent and `receiving` when listened for, so `sending` is equation 9's alone.
"""

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.collection.relay import Traffic
from wsn_agents.collection.routing import SINK, Hops, Tree
from wsn_agents.energy.ledger import CAUSES, ledger
from wsn_agents.energy.power import (
    Cost,
    message_cost,
    payload_cost,
    radio_seconds,
    receive_watts,
    send_watts,
)
from wsn_agents.energy.settings import EnergySettings


class Account:
    def __init__(self, device: EnergySettings, sensors: int) -> None:
        self.device = device
        self.joules = np.zeros((sensors, len(CAUSES)))
        self.turn_s = np.zeros(sensors)  # how long each sensor's packets were on the air, on all hops
        self.control_s = 0.0
        self.transmissions = self.messages = self.bytes = self.retries = self.duplicates = 0

    def charge_data(self, tree: Tree, traffic: Traffic) -> None:
        """A parent listens to every attempt, and the sender waits for an acknowledgement after each."""
        device, ack = self.device, payload_cost(self.device, self.device.ack_bytes)
        attempts, size = (traffic.own + traffic.relayed).T
        has_listener = (tree.parent >= 0) & (tree.uplink > 0)

        def by_parent(values: Ints | Floats) -> Ints | Floats:
            return np.bincount(tree.parent[has_listener], values[has_listener], len(values))

        acks_sent = by_parent(traffic.heard)
        listening_s = by_parent(radio_seconds(device, attempts, size))
        relaying_s = radio_seconds(device, *traffic.relayed.T)
        self.joules += ledger(
            {
                "sending": radio_seconds(device, *traffic.own.T) * send_watts(device),
                "relaying": relaying_s * send_watts(device) + acks_sent * ack.send_j,
                "receiving": listening_s * receive_watts(device) + attempts * ack.receive_j,
            }
        )
        caused, caused_bytes = traffic.caused.T
        self.turn_s += radio_seconds(device, caused, caused_bytes + caused * ack.bytes)
        self.transmissions += int(attempts.sum() + acks_sent.sum())
        self.bytes += int(size.sum() + acks_sent.sum() * ack.bytes)
        self.messages += int(traffic.heard.sum() + traffic.acknowledged.sum())
        self.retries += int((attempts - traffic.offered).sum())
        self.duplicates += int((traffic.heard - traffic.passed).sum())

    def charge_flood(self, alive: Bools, depth: Floats) -> None:
        """Every living sensor listens for the service packet, and repeats it once if it came.

        `depth` is the step in which each sensor heard it, or infinity. Those of one step send together.
        """
        reached = np.isfinite(depth)
        cost = message_cost(self.device, self.device.service_bytes)
        self._charge_broadcasts(cost, reached.astype(int), alive.astype(int))
        self.messages += cost.packets * int(reached.sum())
        self.control_s += (1 + depth[reached].max(initial=0)) * self._seconds(cost)

    def charge_repair(self, hops: Hops, asking: Bools, tree: Tree) -> None:
        """Each sensor in `asking` broadcasts a request. Each neighbour with a route answers, once."""
        asked = np.zeros(hops.sensors + 1, bool)  # the last is the sink
        asked[hops.parent[asking[hops.child]]] = True
        sent = np.append(asking.astype(int), 0) + (asked & np.append(tree.hops > 0, True))
        heard = np.bincount(hops.child, sent[hops.parent], hops.sensors)
        cost = message_cost(self.device, self.device.beacon_bytes)
        self._charge_broadcasts(cost, sent[:-1], heard)
        self.messages += cost.packets * int(heard.sum() + sent[hops.child[hops.parent == SINK]].sum())
        self.control_s += sent.sum() * self._seconds(cost)

    def _charge_broadcasts(self, cost: Cost, sent: Ints, listened: Ints | Floats) -> None:
        self.joules += ledger({"relaying": sent * cost.send_j, "receiving": listened * cost.receive_j})
        self.transmissions += cost.packets * int(sent.sum())
        self.bytes += cost.bytes * int(sent.sum())

    def _seconds(self, cost: Cost) -> float:
        return radio_seconds(self.device, cost.packets, cost.bytes)
