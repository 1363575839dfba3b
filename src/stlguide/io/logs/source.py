"""From what the user gives as a log to the trace of the signals that a task reads."""

import os
from collections.abc import Collection
from functools import lru_cache
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from stlguide.expr.tree import TIME
from stlguide.io.logs.clocks import read_clock
from stlguide.io.logs.columns import seconds_in_unit
from stlguide.io.logs.frames import Frame
from stlguide.io.logs.log import Clocking, Log, Sheet, Timing
from stlguide.io.logs.trace import Trace
from stlguide.runtime.errors import InputError, located
from stlguide.stl.holes import spread, with_holes
from stlguide.stl.timeline import Timeline

_MOST_REMEMBERED = 10_000  # time stamps
# How a recording begins: its module, which also names its extra, and the class there.
_RECORDINGS = {
    b"#ROSBAG V": ("ros", "Bag1"),
    b"SQLite format 3": ("ros", "Bag2"),
    b"rosbag2_bagfile": ("ros", "Bag2"),
    b"\x89MCAP": ("mcap", "Mcap"),
    b"ULog\x01\x12\x35": ("ulog", "ULog"),
}


def is_path(given: Any) -> bool:
    return isinstance(given, str | PathLike)


def are_paths(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and all(map(is_path, given))


def name_of(given: Any) -> str:
    if type(given) is dict:  # short traces come by the thousand
        return ""
    if are_paths(given):
        return " + ".join(map(os.fspath, given))
    return os.fspath(given) if is_path(given) else ""


class Source:
    """A file, a list of files that are one run, or a table or arrays in memory.

    `time` names the clock, or gives the stamps. `plan_dt` spaces arrays that have no other clock.
    """

    def __init__(
        self, given: Any, time: Any, clocking: Clocking, plan_dt: float | None = None
    ) -> None:
        self.name, self._clocking, self._place = name_of(given), clocking, ""
        self._kept: tuple[set[str], Collection[str], list[Sheet]] | None = None
        self._log: Log
        if not self.name:
            self._log = Frame(given, time, clocking.dt or plan_dt)
        elif not isinstance(time, str | None):
            raise InputError("for a file, time= is the name of a column")
        elif is_path(given):
            self._log, self._place = _opened(given, time, clocking.dt), self.name
        else:
            from stlguide.io.logs.joined import Joined

            self._log = Joined({name_of(path): _opened(path, time, clocking.dt) for path in given})
        self.columns, self._plan_dt = self._log.columns, plan_dt

    def keep(self, names: tuple[str, ...], texts: Collection[str]) -> None:
        """Read in one pass what several tasks will ask for."""
        self._kept = set(names), texts, self._log.read(names, texts)

    def words(self, name: str) -> list[str]:
        """What a signal holds, if it is read as text."""
        sheets = self._log.read((name,), (name,))
        return [word for sheet in sheets for word in sheet.labels.get(name, {}).values()]

    def read(self, names: tuple[str, ...], texts: Collection[str], timing: Timing) -> Trace:
        """The signals called `names`, of which `texts` are read as text."""
        if not self._place:
            return self._read(names, texts, timing)
        with located(self._place):
            return self._read(names, texts, timing)

    def _read(self, names: tuple[str, ...], texts: Collection[str], timing: Timing) -> Trace:
        sheet, *others = sheets = self._sheets(names, texts)
        clocking = self._clocking
        if self._plan_dt and not clocking.scale and _is_on_grid(sheet, self._plan_dt):
            timing = Timing(anchored=timing.anchored)  # its unit is the problem's
        if others or sheet.tick or sheet.has_empty_cells():
            from stlguide.io.logs.rates import aligned

            trace, longest = aligned(sheets, self._log.moments, clocking, timing)
            line, source = with_holes(trace.timeline, longest)
            elapsed = line.times - line.times[0]
        else:
            if sheet.rows is None and sheet.stamps.size <= _MOST_REMEMBERED and not sheet.sparse:
                stamps = sheet.stamps.tobytes(), sheet.stamps.dtype, sheet.clock
                line, source, elapsed = _remembered(*stamps, clocking, timing)
            else:
                line, source, elapsed = _timeline(sheet, clocking, timing)
            own = sheet.rows, sheet.stamps, sheet.clock, sheet.labels, (sheet.place,)
            trace = Trace(line, dict(sheet.signals), *own)
        if source is not None:
            trace = _with_blanks(trace, line, source)
        signals = {TIME: elapsed}
        for name in names:
            if name in trace.signals:
                signals[name] = trace.signals[name]
            elif name != TIME:  # the clock's own heading
                signals[name] = trace.as_logged(name)
        return Trace(line, signals, *trace[2:])

    def _sheets(self, names: tuple[str, ...], texts: Collection[str]) -> list[Sheet]:
        if self._kept:
            kept, kept_texts, sheets = self._kept
            same = all(name in kept and (name in texts) == (name in kept_texts) for name in names)
            if same and (own := [sheet.only(names) for sheet in sheets if _matters(sheet, names)]):
                return own
        return self._log.read(names, texts)


def _matters(sheet: Sheet, names: tuple[str, ...]) -> bool:
    """Whether reading just `names` would give that sheet too. A topic is only read for its own."""
    return not (sheet.tick and sheet.signals) or any(name in sheet.signals for name in names)


def _opened(path: str | PathLike[str], time: str | None, dt: float | None) -> Log:
    with located(os.fspath(path)):
        if kind := _recording(path):
            try:
                module = import_module(f"stlguide.io.logs.recordings.{kind[0]}")
            except ModuleNotFoundError as error:
                raise InputError(
                    f"reading it needs {error.name}: pip install 'stlguide[{kind[0]}]'"
                ) from None
            if dt is not None:
                raise InputError("a recording has its own stamps, so it takes no dt")
            return getattr(module, kind[1])(path, time)
        from stlguide.io.logs.tables import TableLog

        return TableLog(path, time, dt)


def _recording(path: str | PathLike[str]) -> tuple[str, str] | None:
    if os.path.isdir(path):
        if not os.path.isfile(os.path.join(path, "metadata.yaml")):
            raise InputError(
                "this folder has no metadata.yaml, so it is no ROS 2 bag; name its files"
            )
        return "ros", "Bag2"
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        head = file.read(16)
    return next((kind for magic, kind in _RECORDINGS.items() if head.startswith(magic)), None)


def _is_on_grid(sheet: Sheet, dt: float) -> bool:
    stamps = sheet.stamps
    plain = stamps.dtype.kind in "if" and not (sheet.tick or seconds_in_unit(sheet.clock))
    return bool(plain and len(stamps) > 1 and stamps[1] - stamps[0] == dt)


def _timeline(
    sheet: Sheet, clocking: Clocking, timing: Timing
) -> tuple[Timeline, np.ndarray | None, np.ndarray]:
    """The timeline, each of its samples' row if there are holes, and the time since its start."""
    recorded = Timeline(read_clock(sheet, clocking, timing).times, recorded=True)
    line, source = with_holes(recorded, clocking.max_gap)
    return line, source, line.times - line.times[0] if line.times[0] else line.times


@lru_cache(maxsize=16)  # short traces come by the thousand with the same stamps
def _remembered(
    stamps: bytes, dtype: np.dtype, clock: str, clocking: Clocking, timing: Timing
) -> tuple[Timeline, np.ndarray | None, np.ndarray]:
    line, source, elapsed = _timeline(Sheet(np.frombuffer(stamps, dtype), clock), clocking, timing)
    elapsed.flags.writeable = False
    return line, source, elapsed


def _with_blanks(trace: Trace, line: Timeline, source: np.ndarray) -> Trace:
    return trace._replace(
        signals={name: spread(values, line, source) for name, values in trace.signals.items()},
        rows=source if trace.rows is None else trace.rows[source],
        stamps=None if trace.stamps is None else trace.stamps[source],
        sheets=None if trace.sheets is None else trace.sheets[source],
        assumed={name: int(source.searchsorted(n)) for name, n in trace.assumed.items()},
    )
