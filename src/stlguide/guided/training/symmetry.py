"""The shifts of its state that a simulator does not notice, such as moving a whole scene."""

import numpy as np

from stlguide.models.dynamics import Dynamics

_POINTS, _NUDGE = 512, 1e-5
_FLAT, _SAME = 1e-4, 0.1  # beside the steepest slope, and beside a typical change
_MOSTLY = 0.999  # of the long shifts: a contact may be just made or missed by rounding


@np.errstate(all="ignore")
def unnoticed_shifts(
    dynamics: Dynamics, points: np.ndarray, sizes: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """Rows (k, n) in the null space of every Jacobian of the change, if long shifts agree.

    Only states with a positive size are shifted. A flat slope is no proof: a wall may be far off.
    """
    n, shifted = len(sizes), np.flatnonzero(sizes)
    axes, none = np.eye(n)[shifted] * sizes, np.zeros((0, n))

    def change(points: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        moved = points + np.pad(shifts, ((0, 0), (0, points.shape[-1] - n)))
        return (dynamics.step(moved, 0.0) - moved[..., :n]) / np.where(unit > 0, unit, 1)

    if not len(shifted):
        return none
    few = points[:_POINTS, None]
    slopes = change(few, _NUDGE * axes) - change(few, -_NUDGE * axes)
    rows = np.nan_to_num(slopes.swapaxes(1, 2) / (2 * _NUDGE), posinf=0, neginf=0)
    rows = rows.reshape(-1, len(shifted))
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    # The few rows whose nudge crossed a jump, or met the contact solver's noise, are left out.
    for _ in range(3):
        steepness, directions = np.linalg.eigh(rows.T @ rows)
        leverage = ((rows @ directions) ** 2 / (steepness + _FLAT**2 * len(rows))).sum(1)
        rows = rows[leverage < 0.05]
    steepness, directions = np.linalg.eigh(rows.T @ rows)
    flat = directions.T[steepness <= _FLAT**2 * len(rows)] @ axes
    if not len(flat):
        return none
    shifts = np.random.default_rng(0).uniform(-4, 4, (len(points), len(flat))) @ flat
    differences = abs(change(points, shifts) - change(points, 0 * shifts)).max(1)
    return flat if (differences <= _SAME).mean() >= _MOSTLY else none
