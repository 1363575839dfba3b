"""A task as the functions that judge traces take it: text, a formula, or a problem."""

from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from stlguide.errors import InputError, located
from stlguide.expressions.tree import names
from stlguide.stl.folds import namespace
from stlguide.stl.tree import Formula, margins
from stlguide.vocabulary import Definitions, as_formula, scope_of

if TYPE_CHECKING:
    from stlguide.problem import Problem

Task: TypeAlias = "str | Formula | Problem"


def problem_of(task: Task) -> "Problem | None":
    # Told by its shape, so that checking a formula does not wait for the problem's modules.
    return None if isinstance(task, str | Formula) or not hasattr(task, "system") else task


def read_task(
    task: Task, definitions: Definitions | None = None, signals: Collection[str] | None = None
) -> Formula:
    """The formula. If the `signals` are known, a name that is none of them is an error."""
    if problem := problem_of(task):
        return problem.task
    scope = scope_of(signals or (), definitions or {}, strict=signals is not None, shadow=True)
    with located("task"):
        return as_formula(task, scope)


@lru_cache(maxsize=64)
def signals_read(formula: Formula) -> tuple[str, ...]:
    return tuple(names(*margins(formula)))


def by_name(task: Task, signals: Any) -> Any:
    """The signals by name. A problem's may be one array with the states on its last axis."""
    problem = problem_of(task)
    if not problem or any(hasattr(signals, kind) for kind in ("keys", "columns", "__fspath__")):
        return signals
    if isinstance(signals, str) or getattr(getattr(signals, "dtype", None), "names", None):
        return signals
    states, array = problem.system.states, namespace(signals).asarray(signals)
    if array.shape[-1:] != (len(states),):
        expected = f"the states ({', '.join(states)}) on the last axis"
        raise InputError(f"expected {expected}, but the shape is {array.shape}")
    return {state: array[..., place] for place, state in enumerate(states)}
