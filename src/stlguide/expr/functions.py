"""The language's functions for expressions built in Python: `stlguide.norm(x - 1, y) <= 0.2`."""

from stlguide.expr.tree import Expr, Operand, apply, signal


def signals(names: str) -> tuple[Expr, ...]:
    """One signal for each name: `x, y, t = signals("x y t")`."""
    return tuple(signal(name) for name in names.replace(",", " ").split())


def sqrt(x: Operand) -> Expr:
    return apply("sqrt", x)


def exp(x: Operand) -> Expr:
    return apply("exp", x)


def log(x: Operand) -> Expr:
    return apply("log", x)


def sin(x: Operand) -> Expr:
    return apply("sin", x)


def cos(x: Operand) -> Expr:
    return apply("cos", x)


def tan(x: Operand) -> Expr:
    return apply("tan", x)


def tanh(x: Operand) -> Expr:
    return apply("tanh", x)


def atan2(y: Operand, x: Operand) -> Expr:
    return apply("atan2", y, x)


def minimum(first: Operand, *others: Operand) -> Expr:
    return apply("min", first, *others)


def maximum(first: Operand, *others: Operand) -> Expr:
    return apply("max", first, *others)


def norm(first: Operand, *others: Operand) -> Expr:
    """The Euclidean length of the vector with these entries."""
    return apply("norm", first, *others)
