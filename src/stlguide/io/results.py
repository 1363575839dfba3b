"""The folder that solving leaves behind."""

import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stlguide.evaluate.judge import Run
from stlguide.problem.problem import Problem
from stlguide.report.page import save_report
from stlguide.report.picture import picture
from stlguide.report.record import record_of
from stlguide.runtime.atomic import check_writable, write_atomically
from stlguide.synthesis.solution import Solution

FORMAT = 1
FILES = ("trajectory.csv", "controller.safetensors", "summary.json", "picture.svg", "report.html")


def check_folder(folder: str | PathLike[str]) -> None:
    """Raise now, not after solving, if the results could not be written."""
    for name in FILES:
        check_writable(Path(folder, name))


def save(solution: Solution, folder: str | PathLike[str]) -> None:
    """Write `FILES`, solved or not. Whenever a summary is there, the other files belong to it."""
    trajectory, controller, summary, drawing, report = (Path(folder, name) for name in FILES)
    check_folder(folder)
    for stale in (summary, drawing, report):
        stale.unlink(missing_ok=True)
    write_atomically(trajectory, trajectory_csv(solution.problem, solution.run))
    solution.policy.save(controller)
    write_atomically(summary, json.dumps(plain(summary_of(solution)), indent=2) + "\n")
    write_atomically(drawing, picture(solution))
    save_report(solution, report)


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
