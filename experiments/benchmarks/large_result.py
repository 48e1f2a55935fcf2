"""Time and peak memory to report on, save and read a run's result that is far larger than the process.

    python -m experiments.benchmarks.large_result [--quick] [--scattered]

The arrays are those of a small run, repeated in pieces of 1,000 sensors. The file takes about 8 GB.
"""

import argparse
import resource
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import wsn_agents
from wsn_agents.files.results import Result, load, save
from wsn_agents.files.results.pieces import Piece, pieced
from wsn_agents.report import render

DISTRICT = 1_000


def repeated(small, sensors, scattered):
    rng, source = np.random.default_rng(0), np.arange(sensors) % small.sizes["node"]
    order = rng.permutation(sensors) if scattered else np.arange(sensors)
    districts = np.sort(order.reshape(-1, DISTRICT))
    by_slot = [name for name in small if "time" in small[name].dims]
    data = small.drop_vars([*by_slot, "link_nodes"]).isel(node=source)
    data = data.assign_coords(node=np.arange(sensors).astype(str))
    data["position"].values = rng.random((sensors, 3)) * [1000, 1000, 0]
    for name in by_slot:
        array = small[name]
        take = partial(array.values.take, axis=array.dims.index("node"))
        pieces = [Piece({"node": nodes}, partial(take, source[nodes])) for nodes in districts]
        data[name] = pieced(array.dims, [data.sizes[dim] for dim in array.dims], array.dtype, pieces)
    return data


@contextmanager
def timed(step):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"| {step} | {wall:.2f} | {cpu:.2f} | {peak:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument(
        "--scattered", action="store_true", help="a piece's sensors lie anywhere in node order"
    )
    options = parser.parse_args()
    print("| Step | Seconds | CPU seconds | Peak so far (MB) |\n|---|---|---|---|")
    with timed("the small run"):
        small = wsn_agents.run(
            sampling={"block": 512},
            sink={"methods": ["linear", "gs-cs", "cs"]},
            engine={"kind": "local"},
            progress=False,
        )
    data = repeated(small.data, 4_000 if options.quick else 100_000, options.scattered)
    result = Result(small.summary, data)
    with tempfile.TemporaryDirectory() as folder:
        with timed("report, from pieces"):
            render(result)
        with timed(f"save {data.nbytes / 1e9:.1f} GB"):
            save(result, folder)
        with timed(f"load {(Path(folder) / 'result.nc').stat().st_size / 1e9:.1f} GB of file"):
            loaded = load(folder)
        with loaded:
            for step, key in {
                "one sensor's series": {"node": 3_210},
                "one slot's field": {"time": 100},
            }.items():
                with timed(step):
                    values = loaded["measured"].isel(key).values
                np.testing.assert_array_equal(values, data["measured"].isel(key))
            with timed("report, from the file"):
                render(loaded)


if __name__ == "__main__":
    main()
