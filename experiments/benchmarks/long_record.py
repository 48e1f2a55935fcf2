"""`wsn reconstruct` on a year of hourly readings from 36 nodes, expected error included.

python -m experiments.benchmarks.long_record [--quick] [--against CHECKOUT] [outages] [sampled]

`outages` is one type with a seventh of it lost, in short gaps and long ones. `sampled` is three types,
read in a fifth of the slots. `--against` also times another checkout of the project on the same file.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

NODES = 36
RECORDS = {"outages": ("pm25",), "sampled": ("pm25", "no2", "o3")}


def made_up(record, slots):
    """(truth, samples) of air quality: episodes that cross a city, a daily cycle, and local noise."""
    rng, types = np.random.default_rng(0), len(RECORDS[record])
    places = rng.random((NODES, 2))
    root = np.linalg.cholesky(np.exp(-np.linalg.norm(places[:, None] - places, axis=2) / 2))
    episodes = lfilter([0.15], [1, -0.97], root @ rng.normal(size=(slots, NODES, types)), axis=0)
    daily = 0.2 * np.sin(2 * np.pi * np.arange(slots) / 24)[:, None, None]
    truth = np.round(60 * np.exp(episodes + daily + 0.05 * rng.normal(size=episodes.shape)), 1)
    lost = rng.random((slots, NODES)) < (0.8 if record == "sampled" else 0.05)
    for _ in range(slots // 12 * (record == "outages")):
        start = rng.integers(slots)
        lost[start : start + int(rng.lognormal(3, 1.2)), rng.integers(NODES)] = True
    return truth, np.where(lost[:, :, None], np.nan, truth)


def write(samples, types, path):
    times = pd.date_range("2025-01-01", periods=len(samples), freq="h")
    index = pd.MultiIndex.from_product([times, range(NODES)], names=["time", "node"])
    pd.DataFrame(samples.reshape(len(index), -1), index, types).to_csv(path)


def timed(checkout, path):
    """Wall and CPU seconds of the command, and its summary."""
    command = [
        sys.executable,
        "-m",
        "wsn_agents",
        "reconstruct",
        path,
        "--out",
        "out.csv",
        "--force",
        "--json",
    ]
    before, began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    printed = subprocess.check_output(
        command, cwd=path.parent, env=os.environ | {"PYTHONPATH": str(checkout)}
    )
    wall, cpu = time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return wall, cpu, json.loads(printed)


def compare(record, slots, checkouts, folder):
    truth, samples = made_up(record, slots)
    write(samples, RECORDS[record], folder / "year.csv")
    write(samples[:60], RECORDS[record], folder / "warm.csv")
    walls = []
    for checkout in checkouts:
        timed(checkout, folder / "warm.csv")  # compiles
        wall, cpu, summary = timed(checkout, folder / "year.csv")
        filled = pd.read_csv(folder / "out.csv")["pm25"].to_numpy().reshape(slots, NODES)
        true = np.sqrt(np.mean((filled - truth[..., 0])[np.isnan(samples[..., 0])] ** 2))
        print(
            f"{record}, {checkout}: {wall:.1f} s, {cpu:.1f} CPU s; "
            f"RMSE of pm25 {true:.2f}, expected {summary['expected_rmse']['pm25']:.2f}",
            flush=True,
        )
        walls.append(wall)
    if len(walls) > 1:
        print(f"{record}: {walls[1] / walls[0]:.1f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="*", default=list(RECORDS))
    parser.add_argument("--quick", action="store_true", help="ten days instead of a year")
    parser.add_argument("--against", type=Path, help="the folder of another checkout")
    options = parser.parse_args()
    checkouts = [
        Path(__file__).resolve().parents[2],
        *([options.against.resolve()] if options.against else []),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for record in options.records:
            compare(record, 240 if options.quick else 8760, checkouts, Path(folder))


if __name__ == "__main__":
    main()
