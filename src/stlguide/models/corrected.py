"""`Dynamics` with a learned correction added to each step."""

from typing import Any, Protocol, Self

import numpy as np

from stlguide.models.dynamics import Dynamics, Path


class Correction(Protocol):
    """What a plant adds to the model's next state. Arguments are as for `Dynamics`."""

    @property
    def dt(self) -> float: ...

    def __call__(self, points: np.ndarray, times: Any, /) -> tuple[np.ndarray, np.ndarray]:
        """The addition (..., n) and its Jacobian (..., n, n + m)."""

    def curvature(self, points: np.ndarray, times: Any, multipliers: np.ndarray, /) -> np.ndarray:
        """The second derivatives of `multipliers . addition`, (..., n + m, n + m)."""

    def later(self, time: float, /) -> Self:
        """The same on a clock that reads zero at `time`."""


class Corrected:
    """On another grid than the correction's own, it is scaled with the step: first order."""

    linear = False

    def __init__(self, model: Dynamics, correction: Correction) -> None:
        self._model, self._correction, self._ratio = model, correction, model.dt / correction.dt
        self.dt, self.pattern = model.dt, np.ones_like(model.pattern)
        self.pairs = np.array(np.tril_indices(self.pattern.shape[1]))

    @property
    def operations(self) -> float:
        return self._model.operations

    def step(self, points: np.ndarray, times: Any) -> np.ndarray:
        return self._model.step(points, times) + self._ratio * self._correction(points, times)[0]

    def linearise(self, points: np.ndarray, times: Any) -> tuple[np.ndarray, np.ndarray]:
        after, jacobian = self._model.linearise(points, times)
        shift, tilt = self._correction(points, times)
        return after + self._ratio * shift, jacobian + self._ratio * tilt

    def curvature(self, points: np.ndarray, times: Any, multipliers: np.ndarray) -> np.ndarray:
        dense = self._correction.curvature(points, times, self._ratio * multipliers)
        dense = np.moveaxis(dense, (-2, -1), (0, 1))
        dense[tuple(self._model.pairs)] += self._model.curvature(points, times, multipliers)
        return dense[tuple(self.pairs)]

    def path(self, points: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, Path]:
        after, path = self._model.path(points, times)
        shift = self._ratio * self._correction(points, times)[0]
        return after + shift, path.moved(shift)
