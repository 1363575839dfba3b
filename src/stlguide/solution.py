"""What solving returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stlguide.controllers.controller import Controller
from stlguide.problem import Problem
from stlguide.verify import Run


@dataclass(frozen=True)
class Progress:
    """The best plan after some amount of work."""

    stage: str
    fraction: float  # a rough share of the whole work that is done
    rollouts: int
    cost: float
    robustness: float
    solved: bool


Observer = Callable[[Progress], None]


@dataclass(frozen=True)
class Solution:
    """A feedback policy and its verified run."""

    problem: Problem
    run: Run
    policy: Controller
    method: str
    seed: int
    rollouts: int  # trajectories simulated or optimised
    seconds: float
    history: tuple[Progress, ...] = ()
    # The curve that each predicate was held above, (N+1,) by label; -inf where it was free.
    funnels: Mapping[str, np.ndarray] = field(default_factory=dict)
    stopped: str = ""  # "interrupted" or "time limit", if the work was cut short
    advice: tuple[str, ...] = ()  # if not solved: what conflicts and what would help
    details: Mapping[str, Any] = field(default_factory=dict)  # more entries for the summary

    def __repr__(self) -> str:
        figures = f"robustness={self.robustness:.4g}, cost={self.cost:.6g}"
        return f"Solution(solved={self.solved}, {figures})"

    def _repr_svg_(self) -> str:
        """The picture that a notebook shows."""
        import stlguide

        return stlguide.picture(self)

    @property
    def solved(self) -> bool:
        return self.run.solved

    @property
    def robustness(self) -> float:
        return self.run.robustness

    @property
    def cost(self) -> float:
        return self.run.cost

    @property
    def states(self) -> np.ndarray:
        return self.run.states

    @property
    def inputs(self) -> np.ndarray:
        return self.run.inputs
