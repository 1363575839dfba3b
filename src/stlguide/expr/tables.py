"""Arrays as leaves of the graph. Reading one costs the same whatever its size."""

import itertools
from typing import Any, Self

import numpy as np

from stlguide.expr.enclosures import Interval
from stlguide.expr.tree import Expr, Operand, apply

_SERIALS = itertools.count()


class Table(str):
    """The name of a "table" node, which carries its values."""

    values: np.ndarray

    def __new__(cls, values: np.ndarray) -> Self:
        table = super().__new__(cls, f"table{next(_SERIALS)}")
        table.values = np.array(values, float)
        return table


def sampled(values: np.ndarray, position: Operand) -> Expr:
    """`values` at a fractional index: linear in between, and constant beyond the ends."""
    return apply("sampled", position, Expr("table", name=Table(values)))


def interpolate(position: Any, values: np.ndarray) -> Any:
    return np.interp(position, np.arange(len(values)), values)


def enclosure(position: Interval, table: Interval) -> Interval:
    """Exact over a stretch that holds at most two entries, else the range of the whole table."""
    (low, high), values = position, table[0]
    inner = np.minimum(np.ceil(low), high), np.maximum(np.floor(high), low)
    seen = [interpolate(at, values) for at in (low, *inner, high)]
    short = inner[1] - inner[0] <= 1
    return np.where(short, np.min(seen, 0), values.min()), np.where(
        short, np.max(seen, 0), values.max()
    )
