"""Supervised learning from the examples.

Each example teaches the one route of the network that already resembles it most. Two ways round an
obstacle thus end up in different routes instead of being averaged into a collision.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stlguide.errors import InputError
from stlguide.guides.features import resting_inputs
from stlguide.guides.network import Weights
from stlguide.offline.course import Course
from stlguide.offline.descent import Descent, adam, sgd_with_restarts
from stlguide.offline.examples import Job, Solutions

_RUNNER_UP = 0.15  # other routes count as examples if they are within this share of the best
_POINTS_AN_EXAMPLE = 16
_SHARED = 0.05  # what every route learns from every example


def dataset(
    course: Course, solved: Sequence[tuple[Job, Solutions]]
) -> tuple[np.ndarray, np.ndarray]:
    """Features and inputs, each of shape (examples, steps, numbers)."""
    paper = course.recipe.design == "paper"
    origin = course.lookahead.middle if paper else resting_inputs(course.system)
    times = np.arange(course.steps)[:, None] * course.dt
    features, targets = [], []
    for job, found in solved:
        values = np.nan_to_num(found.objective, nan=np.inf, posinf=np.inf)
        best = values.min(0)
        slack = _RUNNER_UP * abs(best) if course.recipe.routes > 1 else 0
        route, lane = np.nonzero(np.isfinite(values) & (values <= best + slack))
        cues = {
            k: v[..., lane].swapaxes(0, 1) for k, v in job.exercises(course.learnt).cues.items()
        }
        state = list(found.states[:, :-1, route, lane])
        seen = course.learnt.law.see(np, lambda tape, values: tape(*values), state, times, cues)
        features.append(np.nan_to_num(seen.T.astype(np.float32)))
        targets.append((found.inputs[:, :, route, lane].T - origin) / course.lookahead.scale)
    if not sum(map(len, features)):
        raise InputError("every example blew up to NaN or infinity, so there is nothing to learn")
    return np.concatenate(features), np.concatenate(targets).astype(np.float32)


def imitation(course: Course, features: np.ndarray, targets: np.ndarray, seed: int) -> Descent:
    recipe, architecture = course.recipe, course.learnt.law.architecture
    assert architecture
    routes = recipe.routes
    points = _POINTS_AN_EXAMPLE if routes > 1 else 1
    count = max(recipe.batch // points, 1)

    variance = float(targets.var()) or 1.0

    def draw(step: int) -> Any:
        random = np.random.default_rng([seed, 2, step])
        which = random.integers(len(features), size=count).repeat(points)
        when = random.integers(course.steps, size=len(which))
        return features[which, when].T, targets[which, when].T, np.uint32(random.integers(2**31))

    def loss(weights: Weights, data: Any) -> Any:
        seen, wanted, key = data
        keys = iter(jax.random.split(jax.random.key(key), 4))

        def dropout(values: Any) -> Any:
            kept = jax.random.bernoulli(next(keys), 1 - recipe.dropout, values.shape)
            return values * kept / (1 - recipe.dropout)

        route = np.eye(routes, dtype=np.float32).repeat(count * points, axis=1)
        output = architecture.apply(
            weights, jnp.tile(seen, routes), route, dropout if recipe.dropout else None
        )
        errors = ((output - jnp.tile(wanted, routes)) ** 2).sum(0)
        errors = errors.reshape(routes, count, points).mean(-1)
        return ((1 - _SHARED) * errors.min(0).mean() + _SHARED * errors.mean()) / variance

    steps = recipe.imitation_steps
    optimiser = sgd_with_restarts() if recipe.optimiser == "sgdr" else adam(5e-3, steps)
    return Descent("imitating", steps, optimiser, loss, draw)
