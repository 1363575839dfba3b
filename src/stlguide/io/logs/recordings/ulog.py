"""PX4's logs, read by pyulog. A topic's second instance is named as in `sensor_accel/1/x`."""

import io
import os
from collections.abc import Collection
from contextlib import redirect_stdout
from os import PathLike
from typing import Any

import numpy as np
import pyulog

from stlguide.io.logs.log import Log, Sheet
from stlguide.io.logs.recordings import topics
from stlguide.io.logs.recordings.topics import Field, Topics, parts_of
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.stl.texts import code

_HEAD = 1 << 19  # bytes, for the definitions and the first samples
_MICROSECOND = 1e-6
_WITNESSES = 5


class ULog(Log):
    columns: Topics

    def __init__(self, path: str | PathLike[str], time: str | None) -> None:
        self._path, self._clock = os.fspath(path), time or "timestamp"
        with open(path, "rb") as file:
            head = _parsed(io.BytesIO(file.read(_HEAD)))
        whole = head if head.data_list else _parsed(self._path, parse_header_only=True)
        self.columns = Topics(whole.message_formats)
        # A topic's first sample may be its last from before logging began, and so may be old.
        self._opened = head.start_timestamp
        stamps = [data.data["timestamp"] for data in head.data_list]
        fresh = [int(own.min()) for own in (s[s >= self._opened] for s in stamps) if len(own)]
        self._start = min(fresh, default=None)
        # The format does not say when a log ends, so a few slow topics are read to see.
        counts = sorted((len(own), d.name) for own, d in zip(stamps, head.data_list, strict=True))
        self._witnesses = [name for count, name in counts if count > 2][:_WITNESSES]

    def read(self, names: tuple[str, ...], texts: Collection[str]) -> list[Sheet]:
        wanted: dict[tuple[str, int], dict[str, Field]] = {}
        for topic, fields in self.columns.fields(names).items():
            for name, field in fields.items():
                numbered = bool(field) and field[0].isdecimal()
                instance = int(field[0]) if numbered else 0
                wanted.setdefault((topic, instance), {})[name] = field[numbered:]
        found = _parsed(self._path, [*(topic for topic, _ in wanted), *self._witnesses]).data_list
        logged = {(data.name, data.multi_id): data.data for data in found}
        sheets = []
        for (topic, instance), fields in wanted.items():
            shown = topic + f"/{instance}" * bool(instance)
            if (topic, instance) not in logged:
                raise InputError(f"there are no messages on {shown}")
            with located(shown):
                sheet = self._sheet(logged[topic, instance], fields, texts)
            sheets.append(topics.sorted_sheet(shown, sheet))
        start = [self._start] if self._start is not None else [s.stamps[0] for s in sheets[:1]]
        if not start:
            raise InputError("there are no messages")
        # Among many topics, one may be on a clock of its own.
        lasts = sorted(int(data.data["timestamp"][-1]) for data in found)
        ends = [*start, max(*start, lasts[-2 if len(lasts) > 3 else -1])] if lasts else start
        return [*sheets, topics.bare_sheet(ends, self._clock, _MICROSECOND, "an end of the log")]

    def _sheet(
        self, data: dict[str, np.ndarray], fields: dict[str, Field], texts: Collection[str]
    ) -> Sheet:
        columns = {parts_of(key): values for key, values in data.items()}

        def column(field: Field) -> np.ndarray:
            if field not in columns:
                raise unknown("field", "/".join(field), data)
            return columns[field]

        stamps = column(parts_of(self._clock)).astype(np.int64)
        if self._start is not None:
            stamps = np.where(stamps < self._opened, self._start, stamps)
        signals, labels = {}, {}
        for name, field in fields.items():
            if name not in texts:
                signals[name] = column(field).astype(float)
                continue
            letters = [values for key, values in columns.items() if key[:-1] == field]
            if not letters or letters[0].dtype != np.int8:
                raise InputError(f"{name!r} is compared with text, but is no array of char")
            packed = np.stack(letters, 1).view(f"S{len(letters)}").ravel()
            distinct, which = np.unique(packed, return_inverse=True)
            words = [word.partition(b"\0")[0].decode(errors="replace") for word in distinct]
            labels[name] = {code(word): word for word in words}
            signals[name] = np.array([code(word) for word in words])[which]
        return Sheet(stamps, self._clock, signals, labels, tick=_MICROSECOND)


def _parsed(*arguments: Any, **options: Any) -> Any:
    """The library skips damage, which then shows as a hole, and prints what it skipped."""
    with topics.read_as("ULog"), redirect_stdout(io.StringIO()):
        return pyulog.ULog(*arguments, **options)
