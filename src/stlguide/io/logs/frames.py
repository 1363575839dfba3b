"""Traces in memory: dictionaries of arrays, and pandas, Polars or Arrow tables."""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from importlib.util import find_spec
from numbers import Real
from typing import Any

import numpy as np

from stlguide.io.logs.columns import CLOCKS, Columns
from stlguide.io.logs.log import Log, Sheet
from stlguide.runtime.entries import described
from stlguide.runtime.errors import InputError

# Short traces come by the thousand with the same names.
_columns_called = lru_cache(maxsize=16)(Columns)


class Frame(Log):
    """`time` is the name of the time column, or the stamps. `dt` spaces samples that have none.

    A data frame's cells may be empty, as a file's may. Arrays have no cells, and may be batches.
    """

    columns: Columns

    def __init__(self, given: Any, time: Any = None, dt: float | None = None) -> None:
        self._time, self._dt = time, dt
        plain = type(given) is dict and given
        self._sparse = not (plain or isinstance(given, Mapping | np.ndarray))
        table, index = (given.items(), None) if plain else _named_columns(given)
        self._arrays = [values for _, values in table]
        self.columns = _columns_called(tuple([str(key) for key, _ in table]), index)

    def read(self, names: tuple[str, ...], texts: Collection[str]) -> list[Sheet]:
        columns, time = self.columns, None
        if self._time is None and self._dt is None and not (columns.times or columns.lesser_times):
            raise InputError("no column is called t or time; pass time= or dt=")
        if isinstance(self._time, str | None):
            time = columns.clock(self._time, optional=self._dt is not None)
        signals, labels = {}, {}
        for name, place in columns.locate(names, time).items():
            signals[name], words = self._values(place, name in texts)
            if name in texts:
                labels[name] = words
        clock = "" if time is None else columns.headings[time]
        if time is None and self._time is None and self._dt:
            shape = np.shape(next(iter(signals.values()), self._arrays[0]))
            stamps = _stamps(np.arange(shape[-1] if shape else 0) * self._dt, "time")
        else:
            given = self._time if time is None else self._arrays[time]
            days = [self._arrays[place] for place in columns.dates if time not in (None, place)]
            stamps = _stamps(given, clock or "time", days)
        _check_shapes(signals, len(stamps))
        width = len(columns) - (time is not None)
        return [Sheet(stamps, clock, signals, labels, sparse=self._sparse, width=width)]

    def _values(self, place: int, text: bool) -> tuple[np.ndarray, dict[float, str]]:
        column, heading = self._arrays[place], self.columns.headings[place]
        words: dict[float, str] = {}
        if type(column) is np.ndarray and column.dtype == float and column.ndim and not text:
            values = column
        else:
            values, words = _converted(column, heading, text, self._sparse)
        if not values.shape[-1]:  # which the stamps will not match
            return values, words
        if not values.size:
            raise InputError(f"{heading!r} has shape {values.shape}: the batch is empty")
        if not self._sparse and math.isnan(values.item(values.argmin())):  # it stops at a NaN
            *trace, sample = map(int, np.unravel_index(np.isnan(values).argmax(), values.shape))
            which = f"trace {', '.join(map(str, trace))}, " if trace else ""
            raise InputError(f"{which}sample {sample}: {heading!r} is NaN")
        return values, words


def _named_columns(given: Any) -> tuple[list[tuple[Any, Any]], int | None]:
    """Also the place of an index of dates, durations or periods."""
    dated = []
    if hasattr(given, "collect_schema") and hasattr(given, "collect"):  # a lazy frame of Polars
        given = given.collect()
    if getattr(getattr(given, "schema", None), "pandas_metadata", None) and find_spec("pandas"):
        given = given.to_pandas()  # an Arrow table, whose index and periods are in its metadata
    if isinstance(given, Mapping):
        table = list(given.items())
    elif hasattr(given, "index") and hasattr(given, "iloc") and hasattr(given, "columns"):
        table = list(given.items())
        settled = any(name in CLOCKS and _is_timed(column) for name, column in table)
        for level in map(given.index.get_level_values, range(given.index.nlevels)):
            if _is_timed(level) and not settled:
                dated.append(len(table))
                table.append(("index" if level.name in (None, *given) else level.name, level))
            elif level.name not in (None, *given):
                table.append((level.name, level))
    else:
        keys = given.dtype.names if isinstance(given, np.ndarray) else getattr(given, "columns", ())
        table = [(key, given[key]) for key in getattr(given, "column_names", keys) or ()]
    if not table:
        kinds = "a file name, a data frame, or a dictionary of arrays by name"
        raise InputError(f"a trace is {kinds}, not {described(given)}")
    return table, dated[0] if len(dated) == 1 else None


def _is_timed(column: Any) -> bool:
    return column.dtype.kind in "mM" or str(column.dtype).startswith("period")


def _plain(column: Any, heading: str) -> np.ndarray | None:
    """The column in NumPy, if it is all plain numbers."""
    try:
        values = np.asarray(column)
    except ValueError as error:
        raise InputError(f"{heading!r} is not an array of numbers: {error}") from None
    if values.dtype == object and all(isinstance(value, Real) for value in values.flat):
        return values.astype(float)
    if values.dtype.kind not in "biuf":
        return None
    return column.astype(float).filled(np.nan) if np.ma.is_masked(column) else values


def _converted(
    column: Any, heading: str, text: bool, sparse: bool
) -> tuple[np.ndarray, dict[float, str]]:
    if not text and (values := _plain(column, heading)) is not None and values.ndim:
        return values.astype(float, copy=False), {}
    if not (shape := np.shape(column)):
        raise InputError(f"{heading!r} is a single value; a fixed one belongs in definitions")
    if not math.prod(shape):
        return np.empty(shape), {}
    from stlguide.io.logs.cells import Cells

    cells, samples = Cells(noun="sample"), np.arange(math.prod(shape)) % shape[-1]
    column = _in_arrow(column, heading)
    try:
        values = cells.values(column, heading, samples, text)
    except InputError as error:
        if text or sparse:
            raise
        raise InputError(f"{heading!r} is not an array of numbers: {error}") from None
    cells.finish(samples, samples)
    return values.reshape(shape), cells.labels.get(heading, {})


def _stamps(given: Any, heading: str, days: Iterable[Any] = ()) -> np.ndarray:
    stamps = given if type(given) is np.ndarray and given.dtype == float else _plain(given, heading)
    if stamps is None and math.prod(shape := np.shape(given)) and shape:
        from stlguide.io.logs.cells import Cells

        cells, samples = Cells(noun="sample"), np.arange(math.prod(shape)) % shape[-1]
        dates = [_in_arrow(each, "date") for each in days if np.shape(each) == shape]
        stamps = cells.stamps(_in_arrow(given, heading), heading, samples, *dates)
        stamps = cells.finish(stamps, samples).reshape(shape)
    if stamps is None or not stamps.ndim or not stamps.size or stamps.dtype == bool:
        raise InputError(f"time must be a list of one or more stamps, not {described(given)}")
    if stamps.ndim > 1:
        each = stamps.reshape(-1, stamps.shape[-1])
        if (each != each[0]).any():
            raise InputError("the traces of a batch share their time stamps; check these singly")
        stamps = each[0]
    return stamps


def _in_arrow(column: Any, heading: str) -> Any:
    """Text, dates, durations and columns with gaps are converted as those of a file are."""
    import pyarrow as pa

    if str(getattr(column, "dtype", "")).startswith("period"):
        column = column.array.to_timestamp()
    elif hasattr(next(iter(column)), "to_timestamp"):  # periods one by one, of which NaT is none
        column = [getattr(period, "start_time", None) for period in column]
    if hasattr(column, "to_arrow"):  # Polars
        column = column.to_arrow()
    elif isinstance(column, list | tuple | np.ndarray):
        column = np.ravel(column if isinstance(column, np.ndarray) else np.array(column, object))
        if column.dtype.kind in "mM":
            column = column.astype(f"{column.dtype.kind}8[ns]")
    try:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            column = pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{heading!r} is not an array of numbers or of text: {error}") from None
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _check_shapes(signals: dict[str, np.ndarray], size: int) -> None:
    for name, values in signals.items():
        if values.shape[-1] != size:
            raise InputError(
                f"{name!r} has shape {values.shape}, but there are {size} time stamps; "
                "time goes on the last axis"
            )
    if len(shapes := {values.shape for values in signals.values()}) > 1:
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise InputError(f"the signals' batches do not match: {sorted(shapes)}") from None
