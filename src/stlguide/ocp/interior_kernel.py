"""One candidate's iterations of a primal-dual interior-point method.

Each row is c(z) + excess = slack, with both positive and the excess paid for at the row's penalty
weight. Weights start low and rise where they do not suffice, so any guess is a feasible start, and
rows that cannot all be kept still converge, to the plan that breaks them least.

Costs are measured in typical costs, and everything else in typical sizes.
"""

import cython
import numpy as np
from cython.cimports.cpython.mem import PyMem_Free
from cython.cimports.libc.math import INFINITY, fabs, isfinite, sqrt
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.stlguide.ocp.riccati_kernel import Riccati
from cython.cimports.stlguide.ocp.rows_kernel import (
    Block,
    Family,
    allocated,
    block_of,
    note_bend,
)

# A row that the guess keeps starts dearer than one that it breaks, so that its route survives.
_BROKEN_PENALTY = cython.declare(cython.double, 0.4)
_BROKEN_FIXED_PENALTY = cython.declare(cython.double, 1.0)
_KEPT_PENALTY = cython.declare(cython.double, 10.0)
_PENALTY_RISE = cython.declare(cython.double, 3.0)
_TO_BOUNDARY = cython.declare(cython.double, 0.99)
_FASTEST_CLOSING = cython.declare(cython.double, 0.07)  # of the gap, in one iteration
_DAMPING_A_GAP = cython.declare(cython.double, 0.1)
_LEAST_DAMPING = cython.declare(cython.double, 1e-6)
_LONGEST_STEP = cython.declare(cython.double, 1.5)  # of a variable that the dynamics curve in
_ALLOWED_DEFECT = cython.declare(cython.double, 0.8)  # a step that makes more is cut back
_JUMP = cython.declare(cython.double, 0.3)
_MOST_CUTS = cython.declare(cython.int, 5)
_MOST_FACTORISATIONS = cython.declare(cython.int, 12)
_GAP_A_PAID = cython.declare(cython.double, 0.3)
_GAP_A_CHANGE = cython.declare(cython.double, 0.1)
_FLAT = cython.declare(cython.double[:, :], np.empty((0, 0)))


@cython.final
@cython.cclass
class Workspace:
    """What the candidates of one `Program` share."""

    def __init__(self, program: object):
        self.stages, self.width = len(program.times), len(program.variables)
        lead, signals = program.signals.start, program.signals
        pattern = np.eye(program.carried, self.width, dtype=bool)
        pattern[program.states, signals] = program.dynamics.pattern
        self.system = Riccati(pattern, self.stages, lead, signals.stop, program.reads_next_stage)
        self.variables, self.links = self.stages * self.width, (self.stages - 1) * program.carried
        self.size, self.lacking = np.tile(program.size, self.stages), np.empty(self.variables)
        self.counting, self.linear = np.arange(self.stages, dtype=np.intc), program.dynamics.linear
        self.zeros = np.zeros(self.stages, np.intc)
        self.families, self.costs = program.families, program.cost_families
        self.first_fixed, self.least_cost = program.first_fixed, program.least_cost
        self.dt, self.ones = program.dynamics.dt, np.ones(self.stages)
        self.pairs = np.array(program.dynamics.pairs + lead, np.intc, order="C")
        metric, effort = 1 / (program.size**2 * self.stages), np.zeros(self.width)
        effort[program.inputs] = program.effort * metric[program.inputs]
        reach, curved = np.full(self.width, np.inf), program.dynamics.pairs.ravel() + lead
        reach[curved] = _LONGEST_STEP * program.size[curved]
        reach[signals] = np.minimum(reach[signals], program.reach)
        self.metric, self.effort, self.reach = metric, effort, reach
        self.jumps = program.jumps
        self.row_size, self.penalties = program.row_size, program.penalties
        self.bound_weights = program.bound_weights + np.zeros(len(program.table))


@cython.final
@cython.cclass
class Iterate:
    """Works on `points` (stages, width) and `costate` (steps, carried) in place.

    It must `take` the dynamics at its points before `lift`, `begin` and `settle`. The last follows
    each `propose`, until it accepts.
    """

    def __dealloc__(self):
        PyMem_Free(self.gradient)
        PyMem_Free(self.level)

    def lift(self, anchor, pull, enough):
        """A step towards the dynamics, staying near `anchor`, if the defects exceed `enough`."""
        self._linearise(1)
        if not self.defect_norm > enough:
            return False
        width: cython.int = self.shared.width
        for k in range(self.shared.stages):
            for i in range(width):
                at = k * width + i
                if not self.system.constants <= i < self.system.signals:
                    self.gradient[at] = 0
                self.gradient[at] -= pull[i] * (anchor[at] - self.points[k, i])
        self._newton(_FLAT, 0.1, pull)  # with no multipliers yet, the dynamics add no curvature
        self._move(self._trusted())
        self.convexity = 0
        return True

    def begin(self, levels, effort):
        """Start on the central path, with a gap that matches how much the guess breaks."""
        self._select(levels)
        self._linearise(0.01)
        self.tolerance, self.damping = effort.tolerance, 0.1
        self.barrier = effort.first_gap
        highest: cython.double = effort.penalty
        firmness: cython.double = effort.firmness
        for r in range(self.rows):
            c = self.constraints[r]
            first: cython.double = _BROKEN_PENALTY
            if c >= self.shared.first_fixed:
                first = _BROKEN_FIXED_PENALTY
            first = (_KEPT_PENALTY if self.value[r] > 0 else first) * firmness / self.size[r]
            self.penalty[r] = max(first, 4 * self.shared.bound_weights[c] * self.scale)
            self.top[r] = max(self.shared.penalties[c] * highest / self.size[r], self.penalty[r])
            self.barrier += _GAP_A_PAID * self.penalty[r] * max(-self.value[r], 0)
        mu: cython.double = self.barrier / max(1, 2 * self.rows)
        for r in range(self.rows):
            # slack - excess = value and mu / slack + mu / excess = penalty, without cancelling.
            least, half = mu / self.penalty[r], fabs(self.value[r]) / 2
            small = least + least * least / (sqrt(least * least + half * half) + half)
            self.slack[r] = small + max(self.value[r], 0)
            self.excess[r] = small + max(-self.value[r], 0)
            weight = self.shared.bound_weights[self.constraints[r]] * self.scale
            self.dual[r] = max(mu / self.slack[r], weight)

    def resume(self, multipliers: cython.double[:, :], gap: cython.double) -> None:
        """After `begin`, start instead from a like program's `multipliers`, with about that gap.

        A broken row gets a slack as large as the breach, or its step would stop at the boundary.
        """
        mu: cython.double = gap / max(1, 2 * self.rows)
        self.barrier, self.damping = gap, _LEAST_DAMPING
        for r in range(self.rows):
            dual = multipliers[self.constraints[r], self.row_stages[r]] / self.size[r]
            self.slack[r] = max(fabs(self.value[r]), mu / max(dual, sqrt(mu) / self.size[r]))
            self.dual[r] = min(max(dual, mu / self.slack[r]), self.top[r] / 2)
            self.penalty[r] = min(max(_KEPT_PENALTY / self.size[r], 4 * self.dual[r]), self.top[r])
            self.excess[r] = mu / (self.penalty[r] - self.dual[r])

    def propose(self, bends):
        """Move along the Newton step. `bends` (pairs, steps) is the curvature of the dynamics."""
        block: Block
        mu: cython.double = self.barrier / max(1, 2 * self.rows)
        slack, excess, dual, penalty = self.slack, self.excess, self.dual, self.penalty
        stiffness, force, value = self.stiffness, self.force, self.value
        # Until the step is known, its arrays hold two reciprocals and each row's pull.
        per_dual, per_room, pull = self.slack_step, self.excess_step, self.dual_step
        for r in range(self.rows):
            per_dual[r], per_room[r] = 1 / dual[r], 1 / (penalty[r] - dual[r])
        for r in range(self.rows):
            stiffness[r] = 1 / (slack[r] * per_dual[r] + excess[r] * per_room[r])
        for r in range(self.rows):
            force[r] = stiffness[r] * (mu * (per_dual[r] - per_room[r]) - value[r])
            pull[r] = -dual[r] - force[r]
        self._newton(bends, self.damping + _DAMPING_A_GAP * self.barrier, cython.NULL)
        memset(self.dual_step, 0, 8 * self.rows)
        for block in self.blocks:
            block.add_changes(self.step, self.dual_step)

        # The fastest that a positive number shrinks, relatively.
        fastest: cython.double = _TO_BOUNDARY
        primal: cython.double = _TO_BOUNDARY
        change: cython.double = 0
        for r in range(self.rows):
            rise = force[r] - stiffness[r] * self.dual_step[r]
            fastest = max(fastest, max(-rise * per_dual[r], rise * per_room[r]))
            loosening = (mu - slack[r] * rise) * per_dual[r] - slack[r]
            growth = (mu + excess[r] * rise) * per_room[r] - excess[r]
            self.dual_step[r], self.slack_step[r], self.excess_step[r] = rise, loosening, growth
            if -loosening > primal * slack[r] or -growth > primal * excess[r]:
                primal = max(-loosening / slack[r], -growth / excess[r])
            change += penalty[r] * growth
        for i in range(self.shared.variables):
            change += self.gradient[i] * self.step[i]
        self.change, self.dual_share, self.cuts = fabs(change), _TO_BOUNDARY / fastest, 0
        self.uncut = min(_TO_BOUNDARY / primal, self._trusted())
        self._move(self.uncut)

    def settle(self):
        """Accept the step, or cut it back if it breaks the dynamics too much."""
        allowed: cython.double = max(self.error if self.cuts else self.defect_norm, _ALLOWED_DEFECT)
        self._linearise(0.01 * min(self.barrier, 1))
        total: cython.double = self.cost
        for r in range(self.rows):
            total += self.value[r]
        if self.cuts < _MOST_CUTS and not (self.defect_norm <= allowed and isfinite(total)):
            self.cuts, self.error = self.cuts + 1, allowed
            if not (self.shared.jumps and self.cuts % 2 and self._follow_jumps()):
                self._move(0.4 * self.primal)
            return False
        self._update()
        return True

    def verdict(self, feasibility: cython.double, cutoff: cython.double) -> int:
        """0 to go on, 1 to stop, and 2 for an optimum that keeps every row."""
        close = self.tolerance * max(fabs(self.cost), self.shared.least_cost) + 0.02 * self.paid
        objective: cython.double = self.cost + self.paid
        feasible: cython.bint = self.error < feasibility
        if max(self.gap, self.change) < close and (feasible or self.paid > 1) and not self.pressing:
            return 2 if feasible and self.paid < close else 1
        if max(self.gap, self.change) < close and not self.pressing:  # only the equations are left
            self.damping = max(16 * self.damping, 10)
        if objective - self.gap - 2 * self.change > cutoff and self.defect_norm <= _ALLOWED_DEFECT:
            return 1
        return 0 if isfinite(objective + self.error) else 1

    def write_multipliers(self, out: cython.double[:, :]) -> None:
        """Into (constraints, stages), for a typical size of each row."""
        for r in range(self.rows):
            if isfinite(self.dual[r]):
                out[self.constraints[r], self.row_stages[r]] = self.dual[r] * self.size[r]

    def _select(self, levels):
        """The rows `table[c] >= levels[c, k]`, wherever that level is finite."""
        family: Family
        most: cython.Py_ssize_t = 1
        for c in range(levels.shape[0]):
            for k in range(levels.shape[1]):
                most += levels[c, k] > -INFINITY
        self.level = cython.cast(cython.p_double, allocated((13 * 8 + 3 * 4) * most))
        self.constraints = cython.cast(cython.p_int, self.level + 13 * most)
        self.row_stages, members = self.constraints + most, self.constraints + 2 * most
        self.size, self.value = self.level + most, self.level + 2 * most
        self.slack, self.excess = self.level + 3 * most, self.level + 4 * most
        self.dual, self.penalty = self.level + 5 * most, self.level + 6 * most
        self.top, self.stiffness = self.level + 7 * most, self.level + 8 * most
        self.force, self.dual_step = self.level + 9 * most, self.level + 10 * most
        self.slack_step, self.excess_step = self.level + 11 * most, self.level + 12 * most
        r: cython.int = 0
        for family in self.shared.families:
            first: cython.int = r
            for member in range(family.members.shape[0]):
                c = family.members[member]
                for k in range(levels.shape[1]):
                    if levels[c, k] > -INFINITY:
                        self.constraints[r], members[r], self.row_stages[r] = c, member, k
                        self.level[r], self.size[r] = levels[c, k], self.shared.row_size[c]
                        r += 1
            if r > first:
                own = members + first
                stages = self.row_stages + first
                self.blocks.append(
                    block_of(family, own, stages, first, r - first, self.system, True)
                )
        self.rows = r

    def take(self, after, jacobian):
        """Where each stage leads, and the Jacobians; if they are all the same, just one."""
        lead: cython.int = self.system.constants
        n: cython.int = self.system.carried
        self.stride = self.system.entries * (jacobian.shape[0] > 1)
        for k in range(jacobian.shape[0]):
            out = self.jacobians + k * self.stride
            for e in range(lead):
                out[e] = 1
            for e in range(lead, self.system.entries):
                out[e] = jacobian[k, self.system.rows[e] - lead, self.system.columns[e] - lead]
        for k in range(self.shared.stages - 1):
            for i in range(n):
                reached = self.points[k, i] if i < lead else after[k, i - lead]
                self.defects[k * n + i] = self.points[k + 1, i] - reached

    def _linearise(self, rounding):
        block: Block
        shared: Workspace = self.shared
        n: cython.int = self.system.carried
        points, gradient = cython.address(self.points[0, 0]), self.gradient
        self.defect_norm, self.cost = 0, 0
        for i in range(n):
            total: cython.double = 0
            for k in range(shared.stages - 1):
                total += fabs(self.defects[k * n + i])
            self.defect_norm += total / shared.size[i]
        for k in range(shared.stages):
            for i in range(shared.width):
                gradient[k * shared.width + i] = self.scale * shared.effort[i] * self.points[k, i]
        values, weights = self.cost_values, self.cost_weights
        for block in self.cost_blocks:
            block.evaluate(points, rounding, cython.address(shared.ones[0]), values)
            block.add_slopes(weights, gradient)
        for k in range(shared.stages):
            self.cost += weights[k] * values[k]
        for block in self.blocks:
            block.evaluate(points, rounding, self.size, self.value)
        for r in range(self.rows):
            self.value[r] -= self.level[r]

    def _newton(self, bends, damping, pull):
        """Curvature is made convex only as far as it has to be."""
        system: Riccati = self.system
        memcpy(self.origin, cython.address(self.points[0, 0]), 8 * self.shared.variables)
        self.convexity = self.convexity / 3 if self.convexity > 0.05 else 0.0
        inflation: cython.double = 0
        for _ in range(_MOST_FACTORISATIONS):
            self._assemble(bends, damping, pull, inflation)
            if system.backward(self.jacobians, self.stride, self.defects):
                system.forward(
                    self.jacobians, self.stride, self.defects, self.step, self.next_costate
                )
                return
            if self.convexity == 1:  # convex, and still lost to rounding
                inflation = max(10 * inflation, 1e-14)
            self.convexity = min(1, max(3 * self.convexity, 0.12))
        memset(self.step, 0, 8 * self.shared.variables)
        memset(self.next_costate, 0, 8 * self.shared.links)

    def _assemble(self, bends, damping, pull, inflation):
        block: Block
        shared: Workspace = self.shared
        system: Riccati = self.system
        system.clear()
        gradient = cython.address(system.gradient[0, 0])
        hessian, size = cython.address(system.hessian[0, 0, 0]), cython.address(shared.size[0])
        lacking: cython.p_double = cython.NULL
        if self.convexity > 0:
            lacking = cython.address(shared.lacking[0])
            memset(lacking, 0, 8 * shared.variables)
        memcpy(gradient, self.gradient, 8 * shared.variables)
        for block in self.cost_blocks:
            block.add_bends(self.cost_weights, 1, hessian, lacking, size)
        for e in range(bends.shape[0]):
            one, other = shared.pairs[0, e], shared.pairs[1, e]
            entry = hessian + system.place(one, other)
            for k in range(bends.shape[1]):
                entry[k * system.stride] += bends[e, k]
            for k in range(bends.shape[1] if lacking else 0):
                note_bend(lacking + k * shared.width, size, one, other, bends[e, k])
        for block in self.blocks:
            block.add_slopes(self.dual_step, gradient)
            block.add_squares(self.stiffness, hessian)
            block.add_bends(self.dual, -1, hessian, lacking, size)
        for i in range(shared.width):
            more: cython.double = damping * shared.metric[i] + self.scale * shared.effort[i]
            more += pull[i] if pull else 0
            for k in range(shared.stages):
                own = self.convexity * max(lacking[k * shared.width + i], 0) if lacking else 0
                system.hessian[k, i, i] = (system.hessian[k, i, i] + more + own) * (1 + inflation)

    def _follow_jumps(self):
        """Where the step took a stage across a jump of the dynamics, the next stage jumps too."""
        n: cython.int = self.system.carried
        for k in range(self.shared.stages - 1):
            for i in range(n):
                if INFINITY > fabs(self.defects[k * n + i]) > _JUMP * self.shared.size[i]:
                    self.points[k + 1, i] -= self.defects[k * n + i]
                    return True
        return False

    def _trusted(self):
        """The share of the step over which the linearisation can be trusted."""
        most: cython.double = 1
        for i in range(self.shared.width):
            for k in range(self.shared.stages if self.shared.reach[i] < INFINITY else 0):
                most = max(most, fabs(self.step[k * self.shared.width + i]) / self.shared.reach[i])
        return 1 / most

    def _move(self, share):
        points = cython.address(self.points[0, 0])
        self.primal = share
        for i in range(self.shared.variables):
            points[i] = self.origin[i] + share * self.step[i]

    def _update(self):
        """Bring the other variables along, and choose the next barrier parameter and damping."""
        costate = cython.address(self.costate[0, 0])
        for i in range(self.shared.links):
            costate[i] += self.primal * (self.next_costate[i] - costate[i])
        error: cython.double = self.defect_norm
        gap: cython.double = 0
        paid: cython.double = 0
        pressing: cython.bint = False
        primal, dual_share = self.primal, self.dual_share
        for r in range(self.rows):
            excess = self.excess[r] + primal * self.excess_step[r]
            kept = self.value[r] + excess
            slack = max(self.slack[r] + primal * self.slack_step[r], kept)
            dual = self.dual[r] + dual_share * self.dual_step[r]
            penalty = self.penalty[r]
            if 2 * dual > penalty:
                penalty = self.penalty[r] = min(_PENALTY_RISE * penalty, self.top[r])
                pressing |= 2 * dual >= penalty and penalty < self.top[r]
            if not kept >= 0:
                error -= kept / self.size[r]
            gap += slack * dual + excess * (penalty - dual)
            paid += penalty * excess
            self.excess[r], self.slack[r], self.dual[r] = excess, slack, dual
        self.error, self.gap, self.paid, self.pressing = error, gap, paid, pressing
        self.damping *= 3 * self.uncut / self.primal if self.cuts else 0.25
        self.damping += _LEAST_DAMPING

        left = 1 - min(self.primal, self.dual_share)
        share = min(max(left * left, _FASTEST_CLOSING), 0.8)
        # Closing the gap while the plan still moves far would jam it against its constraints.
        moving = min(_GAP_A_CHANGE * self.change, self.barrier)
        least = 0.1 * self.tolerance * max(fabs(self.cost), self.shared.least_cost)
        self.barrier = max(share * self.gap, moving, least)
