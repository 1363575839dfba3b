"""A trained guide, its file, and whether it suits a problem."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from stlguide.control.network import Design
from stlguide.control.storage import Contents, encode, read
from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, names
from stlguide.guided.funnels.table import PredicateTable
from stlguide.guided.guides.law import Blueprint
from stlguide.guided.guides.step_model import StepModel, fits
from stlguide.models.system import System
from stlguide.runtime.atomic import write_atomically
from stlguide.runtime.entries import as_path
from stlguide.runtime.errors import InputError, located, unknown

_GRAPHS = ("equations", "margins")


@dataclass(frozen=True)
class Purpose:
    """What a guide was trained for."""

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    equations: tuple[Expr, ...]
    limits: str  # on the inputs, as `input_limits` words them
    continuous: bool
    dt: float
    labels: tuple[str, ...]  # of the predicates; none if it serves any scene
    margins: tuple[Expr, ...]
    cost: str

    def check(self, system: System, dt: float) -> None:
        """Raise an error that names the first difference, if `system` is another one."""

        def differ(what: str, trained: object, given: object) -> InputError:
            return InputError(
                f"the guide was trained for {what} {trained}; the problem has {given}"
            )

        forms = ["equations" if it.equations else "a simulator" for it in (self, system)]
        if forms[0] != forms[1]:
            raise differ("a system given by", *forms)
        system = system.without_outputs
        for what in ("states", "inputs"):
            if (trained := getattr(self, what)) != (given := getattr(system, what)):
                raise differ(f"the {what}", ", ".join(trained), ", ".join(given))
        if self.continuous != system.continuous:
            kinds = ["discrete time", "continuous time"]
            raise differ("a system in", kinds[self.continuous], kinds[system.continuous])
        if (system.simulator or not self.continuous) and self.dt != dt:
            raise differ("the time step", self.dt, dt)
        for state, old, new in zip(self.states, self.equations, system.equations, strict=False):
            if not same_function(old, new):
                raise differ(f"the equation of {state}", old, new)
        if self.limits != input_limits(system):
            raise differ("the input limits", self.limits, input_limits(system))

    def rows(self, table: PredicateTable) -> list[int]:
        """The place of each of a task's predicates among the trained ones."""
        rows = []
        for label, margin in zip(table.labels, table.margins, strict=True):
            row = next(
                (i for i, old in enumerate(self.margins) if same_function(old, margin)), None
            )
            if row is not None:
                rows.append(row)
            elif label in self.labels:
                old = self.margins[self.labels.index(label)]
                raise InputError(
                    f"the guide was trained for {label} with the margin {old}; the problem has "
                    f"{margin}. A guide trained with the recipe any-scene survives such a change"
                )
            else:
                known = ", ".join(self.labels)
                raise InputError(f"the guide was trained for the predicates {known}, not {label}")
        return rows


@dataclass(frozen=True, eq=False)
class Guide:
    """What `stlguide.train` has learnt of a system, to follow any funnels at a low cost."""

    purpose: Purpose
    blueprint: Blueprint | None  # None for a simulator, whose guide learns a model of its steps
    weights: Mapping[str, np.ndarray]
    record: Mapping[str, Any] = field(default_factory=dict)  # how it was trained, and its score

    def step_model(self, system: System) -> StepModel | None:
        """Its model of the simulator of `system`, if it has one. That simulates a few steps."""
        if self.blueprint:
            return None
        system = system.without_outputs
        if not fits(self.weights, len(system.states), len(system.inputs)):
            raise InputError("the guide's weights do not fit its network: train it again")
        model = StepModel(self.weights)
        model.check(system.dynamics(self.purpose.dt), system.states)
        return model

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file that `stlguide.load_guide` reads."""
        as_path("path", path)
        purpose = dict(vars(self.purpose))
        graphs = {name: purpose.pop(name) for name in _GRAPHS}
        network = self.blueprint and asdict(self.blueprint)
        settings = {"purpose": purpose, "network": network, "record": self.record}
        write_atomically(path, encode(Contents(self.weights, graphs, settings), kind="guide"))


def load_guide(path: str | PathLike[str]) -> Guide:
    """The guide that `guide.save` or `stlguide train` wrote."""
    as_path("path", path)
    with located(str(path)):
        try:
            contents = read(Path(path), kind="guide")
            settings = contents.settings
            fields = settings["purpose"] | {name: contents.graphs[name] for name in _GRAPHS}
            fields |= {name: tuple(value) for name, value in fields.items() if type(value) is list}
            purpose = Purpose(**fields)
            blueprint = Blueprint(**settings["network"]) if purpose.equations else None
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"the guide's description is malformed ({error!r})") from None
        if blueprint and blueprint.design not in get_args(Design):
            raise unknown("kind of network", blueprint.design, get_args(Design))
        return Guide(purpose, blueprint, contents.arrays, settings["record"])


def input_limits(system: System) -> str:
    """The bounds and balls on the inputs, in the same words however they were written."""
    saturation = system.saturation
    sides = zip(system.inputs, saturation.low, saturation.high, strict=True)
    bounds = [f"{low:.9g} <= {name} <= {high:.9g}" for name, low, high in sides]
    balls = [", ".join(system.inputs[index] for index in ball.indices) for ball in saturation.balls]
    return ", ".join(bounds + sorted(f"({names}) in a ball" for names in balls))


def same_function(first: Expr, second: Expr) -> bool:
    """Whether two expressions agree at many points of many sizes, however they are spelled."""
    if first is second:
        return True
    signals = names(first, second)
    points = np.random.default_rng(0).standard_normal((len(signals), 256))
    values = Tape(signals, [first, second]).stacked(*points * np.logspace(-2, 4, 256))
    return bool(np.allclose(values[0], values[1], rtol=1e-9, atol=1e-9, equal_nan=True))
