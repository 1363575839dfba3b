"""Several files that together are one run."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from stlguide.expr.tree import TIME
from stlguide.io.logs.log import Log, Sheet
from stlguide.runtime.errors import located, unknown


class Joined(Log, Collection[str]):
    """A name is looked for in every file, unless it starts with one's stem, as `gps.speed` does."""

    def __init__(self, logs: Mapping[str, Log]) -> None:
        self._logs, self.columns = logs, self

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self._found(name))

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(name for log in self._logs.values() for name in log.columns))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _found(self, name: str) -> dict[str, str]:
        """The files that have it, and what it is called there."""
        found = {file: name for file, log in self._logs.items() if name in log.columns}
        for file, log in () if found else self._logs.items():
            stem = Path(file).name.partition(".")[0]
            if name.startswith((f"{stem}/", f"{stem}.")) and name[len(stem) + 1 :] in log.columns:
                found[file] = name[len(stem) + 1 :]
        return found

    def read(self, names: tuple[str, ...], texts: Collection[str]) -> list[Sheet]:
        found = {name: self._found(name) for name in names if name != TIME}
        for name in (name for name, files in found.items() if not files):
            raise unknown("column", name, self)
        sheets = []
        for file, log in self._logs.items():
            called = {name: files[file] for name, files in found.items() if file in files}
            own_texts = {own for name, own in called.items() if name in texts}
            with located(file):
                for sheet in log.read(tuple(dict.fromkeys(called.values())), own_texts):
                    signals, labels = (
                        _renamed(sheet.signals, called),
                        _renamed(sheet.labels, called),
                    )
                    sheets.append(sheet._replace(signals=signals, labels=labels, file=file))
        return sheets

    def moments(self) -> list[Sheet]:
        sheets = []
        for file, log in self._logs.items():
            with located(file):
                sheets += [sheet._replace(file=file) for sheet in log.moments()]
        return sheets


def _renamed(kept: Mapping[str, Any], called: Mapping[str, str]) -> dict[str, Any]:
    return {name: kept[own] for name, own in called.items() if own in kept}
