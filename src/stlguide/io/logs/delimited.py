"""CSV, TSV and their kin, read by Arrow in batches so that only the wanted columns are kept."""

import csv
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stlguide.io.logs.cells import DECIMAL_COMMA, Cells, flags
from stlguide.io.logs.columns import Columns, seconds_in_unit
from stlguide.runtime.errors import InputError

HEAD_BYTES, _HEAD_ROWS = 1 << 20, 100  # the header must lie within both
_SEPARATORS = ",;\t| "
_NUMBER = re.compile(r"\s*-?\.?\d")
_PADDING = rb"(?m)^[ \t]+|[ \t]+(?=[ \r\n]|$)"  # all but one space between aligned columns


class Delimited:
    """Rows are numbered as in a spreadsheet, so the one after the header is usually row 2."""

    def __init__(self, source: Any, head: bytes, time: str | None) -> None:
        self._source = source
        rows = self._find_header(head, time)
        # Two spaces are padding, unless they make an empty cell in rows that all fit the header.
        ragged = any(len(cells) not in (0, len(self.columns)) for cells in rows)
        padded = (ragged or "" in self.columns.headings) and re.search(_PADDING, head)
        if self._separator == " " and padded:
            self._source = _unpadded(source)
            self._find_header(pa.BufferReader(self._source).read(HEAD_BYTES), time)

    def cells(self) -> Cells:
        return Cells(self._separator == ";", self._comma)

    def _find_header(self, head: bytes, time: str | None) -> list[list[str]]:
        """The header is the last row before the data that has a time column. Gives those below."""
        lines = head.splitlines(keepends=True)[:_HEAD_ROWS]
        try:
            text = b"".join(lines[: -1 if len(head) == HEAD_BYTES else None]).decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise InputError("neither UTF-8 text nor a known kind of log; save it as CSV in UTF-8")
        if not text.strip():
            raise InputError("the file is empty")
        text = re.sub(r"(?m)^[#%]+[ \t]*(?=[^\W\d])", "", text)  # the header may be a comment
        tables = {mark: _split(text, mark) for mark in _SEPARATORS}
        found = [
            (mark != " ", *_header_in(table, time), mark) for mark, table in tables.items() if table
        ]
        *_, row, self._separator = max(found, key=lambda f: (f[1], f[0], f[2]), default=(0, ","))
        table = tables[self._separator] or [([], 0)]
        (headings, self._header_lines), self._header_row = table[row], row + 1
        self.columns = Columns([h.lstrip("#% ") for h in headings[:1]] + headings[1:])
        if len(times := self.columns.times) == 1 and time is None:
            self._take_units(times[0], *(table[row + 1 :] or [([], 0)])[0])
        commas = (
            f"{cell!r} (row {number})"
            for number, (cells, _) in enumerate(table[row + 1 :], row + 2)
            for cell in cells
            if self._separator == ";" and re.match(DECIMAL_COMMA, cell)
        )
        self._comma = next(commas, "")
        return [cells for cells, _ in table[row + 1 :]]

    def _take_units(self, time: int, cells: list[str], lines: int) -> None:
        """A row of units below the header is known by that of time, which joins its heading."""
        headings, unit = list(self.columns), "".join(cells[time : time + 1]).strip("[]() ")
        if seconds_in_unit(f"t ({unit})") and not seconds_in_unit(headings[time]):
            headings[time] += f" ({unit})"
            self.columns, self._header_lines = Columns(headings), lines
            self._header_row += 1

    def batches(self, places: Sequence[int]) -> Iterator[tuple[list[pa.Array], np.ndarray]]:
        """The columns at `places`, and their row numbers."""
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
            with _lent(on_ragged) as lent:
                for batch in pyarrow.csv.open_csv(pa.input_stream(self._source), *self._how(lent)):
                    rows = np.arange(start, start + len(batch) + len(skipped), dtype=np.int32)
                    rows = rows[~np.isin(rows, skipped)][: len(batch)] if skipped else rows
                    start = int(rows[-1]) + 1 if len(rows) else start
                    skipped[:] = [row for row in skipped if row >= start]
                    self._check_quotes(batch.columns, rows)
                    if (data := _data_rows(batch.columns, places)) is not None:
                        batch, rows = batch.filter(data), rows[flags(data)]
                    if len(rows):
                        yield [batch.column(place) for place in places], rows
        except pa.ArrowInvalid as error:
            if faults:
                raise InputError(faults[0]) from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise

    def _how(self, lent: list[Callable]) -> tuple[Any, Any, Any]:
        names = [str(place) for place in range(len(self.columns))]
        return (
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=self._header_lines, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=lent.pop(),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", " "],
                strings_can_be_null=True,
            ),
        )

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


@contextmanager
def _lent(function: Callable) -> Iterator[list[Callable]]:
    """A callback for Arrow, to be popped from the list. Leaving waits until Arrow has let it go.

    One of Arrow's threads may do that late, and if Python is exiting by then the process aborts.
    """
    released, lent = threading.Event(), list[Callable]([partial(function)])
    weakref.finalize(lent[0], released.set)
    try:
        yield lent
    finally:
        lent.clear()
        released.wait(5)


def _data_rows(columns: list[pa.Array], places: Sequence[int]) -> pa.Array | None:
    """The rows that are neither blank nor a comment as wide as a row; None if all are data."""
    first = columns[places[0] if places else 0]  # the time, if there is any
    if not (first.null_count or pc.any(pc.starts_with(first, "#")).as_py()):
        return None
    comments = pc.match_substring_regex(first, "^#([^A-Z#]|$)")  # not a spreadsheet's #N/A
    filled = pc.or_kleene(pc.invert(comments), comments.is_null())
    if first.null_count:
        blank = first.is_null()
        for column in columns:
            blank = pc.and_(blank, column.is_null())
        filled = pc.and_not(filled, blank)
    return filled


def _unpadded(source: Any) -> pa.Buffer:
    unpadded, rest = pa.BufferOutputStream(), b""
    with pa.input_stream(source) as stream:
        while block := stream.read(HEAD_BYTES):
            lines, end, rest = (rest + block).rpartition(b"\n")
            unpadded.write(re.sub(_PADDING, b"", lines + end))
    unpadded.write(re.sub(_PADDING, b"", rest))
    return unpadded.getvalue()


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
    best, clock = None, 0
    for row, (cells, _) in enumerate(table):
        columns, starts = Columns(cells), ["".join(cells), *cells[clock : clock + 1]]
        if clocks := columns.times if time is None else columns.matches(time):
            if best is None or widths[row] >= min(widths[best], usual):
                best, clock = row, clocks[0]
        elif best is not None and widths[best] >= usual and any(map(_NUMBER.match, starts)):
            break
    row = widths.index(usual) if best is None else best
    # Split at its spaces, `Sim Time (s),x` has a time column too, but the rows below have no cells.
    return best is not None and (usual > 1 or widths[row] == 1), widths[row], row
