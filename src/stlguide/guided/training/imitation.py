"""Supervised learning from the examples.

Each example teaches the one route of the network that already resembles it most. Two ways round an
obstacle thus end up in different routes instead of being averaged into a collision.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stlguide.control.network import Weights
from stlguide.guided.training.distribution import Distribution
from stlguide.guided.training.examples import Job, Solutions
from stlguide.guided.training.gradient import GradientDescent, adam, sgd_with_restarts
from stlguide.runtime.errors import InputError

_RUNNER_UP = 0.15  # other routes count as examples if they are within this share of the best
_POINTS_AN_EXAMPLE = 16
_SHARED = 0.05  # what every route learns from every example


def dataset(
    distribution: Distribution, solved: Sequence[tuple[Job, Solutions]]
) -> tuple[np.ndarray, np.ndarray]:
    """Features and inputs, each of shape (examples, steps, numbers)."""
    paper = distribution.recipe.design == "paper"
    origin = distribution.lookahead.middle if paper else distribution.system.saturation.resting
    times = np.arange(distribution.steps)[:, None] * distribution.dt
    features, targets = [], []
    for job, found in solved:
        values = np.nan_to_num(found.objective, nan=np.inf, posinf=np.inf)
        best = values.min(0)
        slack = _RUNNER_UP * abs(best) if distribution.recipe.routes > 1 else 0
        route, lane = np.nonzero(np.isfinite(values) & (values <= best + slack))
        references = {
            k: v[..., lane].swapaxes(0, 1)
            for k, v in job.exercises(distribution.learnt).references.items()
        }
        state = list(found.states[:, :-1, route, lane])
        seen = distribution.learnt.law.see(
            np, lambda tape, values: tape(*values), state, times, references
        )
        features.append(np.nan_to_num(seen.T.astype(np.float32)))
        targets.append((found.inputs[:, :, route, lane].T - origin) / distribution.lookahead.scale)
    if not sum(map(len, features)):
        raise InputError("every example blew up to NaN or infinity, so there is nothing to learn")
    return np.concatenate(features), np.concatenate(targets).astype(np.float32)


def imitation(
    distribution: Distribution, features: np.ndarray, targets: np.ndarray, seed: int
) -> GradientDescent:
    recipe, architecture = distribution.recipe, distribution.learnt.law.architecture
    assert architecture
    routes = recipe.routes
    points = _POINTS_AN_EXAMPLE if routes > 1 else 1
    count = max(recipe.batch // points, 1)

    variance = float(targets.var()) or 1.0

    def draw(step: int) -> Any:
        random = np.random.default_rng([seed, 2, step])
        which = random.integers(len(features), size=count).repeat(points)
        when = random.integers(distribution.steps, size=len(which))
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
    return GradientDescent("imitating", steps, optimiser, loss, draw)
