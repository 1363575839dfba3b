"""What solving returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from stlguide.control.controller import Controller
from stlguide.evaluate.judge import Run, as_seen
from stlguide.evaluate.nearby import Absorbed
from stlguide.models.system import System
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Progress
from stlguide.synthesis.feedback import tried_feedback


@dataclass(frozen=True)
class LearnedModel:
    """What trials have shown of a plant, and the margin that plans keep for what they have not."""

    system: System
    margin: float = 0.0
    trusted: bool = False  # whether it was learned from trials that met the task


@dataclass(frozen=True, kw_only=True)
class Findings:
    run: Run
    method: str
    # The curve that each predicate was held above, (N+1,) by label; -inf where it was free.
    funnels: Mapping[str, np.ndarray] = field(default_factory=dict)
    advice: tuple[str, ...] = ()  # if not solved: what conflicts and what would help
    details: Mapping[str, Any] = field(default_factory=dict)  # more entries for the summary
    model: LearnedModel | None = None
    proof: float = (
        -math.inf
    )  # no plan has a lower cost or, with none, more than minus this robustness


@dataclass(frozen=True, kw_only=True)
class Outcome(Findings):
    """What a method found. With no `policy`, the solution puts feedback round the run."""

    policy: Controller | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Solution(Findings):
    """A feedback policy and its verified run."""

    problem: Problem
    given: Controller | None  # the policy, if the method has its own
    seed: int
    rollouts: int  # trajectories simulated or optimised
    seconds: float
    history: tuple[Progress, ...] = ()
    stopped: str = ""  # "interrupted" or "time limit", if the work was cut short
    status: str = "not solved"  # or "solved"; "optimal" and "infeasible" only with a proof
    bound: float | None = None  # proven: no plan has a lower cost, or more robustness

    def of(self, problem: Problem) -> "Solution":
        """This solution of `problem.augmented`, with the states that the user knows."""
        return replace(self, problem=problem, run=as_seen(problem, self.run))

    def __repr__(self) -> str:
        figures = f"robustness={self.robustness:.4g}, cost={self.cost:.6g}"
        return f"Solution(solved={self.solved}, {figures})"

    def plot(self, what: str | None = None, *, ax: Any = None) -> Any:
        """Draw the map, or `what`, on Matplotlib axes, as `stlguide.plot` does."""
        from stlguide.report.axes import plot

        return plot(self, what, ax=ax)

    def _repr_svg_(self) -> str:
        """The picture that a notebook shows."""
        from stlguide.report.picture import picture

        return picture(self)

    @property
    def policy(self) -> Controller:
        """Feedback is designed and tried when it is first used, as that can outlast a search."""
        return self.given or self._feedback[0]

    @property
    def absorbs(self) -> dict[str, tuple[float, float]]:
        """The least and the greatest error in each state's start that left the task true in trials.

        It is empty if the run is not solved, or the method has its own policy and its own tests.
        """
        seen = None if self.given else self._feedback[1]
        return dict(seen.errors) if seen else {}

    @cached_property
    def _feedback(self) -> tuple[Controller, Absorbed | None]:
        return tried_feedback(self.problem, self.run, hurried=self.stopped == "interrupted")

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
