"""A system: named states and inputs, one equation a state, and hard limits."""

from dataclasses import dataclass
from functools import cached_property

from stlguide.expr.tree import TIME, Expr, Operand, signal, substitute
from stlguide.models.saturation import Saturation, find_saturation
from stlguide.stl.tree import Formula


@dataclass(frozen=True)
class System:
    """`equations` give dx/dt if `continuous`, else the state at the next step."""

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    equations: tuple[Expr, ...]
    continuous: bool = True
    limits: tuple[Formula, ...] = ()

    @property
    def signals(self) -> tuple[str, ...]:
        """The order of arguments in every tape: states, inputs, time."""
        return (*self.states, *self.inputs, TIME)

    @cached_property
    def saturation(self) -> Saturation:
        return find_saturation(self.inputs, self.limits)

    def step(self, dt: Operand) -> tuple[Expr, ...]:
        """The state after holding the inputs for `dt`: one classical Runge-Kutta step."""
        if not self.continuous:
            return self.equations
        now = [signal(name) for name in self.states]

        def rates(ahead: Operand, along: tuple[Expr, ...]) -> tuple[Expr, ...]:
            moved = {x.name: x + ahead * rate for x, rate in zip(now, along, strict=True)}
            return substitute(self.equations, {**moved, TIME: signal(TIME) + ahead})

        k1 = self.equations
        k2 = rates(dt / 2, k1)
        k3 = rates(dt / 2, k2)
        k4 = rates(dt, k3)
        return tuple(
            x + dt / 6 * (a + 2 * b + 2 * c + d)
            for x, a, b, c, d in zip(now, k1, k2, k3, k4, strict=True)
        )
