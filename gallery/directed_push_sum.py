"""Push-sum, after Kempe, Dobra and Gehrke, on one-way links that may change from round to round.

A sensor splits its total and its mass equally among itself and those who hear it. On a strongly
connected graph, their ratio tends to the mean. Set `links.one_way = true`.
"""

from wsn_agents import Protocol, Values


class DirectedPushSum(Protocol):
    class Sensor:
        total: Values
        mass: float

    class Message:
        mass: float

    def start(self, sensor):
        sensor.total, sensor.mass = sensor.reading, 1.0

    def broadcast(self, sensor, message):
        message.value = sensor.total = sensor.total / (sensor.out_degree + 1)
        message.mass = sensor.mass = sensor.mass / (sensor.out_degree + 1)

    def receive(self, sensor, link, message):
        sensor.total += message.value
        sensor.mass += message.mass

    def update(self, sensor):
        sensor.estimate = sensor.total / sensor.mass
