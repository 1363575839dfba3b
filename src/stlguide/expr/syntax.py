"""The node types of the language: expressions, and the formulas that compare them.

They share a module because they refer to each other: `x <= 1` makes a formula that holds `x`.
Other modules take them from `expr.tree` and `stl.tree`, which add the walks over them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from stlguide.expr.data import Handle
from stlguide.expr.notation import (
    ATOM,
    BINDING,
    CALL,
    PREFIX,
    SIGN,
    Pieces,
    Printable,
    infix,
    separated,
    show,
    show_name,
    show_number,
)
from stlguide.runtime.entries import check_type
from stlguide.runtime.errors import InputError

_A_FORMULA = "a formula, such as x >= 0 or x.equals(1)"


class Expr(Printable):
    """One node. Equal expressions are the same object, so shared parts are computed once.

    `op` is "number" (see `value`), "name" or "table" (see `name`), "neg", one of "+-*/^", or a
    function.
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
        return show(self)

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        if self.op == "number":
            return SIGN if self.value < 0 else ATOM, [show_number(self.value)]
        if self.op == "name":
            return ATOM, [show_name(self.name)]
        if isinstance(self.name, Handle):
            return ATOM, [self.name.label]
        if self.op == "neg":
            return SIGN, ["-", (self.args[0], SIGN + 1)]
        if self.op not in BINDING:
            return ATOM, [f"{self.op}(", *separated(", ", self.args, 0), ")"]
        binding, (left, right) = BINDING[self.op], self.args
        if self.op == "^":
            return binding, [(left, binding + 1), "^", (right, binding)]
        return binding, [(left, binding), f" {self.op} ", (right, binding + 1)]

    def __add__(self, other: Operand) -> Expr:
        return _arithmetic("+", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return apply("+", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return _arithmetic("-", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return apply("-", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return _arithmetic("*", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return apply("*", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return _arithmetic("/", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("/", other, self)

    def __pow__(self, other: Operand) -> Expr:
        return _arithmetic("^", self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return apply("^", other, self)

    def __neg__(self) -> Expr:
        return number(-self.value) if self.op == "number" else apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __le__(self, other: Operand) -> Comparison:
        return _comparison(self, "<=", other)

    def __ge__(self, other: Operand) -> Comparison:
        return _comparison(self, ">=", other)

    def __lt__(self, other: Operand) -> Comparison:
        return _comparison(self, "<", other)

    def __gt__(self, other: Operand) -> Comparison:
        return _comparison(self, ">", other)

    def equals(self, other: Operand) -> Comparison:
        """The formula `self == other`. Python's `==` tells whether two expressions are the same."""
        check_operand("other", other)
        return Comparison(self, "==", as_expr(other))


Operand = Expr | float


def number(value: float) -> Expr:
    return Expr("number", value=float(value) + 0.0)  # adding zero turns -0.0 into 0.0


def signal(name: str) -> Expr:
    """The state, input or column called `name`."""
    check_type("name", name, str)
    return Expr("name", name=name)


def check_operand(name: str, value: Any) -> None:
    check_type(name, value, Expr | float | bool, "a number or an expression")


def as_expr(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else number(operand)


def apply(op: str, *operands: Operand) -> Expr:
    return Expr(op, tuple(map(as_expr, operands)))


def _is_array(operand: object) -> bool:
    """An array does the work of an operator, on whichever side it stands."""
    return hasattr(operand, "entries")


def _arithmetic(op: str, left: Operand, right: Operand) -> Expr:
    return NotImplemented if _is_array(right) else apply(op, left, right)


def _comparison(left: Expr, op: str, right: Operand) -> Comparison:
    return NotImplemented if _is_array(right) else Comparison(left, op, as_expr(right))


def nodes(roots: Iterable[Expr]) -> list[Expr]:
    """Every distinct node below `roots`, operands first. No recursion, so depth is no limit."""
    order: dict[Expr, None] = {}
    above: list[Expr] = []
    stack = [iter(roots)]  # what is left of the roots, and of the operands of each node `above`
    while stack:
        for node in stack[-1]:
            if node not in order:
                if node.args:
                    above.append(node)
                    stack.append(iter(node.args))
                    break
                order[node] = None
        else:
            stack.pop()
            if above:
                order[above.pop()] = None
    return list(order)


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
        elif isinstance(row, Handle):
            built.append(Expr("table", name=row))
        else:
            built.append(signal(row) if isinstance(row, str) else number(row))
    return built


def _from_rows(rows: Sequence[Any]) -> Expr:
    return from_rows(rows)[-1]


@dataclass(frozen=True)
class Window:
    """A closed interval of time ahead, or back. With `high` infinite it runs to the trace's end."""

    low: float = 0.0
    high: float = math.inf

    def __post_init__(self) -> None:
        check_type("low", self.low, float)
        check_type("high", self.high, float)
        shown = f"[{self.low:g}, {self.high:g}]"
        if not 0 <= self.low < math.inf:
            raise InputError(f"the interval {shown} must start at a finite time, 0 or later")
        if not self.low <= self.high:
            raise InputError(f"the interval {shown} is reversed: it ends before it starts")

    def __str__(self) -> str:
        return "" if self == Window() else f"[{show_number(self.low)},{show_number(self.high)}]"


class Formula(Printable):
    @property
    def children(self) -> tuple[Formula, ...]:
        return ()

    @property
    def spelt(self) -> str:
        """The operator that this formula writes out, such as "iff" or "rise"; else nothing."""
        return ""

    def __and__(self, other: Formula) -> Formula:
        if _is_array(other):
            return NotImplemented
        return And((*(self.operands if isinstance(self, And) else (self,)), _checked(other)))

    def __or__(self, other: Formula) -> Formula:
        if _is_array(other):
            return NotImplemented
        return Or((*(self.operands if isinstance(self, Or) else (self,)), _checked(other)))

    def __invert__(self) -> Formula:
        return Not(self)

    def __bool__(self) -> bool:
        raise TypeError(
            "a formula has no truth value in Python: write & | ~ for and, or, not, "
            "and (a <= x) & (x <= b) for a chain"
        )

    def __str__(self) -> str:
        return show(self)

    def implies(self, other: Formula) -> Formula:
        check_type("other", other, Formula, _A_FORMULA)
        return Implies(self, other)

    def always(self, low: float = 0.0, high: float = math.inf) -> Formula:
        return Always(self, Window(low, high))

    def eventually(self, low: float = 0.0, high: float = math.inf) -> Formula:
        return Eventually(self, Window(low, high))

    def until(
        self, other: Formula, low: float = 0.0, high: float = math.inf, *, inclusive: bool = True
    ) -> Formula:
        check_type("other", other, Formula, _A_FORMULA)
        check_type("inclusive", inclusive, bool)
        return Until(self, other, Window(low, high), inclusive)

    def unless(
        self, other: Formula, low: float = 0.0, high: float = math.inf, *, inclusive: bool = True
    ) -> Formula:
        """Weak until: `until`, or else this holds up to `high`."""
        return Or((self.until(other, low, high, inclusive=inclusive), self.always(0.0, high)))

    def iff(self, other: Formula) -> Formula:
        """Both hold, or neither does."""
        return And((self.implies(other), other.implies(self)))

    def once(self, low: float = 0.0, high: float = math.inf) -> Formula:
        """This held at some sample between `low` and `high` ago."""
        return Once(self, Window(low, high))

    def historically(self, low: float = 0.0, high: float = math.inf) -> Formula:
        """This held at every sample between `low` and `high` ago."""
        return Historically(self, Window(low, high))

    def since(
        self, other: Formula, low: float = 0.0, high: float = math.inf, *, inclusive: bool = True
    ) -> Formula:
        """`other` held between `low` and `high` ago, and this has held from then on."""
        check_type("other", other, Formula, _A_FORMULA)
        check_type("inclusive", inclusive, bool)
        return Since(self, other, Window(low, high), inclusive)

    def prev(self) -> Formula:
        """This held one sample earlier; at the first sample, it holds now."""
        return Previous(self)

    def next(self) -> Formula:
        """This holds one sample later."""
        return Next(self)

    def rise(self) -> Formula:
        """This holds, and one sample earlier it did not."""
        return And((self, Not(Previous(self))))

    def fall(self) -> Formula:
        """This does not hold, and one sample earlier it did."""
        return And((Not(self), Previous(self)))

    def named(self, name: str) -> Formula:
        """The same formula, called `name` in messages and pictures."""
        check_type("name", name, str)
        return Named(self, name)


def _checked(operand: object) -> Formula:
    if not isinstance(operand, Formula):
        raise TypeError(f"{operand!r} is not a formula; for equality write x.equals(1)")
    return operand


@dataclass(frozen=True)
class Constant(Formula):
    value: bool

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return ATOM, ["true" if self.value else "false"]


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

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return infix(self.op, (self.left, self.right))


@dataclass(frozen=True)
class Flag(Comparison):
    """An equality that has no degrees: a Boolean signal's `!= 0`, or a comparison of text."""

    text: str | None = None  # for which `right` stands
    texts: tuple[str, ...] = ()  # the signals that hold text

    @property
    def margin(self) -> Expr:
        equal = math.inf if self.op == "==" else -math.inf
        return apply("where", -abs(self.left - self.right), equal, -equal)

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        if self.text is not None:
            quote = "'" if '"' in self.text else '"'
            return BINDING[self.op], [(self.left, ATOM), f" {self.op} {quote}{self.text}{quote}"]
        if self.texts:
            return super().layout(expand)
        name = self.left.name
        return ATOM, [show_name(name, as_formula=True) if name else (self.left, ATOM)]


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

    @property
    def needed(self) -> int:
        """How many operands must hold. The robustness is that far down from the largest."""
        return len(self.operands) if isinstance(self, And) else 1


@dataclass(frozen=True)
class Named(Unary):
    name: str

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        if expand:
            return self.operand.layout(expand)
        return ATOM, [self.name if CALL.fullmatch(self.name) else show_name(self.name)]


@dataclass(frozen=True)
class Not(Unary):
    @property
    def spelt(self) -> str:
        return "xor" if self.operand.spelt == "iff" else ""

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        if self.spelt:
            return infix("xor", self.operand.children[0].children)
        return PREFIX, ["!", _tight(self.operand, expand)]


@dataclass(frozen=True)
class And(Junction):
    @property
    def spelt(self) -> str:
        match self.operands:
            case Implies(a, b), Implies(c, d) if (a, b) == (d, c):
                return "iff"
            case now, Not(Previous(before, False)) if now == before:
                return "rise"
            case Not(now), Previous(before, False) if now == before:
                return "fall"
        return ""

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        if (spelt := self.spelt) == "iff":
            return infix("<->", self.operands[0].children)
        if spelt:
            changing = self.operands[0] if spelt == "rise" else self.operands[0].children[0]
            return ATOM, [f"{spelt}(", (changing, 0), ")"]
        links = [link for link in self.operands if isinstance(link, Comparison)]
        if not 2 <= len(links) == len(self.operands) or any(
            a.right is not b.left or a.op[0] != b.op[0] or a.op == "!=" for a, b in pairwise(links)
        ):
            return infix("&", self.operands)
        chain: Pieces = [(links[0].left, 0)]  # a <= x <= b
        for link in links:
            chain += [f" {link.op} ", (link.right, 0)]
        return BINDING["<="], chain


@dataclass(frozen=True)
class Or(Junction):
    @property
    def spelt(self) -> str:
        match self.operands:
            case Until(left, _, window), Always(kept, throughout):
                return "unless" * (left == kept and throughout == Window(0, window.high))
        return ""

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        if self.spelt and isinstance(until := self.operands[0], Until):
            return _waiting(until, "unless", "unless_exclusive", expand)
        return infix("|", self.operands)


@dataclass(frozen=True)
class AtLeast(Junction):
    count: int

    @property
    def needed(self) -> int:
        return self.count

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return ATOM, [f"atleast({self.count}, [", *separated(", ", self.operands, 0), "])"]


@dataclass(frozen=True)
class Implies(Binary):
    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return infix("->", self.children)


@dataclass(frozen=True)
class Always(Unary):
    window: Window = Window()

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return PREFIX, [f"G{self.window} ", _tight(self.operand, expand)]


@dataclass(frozen=True)
class Eventually(Unary):
    window: Window = Window()

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return PREFIX, [f"F{self.window} ", _tight(self.operand, expand)]


@dataclass(frozen=True)
class Until(Binary):
    """`left` holds from now until `right` does; if `inclusive`, at that sample too."""

    window: Window = Window()
    inclusive: bool = True

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return _waiting(self, "U", "until_exclusive", expand)


@dataclass(frozen=True)
class Historically(Unary):
    window: Window = Window()

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return PREFIX, [f"historically{self.window} ", _tight(self.operand, expand)]


@dataclass(frozen=True)
class Once(Unary):
    window: Window = Window()

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return PREFIX, [f"once{self.window} ", _tight(self.operand, expand)]


@dataclass(frozen=True)
class Since(Binary):
    """`left` has held since `right` did; if `inclusive`, at that sample too."""

    window: Window = Window()
    inclusive: bool = True

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return _waiting(self, "since", "since_exclusive", expand)


@dataclass(frozen=True)
class Previous(Unary):
    """At the first sample it is the operand there; if `strong`, it is false."""

    strong: bool = False

    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return PREFIX, ["s_prev " if self.strong else "prev ", _tight(self.operand, expand)]


@dataclass(frozen=True)
class Next(Unary):
    def layout(self, expand: bool) -> tuple[int, Pieces]:
        return PREFIX, ["next ", _tight(self.operand, expand)]


def _waiting(node: Until | Since, word: str, exclusive: str, expand: bool) -> tuple[int, Pieces]:
    op = f" {word if node.inclusive else exclusive}{node.window} "
    return BINDING["U"], [_tight(node.left, expand), op, _tight(node.right, expand)]


def _tight(operand: Formula, expand: bool) -> tuple[Formula, int]:
    """An operand of a prefix operator. `!(x >= 0)` is clearer than `!x >= 0`."""
    while expand and isinstance(operand, Named):
        operand = operand.operand
    return operand, ATOM if isinstance(operand, Comparison | And) else PREFIX
