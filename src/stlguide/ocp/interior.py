"""A primal-dual interior-point method for a batch of schedules.

Each row is c(z) + excess = slack, with both positive and the excess paid for at the row's penalty.
Penalties start low and rise where they do not suffice, so any guess is a feasible start, and a
schedule that cannot be kept still converges, to the plan that breaks it least. All candidates and
stages share each NumPy call, and nothing is compiled.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stlguide.ocp.band import Band
from stlguide.ocp.constraints import Block
from stlguide.ocp.newton import Linearisation, RowTerms, newton_step
from stlguide.ocp.program import Program
from stlguide.runtime.budget import Budget

# Costs are measured in typical costs, and everything else in typical sizes.
# A row that the guess keeps starts dearer than one that it breaks, so that its route survives.
_BROKEN_PENALTY, _BROKEN_FIXED_PENALTY, _KEPT_PENALTY, _PENALTY_RISE = 0.4, 1.0, 10.0, 3.0
_TO_BOUNDARY = 0.99
_FASTEST_CLOSING = 0.07  # of the gap, in one iteration
_DAMPING_A_GAP, _LEAST_DAMPING = 0.1, 1e-6
_LONGEST_STEP = 1.5  # of a variable that the dynamics curve in
_ALLOWED_DEFECT, _MOST_CUTS = 0.8, 6
_ROUTE_WEIGHT, _MOST_LIFTS, _LIFTED = 30.0, 3, 0.05
_LAST_ITERATIONS = 12
_GAP_A_PAID, _GAP_A_CHANGE = 0.3, 0.1


@dataclass(frozen=True)
class Effort:
    tolerance: float  # of the cost, relative
    feasibility: float  # of dynamics and rows
    iterations: int
    inside: float  # how far to aim inside the rows, to make up for what is left unconverged
    first_gap: float = 1.0  # about how far the guess is from the optimum
    lifts: bool = True  # whether the guesses need inputs that fit their routes
    rival: float = np.inf  # candidates that cost this share more than a finished one are given up
    penalty: float = 1.0  # multiplies the highest penalties


@dataclass(frozen=True)
class Polished:
    points: np.ndarray  # (batch, stages, variables)
    defect_norm: np.ndarray  # (batch,) by how much the dynamics are broken
    multipliers: np.ndarray  # (constraints, batch, stages) the multipliers of the rows
    costate: np.ndarray  # (batch, steps, carried) those of the dynamics, in units of cost


@dataclass
class _Iterate:
    """Every array has the candidates on its first axis."""

    place: np.ndarray  # in the batch as it was given
    owner: np.ndarray  # each row's constraint
    stage: np.ndarray
    row_size: np.ndarray
    top_penalty: np.ndarray
    penalty: np.ndarray
    slack: np.ndarray
    excess: np.ndarray
    dual: np.ndarray  # between 0 and the penalty
    costate: np.ndarray
    barrier: np.ndarray  # the gap that the next step aims at
    damping: np.ndarray
    convexity: np.ndarray

    def take(self, keep: np.ndarray) -> _Iterate:
        return _Iterate(**{name: value[keep] for name, value in vars(self).items()})


class Polish:
    """Minimises the cost from each guess, keeping constraint c above `levels[c, b, k]`."""

    def __init__(self, program: Program, band: Band, effort: Effort, cost_size: float) -> None:
        self._program, self._band, self._effort, self._cost_size = program, band, effort, cost_size
        self._metric = 1 / (program.size**2 * len(program.times))
        self._curved = np.unique(program.dynamics.pairs) + program.signals.start

    @np.errstate(all="ignore")
    def __call__(
        self,
        guesses: np.ndarray,
        levels: np.ndarray,
        route: list[int],
        cutoff: np.ndarray,
        budget: Budget,
    ) -> Polished:
        """`route` lists the states in which the guesses are to be followed.

        A candidate that clearly cannot cost less than its `cutoff` is left unfinished.
        """
        effort, (batch, stages, _) = self._effort, guesses.shape
        result = Polished(
            self._lift(guesses, route) if effort.lifts else self._program.embed(guesses),
            np.zeros(batch),
            np.zeros((len(levels) + 1, batch, stages)),  # padding rows write to the extra one
            np.zeros((batch, stages - 1, self._program.carried)),
        )
        now, at = self._begin(result.points, levels)
        cutoff, active = cutoff / self._cost_size, np.ones(batch, bool)
        budget.rollouts += batch
        work = 1e-5 * (4 * now.dual.shape[1] + stages * guesses.shape[2] * (12 + self._band.depth))
        for left in range(effort.iterations, 0, -1):
            integration = 6e-7 * stages * self._program.dynamics.operations
            budget.add(0.27 + (work + integration) * int(active.sum()))
            if left <= _LAST_ITERATIONS:  # stop improving, so that at least the equations hold
                now.damping = np.maximum(now.damping, 4.0 ** (_LAST_ITERATIONS - left))
            at, gap, change, error = self._step(now, at, active)
            paid = np.einsum("br,br->b", now.penalty, now.excess)
            objective = at.cost + paid
            close = (
                effort.tolerance * np.maximum(abs(at.cost), self._program.least_cost) + 0.02 * paid
            )
            done = (np.maximum(gap, change) < close) & ((error < effort.feasibility) | (paid > 1))
            if done.any():
                done &= ((2 * now.dual < now.penalty) | (now.penalty == now.top_penalty)).all(1)
            done |= (objective - gap - 2 * change > cutoff[now.place]) & (at.defect_norm < 0.05)
            done |= ~np.isfinite(objective + error) | (left == 1)
            if (ended := done & active).any():
                place = now.place[ended]
                result.points[place], result.defect_norm[place] = (
                    at.points[ended],
                    at.defect_norm[ended],
                )
                result.costate[place] = now.costate[ended] * self._cost_size
                multipliers = now.dual[ended] * now.row_size[ended]
                result.multipliers[now.owner[ended], place[:, None], now.stage[ended]] = multipliers
                if (finished := ended & (paid < close) & (error < effort.feasibility)).any():
                    least = at.cost[finished].min()
                    cutoff = np.fmin(cutoff, least + effort.rival * abs(least))
                active &= ~done
                if not active.any():
                    break
                if (~active).sum() * stages > 100 and active.mean() < 0.75:
                    now, blocks = now.take(active), [block.take(active) for block in at.blocks]
                    at, active = self._linearise(now, blocks, at.points[active]), active[active]
        return result

    def _lift(self, guesses: np.ndarray, route: list[int]) -> np.ndarray:
        """Find inputs and other states that follow the guesses' routes, whatever the rows say."""
        program, batch = self._program, len(guesses)
        points = anchor = program.embed(guesses)
        pull = np.zeros_like(self._metric)
        pull[program.states][route] = _ROUTE_WEIGHT * self._metric[program.states][route]
        for _ in range(1 if program.dynamics.linear else _MOST_LIFTS):
            at = Linearisation(
                program, [], points, self._cost_size, np.ones(1), np.zeros((batch, 0))
            )
            if not (at.defect_norm > _LIFTED).any():
                break
            at.gradient[..., : program.signals.start] = at.gradient[..., program.signals.stop :] = 0
            step = newton_step(
                program,
                self._band,
                at,
                0 * at.defect,
                None,
                pull + 0.1 * self._metric,
                np.zeros(batch),
                at.defect_norm > _LIFTED,
                pull * (anchor - points),
            )
            points = points + self._trusted(step)[:, None, None] * step
        return program.embed(points[..., program.signals])

    def _begin(self, points: np.ndarray, levels: np.ndarray) -> tuple[_Iterate, Linearisation]:
        """Start on the central path, with a gap that matches how much the guess breaks."""
        program, batch = self._program, len(points)
        blocks, owner, stage = program.constraints.select(levels)
        size = np.r_[program.row_size, 1][owner]
        top_penalty = np.r_[program.penalties, 1][owner] * self._effort.penalty / size
        weight = np.r_[program.bound_weights + 0 * program.row_size, 0][owner] / self._cost_size
        penalty = (
            np.where(owner >= program.first_fixed, _BROKEN_FIXED_PENALTY, _BROKEN_PENALTY) / size
        )
        at = Linearisation(program, blocks, points.copy(), self._cost_size, np.full(1, 0.01), size)
        penalty = np.maximum(
            np.where(at.value > 0, np.maximum(penalty, _KEPT_PENALTY / size), penalty), 4 * weight
        )
        barrier = self._effort.first_gap + _GAP_A_PAID * (penalty * np.maximum(-at.value, 0)).sum(1)
        mu = barrier[:, None] / max(1, 2 * owner.shape[1])
        # slack - excess = value and mu / slack + mu / excess = penalty, without cancelling.
        least, half = mu / penalty, abs(at.value) / 2
        small = least + least**2 / (np.hypot(least, half) + half)
        slack, excess = small + np.maximum(at.value, 0), small + np.maximum(-at.value, 0)
        dual = np.maximum(mu / slack, weight)
        now = _Iterate(
            np.arange(batch),
            owner,
            stage,
            size,
            np.maximum(top_penalty, penalty),
            penalty,
            slack,
            excess,
            dual,
            0 * at.defect,
            barrier,
            np.full(batch, 0.1),
            np.zeros(batch),
        )
        return now, at

    def _linearise(self, now: _Iterate, blocks: list[Block], points: np.ndarray) -> Linearisation:
        rounding = 0.01 * np.minimum(now.barrier, 1)[:, None]
        return Linearisation(self._program, blocks, points, self._cost_size, rounding, now.row_size)

    def _trusted(self, step: np.ndarray) -> np.ndarray:
        """The share of a step over which the linearised dynamics can be trusted."""
        if not len(self._curved):
            return np.ones(len(step))
        longest = (abs(step[..., self._curved]) / self._program.size[self._curved]).max((1, 2))
        return _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)

    def _step(
        self, now: _Iterate, at: Linearisation, active: np.ndarray
    ) -> tuple[Linearisation, np.ndarray, np.ndarray, np.ndarray]:
        """Move `now`. Also returns the gap, what a full step promised, and the error left."""
        program = self._program
        mu = now.barrier[:, None] / max(1, 2 * now.dual.shape[1])
        per_dual, per_room = 1 / now.dual, 1 / (now.penalty - now.dual)
        slack_rate, excess_rate = now.slack * per_dual, now.excess * per_room
        slack_target, excess_target = mu * per_dual, mu * per_room
        stiffness = 1 / (slack_rate + excess_rate)
        force = stiffness * (slack_target - excess_target - at.value)
        damping = (now.damping + _DAMPING_A_GAP * now.barrier)[:, None, None] * self._metric
        rows = RowTerms(now.dual, stiffness, now.dual + force)
        step = newton_step(
            program, self._band, at, now.costate, rows, damping, now.convexity, active
        )
        dual_step = force - stiffness * at.rows_after(step)
        slack_step = slack_target - now.slack - slack_rate * dual_step
        excess_step = excess_target - now.excess + excess_rate * dual_step

        dual = _longest(np.minimum(dual_step * per_dual, -dual_step * per_room))
        primal = _longest(np.minimum(slack_step / now.slack, excess_step / now.excess))
        primal = full = np.minimum(primal, self._trusted(step))
        for _ in range(_MOST_CUTS):
            points = at.points + primal[:, None, None] * step
            points[:, -1, program.inputs] = points[:, -2, program.inputs]
            after = self._linearise(now, at.blocks, points)
            defect_norm = after.defect_norm + 0 * (
                after.cost + after.value.sum(1)
            )  # NaN if anything is
            cut = active & ~(defect_norm <= np.maximum(at.defect_norm, _ALLOWED_DEFECT))
            if not cut.any():
                break
            primal = np.where(cut, 0.4 * primal, primal)

        change = np.einsum("bkv,bkv->b", at.gradient, step)
        change = abs(change + np.einsum("br,br->b", now.penalty, excess_step))
        now.excess += primal[:, None] * excess_step
        kept = after.value + now.excess
        now.slack = np.maximum(now.slack + primal[:, None] * slack_step, kept)
        error = after.defect_norm + (np.maximum(-kept, 0) / now.row_size).sum(1)
        now.dual += dual[:, None] * dual_step
        now.costate += primal[:, None, None] * self._band.stiffness * at.defect_after(step)
        raised = np.minimum(_PENALTY_RISE * now.penalty, now.top_penalty)
        np.copyto(now.penalty, raised, where=2 * now.dual > now.penalty)
        now.damping *= np.where(primal < full, 3 * full / primal, 0.25)
        now.damping += _LEAST_DAMPING

        gap = (now.slack * now.dual + now.excess * (now.penalty - now.dual)).sum(1)
        share = np.minimum(np.maximum((1 - np.minimum(primal, dual)) ** 2, _FASTEST_CLOSING), 0.8)
        # Closing the gap while the plan still moves far would jam it against its constraints.
        moving = np.minimum(_GAP_A_CHANGE * change, now.barrier)
        least = 0.1 * self._effort.tolerance * np.maximum(abs(after.cost), program.least_cost)
        now.barrier = np.maximum(np.maximum(share * gap, moving), least)
        return after, gap, change, error


def _longest(relative_steps: np.ndarray) -> np.ndarray:
    """The share of a step that keeps positive numbers positive."""
    return _TO_BOUNDARY / np.maximum(-relative_steps.min(1, initial=0), _TO_BOUNDARY)
