"""What a shard's sensors do with a block apart from gossip: sample, filter and hand over packets."""

from dataclasses import dataclass

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints, Keys
from wsn_agents.draws import node_keys, normal, stream_key
from wsn_agents.engine.shard.halo import News, Shared, shared
from wsn_agents.engine.shard.partition import Subgraph
from wsn_agents.errors import InputError
from wsn_agents.own_code.shipping import ByValue
from wsn_agents.sensing.filter import Filter
from wsn_agents.sensing.filters import filter_neighbourhoods, neighbourhood_moments, shrink
from wsn_agents.sensing.kinds import Kind
from wsn_agents.sensing.policy import SamplingPolicy
from wsn_agents.sensing.sampling import choose_slots, sample_budget
from wsn_agents.sensing.screening import filter_by_kind, fit_to_share


@dataclass(frozen=True)
class Duty(ByValue):
    """The public settings of one block."""

    policy: SamplingPolicy
    filter: Filter
    rho: float
    seed: int
    start: int
    period: float
    types: tuple[str, ...]
    kinds: tuple[Kind, ...]
    noise: Floats  # by type
    in_step: bool  # all who gossip together wake together, so only those slots are gossiped

    def gossiped(self, samples: Floats) -> Floats:
        """The samples that go into a scope's mean and variance."""
        return fit_to_share(samples, self.kinds, self.noise, angles=False)


def as_columns(samples: Floats, slots: Ints | None) -> Floats:
    """(sensor, slot and type): what is gossiped of (time, sensor, type) samples."""
    chosen = samples if slots is None else np.take_along_axis(samples, slots[:, :, None], axis=0)
    return chosen.transpose(1, 0, 2).reshape(samples.shape[1], -1)


def waking_slots(scheduled: Bools) -> Ints:
    """(k, sensor): each sensor's k-th slot of a (time, sensor) schedule. All have the same number."""
    return np.nonzero(scheduled.T)[1].reshape(scheduled.shape[1], -1).T


class Motes:
    def __init__(self, subgraph: Subgraph) -> None:
        self.subgraph = subgraph
        self.tables: dict[str, Shared] = {}

    def sample(
        self, duty: Duty, truth: Floats, alive: Bools, stuck: Floats, keys: Keys, schedule_keys: Keys
    ) -> tuple[Floats, Bools]:
        """Read (time, sensor, type) truth with noise, in the scheduled slots in which a sensor is alive.

        Where the (time, sensor) array `stuck` has a value, that is read instead.
        """
        readings = np.where(alive[:, :, None], truth, np.nan)
        if duty.noise.any():
            slots = duty.start + np.arange(len(truth))
            draws = normal(
                stream_key(duty.seed, "noise"), keys[:, None], node_keys(duty.types), slots[:, None, None]
            )
            readings += duty.noise * draws
        np.copyto(readings, stuck[:, :, None], where=(alive & ~np.isnan(stuck))[:, :, None])
        scheduled = choose_slots(
            duty.policy,
            readings,
            schedule_keys,
            rho=duty.rho,
            seed=duty.seed,
            start=duty.start,
            period=duty.period,
        )
        if duty.in_step and (scheduled.sum(axis=0) < sample_budget(duty.rho, len(truth))).any():
            raise InputError(
                f"With sampling.shared, the policy {duty.policy.name} must use its whole budget."
            )
        readings[~scheduled] = np.nan
        self.hold(readings)
        self.duty = duty
        self.slots = waking_slots(scheduled) if duty.in_step else None
        self.gossiped = as_columns(duty.gossiped(readings), self.slots)
        self.mean, self.variance = np.full((2, *self.gossiped.shape), np.nan)
        return readings, scheduled

    def hold(self, samples: Floats) -> None:
        self.samples = self.filtered = samples

    def columns(self, chosen: slice) -> Floats:
        """The readings for one session of gossip."""
        return self.gossiped[:, chosen]

    def learn(self, chosen: slice, mean: Floats, variance: Floats) -> None:
        self.mean[:, chosen], self.variance[:, chosen] = mean, variance

    def shrink(self, sigma: Floats, trusting: Bools) -> tuple[Floats, Floats]:
        """Filter with the gossiped statistics. A sensor that cannot trust them keeps its readings."""
        moments = self._by_slot(self.mean), self._by_slot(self.variance)
        self.filtered, gamma = filter_by_kind(
            lambda plain, sigma: shrink(self.duty.filter, plain, *moments, sigma),
            self.samples,
            np.where(trusting[:, None], self.duty.gossiped(self.samples), np.nan),
            self.duty.kinds,
            sigma,
        )
        return self.filtered, gamma

    def broadcast(self) -> None:
        """Put the samples on the air, for the one exchange of the `neighbourhood` scope."""
        slots, owned, types = self.samples.shape
        self.nearby = np.full((len(self.subgraph.id), slots, types), np.nan)
        self.nearby[:owned] = self.samples.transpose(1, 0, 2)
        self.tables = {"samples": shared(self.nearby, "row", on_air=True)}

    def news(self) -> list[News]:
        return [News("samples")]

    def neighbourhood_moments(self, heard: Bools) -> tuple[Floats, Floats]:
        return neighbourhood_moments(*self._neighbourhoods(heard))

    def filter_neighbourhoods(self, sigma: Floats, heard: Bools, positions: Floats) -> tuple[Floats, Floats]:
        nearby, indptr, indices = self._neighbourhoods(heard)
        self.filtered, gamma = filter_by_kind(
            lambda plain, sigma: filter_neighbourhoods(
                self.duty.filter, plain, indptr, indices, positions, sigma
            ),
            self.samples,
            fit_to_share(nearby, self.duty.kinds, self.duty.noise, angles=True),
            self.duty.kinds,
            sigma,
        )
        return self.filtered, gamma

    def packets(self, sensors: Ints, arrives: Bools) -> tuple[Ints, Floats]:
        """What reaches the sink from these sensors, given the (time, sensor) samples that get through."""
        return sensors, np.where(arrives[:, :, None], self.filtered, np.nan)

    def _neighbourhoods(self, heard: Bools) -> tuple[Floats, Ints, Ints]:
        """The samples at hand, and the own sensors' rows with only the links that delivered."""
        heard_before = np.concatenate([[0], np.cumsum(heard)])
        indptr = heard_before[self.subgraph.indptr[: self.subgraph.owned + 1]]
        return (
            self.nearby.transpose(1, 0, 2),
            indptr,
            self.subgraph.neighbour[: len(heard)][heard].astype(np.int64),
        )

    def _by_slot(self, columns: Floats) -> Floats:
        values = columns.reshape(len(columns), -1, self.samples.shape[2]).transpose(1, 0, 2)
        if self.slots is None:
            return values
        spread = np.full(self.samples.shape, np.nan)
        np.put_along_axis(spread, self.slots[:, :, None], values, axis=0)
        return spread
