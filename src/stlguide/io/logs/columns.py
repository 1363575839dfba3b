"""Which column of a trace a name means, and which column is time."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from stlguide.runtime.errors import InputError, unknown

_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
_TIME_UNITS = ("s", "sec", "secs", "second", "seconds", "ms", "us", "μs", "ns", "min", "h")
_SECONDS = dict(zip(_TIME_UNITS, [1] * 5 + [1e-3, 1e-6, 1e-6, 1e-9, 60, 3600], strict=True))
_SECONDS |= {"msec": 1e-3, "milliseconds": 1e-3, "minutes": 60, "hours": 3600}
_TIME_NAMES = ("time", "timestamp", "time_stamp", "datetime", "date_time", "t")


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


class Columns(Collection[str]):
    """The headings of a trace. A name matches its own heading, else one that differs only in
    letter case and punctuation, else one that also carries a unit: `speed` finds `Speed (m/s)`.
    """

    def __init__(self, headings: Iterable[str]) -> None:
        self.headings = [heading.strip() for heading in headings]
        self._places: dict[tuple[int, str], list[int]] = {}
        for place, heading in enumerate(self.headings):
            bare = _UNIT.sub("", heading)
            for key in enumerate([heading, bare, _plain(heading), _plain(bare)]):
                self._places.setdefault(key, []).append(place)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._matches(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.headings)

    def __len__(self) -> int:
        return len(self.headings)

    def _matches(self, name: str) -> list[int]:
        keys = enumerate([name, name, _plain(name), _plain(name)])
        return next((self._places[key] for key in keys if key[1] and key in self._places), [])

    def find(self, name: str) -> int:
        """The place of the one column that `name` means."""
        places = self._matches(name)
        if not places:
            raise unknown("column", name, self.headings)
        if len(places) > 1:
            raise InputError(f"{name!r} is ambiguous: it could be {self._listed(places)}")
        return places[0]

    @cached_property
    def times(self) -> list[int]:
        """The columns that have the best claim to be time."""
        exact = [place for place, heading in enumerate(self) if heading in ("t", "time")]
        stems = [_split_unit(heading)[0] for heading in self]
        # `T` comes last: beside a `Time` column it is more likely a temperature.
        groups = ([p for p, stem in enumerate(stems) if stem == known] for known in _TIME_NAMES)
        return exact or next(filter(None, groups), [])

    def find_time(self) -> int:
        places = self.times
        if len(places) == 1:
            return places[0]
        if places:
            raise InputError(f"time could be {self._listed(places)}; choose one with --time")
        shown = ", ".join(map(repr, self.headings[:12]))[:300]
        raise InputError(f"no column is called t or time; name one with --time. Found: {shown}")

    def _listed(self, places: list[int]) -> str:
        return " or ".join(f"column {p + 1} ({self.headings[p]!r})" for p in places[:4])


def _split_unit(heading: str) -> tuple[str, str]:
    stem, _, unit = _plain(heading).rpartition("_")
    return (stem, unit) if stem and unit in _SECONDS else (_plain(_UNIT.sub("", heading)), "")


def seconds_in_unit(heading: str) -> float | None:
    """The length of the unit that a heading such as `time (ms)` or `t_ms` names, if it does."""
    return _SECONDS.get(_split_unit(heading)[1])
