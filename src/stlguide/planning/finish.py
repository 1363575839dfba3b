"""From a plan on any grid to a verified run on the problem's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stlguide.control.tracking import track
from stlguide.evaluate.between import breaches
from stlguide.evaluate.judge import Run, judge, rank, replay, signals_of, simulate
from stlguide.expr.tree import Expr
from stlguide.ocp.dynamics import Correction
from stlguide.ocp.interior import Effort
from stlguide.planning.descent import Descent
from stlguide.planning.grid import Grid, Plan
from stlguide.planning.moves import Neighbours
from stlguide.planning.scene import Scene
from stlguide.planning.scheduler import ExtraMargin
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget

_FINAL = Effort(
    tolerance=2e-4,
    feasibility=1e-8,
    iterations=80,
    inside=1e-6,
    first_gap=0.1,
    penalty=30,
    lifts=False,
)
_PATIENCE, _BUDGET = 12, 400.0
_GRAZING = 1e-3  # in typical sizes
_REPAIRS, _MOST_CHORDS = 6, 63


class Finisher:
    """Makes the grids of one search, and keeps its `best` run with the grid and plan behind it."""

    def __init__(
        self,
        scene: Scene,
        rng: np.random.Generator,
        budget: Budget,
        correction: Correction | None,
        extra_margin: ExtraMargin,
        on_run: Callable[[], None],
    ) -> None:
        self._scene, self._problem, self._rng, self._budget = scene, scene.problem, rng, budget
        self._correction, self._extra_margin, self._on_run = correction, extra_margin, on_run
        self._chords = 0  # raised for good once a plan has cut through something
        self.best: Run | None = None
        self.source: tuple[Grid, Plan] | None = None

    def grid(
        self, steps: int, dt: float, repeats: int = 1, tightening: np.ndarray | float = 0.0
    ) -> Grid:
        given, exact, ratio = self._extra_margin, self._correction, dt / self._problem.dt

        def extra(table: Sequence[Expr]) -> np.ndarray:
            return np.add(given(table) if callable(given) else given, tightening)

        correction = None if exact is None else exact.scaled(ratio)
        return Grid(
            self._scene,
            steps,
            dt,
            repeats,
            correction=correction,
            extra_margin=extra,
            chords=self._chords,
        )

    def fine_grid(self, like: Grid | None = None, tightening: np.ndarray | float = 0.0) -> Grid:
        fine = self.grid(self._problem.steps, self._problem.dt, 1, tightening)
        if like:
            fine.cost_size = like.cost_size
        return fine

    def __call__(self, grid: Grid, trajectory: np.ndarray, *, shifts: bool) -> Run:
        """Converge from a trajectory on `grid`, try `shifts` of the schedule, and verify."""
        fine = grid if grid.steps == self._problem.steps else self.fine_grid(grid)
        (plan,) = fine.solve(fine.resample(trajectory, grid.times)[None], _FINAL, self._budget)
        run = self._verify(fine, plan)
        if shifts:
            neighbours = Neighbours(fine, self._rng, local=not plan.violation)
            descent = Descent(fine, neighbours, _FINAL, self._budget, _PATIENCE, _BUDGET)
            for better, *_ in descent([plan]):
                if better is not plan:
                    plan, run = better, self._verify(fine, better)
        # A hair may be lost to what the solver left unconverged, or to a passage with no inside.
        for inside in (1e-5, 0.0):
            if 0 < run.shortfall < 3e-6 * fine.row_size.max():
                effort = replace(_FINAL, tolerance=1e-7, feasibility=1e-12, inside=inside)
                (exact,) = fine.solve(plan.trajectory[None], effort, self._budget)
                run = self._better(run, self._verify(fine, exact))
        return run if run.solved or plan.violation else self._repair(fine, plan, run)

    def _repair(self, fine: Grid, plan: Plan, run: Run) -> Run:
        """Mend what fails between samples.

        A step that grazes is lifted at its ends. One that cuts through is not helped by that, and
        then points within every step are kept clear too.
        """
        problem, tightening = self._problem, np.zeros(self._problem.steps + 1)
        deepest = 2 * _GRAZING * fine.row_size.min()
        for _ in range(_REPAIRS):
            signals = list(signals_of(problem, run.states, run.inputs).values())
            if not (found := breaches(problem, run.states, run.inputs, signals)):
                break
            depths = np.max([breach.depths for breach in found], axis=0)
            if depths.max() > deepest / 2:
                self._chords, tightening = min(4 * self._chords + 3, _MOST_CHORDS), 0 * tightening
            else:
                tightening = tightening + np.convolve(depths, [0.3, 1.1, 1.1, 0.3])[1:-1]
            deepest = depths.max()
            fine = self.fine_grid(fine, tightening)
            (mended,) = fine.solve(plan.trajectory[None], _FINAL, self._budget)
            if not mended.violation:
                plan, run = mended, self._verify(fine, mended)
            elif not tightening.any():
                break  # only another route can help
        return run

    def _verify(self, grid: Grid, plan: Plan) -> Run:
        problem, count = self._problem, len(self._problem.start)
        states, inputs = plan.trajectory[:, :count], plan.trajectory[:-1, count:]
        if self._correction:
            run = judge(problem, states, problem.system.saturation(inputs))
        else:
            run = replay(problem, inputs)
            if not (abs(run.states - states) < 1e-7 * self._scene.size[:count]).all():
                run = run if run.solved else self._better(run, followed(problem, plan.trajectory))
            if 0 < run.shortfall < 1e-6:  # the task may need inputs at their very limits
                outward = 1e-6 * (inputs - self._scene.rest[count:])
                run = self._better(run, replay(problem, inputs + outward))
        if self.offer(run):
            self.source = grid, plan
        return run

    def offer(self, run: Run) -> bool:
        """Keep a run if it is the best so far."""
        if self.best is not None and self._better(self.best, run) is self.best:
            return False
        self.best = run
        self._on_run()
        return True

    def _better(self, one: Run, other: Run) -> Run:
        return min(one, other, key=lambda run: rank(self._problem, run))


def followed(problem: Problem, trajectory: np.ndarray) -> Run:
    """Run under feedback. An unstable system magnifies the solver's last error; this removes it."""
    count = len(problem.start)
    policy = track(problem, trajectory[:, :count], trajectory[:-1, count:])

    def control(k: int, x: list[float]) -> list[float]:
        state = np.array(x) if np.isfinite(x).all() else np.array(problem.start)
        return policy(state, k * problem.dt).tolist()

    return judge(problem, *simulate(problem, control))
