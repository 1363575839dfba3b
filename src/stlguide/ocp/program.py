"""A smooth optimal control problem: variables, cost, dynamics and a table of constraints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr
from stlguide.models.dynamics import Dynamics
from stlguide.ocp.constraints import Constraints
from stlguide.ocp.smooth import Smooth, smooth

# Second derivatives: pairs of variables (2, P), the stages, and the values (P, batch, stages).
Bends = tuple[np.ndarray, slice, np.ndarray]


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise dt * sum(running) + final, with each row of `table` above a level at each stage.

    The `variables` of a stage are some that are the same at every stage, the states, the inputs,
    and one upper bound for each of `bounded`. The last stage has the inputs of the one before.
    """

    dynamics: Dynamics
    times: np.ndarray
    variables: tuple[str, ...]
    running: Expr
    final: Expr
    table: tuple[Expr, ...]
    size: np.ndarray  # typical magnitudes of the variables, which make the solver blind to units
    row_size: np.ndarray  # and of the rows
    penalties: np.ndarray  # the most that breaking a row by its size may cost, in typical costs
    first_fixed: int  # rows from here on hold whatever the levels of the others
    constants: tuple[float, ...] = ()  # first guesses of the variables that all stages share
    bounded: tuple[Expr, ...] = ()  # terms of the cost that have a kink
    bound_weights: np.ndarray | float = 0.0  # of each row that holds up such a bound, in the cost
    data: Mapping[str, np.ndarray] = field(default_factory=dict)  # that rows read, by stage
    least_cost: float = 1e-3  # in typical costs: a smaller cost is not solved for more closely
    effort: float = 0.0  # the weight of a tie-break on the mean square of the inputs

    @cached_property
    def carried(self) -> int:
        """How many variables the dynamics link from stage to stage."""
        return len(self.constants) + len(self.dynamics.pattern)

    @cached_property
    def states(self) -> slice:
        return slice(len(self.constants), self.carried)

    @cached_property
    def inputs(self) -> slice:
        return slice(self.carried, len(self.variables) - len(self.bounded))

    @cached_property
    def signals(self) -> slice:
        return slice(self.states.start, self.inputs.stop)

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.table, self.variables, {TIME: self.times, **self.data})

    @cached_property
    def per_defect_size(self) -> np.ndarray:
        return np.tile(1 / self.size[: self.carried], len(self.times) - 1)

    @cached_property
    def _costs(self) -> list[Smooth]:
        return [smooth(part, self.variables, (TIME,)) for part in (self.running, self.final)]

    def embed(self, signals: np.ndarray) -> np.ndarray:
        """Variables for trajectories of states and inputs, (batch, stages, n + m)."""
        points = np.zeros((*signals.shape[:2], len(self.variables)))
        points[..., : self.signals.start] = self.constants
        points[..., self.signals] = signals
        tape = tape_of((*self.variables[self.signals], TIME), self.bounded)
        kinks = tape.stacked(*signals.transpose(2, 0, 1), self.times)
        points[..., self.signals.stop :] = kinks.transpose(1, 2, 0)
        return points

    def cost(
        self, points: np.ndarray, scale: float, rounding: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[Bends]]:
        """The cost times `scale`, its gradient, and its curvature."""
        total, gradient, curvature = np.zeros(len(points)), np.zeros_like(points), []
        spans = (slice(0, -1), scale * self.dynamics.dt), (slice(-1, None), scale)
        for function, (stages, weight) in zip(self._costs, spans, strict=True):
            if len(function.read):
                columns = points[:, stages].transpose(2, 0, 1)
                value, slopes, bends = function(*columns, self.times[stages], rounding)
                total += weight * value.sum(1)
                gradient[:, stages, function.read] = weight * slopes.transpose(1, 2, 0)
                curvature.append((function.pairs, stages, weight * bends))
        if self.effort:
            weight = scale * self.effort / (len(self.times) * self.size[self.inputs] ** 2)
            gradient[..., self.inputs] = slopes = weight * points[..., self.inputs]
            diagonal = np.tile(np.arange(self.inputs.start, self.inputs.stop), (2, 1))
            curvature.append((diagonal, slice(None), weight[:, None, None] + 0 * slopes[..., 0]))
        return total, gradient, curvature

    def hamiltonian(self, points: np.ndarray, costate: np.ndarray) -> np.ndarray:
        """To first order, what each step would add to the cost if it lasted twice as long."""
        columns = *points[:, :-1].transpose(2, 0, 1), self.times[:-1]
        running = self._costs[0](*columns, np.ones(()))[0]
        moves = np.diff(points[..., : self.carried], axis=1)
        return self.dynamics.dt * running - (costate * moves).sum(-1)

    def defects(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By how much each stage misses where the last one leads, and that step's Jacobian."""
        after, slopes = self.dynamics.linearise(points[:, :-1, self.signals], self.times[:-1])
        if self.constants:
            after = np.concatenate([points[:, :-1, : self.states.start], after], axis=-1)
        return points[:, 1:, : self.carried] - after, self.widen(slopes)

    def dynamics_bends(self, points: np.ndarray, costate: np.ndarray) -> Iterator[Bends]:
        """The curvature of `costate . defects`."""
        if self.dynamics.pairs.size:
            at = points[:, :-1, self.signals], self.times[:-1]
            values = self.dynamics.curvature(*at, -costate[..., self.states])
            yield self.dynamics.pairs + self.signals.start, slice(0, -1), values

    def widen(self, slopes: np.ndarray) -> np.ndarray:
        """A Jacobian of the states as one of all carried variables along all variables."""
        if len(self.variables) == slopes.shape[-1]:
            return slopes
        jacobian = np.zeros((*slopes.shape[:-2], self.carried, len(self.variables)))
        jacobian[..., : self.states.start, : self.states.start] = np.eye(self.states.start)
        jacobian[..., self.states, self.signals] = slopes
        return jacobian
