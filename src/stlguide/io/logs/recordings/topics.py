"""Signals that are fields of messages, named as in `/odom/twist/twist/linear/x`."""

import re
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np

from stlguide.expr.tree import TIME
from stlguide.io.logs.log import Log, Sheet
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.stl.texts import code

Field = tuple[str, ...]
_SECONDS_AND_NANOS = (("sec", "nanosec"), ("sec", "nsec"), ("seconds", "nanos"))
_NUMBERS = frozenset([float, int, bool])


def parts_of(name: str) -> Field:
    """`a/b[2]`, `/a/b/2` and `a.b.2` are the same."""
    return tuple(re.findall(r"[^/.\[\]]+", name))


class Topics(Collection[str]):
    """Any name that starts with a topic is taken for a field, until a message says otherwise."""

    def __init__(self, topics: Iterable[str]) -> None:
        self._topics = {parts_of(topic): topic for topic in sorted(topics)}

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and not name.endswith(")") and self._topic(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._topics.values())

    def __len__(self) -> int:
        return len(self._topics)

    def _topic(self, name: str) -> Field | None:
        parts = parts_of(name)
        stems = (parts[:length] for length in range(len(parts), 0, -1))
        return next((stem for stem in stems if stem in self._topics), None)

    def fields(self, names: Iterable[str]) -> dict[str, dict[str, Field]]:
        """For each topic that is named, the field that each name means."""
        found: dict[str, dict[str, Field]] = {}
        for name in names:
            if stem := self._topic(name):
                found.setdefault(self._topics[stem], {})[name] = parts_of(name)[len(stem) :]
            elif name != TIME:
                raise unknown("topic", name, self)
        return found


class Recording(Log):
    """Messages, each stamped in ns when it was recorded. `time` names a field to use instead."""

    columns: Topics
    kind = ""  # as messages call it

    def __init__(self, path: str | PathLike[str], time: str | None) -> None:
        self._path, self._time = path, time
        with read_as(self.kind):
            topics, self._ends = self.contents()
        self.columns = Topics(topics)

    def contents(self) -> tuple[Iterable[str], list[int]]:
        """The topics, and the first and the last stamp if there are any."""
        raise NotImplementedError

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Each message of `topics`, decoded, after its topic and its stamp; in any order."""
        raise NotImplementedError

    def stamps(self) -> Iterator[int]:
        """Those of all messages, none of which is decoded."""
        raise NotImplementedError

    def read(self, names: tuple[str, ...], texts: Collection[str]) -> list[Sheet]:
        wanted = self.columns.fields(names)
        topics = {topic: _Topic(topic, own, texts, self._time) for topic, own in wanted.items()}
        with read_as(self.kind):
            for topic, stamp, message in self.messages(topics) if topics else ():
                topics[topic].add(stamp, message)
        sheets = [topic.sheet() for topic in topics.values()]
        if self._time and sheets:
            end = min(topic.own_time_at(self._ends[-1]) for topic in topics.values())
            return [*sheets, bare_sheet([end], sheets[0].clock, 1e-9, "an end of the log")]
        if not self._ends:
            raise InputError("there are no messages")
        return [*sheets, bare_sheet(self._ends, "log time (ns)", 1e-9, "an end of the log")]

    def moments(self) -> list[Sheet]:
        if self._time:
            return []
        with read_as(self.kind):
            stamps = np.unique(np.fromiter(self.stamps(), np.int64))
        return [bare_sheet(stamps, "log time (ns)", 1e-9, "a message on another topic")]


def bare_sheet(stamps: Any, clock: str, tick: float, place: str) -> Sheet:
    return Sheet(np.asarray(stamps, np.int64), clock, place=place, tick=tick)


def sorted_sheet(topic: str, sheet: Sheet) -> Sheet:
    """The sheet of a topic, in the order of time."""
    order = sheet.stamps.argsort(kind="stable")
    return sheet._replace(
        stamps=sheet.stamps[order],
        signals={name: values[order] for name, values in sheet.signals.items()},
        rows=order.astype(np.int32) + 1,
        place="message {} of " + topic.replace("{", "{{").replace("}", "}}"),
    )


@contextmanager
def read_as(kind: str) -> Iterator[None]:
    """On a damaged file the libraries raise anything from their own errors to `AssertionError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error)[:200] or type(error).__name__
        raise InputError(f"cannot be read as {kind}; it may be cut short: {cause}") from None


class _Topic:
    """Keeps of each message only the fields that are wanted."""

    def __init__(
        self, name: str, fields: Mapping[str, Field], texts: Collection[str], time: str | None
    ) -> None:
        self._name, self._time, self._stamps = name, time, array("q")
        self._clock, self._recorded = parts_of(time or ""), array("q")
        self._words: dict[str, dict[str, float]] = {n: {} for n in fields if n in texts}
        self._columns = [(n, field, array("d")) for n, field in fields.items()]
        self._missing: dict[str, InputError] = {}
        self._present: set[str] = set()

    def add(self, stamp: int, message: Any) -> None:
        if self._time:
            self._recorded.append(stamp)
        self._stamps.append(self._own_stamp(message) if self._time else stamp)
        for name, field, values in self._columns:
            try:
                value = _entry(message, field)
            except LookupError:  # as in a list that is shorter this time
                values.append(np.nan)
                if name not in self._missing:
                    self._missing[name] = _why_not(message, field)
                continue
            self._present.add(name)
            plain = type(value) in _NUMBERS and name not in self._words
            values.append(value if plain else self._as_number(name, value))

    def own_time_at(self, recorded: int) -> int:
        """What the messages' clock would read then. That of a simulation runs at its own pace."""
        last, own_last = max(self._recorded), max(self._stamps)
        pace = (own_last - min(self._stamps)) / max(last - min(self._recorded), 1)
        return own_last + int(min(pace, 1) * (recorded - last))

    def _own_stamp(self, message: Any) -> int:
        with located(f"time on {self._name}"):
            try:
                stamp = _nanoseconds(_entry(message, self._clock))
            except LookupError:
                raise _why_not(message, self._clock) from None
            if stamp is None:
                raise InputError(f"{self._time!r} is no stamp of seconds and nanoseconds")
        return stamp

    def _as_number(self, name: str, value: Any) -> float:
        if _keys(value) == ["data"]:  # as in std_msgs
            value = _entry(value, ("data",))
        words, text = self._words.get(name), isinstance(value, str)
        if words is not None and text:
            return words.get(value) or words.setdefault(value, code(value))
        if words is None and isinstance(value, Real | np.bool_):
            return float(value)
        if words is None and (stamp := _nanoseconds(value)) is not None:
            return stamp / 1e9
        if keys := _keys(value):
            fault = f"is a message; name one of its fields: {', '.join(keys[:12])}"
        elif not text and hasattr(value, "__len__"):
            fault = f"is a list; name one of its entries, as in '{name}[0]'"
        else:
            fault = f"holds {value!r:.40}, which is not {'a number' if words is None else 'text'}"
        raise InputError(f"message {len(self._stamps)} of {self._name}: {name!r} {fault}")

    def sheet(self) -> Sheet:
        if not self._stamps:
            raise InputError(f"there are no messages on {self._name}")
        for name in self._missing.keys() - self._present:
            raise InputError(f"{name!r}: {self._missing[name]}")
        signals = {name: np.frombuffer(values) for name, _, values in self._columns}
        labels = {n: {c: word for word, c in words.items()} for n, words in self._words.items()}
        stamps, clock = np.frombuffer(self._stamps, np.int64), f"{self._time or 'log time'} (ns)"
        return sorted_sheet(self._name, Sheet(stamps, clock, signals, labels, tick=1e-9))


def _entry(value: Any, field: Field) -> Any:
    """Raises `LookupError` if there is none."""
    for part in field:
        if type(value) is dict:
            value = value[part]
        elif part.isdecimal() and hasattr(value, "__len__") and not isinstance(value, str):
            value = value[int(part)]
        elif part[0] == "_" or isinstance(value, _PLAIN):
            raise KeyError(part)
        else:
            value = getattr(value, part, None)
        if value is None:
            raise KeyError(part)
    return value


_PLAIN = (int, float, str, bytes, list, np.ndarray, np.generic)


def _keys(value: Any) -> list[str]:
    """The fields of a message of JSON, of Protobuf or of ROS."""
    if hasattr(value, "DESCRIPTOR"):
        return list(value.DESCRIPTOR.fields_by_name)
    keys = value if isinstance(value, dict) else getattr(value, "__dataclass_fields__", ())
    return [key for key in keys if not key.startswith("__")]


def _why_not(value: Any, field: Field) -> InputError:
    for part in field:
        try:
            value = _entry(value, (part,))
        except LookupError:
            if not _keys(value) and hasattr(value, "__len__") and not isinstance(value, str):
                return InputError(f"a list of {len(value)} has no entry {part}")
            return unknown("field", part, _keys(value))
    raise AssertionError("the field is there")


def _nanoseconds(value: Any) -> int | None:
    keys = set(_keys(value))
    for seconds, nanos in _SECONDS_AND_NANOS:
        if keys == {seconds, nanos}:
            return int(_entry(value, (seconds,))) * 10**9 + int(_entry(value, (nanos,)))
    return None


Decoder = Callable[[bytes], Any]
