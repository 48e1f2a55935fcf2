"""Cells to numbers, with either decimal mark. No cell is guessed at, and none is dropped in silence."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wsn_agents.arrays import Floats
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.table import SourceTable, flags, matches, trimmed

MISSING = r"^(#?n/?a|n\.a\.|-?nan|<na>|null|none|nil|missing|-+|–|—|\?|\.)$"
# A number under each decimal mark, with the other mark allowed between thousands.
NUMBER = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$"
    for mark, other in (".,", ",.")
}
UNIT = r"\s*(?:%\s*RH|%|°\s*[CFNSEW]?|\s\pL[\pL/²³]*|lx|lux|V|mV|hPa|Pa|ppm|dBm?|[kcm]?m|ft)$"


def read_numbers(
    table: SourceTable,
    columns: Sequence[int],
    format: ReadingsFormat | None = None,
    words_allowed: Collection[int] = (),
    remedy: str = "Correct it or leave it empty.",
) -> dict[int, Floats]:
    """By column, its numbers, NaN where empty. A column in `words_allowed` with no number is left out."""
    decimal, missing = (format.decimal, format.missing or ()) if format else (None, ())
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
        if column in words_allowed and cells.all_words:
            continue
        table.refuse(cells.bad[cells.codes], column, f"is not a number. {remedy}")
        mark = decimal or cells.decimal_mark(marks, table.separator)
        if mark is None:
            settle = f"Give the decimal mark with {option('decimal')}." if format else "Use decimal points."
            table.refuse(cells.doubtful[cells.codes], column, f"could be a fraction or thousands. {settle}")
        numbers[column] = cells.numbers(mark)
        if cells.unit:
            table.units[table.names[column]] = cells.unit
    for column in numbers:
        for text in missing:
            with suppress(ValueError), np.errstate(over="ignore"):
                number = float(text.replace(",", "."))
                is_mark = np.isin(numbers[column], [number, float(np.float32(number))])
                numbers[column] = np.where(is_mark, np.nan, numbers[column])
        table.refuse(np.isinf(numbers[column]), column, f"is not a finite number. {remedy}")
    return {column: numbers[column] for column in columns if column in numbers}


class _Spelled:
    """The distinct cells of a column that are not plain numbers, and the decimal marks that they fit."""

    def __init__(self, cells: pa.ChunkedArray, missing: Sequence[str]) -> None:
        encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
        self.codes = encoded.indices.to_numpy()
        text = trimmed(encoded.dictionary)
        empty = flags(pc.is_null(text)) | matches(text, MISSING)
        empty |= flags(pc.is_in(text, pa.array([mark.strip() for mark in missing], pa.string())))
        text = pc.if_else(empty, None, pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-"))
        # A unit such as °C is taken off, provided that the whole column has no other.
        units = pc.struct_field(pc.extract_regex(text, rf"^[-+\d.,' ]*\d(?P<unit>{UNIT})"), "unit")
        distinct = pc.utf8_trim_whitespace(units).drop_null().unique().to_pylist()
        self.unit = distinct[0] if len(distinct) == 1 and units.null_count == text.null_count else None
        text = pc.replace_substring_regex(text, UNIT, "") if self.unit else text
        self.text = pc.replace_substring_regex(text, r"[ '’](\d{3})\b", r"\1")
        self.fits = {mark: matches(self.text, pattern) for mark, pattern in NUMBER.items()}
        valid = self.fits["."] | self.fits[","]
        self.bad = ~valid & ~empty
        self.all_words = self.bad.any() and not valid.any() and units.null_count > text.null_count
        either = self.fits["."] & self.fits[","]
        self.doubtful = either & matches(self.text, "[.,]")
        self.has_whole = (either & ~self.doubtful).any()
        self.has_commas = (valid & matches(self.text, ",")).any()
        self.marks = {mark for mark, fits in self.fits.items() if (fits & ~either).any()}

    def decimal_mark(self, in_table: set[str], separator: str) -> str | None:
        """The mark for cells such as 1,234: the one that the column proves, or else the table."""
        marks = self.marks or in_table
        if not self.doubtful.any() or len(marks) == 1:
            return next(iter(marks), ".")
        if separator != ";" or marks:
            return None if self.has_commas or marks else "."
        # Thousands would come with smaller, bare numbers; a fixed three decimals would not.
        if self.has_commas:
            return None if matches(self.text, r"\.").any() else ","
        return None if self.has_whole else "."

    def numbers(self, mark: str | None) -> Floats:
        """Each cell under the only mark that it fits, or under `mark` if it fits both."""
        comma = self.fits[","] & (~self.fits["."] | (mark == ","))
        as_point = pc.replace_substring(self.text, ",", "")
        as_comma = pc.replace_substring(pc.replace_substring(self.text, ".", ""), ",", ".")
        plain = pc.if_else(comma, as_comma, as_point)
        return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)[self.codes]
