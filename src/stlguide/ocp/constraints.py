"""Stage-wise inequalities, grouped by shape so that a hundred balls cost one evaluation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from stlguide.expr.calculus import terms
from stlguide.expr.operators import ONE, ZERO, plus, times
from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, names, nodes, number, signal
from stlguide.ocp.smooth import Smooth, smooth


def following(variable: str) -> str:
    """The name by which a constraint reads a variable of the next stage."""
    return f"#next {variable}"


@dataclass(frozen=True)
class Family:
    """Constraints of the shape p0 + p1 term1 + p2 term2 ..., differing in parameters alone."""

    function: Smooth
    factors: int  # how many parameters are p0, p1, ...; the rest lie inside the terms
    members: np.ndarray  # (M,) places in the table of constraints
    variables: np.ndarray  # (v, M) which variables of a stage each member reads
    parameters: Tape  # from the data of a stage to each member's parameters


@lru_cache(maxsize=32)
def families(constraints: tuple[Expr, ...], variables: tuple[str, ...]) -> list[Family]:
    grouped: dict[tuple[Expr, int], list[tuple[int, list[int], list[Expr]]]] = {}
    for place, constraint in enumerate(constraints):
        shape, factors, read, parameters = _abstract(constraint, variables)
        if read:
            grouped.setdefault((shape, factors), []).append((place, read, parameters))
    result = []
    for (shape, factors), members in grouped.items():
        places, reads, values = zip(*members, strict=True)
        slots = tuple(f"v{i}" for i in range(len(reads[0])))
        function = smooth(shape, slots, tuple(f"p{i}" for i in range(len(values[0]))))
        flat = [value for column in zip(*values, strict=True) for value in column]
        tape = Tape(names(*flat), flat)
        result.append(Family(function, factors, np.array(places), np.array(reads).T, tape))
    return result


def _abstract(
    constraint: Expr, variables: Sequence[str]
) -> tuple[Expr, int, list[int], list[Expr]]:
    """Replace variables by slots, and whatever depends on the stage alone by parameters."""
    varying: set[Expr] = set()
    for node in nodes([constraint]):
        if node.name in variables or not varying.isdisjoint(node.args):
            varying.add(node)
    summands = terms(constraint)
    moving = sorted((term for term in summands if term in varying), key=lambda term: term.op)
    offset = ZERO
    for term, factor in summands.items():
        if term not in varying:
            offset = plus(offset, number(factor) if term is ONE else times(number(factor), term))
    parameters = [offset, *(number(summands[term]) for term in moving)]
    read: list[int] = []
    shapes: dict[Expr, Expr] = {}

    def slot(node: Expr) -> Expr:
        if node in varying:
            return shapes[node]
        parameters.append(node)
        return signal(f"p{len(parameters) - 1}")

    for node in filter(varying.__contains__, nodes(moving)):
        if not node.args:
            shapes[node] = signal(f"v{len(read)}")
            read.append(variables.index(node.name))
        elif node.op == "^" and node.args[1].op == "number":
            shapes[node] = slot(node.args[0]) ** node.args[1]
        elif node.op == "-" and node.args[1] not in varying:
            shapes[node] = slot(node.args[0]) + slot(-node.args[1])
        else:
            shapes[node] = Expr(node.op, tuple(map(slot, node.args)))
    shape = signal("p0")
    for place, term in enumerate(moving, 1):
        shape = shape + signal(f"p{place}") * shapes[term]
    return shape, 1 + len(moving), read, parameters


@dataclass(frozen=True)
class Block:
    """The rows of one family for a batch, padded to one length with rows that always hold."""

    function: Smooth
    columns: slice  # its place among all rows
    variables: np.ndarray  # (v, batch, rows) places in one candidate's flat trajectory
    parameters: np.ndarray  # (p, batch, rows)
    size: int  # of one candidate's flat trajectory

    @cached_property
    def places(self) -> np.ndarray:
        """`variables` as places in the flat batch."""
        return self.variables + self.size * np.arange(self.variables.shape[1])[:, None]

    @cached_property
    def pairs(self) -> tuple[list[int], list[int]]:
        """Every unordered pair of the family's variables."""
        count = len(self.variables)
        return [i for i in range(count) for _ in range(i + 1)], [
            j for i in range(count) for j in range(i + 1)
        ]

    @cached_property
    def square(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and column, in a lower triangle, of each of `pairs`."""
        return self._lower(*self.pairs)

    @cached_property
    def bent(self) -> tuple[np.ndarray, np.ndarray]:
        """The same for the pairs at which the function has curvature."""
        return self._lower(*self.function.pairs.tolist())

    def _lower(self, first: Sequence[int], second: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        one, other = self.places.take(first, 0), self.places.take(second, 0)
        return np.maximum(one, other), np.minimum(one, other)

    def take(self, keep: np.ndarray) -> Block:
        return replace(
            self,
            variables=self.variables.compress(keep, 1),
            parameters=self.parameters.compress(keep, 1),
        )


class Constraints:
    """A table of expressions over the variables of one stage, and over its `data`."""

    def __init__(
        self, table: tuple[Expr, ...], variables: tuple[str, ...], data: Mapping[str, np.ndarray]
    ):
        self._width = len(variables)
        self._families = families(table, (*variables, *map(following, variables)))
        self._parameters, stages = [], len(next(iter(data.values())))
        for family in self._families:
            values = family.parameters.stacked(*map(data.get, family.parameters.inputs))
            values = np.broadcast_to(values.reshape(len(values), -1), (len(values), stages))
            self._parameters.append(values.reshape(-1, len(family.members) * stages))

    def select(self, levels: np.ndarray) -> tuple[list[Block], np.ndarray, np.ndarray]:
        """The rows `table[c] >= levels[c, b, k]`, wherever that level is finite.

        Returns the blocks, and each row's constraint and stage, (batch, rows). Padding has
        constraint -1.
        """
        _, batch, stages = levels.shape
        blocks, owners, at, used = [], [], [], 0
        for family, table in zip(self._families, self._parameters, strict=True):
            wanted = levels[family.members].transpose(1, 0, 2).reshape(batch, -1)
            free = wanted == -np.inf
            rows = free.shape[1] - free.sum(1).min()
            if rows == 0:
                continue
            chosen = np.argsort(free, axis=1, kind="stable")[:, :rows]
            member, stage = np.divmod(chosen, stages)
            level = np.take_along_axis(wanted, chosen, 1)
            padding = level == -np.inf
            parameters = table.take(chosen, 1)
            parameters[1 : family.factors, padding] = 0
            parameters[0] = np.where(padding, 1, parameters[0] - level)
            stage[padding] = 0
            variables = family.variables.take(member, 1) + stage * self._width
            columns = slice(used, used + rows)
            blocks.append(
                Block(family.function, columns, variables, parameters, stages * self._width)
            )
            owners.append(np.where(padding, -1, family.members[member]))
            at.append(stage)
            used += rows
        none = np.zeros((batch, 0), int)
        return blocks, np.hstack([none, *owners]), np.hstack([none, *at])
