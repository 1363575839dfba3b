"""Interval arithmetic: bounds on an expression that hold for all signals within given ranges."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stlguide.expr.tape import NUMPY, Tape
from stlguide.expr.tree import Expr, names

Interval = tuple[float, float]
ANYTHING: Interval = (-math.inf, math.inf)


def bounds(expression: Expr, ranges: Mapping[str, Interval]) -> Interval:
    """A signal that is missing from `ranges` may take any value."""
    read = names(expression)
    with np.errstate(all="ignore"):
        (result,) = Tape(read, [expression]).run(
            _TABLE, [(*ranges.get(n, ANYTHING),) for n in read]
        )
    return _interval(result)


def _interval(value: Interval | float) -> Interval:
    low, high = value if isinstance(value, tuple) else (value, value)
    return (float(low), float(high)) if low <= high else ANYTHING  # NaN tells nothing


def _magnitude(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0.0 for x in a for y in b]
    return min(corners), max(corners)


def _rising(op: str) -> Callable[..., Interval]:
    return lambda *args: (NUMPY[op](*(a[0] for a in args)), NUMPY[op](*(a[1] for a in args)))


_RULES: dict[str, Callable[..., Interval]] = {
    **{op: _rising(op) for op in ("+", "min", "max", "sqrt", "exp", "log", "tanh", "floor")},
    **dict.fromkeys(["sin", "cos"], lambda a: (-1, 1)),
    **dict.fromkeys(["tan", "^"], lambda *args: ANYTHING),
    "atan2": lambda a, b: (-math.pi, math.pi),
    "neg": lambda a: (-a[1], -a[0]),
    "abs": _magnitude,
    "-": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "*": _product,
    "/": lambda a, b: ANYTHING if b[0] <= 0 <= b[1] else _product(a, (1 / b[1], 1 / b[0])),
    "where": lambda test, a, b: (min(a[0], b[0]), max(a[1], b[1])),
}


def _apply(op: str) -> Callable[..., Interval]:
    def rule(*args: Any) -> Interval:
        intervals = [_interval(arg) for arg in args]
        if op == "*" and args[0] is args[1]:  # a square
            intervals = [_magnitude(intervals[0])] * 2
        return _RULES[op](*intervals)

    return rule


_TABLE = {op: _apply(op) for op in _RULES}
