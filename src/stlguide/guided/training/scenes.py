"""The predicates of training problems: the problem's own, or those of random scenes."""

from dataclasses import dataclass

import numpy as np

from stlguide.control.law import reference
from stlguide.expr.tree import Expr, apply, names, signal
from stlguide.guided.funnels.table import PredicateTable
from stlguide.runtime.errors import InputError

_OBSTACLES = 6
# Radii, as shares of the extent of the range of starts.
_GOAL_RADII, _OBSTACLE_RADII = (0.04, 0.08), (0.05, 0.18)


@dataclass(frozen=True)
class Draw:
    """A scene for each start of a batch."""

    parameters: np.ndarray  # (rows of the reference "scene", batch)
    kept: np.ndarray  # (predicates, batch): required throughout
    goals: np.ndarray  # (goals, predicates, batch): what reaching each goal requires


class OwnScene:
    """What the task holds from the start is kept. Its other conditions are goals."""

    def __init__(self, table: PredicateTable) -> None:
        self._table = table
        self.margins, self.labels = table.margins, table.labels
        demands = table.read(table.at_rest()[:, None]).demands(table.problem.min_robustness)
        conditions = list(table.form.root.conditions())
        self._kept = [node for node in conditions if node.held and demands[node][0, 0]]
        self._goals = [node for node in conditions if node not in self._kept]

    def draw(self, start: np.ndarray, random: np.random.Generator) -> Draw:
        table, batch = self._table, start.shape[1]
        here = table.tape.stacked(*start, *np.zeros(len(table.problem.system.inputs) + 1))
        kept = np.zeros(here.shape, bool)
        for node in self._kept:
            kept |= table.branches(node, here)
        goals = [table.branches(node, random.random(here.shape)) for node in self._goals]
        return Draw(np.zeros((0, batch)), kept, np.array(goals, bool).reshape(-1, *here.shape))


class RandomScenes:
    """A ball to reach among balls to avoid, in the states that the problem's predicates read."""

    labels = ()

    def __init__(self, table: PredicateTable, low: np.ndarray, high: np.ndarray) -> None:
        states, read = table.problem.system.states, names(*table.margins)
        self._axes = [index for index, name in enumerate(states) if name in read]
        self._low, self._high = low[self._axes], high[self._axes]
        if fixed := [states[i] for i in self._axes if low[i] == high[i]] or not self._axes:
            which = fixed[0] if self._axes else "that the task reads"  # type: ignore[index]
            raise InputError(f"random scenes need a range for the state {which}")
        self._level = table.problem.min_robustness
        self.margins = tuple(
            self._margin([states[i] for i in self._axes], ball) for ball in range(1 + _OBSTACLES)
        )

    def _margin(self, coordinates: list[str], ball: int) -> Expr:
        first = ball * (len(coordinates) + 1)
        offsets = (
            signal(name) - reference("scene", first + 1 + i) for i, name in enumerate(coordinates)
        )
        distance, radius = apply("norm", *offsets), reference("scene", first)
        return distance - radius if ball else radius - distance

    def draw(self, start: np.ndarray, random: np.random.Generator) -> Draw:
        start, count = start[self._axes], 1 + _OBSTACLES
        batch, extent = start.shape[1], np.mean(self._high - self._low)
        centres = random.uniform(self._low[:, None], self._high[:, None], (count, *start.shape))
        radii = extent * random.uniform(*_OBSTACLE_RADII, (count, batch))
        radii[0] = 2 * self._level + extent * random.uniform(*_GOAL_RADII, batch) / 2
        # Obstacles far from the way teach little, so two are put across it.
        along = random.uniform(0.2, 0.8, (2, 1, batch))
        aside = random.uniform(-1, 1, (2, *start.shape)) * radii[1:3, None]
        centres[1:3] = start + along * (centres[0] - start) + aside

        def clear_of(point: np.ndarray) -> np.ndarray:
            return np.linalg.norm(centres - point, axis=1) - radii > self._level

        kept = clear_of(centres[0]) & (clear_of(start) | (random.random(batch) < 0.05))
        kept &= random.random(kept.shape) < random.uniform(0.4, 1.3, batch)
        goal = np.broadcast_to(np.arange(count)[:, None] == 0, kept.shape)
        return Draw(
            np.concatenate([radii[:, None], centres], 1).reshape(-1, batch), kept, goal[None]
        )
