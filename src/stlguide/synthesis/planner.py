"""The default method: sketch routes, search schedules on a coarse grid, polish, verify."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stlguide.controllers.tracking import track
from stlguide.expressions.tree import Expr
from stlguide.problem import Problem
from stlguide.solution import Observer, Progress
from stlguide.synthesis.polish.dynamics import Correction
from stlguide.synthesis.polish.interior import Effort
from stlguide.synthesis.search.descent import Descent
from stlguide.synthesis.search.grid import Grid, Plan
from stlguide.synthesis.search.moves import Neighbours
from stlguide.synthesis.search.resolution import coarse_grid
from stlguide.synthesis.search.scene import Scene
from stlguide.synthesis.search.scheduler import ExtraMargin
from stlguide.synthesis.search.sketch import Sketcher
from stlguide.tunnelling import breaches
from stlguide.verify import Run, judge, rank, replay, signals_of, simulate

_ROUGH = Effort(tolerance=1e-3, feasibility=1e-4, iterations=50, inside=1e-4)
_FINAL = Effort(tolerance=1e-4, feasibility=1e-8, iterations=100, inside=1e-6, first_gap=0.1, price=30)
_PATIENCE, _FINE_PATIENCE = 64, 12
_SKETCHES_A_VISIT, _MOST_SKETCHES = 6, 24
_FINISHED, _REPAIRS = 3, 4
_SEARCH_SHARE = 0.75  # of a time limit; the rest is for the final polish
import os
VERB = float(os.environ.get("VERB", 0))


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Stages:
    """Which stages of the search run. Turning one off shows what it contributes."""

    sketches: bool = True
    moves: bool = True
    attempts: int = 4


class Planner:
    """One search. `best` is the best verified run so far."""

    def __init__(
        self,
        problem: Problem,
        seed: int = 0,
        *,
        correction: Correction | None = None,
        extra_margin: ExtraMargin | None = None,
        time_limit: float | None = None,
        observer: Observer | None = None,
        stages: Stages = Stages(),  # noqa: B008 (frozen)
    ) -> None:
        self.problem, self._stages, self._observer = problem, stages, observer
        self._correction, self._extra = correction, 0.0 if extra_margin is None else extra_margin
        self._started, self._time_limit = time.perf_counter(), np.inf if time_limit is None else time_limit
        self._deadline = self._started + _SEARCH_SHARE * self._time_limit
        self._rng = np.random.default_rng(seed)
        self.scene = Scene(problem, self._rng)
        self._chords = 0
        self._unfinished: tuple[Grid, Plan] | None = None
        self.best: Run | None = None
        self.closest: tuple[Grid, Plan] | None = None  # the plan behind `best`
        self.history: list[Progress] = []
        self.polished = 0
        self.stopped = ""
        self.t0 = time.process_time()

    def log(self, what, plans=()):
        if VERB:
            from stlguide.synthesis.polish.interior import STATS
            print(f"  {time.process_time()-self.t0:.3f} {what} {list(map(int, STATS))}", " ".join(f"{p.objective:.4g}" + (f"/{p.violation:.1g}" if p.violation else "") for p in plans[:12]))

    def search(self) -> Run:
        """Try ever harder until the problem is solved. A time limit or Ctrl-C ends that early."""
        try:
            hopeless = self.scene.ceiling < self.problem.min_robustness
            for attempt in range(1 if hopeless else self._stages.attempts):
                grid, plans = self._explore(attempt)
                # A coarse grid can flatter a route, so rivals that might still win are finished too.
                for plan in plans[: 1 if grid.steps == self.problem.steps else _FINISHED]:
                    if plan is plans[0] or self._might_win(plan):
                        self._finish(grid, plan)
                if self.best and self.best.solved:
                    break
        except (_OutOfTime, KeyboardInterrupt) as stop:
            self.stopped = "time limit" if isinstance(stop, _OutOfTime) else "interrupted"
            self._salvage()
        assert self.best
        return self.best

    def routes(self, count: int) -> list[Run]:
        """The best plan along each of up to `count` distinct routes, best first."""
        grid, plans = self._explore(0)
        runs = [self._finish(grid, plan, shifts=False) for plan in plans[:count]]
        return sorted(runs, key=lambda run: rank(self.problem, run))

    def refine(self, states: np.ndarray, inputs: np.ndarray, *, shifts: bool = True) -> Run:
        """The local optimum near a trajectory."""
        fine = self._grid(self.problem.steps, self.problem.dt)
        guess = np.c_[states, np.r_[inputs, inputs[-1:]]]
        fine.expect_cost(fine.assess(guess[None])[1][0])
        return self._polish(fine, guess, shifts)

    def _might_win(self, plan: Plan) -> bool:
        assert self.best
        if plan.violation or not self.best.solved:
            return not plan.violation
        objective = rank(self.problem, self.best)[-1]
        return plan.objective < objective - 0.005 * abs(objective)

    def _tick(self) -> None:
        if time.perf_counter() > self._deadline:
            raise _OutOfTime

    def _grid(self, steps: int, dt: float, repeats: int = 1, tightening: np.ndarray | float = 0.0) -> Grid:
        correction = exact = self._correction
        if exact and steps != self.problem.steps:

            def correction(x: np.ndarray, u: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                shift, tilt = exact(x, u, t)
                return shift * (dt / self.problem.dt), tilt * (dt / self.problem.dt)

        def extra(table: Sequence[Expr]) -> np.ndarray:
            return np.add(self._extra(table) if callable(self._extra) else self._extra, tightening)

        return Grid(self.scene, steps, dt, repeats, correction=correction, extra_margin=extra, chords=self._chords)

    def _explore(self, attempt: int) -> tuple[Grid, list[Plan]]:
        """The best plan of each route on a coarse grid. Later attempts look closer and longer."""
        grid = self._grid(*coarse_grid(self.scene, 1 + attempt))
        sketcher = Sketcher(grid, self._rng)
        guesses = sketcher(_MOST_SKETCHES, (1 + attempt) * self._stages.sketches, self._tick)
        guesses = guesses[: _SKETCHES_A_VISIT * max(sketcher.visits, 1) * (1 + attempt)]
        self.log(f"sketched {sketcher.evaluated} on {grid.steps}")
        plans = grid.solve(guesses, _ROUGH, self._tick)
        self.log("first", plans)
        self.polished += len(plans)
        plans = self._descend(grid, plans, _ROUGH, _PATIENCE, local=False)
        self.log("descent", plans)
        return grid, plans

    def _descend(self, grid: Grid, plans: list[Plan], effort: Effort, patience: float, *, local: bool) -> list[Plan]:
        neighbours = Neighbours(grid, self._rng, local=local)
        descent = Descent(grid, neighbours, effort, patience * self._stages.moves, self._tick)
        descent.add(plans)
        while True:
            best = descent.plans[0]
            self._unfinished = grid, best
            cost = float(best.objective) if self.problem.cost else 0.0
            self._report("polishing" if local else "searching", cost, float(best.robustness), False)
            if VERB > 1: self.log("step", descent.plans)
            if (count := descent.step()) is None:
                return descent.plans
            self.polished += count

    def _finish(self, grid: Grid, plan: Plan, *, shifts: bool = True) -> Run:
        if grid.steps == self.problem.steps:
            return self._polish(grid, plan.trajectory, False)
        fine = self._grid(self.problem.steps, self.problem.dt)
        fine.cost_size = grid.cost_size
        return self._polish(fine, fine.resample(plan.trajectory, grid.times), shifts)

    def _polish(self, fine: Grid, guess: np.ndarray, shifts: bool) -> Run:
        """Converge on the problem's own grid, verify, and repair what fails between samples."""
        problem, tightening = self.problem, np.zeros(self.problem.steps + 1)
        (plan,) = fine.solve(guess[None], _FINAL, self._tick)
        self.polished += 1
        self.log("fine", [plan])
        if shifts or plan.violation:
            patience = _FINE_PATIENCE * (2 if plan.violation else 1)
            plan = self._descend(fine, [plan], _FINAL, patience, local=not plan.violation)[0]
            self.log("fine descent", [plan])
        run = self._verify(fine, plan)
        for _ in range(_REPAIRS):
            if run.solved or plan.violation:
                break
            signals = list(signals_of(problem, run.states, run.inputs).values())
            if not (found := breaches(problem, run.states, run.inputs, signals)):
                break
            # Lift the ends of each step by the depth of its dip, and keep its middle clear too.
            depths = np.max([breach.depths for breach in found], axis=0)
            if depths.max() > 1e-3 * fine.row_size.min() and not self._chords:
                self._chords = 3
            else:
                depths = np.convolve(depths, [0.5, 1.5, 1.5, 0.5], "full")[1:-1]
                tightening += depths
            cost_size = fine.cost_size
            fine = self._grid(problem.steps, problem.dt, 1, tightening)
            fine.cost_size = cost_size
            (plan,) = fine.solve(plan.trajectory[None], _FINAL, self._tick)
            self.log("repair", [plan])
            run = self._verify(fine, plan)
        return run

    def _verify(self, grid: Grid, plan: Plan) -> Run:
        problem, count = self.problem, len(self.problem.start)
        states, inputs = plan.trajectory[:, :count], plan.trajectory[:-1, count:]
        if self._correction:
            run = judge(problem, states, problem.system.saturation(inputs))
        else:
            run = replay(problem, inputs)
            strayed = not (abs(run.states - states) < 1e-7 * self.scene.size[:count]).all()
            if strayed and not run.solved:
                run = min(run, _followed(problem, states, inputs), key=lambda r: rank(problem, r))
        if self.best is None or rank(problem, run) < rank(problem, self.best):
            self.best, self.closest = run, (grid, plan)
        self._unfinished = None
        self._report("verified", self.best.cost, self.best.robustness, self.best.solved)
        self.log(f"verified {run.cost} {run.faults}")
        return run

    def _salvage(self) -> None:
        """Make what there is into a verified run, polished if there is time."""
        problem, count = self.problem, len(self.problem.start)
        if self._unfinished is None:
            self.best = self.best or replay(problem, np.tile(self.scene.rest[count:], (problem.steps, 1)))
            return
        grid, plan = self._unfinished
        self._deadline = self._started + self._time_limit
        try:
            self._finish(grid, plan, shifts=False)
        except (_OutOfTime, KeyboardInterrupt):
            path = self._grid(problem.steps, problem.dt).resample(plan.trajectory, grid.times)
            runs = [_followed(problem, path[:, :count], path[:-1, count:]), self.best]
            self.best = min(filter(None, runs), key=lambda run: rank(problem, run))

    def _report(self, stage: str, cost: float, robustness: float, solved: bool) -> None:
        # No one knows how long a search will take: this creeps towards the end.
        fraction = 1.0 if solved else self.polished / (self.polished + 300)
        self.history.append(Progress(stage, fraction, self.polished, cost, robustness, solved))
        if self._observer:
            self._observer(self.history[-1])


def _followed(problem: Problem, states: np.ndarray, inputs: np.ndarray) -> Run:
    """Run under feedback. An unstable system magnifies the solver's last error; this removes it."""
    policy = track(problem, states, inputs)

    def control(k: int, x: list[float]) -> list[float]:
        return policy(np.array(x), k * problem.dt).tolist() if np.isfinite(x).all() else [np.nan] * inputs.shape[1]

    return judge(problem, *simulate(problem, control))


def plan(problem: Problem, seed: int = 0) -> Run:
    return Planner(problem, seed).search()


def routes(problem, seed, correction=None, extra_margin=None, count=4) -> list[Run]:
    return Planner(problem, seed, correction=correction, extra_margin=extra_margin).routes(count)


def refine(problem: Problem, states: np.ndarray, inputs: np.ndarray, correction: Correction | None = None, extra_margin=None) -> Run:
    return Planner(problem, correction=correction, extra_margin=extra_margin).refine(states, inputs)
