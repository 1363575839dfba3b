"""Automatic differentiation on expression graphs, which keeps zeros and constants visible."""

from collections.abc import Container, Sequence

from stlguide.expr.operators import ONE, OPERATORS, SMALLEST_ROOT, ZERO, plus, times
from stlguide.expr.tape import lower
from stlguide.expr.tree import Expr, apply, nodes, number, substitute


def gradients(
    roots: Sequence[Expr], variables: Sequence[str], frozen: Container[Expr] = ()
) -> list[dict[int, Expr]]:
    """For each root, its derivatives that are not zero, keyed by position in `variables`.

    The nodes in `frozen` count as constants.
    """
    roots = lower(roots)
    position = {name: index for index, name in enumerate(variables)}
    slopes: dict[Expr, dict[int, Expr]] = {}
    for node in nodes(roots):
        slope = {position[node.name]: ONE} if node.name in position else {}
        if node.op == "where":
            # Selecting, not multiplying by zero, keeps NaN in the unused branch out.
            test, then, otherwise = node.args[0], slopes[node.args[1]], slopes[node.args[2]]
            for index in then | otherwise:
                slope[index] = apply("where", test, then.get(index, 0), otherwise.get(index, 0))
        elif node not in frozen and any(slopes[arg] for arg in node.args):
            partials = OPERATORS[node.op].partials(node, *node.args)
            for arg, partial in zip(node.args, partials, strict=True):
                for index, inner in slopes[arg].items():
                    slope[index] = plus(slope.get(index, ZERO), times(partial, inner))
        slopes[node] = {index: value for index, value in slope.items() if value is not ZERO}
    return [slopes[root] for root in roots]


def hessian(
    root: Expr, variables: Sequence[str], *, round_norms: bool = False
) -> dict[tuple[int, int], Expr]:
    """The second derivatives that are not zero, keyed by (row, column) with row >= column.

    With `round_norms` a norm curves alike in all directions, as the paraboloid above it does.
    A Newton step on that never overshoots the centre.
    """
    (first,) = gradients([root], variables)
    slopes = list(first.values())
    floor = number(SMALLEST_ROOT)
    frozen = {node for node in nodes(slopes) if floor in node.args} if round_norms else ()
    return {
        (row, column): value
        for row, second in zip(first, gradients(slopes, variables, frozen), strict=True)
        for column, value in second.items()
        if column <= row
    }


def terms(root: Expr) -> dict[Expr, float]:
    """`root` as a sum: each term's constant factor. The constant term is under `ONE`."""
    found: dict[Expr, float] = {}
    stack = [(root, 1.0)]
    while stack:
        node, factor = stack.pop()
        args = node.args
        if node.op in ("+", "-"):
            stack += [(args[1], factor if node.op == "+" else -factor), (args[0], factor)]
        elif node.op == "neg":
            stack.append((args[0], -factor))
        elif node.op == "*" and args[0].op == "number":
            stack.append((args[1], factor * args[0].value))
        elif node.op in ("*", "/") and args[1].value:
            stack.append((args[0], factor * args[1].value ** (1 if node.op == "*" else -1)))
        elif node.op == "number":
            found[ONE] = found.get(ONE, 0.0) + factor * node.value
        else:
            found[node] = found.get(node, 0.0) + factor
    return found


def at_origin(root: Expr, variables: Sequence[str]) -> Expr:
    """The expression with every one of `variables` set to zero."""
    return lower(substitute([root], dict.fromkeys(variables, 0.0)))[0]
