"""Tours under deadlines that recur, as in `G F[0,10] charge` or `G (seen -> F[0,5] report)`.

There a better order pays only once its errands and its pace have been redone too, which takes more
edits than sketches can afford. So the scene is reduced to a few places, what holds along the leg
between each two is worked out once, and tours of those legs are annealed.
"""

from collections.abc import Callable, Mapping
from itertools import chain, islice, zip_longest

import numpy as np

from stlguide.expr.tree import Expr
from stlguide.planning import settings
from stlguide.planning.errands_kernel import Annealer
from stlguide.planning.grid import Grid
from stlguide.planning.resolution import visits_of
from stlguide.planning.routes_kernel import distinct, outlines
from stlguide.planning.sketch_kernel import Population
from stlguide.runtime.budget import Budget
from stlguide.stl.normal import Node

Place = tuple[int, np.ndarray]  # a sketch's condition, and a point at which it holds


def recurs(root: Node) -> bool:
    """Whether some deadline does."""
    return any(n.kind == "always" and n.children[0].margin is None for n in root.requirements())


def errands_of(grid: Grid) -> set[Node]:
    """The conditions to visit, if some deadline recurs and a leg is the same at any time."""
    scene, root = grid.scene, grid.form.root
    if not recurs(root) or scene.moves or scene.reads_inputs:
        return set()
    if visits_of(scene) > settings.MOST_ANNEALED:
        return set()
    awaited = (node.children[-1] for node in root.walk() if node.kind in ("eventually", "until"))
    return {condition for node in awaited for condition in node.conditions()}


def spread_places(anchors: Mapping[int, np.ndarray], most: int) -> list[Place]:
    """Of each condition's anchors in turn, the one that most shortens the calls there, on the way
    between any two anchors of the others: the greedy solution of k-medians."""

    def spread(condition: int) -> list[Place]:
        others = [own for key, own in anchors.items() if key != condition] or [anchors[condition]]
        ends = np.concatenate([own[:: len(own) // 4 + 1] for own in others])
        ends = ends[:: (len(ends) - 1) // settings.MOST_ENDS + 1]
        legs = np.sqrt(np.nansum((anchors[condition][:, None] - ends) ** 2, -1))
        ways = (legs[..., None] + legs[:, None]).reshape(len(legs), -1)
        found, least = list[Place](), ways.max(0) + 1
        while len(found) < settings.PLACES_A_CONDITION:
            gains = np.maximum(least - ways, 0).mean(1)
            if gains.max() < settings.LEAST_SHORTENING:
                break
            found.append((condition, anchors[condition][best := gains.argmax()]))
            least = np.minimum(least, ways[best])
        return found

    return list(islice(filter(None, chain(*zip_longest(*map(spread, anchors)))), most))


class Errands:
    """`population` draws the legs between `places`, and `trajectories` turns paths into those.

    `reserved` are the margins of the conditions on reserves, whose places are stations.
    """

    def __init__(
        self,
        grid: Grid,
        places: list[Place],
        population: Population,
        trajectories: Callable[[np.ndarray], np.ndarray],
        reserved: Mapping[int, Expr],
        budget: Budget,
    ) -> None:
        self._grid, self._places, reserves = grid, places, grid.reserves
        self._stations = [condition in reserved for condition, _ in places]
        self._reserves = reserves.ranges(tuple(reserved.values()))
        conditions = grid.scheduler.skeleton.conditions
        # From each place and then from the start, to each place.
        self._lengths = np.empty((len(places) + 1, len(places)))
        self._truth = np.empty((*self._lengths.shape, grid.steps, len(conditions)), np.uint8)
        self._refills = np.empty((*self._truth.shape[:3], len(reserves.rates), 2))
        for i, origin in enumerate([*([(1, *place)] for place in places), []]):
            budget.check()
            paths = population.paths(
                [population.through([*origin, (grid.steps, *place)]) for place in places]
            )
            moves = np.diff(paths[:, len(origin) :], axis=1)
            self._lengths[i] = np.sqrt(moves**2 @ population.editor.effort).sum(1)
            legs = trajectories(paths)
            legs[..., reserves.axes] = grid.scene.rest[reserves.axes]
            self._refills[i] = reserves.steps(legs[:, 1:], grid.times[1])
            signals = grid.scheduler.read(grid.leveller.margins_of(legs)).signals
            for c, node in enumerate(conditions):  # anchors have only just the margin
                self._truth[i, ..., c] = signals[node][:, 1:] >= 0.95 * grid.problem.min_robustness
        # A plan can dart through what triggers a deadline, if that lies round a place.
        awaited, samples = errands_of(grid), np.arange(grid.steps)
        for c in (c for c, node in enumerate(conditions) if node not in awaited):
            for along in (self._truth[..., c], self._truth[..., ::-1, c]):
                inside = along.argmax(-1)[..., None]
                along |= (samples > settings.DARTING * inside) & (samples < inside)

    def __call__(self, population: Population, budget: Budget) -> np.ndarray:
        """The paths of the best distinct tours, which are offered to `population` too.

        Some annealings begin afresh, and the rest from the best.
        """
        grid, skeleton = self._grid, self._grid.scheduler.skeleton
        given = skeleton.reader, skeleton.parts, self._lengths, self._truth
        purposes, reserves = [own for own, _ in self._places], (self._refills, self._reserves)
        annealer = Annealer(population.editor, *given, *reserves, purposes, self._stations)
        trials = min(
            settings.TRIALS_A_VISIT * visits_of(grid.scene), settings.MOST_TRIAL_STEPS // grid.steps
        )
        for turn in range(settings.ERRAND_ANNEALINGS):
            fresh = turn < settings.FRESH_ANNEALINGS or not annealer.found
            annealer([] if fresh else min(annealer.found.values())[1], trials)
            budget.add(2e-5 * trials * grid.steps)
        tours = [
            population.through([(time, *self._places[place], stay) for place, time, stay in calls])
            for _, calls in sorted(annealer.found.values())[: settings.ERRANDS_COMPARED]
        ]
        if not len(paths := population.paths(tours)):
            return paths
        kept = distinct(outlines(paths), settings.DISTINCT)[: settings.ERRANDS_KEPT]
        population.admit([tours[place] for place in kept])
        return paths[kept]
