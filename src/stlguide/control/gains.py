"""LQR gains along a plan, and the scales that make its weights independent of units."""

import numpy as np

from stlguide.models.system import System
from stlguide.problem.problem import Problem

# The weight that ties each state to the one before. It also caps the cost-to-go of a mode that
# no input reaches, where the exact recursion would overflow.
_TIE = 1e8
_PROBES = 16


def linearise(
    problem: Problem, states: np.ndarray, inputs: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Slopes (P, n, n+m) of the model's one-step map at P points."""
    slopes = problem.dynamics.linearise(np.hstack([states, inputs]), times)[1]
    return np.broadcast_to(slopes, (len(times), *slopes.shape[-2:]))


def input_scales(system: System, inputs: np.ndarray) -> np.ndarray:
    """Half of each input's range, unless that is far beyond anything that the plan uses."""
    saturation, used = system.saturation, np.abs(inputs).max(axis=0)
    if used.max() > 1e-6 * min(saturation.scale.min(), 1):
        used = np.maximum(used, 0.1 * used.max())
    else:
        used = np.minimum(saturation.scale, 1)
    scale = np.where(saturation.bounded, np.minimum(saturation.scale, 100 * used), 2 * used)
    return np.where(np.equal(saturation.low, saturation.high), 1e-9, scale)


def state_scales(
    problem: Problem, states: np.ndarray, inputs: np.ndarray, input_scale: np.ndarray, steps: int
) -> np.ndarray:
    """How far inputs of the size `input_scale` move each state in `steps`; 0 if they cannot."""
    n, m = states.shape[1], inputs.shape[1]
    chosen = np.linspace(0, len(inputs) - 1, _PROBES).astype(int)
    # Probing beside the plan shows that a vehicle at rest could move sideways by driving.
    aside = (-1.0) ** np.arange(_PROBES)[:, None] * input_scale / 2
    slopes = linearise(problem, states[chosen], inputs[chosen] + aside, chosen * problem.dt)
    held = np.tile(np.eye(n + m), (_PROBES, 1, 1))
    held[:, :n] = np.where(np.isfinite(slopes), slopes, 0.0)
    scale = np.zeros(n)
    for count in (steps, steps + n):  # a chain of delays needs up to n steps to respond at all
        moved = np.linalg.matrix_power(held, count)[:, :n, n:] * input_scale
        reach = np.sqrt((moved**2).sum(axis=2).mean(axis=0))
        scale = np.where(scale > 0, scale, np.where(np.isfinite(reach), reach, 0.0))
        if scale.all():
            break
    return scale


def lqr_gains(
    jacobians: np.ndarray, state_scale: np.ndarray, input_scale: np.ndarray, final_weight: float
) -> np.ndarray:
    """Gains (N, m, n) that minimise the sum of |x / state_scale|^2 + |u / input_scale|^2.

    With the unknowns in the order x_N, u_{N-1}, x_{N-1}, ... and the dynamics as a stiff penalty,
    a banded Cholesky factorisation is the Riccati recursion, run inside LAPACK.
    """
    from scipy.linalg.lapack import dpbtrf

    steps, n, width = jacobians.shape
    m, size = width - n, width + n
    weights = np.r_[np.ones(m), np.where(state_scale > 0, 1.0, 1e-6)]
    state_scale = np.where(state_scale > 0, state_scale, 1.0)
    ratios = np.r_[state_scale, input_scale] / state_scale[:, None]
    scaled = jacobians[::-1] * ratios
    defect = np.empty((steps, n, size))  # over x_{k+1}, u_k, x_k
    defect[..., :n] = -np.eye(n)
    defect[..., n:width], defect[..., width:] = scaled[..., n:], scaled[..., :n]
    defect /= np.abs(defect).max(axis=2, keepdims=True)
    blocks = _TIE * (defect.transpose(0, 2, 1) @ defect)

    band = np.zeros((steps + 1, width, size))  # [step, column, distance below the diagonal]
    for column in range(size):
        later, place = divmod(column, width)
        band[later : steps + later, place, : size - column] += blocks[:, column, column:]
    band[..., 0] += np.roll(weights, n)
    band[0, :n, 0] += (final_weight - 1) * weights[m:]
    factor, _ = dpbtrf(band.reshape(-1, size).T, lower=1, overwrite_ab=1)

    rows = factor.T.reshape(steps + 1, width, size)[:steps, n:]
    gains = np.empty((steps, m, n))
    for j in reversed(range(m)):  # back substitution through each input's row of the factor
        coupled = (rows[:, j, 1 : m - j, None] * gains[:, j + 1 :]).sum(axis=1)
        gains[:, j] = (rows[:, j, m - j : width - j] - coupled) / rows[:, j, :1]
    return gains[::-1] * input_scale[:, None] / state_scale
