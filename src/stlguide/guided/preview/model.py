"""A time-varying linear model about one rollout, regressed from the rollouts near it.

No derivative of the dynamics is taken and nothing more is simulated. A trajectory here is an array
(samples, n + m) of states and inputs, with the last input repeated.
"""

import numpy as np
from scipy.linalg.lapack import dtbtrs

from stlguide.control.gains import lqr_gains
from stlguide.guided.guides.feedforward import hats

_ROUNDING = 1e-4  # in squared sizes: nearer than this, float32 blurs a difference
_STIFF, _LOOSE = 100, 1e-6  # feedback: the weight of an error over that of an input, in their sizes
_NEIGHBOURS = 16  # rollouts, and one more for each signal
_VARIABLES, _FEWEST_KNOTS = 64, 8


class LocalModel:
    """It allows the trajectories `base + response @ v`, and `gains` hold the system to one.

    The variables v are changes of the inputs at knots, and one for each input that smooths it.
    They act through the loosest feedback that keeps the response of an unstable system bounded.
    """

    def __init__(self, base: np.ndarray, others: np.ndarray, n: int) -> None:
        self.base, (samples, width) = base, base.shape
        self.size = size = _sizes(base, others)
        slopes = regress(base / size, others / size, n) * size[:n, None] / size
        self.gains, loose = (_gains(slopes, size, weight) for weight in (_STIFF, _LOOSE))

        pushes = _basis(base[:-1, n:], size[n:])
        closed = slopes[..., :n] - slopes[..., n:] @ loose
        self.response = response = np.zeros((samples, width, pushes.shape[-1]))
        response[1:, :n] = _propagate(closed, slopes[..., n:] @ pushes)
        response[:-1, n:] = pushes - loose @ response[:-1, :n]
        response[-1, n:] = response[-2, n:]


def nearest(base: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As many of `others` as a fit can use, those nearest to `base` first."""
    others = others[np.isfinite(others).all(axis=(1, 2))]
    distances = np.mean(((others - base) / _sizes(base, others)) ** 2, axis=(1, 2))
    return others[np.argsort(distances)[: _NEIGHBOURS + base.shape[1]]]


def _sizes(base: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The range of each signal. Rollouts that ran wild have no say, even if they are most."""
    ranges = np.ptp(others.swapaxes(1, 2).copy(), axis=2)  # several times faster when contiguous
    size = np.maximum(np.ptp(base, axis=0), np.sort(ranges, axis=0)[len(ranges) // 5])
    return np.where(size > 0, size, np.where(ranges.any(0), ranges.max(0), 1.0))


def regress(base: np.ndarray, others: np.ndarray, n: int) -> np.ndarray:
    """The slopes (steps, n, n + m) of each step along `base`, with signals of about unit range.

    A linear model errs with the square of the distance, so that is each transition's standard
    deviation. What a step's own transitions leave open comes from one fit to all the steps.
    """
    away = (others - base).swapaxes(0, 1)
    causes, effects = away[:-1], np.diff(away[..., :n], axis=0)
    weighted = causes / (np.mean(causes**2, axis=-1, keepdims=True) + _ROUNDING) ** 2
    gram, moments = weighted.swapaxes(1, 2) @ causes, weighted.swapaxes(1, 2) @ effects
    identity = np.eye(base.shape[1])
    pooled = np.linalg.solve(gram.sum(0) + 1e-3 * identity, moments.sum(0))
    return np.linalg.solve(gram + identity, moments + pooled).swapaxes(1, 2) + identity[:n]


def _gains(slopes: np.ndarray, size: np.ndarray, weight: float) -> np.ndarray:
    steps, n, width = slopes.shape
    weights = np.tile(np.diag(np.where(np.arange(width) < n, weight, 1.0)), (steps + 1, 1, 1))
    weights[-1, n:] = 0
    return lqr_gains(slopes, weights, size)


def _basis(inputs: np.ndarray, size: np.ndarray) -> np.ndarray:
    """(steps, m, variables): the knots of each input, and what they cannot express of `inputs`."""
    steps, m = inputs.shape
    knots = hats(steps, min(max(_VARIABLES // m, _FEWEST_KNOTS), steps)).astype(float)
    rough = inputs - knots @ np.linalg.solve(knots.T @ knots, knots.T @ inputs)
    height = abs(rough).max(0) / size
    smoothing = (rough / np.maximum(height, 1e-9))[..., None] * np.eye(m)[:, height > 1e-6]
    return np.concatenate([np.kron(knots[:, None], np.diag(size)), smoothing], axis=-1)


def _propagate(matrices: np.ndarray, forcing: np.ndarray) -> np.ndarray:
    """x[1:] of x[k + 1] = matrices[k] x[k] + forcing[k] from x[0] = 0, as one banded system."""
    steps, n, _ = matrices.shape
    band, (rows, columns) = np.zeros((2 * n, steps, n)), np.indices((n, n))
    band[n + rows - columns, :-1, columns] = -matrices[1:].transpose(1, 2, 0)
    flat, _ = dtbtrs(band.reshape(2 * n, -1), forcing.reshape(steps * n, -1), uplo="L", diag="U")
    return flat.reshape(forcing.shape)
