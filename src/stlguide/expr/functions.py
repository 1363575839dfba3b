"""The language's functions for expressions built in Python: `stlguide.norm(x - 1, y) <= 0.2`."""

from typing import Any, TypeVar

from stlguide.expr.arrays import Array, call
from stlguide.expr.tree import Expr, Operand, check_operand, signal
from stlguide.runtime.entries import check_type

Each = TypeVar("Each", Expr, Array)


def signals(names: str) -> tuple[Expr, ...]:
    """One signal for each name: `x, y, t = signals("x y t")`."""
    check_type("names", names, str, 'text, such as "x y t"')
    return tuple(signal(name) for name in names.replace(",", " ").split())


def sqrt(x: Each | float) -> Each:
    """The square root."""
    return _call("sqrt", x=x)


def exp(x: Each | float) -> Each:
    """The exponential."""
    return _call("exp", x=x)


def log(x: Each | float) -> Each:
    """The natural logarithm."""
    return _call("log", x=x)


def sin(x: Each | float) -> Each:
    """The sine of an angle in radians."""
    return _call("sin", x=x)


def cos(x: Each | float) -> Each:
    """The cosine of an angle in radians."""
    return _call("cos", x=x)


def tan(x: Each | float) -> Each:
    """The tangent of an angle in radians."""
    return _call("tan", x=x)


def tanh(x: Each | float) -> Each:
    """The hyperbolic tangent."""
    return _call("tanh", x=x)


def atan2(y: Each | float, x: Each | Operand) -> Each:
    """The angle of the point (`x`, `y`), in radians."""
    return _call("atan2", y=y, x=x)


def minimum(first: Operand | Array, *others: Operand | Array) -> Any:
    """The least of these values, entry by entry, or of one array."""
    return _call("min", first, *others)


def maximum(first: Operand | Array, *others: Operand | Array) -> Any:
    """The largest of these values, entry by entry, or of one array."""
    return _call("max", first, *others)


def norm(first: Operand | Array, *others: Operand | Array) -> Any:
    """The Euclidean length of the vector with these entries, or of one array."""
    return _call("norm", first, *others)


def _call(op: str, *operands: Operand | Array, **named: Operand | Array) -> Any:
    for name, operand in [*enumerate(operands, 1), *named.items()]:
        if not isinstance(operand, Array):
            check_operand(f"argument {name} of {op}", operand)
    return call(op, *operands, *named.values())
