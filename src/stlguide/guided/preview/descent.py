"""One line of plans, each made on a model that is fitted about the rollout of the one before.

It is a trust-region method: steps grow while rollouts do as was predicted, and shrink if not.
"""

import numpy as np

from stlguide.guided.preview.demands import Demands
from stlguide.guided.preview.model import LocalModel, nearest
from stlguide.guided.preview.plans import Plan, Planner, assess
from stlguide.guided.preview.variations import variations

_LIFT = 2e-4  # in typical margins
_FIRST_DAMPING, _LEAST_DAMPING = 0.03, 1e-3
# In typical costs for a typical margin: what a rollout's miss weighs, and what a plan's does.
_MENDABLE, _INFEASIBLE = 10, 1000
# In typical costs: gains that are small and none; what a new schedule, or one step, may lose.
_SMALL, _NEGLIGIBLE, _PROMISING, _SETBACK = 0.03, 5e-4, 0.1, 0.3
# Errors of prediction, as shares of the gain that was promised.
_EXACT, _EXCELLENT, _GOOD, _POOR, _WILD = 0.01, 0.05, 0.3, 0.8, 8
_LEAST_REACH = 1 / 32  # of the way to a plan
_ON_COURSE = 0.05  # in typical margins: a rollout this near a sketch's schedule no longer needs it
_FAILURES = 6  # in a row


class Descent:
    """From the rollout `base`, and at first on the schedule and route of `sketch`, if given.

    Once plans gain little, other timings and choices are tried on the model too.
    """

    def __init__(
        self,
        demands: Demands,
        random: np.random.Generator,
        base: np.ndarray,
        rollouts: np.ndarray,
        sketch: np.ndarray | None = None,
    ) -> None:
        self._demands, self._random, self._sketch = demands, random, sketch
        self._base = self._proposed = self._assessed(base)
        self._lift, self._damping = _LIFT * demands.length, _FIRST_DAMPING
        self._reach = self._boldness = self._unit = 1.0
        self._near = nearest(base, rollouts)
        self._planner: Planner | None = None
        self._failures, self._varied, self._mend, self.finished = 0, False, False, False

    @np.errstate(all="ignore")
    def propose(self, tries: int) -> tuple[np.ndarray, np.ndarray] | None:
        """A trajectory and the gains that hold it, or None if `tries` schedules promise nothing."""
        base, planner = self._base, self._planner or self._refit()
        plan, self._varied = self._plain, False
        settled = self._gain(base, plan, _MENDABLE) < _SMALL or plan.violation > 0
        exhausted = True
        if settled and self._reach == 1:
            plan, exhausted = self._best_variation(planner, tries)
            self._varied = plan is not self._plain
        if not np.isfinite(plan.cost + plan.violation + plan.trajectory.sum()):
            self.finished = True
            return None
        mends = self._mend or (base.violation > 0 and not plan.violation)
        if not (self._varied or mends or self._sketch is not None or self._beats(plan, base)):
            self.finished = exhausted
            if self._gain(base, plan, _MENDABLE) < -2 * _NEGLIGIBLE:  # the cost is not quadratic
                self._damping, self._planner = max(8 * self._damping, 0.3), None
                self._fail()
            return None
        if self._reach < 1:
            short = base.trajectory + self._reach * (plan.trajectory - base.trajectory)
            plan = assess(self._demands, short, plan.floors)
        self._proposed = plan
        return plan.trajectory, planner.model.gains

    @np.errstate(all="ignore")
    def tell(self, rollouts: np.ndarray, breach: float) -> None:
        """The rollout of the last proposal, then others; and how far it failed between samples."""
        demands, base, proposed = self._demands, self._base, self._proposed
        run = own = self._assessed(rollouts[0])
        if self._sketch is not None:
            base, run = (assess(demands, plan.trajectory, proposed.floors) for plan in (base, own))
        gain, miss = (self._gain(plan, proposed, _MENDABLE) for plan in (base, run))
        promised = abs(gain) + _NEGLIGIBLE
        # A plan that pays dearly to meet the task is judged by its accuracy alone.
        error = 2 * abs(miss) / min(promised, 1) if gain < 0 else miss / promised
        # What a long step misses by is mostly mended by the next, so one such is let through.
        accepted = error < 1 or (miss < promised + _SETBACK and not self._failures)
        self._adjust_trust(error, accepted)
        self._mend = breach > 0 and not run.violation
        if self._mend:
            self._lift += 1.2 * breach
        if accepted:
            self._base = own
            if run.violation < _ON_COURSE or (error < _EXACT and self._reach == 1):
                self._sketch = None
        self._near = nearest(self._base.trajectory, np.r_[self._near, rollouts])
        self._planner = None

    def _adjust_trust(self, error: float, accepted: bool) -> None:
        """Damping shortens what lowers the cost. Only the reach shortens what meets the task."""
        if error < _GOOD:
            self._damping = max(self._damping / 3, _LEAST_DAMPING)
            self._reach = min((4 if error < _EXCELLENT else 2) * self._reach, 1.0)
        elif self._varied:
            self._boldness /= 1 if accepted else 2
        elif not error < _POOR:
            self._damping = max(4 * self._damping, 0.1)
            if not accepted:
                self._reach = max(self._reach / (2 if error < _WILD else 4), _LEAST_REACH)
        if error < 1:
            self._failures = 0
        else:
            self._fail()

    def _fail(self) -> None:
        self._failures += 1
        self.finished = self._failures >= _FAILURES

    def _assessed(self, trajectory: np.ndarray) -> Plan:
        return assess(self._demands, trajectory, self._demands.floors(trajectory))

    def _refit(self) -> Planner:
        demands, base, rollouts = self._demands, self._base, self._near
        model = LocalModel(base.trajectory, rollouts, len(demands.problem.start))
        self._unit = demands.length
        if demands.problem.cost:  # a base that does nothing may cost nothing
            self._unit = max(abs(base.cost), abs(demands.cost(rollouts[-1])) / 100) or 1.0
        self._planner = planner = Planner(demands, model, self._unit, self._damping)
        reference = base.trajectory if self._sketch is None else self._sketch
        self._plain = planner.along(reference, self._lift)
        self._variations = variations(demands, self._plain, self._random, self._boldness)
        return planner

    def _best_variation(self, planner: Planner, tries: int) -> tuple[Plan, bool]:
        """The best of the plain plan and some variations, and whether there are no more."""
        best, cost = self._plain, self._demands.problem.cost
        for _ in range(tries):
            if not (variation := next(self._variations, None)):
                return best, True
            reference, release = variation
            # The planner's objective leaves out the cost of arriving late.
            cutoff = np.inf if cost and cost.arrival else 1.3 * best.objective + _PROMISING
            plan = planner.along(reference, self._lift, release, cutoff)
            if plan.objective <= cutoff and self._beats(plan, best, -_PROMISING):
                plan = planner.along(plan.trajectory, self._lift)
                if self._beats(plan, best):
                    best = plan
                    self._variations = variations(self._demands, best, self._random, self._boldness)
        return best, False

    def _beats(self, new: Plan, old: Plan, by: float = _NEGLIGIBLE) -> bool:
        return self._gain(old, new, _INFEASIBLE) > by * (1 + _INFEASIBLE * old.violation)

    def _gain(self, old: Plan, new: Plan, weight: float) -> float:
        return (old.cost - new.cost) / self._unit + weight * (old.violation - new.violation)
