"""Average consensus with quantised messages, after Carli, Fagnani, Frasca and Zampieri.

    x_i <- x_i + sum_j w_ij (q(x_j) - q(x_i))

Using q(x_i), and not x_i, keeps the sum. The sensors end within about a step of the mean.
"""

import numpy as np

from wsn_agents import Protocol


class Quantised(Protocol):
    task = "mean"
    two_way = True
    step = 0.01

    class Sensor:
        pull: float

    class Message:
        level: int
        degree: int

    def broadcast(self, sensor, message):
        message.level = np.rint(sensor.estimate / self.step)
        message.degree = sensor.degree

    def receive(self, sensor, link, message):
        difference = message.level - np.rint(sensor.estimate / self.step)
        sensor.pull += difference / (1 + max(sensor.degree, message.degree))

    def update(self, sensor):
        sensor.estimate += self.step * sensor.pull
        sensor.pull = 0.0
