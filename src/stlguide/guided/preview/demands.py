"""What a plan is asked for: smooth rows with a floor at each sample, and a low cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stlguide.control.gains import finite
from stlguide.evaluate.scores import cost_of
from stlguide.expr.calculus import gradients, terms
from stlguide.expr.operators import ZERO
from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, apply, signal
from stlguide.planning.plateaus import sloped
from stlguide.planning.scheduler import Scheduler
from stlguide.problem.problem import Cost, Problem
from stlguide.stl.normal import smooth_form

# A row, and the first and last sample at which a schedule is to do without it.
Release = tuple[int, int, int]
_CHORDS = 0.01, 0.03, 0.1, 0.3  # of a signal's size


class Slopes:
    """The gradients of some expressions by the states and inputs."""

    def __init__(self, signals: Sequence[str], expressions: Sequence[Expr]) -> None:
        rows = gradients(expressions, signals[:-1])
        self._shape = len(rows), len(signals) - 1
        self._places = [row * self._shape[1] + at for row, own in enumerate(rows) for at in own]
        self._slopes = [slope for own in rows for slope in own.values()]
        self._tape = Tape(signals, self._slopes or [ZERO])

    @property
    def affine(self) -> bool:
        return all(t.op in ("name", "number") for slope in self._slopes for t in terms(slope))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(..., expressions, n + m) at `points` (..., n + m + 1) that end in the time."""
        slopes = np.zeros((*points.shape[:-1], self._shape[0] * self._shape[1]))
        slopes[..., self._places] = finite(self._tape.along_last(points))[..., : len(self._places)]
        return slopes.reshape(*points.shape[:-1], *self._shape)


class Demands:
    """The rows are the task's pieces, the limits on states, and from `first_input` those on inputs.

    `length` is a typical margin. Limits on inputs are scaled to it.
    """

    def __init__(self, problem: Problem, length: float) -> None:
        self.problem, self.length = problem, length
        system, cost = problem.system, problem.cost or Cost()
        level = max(problem.min_robustness, 0)  # the task must be true all the same
        # A rollout has to exceed the level, which for `floor` takes a whole step more.
        form = smooth_form(sloped(problem.task, level + 1e-6 * length, maximised=not problem.cost))
        # Arrivals ask for no row. They count when plans with other timings are compared.
        unhurried = replace(problem, min_robustness=level, cost=replace(cost, arrival=()))
        scheduler = Scheduler(unhurried, form, problem.times, 0.0, 0, ())
        rows = scheduler.task + scheduler.limits
        self.first_limit, self.first_input = len(scheduler.task), len(rows)
        self.optional = scheduler.optional
        self._leveller = scheduler.leveller(np.ones(len(rows)))
        rows += tuple(length * margin for margin in _input_margins(problem))
        self._count = len(rows)
        self._rows, self._slopes = Tape(system.signals, rows), Slopes(system.signals, rows)
        self._running = Slopes(system.signals, [problem.dt * cost.running])
        self._final = Slopes(system.signals, [cost.final])
        self._quadratic = self._running.affine and self._final.affine
        self._times = problem.times

    def margins(self, trajectory: np.ndarray) -> np.ndarray:
        """(samples, rows)."""
        return self._rows.along_last(_timed(trajectory, self._times))

    def linearise(
        self, points: np.ndarray, at: np.ndarray, row: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The value and gradient of `row[i]` at the sample `at[i]`, for each `points[:, i]`."""
        points, each = _timed(points, self._times[at]), np.arange(len(at))
        return self._rows.along_last(points)[:, each, row], self._slopes(points)[:, each, row]

    def floors(self, trajectory: np.ndarray, release: Release | None = None) -> np.ndarray:
        """(samples, rows): the levels of the best schedule of `trajectory`; -inf where none."""
        floors = np.zeros((len(trajectory), self._count))
        levels = self._leveller.levels(np.ascontiguousarray(trajectory)[None], [release])
        floors[:, : self.first_input] = levels[:, 0].T
        return floors

    def cost(self, trajectory: np.ndarray) -> float:
        signals = zip(self.problem.system.signals, (*trajectory.T, self._times), strict=True)
        return float(cost_of(self.problem, dict(signals)))

    def expansion(self, trajectory: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cost's gradient at each sample, and its curvature from chords of that.

        Of several chords the steepest counts, so that `abs` and `norm` curve the more the nearer
        their kink is, as in reweighted least squares.
        """

        def slopes(steps: np.ndarray) -> np.ndarray:
            points = _timed(trajectory[:, None] + steps, self._times[:, None])
            return np.r_[self._running(points[:-1]), self._final(points[-1:])][..., 0, :]

        curvature = np.zeros((*trajectory.shape, len(size)))
        for chord in np.outer(_CHORDS, size):
            found = (slopes(np.diag(chord)) - slopes(-np.diag(chord))) / (2 * chord[:, None])
            if self._quadratic:
                curvature = found
                break
            steeper = found.diagonal(0, 1, 2) > curvature.diagonal(0, 1, 2)
            curvature[steeper] = found[steeper]
        return slopes(np.zeros((1, len(size))))[:, 0], curvature


def _timed(points: np.ndarray, times: np.ndarray) -> np.ndarray:
    timed = np.empty((*points.shape[:-1], points.shape[-1] + 1))
    timed[..., :-1], timed[..., -1] = points, times
    return timed


def _input_margins(problem: Problem) -> list[Expr]:
    saturation, inputs = problem.system.saturation, [*map(signal, problem.system.inputs)]
    margins = [sign * (inputs[j] - at) / saturation.scale[j] for j, sign, at in saturation.bounds]
    for ball in saturation.balls:
        parts = zip(ball.indices, ball.centre, ball.radii, strict=True)
        margins.append(1 - apply("norm", *((inputs[j] - c) / r for j, c, r in parts)))
    return margins
