"""Tables in any file that `check` can read. A column is read when it is first asked for."""

from functools import lru_cache
from os import PathLike
from pathlib import Path

import numpy as np

from stlguide.runtime.entries import as_path, check_type
from stlguide.runtime.errors import InputError, located
from stlguide.runtime.fingerprint import Files
from stlguide.stl.names import Table


class TableFile(Table):
    def __init__(self, path: Path, files: Files) -> None:
        from stlguide.io.logs.tables import TableLog

        with located(str(path)):
            files.note(path)
            TableLog(path)
        self._shown, self._path, self._checksum = str(path), path.absolute(), files.checksums[-1]

    def __getitem__(self, heading: str) -> np.ndarray:
        """Dates and times of day become seconds since the first row."""
        check_type("the heading", heading, str)
        with located(self._shown):
            return _column(self._path, self._checksum, heading)


@lru_cache(maxsize=64)  # the cases of a sweep share one copy
def _column(path: Path, checksum: str, heading: str) -> np.ndarray:
    from stlguide.io.logs.tables import TableLog

    (now := Files()).note(path)
    if now.checksums != [checksum]:
        raise InputError("the file has changed since it was opened; load it again")
    (sheet,) = TableLog(path, heading).read((), ())  # the header is the row with this heading
    cells, dated = sheet.stamps, sheet.stamps.dtype.kind in "mM"
    values = (cells - cells[0]) / np.timedelta64(1, "s") if dated else cells.astype(float)
    if not (finite := np.isfinite(values)).all():
        row = sheet.where(int(finite.argmin()))
        raise InputError(f"{row}: the cell in column {heading!r} is not a finite number")
    values.flags.writeable = False
    return values


def read_table(path: str | PathLike[str]) -> TableFile:
    """A CSV, TSV or Parquet file. `table["price"]` is a column, as an array."""
    return TableFile(as_path("path", path), Files())
