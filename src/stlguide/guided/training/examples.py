"""Examples: sample problems solved by PI2, many problems and routes in one compiled batch."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from stlguide.evaluate.device import Trajectories, compile_, device
from stlguide.guided import pi2
from stlguide.guided.guides.feedforward import hats
from stlguide.guided.rollout import Loop
from stlguide.guided.training.distribution import Distribution, Exercises
from stlguide.guided.training.recipe import Recipe
from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError

Array = Any

_ROUTES, _SAMPLES, _ITERATIONS, _KNOTS = 4, 16, 40, 8
_GUIDING_DEPTH = 1.1  # PPC explores well only along a ramp that the system can feel
_SPREAD = 0.3
_FUNNELS_A_START = 3
_MOST_EXAMPLES = 50_000


class Solutions(NamedTuple):
    """What PI2 found along each route, with the problems on the last axis."""

    states: np.ndarray  # (n, samples, routes, problems)
    inputs: np.ndarray  # (m, steps, routes, problems)
    objective: np.ndarray  # (routes, problems)
    typical_cost: np.ndarray  # (1,)


@dataclass(frozen=True)
class Syllabus:
    """All that a worker needs to rebuild a distribution."""

    problem: Problem
    ranges: tuple[tuple[str, tuple[float, float]], ...]
    recipe: Recipe
    seed: int


@dataclass(frozen=True)
class Job:
    """One batch of problems. Number -1 is held out from training."""

    syllabus: Syllabus
    number: int
    size: int

    def exercises(self, loop: Loop, deepest: float = np.inf) -> Exercises:
        distribution = distribution_of(self.syllabus)
        random = np.random.default_rng([self.syllabus.seed, 0, self.number + 1])
        start = distribution.starts(self.size, random)
        if distribution.recipe.grid and self.number >= 0:
            nodes = _grid(distribution)
            start = nodes[:, (self.number * self.size + np.arange(self.size)) % nodes.shape[1]]
        return distribution.exercises(start, random, loop, deepest)


@lru_cache(maxsize=2)
def _distribution(problem: Problem, ranges: tuple[Any, ...], recipe: Recipe) -> Distribution:
    return Distribution(problem, dict(ranges), recipe)


def distribution_of(syllabus: Syllabus) -> Distribution:
    return _distribution(syllabus.problem, syllabus.ranges, syllabus.recipe)


def jobs_for(syllabus: Syllabus) -> list[Job]:
    """The held-out job, then those for training."""
    distribution = distribution_of(syllabus)
    count = (
        _grid(distribution).shape[1] if distribution.recipe.grid else distribution.recipe.examples
    )
    size = min(device().lanes // 4, count)
    return [Job(syllabus, number, size) for number in range(-1, -(-count // size))]


def solve(job: Job) -> Solutions:
    distribution = distribution_of(job.syllabus)
    key = np.random.default_rng([job.syllabus.seed, 1, job.number + 1]).integers(2**31)
    found = _solver(distribution)(
        job.exercises(distribution.guided, _GUIDING_DEPTH), np.uint32(key)
    )
    return Solutions(*map(np.asarray, found))


def _grid(distribution: Distribution) -> np.ndarray:
    spacing = distribution.recipe.grid or 1.0
    counts = np.floor((distribution.high - distribution.low) / spacing + 1e-9) + 1
    if _FUNNELS_A_START * counts.prod() > _MOST_EXAMPLES:
        raise InputError(
            f"a grid of spacing {spacing:.3g} over these ranges has {counts.prod():.3g} starts, "
            f"and at most {_MOST_EXAMPLES // _FUNNELS_A_START} are allowed"
        )
    nodes = distribution.low[:, None] + spacing * np.indices(counts.astype(int)).reshape(
        len(counts), -1
    )
    return np.repeat(nodes, _FUNNELS_A_START, axis=1)


@lru_cache(maxsize=2)
def _solver(distribution: Distribution) -> Any:
    """PI2 over feedforward knots, with a search for each route of each problem."""
    scale, rule = distribution.lookahead.scale.astype(np.float32), pi2.Rule()

    def run(exercises: Exercises, parameters: Array) -> Trajectories:
        """`parameters` are (samples, routes, problems, knots * m)."""
        lanes = parameters.shape[:-1]
        knots = jnp.moveaxis(parameters, -1, 0).reshape(_KNOTS, len(scale), *lanes)
        references = exercises.references | {
            "feedforward": jnp.tensordot(hats(distribution.steps, _KNOTS), knots, 1)
        }
        start = jnp.broadcast_to(exercises.start[:, None, None], (len(exercises.start), *lanes))
        return distribution.guided.fast_rollout({}, start, references)

    def solver(exercises: Exercises, seed: Array) -> tuple[Array, ...]:
        problems, (route_key, key) = (
            exercises.start.shape[-1],
            jax.random.split(jax.random.key(seed)),
        )
        plain = run(exercises, jnp.zeros((1, 1, problems, _KNOTS * len(scale))))
        typical_cost = jnp.nanmedian(abs(distribution.score(exercises, plain)[0])) + 1e-9
        used = jnp.stack([u / s for u, s in zip(plain.inputs, scale, strict=True)])
        size = jnp.maximum(jnp.nan_to_num(jnp.sqrt(jnp.mean(used**2, (0, 1, 2, 3)))), 0.02)
        size = size[:, None] * np.tile(scale, _KNOTS)

        # Routes start in opposite pairs, each with a push that fades by half the horizon.
        push = jax.random.normal(route_key, (_ROUTES // 2, problems, 1, len(scale)))
        fade = np.maximum(1 - np.linspace(0, 2, _KNOTS), 0)[:, None]
        mean = size * (jnp.concat([push, -push]) * fade).reshape(_ROUTES, problems, -1)

        def iterate(search: pi2.Search, key: Array) -> tuple[pi2.Search, None]:
            noise = jax.random.normal(key, (_SAMPLES // 2, *mean.shape))
            samples = pi2.sample(search, jnp.concat([noise, -noise]))
            values = distribution.objective(exercises, run(exercises, samples), typical_cost)
            return pi2.update(search, samples, values, rule), None

        first = pi2.Search(mean, jnp.broadcast_to(_SPREAD * size, mean.shape))
        last, _ = jax.lax.scan(iterate, first, jax.random.split(key, _ITERATIONS))
        best = run(exercises, last.mean[None])
        values = distribution.objective(exercises, best, typical_cost)
        states, inputs = (jnp.stack(part)[:, :, 0] for part in (best.states, best.inputs))
        return states, inputs, values[0], typical_cost[None]

    return compile_(solver)
