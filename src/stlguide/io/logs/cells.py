"""Arrow columns to NumPy arrays of numbers or times, naming the row of any cell that is neither.

Arrow's own `to_numpy`, `array` and `scalar` import pandas, which would double the time to check a
small file. Nothing here calls them.
"""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stlguide.runtime.errors import InputError

DECIMAL_COMMA = r"^[-+−]?\d*,\d+([eE][-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d\d\d$"
_DATE, _CLOCK = r"^(\d{4})[-/](\d\d)[-/](\d\d)", r"^(\d\d:\d\d)"
_SPELLINGS = {"−": "-", ",": ".", "(?i)^true$": "1", "(?i)^false$": "0"}
_TIME_SPELLINGS = {_DATE: r"\1-\2-\3", _CLOCK: r"1970-01-01T\1", " ?(UTC|GMT)$": "Z", ",": "."}
_TIME_SPELLINGS[r" ([-+]\d\d:?\d\d)$"] = r"\1"


def flags(mask: pa.Array) -> np.ndarray:
    return np.from_dlpack(mask.cast(pa.int8())).view(bool)


class Cells:
    """Converts the columns of one file, a batch of rows at a time.

    A comma in a number is a decimal mark, unless the file gives reason to doubt that.
    """

    def __init__(self, commas_are_decimal: bool = False, example: str = "") -> None:
        self._certain = commas_are_decimal
        self._comma, self._point = example, ""  # a cell with each mark, once one is seen

    def numbers(self, column: pa.Array, heading: str, rows: np.ndarray) -> np.ndarray:
        _require_filled(column, heading, rows)
        if not _is_text(column):
            try:
                return np.from_dlpack(column.cast(pa.float64(), safe=False))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                raise InputError(f"column {heading!r} holds {column.type}, not numbers") from None
        self._point = self._point or _first_match(column, r"\.", heading, rows)
        try:
            return np.from_dlpack(column.cast(pa.float64()))
        except pa.ArrowInvalid:
            column = pc.utf8_trim_whitespace(column)
        self._comma = self._comma or _first_match(column, DECIMAL_COMMA, heading, rows)
        if self._comma and not self._certain:
            decimal, thousands = (_matches(column, p) for p in (DECIMAL_COMMA, _THOUSANDS))
            self._certain = bool((decimal & ~thousands).any())
        return _converted(column, _SPELLINGS, pa.float64(), heading, rows, "a number")

    def stamps(self, column: pa.Array, heading: str, rows: np.ndarray) -> np.ndarray:
        """Dates and durations as `timedelta64`, and whole numbers with every digit."""
        _require_filled(column, heading, rows)
        if pa.types.is_temporal(column.type):
            return _nanoseconds(column)
        if pa.types.is_integer(column.type):
            return np.from_dlpack(column.cast(pa.int64()))
        if column.type == pa.float32():
            return np.from_dlpack(column)  # its precision sets the tolerance for rounding
        if _is_text(column):
            first = column[0].as_py().strip()
            if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d", first):
                raise InputError(
                    f"row {rows[0]}: the date {first!r} is ambiguous: day or month could come "
                    "first; write it as 2024-01-31T12:00:00"
                )
            if re.match(f"{_DATE}|{_CLOCK}", first):
                zoned = re.search(r":.*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$", first)
                kind = pa.timestamp("ns", "UTC" if zoned else None)
                column, wanted = pc.utf8_trim_whitespace(column), "an ISO time like the first"
                return _converted(column, _TIME_SPELLINGS, kind, heading, rows, wanted)
            if len(first) > 15 and _matches(column, r"^\s*\d+\s*$").all():
                column = pc.utf8_trim_whitespace(column)
                return _converted(column, {}, pa.int64(), heading, rows, "a time")
        return self.numbers(column, heading, rows)

    def check_marks(self) -> None:
        """Once every cell is read: refuse a file whose commas or points may group thousands."""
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


def _is_text(column: pa.Array) -> bool:
    return bool(column.type in (pa.string(), pa.large_string()))


def _require_filled(column: pa.Array, heading: str, rows: np.ndarray) -> None:
    if column.null_count:
        row = rows[flags(column.is_null()).argmax()]
        raise InputError(f"row {row}: the cell in column {heading!r} is empty")


def _matches(column: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(column, pattern))


def _first_match(column: pa.Array, pattern: str, heading: str, rows: np.ndarray) -> str:
    found = np.flatnonzero(_matches(column, pattern))[:1]
    return "".join(f"{column[i].as_py()!r} (row {rows[i]}, column {heading!r})" for i in found)


def _nanoseconds(column: pa.Array) -> np.ndarray:
    if pa.types.is_duration(column.type):
        column = column.cast(pa.duration("ns"))
    elif pa.types.is_time(column.type):
        column = column.cast(pa.time64("ns"))
    else:
        column = column.cast(pa.timestamp("ns", getattr(column.type, "tz", None)))
    return np.from_dlpack(column.cast(pa.int64())).view("timedelta64[ns]")


def _converted(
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
        text = column[index].as_py()
        fault = f"holds {text[:40]!r}, which is not {wanted}" if text else "is empty"
        raise InputError(f"row {rows[index]}: the cell in column {heading!r} {fault}") from None
    return _nanoseconds(values) if pa.types.is_temporal(kind) else np.from_dlpack(values)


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
