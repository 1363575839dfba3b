"""Tours under deadlines that recur, as in `G F[0,10] charge` or `G (seen -> F[0,5] report)`.

There a better order pays only once its errands and its pace have been redone too, which takes more
edits than sketches can afford. So the scene is reduced to a few places, what holds along the leg
between each two is worked out once, and tours of those legs are annealed.
"""

import math
from collections.abc import Callable, Mapping
from itertools import chain, islice, zip_longest

import numpy as np

from stlguide.planning import settings
from stlguide.planning.errands_kernel import Annealer
from stlguide.planning.grid import Grid
from stlguide.planning.resolution import visits_of
from stlguide.planning.sketch_kernel import Population
from stlguide.runtime.budget import Budget
from stlguide.stl.normal import Node

Place = tuple[int, np.ndarray]  # a sketch's condition, and a point at which it holds


def errands_of(grid: Grid) -> set[Node]:
    """The conditions to visit, if some deadline recurs and a leg is the same at any time."""
    scene, root = grid.scene, grid.form.root
    recurs = any(n.kind == "always" and n.children[0].margin is None for n in root.requirements())
    if not recurs or scene.moves or scene.reads_inputs or grid.reserves.rates:
        return set()
    awaited = (node.children[-1] for node in root.walk() if node.kind in ("eventually", "until"))
    return {condition for node in awaited for condition in node.conditions()}


def spread_places(anchors: Mapping[int, np.ndarray], most: int) -> list[Place]:
    """Of each condition's anchors in turn, the one that is farthest from those already taken."""

    def spread(condition: int) -> list[Place]:
        points, found = np.nan_to_num(anchors[condition]), list[Place]()
        apart = 1e9 + np.linalg.norm(points - points.mean(0), axis=1)
        while apart.max() > settings.PLACES_APART and len(found) < settings.PLACES_A_CONDITION:
            found.append((condition, anchors[condition][far := apart.argmax()]))
            apart = np.minimum(apart, np.linalg.norm(points - points[far], axis=1))
        return found

    return list(islice(filter(None, chain(*zip_longest(*map(spread, anchors)))), most))


class Errands:
    """`population` draws the legs between `places`, and `trajectories` turns paths into those."""

    def __init__(
        self,
        grid: Grid,
        places: list[Place],
        population: Population,
        trajectories: Callable[[np.ndarray], np.ndarray],
        budget: Budget,
    ) -> None:
        self._grid, self._places = grid, places
        conditions = grid.scheduler.skeleton.conditions
        # From each place and then from the start, to each place.
        self._lengths = np.empty((len(places) + 1, len(places)))
        self._truth = np.empty((*self._lengths.shape, grid.steps, len(conditions)), np.uint8)
        for i, origin in enumerate([*([(1, *place)] for place in places), []]):
            budget.check()
            paths = population.paths(
                [population.through([*origin, (grid.steps, *place)]) for place in places]
            )
            moves = np.diff(paths[:, len(origin) :], axis=1)
            self._lengths[i] = np.sqrt(moves**2 @ population.editor.effort).sum(1)
            signals = grid.scheduler.read(grid.leveller.margins_of(trajectories(paths))).signals
            for c, node in enumerate(conditions):  # anchors have only just the margin
                self._truth[i, ..., c] = signals[node][:, 1:] >= 0.95 * grid.problem.min_robustness

    def __call__(self, population: Population, budget: Budget) -> None:
        """Offer the best tours to `population`. Some begin afresh, and the rest from the best."""
        grid, skeleton = self._grid, self._grid.scheduler.skeleton
        given = skeleton.reader, skeleton.parts, self._lengths, self._truth
        annealer = Annealer(population.editor, *given)
        found: list[tuple[float, list[tuple[int, int]]]] = [(math.inf, [])]
        trials = min(
            settings.TRIALS_A_VISIT * visits_of(grid.scene), settings.MOST_TRIAL_STEPS // grid.steps
        )
        for turn in range(settings.ERRAND_ANNEALINGS):
            found.append(
                annealer(min(found)[1] if turn >= settings.FRESH_ANNEALINGS else [], trials)
            )
            budget.add(2e-5 * trials * grid.steps)
        population.admit(
            [
                population.through([(time, *self._places[place]) for place, time in calls])
                for _, calls in found
                if calls
            ]
        )
