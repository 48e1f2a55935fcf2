"""W-MSR, after LeBlanc, Zhang, Koutsoukos and Sundaram: consensus that resists faulty neighbours.

A sensor drops up to `faults` of the highest values above its own, and as many of the lowest below,
and averages the rest with its own. A sensor whose `stubborn` field is set never moves.
"""

import numpy as np

from wsn_agents import Array, Protocol


def spread(estimate, stubborn):
    return np.ptp(estimate[~stubborn])


class WMsr(Protocol):
    task = {"error": spread}
    faults = 1  # at most 8

    class Sensor:
        stubborn: bool
        above: Array[8]  # the widest gaps heard in this round, which are held back; 0 is an empty place
        below: Array[8]
        pull: float  # the sum of the other gaps
        count: int

    def broadcast(self, sensor, message):
        message.value = sensor.estimate

    def receive(self, sensor, link, message):
        gap, above, below = message.value - sensor.estimate, sensor.above, sensor.below
        for k in range(self.faults):  # a wider gap takes a place, and passes on the one that was there
            above[k], gap = max(gap, above[k]), min(gap, above[k])
            below[k], gap = min(gap, below[k]), max(gap, below[k])
        sensor.pull += gap
        sensor.count += 1

    def update(self, sensor):
        for k in range(self.faults):
            sensor.count -= int(sensor.above[k] > 0) + int(sensor.below[k] < 0)
            sensor.above[k] = sensor.below[k] = 0.0
        if not sensor.stubborn:
            sensor.estimate += sensor.pull / (1 + sensor.count)
        sensor.pull, sensor.count = 0.0, 0
