"""Sketches: routes and visiting orders, found without the dynamics.

Tours evolve by small edits and by repairs of whatever their best schedule still lacks. A sketch
costs a twentieth of a polish, so orders are settled here, and only distinct good ones go on.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from stlguide.planning import settings
from stlguide.planning.grid import Grid
from stlguide.planning.roadmap import Roadmap, roadmaps
from stlguide.planning.routes import distinct
from stlguide.planning.scene import Anchors
from stlguide.planning.tours import VIA, Editor, Stop, Tour, paths, visiting_order
from stlguide.runtime.budget import Budget


@dataclass(frozen=True, eq=False)
class _Sketch:
    tour: Tour
    path: np.ndarray  # (w, stages) in typical sizes
    outline: np.ndarray  # points evenly spaced along the path
    length: float
    penalty: float  # for what it does not meet
    demanded: np.ndarray  # (conditions, stages)
    unmet: np.ndarray  # (conditions, stages)


class Sketcher:
    def __init__(self, grid: Grid, rng: np.random.Generator, budget: Budget | None = None) -> None:
        self._grid, self._rng, self._budget = grid, rng, budget or Budget()
        scene = grid.scene
        self._size = scene.size[scene.coordinates]
        self._start = scene.rest[scene.coordinates] / self._size
        self._resting = paths([[]], self._start, grid.steps)
        still = grid.scheduler.read(
            grid.scheduler.margins(self._trajectories(self._resting))
        ).signals
        self._met = {node for node in still if still[node][0, 0] >= grid.problem.min_robustness}
        # What holds at the start and must go on holding, such as a list of obstacles, is mended
        # one part at a time.
        self._conditions = [
            part
            for node in grid.form.root.conditions()
            for part in (
                node.children if node.kind == "and" and node.held and node in self._met else (node,)
            )
        ]
        self._margins = [node.margin for node in self._conditions if node.margin]
        self._pieces = [node.pieces() for node in self._conditions]
        chords = list(enumerate(grid.scheduler.chord_pieces, len(grid.scheduler.pieces)))
        self._rows = [own + [row for row, piece in chords if piece in own] for own in self._pieces]
        bounds = np.array([scene.low, scene.high])[:, scene.coordinates] / self._size
        self._effort = _effort_along(grid)
        self._editor = Editor(
            self._margins,
            cache(self._anchors),
            self._start,
            bounds,
            self._effort,
            grid.steps,
            int(rng.integers(2**62)),
        )
        # Without a limit on its steps, a tour would gain by leaping over walls.
        points = scene.sizes.points
        after, _ = grid.dynamics.linearise(points[None, :, :-1], points[:, -1])
        moves = abs(after[0] - points[:, : after.shape[-1]])[:, scene.coordinates] / self._size
        self._longest_move = 1.3 * np.nan_to_num(moves).max(0)[:, None]
        self._roadmaps: list[Roadmap] = []
        self._is_obstacle = [node.held and node in self._met for node in self._conditions]
        self.obstacles = sum(self._is_obstacle)
        self._best: Tour = []
        self._severity = 1.0
        self.visits = 0

    def _anchors(self, condition: int) -> Anchors:
        found = self._grid.scene.anchors(self._margins[condition])
        return Anchors(found.points / self._size, found.phases)

    def __call__(self, count: int, persistence: float = 1.0) -> np.ndarray:
        """Up to `count` trajectories along distinct routes, the most promising first."""
        if not len(self._start):
            return self._trajectories(self._resting)
        population = self._survivors(self._assess(self._first_tours()))
        stale, generation, editor = 0, 0, self._editor
        while True:
            best = population[0]
            self.visits = visits = len(visiting_order(best.tour))
            patience = (
                2 * min(visits, 10)
                - 2
                + min(self.obstacles // 3, 2)
                + 4 * (best.penalty > settings.GRAZING_PENALTY)
            )
            if generation >= settings.MOST_GENERATIONS * persistence or (
                generation and stale >= persistence * patience
            ):
                break
            rerouted = []
            if generation == 1:
                self._roadmaps = roadmaps(self._grid.scene, self._rng, math.ceil(persistence))
                for sketch in population if self._roadmaps else ():
                    unlocked = (
                        editor.unlock(sketch.tour, m)
                        for m in self._roadmaps
                        if m.keys or visits > 3
                    )
                    for tour in (sketch.tour, *unlocked):
                        rerouted.append(editor.retime(editor.reroute(tour, self._roadmaps)))
            brood = settings.FIRST_BROOD if visits <= 1 and not generation else settings.BROOD
            parents = (population[int(len(population) * x**2)] for x in self._rng.random(brood))
            children = self._assess([*map(self._child, parents), *rerouted])
            population = self._survivors(population + children)
            stale = 0 if self._score(population[0]) < 0.99 * self._score(best) else stale + 1
            generation += 1
        self._best = population[0].tour
        return self._trajectories(np.array([sketch.path for sketch in population[:count]]))

    def sweeps(self, count: int) -> np.ndarray:
        """Smooth arcs through the best tour's visits, blind to obstacles.

        Where turning is dear, the polish makes more of these than of the shortest routes.
        """
        tour, stages = [stop for stop in self._best if stop.condition != VIA], self._grid.steps + 1
        routes = paths([tour], self._start, stages - 1).repeat(count, 0)
        for before, stop in pairwise([Stop(0, 0, VIA, ()), *tour]):
            leg = routes[..., before.leave : stop.arrive + 1]
            if leg.size:
                length = np.linalg.norm(leg[0, :, -1] - leg[0, :, 0])
                bulges = length * self._rng.normal(0, settings.BULGES, (count, len(self._start), 3))
                leg += bulges @ np.sin(np.outer([1, 2, 3], np.linspace(0, np.pi, leg.shape[-1])))
        return self._trajectories(routes)

    def _trajectories(self, routes: np.ndarray) -> np.ndarray:
        scene = self._grid.scene
        trajectories = np.tile(scene.rest, (len(routes), routes.shape[-1], 1))
        trajectories[..., scene.coordinates] = routes.transpose(0, 2, 1) * self._size
        return trajectories

    def _first_tours(self) -> list[Tour]:
        """Random schedules, with a stop for each requirement that staying put does not meet."""
        grid, editor = self._grid, self._editor
        wanted = [index for index, node in enumerate(self._conditions) if node not in self._met]
        batch = min(8 * max(len(wanted), 1), settings.BROOD)
        margins = np.full((len(grid.scheduler.pieces), batch, grid.steps + 1), 2.0)
        for index in wanted:
            margins[self._pieces[index]] = self._rng.random(margins.shape[1:])
        demands = grid.scheduler.read(margins).demands(0.6)
        tours: list[Tour] = [[] for _ in range(batch)]
        for index in wanted:
            edges = np.diff(demands[self._conditions[index]], axis=1, prepend=False, append=False)
            which, samples = np.nonzero(edges)
            for b, first, end in zip(
                which[::2], samples[::2].tolist(), samples[1::2].tolist(), strict=True
            ):
                tours[b] = editor.visit(tours[b], self._resting[0], index, first, end - 1)
        tours[::4] = map(editor.tighten, tours[::4])
        tours[::2] = map(editor.retime, tours[::2])
        return tours

    def _child(self, parent: _Sketch) -> Tour:
        editor, tour = self._editor, self._edited(parent)
        reordered = visiting_order(tour) != visiting_order(parent.tour)
        if reordered and self.visits > 1 and editor.random.random() < 0.5:
            tour = editor.tighten(tour)
            tour = editor.retime(tour) if editor.random.random() < 0.7 else tour
        if self._roadmaps and editor.random.random() < (0.7 if reordered else 0.1):
            tour = editor.reroute(tour, self._roadmaps)
            return editor.retime(tour) if editor.random.random() < 0.7 else sorted(tour)
        return tour

    def _edited(self, parent: _Sketch) -> Tour:
        editor, chance = self._editor, self._editor.random.random
        faults = np.flatnonzero(parent.unmet)
        if len(faults) and chance() < 0.6:
            condition, sample = divmod(int(editor.random.choice(faults)), parent.unmet.shape[1])
            first, last = run_around(parent.unmet[condition], sample)
            begin, end = run_around(parent.demanded[condition], sample)
            if chance() < (0.9 if 2 * (last - first) >= end - begin else 0.15):
                stay = (begin, end) if chance() < 0.7 else (first, last)
                if begin == end and chance() < 0.5:  # the closest pass is not always the best time
                    stay = (editor.random.randint(1, self._grid.steps),) * 2
                tour = editor.visit(parent.tour, parent.path, condition, *stay)
                if self._is_obstacle[condition] and stay[0] <= 1:
                    tour = [
                        s._replace(condition=VIA) if s.condition == condition else s for s in tour
                    ]
            else:
                tour = editor.detour(parent.tour, parent.path, first, last, self._axes(condition))
            return editor.retime(tour) if chance() < 0.4 else tour
        if chance() < 0.1 or not parent.tour:
            sample = editor.random.randint(1, self._grid.steps)
            axes = self._axes(editor.random.randrange(len(self._conditions)))
            return editor.detour(parent.tour, parent.path, sample, sample, axes)
        tour = editor.vary(parent.tour, parent.path)
        return editor.vary(tour, parent.path) if chance() < 0.3 else tour

    def _axes(self, condition: int) -> np.ndarray:
        return self._grid.scene.axes(self._margins[condition])

    def _assess(self, tours: list[Tour]) -> list[_Sketch]:
        grid = self._grid
        if len(tours) > grid.lot:
            return self._assess(tours[: grid.lot]) + self._assess(tours[grid.lot :])
        self._budget.add(len(tours) * (0.08 + 2e-5 * len(grid.row_size) * grid.steps))
        routes = paths(tours, self._start, grid.steps)
        trajectories = self._trajectories(routes)
        schedule = grid.scheduler(trajectories)
        lacking = grid.lacking(schedule.levels, schedule.margins, schedule.reading.robustness)
        demanded = np.array([schedule.demands[node] for node in self._conditions])
        lacks = np.array([lacking[rows].max(0) for rows in self._rows]) * demanded
        lacks = np.maximum(lacks - settings.NEGLIGIBLE, 0)
        # The length of an even-paced path of the same energy. The root makes grazing a wall dear.
        faults = np.r_[lacks, lacking[grid.first_limit :].sum(0, keepdims=True)]
        penalty = (5 * faults + np.sqrt(faults)).sum((0, 2))
        moves = np.diff(routes)
        penalty += 4 * np.maximum(abs(moves) - self._longest_move, 0).sum((1, 2))
        length = np.sqrt(grid.steps * (moves**2).sum(2) @ self._effort)
        length += 0.005 * np.array([len(tour) for tour in tours])
        outlines, unmet = grid.outlines(trajectories), lacks > 0
        return [
            _Sketch(tour, routes[b], outlines[b], value, penalty[b], demanded[:, b], unmet[:, b])
            for b, (tour, value) in enumerate(zip(tours, length.tolist(), strict=True))
        ]

    def _score(self, sketch: _Sketch) -> float:
        return sketch.length + self._severity * sketch.penalty

    def _survivors(self, sketches: list[_Sketch]) -> list[_Sketch]:
        # However long the way to a goal is, leaving it out must not pay.
        excusable = max(settings.GRAZING_PENALTY, 2 * min(sketch.penalty for sketch in sketches))
        while min(sketches, key=self._score).penalty > excusable:
            self._severity *= 2
        sketches = sorted(sketches, key=self._score)
        orders = Counter[tuple]()
        kept: list[_Sketch] = []
        spare: list[_Sketch] = []
        for best in distinct(np.array([sketch.outline for sketch in sketches]), settings.DISTINCT):
            orders[order := visiting_order(sketches[best].tour)] += 1
            (kept if orders[order] <= settings.SURVIVORS_AN_ORDER else spare).append(sketches[best])
            if len(kept) == settings.SURVIVORS:
                break
        return sorted((kept + spare)[: settings.SURVIVORS], key=self._score)


@np.errstate(all="ignore")
def _effort_along(grid: Grid) -> np.ndarray:
    """The energy of a move along each coordinate, from rest to rest, over the least of its like.

    It comes from the controllability Gramian at the start. Climbing costs a drone far more than
    cruising, so its cheapest order of visits is not the shortest.
    """
    scene, count = grid.scene, len(grid.problem.start)
    if len(scene.coordinates) < 2 or count > settings.LARGEST_GRAMIAN:
        return np.ones(len(scene.coordinates))
    _, slopes = grid.dynamics.linearise(scene.rest[None], 0.0)
    slopes = np.nan_to_num(slopes).reshape(count, -1) * scene.size / scene.size[:count, None]
    gramian, pushes = np.zeros((count, count)), slopes[:, count:]
    for _ in range(min(grid.steps, 2 * settings.STEPS_A_VISIT)):
        gramian, pushes = gramian + pushes @ pushes.T, slopes[:, :count] @ pushes
    if not np.isfinite(gramian).all() or np.linalg.cond(gramian) > 1e14:  # as for a car at rest
        return np.ones(len(scene.coordinates))
    energy = np.linalg.inv(gramian).diagonal()[scene.coordinates]
    size = scene.size[scene.coordinates]  # equal for those that probably share a unit
    least = np.where(size[:, None] == size, energy, np.inf).min(1)
    return np.minimum(energy / least, settings.MOST_EFFORT)


def run_around(mask: np.ndarray, sample: int) -> tuple[int, int]:
    """The ends of the stretch of true values around `sample`."""
    flags = mask.tobytes()
    end = flags.find(0, sample)
    return flags.rfind(0, 0, sample) + 1, (len(flags) if end < 0 else end) - 1
