"""A system: named states and inputs, one equation a state or a simulator, and hard limits."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stlguide.expr.calculus import gradients
from stlguide.expr.operators import ZERO
from stlguide.expr.tables import is_stepped
from stlguide.expr.tape import lower
from stlguide.expr.tree import TIME, Expr, Operand, apply, names, nodes, number, signal, substitute
from stlguide.models.corrected import Corrected, Correction
from stlguide.models.dynamics import Dynamics
from stlguide.models.equations import Map, flow, radicands
from stlguide.models.memory import Memory, Remembering, Row
from stlguide.models.saturation import Saturation, find_saturation
from stlguide.models.simulator import Observed, Simulator
from stlguide.runtime.errors import InputError
from stlguide.stl.predicates import substituted
from stlguide.stl.tree import Formula

_STABLE = 2.0  # time constants in a Runge-Kutta step; beyond 2.78 a lag would grow


@dataclass(frozen=True)
class System:
    """Named states and inputs, with their equations and limits.

    `equations` give dx/dt if `continuous`, else the state at the next step. With a `simulator`
    there are none, and formulas may read its outputs as well. The inputs named in `integers` take
    whole numbers only.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    equations: tuple[Expr, ...]
    continuous: bool = True
    limits: tuple[Formula, ...] = ()
    correction: Correction | None = None  # what trials on a plant have taught
    simulator: Simulator | None = None
    outputs: tuple[str, ...] = ()  # the last states, where those are the simulator's outputs
    integers: tuple[str, ...] = ()
    memory: Memory | None = None  # the states before those, where they hold the past
    parameters: tuple[str, ...] = ()  # more signals, whose values an MPC is given at each step
    period: float | None = None  # of a discrete system that is right for one `dt` alone
    definitions: Mapping[str, Any] = field(default_factory=dict, compare=False)  # as its outputs

    @property
    def own_states(self) -> tuple[str, ...]:
        """Those that users see."""
        hidden = len(self.outputs) + (len(self.memory.names) if self.memory else 0)
        return self.states[: len(self.states) - hidden]

    @property
    def signals(self) -> tuple[str, ...]:
        """The order of arguments in every tape: states, inputs, time."""
        return (*self.states, *self.inputs, TIME)

    @property
    def readable(self) -> tuple[str, ...]:
        """The signals that a text may name, besides time."""
        return (*self.states, *self.inputs, *(self.simulator.coordinates if self.simulator else ()))

    @cached_property
    def saturation(self) -> Saturation:
        return find_saturation(self.inputs, self.limits, self.integers)

    @cached_property
    def reads(self) -> list[list[str]]:
        """For each state, the signals that its equation reads."""
        updates = dict(row[:2] for row in self.memory.rows) if self.memory else {}
        pairs = zip(self.states, self.equations, strict=False)
        return [names(updates.get(state, equation)) for state, equation in pairs]

    @property
    def reads_time(self) -> bool:
        return any(TIME in read for read in self.reads)

    @property
    def has_kinks(self) -> bool:
        """Whether it jumps or lies flat somewhere, so that its derivatives may mislead."""
        kinks = ("floor", "where", "min", "max")
        return any(node.op in kinks or is_stepped(node) for node in nodes(self.equations))

    @cached_property
    def domain(self) -> tuple[Expr, ...]:
        """What must not be negative for the equations to have a value, as far as a plan decides."""
        return tuple(each for each in radicands(self.equations) if set(names(each)) - {TIME})

    @cached_property
    def input_slopes(self) -> list[dict[int, Expr]]:
        """For each equation, its derivatives by the inputs that it reads."""
        return gradients(self.equations, self.inputs)

    @cached_property
    def decays(self) -> list[Expr]:
        """For each state of a continuous system, one over the time constant of its own lag."""
        # A root's slope is huge only for an instant, as it leaves zero.
        roots = {node for node in nodes(lower(self.equations)) if node.op == "sqrt"}
        slopes = gradients(self.equations, self.states, frozen=roots)
        return list(lower([apply("max", -row.get(i, ZERO), 0) for i, row in enumerate(slopes)]))

    def dynamics(
        self, dt: float, *, repeats: int = 1, rough: bool = False, start: tuple[float, ...] = ()
    ) -> Dynamics:
        """A step of `dt`, which for a discrete system is `repeats` of its own.

        A `rough` one is integrated well enough to compare plans, and not to verify one. Given
        a `start`, a simulator leaves out what plans from there keep clear of.
        """
        if self.simulator and self.outputs:
            model = self.without_outputs.dynamics(dt, repeats=repeats, rough=rough, start=start)
            return Observed(model, self.simulator.outputs(self.outputs))
        if self.memory and self.continuous:
            model = _remembering(replace(self, limits=(), correction=None), dt, rough, start)
        elif self.simulator and start:
            model = self.simulator.for_plans(dt, start, rough)
        elif self.simulator:
            model = self.simulator.dynamics(dt)
        else:
            choice = (1, rough) if self.continuous else (repeats, False)
            model = _dynamics(self.signals, self.equations, self.continuous, dt, *choice)
        return Corrected(model, self.correction) if self.correction else model

    @property
    def quaternions(self) -> tuple[int, ...]:
        """The first of the four states of each."""
        return self.simulator.quaternions if self.simulator else ()

    def outputs_in(self, *expressions: Expr) -> tuple[str, ...]:
        """The simulator's outputs that they read, other than those which are states already."""
        if not self.simulator:
            return ()
        others = set(names(*expressions)).difference(self.signals)
        return tuple(sorted(filter(self.simulator.has_output, others)))

    @property
    def without_outputs(self) -> "System":
        if not self.outputs:
            return self
        return replace(self, states=self.states[: -len(self.outputs)], outputs=())

    def check_equations(self, user: str) -> None:
        if self.simulator:
            raise InputError(f"{user} needs a system's equations, and a simulator has none")

    def part(self, names: Container[str], limits: tuple[Formula, ...]) -> "System":
        """The states and inputs among `names`, which must not depend on the others."""
        pairs = [pair for pair in zip(self.states, self.equations, strict=True) if pair[0] in names]
        states, equations = zip(*pairs, strict=True)
        inputs = tuple(name for name in self.inputs if name in names)
        integers = tuple(name for name in self.integers if name in names)
        memory = self.memory and Memory.of([row for row in self.memory.rows if row[0] in names])
        own = System(states, inputs, equations, self.continuous, limits)
        return replace(own, integers=integers, memory=memory)

    def remembering(self, rows: Sequence[Row]) -> "System":
        """With more states in its memory."""
        added = () if self.simulator else (ZERO if self.continuous else row[1] for row in rows)
        return replace(
            self,
            states=(*self.states, *(row[0] for row in rows)),
            equations=(*self.equations, *added),
            memory=Memory.of([*(self.memory.rows if self.memory else ()), *rows]),
        )

    def started(self, own: ArrayLike) -> np.ndarray:
        """All states at time 0, from the system's own (..., n)."""
        own = np.asarray(own, float)
        return self.memory.started(self.states, own) if self.memory else own

    def later(self, time: float) -> "System":
        """The same system on a clock that reads zero at `time`."""
        moved = self._with({TIME: signal(TIME) + time})
        return replace(moved, correction=self.correction and self.correction.later(time))

    def given(self, values: Sequence[float]) -> "System":
        """With these numbers in place of its parameters."""
        numbers = dict(zip(self.parameters, map(number, values), strict=True))
        return replace(self._with(numbers), parameters=())

    def _with(self, values: Mapping[str, Expr]) -> "System":
        return replace(
            self,
            equations=substitute(self.equations, values),
            limits=tuple(substituted(limit, values) for limit in self.limits),
            memory=self.memory and self.memory.substituted(values),
        )

    def predicted(self, dt: Operand) -> tuple[Expr, ...]:
        """The state after `dt` as expressions, for guides and devices: one Runge-Kutta step.

        It is an estimate, which no verdict rests on. Of a discrete system it is the next state.
        """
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

    def predicted_stably(self, dt: Operand) -> tuple[Expr, ...]:
        """`predicted`, but a lag too fast for it first settles by a Newton step, and is slowed."""
        slowed, settled = list(self.equations), {}
        for i, (name, decay) in enumerate(zip(self.states, self.decays, strict=True)):
            if self.continuous and (decay.args or decay.value):
                excess = apply("max", 1, dt * decay / _STABLE)
                slowed[i] /= excess
                settled[name] = signal(name) + (1 - 1 / excess) * slowed[i] * dt / _STABLE
        return substitute(replace(self, equations=tuple(slowed)).predicted(dt), settled)


@lru_cache(maxsize=64)
def _remembering(system: System, dt: float, rough: bool, start: tuple[float, ...]) -> Dynamics:
    """To the system's own states, what they read of the memory is more inputs."""
    assert system.memory
    states, equations = system.own_states, system.equations[: len(system.own_states)]
    read = set(names(*equations))
    inputs = (*system.inputs, *(name for name in system.memory.names if name in read))
    own = replace(system, states=states, inputs=inputs, equations=equations, memory=None)
    columns = [system.signals.index(name) for name in own.signals[:-1]]
    shift = Map(system.signals, system.memory.updates, dt, 1)
    return Remembering(own.dynamics(dt, rough=rough, start=start), columns, shift)


@lru_cache(maxsize=64)
def _dynamics(
    signals: tuple[str, ...],
    equations: tuple[Expr, ...],
    continuous: bool,
    dt: float,
    repeats: int,
    rough: bool,
) -> Dynamics:
    return (
        flow(signals, equations, dt, rough) if continuous else Map(signals, equations, dt, repeats)
    )
