"""Fitting the model of a simulator's step to experience."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from stlguide.control.network import Weights
from stlguide.guided.guides.step_model import WITNESSES, StepModel, change, features, layer_shapes
from stlguide.guided.training.exploration import Experience
from stlguide.guided.training.gradient import GradientDescent, adam
from stlguide.guided.training.symmetry import unnoticed_shifts
from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError

_RATE, _BATCH = 3e-3, 512
_LEAST_VARIANCE, _TRIED = 1e-3, 4096  # of whitened features; steps that try the symmetries
_SMOOTH = 0.01  # in typical changes: errors beyond this count by their size, not its square


def constants(problem: Problem, experience: Experience, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """The weights that are not learnt by descent."""
    system = problem.system
    assert system.simulator
    if not experience.unit.any():
        raise InputError("no input moved the simulator to a finite state, so nothing can be learnt")
    angles = np.isin(system.signals[:-1], system.simulator.angles)
    some = np.random.default_rng(0).integers(len(experience.points), size=_TRIED)
    points, shiftable = experience.points[some].astype(float), sizes * ~angles[: len(sizes)]
    shifts = unnoticed_shifts(problem.dynamics, points, shiftable, experience.unit)
    witnesses = points[:WITNESSES]
    kept = {"witnesses": witnesses, "after witnesses": problem.dynamics.step(witnesses, 0.0)}
    return kept | _normalisation(experience, angles, shifts)


def score(weights: Weights, held_out: Experience) -> dict[str, float]:
    """The mean error in a step, of the state that has the largest, beside its typical change."""
    points, unit = held_out.points.astype(float), weights["unit"]
    errors = abs(StepModel(weights).step(points) - points[:, : len(unit)] - held_out.changes)
    error = (errors.sum(0) / max(len(points), 1))[unit > 0] / unit[unit > 0]
    return {"steps": len(points), "error": float(error.max())}


def _normalisation(
    experience: Experience, angles: np.ndarray, shifts: np.ndarray
) -> dict[str, np.ndarray]:
    """Whitening magnifies the differences between what moves together, as bodies that touch do.

    It is blind to the `shifts` of the state that change no step, so the model holds anywhere.
    """
    seen = features(experience.points.astype(float), angles)
    centre, spread = seen.mean(0), seen.std(0)
    scale = np.divide(1, spread, np.zeros(len(spread)), where=spread > 1e-6 * abs(centre) + 1e-12)
    moves = np.pad(shifts, ((0, 0), (0, len(angles) - shifts.shape[1])))[:, ~angles]
    moves = np.pad(moves, ((0, 0), (0, 2 * angles.sum()))) * scale
    blind = (np.eye(len(scale)) - np.linalg.pinv(moves) @ moves) * scale
    seen = (seen - centre) @ blind.T
    variances, axes = np.linalg.eigh(seen.T @ seen / len(seen))
    return {
        "angles": angles.astype(np.uint8),
        "centre": centre,
        "whitening": (axes / np.sqrt(variances + _LEAST_VARIANCE)).T @ blind,
        "unit": experience.unit,
    }


def initial(fixed: Weights, seed: int) -> dict[str, np.ndarray]:
    random, weights = np.random.default_rng(seed), {}
    for name, shape in layer_shapes(len(fixed["centre"]), len(fixed["unit"])).items():
        spread = ("matrix" in name) * (1 / shape[1]) ** 0.5
        weights[name] = (spread * random.standard_normal(shape)).astype(np.float32)
    return weights


def fitting(experience: Experience, fixed: Weights, steps: int, seed: int) -> GradientDescent:
    """On absolute errors, whose optimum is the median: what mostly rests is predicted to rest."""
    targets = experience.changes / np.where(fixed["unit"] > 0, fixed["unit"], 1)
    rows = np.c_[StepModel(fixed).whitened(experience.points).T, targets].astype(np.float32)
    count = len(fixed["centre"])

    def loss(weights: Weights, batch: Any) -> Any:
        errors = change(weights, batch.T[:count]) - batch.T[count:]
        return jnp.sqrt(errors**2 + _SMOOTH**2).mean()

    def draw(step: int) -> np.ndarray:
        return rows[np.random.default_rng([seed, step]).integers(len(rows), size=_BATCH)]

    return GradientDescent("fitting the model", steps, adam(_RATE, steps), loss, draw)
