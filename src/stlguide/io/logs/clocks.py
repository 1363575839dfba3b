"""Time stamps as loggers write them, brought to the unit of the task's intervals."""

import numpy as np

from stlguide.io.logs.columns import seconds_in_unit
from stlguide.runtime.entries import as_number
from stlguide.runtime.errors import InputError, located

# Seconds from 1970 to 2001 and to 2096. A clock that starts between them gives away its unit.
_EPOCHS = (1e9, 4e9)
_SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 and 2100


def in_task_units(stamps: np.ndarray, heading: str, scale: float | None) -> np.ndarray:
    """Dates and epoch times become seconds; other numbers stay, unless a `scale` is given."""
    with located("time scale"):
        if scale is not None and not as_number(scale) > 0:
            raise InputError(f"must be positive, not {scale:g}")
    if stamps.dtype.kind in "mM":
        return (stamps - stamps[0]) / np.timedelta64(1, "s") * (scale or 1)
    if scale is None:
        unit, start = seconds_in_unit(heading), float(stamps[0])
        epochs = (u for u in (1e-3, 1e-6, 1e-9) if _EPOCHS[0] <= start * u < _EPOCHS[1])
        scale = next(epochs, 1.0)
        if unit is None and _look_like_days(stamps[:100]):
            raise InputError(
                f"time is ambiguous: {start!r} looks like a spreadsheet's date, counted in days; "
                "use --time-scale 86400 to get seconds, or 1 to keep it"
            )
        if unit not in (None, scale):
            raise InputError(
                f"the unit of the formula's intervals is ambiguous, since time is {heading!r}: "
                f"use --time-scale {unit:g} if they are in seconds, or 1 if in the column's unit"
            )
    if stamps.dtype.kind in "iu":
        stamps = stamps.astype(np.int64)
        stamps = (stamps - stamps[0]).astype(float)  # exact, though a clock in ns has 19 digits
    return stamps if scale == 1 else stamps * scale


def _look_like_days(stamps: np.ndarray) -> bool:
    """Whether they are round times of this century if taken as days, and not round otherwise."""
    if not ((stamps > _SPREADSHEET_DAYS[0]) & (stamps < _SPREADSHEET_DAYS[1])).all():
        return False
    as_days, as_given = stamps * 86_400_000.0, stamps * 1e6
    whole_milliseconds = abs(as_days - as_days.round()).max() < 0.1
    return bool(whole_milliseconds and abs(as_given - as_given.round()).max() > 0.01)
