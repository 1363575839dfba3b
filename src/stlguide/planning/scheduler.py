"""From trajectories to the levels that their best schedules put under a table of constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stlguide.expr.calculus import gradients, terms
from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr, names, signal, substitute
from stlguide.ocp.constraints import following
from stlguide.planning.scene import smooth_form
from stlguide.problem.problem import Problem
from stlguide.stl.normal import Node, NormalForm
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


class Scheduler:
    """The table is the task's smooth `pieces`, then the `chords`, then the pieces of the `limits`.

    A chord is a curved piece at a point on the straight line from one sample to the next.
    """

    def __init__(
        self, problem: Problem, form: NormalForm, times: np.ndarray, extra: ExtraMargin, chords: int
    ) -> None:
        self._problem, self._form, self._times = problem, form, times
        self.timeline = Timeline(times)
        system = problem.system
        self.pieces = tuple(predicate.margin for predicate in form.predicates)
        # Inputs jump at samples, so a condition on them has nothing to bridge.
        self._bridged = [
            part
            for node in form.root.conditions()
            if node.held and system.continuous and problem.between_samples
            for part in node.conjuncts
            if part.margin is not None and set(names(part.margin)).isdisjoint(system.inputs)
        ]
        curved = sorted(
            {i for node in self._bridged for i in node.pieces() if chords and self._is_curved(i)}
        )
        self.chord_pieces = curved * chords
        self.chords = tuple(
            chord
            for share in np.arange(1, chords + 1) / (chords + 1)
            for chord in self._along(curved, share)
        )
        self._clashes = _clashes(form)
        limits = tuple(margin >= 0 for margin in system.saturation.others)
        self._limit_form = smooth_form(And(limits).always()) if limits else None
        self.limits = (
            tuple(p.margin for p in self._limit_form.predicates) if self._limit_form else ()
        )
        # An equality among the limits has no inside to aim at.
        sums = [terms(piece) for piece in self.limits]
        equalities = [{term: -factor for term, factor in one.items()} in sums for one in sums]
        self.has_inside = ~np.array([False] * len(self.pieces + self.chords) + equalities)
        # Whether a constraint is one alternative of several.
        self.optional = np.zeros(len(self.has_inside), bool)
        for part, first in ((form, 0), (self._limit_form, len(self.pieces + self.chords))):
            for node in part.root.walk() if part else ():
                if node.kind in ("or", "release"):
                    self.optional[first + np.array(node.pieces())] = True
        table = self.pieces + tuple(self.pieces[i] for i in self.chord_pieces) + self.limits
        wanted = np.atleast_2d(extra(table) if callable(extra) else extra) + 0 * problem.times
        self.extra = np.array([np.interp(times, problem.times, row) for row in wanted])[:, None]
        self.extra[..., 0] = 0
        arguments = (*system.signals, *map(following, system.states if self.chords else ()))
        self._tape = tape_of(arguments, self.pieces + self.chords + self.limits)

    def _is_curved(self, piece: int) -> bool:
        (slopes,) = gradients([self.pieces[piece]], self._problem.system.signals)
        return any(slope.op != "number" for slope in slopes.values())

    def _along(self, pieces: list[int], share: float) -> tuple[Expr, ...]:
        states = self._problem.system.states
        point = {x: (1 - share) * signal(x) + share * signal(following(x)) for x in states}
        point[TIME] = signal(TIME) + share * self._times[1]
        return substitute([self.pieces[piece] for piece in pieces], point)

    def margins(self, trajectories: np.ndarray) -> np.ndarray:
        """Each constraint along each trajectory, (constraints, batch, stages)."""
        columns = np.ascontiguousarray(trajectories.transpose(2, 0, 1))
        ahead = np.roll(columns[: len(self._problem.start)], -1, -1) if self.chords else ()
        values = self._tape.stacked(*columns, self._times, *ahead)
        values -= self.extra
        return values

    def read(self, margins: np.ndarray) -> Reading:
        return Reading(self._form, margins[: len(self.pieces)], self.timeline)

    def __call__(self, trajectories: np.ndarray, margins: np.ndarray | None = None) -> Schedule:
        """The best schedule of each trajectory, or of the `margins` that it pretends to have."""
        margins = self.margins(trajectories) if margins is None else margins
        margin, count = self._problem.min_robustness, len(self.pieces)
        reading, demands = self._choose(margins)
        levels = np.full(margins.shape, -np.inf)
        if self._bridged:
            steps = reading.bridges(demands, self._bridged)
            levels[:count, :, :-1][steps] = levels[:count, :, 1:][steps] = min(margin, 0)
            levels[count : count + len(self.chords), :, :-1][steps[self.chord_pieces]] = min(
                margin, 0
            )
        levels[:count][reading.required(demands) | self._arrivals(reading)] = margin
        if self._limit_form:
            limits = Reading(self._limit_form, margins[-len(self.limits) :], self.timeline)
            levels[-len(self.limits) :][limits.schedule()] = 0
        return Schedule(reading, demands, levels, np.fmax(margins, -np.inf))

    def _choose(self, margins: np.ndarray) -> tuple[Reading, dict[Node, np.ndarray]]:
        """In `F a & G (a -> F b)`, leaving `a` looks nearer than reaching `b`, but never helps."""
        enough = self._problem.min_robustness if self._problem.cost else np.inf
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
