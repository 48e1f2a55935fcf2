"""The Intel Lab's data.txt: no header, and single spaces, so that two in a row mean an empty cell.

A line holds date, time, epoch, mote, temperature, humidity, light and voltage. The epoch is the mote's
own count, which wraps and restarts, so it is not used.
"""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from wsn_agents.files.tables.rows import parse_rows, read_rows
from wsn_agents.files.tables.table import SourceTable

ROW = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+ \d+ \d+( [-\d.e]*){4}\s*")
COLUMNS = {
    "date": pa.date32(),
    "time": pa.time64("us"),
    "epoch": None,
    "node": pa.dictionary(pa.int32(), pa.string()),
    **dict.fromkeys(("temperature", "humidity", "light", "voltage"), pa.float64()),
}


def read_sound_log(path: Path) -> SourceTable | None:
    """Straight from the disk into numbers; or None if the file is another kind, or needs a closer look."""
    with path.open("rb") as file:
        if not ROW.fullmatch(file.readline(200).decode("ascii", "replace")):
            return None
    # Only a single thread can tell the line number of a broken row.
    for threads in (True, False):
        try:
            columns, lines, ragged = read_rows(str(path), " ", list(COLUMNS.values()), threads=threads)
        except pa.ArrowInvalid:
            continue
        if any(text.count(" ") >= len(COLUMNS) for text in ragged.values()):
            return None
        date, clock, *others = columns
        if date.null_count != clock.null_count:
            return None
        time = pc.add(date.cast(pa.timestamp("us")), clock.cast(pa.int64()).cast(pa.duration("us")))
        cut = {line: text for line, text in ragged.items() if text.strip()}
        return SourceTable(str(path), ["time", *list(COLUMNS)[3:]], [time, *others], lines, cut=cut)
    return None


def parse_log(text: str, source: str, header: list[str] | None = None) -> SourceTable:
    text = re.sub(r"(?m)^((?:\S* ){7}\S*)[ \t]+(?=\r|$)", r"\1", text)  # spaces after the last cell
    table = parse_rows(text, source, " ", header or list(COLUMNS), skipped=int(header is not None))
    del table.names[2], table.columns[2]
    return table
