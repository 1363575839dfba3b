"""Differentiable robustness, for use in a loss."""

from typing import Any

import numpy as np

from stlguide.evaluate.tasks import Task, as_numbers, by_name, inputs_of, problem_of, read_task
from stlguide.expr.tree import TIME
from stlguide.runtime.entries import as_number, as_table, check_type
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.stl.folds import Array, namespace
from stlguide.stl.recall import recalled
from stlguide.stl.smooth import SmoothRobustness
from stlguide.stl.texts import text_signals
from stlguide.stl.timeline import Timeline
from stlguide.stl.vocabulary import Definitions


def smooth_robustness(
    task: Task,
    signals: Any,
    *,
    dt: float | None = None,
    time: Any = None,
    sharpness: float = 10.0,
    definitions: Definitions | None = None,
) -> Array:
    """A smooth stand-in for the robustness of `task`, under `jax.grad`, `vmap` and `jit` too.

    `signals` are NumPy or JAX arrays by name, with time on the last axis; a single number is a
    signal that stays constant. For a `Problem` they may be an array (..., samples, states).
    Give `dt`, or concrete stamps as `time`; a problem has its own.

    Each minimum or maximum of n values is off by at most log(n) / `sharpness`, and `math.inf`
    gives the exact value. The sign is no verdict: use `check` for that.
    """
    problem = problem_of(task)
    check_type("sharpness", sharpness, float)
    with located("signals"):
        signals = as_table(by_name(task, signals))
        for name in signals:
            check_type("each name", name, str)
        signals = {name: as_numbers(name, values) for name, values in signals.items()}
    formula, names, echoes = read_task(task, definitions, tuple(signals))
    xp = namespace(*signals.values())
    if missing := [name for name in names if name not in (*signals, TIME)]:
        raise unknown("signal", missing[0], signals)
    if texts := text_signals(formula):
        raise InputError(f"{min(texts)!r} is compared with text, which has no smooth robustness")
    arrays = {name: xp.asarray(values) * 1.0 for name, values in signals.items()}
    try:
        shape = np.broadcast_shapes(*(values.shape for values in arrays.values()))
    except ValueError:
        shape = ()
    if not shape or not shape[-1]:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in arrays.items())
        raise InputError(f"the signals need samples on a common last axis, but are {shapes}")
    if isinstance(sharpness, int | float) and not sharpness > 0:
        raise InputError(f"sharpness must be positive, not {sharpness}")
    if dt is None and problem:
        dt = problem.dt
    arrays = {name: xp.broadcast_to(v, (*v.shape[:-1], shape[-1])) for name, v in arrays.items()}
    timeline = _timeline(time, dt, shape[-1])
    arrays |= recalled(echoes, arrays, timeline, inputs_of(problem))
    return SmoothRobustness(arrays, timeline, sharpness).lower(formula)


def _timeline(time: Any, dt: float | None, size: int) -> Timeline:
    if time is None and dt is None:
        raise InputError("give dt= or time=, since intervals are times; dt=1 counts samples")
    with located("dt" if time is None else "time"):
        stamps = np.arange(size) * as_number(dt) if time is None else np.asarray(time)
    if stamps.shape != (size,) or stamps.dtype.kind in "OSU" or not (np.diff(stamps) > 0).all():
        raise InputError(f"time must be {size} increasing stamps, one for each sample")
    return Timeline(stamps)
