"""Shortest ways round the obstacles that never move, in the two or three coordinates they read.

Random detours get round a rock, but not out of a maze. The left side of an `until` is a door: an
obstacle on the ways that are taken before its right side, the key, has been visited.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import combinations

import numpy as np

from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, apply, names, rebuild, signal, substitute
from stlguide.ocp.constraints import following
from stlguide.planning import settings
from stlguide.planning.scene import Scene
from stlguide.stl.normal import Node
from stlguide.stl.predicates import pieces, split_kinks

Point = tuple[float, ...]
Shut = tuple[int, ...]  # the places of the doors that are still shut


def roadmaps(scene: Scene, rng: np.random.Generator, refinement: int) -> list["Roadmap"]:
    """One for each body, that is, each set of coordinates that some fixed obstacle reads."""
    coordinates = {scene.problem.system.states[axis] for axis in scene.coordinates}
    margin = scene.problem.min_robustness  # which limits do not need
    kept = [
        *_always_kept(scene.form.root, scene.problem.horizon),
        *(split_kinks(limit + margin) for limit in scene.problem.system.saturation.others),
    ]
    doors = dict(_doors(scene.form.root))
    reads = {part: frozenset(names(part)) for part in (*kept, *doors)}
    bodies = [
        read
        for read in dict.fromkeys(reads[part] for part in kept)
        if read <= coordinates and 2 <= len(read) <= 3
    ]
    return [
        Roadmap(
            scene,
            [part for part in kept if reads[part] <= body],
            {door: keys for door, keys in doors.items() if reads[door] <= body},
            rng,
            settings.NODES * refinement,
        )
        for body in bodies
        if not any(body < other for other in bodies)
    ]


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


class Roadmap:
    """Points are in typical sizes, along the scene's coordinates that `axes` marks."""

    def __init__(
        self,
        scene: Scene,
        kept: list[Expr],
        doors: dict[Expr, set[Expr | None]],
        rng: np.random.Generator,
        count: int,
    ) -> None:
        free = apply("min", *kept)
        self.axes = scene.axes(free)
        columns = np.array(scene.coordinates)[self.axes]
        self._size, self.keys = scene.size[columns], list(doors.values())
        self._pieces = tuple(dict.fromkeys(p for part in (free, *doors) for p in pieces(part)))
        here = tuple(scene.problem.system.states[c] for c in columns)
        self._tape = _along_line((free, *doors), here)
        self._level = 0.95 * scene.problem.min_robustness  # anchors have only just the margin

        # Points pushed out of obstacles lie along walls and in narrow passages.
        points = scene.spread_over_scene(3 * count)
        pushed = scene.project(free, points)[0][:, self.axes] / self._size
        corners = self._vertices(scene, [*kept, *doors], points)
        points = points[:, columns] / self._size
        moved = (pushed != points).any(1)
        # A little further out, where there is room, so that edges pass round what is curved.
        outward = (pushed - points)[moved]
        further = (
            pushed[moved] + settings.STAND_OFF * outward / np.linalg.norm(outward, axis=1)[:, None]
        )
        pushed[moved] = np.where(self._clear(further, further, 1)[:, None], further, pushed[moved])
        nodes = np.r_[pushed[moved][: 2 * count // 3], points[~moved]]
        nodes = nodes[self._clear(nodes, nodes, 1)][: max(count - len(corners), count // 2)]
        self._nodes = nodes = np.r_[corners[: 2 * count], nodes]

        apart = np.linalg.norm(nodes[:, None] - nodes, axis=-1)
        near = np.argsort(apart, axis=1)[:, 1 : settings.NEIGHBOURS + 1]
        far = rng.integers(max(len(nodes), 1), size=near.shape)  # these straighten long ways
        second = np.c_[near, far].ravel()
        first = np.arange(len(nodes)).repeat(2 * near.shape[1])
        one, other = np.triu_indices(min(len(corners), settings.ALL_JOINED), 1)
        first, second = np.r_[first, one], np.r_[second, other]
        self._pairs, self._apart = np.array([first, second]), apart
        self._passable = self._passes(nodes[first], nodes[second], 6)
        self._edges, self._sight = lru_cache(32)(self._edges_behind), cache(self._sight_from)
        self._distances, self.corners = cache(self._distances_to), cache(self._corners)

    def shut(self, visited: set[Expr]) -> Shut:
        return tuple(door for door, keys in enumerate(self.keys) if not keys & visited)

    def distance(self, start: Point, end: Point, shut: Shut) -> float:
        """By way of the nodes; infinite if there is no way."""
        return float((self._sight(start, shut) + self._distances(end, shut)).min(initial=np.inf))

    def _edges_behind(self, shut: Shut) -> np.ndarray:
        first, second = self._pairs[:, _all_of(self._passable, shut)]
        edges = np.full(self._apart.shape, np.inf, np.float32)
        edges[first, second] = edges[second, first] = self._apart[first, second] + 1e-4
        return edges

    def _vertices(self, scene: Scene, kept: list[Expr], points: np.ndarray) -> np.ndarray:
        """Free points where two faces of an obstacle meet. Shortest ways turn there."""
        place = {piece: index for index, piece in enumerate(self._pieces)}
        faces = (
            [place[arg] for arg in part.args if arg in place] for part in kept if part.op == "max"
        )
        pairs = np.array([pair for own in faces for pair in combinations(own[:12], 2)], int)
        pairs = pairs.reshape(-1, 2).T
        sample = np.arange(pairs.shape[1]) % 8
        values, slopes = scene.slopes(self._pieces, points[:8])
        normals = np.nan_to_num(slopes[self.axes][:, pairs, sample].T * self._size)
        lacking = (scene.problem.min_robustness - values[pairs, sample]).T
        lacking += 1e-3 * np.linalg.norm(normals, axis=-1)
        meet = np.linalg.matrix_rank(normals) == 2 if len(sample) else []
        steps = np.linalg.pinv(normals[meet]) @ lacking[meet, :, None]
        start = points[sample][:, scene.coordinates][meet][:, self.axes] / self._size
        found = start + steps[..., 0]
        return found[self._clear(found, found, 1)]

    def _clear(
        self, starts: np.ndarray, ends: np.ndarray, parts: int, shut: Shut = ()
    ) -> np.ndarray:
        return _all_of(self._passes(starts, ends, parts), shut)

    def _passes(self, starts: np.ndarray, ends: np.ndarray, parts: int) -> np.ndarray:
        """Whether each straight line is free of the obstacles, and of each door in turn.

        Both ends of a part must be outside one same face.
        """
        shares = np.linspace(0, 1, parts + 1)[:, None, None]
        points = (starts + shares * (ends - starts)) * self._size
        points = points.transpose(2, 0, 1)
        return self._tape.stacked(*points[:, :-1], *points[:, 1:]).min(1) >= self._level

    def _sight_from(self, point: Point, shut: Shut) -> np.ndarray:
        """The distance to each node, or infinity where it is hidden."""
        visible = self._clear(np.array([point]), self._nodes, 12, shut)
        return np.where(visible, np.linalg.norm(self._nodes - point, axis=1), np.inf).astype(
            np.float32
        )

    def _distances_to(self, point: Point, shut: Shut) -> np.ndarray:
        """Bellman and Ford's method, from the nodes that have just come nearer."""
        edges, distances = self._edges(shut), self._sight(point, shut)
        nearer = distances < np.inf
        while nearer.any():
            through = (edges[nearer] + distances[nearer, None]).min(0)
            nearer, distances = through < distances, np.minimum(through, distances)
        return distances

    def _corners(self, start: Point, end: Point, shut: Shut) -> list[Point]:
        """Where the shortest way turns; nowhere if the line is free, or if there is no way."""
        if self._clear(np.array([start]), np.array([end]), 24, shut)[0]:
            return []
        left, last_leg = self._distances(end, shut), self._sight(end, shut)
        total = self._sight(start, shut) + left
        if not np.isfinite(total).any():
            return []
        way = [int(total.argmin())]
        while left[way[-1]] < last_leg[way[-1]]:
            way.append(int((self._edges(shut)[way[-1]] + left).argmin()))
        points, here = np.vstack([start, self._nodes[way], end]), 0
        corners: list[Point] = []
        while True:
            visible = np.flatnonzero(self._clear(points[here][None], points[here + 1 :], 24, shut))
            here += 1 + visible.max(initial=0)
            if here == len(points) - 1:
                return self._levelled([start, *corners, end], shut) if len(start) > 2 else corners
            corners.append(tuple(points[here].tolist()))

    def _levelled(self, way: list[Point], shut: Shut) -> list[Point]:
        """In space a corner lies anywhere along an edge. Slide it to where the way needs it."""
        points = np.array(way)
        for axis in range(points.shape[1]):
            strides = np.linalg.norm(np.diff(np.delete(points, axis, 1), axis=0), axis=1)
            along, even = np.r_[0, strides.cumsum()], points.copy()
            even[1:-1, axis] = np.interp(along[1:-1], along[[0, -1]], points[[0, -1], axis])
            points = even if self._clear(even[:-1], even[1:], 24, shut).all() else points
        return [tuple(corner) for corner in points[1:-1].tolist()]


def _all_of(passes: np.ndarray, shut: Shut) -> np.ndarray:
    return np.logical_and.reduce(passes[[0, *(door + 1 for door in shut)]])
