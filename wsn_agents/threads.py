"""Independent pieces of numerical work on this machine's cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
MOST = 4  # each holds its own working memory


def map_in_threads(work: Callable[[Item], Outcome], items: Sequence[Item], worthwhile: bool) -> list[Outcome]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(len(items), cores, MOST)
    if threads < 2 or not worthwhile:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
