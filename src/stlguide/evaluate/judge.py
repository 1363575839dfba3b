"""The verdict on one run, in words. Only a `Run` with no faults is solved."""

from dataclasses import dataclass, replace

import numpy as np

from stlguide.control.controller import Controller
from stlguide.evaluate.rollout import Control, rollout
from stlguide.evaluate.scores import Scores
from stlguide.expr.tape import tape_of
from stlguide.models.equations import Flow
from stlguide.problem.problem import Problem
from stlguide.stl.predicates import margin_of
from stlguide.stl.tree import And, Formula, margins

_MOST_FAULTS = 12


@dataclass(frozen=True)
class Run:
    """A trajectory and its verdict."""

    states: np.ndarray  # (N+1, n)
    inputs: np.ndarray  # (N, m)
    robustness: float  # the lower bound
    cost: float  # 0 if the problem has none
    faults: tuple[str, ...]  # in words, each reason why it is not solved
    shortfall: float  # how far it is from solved: missing margin plus broken limits
    # Where it fails between samples: each a step, a share of that step, and by how much.
    breaches: tuple[tuple[int, float, float], ...] = ()

    @property
    def solved(self) -> bool:
        return not self.faults


def rank(problem: Problem, run: Run) -> tuple[bool, float, float]:
    """A key that sorts the better of two runs first."""
    return not run.solved, run.shortfall, run.cost if problem.cost else -run.robustness


def replay(problem: Problem, inputs: np.ndarray) -> Run:
    """Saturate `inputs`, (N, m), apply them to the model and judge the result."""
    inputs = problem.system.saturation(np.asarray(inputs, float))
    if isinstance((whole := problem.augmented).dynamics, Flow):
        return _judged(problem, whole.dynamics.run(whole.start, inputs), inputs)
    return _on_model(problem, lambda _, k: inputs[k])


def follow(problem: Problem, policy: Controller) -> Run:
    """Run `policy` on the model and judge the result."""
    return _on_model(problem, lambda x, k: policy.act(x, k * problem.dt))


@np.errstate(all="ignore")
def _on_model(problem: Problem, control: Control) -> Run:
    whole, dt, sizes = problem.augmented, problem.dt, (problem.steps, len(problem.system.inputs))
    step = whole.dynamics.step
    run = rollout(lambda point, k: step(point, k * dt), control, whole.start, *sizes)
    return _judged(problem, *run)


@np.errstate(all="ignore")
def _judged(problem: Problem, *run: np.ndarray) -> Run:
    """Of the states and inputs of `problem.augmented`."""
    return as_seen(problem, judge(problem.augmented, *map(np.ascontiguousarray, run)))


def as_seen(problem: Problem, run: Run) -> Run:
    """A run of `problem.augmented`, without the states that this adds."""
    return replace(run, states=np.ascontiguousarray(run.states[:, : len(problem.start)]))


def judge(problem: Problem, states: np.ndarray, inputs: np.ndarray) -> Run:
    """Judge a trajectory as it was recorded, on the model or on a plant."""
    return verdict(Scores(problem, states[None], inputs[None]))


def verdict(scores: Scores) -> Run:
    """Of a batch of one run."""
    problem, states, inputs = scores.problem, scores.states[0], scores.inputs[0]
    if not scores.finite[0]:
        return Run(states, inputs, -np.inf, np.inf, (_not_finite(problem, states),), np.inf)

    robustness, faults, shortfall = float(scores.robustness[0]), [], float(scores.broken[0])
    if not scores.meets_task[0]:
        shortfall += max(problem.min_robustness, 0) - robustness
        short = f"robustness is {robustness:.4g}, short of {problem.min_robustness:g}"
        faults.append(short if robustness < problem.min_robustness else "the task is not true")
    for limit, (slack,) in zip(problem.system.limits, scores.slacks, strict=True):
        if slack.min() < 0:
            when = problem.times[slack.argmin()]
            part = _worst_part(limit, scores, int(slack.argmin()))
            faults.append(f"the limit {part} is broken by {-slack.min():.3g} at t = {when:g}")
    for name, fractions in zip(problem.system.integers, scores.fractions[0].T, strict=True):
        if fractions.any():
            faults.append(f"{name} is no whole number at t = {problem.times[fractions.argmax()]:g}")
    breaches = []
    for condition in filter(lambda condition: condition.failures, scores.kept):
        breaches += [(k, share, depth) for k, (depth, share) in condition.failures.items()]
        step, (depth, _) = max(condition.failures.items(), key=lambda failure: failure[1])
        shortfall += depth
        when = problem.times[step]
        faults.append(f"{condition.label} fails by {depth:.3g} between samples, after t = {when:g}")
    if len(faults) > _MOST_FAULTS:
        faults[_MOST_FAULTS:] = [f"and {len(faults) - _MOST_FAULTS} more faults"]
    cost = float(scores.cost[0])
    return Run(states, inputs, robustness, cost, tuple(faults), shortfall, tuple(breaches))


def _worst_part(limit: Formula, scores: Scores, sample: int) -> Formula:
    """Of a limit on a whole array, the entry that is broken most."""
    while isinstance(limit, And) and len(margins(limit)) > 2:
        tape = tape_of(tuple(scores.signals), tuple(map(margin_of, limit.operands)))
        limit = limit.operands[tape.stacked(*scores.signals.values())[:, 0, sample].argmin()]
    return limit


def _not_finite(problem: Problem, states: np.ndarray) -> str:
    lost = ~np.isfinite(states).all(1)
    if not (lost.any() and problem.system.continuous):
        return "the run is not finite"
    return (
        f"the run is not finite: after t = {problem.times[max(lost.argmax() - 1, 0)]:g} the rates "
        "blow up, have no value, or switch back and forth without end"
    )
