"""Shortest ways round the obstacles that never move, in the two or three coordinates they read.

Random detours get round a rock, but not out of a maze. The left side of an `until` is a door: an
obstacle on the ways that are taken before its right side, the key, has been visited.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations, product
from math import gcd

import numpy as np

from stlguide.expr.tape import Tape, tape_of
from stlguide.expr.tree import Expr, apply, names, rebuild, signal, substitute
from stlguide.ocp.constraints import following
from stlguide.planning import settings
from stlguide.planning.floors import of_a_disc, unturned
from stlguide.planning.roadmap_kernel import Graph
from stlguide.planning.scene import Scene
from stlguide.stl.normal import Node
from stlguide.stl.predicates import pieces, split_kinks

_MOST_DOORS = 63  # each is a bit of a word


def roadmaps(
    scene: Scene, conditions: Sequence[Expr], effort: np.ndarray, refinement: int
) -> list[Graph]:
    """One for each body, that is, each set of coordinates that some fixed obstacle reads."""
    coordinates = {scene.problem.system.states[axis] for axis in scene.coordinates}
    margin = scene.problem.min_robustness  # which limits do not need
    kept = [
        *_always_kept(scene.form.root, scene.problem.horizon),
        *(split_kinks(limit + margin) for limit in scene.problem.system.saturation.others),
    ]
    kept = list(dict.fromkeys(map(of_a_disc, kept))) if scene.floor else kept
    doors = dict(_doors(scene.form.root))
    reads = {part: frozenset(names(part)) for part in (*kept, *doors)}
    bodies = [
        read
        for read in dict.fromkeys(reads[part] for part in kept)
        if read <= coordinates and 2 <= len(read) <= 3
    ]
    graphs = []
    for body in (body for body in bodies if not any(body < other for other in bodies)):
        own = [door for door in doors if reads[door] <= body][:_MOST_DOORS]
        keys = [
            sum(2 << i for i, door in enumerate(own) if key in doors[door]) for key in conditions
        ]
        space = _Space(scene, [part for part in kept if reads[part] <= body], own, keys, effort)
        graphs.append(space.connected(scene.rng(4, refinement), refinement))
    return graphs


def are_free(scene: Scene, places: np.ndarray) -> np.ndarray:
    """Whether each lies in no obstacle. What is unknown of a place counts in its favour."""
    problem, signals = scene.problem, scene.problem.system.signals
    points = np.full((len(places), len(signals)), np.nan)
    points[:, scene.coordinates] = places
    kept = tape_of(signals, (*_always_kept(scene.form.root, problem.horizon),))
    return np.logical_not((kept.stacked(*points.T) < problem.min_robustness).any(0))


def unblocked(scene: Scene, margin: Expr, places: np.ndarray) -> np.ndarray:
    """Those of a condition's `places` that are free, if any are.

    They lie on its near side. If walls cover most of that, points within and beyond it are tried.
    """
    free = are_free(scene, places)
    if free.mean() < 0.5:
        rng, points = scene.rng(6), np.tile(np.r_[scene.rest, 0], (settings.FURTHER_ANCHORS, 1))
        size, around = scene.size[scene.coordinates], rng.choice(places, len(points))
        around += (
            size * rng.normal(size=around.shape) * np.geomspace(0.01, 0.3, len(points))[:, None]
        )
        points[:, scene.coordinates] = np.where(np.isnan(around), scene.landmarks[0], around)
        more, values = scene.project(margin, points)
        more = np.where(np.isnan(around), np.nan, more)[values >= scene.problem.min_robustness]
        places, free = np.r_[places, more], np.r_[free, are_free(scene, more)]
    return places[free] if free.any() else places


def _always_kept(node: Node, horizon: float, inside: bool = False) -> Iterator[Expr]:
    throughout = node.kind == "always" and node.window.low == 0 and node.window.high >= horizon
    if node.kind == "and" or throughout:
        for child in node.children:
            yield from _always_kept(child, horizon, inside or throughout)
    elif inside and node.margin is not None:
        yield node.margin


def _doors(root: Node) -> Iterator[tuple[Expr, set[Expr | None]]]:
    for node in root.conjuncts:
        if node.kind == "until" and (door := node.children[0].margin) is not None:
            yield door, {key.margin for key in node.children[1].conditions()}


@lru_cache(maxsize=64)
def _along_line(free: tuple[Expr, ...], here: tuple[str, ...]) -> Tape:
    """From two points, the margins if each piece counts with the worse of its values there."""
    there = {name: signal(following(name)) for name in here}
    own = [piece for part in free for piece in pieces(part)]
    both = {a: apply("min", a, b) for a, b in zip(own, substitute(own, there), strict=True)}
    margins = rebuild(
        free,
        lambda node, args: (
            both.get(node) or (Expr(node.op, args) if node.op in ("min", "max") else node)
        ),
    )
    return Tape([*here, *map(following, here)], margins)


class _Space:
    """Where one body may be. Points are in typical sizes."""

    def __init__(
        self, scene: Scene, kept: list[Expr], doors: list[Expr], keys: list[int], effort: np.ndarray
    ) -> None:
        free = apply("min", *kept)
        self._scene, self._barriers, self._axes = scene, [*kept, *doors], scene.axes(free)
        self._columns = np.array(scene.coordinates)[self._axes]
        self._size = scene.size[self._columns]
        self._names = tuple(scene.problem.system.states[c] for c in self._columns)
        self._tape = _along_line((free, *doors), self._names)
        self._level = 0.95 * scene.problem.min_robustness  # anchors have only just the margin
        places = np.flatnonzero(self._axes)
        self._graph = Graph(self._tape.machine(), self._size, self._level, places, keys, effort)

    def connected(self, rng: np.random.Generator, refinement: int) -> Graph:
        """A lattice, as fine as the obstacles are intricate, and the corners of those."""
        spread, dimension = self._scene.spread_over_scene(rng, 256), len(self._size)
        extent, side, most = self._frame(spread, rng, refinement)
        ranks, allowed = np.linspace(0, 1, extent.shape[1]), settings.INTRICATE
        while True:
            shares = (np.arange(count := round(side)) + rng.random((dimension, 1))) / count
            ticks = [np.interp(own, ranks, axis) for axis, own in zip(extent, shares, strict=True)]
            points = np.stack(np.meshgrid(*ticks, indexing="ij"), -1).reshape(-1, dimension)
            spacing = float(np.median(np.diff(ticks))) + 1e-9
            free = self._margins(points) >= self._level
            pairs = _lattice(count, dimension, 1)
            pairs = pairs[:, free[pairs].any(0)]
            pairs = pairs[:, :: 1 + pairs.shape[1] // settings.PROBED_EDGES]
            blocked = self._graph.blocked(points[pairs[0]], points[pairs[1]], spacing / 4, 8) & 1
            if side >= most or not blocked.sum() > allowed * len(blocked):
                break
            side, allowed = min(2 * side, most), settings.INTRICATE / 3

        points[~free], free[~free] = self._pushed_out(points[~free], 1.5 * spacing)
        corners = self._corners(spread)[: settings.MOST_CORNERS]
        pairs = _lattice(count, dimension, 4 - dimension)
        pairs = (len(corners) - 1 + free.cumsum())[pairs[:, free[pairs].all(0)]]
        joined = min(len(corners), settings.ALL_JOINED)
        self._graph.connect(np.r_[corners, points[free]], pairs, len(corners), joined, spacing / 3)
        return self._graph

    def _frame(
        self, spread: np.ndarray, rng: np.random.Generator, refinement: int
    ) -> tuple[np.ndarray, float, float]:
        """Each axis's quantiles for the lattice, and its points a side at first and at most."""
        floor, root = self._scene.floor, 1 / len(self._size)
        side, nodes = (settings.NODES * refinement) ** root, settings.MOST_NODES[len(self._size)]
        if floor and sorted(place := [unturned(e).name for e in floor.place]) == sorted(
            self._names
        ):
            box = floor.grid.extent[:, [*map(place.index, self._names)]]
            wanted = (1 + refinement) * np.ptp(box, axis=0).max() / floor.width
            side = min(max(wanted, side), nodes**root)
            return (box / self._size).T, side, side
        extent = np.sort(self._extent(spread[:, self._columns] / self._size, rng).T)
        # What is finer than the problem's own grid, a step leaps over.
        most = min(nodes, settings.ROADMAP_WORK / len(self._tape)) ** root
        return extent, side, min(most, 1.5 * self._scene.problem.steps)

    def _margins(self, points: np.ndarray) -> np.ndarray:
        columns = (points * self._size).T
        return self._tape.stacked(*columns, *columns)[0]

    def _extent(self, spread: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The points `spread`, or else the corners of an arena that is closed."""
        radii = np.geomspace(0.1, settings.FARTHEST_WALL, 1024)[:, None]
        probes = spread.mean(0) + radii * rng.uniform(-1, 1, (len(radii), spread.shape[1]))
        free = probes[self._margins(probes) >= self._level]
        if len(free) < 32 or np.ptp(free, axis=0).max() > settings.FARTHEST_WALL / 2:
            return spread
        box = np.array([free.min(0), free.max(0)]) + [[-0.1], [0.1]] * np.ptp(free, axis=0)
        return box.clip(
            *(end[self._columns] / self._size for end in (self._scene.low, self._scene.high))
        )

    @np.errstate(all="ignore")
    def _pushed_out(self, points: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Newton steps out of the obstacles, which put points along walls and in narrow passages.

        Returns the points, and which of them came free within `reach`.
        """
        moved, nudges = points.copy(), 1e-6 * np.eye(points.shape[1] + 1, points.shape[1], -1)
        left, level = np.arange(len(points)), self._scene.problem.min_robustness
        free = np.zeros(len(points), bool)
        # The first step goes a little further, so that edges pass round what is curved.
        for beyond in (0.05 * reach, 0.002 * reach, 1e-4 * reach, 0.0):
            value, *nudged = self._margins(moved[left, None] + nudges)
            free[left] = value >= self._level
            slopes = (np.array(nudged) - value).T[~free[left]] / 1e-6
            steepness = np.linalg.norm(slopes, axis=1)[:, None]
            left, lacking = left[~free[left]], level - value[~free[left], None]
            moved[left] += slopes / steepness * (lacking / steepness + beyond)
            left = left[np.linalg.norm((moved - points)[left], axis=1) < reach]
        return moved, free

    def _corners(self, points: np.ndarray) -> np.ndarray:
        """Free points where two faces of an obstacle meet. Shortest ways turn there.

        In space that is along an edge, so each is met from several places among the landmarks.
        """
        faces = [
            [face for face in part.args if face.op not in ("min", "max")][:12]
            for part in self._barriers
            if part.op == "max"
        ]
        scene, flat = self._scene, tuple(dict.fromkeys(face for own in faces for face in own))
        place = {face: index for index, face in enumerate(flat)}
        pairs = np.array([(place[a], place[b]) for own in faces for a, b in combinations(own, 2)]).T
        if not pairs.size:
            return np.empty((0, len(self._size)))
        points, each = points[: (count := settings.CORNERS_AN_EDGE)].copy(), pairs.shape[1]
        sample = np.arange(each) % count
        if len(self._size) > 2:
            ends = scene.landmarks.min(0), scene.landmarks.max(0)
            points[:, scene.coordinates] = np.linspace(*ends, count)
            pairs, sample = np.tile(pairs, count), (sample + np.c_[:count]).ravel() % count
        values, slopes = scene.slopes(flat, points)
        normals = np.nan_to_num(slopes[self._axes][:, pairs, sample].T * self._size)
        lacking = (scene.problem.min_robustness - values[pairs, sample]).T
        lacking += 1e-3 * np.linalg.norm(normals, axis=-1)
        meet = np.linalg.matrix_rank(normals) == 2
        steps = np.linalg.pinv(normals[meet]) @ lacking[meet, :, None]
        found = points[sample][meet][:, self._columns] / self._size + steps[..., 0]
        return found[self._margins(found) >= self._level]


@lru_cache(maxsize=4)
def _lattice(side: int, dimension: int, reach: int) -> np.ndarray:
    """(2, E): pairs of points at most `reach` apart on each axis, with none between them."""
    index, pairs = np.arange(side**dimension, dtype=np.intc).reshape([side] * dimension), []
    for offset in product(range(-reach, reach + 1), repeat=dimension):
        if offset > (0,) * dimension and gcd(*offset) == 1:
            ends = (
                tuple(slice(max(s * o, 0), side + min(s * o, 0)) for o in offset) for s in (-1, 1)
            )
            pairs.append([index[end].ravel() for end in ends])
    return np.hstack(pairs)
