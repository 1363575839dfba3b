"""Sketches: routes and visiting orders, found without the dynamics.

A sketch costs a hundredth of a polish, so orders are settled here. Only distinct good ones go on.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from stlguide.expr.tree import Expr
from stlguide.planning import settings
from stlguide.planning.efforts import effort_along
from stlguide.planning.errands import Errands, errands_of, spread_places
from stlguide.planning.grid import Grid
from stlguide.planning.headings import headings
from stlguide.planning.orders import Orders
from stlguide.planning.resolution import visits_of
from stlguide.planning.roadmap import are_free, roadmaps, unblocked
from stlguide.planning.routes_kernel import distinct
from stlguide.planning.sketch_kernel import Population
from stlguide.planning.tours_kernel import Editor
from stlguide.runtime.budget import Budget


class Sketches(NamedTuple):
    trajectories: np.ndarray  # along distinct routes, the most promising first
    sweeps: np.ndarray
    visits: int  # of the best


class Sketcher:
    """What all the sketches on one grid share."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        scene, scheduler = grid.scene, grid.scheduler
        self._size = scene.size[scene.coordinates]
        self._resting = np.tile(scene.rest, (1, grid.steps + 1, 1))
        still = scheduler.read(grid.leveller.margins_of(self._resting)).signals
        self._met = {node for node in still if still[node][0, 0] >= grid.problem.min_robustness}
        # What holds at the start and must go on holding, such as a list of obstacles, is mended
        # one part at a time.
        self._conditions = [
            part
            for node in grid.form.root.conditions()
            for part in (node.conjuncts if node.held and node in self._met else (node,))
        ]
        self._margins = [node.margin for node in self._conditions if node.margin]
        self._is_obstacle = [node.held and node in self._met for node in self._conditions]
        self.obstacles = sum(self._is_obstacle)
        obstacles = [*compress(self._margins, self._is_obstacle)]
        self._obstructed = np.any([scene.axes(margin) for margin in obstacles], 0)
        self.headings = headings(scene)
        self._visits, self._errands = visits_of(scene), dict[int, Errands]()
        self._work = 0.01 + 1e-5 * len(grid.row_size) * grid.steps  # of one sketch
        plain = not (grid.reserves.rates or scene.moves or scene.reads_inputs)
        small = grid.steps * len(scene.problem.start) <= settings.LARGEST_ORDERED
        self._coasts = self._visits > 2 and plain and small and scene.coasts
        self._effort = effort_along(grid)
        for heading in self.headings:  # which way it faces at the start says nothing
            self._effort[np.isin(scene.coordinates, heading.plane)] = 1
        self._effort[list(grid.reserves.rates)] = 0
        self._anchors = cache(self._find_anchors)
        self._roadmaps = cache(partial(roadmaps, scene, self._margins, self._effort))

    @cached_property
    def _population(self) -> Callable[[int, Budget], Population]:
        """A new one for each seed."""
        grid, scene, size = self._grid, self._grid.scene, self._size
        scheduler, reserves, columns = grid.scheduler, grid.reserves, scene.coordinates

        margins, chords = self._margins, dict[int, list[int]]()
        for row, piece in enumerate(scheduler.chord_pieces, len(scheduler.pieces)):
            chords.setdefault(piece, []).append(row)
        rows, table, kept = list[int](), [], np.array(list(reserves.rates), np.intc)
        for node, is_obstacle in zip(self._conditions, self._is_obstacle, strict=True):
            rows += [row for piece in node.pieces() for row in (piece, *chords.get(piece, ()))]
            reserved = node.margin and self._is_reserved(node.margin)
            table.append((scheduler.places[node], len(rows), is_obstacle, reserved))
        start = scene.rest[columns] / size
        bounds = np.array([scene.low[columns], scene.high[columns]]) / size
        points = scene.sizes.points
        after = grid.dynamics.step(points[:, :-1], points[:, -1])
        moves = abs(after - points[:, : after.shape[-1]])[:, columns] / size
        moves[:, kept] = 1e9
        editor = partial(Editor, self._anchors, start, bounds, self._effort, grid.steps)
        shared = (
            grid.leveller,
            np.array(table, np.intc),
            np.array(rows, np.intc),
            np.array([scene.axes(margin) for margin in margins], np.uint8),
            grid.first_limit,
            scene.rest,
            np.array(columns, np.intc),
            size,
            1.3 * np.nan_to_num(moves).max(0),
            kept,
            reserves.tape.machine(),
        )
        return lambda seed, budget: Population(editor(seed), budget.check, *shared)

    def _find_anchors(self, condition: int) -> tuple[np.ndarray, np.ndarray | None]:
        scene, reserves, margin = self._grid.scene, self._grid.reserves, self._margins[condition]
        found = reserves.stations if self._is_reserved(margin) else scene.anchors(margin)
        if found.phases is None and self._visits > 1 and not self._is_obstacle[condition]:
            return unblocked(scene, margin, found.points) / self._size, None
        return found.points / self._size, found.phases

    def _is_reserved(self, margin: Expr) -> bool:
        return bool(self._grid.scene.axes(margin)[list(self._grid.reserves.rates)].any())

    def _take_roads(
        self, population: Population, budget: Budget, refinement: int, *, errands: bool
    ) -> np.ndarray:
        """Returns the paths of the annealed errands."""
        grid, graphs = self._grid, self._roadmaps(refinement)
        awaited = errands_of(grid) if errands else set()
        goals = [i for i, node in enumerate(self._conditions) if node in awaited]
        reserved = {i: each for i, each in enumerate(self._margins) if self._is_reserved(each)}
        goals = [*goals, *reserved] if goals and all(self._is_obstacle[i] for i in reserved) else []
        if goals and refinement not in self._errands:
            most = min(math.isqrt(int(settings.SURVEY_WORK / self._work)), settings.MOST_PLACES)
            places = spread_places({i: self._anchors(i)[0] for i in goals}, max(most, 1))
            population.follow(graphs)
            self._errands[refinement] = Errands(
                grid, places, population, self._trajectories, reserved, budget
            )
        population.follow(graphs)
        if graphs:
            population.reroute()
        return self._errands[refinement](population, budget) if goals else population.paths([])

    def __call__(
        self,
        rng: np.random.Generator,
        budget: Budget,
        persistence: float = 1.0,
        number: int = 0,
        breadth: float = 1.0,
    ) -> Sketches:
        """Where polishing or sketching is cheap, the first starts do without the dearer means.

        So, by their `number`, orders are priced from the second on and errands from the third.
        """
        if not len(self._size):
            return Sketches(self._resting, self._resting[:0], 0)
        population, stale = self._population(int(rng.integers(2**62)), budget), 0
        population.found(*self._stays(rng))
        annealed = population.paths([])
        for generation in range(math.ceil(settings.MOST_GENERATIONS * persistence)):
            best, visits = population.members[0], len(population.visits)
            growth = min(max(visits / settings.MANY_VISITS, 1), 2)
            patience = 2 * growth * min(visits, 10) - 2 + min(self.obstacles // 3, 2)
            patience += 4 * (best.penalty > settings.GRAZING_PENALTY)
            if generation and stale >= persistence * patience:
                break
            if generation == 1:
                due = number >= 2 or self._work > settings.DEAR_SKETCH
                annealed = self._take_roads(population, budget, math.ceil(persistence), errands=due)
            brood = settings.FIRST_BROOD if visits <= 1 and not generation else settings.BROOD
            brood = min(brood, max(round(settings.BROOD_WORK / self._work), settings.LEAST_BROOD))
            brood = round(breadth * brood)
            population.breed(brood, round(growth * settings.SURVIVORS))
            budget.add(self._work * population.assessed + 0.01 * brood)
            population.assessed = 0
            stale = 0 if population.members[0].score < 0.99 * best.score else stale + 1
        paths = population.paths([sketch.tour for sketch in population.members])
        paths = np.insert(paths, min(settings.BEFORE_ERRANDS, len(paths)), annealed, 0)
        if self._coasts and (number or not self._grid.dynamics.linear):
            (shortest,) = self._trajectories(paths[:1])
            ordered = self._orders(shortest, population, rng, budget, breadth)
            paths = np.concatenate([ordered, paths[: settings.UNORDERED if len(ordered) else None]])
        sweeps = self._sweeps(population, rng)
        if self.obstacles and (self._grid.scene.coasts or not self._grid.dynamics.linear):
            sweeps = np.concatenate([sweeps, self._far_calls(population, rng)])
        return Sketches(self._trajectories(paths), sweeps, len(population.visits))

    @cached_property
    def _orders(self) -> Orders:
        return Orders(self._grid, self._conditions, lambda i: self._anchors(i)[0], self._effort)

    def _sweeps(self, population: Population, rng: np.random.Generator) -> np.ndarray:
        """Smooth arcs through the best tour's visits, blind to obstacles.

        Where turning is dear, the polish makes more of these than of the shortest routes.
        """
        count = min(self.obstacles // settings.FEW_OBSTACLES * 6, settings.MOST_SKETCHES // 3)
        count *= self.obstacles <= settings.MANY_OBSTACLES and not self._grid.scene.floor
        tour = population.visits
        routes = population.paths([tour]).repeat(count, 0)
        for (_, leave), (arrive, _) in pairwise([(0, 0), *((s.arrive, s.leave) for s in tour)]):
            leg = routes[:, leave : arrive + 1]
            if leg.size:
                length = np.linalg.norm(leg[0, -1] - leg[0, 0])
                bulges = length * rng.normal(0, settings.BULGES, (count, len(self._size), 3))
                waves = np.sin(np.outer([1, 2, 3], np.linspace(0, np.pi, leg.shape[1])))
                leg += (bulges @ waves).swapaxes(1, 2)
        return self._trajectories(routes)

    def _far_calls(self, population: Population, rng: np.random.Generator) -> np.ndarray:
        """The best tour, with one visit moved to a far part of its goal.

        Obstacles cut a long goal into parts, and the nearest may be the hardest to drive into.
        """
        scene, tour = self._grid.scene, population.visits
        if not tour:
            return self._resting[:0]
        (path,), k = population.paths([tour]), rng.integers(len(tour))
        stop, axes = tour[k], np.eye(len(self._size))[self._obstructed]
        lengths = np.outer([-1, 1], settings.FAR_OFF).ravel() * 2 ** rng.uniform(-0.5, 0.5)
        moves = rng.permutation(np.kron(lengths[:, None], axes))
        points = np.pad(self._trajectories(path + moves[:, None])[:, stop.arrive], ((0, 0), (0, 1)))
        points[:, -1] = self._grid.times[stop.arrive]
        points, values = scene.project(self._margins[stop.condition], points)
        points = points[(values >= scene.problem.min_robustness) & are_free(scene, points)]
        moves = np.vstack([0 * self._size, points / self._size - path[stop.arrive]])
        moves = moves[distinct(moves, settings.FAR_APART, 1)[: settings.FAR_CALLS]]
        times = [tour[k - 1].leave if k else 0, stop.arrive, stop.leave]
        times += [each.arrive for each in tour[k + 1 : k + 2]]
        shares = np.interp(np.arange(len(path)), times, [0, 1, 1, 0][: len(times)])
        return self._trajectories(path + shares[:, None] * moves[:, None])

    def _trajectories(self, routes: np.ndarray) -> np.ndarray:
        trajectories = self._resting.repeat(len(routes), 0)
        trajectories[..., self._grid.scene.coordinates] = routes * self._size
        return trajectories

    def _stays(self, rng: np.random.Generator) -> tuple[int, list[list[int]]]:
        """So many random schedules, with a stop for whatever staying put does not meet."""
        grid = self._grid
        wanted = [index for index, node in enumerate(self._conditions) if node not in self._met]
        batch = min(8 * max(len(wanted), 1), settings.BROOD, grid.lot)
        margins = np.full((len(grid.scheduler.pieces), batch, grid.steps + 1), 2.0)
        for index in wanted:
            margins[self._conditions[index].pieces()] = rng.random(margins.shape[1:])
        demands = grid.scheduler.read(margins).demands(0.6)
        due = np.zeros((len(wanted), batch, grid.steps + 3), bool)
        for own, index in zip(due, wanted, strict=True):
            own[:, 1:-1] = demands[self._conditions[index]]
        place, tour, edges = np.nonzero(due[..., 1:] != due[..., :-1])
        stays = tour[::2], np.array(wanted, int)[place[::2]], edges[::2], edges[1::2] - 1
        return batch, np.transpose(stays).tolist()
