"""`prev` and `delay` on recorded samples: each becomes one more signal, named as it is written.

A delay reads the last sample at or before that time. Before the start a signal has its first
value, unless it is among the `inputs`, which are 0.
"""

import math
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stlguide.expr.operators import array_functions
from stlguide.expr.past import past_nodes
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, names, rebuild, signal
from stlguide.stl.folds import Array, namespace
from stlguide.stl.predicates import with_sides
from stlguide.stl.robustness import unknown_where_read
from stlguide.stl.timeline import ROUNDING, Timeline
from stlguide.stl.tree import Formula, margins


@dataclass(frozen=True)
class Echo:
    """The signal `name` is `source`, which may read earlier echoes, `delay` later."""

    name: str
    source: Expr
    delay: float | None  # None for one sample

    @cached_property
    def tape(self) -> Tape:
        return Tape(names(self.source), [self.source])

    def of(self, sample: Mapping[str, float] | None) -> float:
        """The source's value at one sample; None is a blank."""
        read = [math.nan] if sample is None else [sample[name] for name in self.tape.inputs]
        return math.nan if any(map(math.isnan, read)) else self.tape.floats(*read)[0]


def with_echoes(formula: Formula) -> tuple[Formula, tuple[Echo, ...]]:
    """The formula with signals in place of its past, and what they are."""
    if not (found := past_nodes(margins(formula))):
        return formula, ()
    called = {node: signal(str(node)) for node in found}

    def present(roots: Sequence[Expr]) -> tuple[Expr, ...]:
        return rebuild(roots, lambda n, args: called.get(n, Expr(n.op, args) if args else n))

    echoes = tuple(
        Echo(called[n].name, present(n.args)[0], n.args[1].value if n.op == "delay" else None)
        for n in found
    )
    return with_sides(formula, present), echoes


@np.errstate(all="ignore")
def recalled(
    echoes: tuple[Echo, ...],
    signals: Mapping[str, Array],
    timeline: Timeline,
    inputs: Collection[str] = (),
) -> dict[str, Array]:
    """The echoes of `signals`, which are NumPy or JAX arrays with time on the last axis."""
    xp, found = namespace(*signals.values()), {}
    # Each signal gets one sample more, which stands for all time before the start.
    known = {TIME: xp.asarray(timeline.times - timeline.times[0]), **signals}
    padded = {
        name: xp.concat([known[name][..., :1] * (name not in inputs), known[name]], axis=-1)
        for name in names(*(echo.source for echo in echoes))
        if name in known
    }
    for echo in echoes:
        arguments = [padded[name] for name in echo.tape.inputs]
        (values,) = echo.tape.run(array_functions(xp), arguments)
        if timeline.recorded:
            values = unknown_where_read(echo.tape, arguments, values)
        if timeline.blank is not None:
            values = np.where(np.r_[False, timeline.blank], np.nan, values)
        earlier = timeline.before(echo.delay) if echo.delay else np.arange(timeline.size) - 1
        padded[echo.name] = values[..., np.r_[0, earlier + 1]]
        found[echo.name] = padded[echo.name][..., 1:]
    return found


class Recall:
    """The same one sample at a time. It keeps only what the delays still reach."""

    def __init__(self, echoes: tuple[Echo, ...], inputs: Collection[str] = ()) -> None:
        self._echoes, self._inputs = echoes, inputs
        self._kept: list[deque[tuple[float, float]]] = []  # times and values, for each echo

    def forked(self) -> "Recall":
        other = Recall(self._echoes, self._inputs)
        other._kept = [kept.copy() for kept in self._kept]
        return other

    def feed(self, sample: dict[str, float] | None, time: float) -> None:
        """Add the echoes to `sample`; None is a blank."""
        if sample and not self._kept:
            before = {name: 0.0 if name in self._inputs else v for name, v in sample.items()}
            for echo in self._echoes:
                before[echo.name] = echo.of(before)
                self._kept.append(deque([(-np.inf, before[echo.name])]))
        for echo, kept in zip(self._echoes, self._kept, strict=True):
            kept.append((time, echo.of(sample)))
            latest = time
            if echo.delay:
                latest -= echo.delay * (1 - ROUNDING) - 4 * np.spacing(abs(time))
            while len(kept) > 2 and kept[1][0] <= latest:
                kept.popleft()
            if sample:
                sample[echo.name] = kept[0][1]
