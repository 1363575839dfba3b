"""A problem's one-step map with its uncertainty."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, signal, substitute
from stlguide.problem.problem import Problem


@dataclass(frozen=True)
class RandomDynamics:
    """`step` reads the system's signals, then a standard normal draw for each of `parameters`."""

    signals: tuple[str, ...]
    parameters: tuple[str, ...]
    step: tuple[Expr, ...]
    noise: tuple[float, ...]  # the standard deviation added to each state at each step
    spread: tuple[float, ...]  # that of each state at the start

    @classmethod
    def of(cls, problem: Problem) -> Self:
        system, given = problem.system, problem.uncertainty
        if given is None:
            none = (0.0,) * len(system.states)
            return cls(system.signals, (), system.step(problem.dt), none, none)
        drawn = {p.name: p.nominal + p.sigma * signal(p.name) for p in given.parameters}
        step = replace(system, equations=substitute(given.equations, drawn)).step(problem.dt)
        # A rate's noise is a Wiener process, so its effect does not depend on the time step.
        noise = tuple(sigma * problem.dt ** (0.5 * system.continuous) for sigma in given.noise)
        return cls(system.signals, tuple(drawn), step, noise, given.start)

    @cached_property
    def tape(self) -> Tape:
        return Tape((*self.signals, *self.parameters), self.step)
