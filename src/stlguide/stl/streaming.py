"""Bounds on robustness and truth that are updated one sample at a time.

Each subformula is a stage that reports its values at the samples that its parent wants and that it
has not yet reported as final. A value is final once its windows have closed, and the samples
behind it are then dropped. The operators are the offline ones, applied to what is left.

Values have the shape (2, samples), the lower and the upper bound, and are `Decisive`. A sample of
None is a blank: see `holes.py`.
"""

import math
from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from stlguide.expr.selection import ranked
from stlguide.expr.tape import Tape
from stlguide.expr.tree import names
from stlguide.stl import tree
from stlguide.stl.robustness import at_zero, over_window
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Formula

_UNSEEN = np.array([-np.inf, np.inf])[:, None]
_NOTHING = np.empty((2, 0))
# Merging costs about as much as carrying this many samples along.
_MERGE_EVERY = 16

Sample = Mapping[str, float] | None
Report = tuple[np.ndarray, int]  # values, and how many of the first are final


class Stage:
    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        """Take the next sample. Once a sample is not `wanted`, no later one is."""
        raise NotImplementedError

    def forked(self) -> Self:
        """A copy to feed apart. Arrays are replaced, never changed, so the two can share them."""
        other = copy(self)
        for name, part in vars(self).items():
            if isinstance(part, Stage | _Operand):
                setattr(other, name, part.forked())
            elif name == "operands":
                setattr(other, name, [each.forked() for each in part])
        return other


def stage_for(node: Formula) -> Stage:
    if not tree.is_timed(node):
        return _Predicate(node)
    match node:
        case tree.Named():
            return stage_for(node.operand)
        case tree.Not():
            return _Negation(node.operand)
        case tree.Implies():
            return stage_for(~node.left | node.right)
        case tree.Junction():
            return _Junction(node)
        case tree.Previous():
            return _Previous(node)
        case tree.Next():
            return _Next(node.operand)
        case tree.Historically() | tree.Once() | tree.Since():
            return _Past(node)
    assert isinstance(node, tree.Temporal)
    return _Temporal(node)


class _Predicate(Stage):
    """A formula with no temporal operator, in plain floats, which are faster for one sample."""

    def __init__(self, formula: Formula) -> None:
        self.formula, margins = formula, tree.margins(formula)
        self.tape = Tape(names(*margins), margins)
        self.reads = [names(margin) for margin in margins] if self.tape.hides_nan else []

    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        if not wanted:
            return _NOTHING, 0
        if sample is None:
            return _UNSEEN, 1
        margins = self.tape.floats(*[sample[name] for name in self.tape.inputs])
        for place, read in enumerate(self.reads):
            if any(math.isnan(sample[name]) for name in read):
                margins[place] = math.nan
        return np.array(self._score(self.formula, iter(margins)))[:, None], 1

    def _score(self, node: Formula, margins: Iterator[float]) -> tuple[float, ...]:
        match node:
            case tree.Comparison():
                margin = next(margins) or at_zero(node)
                return (-math.inf, math.inf) if math.isnan(margin) else (margin, margin)
            case tree.Constant():
                return (math.inf if node.value else -math.inf,) * 2
        scores = [self._score(child, margins) for child in node.children]
        if isinstance(node, tree.Not | tree.Implies):
            scores[0] = -scores[0][1], -scores[0][0]
        if len(scores) == 1:
            return scores[0]
        if isinstance(node, tree.AtLeast):
            return tuple(sorted(bound)[-node.count] for bound in zip(*scores, strict=True))
        return tuple(map(min if isinstance(node, tree.And) else max, *scores))


class _Negation(Stage):
    def __init__(self, operand: Formula) -> None:
        self.operand = stage_for(operand)

    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        values, final = self.operand.feed(sample, time, wanted)
        return -values[::-1], final


class _Operand:
    """A stage, with the final values that it reported and that are still needed."""

    def __init__(self, formula: Formula) -> None:
        self.stage, self.kept = stage_for(formula), _NOTHING
        self.blanks: list[int] = []  # among the values that are not yet final

    def forked(self) -> Self:
        other = copy(self)
        other.stage, other.blanks = self.stage.forked(), self.blanks.copy()
        return other

    def feed(self, sample: Sample, time: float, wanted: bool) -> np.ndarray:
        fresh, final = self.stage.feed(sample, time, wanted)
        if sample is None and wanted:
            self.blanks.append(fresh.shape[-1] - 1)
        if self.blanks:
            fresh = fresh.copy()
            fresh[:, self.blanks] = _UNSEEN
            self.blanks = [place - final for place in self.blanks if place >= final]
        values = np.concatenate([self.kept, fresh], axis=-1) if self.kept.size else fresh
        self.kept = values[..., : self.kept.shape[-1] + final]
        return values


class _Junction(Stage):
    def __init__(self, node: tree.Junction) -> None:
        self.needed = node.needed
        self.operands = [_Operand(operand) for operand in node.operands]

    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        fed = [each.feed(sample, time, wanted) for each in self.operands]
        values = ranked(self.needed, fed, np.minimum, np.maximum)
        final = min(each.kept.shape[-1] for each in self.operands)
        for each in self.operands:
            each.kept = each.kept[..., final:]
        return values, final


class _Previous(Stage):
    def __init__(self, node: tree.Previous) -> None:
        self.operand = _Operand(node.operand)
        self.before = np.full((2, 1), -np.inf) if node.strong else None  # the last final value

    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        values = self.operand.feed(sample, time, wanted)
        values = np.concatenate([values[:, :1] if self.before is None else self.before, values], -1)
        if final := self.operand.kept.shape[-1]:
            self.before, self.operand.kept = values[:, final : final + 1], _NOTHING
        return values[:, :-1], final


class _Next(Stage):
    def __init__(self, operand: Formula) -> None:
        self.operand, self.open, self.reading = _Operand(operand), 0, True

    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        values = self.operand.feed(sample, time, self.reading)  # one sample more than is wanted
        self.open, self.reading = self.open + wanted, wanted
        values = np.concatenate([values[:, 1:], _UNSEEN], -1)[:, : self.open]
        final = max(self.operand.kept.shape[-1] - 1, 0)
        self.open, self.operand.kept = self.open - final, self.operand.kept[:, final:]
        return values, final


class _Past(Stage):
    def __init__(self, node: tree.Past) -> None:
        self.node, self.operands = tree.mirrored(node), [_Operand(c) for c in node.children]
        self.times = np.empty(0)  # of the operands' samples; the last `open` are its own too
        self.open = 0

    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        self.open += wanted
        if not self.open:
            return _NOTHING, 0
        if wanted:
            self.times = np.concatenate([self.times, (time,)])
        operands = [each.feed(sample, time, wanted)[:, ::-1] for each in self.operands]
        timeline = Timeline(self.times, recorded=True)
        values = over_window(timeline.mirrored(), self.node, operands, _UNSEEN, self.open)
        settled = min(each.kept.shape[-1] for each in self.operands)
        final, self.open = self.open - (timeline.size - settled), timeline.size - settled
        if settled > _MERGE_EVERY:
            self._forget(timeline, settled - 1)
        return values[:, ::-1], final

    def _forget(self, timeline: Timeline, latest: int) -> None:
        """Drop the samples that no window from `latest` on holds, or merge those that all hold."""
        window = self.node.window
        if window.high < math.inf:
            old = timeline.reach_back(window, latest)
            merged = [each.kept[:, old : old + 1] for each in self.operands]
        elif (old := timeline.reach_back(tree.Window(0, window.low), latest)) >= _MERGE_EVERY:
            value = _summary(self.node, [each.kept[:, old::-1] for each in self.operands])
            merged = [np.full_like(value, np.inf), value][-len(self.operands) :]
        else:
            return
        for each, first in zip(self.operands, merged, strict=True):
            each.kept = np.concatenate([first, each.kept[:, old + 1 :]], -1)
        self.times = self.times[old:]


def _summary(node: tree.Temporal, stretch: list[np.ndarray]) -> np.ndarray:
    """The value of `node` over the whole of a stretch of its operands."""
    timeline = Timeline(np.arange(stretch[0].shape[-1]))
    return over_window(timeline, replace(node, window=tree.Window()), stretch, _UNSEEN, 1)


class _Temporal(Stage):
    def __init__(self, node: tree.Temporal) -> None:
        self.node, self.operands = node, [_Operand(child) for child in node.children]
        self.times = np.empty(0)  # of the operands' samples; the first `open` are its own too
        self.open, self.closed = 0, False

    def feed(self, sample: Sample, time: float, wanted: bool) -> Report:
        window = self.node.window
        # Operands are wanted up to the first sample that shows the last window to have closed.
        # A sample at its very end does not, since the next may have the same stamp.
        reading = wanted or not self.closed
        self.open += wanted
        if not self.open:
            return _NOTHING, 0
        if reading:
            self.times = np.concatenate([self.times, (time,)])
        operands = [each.feed(sample, time, reading) for each in self.operands]
        timeline = Timeline(self.times, recorded=True)
        values = over_window(timeline, self.node, operands, _UNSEEN, self.open)

        first, last = timeline.span(window, self.open)
        settled = min(each.kept.shape[-1] for each in self.operands)
        self.closed = bool(last[-1] < timeline.size - 1)
        final = int(last.searchsorted(min(settled, timeline.size - 1)))
        if not wanted and not final:
            # The newest sample stays, since it marks how far time has come.
            self._merge(
                max(int(first[-1]), self.open), min(int(last[0]), settled, timeline.size - 1)
            )
        self.open -= final
        self.times = self.times[final:]
        for each in self.operands:
            each.kept = each.kept[..., final:]
        return values, final

    def _merge(self, start: int, stop: int) -> None:
        """Replace samples that lie in every open window by two that have the same effect."""
        if stop - start < _MERGE_EVERY:
            return
        stretch = [each.kept[..., start:stop] for each in self.operands]
        value = _summary(self.node, stretch)
        pairs = [[value, value]]
        if isinstance(self.node, tree.Until):
            never = np.full_like(value, -np.inf)
            pairs = [[-never, stretch[0].min(-1, keepdims=True)], [value, never]]
        for each, pair in zip(self.operands, pairs, strict=True):
            each.kept = np.concatenate([each.kept[..., :start], *pair, each.kept[..., stop:]], -1)
        self.times = np.delete(self.times, slice(start + 2, stop))
