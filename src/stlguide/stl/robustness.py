"""Exact robustness and truth, as bounds over all that could follow the last sample."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import Any

import numpy as np

from stlguide.expressions.tape import Tape, array_functions
from stlguide.expressions.tree import TIME, Expr, names
from stlguide.stl import tree
from stlguide.stl.timeline import Array, Timeline, namespace
from stlguide.stl.tree import Comparison, Formula

Bounds = tuple[Array, Array]  # lower and upper; one object twice where nothing is unknown
_HOLDS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_HOLDS |= {"==": operator.eq, "!=": operator.ne}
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
def tape_of(*outputs: Expr) -> Tape:
    return Tape(names(*outputs), outputs)


def negated(bounds: Bounds) -> Bounds:
    lower = -bounds[1]
    return lower, lower if bounds[0] is bounds[1] else -bounds[0]


class Robustness:
    """The robustness of any subformula over time. Subclasses change what the leaves score."""

    def __init__(self, signals: Mapping[str, Array], timeline: Timeline) -> None:
        self.signals, self.timeline = signals, timeline
        self.xp = namespace(*signals.values())
        self.least, self.most = self.xp.minimum, self.xp.maximum
        self.operators: Any = timeline
        self._named: dict[tuple[int, int], Bounds] = {}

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
            values = [operand[side] for operand in operands]
            if isinstance(node, tree.Until):
                return self.operators.until(*values, node.window, unseen, node.inclusive, count)
            always = isinstance(node, tree.Always)
            extreme = self.operators.minimum if always else self.operators.maximum
            return extreme(*values, node.window, unseen, count)

        lower = bound(0, -math.inf)
        exact = all(low is high for low, high in operands)
        if exact and not self.timeline.meets_unknown(node.window, count):
            return lower, lower
        return lower, bound(1, math.inf)

    def comparison(self, node: Comparison, count: int) -> Bounds:
        (margin,) = self.values(count, node.margin)
        return margin, margin

    def values(self, count: int, *expressions: Expr) -> list[Array]:
        """Each expression at the first `count` samples."""
        tape, xp = tape_of(*expressions), self.xp
        results = tape.run(_functions(xp), [self._signal(name, count) for name in tape.inputs])
        return [xp.full(count, value) if isinstance(value, float) else value for value in results]

    def _signal(self, name: str, count: int) -> Array:
        if name == TIME and name not in self.signals:
            return self.xp.asarray(self.timeline.times[:count] - self.timeline.times[0])
        return self.signals[name][..., :count]


class Tolerant(Robustness):
    """A comparison with no value, such as `log(x) > 0` at x < 0, is unknown at that sample."""

    def comparison(self, node: Comparison, count: int) -> Bounds:
        (margin,) = self.values(count, node.margin)
        return _unknown_where(np.isnan(margin), margin)


class Truth(Robustness):
    """A comparison scores 1 where it holds and -1 where not, so the sign is never in doubt."""

    def comparison(self, node: Comparison, count: int) -> Bounds:
        left, right, margin = self.values(count, node.left, node.right, node.margin)
        signs = np.where(_HOLDS[node.op](left, right), np.float32(1), np.float32(-1))
        return _unknown_where(np.isnan(margin), signs)


def _unknown_where(unknown: np.ndarray, values: np.ndarray) -> Bounds:
    if not unknown.any():
        return values, values
    return np.where(unknown, -np.inf, values), np.where(unknown, np.inf, values)


def _joined(pick: Callable, a: Bounds, b: Bounds) -> Bounds:
    lower = pick(a[0], b[0])
    return lower, lower if a[0] is a[1] and b[0] is b[1] else pick(a[1], b[1])


def evaluate(formula: Formula, signals: Mapping[str, np.ndarray], times: Any) -> Verdict:
    """The verdict at the first sample. `times` are the stamps, or a `Timeline` of them.

    Signals have time on the last axis and broadcast over the others. A NaN that reaches the result
    makes it inconclusive; on a recorded timeline only the comparison that gave it is unknown.
    """
    timeline = times if isinstance(times, Timeline) else Timeline(times)
    batch = np.broadcast_shapes(*{values.shape[:-1] for values in signals.values()})

    def at_start(semantics: type[Robustness]) -> np.ndarray:
        result = np.empty((2, *batch))
        with np.errstate(all="ignore"):
            lower, upper = semantics(signals, timeline).bounds(formula, 1)
        result[0], result[1] = lower[..., 0], upper[..., 0]
        return result + 0.0  # no negative zero

    bounds = at_start(Robustness)
    if timeline.recorded and np.isnan(bounds).any():
        bounds = at_start(Tolerant)
    # Only at zero does the sign of robustness leave the truth open.
    signs = bounds if bounds.all() else np.where(bounds == 0, at_start(Truth), bounds)
    if (lost := np.isnan(bounds).any(0)).any():
        bounds[0], bounds[1] = (
            _unknown_where(lost, bounds[0])[0],
            _unknown_where(lost, bounds[1])[1],
        )
    return Verdict(bounds[0], bounds[1], (signs[0] > 0) & ~lost, (signs[1] < 0) & ~lost)


def lower_bound(formula: Formula, signals: Mapping[str, Array], times: Any) -> Array:
    """The lower bound at the first sample, or -inf for NaN. Works inside `jax.jit`."""
    semantics = Robustness(signals, times if isinstance(times, Timeline) else Timeline(times))
    xp, batch = semantics.xp, np.broadcast_shapes(*(v.shape[:-1] for v in signals.values()))
    with np.errstate(all="ignore"):
        lower = semantics.bounds(formula, 1)[0][..., 0]
    return xp.broadcast_to(xp.where(xp.isnan(lower), -math.inf, lower), batch)
