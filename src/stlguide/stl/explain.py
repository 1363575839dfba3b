"""Why a trace got its verdict: the deciding predicate and time, and each subformula's part in it.

Each choice of branch or sample is read off by `schedule.Reading`, one operator at a time, so that
a long trace never has more than one operator's signals in memory.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stlguide.expr.tree import TIME, names, signal
from stlguide.stl import tree
from stlguide.stl.normal import normalise
from stlguide.stl.printing import brief, rounded
from stlguide.stl.robustness import Bounds, Decisive, negated, plain
from stlguide.stl.schedule import Reading
from stlguide.stl.timeline import Timeline, as_timeline
from stlguide.stl.tree import Formula

_LOWER, _UPPER, _TRUTH = range(3)  # what a choice can follow: a bound, or three-valued truth
_MANY = 6  # signals in a predicate, beyond which its name alone does not say where to look
_LONG = 10_000  # samples in a window, beyond which only candidates are read


@dataclass(frozen=True)
class Part:
    """A subformula at the sample where it matters to its parent."""

    formula: Formula
    depth: int
    sample: int
    time: float
    lower: float
    upper: float
    deciding: bool  # whether it lies on the way from the task to the reason


@dataclass(frozen=True)
class Explanation:
    reason: str
    predicate: Formula | None  # None where a window or a hole decides, by lacking samples
    sample: int
    time: float  # since the first sample
    values: Mapping[str, float]  # of the signals that the predicate reads there
    parts: tuple[Part, ...]  # parents first


@dataclass(frozen=True)
class Series:
    """A subformula's bounds at every sample."""

    formula: Formula
    depth: int
    lower: np.ndarray
    upper: np.ndarray


def over_time(formula: Formula, signals: Mapping[str, np.ndarray], times: Any) -> Iterator[Series]:
    """Every subformula down to the predicates, parents first, each computed when it is reached."""
    timeline, stack = as_timeline(times), [(formula, 0)]
    while stack:
        node, depth = stack.pop()
        with np.errstate(all="ignore"):
            lower, upper = Decisive(signals, timeline).bounds(node, timeline.size)
        exact, lower = lower is upper, plain(lower)
        yield Series(node, depth, lower, lower if exact else plain(upper))
        stack += [(child, depth + 1) for child in reversed(_shown_children(node))]


def explain(
    formula: Formula, signals: Mapping[str, np.ndarray], times: Any, sample: int = 0
) -> Explanation:
    """The reason for the verdict at `sample`. `times` are the stamps, or a `Timeline`."""
    timeline = as_timeline(times)
    with np.errstate(all="ignore"):
        return _Explainer(signals, timeline).explain(formula, sample)


def _shown_children(node: Formula) -> tuple[Formula, ...]:
    """None for a predicate: a comparison, or a name for some comparisons."""
    if isinstance(node, tree.Named):
        below = tree.subformulas(node.operand)
        return node.children * any(isinstance(n, tree.Named | tree.Timed) for n in below)
    return node.children


def _flips(node: Formula, place: int) -> bool:
    return isinstance(node, tree.Not) or (isinstance(node, tree.Implies) and place == 0)


def _outline(node: Formula) -> Formula:
    """The same operator over placeholders, one predicate for each operand."""
    holes = tuple(signal(str(place)) >= 0 for place in range(len(node.children)))
    if isinstance(node, tree.Junction):
        return replace(node, operands=holes)
    assert isinstance(node, tree.Unary | tree.Binary)
    if isinstance(node, tree.Unary):
        return replace(node, operand=holes[0])
    return replace(node, left=holes[0], right=holes[1])


def _weakest(
    node: Formula, margins: np.ndarray, line: Timeline, unseen: float
) -> tuple[int, int] | None:
    found = Reading(normalise(_outline(node)), margins, line, unseen).weakest()
    if found or not isinstance(node, tree.Until):
        return found
    # Its left side can fail on the way to a sample of the window that was never seen.
    (first,), (last,) = line.span(node.window, 1)
    if not (early := line.size if last == line.size else first):
        return None
    kept = normalise(_outline(node.left.always()))
    reading = Reading(kept, margins[:1, :, :early], line.part(0, early), unseen)
    return reading.weakest() if reading.robustness[0] < unseen else None


def _candidates(
    node: tree.Temporal, values: list[np.ndarray], value: float, line: Timeline
) -> np.ndarray:
    """A few samples that give `node` the same `value`: the ends, and the first to reach it."""
    first = min(int(line.span(node.window, 1)[0][0]), line.size - 1)
    inside = values[-1][first:]
    reached = inside <= value if isinstance(node, tree.Always) else inside >= value
    fallen = values[0] <= value
    return np.unique([0, first, first + reached.argmax(), fallen.argmax(), line.size - 1])


class _Explainer:
    def __init__(self, signals: Mapping[str, np.ndarray], timeline: Timeline) -> None:
        self.signals, self.timeline = signals, timeline
        self.semantics = Decisive(signals, timeline)
        self.parts: list[Part] = []
        self.wanted = True  # whether the task asks the deciding part to hold, or to fail
        self.premise: Part | None = None  # of a broken implication, if it sets the robustness

    def explain(self, formula: Formula, sample: int) -> Explanation:
        lower, upper = self.at(formula, sample)
        # Where the verdict is open, neither bound need point to the cause.
        follow = _LOWER if lower > 0 else _UPPER if upper < 0 else _TRUTH
        self.visit(formula, 0, sample, follow, True)
        last = next(part for part in reversed(self.parts) if part.deciding)
        if self.is_blank(last.sample):
            reason, predicate, read = self.about_hole(last, last.sample), None, list[str]()
        elif _shown_children(last.formula):
            reason, predicate, read = self.about_window(last), None, []
        else:
            reason, predicate = self.about_predicate(last), last.formula
            culprit = self.culprit(last)
            reason += f", in {brief(culprit)}" * (culprit is not predicate)
            shown = [culprit]
            if premise := self.premise:
                now = premise.sample == last.sample
                reason += f", {'while' if now else 'after'} {brief(premise.formula)}"
                reason += f" at t = {premise.time:.12g}" * (not now)
                shown += [premise.formula] * now
            read = [name for name in names(*tree.margins(*shown)) if name != TIME]
        values = {name: float(self.signals[name][last.sample]) for name in read}
        return Explanation(reason, predicate, last.sample, last.time, values, tuple(self.parts))

    def culprit(self, part: Part) -> Formula:
        """The predicate; but of one that speaks of a whole fleet, the comparison that decides."""
        if len(names(*tree.margins(part.formula))) <= _MANY or part.lower != part.upper:
            return part.formula
        below = (n for n in tree.subformulas(part.formula) if isinstance(n, tree.Comparison))
        return min(below, key=lambda n: abs(abs(self.at(n, part.sample)[0]) - abs(part.lower)))

    def time(self, sample: int) -> float:
        start, now = self.timeline.times[[0, sample]]
        # An epoch clock leaves rounding noise after the sixth decimal.
        return float(f"{round(now - start, 6 if start > 1e8 else 15):.12g}")

    def is_blank(self, sample: int) -> bool:
        return self.timeline.blank is not None and bool(self.timeline.blank[sample])

    def bounds(self, node: Formula, sample: int, count: int) -> Bounds:
        return self.semantics.since(sample).bounds(node, count)

    def at(self, node: Formula, sample: int) -> list[float]:
        return [float(bound[0]) for bound in self.bounds(node, sample, 1)]

    def visit(self, node: Formula, depth: int, sample: int, follow: int, deciding: bool) -> None:
        lower, upper = plain(self.at(node, sample)).tolist()
        self.parts.append(Part(node, depth, sample, self.time(sample), lower, upper, deciding))
        children = _shown_children(node)
        known = children and not self.is_blank(sample)
        choice = self.choose(node, sample, follow) if known else None
        if known and isinstance(node, tree.Temporal | tree.Past) and choice is None:
            # No sample decides it; show its operands where they did best or worst so far.
            seen = _UPPER if isinstance(node, tree.Always | tree.Historically) else _LOWER
            choice, deciding = self.choose(node, sample, seen), False
        chosen, when = choice or (-1, sample)
        # A premise can set the robustness of a broken implication, but the fault is what follows.
        broken = isinstance(node, tree.Implies) and self.wanted and follow == _UPPER
        broken, first = broken and deciding and chosen == 0, len(self.parts)
        for place, child in enumerate(children):
            flips, decides = _flips(node, place), deciding and place == chosen
            if broken and place:
                decides, self.wanted, self.premise = True, True, self.parts[first]
            self.wanted ^= flips and decides
            side = 1 - follow if flips and follow != _TRUTH else follow
            self.visit(child, depth + 1, when, side, decides)

    def choose(self, node: Formula, sample: int, follow: int) -> tuple[int, int] | None:
        """The operand and the sample that give `node` its value at `sample`."""
        if isinstance(node, tree.Shift):
            return next(((0, read) for read in self.timeline.read_by(node, sample)), None)
        if len(node.children) == 1 and not isinstance(node, tree.Timed):
            return 0, sample
        start, stop, ahead, way = sample, sample + 1, node, 1
        if isinstance(node, tree.Temporal):
            # One more sample shows that the window does not run past the end.
            stop += self.timeline.part(sample, self.timeline.size).reach(node.window, 1)
        elif isinstance(node, tree.Past):
            if self.lies_before_start(node, sample):
                return None
            start, ahead = self.timeline.reach_back(node.window, sample), tree.mirrored(node)
            way = -1
        line = self.timeline.part(start, stop)
        line, samples = line if way > 0 else line.mirrored(), np.arange(min(line.size, _LONG))
        values = [
            self.followed(child, start, line.size, follow, _flips(node, place))[::way]
            for place, child in enumerate(node.children)
        ]
        if isinstance(ahead, tree.Temporal) and line.size > _LONG:
            samples = _candidates(ahead, values, self.followed(node, sample, 1, follow)[0], line)
            line = line.select(samples)
        margins = np.array([each[samples] for each in values])[:, None]
        found = _weakest(ahead, margins, line, (-np.inf, np.inf, 0.0)[follow])
        return found and (found[0], sample + way * int(samples[found[1]]))

    def lies_before_start(self, node: tree.Past, sample: int) -> bool:
        all_earlier = replace(node, window=tree.Window(node.window.low))
        return not self.timeline.read_by(all_earlier, sample)

    def followed(
        self, node: Formula, sample: int, count: int, follow: int, flip: bool = False
    ) -> np.ndarray:
        bounds = self.bounds(node, sample, count)
        bounds = negated(bounds) if flip else bounds
        if follow == _TRUTH:  # true, unknown and false are 1, 0 and -1
            return (bounds[0] > 0).astype(np.float32) - (bounds[1] < 0)
        return bounds[follow]

    def about_predicate(self, part: Part) -> str:
        lower, upper = self.at(part.formula, part.sample)
        holds, amount = lower > 0, abs(part.lower if lower > 0 else part.upper)
        by = f" by {rounded(amount, 4)}" * (amount < np.inf)  # a Boolean has no amount
        if not holds and upper > 0:
            words = "has no value"
        elif isinstance(part.formula, tree.Constant):
            words = "decides"
        elif isinstance(part.formula, tree.Named):
            words = (("avoided", "entered"), ("missed", "met"))[self.wanted][holds] + by
        else:
            words = (("avoided", "wrongly true"), ("fails", "holds"))[self.wanted][holds] + by
        return f"{brief(part.formula)}: {words} at t = {part.time:.12g}"

    def about_window(self, part: Part) -> str:
        node, now = part.formula, part.time
        if isinstance(node, tree.Shift):
            side = "follows" if isinstance(node, tree.Next) else "comes before"
            return f"{brief(node)}: no sample {side} t = {now:.12g}"
        assert isinstance(node, tree.Temporal | tree.Past)
        end, words = self.timeline.size - 1, "holds no sample"
        if isinstance(node, tree.Past) and self.lies_before_start(node, part.sample):
            words = "lies before the first sample"
        elif isinstance(node, tree.Temporal) and (
            self.timeline.span_at(node.window, np.array([part.sample]))[1][0] > end
        ):
            words = f"runs to t = {now + node.window.high:.12g}, "
            words += f"but the trace ends at {self.time(end):.12g}"
        elif not (read := self.timeline.read_by(node, part.sample)):
            for near in (min(read.start, end), read.start - 1):
                if self.is_blank(near):
                    return self.about_hole(part, near)
        return f"{brief(node)}: the window from t = {now:.12g} {words}"

    def about_hole(self, part: Part, blank: int) -> str:
        before = blank - 1 - self.is_blank(blank - 1)
        ends = f"from t = {self.time(before):.12g} to {self.time(before + 3):.12g}"
        return f"{brief(part.formula)}: unknown in the hole of the log {ends}"
