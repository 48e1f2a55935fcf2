"""Broadcast gossip: now and then a sensor speaks, and all who hear it move toward its value.

The sum is kept only in expectation, so the sensors agree quickly on a value near the mean.
"""

from wsn_agents.gossip.protocol import Protocol


class Broadcast(Protocol):
    mixing = 0.5

    def broadcast(self, sensor: Protocol.Sensor, message: Protocol.Message) -> bool:
        message.value = sensor.estimate
        return sensor.draw * (sensor.degree + 1) < 1

    def receive(self, sensor: Protocol.Sensor, link: Protocol.Link, message: Protocol.Message) -> None:
        sensor.estimate += self.mixing * (message.value - sensor.estimate)
