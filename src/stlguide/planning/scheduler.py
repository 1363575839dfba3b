"""From trajectories to the levels that their best schedules put under a table of constraints."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from stlguide.expr.calculus import gradients, terms
from stlguide.expr.operators import ONE
from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr, Operand, apply, signal, substitute
from stlguide.ocp.constraints import following, reads_any
from stlguide.planning.levels_kernel import Leveller, Part
from stlguide.planning.plateaus import sloped
from stlguide.problem.problem import Problem
from stlguide.stl.kernel import Reader
from stlguide.stl.normal import Node, NormalForm, smooth_form
from stlguide.stl.schedule import Reading, reader_of
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import And, Formula

# A number, one for each of the problem's samples, or a function giving those for each constraint.
ExtraMargin = float | np.ndarray | Callable[[Sequence[Expr]], np.ndarray]


class Skeleton(NamedTuple):
    """The task with its conditions as predicates."""

    reader: Reader
    conditions: dict[Node, int]  # in the predicates' order, with their places in the task itself
    parts: list[int]  # the places here of its conjuncts, but for those that only keep a condition


class _Rows:
    """A formula's smooth `pieces`, then its `chords`.

    A chord is a curved piece at a point on the straight line from one sample to the next.
    """

    def __init__(self, problem: Problem, form: NormalForm, dt: float, chords: int) -> None:
        system = problem.system
        self.form, self.pieces = form, tuple(predicate.margin for predicate in form.predicates)
        self.held = reads_any(self.pieces, system.inputs)
        moving = reads_any(self.pieces, (*system.states, TIME))
        kept = form.root.kept() if system.continuous and problem.between_samples else ()
        leaves = {node: [each.index for each in node.leaves() if each.index >= 0] for node in kept}
        self.kept = [node for node, own in leaves.items() if moving[own].any()]
        bridging = sorted({i for node in self.kept for i in leaves[node] if moving[i] and chords})
        slopes = gradients([self.pieces[i] for i in bridging], system.signals)
        curved = [
            i
            for i, row in zip(bridging, slopes, strict=True)
            if any(s.op != "number" for s in row.values())
        ]
        self.chord_pieces, self.table = curved * (chords + 1), self.pieces

        def along(piece: int, share: Operand) -> Expr:
            point = {
                x: (1 - share) * signal(x) + share * signal(following(x)) for x in system.states
            }
            return substitute([self.pieces[piece]], point | {TIME: signal(TIME) + share * dt})[0]

        for share in np.arange(1, chords + 1) / (chords + 1):
            self.table += tuple(along(piece, share) for piece in curved)
        for piece in curved:  # the vertex of a parabola through three points finds a thin ellipse
            first, middle, last = (along(piece, share) for share in (0.0, 0.5, 1.0))
            bend = apply("max", first - 2 * middle + last, 1e-3 * abs(first - last) + 1e-100)
            vertex = apply("min", apply("max", 0.5 + (first - last) / (4 * bend), 0), 1)
            self.table += (along(piece, vertex),)

    def compiled(
        self, timeline: Timeline, first: int, arrivals: int, plain: bool
    ) -> tuple[Part, dict[Node, int]]:
        """As rows from `first` on, which are limits unless that is 0; and each node's place."""
        root = self.form.root
        reader, places = reader_of(root, timeline)
        limits = root.children[0].conjuncts if first else ()
        # There is no input at the last sample.
        excused = {node for top in limits if self.held[top.pieces()].any() for node in top.walk()}
        part = Part(
            reader,
            first,
            self.held,
            self.chord_pieces,
            [(at, node.index, node in excused) for node, at in places.items() if not node.children],
            [places[node] for node in self.kept],
            [places[goal.children[0]] for goal in root.children[::-1][:arrivals]],
            [(places[node], *pieces) for node, *pieces in _clashes(self.form) if not plain],
        )
        return part, places


class Scheduler:
    """The table holds the rows of the `task`, then those of the `limits` and of `sides`.

    A `plain` schedule is the trajectory's best, even where another promises more.
    """

    def __init__(
        self,
        problem: Problem,
        form: NormalForm,
        times: np.ndarray,
        extra: ExtraMargin,
        chords: int,
        sides: tuple[Formula, ...],
        *,
        plain: bool = False,
    ) -> None:
        self._problem, self.form, self._times = problem, form, times
        self.timeline, system = Timeline(times), problem.system
        # A plan keeps just inside the equations' domain, at whose edge they are singular.
        limits: tuple[Formula, ...] = tuple(
            margin >= 0 for margin in (*system.saturation.others, *system.domain)
        )
        limits += sides
        parts = [form, smooth_form(sloped(And(limits), 0.0).always())] if limits else [form]
        self._parts = [_Rows(problem, part, float(times[1]), chords) for part in parts]
        self.pieces, self.chord_pieces = self._parts[0].pieces, self._parts[0].chord_pieces
        self.task = self._parts[0].table
        self.limits = tuple(row for part in self._parts[1:] for row in part.table)
        # For each row, the piece that it is or that it is a chord of.
        self.sources = tuple(
            piece
            for part in self._parts
            for piece in (*part.pieces, *(part.pieces[i] for i in part.chord_pieces))
        )
        self.has_inside = ~_equalities(self.sources, len(self.task), problem.min_robustness)
        # Whether a constraint is one alternative of several.
        self.optional = np.zeros(len(self.sources), bool)
        # Whether it keeps the path out of something, between samples too.
        self.walls = np.zeros(len(self.sources), bool)
        for rows, first in zip(self._parts, (0, len(self.task)), strict=False):
            for node in rows.form.root.walk():
                if node.kind in ("or", "release"):
                    self.optional[first + np.array(node.pieces())] = True
            own = [leaf.index for node in rows.kept for leaf in node.leaves() if leaf.index >= 0]
            self.walls[first + np.array(own, int)] = True
        self.walls[len(self.task) :] &= self.optional[len(self.task) :]
        wanted = (
            np.atleast_2d(extra(self.sources) if callable(extra) else extra) + 0 * problem.times
        )
        self.extra = np.array([np.interp(times, problem.times, row) for row in wanted])
        self.extra[:, 0] = 0
        arrivals = len(problem.cost.arrival) if problem.cost else 0
        task, self.places = self._parts[0].compiled(self.timeline, 0, arrivals, plain)
        rest = (
            part.compiled(self.timeline, len(self.task), 0, plain)[0] for part in self._parts[1:]
        )
        self._compiled = [task, *rest]

    def leveller(self, row_size: np.ndarray) -> Leveller:
        system, margin = self._problem.system, self._problem.min_robustness
        ahead = system.states if any(part.chord_pieces for part in self._parts) else ()
        given = (*system.signals[:-1], *system.parameters)
        tape = tape_of((*given, TIME, *map(following, ahead)), self.task + self.limits)
        levels = margin, margin if self._problem.cost else np.inf, self.extra, row_size
        return Leveller(tape.machine(), self._compiled, self._times, len(given), *levels)

    @cached_property
    def skeleton(self) -> Skeleton:
        conditions = {node: i for i, node in enumerate(dict.fromkeys(self.form.root.conditions()))}

        def bare(node: Node) -> Node:
            if node in conditions:
                return Node("predicate", index=conditions[node], margin=node.margin)
            return replace(node, children=tuple(map(bare, node.children)))

        reader, places = reader_of(root := bare(self.form.root), self.timeline)
        parts = (
            n for n in root.requirements() if not (n.kind == "always" and n.children[0].margin)
        )
        return Skeleton(reader, {n: self.places[n] for n in conditions}, [places[n] for n in parts])

    def read(self, margins: np.ndarray) -> Reading:
        return Reading(self.form, margins[: len(self.pieces)], self.timeline)


@lru_cache(maxsize=32)
def _equalities(rows: tuple[Expr, ...], task_rows: int, margin: float) -> np.ndarray:
    """Which rows have an opposite that leaves no room between the two."""
    sides = []
    for place, row in enumerate(rows):
        summands = terms(row)
        offset = summands.pop(ONE, 0.0) - margin * (place < task_rows)
        sides.append((frozenset(summands.items()), offset))
    known = set(sides)
    opposites = ((frozenset((t, -factor) for t, factor in rest), -offset) for rest, offset in sides)
    return np.array([opposite in known for opposite in opposites], bool)


def _clashes(form: NormalForm) -> Iterator[tuple[Node, int, int]]:
    """Conditions that are alternatives to something temporal, with a piece and its opposite."""
    pieces: dict[tuple[Formula, bool], list[int]] = {}
    for node in form.root.walk():
        for branch in node.children if node.kind == "or" and node.margin is None else ():
            for place, predicate in enumerate(() if pieces else form.predicates):
                pieces.setdefault((predicate.source, predicate.negated), []).append(place)
            for piece in branch.pieces() if branch.margin is not None else ():
                own = form.predicates[piece]
                yield from (
                    (branch, piece, p) for p in pieces.get((own.source, not own.negated), ())
                )
