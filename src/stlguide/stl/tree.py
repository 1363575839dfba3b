"""The syntax tree of formulas. In Python, combine them with `&`, `|`, `~` and the methods below."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from stlguide.expr.tree import Expr
from stlguide.runtime.errors import InputError


@dataclass(frozen=True)
class Window:
    """A closed interval of time ahead. With `high` infinite it runs to the last sample."""

    low: float = 0.0
    high: float = math.inf

    def __post_init__(self) -> None:
        shown = f"[{self.low:g}, {self.high:g}]"
        if not 0 <= self.low < math.inf:
            raise InputError(f"the interval {shown} must start at a finite time, 0 or later")
        if not self.low <= self.high:
            raise InputError(f"the interval {shown} is reversed: it ends before it starts")


class Formula:
    @property
    def children(self) -> tuple[Formula, ...]:
        return ()

    def __and__(self, other: Formula) -> Formula:
        return And((*(self.operands if isinstance(self, And) else (self,)), _checked(other)))

    def __or__(self, other: Formula) -> Formula:
        return Or((*(self.operands if isinstance(self, Or) else (self,)), _checked(other)))

    def __invert__(self) -> Formula:
        return Not(self)

    def __bool__(self) -> bool:
        raise TypeError(
            "a formula has no truth value in Python: write & | ~ for and, or, not, "
            "and (a <= x) & (x <= b) for a chain"
        )

    def __str__(self) -> str:
        from stlguide.stl.printing import show

        return show(self)

    def implies(self, other: Formula) -> Formula:
        return Implies(self, _checked(other))

    def always(self, low: float = 0.0, high: float = math.inf) -> Formula:
        return Always(self, Window(low, high))

    def eventually(self, low: float = 0.0, high: float = math.inf) -> Formula:
        return Eventually(self, Window(low, high))

    def until(
        self, other: Formula, low: float = 0.0, high: float = math.inf, *, inclusive: bool = True
    ) -> Formula:
        return Until(self, _checked(other), Window(low, high), inclusive)

    def named(self, name: str) -> Formula:
        """The same formula, called `name` in messages and pictures."""
        return Named(self, name)


def _checked(operand: object) -> Formula:
    if not isinstance(operand, Formula):
        raise TypeError(f"{operand!r} is not a formula; for equality write x.equals(1)")
    return operand


@dataclass(frozen=True)
class Constant(Formula):
    value: bool


@dataclass(frozen=True)
class Comparison(Formula):
    left: Expr
    op: str  # one of <= >= < > == !=
    right: Expr

    @property
    def margin(self) -> Expr:
        """The robustness of the comparison."""
        if self.op in ("==", "!="):
            distance = abs(self.left - self.right)
            return -distance if self.op == "==" else distance
        return self.left - self.right if self.op in (">=", ">") else self.right - self.left


@dataclass(frozen=True)
class Unary(Formula):
    operand: Formula

    @property
    def children(self) -> tuple[Formula, ...]:
        return (self.operand,)


@dataclass(frozen=True)
class Binary(Formula):
    left: Formula
    right: Formula

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.left, self.right


@dataclass(frozen=True)
class Junction(Formula):
    operands: tuple[Formula, ...]

    @property
    def children(self) -> tuple[Formula, ...]:
        return self.operands


@dataclass(frozen=True)
class Named(Unary):
    name: str


@dataclass(frozen=True)
class Not(Unary):
    pass


@dataclass(frozen=True)
class And(Junction):
    pass


@dataclass(frozen=True)
class Or(Junction):
    pass


@dataclass(frozen=True)
class Implies(Binary):
    pass


@dataclass(frozen=True)
class Always(Unary):
    window: Window = Window()


@dataclass(frozen=True)
class Eventually(Unary):
    window: Window = Window()


@dataclass(frozen=True)
class Until(Binary):
    """`left` holds from now until `right` does; if `inclusive`, at that sample too."""

    window: Window = Window()
    inclusive: bool = True


Temporal = Always | Eventually | Until


def subformulas(formula: Formula) -> Iterator[Formula]:
    """The formula and all below it, parents first."""
    stack = [formula]
    while stack:
        node = stack.pop()
        yield node
        stack += node.children[::-1]


def transformed(formula: Formula, change: Callable[[Formula], Formula]) -> Formula:
    """The formula with `change` applied to every part, children first."""
    return change(with_children(formula, [transformed(c, change) for c in formula.children]))


def with_children(formula: Formula, parts: list[Formula]) -> Formula:
    if isinstance(formula, Unary):
        return replace(formula, operand=parts[0])
    if isinstance(formula, Binary):
        return replace(formula, left=parts[0], right=parts[1])
    return replace(formula, operands=tuple(parts)) if isinstance(formula, Junction) else formula


def margins(*formulas: Formula) -> list[Expr]:
    """The margin of every comparison in the formulas."""
    return [n.margin for f in formulas for n in subformulas(f) if isinstance(n, Comparison)]
