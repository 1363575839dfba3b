"""The Newton system. Stages touch only their neighbours, so it is banded and LAPACK solves it in
time linear in the horizon.

The linearised dynamics C dz = -defect enter as a stiff penalty with multipliers (the proximal
method of multipliers), which leaves a matrix that is positive definite exactly when the step
descends: H + C' S C. A band is stored as (batch, variables, 1 + width), column by column.
"""

import numpy as np
from scipy.linalg.lapack import dpbsv

from stlguide.ocp.program import Program

_STIFFNESS = 1e9
_PINNED = 1e25

# Symmetric entries to add to a band: (rows, columns, values), rows >= columns, in the flat batch.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


class Band:
    def __init__(self, program: Program, *, wide: bool) -> None:
        """If `wide`, rows may read the states of two stages."""
        stages, width, carried = len(program.times), len(program.variables), program.carried
        self._width = width
        rows, columns = np.nonzero(program.widen(program.dynamics.pattern))
        self.depth = 1 + width + (rows - columns).max(initial=wide * (carried - 1))
        self.stiffness = _STIFFNESS / program.size[:carried] ** 2
        # Where the lower triangles of J' S J and of the coupling -S J lie in a stage's columns.
        self._square = np.tril_indices(width)
        self._coupling = rows, columns

        self._base = np.zeros((stages, width, self.depth))
        self._base[1:, :carried, 0] = self.stiffness
        self._base[0, program.states, 0] = _PINNED
        # The last stage has the inputs of the one before.
        tie = _STIFFNESS / program.size[program.inputs] ** 2
        self._base[-2:, program.inputs, 0] += tie
        self._base[-2, program.inputs, width] = -tie
        self._linear: np.ndarray | None = None

    def start(self, jacobian: np.ndarray, batch: int) -> np.ndarray:
        """C' S C for each candidate."""
        if jacobian.ndim == 4:
            band = self._with_dynamics(jacobian, batch)
        else:
            if self._linear is None:
                self._linear = self._with_dynamics(jacobian, 1)
            band = self._linear.repeat(batch, 0)
        return band.reshape(batch, -1, self.depth)

    def _with_dynamics(self, jacobian: np.ndarray, batch: int) -> np.ndarray:
        band = self._base[None].repeat(batch, 0)
        weighted = self.stiffness[:, None] * jacobian
        rows, columns = self._square
        square = np.ascontiguousarray(np.swapaxes(jacobian, -1, -2)) @ weighted
        band[:, :-1, columns, rows - columns] += square[..., rows, columns]
        rows, columns = self._coupling
        band[:, :-1, columns, self._width + rows - columns] -= weighted[..., rows, columns]
        return band

    def add(self, band: np.ndarray, entries: Entries) -> None:
        rows, columns, values = entries
        places = columns * (self.depth - 1) + rows
        np.add.at(band.reshape(-1), places.ravel(), values.ravel())


def dominance(curvature: list[Entries], shape: tuple[int, ...], size: np.ndarray) -> np.ndarray:
    """What to add to the diagonal to make `curvature` diagonally dominant, and so convex."""
    lacking = np.zeros(shape).reshape(-1)
    for rows, columns, values in curvature:
        rows, columns, values = rows.ravel(), columns.ravel(), values.ravel()
        ratio = size[rows % len(size)] / size[columns % len(size)]
        on_diagonal = rows == columns
        np.add.at(lacking, columns, np.where(on_diagonal, -values, abs(values) * ratio))
        np.add.at(lacking, rows, np.where(on_diagonal, 0, abs(values) / ratio))
    return np.maximum(lacking, 0).reshape(shape)


def solve_band(band: np.ndarray, right: np.ndarray) -> np.ndarray | None:
    """The solution for one candidate, or None if its matrix is not positive definite."""
    _, solution, failed = dpbsv(band.T, right, lower=1)
    return None if failed else solution
