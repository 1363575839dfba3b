"""From a plan on any grid to a verified run on the problem's own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stlguide.control.tracking import Tracker
from stlguide.evaluate.judge import Run, follow, judge, rank, replay
from stlguide.expr.tape import tape_of
from stlguide.planning import settings
from stlguide.planning.cuts import Cuts
from stlguide.planning.descent import retimed
from stlguide.planning.grid import Grid, Plan, sample_at
from stlguide.planning.start import Explorer
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget


class Finisher:
    """Keeps the `best` run of one search, with the grid and plan behind it."""

    explorer: Explorer  # what is planned for; runs are judged by the problem as it was given

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        budget: Budget,
        on_run: Callable[[Run], None],
    ) -> None:
        self._problem, self._rng, self._budget = problem, rng, budget
        self._on_run = on_run
        self.chords = 0  # raised for good once a plan has cut through something
        self.best: Run | None = None
        self.source: tuple[Grid, Plan] | None = None

    def fine_grid(self, like: Grid | None = None, cuts: np.ndarray | None = None) -> Grid:
        return self.explorer.fine_grid(like, self.chords, cuts)

    def __call__(self, grid: Grid, trajectory: np.ndarray, *, shifts: bool) -> Run:
        """Converge from a trajectory on `grid`, try `shifts` of the schedule, and verify."""
        fine = self.fine_grid(grid)
        plan, run = self._converge(fine, fine.resample(trajectory, grid.times))
        for better in retimed(fine, plan, self._rng, self._budget) if shifts else ():
            if better is not plan:
                plan, run = self._sharpened(fine, better)
        return run if run.solved or plan.violation else self._repair(fine, plan, run)

    def _converge(self, fine: Grid, guess: np.ndarray) -> tuple[Plan, Run]:
        (plan,) = fine.solve(guess[None], fine.final_effort, self._budget)
        if plan.violation == np.inf:  # the rough dynamics have a value where the exact have none
            rough = self.explorer.grid(fine.steps, fine.times[1], chords=self.chords)
            rough.cost_size = fine.cost_size
            (plan,) = rough.solve(guess[None], replace(settings.ROUGH, lifts=False), self._budget)
            (plan,) = fine.solve(plan.trajectory[None], fine.final_effort, self._budget)
        return self._sharpened(fine, plan)

    def _sharpened(self, fine: Grid, plan: Plan) -> tuple[Plan, Run]:
        """A hair may be lost to what was left unconverged, or to a passage with no inside."""
        run = self._verify(fine, plan)
        for effort in settings.SHARPER:
            if 0 < run.shortfall < settings.HAIR * fine.row_size.max() and not run.breaches:
                (exact,) = fine.solve(plan.trajectory[None], effort, self._budget)
                again = self._verify(fine, exact)
                if again.breaches or self._better(run, again) is again:
                    plan, run = replace(exact, violation=0.0), again
        return plan, run

    def _repair(self, fine: Grid, plan: Plan, run: Run) -> Run:
        """Mend what fails between samples.

        Cuts lift a path that grazes or bulges. Their slopes mislead deep inside an obstacle, so
        where a straight step cuts through one, points along every such line are kept clear first.
        """
        cuts = Cuts(fine, self._problem)
        enough = self._budget.work + settings.REPAIR_WORK
        for _ in range(settings.REPAIRS):
            if self._budget.work > enough and self.best and self.best.solved:
                break
            if not run.breaches:
                break
            if self.chords < settings.MOST_CHORDS and self._cuts_through(fine, plan, run):
                self.chords = min(4 * self.chords + 3, settings.MOST_CHORDS)
                fine = self.fine_grid(fine)
                cuts = Cuts(fine, self._problem)
            elif (planes := cuts.after(run)) is not None:
                fine = self.fine_grid(fine, planes)
            else:
                break
            plan, mended = self._converge(fine, plan.trajectory)
            if plan.violation and not mended.shortfall < run.shortfall / 2:
                break  # only another route can help
            run = mended
        return run

    def _cuts_through(self, fine: Grid, plan: Plan, run: Run) -> bool:
        """Whether the straight line across a faulted step is well inside what it must avoid."""
        steps, shares, _ = (np.array(column) for column in zip(*run.breaches, strict=True))
        points = sample_at(plan.trajectory, steps + shares)
        points[:, len(fine.problem.start) :] = run.inputs[steps]
        tape = tape_of(fine.problem.system.signals, fine.scheduler.sources)
        values = tape.stacked(*points.T, (steps + shares) * self._problem.dt) / fine.row_size[:, 0]
        bridges = fine.leveller.bridging(np.ascontiguousarray(plan.trajectory))
        return bool((bridges[:, steps] & (values < -settings.CUTTING_THROUGH)).any())

    def _verify(self, grid: Grid, plan: Plan) -> Run:
        problem, count = self._problem, len(self._problem.start)
        states, inputs = _split(problem, plan.trajectory)
        if problem.system.correction:  # a forecast, which is slow to replay and which a trial tests
            defects = (
                grid.dynamics.step(plan.trajectory[:-1], grid.times[:-1])[:, :count] - states[1:]
            )
            if abs(defects).sum() <= settings.CONVERGED * abs(np.diff(states, axis=0)).sum():
                run = judge(problem, states, problem.system.saturation(inputs))
            else:
                run = followed(problem, plan.trajectory)
        else:
            run = replay(problem, inputs)
            if not (abs(run.states - states) < 1e-7 * self.explorer.scene.size[:count]).all():
                run = run if run.solved else self._better(run, followed(problem, plan.trajectory))
            if 0 < run.shortfall < 1e-6 * grid.row_size.max():  # it may need inputs at their limits
                outward = 1e-6 * (inputs - self.explorer.scene.rest[-inputs.shape[1] :])
                run = self._better(run, replay(problem, inputs + outward))
        if self.offer(run):
            self.source = grid, plan
        return run

    def offer(self, run: Run) -> bool:
        """Keep a run if it is the best so far."""
        if self.best is not None and self._better(self.best, run) is self.best:
            return False
        self.best = run
        self._on_run(run)
        return True

    def _better(self, one: Run, other: Run) -> Run:
        return min(one, other, key=lambda run: rank(self._problem, run))


def followed(problem: Problem, trajectory: np.ndarray) -> Run:
    """Run under feedback. An unstable system magnifies the solver's last error; this removes it."""
    return follow(problem, Tracker(problem, *_split(problem, trajectory)).controller(holding=False))


def _split(problem: Problem, trajectory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The states and the inputs, without the outputs between them."""
    return trajectory[:, : len(problem.start)], trajectory[:-1, -len(problem.system.inputs) :]
