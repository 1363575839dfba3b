"""The default method: sketch routes, search schedules on a coarse grid, polish, verify."""

from functools import cached_property

import numpy as np

from stlguide.evaluate.judge import Run, rank, replay
from stlguide.planning import settings
from stlguide.planning.arrivals import Places, choices, missed, to_plan
from stlguide.planning.bounds import upper_bound
from stlguide.planning.finish import Finisher, followed
from stlguide.planning.grid import Grid, Plan, trajectory_of
from stlguide.planning.resolution import coarse_grid
from stlguide.planning.scene import Scene
from stlguide.planning.scheduler import ExtraMargin
from stlguide.planning.size import check_size
from stlguide.planning.start import Stages, Start
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget


class Planner:
    def __init__(
        self,
        problem: Problem,
        seed: int = 0,
        budget: Budget | None = None,
        *,
        extra_margin: ExtraMargin = 0.0,
        stages: Stages | None = None,
    ) -> None:
        check_size(problem)
        self.budget = budget or Budget()
        self.problem, self._stages = problem, stages or Stages()
        self._rng = np.random.default_rng(seed)
        self.finisher = Finisher(problem, self._rng, self.budget, extra_margin, self._report_run)
        # Of each independent start, the cost or minus the robustness; infinite if it found no plan.
        self.objectives: list[float] = []
        self._skipped: Places | None = None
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

    @np.errstate(all="ignore")
    def search_again(self) -> Run:
        """More starts, and then the schedules near the best run of all."""
        best = self.conclude()
        self._skip(missed(self.problem, best.states, best.inputs))
        self._search(first=len(self.objectives))
        return self.improve([self.conclude()])

    @np.errstate(all="ignore")
    def improve(self, runs: list[Run]) -> Run:
        """Search the schedules near these runs."""
        grid = self.finisher.grid(*coarse_grid(self.scene))
        guesses = np.array(
            [
                grid.resample(trajectory_of(run.states, run.inputs), self.problem.times)
                for run in runs
            ]
        )
        grid.expect_cost(min(run.cost for run in runs))
        *_, plans = Start(grid, self._rng, self.budget, self._stages).descent(grid, guesses)
        self._finish(grid, plans)
        return self.conclude()

    def agreeing(self, within: float = settings.NEAR_BEST) -> int:
        """How many starts came `within` this share of the best one."""
        found = [value for value in self.objectives if value < np.inf]
        return sum(value <= min(found) + within * abs(min(found)) for value in found)

    @property
    def settled(self) -> bool:
        """Whether it is proven that more searching cannot help."""
        best = self.conclude()
        return self.scene.at_upper_bound(best.robustness) if best.solved else self.hopeless

    def continue_from(self, states: np.ndarray, inputs: np.ndarray, *, nearby: bool) -> Run:
        """Refine a trajectory. Search as well if that fails, or if the best may not be `nearby`."""
        run = self.refine(states, inputs, shifts=False)
        return run if nearby and (run.solved or self.hopeless) else self.search()

    @np.errstate(all="ignore")
    def routes(self, count: int) -> list[Run]:
        """The best plan along each of up to `count` distinct routes, best first."""
        self._skip(frozenset())
        start, plans = self._start(1, 0, None)
        runs = [self.finisher(start.grid, plan.trajectory, shifts=False) for plan in plans[:count]]
        return sorted(runs, key=lambda run: rank(self.problem, run))

    @np.errstate(all="ignore")
    def refine(self, states: np.ndarray, inputs: np.ndarray, *, shifts: bool = True) -> Run:
        """The local optimum near a trajectory."""
        self._skip(missed(self.problem, states, inputs))
        fine, guess = self.finisher.fine_grid(), trajectory_of(states, inputs)
        fine.expect_cost(fine.assess(guess[None])[1][0])
        return self.finisher(fine, guess, shifts=shifts)

    @property
    def scene(self) -> Scene:
        return self.finisher.scene

    def whole_scene(self) -> Scene:
        self._skip(frozenset())
        return self.scene

    def _skip(self, places: Places) -> None:
        """From now on, plan to reach all places of arrival but these."""
        if places != self._skipped:
            self._skipped = places
            self.finisher.scene = Scene(to_plan(self.problem, places), self._rng)

    def _search(self, first: int = 0) -> None:
        """Start again until enough starts agree, or the work allowed is spent."""
        refinement, agreeing, before = 1 + first % 2, 0, self.budget.work
        enough = settings.AGREEING_STARTS + (self.problem.cost is None)  # one more for a target
        record: Plan | None = None  # the best on the present grid
        for number in range(first, first + (settings.MOST_STARTS if self._stages.restarts else 1)):
            start, plans = self._start(refinement, number, self._target(number))
            self.objectives.append(np.inf if plans[0].violation else float(plans[0].objective))
            if record is None or _beats(plans[0], record):
                record, agreeing = plans[0], 0
                self._finish(start.grid, plans)
            agreeing += not _beats(record, plans[0])
            self._unfinished = None
            best, work = self.conclude(), self.budget.work - before
            if not best.solved:
                if work > settings.UNSOLVED_WORK or self.hopeless:
                    return
                refinement, record = min(refinement + 1, settings.MOST_REFINEMENT), None
            elif self.settled or work * (1 + 1 / (number + 1 - first)) > settings.LONE_WORK:
                return
            elif refinement < 3 and self._might_win(record, settings.MISLEADING):
                refinement, record = refinement + 1, None
            elif (
                start.plain
                or (agreeing >= enough and work > settings.LEAST_WORK)
                or (agreeing > 1 and work > settings.SOLVED_WORK)
            ):
                return

    def _start(
        self, refinement: int, number: int, target: float | None
    ) -> tuple[Start, list[Plan]]:
        # A search that works to a tolerance can walk through a wall that is thinner than that.
        stuck = self.finisher.best is not None and not self.finisher.best.solved
        berth = settings.BERTH * (stuck and number % 2)
        grid = self.finisher.grid(*coarse_grid(self.scene, refinement), berth=berth)
        start = Start(grid, self._rng, self.budget, self._stages, refinement, not number, target)
        for plans in start:
            self._unfinished = grid, plans[0]
            if self.finisher.best is None:
                cost = float(plans[0].objective) if self.problem.cost else 0.0
                self._report("searching", cost, float(plans[0].robustness), False)
        return start, plans

    def _target(self, number: int) -> float | None:
        """Where robustness is maximised: its bound at first, and then more than the best so far."""
        best = self.finisher.best
        if self.problem.cost or not self._stages.restarts or (best and not best.solved):
            return None
        target = settings.NEARLY_ALL * self.scene.upper_bound
        if best:
            typical = self.finisher.source[0].cost_size if self.finisher.source else 0.0
            room = min(target - best.robustness, 2 * best.robustness + typical)
            target = best.robustness + room / 3 ** (number % 3)
        return target if self.scene.problem.min_robustness < target < np.inf else None

    def _finish(self, grid: Grid, plans: list[Plan]) -> None:
        shifts = self._stages.moves and grid.steps != self.problem.steps
        for plan in plans[: settings.FINISHED]:
            if plan is plans[0] or self._might_win(plan, settings.SAME):
                self.finisher(grid, plan.trajectory, shifts=shifts)

    def _might_win(self, plan: Plan, by: float) -> bool:
        """Whether a plan on a coarse grid promises to beat the best run by that share."""
        best = self.finisher.best
        if plan.violation or not (best and best.solved):
            return not plan.violation
        objective = rank(self.problem, best)[-1]
        return plan.objective < objective - by * abs(objective)

    @np.errstate(all="ignore")
    def conclude(self) -> Run:
        """The best run. A plan that was cut short is verified too, polished if there is time."""
        problem, finisher = self.problem, self.finisher
        if self._unfinished and (
            finisher.best is None or self._might_win(self._unfinished[1], settings.SAME)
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
        fraction = self.budget.work / (self.budget.work + settings.SOLVED_WORK)
        self.budget.report(stage, fraction, cost, robustness, solved)


def _beats(one: Plan, other: Plan) -> bool:
    if one.violation or other.violation:
        return one.violation < (1 - settings.SAME) * other.violation
    return one.objective < other.objective - settings.SAME * abs(other.objective)
