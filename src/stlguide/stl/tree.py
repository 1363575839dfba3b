"""The syntax tree of formulas, and walks over it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from stlguide.expr.syntax import (
    Always,
    And,
    AtLeast,
    Binary,
    Comparison,
    Constant,
    Eventually,
    Expr,
    Flag,
    Formula,
    Historically,
    Implies,
    Junction,
    Named,
    Next,
    Not,
    Once,
    Or,
    Previous,
    Since,
    Unary,
    Until,
    Window,
)

Temporal = Always | Eventually | Until  # what planning knows: windows into the future
Past = Historically | Once | Since
Shift = Previous | Next
Timed = Temporal | Past | Shift


def mirrored(node: Past) -> Temporal:
    """The operator that `node` is when time runs backwards."""
    if isinstance(node, Since):
        return Until(node.left, node.right, node.window, node.inclusive)
    return (Eventually if isinstance(node, Once) else Always)(node.operand, node.window)


def is_timed(formula: Formula) -> bool:
    """Whether any part of it speaks of other samples than the present one."""
    return any(isinstance(part, Timed) for part in subformulas(formula))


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
