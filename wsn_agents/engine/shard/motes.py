"""What a shard's sensors do with a block apart from gossip: sample, filter and encode."""

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints, Keys
from wsn_agents.collection.collector import Delivered
from wsn_agents.collection.packets import Format, encode
from wsn_agents.draws import node_keys, normal, stream_key
from wsn_agents.engine.shard.halo import News, Shared, shared
from wsn_agents.engine.shard.partition import Subgraph
from wsn_agents.errors import InputError
from wsn_agents.sensing.duty import Duty
from wsn_agents.sensing.filters import filter_neighbourhoods, neighbourhood_moments, shrink
from wsn_agents.sensing.means import known_mean
from wsn_agents.sensing.sampling import sample_budget
from wsn_agents.sensing.screening import filter_by_kind, fit_to_share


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
        scheduled = duty.schedule(readings, schedule_keys)
        if duty.in_step and (scheduled.sum(axis=0) < sample_budget(duty.rho, len(truth))).any():
            raise InputError(
                f"With sampling.shared, the policy {duty.policy.name} must use its whole budget."
            )
        readings[~scheduled] = np.nan
        self.hold(readings)
        self.duty, self.scheduled, self.schedule_keys = duty, scheduled, schedule_keys
        self.filtering = np.zeros((*readings.shape[1:], 2))  # the sigma and offset that were used
        return readings, scheduled

    def hold(self, samples: Floats) -> None:
        self.samples, self.filtered = samples, samples.copy()

    def offer(self, types: Bools) -> None:
        """Get ready to gossip about these types."""
        self.types, self.gossiped = types, self.duty.gossiped(self.samples, self.scheduled, types)
        self.mean, self.variance = np.full((2, *self.gossiped.shape), np.nan)

    def columns(self, chosen: slice) -> Floats:
        """The readings for one session of gossip."""
        return self.gossiped[:, chosen]

    def learn(self, chosen: slice, mean: Floats, variance: Floats) -> None:
        self.mean[:, chosen], self.variance[:, chosen] = mean, variance

    def shrink(self, sigma: Floats, trusting: Bools, members: Ints) -> tuple[Floats, Floats]:
        """Filter with the gossiped statistics. A sensor that cannot trust them keeps its readings.

        `members` is the size of each sensor's scope at installation.
        """
        mean, share = self.duty.by_slot(self.mean, self.scheduled, self.types)
        variance, _ = self.duty.by_slot(self.variance, self.scheduled, self.types)
        count = np.rint(share * members[:, None])
        gamma = self._shrink(slice(None), mean, variance, count, sigma, trusting[:, None] & self.types)
        return self.filtered, gamma

    def shrink_toward(self, pooled: Floats, sensors: Ints, sigma: Floats, types: Bools) -> Floats:
        """Filter these sensors' samples with the moments of the (time, origin, type) ones they hold."""
        mean = known_mean(pooled, axis=1)
        statistics = mean, known_mean((pooled - mean) ** 2, axis=1), (~np.isnan(pooled)).sum(1, keepdims=True)
        mean, variance, count = (np.repeat(each, len(sensors), axis=1) for each in statistics)
        used = types & ((sigma > 0) | (not self.duty.filter.needs_sigma))
        return self._shrink(sensors, mean, variance, count, sigma, used)

    def _shrink(
        self, sensors: Ints | slice, mean: Floats, variance: Floats, count: Floats, sigma: Floats, used: Bools
    ) -> Floats:
        """Returns gamma."""
        samples = self.samples[:, sensors]
        shareable = self.duty.shareable(samples)
        self.filtering[sensors, :, 0] = np.where(used, sigma, 0.0)
        self.filtering[sensors, :, 1] = np.nan_to_num(self.duty.filter.offsets(shareable)[0])
        self.filtered[:, sensors], gamma = filter_by_kind(
            lambda plain, sigma: shrink(self.duty.filter, plain, mean, variance, sigma, count),
            samples,
            np.where(used, shareable, np.nan),
            self.duty.kinds,
            sigma,
        )
        return gamma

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

    def filter_neighbourhoods(
        self, sigma: Floats, types: Bools, heard: Bools, positions: Floats
    ) -> tuple[Floats, Floats]:
        nearby, indptr, indices = self._neighbourhoods(heard)
        self.filtered, gamma = filter_by_kind(
            lambda plain, sigma: filter_neighbourhoods(
                self.duty.filter, plain, indptr, indices, positions, sigma
            ),
            self.samples,
            fit_to_share(np.where(types, nearby, np.nan), self.duty.kinds, self.duty.noise, angles=True),
            self.duty.kinds,
            sigma,
        )
        return self.filtered, gamma

    def encode(self, format: Format) -> list[list[int]]:
        """Turn each sensor's block into packets, and return their sizes."""
        self.outbox = []
        for sensor, filtering in enumerate(self.filtering):
            self.outbox.append(encode(format, self.filtered[self.numbered(sensor), sensor], filtering))
        return [list(map(len, packets)) for packets in self.outbox]

    def numbered(self, sensor: int) -> Bools | slice:
        """The slots by which a sensor numbers its samples in a packet."""
        return slice(None) if self.duty.policy.follows_readings else self.scheduled[:, sensor]

    def packets(self, sensors: Ints, arrives: Bools) -> Delivered:
        """What reaches the sink from these sensors, given the (sensor, packet) mask of what gets through."""
        return [
            (sensor, self.outbox[at][number])
            for at, sensor in enumerate(sensors.tolist())
            for number in np.flatnonzero(arrives[at])
        ]

    def _neighbourhoods(self, heard: Bools) -> tuple[Floats, Ints, Ints]:
        """The samples at hand, and the own sensors' rows with only the links that delivered."""
        heard_before = np.concatenate([[0], np.cumsum(heard)])
        indptr = heard_before[self.subgraph.indptr[: self.subgraph.owned + 1]]
        return (
            self.nearby.transpose(1, 0, 2),
            indptr,
            self.subgraph.neighbour[: len(heard)][heard].astype(np.int64),
        )
