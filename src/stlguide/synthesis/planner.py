"""The default method: sketch routes, search schedules on a coarse grid, polish, verify."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from stlguide.problem import Problem
from stlguide.solution import Observer, Progress
from stlguide.synthesis.polish.dynamics import Correction
from stlguide.synthesis.polish.interior import Effort
from stlguide.synthesis.polish.meter import Meter, OutOfTime
from stlguide.synthesis.search.descent import Descent
from stlguide.synthesis.search.finish import Finisher, followed
from stlguide.synthesis.search.grid import Grid, Plan
from stlguide.synthesis.search.moves import Neighbours
from stlguide.synthesis.search.resolution import coarse_grid
from stlguide.synthesis.search.scene import Scene
from stlguide.synthesis.search.scheduler import ExtraMargin
from stlguide.synthesis.search.sketch import Sketcher
from stlguide.verify import Run, rank, replay

_ROUGH = Effort(tolerance=1e-3, feasibility=1e-4, iterations=50, inside=1e-4)
_SKETCHES_A_VISIT, _MOST_SKETCHES = 4, 24
_PATIENCE, _FEW_OBSTACLES = 64, 3
# Work, in the meter's milliseconds: of one descent, and after which no new start is made.
_DESCENT_BUDGET, _SOLVED_BUDGET, _UNSOLVED_BUDGET = 800.0, 2200.0, 10_000.0
_LEAST_WORK = 200.0  # where starts are cheap, more of them are made
_AGREEING_STARTS, _MOST_STARTS, _FINISHED = 3, 8, 3
_SAME, _MISLEADING, _HOPELESS_ROUTE = 0.005, 0.05, 0.6
_SEARCH_SHARE = 0.75  # of a time limit; the rest is for the final polish


@dataclass(frozen=True)
class Stages:
    """Which stages of the search run. Turning one off shows what it contributes."""

    sketches: bool = True
    moves: bool = True
    restarts: bool = True


class Planner:
    """One search. With a `correction`, runs are those of the corrected model."""

    def __init__(
        self,
        problem: Problem,
        seed: int = 0,
        *,
        correction: Correction | None = None,
        extra_margin: ExtraMargin = 0.0,
        time_limit: float | None = None,
        observer: Observer | None = None,
        stages: Stages = Stages(),
    ) -> None:
        self.meter = Meter()
        self._end = time.perf_counter() + (np.inf if time_limit is None else time_limit)
        if time_limit is not None:
            self.meter.deadline = self._end - (1 - _SEARCH_SHARE) * time_limit
        if problem.min_robustness < 0:  # the task must be true all the same
            problem = replace(problem, min_robustness=0.0)
        self.problem, self._stages, self._observer = problem, stages, observer
        self._rng = np.random.default_rng(seed)
        self.scene = Scene(problem, self._rng)
        self.finisher = Finisher(
            self.scene, self._rng, self.meter, correction, extra_margin, self._report_run
        )
        # A first start for the most robustness aims at the ceiling, if others can follow it.
        self._aims_high = False
        self._unfinished: tuple[Grid, Plan] | None = None
        self.history: list[Progress] = []
        self.stopped = ""

    @property
    def hopeless(self) -> bool:
        """Whether it is proven that no plan has the margin."""
        return self.scene.ceiling < self.problem.min_robustness

    @property
    def time_left(self) -> float | None:
        return None if self._end == np.inf else max(self._end - time.perf_counter(), 0)

    def continue_from(self, states: np.ndarray, inputs: np.ndarray, *, nearby: bool) -> Run:
        """Refine a trajectory. Search as well if that fails, or if the best may not be `nearby`."""

        def work() -> None:
            run = self.refine(states, inputs, shifts=False)
            if not (nearby and (run.solved or self.hopeless)):
                self._search()

        return self._best_after(work)

    def search(self) -> Run:
        """The best run from as many starts as it takes."""
        return self._best_after(self._search)

    @np.errstate(all="ignore")
    def _best_after(self, work: Callable[[], None]) -> Run:
        """The time limit or Ctrl-C ends the work early, with the best run so far."""
        try:
            work()
        except (OutOfTime, KeyboardInterrupt) as stop:
            self.stopped = "time limit" if isinstance(stop, OutOfTime) else "interrupted"
            self._salvage()
        assert self.finisher.best
        return self.finisher.best

    @np.errstate(all="ignore")
    def routes(self, count: int) -> list[Run]:
        """The best plan along each of up to `count` distinct routes, best first."""
        grid, plans, _ = self._explore(1, 0)
        runs = [self.finisher(grid, plan.trajectory, shifts=False) for plan in plans[:count]]
        return sorted(runs, key=lambda run: rank(self.problem, run))

    @np.errstate(all="ignore")
    def refine(self, states: np.ndarray, inputs: np.ndarray, *, shifts: bool = True) -> Run:
        """The local optimum near a trajectory."""
        fine, guess = self.finisher.fine_grid(), np.c_[states, np.r_[inputs, inputs[-1:]]]
        fine.expect_cost(fine.assess(guess[None])[1][0])
        return self.finisher(fine, guess, shifts=shifts)

    def _search(self) -> None:
        refinement, agreeing = 1, 0
        self._aims_high = self._stages.restarts and np.isfinite(self.scene.ceiling)
        enough = _AGREEING_STARTS + (self.problem.cost is None)  # then one for each raised target
        record: Plan | None = None  # the best on the present grid
        for start in range(_MOST_STARTS if self._stages.restarts else 1):
            grid, plans, plain = self._explore(refinement, start)
            found = plans[0]
            if record is None or _beats(found, record):
                record, agreeing = found, 0
                # A coarse grid can flatter a route, so rivals that might win are finished too.
                is_fine = grid.steps == self.problem.steps
                for plan in plans[:_FINISHED]:
                    if plan is found or self._might_win(plan, _SAME):
                        self.finisher(
                            grid, plan.trajectory, shifts=self._stages.moves and not is_fine
                        )
            agreeing += not _beats(record, found)
            self._unfinished, best = None, self.finisher.best
            assert best
            if not best.solved:
                if self.meter.work > _UNSOLVED_BUDGET or self.hopeless:
                    return
                refinement, record = min(refinement + 1, 4), None
                continue
            work = self.meter.work
            if work > 2 * _SOLVED_BUDGET or grid.at_ceiling(best.robustness):
                return
            if refinement < 3 and self._might_win(record, _MISLEADING):
                refinement, record = refinement + 1, None
            elif plain or work > _SOLVED_BUDGET or (agreeing >= enough and work > _LEAST_WORK):
                return

    def _might_win(self, plan: Plan, by: float) -> bool:
        """Whether a plan on a coarse grid promises to beat the best run by that share."""
        best = self.finisher.best
        if plan.violation or not (best and best.solved):
            return not plan.violation
        objective = rank(self.problem, best)[-1]
        return plan.objective < objective - by * abs(objective)

    def _explore(self, refinement: int, start: int) -> tuple[Grid, list[Plan], bool]:
        """The best plan of each route on a coarse grid, and whether there was little to choose."""
        grid = self.finisher.grid(*coarse_grid(self.scene, refinement))
        raised = self._raised(grid, start)
        sketcher = Sketcher(raised, self._rng, self.meter)
        guesses = sketcher(
            _MOST_SKETCHES,
            (refinement + (raised is not grid and start > 0)) * self._stages.sketches,
        )
        wanted = _SKETCHES_A_VISIT * max(sketcher.visits, 1) + sketcher.obstacles
        sweeps = sketcher.sweeps(min(sketcher.obstacles // _FEW_OBSTACLES * 6, _MOST_SKETCHES // 3))
        guesses = np.r_[guesses[: min(wanted * refinement, _MOST_SKETCHES - len(sweeps))], sweeps]
        linear, count = grid.program.dynamics.linear, len(self.problem.start)
        if start and not linear:  # the same route can be driven in more than one way
            batch = max(len(guesses), 2 * _SKETCHES_A_VISIT)
            guesses = np.resize(guesses, (batch, *guesses.shape[1:]))
            guesses[1::2, :, count:] = self.scene.random_inputs(batch // 2, 1)

        before = self.meter.polished + len(guesses)
        if raised is not grid:
            for plans in self._descent(raised, guesses, refinement):
                self._unfinished = grid, plans[0]
            if not plans[0].violation and grid.at_ceiling(plans[0].robustness):
                return grid, plans[:1], False
            guesses = np.array([plan.trajectory for plan in plans[:_SKETCHES_A_VISIT]])
        # With one visit there is no timing to mend, so a route that starts far behind stays there.
        rival = _HOPELESS_ROUTE if sketcher.visits <= 1 else np.inf
        for plans in self._descent(grid, guesses, refinement, rival):
            self._unfinished, best = (grid, plans[0]), plans[0]
            if self.finisher.best is None:
                cost = float(best.objective) if self.problem.cost else 0.0
                self._report("searching", cost, float(best.robustness), False)
        plain = linear and self.problem.cost is not None and not self.scene.moves
        plain &= sketcher.visits <= 1 and sketcher.obstacles < _FEW_OBSTACLES
        return grid, plans, plain and self.meter.polished - before < _PATIENCE

    def _descent(
        self, grid: Grid, guesses: np.ndarray, refinement: int, rival: float = np.inf
    ) -> Iterator[list[Plan]]:
        neighbours = Neighbours(grid, self._rng, local=False)
        patience, budget = _PATIENCE * self._stages.moves, _DESCENT_BUDGET * refinement
        plans = grid.solve(guesses, replace(_ROUGH, rival=rival), self.meter)
        return Descent(grid, neighbours, _ROUGH, self.meter, patience, budget)(plans)

    def _raised(self, grid: Grid, start: int) -> Grid:
        """The problem of finding more robustness than the best so far.

        Its routes keep a wider berth, and its violation falls with each bottleneck that is eased,
        where the robustness moves only with the last.
        """
        best, nearly_all = self.finisher.best, 0.98 * self.scene.ceiling
        if self.problem.cost or not (best.solved if best else self._aims_high):
            return grid
        target = nearly_all  # which is often within reach, and then one start is enough
        if best:
            room = min(nearly_all - best.robustness, 2 * best.robustness + grid.cost_size)
            target = best.robustness + room / 3 ** (start % 3)
        if target <= self.problem.min_robustness:
            return grid
        wider = replace(self.problem, min_robustness=target)
        return Grid(Scene(wider, self._rng), grid.steps, grid.times[1], grid.repeats)

    def _salvage(self) -> None:
        """Make what there is into a verified run, polished if there is time."""
        problem, finisher = self.problem, self.finisher
        self.meter.deadline = self._end
        if self._unfinished and (
            finisher.best is None or self._might_win(self._unfinished[1], _SAME)
        ):
            grid, plan = self._unfinished
            try:
                finisher(grid, plan.trajectory, shifts=False)
            except (OutOfTime, KeyboardInterrupt):
                finisher.offer(
                    followed(problem, finisher.fine_grid().resample(plan.trajectory, grid.times))
                )
        if finisher.best is None:
            finisher.offer(
                replay(problem, np.tile(self.scene.rest[len(problem.start) :], (problem.steps, 1)))
            )

    def _report_run(self) -> None:
        best = self.finisher.best
        assert best
        self._report(
            "improving" if best.solved else "searching", best.cost, best.robustness, best.solved
        )

    def _report(self, stage: str, cost: float, robustness: float, solved: bool) -> None:
        fraction = self.meter.work / (self.meter.work + _SOLVED_BUDGET)
        self.history.append(
            Progress(stage, fraction, self.meter.polished, cost, robustness, solved)
        )
        if self._observer:
            self._observer(self.history[-1])


def _beats(one: Plan, other: Plan) -> bool:
    if one.violation or other.violation:
        return one.violation < (1 - _SAME) * other.violation
    return one.objective < other.objective - _SAME * abs(other.objective)


def plan(problem: Problem, seed: int = 0) -> Run:
    """A search as one step of longer work, which Ctrl-C must end too."""
    planner = Planner(problem, seed)
    run = planner.search()
    if planner.stopped:
        raise KeyboardInterrupt
    return run


def routes(
    problem: Problem,
    seed: int,
    correction: Correction | None = None,
    extra_margin: ExtraMargin = 0.0,
    count: int = 4,
) -> list[Run]:
    return Planner(problem, seed, correction=correction, extra_margin=extra_margin).routes(count)


def refine(
    problem: Problem,
    states: np.ndarray,
    inputs: np.ndarray,
    correction: Correction | None = None,
    extra_margin: ExtraMargin = 0.0,
) -> Run:
    return Planner(problem, correction=correction, extra_margin=extra_margin).refine(states, inputs)
