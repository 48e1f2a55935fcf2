"""What each kind of message costs on the ideal medium."""

from typing import Any

import numpy as np

from wsn_agents.energy.power import message_cost, payload_cost
from wsn_agents.energy.settings import EnergySettings
from wsn_agents.engine.program import Prices, Program
from wsn_agents.gossip.control.certificate import FIELDS
from wsn_agents.gossip.control.state import BEACON_BYTES


def message_bytes(program: Program, columns: int) -> int:
    """The payload of one of the protocol's messages. A Python object counts as one number."""
    fields, in_blocks = program.records["message"].kept.values(), program.form.name == "blocks"
    numbers = sum(3 * columns if in_blocks and field.kind == "lanes" else field.slots for field in fields)
    return -(-numbers * program.bits // 8)


def report_bytes(program: Program, columns: int) -> int:
    """Without gaps, a report needs no weights and no count."""
    return 8 * columns * (FIELDS if program.form.name == "blocks" else FIELDS - 2)


def find_prices(program: Program, device: EnergySettings, columns: int) -> Prices:
    def attachment(size: int) -> Any:
        """What it adds to a beacon, which is more packets if it does not fit."""
        return (payload_cost if BEACON_BYTES + size <= device.payload_bytes else message_cost)(device, size)

    costs = (
        message_cost(device, message_bytes(program, columns)),
        message_cost(device, BEACON_BYTES),
        attachment(report_bytes(program, columns)),
        attachment(8 * columns),
    )
    return Prices(
        joules=np.array([(cost.send_j, cost.receive_j) for cost in costs]).ravel(),
        bytes=np.array([(cost.bytes, 0.0) for cost in costs]).ravel(),
    )
