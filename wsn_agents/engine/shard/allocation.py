"""Makes the arrays of a gossip session, and lists them for exchange and checkpoints."""

import numpy as np

from wsn_agents.engine.compile.records import layouts
from wsn_agents.engine.shard.halo import Shared, shared
from wsn_agents.engine.shard.observer import COUNTERS
from wsn_agents.engine.shard.program import Program
from wsn_agents.gossip.control.certificate import FIELDS
from wsn_agents.gossip.state import BEACON, DROP_CAUSES, GROUP_COLUMNS, PRIVATE, Beacons, Sensors

_TABLES_BY_AXES = {
    "row": "phase degree all_working fresh survey reading reference own private report peak counts",
    "group row": "moments estimate memory tally drops snapshot",
    "link": "status heard_at",
    "group link": "link_memory",
    "ring row": "version beacon aired_report aired_reference",
    "ring link": "fate",
}
_AXES = {name: axes for axes, names in _TABLES_BY_AXES.items() for name in names.split()}
ON_AIR = ("mail", "version", "beacon", "aired_report", "aired_reference")


def allocate(program: Program, rows: int, links: int, columns: int) -> tuple[Sensors, Beacons]:
    """Arrays of zeros, whose pages cost nothing until a round first writes to them."""
    lanes, ring, groups = program.variant.lanes, program.delay + 2, -(-columns // GROUP_COLUMNS)
    stored = {name: layout.stored for name, layout in layouts(program.protocol, lanes).items()}
    sensors = Sensors(
        phase=np.zeros(rows, np.uint8),
        degree=np.zeros(rows, np.int32),
        all_working=np.full(rows, not program.beacons),
        fresh=np.zeros(rows, bool),
        survey=np.zeros((rows, 2), np.float32),
        reading=np.zeros((rows, columns)),
        reference=np.zeros((rows, columns)),
        moments=np.zeros((groups, rows, lanes)),
        estimate=np.zeros((groups, rows, lanes)),
        memory=np.zeros((groups, rows, stored["sensor"])),
        tally=np.zeros((groups, rows, 3), np.int64),
        drops=np.zeros((groups, rows if program.variant.lossy else 0, len(DROP_CAUSES)), np.int64),
        link_memory=np.zeros((groups, links, stored["link"])),
        status=np.zeros(links if program.variant.faults else 0, np.uint8),
        fate=np.zeros((ring, links if program.variant.lossy else 0), np.uint8),
        mail=np.zeros((ring, groups, rows if _broadcasts(program) else links, stored["message"])),
    )
    rows, links = (rows, links) if program.beacons else (0, 0)
    beacons = Beacons(
        own=np.zeros(rows, BEACON),
        private=np.zeros(rows, PRIVATE),
        report=np.zeros((rows, columns, FIELDS)),
        peak=np.zeros((rows, columns)),
        snapshot=np.zeros((groups, rows, lanes)),
        counts=np.zeros((rows, COUNTERS - 2), np.int64),
        heard_at=np.zeros(links, np.int32),
        version=np.zeros((ring, rows), np.int32),
        beacon=np.zeros((ring, rows), BEACON),
        aired_report=np.zeros((ring, rows, columns, FIELDS)),
        aired_reference=np.zeros((ring, rows, columns)),
    )
    return sensors, beacons


def session_bytes(program: Program, rows: int, links: int, columns: int) -> int:
    """The size of a session's arrays, found without making them."""

    def size(rows: int, links: int) -> int:
        return sum(array.nbytes for arrays in allocate(program, rows, links, columns) for array in arrays)

    return rows * size(1, 0) + links * size(0, 1)


def list_tables(program: Program, sensors: Sensors, beacons: Beacons) -> dict[str, Shared]:
    axes = _AXES | {"mail": "ring group row" if _broadcasts(program) else "ring group link"}
    arrays = sensors._asdict() | beacons._asdict()
    return {name: shared(array, axes[name], name in ON_AIR) for name, array in arrays.items() if array.size}


def _broadcasts(program: Program) -> bool:
    return hasattr(program.protocol, "broadcast")
