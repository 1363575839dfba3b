"""The largest problems that the search takes on. Within these limits it needs under 5 GB."""

from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError
from stlguide.stl.tree import margins

MOST_ENTRIES = 40_000_000  # samples times the square of the number of states and inputs
MOST_ROWS = 10_000_000  # samples times comparisons
MOST_SLOPES = 100_000  # of one step of a nonlinear system, that are not always zero


def check_size(problem: Problem) -> None:
    system, samples = problem.system, problem.steps + 1
    width, rows = len(system.signals) - 1, len(margins(problem.task, *system.limits))
    for each, most, what in (
        (width**2, MOST_ENTRIES, f"{width:,} states and inputs"),
        (rows, MOST_ROWS, f"{rows:,} comparisons"),
    ):
        if samples * each > most:
            raise InputError(
                f"horizon: too large to solve: with {what} the limit is {most // each - 1:,} "
                f"steps, and it has {problem.steps:,}"
            )
    if not problem.dynamics.linear and (slopes := problem.dynamics.pattern.sum()) > MOST_SLOPES:
        raise InputError(
            f"system: too large to solve: a step has {slopes:,} slopes between states and inputs, "
            f"and the limit for a nonlinear system is {MOST_SLOPES:,}"
        )
