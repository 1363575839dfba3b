"""One step of a system on a grid that may be coarser than its own, with derivatives."""

from functools import lru_cache, reduce
from typing import Protocol

import numpy as np

from stlguide.expr.calculus import ZERO, gradients, hessian, plus
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, nodes, number, signal, substitute
from stlguide.models.system import System

# The exact curvature of a larger step costs more than the iterations that it saves.
_LARGEST_EXACT_STEP = 60


class Correction(Protocol):
    """What a plant adds to the model's next state, at states (..., n), inputs and times."""

    def __call__(
        self, x: np.ndarray, u: np.ndarray, t: np.ndarray, /
    ) -> tuple[np.ndarray, np.ndarray]:
        """The addition (..., n) and its Jacobian (..., n, n + m)."""

    def curvature(
        self, x: np.ndarray, u: np.ndarray, t: np.ndarray, prices: np.ndarray, /
    ) -> np.ndarray:
        """The second derivatives of `prices . addition`, (..., n + m, n + m)."""

    def scaled(self, ratio: float, /) -> "Correction":
        """The same for a step that is `ratio` times as long."""


class Dynamics:
    """`repeats` steps of `dt` under one input. Arrays have the signals on the last axis."""

    def __init__(self, system: System, dt: float, repeats: int) -> None:
        states, signals = system.states, system.signals
        variables = signals[:-1]
        step = after = system.step(dt)
        for done in range(1, repeats):
            moved = dict(zip(states, after, strict=True))
            after = substitute(step, {**moved, TIME: signal(TIME) + done * dt})
        slopes = gradients(after, variables)
        entries = [(i, j, slope) for i, row in enumerate(slopes) for j, slope in row.items()]
        self.pattern = np.zeros((len(states), len(variables)), bool)
        self._constant = np.zeros(self.pattern.shape)
        for i, j, slope in entries:
            self.pattern[i, j], self._constant[i, j] = True, slope.value
        varying = [entry for entry in entries if entry[2].op != "number"]
        self.linear = not varying
        self._varying = [(i, j) for i, j, _ in varying]

        prices = [f"#price{i}" for i in range(len(states))]
        bent = after
        if len(nodes(after)) > _LARGEST_EXACT_STEP:
            span = number(repeats * (dt if system.continuous else 1))
            bent = tuple(span * equation for equation in system.equations)
        priced = (signal(price) * part for price, part in zip(prices, bent, strict=True))
        curvature: dict[tuple[int, int], Expr] = {}
        if varying:
            curvature = hessian(reduce(plus, priced, ZERO), variables, round_norms=True)
        self.pairs = np.array(list(curvature), int).reshape(-1, 2).T
        self._linearised = Tape(signals, [*after, *(slope for _, _, slope in varying)])
        self._curvature = Tape([*signals, *prices], list(curvature.values()))
        self.operations = len(self._linearised) + len(self._curvature)

    def linearise(self, points: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next states, and their Jacobians; for a linear system, the one Jacobian."""
        count = len(self.pattern)
        values = self._linearised(*points.transpose(2, 0, 1), times)
        after = np.empty((*points.shape[:2], count))
        for i in range(count):
            after[..., i] = values[i]
        if self.linear:
            return after, self._constant
        jacobian = np.tile(self._constant, (*points.shape[:2], 1, 1))
        for (i, j), value in zip(self._varying, values[count:], strict=True):
            jacobian[..., i, j] = value
        return after, jacobian

    def curvature(self, points: np.ndarray, times: np.ndarray, prices: np.ndarray) -> np.ndarray:
        """Second derivatives of `prices . next state` at `self.pairs`, on the first axis."""
        return self._curvature.stacked(
            *points.transpose(2, 0, 1), times, *prices.transpose(2, 0, 1)
        )


dynamics_of = lru_cache(maxsize=32)(Dynamics)
