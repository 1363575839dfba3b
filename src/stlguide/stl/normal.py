"""Negation normal form: a formula as monotone operators over a table of predicates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Literal

from stlguide.expr.tree import Expr, apply
from stlguide.stl import tree
from stlguide.stl.predicates import Measure, margin_of, split_kinks
from stlguide.stl.tree import Formula, Window

Kind = Literal["predicate", "and", "or", "always", "eventually", "until", "release"]


@dataclass(frozen=True)
class Predicate:
    """`margin` is the robustness of `source`, or of its negation; or one smooth piece of that."""

    source: Formula
    negated: bool
    margin: Expr

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, tree.Named) else str(self.source)

    @property
    def label(self) -> str:
        if not self.negated:
            return self.name
        return f"!{self.name}" if isinstance(self.source, tree.Named) else f"!({self.name})"


@dataclass(frozen=True, eq=False)
class Node:
    """`release` is the negation of `until` over negated operands."""

    kind: Kind
    children: tuple[Node, ...] = ()
    window: Window = Window()  # noqa: RUF009 (frozen)
    inclusive: bool = True
    index: int = -1  # of a predicate, in the table
    margin: Expr | None = None  # the robustness, if no temporal operator lies below
    held: bool = False  # required over whole stretches of time, as under `always`
    count: int = 1  # of an "or": how many children must hold; it scores the count-th largest

    @property
    def conjuncts(self) -> tuple[Node, ...]:
        return self.children if self.kind == "and" else (self,)

    def requirements(self) -> Iterator[Node]:
        """The conjuncts, however the `and`s are nested."""
        if self.kind != "and":
            yield self
        for child in self.children if self.kind == "and" else ():
            yield from child.requirements()

    @property
    def needed(self) -> int:
        """How many children of an `and` or an `or` must hold."""
        return len(self.children) if self.kind == "and" else self.count

    def pieces(self) -> list[int]:
        """The places in the table of all predicates below."""
        return [node.index for node in self.walk() if node.kind == "predicate"]

    def walk(self) -> tuple[Node, ...]:
        """This node and all below it, children first."""
        return *self._below, self

    @cached_property
    def _below(self) -> tuple[Node, ...]:
        return tuple(chain.from_iterable(map(Node.walk, self.children)))

    def kept(self, lasting: bool = False) -> Iterator[Node]:
        """The parts that must also be true between two samples that both need them, outer first.

        They stand under an `always`, or on the waiting side of an `until` or a `release`.
        """
        if lasting and self.kind in ("predicate", "or"):
            yield self
        for place, child in enumerate(self.children):
            waits = (self.kind, place) in (("always", 0), ("until", 0), ("release", 1))
            yield from child.kept(waits or (lasting and self.kind == "and"))

    def leaves(self) -> Iterator[Node]:
        """The predicates and temporal operators that `and` and `or` join into this node."""
        if self.kind in ("and", "or"):
            for child in self.children:
                yield from child.leaves()
        else:
            yield self

    def conditions(self) -> Iterator[Node]:
        """The largest parts that have no temporal operator."""
        if self.margin is not None:
            yield self
        else:
            for child in self.children:
                yield from child.conditions()

    def goals(self) -> Iterator[Node]:
        """The conditions that may have to be reached: all but those held from the start on."""
        late = self.kind in ("eventually", "until") or self.window.low > 0
        if self.margin is None:
            *others, last = self.children
            yield from (goal for child in others for goal in child.goals())
            yield from last.conditions() if late else last.goals()
        elif not self.held:
            yield self


@dataclass(frozen=True, eq=False)
class NormalForm:
    root: Node
    predicates: tuple[Predicate, ...]


def normalise(
    formula: Formula, *, smooth: bool = False, measure: Measure | None = None
) -> NormalForm:
    """Push negations down to the predicates: comparisons, and named regions made of comparisons.

    With `smooth`, these are split further at every `min`, `max` and `abs`.
    """
    table: dict[Expr, tuple[int, Predicate]] = {}

    def leaf(predicate: Predicate, held: bool) -> Node:
        margin = predicate.margin
        if smooth and margin.op in ("min", "max", "rank"):
            options = margin.args[margin.op == "rank" :]
            parts = [leaf(replace(predicate, margin=part), held) for part in options]
            count = int(margin.args[0].value) if margin.op == "rank" else 1
            return _junction(margin.op == "min", parts, held, count)
        index, _ = table.setdefault(margin, (len(table), predicate))
        return Node("predicate", index=index, margin=margin, held=held)

    def visit(node: Formula, negated: bool, held: bool) -> Node:
        if _is_predicate(node):
            margin = margin_of(node, measure, negated)
            margin = -margin if negated else margin
            return leaf(Predicate(node, negated, split_kinks(margin) if smooth else margin), held)
        match node:
            case tree.Named() | tree.Not():
                return visit(node.operand, negated != isinstance(node, tree.Not), held)
            case tree.Implies():
                return visit(tree.Or((tree.Not(node.left), node.right)), negated, held)
            case tree.Junction():
                conjunction, count = isinstance(node, tree.And) != negated, 1
                if isinstance(node, tree.AtLeast):
                    spare = len(node.operands) - node.count
                    conjunction, count = False, spare + 1 if negated else node.count
                held = held and (conjunction or not _is_temporal(node))
                parts = [visit(operand, negated, held) for operand in node.operands]
                return _junction(conjunction, parts, held, count)
            case tree.Always() | tree.Eventually():
                always = isinstance(node, tree.Always) != negated
                child = visit(node.operand, negated, always)
                return Node("always" if always else "eventually", (child,), node.window)
            case tree.Until():
                sides = visit(node.left, negated, not negated), visit(node.right, negated, negated)
                return Node("release" if negated else "until", sides, node.window, node.inclusive)
        raise AssertionError(node)

    root = visit(formula, False, False)
    return NormalForm(root, tuple(predicate for _, predicate in table.values()))


@lru_cache(maxsize=32)
def smooth_form(formula: Formula) -> NormalForm:
    return normalise(formula, smooth=True)


def joined_margin(node: Node, margins: Sequence[Expr]) -> Expr:
    """The margin of an `and` or an `or`, from those of its children."""
    if node.count > 1:
        return apply("rank", node.count, *margins)
    return apply("min" if node.kind == "and" else "max", *margins)


def _junction(conjunction: bool, parts: list[Node], held: bool, count: int) -> Node:
    kind: Kind = "and" if conjunction else "or"
    if any(part.margin is None for part in parts):
        return Node(kind, tuple(parts), count=count)
    groups = (p.children if p.kind == kind and p.count == count == 1 else (p,) for p in parts)
    node = Node(kind, tuple(child for group in groups for child in group), held=held, count=count)
    margins = [child.margin for child in node.children if child.margin is not None]
    return replace(node, margin=joined_margin(node, margins))


def _is_temporal(formula: Formula) -> bool:
    return any(isinstance(part, tree.Temporal) for part in tree.subformulas(formula))


def _is_predicate(formula: Formula) -> bool:
    if isinstance(formula, tree.Named):
        below = tree.subformulas(formula.operand)
        return not any(isinstance(part, tree.Named | tree.Temporal) for part in below)
    return not formula.children
