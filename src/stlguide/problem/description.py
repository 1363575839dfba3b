"""A problem as plain data, for the fingerprint of resumable work."""

from typing import Any

from stlguide.expr.tree import Expr, to_rows
from stlguide.problem.problem import Problem
from stlguide.stl.predicates import margin_of
from stlguide.stl.tree import Past, Temporal, margins, subformulas


def describe(problem: Problem) -> list[Any]:
    """The same in every process. Journals are stored under its digest, so its form is fixed."""
    system = problem.system
    shape = [
        [
            type(part).__name__,
            repr(part.window) if isinstance(part, Temporal | Past) else getattr(part, "count", ""),
        ]
        for part in subformulas(problem.task)
    ]
    numbers = [problem.start, problem.dt, problem.steps, problem.min_robustness]
    graphs = to_rows(expressions_of(problem))
    model = [system.simulator.digest] if system.simulator else []
    return [system.signals, system.continuous, graphs, shape, numbers, *model, *system.integers]


def expressions_of(problem: Problem) -> list[Expr]:
    """The equations, the margins of the task and of the limits, and the terms of the cost."""
    system, cost = problem.system, problem.cost
    graphs = [*system.equations, *margins(problem.task, *system.limits)]
    if cost:
        graphs += [cost.running, cost.final, *(margin_of(at) * rate for at, rate in cost.arrival)]
    return graphs
