"""Expression graphs.

Dynamics, predicates and costs are all `Expr`, whether they came from text or from a Python
function, so one description serves NumPy, JAX, plain floats and symbolic derivatives.
"""

from collections.abc import Callable, Mapping, Sequence

from stlguide.expr.syntax import (
    Expr,
    Operand,
    apply,
    as_expr,
    check_operand,
    from_rows,
    nodes,
    number,
    signal,
    to_rows,
)

TIME = "t"


def names(*roots: Expr) -> list[str]:
    """The signals that the expressions read, in order of first use."""
    return [node.name for node in nodes(roots) if node.op == "name"]


def rebuild(
    roots: Sequence[Expr], build: Callable[[Expr, tuple[Expr, ...]], Expr]
) -> tuple[Expr, ...]:
    """Copy the graphs bottom-up; `build(node, new_args)` makes each new node."""
    new: dict[Expr, Expr] = {}
    for node in nodes(roots):
        new[node] = build(node, tuple(map(new.__getitem__, node.args)))
    return tuple(new[root] for root in roots)


def substitute(roots: Sequence[Expr], values: Mapping[str, Operand]) -> tuple[Expr, ...]:
    """Replace signals by expressions or numbers, all at once."""

    def build(node: Expr, args: tuple[Expr, ...]) -> Expr:
        if not args:
            return as_expr(values[node.name]) if node.name in values else node
        return node if args == node.args else Expr(node.op, args)

    return rebuild(roots, build)
