"""What every reader gives, and what the rest needs to know of the task."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from stlguide.runtime.entries import check_type
from stlguide.runtime.errors import InputError

Labels = dict[str, dict[float, str]]  # for each signal of text, the words of its codes


class Sheet(NamedTuple):
    """Signals on one clock: a table, or one topic of a recording."""

    stamps: np.ndarray  # as logged
    clock: str  # their heading
    signals: Mapping[str, np.ndarray] = {}
    labels: Labels = {}  # noqa: RUF012
    rows: np.ndarray | None = None  # the number of each row or message, if not its index
    place: str = "sample {}"
    tick: float | None = None  # in seconds, where the format fixes it
    sparse: bool = False  # whether NaN is an empty cell, rather than a value that is unknown
    width: int = 0  # of a table, its columns besides time
    file: str = ""  # where several are joined

    def only(self, names: Collection[str]) -> "Sheet":
        signals = {name: self.signals[name] for name in names if name in self.signals}
        labels = {name: self.labels[name] for name in names if name in self.labels}
        return self._replace(signals=signals, labels=labels)

    def has_empty_cells(self) -> bool:
        return self.sparse and any(np.isnan(values.min()) for values in self.signals.values())

    def where(self, index: int) -> str:
        return self.place.format(index if self.rows is None else self.rows[index])


class Log:
    """A source of signals. Its `columns` are known before any is read."""

    columns: Collection[str]

    def read(self, names: tuple[str, ...], texts: Collection[str]) -> list[Sheet]:
        """The signals called `names`, of which `texts` are read as text."""
        raise NotImplementedError

    def moments(self) -> list[Sheet]:
        """The stamps of all that was logged, if `read` leaves some out."""
        return []


class Timing(NamedTuple):
    """How a task depends on time."""

    bounds: tuple[float, ...] = ()  # of its windows and delays: positive, finite and sorted
    reads_time: bool = False
    anchored: bool = False  # whether it matters when the log began


class Clocking(NamedTuple):
    """What the user says of a log's clock."""

    dt: float | None = None
    scale: float | None = None
    max_gap: float | None = None


_AS_LOGGED = Clocking()


def clocking(dt: Any, time_scale: Any, max_gap: Any) -> Clocking:
    if dt is time_scale is max_gap is None:
        return _AS_LOGGED
    for name, value in (("dt", dt), ("time_scale", time_scale), ("max_gap", max_gap)):
        if value is not None:
            check_type(name, value, float)
            if not (0 < value < math.inf or (name, value) == ("max_gap", math.inf)):
                raise InputError(f"{name}: must be positive and finite, not {value:g}")
    return Clocking(*(value and float(value) for value in (dt, time_scale, max_gap)))
