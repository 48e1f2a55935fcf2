"""The main job at scale: python -m experiments.benchmarks.main_job [PART ...] [--against CHECKOUT]"""

import argparse
import os

from experiments.benchmarks.measure import wsn

SENSORS_A_SINK = 500


def geometric(sensors, quick, *more):
    sinks = [f"topology.sinks={max(sensors // SENSORS_A_SINK, 1)}"]
    small = ["topology.sinks=2", "topology.district_size=1", "engine.kind=local", "sampling.block=16"]
    size = f"topology.nodes={40 if quick else sensors}"
    return wsn(
        "run",
        settings=["topology.kind=geometric", size, "sink.methods=gs-cs", *(small if quick else sinks), *more],
    )


def show(name, found):
    summary = found.summary
    each = 1000 * found.seconds / summary["sensors"] / summary["blocks"]
    print(
        f"{name:<34}{found.seconds:>6.1f} s, {each:.2f} ms a sensor and block, {found.peak_gb:.2f} GB, "
        f"driver {found.driver_gb:.2f} GB; {summary['snr_db']['gs-cs']:.1f} dB",
        flush=True,
    )
    return each


def size(options):
    """10⁵ sensors with 200 sinks, beside another version on 3,000 with one."""
    ours = show("100,000 sensors", geometric(10**5, options.quick))
    if options.against:
        settings = ["topology.kind=geometric", "topology.nodes=3000", "sink.methods=gs-cs"]
        where = {"cwd": options.against, "env": os.environ | {"PYTHONPATH": options.against}}
        theirs = show("3,000 sensors, the other version", wsn("run", settings=settings, **where))
        print(f"time for each sensor: {ours / theirs:.3f} of the other version's")


def blocks(options):
    """Memory with ten times the blocks."""
    few, many = (geometric(2000, options.quick, f"data.blocks={count}") for count in (2, 20))
    show("2,000 sensors, 2 blocks", few)
    show("2,000 sensors, 20 blocks", many)
    print(f"memory: {many.peak_gb / few.peak_gb:.2f} x")


def shards(options):
    """One Ray shard against two, without Ray's start."""
    for mac in ("cps", "tsch"):
        one, two = (
            geometric(12_000, options.quick, f"radio.mac={mac}", f"engine.shards={n}") for n in (1, 2)
        )
        show(f"12,000 sensors, {mac}, one shard", one)
        show(f"12,000 sensors, {mac}, two shards", two)
        ratio = one.summary["simulation_seconds"] / two.summary["simulation_seconds"]
        same = one.summary["digest"] == two.summary["digest"]
        print(f"{ratio:.2f} x, or {one.seconds / two.seconds:.2f} x in all; same digest: {same}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (size, blocks, shards)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--against", help="a checkout of another version")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    for mac in ("cps", "tsch"):  # compiles
        geometric(0, True, f"radio.mac={mac}")
    for part in options.parts or parts:
        parts[part](options)
