"""What makes a problem well formed. Each check is cached, since problems are copied often."""

import math
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from stlguide.expr.notation import CONSTANT_WORDS, NAME
from stlguide.expr.shapes import split_entry
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, names
from stlguide.models.system import System
from stlguide.problem.parts import Cost, Uncertainty, UserFunnel
from stlguide.problem.sensors import check_sensor
from stlguide.runtime.entries import check_type
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.stl.forward import forward
from stlguide.stl.horizon import horizon_needed
from stlguide.stl.printing import brief
from stlguide.stl.size import SizeCheck
from stlguide.stl.timeline import step_range
from stlguide.stl.tree import Flag, Formula, Temporal, is_timed, margins, subformulas

MOST_STEPS = 100_000
MOST_SUBSTEPS = 1_000_000  # of a simulator, in the whole horizon
MOST_SIGNALS = 1_000
MOST_VALUES = 5_000_000  # steps times signals
_SYSTEM_TYPES = {
    "states": tuple[str, ...],
    "inputs": tuple[str, ...],
    "equations": tuple[Expr, ...],
    "continuous": bool,
    "limits": tuple[Formula, ...],
    "integers": tuple[str, ...],
}


def check_names(states: Collection[str], inputs: Collection[str]) -> None:
    if len(states) + len(inputs) > MOST_SIGNALS:
        raise InputError(f"system: too large: over {MOST_SIGNALS:,} states and inputs")
    for place, kind, group in (
        ("system.start", "state", states),
        ("system.inputs", "input", inputs),
    ):
        if not group:
            raise InputError(f"{place}: a system needs at least one {kind}")
        for name in group:
            if not isinstance(name, str) or not NAME.fullmatch(split_entry(name)[0]):
                raise InputError(f"{place}: {name!r} is not a name: use letters, digits and _")
            if split_entry(name)[0] in (TIME, *CONSTANT_WORDS):
                raise InputError(f"{place}: the name {name!r} is reserved; choose another")
    stems = {split_entry(name)[0] for name in (*states, *inputs) if name.endswith("]")}
    name, uses = Counter([*states, *inputs, *stems]).most_common(1)[0]
    if uses > 1:
        raise InputError(f"system.inputs: the name {name!r} is used twice among states and inputs")


def check_grid(horizon: float, dt: float, system: System) -> None:
    for key, value in (("dt", dt), ("horizon", horizon)):
        if value <= 0:
            raise InputError(f"{key}: must be positive, not {value:g}")
    steps, most = horizon / dt, min(MOST_STEPS, MOST_VALUES // len(system.signals))
    if steps > most + 0.5:
        raise InputError(
            f"horizon: too large: {horizon:g} is {steps:,.9g} steps of dt = {dt:g}, "
            f"and the limit for this system is {most:,}"
        )
    if round(steps) < 1 or abs(steps - round(steps)) > 1e-9 * steps:
        raise InputError(
            f"horizon: {horizon:.12g} is not a whole number of steps of dt = {dt:.12g}; "
            f"the next that is would be {math.ceil(steps) * dt:.12g}"
        )
    if system.period and not math.isclose(dt, system.period):
        raise InputError(f"dt: the model's step is {system.period:.12g}, not {dt:.12g}")
    if system.simulator:
        _check_substeps(dt, round(steps), system.simulator.timestep)


def _check_substeps(dt: float, steps: int, timestep: float) -> None:
    count = dt / timestep
    if count * steps > MOST_SUBSTEPS:
        raise InputError(f"horizon: too large: over {MOST_SUBSTEPS:,} of the model's steps")
    if round(count) < 1 or abs(count - round(count)) > 1e-6 * count:
        raise InputError(
            f"dt: {dt:.12g} is not a whole number of the model's steps of {timestep:.12g}; "
            f"the next that is would be {math.ceil(count) * timestep:.12g}"
        )


def check_system(system: System) -> None:
    check_type("system", system, System, "a System, such as stlguide.unicycle()")
    for name, kind in _SYSTEM_TYPES.items():
        check_type(f"system.{name}", getattr(system, name), kind)
    _check_system(system)


@lru_cache(maxsize=64)
def _check_system(system: System) -> None:
    check_names(system.own_states, system.inputs)
    with located("system.integers"):
        for name in set(system.integers).difference(system.inputs):
            raise unknown("input", name, system.inputs)
    if not system.simulator and len(system.equations) != len(system.states):
        counts = f"{len(system.states)} states but {len(system.equations)} equations"
        raise InputError(f"system: {counts}")
    with located(f"system.{'rate' if system.continuous else 'next'}"):
        _check_reads(system, *system.equations)
    with located("system.limits"):
        for limit in system.limits:
            _check_predicate(limit, system, "a limit holds at every sample")
        system.saturation  # noqa: B018  (raises if the limits leave no input)


@lru_cache(maxsize=256)
def check_task(task: Formula, system: System, steps: int, dt: float) -> None:
    with located("task"):
        _check_reads(system, *margins(task))
        _check_measurable(task)
        task = forward(task, dt, steps, system.inputs)
        for node in subformulas(task):
            if isinstance(node, Temporal):
                first, last = step_range(node.window, dt)
                if first > last:
                    interval = str(node.window)
                    raise InputError(f"the interval {interval} holds no sample, with dt = {dt:g}")
        needed = horizon_needed(task, dt)
        if needed == math.inf:
            raise InputError(
                "no horizon is long enough to show that this task holds: it is false, or an "
                "unbounded G asks at the last sample for what comes later; give that G an interval"
            )
    if round(needed / dt) > steps:
        raise InputError(
            f"horizon: {steps * dt:.12g} is too short for the task, "
            f"which needs a horizon of at least {needed:.12g}"
        )


@lru_cache(maxsize=64)
def check_cost(cost: Cost, system: System) -> None:
    with located("cost"):
        _check_reads(system, cost.running, cost.final)
    with located("cost.arrival"):
        for place, _ in cost.arrival:
            _check_predicate(place, system, "one arrives at a predicate")


@lru_cache(maxsize=64)
def check_funnel(funnel: UserFunnel, task: Formula, system: System, steps: int, dt: float) -> None:
    with located(f"funnels.{brief(funnel.predicate)}"):
        _check_predicate(funnel.predicate, system, "a funnel bounds a predicate")
        if not set(margins(funnel.predicate)) <= set(margins(task)):
            raise InputError("the task does not use this predicate")
        sides = [side for side in (funnel.lower, funnel.upper) if side is not None]
        if others := [name for name in names(*sides) if name != TIME]:
            raise InputError(f"a funnel depends on t alone, not on {others[0]}")
        values = Tape([TIME], sides).stacked(np.arange(steps + 1) * dt)
        if (undefined := np.isnan(values).any(0)).any():
            raise InputError(f"the funnel has no value at t = {undefined.argmax() * dt:g}")
        if (closed := (np.diff(values, axis=0) <= 0).any(0)).any():
            raise InputError(f"upper is not above lower at t = {closed.argmax() * dt:g}")


def check_uncertainty(uncertainty: Uncertainty, system: System) -> None:
    equations = system.states if system.simulator else uncertainty.equations
    per_state = (uncertainty.noise, uncertainty.start, equations)
    if any(len(values) != len(system.states) for values in per_state):
        raise InputError("uncertainty: noise, start and equations need one entry for each state")
    for sensor in uncertainty.sensors:
        check_sensor(sensor, system)
    if not 0 < uncertainty.probability < 1:
        value = uncertainty.probability
        raise InputError(f"uncertainty.probability: must lie between 0 and 1, not {value:g}")


def _check_reads(system: System, *expressions: Expr) -> None:
    known = (*system.signals, *system.parameters, *system.outputs_in(*expressions))
    for name in names(*expressions):
        if name not in known:
            raise unknown("name", name, known)


def _check_predicate(formula: Formula, system: System, reason: str) -> None:
    SizeCheck().check(formula)
    if is_timed(formula):
        raise InputError(f"{brief(formula)} has a temporal operator, but {reason}")
    _check_reads(system, *margins(formula))
    _check_measurable(formula)


def _check_measurable(formula: Formula) -> None:
    for node in subformulas(formula):
        if isinstance(node, Flag):
            why = "is true or false with no margin, which gives a plan nothing to steer by"
            raise InputError(f"{brief(node)} {why}; compare numbers, as in on >= 1")
