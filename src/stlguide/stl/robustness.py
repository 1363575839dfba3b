"""Exact robustness and truth, as bounds over all that could follow the last sample."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from stlguide.expr.operators import array_functions
from stlguide.expr.selection import ranked
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, names
from stlguide.stl import tree
from stlguide.stl.folds import Array, namespace
from stlguide.stl.timeline import Timeline, as_timeline
from stlguide.stl.tree import Comparison, Formula

Bounds = tuple[Array, Array]  # lower and upper; one object twice where nothing is unknown
_WORDS = "inconclusive", "satisfied", "violated"
TINY = sys.float_info.min
# NumPy works on about this many values at a time, which stay in the cache and need no new pages.
_BLOCK = 1 << 15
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
        if not self.lower.ndim:
            return _WORDS[bool(self.satisfied) + 2 * bool(self.violated)]
        return np.array(_WORDS)[self.satisfied + 2 * self.violated]


@lru_cache(maxsize=4096)
def tape_of(is_flag: bool, left: Expr, op: str, right: Expr) -> Tape:
    """The margin of a comparison."""
    margin = (tree.Flag if is_flag else Comparison)(left, op, right).margin
    return Tape(names(margin), [margin])


def unknown_where_read(tape: Tape, arguments: Sequence[Array], values: Array) -> Array:
    """The `values` of a tape on a log: NaN wherever an argument is."""
    for argument in arguments if tape.hides_nan else ():
        values = np.where(np.isnan(argument), np.nan, values)
    return values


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
        self._origin = timeline.times[0]
        self.functions = _functions(self.xp)
        self._known: dict[tuple[int, int], Bounds] = {}
        self._whole, self._start = (signals, timeline), 0

    def operators(self, timeline: Timeline) -> Any:
        """What has the `minimum`, `maximum` and `until` over the windows of `timeline`."""
        return timeline

    def since(self, sample: int) -> Self:
        """The same, counted from `sample`, which may be negative. The past stays in sight."""
        if not sample:
            return self
        later, (signals, timeline), start = copy(self), self._whole, self._start + sample
        later.signals = {name: values[..., start:] for name, values in signals.items()}
        later.timeline, later._known, later._start = timeline.part(start, timeline.size), {}, start
        return later

    def lower(self, formula: Formula) -> Array:
        """The lower bound at the first sample, in the shape of the batch."""
        batch = np.broadcast_shapes(*(values.shape[:-1] for values in self.signals.values()))
        with np.errstate(all="ignore"):
            return self.xp.broadcast_to(self.bounds(formula, 1)[0][..., 0], batch)

    def bounds(self, node: Formula, count: int) -> Bounds:
        """The bounds at the first `count` samples. Later samples cost nothing unless needed."""
        if count > 2 * _BLOCK and (length := self._block_length(node, count)):
            lower, upper = bounds = self._in_blocks(node, count, length)
        else:
            lower, upper = bounds = self._RULES[type(node)](self, node, count)
        if self.timeline.blank is None or not (blank := self.timeline.blank[:count]).any():
            return bounds
        return np.where(blank, -math.inf, lower), np.where(blank, math.inf, upper)

    def _block_length(self, node: Formula, count: int) -> int | None:
        """How many samples to take at a time, if that wastes little on what their windows share."""
        duration = self.timeline.times[count - 1] - self.timeline.times[0]
        length = _BLOCK + 8 * count * _extent(node) / duration if duration else math.inf
        return int(length) if self.xp is np and 2 * length < count else None

    def _in_blocks(self, node: Formula, count: int, length: int) -> Bounds:
        whole: list[np.ndarray] = []
        for start, stop in _blocks(range(count), length):
            lower, upper = self._RULES[type(node)](self.since(start), node, stop - start)
            whole = whole or [np.empty((*lower.shape[:-1], count), lower.dtype)]
            if lower is not upper and len(whole) == 1:
                whole.append(whole[0].copy())
            for kept, values in zip(whole, (lower, upper), strict=False):
                kept[..., start:stop] = values
        return whole[0], whole[-1]

    def _comparison(self, node: Comparison, count: int) -> Bounds:
        return self.comparison(node, count)

    def _constant(self, node: tree.Constant, count: int) -> Bounds:
        values = self.xp.full(count, math.inf if node.value else -math.inf)
        return values, values

    def _named(self, node: tree.Named, count: int) -> Bounds:
        if count > 2 * _BLOCK:
            return self.bounds(node.operand, count)
        if (id(node), count) not in self._known:
            self._known[id(node), count] = self.bounds(node.operand, count)
        return self._known[id(node), count]

    def _not(self, node: tree.Not, count: int) -> Bounds:
        return negated(self.bounds(node.operand, count))

    def _junction(self, node: tree.Junction, count: int) -> Bounds:
        pick = self.least if type(node) is tree.And else self.most
        result = self.bounds(node.operands[0], count)
        for operand in node.operands[1:]:
            result = _joined(pick, result, self.bounds(operand, count))
        return result

    def _at_least(self, node: tree.AtLeast, count: int) -> Bounds:
        operands = [self.bounds(operand, count) for operand in node.operands]
        return ranked(
            node.count, operands, partial(_joined, self.least), partial(_joined, self.most)
        )

    def _implies(self, node: tree.Implies, count: int) -> Bounds:
        unless = negated(self.bounds(node.left, count))
        return _joined(self.most, unless, self.bounds(node.right, count))

    def _temporal(self, node: tree.Temporal, count: int) -> Bounds:
        reach = self.timeline.reach(node.window, count)
        if count == 1 and reach > 2 * _BLOCK and (bounds := self._reduced(node, reach)):
            return bounds
        operands = [self.bounds(child, reach) for child in node.children]
        return self._over_windows(node, operands, self.timeline, count)

    def _reduced(self, node: tree.Temporal, reach: int) -> Bounds | None:
        """One long window of a `G` or an `F`, a block at a time, so no whole signal is stored."""
        if isinstance(node, tree.Until) or self.operators(self.timeline) is not self.timeline:
            return None
        length, samples = self._block_length(node.operand, reach), self.timeline.read_by(node, 0)
        if not (length and samples):
            return None
        pick, found = np.minimum if isinstance(node, tree.Always) else np.maximum, None
        for start, stop in _blocks(samples, length):
            block = self.since(start).bounds(node.operand, stop - start)
            lower = pick.reduce(block[0], axis=-1, keepdims=True)
            upper = lower if block[0] is block[1] else pick.reduce(block[1], axis=-1, keepdims=True)
            found = _joined(pick, found, (lower, upper)) if found else (lower, upper)
        if found and self.timeline.unknown(node.window, 1) is not None:
            return pick(found[0], -math.inf), pick(found[1], math.inf)
        return found

    def _past(self, node: tree.Past, count: int) -> Bounds:
        """The future operator, on the samples reversed."""
        back = self._start - self._whole[1].reach_back(node.window, self._start)
        earlier = self.since(-back)
        operands = [_reversed(earlier.bounds(child, back + count)) for child in node.children]
        mirror = earlier.timeline.part(0, back + count).mirrored()
        return _reversed(self._over_windows(tree.mirrored(node), operands, mirror, count))

    def _previous(self, node: tree.Previous, count: int) -> Bounds:
        if self._start:
            return self.since(-1).bounds(node.operand, count)

        def delayed(values: Array) -> Array:
            first = self.xp.minimum(values[..., :1], -math.inf if node.strong else math.inf)
            return self.xp.concatenate([first, values[..., : count - 1]], axis=-1)

        lower, upper = self.bounds(node.operand, max(count - 1, 1))
        return (shifted := delayed(lower)), shifted if lower is upper else delayed(upper)

    def _next(self, node: tree.Next, count: int) -> Bounds:
        if count < self.timeline.size:
            return self.since(1).bounds(node.operand, count)

        def advanced(values: Array, unseen: float) -> Array:
            last = self.xp.full_like(values[..., :1], unseen)
            return self.xp.concatenate([values[..., 1:], last], axis=-1)

        lower, upper = self.bounds(node.operand, count)
        return advanced(lower, -math.inf), advanced(upper, math.inf)

    def _over_windows(
        self, node: tree.Temporal, operands: Sequence[Bounds], timeline: Timeline, count: int
    ) -> Bounds:
        (lowers, uppers), operators = zip(*operands, strict=True), self.operators(timeline)
        if lowers[0] is uppers[0] and lowers[-1] is uppers[-1]:
            unknown = timeline.unknown(node.window, count)
            if unknown is None or type(node) is not tree.Until:
                # One pass serves both bounds: what is unknown can only lower G, or raise F.
                neutral = math.inf if type(node) is tree.Always else -math.inf
                seen = over_window(operators, node, lowers, neutral, count)
                other = seen if unknown is None else self.xp.where(unknown, -neutral, seen)
                return (other, seen) if neutral > 0 else (seen, other)
        lower = over_window(operators, node, lowers, -math.inf, count)
        return lower, over_window(operators, node, uppers, math.inf, count)

    _RULES: ClassVar[dict[type, Callable[..., Bounds]]] = {
        **dict.fromkeys([Comparison, tree.Flag], _comparison),
        tree.Constant: _constant,
        tree.Named: _named,
        tree.Not: _not,
        tree.Implies: _implies,
        tree.AtLeast: _at_least,
        **dict.fromkeys([tree.And, tree.Or], _junction),
        **dict.fromkeys([tree.Always, tree.Eventually, tree.Until], _temporal),
        **dict.fromkeys([tree.Historically, tree.Once, tree.Since], _past),
        tree.Previous: _previous,
        tree.Next: _next,
    }

    def comparison(self, node: Comparison, count: int) -> Bounds:
        margin = self.margin(node, count)
        return margin, margin

    def margin(self, node: Comparison, count: int) -> Array:
        tape = tape_of(type(node) is tree.Flag, node.left, node.op, node.right)
        arguments = [self._signal(name, count) for name in tape.inputs]
        (margin,) = tape.run(self.functions, arguments)
        if self.timeline.recorded:
            margin = unknown_where_read(tape, arguments, margin)
        return self.xp.full(count, margin) if isinstance(margin, float) else margin

    def _signal(self, name: str, count: int) -> Array:
        if name == TIME and name not in self.signals:
            return self.xp.asarray(self.timeline.times[:count] - self._origin)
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


def _extent(node: Formula) -> float:
    """How far its windows reach, ahead and back together."""
    own = node.window.high if isinstance(node, tree.Temporal | tree.Past) else 0
    return own + max(map(_extent, node.children), default=0)


def _blocks(samples: range, length: int) -> Iterator[tuple[int, int]]:
    """The last is short, since near the end two bounds must be kept where elsewhere one will do."""
    tail = samples[-min(length // 32 + 1, len(samples))]
    return pairwise([*range(samples.start, tail, length), tail, samples.stop])


def _reversed(bounds: Bounds) -> Bounds:
    lower = bounds[0][..., ::-1]
    return lower, lower if bounds[0] is bounds[1] else bounds[1][..., ::-1]


def _joined(pick: Callable, a: Bounds, b: Bounds) -> Bounds:
    lower = pick(a[0], b[0])
    return lower, lower if a[0] is a[1] and b[0] is b[1] else pick(a[1], b[1])


def evaluate(formula: Formula, signals: Mapping[str, np.ndarray], times: Any) -> Verdict:
    """The verdict at the first sample. `times` are the stamps, or a `Timeline` of them.

    Signals have time on the last axis and broadcast over the others. A NaN that reaches the result
    makes it inconclusive; on a recorded timeline only the comparison that gave it is unknown.
    """
    timeline = as_timeline(times)
    batches = {values.shape[:-1] for values in signals.values()} - {()}
    batch = np.broadcast_shapes(*batches) if batches else ()
    with np.errstate(all="ignore"):
        if not batch or math.prod(batch) * timeline.size <= 4 * _BLOCK:
            return Verdict(*_judge(formula, signals, timeline, batch))
        rows, blocks = max(1, 2 * _BLOCK // (math.prod(batch[1:]) * timeline.size)), []
        for start in range(0, batch[0], rows):
            block = {
                name: v[start : start + rows] if v.ndim > len(batch) and len(v) > 1 else v
                for name, v in signals.items()
            }
            shape = min(rows, batch[0] - start), *batch[1:]
            blocks.append(_judge(formula, block, timeline, shape))
    return Verdict(*map(np.concatenate, zip(*blocks, strict=True)))


def _judge(
    formula: Formula, signals: Mapping[str, np.ndarray], timeline: Timeline, batch: tuple[int, ...]
) -> tuple[np.ndarray, ...]:
    lower, upper = _at_start(Robustness(signals, timeline), formula, batch)
    clear = abs(lower * upper) > 0
    if clear.all() if batch else clear:  # the sign is in doubt only at zero and NaN
        return lower, upper, lower > 0, upper < 0
    lost = (np.isnan(lower) | np.isnan(upper)) & (not timeline.recorded)
    lower, upper = _at_start(Decisive(signals, timeline), formula, batch)
    lower, upper = np.where(lost, -np.inf, lower), np.where(lost, np.inf, upper)
    return plain(lower)[()], plain(upper)[()], lower > 0, upper < 0


def _at_start(semantics: Robustness, formula: Formula, batch: tuple[int, ...]) -> Bounds:
    lower, upper = semantics.bounds(formula, 1)
    if not batch:
        return lower[0], upper[0]
    return np.full(batch, lower[..., 0], float), np.full(batch, upper[..., 0], float)


def lower_bound(formula: Formula, signals: Mapping[str, Array], times: Any) -> Array:
    """The lower bound at the first sample, or -inf for NaN. Works inside `jax.jit`."""
    lower = Robustness(signals, as_timeline(times)).lower(formula)
    return namespace(lower).fmax(lower, -math.inf)
