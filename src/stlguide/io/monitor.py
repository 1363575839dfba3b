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
    read_with_texts,
    recorded,
)
from stlguide.expr.tree import TIME
from stlguide.io.logs.clocks import LiveClock
from stlguide.io.logs.columns import CLOCKS
from stlguide.io.logs.log import clocking
from stlguide.io.logs.timing import timing_of
from stlguide.runtime.entries import as_number, check_type, described
from stlguide.runtime.errors import InputError, unknown
from stlguide.stl.following import Follower
from stlguide.stl.robustness import TINY
from stlguide.stl.texts import are_words, code, equates_signals, text_signals
from stlguide.stl.vocabulary import Definitions


@dataclass(frozen=True)
class Status:
    """What `check` would say of the samples so far."""

    verdict: str
    robustness: float
    robustness_upper: float


class Monitor:
    """The verdict on a trace while it grows, one sample at a time.

    Samples carry their time, which `time_scale` multiplies, or are `dt` apart; a problem has its
    own `dt`. A step longer than `max_gap` is a hole; by default the pace of the samples decides.
    Memory stays bounded unless an unbounded future operator lies inside another unbounded one.
    """

    def __init__(
        self,
        task: Task,
        *,
        dt: float | None = None,
        definitions: Definitions | None = None,
        max_gap: float | None = None,
        time_scale: float | None = None,
    ) -> None:
        problem, (formula, names, echoes) = problem_of(task), read_task(task, definitions)
        self._task, self._definitions, self._problem = task, definitions, problem
        self._clocking = clocking(problem.dt if problem and dt is None else dt, time_scale, max_gap)
        self._names = [name for name in names if name != TIME]
        self._formula, self._texts = formula, text_signals(formula)
        self._follower = Follower(formula, echoes, inputs_of(problem), max_gap)
        self._clock = LiveClock(self._clocking, timing_of(formula, names, echoes))
        self._count, self._start = 0, 0.0

    def update(self, sample: Any, t: float | None = None) -> Status:
        """Take values by name, or a problem's state vector. A refused sample changes nothing."""
        try:
            sample = by_name(self._task, sample)
            if not hasattr(sample, "keys"):
                raise InputError(f"expected values by name, not {described(sample)}")
            texts, follower = (self._texts, self._follower) if self._count else self._begun(sample)
            read = recorded(self._problem, self._names, sample)
            values = {name: _value(sample, name, name in texts) for name in read}
            values |= outputs_from(self._problem, self._names, values)
            time = self._clock.time(self._stamp(sample, t))
        except InputError as error:
            raise InputError(f"sample {self._count}: {error}") from None
        if not self._count:
            self._start, self._texts, self._follower = time, texts, follower
        self._count, values[TIME] = self._count + 1, time - self._start
        lower, upper = follower.feed(values, time).tolist()
        verdict = "satisfied" if lower > 0 else "violated" if upper < 0 else "inconclusive"
        return Status(verdict, *(0.0 if abs(bound) == TINY else bound for bound in (lower, upper)))

    def _begun(self, sample: Any) -> tuple[frozenset[str], Follower]:
        """The first sample shows whether a task like `mode != prev(mode)` speaks of text."""
        given = (name for name in self._names if name in sample and isinstance(sample[name], str))
        texts = frozenset(name for name in given if are_words([sample[name]])) - self._texts
        if not (texts and equates_signals(self._formula)):
            return self._texts, self._follower
        formula, _, echoes = read_with_texts(self._task, self._definitions, None, texts)
        inputs = inputs_of(self._problem)
        return text_signals(formula), Follower(formula, echoes, inputs, self._clocking.max_gap)

    def _stamp(self, sample: Any, t: Any) -> Any:
        if t is not None:
            check_type("t", t, float)
        elif name := next((name for name in CLOCKS if name in sample), None):
            t = sample[name]
        elif self._clocking.dt is None:
            raise InputError("it has no time: pass t=, or give the monitor dt=")
        else:
            return self._count * self._clocking.dt
        as_number(t)
        return t


def _value(sample: Any, name: str, is_text: bool) -> float:
    if name not in sample:
        raise unknown("signal", name, map(str, sample.keys()))
    if is_text:
        if not isinstance(sample[name], str):
            raise InputError(f"{name!r} is compared with text, but is {described(sample[name])}")
        return code(sample[name].strip())
    try:
        value = float(sample[name])
    except (TypeError, ValueError):
        raise InputError(f"{name!r} is {described(sample[name])}, not a number") from None
    if math.isnan(value):
        raise InputError(f"{name!r} is NaN")
    return value
