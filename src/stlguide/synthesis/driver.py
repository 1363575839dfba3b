"""The one driver. It owns the budget, the time limit, Ctrl-C and the `Solution`."""

import math
import time
from collections.abc import Callable
from numbers import Real
from typing import Protocol

from stlguide.planning.bounds import proven
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget, Observer, OutOfTime
from stlguide.runtime.entries import as_seed, described
from stlguide.runtime.errors import InputError
from stlguide.runtime.garbage import seldom_collected
from stlguide.synthesis.solution import Outcome, Solution

_GRACE = 2.0  # seconds to conclude in after Ctrl-C


class Method(Protocol):
    """A way to a controller. Methods for plants, uncertainty and replanning wrap the others."""

    @property
    def reserve(self) -> float:
        """The share of a time limit that `conclude` would now need."""

    def run(self) -> None:
        """Improve until done. `OutOfTime` or Ctrl-C may end it at any point."""

    def conclude(self) -> Outcome:
        """The best so far, judged. Once the budget has expired it must return at once."""


@seldom_collected()
def drive(
    problem: Problem,
    method_for: Callable[[Budget], Method],
    seed: int,
    time_limit: float | None = None,
    observer: Observer | None = None,
) -> Solution:
    _check(seed, time_limit, observer)
    began, budget, stopped = time.perf_counter(), Budget(observer), ""
    end, method = math.inf, method_for(budget)
    if time_limit is not None:
        end = budget.deadline = began + time_limit
        budget.reserve = lambda: method.reserve * time_limit if end < math.inf else 0.0
    try:
        method.run()
    except OutOfTime:
        stopped = "time limit"
    except KeyboardInterrupt:
        stopped, end = "interrupted", min(end, time.perf_counter() + _GRACE)

    budget.deadline, budget.reserve = end, float
    try:
        outcome = method.conclude()
    except (OutOfTime, KeyboardInterrupt) as stop:
        stopped = stopped or ("time limit" if isinstance(stop, OutOfTime) else "interrupted")
        budget.deadline = -math.inf
        outcome = method.conclude()
    status, bound = proven(problem, outcome.run, outcome.proof)
    return Solution(
        **{name: value for name, value in vars(outcome).items() if name != "policy"},
        given=outcome.policy,
        problem=problem,
        seed=seed,
        rollouts=budget.rollouts,
        seconds=time.perf_counter() - began,
        history=tuple(budget.history),
        stopped=stopped,
        status=status,
        bound=bound,
    )


def _check(seed: int, time_limit: float | None, observer: Observer | None) -> None:
    as_seed(seed)
    if time_limit is not None and not (isinstance(time_limit, Real) and float(time_limit) >= 0):
        raise InputError(f"time_limit must be 0 or more seconds, not {described(time_limit)}")
    if observer is not None and not callable(observer):
        raise InputError(f"observer must be a function, not {described(observer)}")
