"""Automatic differentiation on expression graphs, which keeps zeros and constants visible."""

from collections.abc import Container, Sequence

from stlguide.expr.tape import fold, lower
from stlguide.expr.tree import Expr, apply, nodes, number, substitute

ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)
# Keeps the slope of a norm at its centre zero instead of NaN, in float32 too.
SMALLEST_ROOT = 1e-15


def plus(a: Expr, b: Expr) -> Expr:
    return b if a is ZERO else a if b is ZERO else fold("+", (a, b))


def times(a: Expr, b: Expr) -> Expr:
    if b.op == "number":
        a, b = b, a
    if a is ZERO or b is ZERO:
        return ZERO
    if a.op == "number" and b.op == "*" and b.args[0].op == "number":
        return times(number(a.value * b.args[0].value), b.args[1])
    return b if a is ONE else fold("*", (a, b))


def _partials(node: Expr) -> tuple[Expr, ...]:
    """The derivative of a lowered node with respect to each of its operands."""
    a, b = node.args[0], node.args[-1]
    match node.op:
        case "+":
            return ONE, ONE
        case "-":
            return ONE, MINUS_ONE
        case "*":
            return (times(number(2), a), ZERO) if a is b else (b, a)
        case "/":
            return fold("/", (ONE, b)), -node / b
        case "^":
            lowered_power = fold("^", (a, plus(b, MINUS_ONE)))
            return ZERO if b is ZERO else times(b, lowered_power), node * apply("log", a)
        case "neg":
            return (MINUS_ONE,)
        case "abs":
            return (apply("where", a, 1, -1),)
        case "sqrt":
            return (0.5 / apply("max", node, SMALLEST_ROOT),)
        case "exp":
            return (node,)
        case "log":
            return (1 / a,)
        case "sin":
            return (apply("cos", a),)
        case "cos":
            return (-apply("sin", a),)
        case "tan":
            return (1 + node * node,)
        case "tanh":
            return (1 - node * node,)
        case "floor":
            return (ZERO,)
        case "atan2":
            squared_radius = apply("max", a * a + b * b, SMALLEST_ROOT**2)
            return b / squared_radius, -a / squared_radius
        case "min" | "max":
            first_wins = a - b if node.op == "max" else b - a
            return apply("where", first_wins, 1, 0), apply("where", first_wins, 0, 1)
    raise AssertionError(f"no derivative for {node.op}")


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
            for arg, partial in zip(node.args, _partials(node), strict=True):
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
