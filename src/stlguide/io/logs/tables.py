"""Tables in files: text or Parquet."""

from collections.abc import Collection, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stlguide.io.logs.delimited import HEAD_BYTES, Delimited
from stlguide.io.logs.log import Log, Sheet
from stlguide.runtime.errors import InputError


class TableLog(Log):
    """`time` names the time column. If there is none, `dt` spaces the rows."""

    def __init__(
        self, path: str | PathLike[str], time: str | None = None, dt: float | None = None
    ) -> None:
        source = path if Path(path).is_file() else _drained(path)
        with pa.input_stream(source) as stream:  # also undoes .gz and .bz2
            head = stream.read(HEAD_BYTES)
        self._table: Any
        if head.startswith(b"PAR1"):
            from stlguide.io.logs.parquet import Parquet

            self._table = Parquet(source)
        else:
            self._table = Delimited(source, head, time)
        self.columns, self._time, self._dt = self._table.columns, time, dt

    def read(self, names: tuple[str, ...], texts: Collection[str]) -> list[Sheet]:
        columns, cells = self._table.columns, self._table.cells()
        time = columns.clock(self._time, optional=self._dt is not None)
        places = columns.locate(names, time)
        clock = "" if time is None else columns.headings[time]
        clocks = [] if time is None else list(dict.fromkeys([time, *columns.dates]))

        def convert(batch: list[pa.Array], rows: np.ndarray) -> list[np.ndarray]:
            own, batch = batch[: len(clocks)], batch[len(clocks) :]
            return [cells.stamps(own[0], clock, rows, *own[1:]) if own else rows] + [
                cells.values(column, columns.headings[place], rows, name in texts)
                for column, (name, place) in zip(batch, places.items(), strict=True)
            ]

        stamps, *arrays, rows = self._gathered([*clocks, *places.values()], convert)
        stamps = cells.finish(stamps, rows)
        if time is None and self._dt:
            stamps = np.arange(len(rows)) * self._dt
        labels = {
            n: cells.labels.get(columns.headings[p], {}) for n, p in places.items() if n in texts
        }
        signals = dict(zip(places, arrays, strict=True))
        width = len(columns) - (time is not None)
        return [Sheet(stamps, clock, signals, labels, rows, "row {}", sparse=True, width=width)]

    def _gathered(self, places: Sequence[int], convert: Any) -> list[np.ndarray]:
        """Each converted column whole, and last the rows."""
        buffers: list[bytearray] = []  # these grow in place, so that no column is held twice
        kinds: list[np.dtype] = []
        try:
            with closing(self._table.batches(places)) as batches:
                for batch, rows in batches:
                    arrays = [*convert(batch, rows), rows]
                    kinds = kinds or [array.dtype for array in arrays]
                    buffers = buffers or [bytearray() for _ in arrays]
                    if arrays[0].dtype != kinds[0]:
                        raise InputError(f"row {rows[0]}: time is not written as it was above")
                    for buffer, array in zip(buffers, arrays, strict=True):
                        buffer += array.tobytes()
        except pa.ArrowException as error:
            raise InputError(f"cannot be read: {str(error)[:200]}") from None
        if not kinds:
            raise InputError("there are no samples below the header")
        return list(map(np.frombuffer, buffers, kinds))


def _drained(path: str | PathLike[str]) -> pa.Buffer:
    """A pipe can be read only once. For a missing file this raises the usual OSError."""
    kept = pa.BufferOutputStream()  # Arrow's own memory, which its threads free without Python
    with open(path, "rb") as pipe:
        while block := pipe.read(HEAD_BYTES):
            kept.write(block)
    return kept.getvalue()
