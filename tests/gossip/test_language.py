"""What a protocol's methods may say, and that it means what it does in NumPy, compiled or not."""

import functools
import math
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from numpy.linalg import solve

from wsn_agents import Array, InputError, Protocol, Simulation, norm

SIZE = 6
GRAPH = nx.wheel_graph(SIZE)
RNG = np.random.default_rng(3)
FIRST = {
    "v": RNG.normal(size=(SIZE, 9)),
    "M": RNG.normal(size=(SIZE, 3, 3)),
    "big": RNG.normal(size=(SIZE, 60)),
}
TABLE = np.array([0.5, -1.5, 2.0])
LISTED, NAMED = [1.0, 2.0, 4.0], {"gain": 0.25}


def doubled(values, *, times=2):
    return times * values


def unchanged(values):
    return values


def halve(sensor):
    sensor.v = sensor.v / 2


class Calculator(Protocol):
    weights = np.array([[1.0, 2.0, 0.5], [0.0, 1.0, 3.0], [4.0, 0.0, 1.0]])
    order = (2, 0, 1)
    mask = np.array([True, False, True])
    rule = "plain"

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
        before = unchanged(sensor.big)
        super().update(sensor)
        pair = sensor.M.ravel(), sensor.v
        halve(sensor)
        for row in sensor.M:
            sensor.M = sensor.M + row
        sensor.out[20:29] = pair[0] + pair[1] + before[:9]
        same = sensor.v
        sensor.v = same
        same[0] = 7.0


class Lists(Calculator):
    @property
    def half(self):
        return self.order[0] / 2

    def update(self, sensor):
        v, M, out = sensor.v[:3], sensor.M, sensor.out
        out[:3] = np.array([2 * x for x in v]) + sum([M[k] * LISTED[k] for k in range(3)])
        out[3:6] = np.mean([v, M[0]], axis=0) + np.array((v, M[1]))[1] + np.outer(v, M[2])[1]
        out[6:10] = np.concatenate([v[self.mask], v[[2, 0]]])
        rows = [np.zeros(3), np.zeros(3)]
        for k in range(2):
            rows[k] = 2 * M[k]
        out[10:13] = np.clip(rows[0] - rows[1], 0, None) + ((v > 0) + (M[0] > 0))
        out[13] = np.linalg.norm(v[0]) + Calculator.order[2] + self.half
        out[14] = NAMED["gain"] if self.rule == "plain" else 1.0
        out[15:17] = np.array([[1, v[0]], [0, 1]]) @ v[np.sort(np.array([2, 0], dtype=int))]
        by_key = {}
        for k in reversed(range(0, 3, 2)):
            by_key[k] = M[k] + out[:3]
            out[:3] = by_key[k]
        out[17:20] = by_key[2]
        M @= M


class Copying(SimpleNamespace):
    def __setattr__(self, name, value):
        super().__setattr__(name, value if value is getattr(self, name) else np.array(value))


@pytest.mark.parametrize(
    "protocol",
    [Sums(), Elementwise(), Inherited(), pytest.param(Lists(), marks=pytest.mark.thorough)],
    ids=lambda p: type(p).__name__,
)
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


def simulation(protocol, compile=True, **fields):
    gossip = {"protocol": protocol, "compile": compile}
    return Simulation(topology={"graph": GRAPH}, gossip=gossip, fields=fields, engine={"kind": "local"})


class Failing(Calculator):
    class Sensor:
        case: int
        whole: int
        v: Array[3]

    def update(self, sensor):
        if sensor.case > 7:
            late = 2 * sensor.v
        if sensor.case == 1:
            sensor.whole = math.inf * sensor.case
        elif sensor.case == 2:
            sensor.v[0] = 2**-sensor.case
        elif sensor.case == 3:
            sensor.v[np.ones(2) > 0] = 1.0
        elif sensor.case == 4:
            sensor.v[0] = sensor.v[[0, 9]][0]
        elif sensor.case == 5:
            sensor.v[0] = sensor.v.sum(axis=1)
        elif sensor.case == 6:
            sensor.v[:1] = np.take_along_axis(sensor.v, np.array([10**9]), 0)
        elif sensor.case == 7:
            sensor.v = late


@pytest.mark.parametrize("compile", [False, True])
def test_what_fails_in_numpy_fails_on_its_line_and_the_simulation_goes_on(compile):
    first = Failing.update.__code__.co_firstlineno + 2
    with simulation(Failing(), compile) as sim:
        for case in range(1, 8):
            sim["case"] = case
            with pytest.raises(InputError, match=f"line {first + 2 * case},"):
                sim.step()
        sim["case"] = 0
        sim.step()
        assert sim.round == 1


def array_in_a_number(sensor):
    sensor.whole = sensor.v


def misspelt(sensor):
    sensor.v[0] = sensor.hole


def read_only(sensor):
    sensor.id = 3


def flat(sensor):
    sensor.v[0] = sensor.v.flat[10**9]


def short_out(sensor):
    np.add(sensor.v, 1.0, np.zeros(2))


def sum_of_truths(sensor):
    sensor.whole = (sensor.v[0] > 0) + (sensor.v[1] > 0)


def wrapping(sensor):
    sensor.whole = np.uint8(sensor.whole) + np.uint8(200)


def stack_of_matrices(sensor):
    sensor.v = (np.ones((2, 3, 3)) @ sensor.v)[0]


def formatted(sensor):
    print(f"{sensor.v[0]}")


def placed(sensor):
    sensor.v = sensor.position


@pytest.mark.parametrize(
    ("helper", "said"),
    [
        (array_in_a_number, "holds one number"),
        (misspelt, "no field 'hole'"),
        (read_only, "read-only"),
        (flat, "use ravel"),
        (short_out, "assign its result"),
        (sum_of_truths, "ambiguous"),
        (wrapping, "widen it first"),
        (stack_of_matrices, "given 3 dimensions"),
        (formatted, "values one by one"),
        (placed, "Check the sizes"),
    ],
)
def test_a_helper_that_cannot_mean_what_it_does_in_python_is_refused(helper, said):
    class Calling(Failing):
        def update(self, sensor):
            helper(sensor)

    with pytest.raises(InputError, match=f"line {helper.__code__.co_firstlineno + 1},.*{said}"):
        simulation(Calling())


def test_a_classmethod_and_a_field_of_three_dimensions_are_refused_with_a_remedy():
    class Classy(Calculator):
        @classmethod
        def gain(cls):
            return 2.0

        def update(self, sensor):
            sensor.v *= self.gain()

    with pytest.raises(InputError, match=r"gain\(\) is a classmethod.*static method"):
        simulation(Classy())
    with pytest.raises(InputError, match=r"Declare Array\[4, 6\], and use field\[k\].reshape\(2, 3\)"):
        Array[4, 2, 3]


class Edges(Calculator):
    narrow = np.array([100, 100], np.int8)

    def update(self, sensor):
        zero, out = sensor.v[0], sensor.out
        out[0], out[1], out[2] = math.sqrt(zero - 1), math.log(zero), math.exp(1000 + zero)
        out[3], out[4], out[5] = math.acos(zero + 2), math.log(zero - 1), 1 / math.sqrt(zero)
        out[6], out[7] = self.narrow[0] + self.narrow[1], int(np.int8(zero + 100)) * 2
        sensor.M[0, :2] = sensor.big[:6].reshape(2, 3)[:, 0]


def test_math_outside_its_domain_and_narrow_options_are_the_same_compiled_or_not():
    with simulation(Edges(), True) as compiled, simulation(Edges(), False) as plain:
        for sim in compiled, plain:
            sim.step()
            expected = [np.nan, -np.inf, np.inf, np.nan, np.nan, np.inf, 200, 200]
            np.testing.assert_array_equal(sim["out"][0, :8], expected)
        assert compiled.result().summary["digest"] == plain.result().summary["digest"]


class Listed(Protocol):
    def broadcast(self, sensor, message):
        message.value = sensor.estimate

    def receive(self, sensor, link, message):
        sensor.estimate = sum([sensor.estimate, message.value]) / 2


def test_values_that_pass_through_a_list_have_one_digest():
    with simulation(Listed(), True) as compiled, simulation(Listed(), False) as plain:
        compiled.step(3)
        plain.step(3)
        assert compiled.result().summary["digest"] == plain.result().summary["digest"]


class Queued(Protocol):
    class Sensor:
        queue: list
        last: float

    def start(self, sensor):
        sensor.queue = [1.0, 2.0, 3.0]

    def broadcast(self, sensor, message):
        message.value = sensor.queue.pop(0)

    def receive(self, sensor, link, message):
        sensor.last = message.value


def test_a_write_does_not_send_again_what_was_taken_from_a_queue():
    with simulation(Queued(), False) as sim:
        sim["last"] = 0.0
        sim.step()
        assert (sim["last"] == 1.0).all()


GENERATORS, DRAW = [np.random.default_rng()], functools.partial(np.random.default_rng().normal, 0)


@pytest.mark.parametrize(
    "draw", [lambda: GENERATORS[0].normal(), lambda: DRAW(), lambda: scipy.stats.norm().rvs()]
)
def test_randomness_is_refused_however_it_is_held(draw):
    class Drawing(Calculator):
        def update(self, sensor):
            sensor.v = draw()

    with pytest.raises(InputError, match="does not follow from the seed"):
        simulation(Drawing(), False)


def test_labelled_values_go_by_their_labels():
    class Marked(Calculator):
        class Link:
            mark: int

    names, signal = list("543210"), np.arange(SIZE**2.0).reshape(SIZE, SIZE)
    for given in pd.DataFrame(signal, columns=names), xr.DataArray(signal.T, {"node": names}, ["node", "t"]):
        gossip, task = {"protocol": Marked(), "compile": False}, {"kind": "none", "signal": given}
        with Simulation(topology={"graph": GRAPH}, gossip=gossip, task=task) as sim:
            sim.step()
            np.testing.assert_array_equal(sim["reading"], signal[1, ::-1])
            sim["link.mark"] = np.arange(20)
            sim["link.mark"] = -sim["link.mark"][:17:-1]
            assert sim["link.mark"].values.tolist() == [*range(18), -18, -19]
            with pytest.raises(InputError, match="'O', which does not exist"):
                sim["v"] = pd.DataFrame(FIRST["v"], list("54321O"))
