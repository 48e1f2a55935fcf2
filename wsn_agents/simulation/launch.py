"""Chooses the shards for a plan, refuses what cannot fit, and opens a runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from wsn_agents.engine.runtime.base import LocalRuntime, Runtime, local_cores
from wsn_agents.engine.runtime.ray_start import joins_a_cluster, ray_session
from wsn_agents.engine.shard.gossip import Situation
from wsn_agents.engine.shard.partition import Subgraph, cut_network
from wsn_agents.engine.shard.shard import Shard
from wsn_agents.errors import InputError
from wsn_agents.memory import free_bytes
from wsn_agents.simulation.plan import Plan

SMALL_NETWORK = 64  # up to here, `auto` gives each sensor its own actor
ACTOR_BYTES = 130 * 2**20
_SENSORS_A_SHARD = 32  # at least, under `auto`
_THREAD_WORK = 100_000  # values in a round's messages, below which a second thread costs more than it gains


@contextmanager
def open_runtime(
    plan: Plan, columns: int, other_bytes: int = 0, with_sink: bool = False
) -> Iterator[Runtime]:
    """A runtime for sessions of up to `columns` columns, in a job that holds `other_bytes` besides."""
    engine, size = plan.scenario.engine, plan.network.size
    needed = plan.bytes_needed(columns) + other_bytes
    if engine.kind == "local":
        worth_threads = plan.program.links * columns >= _THREAD_WORK
        shards = _count_shards(plan, min(local_cores(), size) if worth_threads else 1)
        _check_fits(plan, needed, 0, free_bytes())
        yield LocalRuntime(partial(cut_network, plan.network, shards, plan.longest_stride), with_sink)
        return

    def choose(cores: int, memory: float) -> int:
        each_its_own = size <= SMALL_NETWORK and needed + size * ACTOR_BYTES < memory
        shards = _count_shards(plan, size if each_its_own else max(min(cores, size // _SENSORS_A_SHARD), 1))
        _check_fits(plan, needed, shards + with_sink, memory)
        return shards

    memory = free_bytes()
    if not joins_a_cluster(engine.address):
        choose(local_cores(), memory)
    with ray_session(engine.address):
        from wsn_agents.engine.runtime.ray_runtime import RayRuntime
        from wsn_agents.engine.runtime.ray_tasks import cluster_cores, cluster_memory

        shards = choose(sum(cluster_cores().values()), max(cluster_memory(), memory))
        # An actor with one sensor is that sensor: it computes no other, and exchanges every round.
        deepest = 1 if shards == size > 1 else plan.longest_stride
        yield RayRuntime(partial(cut_network, plan.network, shards, deepest), with_sink)


def compile_rounds(plan: Plan) -> None:
    """Run one round on one lonely sensor, which compiles here, once, what the shards then load."""
    none = np.zeros(0, np.uint32)
    shard = Shard(
        Subgraph(
            0, 1, 1, 1, np.ones(1, int), np.zeros(1, np.int32), np.zeros(2, np.uint32), none, none, {}, {}
        )
    )
    shard.gossip.configure(plan.program, None, np.zeros(1), none)
    situation = Situation(np.ones(1, bool), np.zeros(0, bool), np.zeros((1, 1)))
    shard.gossip.begin(np.zeros((1, 1)), None, situation, 0, plan.prices(1), None)
    if plan.random_fates:
        fates = np.zeros(0, np.uint8)
        shard.gossip.draw_fates(fates, fates, none, none, none, situation.open, np.uint64(0), 0)


def _count_shards(plan: Plan, automatic: int) -> int:
    shards, size = plan.scenario.engine.shards, plan.network.size
    return automatic if shards == "auto" else size if shards == "per-sensor" else min(shards, size)


def _check_fits(plan: Plan, array_bytes: int, actors: int, memory: float) -> None:
    actor_bytes = actors * ACTOR_BYTES
    if array_bytes + actor_bytes <= memory:
        return
    if actor_bytes > array_bytes:
        need, remedy = f"{actors:,} actors need", 'Set engine.shards to "auto" or to a smaller count'
    else:
        need, remedy = (
            "This run needs",
            "Lower topology.nodes, topology.degree, links.delay or data.blocks, "
            "or join a cluster with engine.address",
        )
    raise InputError(
        f"{need} about {(array_bytes + actor_bytes) / 1e9:,.1f} GB of memory, "
        f"and {memory / 1e9:,.1f} GB is free. {remedy}."
    )
