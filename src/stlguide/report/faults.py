"""Which parts of a task fail, and over which stretches of a trace.

The walk goes down from the task for as long as every part is needed: through `and`, `G`,
`historically` and the conclusion of an implication. It carries the samples at which the task needs
each part.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stlguide.evaluate.rounding import EQUALITY, INEQUALITY
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, names
from stlguide.report.thinning import runs
from stlguide.stl import tree
from stlguide.stl.explain import Explanation, explain
from stlguide.stl.normal import normalise
from stlguide.stl.printing import brief
from stlguide.stl.robustness import TINY, Bounds, Decisive, at_zero, plain
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Comparison, Formula

FEW_SIGNALS = 6  # beyond which a name alone does not say where to look

# From a part's bounds, where it is at fault.
Test = Callable[[np.ndarray, np.ndarray], np.ndarray]


def signals_in(*formulas: Formula) -> list[str]:
    return [name for name in names(*tree.margins(*formulas)) if name != TIME]


def comparisons_in(*formulas: Formula) -> list[Comparison]:
    return [part for f in formulas for part in tree.subformulas(f) if isinstance(part, Comparison)]


def forward(task: Formula) -> Formula:
    """With the same predicates and regions, but only the operators that a normal form takes."""

    def turned(part: Formula) -> Formula:
        if isinstance(part, tree.Shift):
            return part.operand.always(0, 0)
        return tree.mirrored(part) if isinstance(part, tree.Past) else part

    return tree.transformed(task, turned)


class Rounded(Decisive):
    """For plans: a comparison that the task wants, and that misses by rounding alone, holds."""

    def __init__(self, signals: Mapping[str, np.ndarray], timeline: Timeline, task: Formula):
        super().__init__(signals, timeline)
        self._wanted: set[Comparison] = set()

        def note(comparison: Comparison, negated: bool) -> Expr:
            if not negated and at_zero(comparison) > 0:
                self._wanted.add(comparison)
            return comparison.margin

        normalise(forward(task), measure=note)

    def comparison(self, node: Comparison, count: int) -> Bounds:
        lower, upper = super().comparison(node, count)
        if lower is not upper or node not in self._wanted or lower.min() > 0:
            return lower, upper
        read = names(node.left, node.right)
        sides = Tape(read, [node.left, node.right])(*map(self.signals.__getitem__, read))
        size = max(np.max(np.abs(side), where=np.isfinite(side), initial=0) for side in sides)
        allowed = size * (EQUALITY if node.op == "==" else INEQUALITY)
        lower = np.where((lower < 0) & (lower >= -allowed), TINY, lower)
        return lower, lower


@dataclass(frozen=True)
class _Need:
    """A part of the task, and what stands above it."""

    formula: Formula
    samples: np.ndarray
    negated: bool = False
    premises: tuple[Formula, ...] = ()
    within: str = ""  # the nearest name above
    lasting: bool = False  # under a `G`


@dataclass(frozen=True, eq=False)
class Fault:
    """A part that fails where it is needed. The arrays have an entry for each stretch."""

    formula: Formula
    premises: tuple[Formula, ...]
    within: str
    lasting: bool  # whether it is needed over a stretch of time, and not just once
    first: np.ndarray
    last: np.ndarray
    worst: np.ndarray
    robustness: np.ndarray  # at the worst sample
    origin: int  # the sample at which the part is judged in its worst stretch
    semantics: Decisive

    @property
    def label(self) -> str:
        given = " & ".join(map(brief, self.premises))
        within = f" (in {self.within})" * bool(self.within)
        return brief(self.formula, 120) + within + f", given {given}" * bool(given)

    @cached_property
    def signals(self) -> list[str]:
        return signals_in(self.formula, *self.premises)

    @cached_property
    def reads(self) -> set[str | Comparison]:
        return {*self.signals, *comparisons_in(self.formula, *self.premises)}

    @cached_property
    def explanation(self) -> Explanation:
        return explain(self.formula, self.semantics.signals, self.semantics.timeline, self.origin)


@dataclass(frozen=True)
class Stretch:
    fault: Fault
    first: int
    last: int
    worst: int
    robustness: float


def faults_of(task: Formula, semantics: Decisive, test: Test) -> list[Fault]:
    """The worst first."""
    with np.errstate(all="ignore"):
        found = list(_walk(_Need(task, np.zeros(1, int)), semantics, test))
    return sorted(found, key=lambda fault: fault.robustness.min())


def listed(faults: list[Fault], most: int) -> list[Stretch]:
    """In time order. Of too many, each fault's earliest and worst, and then its next worst."""
    ranked = []
    for fault in faults[:most]:
        order = fault.robustness.argsort(kind="stable")[:most].tolist()
        for rank, i in enumerate(dict.fromkeys([order[0], 0, *order])):
            first, last, worst = (int(each[i]) for each in (fault.first, fault.last, fault.worst))
            ranked.append((rank, Stretch(fault, first, last, worst, float(fault.robustness[i]))))
    chosen = (stretch for _, stretch in sorted(ranked, key=lambda pair: pair[0])[:most])
    return sorted(chosen, key=lambda stretch: stretch.first)


def covered(first: np.ndarray, last: np.ndarray, size: int) -> np.ndarray:
    """Whether each sample lies in one of the ranges, whose ends are included."""
    stop = np.clip(last + 1, first, size)
    opened = np.bincount(first, minlength=size + 1) - np.bincount(stop, minlength=size + 1)
    return opened[:size].cumsum() > 0


def _walk(need: _Need, semantics: Decisive, test: Test) -> Iterator[Fault]:
    if not need.samples.size:
        return
    formula = tree.Not(need.formula) if need.negated else need.formula
    lower, upper = (b[need.samples] for b in semantics.bounds(formula, int(need.samples[-1]) + 1))
    if not (failing := test(lower, upper)).any():
        return
    need = replace(need, samples=need.samples[failing])
    below = [f for part in _parts(need, semantics.timeline) for f in _walk(part, semantics, test)]
    scores = np.where(upper < 0, upper, lower)[failing]
    yield from below or [_fault(formula, need, scores, semantics)]


def _parts(need: _Need, timeline: Timeline) -> list[_Need]:
    """The parts that must all hold for this one to, if it is of that kind."""
    node, negated = need.formula, need.negated
    if isinstance(node, tree.Not) and not node.spelt:
        return [replace(need, formula=node.operand, negated=not negated)]
    if isinstance(node, tree.Named):
        below = tree.subformulas(node.operand)
        nested = any(isinstance(part, tree.Named | tree.Timed) for part in below)
        inner = replace(need, formula=node.operand, within=node.name)
        opens = (nested or len(signals_in(node)) > FEW_SIGNALS) and _parts(inner, timeline)
        return [inner] if opens else []
    if isinstance(node, tree.Or if negated else tree.And) and not node.spelt:
        return [replace(need, formula=operand) for operand in node.children]
    if isinstance(node, tree.Implies) and not negated:
        return [replace(need, formula=node.right, premises=(*need.premises, node.left))]
    if isinstance(node, tree.Eventually if negated else tree.Always):
        assert isinstance(node, tree.Temporal)
        window = covered(*timeline.span_at(node.window, need.samples), timeline.size)
        return [replace(need, formula=node.children[0], samples=window.nonzero()[0], lasting=True)]
    if isinstance(node, tree.Once if negated else tree.Historically):
        assert isinstance(node, tree.Past)
        spans = timeline.mirrored().span_at(node.window, timeline.size - 1 - need.samples[::-1])
        window = covered(*spans, timeline.size)[::-1]
        return [replace(need, formula=node.children[0], samples=window.nonzero()[0], lasting=True)]
    return []


def _fault(formula: Formula, need: _Need, scores: np.ndarray, semantics: Decisive) -> Fault:
    samples, timeline = need.samples, semantics.timeline
    mask = np.zeros(samples[-1] + 1, bool)
    mask[samples] = True
    first, last = runs(mask)
    starts = samples.searchsorted(first)
    least = np.minimum.reduceat(scores, starts)
    hits = np.flatnonzero(scores == least.repeat(last - first + 1))
    worst = samples[hits[hits.searchsorted(starts)]]
    origin = int(worst[least.argmin()])
    about = formula, need.premises, need.within, need.lasting
    fault = Fault(*about, first, last, worst, plain(least), origin, semantics)
    if not need.lasting:  # judged once, so its stretch is all the time that it had
        nearest = fault.explanation.sample
        first[0], last[0] = reach_of(formula, timeline, origin, origin)
        first[0], last[0], worst[0] = min(first[0], nearest), max(last[0], nearest), nearest
    return fault


def reach_of(formula: Formula, timeline: Timeline, first: int, last: int) -> tuple[int, int]:
    """The first and the last sample that `formula` reads, when it is judged between these."""
    if isinstance(formula, tree.Timed):
        windows = [timeline.read_by(formula, sample) for sample in (first, last)]
        read = [end for window in windows if window for end in (window[0], window[-1])]
        if not read or isinstance(formula, tree.Until | tree.Since):
            read += [first, last]
        first, last = int(min(read)), int(max(read))
    ends = [reach_of(child, timeline, first, last) for child in formula.children]
    return (min(e[0] for e in ends), max(e[1] for e in ends)) if ends else (first, last)
