"""Independent jobs as Ray tasks: the sink's tiles, and the runs of a sweep."""

import functools
import operator
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayError

from wsn_agents.engine.runtime.ray_cluster import count_cores, wait_for_cores

_TASKS_A_CORE = 4
_LOOK_SECONDS = 5


@ray.remote(num_cpus=1)
def _apply(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)


def set_going(function: Callable[[], None]) -> None:
    """Run a function that nothing waits for."""
    _apply.options(num_cpus=0, max_retries=0).remote(operator.call, function)


def map_on_ray(function: Callable[[Any], Any], items: Iterable[Any], cpus: float = 1) -> Iterator[Any]:
    """Results in order, with only a few tasks to a core in flight, which bounds the memory."""
    task = _apply.options(num_cpus=cpus)
    submitted = (task.remote(function, item) for item in items)
    flying = deque(islice(submitted, _room(0)))
    while flying:
        oldest = flying.popleft()
        flying.extend(islice(submitted, _room(len(flying))))
        yield ray.get(oldest)


def as_completed(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each item with its result as soon as there is one, or with the error if its worker kept dying."""
    stored = ray.put(function)
    submitted = ((_apply.remote(stored, item), item) for item in items)
    flying = dict(islice(submitted, _room(0)))
    while flying:
        done = first_ready(list(flying))
        flying.update(islice(submitted, _room(len(flying) - 1)))
        try:
            result = ray.get(done)
        except RayError as error:
            result = error
        yield flying.pop(done), result


def first_ready(references: list[Any]) -> Any:
    """Wait for one of these tasks, and say so if that takes a new worker because the last has gone."""
    while not (ready := ray.wait(references, timeout=_LOOK_SECONDS)[0]):
        wait_for_cores(1)
    return ready[0]


def _room(flying: int) -> int:
    """How many more tasks to submit. Those that queue make an autoscaler add cores, and so more room."""
    return max(_TASKS_A_CORE * _cores_in_second(int(time.monotonic())) - flying, 0)


@functools.lru_cache(maxsize=1)
def _cores_in_second(second: int) -> int:
    """Asked once a second at most, since a large cluster takes longer to list than a small task to run."""
    return max(count_cores(), 1)
