"""The language's functions for expressions built in Python: `stlguide.norm(x - 1, y) <= 0.2`."""

from collections.abc import Callable

from stlguide.expr.operators import FUNCTIONS
from stlguide.expr.tree import Expr, Operand, apply, signal


def signals(names: str) -> tuple[Expr, ...]:
    """One signal for each name: `x, y, t = signals("x y t")`."""
    return tuple(signal(name) for name in names.replace(",", " ").split())


def _function(op: str) -> Callable[..., Expr]:
    def function(*arguments: Operand) -> Expr:
        if not arguments or FUNCTIONS[op] not in (None, len(arguments)):
            raise TypeError(f"{op} takes {FUNCTIONS[op] or 'one or more'} argument(s)")
        return apply(op, *arguments)

    function.__name__, function.__doc__ = op, f"The expression `{op}(...)`."
    return function


sqrt, exp, log = map(_function, ["sqrt", "exp", "log"])
sin, cos, tan, tanh, atan2 = map(_function, ["sin", "cos", "tan", "tanh", "atan2"])
minimum, maximum, norm = map(_function, ["min", "max", "norm"])
