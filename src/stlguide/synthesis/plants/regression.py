"""Gaussian process regression that learns which of its inputs matter, with slopes.

The kernel is linear in some features, which extrapolates, plus a squared exponential. Every
feature and every coordinate has its own weight, set by the marginal likelihood.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular
from scipy.optimize import minimize

# Tuning takes cubic time in the points that it reads; the fit itself reads them all.
_TUNING_POINTS = 200
_TUNING_STEPS = 40
_MOST_CENTRES = 150
# Bounds on the logarithms of the weights, for data of unit size.
_LINEAR, _BEND, _HEIGHT, _NOISE = (-20.0, 5.0), (-16.0, 3.0), (-20.0, 5.0), (-16.0, 0.5)
# A weak pull on each logarithm towards its first guess settles what the data leave open.
_PULL = 0.02


@dataclass(frozen=True)
class Fit:
    """features @ linear + sum(heights * exp(-|(points - centres) * stretch|^2 / 2))."""

    linear: np.ndarray
    centres: np.ndarray
    stretch: np.ndarray
    heights: np.ndarray
    tuning: np.ndarray  # the logarithms of the kernel's weights, to start the next fit from

    def curved(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values (P,) and slopes (P, D) of the part that is not linear."""
        bumps = _bumps(points * self.stretch, self.centres * self.stretch) * self.heights
        total = bumps.sum(axis=1)
        slopes = (bumps @ self.centres - total[:, None] * points) * self.stretch**2
        return total, slopes

    def add_curvature(self, total: np.ndarray, points: np.ndarray, weights: np.ndarray) -> None:
        """Add `weights` (P,) times the second derivatives to `total` (P, D, D)."""
        # Coordinates that hardly matter bend even less, and most of a large system's do not.
        (used,) = np.nonzero(self.stretch > 0.1 * self.stretch.max())
        points, centres = points * self.stretch, self.centres * self.stretch
        bumps = _bumps(points, centres) * self.heights * weights[:, None]
        points, centres, stretch = points[:, used], centres[:, used], self.stretch[used]
        # The sum of bumps * ((point - centre)(point - centre)' - I), multiplied out.
        squares = (centres[:, :, None] * centres[:, None]).reshape(len(centres), -1)
        mass = bumps.sum(axis=1)[:, None, None]
        mixed = points[:, :, None] * (mass * points[:, None] / 2 - (bumps @ centres)[:, None])
        bends = (bumps @ squares).reshape(mixed.shape) + mixed + mixed.transpose(0, 2, 1)
        total[:, used[:, None], used] += (bends - mass * np.eye(len(used))) * np.outer(
            stretch, stretch
        )


def fit(
    features: np.ndarray,
    points: np.ndarray,
    targets: np.ndarray,
    relevances: list[np.ndarray],
    noise_floor: float,
    earlier: Fit | None = None,
) -> Fit:
    """Fit `targets` (P,) from `features` (P, F) and `points` (P, D), both of about unit size.

    Each of `relevances` (F + D,) is a guess of their weights, the likeliest first. Errors below
    `noise_floor`, a share of the targets' size, are not chased, so the fit is tame off the data.
    """
    size = np.sqrt(np.mean(targets**2))
    targets, count = targets / size, features.shape[1]
    # Steps by the golden ratio spread evenly without falling in step with the trials.
    spread = np.arange(_TUNING_POINTS) * 0.6180339887 % 1
    few = np.unique((spread * len(targets)).astype(int))
    least_noise = max(_NOISE[0], 2 * np.log(max(noise_floor, 1e-9)))
    guess, *others = (np.r_[np.log(each), 0.0, max(least_noise, -6.0)] for each in relevances)
    bounds = [_LINEAR] * count + [_BEND] * points.shape[1] + [_HEIGHT, (least_noise, _NOISE[1])]
    data = (features[few], points[few], targets[few], guess)
    # Halfway back to the guess, so that a weight which early data switched off can return.
    start = guess if earlier is None else (guess + earlier.tuning) / 2
    options = {"maxfun": _TUNING_STEPS, "ftol": 1e-5}
    search = partial(minimize, _surprise, args=data, jac=True, bounds=bounds, options=options)
    tuning = min(map(search, [start, *others]), key=lambda found: found.fun).x

    roots = np.exp(tuning / 2)
    stretch, height, noise = roots[count:-2], roots[-2], roots[-1]
    chosen, basis = _centres(points * stretch, tolerance=1e-3 * (noise / height) ** 2)
    design = np.c_[features * roots[:count], height * basis]
    # The floor, unlike noise, does not average out over more points.
    ridge = max(noise**2, noise_floor**2 * len(targets) / len(few))
    normal = design.T @ design + ridge * np.eye(design.shape[1])
    weights = size * cho_solve(cho_factor(normal), design.T @ targets)
    heights = height * solve_triangular(basis[chosen].T, weights[count:])
    return Fit(weights[:count] * roots[:count], points[chosen], stretch, heights, tuning)


def _bumps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    exponent = a @ b.T - 0.5 * (a * a).sum(axis=1)[:, None] - 0.5 * (b * b).sum(axis=1)
    return np.exp(np.clip(exponent, -50.0, 0.0))


def _surprise(
    tuning: np.ndarray,
    features: np.ndarray,
    points: np.ndarray,
    targets: np.ndarray,
    guess: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The negative logarithm of the posterior of the kernel's weights a point, and its gradient."""
    weights, count, size = np.exp(tuning), features.shape[1], len(targets)
    linear, stretched = features * np.sqrt(weights[:count]), points * np.sqrt(weights[count:-2])
    smooth = weights[-2] * _bumps(stretched, stretched)
    kernel = linear @ linear.T + smooth
    kernel.flat[:: size + 1] += weights[-1] + 1e-13 * kernel.diagonal().max()
    factor, _ = lapack.dpotrf(kernel, lower=1)
    root, _ = lapack.dtrtri(factor, lower=1)
    inverse = root.T @ root
    solved = inverse @ targets
    misfit = inverse - np.outer(solved, solved)
    tied = misfit * smooth
    rows = tied.sum(axis=1)
    gradient = np.r_[
        0.5 * (linear * (misfit @ linear)).sum(axis=0),
        0.5 * ((stretched * (tied @ stretched)).sum(axis=0) - rows @ stretched**2),
        0.5 * rows.sum(),
        0.5 * weights[-1] * misfit.trace(),
    ]
    away = tuning - guess
    value = 0.5 * targets @ solved + np.log(factor.diagonal()).sum() + 0.5 * _PULL * away @ away
    return value / size, (gradient + _PULL * away) / size


def _centres(points: np.ndarray, tolerance: float) -> tuple[list[int], np.ndarray]:
    """Few points whose bumps span those of all, by a pivoted Cholesky; and that factor."""
    unexplained = np.ones(len(points))
    factor = np.empty((_MOST_CENTRES, len(points)))
    chosen: list[int] = []
    for rank in range(_MOST_CENTRES):
        pivot = int(unexplained.argmax())
        if chosen and unexplained[pivot] < max(tolerance, 1e-11):
            break
        column = np.exp(-0.5 * ((points - points[pivot]) ** 2).sum(axis=1))
        factor[rank] = (column - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(unexplained[pivot])
        unexplained -= factor[rank] ** 2
        chosen.append(pivot)
    return chosen, factor[: len(chosen)].T
