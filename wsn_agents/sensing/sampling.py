"""When each sensor wakes. A node's slots depend on its own key and its own samples alone.

Only +, -, *, / and square roots are used, node by node, so a mask has the same bits in any company.
"""

from typing import overload

import numpy as np

from wsn_agents import draws
from wsn_agents.arrays import Bools, Floats, Ints, Keys
from wsn_agents.errors import InputError
from wsn_agents.sensing import adaptive

POLICIES = ("random", "staggered", "adaptive")
DAY = 86_400  # seconds


def sample_budget(rho: float, slots: int) -> int:
    """How many times a sensor wakes in a block."""
    if not 0 < rho <= 1:
        raise InputError(f"rho is {rho}, but it is the share of slots sampled: give a value in (0, 1].")
    return min(slots, max(1, round(rho * slots)))


def choose_slots(
    policy: str, readings: Floats, keys: Keys, *, rho: float, seed: int, start: int, period: float = 600.0
) -> Bools:
    """The (time, node) mask of the slots in which each sensor wakes: `sample_budget` for each.

    `readings` is (time, node, type): what each sensor would measure if awake, NaN in a real gap.
    Only `adaptive` looks at it, and only at slots in which the sensor has already woken. It also
    uses `period`, the seconds between slots, to learn from the same time on earlier days.
    """
    _check(policy)
    if not period > 0:
        raise InputError(f"The period is {period}, but it is the seconds between slots: give more than 0.")
    slots, nodes = readings.shape[:2]
    budget = sample_budget(rho, slots)
    if budget == slots:
        return np.ones((slots, nodes), bool)
    streams = draws.random_bits(draws.stream_key(seed, "sampling", start), keys)
    phase = draws.uniform(streams, 0)
    if policy == "adaptive":
        return adaptive.wake(phase, readings, budget, round(DAY / period))
    chosen = _random(streams, slots, budget) if policy == "random" else _staggered(phase, slots, budget)
    awake = np.zeros((slots, nodes), bool)
    awake[chosen, np.arange(nodes)] = True
    return awake


@overload
def schedule_bytes(policy: str, slots: int, samples: int) -> int: ...
@overload
def schedule_bytes(policy: str, slots: int, samples: Ints) -> Ints: ...
def schedule_bytes(policy: str, slots: int, samples: int | Ints) -> int | Ints:
    """The extra bytes that tell the sink in which slots a sensor took its `samples` samples.

    The sink cannot replay the adaptive rule, because it gets filtered values and may lose packets.
    So each sample carries its slot number, and any packet that arrives can be placed on its own.
    """
    _check(policy)
    bits = (slots - 1).bit_length() if policy == "adaptive" else 0
    return (samples * bits * (samples < slots) + 7) // 8


def _check(policy: str) -> None:
    if policy not in POLICIES:
        raise InputError(f"There is no sampling policy {policy!r}: choose one of {', '.join(POLICIES)}.")


def _random(streams: Keys, slots: int, budget: int) -> Ints:
    """The slots with the smallest draws. One stream never repeats a draw, so there are no ties."""
    lots = draws.random_bits(streams[:, None], np.arange(slots))
    return np.argpartition(lots, budget - 1, axis=1)[:, :budget].T


def _staggered(phase: Floats, slots: int, budget: int) -> Ints:
    """Evenly spaced slots: floor((k + phase) * slots / budget), in integers."""
    return (np.arange(budget)[:, None] * slots + (phase * slots).astype(np.int64)) // budget
