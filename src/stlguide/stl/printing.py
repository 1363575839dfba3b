"""Expressions and formulas as text that parses back to the same thing."""

import math
from itertools import pairwise

from stlguide.expr.tree import Expr
from stlguide.stl import tree
from stlguide.stl.parser import BINDING, PREFIX, SIGN
from stlguide.stl.tokens import CONSTANT_WORDS, INFIX_WORDS, NAME, PREFIX_WORDS, keyword
from stlguide.stl.tree import Formula, Window

_ATOM, _COMPARISON = 11, BINDING["<="]
# Written out, a graph from a Python function can be exponentially long.
_LONGEST = 1_000_000

_Pieces = list[str | tuple[Expr | Formula, int]]  # text, or an operand and its least binding


def show(value: Expr | Formula, *, expand: bool = False) -> str:
    """The text of `value`. A named formula appears by its name, unless `expand`."""
    written: list[str] = []
    stack: _Pieces = [(value, 0)]
    while stack and len(written) < _LONGEST:
        piece = stack.pop()
        if isinstance(piece, str):
            written.append(piece)
            continue
        node, least = piece
        while expand and isinstance(node, tree.Named):
            node = node.operand
        binding, pieces = _expression(node) if isinstance(node, Expr) else _formula(node, expand)
        stack += reversed(pieces if binding >= least else ["(", *pieces, ")"])
    return "".join(written) + ("..." if stack else "")


def brief(value: Expr | Formula, width: int = 70) -> str:
    """The text of `value`, cut to fit in a message."""
    text = show(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def show_window(window: Window) -> str:
    return "" if window == Window() else f"[{_number(window.low)},{_number(window.high)}]"


def _number(value: float) -> str:
    if math.isnan(value):
        return "(0 / 0)"
    return "pi" if value == math.pi else repr(float(value)).removesuffix(".0")


def _name(name: str) -> str:
    word = keyword(name)
    if NAME.fullmatch(name) and not (word in PREFIX_WORDS | INFIX_WORDS or word in CONSTANT_WORDS):
        return name
    quote = next((quote for quote in "`\"'" if quote not in name), "`")
    return quote + name + quote


def _joined(separator: str, operands: tuple[Expr | Formula, ...], least: int) -> _Pieces:
    pieces: _Pieces = []
    for operand in operands:
        pieces += [separator, (operand, least)]
    return pieces[1:]


def _expression(node: Expr) -> tuple[int, _Pieces]:
    if node.op == "number":
        return SIGN if node.value < 0 else _ATOM, [_number(node.value)]
    if node.op == "name":
        return _ATOM, [_name(node.name)]
    if node.op == "neg":
        return SIGN, ["-", (node.args[0], SIGN + 1)]
    if node.op not in BINDING:
        return _ATOM, [f"{node.op}(", *_joined(", ", node.args, 0), ")"]
    binding, (left, right) = BINDING[node.op], node.args
    if node.op == "^":
        return binding, [(left, binding + 1), "^", (right, binding)]
    return binding, [(left, binding), f" {node.op} ", (right, binding + 1)]


def _as_chain(node: Formula) -> _Pieces:
    """`a <= x <= b` for a conjunction of that shape, else nothing."""
    links = [child for child in node.children if isinstance(child, tree.Comparison)]
    if not isinstance(node, tree.And) or not 2 <= len(links) == len(node.children):
        return []
    if any(a.right is not b.left or a.op[0] != b.op[0] or a.op == "!=" for a, b in pairwise(links)):
        return []
    pieces: _Pieces = [(links[0].left, 0)]
    for link in links:
        pieces += [f" {link.op} ", (link.right, 0)]
    return pieces


def _formula(node: Formula, expand: bool) -> tuple[int, _Pieces]:
    def tight(operand: Formula) -> tuple[Formula, int]:
        """An operand of a prefix operator. `!(x >= 0)` is clearer than `!x >= 0`."""
        inner = operand
        while expand and isinstance(inner, tree.Named):
            inner = inner.operand
        return operand, _ATOM if isinstance(inner, tree.Comparison | tree.And) else PREFIX

    match node:
        case tree.Named():
            return _ATOM, [_name(node.name)]
        case tree.Constant():
            return _ATOM, ["true" if node.value else "false"]
        case tree.Comparison():
            return _COMPARISON, [(node.left, 0), f" {node.op} ", (node.right, 0)]
        case tree.Not():
            return PREFIX, ["!", tight(node.operand)]
        case tree.Always() | tree.Eventually():
            op = "G" if isinstance(node, tree.Always) else "F"
            return PREFIX, [f"{op}{show_window(node.window)} ", tight(node.operand)]
        case tree.Until():
            op = ("U" if node.inclusive else "until_exclusive") + show_window(node.window)
            return BINDING["U"], [tight(node.left), f" {op} ", tight(node.right)]
    if chain := _as_chain(node):
        return _COMPARISON, chain
    op = {tree.And: "&", tree.Or: "|", tree.Implies: "->"}[type(node)]
    return BINDING[op], _joined(f" {op} ", node.children, BINDING[op] + 1)
