"""Many problems at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import product
from typing import Any

from stlguide.problem.problem import Problem
from stlguide.runtime.errors import located
from stlguide.runtime.executors import run_jobs
from stlguide.synthesis.solution import Solution
from stlguide.synthesis.solve import solve


def solve_many(
    problems: Problem | Iterable[Problem],
    *,
    starts: Iterable[Mapping[str, float] | Sequence[float]] | None = None,
    seeds: Iterable[int] = (0,),
    executor: Executor | None = None,
    **options: Any,
) -> list[Solution]:
    """A solution for each problem, start and seed, in that order: the seed changes fastest.

    Each is what `solve(problem, seed, **options)` gives, wherever it ran.
    """
    chosen = [problems] if isinstance(problems, Problem) else list(problems)
    if starts is not None:
        pairs, chosen = product(chosen, enumerate(starts)), []
        for problem, (index, start) in pairs:
            with located(f"starts[{index}]"):
                chosen.append(problem.replace(start=start))
    solutions = dict(solve_each(list(product(chosen, seeds)), executor, **options))
    return [solutions[index] for index in range(len(solutions))]


def solve_each(
    cases: Sequence[tuple[Problem, int]], executor: Executor | None, **options: Any
) -> Iterator[tuple[int, Solution]]:
    """The index and solution of each problem and seed, as soon as it is ready."""
    return run_jobs(partial(_solve_case, options), cases, executor)


def _solve_case(options: dict[str, Any], case: tuple[Problem, int]) -> Solution:
    solution = solve(*case, **options)
    if solution.stopped == "interrupted":  # Ctrl-C is meant for the whole batch
        raise KeyboardInterrupt
    return solution
