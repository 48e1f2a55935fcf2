"""Gradient tracking, after Nedic, Olshevsky and Shi (DIGing), in ten dimensions.

Together the sensors minimise the sum of their own costs x'Qx / 2 - b'x. Each follows y, its estimate
of the mean gradient:

    x <- W x - rate y        y <- W y + gradient(new x) - gradient(old x)
"""

from wsn_agents import Array, Protocol


class GradientTracking(Protocol):
    two_way = True
    rate = 0.02
    step = 0.04  # W = I - step L; below 1 / the largest degree

    class Sensor:
        Q: Array[10, 10]
        b: Array[10]
        x: Array[10]
        y: Array[10]
        gradient: Array[10]
        pull_x: Array[10]
        pull_y: Array[10]

    class Message:
        x: Array[10]
        y: Array[10]

    def start(self, sensor):
        sensor.y = sensor.gradient = sensor.Q @ sensor.x - sensor.b

    def broadcast(self, sensor, message):
        message.x, message.y = sensor.x, sensor.y

    def receive(self, sensor, link, message):
        sensor.pull_x += message.x - sensor.x
        sensor.pull_y += message.y - sensor.y

    def update(self, sensor):
        before = sensor.gradient
        sensor.x += self.step * sensor.pull_x - self.rate * sensor.y
        sensor.gradient = sensor.Q @ sensor.x - sensor.b
        sensor.y += self.step * sensor.pull_y + sensor.gradient - before
        sensor.pull_x = sensor.pull_y = 0.0
