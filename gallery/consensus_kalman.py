"""The Kalman-consensus filter, after Olfati-Saber, for a target whose state moves as x <- A x + noise.

Each sensor reads H x with noise of variance `noise`, as `task.signal`. It fuses its neighbours'
information with its own, and moves toward their predictions.
"""

import numpy as np

from wsn_agents import Array, Protocol


class ConsensusKalman(Protocol):
    task = "none"
    A = np.array([[0.995, -0.1], [0.1, 0.995]])
    disturbance = 0.01  # the variance of the target's noise
    noise = 0.25
    gain = 0.05

    class Sensor:
        H: Array[2]
        x: Array[2]  # the estimate for the last round
        predicted: Array[2]
        P: Array[2, 2]
        drive: Array[2]
        information: Array[2, 2]

    class Message:
        H: Array[2]
        reading: float
        predicted: Array[2]

    def start(self, sensor):
        sensor.P = 10 * np.eye(2)

    def broadcast(self, sensor, message):
        message.H, message.reading, message.predicted = sensor.H, sensor.reading, sensor.predicted
        sensor.drive = sensor.H * (sensor.reading - sensor.H @ sensor.predicted) / self.noise
        sensor.information = np.outer(sensor.H, sensor.H) / self.noise

    def receive(self, sensor, link, message):
        sensor.drive += message.H * (message.reading - message.H @ sensor.predicted) / self.noise
        sensor.drive += self.gain * (message.predicted - sensor.predicted)
        sensor.information += np.outer(message.H, message.H) / self.noise

    def update(self, sensor):
        M = np.linalg.inv(np.linalg.inv(sensor.P) + sensor.information)
        sensor.x = sensor.predicted + M @ sensor.drive
        sensor.predicted = self.A @ sensor.x
        sensor.P = self.A @ M @ self.A.T + self.disturbance * np.eye(2)
