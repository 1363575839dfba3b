"""The interior-point method on one program after another, each much like the last."""

import time
from typing import NamedTuple

import numpy as np

from stlguide.expr.tree import names
from stlguide.ocp.batch_kernel import Batch
from stlguide.ocp.interior import OPTIMAL, Effort
from stlguide.ocp.interior_kernel import Workspace
from stlguide.ocp.program import Program

_WARM_GAP = 2.0  # times the tolerance: room for rows to change sides, which one iteration closes
_FROZEN = 3  # iterations from a warm start that keep its curvature of the dynamics


class Iterates(NamedTuple):
    """Each by stage. The multipliers are in typical costs."""

    points: np.ndarray  # (stages, variables)
    costate: np.ndarray  # (steps, carried)
    multipliers: np.ndarray  # (stages, constraints)


class Resumed:
    """The programs may differ in their times and parameters alone. They share a workspace."""

    def __init__(self, program: Program, cost_size: float) -> None:
        self._workspace, self._stages = Workspace(program), len(program.times)
        self._cost_size = cost_size
        self._costs_vary = not set(names(program.running, program.final)) <= set(program.variables)

    def load(self, program: Program) -> None:
        self._dynamics, self._times = program.dynamics, program.times
        if len(program.times) == self._stages:
            self._workspace.families = program.families
            if self._costs_vary:
                self._workspace.costs = program.cost_families
        else:
            self._workspace, self._stages = Workspace(program), len(program.times)

    def __call__(
        self, start: Iterates, levels: np.ndarray, effort: Effort, deadline: float, warm: bool
    ) -> tuple[Iterates, float, bool]:
        """Iterate at least once, and until it stops or the `deadline` has passed.

        Also gives the defects' norm, and whether it is an optimum that keeps every row. Unless
        `warm`, only the points of the `start` are used.
        """
        points, costate = start.points.copy(), start.costate * warm
        given = self._dynamics, self._times, points[None], costate[None]
        batch = Batch(self._workspace, *given, self._cost_size)
        batch.begin(levels[:, None], effort)
        (iterate,) = batch.iterates
        if warm:
            gap = _WARM_GAP * effort.tolerance * max(abs(iterate.cost), Program.least_cost)
            iterate.resume(start.multipliers.T, gap)
        for count in range(effort.iterations):
            batch.step(batch.iterates, 0.0, not (warm and 0 < count < _FROZEN))
            verdict = iterate.verdict(effort.feasibility, np.inf)
            if verdict or time.perf_counter() > deadline:
                break
        multipliers = np.zeros_like(start.multipliers)
        iterate.write_multipliers(multipliers.T)
        return Iterates(points, costate, multipliers), iterate.defect_norm, verdict == OPTIMAL
