"""Interval arithmetic: each operator on ranges (low, high), of numbers or of arrays.

NaN at either end means that nothing is known, and that the value may be undefined.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

Interval = tuple[Any, Any]


def rising(function: Callable[..., Any]) -> Callable[..., Interval]:
    return lambda *args: (function(*(a[0] for a in args)), function(*(a[1] for a in args)))


def negative(a: Interval) -> Interval:
    return -a[1], -a[0]


def magnitude(a: Interval) -> Interval:
    return np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])


def subtract(a: Interval, b: Interval) -> Interval:
    return a[0] - b[1], a[1] - b[0]


def multiply(a: Interval, b: Interval) -> Interval:
    if a is b:  # one operand twice: `enclose` gives every node an interval of its own
        low, high = magnitude(a)
        return low * low, high * high
    # A NaN corner is zero times infinity, which adds nothing to the others.
    corners = [x * y for x in a for y in b]
    unknown = np.where(np.isnan(np.maximum(np.maximum(*a), np.maximum(*b))), np.nan, 0)
    return reduce(np.fmin, corners) + unknown, reduce(np.fmax, corners) + unknown


def divide(a: Interval, b: Interval) -> Interval:
    inverse = np.divide(1, b[1]), np.divide(1, b[0])
    return _unless((b[0] <= 0) & (b[1] >= 0), multiply(a, inverse))


def power(a: Interval, b: Interval) -> Interval:
    if np.ndim(b[0]) == 0 and b[0] == b[1] and b[0] % 1 == 0:
        base = a if b[0] % 2 else magnitude(a)
        whole = np.power(base[0], abs(b[0])), np.power(base[1], abs(b[0]))
        return whole if b[0] >= 0 else divide((1.0, 1.0), whole)
    return _unless(a[0] < 0, _hull([np.power(x, y) for x in a for y in b]))


def cosine(a: Interval) -> Interval:
    return _wave(np.cos, 0.0, a)


def sine(a: Interval) -> Interval:
    return _wave(np.sin, math.pi / 2, a)


def tangent(a: Interval) -> Interval:
    return _unless(_passes(a, math.pi / 2, math.pi), (np.tan(a[0]), np.tan(a[1])))


def angle(y: Interval, x: Interval) -> Interval:
    low, high = _hull([np.arctan2(up, across) for up in y for across in x])
    clear = (y[0] > 0) | (y[1] < 0) | (x[0] > 0)  # of the cut along the negative axis
    return np.where(clear, low, -math.pi), np.where(clear, high, math.pi)


def choice(test: Interval, then: Interval, otherwise: Interval) -> Interval:
    either = np.minimum(then[0], otherwise[0]), np.maximum(then[1], otherwise[1])
    surely = np.minimum(*test) >= 0  # a test that has no value takes the other branch
    low, high = (
        np.where(surely, one, np.where(test[1] < 0, other, both))
        for one, other, both in zip(then, otherwise, either, strict=True)
    )
    return low, high


def _wave(function: Callable[..., Any], crest: float, a: Interval) -> Interval:
    low, high = _hull([function(a[0]), function(a[1])])
    return (
        np.where(_passes(a, crest + math.pi, math.tau), -1.0, low),
        np.where(_passes(a, crest, math.tau), 1.0, high),
    )


def _hull(values: list[Any]) -> Interval:
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _passes(a: Interval, phase: float, period: float) -> Any:
    return np.floor((a[1] - phase) / period) >= np.ceil((a[0] - phase) / period)


def _unless(undefined: Any, a: Interval) -> Interval:
    return np.where(undefined, np.nan, a[0]), np.where(undefined, np.nan, a[1])
