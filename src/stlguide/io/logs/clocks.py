"""Time stamps as loggers write them, brought to the unit of the task's intervals."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from stlguide.io.logs.columns import seconds_in_unit
from stlguide.io.logs.log import Clocking, Sheet, Timing
from stlguide.runtime.errors import InputError

# Seconds from 1970 to 2001 and to 2096. A clock that starts between them gives away its unit.
_EPOCHS = (1e9, 4e9)
_SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 and 2100
_LOOKED_AT = 1000  # stamps, to guess a clock's unit


class Clock(NamedTuple):
    """A stamp means `origin + times`. The origin is apart, as a clock in ns has 19 digits."""

    origin: Fraction
    times: np.ndarray  # in float32 if that is all their precision


def read_clock(sheet: Sheet, clocking: Clocking, timing: Timing) -> Clock:
    """Dates and epoch times become seconds; other numbers stay, unless a scale is given."""
    stamps, tick = sheet.stamps, sheet.tick
    if stamps.dtype.kind in "mM":
        if np.isnat(stamps).any():
            raise InputError(f"{sheet.where(int(np.isnat(stamps).argmax()))}: time is NaT")
        stamps, tick = stamps.astype(f"{stamps.dtype.kind}8[ns]").view(np.int64), 1e-9
    origin, times = 0, stamps
    if stamps.dtype.kind in "iu":
        origin, stamps = int(stamps[0]), stamps.astype(np.int64, copy=False)
        times = (stamps - stamps[0]).astype(float)
    _check_order(times, sheet, tick or 1)
    if stamps.dtype == float and _were_single(stamps):
        times = times.astype(np.float32)
    doubted = not (tick or clocking.scale or clocking.dt)
    unit = tick or (_unit_of(stamps, sheet.clock, clocking, timing) if doubted else 1)
    if (scale := _scale(unit, clocking)) != 1:
        times = _scaled(times, scale)
    _check_resolution(times, sheet, timing)
    if clocking.dt:
        _check_step(times, sheet.clock, clocking.dt * (clocking.scale or 1))
    return Clock(origin * scale, times)


class LiveClock:
    """`read_clock` for stamps that come one by one. The first two tell the unit."""

    def __init__(self, clocking: Clocking, timing: Timing) -> None:
        self._clocking, self._timing = clocking, timing
        self._first = self._latest = -math.inf
        self._scale, self._settled = _scale(1, clocking), bool(clocking.scale)

    def time(self, stamp: Any) -> float:
        """A stamp that is refused changes nothing."""
        if isinstance(stamp, np.floating):  # in single precision, 0.3 is not 0.30000001
            stamp = float(str(stamp))
        stamp = int(stamp) if isinstance(stamp, int | np.integer) else float(stamp)
        if stamp < self._latest:
            raise InputError(f"time runs backwards: {stamp!r} follows {self._latest!r}")
        first = stamp if self._first == -math.inf else self._first
        if not self._settled:
            # A loop's first step may well be long, so only whole numbers are suspected of ticking.
            plain = stamp % 1 or first % 1 or stamp - first == self._clocking.dt
            timing = Timing() if plain else self._timing
            unit = _unit_of(np.array([first, stamp], float), "t", self._clocking, timing)
            self._scale, self._settled = _scale(unit, self._clocking), stamp > first
        self._first, self._latest = first, stamp
        time = float(stamp - first * isinstance(first, int))  # a clock in ns outgrows a float
        return time if self._scale == 1 else _scaled(time, self._scale)


def _scale(unit: float, clocking: Clocking) -> Fraction:
    return Fraction(str(unit)) * Fraction(str(float(clocking.scale or 1)))


def _scaled(times: Any, scale: Fraction) -> Any:
    """Dividing by 1000 gives the nearest number, which multiplying by 0.001 need not."""
    return times / float(scale.denominator) if scale.numerator == 1 else times * float(scale)


def on_one_axis(clocks: list[Clock]) -> list[np.ndarray]:
    """The times of several clocks, such that equal stamps stay equal."""
    lines = [clock.times for clock in clocks]
    kind = np.float32 if any(times.dtype == np.float32 for times in lines) else float
    if len({clock.origin for clock in clocks}) > 1:
        origin = min(own + Fraction(float(times[0])) for own, times in clocks)
        digits = 9 if max(abs(times[-1]) for times in lines) < 1e6 else 6  # that a float holds
        lines = [(times.astype(float) + float(own - origin)).round(digits) for own, times in clocks]
    return [times.astype(kind, copy=False) for times in lines]  # the coarsest sets the tolerance


def _check_order(times: np.ndarray, sheet: Sheet, tick: float) -> None:
    rising = times[1:] >= times[:-1]
    if rising.all() and np.isfinite(float(times[-1]) - float(times[0])):
        return
    if rising.all() or not np.isfinite(times).all():
        raise InputError(f"{sheet.where(int(np.isfinite(times).argmin()))}: time is not finite")
    sample = int(rising.argmin()) + 1
    back = (times[sample - 1] - times[sample]) * tick
    raise InputError(f"{sheet.where(sample)}: time runs backwards, by {back:g}")


def _were_single(stamps: np.ndarray) -> bool:
    """Whether each is a float32 as printed, and some have more digits than that could match."""
    sample, longest = np.concatenate([stamps[:32], stamps[:: len(stamps) // 64 + 1]]), 0
    whole = len(f"{max(-sample[0], sample[-1]):.0f}")  # digits before the point
    if (sample.round(max(7 - whole, 0)) == sample).all():
        return False
    for stamp in sample.tolist():
        digits = len(repr(abs(stamp)).partition("e")[0].replace(".", "").strip("0"))
        if abs(stamp) > 1e38 or float(f"{float(np.float32(stamp)):.{digits}g}") != stamp:
            return False
        longest = max(longest, digits * (stamp % 1 != 0))
    return longest > 7


def _unit_of(stamps: np.ndarray, heading: str, clocking: Clocking, timing: Timing) -> float:
    unit, start = seconds_in_unit(heading), float(stamps[0])
    epochs = (u for u in (1.0, 1e-3, 1e-6, 1e-9) if _EPOCHS[0] <= start * u < _EPOCHS[1])
    epoch = next(epochs, None)
    if unit is None and _look_like_days(stamps[:100]):
        raise InputError(
            f"time is ambiguous: {start!r} looks like a spreadsheet's date, counted in days; "
            "use --time-scale 86400 to get seconds, or 1 to keep it"
        )
    if unit and not (timing.bounds or timing.reads_time or clocking.max_gap):
        return unit  # no number of the user's depends on it
    if unit not in (None, epoch or 1):
        raise InputError(
            f"the unit of the formula's intervals is ambiguous, since time is {heading!r}: "
            f"use --time-scale {unit:g} if they are in seconds, or 1 if in the column's unit"
        )
    if unit is None and _may_be_ticks(stamps, heading, epoch, timing):
        shown = ", ".join(f"{stamp:.19g}" for stamp in stamps[:3].tolist())
        raise InputError(
            f"the unit of time is unknown: {heading or 'time'!r} runs {shown}, ...; use "
            "--time-scale 1e-3 for milliseconds, 1e-6 for microseconds, 1e-9 for nanoseconds, "
            "or 1 if the task's intervals are in the column's own unit"
        )
    return epoch or 1


def _may_be_ticks(stamps: np.ndarray, heading: str, epoch: float | None, timing: Timing) -> bool:
    """Whether the stamps may count a finer unit than the task does, such as µs since boot."""
    start, end, stamped = float(stamps[0]), float(stamps[-1]), "stamp" in heading.lower()
    if not (timing.bounds or timing.reads_time) or (end < 1000 and not stamped):
        return False
    head = stamps[:_LOOKED_AT]
    steps = np.diff(head)
    if not len(steps := steps[steps > 0]):
        return False
    step = float(np.partition(steps, middle := len(steps) // 2)[middle]) * (epoch or 1)
    if step >= 10 and timing.bounds and timing.bounds[0] < step * 0.999:
        return True  # a window would hold a single sample
    minutes = step % 60 == 0 and step % 1000 != 0
    # In ms the log would just cover the task; as it stands, the task sees a thousandth of it.
    glimpse = timing.anchored and end - start >= 1000 * max(timing.bounds, default=np.inf)
    if glimpse and step >= 2 and not (minutes or epoch):
        return True
    if minutes or (step < 1000 if epoch else (head % 1).any()):
        return False
    if stamped:
        return step > 1 or start >= 1000
    dwarfed = heading != "t" and end - start >= 20 * max(timing.bounds, default=0)
    return step >= 4 and (start >= 1000 or dwarfed)


def _look_like_days(stamps: np.ndarray) -> bool:
    """Whether they are round times of this century if taken as days, and not round otherwise."""
    if not _SPREADSHEET_DAYS[0] < stamps[0] <= stamps[-1] < _SPREADSHEET_DAYS[1]:
        return False
    as_days, as_given = stamps * 86_400_000.0, stamps * 1e6
    whole_milliseconds = abs(as_days - as_days.round()).max() < 0.1
    return bool(whole_milliseconds and abs(as_given - as_given.round()).max() > 0.01)


def _check_resolution(times: np.ndarray, sheet: Sheet, timing: Timing) -> None:
    """Stamps repeat at events. If most do, they are coarse, and a window may slip between them."""
    if not timing.bounds or len(head := times[:_LOOKED_AT]) < 4:
        return
    # Where cells are empty, the rows of one stamp may be for different signals.
    if 2 * np.count_nonzero(np.diff(head)) >= len(head) - 1 or sheet.has_empty_cells():
        return
    steps = np.diff(times)
    if steps[steps > 0].min(initial=np.inf) > timing.bounds[0] * 1.001:
        raise InputError(
            f"the stamps are too coarse for an interval of {timing.bounds[0]:g}: "
            "most of them repeat, and they never move on by as little"
        )


def _check_step(times: np.ndarray, heading: str, dt: float) -> None:
    drift = abs(times - times[0] - dt * np.arange(len(times)))
    if drift.max() > dt / 4:
        raise InputError(
            f"dt is {dt:g}, but the stamps in {heading or 'time'!r} are not that far apart; "
            "leave out one of the two"
        )
