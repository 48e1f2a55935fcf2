"""General protocols beside NumPy and SciPy: python -m experiments.benchmarks.programs

The peers get the sensors in the product's own order, and every index that can be made beforehand. Each
figure is the best of several runs, taken in turn, and the results are compared first.
"""

import argparse
import time
from functools import partial

import numpy as np
from scipy import sparse

from experiments.benchmarks.gossip_peers import geometric
from gallery.gradient_tracking import GradientTracking
from gallery.w_msr import WMsr
from wsn_agents import Simulation
from wsn_agents.topology.graph import curve_order

FAULTS = 2


def simulation(sensors, protocol, shards=1, **fields):
    gossip, engine = {"protocol": protocol, "stop": "never"}, {"kind": "local", "shards": shards}
    return Simulation(topology=geometric(sensors), gossip=gossip, fields=fields, engine=engine)


def sorted_links(sim):
    """The adjacency matrix along a space-filling curve, and that order."""
    order, ends = curve_order(sim["position"].values), sim.result()["link_nodes"].values.T
    one_way = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(order),) * 2)
    return (one_way + one_way.T).tocsr()[order][:, order].sorted_indices(), order


def numpy_w_msr(linked, first, stubborn):
    """Sensors of one degree form one dense block, sorted along its rows."""
    degree, blocks = np.diff(linked.indptr), []
    for count in np.unique(degree):
        rows = np.flatnonzero((degree == count) & ~stubborn)
        blocks.append(
            (
                rows,
                linked.indices[linked.indptr[rows, None] + np.arange(count)].astype(np.intp),
                np.ones(count),
            )
        )
    moving = np.concatenate([rows for rows, *_ in blocks])
    degree, x = degree[moving], first.copy()
    ends, totals = np.empty((2, FAULTS, len(moving))), np.empty(len(moving))

    def step():
        at = 0
        for rows, heard, ones in blocks:
            values, part, known = x.take(heard), slice(at, at := at + len(rows)), min(FAULTS, len(ones))
            values.sort(axis=1)
            ends[0, :known, part], ends[1, :known, part] = values[:, :known].T, values[:, ::-1][:, :known].T
            ends[:, known:, part] = x[rows] if known < FAULTS else 0
            np.dot(values, ones, out=totals[part])
        own = x[moving]
        dropped = np.stack([ends[0] < own, ends[1] > own])
        x[moving] = (own + totals - np.einsum("abn,abn->n", ends, dropped)) / (
            1 + degree - dropped.sum(axis=(0, 1))
        )
        return x

    return step


def scipy_gradient_tracking(linked, Q, b):
    """One sparse product mixes both vectors, and one batched product gives every gradient's change."""
    laplacian = sparse.diags_array(linked.sum(axis=1)) - linked
    mixing = (sparse.eye_array(len(b)) - GradientTracking.step * laplacian).tocsr()
    state = np.hstack([0 * b, -b])

    def step():
        nonlocal state
        mixed = mixing @ state
        mixed[:, :10] -= GradientTracking.rate * state[:, 10:]
        mixed[:, 10:] += np.matvec(Q, mixed[:, :10] - state[:, :10])
        state = mixed
        return state[:, :10]

    return step


def race(protocol, fields, answer, make_peer, rounds, repeats):
    """The product as shipped, which takes every core, and on one thread as the peer does."""
    sensors = len(next(iter(fields.values())))
    with (
        simulation(sensors, protocol, **fields) as one,
        simulation(sensors, protocol, "auto", **fields) as every,
    ):
        linked, order = sorted_links(one)
        peer = make_peer(linked, *(values[order] for values in fields.values()))
        one.step(1)
        np.testing.assert_allclose(one[answer].values[order], peer(), atol=1e-9)
        jobs = [
            lambda: [peer().size for _ in range(rounds)],
            lambda: one.step(rounds),
            lambda: every.step(rounds),
        ]
        theirs, alone, shipped = (
            np.min([[seconds(job) for job in jobs] for _ in range(repeats)], axis=0) / rounds
        )
    print(
        f"  {type(protocol).__name__:<18}{theirs * 1e3:.3f} ms a round for the peer; as shipped "
        f"{theirs / shipped:.2f} x, "
        f"on one thread {theirs / alone:.2f} x"
    )


def step_and_read(sim, rounds):
    for _ in range(rounds):
        sim.step(1)
        sim["estimate"]


def seconds(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    sensors, rounds, repeats = (300, 10, 1) if parser.parse_args().quick else (10_000, 100, 7)
    rng = np.random.default_rng(0)
    print(f"{sensors:,} sensors, mean degree 12")

    fields = {"reading": rng.normal(size=sensors), "stubborn": rng.random(sensors) < 0.02}
    race(WMsr(faults=FAULTS), fields, "estimate", numpy_w_msr, rounds, repeats)
    data = rng.normal(size=(sensors, 12, 10))
    fields = {"Q": data.transpose(0, 2, 1) @ data / 12, "b": rng.normal(size=(sensors, 10))}
    race(GradientTracking(), fields, "x", scipy_gradient_tracking, rounds, repeats)

    for protocol in ("linear", "pdmm"):
        with simulation(100, protocol) as sim:
            each = min(seconds(partial(step_and_read, sim, rounds)) for _ in range(repeats))
        print(f"100 sensors, {protocol}: step(1) and a read take {each / rounds * 1e3:.3f} ms")


if __name__ == "__main__":
    main()
