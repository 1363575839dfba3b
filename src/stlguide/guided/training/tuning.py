"""Fine-tuning: gradient descent on the objective itself, through the guide's own rollouts."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stlguide.control.network import Weights
from stlguide.evaluate.device import Signals, device
from stlguide.guided.guides.references import route_references
from stlguide.guided.training.distribution import Distribution, Exercises
from stlguide.guided.training.gradient import GradientDescent, adam

_LOSING_ROUTES = 0.1  # their weight: they stay good, but need not become the winner
_STEEPEST = 10  # relative change of the objective for a typical margin's change of state


def every_route(distribution: Distribution, exercises: Exercises) -> Exercises:
    """The batch once for each route of the network, routes first."""
    routes, batch = distribution.recipe.routes, exercises.start.shape[-1]
    tiled = jax.tree.map(lambda array: jnp.tile(array, routes), exercises)
    return tiled._replace(
        references=tiled.references | route_references(np.arange(routes).repeat(batch), routes)
    )


def tuning(distribution: Distribution, typical_cost: float, seed: int) -> GradientDescent:
    batch = device().lanes // 4
    steepest = _STEEPEST / distribution.blueprint.length

    @jax.custom_vjp
    def tamed(state: Signals) -> Signals:
        """Bounds each rollout's gradient, which explodes where it meets an obstacle head on."""
        return state

    def bounded(_: None, slopes: Signals) -> tuple[Signals]:
        size = jnp.sqrt(sum(slope * slope for slope in slopes))
        return (
            tuple(
                jnp.where(size < jnp.inf, s * steepest / jnp.maximum(size, steepest), 0)
                for s in slopes
            ),
        )

    tamed.defvjp(lambda state: (state, None), bounded)

    def draw(step: int) -> Exercises:
        random = np.random.default_rng([seed, 3, step])
        return distribution.exercises(
            distribution.starts(batch, random), random, distribution.learnt
        )

    def loss(weights: Weights, exercises: Exercises) -> Any:
        exercises = every_route(distribution, exercises)
        run = distribution.learnt.rollout(weights, exercises.start, exercises.references, tamed)
        values = distribution.objective(exercises, run, typical_cost).reshape(-1, batch)
        values = jnp.where(jnp.isfinite(values), values, 1e30)
        known = jax.lax.stop_gradient(values)
        share = jnp.where(known == known.min(0), 1, _LOSING_ROUTES)
        # Relative, so that a cheap problem matters as much as a dear one.
        return (share * values / (abs(known) + 0.02 * typical_cost)).sum()

    steps = distribution.recipe.tuning_steps
    return GradientDescent("tuning", steps, adam(2e-3, steps), loss, draw)
