"""Bounds on an expression that hold for all signals within given ranges."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from stlguide.expr.enclosures import Interval
from stlguide.expr.operators import OPERATORS
from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, names

ANYTHING: Interval = (-math.inf, math.inf)


@np.errstate(all="ignore")
def enclose(tape: Tape, ranges: Sequence[Interval]) -> list[Interval]:
    """An interval for each output, from one for each input. NaN means that nothing is known."""
    return [*map(_interval, tape.run(_RULES, [(low, high) for low, high in ranges]))]


def bounds(expression: Expr, ranges: Mapping[str, Interval]) -> Interval:
    """A signal that is missing from `ranges` may take any value."""
    read = names(expression)
    ((low, high),) = enclose(Tape(read, [expression]), [ranges.get(n, ANYTHING) for n in read])
    return (float(low), float(high)) if low <= high else ANYTHING


def _interval(value: Any) -> Interval:
    return value if isinstance(value, tuple) else (value, value)


def _on_constants_too(rule: Callable[..., Interval]) -> Callable[..., Interval]:
    return lambda *operands: rule(*map(_interval, operands))


_RULES = {name: _on_constants_too(each.enclosure) for name, each in OPERATORS.items()}
