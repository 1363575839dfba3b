"""Orders of visits for a system that coasts, priced under its linearised dynamics.

The shortest tour may be far from the cheapest, if it turns sharply or climbs twice. What an order
costs depends so much on its timing that each is paced before it is compared: first on straight
legs, and the best again round the obstacles.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stlguide.planning import settings
from stlguide.planning.efforts import motion_of
from stlguide.planning.grid import Grid
from stlguide.planning.orders_kernel import Pacer
from stlguide.planning.roadmap import are_free
from stlguide.planning.sketch_kernel import Population
from stlguide.runtime.budget import Budget
from stlguide.stl.normal import Node

_STAY = 5  # its column in a `Visit`


class _Tour(NamedTuple):
    pacer: Pacer
    visits: np.ndarray  # each row is a `Visit`
    anchors: np.ndarray
    cost: float = np.inf

    def paced(self, budget: Budget) -> "_Tour":
        """Its visits change in place."""
        trials = settings.PACINGS_A_VISIT * len(self.visits)
        budget.add(0.05 + 4e-5 * trials * len(self.visits) ** 2)
        return _Tour(self.pacer, self.visits, self.anchors, self.pacer.descend(self.visits, trials))


def _tour(pacer: Callable[..., Pacer], visits: np.ndarray, anchors: np.ndarray) -> _Tour:
    return _Tour(pacer(anchors, visits), visits, anchors)


class Orders:
    """`conditions` are those of the sketches, and `anchors` gives points at which one holds."""

    def __init__(
        self,
        grid: Grid,
        conditions: list[Node],
        anchors: Callable[[int], np.ndarray],
        effort: np.ndarray,
    ) -> None:
        self._dear = effort > settings.DEAR_AXIS
        self._grid, self._anchors, self._motion = grid, anchors, cache(partial(motion_of, grid))
        places = {node: place for place, node in enumerate(conditions)}
        # Of the skeleton's conditions among those. One more stands for a corner, which serves none.
        self._places = [*(places.get(node, -1) for node in grid.scheduler.skeleton.conditions), -1]

    def __call__(
        self,
        sketch: np.ndarray,
        population: Population,
        rng: np.random.Generator,
        budget: Budget,
        breadth: float = 1.0,
    ) -> np.ndarray:
        """Paths of the cheapest tours through the visits that a sketch's trajectory makes."""
        background, visits, anchors = self._visits_of(sketch)
        if not 2 < len(visits) <= settings.MOST_ORDERED:
            return population.paths([])
        pacer = partial(Pacer, population.editor, self._grid.scheduler.skeleton.reader, background)
        first = _tour(partial(pacer, *self._motion(0.0)), visits, anchors)
        first.pacer.set_windows(visits)
        winding = sum(map(len, self._legs(first, population))) > settings.MOST_TURNS
        if winding or not 0 < (cost := first.paced(budget).cost) < np.inf:
            return population.paths([])
        pacer = partial(pacer, *self._motion(2 ** np.rint(np.log2(cost))))
        tours = _cheapest(_tour(pacer, visits, anchors), rng, budget, breadth)
        ways = [(tour, self._legs(tour, population)) for tour in tours]
        tours = [self._routed(pacer, *way).paced(budget) for way in ways]
        flipped = round(breadth * settings.ORDERS_FLIPPED)
        for place in np.argsort([tour.cost for tour in tours])[:flipped]:
            tour, legs = ways[place]
            flips = self._flips(tour, legs, population)
            tours += [self._routed(pacer, tour, other).paced(budget) for other in flips]
        for count in settings.ORDERS_KEPT:
            tours = _best([*self._few_an_order(tours)], count, settings.ORDERS_WITHIN)
            tours = [tour.paced(budget) for tour in tours]
        return population.paths([population.stops(self._calls(tour)) for tour in tours])

    def _few_an_order(self, tours: list[_Tour]) -> Iterator[_Tour]:
        """The prices err, so the routes of one order must not crowd out the other orders."""
        counts = Counter[bytes]()
        for tour in sorted(tours, key=attrgetter("cost")):
            conditions = tour.visits[:, 0]
            counts[order := conditions[conditions < len(self._places) - 1].tobytes()] += 1
            if counts[order] <= settings.SURVIVORS_AN_ORDER:
                yield tour

    def _visits_of(self, sketch: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What is due from the start on is taken to hold throughout, and left to the polish."""
        grid, columns = self._grid, self._grid.scene.coordinates
        demands = grid.scheduler.read(grid.leveller.margins_of(sketch[None])).demands()
        due = np.zeros((len(self._places), grid.steps + 1), bool)
        due[:-1] = [demands[node][0] for node in grid.scheduler.skeleton.conditions]
        kept = (due[:, 0] | (np.array(self._places) < 0))[:, None]
        conditions, edges = np.nonzero(np.diff(due & ~kept, prepend=False, append=False))
        path = sketch[:, columns] / grid.scene.size[columns]
        anchors, visits = path[:0], []
        for arrive, end, condition in sorted(np.c_[edges.reshape(-1, 2), conditions[::2]].tolist()):
            first, own = len(anchors), self._anchors(self._places[condition])
            near = first + np.nansum((own - path[arrive]) ** 2, axis=1).argmin()
            anchors, stay = np.concatenate([anchors, own]), end - 1 - arrive
            visits.append((condition, first, len(anchors) - 1, 0, 0, stay, arrive, near, near))
        return kept + np.zeros(due.shape), np.array(visits, np.intc), anchors

    def _legs(self, tour: _Tour, population: Population) -> list[list]:
        """For each visit, the corners of the shortest way to it."""
        legs = population.corners(population.through(self._calls(tour)))
        calls = 1 + (tour.visits[:, _STAY] > 0)
        return [legs[first] for first in calls.cumsum() - calls]

    def _flips(self, tour: _Tour, legs: list[list], population: Population) -> Iterator[list[list]]:
        """One of the legs takes the other side of what it goes round."""
        scene, condition = self._grid.scene, self._places[tour.visits[0, 0]]
        for k, (here, there) in enumerate(self._ends(tour)):
            if legs[k]:
                middle = (here + there) / 2
                across = middle + np.c_[[1, 1.5, 2.5, 4]] * (middle - np.mean(legs[k], 0))
                for point in across[are_free(scene, across * scene.size[scene.coordinates])][:1]:
                    calls = [(1, condition, each) for each in (here, point, there)]
                    _, out, back, _ = population.corners(population.through(calls))
                    way = out + [point] * (not (out and back)) + back
                    yield [*legs[:k], way, *legs[k + 1 :]]

    def _ends(self, tour: _Tour) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        entries, exits = tour.anchors[tour.visits[:, -2:].T]
        return zip([self._motion(0.0)[1][0], *exits], entries, strict=False)

    def _routed(self, pacer: Callable[..., Pacer], tour: _Tour, legs: list[list]) -> _Tour:
        """Corners are visits too, free along a dear axis unless they lie out of the way there."""
        if not any(legs):
            return tour
        visits, anchors = [], [*tour.anchors]
        for visit, leg, (here, there) in zip(tour.visits, legs, self._ends(tour), strict=True):
            for corner in map(np.array, leg):
                corner[self._dear & ((corner - here) * (corner - there) <= 0)] = np.nan
                own = [len(anchors)] * 2
                visits.append([len(self._places) - 1, *own, 1, self._grid.steps, 0, 0, *own])
                anchors.append(corner)
            visits.append(visit.tolist())
        tour = _tour(pacer, np.array(visits, np.intc), np.array(anchors))
        tour.pacer.spread(tour.visits)
        return tour

    def _calls(self, tour: _Tour) -> list[tuple[int, int, np.ndarray]]:
        return [
            (time, self._places[condition], tour.anchors[anchor])
            for condition, *_, stay, arrive, entry, exit_ in tour.visits.tolist()
            for time, anchor in {arrive: entry, arrive + stay: exit_}.items()
        ]


def _best(tours: list[_Tour], count: int, within: float) -> list[_Tour]:
    ranked = sorted(tours, key=attrgetter("cost"))
    return [tour for tour in ranked[:count] if tour.cost / within <= ranked[0].cost < np.inf]


def _cheapest(
    first: _Tour, rng: np.random.Generator, budget: Budget, breadth: float
) -> list[_Tour]:
    """Reverse or rotate a part of a good order. One that comes up again goes on descending."""
    count = len(first.visits)
    found = {first.visits[:, 1].tobytes(): first.paced(budget)}
    for _ in range(round(breadth * settings.REORDERINGS) * count):
        parents = _best([*found.values()], settings.ORDERS_BRED, np.inf)
        for rank, kind, *ends in rng.random((count, 4)).tolist():
            visits = parents[int(len(parents) * rank**2)].visits.copy()
            part = visits[int(count * min(ends)) : int(count * max(ends)) + 1]
            part[:] = part[::-1] if kind < 0.4 else np.roll(part, 1 if kind < 0.7 else -1, 0)
            tour = found.get(order := visits[:, 1].tobytes())
            if not (tour and tour.cost < np.inf):
                first.pacer.spread(visits)
                tour = first._replace(visits=visits)
            found[order] = tour.paced(budget)
    routed = round(breadth * settings.ORDERS_ROUTED)
    return _best([*found.values()], routed, 3 * settings.ORDERS_WITHIN)
