"""The one entry to synthesis."""

import time

from stlguide.controllers.tracking import track
from stlguide.problem import Problem
from stlguide.solution import Solution


def solve(problem: Problem, seed=0, *, method="auto", guide=None, rollouts=None, settings=None, plant=None, trials=None, journal=None, executor=None, time_limit=None, observer=None) -> Solution:
    if plant is not None:
        from stlguide.synthesis.plants.solve import solve_on_plant

        return solve_on_plant(problem, plant, trials=trials, seed=seed, method=method, journal=journal, executor=executor, time_limit=time_limit, observer=observer)
    if method == "pi2":
        from stlguide.synthesis.online import learn

        return learn(problem, guide=guide or "ppc", rollouts=rollouts or 1250, seed=seed, time_limit=time_limit, observer=observer, **({"settings": settings} if settings else {}))
    if problem.uncertainty:
        from stlguide.synthesis.uncertainty.solve import solve_uncertain

        return solve_uncertain(problem, seed=seed, time_limit=time_limit, observer=observer)
    from stlguide.synthesis.planner import plan

    started = time.perf_counter()
    run = plan(problem, seed)
    return Solution(problem, run, track(problem, run.states, run.inputs), "auto", seed, 0, time.perf_counter() - started)
