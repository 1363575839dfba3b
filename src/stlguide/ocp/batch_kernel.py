"""Interior-point iterations on many candidates at once."""

import cython
import numpy as np
from cython.cimports.stlguide.ocp.interior_kernel import Iterate, Workspace
from cython.cimports.stlguide.ocp.rows_kernel import allocated, block_of


@cython.final
@cython.cclass
class Batch:
    """Candidates on `points` (batch, stages, width) and `costate` (batch, steps, carried).

    Each method works on a list of its `iterates`, which share each evaluation of the dynamics.
    """

    shared: Workspace
    points: cython.double[:, :, ::1]
    costate: cython.double[:, :, ::1]
    dynamics: object
    times: object
    bends: cython.double[:, :, :]
    iterates = cython.declare(list, visibility="readonly")

    def __init__(
        self,
        shared: Workspace,
        dynamics: object,
        times: np.ndarray,
        points: np.ndarray,
        costate: np.ndarray,
        cost_size: cython.double,
    ):
        self.shared, self.dynamics, self.times = shared, dynamics, times[: shared.stages - 1]
        self.points, self.costate = points, costate
        self.bends = np.empty((0, len(points), 0))
        self.iterates = [self._candidate(b, cost_size) for b in range(len(points))]

    def lift(
        self,
        iterates: list,
        anchors: cython.double[:, :, ::1],
        pull: cython.double[::1],
        enough: float,
    ) -> list:
        """Returns those that moved."""
        one: Iterate
        self._evaluate(iterates)
        moved = []
        for one in iterates:
            if one.lift(cython.address(anchors[one.place, 0, 0]), cython.address(pull[0]), enough):
                moved.append(one)
        return moved

    def begin(self, levels: cython.double[:, :, :], effort: object) -> None:
        """`levels` are (constraints, batch, stages)."""
        one: Iterate
        self._evaluate(self.iterates)
        for one in self.iterates:
            one.begin(levels[:, one.place], effort)

    def step(self, iterates: list, least_damping: cython.double, bend: cython.bint) -> None:
        """One iteration. Unless `bend`, it keeps the last one's curvature of the dynamics."""
        one: Iterate
        if bend and self.shared.pairs.shape[1]:
            pulls = self._gathered(iterates, self.costate, self.shared.system.carried, -1)
            self.bends = self.dynamics.curvature(self._signals(iterates), self.times, pulls)
        for i in range(len(iterates)):
            one = iterates[i]
            one.damping = max(one.damping, least_damping)
            one.propose(self.bends[:, i])
        while iterates:
            self._evaluate(iterates)
            iterates = [one for one in iterates if not one.settle()]

    @cython.cfunc
    def _candidate(self, place: cython.int, cost_size: cython.double) -> Iterate:
        shared: Workspace = self.shared
        one: Iterate = Iterate.__new__(Iterate)
        one.shared, one.system, one.place, one.scale = shared, shared.system, place, 1 / cost_size
        one.points, one.costate, one.blocks = self.points[place], self.costate[place], []
        variables, links, last = shared.variables, shared.links, shared.stages - 1
        slopes: cython.Py_ssize_t = shared.system.entries
        size = (
            3 * variables + 2 * links + 2 * shared.stages + slopes * (1 if shared.linear else last)
        )
        one.gradient = cython.cast(cython.p_double, allocated(8 * size))
        one.origin, one.step = one.gradient + variables, one.gradient + 2 * variables
        one.defects, one.next_costate = one.step + variables, one.step + variables + links
        one.cost_values = one.next_costate + links
        one.cost_weights = one.cost_values + shared.stages
        one.jacobians = one.cost_weights + shared.stages
        for k in range(shared.stages):
            one.cost_weights[k] = one.scale * (shared.dt if k < last else 1.0)
        members, stages = cython.address(shared.zeros[0]), cython.address(shared.counting[0])
        one.cost_blocks = [
            block_of(shared.costs[0], members, stages, 0, last, shared.system, False),
            block_of(shared.costs[1], members, stages + last, last, 1, shared.system, False),
        ]
        return one

    @cython.cfunc
    def _evaluate(self, iterates: list) -> object:
        found, slopes = self.dynamics.linearise(self._signals(iterates), self.times)
        after: cython.double[:, :, :] = found
        own: cython.bint = slopes.ndim == 4
        assert not (own and self.shared.linear)
        jacobians: cython.double[:, :, :, :] = slopes if own else slopes[None, None]
        for i in range(len(iterates)):
            cython.cast(Iterate, iterates[i]).take(after[i], jacobians[i * own])

    @cython.cfunc
    def _signals(self, iterates: list) -> object:
        return self._gathered(iterates, self.points, self.shared.system.signals, 1)

    @cython.cfunc
    def _gathered(
        self, iterates: list, values: cython.double[:, :, ::1], end: cython.int, sign: cython.double
    ) -> object:
        """Their `values` at each step, from the first state up to `end`."""
        lead: cython.int = self.shared.system.constants
        found = np.empty((len(iterates), self.shared.stages - 1, end - lead))
        out: cython.double[:, :, ::1] = found
        for b in range(len(iterates)):
            place: cython.int = cython.cast(Iterate, iterates[b]).place
            for k in range(out.shape[1]):
                for i in range(end - lead):
                    out[b, k, i] = sign * values[place, k, lead + i]
        return found
