"""Changing the plan, or the task, while the system runs."""

import time
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stlguide.controllers.tracking import track
from stlguide.errors import InputError
from stlguide.expressions.tape import tape_of
from stlguide.expressions.tree import TIME, Expr, signal, substitute
from stlguide.problem import Cost, Problem
from stlguide.solution import Solution
from stlguide.stl.normal import normalise
from stlguide.stl.predicates import margin_of
from stlguide.stl.progression import remainder
from stlguide.stl.tree import Comparison, Formula, transformed
from stlguide.synthesis.planner import Planner
from stlguide.verify import judge


def replan(
    solution: Solution,
    states: ArrayLike,
    inputs: ArrayLike,
    task: Formula | str | None = None,
    *,
    seed: int = 0,
    time_limit: float | None = None,
) -> Solution:
    """A new plan from the last of `states` (k + 1, n), which `inputs` (k, m) have led to.

    A new `task` is read from time 0 like the old one, so what the past has met counts, and what it
    has broken stays broken: the rest is then still planned, but the result is not solved. It
    covers the whole horizon, with the past as it was given.
    """
    began, problem = time.perf_counter(), solution.problem
    states, inputs = _checked(problem, states, inputs)
    now = len(inputs)
    problem = problem.replace(
        start=states[0], task=problem.task if task is None else task, funnels=()
    )
    planner = Planner(_ahead(problem, states, inputs), seed, time_limit=time_limit)
    warm = np.vstack([states[-1], solution.states[now + 1 :]]), solution.inputs[now:]
    future = planner.continue_from(*warm, nearby=task is None)

    states, inputs = np.vstack([states, future.states[1:]]), np.vstack([inputs, future.inputs])
    run, policy = judge(problem, states, inputs), track(problem, states, inputs)
    return Solution(
        problem,
        run,
        policy,
        "replan",
        seed,
        planner.meter.polished,
        time.perf_counter() - began,
        tuple(planner.history),
        stopped=planner.stopped,
    )


def _checked(
    problem: Problem, states: ArrayLike, inputs: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    states, inputs = np.atleast_2d(np.asarray(states, float)), np.asarray(inputs, float)
    now, width = len(states) - 1, len(problem.system.inputs)
    if states.shape[1:] != (len(problem.start),) or inputs.size != now * width:
        raise InputError(
            f"replan needs the states so far, (k + 1, {len(problem.start)}), and the inputs "
            f"between them, (k, {width}), not {states.shape} and {inputs.shape}"
        )
    if now >= problem.steps:
        raise InputError(f"all {problem.steps} steps are past: there is nothing left to plan")
    if not (np.isfinite(states).all() and np.isfinite(inputs).all()):
        raise InputError("the states and inputs so far must be finite")
    return states, inputs.reshape(now, width)


def _ahead(problem: Problem, states: np.ndarray, inputs: np.ndarray) -> Problem:
    """What is left of the problem, with its clock set back to 0."""
    now, system, cost = len(inputs), problem.system, problem.cost
    clock = {TIME: signal(TIME) + now * problem.dt}

    def shifted(*expressions: Expr) -> tuple[Expr, ...]:
        return substitute(expressions, clock)

    def on_new_clock(formula: Formula) -> Formula:
        def change(part: Formula) -> Formula:
            if isinstance(part, Comparison):
                left, right = shifted(part.left, part.right)
                return Comparison(left, part.op, right)
            return part

        return transformed(formula, change)

    form = normalise(problem.task)
    past = dict(
        zip(system.signals, (*states[:-1].T, *inputs.T, problem.times[: now + 1][:-1]), strict=True)
    )
    margins = tape_of(system.signals, tuple(p.margin for p in form.predicates)).stacked(
        *past.values()
    )
    task = remainder(form, margins, problem.steps, problem.dt, max(problem.min_robustness, 0))
    if cost:
        due = [
            (on_new_clock(place), weight)
            for place, weight in cost.arrival
            if not (
                tape_of(system.signals, (margin_of(place),)).stacked(*past.values())
                >= problem.min_robustness
            ).any()
        ]
        running, final = shifted(cost.running, cost.final)
        cost = Cost(running, final, tuple(due))
    system = replace(
        system, equations=shifted(*system.equations), limits=tuple(map(on_new_clock, system.limits))
    )
    return replace(
        problem,
        system=system,
        start=states[-1],
        task=on_new_clock(task),
        cost=cost,
        horizon=(problem.steps - now) * problem.dt,
        uncertainty=None,
        definitions={},
    )
