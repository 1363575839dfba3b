"""The default on a plant: plan on the model, try the plan, correct the model, and plan again."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stlguide.expressions.tree import names
from stlguide.problem import Problem
from stlguide.stl.tree import margins
from stlguide.synthesis.planner import plan, refine, routes
from stlguide.synthesis.plants.forecast import Forecast, attainable
from stlguide.synthesis.plants.journal import Journal
from stlguide.synthesis.plants.residual import Residual, learn
from stlguide.synthesis.plants.trials import Trial
from stlguide.verify import Run, rank

V = os.environ.get("PLV")

_LEAST_MARGIN = 1e-7
_SETTLED = 1e-3  # a forecast gain below this share of the objective is not worth a trial
_NEW_GROUND = 0.12  # a plan this share of the scene away from every trial is on new ground
# Another route is tried if it is forecast within this share of the best, or within the share by
# which the model misjudged the cost, if that is less.
_MOST_DOUBT = 0.3
_MOST_DETOURS = 3
_TRIALS_TO_SETTLE = 6


class ModelLearner:
    """Each plan keeps an extra margin as wide as the last forecast was wrong."""

    def __init__(self, problem: Problem, journal: Journal, seed: int) -> None:
        self.problem, self.journal, self._seed = problem, journal, seed
        self._residual: Residual | None = None
        self._margins: list[float] = []  # the extra margin of each trial
        self._noise_margin = 0.0
        self._detours = self._searches = 0
        self._rivals: list[Run] = []  # plans along other routes

    def work(self, budget: int) -> Iterator[None]:
        """Run trials, yielding after each, until they settle or `budget` are done."""
        problem, journal = self.problem, self.journal
        self._nominal = best = _finite(problem, plan(problem, self._seed))
        caution = wanted = Forecast(problem, best).margin_for_wrong_gains()

        while (number := len(journal.trials)) < budget:
            random = np.random.default_rng([self._seed, number])
            best, margin = self._refined(best, wanted)
            tried, kept = best, margin
            if budget - number > _TRIALS_TO_SETTLE and (detour := self._detour(best)):
                tried, kept = self._refined(detour, caution)
            elif self._settled(best):
                # The model is now at its best, and may favour a route that it missed before.
                if self._residual:
                    best = self._searched(best, wanted)
                if self._settled(best):
                    return
                wanted = max(wanted, caution / 2)
                tried, kept = best, margin = self._refined(best, wanted)
            forecast = Forecast(problem, tried, self._residual)
            # A wobble reveals the residual's slopes, which the optimum depends on.
            spare = max(kept - self._noise_margin, 0.0) / 2 if self._residual else 0.0
            policy, expected = forecast.wobbling(spare if number < budget - 1 else 0.0, random)
            on_new_ground = self._is_new(tried)
            self._margins.append(kept)
            (trial,) = journal.run([policy])
            yield
            if not trial.steps or number == budget - 1:
                continue

            self._learn()
            error = forecast.error(expected, trial.run)
            self._noise_margin = Forecast(problem, best, self._residual).margin_for_noise(random)
            if V:
                print(
                    "   ",
                    f"margin {kept:.2g} error {error:.2g} noise {self._noise_margin:.2g} plan {tried.cost:.4f} {tried.robustness:.4f} {tried.solved} new {on_new_ground}",
                    trial.run.solved,
                    round(trial.run.cost, 4),
                    self._residual and [f and len(f.centres) for f in self._residual.fits],
                    [round(r.cost, 3) for r in self._rivals],
                )
            if self._residual is None:
                wanted = 0.0
                continue
            if tried is best and not trial.ending:
                # Most of an error on new ground is explained by the trial that showed it.
                wanted = max((0.25 if on_new_ground else 2) * error, 0.1 * margin)
            wanted = max(wanted, self._noise_margin)
            if on_new_ground or not best.solved:
                best = self._searched(best, wanted)
                if self._is_new(best):
                    wanted = max(wanted, caution / 2)

    def eligible(self) -> list[Trial]:
        """The trials whose success, if any, was not luck with a noisy plant."""
        trials = zip(self.journal.trials, self._margins, strict=False)
        return [trial for trial, margin in trials if margin >= self._noise_margin / 2]

    def _learn(self) -> None:
        usable = [trial for trial in self.journal.trials if trial.steps]
        current = [trial for trial in usable if not trial.outdated]
        self._residual = learn(
            self.problem, current if len(current) > 1 else usable, self._residual
        )

    def _refined(self, before: Run, margin: float) -> tuple[Run, float]:
        """The plan under the latest model with as much of `margin` as fits; and that margin."""
        problem, runs = self.problem, []
        for share in (1.0, 0.4, 0.1):
            kept = max(share * margin, _LEAST_MARGIN)
            run = refine(problem, before.states, before.inputs, self._residual, kept)
            runs.append(attainable(problem, run, self._residual))
            if runs[-1].solved:
                room = runs[-1].robustness - problem.min_robustness
                return runs[-1], min(kept, max(room, 0.1 * kept))
        run = min(runs, key=lambda run: rank(problem, run))
        return run if np.isfinite(run.cost) else before, kept

    def _searched(self, best: Run, margin: float) -> Run:
        """The best route under the latest model, which may not be the one followed so far."""
        self._searches += 1
        found = routes(self.problem, self._seed + self._searches, self._residual, margin)
        found = [attainable(self.problem, run, self._residual) for run in found]
        best, *self._rivals = sorted(
            [self._refined(best, margin)[0], *found], key=lambda run: rank(self.problem, run)
        )
        return best

    def _detour(self, best: Run) -> Run | None:
        """Once the task has been met, a route that only lack of data may make look worse."""
        if self._detours == _MOST_DETOURS or not self._successes() or self._is_new(best):
            return None
        value = self._value(best)
        doubt = min(abs(value - self._value(self._nominal)), _MOST_DOUBT * abs(value))
        for rival in self._rivals:
            if rival.solved and self._value(rival) < value + doubt and self._is_new(rival):
                self._rivals = [other for other in self._rivals if other is not rival]
                self._detours += 1
                return rival
        return None

    def _is_new(self, run: Run) -> bool:
        """Whether the plan strays from every trial, in the states that the task speaks of."""
        columns = _task_columns(self.problem)
        stride = max(1, self.problem.steps // 100)
        seen = [t.run.states[: t.steps + 1 : stride, columns] for t in self.journal.trials]
        if not seen:
            return True
        known, path = np.concatenate(seen), run.states[::stride, columns]
        size = np.maximum(np.ptp(np.r_[known, path], axis=0), 1e-9)
        size = np.maximum(size, 0.25 * size.max(initial=0))
        gaps = np.abs((path[:, None] - known) / size).max(axis=2, initial=0).min(axis=1)
        return bool(gaps.max() > _NEW_GROUND)

    def _successes(self) -> list[float]:
        solved = [t.run for t in self.eligible() if t.run.solved and not t.outdated]
        return sorted(map(self._value, solved))

    def _settled(self, best: Run) -> bool:
        if not (values := self._successes()):
            return False
        near = _SETTLED * abs(values[0])
        confirmed = self._residual is None or (len(values) > 1 and values[1] < values[0] + 3 * near)
        return confirmed and self._value(best) >= values[0] - near

    def _value(self, run: Run) -> float:
        return run.cost if self.problem.cost else -run.robustness


def _task_columns(problem: Problem) -> list[int]:
    read = names(*margins(problem.task))
    return [index for index, state in enumerate(problem.system.states) if state in read]


def _finite(problem: Problem, run: Run) -> Run:
    """`run`, or where the model blows up, a plan to stand still."""
    if np.isfinite(run.cost):
        return run
    inputs = problem.system.saturation(np.zeros_like(run.inputs))
    return replace(run, states=np.tile(problem.start, (problem.steps + 1, 1)), inputs=inputs)
