"""Parquet files, with the indexes and periods that pandas keeps in their metadata."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from stlguide.io.logs.cells import Cells
from stlguide.io.logs.columns import CLOCKS, Columns
from stlguide.runtime.errors import InputError

_PERIODS = {"Y-DEC": "Y", "A-DEC": "Y", "min": "m", "T": "m", "H": "h", "S": "s", "L": "ms"}
_PERIODS |= {unit: unit for unit in ("M", "D", "h", "s", "ms", "us", "ns")}


class Parquet:
    def __init__(self, source: Any) -> None:
        try:
            self._file = ParquetFile(pa.input_stream(source))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"not a whole Parquet file: {error}") from None
        schema = self._file.schema_arrow
        pandas = schema.pandas_metadata or {}
        indexes = pandas.get("index_columns", ())
        self._kinds = {c.get("field_name"): c.get("numpy_type") for c in pandas.get("columns", ())}
        # An evenly spaced index is stored as its start and step alone.
        self._ranges = {
            str(index["name"]): index
            for index in indexes
            if isinstance(index, dict) and index["name"] not in (None, *schema.names)
            if len(range(index["start"], index["stop"], index["step"]))
            == self._file.metadata.num_rows
        }
        self._fields = [*_flattened(schema), *self._ranges]
        timed = [f.name for f in schema if pa.types.is_temporal(f.type) or self._period(f.name)]
        rivals = () if set(timed) & set(CLOCKS) else indexes
        dated = [self._fields.index(name) for name in timed if name in rivals]
        headings = [re.sub(r"^__index_level_0__$", "index", name) for name in self._fields]
        self.columns = Columns(headings, dated[0] if len(dated) == 1 else None)

    def cells(self) -> Cells:
        return Cells()

    def batches(self, places: Sequence[int]) -> Iterator[tuple[list[pa.Array], np.ndarray]]:
        """The columns at `places`, and their row numbers."""
        names, start = [self._fields[place] for place in places], 0
        for batch in self._file.iter_batches(columns=sorted(set(names) - set(self._ranges))):
            table = pa.Table.from_batches([batch])
            while any(pa.types.is_struct(kind) for kind in table.schema.types):
                table = table.flatten()
            rows = np.arange(start, start := start + len(batch))
            yield [self._column(table, name, rows) for name in names], rows.astype(np.int32) + 1

    def _column(self, table: pa.Table, name: str, rows: np.ndarray) -> pa.Array:
        if index := self._ranges.get(name):
            return pa.array(index["start"] + index["step"] * rows)
        column = table[name].chunk(0)
        if period := self._period(name):
            if period not in _PERIODS:
                raise InputError(f"{name!r} holds periods of {period}; save them as time stamps")
            column = getattr(column, "storage", column)
            starts = column.fill_null(np.iinfo(np.int64).min).to_numpy()  # which is NaT
            return pa.array(starts.view(f"M8[{_PERIODS[period]}]").astype("M8[ns]"))
        return column

    def _period(self, name: str) -> str:
        """The unit that a column of periods counts since 1970."""
        found = re.fullmatch(r"period\[\d*(.+)\]", str(self._kinds.get(name)))
        return found[1] if found else ""


def _flattened(fields: Any, prefix: str = "") -> list[str]:
    """Column names, with `pose.x` for the field x of a struct."""
    return [
        name
        for field in fields
        for name in (
            _flattened(field.type, f"{prefix}{field.name}.")
            if pa.types.is_struct(field.type)
            else [prefix + field.name]
        )
    ]
