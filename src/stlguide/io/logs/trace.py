"""A trace as tasks are judged on it: one timeline, and every signal at every sample."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stlguide.io.logs.log import Labels
from stlguide.runtime.errors import InputError
from stlguide.stl.timeline import Timeline


class Trace(NamedTuple):
    timeline: Timeline
    signals: dict[str, np.ndarray]  # time on the last axis; `t` counts from the first sample
    rows: np.ndarray | None = None  # of each sample, its row or message, unless that is its index
    stamps: np.ndarray | None = None  # as logged
    clock: str = ""  # their heading
    labels: Labels = {}  # noqa: RUF012
    places: tuple[str, ...] = ("sample {}",)  # how each sheet names a row
    sheets: np.ndarray | None = None  # of each sample, if there are several
    assumed: Mapping[str, int] = {}  # samples at the start at which a signal has its first value

    def place(self, sample: int) -> str:
        """Where in the log a sample is, such as "row 4"."""
        place = self.places[0 if self.sheets is None else self.sheets[sample]]
        blank = self.timeline.blank is not None and self.timeline.blank[sample]
        place = f"after {place.removeprefix('after ')}" if blank else place
        return place.format(sample if self.rows is None else self.rows[sample])

    def stamp(self, sample: int) -> str:
        """The log's own stamp of a sample."""
        stamp = (self.timeline.times if self.stamps is None else self.stamps)[sample]
        if stamp.dtype.kind == "m":
            whole, fraction = divmod(abs(ticks := int(stamp.astype(np.int64))), 10**9)
            clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{fraction:09}"
            stamp = "-" * (ticks < 0) + clock
        text = str(stamp)
        return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text

    def as_logged(self, name: str) -> np.ndarray:
        """The clock as a signal. Dates are seconds, as in any other column."""
        if self.stamps is None:
            raise InputError(f"{name!r} is a clock that each file writes in its own way; use t")
        if self.stamps.dtype.kind in "mM":
            return self.stamps.astype(f"{self.stamps.dtype.kind}8[ns]").view(np.int64) / 1e9
        return self.stamps.astype(float)

    def assuming_nothing(self) -> "Trace":
        """With each signal unknown until its first value."""
        signals = dict(self.signals)
        for name, count in self.assumed.items():
            signals[name] = np.r_[np.full(count, np.nan), signals[name][count:]]
        return self._replace(signals=signals, assumed={})
