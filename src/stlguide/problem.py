"""A problem: a system, where it starts, its task and its cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from stlguide.expressions.calculus import ZERO
from stlguide.expressions.tree import Expr
from stlguide.stl.tree import Formula
from stlguide.systems.system import System


@dataclass(frozen=True)
class Cost:
    """dt * sum(running, k = 0..N-1) + final(N) + sum(weight * time of arrival).

    The time of arrival at a predicate is that of the first sample at which it has the problem's
    `min_robustness`, or the horizon if there is none.
    """

    running: Expr = ZERO
    final: Expr = ZERO
    arrival: tuple[tuple[Formula, float], ...] = ()


@dataclass(frozen=True)
class Problem:
    """With no `cost`, robustness is maximised."""

    system: System
    start: tuple[float, ...]
    task: Formula
    horizon: float
    dt: float
    min_robustness: float = 0.0
    cost: Cost | None = None
    # Whether what a continuous system must always keep has to hold between samples too.
    between_samples: bool = True
    definitions: Mapping[str, Expr | Formula] = field(default_factory=dict, compare=False)

    @property
    def steps(self) -> int:
        return round(self.horizon / self.dt)

    @property
    def times(self) -> np.ndarray:
        return np.arange(self.steps + 1) * self.dt
