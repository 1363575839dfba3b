"""From trajectories to the levels that their best schedules put under a table of constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from stlguide.expr.calculus import gradients, terms
from stlguide.expr.operators import ONE
from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr, Operand, apply, signal, substitute
from stlguide.ocp.constraints import following, reads_any
from stlguide.planning.plateaus import sloped
from stlguide.problem.problem import Problem
from stlguide.stl.normal import Node, NormalForm, smooth_form
from stlguide.stl.schedule import Reading
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import And

# A number, one for each of the problem's samples, or a function giving those for each constraint.
ExtraMargin = float | np.ndarray | Callable[[Sequence[Expr]], np.ndarray]

_OUT_OF_REACH = 1e12


@dataclass(frozen=True)
class Schedule:
    reading: Reading
    demands: dict[Node, np.ndarray]
    levels: np.ndarray  # (constraints, batch, stages); -inf where a constraint is free
    margins: np.ndarray  # the constraints' values, less the extra margin
    bridges: list[tuple[int, np.ndarray]]  # a first row, and the steps that those from it carry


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

    def bridge(
        self, reading: Reading, demands: dict[Node, np.ndarray], enough: float, levels: np.ndarray
    ) -> np.ndarray:
        """Set the `levels` that carry what is kept across each step; return those pieces' steps."""
        steps, count = reading.bridges(demands, self.kept, self.held, enough), len(self.pieces)
        if self.kept:
            levels[:count, :, :-1][steps] = 0
            levels[:count, :, 1:][steps & ~self.held[:, None, None]] = 0
            levels[count:, :, :-1][steps[self.chord_pieces]] = 0
        return steps


class Scheduler:
    """The table holds the rows of the `task`, then those of the `limits`."""

    def __init__(
        self, problem: Problem, form: NormalForm, times: np.ndarray, extra: ExtraMargin, chords: int
    ) -> None:
        self._problem, self._form, self._times = problem, form, times
        self.timeline, system = Timeline(times), problem.system
        # A plan keeps just inside the equations' domain, at whose edge they are singular.
        limits = tuple(margin >= 0 for margin in (*system.saturation.others, *system.domain))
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
        self._clashes = _clashes(form)
        wanted = (
            np.atleast_2d(extra(self.sources) if callable(extra) else extra) + 0 * problem.times
        )
        self.extra = np.array([np.interp(times, problem.times, row) for row in wanted])[:, None]
        self.extra[..., 0] = 0
        self.has_chords = any(part.chord_pieces for part in self._parts)
        arguments = (*system.signals, *map(following, system.states if self.has_chords else ()))
        self._tape = tape_of(arguments, self.task + self.limits)

    def margins(self, trajectories: np.ndarray) -> np.ndarray:
        """Each constraint along each trajectory, (constraints, batch, stages)."""
        columns = np.ascontiguousarray(trajectories.transpose(2, 0, 1))
        ahead = np.roll(columns[: len(self._problem.start)], -1, -1) if self.has_chords else ()
        values = self._tape.stacked(*columns, self._times, *ahead)
        values -= self.extra
        return values

    def read(self, margins: np.ndarray) -> Reading:
        return Reading(self._form, margins[: len(self.pieces)], self.timeline)

    def __call__(self, trajectories: np.ndarray, margins: np.ndarray | None = None) -> Schedule:
        """The best schedule of each trajectory, or of the `margins` that it pretends to have."""
        margins = self.margins(trajectories) if margins is None else margins
        margin, first_limit = self._problem.min_robustness, len(self.task)
        enough = margin if self._problem.cost else np.inf
        reading, demands = self._choose(margins, enough)
        levels = np.full(margins.shape, -np.inf)
        bridges = [(0, self._parts[0].bridge(reading, demands, enough, levels[:first_limit]))]
        levels[: len(self.pieces)][reading.required(demands) | self._arrivals(reading)] = margin
        for part in self._parts[1:]:
            own, count = levels[first_limit:], len(part.pieces)
            limits = Reading(part.form, margins[first_limit:][:count], self.timeline)
            due = limits.demands()
            for node in limits.form.root.children[0].conjuncts:
                if part.held[node.pieces()].any():  # there is no input at the last sample
                    for below in node.walk():
                        due[below] = due[below] & (self._times < self._times[-1])
            own[:count][limits.required(due)] = 0
            every = dict.fromkeys(part.kept, np.ones(margins.shape[1:], bool))
            bridges.append((first_limit, part.bridge(limits, every, np.inf, own)))
        return Schedule(reading, demands, levels, np.fmax(margins, -np.inf), bridges)

    def _choose(self, margins: np.ndarray, enough: float) -> tuple[Reading, dict[Node, np.ndarray]]:
        """In `F a & G (a -> F b)`, leaving `a` looks nearer than reaching `b`, but never helps."""
        reading = self.read(margins)
        demands = reading.demands(enough)
        if self._clashes:
            required, pretended = reading.required(demands), margins.copy()
            for branch, opposite in self._clashes:
                clash = demands[branch] & required[opposite].any(0)
                for piece in branch.pieces():
                    pretended[piece, clash] -= _OUT_OF_REACH
            if (pretended < margins).any():
                demands = self.read(pretended).demands(enough)
        return reading, demands

    def _arrivals(self, reading: Reading) -> np.ndarray | bool:
        """Keep each place of arrival where it is first met, so that it can only come sooner."""
        cost, required = self._problem.cost, False
        for goal in self._form.root.children[::-1][: len(cost.arrival) if cost else 0]:
            values = reading.signals[goal.children[0]]
            best = np.minimum(values.max(1, keepdims=True), self._problem.min_robustness)
            until_met = np.arange(values.shape[1]) <= (values >= best).argmax(1)[:, None]
            margins = np.where(until_met, reading.margins, -np.inf)
            required |= Reading(replace(self._form, root=goal), margins, self.timeline).schedule()
        return required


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


def _clashes(form: NormalForm) -> list[tuple[Node, list[int]]]:
    """Each condition that is an alternative to something temporal, and the pieces negating it."""
    found = []
    for node in form.root.walk():
        for branch in node.children if node.kind == "or" and node.margin is None else ():
            if branch.margin is not None:
                own = [form.predicates[piece] for piece in branch.pieces()]
                negations = {(predicate.source, not predicate.negated) for predicate in own}
                opposite = [
                    i for i, p in enumerate(form.predicates) if (p.source, p.negated) in negations
                ]
                found += [(branch, opposite)] * bool(opposite)
    return found
