"""A problem: a system, where it starts, its task and its cost."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from stlguide.expr.shapes import by_entry
from stlguide.expr.tree import Expr
from stlguide.models.dynamics import Dynamics
from stlguide.models.system import System
from stlguide.models.written import from_state_space, is_linear_model
from stlguide.problem import validation
from stlguide.problem.feedback import Feedback, read_feedback
from stlguide.problem.lags import augmented_fields
from stlguide.problem.parts import (
    Cost,
    Parameter,
    Uncertainty,
    UserFunnel,
    read_cost,
    read_funnels,
    read_uncertainty,
)
from stlguide.problem.sensors import Sensor
from stlguide.runtime.entries import as_number, as_table, described
from stlguide.runtime.errors import InputError, located
from stlguide.stl.tree import Formula, margins
from stlguide.stl.vocabulary import Definitions, as_definitions, as_formula, scope_of

__all__ = ["Cost", "Parameter", "Problem", "Uncertainty", "UserFunnel"]


@dataclass(frozen=True, init=False)
class Problem:
    """A system, its start and a task. With no `cost`, robustness is maximised.

    Every part may be given as in a problem file: `task`, `cost` and `definitions` as text, and
    `start`, `cost`, `funnels`, `uncertainty` and `feedback` as dictionaries.
    A mistake raises `InputError`.
    """

    system: System
    start: tuple[float, ...]
    task: Formula
    horizon: float
    dt: float
    min_robustness: float = 0.0
    cost: Cost | None = None
    # Whether what a continuous system must always keep has to hold between samples too.
    between_samples: bool = True
    definitions: Mapping[str, Any] = field(default_factory=dict, compare=False)
    funnels: tuple[UserFunnel, ...] = ()
    uncertainty: Uncertainty | None = None
    feedback: Feedback = Feedback()  # noqa: RUF009 (frozen)
    # The parts as they were written, by their keys in a file. Only `restating.py` reads them.
    texts: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __init__(
        self,
        system: System,
        start: Mapping[str, Any] | Sequence[float] | np.ndarray,
        task: Formula | str,
        horizon: float,
        dt: float,
        min_robustness: float = 0.0,
        cost: Cost | Expr | str | Mapping[str, Any] | None = None,
        between_samples: bool = True,
        definitions: Definitions | None = None,
        funnels: Sequence[UserFunnel] | Mapping[str, Mapping[str, Any]] = (),
        uncertainty: Uncertainty | Mapping[str, Any] | None = None,
        texts: Mapping[str, Any] | None = None,
        feedback: Feedback | Mapping[str, Any] | None = None,
    ) -> None:
        system = from_state_space(system) if is_linear_model(system) else system
        validation.check_system(system)
        scope = scope_of(system.readable, {**system.definitions, **as_definitions(definitions)})
        fields = vars(self)  # frozen, so attributes cannot be assigned
        defined = {f"define.{name}": value for name, value in as_definitions(definitions).items()}
        given = [*defined.items(), ("task", task), ("cost", cost)]
        written = {key: part for key, part in given if isinstance(part, str | list | tuple | dict)}
        fields["texts"] = {**(texts or {}), **written}
        numbers = {"horizon": horizon, "dt": dt, "min_robustness": min_robustness}
        for key, value in numbers.items():
            with located(key):
                fields[key] = as_number(value)
        with located("task"):
            task = as_formula(task, scope)
        if not isinstance(between_samples, bool):
            raise InputError(f"between_samples: is true or false, not {described(between_samples)}")
        if uncertainty is not None and not isinstance(uncertainty, Uncertainty):
            uncertainty = read_uncertainty(uncertainty, system.states, system.equations, scope)
        fields.update(
            system=system,
            start=_normalised(_read_start(start, system), system),
            task=task,
            cost=None if cost is None else read_cost(cost, scope),
            between_samples=between_samples,
            definitions=scope.definitions,
            funnels=read_funnels(funnels, scope),
            uncertainty=uncertainty,
            feedback=read_feedback(feedback, system),
        )
        validation.check_grid(self.horizon, self.dt, system)
        validation.check_task(task, system, self.steps, self.dt)
        if self.cost:
            validation.check_cost(self.cost, system)
        for funnel in self.funnels:
            validation.check_funnel(funnel, task, system, self.steps, self.dt)
        if self.uncertainty:
            validation.check_uncertainty(self.uncertainty, system)
        self.augmented  # noqa: B018  (raises if a delay does not suit the grid)

    @property
    def steps(self) -> int:
        return round(self.horizon / self.dt)

    @property
    def times(self) -> np.ndarray:
        return np.arange(self.steps + 1) * self.dt

    @property
    def dynamics(self) -> Dynamics:
        return self.system.dynamics(self.dt)

    @property
    def sensors(self) -> tuple[Sensor, ...]:
        return self.uncertainty.sensors if self.uncertainty else ()

    @property
    def augmented(self) -> "Problem":
        """The same problem with no `prev` or `delay`: what they read is kept in more states."""
        return self._augmented or self

    @cached_property
    def _augmented(self) -> "Problem | None":
        parts = self.system, self.task, self.cost, self.funnels, self.uncertainty
        if not (changes := augmented_fields(*parts, self.dt, self.steps)):
            return None
        return dataclasses.replace(self, start=changes["system"].started(self.start), **changes)

    def remembered(self, states: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The states of `augmented` along runs of this problem, (..., k + 1, n) and (..., k, m)."""
        system, n = self.augmented.system, len(self.start)
        if len(system.states) == n or not system.memory:
            return states
        return system.memory.along(system.signals, states, inputs, self.dt)

    @cached_property
    def with_outputs(self) -> "Problem":
        """The same problem, with the outputs that it reads as more states."""
        system, cost, chance = self.system, self.cost or Cost(), self.uncertainty
        if not system.simulator:
            return self
        read = margins(self.task, *system.limits, *(place for place, _ in cost.arrival))
        if not (added := system.outputs_in(*read, cost.running, cost.final)):
            return self
        start = np.r_[self.start, system.simulator.outputs(added)(np.array(self.start))]
        states, outputs, none = system.states + added, system.outputs + added, (0.0,) * len(added)
        return dataclasses.replace(
            self,
            system=dataclasses.replace(system, states=states, outputs=outputs),
            start=start,
            uncertainty=chance
            and dataclasses.replace(chance, noise=chance.noise + none, start=chance.start + none),
        )

    def observed(self, states: np.ndarray) -> np.ndarray:
        """The states of `with_outputs`, from this problem's (..., n)."""
        simulator, added = self.system.simulator, self.with_outputs.system.states[len(self.start) :]
        if not (simulator and added):
            return states
        return np.concatenate([states, simulator.outputs(added)(states)], -1)

    def replace(self, **changes: Any) -> "Problem":
        """A copy with some fields changed. `start` may name only the states that move.

        Text is read with this problem's definitions, and `definitions` adds to them.
        """
        as_table(changes, vars(self), kind="field")
        if isinstance(changes.get("start"), Mapping) and "system" not in changes:
            current = dict(zip(self.system.states, self.start, strict=True))
            changes["start"] = {**current, **changes["start"]}
        if added := as_definitions(changes.get("definitions")):
            if clashes := [name for name in added if name in self.definitions]:
                raise InputError(
                    f"{clashes[0]!r} is already built into the problem; to change it, "
                    f"use stlguide.load(path, overrides={{'define.{clashes[0]}': ...}})"
                )
            changes["definitions"] = {**self.definitions, **added}
        return dataclasses.replace(self, **changes)


def check_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"problem: expected a Problem, not {type(problem).__name__}; see stlguide.load"
        )


def _normalised(start: tuple[float, ...], system: System) -> tuple[float, ...]:
    """With each quaternion of unit length, as MuJoCo takes it."""
    values = np.array(start)
    for part in (slice(first, first + 4) for first in system.quaternions):
        if not (length := np.linalg.norm(values[part])):
            first, *_, last = system.states[part]
            raise InputError(f"system.start: {first} to {last} are a quaternion, so not all 0")
        if abs(length - 1) > 1e-12:
            values[part] /= length
    return tuple(values.tolist())


def _read_start(start: Any, system: System) -> tuple[float, ...]:
    states, own = system.states, system.simulator.start if system.simulator else ()
    with located("system.start"):
        if isinstance(start, Mapping):
            given = dict(zip(states, own, strict=False)) | by_entry(start, states, "state")
            start = as_table(given, required=states, kind="state")
            start = [start[state] for state in states]
        if (
            not hasattr(start, "__len__")
            or not getattr(start, "ndim", 1)
            or len(start) != len(states)
        ):
            raise InputError(f"expected one value for each of {', '.join(states)}")
    values = []
    for state, value in zip(states, start, strict=True):
        with located(f"system.start.{state}"):
            values.append(as_number(value))
    return tuple(values)
