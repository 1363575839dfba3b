"""A sweep's folder: a subfolder for each finished case, and one table of them all."""

import csv
import io
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from stlguide.io import results
from stlguide.io.problem import loads, read_text
from stlguide.runtime.atomic import check_writable, write_atomically
from stlguide.runtime.errors import located
from stlguide.runtime.fingerprint import digest
from stlguide.synthesis.batches import solve_each
from stlguide.synthesis.solution import Solution

_COLUMNS = ("seed", "solved", "robustness", "cost", "seconds", "reason")
_TRAJECTORY, _CONTROLLER, _SUMMARY = results.FILES[:3]


class Sweep:
    """Every case is checked before any is solved.

    A case's subfolder is named by all that decides its result, so a changed problem never reuses
    or overwrites an earlier one's, and a widened sweep solves only what is new.
    """

    def __init__(
        self,
        path: Path,
        changes: Sequence[Mapping[str, Any]],
        seeds: int,
        options: Mapping[str, Any],
        folder: Path,
    ) -> None:
        self.table, self._options = folder / "sweep.csv", options
        check_writable(self.table)
        with located(str(path)):
            text = read_text(path)
        guide = Path(options.get("guide", ""))
        shared = [text, options, zlib.crc32(guide.read_bytes()) if guide.is_file() else None]
        self._cases = []
        for change in changes:
            with located(", ".join([str(path), *(f"{key}={to}" for key, to in change.items())])):
                problem = loads(text, change)
            for seed in range(seeds):
                place = folder / f"case-{digest([shared, change, seed])}"
                self._cases.append((change, problem, seed, place))
        self._summaries = [_summary_in(place) for *_, place in self._cases]
        self.resumed = sum(map(bool, self._summaries))

    @property
    def solved(self) -> int:
        return sum(summary["solved"] for summary in self._summaries if summary)

    def run(self, executor: Executor | None) -> Iterator[int]:
        """Solve what is not yet done, yielding how many cases are. The table is always written."""
        left = [index for index, summary in enumerate(self._summaries) if not summary]
        finished = solve_each([self._cases[i][1:3] for i in left], executor, **self._options)
        try:
            for done, (job, solution) in enumerate(finished, self.resumed + 1):
                self._summaries[left[job]] = _save(solution, self._cases[left[job]][3])
                yield done
        finally:
            if any(self._summaries):
                write_atomically(self.table, self._csv())

    def _csv(self) -> str:
        text = io.StringIO()
        rows = csv.writer(text, lineterminator="\n")
        rows.writerow(map(_as_text, [*self._cases[0][0], *_COLUMNS, "folder"]))
        for (change, *_, place), summary in zip(self._cases, self._summaries, strict=True):
            if summary:
                figures = (summary[name] for name in _COLUMNS)
                rows.writerow(map(_as_text, [*change.values(), *figures, place.name]))
        return text.getvalue()


def _save(solution: Solution, place: Path) -> dict[str, Any]:
    summary = results.plain(results.summary_of(solution))
    write_atomically(place / _TRAJECTORY, results.trajectory_csv(solution.problem, solution.run))
    solution.policy.save(place / _CONTROLLER)  # type: ignore[attr-defined]
    write_atomically(place / _SUMMARY, json.dumps(summary, indent=2) + "\n")  # last: it means done
    return summary


def _summary_in(place: Path) -> dict[str, Any] | None:
    try:
        summary = json.loads((place / _SUMMARY).read_bytes())
        return {name: summary[name] for name in _COLUMNS}
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless a quote comes first."""
    risky = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and cell != "-inf"
    return f"'{cell}" if risky else cell
