"""Predicates: the parts of a formula that speak of one sample, each as a single expression."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from stlguide.expr.arrays import constant
from stlguide.expr.operators import fold
from stlguide.expr.tree import Expr, Operand, apply, nodes, number, substitute
from stlguide.runtime.errors import InputError
from stlguide.stl.tree import (
    And,
    AtLeast,
    Comparison,
    Constant,
    Formula,
    Implies,
    Named,
    Not,
    Or,
    is_timed,
    transformed,
)

# Adding two minima multiplies their pieces. Past this many, an expression keeps its kinks inside.
_MOST_PIECES = 256
_CHOICES = ("min", "max", "rank")


# A comparison's margin, given whether it stands under a negation.
Measure = Callable[[Comparison, bool], Expr]


def margin_of(formula: Formula, measure: Measure | None = None, negated: bool = False) -> Expr:
    """The robustness of a formula that has no temporal operator."""
    if isinstance(formula, Comparison):
        return measure(formula, negated) if measure else formula.margin
    if isinstance(formula, Constant):
        return number(math.inf if formula.value else -math.inf)
    if isinstance(formula, Implies):
        formula = Or((Not(formula.left), formula.right))
    negated ^= isinstance(formula, Not)
    parts = [margin_of(child, measure, negated) for child in formula.children]
    match formula:
        case Named():
            return parts[0]
        case Not():
            return -parts[0]
        case And():
            return apply("min", *parts)
        case Or():
            return apply("max", *parts)
        case AtLeast():
            return apply("rank", formula.count, *parts)
    raise AssertionError(f"{formula} is temporal")


def is_true(formula: Formula) -> bool:
    """The truth of a formula that reads no signal."""

    def measure(part: Comparison, _: bool) -> Expr:
        margin = constant(part.margin)
        return number(1 if margin > 0 or (margin == 0 and part.op in ("<=", ">=", "==")) else -1)

    if is_timed(formula):
        raise InputError("expected a fixed condition, with no temporal operator")
    return constant(margin_of(formula, measure)) > 0


def substituted(formula: Formula, values: Mapping[str, Operand]) -> Formula:
    """The formula with signals replaced by expressions or numbers."""
    return with_sides(formula, lambda sides: substitute(sides, values))


def with_sides(formula: Formula, rewrite: Callable[[list[Expr]], Sequence[Expr]]) -> Formula:
    """The formula with the two sides of each comparison rewritten."""

    def change(part: Formula) -> Formula:
        if not isinstance(part, Comparison):
            return part
        left, right = rewrite([part.left, part.right])
        return replace(part, left=left, right=right)

    return transformed(formula, change)


def split_kinks(margin: Expr) -> Expr:
    """The same function with `min`, `max` and `abs` lifted to the top, where that is possible.

    `1 - max(abs(x), y)` becomes `min(1 - x, 1 + x, 1 - y)`: a tree of choices over smooth pieces.
    A `rank` is lifted too, and stays one node.
    """
    lifted: dict[Expr, Expr] = {}
    counts: dict[Expr, int] = {}  # of pieces, at most
    for node in nodes([margin]):
        below = [counts[arg] for arg in node.args]
        count = sum(below) if node.op in _CHOICES else math.prod(below)
        count *= 2 if node.op in ("abs", "norm") and len(below) == 1 else 1
        if node.args and count <= (_MOST_PIECES if count > sum(below) else 64 * _MOST_PIECES):
            lifted[node] = _lift(node.op, tuple(lifted[arg] for arg in node.args))
        else:  # a product hides a choice from what reads the result
            lifted[node] = 1 * node if node.op in _CHOICES else node
        counts[node] = count if lifted[node].op in _CHOICES else 1
    return lifted[margin]


def pieces(lifted: Expr) -> list[Expr]:
    """The smooth pieces at the leaves of a tree of choices."""
    if lifted.op not in ("min", "max"):
        return [lifted]
    return [piece for arg in lifted.args for piece in pieces(arg)]


def conjuncts(lifted: Expr) -> tuple[Expr, ...]:
    """The parts of a tree of choices that must all hold."""
    return lifted.args if lifted.op == "min" else (lifted,)


def _choice(op: str, args: list[Expr]) -> Expr:
    flat = dict.fromkeys(part for arg in args for part in (arg.args if arg.op == op else (arg,)))
    return Expr(op, tuple(flat)) if len(flat) > 1 else next(iter(flat))


def _lift(op: str, args: tuple[Expr, ...]) -> Expr:
    if all(arg.op == "number" for arg in args):
        return fold(op, args)
    if op in ("min", "max"):
        return _choice(op, list(args))
    if op == "abs" or (op == "norm" and len(args) == 1):
        return _choice("max", [args[0], _lift("neg", args)])
    if op == "neg" and args[0].op in ("neg", "-"):
        inner = args[0].args
        return inner[0] if len(inner) == 1 else inner[1] - inner[0]
    for place, arg in enumerate(args):
        direction = _monotony(op, args, place)
        if direction and arg.op == "rank":
            rank, *options = arg.args
            parts = [_lift(op, (*args[:place], part, *args[place + 1 :])) for part in options]
            return apply("rank", rank if direction > 0 else len(parts) + 1 - rank.value, *parts)
        if direction and arg.op in ("min", "max"):
            outer = arg.op if direction > 0 else {"min": "max", "max": "min"}[arg.op]
            parts = [_lift(op, (*args[:place], part, *args[place + 1 :])) for part in arg.args]
            return _choice(outer, parts)
    return Expr(op, args)


def _monotony(op: str, args: tuple[Expr, ...], place: int) -> float:
    """Positive if `op` rises with the operand at `place`, negative if it falls, else zero."""
    if op == "+" or (op == "-" and place == 0):
        return 1
    if op in ("neg", "-"):
        return -1
    other = args[-1 - place]
    if other.op == "number" and (op == "*" or (op == "/" and place == 0)):
        return other.value
    return 0
