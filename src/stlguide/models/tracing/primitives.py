"""JAX's arithmetic primitives, on expressions. Truth values are the numbers 0 and 1."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from stlguide.expr.operators import ONE, ZERO, fold, plus, times
from stlguide.expr.tree import Expr, Operand, as_expr, number


def op(name: str, *operands: Operand) -> Expr:
    return fold(name, tuple(map(as_expr, operands)))


def minus(a: Expr, b: Expr) -> Expr:
    return a if b is ZERO else op("-", a, b)


def where(test: Expr, then: Operand, otherwise: Operand) -> Expr:
    """`then` if `test` >= 0, else `otherwise`."""
    if test.op == "number" or then is otherwise:
        return as_expr(then if test.value >= 0 else otherwise)
    return op("where", test, then, otherwise)


def select(index: Expr, *cases: Expr) -> Expr:
    """The case at `index`, or the nearest one. A binary search, so a long table stays shallow."""
    if index.op == "where" and all(branch.op == "number" for branch in index.args[1:]):
        return where(index.args[0], *(select(branch, *cases) for branch in index.args[1:]))

    def among(low: int, high: int) -> Expr:
        if high - low == 1:
            return cases[low]
        middle = (low + high) // 2
        if index.op == "number":
            return among(middle, high) if index.value >= middle else among(low, middle)
        return where(op("-", index, middle - 0.5), among(middle, high), among(low, middle))

    return among(0, len(cases))


def negation(truth: Expr) -> Expr:
    return select(truth, ONE, ZERO) if truth.op in ("where", "number") else op("-", 1, truth)


def truncate(a: Expr) -> Expr:
    return where(a, op("floor", a), op("neg", op("floor", op("neg", a))))


def equal(a: Expr, b: Expr) -> Expr:
    # JAX's own functions test for NaN and infinity, which a run that counts never holds.
    if a is b or math.isinf(a.value) or math.isinf(b.value):
        return number(a is b)
    return where(op("neg", op("abs", minus(a, b))), 1, 0)


def integer_power(a: Expr, exponent: int) -> Expr:
    return ONE if exponent == 0 else a if exponent == 1 else op("^", a, exponent)


def nearest_integer(a: Expr, ties_to_even: bool) -> Expr:
    if not ties_to_even:
        return truncate(plus(a, where(a, 0.5, -0.5)))
    up = op("floor", op("+", a, 0.5))
    tie = equal(minus(up, a), number(0.5))
    return select(tie, up, op("*", 2, op("floor", op("/", up, 2))))


def _other_leg(a: Expr) -> Expr:
    return op("sqrt", minus(ONE, times(a, a)))


_SAME_NAME = ("neg", "abs", "sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "floor", "atan2")
ELEMENTWISE: dict[str, Callable[..., Expr]] = {
    **{name: partial(op, name) for name in (*_SAME_NAME, "min", "max")},
    **dict.fromkeys(["add", "add_any"], plus),
    **dict.fromkeys(["lt", "lt_to"], lambda a, b: where(minus(a, b), 0, 1)),
    **dict.fromkeys(["le", "le_to"], lambda a, b: where(minus(b, a), 1, 0)),
    "gt": lambda a, b: where(minus(b, a), 0, 1),
    "ge": lambda a, b: where(minus(a, b), 1, 0),
    "eq": equal,
    "ne": lambda a, b: negation(equal(a, b)),
    "and": lambda a, b: b if a is ONE else a if b is ONE else op("min", a, b),
    "or": lambda a, b: b if a is ZERO else a if b is ZERO else op("max", a, b),
    "xor": lambda a, b: op("abs", minus(a, b)),
    "not": negation,
    "is_finite": lambda a: number(math.isfinite(a.value)),
    "select_n": select,
    "sub": minus,
    "mul": times,
    "div": lambda a, b: a if b is ONE else op("/", a, b),
    "rem": lambda a, b: minus(a, times(b, truncate(op("/", a, b)))),
    "pow": partial(op, "^"),
    "square": lambda a: times(a, a),
    "rsqrt": lambda a: op("/", 1, op("sqrt", a)),
    "cbrt": lambda a: times(where(a, 1, -1), op("^", op("abs", a), 1 / 3)),
    "sign": lambda a: where(a, where(op("neg", a), 0, 1), -1),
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
        best, position = op("max", best, value), where(minus(best, value), position, index)
    return position


def interpolate(x: Expr, knots: np.ndarray, values: np.ndarray) -> Expr:
    result = values[0]
    for i in range(len(knots) - 1):
        slope = op("/", minus(values[i + 1], values[i]), minus(knots[i + 1], knots[i]))
        past = minus(x, knots[i])
        result = where(past, plus(values[i], times(slope, past)), result)
    return where(minus(x, knots[-1]), values[-1], result)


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
