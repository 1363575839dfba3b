"""A monitor for control loops: one sample in, the verdict so far out."""

import math
from dataclasses import dataclass
from typing import Any

from stlguide.evaluate.tasks import (
    Task,
    by_name,
    inputs_of,
    outputs_from,
    problem_of,
    read_task,
    recorded,
)
from stlguide.expr.tree import TIME
from stlguide.runtime.entries import as_number, check_type, described
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.stl.following import Follower
from stlguide.stl.robustness import plain
from stlguide.stl.texts import code, text_signals
from stlguide.stl.vocabulary import Definitions


@dataclass(frozen=True)
class Status:
    """What `check` would say of the samples so far."""

    verdict: str
    robustness: float
    robustness_upper: float


class Monitor:
    """The verdict on a trace while it grows, one sample at a time.

    Samples carry their time, or are `dt` apart; a problem has its own `dt`.
    A step longer than `max_gap` is a hole; by default the pace of the samples decides.
    Memory stays bounded unless an unbounded future operator lies inside another unbounded one.
    """

    def __init__(
        self,
        task: Task,
        *,
        dt: float | None = None,
        definitions: Definitions | None = None,
        max_gap: float | None = None,
    ) -> None:
        problem, (formula, names, echoes) = problem_of(task), read_task(task, definitions)
        with located("dt"):
            if dt is not None and not as_number(dt) > 0:
                raise InputError(f"must be positive, not {dt:g}")
        if max_gap is not None:
            check_type("max_gap", max_gap, float)
            if not max_gap > 0:
                raise InputError(f"max_gap: must be positive, not {max_gap:g}")
        self._task, self._dt = task, problem.dt if problem and dt is None else dt
        self._problem = problem
        self._names = [name for name in names if name != TIME]
        self._texts = text_signals(formula)
        self._follower = Follower(formula, echoes, inputs_of(problem), max_gap)
        self._count, self._start, self._latest = 0, 0.0, -math.inf

    def update(self, sample: Any, t: float | None = None) -> Status:
        """Take values by name, or a problem's state vector. A refused sample changes nothing."""
        with located(f"sample {self._count}"):
            sample = by_name(self._task, sample)
            if not hasattr(sample, "keys"):
                raise InputError(f"expected values by name, not {described(sample)}")
            read = recorded(self._problem, self._names, sample)
            values = {name: _value(sample, name, name in self._texts) for name in read}
            values |= outputs_from(self._problem, self._names, values)
            if t is not None:
                check_type("t", t, float)
            time = self._time(sample) if t is None else as_number(t)
            if time < self._latest:
                raise InputError(f"time runs backwards: {time!r} follows {self._latest!r}")
        self._start = self._start if self._count else time
        self._count, self._latest, values[TIME] = self._count + 1, time, time - self._start
        bounds = self._follower.feed(values, time)
        lower, upper = bounds.tolist()
        verdict = "satisfied" if lower > 0 else "violated" if upper < 0 else "inconclusive"
        return Status(verdict, *plain(bounds).tolist())

    def _time(self, sample: Any) -> float:
        for name in (TIME, "time"):
            if name in sample:
                return as_number(sample[name])
        if self._dt is None:
            raise InputError("it has no time: pass t=, or give the monitor dt=")
        return self._count * self._dt


def _value(sample: Any, name: str, is_text: bool) -> float:
    if name not in sample:
        raise unknown("signal", name, map(str, sample.keys()))
    if is_text:
        if not isinstance(sample[name], str):
            raise InputError(f"{name!r} is compared with text, but is {described(sample[name])}")
        return code(sample[name])
    try:
        value = float(sample[name])
    except (TypeError, ValueError):
        raise InputError(f"{name!r} is {described(sample[name])}, not a number") from None
    if math.isnan(value):
        raise InputError(f"{name!r} is NaN")
    return value
