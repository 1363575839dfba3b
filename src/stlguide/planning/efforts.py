"""How dear a move along each coordinate is, for sketches, which know no dynamics."""

import numpy as np

from stlguide.expr.operators import ZERO
from stlguide.expr.tape import tape_of
from stlguide.planning import settings
from stlguide.planning.grid import Grid
from stlguide.planning.scene import Scene


@np.errstate(all="ignore")
def effort_along(grid: Grid) -> np.ndarray:
    """The energy of a move along each coordinate, from rest to rest, over the least of its like.

    It comes from the controllability Gramian at the start. Climbing costs a drone far more than
    cruising, so its cheapest order of visits is not the shortest.
    """
    scene, count = grid.scene, len(grid.problem.start)
    if len(scene.coordinates) < 2 or count > settings.LARGEST_GRAMIAN:
        return np.ones(len(scene.coordinates))
    _, slopes = grid.dynamics.linearise(scene.rest[None], 0.0)
    slopes = np.nan_to_num(slopes).reshape(count, -1) * scene.size / scene.size[:count, None]
    gramian, pushes = np.zeros((count, count)), slopes[:, count:] / np.sqrt(_prices(scene))
    for _ in range(min(grid.steps, 2 * settings.STEPS_A_VISIT)):
        gramian, pushes = gramian + pushes @ pushes.T, slopes[:, :count] @ pushes
    if not np.isfinite(gramian).all() or np.linalg.cond(gramian) > 1e14:  # as for a car at rest
        return np.ones(len(scene.coordinates))
    energy = np.linalg.inv(gramian).diagonal()[scene.coordinates]
    size = scene.size[scene.coordinates]  # equal for those that probably share a unit
    least = np.where(size[:, None] == size, energy, np.inf).min(1)
    return np.minimum(energy / least, settings.MOST_EFFORT)


def coasts(scene: Scene) -> bool:
    """Whether the equation of some coordinate reads no input. A simulator has none to tell by."""
    system = scene.problem.system
    reads = (read for axis, read in enumerate(system.reads) if axis in scene.coordinates)
    return any(set(read).isdisjoint(system.inputs) for read in reads)


def _prices(scene: Scene) -> np.ndarray:
    """What a usual push of each input costs; the same for all, unless each cost is convex."""
    problem, count = scene.problem, len(scene.problem.start)
    pushes = np.diag(np.r_[scene.size, 0])[count:-1]
    points = np.r_[scene.rest, 0] + np.multiply.outer([-1, 0, 1], pushes)
    running = problem.cost.running if problem.cost else ZERO
    (costs,) = tape_of(problem.system.signals, (running,)).stacked(*points.T)
    prices = costs @ [1, -2, 1]
    curved = (prices > 1e-9 * abs(costs).max()).all()
    return prices / prices.min() if curved else np.ones(len(prices))
