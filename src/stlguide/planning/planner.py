"""The default method: sketch routes, search schedules on a coarse grid, polish, verify."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stlguide.evaluate.judge import Run, rank, replay
from stlguide.ocp.interior import Effort
from stlguide.planning.arrivals import Places, choices, missed, to_plan
from stlguide.planning.bounds import upper_bound
from stlguide.planning.descent import Descent
from stlguide.planning.finish import Finisher, followed
from stlguide.planning.grid import Grid, Plan
from stlguide.planning.moves import Neighbours
from stlguide.planning.resolution import coarse_grid
from stlguide.planning.scene import Scene
from stlguide.planning.scheduler import ExtraMargin
from stlguide.planning.sketch import Sketcher
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget

_ROUGH = Effort(tolerance=1e-3, feasibility=1e-4, iterations=50, inside=1e-4)
_SKETCHES_A_VISIT, _MOST_SKETCHES = 4, 24
_PATIENCE, _FEW_OBSTACLES = 64, 3
# Work, in the budget's milliseconds: of one descent, and after which no new start is made.
_DESCENT_BUDGET, _SOLVED_BUDGET, _UNSOLVED_BUDGET = 800.0, 2200.0, 10_000.0
_LEAST_WORK = 200.0  # where starts are cheap, more of them are made
_AGREEING_STARTS, _MOST_STARTS, _FINISHED = 3, 8, 3
_BERTH = 0.02
_SAME, _MISLEADING, _HOPELESS_ROUTE = 0.005, 0.05, 0.6


@dataclass(frozen=True)
class Stages:
    """Which stages of the search run. Turning one off shows what it contributes."""

    sketches: bool = True
    moves: bool = True
    restarts: bool = True


class Planner:
    """One search."""

    def __init__(
        self,
        problem: Problem,
        seed: int = 0,
        budget: Budget | None = None,
        *,
        extra_margin: ExtraMargin = 0.0,
        stages: Stages = Stages(),
    ) -> None:
        self.budget = budget or Budget()
        self.problem, self._stages, self._rng = problem, stages, np.random.default_rng(seed)
        self.finisher = Finisher(problem, self._rng, self.budget, extra_margin, self._report_run)
        self._skipped: Places | None = None
        # A first start for the most robustness aims at the bound, if others can follow it.
        self._aims_high = False
        self._unfinished: tuple[Grid, Plan] | None = None

    @cached_property
    def hopeless(self) -> bool:
        """Whether it is proven that no plan has the margin."""
        return upper_bound(self.problem).impossible

    @np.errstate(all="ignore")
    def search(self) -> Run:
        """The best run from as many starts as it takes."""
        for skipped in choices(self.problem, self.conclude):
            self._skip(skipped)
            self._search()
        return self.conclude()

    def continue_from(self, states: np.ndarray, inputs: np.ndarray, *, nearby: bool) -> Run:
        """Refine a trajectory. Search as well if that fails, or if the best may not be `nearby`."""
        run = self.refine(states, inputs, shifts=False)
        return run if nearby and (run.solved or self.hopeless) else self.search()

    @np.errstate(all="ignore")
    def routes(self, count: int) -> list[Run]:
        """The best plan along each of up to `count` distinct routes, best first."""
        self._skip(frozenset())
        grid, plans, _ = self._explore(1, 0)
        runs = [self.finisher(grid, plan.trajectory, shifts=False) for plan in plans[:count]]
        return sorted(runs, key=lambda run: rank(self.problem, run))

    @np.errstate(all="ignore")
    def refine(self, states: np.ndarray, inputs: np.ndarray, *, shifts: bool = True) -> Run:
        """The local optimum near a trajectory."""
        self._skip(missed(self.problem, states, inputs))
        fine, guess = self.finisher.fine_grid(), np.c_[states, np.r_[inputs, inputs[-1:]]]
        fine.expect_cost(fine.assess(guess[None])[1][0])
        return self.finisher(fine, guess, shifts=shifts)

    @property
    def scene(self) -> Scene:
        return self.finisher.scene

    def _skip(self, places: Places) -> None:
        """From now on, plan to reach all places of arrival but these."""
        if places != self._skipped:
            self._skipped = places
            self.finisher.scene = Scene(to_plan(self.problem, places), self._rng)

    def _search(self) -> None:
        refinement, agreeing, before = 1, 0, self.budget.work
        self._aims_high = self._stages.restarts and np.isfinite(self.scene.upper_bound)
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
            work = self.budget.work - before
            if not best.solved:
                if work > _UNSOLVED_BUDGET or self.hopeless:
                    return
                refinement, record = min(refinement + 1, 4), None
                continue
            if work > 2 * _SOLVED_BUDGET or grid.at_upper_bound(best.robustness):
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
        # A search that works to a tolerance can walk through a wall that is thinner than that.
        stuck = self.finisher.best is not None and not self.finisher.best.solved
        berth = _BERTH * (stuck and start % 2)
        grid = self.finisher.grid(*coarse_grid(self.scene, refinement), berth=berth)
        raised = self._raised(grid, start)
        sketcher = Sketcher(raised, self._rng, self.budget)
        guesses = sketcher(
            _MOST_SKETCHES,
            (refinement + (raised is not grid and start > 0)) * self._stages.sketches,
        )
        wanted = _SKETCHES_A_VISIT * max(sketcher.visits, 1) + sketcher.obstacles
        sweeps = sketcher.sweeps(min(sketcher.obstacles // _FEW_OBSTACLES * 6, _MOST_SKETCHES // 3))
        guesses = np.r_[guesses[: min(wanted * refinement, _MOST_SKETCHES - len(sweeps))], sweeps]
        linear, count = grid.dynamics.linear, len(self.problem.start)
        if start and not linear:  # the same route can be driven in more than one way
            batch = max(len(guesses), 2 * _SKETCHES_A_VISIT)
            guesses = np.resize(guesses, (batch, *guesses.shape[1:]))
            guesses[1::2, :, count:] = self.scene.random_inputs(batch // 2, 1)

        before = self.budget.rollouts + len(guesses)
        if raised is not grid:
            for plans in self._descent(raised, guesses, refinement):
                self._unfinished = grid, plans[0]
            if not plans[0].violation and grid.at_upper_bound(plans[0].robustness):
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
        return grid, plans, plain and self.budget.rollouts - before < _PATIENCE

    def _descent(
        self, grid: Grid, guesses: np.ndarray, refinement: int, rival: float = np.inf
    ) -> Iterator[list[Plan]]:
        neighbours = Neighbours(grid, self._rng, local=False)
        patience, allowance = _PATIENCE * self._stages.moves, _DESCENT_BUDGET * refinement
        plans = grid.solve(guesses, replace(_ROUGH, rival=rival), self.budget)
        return Descent(grid, neighbours, _ROUGH, self.budget, patience, allowance)(plans)

    def _raised(self, grid: Grid, start: int) -> Grid:
        """The problem of finding more robustness than the best so far.

        Its routes keep a wider berth, and its violation falls with each bottleneck that is eased,
        where the robustness moves only with the last.
        """
        best, nearly_all = self.finisher.best, 0.98 * self.scene.upper_bound
        if self.problem.cost or not (best.solved if best else self._aims_high):
            return grid
        target = nearly_all  # which is often within reach, and then one start is enough
        if best:
            room = min(nearly_all - best.robustness, 2 * best.robustness + grid.cost_size)
            target = best.robustness + room / 3 ** (start % 3)
        if target <= self.scene.problem.min_robustness:
            return grid
        wider = replace(self.problem, min_robustness=target)
        return Grid(Scene(wider, self._rng), grid.steps, grid.times[1])

    @np.errstate(all="ignore")
    def conclude(self) -> Run:
        """The best run. A plan that was cut short is verified too, polished if there is time."""
        problem, finisher = self.problem, self.finisher
        if self._unfinished and (
            finisher.best is None or self._might_win(self._unfinished[1], _SAME)
        ):
            grid, plan = self._unfinished
            if self.budget.expired:
                fine = finisher.fine_grid().resample(plan.trajectory, grid.times)
                finisher.offer(followed(problem, fine))
            else:
                finisher(grid, plan.trajectory, shifts=False)
        self._unfinished = None
        if finisher.best is None:
            idle = np.tile(problem.system.saturation.middle, (problem.steps, 1))
            finisher.offer(replay(problem, idle))
        assert finisher.best
        return finisher.best

    def _report_run(self, best: Run) -> None:
        self._report(
            "improving" if best.solved else "searching", best.cost, best.robustness, best.solved
        )

    def _report(self, stage: str, cost: float, robustness: float, solved: bool) -> None:
        fraction = self.budget.work / (self.budget.work + _SOLVED_BUDGET)
        self.budget.report(stage, fraction, cost, robustness, solved)


def _beats(one: Plan, other: Plan) -> bool:
    if one.violation or other.violation:
        return one.violation < (1 - _SAME) * other.violation
    return one.objective < other.objective - _SAME * abs(other.objective)
