"""A task as the functions that judge traces take it: text, a formula, or a problem."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from stlguide.expr.shapes import arrays_among, entry_names
from stlguide.expr.tree import names
from stlguide.runtime.entries import check_type, described
from stlguide.runtime.errors import InputError, located
from stlguide.stl.folds import Array, namespace
from stlguide.stl.recall import Echo, with_echoes
from stlguide.stl.texts import with_texts
from stlguide.stl.tree import Formula, margins
from stlguide.stl.vocabulary import Definitions, as_definitions, as_formula, scope_of

if TYPE_CHECKING:
    from stlguide.problem.problem import Problem

Task: TypeAlias = "str | Formula | Problem"
Read = tuple[Formula, tuple[str, ...], tuple[Echo, ...]]


def problem_of(task: Task) -> "Problem | None":
    if isinstance(task, (str, Formula)):  # a union would be built anew at every call
        return None
    from stlguide.problem.problem import Problem  # late, so that checking a formula does not wait

    check_type("task", task, Problem, "text, a formula or a Problem")
    return task


def read_task(task: Task, definitions: Definitions | None = None, signals: Any = None) -> Read:
    """The formula, the signals it reads and their echoes.

    If `signals` are given, text may name no others. The result is cached,
    so `signals` is a hashable collection of names.
    """
    problem, definitions = problem_of(task), as_definitions(definitions)
    if isinstance(task, str) and not definitions:
        return _read_text(task, signals)
    if isinstance(formula := problem.task if problem else task, Formula):
        return _read_formula(Same(formula))
    return _read(task, definitions, signals)


def read_with_texts(
    task: Task, definitions: Definitions | None, signals: Any, texts: frozenset[str]
) -> Read:
    """`read_task`, given that the signals `texts` turned out to hold words."""
    problem = problem_of(task)
    return _read(problem.task if problem else task, as_definitions(definitions), signals, texts)


def _read(
    task: Any,
    definitions: Definitions,
    signals: Collection[str] | None,
    texts: frozenset[str] = frozenset(),
) -> Read:
    how = {"strict": signals is not None, "shadow": True, "logged": True}
    try:
        scope = scope_of(signals or (), definitions, **how)
    except InputError:  # a definition that this task does not use may name what this log lacks
        scope = scope_of(signals or (), definitions, **how, only_for=task)
    with located("task"):
        formula = with_texts(as_formula(task, scope), texts)
    present, echoes = with_echoes(formula)
    return present, tuple(names(*margins(formula))), echoes


class Same:
    """A cache key by identity. A formula's own hash takes as long as checking a short trace."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


@lru_cache(maxsize=64)
def _read_formula(key: Same) -> Read:
    return _read(key.value, {}, None)


@lru_cache(maxsize=64)
def _read_text(text: str, signals: Collection[str] | None) -> Read:
    return _read(text, {}, signals)


def inputs_of(problem: "Problem | None") -> tuple[str, ...]:
    """The signals that are 0 before the start. Without a problem, none is known to be an input."""
    return problem.system.inputs if problem else ()


def by_name(task: Task, signals: Any) -> Any:
    """The signals by name. A problem's may be one array with the states on its last axis."""
    problem = problem_of(task)
    if problem and isinstance(signals, Mapping):
        return _with_entries(signals, problem.system.readable)
    if not problem or any(hasattr(signals, kind) for kind in ("keys", "columns", "__fspath__")):
        return signals
    if isinstance(signals, str) or getattr(getattr(signals, "dtype", None), "names", None):
        return signals
    states, array = problem.system.states, as_numbers("the states", signals)
    if array.shape[-1:] != (len(states),):
        expected = f"the states ({', '.join(states)}) on the last axis"
        raise InputError(f"expected {expected}, but the shape is {array.shape}")
    return {state: array[..., place] for place, state in enumerate(states)}


def _with_entries(signals: Mapping[str, Any], names: Sequence[str]) -> Mapping[str, Any]:
    """An array of signals may be given whole, with its own axes before any others."""
    for name, shape in arrays_among(names).items():
        if name in signals:
            values = as_numbers(name, signals[name])
            if values.shape[: len(shape)] != shape:
                raise InputError(
                    f"the shape of {name} must begin with {shape}, but is {values.shape}"
                )
            rows = values.reshape(-1, *values.shape[len(shape) :])
            signals = {key: value for key, value in signals.items() if key != name}
            signals.update(zip(entry_names(name, shape), rows, strict=True))
    return signals


def recorded(problem: "Problem | None", names: Sequence[str], known: Any) -> tuple[str, ...]:
    """What to read of a trace: `names`, with a robot's pose for outputs that are not `known`."""
    simulator = problem.system.simulator if problem else None
    if not simulator:
        return tuple(names)
    kept = [name for name in names if name in known or not simulator.has_output(name)]
    return tuple(dict.fromkeys([*kept, *simulator.pose * (len(kept) < len(names))]))


def outputs_from(problem: "Problem | None", names: Sequence[str], signals: Any) -> dict[str, Any]:
    """The rest of `names`, from the `signals` that `recorded` asked for."""
    simulator = problem.system.simulator if problem else None
    if not (simulator and (lacking := [name for name in names if name not in signals])):
        return {}
    poses = np.stack(np.broadcast_arrays(*map(signals.get, simulator.pose)), -1)
    return dict(zip(lacking, np.moveaxis(simulator.outputs(lacking)(poses), -1, 0), strict=True))


def as_numbers(name: str, values: Any) -> Array:
    """An array of NumPy's, or of JAX's if it is one."""
    with suppress(ValueError):  # rows of different lengths
        array = namespace(values).asarray(values)
        if array.dtype.kind not in "OSUcmM":
            return array
        if array.dtype.kind == "O" and all(isinstance(value, Real) for value in array.flat):
            return array.astype(float)
    raise InputError(f"{name} must be an array of numbers, not {described(values)}")
