"""What a run needs of the place that it runs in, and the in-process runtime."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from wsn_agents.collection.collector import Collector
from wsn_agents.engine.shard.partition import Placement, Subgraph
from wsn_agents.engine.shard.shard import Shard
from wsn_agents.errors import RunError

T = TypeVar("T")
# The same arguments for every shard, or a function of the shard's place that makes them.
Arguments = tuple[Any, ...] | Callable[[Placement], tuple[Any, ...]]
Cutter = Callable[[], Iterable[tuple[Subgraph, Placement]]]

_MOST_RECOVERIES = 20


class WorkerLost(Exception):
    """A process of the simulator died. This has nothing to do with a simulated crash."""


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runtime(ABC):
    """Holds the shards and the sink, calls them, and carries parcels between shards."""

    def __init__(self, cut: Cutter, with_sink: bool) -> None:
        self.cut, self.with_sink = cut, with_sink
        self.places: list[Placement] = []
        self.depth = 1
        self.recoveries = 0
        self._parcels: list[Any] = []

    @property
    def actors(self) -> int:
        return 0

    def recovering(self, job: Callable[[], T]) -> T:
        """Run a job that picks up from its checkpoints, again with new workers whenever one is lost."""
        while True:
            try:
                self._parcels = []
                self._start(self._subgraphs())
                return job()
            except WorkerLost as lost:
                self.recoveries += 1
                if self.recoveries > _MOST_RECOVERIES:
                    raise RunError(
                        f"Workers died {self.recoveries} times; the last said: {lost}. If memory is short, "
                        "free some or add nodes, then --resume."
                    ) from None
            finally:
                self._stop()

    def call(self, method: str, arguments: Arguments = ()) -> list[Any]:
        """Run a method on every shard, once it has the parcels of the last exchange."""
        return self._call(method, self._with_parcels(arguments))

    def exchange(self, method: str, arguments: Arguments = ()) -> list[Any]:
        """As `call`, and keep the parcels that the shards then pack for each other."""
        self._parcels, results = self._exchange(method, self._with_parcels(arguments))
        return results

    def gather(self, parts: Iterable[Any], axis: int = 0) -> Any:
        """Join one array from each shard, by its own sensors along `axis`, in the user's order."""
        owners = np.concatenate([place.sensors[: place.owned] for place in self.places])
        return np.concatenate(list(parts), axis).take(np.argsort(owners), axis)

    def _subgraphs(self) -> Iterator[Subgraph]:
        self.places = []
        for subgraph, place in self.cut():
            self.places.append(place)
            self.depth = subgraph.depth
            yield subgraph

    def _with_parcels(self, arguments: Arguments) -> Iterator[tuple[Any, ...]]:
        parcels, self._parcels = self._parcels, []
        return (
            (
                arguments(place) if callable(arguments) else arguments,
                *(parcels[peer] for peer in place.peers if parcels),
            )
            for place in self.places
        )

    @abstractmethod
    def call_one(self, shard: int, method: str, *arguments: Any) -> Any: ...

    @abstractmethod
    def send_to_sink(self, sensors: int, arguments: Arguments) -> Any:
        """Have every shard hand its packets to the sink, and return the samples that the sink then holds."""

    @abstractmethod
    def call_sink(self, method: str, *arguments: Any) -> Any: ...

    @abstractmethod
    def _start(self, subgraphs: Iterable[Subgraph]) -> None: ...

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _call(self, method: str, inputs: Iterable[tuple[Any, ...]]) -> list[Any]: ...

    @abstractmethod
    def _exchange(self, method: str, inputs: Iterable[tuple[Any, ...]]) -> tuple[list[Any], list[Any]]: ...


class LocalRuntime(Runtime):
    """Shards in this process. Compiled rounds release the interpreter, so threads use all cores."""

    def _start(self, subgraphs: Iterable[Subgraph]) -> None:
        self.pool = ThreadPoolExecutor(local_cores())
        self.shards = [Shard(subgraph) for subgraph in subgraphs]
        self.sink = Collector(self.pool.map)

    def _stop(self) -> None:
        self.pool.shutdown(cancel_futures=True)
        self.shards = []

    def call_one(self, shard: int, method: str, *arguments: Any) -> Any:
        return self.shards[shard].call(method, arguments)

    def send_to_sink(self, sensors: int, arguments: Arguments) -> Any:
        return self.sink.receive(sensors, *self.call("motes.packets", arguments))

    def call_sink(self, method: str, *arguments: Any) -> Any:
        return getattr(self.sink, method)(*arguments)

    def _call(self, method: str, inputs: Iterable[tuple[Any, ...]]) -> list[Any]:
        return self._each(Shard.call, method, inputs)

    def _exchange(self, method: str, inputs: Iterable[tuple[Any, ...]]) -> tuple[list[Any], list[Any]]:
        parcels, results = zip(*self._each(Shard.exchange, method, inputs), strict=True)
        return list(parcels), list(results)

    def _each(self, entry: Callable[..., Any], method: str, inputs: Iterable[tuple[Any, ...]]) -> list[Any]:
        # With one shard, or many small ones, threads would only wait for each other.
        spread: Any = self.pool.map if 1 < len(self.shards) <= 2 * local_cores() else map
        return list(spread(lambda shard, given: entry(shard, method, *given), self.shards, inputs))
