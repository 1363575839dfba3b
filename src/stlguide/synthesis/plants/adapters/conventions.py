"""Bringing a problem in line with a simulator's own time step and bounds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from stlguide.expr.tree import signal
from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError
from stlguide.stl.tree import Formula


def substeps(problem: Problem, dt: float) -> int:
    """How many of the simulator's steps of `dt` make one step of the problem."""
    count = round(problem.dt / dt)
    if count < 1 or not math.isclose(count * dt, problem.dt, rel_tol=1e-6):
        raise InputError(
            f"dt = {problem.dt:g} is not a whole number of the plant's steps of {dt:g}"
        )
    return count


def check_count(kind: str, names: Sequence[str], count: int, meaning: str) -> None:
    if len(names) != count:
        raise InputError(
            f"the problem has {len(names)} {kind} ({', '.join(names)}), "
            f"but the plant has {count}: {meaning}"
        )


def with_limits(problem: Problem, limits: Iterable[Formula]) -> Problem:
    merged = tuple(dict.fromkeys([*problem.system.limits, *limits]))
    return replace(problem, system=replace(problem.system, limits=merged))


def with_bounds(problem: Problem, low: Sequence[float], high: Sequence[float]) -> Problem:
    """The problem with those bounds on its inputs that are tighter than its own."""
    own, limits = problem.system.saturation, []
    for index, name in enumerate(own.inputs):
        if low[index] > own.low[index]:
            limits.append(signal(name) >= low[index])
        if high[index] < own.high[index]:
            limits.append(signal(name) <= high[index])
    return with_limits(problem, limits)
