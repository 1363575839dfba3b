"""Expressions and formulas as they stand in messages."""

from stlguide.expr.notation import Printable, show


def brief(value: Printable, width: int = 70) -> str:
    """The text of `value`, cut to fit in a message."""
    text = show(value)
    return text if len(text) <= width else text[: width - 3] + "..."
