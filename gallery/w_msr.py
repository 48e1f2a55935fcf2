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
    faults = 1

    class Sensor:
        stubborn: bool
        heard: Array[32]  # room for the largest degree
        count: int

    def broadcast(self, sensor, message):
        message.value = sensor.estimate

    def receive(self, sensor, link, message):
        sensor.heard[sensor.count] = message.value
        sensor.count += 1

    def update(self, sensor):
        heard, own = np.sort(sensor.heard[: sensor.count]), sensor.estimate
        low, high = 0, len(heard)
        while low < min(self.faults, high) and heard[low] < own:
            low += 1
        while high > max(len(heard) - self.faults, low) and heard[high - 1] > own:
            high -= 1
        if not sensor.stubborn:
            sensor.estimate = (own + heard[low:high].sum()) / (1 + high - low)
        sensor.count = 0
