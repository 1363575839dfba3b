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
    slopes = _linear_model(grid)[1]
    prices = _cost_model(scene)[1][count:]
    pushes = [slopes[:, count:] / np.sqrt(prices / prices.min())]
    for _ in range(min(grid.steps, 2 * settings.STEPS_A_VISIT) - 1):
        pushes.append(slopes[:, :count] @ pushes[-1])
    gramian = (every := np.concatenate(pushes, 1)) @ every.T
    if not np.isfinite(gramian).all() or np.linalg.cond(gramian) > 1e14:  # as for a car at rest
        return np.ones(len(scene.coordinates))
    energy = np.linalg.inv(gramian).diagonal()[scene.coordinates]
    size = scene.size[scene.coordinates]  # equal for those that probably share a unit
    least = np.where(size[:, None] == size, energy, np.inf).min(1)
    return np.minimum(energy / least, settings.MOST_EFFORT)


@np.errstate(all="ignore")
def motion_of(grid: Grid, usual: float) -> tuple[np.ndarray, np.ndarray]:
    """The covariance (axes, stages, stages) and the mean (stages, axes) of the coordinates, if a
    run's probability falls exponentially with its cost.

    That is the linear-quadratic regulator under noise. Where it cannot steer some coordinate, as
    for a car at rest, each is taken for a double integrator. It knows no limits, so a bounded
    signal gets a price in their place, in proportion to the `usual` cost of a tour.
    So does one that bends the dynamics: a drone tilts for free in the linear model, but must make
    up for the lift that it loses.
    """
    scene, count, stages = grid.scene, len(grid.problem.start), grid.steps + 1
    columns, axes = np.array(scene.coordinates) + 1, np.arange(len(scene.coordinates))
    (drift, slopes), (pulls, prices) = _linear_model(grid), _cost_model(scene)
    room = np.nan_to_num(2 * scene.size / (scene.high - scene.low), posinf=0)
    prices = prices + settings.PRICE_OF_LIMITS * usual / grid.steps * room**2
    if usual and not grid.dynamics.linear:
        offsets = np.linalg.lstsq(slopes[:, count:] / np.sqrt(prices[count:]), _bends(grid).T)[0]
        prices += settings.PRICE_OF_BENDS * np.sqrt(usual / grid.steps * (offsets**2).sum(0))
    prices += 1e-9 * prices[count:].min()  # or an unstable motion would swamp all else
    # The first state is a constant 1, which carries the drift and the cost's slopes.
    step, cost = np.r_[np.eye(1, len(pulls) + 1), np.c_[drift, slopes]], np.diag([0, *prices])
    cost[0, 1:] = cost[1:, 0] = pulls
    own, inputs = slice(count + 1), slice(count + 1, None)
    to_go, loops = np.zeros((count + 1, count + 1)), []
    for _ in range(grid.steps):
        both = cost + step.T @ to_go @ step
        noise = np.linalg.inv(both[inputs, inputs])
        gain, pushes = noise @ both[inputs, own], step[:, inputs]
        to_go = both[own, own] - both[own, inputs] @ gain
        loops.append((step[:, own] - pushes @ gain, pushes @ noise @ pushes.T))
    state, variance, mean = np.eye(count + 1)[0], 0 * to_go, np.zeros((stages, len(axes)))
    past, covariance = (
        np.zeros((count + 1, len(axes), stages)),
        np.zeros((len(axes), stages, stages)),
    )
    for stage, (loop, noise) in enumerate(reversed(loops), 1):
        state, variance = loop @ state, loop @ variance @ loop.T + noise
        past = np.tensordot(loop, past, 1)
        past[..., stage], mean[stage] = variance[:, columns], state[columns]
        covariance[:, stage] = past[columns, axes]
    final = covariance[:, -1, -1]
    if not (np.isfinite(covariance).all() and final.min() > 1e-9 * final.max()):
        late, early = np.indices((stages, stages))
        covariance[:], mean[:] = np.tril(early**2 * (3 * late - early)), 0
    covariance += np.tril(covariance, -1).swapaxes(1, 2)
    return covariance, mean + (scene.rest / scene.size)[scene.coordinates]


def _linear_model(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The move of one step from rest, and its slopes, in typical sizes."""
    scene, count = grid.scene, len(grid.problem.start)
    after, slopes = map(np.nan_to_num, grid.dynamics.linearise(scene.rest[None], 0.0))
    size = scene.size[:count]
    drift = (after.ravel()[:count] - scene.rest[:count]) / size
    return drift, slopes.reshape(count, -1) * scene.size / size[:, None]


def _bends(grid: Grid) -> np.ndarray:
    """For each signal, the second-order term of one step from rest, in typical sizes."""
    scene, count, share = grid.scene, len(grid.problem.start), 0.1
    points = scene.rest + np.multiply.outer([-share, 0, share], np.diag(scene.size))
    after = grid.dynamics.step(points.reshape(-1, len(scene.size)), 0.0).reshape(3, -1, count)
    return np.nan_to_num(np.tensordot([0.5, -1, 0.5], after, 1) / scene.size[:count] / share**2)


def _cost_model(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The running cost's slope and curvature along each signal, over a typical size from rest.

    Unless it is convex in every input, they all cost the same and the states nothing.
    """
    problem, count = scene.problem, len(scene.problem.start)
    pushes = np.diag(np.r_[scene.size, 0])[:-1]
    points = np.r_[scene.rest, 0] + np.multiply.outer([-1, 0, 1], pushes)
    running = problem.cost.running if problem.cost else ZERO
    (costs,) = tape_of(problem.system.signals, (running,)).stacked(*points.T)
    slopes, prices = costs @ [-0.5, 0, 0.5], costs @ [1, -2, 1]
    curved = prices > 1e-9 * abs(costs[count:]).max()
    if not curved[count:].all():
        return np.zeros(len(prices)), 1.0 * (np.arange(len(prices)) >= count)
    return np.where(curved, slopes, 0), np.where(curved, prices, 0)
