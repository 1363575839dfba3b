"""One start of the search: sketches on a coarse grid, polished and improved by descent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stlguide.evaluate.rollout import rollout
from stlguide.planning import settings
from stlguide.planning.descent import Descent
from stlguide.planning.grid import Grid, Plan, trajectory_of
from stlguide.planning.moves import Neighbours
from stlguide.planning.scene import Scene
from stlguide.planning.sketch import Sketcher
from stlguide.runtime.budget import Budget


@dataclass(frozen=True)
class Stages:
    """Which stages of the search run. Turning one off shows what it contributes."""

    sketches: bool = True
    moves: bool = True
    restarts: bool = True


@dataclass
class Start:
    """`refinement` multiplies its effort. With a `target`, it first seeks that much robustness.

    Routes to a target keep a wider berth, and its violation falls with each bottleneck that is
    eased, where the robustness moves only with the last.
    """

    grid: Grid
    rng: np.random.Generator
    budget: Budget
    stages: Stages
    refinement: int = 1
    is_first: bool = True
    target: float | None = None
    plain: bool = False  # once it has run: whether there was so little to choose that one will do

    def __iter__(self) -> Iterator[list[Plan]]:
        """The best plan of each route, best first, each time that they may have changed."""
        grid = sketched = self.grid
        if self.target is not None:
            wider = replace(grid.problem, min_robustness=self.target)
            sketched = Grid(Scene(wider, self.rng), grid.steps, grid.times[1])
        sketcher = Sketcher(sketched, self.rng, self.budget)
        guesses = self._guesses(sketcher)
        before = self.budget.rollouts + len(guesses)
        if sketched is not grid:
            for plans in self.descent(sketched, guesses):
                yield plans[:1]
            if not plans[0].violation and grid.scene.at_upper_bound(plans[0].robustness):
                return
            guesses = np.array([plan.trajectory for plan in plans[: settings.SKETCHES_A_VISIT]])
        one_visit = sketcher.visits <= 1
        yield from self.descent(grid, guesses, settings.HOPELESS_ROUTE if one_visit else np.inf)

        convex = grid.dynamics.linear and grid.problem.cost is not None and not grid.scene.moves
        few_moves = self.budget.rollouts - before < settings.PATIENCE
        self.plain = (
            convex and one_visit and few_moves and sketcher.obstacles < settings.FEW_OBSTACLES
        )

    def _guesses(self, sketcher: Sketcher) -> np.ndarray:
        most = settings.MOST_SKETCHES
        persistence = self.refinement + (self.target is not None and not self.is_first)
        sketches = sketcher(most, persistence * self.stages.sketches)
        sweeps = sketcher.sweeps(min(sketcher.obstacles // settings.FEW_OBSTACLES * 6, most // 3))
        wanted = settings.SKETCHES_A_VISIT * max(sketcher.visits, 1) + sketcher.obstacles
        guesses = np.r_[sketches[: min(wanted * self.refinement, most - len(sweeps))], sweeps]
        if self.grid.scene.reads_inputs or not (self.is_first or self.grid.dynamics.linear):
            guesses = self._steered(guesses)
        if not self.grid.dynamics.linear and not self.is_first:
            guesses = np.r_[guesses, self._shots()]
        return guesses

    def _steered(self, guesses: np.ndarray) -> np.ndarray:
        """The same route can be driven in more than one way, and a task may ask for one."""
        batch, scene = max(len(guesses), 2 * settings.SKETCHES_A_VISIT), self.grid.scene
        guesses = np.resize(guesses, (batch, *guesses.shape[1:]))
        stages = np.arange(self.grid.steps + 1)
        for guess in guesses[1::2]:
            changes = 2 ** int(self.rng.integers(1, 5)) if scene.reads_inputs else 1
            held = scene.random_inputs(changes)
            guess[:, len(scene.problem.start) :] = held[stages * changes // len(stages)]
        return guesses

    def _shots(self) -> np.ndarray:
        """The best of many runs under steady inputs. They cross jumps that no sketch knows of."""
        grid, scene, count = self.grid, self.grid.scene, settings.SHOTS
        rest = scene.rest[len(grid.problem.start) :]
        inputs = rest + (scene.random_inputs(count) - rest) * np.geomspace(0.02, 1, count)[:, None]
        states, applied = rollout(
            lambda points, k: grid.dynamics.step(points, grid.times[k]),
            lambda *_: inputs,
            np.tile(grid.problem.start, (count, 1)),
            grid.steps,
            len(rest),
        )
        runs = trajectory_of(states, applied)
        runs = runs[np.isfinite(runs).all((1, 2))]
        return runs[np.argsort(grid.assess(runs)[0])[: settings.BEST_SHOTS]] if len(runs) else runs

    def descent(
        self, grid: Grid, guesses: np.ndarray, rival: float = np.inf
    ) -> Iterator[list[Plan]]:
        plans = grid.solve(guesses, replace(settings.ROUGH, rival=rival), self.budget)
        neighbours = Neighbours(grid, self.rng, local=False)
        effort = settings.PATIENCE * self.stages.moves, settings.DESCENT_WORK * self.refinement
        return Descent(grid, neighbours, settings.ROUGH, self.budget, *effort)(plans)
