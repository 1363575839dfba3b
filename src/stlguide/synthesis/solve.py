"""The one entry to synthesis."""

import time
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING

from stlguide.controllers.tracking import track
from stlguide.errors import InputError, unknown
from stlguide.expressions.tree import nodes
from stlguide.problem import Problem
from stlguide.solution import Observer, Solution
from stlguide.synthesis.advice import advise
from stlguide.synthesis.planner import Planner
from stlguide.verify import rank

if TYPE_CHECKING:
    from stlguide.synthesis.learning.settings import Settings
    from stlguide.synthesis.learning.steering import GuideChoice
    from stlguide.synthesis.plants.trials import Plant

METHODS = ("auto", "pi2")
_KINKS = {"floor", "where", "min", "max"}
_FALLBACK_ROLLOUTS = 10_000


def solve(
    problem: Problem,
    seed: int = 0,
    *,
    method: str | None = None,
    guide: "GuideChoice | None" = None,
    rollouts: int | None = None,
    settings: "str | Settings | None" = None,
    plant: "Plant | None" = None,
    trials: int | None = None,
    journal: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    time_limit: float | None = None,
    observer: Observer | None = None,
) -> Solution:
    """A feedback policy that meets the task with its margin at the least cost, and its run.

    `method="pi2"` is guided PI2 alone, with a `guide`, at most `rollouts` simulations and named
    `settings`; giving any of those chooses it. With a `plant(x, u, t) -> next x`, the problem's
    dynamics are only a model, and the result describes the best of at most `trials` runs of the
    plant, which are kept in the folder `journal` and shared out over `executor`.

    After `time_limit` seconds, or on Ctrl-C, the best plan so far is returned. `observer` is
    called with the progress. The same seed gives the same result.
    """
    learning = [
        n
        for n, v in {"guide": guide, "rollouts": rollouts, "settings": settings}.items()
        if v is not None
    ]
    method = method or ("pi2" if learning else "auto")
    _check(problem, seed, method, time_limit)
    if learning and (method != "pi2" or plant is not None):
        raise InputError(f"{learning[0]} belongs to the method pi2 on a model, with no plant")
    if plant is None and (trials, journal, executor) != (None, None, None):
        raise InputError("trials are runs of a plant, but no plant was given")

    if plant is not None:
        from stlguide.synthesis.plants.solve import solve_on_plant

        return solve_on_plant(
            problem,
            plant,
            trials=trials,
            seed=seed,
            method=method,
            journal=journal,
            executor=executor,
            time_limit=time_limit,
            observer=observer,
        )
    if method == "pi2":
        from stlguide.synthesis.online import learn

        if problem.uncertainty:
            raise InputError("the method pi2 cannot meet a probability: drop it, or [uncertainty]")
        return learn(
            problem,
            guide=guide,
            rollouts=rollouts,
            seed=seed,
            settings=settings or "default",
            time_limit=time_limit,
            observer=observer,
        )
    if problem.uncertainty:
        from stlguide.synthesis.uncertainty.solve import solve_uncertain

        return solve_uncertain(problem, seed=seed, time_limit=time_limit, observer=observer)
    return _search(problem, seed, time_limit, observer)


def _check(problem: Problem, seed: int, method: str, time_limit: float | None) -> None:
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, not {type(problem).__name__}; see stlguide.load")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}")
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"time_limit must be 0 or more seconds, not {time_limit!r}")


def _search(
    problem: Problem, seed: int, time_limit: float | None, observer: Observer | None
) -> Solution:
    began = time.perf_counter()
    planner = Planner(problem, seed, time_limit=time_limit, observer=observer)
    run = planner.search()
    policy, history = track(problem, run.states, run.inputs), tuple(planner.history)
    solution = Solution(
        problem,
        run,
        policy,
        "auto",
        seed,
        planner.meter.polished,
        0.0,
        history,
        stopped=planner.stopped,
    )

    # Where the dynamics jump or lie flat, their derivatives mislead the polish. PI2 needs none.
    kinked = any(node.op in _KINKS for node in nodes(problem.system.equations))
    if kinked and not (run.solved or planner.stopped or planner.hopeless):
        from stlguide.synthesis.online import learn

        learned = learn(
            problem,
            rollouts=_FALLBACK_ROLLOUTS,
            seed=seed,
            observer=observer,
            start_from=run,
            time_limit=planner.time_left,
        )
        better = learned if rank(problem, learned.run) < rank(problem, run) else solution
        solution = replace(
            better, rollouts=solution.rollouts + learned.rollouts, stopped=learned.stopped
        )
    if not (solution.solved or solution.stopped):
        solution = replace(solution, advice=advise(planner))
    return replace(solution, seconds=time.perf_counter() - began)
