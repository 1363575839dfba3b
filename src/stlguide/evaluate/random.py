"""A problem's dynamics with its uncertainty."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stlguide.expr.tree import signal, substitute
from stlguide.models.system import System
from stlguide.problem.problem import Problem


@dataclass(frozen=True)
class RandomModel:
    """`system` has one more input for each uncertain parameter: a standard normal draw."""

    system: System
    parameters: int
    noise: tuple[float, ...]  # the standard deviation added to each state at each step
    spread: tuple[float, ...]  # that of each state at the start

    @classmethod
    def of(cls, problem: Problem) -> Self:
        system, given = problem.system, problem.uncertainty
        if given is None:
            none = (0.0,) * len(system.states)
            return cls(system, 0, none, none)
        drawn = {p.name: p.nominal + p.sigma * signal(p.name) for p in given.parameters}
        equations = substitute(given.equations, drawn)
        system = replace(system, inputs=(*system.inputs, *drawn), equations=equations)
        # A rate's noise is a Wiener process, so its effect does not depend on the time step.
        noise = tuple(sigma * problem.dt ** (0.5 * system.continuous) for sigma in given.noise)
        return cls(system, len(drawn), noise, given.start)

    def disturbed(self, states: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """`states` (..., n) with one step's noise added, in place."""
        for index, sigma in enumerate(self.noise):
            if sigma:
                states[..., index] += sigma * random.standard_normal(states.shape[:-1])
        return states
