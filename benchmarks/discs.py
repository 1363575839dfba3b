"""Scenes of discs for a point robot, with their exact optima for the energy cost."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from scipy.sparse.csgraph import dijkstra

import stlguide

MARGIN = 0.05
RANGES = {"x": (0, 5), "y": (0, 4)}
_CORNERS = 120  # of the polygon that stands for each disc: lengths are right to 0.03%


def example(name):
    return stlguide.loads((files("stlguide") / "examples" / f"{name}.toml").read_text())


@dataclass(frozen=True)
class Discs:
    """Points are complex numbers."""

    goal: complex
    goal_radius: float
    centres: np.ndarray
    radii: np.ndarray

    def is_free(self, start):
        clear = (abs(start - self.centres) > self.radii + 2 * MARGIN).all()
        return clear and abs(start - self.goal) > self.goal_radius + 0.5

    def blocks(self, start):
        """Whether an obstacle lies on the straight line to the goal."""
        along = np.clip(((self.centres - start) / (self.goal - start)).real, 0, 1)
        return (abs(start + along * (self.goal - start) - self.centres) < self.radii).any()

    def starts(self, count, seed, blocked=False):
        random, found = np.random.default_rng(seed), []
        while len(found) < count:
            if self.is_free(start := _point(random)) and (self.blocks(start) or not blocked):
                found.append(start)
        return found

    def shortest(self, start):
        """The length of the shortest path that keeps the margin, on a visibility graph."""
        grown = self.radii + MARGIN
        ring = np.exp(2j * np.pi * np.arange(_CORNERS) / _CORNERS) / np.cos(np.pi / _CORNERS)
        nodes = np.r_[start, self.goal, (self.centres[:, None] + grown[:, None] * ring).ravel()]
        edges = nodes - nodes[:, None]
        lengths = abs(edges)
        for centre, radius in zip(self.centres, grown, strict=True):
            offset = centre - nodes[:, None]
            along = np.clip((offset * edges.conj()).real / (abs(edges) ** 2 + 1e-30), 0, 1)
            lengths[abs(offset - along * edges) < radius - 1e-9] = 0
        return dijkstra(lengths, indices=0)[1] - (self.goal_radius - MARGIN)

    def problem(self, start):
        """The paper's scenario (a) in this scene."""

        def disc(centre, radius):
            return stlguide.ball(["x", "y"], [centre.real, centre.imag], float(radius))

        task = disc(self.goal, self.goal_radius).named("goal").eventually(0, 10)
        for index, obstacle in enumerate(zip(self.centres, self.radii, strict=True)):
            task &= (~disc(*obstacle).named(f"rock{index}")).always()
        return example("paper-a").replace(task=task, start=(start.real, start.imag))


PAPER = Discs(1 + 3.5j, 0.2, np.array([1.5 + 2.2j, 3.5 + 1.5j]), np.array([0.7, 0.5]))


def random_scene(seed):
    """A scene and a start: 1 to 8 obstacles, which may overlap, with one at least in the way."""
    random, count = np.random.default_rng(seed), 1 + seed % 8
    while True:
        start, goal = _point(random), _point(random)
        centres = np.array([_point(random) for _ in range(count)])
        scene = Discs(goal, random.uniform(0.15, 0.3), centres, random.uniform(0.25, 0.75, count))
        open_goal = (abs(goal - centres) > scene.radii + scene.goal_radius + MARGIN).all()
        if scene.blocks(start) and open_goal and scene.is_free(start) and scene.shortest(start) < 8:
            return scene, start


def _point(random):
    return complex(*(random.uniform(*span) for span in RANGES.values()))
