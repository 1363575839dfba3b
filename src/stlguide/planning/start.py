"""One start of the search: sketches on a coarse grid, polished and improved by descent.

A start depends on its `Start` and on the scene's seed alone, so any core can make it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from stlguide.evaluate.rollout import rollout
from stlguide.planning import settings
from stlguide.planning.descent import Descent, retimed
from stlguide.planning.grid import Grid, Plan, trajectory_of
from stlguide.planning.moves import Neighbours
from stlguide.planning.resolution import coarse_grid
from stlguide.planning.routes_kernel import distinct
from stlguide.planning.scene import Scene
from stlguide.planning.scheduler import ExtraMargin
from stlguide.planning.sketch import Sketcher, Sketches
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget


@dataclass(frozen=True)
class Stages:
    """How much of the search runs. Searches that serve another do less."""

    moves: float = 1.0  # a share of the usual effort
    restarts: bool = True
    breadth: float = 1.0  # of a start that is the only one


@dataclass(frozen=True)
class Start:
    """`refinement` multiplies its steps and its effort. `chords` and `berth` are as for `Grid`.

    With a `target`, it first seeks that much robustness. Routes to a target keep a wider berth, and
    its violation falls with each bottleneck that is eased, where the robustness moves only with the
    last. `known` are the objectives of the local optima that earlier starts found on this grid.
    A long start refines its best plan itself if that is below `bar`, so that no core waits for it.
    """

    number: int = 0
    refinement: int = 1
    chords: int = 0
    berth: float = 0.0
    target: float | None = None
    known: tuple[float, ...] = ()
    bar: float = -np.inf
    breadth: float = 1.0  # a share of the usual sketches and neighbours


@dataclass(frozen=True)
class Found:
    plans: list[Plan]  # the best of each route, best first
    cost_size: float
    plain: bool  # whether there was so little to choose that one start will do
    obstacles: int
    refined: np.ndarray | None  # the best plan's trajectory, retimed on the problem's own grid


@dataclass(eq=False)
class Explorer:
    """Makes the starts of one problem, and keeps the grids that they share."""

    problem: Problem
    seed: int
    extra_margin: ExtraMargin
    stages: Stages
    on_plan: Callable[[Grid, Plan], None] = field(default=lambda *_: None)  # in this process only

    def __post_init__(self) -> None:
        self.scene = Scene(self.problem, self.seed)
        self.coarse = lru_cache(partial(coarse_grid, self.scene))
        self._grids = lru_cache(3)(partial(Grid, self.scene, extra_margin=self.extra_margin))
        self._sketcher = lru_cache(2)(Sketcher)

    def __reduce__(self) -> tuple[Any, ...]:
        return Explorer, (self.problem, self.seed, self.extra_margin, self.stages)

    def grid(
        self,
        steps: int,
        dt: float,
        cuts: np.ndarray | None = None,
        *,
        chords: int,
        exact: bool = False,
        berth: float = 0.0,
    ) -> Grid:
        make = self._grids if cuts is None else partial(self._grids.__wrapped__, cuts=cuts)
        grid = make(steps, dt, chords=chords, exact=exact, berth=berth)
        grid.cost_size = grid.transcription.cost_size
        return grid

    def fine_grid(self, like: Grid | None, chords: int, cuts: np.ndarray | None = None) -> Grid:
        """The problem's own, with the scale of the cost that `like` has."""
        cost_size = like.cost_size if like else None
        problem, system = self.problem, self.problem.system
        exact = bool(system.continuous or system.simulator)  # else the search's own grid may do
        fine = self.grid(problem.steps, problem.dt, cuts, chords=chords, exact=exact)
        fine.cost_size = cost_size or fine.cost_size
        return fine

    def grid_of(self, start: Start) -> Grid:
        return self.grid(*self.coarse(start.refinement), chords=start.chords, berth=start.berth)

    @np.errstate(all="ignore")
    def __call__(self, start: Start, budget: Budget) -> Found:
        grid, rng = self.grid_of(start), self.scene.rng(0, start.number)
        sketched = self.aimed(grid, start)
        sketcher = self._sketcher(sketched)
        persistence = start.refinement + (start.target is not None and start.number > 0)
        sketches = sketcher(rng, budget, persistence, start.number, start.breadth)
        guesses = _guesses(grid, start, sketches, sketcher, rng)
        one_visit = sketches.visits <= 1
        rival = settings.HOPELESS_ROUTE if one_visit else settings.FAR_BEHIND
        plans = self.descend(sketched, grid, guesses, start, rng, budget, rival)

        convex = grid.dynamics.linear and grid.problem.cost is not None and not grid.scene.moves
        few_moves = budget.rollouts - len(guesses) < settings.PLAIN_MOVES
        plain = convex and one_visit and few_moves and sketcher.obstacles < settings.FEW_OBSTACLES
        cost_size, refined = grid.cost_size, self._refined(grid, plans[0], start, rng, budget)
        return Found(plans[: settings.MOST_ROUTES], cost_size, plain, sketcher.obstacles, refined)

    def _refined(
        self, grid: Grid, plan: Plan, start: Start, rng: np.random.Generator, budget: Budget
    ) -> np.ndarray | None:
        wanted = grid.steps != self.problem.steps and budget.work > settings.DEAR_START
        if plan.violation or not (wanted and plan.objective < start.bar):
            return None
        fine = self.fine_grid(grid, start.chords)
        guess = fine.resample(plan.trajectory, grid.times)
        (plan,) = fine.solve(guess[None], fine.final_effort, budget)
        if plan.violation < np.inf:
            *_, plan = retimed(fine, plan, rng, budget)
        return None if plan.violation else plan.trajectory

    def aimed(self, grid: Grid, start: Start) -> Grid:
        """The grid on which the start's target is the margin."""
        if start.target is None:
            return grid
        wider = replace(grid.problem, min_robustness=start.target)
        return Grid(Scene(wider, self.seed + start.number, grid.scene), grid.steps, grid.times[1])

    def descend(
        self,
        aimed: Grid,
        grid: Grid,
        guesses: np.ndarray,
        start: Start,
        rng: np.random.Generator,
        budget: Budget,
        rival: float = np.inf,
    ) -> list[Plan]:
        """The best plan of each route on `grid`, after a descent towards the target on `aimed`."""
        if aimed is not grid:
            for plans in self._descent(aimed, guesses, replace(start, known=()), rng, budget):
                self.on_plan(grid, plans[0])
            if not plans[0].violation and grid.scene.at_upper_bound(plans[0].robustness):
                return plans[:1]
            guesses = np.array([plan.trajectory for plan in plans[: settings.SKETCHES_A_VISIT]])
        for plans in self._descent(grid, guesses, start, rng, budget, rival):
            self.on_plan(grid, plans[0])
        return plans

    def _descent(
        self,
        grid: Grid,
        guesses: np.ndarray,
        start: Start,
        rng: np.random.Generator,
        budget: Budget,
        rival: float = np.inf,
    ) -> Iterator[list[Plan]]:
        """The best plan of each route, best first, each time that they may have changed."""
        plans = grid.solve(guesses, replace(settings.ROUGH, rival=rival), budget)
        neighbours = Neighbours(grid, rng, local=False)
        patience = self.stages.moves * start.breadth * settings.PATIENCE
        work = self.stages.moves * start.refinement * settings.DESCENT_WORK
        given = settings.NEARBY, budget, patience, work, start.known, start.breadth
        return Descent(grid, neighbours, *given)(plans)


def _guesses(
    grid: Grid, start: Start, sketches: Sketches, sketcher: Sketcher, rng: np.random.Generator
) -> np.ndarray:
    wanted = (
        settings.SKETCHES_A_VISIT * max(sketches.visits, 1) + sketcher.obstacles
    ) * start.refinement
    most = round(start.breadth * settings.MOST_SKETCHES)
    room = max(min(most - len(sketches.sweeps), grid.lot), settings.SKETCHES_A_VISIT)
    guesses = np.concatenate([sketches.trajectories[: min(wanted, room)], sketches.sweeps])
    # A vehicle may do better in reverse, so later starts leave that open in half of the guesses.
    some = (
        slice(start.number % 2, None, 2) if start.number and not grid.scene.floor else slice(None)
    )
    for heading in sketcher.headings:
        if grid.scene.floor or heading.axis not in grid.scene.coordinates:
            guesses[some] = heading.faced(guesses[some])
    varied = start.number and not grid.dynamics.linear
    if grid.scene.reads_inputs or varied:
        guesses = _steered(grid, guesses, rng)
    shoots = varied and sketches.visits <= settings.SHOT_VISITS
    return np.concatenate([guesses, _shots(grid, rng)]) if shoots else guesses


def _steered(grid: Grid, guesses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same route can be driven in more than one way, and a task may ask for one."""
    scene, stages = grid.scene, np.arange(grid.steps + 1)
    count = max(len(guesses) // 2 * scene.reads_inputs, settings.STEERED - len(guesses) // 6, 0)
    steered = np.resize(guesses, (count, *guesses.shape[1:]))
    for guess in steered:
        changes = 2 ** int(rng.integers(1, 5)) if scene.reads_inputs else 1
        held = scene.random_inputs(rng, changes)
        guess[:, len(scene.problem.start) :] = held[stages * changes // len(stages)]
    return np.concatenate([guesses, steered])


def _shots(grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """The best of many runs under steady inputs. They cross jumps that no sketch knows of."""
    scene, count = grid.scene, settings.SHOTS // (4 if grid.problem.system.simulator else 1)
    rest = scene.rest[len(grid.problem.start) :]
    pushes = scene.random_inputs(rng, count) - rest
    inputs = rest + pushes * settings.LEAST_PUSH ** rng.random(pushes.shape)
    states, applied = rollout(
        lambda points, k: grid.dynamics.step(points, grid.times[k]),
        lambda *_: inputs,
        np.tile(grid.problem.start, (count, 1)),
        grid.steps,
        len(rest),
    )
    runs = trajectory_of(states, applied)
    runs = runs[np.isfinite(runs).all((1, 2))]
    if not len(runs):
        return runs
    runs = runs[np.argsort(grid.assess(runs)[0])]
    return runs[distinct(grid.outlines(runs), settings.SHOTS_APART)[: settings.BEST_SHOTS]]
