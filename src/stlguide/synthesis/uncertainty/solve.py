"""Solving under uncertainty: the cheapest controller shown to succeed as often as required."""

import math
import time
from dataclasses import replace

import numpy as np

from stlguide.errors import InputError
from stlguide.problem import Problem
from stlguide.solution import Observer, Progress, Solution
from stlguide.synthesis.planner import plan, routes
from stlguide.synthesis.uncertainty.estimate import CONFIDENCE, Estimate, estimate_success
from stlguide.synthesis.uncertainty.tightening import Design, Tightener

MOST_PROBABILITY = 0.9999
_ATTEMPTS = 3  # at certifying; they share the risk, so the bound holds whichever one passes
_FRESH_STREAM = 2
_INPUT_SHARES = (1.0, 0.9, 0.75, 0.6)
_FIRST_SIGMAS, _FIRST_STIFFNESS = 3.0, 2.0
_EVEN_WITHOUT_NOISE = "no plan was found even without noise; solve without [uncertainty] to see why"


class _OutOfTime(Exception):
    pass


def solve_uncertain(
    problem: Problem,
    *,
    seed: int = 0,
    time_limit: float | None = None,
    observer: Observer | None = None,
) -> Solution:
    """Solved only if fresh runs bound the probability of success above the one required."""
    assert problem.uncertainty
    began, required = time.perf_counter(), problem.uncertainty.probability
    if required > MOST_PROBABILITY:
        raise InputError(
            f"uncertainty.probability: showing {required:g} takes too many runs; "
            f"the most is {MOST_PROBABILITY}"
        )
    allowed = 1 - required
    pilot_runs, fresh_runs = max(2000, round(30 / allowed)), max(10_000, round(100 / allowed))
    # Enough above what is required that neither sample's own error is likely to undo it.
    reserve = math.sqrt(required * allowed) * (1.6 / pilot_runs**0.5 + 2.2 / fresh_runs**0.5)
    designs: list[Design] = []
    history: list[Progress] = []

    def tick(design: Design) -> None:
        designs.append(design)
        best = min(designs, key=tightener.rank)
        reached = best.run.solved and best.pilot.probability >= tightener.aim
        figures = len(designs) * pilot_runs, best.run.cost, best.run.robustness, reached
        history.append(Progress("margins", len(designs) / (len(designs) + 4), *figures))
        if observer:
            observer(history[-1])
        if time_limit is not None and time.perf_counter() - began > time_limit:
            raise _OutOfTime

    tightener, stopped = Tightener(problem, required + reserve, pilot_runs, seed, tick), ""
    for attempt in range(_ATTEMPTS):
        try:
            if not designs:
                tightener.tried(plan(problem, seed), _FIRST_SIGMAS, _FIRST_STIFFNESS, 1.0)
            if designs[0].run.solved:
                _improve(tightener, min(designs, key=tightener.rank))
        except (KeyboardInterrupt, _OutOfTime) as error:
            if not designs:
                raise
            stopped = "time limit" if isinstance(error, _OutOfTime) else "interrupted"
        best = min(designs, key=tightener.rank)
        stream = seed, _FRESH_STREAM, attempt
        fresh = estimate_success(problem, best.policy, runs=fresh_runs, seed=stream)
        fresh = replace(fresh, risk=(1 - CONFIDENCE) / _ATTEMPTS)
        hopeless = not best.run.solved or best.pilot.probability < tightener.aim
        if fresh.bound >= required or hopeless or stopped:
            break
        tightener = replace(tightener, aim=1 - (1 - max(tightener.aim, best.pilot.probability)) / 2)

    run, advice = best.run, [str(fresh)]
    if fresh.bound < required:
        fault = f"the probability of success is not shown to reach {required:g}"
        run = replace(run, faults=(*run.faults, fault))
        advice.append(_what_helps(problem, fresh) if best.run.solved else _EVEN_WITHOUT_NOISE)
    return Solution(
        problem,
        run,
        best.policy,
        "auto",
        seed,
        len(designs) * pilot_runs + (attempt + 1) * fresh_runs,
        time.perf_counter() - began,
        tuple(history),
        stopped=stopped,
        advice=tuple(advice),
        details={**fresh.summary(), "required_probability": required},
    )


def _improve(tightener: Tightener, best: Design) -> None:
    """Climb over the feedback's stiffness and the room left for it, tightening at each."""
    best = tightener.tightened(best, best.stiffness, best.input_share)
    # The cheapest route without noise may lead through a gap that noise closes.
    margin = tightener.margin(best.run, best.stiffness, best.sigmas)
    (wide,) = routes(tightener.problem, tightener.seed, extra_margin=margin, count=1)
    cheaper = wide.cost < best.run.cost - 0.01 * abs(best.run.cost)
    if wide.solved and (cheaper or best.pilot.probability < tightener.aim):
        other = tightener.tightened(replace(best, run=wide), best.stiffness, best.input_share)
        best = min(best, other, key=tightener.rank)
    seen = {(best.stiffness, best.input_share)}
    while choices := [choice for choice in _neighbours(tightener, best) if choice not in seen]:
        seen.add(choices[0])
        best = min(best, tightener.tightened(best, *choices[0]), key=tightener.rank)


def _neighbours(tightener: Tightener, design: Design) -> list[tuple[float, float]]:
    stiffness, share = design.stiffness, design.input_share
    choices = [(2 * stiffness, share), (stiffness / 2, share)]
    if design.pilot.probability >= tightener.aim:
        choices.reverse()
    elif _saturates(tightener.problem, design):
        choices += [(stiffness, smaller) for smaller in _INPUT_SHARES if smaller < share][:1]
    stiffest = max(tightener.problem.steps / 30, 2.0)  # where the response takes a step or two
    return [choice for choice in choices if 0.5 <= choice[0] <= stiffest]


def _saturates(problem: Problem, design: Design) -> bool:
    """Whether the plan uses nearly all of the inputs that it may."""
    boosted = design.run.inputs * 1.1 / design.input_share
    return not np.allclose(problem.system.saturation(boosted), boosted)


def _what_helps(problem: Problem, fresh: Estimate) -> str:
    lower = f"a required probability of {math.floor(100 * fresh.bound) / 100:g} could be met; "
    margin = "a smaller min_robustness, " if problem.min_robustness > 0 else ""
    return f"{lower * (fresh.bound >= 0.5)}{margin}larger regions or stronger inputs would help"
