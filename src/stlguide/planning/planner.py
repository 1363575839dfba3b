"""The default method: sketch routes, search schedules on a coarse grid, polish, verify."""

import math
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np

from stlguide.evaluate.judge import Run, rank, replay
from stlguide.evaluate.scores import cost_of, signals_of
from stlguide.planning import settings
from stlguide.planning.arrivals import Places, choices, missed, to_plan
from stlguide.planning.bounds import upper_bound
from stlguide.planning.errands import recurs
from stlguide.planning.finish import Finisher, followed
from stlguide.planning.grid import Grid, Plan, trajectory_of
from stlguide.planning.resolution import visits_of
from stlguide.planning.scene import Scene
from stlguide.planning.scheduler import ExtraMargin
from stlguide.planning.size import check_size
from stlguide.planning.start import Explorer, Found, Stages, Start
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.runtime.cores import MOST_CORES, Ahead, foreseen, waves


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
        self._seed, self._extra_margin, self._rng = seed, extra_margin, np.random.default_rng(seed)
        self.finisher = Finisher(problem, self._rng, self.budget, self._report_run)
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
        self._search(again=True)
        return self.improve([self.conclude()])

    @np.errstate(all="ignore")
    def improve(self, runs: list[Run]) -> Run:
        """Search the schedules near these runs."""
        explorer = self.finisher.explorer
        start = Start(chords=self.finisher.chords, target=self._target(0))
        grid = explorer.grid_of(start)
        known = (trajectory_of(self.problem.observed(run.states), run.inputs) for run in runs)
        guesses = np.array([grid.resample(each, self.problem.times) for each in known])
        grid.expect_cost(min(run.cost for run in runs))
        aimed = explorer.aimed(grid, start)
        self._finish(grid, explorer.descend(aimed, grid, guesses, start, self._rng, self.budget))
        self._unfinished = None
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
        """Refine a trajectory. Search too if that fails or is dear, or the best is not `nearby`."""
        run = self.refine(states, inputs, shifts=False)
        planned = cost_of(self.problem, signals_of(self.problem, states, inputs))
        cheap = run.cost <= planned + settings.DEAR * abs(planned)
        return run if nearby and (cheap if run.solved else self.hopeless) else self.search()

    @np.errstate(all="ignore")
    def routes(self, count: int) -> list[Run]:
        """The best plan along each of up to `count` distinct routes, best first."""
        self._skip(frozenset())
        ((grid, found),) = self._run([Start(chords=self.finisher.chords)])
        runs = [self.finisher(grid, plan.trajectory, shifts=False) for plan in found.plans[:count]]
        return sorted(runs, key=lambda run: rank(self.problem, run))

    @np.errstate(all="ignore")
    def refine(self, states: np.ndarray, inputs: np.ndarray, *, shifts: bool = True) -> Run:
        """The local optimum near a trajectory."""
        self._skip(missed(self.problem, states, inputs))
        fine = self.finisher.fine_grid()
        guess = trajectory_of(self.problem.observed(states), inputs)
        fine.expect_cost(fine.assess(guess[None])[1][0])
        return self.finisher(fine, guess, shifts=shifts)

    @property
    def scene(self) -> Scene:
        return self.finisher.explorer.scene

    def whole_scene(self) -> Scene:
        self._skip(frozenset())
        return self.scene

    def _skip(self, places: Places) -> None:
        """From now on, plan to reach all places of arrival but these."""
        if places != self._skipped:
            self._skipped = places
            given = self._seed, self._extra_margin, self._stages, self._note
            self.finisher.explorer = Explorer(to_plan(self.problem, places), *given)
            self._ahead = Ahead(self.finisher.explorer, self.budget)

    def _search(self, *, again: bool = False) -> None:
        """Start again until enough starts agree, or the work allowed is spent."""
        first, before = len(self.objectives), self.budget.work
        tally = _Tally(refinement=1 + (again and first % 2))
        most = settings.MOST_STARTS if self._stages.restarts else 1
        single = MOST_CORES, 1.0 if again else self._stages.breadth
        size, breadth = single if again or most == 1 else self._first_wave()
        for numbers in waves(most, size):
            starts = [self._start(first * again + number, tally) for number in numbers]
            starts = starts if numbers.start else [replace(s, breadth=breadth) for s in starts]
            with closing(self._run(starts)) as results:
                for start, (grid, found) in zip(starts, results, strict=False):
                    plan = found.plans[0]
                    self.objectives.append(np.inf if plan.violation else float(plan.objective))
                    known = self.finisher.best
                    if found.refined is not None:
                        self.finisher(self.finisher.fine_grid(grid), found.refined, shifts=False)
                    if tally.is_record(start, plan):
                        self._finish(grid, found.plans, refined=found.refined is not None)
                    tally.add(start, plan, self._has_improved_on(known))
                    self._unfinished = None
                    if not self.conclude().solved:
                        tally.refinement = min(start.refinement + 1, settings.MOST_REFINEMENT)
                    elif start.refinement < 3 and self._might_win(plan, settings.MISLEADING):
                        tally.refinement = start.refinement + 1
                    # Starts agree only on a grid that has kept its promises.
                    trusted = start.refinement == tally.refinement
                    work = self.budget.work - before
                    agreed = trusted and self._have_agreed(tally, work, found.plain)
                    # Among very many obstacles no two starts take one route, so fewer are made.
                    crowding = max(found.obstacles / settings.MANY_OBSTACLES, 1)
                    with_next = work + crowding * (foreseen(work, tally.starts, numbers) - work)
                    if self._is_done(tally, work, with_next, agreed):
                        return

    def _has_improved_on(self, run: Run | None) -> bool:
        if not (run and run.solved and self.finisher.best):
            return True
        old, new = (rank(self.problem, each)[-1] for each in (run, self.finisher.best))
        return _is_lower(new, old)

    def _is_done(self, tally: "_Tally", work: float, with_next: float, agreed: bool) -> bool:
        if self.conclude().solved:
            allowed = settings.LONE_WORK if tally.starts > 2 else settings.UNSOLVED_WORK
            return self.settled or agreed or with_next > allowed
        failed = work > settings.UNSOLVED_WORK or tally.starts >= settings.MOST_FAILURES
        return self.settled or failed

    def _have_agreed(self, tally: "_Tally", work: float, plain: bool) -> bool:
        # One more for a target. One fewer if the dynamics are linear: a schedule has one optimum.
        linear = self.scene.dynamics(self.problem.dt).linear
        enough: float = settings.AGREEING_STARTS + (self.problem.cost is None) - linear
        common = tally.agreeing > 1
        if work > settings.DOUBTFUL_WORK:
            enough += 1 if unseen(tally.known()) <= settings.UNSEEN else np.inf
            common = common and settings.BY_CHANCE * tally.agreeing >= tally.starts
        return (
            plain
            or (tally.agreeing >= enough and (linear or work > settings.LEAST_WORK))
            or (common and work > settings.SOLVED_WORK)
        )

    def _first_wave(self) -> tuple[int, float]:
        """Its starts, and their breadth. Two, unless the second should aim above the first.

        A small linear problem has few optima, so narrow starts will do unless they disagree.
        """
        grid = self.finisher.explorer.grid_of(Start(chords=self.finisher.chords))
        rows = len(grid.row_size) + len(grid.program.variables) ** 2
        if grid.steps * rows * visits_of(self.scene) > settings.LARGE:
            self._ahead.expect(np.inf)
            return 2, 1.0
        narrow = grid.dynamics.linear and not (recurs(grid.form.root) or self.scene.moves)
        return 1 + bool(self.problem.cost), settings.NARROW if narrow else 1.0

    def _start(self, number: int, tally: "_Tally") -> Start:
        # A search that works to a tolerance can walk through a wall that is thinner than that.
        stuck = self.finisher.best is not None and not self.finisher.best.solved
        berth, known = settings.BERTH * (stuck and number % 2), () if stuck else tally.known()
        chords, bar = self.finisher.chords, self._bar(known) if self._stages.moves == 1 else -np.inf
        return Start(number, tally.refinement, chords, berth, self._target(number), known, bar)

    def _run(self, starts: list[Start]) -> Generator[tuple[Grid, Found], None, None]:
        with closing(self._ahead(starts)) as results:
            for start, found in zip(starts, results, strict=False):
                grid = self.finisher.explorer.grid_of(start)
                grid.cost_size, self._unfinished = found.cost_size, (grid, found.plans[0])
                yield grid, found

    def _note(self, grid: Grid, plan: Plan) -> None:
        """Of the best plan so far in the start that this process is making."""
        self._unfinished = grid, plan
        if self.finisher.best is None:
            cost = float(plan.objective) if self.problem.cost else 0.0
            self._report("searching", cost, float(plan.robustness), False)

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

    def _finish(self, grid: Grid, plans: list[Plan], *, refined: bool = False) -> None:
        """The first plan unless it is `refined` already, and those that might win."""
        thorough, coarse = self._stages.moves == 1, grid.steps != self.problem.steps
        for plan in plans[refined : settings.FINISHED]:
            if plan is plans[0] or self._might_win(plan, settings.SAME):
                run = self.finisher(grid, plan.trajectory, shifts=thorough and coarse)
                if thorough and not (run.solved or coarse or plan.violation):  # it was too tight
                    self.finisher(grid, plan.trajectory, shifts=True)

    def _bar(self, known: tuple[float, ...]) -> float:
        """The objective on a coarse grid below which a plan is worth refining. Where refining has
        gained much, a near rival may gain more."""
        if not (known and (best := self.finisher.best) and best.solved):
            return np.inf
        least, reached = min(known), rank(self.problem, best)[-1]
        if _is_lower(reached, least, settings.NEAR_BEST):
            return least + settings.FURTHER_GAIN * (least - reached)
        return least - settings.SAME * abs(least)

    def _might_win(self, plan: Plan, by: float) -> bool:
        """Whether a plan on a coarse grid promises to beat the best run by that share."""
        best = self.finisher.best
        if plan.violation or not (best and best.solved):
            return not plan.violation
        return _is_lower(plan.objective, rank(self.problem, best)[-1], by)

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


class _Tally:
    """What the starts have found on each grid, and the `refinement` of the grid for the next."""

    def __init__(self, refinement: int) -> None:
        self.refinement, self.starts, self.agreeing = refinement, 0, 0
        self._found: dict[int, list[Plan]] = {}
        # The plan behind the best run. One that only seemed better ended no better, so it agrees.
        self._leaders: dict[int, Plan] = {}

    def known(self) -> tuple[float, ...]:
        plans = self._found.get(self.refinement, ())
        return tuple(float(plan.objective) for plan in plans if not plan.violation)

    def is_record(self, start: Start, plan: Plan) -> bool:
        others = self._found.get(start.refinement, ())
        return bool(start.berth) or all(_beats(plan, other) for other in others)

    def add(self, start: Start, plan: Plan, leads: bool) -> None:
        found = self._found.setdefault(start.refinement, [])
        found.append(plan)
        if leads or start.refinement not in self._leaders:
            self._leaders[start.refinement] = plan
        self.starts += 1
        self.agreeing = sum(not _beats(self._leaders[start.refinement], each) for each in found)


def unseen(objectives: Iterable[float]) -> float:
    """The expected share of starts that would end at an optimum that none has come to yet, by
    Boender and Rinnooy Kan's estimate."""
    values, optima, last = sorted(filter(math.isfinite, objectives)), 0, -np.inf
    for value in values:
        if _is_lower(last, value, settings.NEAR_BEST):
            optima, last = optima + 1, value
    return optima * (optima + 1) / max(len(values) * (len(values) - 1), 1)


def _beats(one: Plan, other: Plan) -> bool:
    if one.violation or other.violation:
        return one.violation < (1 - settings.SAME) * other.violation
    return _is_lower(one.objective, other.objective)


def _is_lower(one: float, other: float, by: float = settings.SAME) -> bool:
    """By more than that share."""
    return one < other - by * abs(other)
