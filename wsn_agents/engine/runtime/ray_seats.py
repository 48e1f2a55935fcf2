"""The node that each actor of a run sits on, and the CPUs that the run holds for them.

Nothing waits for a CPU that a shard holds. Shards take only what is free, and share it if they are more
than the cores. They always leave one whole CPU in the cluster, so every task gets its turn, whether it
is a tile of the same run, a sweep in another thread, or the user's own.
"""

import math
from collections import Counter
from itertools import cycle, islice

from ray._private.state import available_resources_per_node
from ray.util import placement_group, remove_placement_group
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wsn_agents.engine.runtime.ray_cluster import cluster_cores, wait_for_cores

_CLAIM_SECONDS = 2  # only a claim that another job beat to the CPUs takes this long


class Seats:
    """A placement group holds the CPUs, and the actors sit beside it, tied to their nodes.

    An actor inside the group would wait for ever if its node died while it was starting.
    """

    def __init__(self, shards: int, with_sink: bool) -> None:
        while not (cores := cluster_cores()):
            wait_for_cores(1)
        available = available_resources_per_node()
        free = {node: available.get(node, {}).get("CPU", 0.0) for node in cores}
        nodes = deal(shards, cores, free)
        # The sink's tiles run while the shards hold their seats, so each gets half of a core.
        spare, claims = divide(nodes, free, 0.5 if with_sink else 1.0)
        self.shards = [NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes]
        # If that node dies, so does the sink, which would otherwise wait for tiles that have no room.
        self.sink = NodeAffinitySchedulingStrategy(spare, soft=False)
        self._group = _claim_leaving(spare, claims) if claims else None
        held = sum(claims.values()) if self._group else 0
        # So that what the shards leave is room for as many tiles as there are cores.
        self.tile_cpus = math.floor(100 * (1 - held / sum(cores.values()))) / 100

    def release(self) -> None:
        if self._group:
            remove_placement_group(self._group)
            self._group = None


def deal(shards: int, cores: dict[str, int], free: dict[str, float]) -> list[str]:
    """A node for each shard: in proportion to the nodes' cores, and those that are free first."""
    turns = sorted(
        (core >= free[node], core / count, node) for node, count in cores.items() for core in range(count)
    )
    return list(islice(cycle(node for *_, node in turns), shards))


def divide(nodes: list[str], free: dict[str, float], share: float) -> tuple[str, dict[str, float]]:
    """The node that keeps a whole CPU spare, and the CPUs to hold on each: a `share` of a core to a shard."""
    seated = Counter(nodes)
    wanted = {node: share * min(seated[node], math.floor(cpus)) for node, cpus in free.items()}
    spare = max(free, key=lambda node: (free[node] >= 1, free[node] - wanted[node]))
    wanted[spare] = min(wanted[spare], math.floor(2 * (free[spare] - 1)) / 2)
    return spare, {node: cpus for node, cpus in wanted.items() if cpus > 0}


def _claim_leaving(spare: str, claims: dict[str, float]) -> PlacementGroup | None:
    # The spare CPU is held meanwhile, or two runs could each take the one that the other meant to leave.
    if not (guard := _claim({spare: 1.0})):
        return None
    try:
        return _claim(claims)
    finally:
        remove_placement_group(guard)


def _claim(cpus: dict[str, float]) -> PlacementGroup | None:
    """All of these CPUs, by node, or none."""
    group = placement_group(
        [{"CPU": count} for count in cpus.values()],
        bundle_label_selector=[{"ray.io/node-id": node} for node in cpus],
    )
    granted = False
    try:
        granted = group.wait(_CLAIM_SECONDS)
    finally:
        if not granted:
            remove_placement_group(group)
    return group if granted else None
