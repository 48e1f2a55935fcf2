"""Metropolis averaging as a user would write it: gossip.protocol = "own_protocol:Metropolis"."""

import numpy as np

from wsn_agents import Protocol, Values


class Metropolis(Protocol):
    centred = True

    class Sensor:
        pull: Values

    def prepare(self, graph):
        degree = np.diff(graph.indptr)
        return 1 / (1 + np.maximum(np.repeat(degree, degree), degree[graph.indices]))

    def broadcast(self, sensor, message):
        message.value = sensor.estimate

    def receive(self, sensor, link, message):
        sensor.pull += link.weight * (message.value - sensor.estimate)

    def update(self, sensor):
        sensor.estimate += sensor.pull
        sensor.pull = 0.0
