"""What a report shows, whether it comes from solving or from checking a trace."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from stlguide.evaluate.scores import signals_of
from stlguide.expr.past import PAST
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, signal
from stlguide.problem.problem import Problem
from stlguide.report.faults import (
    Fault,
    Rounded,
    Stretch,
    comparisons_in,
    faults_of,
    forward,
    listed,
)
from stlguide.report.robot import Figure, figure_of
from stlguide.runtime.budget import Progress
from stlguide.runtime.entries import described
from stlguide.runtime.errors import InputError
from stlguide.stl import tree
from stlguide.stl.explain import Explanation, explain
from stlguide.stl.normal import Predicate, normalise
from stlguide.stl.predicates import substituted
from stlguide.stl.printing import brief, rounded
from stlguide.stl.recall import recalled, with_echoes
from stlguide.stl.robustness import Bounds, Decisive
from stlguide.stl.schedule import Reading
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Comparison, Formula

_MOST_FRAMES, _MOST_STATES, _MOST_STRETCHES = 240, 8, 500
_OWN_T = "column t"
_PAST = tuple(f"{name}(" for name in PAST)


class Log(Protocol):
    """Where the samples of a checked trace come from."""

    rows: np.ndarray | None
    places: tuple[str, ...]  # how each sheet, a file or a topic, names a row
    sheets: np.ndarray | None
    stamps: np.ndarray | None  # the log's own clock
    clock: str  # its heading
    labels: Mapping[str, Mapping[float, str]]  # the words of each text signal, by their codes

    def place(self, sample: int) -> str: ...

    def stamp(self, sample: int) -> str: ...


@dataclass(frozen=True, eq=False)
class Record:
    verdict: str  # solved, not solved, satisfied, violated or inconclusive
    task: Formula
    signals: Mapping[str, np.ndarray]  # time among them, from zero
    timeline: Timeline
    explanation: Explanation
    figures: Mapping[str, str]  # the headline numbers
    problem: Problem | None
    notes: tuple[str, ...] = ()
    funnels: Mapping[str, np.ndarray] = field(default_factory=dict)
    history: tuple[Progress, ...] = ()
    log: Log | None = None  # None for a plan
    name: str = ""  # of the requirement
    source: str = ""  # the log's name
    definitions: Mapping[str, Any] = field(default_factory=dict)
    shortcoming: str = ""  # the first reason why a plan is not solved
    breaches: tuple[int, ...] = ()  # the steps within which it fails between samples
    planes: list[Any] = field(default_factory=list)  # the map's geometry, once it is traced

    @property
    def times(self) -> np.ndarray:
        return self.signals[TIME]

    @cached_property
    def shown_times(self) -> np.ndarray:
        """Without the noise that rounding leaves in the last digits, as of a clock since 1970."""
        noise = 4 * np.spacing(abs(self.timeline.times[[0, -1]]).max())
        decimals = -int(np.ceil(np.log10(noise)))
        return self.times.round(decimals) if 0 <= decimals < 100 else self.times

    @cached_property
    def numbers(self) -> np.ndarray:
        """Of each sample: its row or message in the log, or else its index."""
        return (
            self.log.rows if self.log and self.log.rows is not None else np.arange(len(self.times))
        )

    @property
    def title(self) -> str:
        return " on ".join(filter(None, [self.name or brief(self.task), self.source]))

    @property
    def passed(self) -> bool:
        return self.verdict in ("solved", "satisfied")

    @property
    def inputs(self) -> list[str]:
        listed = self.problem.system.inputs if self.problem else ()
        return [name for name in listed if name in self.signals]

    @property
    def states(self) -> list[str]:
        """Every signal that is neither an input, nor time, nor the past of another."""
        others = {*self.inputs, TIME}
        return [name for name in self.signals if not (name in others or name.startswith(_PAST))]

    @property
    def labels(self) -> Mapping[str, Mapping[float, str]]:
        return self.log.labels if self.log else {}

    @cached_property
    def semantics(self) -> Decisive:
        if self.log:
            return Decisive(self.signals, self.timeline)
        return Rounded(self.signals, self.timeline, self.task)

    def bounds(self, formula: Formula) -> Bounds:
        """At every sample. Their sign is the truth, also where the robustness is zero."""
        with np.errstate(all="ignore"):
            return self.semantics.bounds(formula, self.timeline.size)

    @cached_property
    def faults(self) -> list[Fault]:
        """What is violated; of an inconclusive log, what is unknown; of a plan, what is short."""
        if self.passed:
            return []
        if self.verdict == "violated":
            return faults_of(self.task, self.semantics, lambda _, upper: upper < 0)
        margin = self.problem.min_robustness if self.problem and not self.log else 0
        # What is only short of the margin is no fault beside what is false.
        return faults_of(self.task, self.semantics, lambda lower, _: lower < 0) or faults_of(
            self.task, self.semantics, lambda lower, _: lower < 0.999999 * margin
        )

    @cached_property
    def stretches(self) -> list[Stretch]:
        return listed(self.faults, _MOST_STRETCHES)

    @property
    def reason(self) -> str:
        """A plan may meet its task at every sample, and be unsolved for another reason."""
        return self.shortcoming if self.shortcoming and not self.faults else self.explanation.reason

    @cached_property
    def suspects(self) -> list[str]:
        """The signals that the reason and the faults read, the most telling first."""
        read = (name for fault in self.faults for name in fault.signals)
        found = [*self.explanation.values, *read]
        # `prev(x)` is a signal of its own here, and `x` belongs beside it.
        pasts = " ".join(name for name in found if name.startswith(_PAST))
        return list(
            dict.fromkeys([*found, *(name for name in self.signals if f"({name}" in pasts)])
        )

    def foremost(self, names: list[str], most: int) -> list[str]:
        """The suspects among `names`, and then the others."""
        return list(dict.fromkeys([*filter(set(names).__contains__, self.suspects), *names]))[:most]

    @cached_property
    def predicates(self) -> list[Predicate]:
        """A log has no funnels, so there a predicate and its negation would show the same."""
        found = normalise(forward(self.task)).predicates
        return list({each.source: each for each in found}.values() if self.log else found)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return comparisons_in(self.task)

    @cached_property
    def frames(self) -> np.ndarray:
        """The samples at which moving shapes are drawn, the deciding ones among them."""
        count = len(self.times)
        strided = np.arange(0, count, -(-count // _MOST_FRAMES))
        worst = listed(self.faults, _MOST_FRAMES // 2)
        telling = [self.explanation.sample, *(stretch.worst for stretch in worst)]
        return np.union1d(strided, [count - 1, *telling])

    @cached_property
    def figure(self) -> Figure | None:
        return figure_of(self.problem, self.task, self.signals, self.frames)

    def track(self, name: str) -> np.ndarray:
        """A coordinate of a map, at every sample."""
        return (self.figure or self).signals[name]

    def over_time(self, expression: Expr) -> np.ndarray:
        (values,) = Tape(list(self.signals), [expression])(*self.signals.values())
        return np.broadcast_to(values, self.times.shape)


# Holds a record while its result lives, so that its picture and its page share the geometry.
_RECORDS: dict[int, Record] = {}


def record_of(result: Any) -> Record:
    """Of a `Solution`, or of the `Check` of one trace. Both lie above, so their shapes tell."""
    if id(result) not in _RECORDS:
        if hasattr(result, "policy") and hasattr(result, "run"):
            build = _of_solution
        elif hasattr(type(result), "explanation"):
            build = _of_check
        else:
            raise InputError(f"result must be what solve or check gives, not {described(result)}")
        _RECORDS[id(result)] = build(result)
        weakref.finalize(result, _RECORDS.pop, id(result))
    return _RECORDS[id(result)]


def _of_solution(solution: Any, /) -> Record:
    problem = solution.problem
    signals = signals_of(problem, solution.states, solution.inputs)
    # The task as it was written: planning spells out its past operators sample by sample.
    (task, echoes), timeline = with_echoes(problem.task), Timeline(problem.times)
    if any(isinstance(part, tree.Past | tree.Shift) for part in tree.subformulas(task)):
        signals |= recalled(echoes, signals, timeline, problem.system.inputs)
    else:
        task = problem.augmented.task
    problem = problem.augmented
    figures = {"robustness": rounded(solution.robustness, 4)}
    if problem.min_robustness:
        figures["margin asked"] = f"{problem.min_robustness:g}"
    if problem.cost:
        figures["cost"] = rounded(solution.cost, 5)
    if "trials" in solution.details:
        figures["trials"] = str(solution.details["trials"])
    if "unsafe_trials" in solution.details:
        figures["unsafe trials"] = str(solution.details["unsafe_trials"])
    if "probability_bound" in solution.details:
        figures["chance of success"] = (
            f"at least {np.floor(1e4 * solution.details['probability_bound']) / 100:g}%"
        )
    figures["time"] = (
        f"{solution.seconds:.2g} s" if solution.seconds < 10 else f"{solution.seconds:.0f} s"
    )
    stopped = [f"stopped early ({solution.stopped}): this is the best plan so far"]
    starts, doubt = solution.details.get("starts", 0), []
    if solution.solved and solution.status != "optimal" and starts > 1:
        alone = solution.details["agreeing_starts"] == 1
        doubt = [f"{starts} starts disagreed: more time may find a better plan"] * alone
    last = Progress("", 1, solution.rollouts, solution.cost, solution.robustness, solution.solved)
    notes = (*stopped * bool(solution.stopped), *doubt)
    return Record(
        "solved" if solution.solved else "not solved",
        task,
        signals,
        timeline,
        explain(task, signals, timeline),
        figures,
        problem,
        (*notes, *solution.run.faults, *solution.advice, *_absorbing(solution.absorbs)),
        solution.funnels or _scheduled(problem, signals, timeline),
        solution.history or (last,),
        definitions=problem.definitions,
        shortcoming=next(iter(solution.run.faults), ""),
        breaches=tuple(step for step, *_ in solution.run.breaches),
    )


def _absorbing(errors: Mapping[str, tuple[float, float]]) -> list[str]:
    """Of many states, those that may be off least."""
    shown = sorted(errors, key=lambda name: min(map(abs, errors[name])))[:_MOST_STATES]
    parts = [f"{name} {low:g} to {high:g}" for name, (low, high) in errors.items() if name in shown]
    rest = ", and the other states by at least as much" * (len(errors) > len(shown))
    return [f"Feedback was seen to absorb a start off in {', '.join(parts)}{rest}."] * bool(errors)


def _scheduled(problem: Problem, signals: dict[str, np.ndarray], timeline: Timeline) -> dict:
    """The funnels that the run itself implies: the margin, wherever its schedule needs it."""
    form, margin = normalise(problem.task), problem.min_robustness
    required = Reading.of(form, signals, timeline).schedule(margin)[:, 0]
    labels = (predicate.label for predicate in form.predicates)
    return dict(zip(labels, np.where(required, margin, -np.inf), strict=True))


def _of_check(check: Any, /) -> Record:
    explanation = check.explanation  # first, as it refuses a batch
    lower, upper = rounded(check.robustness), rounded(check.robustness_upper)
    times, blank = check.times, check.timeline.blank
    blanks = 0 if blank is None else int(blank.sum())  # two to a hole
    figures = {
        "robustness": lower if lower == upper else f"{lower} to {upper}",
        "samples": f"{len(times) - blanks:,}",
        "duration": rounded(times[-1]),
    }
    if blanks:
        figures["holes"] = f"{blanks // 2:,}"
    task, signals = check.task, {**check.signals, TIME: times}
    if not np.array_equal(own := check.signals.get(TIME, times), times):  # `t` is not the clock
        task, signals[_OWN_T] = substituted(task, {TIME: signal(_OWN_T)}), own
        explanation = explain(task, signals, check.timeline)
    parts = (task, signals, check.timeline, explanation, figures, check.problem)
    return Record(
        check.verdict,
        *parts,
        tuple(f"Never triggered: {brief(each, 200)}" for each in check.untriggered),
        log=check.trace,
        name=check.name,
        source=check.log,
        definitions={**(check.problem.definitions if check.problem else {}), **check.definitions},
    )
