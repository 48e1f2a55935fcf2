"""Event-triggered consensus, after Seyboth, Dimarogonas and Johansson, in discrete time.

A sensor speaks only when it has moved further from what it last said than a threshold that decays.
All work with the values last said, which keeps the sum.
"""

from wsn_agents import Protocol


class EventTriggered(Protocol):
    task = "mean"
    two_way = True
    step = 0.05  # below 1 / the largest degree
    threshold = 0.1
    decay = 0.97

    class Sensor:
        said: float
        pull: float

    class Link:
        theirs: float

    def broadcast(self, sensor, message):
        moved = abs(sensor.estimate - sensor.said) > self.threshold * self.decay**sensor.round
        if moved:
            sensor.said = message.value = sensor.estimate
        return moved

    def receive(self, sensor, link, message):
        link.theirs = message.value

    def scan(self, sensor, link):
        sensor.pull += link.theirs - sensor.said

    def update(self, sensor):
        sensor.estimate += self.step * sensor.pull
        sensor.pull = 0.0
