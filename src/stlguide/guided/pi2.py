"""Policy improvement with path integrals (PI2), over any parameters and any batched objective.

`sample` and `update` are pure functions of NumPy or JAX arrays, so one implementation serves a
compiled batch of problems, the online stage and a real plant. Samples lie on the first axis and
parameters on the last; any axes between them are independent searches.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

Array = Any


class Search(NamedTuple):
    """A Gaussian over parameters, with a diagonal covariance."""

    mean: Array
    deviation: Array


@dataclass(frozen=True)
class Rule:
    """Sample i has the weight exp(-sharpness (J_i - min J) / (J_q - min J)).

    J_q is the `quantile` of the objectives. At 1 it is the worst, as in the original method; a
    lower one keeps a single disastrous sample from making all others look alike.
    """

    sharpness: float = 3.0
    quantile: float = 0.5
    adaptation: float = 0.15  # the share of the covariance that each update replaces


def sample(search: Search, noise: Array) -> Array:
    """Parameters to try, from standard normal `noise` of shape (samples, ..., parameters)."""
    return search.mean + search.deviation * noise


def weights(objectives: Array, rule: Rule) -> Array:
    """They sum to one over the samples. A sample that is not finite has none, unless all are so."""
    xp = objectives.__array_namespace__()
    finite = xp.isfinite(objectives)
    best = xp.min(xp.where(finite, objectives, xp.inf), axis=0)
    excess = xp.where(finite, objectives, 0) - xp.where(xp.isfinite(best), best, 0)
    excess = xp.where(finite, excess, 0)
    ranked = xp.sort(xp.where(finite, excess, xp.max(excess, axis=0)), axis=0)
    spread = ranked[round(rule.quantile * (len(objectives) - 1))]
    raw = xp.exp(-rule.sharpness * excess / xp.maximum(spread, 1e-20))
    raw = xp.where(finite | ~xp.isfinite(best), raw, 0)
    return raw / xp.sum(raw, axis=0)


def update(search: Search, samples: Array, objectives: Array, rule: Rule) -> Search:
    """Move to the weighted average of `samples`, and towards their weighted covariance.

    The covariance is taken about the old mean, so it grows along a direction of steady progress.
    """
    weight = weights(objectives, rule)[..., None]
    steps = samples - search.mean
    variance = (1 - rule.adaptation) * search.deviation**2
    variance = variance + rule.adaptation * (weight * steps**2).sum(axis=0)
    return Search(search.mean + (weight * steps).sum(axis=0), variance**0.5)
