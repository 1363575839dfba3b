"""A trace from a file, a data frame or arrays: checked time stamps, and the signals by name."""

import math
from collections.abc import Mapping
from functools import lru_cache
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from stlguide.expr.tree import TIME
from stlguide.io.logs.clocks import in_task_units
from stlguide.io.logs.columns import Columns
from stlguide.runtime.entries import as_number, described
from stlguide.runtime.errors import InputError, located
from stlguide.stl.timeline import Timeline

_MOST_REMEMBERED = 10_000  # time stamps


class Trace(NamedTuple):
    timeline: Timeline
    signals: dict[str, np.ndarray]  # time on the last axis; `t` counts from the first sample
    rows: np.ndarray | None = None  # of each sample, if it came from a file

    def place(self, sample: int) -> str:
        return _place(sample, self.rows)


class Source:
    """Where a trace comes from. Its `columns` are known before any is read.

    `time` is the name of the time column, or the stamps. `dt` spaces samples that have no stamps.
    """

    def __init__(self, given: Any, time: Any = None, dt: float | None = None) -> None:
        self._time, self._dt, self._file = time, dt, None
        if isinstance(given, str | PathLike):
            from stlguide.io.logs.trace_file import TraceFile

            if not isinstance(time, str | None):
                raise InputError("for a file, time= is the name of a column")
            with located(str(given)):
                self._file = TraceFile(given, time)
            self.columns = self._file.columns
        else:
            self._table = _as_table(given)
            self.columns = _columns_called(tuple([str(key) for key, _ in self._table]))

    def read(self, names: tuple[str, ...], time_scale: float | None = None) -> Trace:
        """The signals called `names`. Time is multiplied by `time_scale`."""
        if self._file:
            with located(str(self._file.path)):
                return self._read(names, time_scale)
        return self._read(names, time_scale)

    def _read(self, names: tuple[str, ...], time_scale: float | None) -> Trace:
        columns, time, rows = self.columns, None, None
        if isinstance(self._time, str):
            time = columns.find(self._time)
        elif self._file or (self._time is None and columns.times):
            time = columns.find_time()
        elif self._time is None and self._dt is None:
            raise InputError("no column is called t or time; pass time= or dt=")
        places, wanted = _locate(columns, names, time)
        if self._file and time is not None:
            (stamps, *arrays), rows = self._file.read(time, wanted)
        else:
            arrays = [_as_numbers(self._table[p][1], columns.headings[p]) for p in wanted]
            stamps = self._stamps(time, arrays)

        heading = "" if time is None else columns.headings[time]
        if rows is None and stamps.size <= _MOST_REMEMBERED:
            timeline, elapsed = _remembered(stamps.tobytes(), stamps.dtype, heading, time_scale)
        else:
            timeline, elapsed = _timeline(stamps, heading, time_scale, rows)
        read = dict(zip(wanted, arrays, strict=True))
        for place, values in read.items():
            _check_values(values, columns.headings[place], timeline.size, rows)
        if len(shapes := {values.shape for values in arrays}) > 1:
            try:
                np.broadcast_shapes(*shapes)
            except ValueError:
                raise InputError(f"the signals' batches do not match: {sorted(shapes)}") from None
        signals = {TIME: elapsed} | {name: read.get(place, elapsed) for name, place in places}
        return Trace(timeline, signals, rows)

    def _stamps(self, time: int | None, arrays: list[np.ndarray]) -> np.ndarray:
        if time is None and self._time is None:
            with located("dt"):
                if not (dt := as_number(self._dt)) > 0:
                    raise InputError(f"must be positive, not {dt:g}")
            return np.arange(np.shape((arrays or [self._table[0][1]])[0])[-1]) * dt
        given = self._time if time is None else self._table[time][1]
        zoned = getattr(getattr(given, "dtype", None), "tz", None)  # pandas would give objects
        stamps = np.asarray(given, "datetime64[ns]" if zoned else None)
        if stamps.dtype.kind in "OUS" and stamps.ndim == 1 and stamps.size:
            import pyarrow as pa

            from stlguide.io.logs.cells import Cells

            cells, texts = Cells(), pa.array(list(map(str, stamps)))
            stamps = cells.stamps(texts, "time", np.arange(len(stamps)))
            cells.check_marks()
        if stamps.ndim > 1 and stamps.size:
            each = stamps.reshape(-1, stamps.shape[-1])
            if (each != each[0]).any():
                raise InputError(
                    "the traces of a batch share their time stamps; check these singly"
                )
            stamps = each[0]
        if stamps.ndim != 1 or not stamps.size or stamps.dtype.kind not in "iufmM":
            raise InputError(f"time must be a list of one or more stamps, not {described(given)}")
        return stamps


def _as_table(given: Any) -> list[tuple[Any, Any]]:
    """The named columns of a mapping, a structured array, or a pandas, Polars or Arrow table."""
    if isinstance(given, Mapping):
        table = list(given.items())
    elif hasattr(given, "index") and hasattr(given, "iloc") and hasattr(given, "columns"):
        table = list(given.items())
        dated = given.index.dtype.kind in "mM" and not Columns(map(str, given.columns)).times
        if dated or (given.index.name is not None and given.index.name not in given.columns):
            table.append((TIME if dated else given.index.name, given.index))
    else:
        keys = given.dtype.names if isinstance(given, np.ndarray) else getattr(given, "columns", ())
        table = [(key, given[key]) for key in getattr(given, "column_names", keys) or ()]
    if not table:
        kinds = "a file name, a data frame, or a dictionary of arrays by name"
        raise InputError(f"a trace is {kinds}, not {described(given)}")
    return table


def _as_numbers(column: Any, heading: str) -> np.ndarray:
    if type(column) is np.ndarray and column.dtype == float and column.ndim:
        return column
    try:
        if np.iscomplexobj(column):
            raise TypeError("complex values")
        values = np.asarray(column, float)
        if hasattr(column, "filled"):  # a masked array
            values = column.astype(float).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{heading!r} is not an array of numbers: {error}") from None
    if not values.ndim:
        raise InputError(f"{heading!r} is a single number; a fixed one belongs in definitions")
    return values


def _timeline(
    stamps: np.ndarray, heading: str, scale: float | None, rows: np.ndarray | None = None
) -> tuple[Timeline, np.ndarray]:
    """The timeline, and the time since its start."""
    stamps = in_task_units(stamps, heading, scale)
    _check_stamps(stamps, rows)
    timeline = Timeline(stamps, recorded=True)
    return timeline, timeline.times - timeline.times[0] if timeline.times[0] else timeline.times


# Short traces come by the thousand with the same names and stamps, so these three are cached.
_columns_called = lru_cache(maxsize=16)(Columns)


@lru_cache(maxsize=16)
def _remembered(
    stamps: bytes, dtype: np.dtype, heading: str, scale: float | None
) -> tuple[Timeline, np.ndarray]:
    timeline, elapsed = _timeline(np.frombuffer(stamps, dtype), heading, scale)
    elapsed.flags.writeable = False
    return timeline, elapsed


@lru_cache(maxsize=64)
def _locate(
    columns: Columns, names: tuple[str, ...], time: int | None
) -> tuple[list[tuple[str, int]], list[int]]:
    """The column of each name, and the columns to read besides that of time."""
    # `t` is time, unless another column was chosen as time and one is called exactly that.
    own_t = time is not None and TIME in columns.headings
    places = [(name, columns.find(name)) for name in names if name != TIME or own_t]
    seen: dict[int, str] = {}
    for name, place in places:
        if (other := seen.setdefault(place, name)) != name and other.lower() == name.lower():
            heading = columns.headings[place]
            raise InputError(f"{other!r} and {name!r} would both mean the column {heading!r}")
    return places, [place for place in seen if place != time]


def _place(sample: int, rows: np.ndarray | None) -> str:
    return f"sample {sample}" if rows is None else f"row {rows[sample]}"


def _check_stamps(stamps: np.ndarray, rows: np.ndarray | None) -> None:
    rising = stamps[1:] > stamps[:-1]
    if rising.all() and np.isfinite(float(stamps[-1]) - float(stamps[0])):
        return
    if rising.all() or not np.isfinite(stamps).all():
        raise InputError(f"{_place(int(np.isfinite(stamps).argmin()), rows)}: time is not finite")
    sample = int(rising.argmin()) + 1
    back = stamps[sample - 1] - stamps[sample]
    fault = f"runs backwards, by {back:g}" if back else "repeats that of the sample before"
    raise InputError(f"{_place(sample, rows)}: time {fault}")


def _check_values(values: np.ndarray, heading: str, size: int, rows: np.ndarray | None) -> None:
    if values.shape[-1] != size:
        raise InputError(
            f"{heading!r} has shape {values.shape}, but there are {size} time stamps; "
            "time goes on the last axis"
        )
    if values.size and math.isnan(values.item(values.argmin())):  # it stops at a NaN
        *trace, sample = map(int, np.unravel_index(np.isnan(values).argmax(), values.shape))
        which = f"trace {', '.join(map(str, trace))}, " if trace else ""
        raise InputError(f"{which}{_place(sample, rows)}: {heading!r} is NaN")
