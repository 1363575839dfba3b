"""The interior-point method on a batch: candidates share each evaluation of the dynamics."""

from dataclasses import dataclass

import numpy as np

from stlguide.ocp.batch_kernel import Batch
from stlguide.ocp.interior_kernel import Workspace
from stlguide.ocp.program import Program
from stlguide.runtime.budget import Budget

_ROUTE_WEIGHT, _MOST_LIFTS, _LIFTED = 30.0, 3, 0.05
_ADRIFT = 10.0  # defects that a candidate will not mend, if it has them when another is done
_LAST_ITERATIONS = 12  # in which it stops improving, so that at least the equations hold
OPTIMAL = 2  # as `Iterate.verdict` says it
_JACOBIAN_ENTRIES = 4_000_000  # at once, which bounds memory


@dataclass(frozen=True)
class Effort:
    tolerance: float  # of the cost, relative
    feasibility: float  # of dynamics and rows
    iterations: int
    inside: float  # how far to aim inside the rows, to make up for what is left unconverged
    first_gap: float = 1.0  # about how far the guess is from the optimum
    lifts: bool = True  # whether the guesses need inputs that fit their routes
    rival: float = np.inf  # candidates that cost this share more than a finished one are given up
    firmness: float = 1.0  # multiplies the first penalties, which hold a guess to its route
    penalty: float = 1.0  # multiplies the highest penalties


@dataclass(frozen=True)
class Polished:
    points: np.ndarray  # (batch, stages, variables)
    defect_norm: np.ndarray  # (batch,) by how much the dynamics are broken
    multipliers: np.ndarray  # (constraints, batch, stages) the multipliers of the rows
    costate: np.ndarray  # (batch, steps, carried) those of the dynamics, in units of cost
    hurried: np.ndarray  # (batch,) whether it was still improving when the iterations ran out


class Polish:
    """Minimises a program's cost from each of many guesses."""

    def __init__(self, program: Program) -> None:
        self._program, self._workspace = program, Workspace(program)

    @np.errstate(all="ignore")
    def __call__(
        self,
        guesses: np.ndarray,
        levels: np.ndarray,
        effort: Effort,
        cost_size: float,
        budget: Budget,
        route: list[int] | None = None,
        cutoff: np.ndarray | float = np.inf,
    ) -> Polished:
        """From `guesses` (batch, stages, n + m), keep row c above `levels[c, b, k]`.

        `route` lists the states in which the guesses are to be followed. A candidate that clearly
        cannot cost less than its `cutoff` is left unfinished.
        """
        program, (batch, stages, _) = self._program, guesses.shape
        result = Polished(
            program.embed(guesses),
            np.zeros(batch),
            np.zeros((len(levels), batch, stages)),
            np.zeros((batch, stages - 1, program.carried)),
            np.zeros(batch, bool),
        )
        cutoffs = (np.broadcast_to(cutoff, batch) / cost_size).tolist()
        size = max(_JACOBIAN_ENTRIES // (stages * program.dynamics.pattern.size), 1)
        budget.rollouts += batch
        for first in range(0, batch, size):
            lot = slice(first, first + size)
            given = program.dynamics, program.times, result.points[lot], result.costate[lot]
            candidates = Batch(self._workspace, *given, cost_size)
            if effort.lifts:
                self._lift(candidates, result.points[lot], route or [], effort.firmness)
            candidates.begin(levels[:, lot], effort)
            self._iterate(candidates, effort, cutoffs[lot], budget, result.hurried[lot])
            for b, iterate in enumerate(candidates.iterates, first):
                iterate.write_multipliers(result.multipliers[:, b])
                result.defect_norm[b] = iterate.defect_norm
        result.costate[:] *= cost_size
        return result

    def _iterate(
        self,
        batch: Batch,
        effort: Effort,
        cutoffs: list[float],
        budget: Budget,
        hurried: np.ndarray,
    ) -> None:
        active, best = batch.iterates, np.inf
        for left in range(effort.iterations, 0, -1):
            budget.add(self._work(len(active), sum([one.rows for one in active])))
            damping = 4.0 ** (_LAST_ITERATIONS - left) if left <= _LAST_ITERATIONS else 0.0
            if left == _LAST_ITERATIONS:
                hurried[[one.place for one in active]] = True
            batch.step(active, damping, True)
            going, rival = [], best + effort.rival * (abs(best) + 1e-9)
            for one in active:
                verdict = one.verdict(effort.feasibility, min(cutoffs[one.place], rival))
                if verdict == OPTIMAL:
                    best = min(best, one.cost)
                elif not (verdict or (best < np.inf and one.defect_norm > _ADRIFT)):
                    going.append(one)
            if not (active := going):
                return

    def _lift(self, batch: Batch, points: np.ndarray, route: list[int], firmness: float) -> None:
        """Find inputs and other states that follow the guesses' routes, whatever the rows say."""
        program, lifting, anchors = self._program, batch.iterates, points.copy()
        pull = np.zeros(len(program.variables))
        pull[program.states][route] = firmness**2 * _ROUTE_WEIGHT / len(program.times)
        pull /= program.size**2
        for _ in range(1 if program.dynamics.linear else _MOST_LIFTS):
            lifting = lifting and batch.lift(lifting, anchors, pull, _LIFTED)
        points[:] = program.embed(points[..., program.signals])

    def _work(self, candidates: int, rows: int) -> float:
        """Of one iteration."""
        program, width = self._program, len(self._program.variables)
        stage = 1e-5 * width * (13 + width) + 6e-7 * program.dynamics.operations
        return 0.27 + 4e-5 * rows + candidates * len(program.times) * stage
