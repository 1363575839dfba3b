"""Arrow columns to NumPy arrays of numbers, codes of text or times, naming the row of any bad cell.

Arrow's own `to_numpy`, `array` and `scalar` import pandas, which would double the time to check a
small file. Nothing here calls them.
"""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stlguide.io.logs.dates import WRITTEN, Dates
from stlguide.runtime.errors import InputError
from stlguide.stl.texts import code

DECIMAL_COMMA = r"^[-+−]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d\d\d$"
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d(?!.*(?i:[ap]m)).*)?$"
_SPELLINGS = {"−": "-", ",": ".", "(?i)^true$": "1", "(?i)^false$": "0"}
_TIME_SPELLINGS = {r"^(\d{4})/(\d\d)/(\d\d)": r"\1-\2-\3", " ?(UTC|GMT)$": "Z", ",": "."}
_TIME_SPELLINGS[r" ([-+]\d\d:?\d\d)$"] = r"\1"


def flags(mask: pa.Array) -> np.ndarray:
    return np.from_dlpack(mask.cast(pa.int8())).view(bool)


class Cells:
    """Converts the columns of one table, a batch of rows at a time. An empty cell gives NaN.

    A comma in a number is a decimal mark, unless the file gives reason to doubt that.
    """

    def __init__(
        self, commas_are_decimal: bool = False, example: str = "", noun: str = "row"
    ) -> None:
        self._certain, self._noun = commas_are_decimal, noun
        self._comma, self._point = example, ""  # a cell with each mark, once one is seen
        self._dates: Dates | None = None
        self.labels: dict[str, dict[float, str]] = {}  # by heading

    def values(self, column: pa.Array, heading: str, rows: np.ndarray, text: bool) -> np.ndarray:
        convert, column = self._codes if text else self._known, _decoded(column)
        if not column.null_count:
            return convert(column, heading, rows)
        filled, values = flags(column.is_valid()), np.full(len(rows), np.nan)
        if filled.any():
            values[filled] = convert(column.drop_null(), heading, rows[filled])
        return values

    def stamps(
        self, column: pa.Array, heading: str, rows: np.ndarray, days: pa.Array | None = None
    ) -> np.ndarray:
        """Dates as `datetime64`, durations as `timedelta64`, and whole numbers with every digit.

        `days` is a column of dates, which counts if the stamps are times of day.
        """
        if (column := _decoded(column)).null_count:
            raise self._fault(rows[flags(column.is_null()).argmax()], heading, "is empty")
        if days is not None and (dated := _dated(column, _decoded(days))) is not None:
            column, self._dates = dated, self._dates or Dates(dated[0].as_py())
        if pa.types.is_temporal(column.type):
            return _nanoseconds(column)
        if pa.types.is_integer(column.type):
            return np.from_dlpack(column.cast(pa.int64()))
        if column.type == pa.float32():
            return np.from_dlpack(column)  # its precision sets the tolerance for rounding
        if _is_text(column):
            first = column[0].as_py().strip()
            if re.match(_ISO, first) and not self._dates:
                zoned = re.search(r":.*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$", first)
                kind = pa.timestamp("ns", "UTC" if zoned else None)
                column, wanted = pc.utf8_trim_whitespace(column), "an ISO time like the first"
                return self._converted(column, _TIME_SPELLINGS, kind, heading, rows, wanted)
            if self._dates or (first and re.match(WRITTEN, first)):
                self._dates = self._dates or Dates(first)
                times, faulty = self._dates.times_of_day(pc.utf8_trim_whitespace(column))
                if faulty.any():
                    raise self._not(column, faulty.argmax(), heading, rows, "a date or a time")
                return times
            if len(first) > 15 and _matches(column, r"^\s*\d+\s*$").all():
                column = pc.utf8_trim_whitespace(column)
                return self._converted(column, {}, pa.int64(), heading, rows, "a time")
        return self._numbers(column, heading, rows)

    def finish(self, stamps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Settle what takes every cell to settle, and give the final stamps."""
        if self._comma and self._point:
            raise InputError(
                f"the decimal mark is ambiguous: {self._comma} has a comma but {self._point} has "
                "a point; use one decimal mark and no thousands separator"
            )
        if self._comma and not self._certain:
            raise InputError(
                f"{self._comma} is ambiguous: the comma could be a decimal mark or a thousands "
                "separator; write numbers with a decimal point and no separator"
            )
        return self._dates.complete(stamps, rows) if self._dates else stamps

    def _known(self, column: pa.Array, heading: str, rows: np.ndarray) -> np.ndarray:
        values = self._numbers(column, heading, rows)
        if np.isnan(values[lost := values.argmin()]):  # it stops at a NaN
            raise InputError(f"{self._noun} {rows[lost]}: {heading!r} is NaN")
        return values

    def _numbers(self, column: pa.Array, heading: str, rows: np.ndarray) -> np.ndarray:
        if pa.types.is_temporal(column.type):  # in seconds; a date in those since 1970
            return _nanoseconds(column).view(np.int64) / 1e9
        try:
            values = np.from_dlpack(column.cast(pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if not _is_text(column):
                raise InputError(f"column {heading!r} holds {column.type}, not numbers") from None
            values = self._spelt_numbers(column, heading, rows)
        if _is_text(column):
            self._point = self._point or self._first_match(column, r"\.", heading, rows)
        return values

    def _spelt_numbers(self, column: pa.Array, heading: str, rows: np.ndarray) -> np.ndarray:
        column = pc.utf8_trim_whitespace(column)
        self._comma = self._comma or self._first_match(column, DECIMAL_COMMA, heading, rows)
        if self._comma and not self._certain:
            decimal, thousands = (_matches(column, p) for p in (DECIMAL_COMMA, _THOUSANDS))
            self._certain = bool((decimal & ~thousands).any())
        return self._converted(column, _SPELLINGS, pa.float64(), heading, rows, "a number")

    def _codes(self, column: pa.Array, heading: str, rows: np.ndarray) -> np.ndarray:
        if not _is_text(column):
            raise InputError(f"column {heading!r} is compared with text, but holds {column.type}")
        found = pc.utf8_trim_whitespace(column).dictionary_encode()
        words = found.dictionary.to_pylist()
        codes = [code(word) for word in words]
        self.labels.setdefault(heading, {}).update(zip(codes, words, strict=True))
        return np.array(codes)[np.from_dlpack(found.indices).astype(np.intp)]

    def _first_match(self, column: pa.Array, pattern: str, heading: str, rows: np.ndarray) -> str:
        found = np.flatnonzero(_matches(column, pattern))[:1]
        places = ((column[i].as_py(), f"{self._noun} {rows[i]}") for i in found)
        return "".join(f"{cell!r} ({row}, column {heading!r})" for cell, row in places)

    def _converted(
        self,
        column: pa.Array,
        spellings: dict[str, str],
        kind: pa.DataType,
        heading: str,
        rows: np.ndarray,
        wanted: str,
    ) -> np.ndarray:
        tidy = column
        for pattern, replacement in spellings.items():
            tidy = pc.replace_substring_regex(tidy, pattern, replacement)
        try:
            values = tidy.cast(kind)
        except pa.ArrowInvalid:
            index = _first_failure(len(tidy), lambda start, stop: tidy[start:stop].cast(kind))
            raise self._not(column, index, heading, rows, wanted) from None
        return _nanoseconds(values) if pa.types.is_temporal(kind) else np.from_dlpack(values)

    def _not(
        self, column: pa.Array, index: int | np.intp, heading: str, rows: np.ndarray, wanted: str
    ) -> InputError:
        text = column[int(index)].as_py()
        fault = f"holds {text[:40]!r}, which is not {wanted}" if text else "is empty"
        return self._fault(rows[index], heading, fault)

    def _fault(self, row: int, heading: str, fault: str) -> InputError:
        return InputError(f"{self._noun} {row}: the cell in column {heading!r} {fault}")


def _decoded(column: pa.Array) -> pa.Array:
    """Without the packings of categories and of Polars' text."""
    if pa.types.is_dictionary(column.type):
        words = _decoded(column.dictionary)
        return words.take(column.indices)
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _dated(times: pa.Array, days: pa.Array) -> pa.Array | None:
    """Times of day after their dates, as text; None if the columns are something else."""
    of_day = pa.types.is_time(times.type) or (
        _is_text(times) and re.match(r"\s*\d\d?:", times[0].as_py())
    )
    if not of_day or days.null_count or not (_is_text(days) or pa.types.is_temporal(days.type)):
        return None
    times, days = (pc.utf8_trim_whitespace(each.cast(pa.string())) for each in (times, days))
    days = pc.replace_substring_regex(days, r" 00:00:00\S*$", "")
    dated = pc.binary_join_element_wise(days, times, pc.utf8_replace_slice(days, 0, 2**31, " "))
    return dated if re.match(WRITTEN, dated[0].as_py()) else None


def _is_text(column: pa.Array) -> bool:
    return bool(column.type in (pa.string(), pa.large_string()))


def _matches(column: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(column, pattern))


def _nanoseconds(column: pa.Array) -> np.ndarray:
    if pa.types.is_duration(column.type):
        kind, viewed = pa.duration("ns"), "timedelta64[ns]"
    elif pa.types.is_time(column.type):
        kind, viewed = pa.time64("ns"), "timedelta64[ns]"
    else:
        kind, viewed = pa.timestamp("ns", getattr(column.type, "tz", None)), "datetime64[ns]"
    return np.from_dlpack(column.cast(kind).cast(pa.int64())).view(viewed)


def _first_failure(size: int, attempt: Callable[[int, int], object]) -> int:
    """Arrow does not say which cell it could not convert, so bisect."""
    low, high = 0, size
    while high - low > 1:
        middle = (low + high) // 2
        try:
            attempt(low, middle)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
