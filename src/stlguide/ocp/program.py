"""A smooth optimal control problem: variables, cost, dynamics and a table of constraints."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr
from stlguide.models.dynamics import Dynamics
from stlguide.ocp.constraints import families, following, reads_any
from stlguide.ocp.rows_kernel import Family
from stlguide.ocp.smooth import smooth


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
    parameters: Mapping[str, float] = field(default_factory=dict)  # that rows and costs read
    reach: np.ndarray | float = np.inf  # the most that each signal may move in an iteration
    jumps: bool = False  # whether the next state can jump as a stage moves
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
    def reads_next_stage(self) -> bool:
        return bool(reads_any(self.table, tuple(map(following, self.variables))).any())

    @property
    def families(self) -> list[Family]:
        data: dict[str, np.ndarray | float] = {TIME: self.times, **self.data, **self.parameters}
        return families(self.table, self.variables, data)

    @property
    def cost_families(self) -> list[Family]:
        every, others = [range(len(self.variables))], (TIME, *self.parameters)
        given = np.empty((1, len(self.times), len(others)))
        given[..., 0], given[..., 1:] = self.times, list(self.parameters.values())
        parts = (smooth(part, self.variables, others) for part in (self.running, self.final))
        return [part.family([0], every, given) for part in parts]

    def embed(self, signals: np.ndarray) -> np.ndarray:
        """Variables for trajectories of states and inputs, (batch, stages, n + m)."""
        points = np.zeros((*signals.shape[:2], len(self.variables)))
        points[..., : self.signals.start] = self.constants
        points[..., self.signals] = signals
        if self.bounded:
            tape = tape_of((*self.variables[self.signals], TIME, *self.parameters), self.bounded)
            kinks = tape.stacked(*signals.transpose(2, 0, 1), self.times, *self.parameters.values())
            points[..., self.signals.stop :] = kinks.transpose(1, 2, 0)
        return points

    def hamiltonian(self, points: np.ndarray, costate: np.ndarray) -> np.ndarray:
        """To first order, what each step would add to the cost if it lasted twice as long."""
        columns = *points[:, :-1].transpose(2, 0, 1), self.times[:-1]
        (running,) = tape_of((*self.variables, TIME), (self.running,)).stacked(*columns)
        moves = np.diff(points[..., : self.carried], axis=1)
        return self.dynamics.dt * running - (costate * moves).sum(-1)
