"""The judge: a float64 replay with exact robustness. Nothing else decides what is solved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stlguide.evaluate.between import breaches
from stlguide.expr.tape import Tape, tape_of
from stlguide.expr.tree import TIME
from stlguide.models.system import System
from stlguide.problem.problem import Problem
from stlguide.stl.predicates import margin_of
from stlguide.stl.robustness import evaluate

ROUNDING = 1e-9  # allowed in limits and in the margin: 4.64 - 4.04 is less than twice 0.3


@dataclass(frozen=True)
class Run:
    """A trajectory and its verdict."""

    states: np.ndarray  # (N+1, n)
    inputs: np.ndarray  # (N, m)
    robustness: float  # the lower bound
    cost: float  # 0 if the problem has none
    faults: tuple[str, ...]  # in words, each reason why it is not solved
    shortfall: float  # how far it is from solved: missing margin plus broken limits

    @property
    def solved(self) -> bool:
        return not self.faults


def rank(problem: Problem, run: Run) -> tuple[bool, float, float]:
    """A key that sorts the better of two runs first."""
    return not run.solved, run.shortfall, run.cost if problem.cost else -run.robustness


@lru_cache(maxsize=32)
def step_tape(system: System, dt: float) -> Tape:
    return Tape(system.signals, system.step(dt))


def simulate(
    problem: Problem, control: Callable[[int, list[float]], Sequence[float]]
) -> tuple[np.ndarray, np.ndarray]:
    """States and inputs from the start, with `control(k, x)` giving inputs within their limits."""
    step = step_tape(problem.system, problem.dt).floats
    states, inputs = [list(problem.start)], []
    for k in range(problem.steps):
        inputs.append(control(k, states[-1]))
        states.append(step(*states[-1], *inputs[-1], k * problem.dt))
    return np.array(states, float), np.array(inputs, float)


def replay(problem: Problem, inputs: np.ndarray) -> Run:
    """Saturate `inputs`, (N, m), apply them to the model and judge the result."""
    rows = problem.system.saturation(np.asarray(inputs, float)).tolist()
    return judge(problem, *simulate(problem, lambda k, _: rows[k]))


def signals_of(problem: Problem, states: np.ndarray, inputs: np.ndarray) -> dict[str, np.ndarray]:
    """Every signal by name, with time on the last axis. Leading axes are a batch."""
    held = np.concatenate([inputs, inputs[..., -1:, :]], axis=-2)
    columns = (*np.moveaxis(states, -1, 0), *np.moveaxis(held, -1, 0), problem.times)
    return dict(zip(problem.system.signals, columns, strict=True))


def cost_of(problem: Problem, signals: dict[str, np.ndarray]) -> np.ndarray:
    """The cost of each trajectory in `signals_of`."""
    cost = problem.cost
    if cost is None:
        return np.zeros(signals[problem.system.states[0]].shape[:-1])
    running, final = tape_of(tuple(signals), (cost.running, cost.final)).stacked(*signals.values())
    total = signals[TIME][1] * running[..., :-1].sum(-1) + final[..., -1]
    return total + sum(weight * when for weight, when in arrivals(problem, signals))


def arrivals(
    problem: Problem, signals: dict[str, np.ndarray]
) -> Iterator[tuple[float, np.ndarray]]:
    """The weight and the time of each arrival that the cost pays for."""
    for place, weight in problem.cost.arrival if problem.cost else ():
        (margin,) = tape_of(tuple(signals), (margin_of(place),)).stacked(*signals.values())
        arrived, times = margin >= problem.min_robustness, signals[TIME]
        yield weight, np.where(arrived, times, times[-1]).min(-1)


def judge(problem: Problem, states: np.ndarray, inputs: np.ndarray) -> Run:
    """Judge a trajectory as it was recorded, on the model or on a plant."""
    signals = signals_of(problem, states, inputs)
    verdict = evaluate(problem.task, signals, problem.times)
    robustness, cost = float(verdict.lower), float(cost_of(problem, signals))
    if not (np.isfinite(states).all() and np.isfinite(inputs).all() and np.isfinite(cost)):
        return Run(states, inputs, -np.inf, np.inf, ("the run is not finite",), np.inf)

    faults, shortfall = [], 0.0
    if not robustness >= problem.min_robustness - ROUNDING:
        shortfall = float(np.nan_to_num(problem.min_robustness - robustness, nan=np.inf))
        faults.append(f"robustness is {robustness:.4g}, short of {problem.min_robustness:g}")
    elif not verdict.satisfied:
        shortfall = max(-robustness, 0.0)
        faults.append("the task is not true")
    else:
        for breach in breaches(problem, states, inputs, list(signals.values())):
            depth, when = float(breach.depths.max()), problem.times[breach.depths.argmax()]
            shortfall += depth
            faults.append(
                f"{breach.label} fails by {depth:.3g} between samples, after t = {when:g}"
            )
    limits = problem.system.limits
    slacks = tape_of(tuple(signals), tuple(map(margin_of, limits))).stacked(*signals.values())
    for limit, slack in zip(limits, slacks, strict=True):
        if not slack.min() >= -ROUNDING:
            shortfall += float(np.nan_to_num(-slack.min(), nan=np.inf))
            when = problem.times[slack.argmin()]
            faults.append(f"the limit {limit} is broken by {-slack.min():.3g} at t = {when:g}")
    return Run(states, inputs, robustness, cost, tuple(faults), shortfall)
