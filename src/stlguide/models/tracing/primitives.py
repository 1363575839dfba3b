"""JAX's arithmetic primitives, on expressions."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from stlguide.expr.operators import ONE, ZERO, plus, times
from stlguide.expr.tree import Expr, number
from stlguide.models.tracing.logic import (
    always_finite,
    at_least,
    equal,
    is_finite,
    is_nan,
    less,
    minus,
    negation,
    op,
    select,
    where,
)


def truncate(a: Expr) -> Expr:
    return where(a, op("floor", a), op("neg", op("floor", op("neg", a))))


def saturated(a: Expr, limits: np.iinfo) -> Expr:
    """A float as an integer: the nearest one that the type holds, and 0 for NaN."""
    return select(is_nan(a), op("min", op("max", truncate(a), limits.min), limits.max), ZERO)


def wrapped(a: Expr, limits: np.iinfo) -> Expr:
    """An integer as the type holds it after an overflow."""
    span = 2.0**limits.bits
    return minus(a, op("*", span, op("floor", op("/", minus(a, number(limits.min)), span))))


def integer_power(a: Expr, exponent: int) -> Expr:
    return ONE if exponent == 0 else a if exponent == 1 else op("^", a, exponent)


def nearest_integer(a: Expr, ties_to_even: bool) -> Expr:
    if not ties_to_even:
        return truncate(plus(a, where(a, 0.5, -0.5)))
    up = op("floor", op("+", a, 0.5))
    tie = equal(minus(up, a), number(0.5))
    return select(tie, up, op("*", 2, op("floor", op("/", up, 2))))


def _or_nan(a: Expr, result: Expr) -> Expr:
    return select(is_nan(a), result, a)


def _other_leg(a: Expr) -> Expr:
    return op("sqrt", minus(ONE, times(a, a)))


_SAME_NAME = ("neg", "abs", "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "floor", "atan2")
ELEMENTWISE: dict[str, Callable[..., Expr]] = {
    **{name: partial(op, name) for name in (*_SAME_NAME, "min", "max")},
    **dict.fromkeys(["add", "add_any"], plus),
    **dict.fromkeys(["lt", "lt_to"], less),
    **dict.fromkeys(["le", "le_to"], lambda a, b: at_least(b, a)),
    "gt": lambda a, b: less(b, a),
    "ge": at_least,
    "eq": equal,
    "ne": lambda a, b: negation(equal(a, b)),
    "and": lambda a, b: b if a is ONE else a if b is ONE else op("min", a, b),
    "or": lambda a, b: b if a is ZERO else a if b is ZERO else op("max", a, b),
    "xor": lambda a, b: op("abs", minus(a, b)),
    "not": negation,
    "is_finite": is_finite,
    "select_n": select,
    "sub": minus,
    "mul": times,
    "div": lambda a, b: a if b is ONE else op("/", a, b),
    "rem": lambda a, b: minus(a, times(b, truncate(op("/", a, b)))),
    "pow": partial(op, "^"),
    "square": lambda a: times(a, a),
    "rsqrt": lambda a: op("/", 1, op("sqrt", a)),
    "cbrt": lambda a: times(where(a, 1, -1), op("^", op("abs", a), 1 / 3)),
    "sign": lambda a: _or_nan(a, where(a, where(op("neg", a), 0, 1), -1)),
    "ceil": lambda a: op("neg", op("floor", op("neg", a))),
    "clamp": lambda low, a, high: op("min", op("max", a, low), high),
    "exp2": lambda a: op("^", 2, a),
    "expm1": lambda a: minus(op("exp", a), ONE),
    "log1p": lambda a: op("log", plus(ONE, a)),
    "logistic": lambda a: 0.5 + 0.5 * op("tanh", 0.5 * a),
    "sinh": lambda a: 0.5 * (op("exp", a) - op("exp", -a)),
    "cosh": lambda a: 0.5 * (op("exp", a) + op("exp", -a)),
    "asin": lambda a: op("atan2", a, _other_leg(a)),
    "acos": lambda a: op("atan2", _other_leg(a), a),
    "atan": lambda a: op("atan2", a, 1),
    "asinh": lambda a: where(a, 1, -1) * op("log", abs(a) + op("norm", a, 1)),
    "acosh": lambda a: op("log", a + op("sqrt", a * a - 1)),
    "atanh": lambda a: 0.5 * op("log", (1 + a) / (1 - a)),
}


def elementwise(function: Callable[..., Expr], *arrays: np.ndarray) -> np.ndarray:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    columns = (np.broadcast_to(array, shape).flat for array in arrays)
    return np.array(list(map(function, *columns)), object).reshape(shape)


def along(function: Callable[..., Expr], array: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """Reduce `axes` away; `function` takes the elements that lie along them."""
    moved = np.moveaxis(array, axes, range(len(axes)))
    return elementwise(function, *moved.reshape(-1, 1, *moved.shape[len(axes) :]))[0, ...]


def total(*terms: Expr) -> Expr:
    return reduce(plus, terms, ZERO)


def position_of_largest(*values: Expr) -> Expr:
    best, position = values[0], ZERO
    for index, value in enumerate(values[1:], 1):
        if always_finite(best) and always_finite(value):
            position = where(minus(best, value), position, index)
        else:  # the first NaN wins
            position = select(
                op("max", at_least(best, value), is_nan(best)), number(index), position
            )
        best = op("max", best, value)
    return position


def interpolate(x: Expr, knots: np.ndarray, values: np.ndarray) -> Expr:
    """Linear between increasing `knots`, and level beyond them."""
    result = values[0]
    for i in range(len(knots) - 1):
        slope = op("/", minus(values[i + 1], values[i]), minus(knots[i + 1], knots[i]))
        past = minus(x, knots[i])
        result = where(past, plus(values[i], times(slope, past)), result)
    return _or_nan(x, where(minus(x, knots[-1]), values[-1], result))


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Gaussian elimination with row swaps, for (n, n) and (n, k)."""
    rows, n = np.hstack([matrix, right]).tolist(), len(matrix)
    for i in range(n):
        for j in range(i + 1, n):
            if rows[j][i] is not ZERO:
                keep = minus(op("abs", rows[i][i]), op("abs", rows[j][i]))
                pairs = list(zip(rows[i], rows[j], strict=True))
                rows[i] = [where(keep, a, b) for a, b in pairs]
                rows[j] = [where(keep, b, a) for a, b in pairs]
        scale = op("/", 1, rows[i][i])
        rows[i] = [ONE if k == i else times(a, scale) for k, a in enumerate(rows[i])]
        for j in range(n):
            if j != i and (factor := rows[j][i]) is not ZERO:
                rows[j] = [
                    minus(a, times(factor, b)) for a, b in zip(rows[j], rows[i], strict=True)
                ]
                rows[j][i] = ZERO
    return np.array(rows, object)[:, n:]


def cholesky(matrix: np.ndarray) -> np.ndarray:
    factor = np.full(matrix.shape, ZERO)
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = minus(matrix[i, j], total(*map(times, factor[i, :j], factor[j, :j])))
        factor[i, j] = op("sqrt", rest) if i == j else op("/", rest, factor[j, j])
    return factor
