"""Loading a file in the Intel Lab's data.txt format, beside a bare `pandas.read_csv`.

Run as `python -m experiments.benchmarks.reading [--quick]`. Each load runs in a process of its own.
Both readers get the same threads: one, then one for each core. Times are the best of a few, and leave out
imports. Memory is the peak above the level after them.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wsn_agents.files.readings import read_readings

MOTES, STEP = 54, 31


def write_log(path, rows):
    """Mote after mote, with jittered stamps, a third of the epochs lost, and some rows of voltage alone."""
    rng = np.random.default_rng(0)
    epochs = rows * 3 // (2 * MOTES)
    mote, epoch = np.divmod(np.sort(rng.choice(MOTES * epochs, rows, replace=False)), epochs)
    seconds = epoch * STEP + rng.uniform(0, STEP, MOTES)[mote] + rng.uniform(0, 1, rows)
    stamps = pa.array(np.datetime64("2004-02-28", "us") + (seconds * 1e6).astype("m8[us]")).cast(pa.string())
    columns = [pc.utf8_slice_codeunits(stamps, 0, 10), pc.utf8_slice_codeunits(stamps, 11), epoch, mote + 1]
    bare = rng.random(rows) < 0.001
    for mean, spread, digits in ((22, 3, 4), (40, 5, 4), (400, 90, 2)):
        columns.append(pa.array(rng.normal(mean, spread, rows).round(digits), mask=bare))
    columns.append(rng.normal(2.6, 0.1, rows).round(5))
    options = pa.csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    pa.csv.write_csv(pa.table(columns, names=list("abcdefgh")), path, options)


def load(reader, path, threads):
    pa.set_cpu_count(int(threads))
    with suppress(pd.errors.OptionError):  # before 3.1, pandas reads on one thread
        pd.set_option("mode.max_threads", int(threads))
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    if reader == "wsn":
        found = int(read_readings(path).values.sel(type="voltage").count())
    else:
        found = len(pd.read_csv(path, sep=" ", header=None))
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([seconds, (peak - before) / 1e6, found]))


def child(*arguments):
    command = [sys.executable, "-m", "experiments.benchmarks.reading", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def compare(whole, tenth, rows, threads, repeats):
    jobs = [("wsn", whole, rows), ("pandas", whole, rows), ("wsn", tenth, rows // 10)]
    runs = np.array(
        [
            [json.loads(child("--load", reader, path, threads)) for reader, path, _ in jobs]
            for _ in range(repeats)
        ]
    )
    ours, peer, small = best = runs.min(axis=0)
    print(f"Threads: {threads}")
    for (reader, _, size), (seconds, megabytes, found) in zip(jobs, best, strict=True):
        assert found == size, f"{reader} read {found} of {size} rows"
        print(f"  {reader:8}{size:>11,} rows {seconds:7.2f} s {megabytes:7.0f} MB")
    print(f"  Time against pandas.read_csv: {ours[0] / peer[0]:.2f}x (target: at most 2x)")
    print(
        f"  A tenth of the rows: {small[0] / ours[0]:.2f} of the time, {small[1] / ours[1]:.2f} of the memory"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--load", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.load:
        return load(*options.load)
    if options.write:
        return write_log(options.write[0], int(options.write[1]))
    rows, repeats = (100_000, 1) if options.quick else (2_300_000, 3)
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = Path(folder, "data.txt"), Path(folder, "tenth.txt")
        # A child inherits its parent's peak memory, so the parent must stay small.
        child("--write", whole, rows)
        child("--write", tenth, rows // 10)
        for threads in [1] if options.quick else sorted({1, os.cpu_count()}):
            compare(whole, tenth, rows, threads, repeats)
    return None


if __name__ == "__main__":
    main()
