"""Which column of a trace a name means, and which column is time."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from stlguide.expr.tree import TIME
from stlguide.runtime.errors import InputError, unknown

_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
_UNITS = {
    1.0: "s sec secs second seconds",
    1e-3: "ms msec msecs millis millisec millisecond milliseconds",
    1e-6: "us μs usec usecs micros microsec microsecond microseconds",
    1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
    60.0: "min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "day days",
}
_SECONDS = {word: seconds for seconds, words in _UNITS.items() for word in words.split()}
CLOCKS = ("t", "time")
_TIME_NAMES = ("time", "timestamp", "time_stamp", "datetime", "date_time", "t", "time_boot")
_LESSER_NAMES = ("timestamps", "rosbagtimestamp", "elapsed_time", "tout", "date")


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


class Columns(Collection[str]):
    """The headings of a trace. A name matches its own heading, else one that differs only in
    letter case and punctuation, else one that also carries a unit: `speed` finds `Speed (m/s)`.
    """

    def __init__(self, headings: Iterable[str], index: int | None = None) -> None:
        """`index` is the place of a data frame's index, if that is a rival for the clock."""
        self._index = index
        self.headings = [heading.strip() for heading in headings]
        self._places: dict[tuple[int, str], list[int]] = {}
        self._located: dict[tuple[tuple[str, ...], int | None], dict[str, int]] = {}  # the latest
        for place, heading in enumerate(self.headings):
            bare = _UNIT.sub("", heading)
            for key in enumerate([heading, bare, _plain(heading), _plain(bare)]):
                self._places.setdefault(key, []).append(place)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self.matches(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.headings)

    def __len__(self) -> int:
        return len(self.headings)

    def matches(self, name: str) -> list[int]:
        # A temperature T is never the clock t.
        keys = enumerate([name, name, *[_plain(name)] * 2 * (name != "T")])
        return next((self._places[key] for key in keys if key[1] and key in self._places), [])

    def find(self, name: str) -> int:
        """The place of the one column that `name` means."""
        places = self.matches(name)
        if not places:
            raise unknown("column", name, self.headings)
        if len(places) > 1:
            raise InputError(f"{name!r} is ambiguous: it could be {self._listed(places)}")
        return places[0]

    @cached_property
    def times(self) -> list[int]:
        """The columns that have the best claim to be time."""
        exact = [place for place, heading in enumerate(self) if heading in CLOCKS]
        # `T` and `t (°C)` may be temperatures, but `T (s)` is not.
        stems = [stem * (stem != "t" or bool(unit)) for stem, unit in map(_split_unit, self)]
        groups = ([p for p, stem in enumerate(stems) if stem == known] for known in _TIME_NAMES)
        if self._index is not None:
            return list(dict.fromkeys([*exact, self._index]))
        return exact or next(filter(None, groups), [])

    @cached_property
    def lesser_times(self) -> list[int]:
        """Those that are time if no other is, and no step is given."""
        return [p for p, (stem, _) in enumerate(map(_split_unit, self)) if stem in _LESSER_NAMES]

    def clock(self, name: str | None, optional: bool) -> int | None:
        """The place of the time column: that called `name`, or else the one that looks like it."""
        if name is not None:
            return self.find(name)
        if optional and not self.times:
            return None
        places = self.times or self.lesser_times
        if len(places) == 1:
            return places[0]
        if places:
            raise InputError(f"time could be {self._listed(places)}; choose one with --time")
        if "T" in self:
            raise InputError("no column is called t or time; if T is no temperature, use --time T")
        shown = ", ".join(map(repr, self.headings[:12]))[:300]
        raise InputError(f"no column is called t or time; name one with --time. Found: {shown}")

    @cached_property
    def dates(self) -> list[int]:
        """The column, if any, whose days would complete a clock's times of day."""
        return places if len(places := self.matches("date")) == 1 else []

    def locate(self, names: tuple[str, ...], time: int | None) -> dict[str, int]:
        """The column of each name, but for those that mean the time."""
        if (names, time) not in self._located:
            # `t` is time, unless another column was chosen as time and one is called exactly that.
            own_t = time is not None and TIME in self.headings
            places = {name: self.find(name) for name in names if name != TIME or own_t}
            seen: dict[tuple[int, str], str] = {}
            for name, place in places.items():
                if (other := seen.setdefault((place, name.lower()), name)) != name:
                    heading = self.headings[place]
                    raise InputError(
                        f"{other!r} and {name!r} would both mean the column {heading!r}"
                    )
            self._located = {(names, time): {n: p for n, p in places.items() if p != time}}
        return self._located[names, time]

    def _listed(self, places: list[int]) -> str:
        return " or ".join(f"column {p + 1} ({self.headings[p]!r})" for p in places[:4])


def _split_unit(heading: str) -> tuple[str, str]:
    stem, _, unit = _plain(re.sub("(?<=[a-z]{3})(?=[A-Z])", "_", heading)).rpartition("_")  # TimeUS
    return (stem, unit) if stem and unit in _SECONDS else (_plain(_UNIT.sub("", heading)), "")


def seconds_in_unit(heading: str) -> float | None:
    """The length of the unit that a heading such as `time (ms)` or `t_ms` names, if it does."""
    return _SECONDS.get(_split_unit(heading)[1])
