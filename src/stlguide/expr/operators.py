"""What each operator does: on arrays, on single floats, to slopes, to intervals and in C."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from types import ModuleType
from typing import Any

import numpy as np

from stlguide.expr import enclosures, maps, tables
from stlguide.expr.data import Data
from stlguide.expr.selection import ranked
from stlguide.expr.tree import Expr, apply, number

ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)
# Keeps the slope of a norm at its centre zero instead of NaN, in float32 too.
SMALLEST_ROOT = 1e-15


@dataclass(frozen=True)
class Operator:
    operands: int
    # A function of any arrays, or its name in an array namespace such as `numpy` or `jax.numpy`.
    array: Callable[..., Any] | str
    # Many times faster than NumPy on single numbers, but raises where NumPy gives inf or NaN.
    scalar: Callable[..., float]
    # From the node and its operands, its derivative with respect to each operand.
    partials: Callable[..., tuple[Expr, ...]]
    # From the operands' intervals, one that holds every value.
    enclosure: Callable[..., enclosures.Interval]
    # In C99, with {0}, {1} and {2} for the operands. See `control/export/support.c`.
    c: str
    # The kind of data that an operand is, by its place. If any is, `array` takes a namespace first.
    reads: Mapping[int, type[Data]] = field(default_factory=dict)


def fold(op: str, args: tuple[Expr, ...]) -> Expr:
    """The node `op(args)` in the operators that a tape has, computed now if it is constant."""
    if op == "norm":
        squares = [fold("*", (arg, arg)) for arg in args]
        return fold("sqrt", (reduce(lambda a, b: fold("+", (a, b)), squares),))
    if op == "rank":  # rank(k, ...) is the k-th largest
        picks = (lambda a, b: fold("min", (a, b))), (lambda a, b: fold("max", (a, b)))
        return ranked(int(args[0].value), args[1:] or args, *picks)
    if op in ("min", "max") and len(args) != 2:
        return reduce(lambda a, b: fold(op, (a, b)), args)
    if args[0].op == "number" and all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(NUMPY[op](*(arg.value for arg in args)))
    if op in READERS and all(arg.op in ("number", "table") for arg in args):
        operands = (tables.data_of(arg) if arg.op == "table" else arg.value for arg in args)
        return number(NUMPY[op](*operands))
    if op == "^" and args[1] is number(2):
        return apply("*", args[0], args[0])
    return Expr(op, args)


def plus(a: Expr, b: Expr) -> Expr:
    return b if a is ZERO else a if b is ZERO else fold("+", (a, b))


def times(a: Expr, b: Expr) -> Expr:
    if b.op == "number":
        a, b = b, a
    if a is ZERO or b is ZERO:
        return ZERO
    if a.op == "number" and b.op == "*" and b.args[0].op == "number":
        return times(number(a.value * b.args[0].value), b.args[1])
    return b if a is ONE else fold("*", (a, b))


def _function(
    name: str, slope: Callable[[Expr, Expr], Expr], enclosure: Any = None, scalar: Any = None
) -> Operator:
    """A function of one operand that NumPy, `math` and C all have; by default a rising one."""
    return Operator(
        1,
        name,
        scalar or getattr(math, name),
        lambda node, a: (slope(node, a),),
        enclosure or enclosures.rising(getattr(np, name)),
        f"{name}({{0}})",
    )


def _power_partials(node: Expr, a: Expr, b: Expr) -> tuple[Expr, Expr]:
    lowered = fold("^", (a, plus(b, MINUS_ONE)))
    return ZERO if b is ZERO else times(b, lowered), node * apply("log", a)


def _angle_partials(_: Expr, a: Expr, b: Expr) -> tuple[Expr, Expr]:
    squared_radius = apply("max", a * a + b * b, SMALLEST_ROOT**2)
    return b / squared_radius, -a / squared_radius


def _reader(
    function: Callable[..., Any],
    partials: Any,
    enclosure: Any,
    c: str,
    reads: Mapping[int, type[Data]],
) -> Operator:
    return Operator(
        3, function, lambda *args: float(function(np, *args)), partials, enclosure, c, reads
    )


def _of_table(function: Callable[..., Any], slope: Callable[..., Expr], enclosure: Any) -> Operator:
    reads, c = {1: tables.Column, 2: tables.Column}, function.__name__ + "({0}, {1}, {2})"
    return _reader(function, lambda _, *args: (slope(*args), ZERO, ZERO), enclosure, c, reads)


def _of_map(part: int) -> Operator:
    def partials(_: Expr, *args: Expr) -> tuple[Expr, ...]:
        nx, ny, bend = (Expr(op, args) for op in maps.PARTS[part - part % 4 :][1:4])
        twist = -bend * nx * ny
        rows = (nx, ny), (bend * ny * ny, twist), (twist, bend * nx * nx), (ZERO, ZERO)
        return ZERO, *rows[part % 4]

    ranges = {0: maps.clearance_range, 4: maps.opposite_range}
    enclosure = ranges.get(part, lambda *_: (-math.inf, math.inf))
    c = f"survey({part}, {{0}}, {{1}}, {{2}})"
    return _reader(partial(maps.measure, part), partials, enclosure, c, {0: maps.OccupancyMap})


def _choice(first_wins: Expr) -> tuple[Expr, Expr]:
    return apply("where", first_wins, 1, 0), apply("where", first_wins, 0, 1)


# The compiled tape numbers the operators in this order.
OPERATORS: dict[str, Operator] = {
    "+": Operator(
        2, operator.add, operator.add, lambda *_: (ONE, ONE), enclosures.rising(np.add), "{0} + {1}"
    ),
    "-": Operator(
        2, operator.sub, operator.sub, lambda *_: (ONE, MINUS_ONE), enclosures.subtract, "{0} - {1}"
    ),
    "*": Operator(
        2,
        operator.mul,
        operator.mul,
        lambda _, a, b: (times(number(2), a), ZERO) if a is b else (b, a),
        enclosures.multiply,
        "{0} * {1}",
    ),
    "/": Operator(
        2,
        "divide",
        operator.truediv,
        lambda node, a, b: (fold("/", (ONE, b)), -node / b),
        enclosures.divide,
        "{0} / {1}",
    ),
    "^": Operator(2, "power", math.pow, _power_partials, enclosures.power, "pow({0}, {1})"),
    "neg": Operator(
        1, operator.neg, operator.neg, lambda *_: (MINUS_ONE,), enclosures.negative, "-{0}"
    ),
    "abs": Operator(
        1, abs, abs, lambda _, a: (apply("where", a, 1, -1),), enclosures.magnitude, "fabs({0})"
    ),
    "sqrt": _function("sqrt", lambda node, _: 0.5 / apply("max", node, SMALLEST_ROOT)),
    "exp": _function("exp", lambda node, _: node),
    "log": _function("log", lambda _, a: 1 / a),
    "sin": _function("sin", lambda _, a: apply("cos", a), enclosures.sine),
    "cos": _function("cos", lambda _, a: -apply("sin", a), enclosures.cosine),
    "tan": _function("tan", lambda node, _: 1 + node * node, enclosures.tangent),
    "tanh": _function("tanh", lambda node, _: 1 - node * node),
    "floor": _function("floor", lambda *_: ZERO, scalar=lambda a: float(math.floor(a))),
    "atan2": Operator(2, "atan2", math.atan2, _angle_partials, enclosures.angle, "atan2({0}, {1})"),
    "min": Operator(
        2,
        "minimum",
        lambda a, b: a if a < b or a != a else b,
        lambda _, a, b: _choice(b - a),
        enclosures.rising(np.minimum),
        "{0} < {1} || isnan({0}) ? {0} : {1}",
    ),
    "max": Operator(
        2,
        "maximum",
        lambda a, b: a if a > b or a != a else b,
        lambda _, a, b: _choice(a - b),
        enclosures.rising(np.maximum),
        "{0} > {1} || isnan({0}) ? {0} : {1}",
    ),
    # `where(c, a, b)` is a if c >= 0, else b.
    "where": Operator(
        3,
        "where",
        lambda test, then, otherwise: then if test >= 0 else otherwise,
        lambda _, test, *branches: (ZERO, *_choice(test)),
        enclosures.choice,
        "{0} >= 0 ? {1} : {2}",
    ),
    "interp": _of_table(tables.interpolate, tables.slope, tables.linear_range),
    "lookup": _of_table(tables.look_up, lambda *_: ZERO, tables.stepped_range),
    **{name: _of_map(part) for part, name in enumerate(maps.PARTS)},
}
READERS = {name: each.reads for name, each in OPERATORS.items() if each.reads}
# The number of operands of everything that a file or text may hold; None is one or more.
OPERANDS: dict[str, int | None] = {name: each.operands for name, each in OPERATORS.items()}
OPERANDS |= dict.fromkeys(["min", "max", "norm", "rank"])
# Those that text calls by name.
FUNCTIONS = {
    name: count
    for name, count in OPERANDS.items()
    if name.isalnum() and name not in ("neg", "rank", *READERS)
}


def array_functions(xp: ModuleType) -> dict[str, Callable[..., Any]]:
    """Every operator, on an array namespace such as `numpy` or `jax.numpy`."""
    named = {name: each.array for name, each in OPERATORS.items()}
    table = {name: getattr(xp, it) if isinstance(it, str) else it for name, it in named.items()}
    table |= {name: partial(table[name], xp) for name in READERS}
    return table | {"where": lambda test, then, otherwise: xp.where(test >= 0, then, otherwise)}


NUMPY = array_functions(np)
