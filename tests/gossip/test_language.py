"""What a protocol's methods may say, and that it means what it does in NumPy, compiled or not."""

import math
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from numpy.linalg import solve

from wsn_agents import Array, Protocol, Simulation, norm

SIZE = 6
GRAPH = nx.wheel_graph(SIZE)
RNG = np.random.default_rng(3)
FIRST = {
    "v": RNG.normal(size=(SIZE, 9)),
    "M": RNG.normal(size=(SIZE, 3, 3)),
    "big": RNG.normal(size=(SIZE, 60)),
}
TABLE = np.array([0.5, -1.5, 2.0])


def doubled(values):
    return values + values


class Calculator(Protocol):
    weights = np.array([[1.0, 2.0, 0.5], [0.0, 1.0, 3.0], [4.0, 0.0, 1.0]])
    order = (2, 0, 1)

    class Sensor:
        v: Array[9]
        M: Array[3, 3]
        big: Array[60]
        out: Array[40]

    def broadcast(self, sensor, message):
        pass

    def receive(self, sensor, link, message):
        pass

    def scaled(self, values):
        return self.weights @ values


class Sums(Calculator):
    def update(self, sensor):
        v, M, out = sensor.v, sensor.M, sensor.out
        out[0], out[1], out[2], out[3] = v.sum(), np.mean(sensor.big), np.median(v[:8]), v.std()
        out[4], out[5], out[6], out[7] = v @ v, np.linalg.norm(v), np.linalg.det(M), np.trace(M)
        out[8:11] = solve(M, v[:3])
        out[11:14] = np.linalg.inv(M.T @ M + np.eye(3))[1]
        out[14:17] = np.sort(M, axis=0)[1] + M.max(axis=1) - M.mean(axis=0)
        out[17:20] = np.sort(sensor.big)[::29]
        out[20:23] = self.scaled(TABLE).dot(M)
        out[27:36] = np.sort(np.round(v)) + np.sort(sensor.big[:27])[::3]
        out[36] = np.sort(np.where(v == v[3], np.nan, v))[7]
        out[23] = (v > 0).sum() + np.argmax(v) + norm(v) + np.linalg.norm(v, 1)
        out[24:27] = np.linalg.cholesky(M @ M.T)[2]


class Elementwise(Calculator):
    def update(self, sensor):
        v, out = sensor.v[:3], sensor.out
        out[:3] = np.exp(v) + np.tanh(v) * np.sign(v) - np.abs(v) ** 1.5 + v**2
        out[3:6] = np.where(v > 0, np.clip(v, 0.2, 0.7), -np.minimum(v, TABLE))
        out[6:9] = np.round(10 * v) + (sensor.M * v[:, None])[self.order[0]]
        out[9] = v[0] ** 3 + math.log(abs(v[1])) + np.sin(v[2]) + min(v[0], v[1], 0.1) + round(v[2])
        out[10:13] = [1.0, v[0], sensor.M[1, 2]]
        local = Array[3]()
        local[1:] = doubled(v)[:2]
        out[13:16] = local


class Aliases(Calculator):
    def update(self, sensor):
        old, row = sensor.v, sensor.M[0]
        sensor.v = 2 * old[::-1]
        row += 1.0
        sensor.M, transposed = sensor.M.T, sensor.M
        sensor.out[:9] = old - sensor.v
        sensor.out[9:12] = transposed[0] + row
        sensor.big[1:] = sensor.big[:-1]
        sensor.M += sensor.M.T
        x = last = sensor.v[:3]
        for _ in range(3):
            new = self.weights @ x - last
            last, x = x, new + x
        sensor.out[12:15] = x - last


class Inherited(Aliases):
    def update(self, sensor):
        super().update(sensor)
        sensor.out[20] = sensor.v[-1]


class Copying(SimpleNamespace):
    def __setattr__(self, name, value):
        super().__setattr__(name, value if value is getattr(self, name) else np.array(value))


@pytest.mark.parametrize("protocol", [Sums(), Elementwise(), Inherited()], ids=lambda p: type(p).__name__)
def test_methods_mean_what_they_do_in_numpy_and_have_the_same_bits_compiled(protocol):
    found = []
    for compile in (False, True):
        gossip = {"protocol": protocol, "compile": compile}
        with Simulation(
            topology={"graph": GRAPH}, gossip=gossip, fields=FIRST, engine={"kind": "local"}
        ) as sim:
            sim.step()
            found.append({name: sim[name].values for name in ("out", *FIRST)})
    for i in range(SIZE):
        sensor = Copying(out=np.zeros(40), **{name: values[i].copy() for name, values in FIRST.items()})
        protocol.update(sensor)
        for name, expected in vars(sensor).items():
            np.testing.assert_allclose(found[1][name][i], expected, rtol=1e-10, atol=1e-12, err_msg=name)
            np.testing.assert_array_equal(found[0][name][i], found[1][name][i], err_msg=name)
