"""First-order dynamic average consensus, after Zhu and Martinez. Give it a `task.signal` to follow.

x_i(t) = x_i(t - 1) + step sum_j (x_j(t - 1) - x_i(t - 1)) + r_i(t) - r_i(t - 1)
"""

from wsn_agents import Protocol, Values


class DynamicAverage(Protocol):
    task = "track"
    two_way = True
    step = 0.05  # below 1 / the largest degree

    class Sensor:
        before: Values
        pull: Values

    def start(self, sensor):
        sensor.before = sensor.reading

    def broadcast(self, sensor, message):
        message.value = sensor.estimate

    def receive(self, sensor, link, message):
        sensor.pull += message.value - sensor.estimate

    def update(self, sensor):
        sensor.estimate += self.step * sensor.pull + sensor.reading - sensor.before
        sensor.before, sensor.pull = sensor.reading, 0.0
