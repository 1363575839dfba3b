"""Exact robustness and truth, as bounds over all that could follow the last sample."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import Any

import numpy as np

from stlguide.expressions.tape import Tape, array_functions
from stlguide.expressions.tree import TIME, Expr, names
from stlguide.stl import tree
from stlguide.stl.folds import Array, namespace
from stlguide.stl.timeline import Timeline, as_timeline
from stlguide.stl.tree import Comparison, Formula

Bounds = tuple[Array, Array]  # lower and upper; one object twice where nothing is unknown
TINY = sys.float_info.min
_functions = cache(array_functions)


@dataclass(frozen=True)
class Verdict:
    """Arrays over the batch. Where neither `satisfied` nor `violated`, it is inconclusive."""

    lower: np.ndarray
    upper: np.ndarray
    satisfied: np.ndarray
    violated: np.ndarray

    @property
    def word(self) -> Any:
        """One of "satisfied", "violated" and "inconclusive"; for a batch, an array of them."""
        words = np.array(["inconclusive", "satisfied", "violated"])
        chosen = words[self.satisfied + 2 * self.violated]
        return chosen if chosen.ndim else str(chosen)


@lru_cache(maxsize=4096)
def tape_of(left: Expr, op: str, right: Expr) -> Tape:
    """The margin of a comparison."""
    margin = Comparison(left, op, right).margin
    return Tape(names(margin), [margin])


def negated(bounds: Bounds) -> Bounds:
    lower = -bounds[1]
    return lower, lower if bounds[0] is bounds[1] else -bounds[0]


def over_window(
    operators: Any, node: tree.Temporal, operands: Sequence[Array], unseen: Any, count: int
) -> Array:
    """Apply a temporal operator with the `minimum`, `maximum` and `until` of a timeline."""
    if isinstance(node, tree.Until):
        return operators.until(*operands, node.window, unseen, node.inclusive, count)
    extreme = operators.minimum if isinstance(node, tree.Always) else operators.maximum
    return extreme(*operands, node.window, unseen, count)


class Robustness:
    """The robustness of any subformula over time. Subclasses change what the leaves score."""

    def __init__(self, signals: Mapping[str, Array], timeline: Timeline) -> None:
        self.signals, self.timeline = signals, timeline
        self.xp = namespace(*signals.values())
        self.least, self.most = self.xp.minimum, self.xp.maximum
        self.operators: Any = timeline
        self.functions = _functions(self.xp)
        self._named: dict[tuple[int, int], Bounds] = {}

    def lower(self, formula: Formula) -> Array:
        """The lower bound at the first sample, in the shape of the batch."""
        batch = np.broadcast_shapes(*(values.shape[:-1] for values in self.signals.values()))
        with np.errstate(all="ignore"):
            return self.xp.broadcast_to(self.bounds(formula, 1)[0][..., 0], batch)

    def bounds(self, node: Formula, count: int) -> Bounds:
        """The bounds at the first `count` samples. Later samples cost nothing unless needed."""
        match node:
            case Comparison():
                return self.comparison(node, count)
            case tree.Named():
                if (id(node), count) not in self._named:
                    self._named[id(node), count] = self.bounds(node.operand, count)
                return self._named[id(node), count]
            case tree.Not():
                return negated(self.bounds(node.operand, count))
            case tree.Junction():
                pick = self.least if isinstance(node, tree.And) else self.most
                parts = (self.bounds(operand, count) for operand in node.operands)
                return reduce(lambda a, b: _joined(pick, a, b), parts)
            case tree.Implies():
                unless = negated(self.bounds(node.left, count))
                return _joined(self.most, unless, self.bounds(node.right, count))
            case tree.Constant():
                values = self.xp.full(count, math.inf if node.value else -math.inf)
                return values, values
        assert isinstance(node, tree.Temporal)
        reach = self.timeline.reach(node.window, count)
        return self.temporal(node, [self.bounds(child, reach) for child in node.children], count)

    def temporal(self, node: tree.Temporal, operands: list[Bounds], count: int) -> Bounds:
        def bound(side: int, unseen: float) -> Array:
            return over_window(self.operators, node, [o[side] for o in operands], unseen, count)

        lower = bound(0, -math.inf)
        exact = all(low is high for low, high in operands)
        if exact and not self.timeline.meets_unknown(node.window, count):
            return lower, lower
        return lower, bound(1, math.inf)

    def comparison(self, node: Comparison, count: int) -> Bounds:
        margin = self.margin(node, count)
        return margin, margin

    def margin(self, node: Comparison, count: int) -> Array:
        tape = tape_of(node.left, node.op, node.right)
        (margin,) = tape.run(self.functions, [self._signal(name, count) for name in tape.inputs])
        return self.xp.full(count, margin) if isinstance(margin, float) else margin

    def _signal(self, name: str, count: int) -> Array:
        if name == TIME and name not in self.signals:
            return self.xp.asarray(self.timeline.times[:count] - self.timeline.times[0])
        return self.signals[name][..., :count]


class Decisive(Robustness):
    """Robustness whose sign is the truth, on NumPy.

    A margin of zero becomes +-TINY, as the comparison holds or not; `plain` undoes that. One with
    no value, such as that of `log(x) > 0` at x < 0, is unknown at that sample.
    """

    def comparison(self, node: Comparison, count: int) -> Bounds:
        margin = self.margin(node, count)
        if not margin.all():
            margin = np.where(margin == 0, at_zero(node), margin.astype(float))
        if not np.isnan(margin.min(initial=0)):
            return margin, margin
        return np.fmax(margin, -np.inf), np.fmin(margin, np.inf)


def at_zero(node: Comparison) -> float:
    return TINY if node.op in ("<=", ">=", "==") else -TINY


def plain(decisive: Any) -> np.ndarray:
    return np.where(np.abs(decisive) == TINY, 0.0, decisive)


def _joined(pick: Callable, a: Bounds, b: Bounds) -> Bounds:
    lower = pick(a[0], b[0])
    return lower, lower if a[0] is a[1] and b[0] is b[1] else pick(a[1], b[1])


def evaluate(formula: Formula, signals: Mapping[str, np.ndarray], times: Any) -> Verdict:
    """The verdict at the first sample. `times` are the stamps, or a `Timeline` of them.

    Signals have time on the last axis and broadcast over the others. A NaN that reaches the result
    makes it inconclusive; on a recorded timeline only the comparison that gave it is unknown.
    """
    timeline = as_timeline(times)
    batch = np.broadcast_shapes(*{values.shape[:-1] for values in signals.values()})

    def at_start(semantics: type[Robustness]) -> np.ndarray:
        result = np.empty((2, *batch))
        with np.errstate(all="ignore"):
            lower, upper = semantics(signals, timeline).bounds(formula, 1)
        result[0], result[1] = lower[..., 0], upper[..., 0]
        return result

    bounds = signs = at_start(Robustness)
    if not np.abs(bounds).min(initial=1) > 0:  # the sign is in doubt only at zero and NaN
        lost = np.isnan(bounds).any(0) & (not timeline.recorded)
        signs = at_start(Decisive)
        signs[0], signs[1] = np.where(lost, -np.inf, signs[0]), np.where(lost, np.inf, signs[1])
        bounds = plain(signs)
    return Verdict(bounds[0], bounds[1], signs[0] > 0, signs[1] < 0)


def lower_bound(formula: Formula, signals: Mapping[str, Array], times: Any) -> Array:
    """The lower bound at the first sample, or -inf for NaN. Works inside `jax.jit`."""
    lower = Robustness(signals, as_timeline(times)).lower(formula)
    return namespace(lower).fmax(lower, -math.inf)
