"""Dates and times of day that are not in ISO's form, such as `01/20/2021 1:05:00 PM`.

Whether the day or the month comes first is decided by the whole column, so a batch of rows gives
only its times of day, and `complete` adds the days.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stlguide.runtime.errors import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = rf"(?P<a>\d+|{_MONTH})(?P<mark>[-/. ])(?P<b>\d\d?|{_MONTH})[-/., ]+(?P<c>\d{{1,4}})"
_CLOCK = r"(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<fraction>\d{1,9})\d*)?)?"
_ZONE = r"(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zh>\d\d):?(?P<zm>\d\d)?)?"
WRITTEN = (
    rf"(?i)^(?:{_DATE}|(?P<days>\d+) days?)?(?:(?:^|[ ,T_]+){_CLOCK} ?(?P<half>[ap]m)? ?{_ZONE})?$"
)


class Dates:
    def __init__(self, first: str) -> None:
        self._first = first
        self._days: list[np.ndarray] = []  # for each batch, the three numbers as written
        self._orders = ["dmy", "mdy"]

    def times_of_day(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Also which cells cannot be read."""
        found = pc.extract_regex(pc.utf8_lower(column), WRITTEN)
        faulty = _integers(found.is_null()) > 0
        parts = {field.name: found.field(field.name) for field in found.type}

        def number(name: str, padded: int = 0) -> np.ndarray:
            cells = pc.utf8_rpad(parts[name], padded, "0")
            if name in "ab" and has(name, "[a-z]").any():
                self._orders = ["mdy" if name == "a" else "dmy"]
                for month, word in enumerate(_MONTHS, 1):
                    cells = pc.replace_substring_regex(cells, f"^{word}.*", str(month))
            return _integers(pc.utf8_lpad(pc.utf8_slice_codeunits(cells, 0, 9), 1, "0"))

        def has(name: str, pattern: str) -> np.ndarray:
            return _integers(pc.match_substring_regex(parts[name], pattern)) > 0

        days = np.stack([number(name) for name in "abc"]).clip(max=10_000).astype(np.int16)
        if has("mark", r"\.").any():  # no country writes the month first with points
            self._orders = ["dmy"]
        self._days.append(days)
        hours, minutes, seconds = map(number, "hms")
        faulty |= (hours > 24) | (minutes > 59) | (seconds > 60)
        hours = np.where(has("half", "m"), hours % 12 + 12 * has("half", "p"), hours)
        ahead = (60 * number("zh") + number("zm")) * np.where(has("sign", "-"), -1, 1)
        hours += 24 * number("days")  # as pandas writes a duration
        seconds = seconds + 60 * (60 * hours + minutes - ahead)
        return (seconds * 10**9 + number("fraction", 9)).view("timedelta64[ns]"), faulty

    def complete(self, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The stamps, from the times of day of all batches."""
        if re.fullmatch(r"00?:\d\d", self._first):
            raise InputError(
                f"row {rows[0]}: the time {self._first!r} is ambiguous: it could count hours and "
                "minutes, or minutes and seconds; write it as 00:00:00"
            )
        written = np.concatenate(self._days, axis=1)
        one_day = bool((written == written[:, :1]).all())
        orders = ["ymd"] if written[0, 0] > 99 else self._orders
        if written[:, 0].max() < 100:
            orders = [*orders, "ymd"]  # a year of two digits could stand at either end
        readings = [_days(written, order) for order in orders]
        valid = [days + times for days in readings if not np.isnat(days).any()]
        rising = [stamps for stamps in valid if (stamps[1:] >= stamps[:-1]).all()] or valid[:1]
        if one_day and (len(rising) > 1 or not written.any()):
            return times
        if not rising:
            row = rows[max(np.isnat(days).argmax() for days in readings)]
            raise InputError(f"row {row}: the date is not a valid one in the order of those above")
        if any(((other - other[0]) != (rising[0] - rising[0][0])).any() for other in rising[1:]):
            raise InputError(
                f"row {rows[0]}: the date {self._first!r} is ambiguous: day or month could come "
                "first; write it as 2024-01-31T12:00:00"
            )
        return rising[0]


def _integers(column: pa.Array) -> np.ndarray:
    return np.from_dlpack(column.cast(pa.int64()))


def _days(written: np.ndarray, order: str) -> np.ndarray:
    """NaT where there is no such date."""
    year, month, day = (written[order.index(part)].astype(np.int64) for part in "ymd")
    year = np.where(year < 100, year + 2000, year)
    months = (12 * (year - 1970) + month - 1).view("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).view("timedelta64[D]")
    known = (days.astype("datetime64[M]") == months) & (month >= 1) & (month <= 12)
    return np.where(known & (abs(year - 1970) < 290), days, np.datetime64("NaT", "D"))
