"""Regions for `random_problems.py`, placed so that a witness trajectory keeps its margin."""

from itertools import combinations, pairwise

import numpy as np


def _minus(name: str, value: float) -> str:
    return f"{name} {'-' if value >= 0 else '+'} {abs(value):.5g}"


class Scene:
    """Collects definitions. `paths[body]` is the witness on a fine grid, (times, dimensions)."""

    def __init__(self, rng, model, paths: list[np.ndarray], times: np.ndarray, margin: float):
        self.rng, self.model, self.paths, self.times, self.margin = rng, model, paths, times, margin
        self.define: dict[str, str] = {}
        self.boxy = rng.choice([0, 0, 0.5, 1])  # the share of regions that are boxes
        self.size, self.dimensions = model.size, paths[0].shape[1]

    def anywhere(self) -> np.ndarray:
        return self.model.corner + self.rng.uniform(0, self.size, self.dimensions)

    def goal(self, body: int, points: np.ndarray, kind: str = "goal") -> str:
        """A region that holds all of `points` with the margin."""
        room = self.size * self.rng.uniform(0.01, 0.04)
        centre = points.mean(0) + self.rng.uniform(-0.5, 0.5, self.dimensions) * room
        reach = np.linalg.norm(points - centre, axis=1).max() + 1.1 * self.margin + 0.5 * room
        boxed = self.dimensions == 1 or self.rng.random() < self.boxy
        half = reach * self.rng.uniform(1, 1.3, self.dimensions)
        return self._name(
            kind, self._box(body, centre, half) if boxed else self._ball(body, centre, reach)
        )

    def obstacle(self, centre: np.ndarray, kind: str = "rock", until: float = np.inf) -> list[str]:
        """The largest one at `centre` that leaves the witness clear: a name a body, or none."""
        offsets = abs(np.vstack([path[self.times <= until] for path in self.paths]) - centre)
        gap = self.margin * 1.1 + self.size * self.rng.uniform(0.002, 0.025)
        cap, bodies = self.size * self.rng.uniform(0.08, 0.2), range(len(self.paths))
        if kind == "wall" or self.dimensions == 1 or self.rng.random() < self.boxy:
            shape = self.rng.uniform(0.6, 1.4, self.dimensions)
            half = shape * min(cap, ((offsets - gap) / shape).max(1).min())
            if kind == "wall":  # thin one way, and as long as it can be in the others
                thin, *long = self.rng.permutation(self.dimensions)
                half[thin] = min(half[thin], 0.03 * self.size)
                for axis in long:
                    beside = np.delete(offsets < half + gap * 0.999, axis, axis=1).all(1)
                    half[axis] = offsets[beside, axis].min(initial=0.5 * self.size) - gap
            texts = [self._box(body, centre, half) for body in bodies]
        else:
            half = min(cap, np.linalg.norm(offsets, axis=1).min() - gap)
            texts = [self._ball(body, centre, half) for body in bodies]
        return [self._name(kind, text) for text in texts] if np.min(half) > 0.02 * self.size else []

    def mover(self, centre: np.ndarray, when: float) -> list[str]:
        """A ball that passes through `centre` at time `when`, straight or to and fro."""
        heading = self.rng.normal(size=self.dimensions)
        heading *= self.size * self.rng.uniform(0.15, 0.3) / np.linalg.norm(heading)
        rate = float(f"{self.rng.uniform(3, 9) / self.times[-1]:.3g}")
        phase, text = rate * (self.times - when), f"({rate:g} * (t - {when:.5g}))"
        if self.rng.random() < 0.6:
            phase, text = np.sin(phase), "sin" + text
        track = centre + phase[:, None] * heading
        nearest = min(np.linalg.norm(path - track, axis=1).min() for path in self.paths)
        radius = min(0.1 * self.size, nearest - 1.1 * self.margin - 0.01 * self.size)
        names = []
        for coords in self.model.bodies if radius > 0.02 * self.size else []:
            parts = zip(coords, centre, heading, strict=True)
            offsets = ", ".join(f"{_minus(_minus(x, c), h)} * {text}" for x, c, h in parts)
            names.append(self._name("mover", f"norm({offsets}) <= {radius:.4g}"))
        return names

    def obstacles(self, routes: list[np.ndarray], clocks: list[np.ndarray]) -> list[str]:
        """Obstacles on each straight leg between a body's stops, and some clutter elsewhere."""
        if self.dimensions == 1:
            return []
        style, names = self.rng.choice(["rock", "rock", "wall", "mover"]), []
        for route, clock in zip(routes, clocks, strict=True):
            for (here, then), (there, later) in pairwise(zip(route, clock, strict=True)):
                for share in self.rng.uniform(0.3, 0.7, 4):  # until one fits
                    centre, when = here + share * (there - here), then + share * (later - then)
                    new = (
                        self.mover(centre, when)
                        if style == "mover"
                        else self.obstacle(centre, style)
                    )
                    names += new
                    if new:
                        break
        for _ in range(self.rng.choice([0, 2, 4, 10]) // len(routes)):
            names += self.obstacle(self.anywhere())
        return names

    def separations(self) -> list[str] | None:
        """That each two bodies keep apart, or None if the witnesses all but collide."""
        names = []
        for i, j in combinations(range(len(self.paths)), 2):
            nearest = np.linalg.norm(self.paths[i] - self.paths[j], axis=1).min()
            distance = min(0.15 * self.size, 0.95 * nearest - 1.1 * self.margin)
            if distance < 0.04 * self.size:
                return None
            pairs = zip(self.model.bodies[i], self.model.bodies[j], strict=True)
            offsets = ", ".join(f"{a} - {b}" for a, b in pairs)
            names.append(self._name("apart", f"norm({offsets}) >= {distance:.4g}"))
        return names

    def _name(self, kind: str, text: str) -> str:
        name = f"{kind}{sum(other.startswith(kind) for other in self.define) + 1}"
        self.define[name] = text
        return name

    def _ball(self, body: int, centre: np.ndarray, radius: float) -> str:
        offsets = ", ".join(map(_minus, self.model.bodies[body], centre))
        return f"norm({offsets}) <= {radius:.4g}"

    def _box(self, body: int, centre: np.ndarray, half: np.ndarray) -> str:
        sides = zip(centre - half, self.model.bodies[body], centre + half, strict=True)
        return " & ".join(f"{low:.5g} <= {x} <= {high:.5g}" for low, x, high in sides)
