"""Expression graphs.

Dynamics, predicates and costs are all `Expr`, whether they came from text or from a Python
function, so one description serves NumPy, JAX, plain floats and symbolic derivatives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from stlguide.stl.tree import Comparison

TIME = "t"


class Expr:
    """One node. Equal expressions are the same object, so shared parts are computed once.

    `op` is "number" (see `value`), "name" (see `name`), "neg", one of "+-*/^", or a function.
    """

    __slots__ = ("__weakref__", "args", "name", "op", "value")
    __array_ufunc__ = None  # makes `numpy_float * expr` call __rmul__
    _interned: ClassVar[WeakValueDictionary[tuple[Any, ...], Expr]] = WeakValueDictionary()

    op: str
    args: tuple[Expr, ...]
    value: float
    name: str

    def __new__(
        cls, op: str, args: tuple[Expr, ...] = (), value: float = 0.0, name: str = ""
    ) -> Expr:
        key = (op, args, value, name)
        node = cls._interned.get(key)
        if node is None:
            node = cls._interned[key] = super().__new__(cls)
            node.op, node.args, node.value, node.name = key
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        # Flat, so that a deep graph reaches a worker process without recursion.
        return _from_rows, (to_rows([self])[0],)

    def __repr__(self) -> str:
        from stlguide.stl.printing import show

        return show(self)

    def __add__(self, other: Operand) -> Expr:
        return apply("+", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return apply("+", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return apply("-", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return apply("*", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("*", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("/", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("/", other, self)

    def __pow__(self, other: Operand) -> Expr:
        return apply("^", self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return apply("^", other, self)

    def __neg__(self) -> Expr:
        return number(-self.value) if self.op == "number" else apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __le__(self, other: Operand) -> Comparison:
        return self._compare("<=", other)

    def __ge__(self, other: Operand) -> Comparison:
        return self._compare(">=", other)

    def __lt__(self, other: Operand) -> Comparison:
        return self._compare("<", other)

    def __gt__(self, other: Operand) -> Comparison:
        return self._compare(">", other)

    def equals(self, other: Operand) -> Comparison:
        """The formula `self == other`. Python's `==` tells whether two expressions are the same."""
        return self._compare("==", other)

    def _compare(self, op: str, other: Operand) -> Comparison:
        from stlguide.stl.tree import Comparison

        return Comparison(self, op, as_expr(other))


Operand = Expr | float


def number(value: float) -> Expr:
    return Expr("number", value=float(value) + 0.0)  # adding zero turns -0.0 into 0.0


def signal(name: str) -> Expr:
    """The state, input or column called `name`."""
    return Expr("name", name=name)


def as_expr(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else number(operand)


def apply(op: str, *operands: Operand) -> Expr:
    return Expr(op, tuple(map(as_expr, operands)))


def nodes(roots: Iterable[Expr]) -> list[Expr]:
    """Every distinct node below `roots`, operands first. No recursion, so depth is no limit."""
    order: dict[Expr, None] = {}
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        if waiting := [arg for arg in node.args if arg not in order]:
            stack += waiting[::-1]
        else:
            order[stack.pop()] = None
    return list(order)


def names(*roots: Expr) -> list[str]:
    """The signals that the expressions read, in order of first use."""
    return [node.name for node in nodes(roots) if node.op == "name"]


def rebuild(
    roots: Sequence[Expr], build: Callable[[Expr, tuple[Expr, ...]], Expr]
) -> tuple[Expr, ...]:
    """Copy the graphs bottom-up; `build(node, new_args)` makes each new node."""
    new: dict[Expr, Expr] = {}
    for node in nodes(roots):
        new[node] = build(node, tuple(new[arg] for arg in node.args))
    return tuple(new[root] for root in roots)


def substitute(roots: Sequence[Expr], values: Mapping[str, Operand]) -> tuple[Expr, ...]:
    """Replace signals by expressions or numbers, all at once."""

    def build(node: Expr, args: tuple[Expr, ...]) -> Expr:
        return Expr(node.op, args) if args else as_expr(values.get(node.name, node))

    return rebuild(roots, build)


def to_rows(roots: Sequence[Expr]) -> tuple[list[Any], list[int]]:
    """The graphs as JSON-ready rows (a number, a name, or [op, row...]), and each root's row."""
    place = {node: row for row, node in enumerate(nodes(roots))}
    rows = [[n.op, *map(place.get, n.args)] if n.args else n.name or n.value for n in place]
    return rows, [place[root] for root in roots]


def from_rows(rows: Sequence[Any]) -> list[Expr]:
    """The expression of each row that `to_rows` wrote."""
    built: list[Expr] = []
    for row in rows:
        if isinstance(row, list):
            built.append(Expr(row[0], tuple(built[index] for index in row[1:])))
        else:
            built.append(signal(row) if isinstance(row, str) else number(row))
    return built


def _from_rows(rows: Sequence[Any]) -> Expr:
    return from_rows(rows)[-1]
