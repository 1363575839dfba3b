"""The loop that both kinds of training share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import optax

from stlguide.control.network import Weights
from stlguide.evaluate.device import compile_

_FIXED = {"shift", "scale"}


@dataclass(frozen=True)
class GradientDescent:
    """`steps` of `optimiser` on `loss(weights, data)`, where step i has the data `draw(i)`."""

    name: str
    steps: int
    optimiser: optax.GradientTransformation
    loss: Callable[[Weights, Any], Any]
    draw: Callable[[int], Any]

    def stepper(self) -> Callable[[Weights, Any, Any], tuple[Weights, Any]]:
        def step(weights: Weights, state: Any, data: Any) -> tuple[Weights, Any]:
            slopes = jax.grad(self.loss)(weights, data)
            slopes |= {key: jax.numpy.zeros_like(weights[key]) for key in _FIXED & weights.keys()}
            updates, state = self.optimiser.update(slopes, state)
            return optax.apply_updates(weights, updates), state

        return compile_(step)


def adam(rate: float, steps: int) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(0, rate, steps // 20, max(steps, 1), rate / 50)
    return optax.chain(optax.zero_nans(), optax.clip_by_global_norm(1.0), optax.adam(schedule))


def sgd_with_restarts() -> optax.GradientTransformation:
    """The paper's: a cosine from 0.01, restarted every 250 steps."""
    cosine = optax.cosine_decay_schedule(0.01, 250)
    return optax.sgd(lambda step: cosine(step % 250), momentum=0.9)
