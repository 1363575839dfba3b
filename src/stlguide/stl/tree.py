"""The syntax tree of formulas, and walks over it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from stlguide.expr.syntax import (
    Always,
    And,
    Binary,
    Comparison,
    Constant,
    Eventually,
    Expr,
    Formula,
    Implies,
    Junction,
    Named,
    Not,
    Or,
    Unary,
    Until,
    Window,
)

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
    parts = tuple(transformed(child, change) for child in formula.children)
    if isinstance(formula, Unary):
        formula = replace(formula, operand=parts[0])
    elif isinstance(formula, Binary):
        formula = replace(formula, left=parts[0], right=parts[1])
    elif isinstance(formula, Junction):
        formula = replace(formula, operands=parts)
    return change(formula)


def margins(*formulas: Formula) -> list[Expr]:
    """The margin of every comparison in the formulas."""
    return [n.margin for f in formulas for n in subformulas(f) if isinstance(n, Comparison)]
