"""Fine-tuning: gradient descent on the objective itself, through the guide's own rollouts."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stlguide.guides.cues import route_cues
from stlguide.guides.network import Weights
from stlguide.offline.course import Course, Exercises
from stlguide.offline.descent import Descent, adam
from stlguide.rollout import Signals, device

_LOSING_ROUTES = 0.1  # their weight: they stay good, but need not become the winner
_STEEPEST = 10  # relative change of the objective for a typical margin's change of state


def every_route(course: Course, exercises: Exercises) -> Exercises:
    """The batch once for each route of the network, routes first."""
    routes, batch = course.recipe.routes, exercises.start.shape[-1]
    tiled = jax.tree.map(lambda array: jnp.tile(array, routes), exercises)
    return tiled._replace(cues=tiled.cues | route_cues(np.arange(routes).repeat(batch), routes))


def tuning(course: Course, typical_cost: float, seed: int) -> Descent:
    batch = device().lanes // 4
    steepest = _STEEPEST / course.blueprint.length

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
        return course.exercises(course.starts(batch, random), random, course.learnt)

    def loss(weights: Weights, exercises: Exercises) -> Any:
        exercises = every_route(course, exercises)
        run = course.learnt.rollout(weights, exercises.start, exercises.cues, tamed)
        values = course.objective(exercises, run, typical_cost).reshape(-1, batch)
        values = jnp.where(jnp.isfinite(values), values, 1e30)
        known = jax.lax.stop_gradient(values)
        share = jnp.where(known == known.min(0), 1, _LOSING_ROUTES)
        # Relative, so that a cheap problem matters as much as a dear one.
        return (share * values / (abs(known) + 0.02 * typical_cost)).sum()

    steps = course.recipe.tuning_steps
    return Descent("tuning", steps, adam(2e-3, steps), loss, draw)
