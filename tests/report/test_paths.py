import numpy as np
import pytest
from matplotlib.figure import Figure

from wsn_agents import Array, InputError, Protocol, Simulation
from wsn_agents.report import draw_paths


class Drift(Protocol):
    class Sensor:
        x: Array[3]

    def broadcast(self, sensor, message):
        pass

    def receive(self, sensor, link, message):
        pass

    def update(self, sensor):
        sensor.x += np.array([1.0, 2.0, sensor.id])


def test_each_sensor_has_a_line_through_its_recorded_vector():
    with Simulation(
        topology={"kind": "ring", "nodes": 4}, gossip={"protocol": Drift, "compile": False}
    ) as sim:
        with pytest.raises(InputError, match="No vector was recorded"):
            draw_paths(sim.result())
        sim.record("energy", "x")
        sim.step(5)
        ax = draw_paths(sim.result(), Figure().subplots(), parts=(0, 2))
    expected = [[(round, round * node) for round in range(6)] for node in range(4)]
    np.testing.assert_array_equal(ax.collections[0].get_segments(), expected)
