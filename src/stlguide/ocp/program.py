"""A problem on one grid as a smooth program: variables, cost, dynamics and a table of constraints.

The variables of a stage are the robustness (only where it is maximised), the states, the inputs,
and one upper bound for each term of the cost that has a kink.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from stlguide.expr.calculus import ZERO, plus, terms, times
from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr, names, number, signal
from stlguide.models.saturation import Saturation
from stlguide.models.system import System
from stlguide.ocp.constraints import Constraints, following
from stlguide.ocp.dynamics import Correction, dynamics_of
from stlguide.ocp.smooth import smooth
from stlguide.problem.problem import Problem
from stlguide.stl.predicates import split_kinks

ROBUSTNESS = "#robustness"
# What breaking a constraint by its typical size costs, in typical costs. Inputs and bounds on the
# cost must never give way; limits on states give way after the task.
_TASK_PENALTY, _LIMIT_PENALTY, _FIXED_PENALTY = 1e3, 1e4, 1e7
_TIE_BREAK = 1e-3
_LARGEST_ROBUSTNESS = 1e6  # where a task would let it grow without end


# Second derivatives: pairs of variables (2, P), the stages, and the values (P, batch, stages).
Bends = tuple[np.ndarray, slice, np.ndarray]


@dataclass(frozen=True)
class Sizes:
    """Typical magnitudes, which make the solver indifferent to units."""

    signals: np.ndarray  # (n + m,) the spread of each state and input
    points: np.ndarray  # (samples, n + m + 1) typical states, inputs and times
    upper_bound: float  # no trajectory has a larger robustness


class Program:
    """The table holds the `task` pieces, then the `limits` pieces, then rows that always apply."""

    def __init__(
        self,
        problem: Problem,
        grid_times: np.ndarray,
        repeats: int,
        task: tuple[Expr, ...],
        limits: tuple[Expr, ...],
        sizes: Sizes,
        correction: Correction | None = None,
    ) -> None:
        system, cost = problem.system, problem.cost
        self.times, self.correction = grid_times, correction
        self.maximising = cost is None
        # Costs of arrival depend on the schedule alone, but they count in what is near enough.
        self.least_cost = 0.3 if cost and cost.arrival else 1e-3
        self._margin = problem.min_robustness
        self._dt = float(grid_times[1])
        self.dynamics = dynamics_of(system, self._dt / repeats, repeats)
        lead = (ROBUSTNESS,) if self.maximising else ()
        self.carried = len(lead) + len(system.states)  # how many variables the dynamics link
        self.states = slice(len(lead), self.carried)
        self.inputs = slice(self.carried, self.carried + len(system.inputs))
        self.signals = slice(len(lead), self.inputs.stop)

        kinks: list[tuple[Expr, bool]] = []
        if cost is None:
            running, final = ZERO, -signal(ROBUSTNESS)
            task = tuple(piece - signal(ROBUSTNESS) for piece in task)
        else:
            running, final = _lift(cost.running, False, kinks), _lift(cost.final, True, kinks)
        bounds = tuple(f"#bound{i}" for i in range(len(kinks)))
        self.variables = (*lead, *system.states, *system.inputs, *bounds)
        self._costs = [smooth(part, self.variables, (TIME,)) for part in (running, final)]
        self._kinks = tape_of(system.signals, tuple(kink for kink, _ in kinks))

        every, last = slice(0, -1), slice(-1, None)
        fixed = [(row, every) for row in _input_rows(system.saturation)]
        self.input_rows = len(fixed)
        weights = [0.0] * (len(task) + len(limits) + len(fixed))
        for bound, (kink, is_final) in zip(bounds, kinks, strict=True):
            parts = kink.args if kink.op == "max" else (kink,)
            fixed += [(signal(bound) - part, last if is_final else every) for part in parts]
            weights += [(1 if is_final else self._dt) / len(parts)] * len(parts)
        if self.maximising:
            # Below the floor the task's rows give way one by one, which shows what to mend.
            upper_bound = max(min(sizes.upper_bound, _LARGEST_ROBUSTNESS), problem.min_robustness)
            floor_row = signal(ROBUSTNESS) - problem.min_robustness
            fixed += [
                (floor_row, last),
                (upper_bound + 1e-3 * abs(upper_bound) - signal(ROBUSTNESS), last),
            ]
        table = (*task, *limits, *(row for row, _ in fixed))
        # The multipliers of the rows under a bound add up to its weight in the cost.
        self.bound_weights = np.r_[weights, np.zeros(len(table) - len(weights))]
        self.constraints = Constraints(table, self.variables, grid_times)
        self.fixed_levels = np.full((len(fixed), 1, len(grid_times)), -np.inf)
        for levels, (_, stages) in zip(self.fixed_levels, fixed, strict=True):
            levels[:, stages] = 0
        # At the start, a constraint that reads no input is beyond anyone's help.
        self.first_limit, self.first_fixed = len(task), len(task) + len(limits)
        self.reads_inputs = _reads_any(table[: self.first_fixed], self._free_at_start(system))
        counts = len(task), len(limits), len(fixed)
        self.penalties = np.repeat([_TASK_PENALTY, _LIMIT_PENALTY, _FIXED_PENALTY], counts)
        self._measure(sizes, table, len(task))

    def _free_at_start(self, system: System) -> tuple[str, ...]:
        return (ROBUSTNESS, *system.inputs, *map(following, system.states))

    def _measure(self, sizes: Sizes, table: tuple[Expr, ...], task_rows: int) -> None:
        kinks = self._kinks.stacked(*sizes.points.T)
        lead = np.zeros((self.signals.start, len(sizes.points)))
        points = [*lead, *sizes.points.T[:-1], *kinks, sizes.points[:, -1]]
        arguments = (*self.variables, TIME, *map(following, self.variables))
        values = tape_of(arguments, table).stacked(*points, *points[:-1])
        # What matters is a row's size near zero, which for a square is far below its spread.
        spread = _spread(values)
        apart = np.sort(np.where(abs(values) > 1e-9 * spread[:, None], abs(values), np.inf))
        self.row_size = np.minimum(spread, 8 * apart[:, len(sizes.points) // 8])
        if self.maximising:
            self.cost_size = 0.1 * float(np.median(self.row_size[:task_rows]))
        else:
            running, final = (part(*points, np.ones(()))[0] for part in self._costs)
            self.cost_size = float(_spread(self.times[-1] * running + final))
        self.size = np.r_[[10 * self.cost_size] * len(lead), sizes.signals, _spread(kinks)]
        self.per_defect_size = np.tile(1 / self.size[: self.carried], len(self.times) - 1)

    def embed(self, signals: np.ndarray) -> np.ndarray:
        """Variables for trajectories of states and inputs, (batch, stages, n + m)."""
        points = np.zeros((*signals.shape[:2], len(self.variables)))
        points[..., : self.signals.start] = self._margin
        points[..., self.signals] = signals
        kinks = self._kinks.stacked(*signals.transpose(2, 0, 1), self.times)
        points[..., self.signals.stop :] = kinks.transpose(1, 2, 0)
        return points

    def cost(
        self, points: np.ndarray, scale: float, rounding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[Bends]]:
        """The cost times `scale`, its gradient, and its curvature."""
        total, gradient, curvature = np.zeros(len(points)), np.zeros_like(points), []
        spans = (slice(0, -1), scale * self._dt), (slice(-1, None), scale)
        for function, (stages, weight) in zip(self._costs, spans, strict=True):
            if len(function.read):
                columns = points[:, stages].transpose(2, 0, 1)
                value, slopes, bends = function(*columns, self.times[stages], rounding)
                total += weight * value.sum(1)
                gradient[:, stages, function.read] = weight * slopes.transpose(1, 2, 0)
                curvature.append((function.pairs, stages, weight * bends))
        if self.maximising:  # of equally robust plans, the one with the least effort
            weight = (
                scale
                * _TIE_BREAK
                * self.cost_size
                / (len(self.times) * self.size[self.inputs] ** 2)
            )
            gradient[..., self.inputs] = slopes = weight * points[..., self.inputs]
            diagonal = np.tile(np.arange(self.inputs.start, self.inputs.stop), (2, 1))
            curvature.append((diagonal, slice(None), weight[:, None, None] + 0 * slopes[..., 0]))
        return total, gradient, curvature

    def hamiltonian(self, points: np.ndarray, costate: np.ndarray) -> np.ndarray:
        """To first order, what each step would add to the cost if it lasted twice as long."""
        running = self._costs[0](*points[:, :-1].transpose(2, 0, 1), self.times[:-1], np.ones(()))[
            0
        ]
        return self._dt * running - (costate * np.diff(points[..., : self.carried], axis=1)).sum(-1)

    def defects(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By how much each stage misses where the last one leads, and that step's Jacobian."""
        signals, now = points[:, :-1, self.signals], self.times[:-1]
        after, slopes = self.dynamics.linearise(signals, now)
        if self.correction is not None:
            count = after.shape[-1]
            shift, tilt = self.correction(
                signals[..., :count], signals[..., count:], np.broadcast_to(now, after.shape[:2])
            )
            after, slopes = after + shift, slopes + tilt
        if self.maximising:
            after = np.concatenate([points[:, :-1, :1], after], axis=-1)
        return points[:, 1:, : self.carried] - after, self.widen(slopes)

    def dynamics_bends(self, points: np.ndarray, costate: np.ndarray) -> Iterator[Bends]:
        """The curvature of `costate . defects`."""
        signals, now, penalties = (
            points[:, :-1, self.signals],
            self.times[:-1],
            -costate[..., self.states],
        )
        if not self.dynamics.linear:
            values = self.dynamics.curvature(signals, now, penalties)
            yield self.dynamics.pairs + self.signals.start, slice(0, -1), values
        if self.correction is not None:
            x, u = np.split(signals, [penalties.shape[-1]], axis=-1)
            pairs = np.array(np.tril_indices(signals.shape[-1]))
            values = np.moveaxis(self.correction.curvature(x, u, now, penalties), (-2, -1), (0, 1))
            yield pairs + self.signals.start, slice(0, -1), values[tuple(pairs)]

    def widen(self, slopes: np.ndarray) -> np.ndarray:
        """A Jacobian of the states as one of all carried variables along all variables."""
        if len(self.variables) == slopes.shape[-1]:
            return slopes
        jacobian = np.zeros((*slopes.shape[:-2], self.carried, len(self.variables)))
        jacobian[..., 0, 0] = self.maximising
        jacobian[..., self.states, self.signals] = slopes
        return jacobian


@lru_cache(maxsize=32)
def _reads_any(table: tuple[Expr, ...], variables: tuple[str, ...]) -> np.ndarray:
    return np.array([not set(names(row)).isdisjoint(variables) for row in table], bool)


def _spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation along the last axis, or 1 where there is none to go by."""
    finite = np.isfinite(values)
    count = np.maximum(finite.sum(-1, keepdims=True), 1)
    mean = np.where(finite, values, 0).sum(-1, keepdims=True) / count
    spread = np.sqrt((np.where(finite, values - mean, 0) ** 2 / count).sum(-1))
    return np.where(spread > 1e-12, spread, 1.0)


def _lift(cost: Expr, is_final: bool, kinks: list[tuple[Expr, bool]]) -> Expr:
    """Replace each maximum or norm in the sum by a variable that bounds it from above."""
    parts = []
    for term, factor in terms(cost).items():
        part = times(number(factor), term)
        split = split_kinks(part)
        if split.op == "max" or (factor > 0 and term.op in ("norm", "sqrt")):
            kinks.append((split, is_final))
            part = signal(f"#bound{len(kinks) - 1}")
        parts.append(part)
    return reduce(plus, parts, ZERO)


def _input_rows(saturation: Saturation) -> list[Expr]:
    inputs = [signal(name) for name in saturation.inputs]
    rows = [sign * (inputs[index] - bound) for index, sign, bound in saturation.bounds]
    for ball in saturation.balls:
        row = number(1)
        for index, centre, radius in zip(ball.indices, ball.centre, ball.radii, strict=True):
            row = row - radius**-2 * plus(inputs[index], number(-centre)) ** 2
        rows.append(row)
    return rows
