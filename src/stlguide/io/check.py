"""Checking a recorded trace against a task."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stlguide.evaluate.tasks import (
    Same,
    Task,
    by_name,
    inputs_of,
    outputs_from,
    problem_of,
    read_task,
    read_with_texts,
    recorded,
)
from stlguide.io.logs.log import Timing, clocking
from stlguide.io.logs.source import Source, are_paths
from stlguide.io.logs.timing import timing_of
from stlguide.io.logs.trace import Trace
from stlguide.runtime.errors import InputError, located
from stlguide.stl.printing import rounded
from stlguide.stl.recall import Echo, recalled
from stlguide.stl.robustness import Verdict, evaluate
from stlguide.stl.texts import are_words, check_word, equates_signals, text_signals, words_in
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Formula
from stlguide.stl.vocabulary import Definitions, as_definitions

if TYPE_CHECKING:
    from stlguide.problem.problem import Problem
    from stlguide.stl.explain import Explanation, Series


@dataclass(frozen=True, eq=False)
class Check:
    """The verdict on a trace. For a batch the results are arrays, and `check[i]` is one trace's."""

    task: Formula
    trace: Trace = field(repr=False)
    result: Verdict
    problem: "Problem | None" = field(default=None, repr=False)
    definitions: Definitions = field(default_factory=dict, repr=False)
    log: str = ""  # the file's name
    name: str = ""  # of the requirement

    @property
    def verdict(self) -> Any:
        """One of "satisfied", "violated" and "inconclusive"."""
        return self.result.word

    @property
    def satisfied(self) -> Any:
        return _plain(self.result.satisfied, bool)

    @property
    def robustness(self) -> Any:
        """The lower bound, over all that could follow the last sample."""
        return _plain(self.result.lower)

    @property
    def robustness_upper(self) -> Any:
        return _plain(self.result.upper)

    @property
    def timeline(self) -> Timeline:
        return self.trace.timeline

    @property
    def times(self) -> np.ndarray:
        """Since the first sample."""
        return self.timeline.times - self.timeline.times[0]

    @property
    def signals(self) -> dict[str, np.ndarray]:
        return self.trace.signals

    @cached_property
    def explanation(self) -> "Explanation":
        from stlguide.stl.explain import explain

        if self.result.lower.ndim:
            raise InputError("this is a batch: pick one trace to explain, as in result[0]")
        return explain(self.task, self.signals, self.timeline)

    @property
    def reason(self) -> str:
        """The explanation in one line, with the row and the values there."""
        found = self.explanation
        values = [f"{name} = {self._shown(name, value)}" for name, value in found.values.items()]
        return f"{found.reason} ({', '.join([self.trace.place(found.sample), *values[:6]])})"

    def _shown(self, name: str, value: float) -> str:
        if math.isnan(value):
            return "unknown"
        words = (labels[value] for labels in self.trace.labels.values() if value in labels)
        return next((f'"{word}"' for word in words), rounded(value))

    @cached_property
    def untriggered(self) -> tuple[Formula, ...]:
        """The implications whose left side never held where it was looked at."""
        from stlguide.stl.vacuity import untriggered

        if self.result.lower.ndim:
            raise InputError("this is a batch: pick one trace, as in result[0]")
        return untriggered(self.task, self.signals, self.timeline)

    def plot(self, what: str | None = None, *, ax: Any = None) -> Any:
        """Draw the map, or `what`, on Matplotlib axes, as `stlguide.plot` does."""
        from stlguide.report.axes import plot

        return plot(self, what, ax=ax)

    def over_time(self) -> "Iterator[Series]":
        """The bounds of each subformula at every sample."""
        from stlguide.stl.explain import over_time

        return over_time(self.task, self.signals, self.timeline)

    def __getitem__(self, index: Any) -> "Check":
        shape = (*self.result.lower.shape, self.timeline.size)
        result = Verdict(*(np.asarray(values)[index] for values in vars(self.result).values()))
        signals = {name: np.broadcast_to(v, shape)[index] for name, v in self.signals.items()}
        return replace(self, trace=self.trace._replace(signals=signals), result=result)

    def __bool__(self) -> bool:
        """Whether every trace satisfies the task, so that `assert check(...)` means something."""
        return bool(self.result.satisfied.size and self.result.satisfied.all())

    def __repr__(self) -> str:
        if self.result.lower.ndim:
            words, counts = np.unique(self.verdict, return_counts=True)
            return ", ".join(f"{count} {word}" for word, count in zip(words, counts, strict=True))
        robustness = show_bounds(self.robustness, self.robustness_upper)
        return f"{self.verdict}, robustness {robustness}\n{self.reason}"


def show_bounds(lower: float, upper: float) -> str:
    return rounded(lower) if lower == upper else f"{rounded(lower)} to {rounded(upper)}"


def check(
    task: Task,
    trace: Any,
    *,
    time: Any = None,
    dt: float | None = None,
    time_scale: float | None = None,
    max_gap: float | None = None,
    definitions: Definitions | None = None,
) -> Check:
    """Say whether `trace` meets `task`, which is text, a formula or a `Problem`.

    The trace is a log file, a list of files that are one run, a data frame, or a dictionary of
    arrays with time on the last axis and any batch axes before it; or a `Solution`. For a `Problem`
    it may also be an array of states, (..., samples, states).

    Time is the column `t` or `time`; else give `time` (a column's name, or the stamps) or `dt`.
    `time_scale` converts it to the unit of the task's intervals. A signal keeps its value for at
    most `max_gap`, which by default is a few of its usual steps; after that it is unknown.
    """
    problem, definitions = problem_of(task), as_definitions(definitions)
    inputs = inputs_of(problem)
    if hasattr(trace, "policy") and hasattr(trace, "problem"):  # a Solution
        from stlguide.evaluate.scores import signals_of

        definitions, inputs = {**trace.problem.definitions, **definitions}, inputs_of(trace.problem)
        problem_dt, trace = trace.problem.dt, signals_of(trace.problem, trace.states, trace.inputs)
    else:
        problem_dt = problem.dt if problem else None
    if problem and not are_paths(trace):
        with located("trace"):
            trace = by_name(task, trace)
    source = Source(trace, time, clocking(dt, time_scale, max_gap), problem_dt)
    return judge(task, source, definitions, inputs)


class Needs(NamedTuple):
    """A task, and what it reads of a log."""

    formula: Formula
    names: tuple[str, ...]
    echoes: tuple[Echo, ...]
    texts: frozenset[str]
    timing: Timing


def needs_of(task: Task, definitions: Definitions, source: Source) -> Needs:
    return _needs(Same(read_task(task, definitions, source.columns)))


@lru_cache(maxsize=64)
def _needs(key: Same) -> Needs:
    formula, names, echoes = key.value
    return Needs(formula, names, echoes, text_signals(formula), timing_of(formula, names, echoes))


def judge(task: Task, source: Source, definitions: Definitions, inputs: tuple[str, ...]) -> Check:
    """`check` on a log that is open. Before the start, the signals among `inputs` are 0."""
    problem, needs = problem_of(task), needs_of(task, definitions, source)
    try:
        trace = source.read(recorded(problem, needs.names, source.columns), *needs[3:])
    except InputError:
        if not (worded := _with_logged_texts(task, definitions, source, needs)):
            raise
        needs = worded
        trace = source.read(recorded(problem, needs.names, source.columns), *needs[3:])
    formula, names, echoes, texts, _ = needs
    for flag in words_in(formula) if texts else ():
        with located(source.name):
            check_word(flag, trace.labels.get(flag.texts[0], {}).values())

    def judged(trace: Trace) -> Check:
        if problem:
            trace.signals.update(outputs_from(problem, names, trace.signals))
        if echoes:
            trace.signals.update(recalled(echoes, trace.signals, trace.timeline, inputs))
        verdict = evaluate(formula, trace.signals, trace.timeline)
        given = {**problem.definitions, **definitions} if problem else definitions
        return Check(formula, trace, verdict, problem, given, source.name)

    strict = trace.assuming_nothing() if trace.assumed else None
    found = judged(trace)
    if strict and found.result.violated and not (doubt := judged(strict)).result.violated:
        return doubt  # a value that was only assumed proves no fault
    return found


def _with_logged_texts(
    task: Task, definitions: Definitions, source: Source, needs: Needs
) -> Needs | None:
    """For a task like `mode != prev(mode)`, if signals that it took for numbers hold words."""
    texts = set[str]()
    for name in set(needs.names) - needs.texts if equates_signals(needs.formula) else ():
        with suppress(InputError):
            if (words := source.words(name)) and are_words(words):
                texts.add(name)
    with suppress(InputError):
        if texts:
            read = read_with_texts(task, definitions, source.columns, frozenset(texts))
            return _needs(Same(read))
    return None


def _plain(values: np.ndarray, kind: type = float) -> Any:
    return values if values.ndim else kind(values)
