"""CSV, TSV and Parquet files, read by Arrow in batches so that only the wanted columns are kept."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stlguide.io.logs.cells import DECIMAL_COMMA, Cells, flags
from stlguide.io.logs.columns import Columns
from stlguide.runtime.errors import InputError

_HEAD_BYTES, _HEAD_ROWS = 1 << 20, 100  # the header must lie within both
_SEPARATORS = ",;\t| "

Batches = Iterator[tuple[list[pa.Array], np.ndarray]]  # the wanted columns, and their row numbers


class TraceFile:
    """Rows are numbered as in a spreadsheet, so the one after the header is usually row 2."""

    def __init__(self, path: str | PathLike[str], time: str | None = None) -> None:
        self.path = path
        # A pipe can be read only once. For a missing file this raises the usual OSError.
        self._source = path if Path(path).is_file() else pa.py_buffer(Path(path).read_bytes())
        with pa.input_stream(self._source) as stream:  # also undoes .gz and .bz2
            head = stream.read(_HEAD_BYTES)
        self._parquet: Any = None
        self._cells = Cells()
        if head.startswith(b"PAR1"):
            self._open_parquet()
        else:
            self._find_header(head, time)

    def read(self, time: int, places: Sequence[int]) -> tuple[list[np.ndarray], np.ndarray]:
        """The time column, then those at `places`; and each sample's row."""
        wanted = [time, *places]
        headings = [self.columns.headings[place] for place in wanted]
        # These grow in place, so that no column is ever held twice.
        buffers, kinds = [bytearray() for _ in range(len(wanted) + 1)], None
        try:
            for columns, rows in (self._parquet_rows if self._parquet else self._text_rows)(wanted):
                arrays = [
                    self._cells.stamps(columns[0], headings[0], rows),
                    *map(self._cells.numbers, columns[1:], headings[1:], repeat(rows)),
                    rows,
                ]
                kinds = kinds or [array.dtype for array in arrays]
                if arrays[0].dtype != kinds[0]:
                    raise InputError(f"row {rows[0]}: time is no longer written as it was above")
                for buffer, array in zip(buffers, arrays, strict=True):
                    buffer += array.tobytes()
        except pa.ArrowException as error:
            raise InputError(f"cannot be read: {str(error)[:200]}") from None
        if not kinds:
            raise InputError("there are no samples below the header")
        self._cells.check_marks()
        *arrays, rows = map(np.frombuffer, buffers, kinds)
        return arrays, rows

    def _open_parquet(self) -> None:
        from pyarrow.parquet import ParquetFile

        try:
            self._parquet = ParquetFile(pa.input_stream(self._source))
        except pa.ArrowException as error:
            raise InputError(f"not a whole Parquet file: {error}") from None
        self._fields = _flattened(self._parquet.schema_arrow)
        self.columns = Columns(self._fields)

    def _parquet_rows(self, wanted: Sequence[int]) -> Batches:
        names, start = [self._fields[place] for place in wanted], 1
        for batch in self._parquet.iter_batches(columns=sorted(set(names))):
            table = pa.Table.from_batches([batch])
            while any(pa.types.is_struct(kind) for kind in table.schema.types):
                table = table.flatten()
            rows = np.arange(start, start + len(batch), dtype=np.int32)
            yield [table[name].chunk(0) for name in names], rows
            start += len(batch)

    def _find_header(self, head: bytes, time: str | None) -> None:
        """The header is the last row before the data that has a time column."""
        lines = head.splitlines(keepends=True)[:_HEAD_ROWS]
        try:
            text = b"".join(lines[: -1 if len(head) == _HEAD_BYTES else None]).decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise InputError("neither UTF-8 text nor Parquet; save it as CSV in UTF-8")
        if not text.strip():
            raise InputError("the file is empty")
        tables = {mark: _split(text, mark) for mark in _SEPARATORS}
        found = [
            (mark != " ", *_header_in(table, time), mark) for mark, table in tables.items() if table
        ]
        *_, row, self._separator = max(found, key=lambda f: (f[1], f[0], f[2]), default=(0, ","))
        table = tables[self._separator] or [([], 0)]
        (headings, self._header_lines), self._header_row = table[row], row + 1
        self.columns = Columns([h.lstrip("#% ") for h in headings[:1]] + headings[1:])
        commas = (
            f"{cell!r} (row {number})"
            for number, (cells, _) in enumerate(table[row + 1 :], row + 2)
            for cell in cells
            if self._separator == ";" and re.match(DECIMAL_COMMA, cell)
        )
        self._cells = Cells(self._separator == ";", next(commas, ""))

    def _text_rows(self, wanted: Sequence[int]) -> Batches:
        names = [str(place) for place in range(len(self.columns))]
        skipped: list[int] = []
        faults: list[str] = []
        shift = self._header_row - self._header_lines

        def on_ragged(row: Any) -> str:
            if row.text.lstrip().startswith("#") or not row.text.strip(_SEPARATORS + '"\x1a'):
                skipped.append(row.number + shift)
                return "skip"
            counts = f"{row.actual_columns} cell(s), but the header has {row.expected_columns}"
            faults.append(f"row {row.number + shift}: there are {counts}: {row.text[:60]!r}")
            return "error"

        start = self._header_row + 1
        try:
            for batch in pyarrow.csv.open_csv(
                pa.input_stream(self._source),
                pyarrow.csv.ReadOptions(
                    use_threads=False, skip_rows=self._header_lines, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=["", " "],
                    strings_can_be_null=True,
                ),
            ):
                rows = np.arange(start, start + len(batch) + len(skipped), dtype=np.int32)
                rows = rows[~np.isin(rows, skipped)][: len(batch)] if skipped else rows
                start = int(rows[-1]) + 1 if len(rows) else start
                skipped[:] = [row for row in skipped if row >= start]
                columns = batch.columns
                self._check_quotes(columns, rows)
                if columns[wanted[0]].null_count:  # some rows may be blank
                    filled = columns[0].is_valid()
                    for column in columns[1:]:
                        filled = pc.or_(filled, column.is_valid())
                    columns, rows = batch.filter(filled).columns, rows[flags(filled)]
                if len(rows):
                    yield [columns[place] for place in wanted], rows
        except pa.ArrowInvalid as error:
            if faults:
                raise InputError(faults[0]) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _check_quotes(self, columns: list[pa.Array], rows: np.ndarray) -> None:
        """A stray quote in a column of notes would hide the rows below it inside one cell."""
        mark = re.escape(self._separator)
        whole_row = rf"[\r\n]([^\r\n{mark}]*{mark}){{{min(len(columns) - 1, 1000)}}}"
        for column in columns:
            text = column.buffers()[2].to_pybytes()
            if b"\n" in text or b"\r" in text:
                hiding = pc.indices_nonzero(pc.match_substring_regex(column, whole_row))
                if len(hiding):
                    raise InputError(f"row {rows[hiding[0].as_py()]}: a quote is never closed")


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


def _split(text: str, separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the number of lines up to its end."""
    reader = csv.reader(re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", text), delimiter=separator)
    try:
        return [(cells, reader.line_num) for cells in islice(reader, _HEAD_ROWS)]
    except csv.Error:
        return []


def _header_in(table: list[tuple[list[str], int]], time: str | None) -> tuple[bool, int, int]:
    """Whether a row has a time column, and that row's width and place; else the first widest's."""
    widths = [len(cells) for cells, _ in table]
    filled = [width for width in widths if width]
    usual = max(set(filled), key=lambda width: (filled.count(width), width), default=0)
    best = None
    for row, (cells, _) in enumerate(table):
        if Columns(cells).times if time is None else time in Columns(cells):
            best = row if best is None or widths[row] >= min(widths[best], usual) else best
        elif best is not None and widths[best] >= usual and re.match(r"\s*-?\d", "".join(cells)):
            break
    row = widths.index(usual) if best is None else best
    return best is not None, widths[row], row
