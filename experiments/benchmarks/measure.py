"""Wall time and peak memory of a whole command, with every process that it starts."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    peak_gb: float  # proportional set size, so that shared pages count once
    driver_gb: float  # the peak resident size of the first process alone
    output: str

    @property
    def summary(self):
        return json.loads(self.output)


def measure(command, **options):
    with tempfile.TemporaryFile("w+") as output:
        began, peak, driver = time.perf_counter(), 0, 0
        process = psutil.Popen([str(part) for part in command], stdout=output, **options)
        while True:
            looked = time.perf_counter()
            peak, driver = max(peak, _memory(process)), max(driver, _high_water(process))
            # Reading the memory maps takes time from the job, so it gets a fiftieth of one core at most.
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                status = process.wait(max(0.05, 50 * (time.perf_counter() - looked)))
                break
        seconds = time.perf_counter() - began
        if status not in (0, 3):  # 3: done, but not converged
            raise RuntimeError(f"{command} ended with status {status}")
        output.seek(0)
        return Measured(seconds, peak / 1e9, driver / 1e9, output.read())


def wsn(command, *arguments, settings=(), **options):
    sets = [part for setting in settings for part in ("--set", setting)]
    return measure([sys.executable, "-m", "wsn_agents", command, *arguments, *sets, "--json"], **options)


def _high_water(process):
    with suppress(OSError, StopIteration), open(f"/proc/{process.pid}/status") as status:
        return 1024 * int(next(line for line in status if line.startswith("VmHWM")).split()[1])
    return 0


def _memory(process):
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                info = member.memory_full_info()
                total += getattr(info, "pss", info.uss)
    return total
