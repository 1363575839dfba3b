"""Expressions and formulas as they stand in messages."""

from stlguide.expr.notation import Printable, show


def brief(value: Printable, width: int = 70) -> str:
    """The text of `value`, cut to fit in a message."""
    text = show(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def rounded(value: float, digits: int = 6) -> str:
    """To so many digits, but never at the cost of the whole part: 101355 is not 1.014e+05."""
    return f"{value:.0f}" if 10**digits - 1 <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"
