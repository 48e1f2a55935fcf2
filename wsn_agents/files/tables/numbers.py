"""Cells to numbers, with either decimal mark. No cell is guessed at, and none is dropped in silence."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsn_agents.arrays import Bools, Floats
from wsn_agents.files.tables.table import SourceTable, flags, matches, trimmed

MISSING = r"^(#?n/?a|n\.a\.|-?nan|<na>|null|none|nil|missing|-+|–|—|\?|\.)$"
# A number under each decimal mark, with the other mark allowed between thousands.
NUMBER = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$"
    for mark, other in (".,", ",.")
}
UNIT = r"\s*(%\s*RH|%|°\s*[CF]?|\s[\pL][\pL/²³]*|lx|lux|V|mV|hPa|Pa|ppm|dBm?|m)$"


def read_numbers(
    table: SourceTable,
    columns: Sequence[int],
    decimal: str | None = None,
    missing: str | None = None,
    words_allowed: Collection[int] = (),
    remedy: str = "Correct it or leave it empty.",
) -> dict[int, Floats]:
    """By column, its numbers, NaN where empty. A column in `words_allowed` with no number is left out."""
    numbers: dict[int, Floats] = {}
    spelled: dict[int, _Spelled] = {}
    for column in columns:
        cells = table.columns[column]
        if pa.types.is_temporal(cells.type):
            cells = cells.cast(pa.string())
        with suppress(pa.ArrowInvalid):
            numbers[column] = cells.cast(pa.float64(), safe=False).to_numpy()
        if column not in numbers:
            spelled[column] = _Spelled(cells, missing)
    if decimal == "," or table.separator == ";" or any(s.has_commas for s in spelled.values()):
        # Even 1.234 is in doubt here.
        for column in numbers:
            if table.columns[column].type == pa.string() and not np.isinf(numbers[column]).any():
                spelled[column] = _Spelled(table.columns[column], missing)
    marks = set().union(*(cells.marks for cells in spelled.values()))
    for column, cells in spelled.items():
        if cells.bad.any():
            if column in words_allowed and cells.all_words:
                continue
            raise table.bad_cell(cells.by_row(cells.bad), column, f"is not a number. {remedy}")
        numbers[column] = cells.numbers(decimal or _decimal_mark(table, column, cells, marks))
    for column, values in numbers.items():
        if np.isinf(values).any():
            raise table.bad_cell(np.isinf(values), column, f"is not a finite number. {remedy}")
        if missing is not None:
            with suppress(ValueError):
                numbers[column] = np.where(values == float(missing.replace(",", ".")), np.nan, values)
    return {column: numbers[column] for column in columns if column in numbers}


class _Spelled:
    """The distinct cells of a column that are not plain numbers, and the decimal marks that they fit."""

    def __init__(self, cells: pa.ChunkedArray, missing: str | None) -> None:
        encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
        self.codes = encoded.indices.to_numpy()
        text = trimmed(encoded.dictionary)
        empty = flags(pc.is_null(text)) | matches(text, MISSING)
        if missing is not None:
            empty |= flags(pc.equal(text, missing.strip()))
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        self.text = pc.replace_substring_regex(
            _without_unit(pc.if_else(empty, None, text)), r"[ '’](\d{3})\b", r"\1"
        )
        self.fits = {mark: matches(self.text, pattern) for mark, pattern in NUMBER.items()}
        self.valid = self.fits["."] | self.fits[","]
        self.bad = ~self.valid & ~empty
        self.all_words = not self.valid.any() and not matches(text, rf"^[-+\d.,]*\d{UNIT}")[~empty].all()
        either = self.fits["."] & self.fits[","]
        self.doubtful = either & matches(self.text, "[.,]")
        self.has_whole = (either & ~self.doubtful).any()
        self.has_commas = (self.valid & matches(self.text, ",")).any()
        self.marks = {mark for mark, fits in self.fits.items() if (fits & ~either).any()}

    def by_row(self, where: Bools) -> Bools:
        return where[self.codes]

    def numbers(self, mark: str) -> Floats:
        """Each cell under the only mark that it fits, or under `mark` if it fits both."""
        comma = self.fits[","] & (~self.fits["."] | (mark == ","))
        as_point = pc.replace_substring(self.text, ",", "")
        as_comma = pc.replace_substring(pc.replace_substring(self.text, ".", ""), ",", ".")
        plain = pc.if_else(comma, as_comma, as_point)
        return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)[self.codes]


def _without_unit(text: pa.Array) -> pa.Array:
    """Strip a unit such as °C, provided that the whole column has no other."""
    units = pc.extract_regex(text, rf"^[-+\d.,' ]*\d(?P<unit>{UNIT.replace('(', '(?:')})")
    distinct = pc.utf8_trim_whitespace(pc.struct_field(units, "unit")).drop_null().unique()
    alike = len(distinct) == 1 and units.null_count == text.null_count
    return pc.replace_substring_regex(text, UNIT, "") if alike else text


def _decimal_mark(table: SourceTable, column: int, cells: _Spelled, in_table: set[str]) -> str:
    """The mark for cells such as 1,234: the one that the column proves, or else the table."""
    marks = cells.marks or in_table
    if not cells.doubtful.any():
        return "."
    if len(marks) == 1:
        return next(iter(marks))
    if not marks and table.separator == ";":
        # Thousands would come with smaller, bare numbers; a fixed three decimals would not.
        if cells.has_commas and not matches(cells.text, r"\.").any():
            return ","
        if not cells.has_commas and not cells.has_whole:
            return "."
    elif not cells.has_commas and "," not in marks:
        return "."
    remedy = table.remedy(
        "decimal", "Give the decimal mark with {}.", "Save it with decimal points and no thousands marks."
    )
    raise table.bad_cell(cells.by_row(cells.doubtful), column, f"could be a fraction or thousands. {remedy}")
