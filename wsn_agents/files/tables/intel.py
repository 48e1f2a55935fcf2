"""The Intel Lab's data.txt: no header, and single spaces, so that two in a row mean an empty cell.

A line holds date, time, epoch, mote, temperature, humidity, light and voltage. The epoch is the mote's
own count, which wraps and restarts, so it is not used.
"""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsn_agents.files.tables.table import SourceTable, key
from wsn_agents.files.tables.text import head, parse_rows, read_rows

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


def parse_log(text: str, source: str) -> SourceTable | None:
    """A log with a header, stray spaces or bad cells; or None if the text is another kind."""
    lines = head(text)
    first = next((number for number, line in enumerate(lines) if ROW.fullmatch(line)), None)
    if first is None:
        return None
    worded = [number for number in range(first) if re.match(r"\W*[^\W\d]", lines[number])]
    skipped = max(worded, default=-1) + 1
    names = lines[skipped - 1].lstrip("# ").split() if worded else []
    if not {"date", "time"} & set(map(key, names)):
        names = list(COLUMNS)
    elif len(names) != len(COLUMNS) or key(names[2]) != "epoch":
        return None
    # Spaces after the last cell are not empty cells.
    body = re.sub(r"(?m)^((?:\S* ){7}\S*)[ \t]+(?=\r|$)", r"\1", text[sum(map(len, lines[:skipped])) :])
    table = SourceTable(source, names, [], np.empty(0, int), separator=" ")
    parse_rows(table, body, skipped)
    del table.names[2], table.columns[2]
    return table
