"""The folder that solving leaves behind."""

import json
import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stlguide.evaluate.judge import Run
from stlguide.io.ownership import check_replaceable, is_ours, refusal
from stlguide.problem.problem import Problem
from stlguide.report.page import save_report
from stlguide.report.picture import picture
from stlguide.report.record import record_of
from stlguide.runtime.atomic import (
    blamed,
    check_writable,
    inherit_mode,
    is_stream,
    locked,
    move_into_place,
    write_atomically,
)
from stlguide.runtime.entries import as_path, described
from stlguide.runtime.errors import InputError
from stlguide.synthesis.solution import Solution

FORMAT = 1
FILES = ("trajectory.csv", "controller.safetensors", "summary.json", "picture.svg", "report.html")
TRAJECTORY, CONTROLLER, SUMMARY, PICTURE, REPORT = FILES


def check_folder(folder: Path) -> None:
    """Raise now, not after solving, if the results could not be written or would cause a loss."""
    if not folder.is_dir():
        check_writable(folder / SUMMARY)
        return
    with locked(folder):  # or another save could be halfway
        for path in (folder / name for name in FILES):
            check_replaceable(path, path.stem)
            if is_stream(path):
                raise refusal(path, path.stem)
        # A log of the user's can look just like a trajectory, but ours never stands alone.
        alone = not any((folder / name).exists() for name in (CONTROLLER, SUMMARY))
        if alone and is_ours(folder / TRAJECTORY, "trajectory"):
            raise refusal(folder / TRAJECTORY, "result")


def save(solution: Solution, folder: str | PathLike[str], *, drawings: bool = True) -> Path | None:
    """Write the files of `stlguide solve`, solved or not.

    Whenever a summary is there, the other files belong to it.
    Earlier results are replaced once the new ones are all on the disk. If only the earlier ones
    are solved, they go to a subfolder, which is returned.
    """
    if not isinstance(solution, Solution):
        raise InputError(f"expected the Solution that solve returns, not {described(solution)}")
    folder = as_path("folder", folder)
    check_folder(folder)
    with blamed(folder), _draft_in(folder) as draft:
        write_atomically(draft / TRAJECTORY, trajectory_csv(solution.problem, solution.run))
        solution.policy.save(draft / CONTROLLER)
        write_atomically(draft / SUMMARY, json.dumps(plain(summary_of(solution)), indent=2) + "\n")
        try:
            if drawings:
                write_atomically(draft / PICTURE, picture(solution))
                save_report(solution, draft / REPORT)
        except BaseException as error:
            if not isinstance(error, OSError):  # Ctrl-C while drawing must not cost the controller
                _publish(draft, folder, solution.solved)
            raise
        return _publish(draft, folder, solution.solved)


def read_summary(folder: Path) -> dict[str, Any] | None:
    path = folder / SUMMARY
    return json.loads(path.read_bytes()) if is_ours(path, path.stem) else None


def controller_in(path: Path) -> Path:
    """`path` is a controller's file, or a folder of results."""
    return path / CONTROLLER if path.is_dir() else path


def unused(folder: Path, pattern: str) -> Path:
    """The first free name that `pattern` makes of 1, 2, 3 and so on."""
    return next(path for n in count(1) if not (path := folder / pattern.format(n)).exists())


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """An empty folder on the same disk, from which files move without needing more room."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".part", ".", folder) as private:
        (draft := Path(private, "results")).mkdir()
        yield draft


def _may_be_solved(folder: Path) -> bool:
    """A controller that has lost its summary gets the benefit of the doubt."""
    summary = read_summary(folder)
    return summary["solved"] if summary else is_ours(folder / CONTROLLER, "controller")


def _keep(folder: Path) -> Path:
    # Copied, not moved, so that a crash leaves at least one place with all of them.
    with _draft_in(folder) as copy:
        for name in FILES:
            if (folder / name).exists():
                shutil.copy2(folder / name, copy)
        return copy.rename(unused(folder, "solved-{}"))


def _publish(draft: Path, folder: Path, solved: bool) -> Path | None:
    with locked(folder):
        kept = _keep(folder) if not solved and _may_be_solved(folder) else None
        _swap_in(draft, folder)
    return kept


def _swap_in(draft: Path, folder: Path) -> None:
    """The summary vouches for the others, so it is away while they change."""
    summary = (folder / SUMMARY).resolve()
    inherit_mode(draft / SUMMARY, summary)
    summary.unlink(missing_ok=True)
    for name in (CONTROLLER, TRAJECTORY, PICTURE, REPORT, SUMMARY):
        if (draft / name).exists():
            move_into_place(draft / name, folder / name)
        else:
            (folder / name).unlink(missing_ok=True)


def trajectory_csv(problem: Problem, run: Run) -> str:
    """N+1 rows that read back to the same float64 values. The last row repeats the last input."""
    system, inputs = problem.system, run.inputs
    rows = np.c_[problem.times, run.states, np.vstack([inputs, inputs[-1]])]
    header = ",".join(["t", *system.states, *system.inputs])
    return "\n".join([header, *(",".join(map(repr, row)) for row in rows.tolist()), ""])


def summary_of(solution: Solution) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "solved": solution.solved,
        "status": solution.status,
        "bound": solution.bound,
        "robustness": solution.robustness,
        "min_robustness": solution.problem.min_robustness,
        "cost": solution.cost,
        "rollouts": solution.rollouts,
        "seconds": solution.seconds,
        "seed": solution.seed,
        "method": solution.method,
        "stopped": solution.stopped or None,
        "reason": record_of(solution).explanation.reason,
        "faults": solution.run.faults,
        "advice": solution.advice,
        "absorbs": solution.absorbs,
        **solution.details,
    }


def plain(value: Any) -> Any:
    """As JSON allows it: infinities and NaN become the strings "inf", "-inf" and "nan"."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
