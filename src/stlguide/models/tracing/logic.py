"""Comparisons and choices on expressions, true to IEEE 754. Truth values are the numbers 0 and 1.

Signals are finite, but what is computed from them may not be, and a function may test for that.
Those cases are spelled out only where they can arise, so most comparisons stay a single `where`.
"""

import math
import sys
from weakref import WeakKeyDictionary

from stlguide.expr.operators import ONE, ZERO, fold
from stlguide.expr.tree import Expr, Operand, as_expr, number
from stlguide.runtime.errors import InputError
from stlguide.stl.tree import And, Constant, Formula, Or

_LARGEST = number(sys.float_info.max)
# These keep finite operands finite, short of sizes that no run reaches.
_TAME = ("+", "-", "*", "neg", "abs", "min", "max", "floor", "sin", "cos", "tanh", "atan2")
_FINITE: WeakKeyDictionary[Expr, bool] = WeakKeyDictionary()


def op(name: str, *operands: Operand) -> Expr:
    return fold(name, tuple(map(as_expr, operands)))


def minus(a: Expr, b: Expr) -> Expr:
    return a if b is ZERO else op("-", a, b)


def where(test: Expr, then: Operand, otherwise: Operand) -> Expr:
    """`then` if `test` >= 0, else `otherwise`, as also when `test` is NaN."""
    if test.op == "number" or then is otherwise:
        return as_expr(then if test.value >= 0 else otherwise)
    return op("where", test, then, otherwise)


def select(index: Expr, *cases: Expr) -> Expr:
    """The case at `index`, or the nearest one. A binary search, so a long table stays shallow."""
    if index.op == "where" and _picks_a_number(index):
        return where(index.args[0], *(select(branch, *cases) for branch in index.args[1:]))

    def among(low: int, high: int) -> Expr:
        if high - low == 1:
            return cases[low]
        middle = (low + high) // 2
        if index.op == "number":
            return among(middle, high) if index.value >= middle else among(low, middle)
        return where(op("-", index, middle - 0.5), among(middle, high), among(low, middle))

    return among(0, len(cases))


def _picks_a_number(node: Expr, depth: int = 2) -> bool:
    if node.op == "where" and depth:
        return all(_picks_a_number(branch, depth - 1) for branch in node.args[1:])
    return node.op == "number"


def negation(truth: Expr) -> Expr:
    return select(truth, ONE, ZERO) if _picks_a_number(truth) else op("-", 1, truth)


def always_finite(root: Expr) -> bool:
    """Whether finite signals are sure to give a finite value."""
    stack = [root]
    while stack:
        if waiting := [arg for arg in stack[-1].args if arg not in _FINITE]:
            stack += waiting
        else:
            node = stack.pop()
            _FINITE[node] = _stays_finite(node)
    return _FINITE[root]


def _stays_finite(node: Expr) -> bool:
    match node.op, node.args:
        case _, ():
            return math.isfinite(node.value)
        case "where", (_, then, otherwise):
            return _FINITE[then] and _FINITE[otherwise]
        case "/", (a, b) if b.op == "number":
            return _FINITE[a] and abs(b.value) > 0
        case "^", (a, b) if b.op == "number":
            return _FINITE[a] and b.value >= 0 and b.value.is_integer()
    return node.op in _TAME and all(_FINITE[arg] for arg in node.args)


def is_finite(a: Expr) -> Expr:
    return ONE if always_finite(a) else where(minus(_LARGEST, op("abs", a)), 1, 0)


def is_nan(a: Expr) -> Expr:
    return ZERO if always_finite(a) else where(op("abs", a), 0, 1)


def less(a: Expr, b: Expr) -> Expr:
    gap = minus(a, b)
    return where(gap, 0, ONE if always_finite(gap) else where(op("neg", gap), 1, 0))


def at_least(a: Expr, b: Expr) -> Expr:
    return where(minus(a, b), 1, _same_infinity(a, b))


def equal(a: Expr, b: Expr) -> Expr:
    if a is b:
        return negation(is_nan(a))
    if math.isinf(a.value) or math.isinf(b.value):
        return _same_infinity(a, b)
    return where(op("neg", op("abs", minus(a, b))), 1, _same_infinity(a, b))


def _same_infinity(a: Expr, b: Expr) -> Expr:
    """The one case of equal values whose difference is not zero."""
    if always_finite(a) or always_finite(b):
        return ZERO
    return where(minus(op("max", op("min", a, b), op("neg", op("max", a, b))), _LARGEST), 1, 0)


def as_formula(truth: Expr) -> Formula:
    """Read the comparisons back out of a truth value, to recover their margins."""
    match truth.op, truth.args:
        case "number", _:
            return Constant(truth is ONE)
        case "where", (margin, then, _) if _picks_a_number(truth) and then in (ONE, ZERO):
            if margin.op == "abs" or _LARGEST in margin.args:
                raise InputError(
                    "a test for NaN or infinity has no margin; use it in jnp.where, on a value"
                )
            return margin >= 0 if then is ONE else margin < 0
        case "min" | "max", operands:
            return (And if truth.op == "min" else Or)(tuple(map(as_formula, operands)))
        case "-", (one, operand) if one is ONE:
            return ~as_formula(operand)
    raise InputError("combine comparisons with & | ~ only, or return a margin instead")
