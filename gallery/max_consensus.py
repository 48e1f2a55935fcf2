"""Max-consensus: each sensor keeps the largest value that it has heard.

It is exact after as many rounds as the network's diameter, and loss or delay only slow it down.
"""

from wsn_agents import Protocol


class MaxConsensus(Protocol):
    task = "max"

    def broadcast(self, sensor, message):
        message.value = sensor.estimate

    def receive(self, sensor, link, message):
        sensor.estimate = max(sensor.estimate, message.value)
