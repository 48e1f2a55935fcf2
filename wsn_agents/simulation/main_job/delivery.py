"""One block's way to the sink: sensors encode it, the radio carries the packets, and the sink decodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.collection.forwarding import Forwarded, forward
from wsn_agents.collection.packets import Format
from wsn_agents.engine.shard.partition import Placement
from wsn_agents.scenario import Scenario
from wsn_agents.sensing.duty import Duty
from wsn_agents.sensing.filters import OwnOffset
from wsn_agents.sensing.sampling import sample_budget, slot_bits
from wsn_agents.simulation.job import Job
from wsn_agents.simulation.main_job.recording import by_type
from wsn_agents.topology.world import World


def precision_of(scenario: Scenario, types: tuple[str, ...]) -> Floats:
    """By type, and 0 for one that is sent at a fixed rate."""
    return by_type(scenario.sampling.precision or 0.0, types, "sampling.precision")


def packet_format(scenario: Scenario, duty: Duty, stated_sigma: Floats) -> Format:
    reversible = duty.filter.reversible and scenario.gossip.scope != "neighbourhood"
    return Format(
        tuple(step or None for step in precision_of(scenario, duty.types).tolist()),
        scenario.energy.bits_per_sample,
        scenario.energy.payload_bytes,
        slot_bits(duty.policy, duty.slots) * (sample_budget(duty.rho, duty.slots) < duty.slots),
        tuple(None if np.isnan(sigma) else sigma for sigma in stated_sigma.tolist()) if reversible else None,
        offsets=isinstance(duty.filter, OwnOffset),
    )


def deliver(
    job: Job, world: World, known: World, format: Format, first_slot: int
) -> tuple[Forwarded, Floats, Floats | None]:
    """What forwarding cost, and what `Collector.receive` gives. `known` is the world as routing saw it."""
    scenario, runtime = job.plan.scenario, job.runtime
    job.progress.stage("Forwarding")
    by_shard = runtime.call("motes.encode", (format,))
    sizes = [own for shard in by_shard for own in shard]
    sizes = [sizes[at] for at in runtime.gather([np.arange(len(sizes))])]
    forwarded = forward(
        replace(world.network, sink=world.sink),
        alive=world.alive,
        open=world.open,
        known_alive=known.alive,
        known_open=known.open,
        sizes=sizes,
        device=scenario.energy,
        burst=scenario.links.burst,
        seed=scenario.seed,
        block=first_slot,
    )

    def to_send(place: Placement) -> tuple[Any, ...]:
        own = place.sensors[: place.owned]
        return own, forwarded.arrived[own]

    received, restored = runtime.send_to_sink(world.network.size, to_send)
    return forwarded, received, restored
