"""A proven upper bound on robustness. Reaching it ends a search; no margin above it can be met."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from stlguide.evaluate.judge import Run
from stlguide.expr.calculus import ONE, terms
from stlguide.expr.intervals import Interval, bounds
from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr, names
from stlguide.models.system import System
from stlguide.problem.problem import Problem
from stlguide.stl.normal import Node, NormalForm
from stlguide.stl.predicates import conjuncts
from stlguide.stl.schedule import Reading
from stlguide.stl.timeline import Timeline


def signal_ranges(system: System) -> dict[str, Interval]:
    """The bounds that the limits put on single states and inputs."""
    saturation = system.saturation
    ranges = dict.fromkeys(system.states, (-np.inf, np.inf))
    ranges |= zip(system.inputs, zip(saturation.low, saturation.high, strict=True), strict=True)
    for margin in saturation.others:
        summands = terms(margin)
        offset = summands.pop(ONE, 0.0)
        if len(summands) == 1 and (name := next(iter(summands)).name) in ranges:
            (slope,), (low, high) = summands.values(), ranges[name]
            if slope:
                edge = -offset / slope
                ranges[name] = (max(low, edge), high) if slope > 0 else (low, min(high, edge))
    return ranges


def upper_bound(problem: Problem, form: NormalForm) -> tuple[float, Node | None, int]:
    """The bound and, if it is below the margin, the condition and sample that set it.

    Each condition has its known value at the start, and afterwards the most that it can ever have.
    """
    system = problem.system
    ranges = signal_ranges(system) | {TIME: (0.0, problem.horizon)}
    conditions: list[Node] = []

    def cut(node: Node) -> Node:
        if node.margin is None:
            return replace(node, children=tuple(map(cut, node.children)))
        conditions.append(node)
        return Node("predicate", index=len(conditions) - 1)

    outline = NormalForm(cut(form.root), ())

    def limits(condition: Node) -> tuple[float, float]:
        """The most at the start, and afterwards."""
        assert condition.margin is not None
        margin = condition.margin
        most = _most(margin, ranges)
        if set(names(margin)).isdisjoint(system.inputs):
            return tape_of((*system.states, TIME), (margin,)).floats(*problem.start, 0.0)[0], most
        return most, most

    best = np.array([limits(condition) for condition in conditions]).repeat([1, problem.steps], 1)
    reading = Reading(outline, best[:, None], Timeline(problem.times))
    bound = float(reading.robustness[0])
    if bound >= problem.min_robustness or (decided := reading.weakest()) is None:
        return bound, None, 0
    condition, sample = conditions[decided[0]], decided[1]
    to_blame = (part for part in condition.conjuncts if limits(part)[min(sample, 1)] == bound)
    return bound, next(to_blame, condition), sample


def _most(margin: Expr, ranges: dict[str, Interval]) -> float:
    if margin.op == "max":
        return max(_most(part, ranges) for part in margin.args)
    if margin.op != "min":
        return bounds(margin, ranges)[1]
    most = min(_most(part, ranges) for part in margin.args)
    # Opposite faces of a box: the lesser of two numbers is at most their mean.
    sums = [terms(part) for part in conjuncts(margin)[:32]]
    for one, other in combinations(sums, 2):
        if all(one.get(t, 0) == -other.get(t, 0) for t in one | other if t is not ONE):
            most = min(most, (one.get(ONE, 0) + other.get(ONE, 0)) / 2)
    return most


def proven(problem: Problem, run: Run) -> tuple[str, float | None]:
    return "solved" if run.solved else "not solved", None
