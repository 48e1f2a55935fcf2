"""A shard's sensors in epidemic gossip: their turns, the fate of each frame, and their counters."""

from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from wsn_agents.arrays import Bools, Floats, Ints, Keys
from wsn_agents.collection.packets import Format, decode, encode
from wsn_agents.draws import random_bits, to_unit
from wsn_agents.energy.power import packet_count, radio_seconds, receive_watts, send_watts
from wsn_agents.energy.settings import EnergySettings
from wsn_agents.engine.shard.halo import News, Shared, shared
from wsn_agents.engine.shard.motes import Motes
from wsn_agents.gossip.epidemic import PACKET_HEADER, SEND, Message, Neighbour, Packet, Spreader
from wsn_agents.radio import ideal
from wsn_agents.sensing.noise import estimate_sigma, may_be_noisy

# Counted for each sensor, of packets and then of control traffic.
FRAMES_SENT, BYTES_SENT, FRAMES_HEARD, BYTES_HEARD, MESSAGES_SENT, MESSAGES_HEARD = range(6)


class Channel(NamedTuple):
    """Of a shard's own sensors and their links."""

    device: EnergySettings
    seed: np.uint64
    burst: float | None
    keys: Keys  # by row, the halo's too
    loss: Floats  # by link
    patience: Ints  # by link
    charge: Floats  # joules left


class TurnReport(NamedTuple):
    """What the observer sees after a turn. Arrays are by sensor."""

    counts: Ints  # (sensor, class of traffic, counter)
    held: Ints
    offered: Ints
    silent: Bools
    empty: Bools  # its battery is
    drops: Ints  # by cause
    in_flight: bool
    misses_someone: bool


def joules_of(counts: Ints, device: EnergySettings) -> Floats:
    sending = radio_seconds(device, counts[..., FRAMES_SENT], counts[..., BYTES_SENT])
    hearing = radio_seconds(device, counts[..., FRAMES_HEARD], counts[..., BYTES_HEARD])
    return sending * send_watts(device) + hearing * receive_watts(device)


class ShardSpreading:
    def __init__(self, motes: Motes) -> None:
        self.motes, self.subgraph = motes, motes.subgraph
        self.tables: dict[str, Shared] = {}

    def begin(self, format: Format, types: Bools, sigma: Floats, channel: Channel) -> None:
        """Encode the samples of these types. Where `sigma` is NaN, sensors must estimate it."""
        motes, graph = self.motes, self.subgraph
        room = max(format.payload_bytes - PACKET_HEADER, 1)
        steps = tuple(compress(format.precision, types))
        self.format = replace(format, precision=steps, payload_bytes=room, sigma=None, offsets=False)
        self.types, self.sigma, self.channel = types, sigma, channel
        values = motes.duty.pooled(motes.samples)[..., types]
        self.own = [
            [
                Packet((id, number), key, payload)
                for number, payload in enumerate(encode(self.format, values[motes.numbered(at), at]))
            ]
            for at, (id, key) in enumerate(zip(graph.id.tolist(), motes.schedule_keys.tolist(), strict=False))
        ]
        needed = bool((sigma[types] > 0).any()) or not motes.duty.filter.needs_sigma
        awake = motes.scheduled.sum(axis=0)
        self.begins = [needed or may_be_noisy(values[:, at], awake[at]) for at in range(graph.owned)]

        self.links = [range(*ends) for ends in pairwise(graph.indptr[: graph.owned + 1].tolist())]
        self.hearers = np.repeat(np.arange(graph.owned), list(map(len, self.links)))
        self.senders = graph.neighbour[: len(self.hearers)]
        self.chances = ideal.loss_thresholds(channel.loss, channel.burst, len(self.hearers)) / 2**32
        self.chain = np.zeros(len(self.hearers), int)  # the row of `chances` for each link's next frame
        self.sensors: list[Spreader | None] = [None] * graph.owned
        self.counts, self.drops = np.zeros((graph.owned, 2, 6), np.int64), np.zeros(3, np.int64)
        self.aired = np.full(len(graph.id), None, object)
        self.tables = {"aired": shared(self.aired, "row", on_air=True)._replace(frozen=True)}

    def news(self) -> list[News]:
        return [News("aired")]

    def turn(self, turn: int, change: tuple[Bools, Bools, Bools] | None) -> TurnReport:
        """Hear the last turn, and speak. A `change` is who is alive, who has booted, and the open links."""
        if change is not None:
            alive, booted, self.open = change
            for at in np.flatnonzero(~alive | booted).tolist():
                self.sensors[at] = self._booted(at, late=turn > 0) if alive[at] else None
        self._carry(turn - 1)
        for at, sensor in enumerate(self.sensors):
            messages = [] if sensor is None else sensor.speak(turn)
            self.aired[at] = [(message, self._frames(message)) for message in messages] or None
            if messages:
                sizes = [size for _, frames in self.aired[at] for size in frames]
                sent = self.counts[at, int(turn % 3 != SEND)]
                sent[[FRAMES_SENT, BYTES_SENT, MESSAGES_SENT]] += len(sizes), sum(sizes), len(messages)
        return self._report()

    def finish(self, trusting: Bools) -> tuple[Floats, Floats, Floats, Ints, Ints]:
        """Filter with what each sensor holds. Also its sigma, its memory, and a hash of what it holds."""
        groups: dict[frozenset[Packet], list[int]] = {}
        for at, sensor in enumerate(self.sensors):
            groups.setdefault(frozenset(sensor.held.values() if sensor else ()), []).append(at)
        motes, hashes = self.motes, np.zeros(len(self.sensors), np.int64)
        gamma = np.where(np.isnan(motes.samples), np.nan, 0.0)
        # Sensors that hold the same packets would all do the same sums.
        for held, members in groups.items():
            hashes[members] = hash(frozenset(packet.name for packet in held))
            if held and len(users := np.array(members)[trusting[members]]):
                samples = self._decoded(sorted(held))
                unknown = np.isnan(self.sigma) & self.types
                sigma = np.nan_to_num(self.sigma)
                sigma[unknown] = estimate_sigma(samples[..., unknown])
                gamma[:, users] = motes.shrink_toward(samples, users, sigma, self.types)
        memory = np.array([sensor.memory_bytes if sensor else 0 for sensor in self.sensors], np.int64)
        self.sensors, self.own, self.tables = [], [], {}
        return motes.filtered, gamma, motes.filtering[None, ..., 0], memory[None], hashes[None]

    def _booted(self, at: int, late: bool) -> Spreader:
        """Its own samples outlast a crash, and all that it has heard does not."""
        ids, channel = self.subgraph.id, self.channel
        neighbours = {
            int(ids[self.senders[link]]): Neighbour(float(channel.loss[link]), int(channel.patience[link]))
            for link in self.links[at]
        }
        return Spreader(int(ids[at]), self.own[at], neighbours, late or self.begins[at])

    def _frames(self, message: Message) -> list[int]:
        device = self.channel.device
        whole = packet_count(device, message.size) - 1
        return [device.packet_bytes] * whole + [
            device.header_bytes + message.size - whole * device.payload_bytes
        ]

    def _carry(self, turn: int) -> None:
        """Deliver what was aired in this turn."""
        frames = np.array([sum(len(sizes) for _, sizes in said or ()) for said in self.aired], int)
        links = np.flatnonzero(frames[self.senders])
        if not len(links):
            return
        lost = iter(self._losses(turn, links, frames[self.senders[links]]))
        ids, counts, drops = self.subgraph.id.tolist(), [], [0, 0, 0]
        for at, row, is_open in zip(
            *(array[links].tolist() for array in (self.hearers, self.senders, self.open)), strict=True
        ):
            sensor, whole, heard = self.sensors[at], [], list[int]()
            for message, sizes in self.aired[row]:
                arrived = [size for size in sizes if not next(lost)]
                if not is_open or sensor is None or len(arrived) < len(sizes):
                    drops[1 if not is_open else 2 if sensor is None else 0] += 1
                else:
                    whole.append(message)
                heard += arrived if is_open and sensor else ()
            if heard and sensor:
                sensor.hear(ids[row], whole)
            counts.append((0, 0, len(heard), sum(heard), 0, len(whole)))
        np.add.at(self.counts[:, int(turn % 3 != SEND)], self.hearers[links], counts)
        self.drops += drops

    def _losses(self, turn: int, links: Ints, frames: Ints) -> list[bool]:
        """For each frame on each of these links, in order."""
        keys, first = self.channel.keys, np.cumsum(frames) - frames
        lost = np.zeros(frames.sum(), bool)
        streams = random_bits(self.channel.seed, turn, keys[self.hearers[links]], keys[self.senders[links]])
        for number in range(frames.max() if self.chances.any() else 0):
            have = frames > number
            on = links[have]
            fate = to_unit(random_bits(streams[have], number)) < self.chances[self.chain[on], on]
            lost[first[have] + number] = fate
            self.chain[on] = (1 + fate) * (len(self.chances) > 1)
        return lost.tolist()

    def _report(self) -> TurnReport:
        sensors = self.sensors
        joules = joules_of(self.counts, self.channel.device).sum(axis=1)
        return TurnReport(
            self.counts.copy(),
            held=np.array([len(sensor.held) if sensor else 0 for sensor in sensors]),
            offered=np.array([len(sensor.own) * sensor.awake if sensor else 0 for sensor in sensors]),
            silent=np.array([sensor is None or sensor.silent for sensor in sensors]),
            empty=joules >= self.channel.charge,
            drops=self.drops.copy(),
            in_flight=any(self.aired[: len(sensors)]),
            misses_someone=any(sensor.misses_someone for sensor in sensors if sensor),
        )

    def _decoded(self, packets: list[Packet]) -> Floats:
        """(time, origin, type), in the order of the origins."""
        duty, types = self.motes.duty, np.flatnonzero(self.types)
        keys = {packet.name[0]: packet.schedule_key for packet in packets}
        slots = dict(zip(keys, duty.numbered_slots(np.array(list(keys.values()), np.uint64)), strict=True))
        column = {origin: at for at, origin in enumerate(keys)}
        samples = np.full((duty.slots, len(keys), len(duty.types)), np.nan)
        for (origin, _), _, payload in packets:
            for series in decode(self.format, payload):
                samples[slots[origin][series.numbers], column[origin], types[series.type]] = series.readings
        return samples
