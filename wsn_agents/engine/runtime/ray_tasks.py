"""Independent jobs as Ray tasks: the sink's tiles, and the runs of a sweep."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayError


@ray.remote(num_cpus=1)
def _apply(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)


def cluster_cores() -> dict[str, int]:
    """The cores of each living node. A node with none, such as a dedicated head, takes no work."""
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    return cores if any(cores.values()) else dict.fromkeys(cores, 1)


def cluster_memory() -> float:
    return float(ray.cluster_resources().get("memory", 0))


def map_on_ray(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Results in order, with only a few tasks to a core in flight, which bounds the memory."""
    submitted = (_apply.remote(function, item) for item in items)
    flying = deque(islice(submitted, 4 * sum(cluster_cores().values())))
    while flying:
        flying.extend(islice(submitted, 1))
        yield ray.get(flying.popleft())


def as_completed(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each item with its result as soon as there is one, or with the error if its worker kept dying."""
    stored = ray.put(function)
    submitted = ((_apply.remote(stored, item), item) for item in items)
    flying = dict(islice(submitted, 4 * sum(cluster_cores().values())))
    while flying:
        (done,), _ = ray.wait(list(flying))
        flying.update(islice(submitted, 1))
        try:
            result = ray.get(done)
        except RayError as error:
            result = error
        yield flying.pop(done), result
