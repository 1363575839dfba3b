"""Solving on a plant, within a budget of trials."""

import math
from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike

from threadpoolctl import threadpool_limits

from stlguide.evaluate.judge import Run, rank
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.runtime.entries import as_count
from stlguide.runtime.errors import InputError
from stlguide.synthesis.plants.journal import Journal
from stlguide.synthesis.plants.modelling import ModelLearner
from stlguide.synthesis.plants.sampling import SampleLearner
from stlguide.synthesis.plants.trials import Plant, Trial
from stlguide.synthesis.solution import Outcome

_DEFAULT_TRIALS = {"auto": 20, "pi2": 1250}
MOST_TRIALS = 20_000  # each is kept in memory
# After this many exceptions in a row the plant is taken to be broken.
_MOST_CRASHES = 3


class OnPlant:
    """The policy of the best of at most `trials` runs on `plant`, with that run as recorded."""

    reserve = 0.0

    def __init__(
        self,
        problem: Problem,
        seed: int,
        budget: Budget,
        *,
        plant: Plant,
        trials: int | None,
        method: str,
        journal: str | PathLike[str] | None,
        executor: Executor | None,
    ) -> None:
        trials = _DEFAULT_TRIALS[method] if trials is None else trials
        trials = as_count("trials", trials, MOST_TRIALS)
        self._problem, self._budget, self._method = problem, budget, method
        self._trials, self._log = (
            trials,
            Journal(problem, plant, method, seed, journal, executor),
        )
        kind = SampleLearner if method == "pi2" else ModelLearner
        self._learner = kind(problem, self._log, seed, budget)

    # The regression's matrices are small: on a busy machine, threads make it tens of times slower.
    @threadpool_limits.wrap(limits=1, user_api="blas")
    def run(self) -> None:
        log, budget = self._log, self._budget
        best: list[Run] = []
        for _ in self._learner.work(self._trials):
            latest = [trial.run for trial in log.trials[budget.rollouts :]]
            best = [run := min(latest + best, key=lambda run: rank(self._problem, run))]
            budget.rollouts = len(log.trials)
            share = budget.rollouts / self._trials
            budget.report("trials", share, run.cost, run.robustness, run.solved)
            if log.crashes >= _MOST_CRASHES:
                return
            budget.check()

    def conclude(self) -> Outcome:
        problem, log, learner = self._problem, self._log, self._learner
        self._budget.rollouts = len(log.trials)
        if not log.trials:
            run, policy = learner.untried()
            run = replace(run, faults=(*run.faults, "the work stopped before the first trial"))
            return Outcome(run=run, policy=policy, method=self._method, details={"trials": 0})
        chosen = _choose(problem, log, learner.eligible())
        numbered = list(enumerate(log.trials, 1))
        details = {
            "trials": len(log.trials),
            "trials_resumed": log.resumed,
            "best_trial": next(number for number, trial in numbered if trial is chosen),
            "first_solved_trial": next((n for n, trial in numbered if trial.run.solved), None),
        }
        return Outcome(
            run=chosen.run,
            policy=chosen.policy,
            method=self._method,
            advice=_advice(problem, log, chosen.run, learner.hopeless),
            details=details,
            model=learner.model(),
        )


def _choose(problem: Problem, log: Journal, eligible: list[Trial]) -> Trial:
    if all(trial.crashed and not trial.steps for trial in log.trials):
        raise InputError(f"the plant never took a step: {log.trials[-1].ending}")
    current = [trial for trial in log.trials if not trial.outdated]
    if not current:
        raise InputError(
            f"the plant's code has changed since the {len(log.trials)} trials in {log.folder} "
            "were run: allow more trials, or start afresh in another folder"
        )
    sound = [trial for trial in eligible if trial.run.solved and not trial.outdated]
    # Of runs that were all cut short, the one that got furthest.
    return min(sound or current, key=lambda trial: (*rank(problem, trial.run), -trial.steps))


def _advice(problem: Problem, log: Journal, best: Run, hopeless: bool) -> tuple[str, ...]:
    lines = []
    if problem.uncertainty:
        lines.append("[uncertainty] was not used: the verdict is that of one run on the plant")
    if log.resumed:
        lines.append(f"{log.resumed} of the trials were read from {log.folder}, not run again")
    if cut := [trial for trial in log.trials if trial.ending]:
        lines.append(f"{len(cut)} of the trials were cut short; in the last, {cut[-1].ending}")
    if log.crashes >= _MOST_CRASHES:
        resume = "; the same call resumes from the saved trials" if log.folder else ""
        lines.append(f"stopped after {log.crashes} exceptions in a row{resume}")
    elif not best.solved and hopeless:
        lines.append("the learned model now predicts the plant, and no plan was found on it either")
    elif not best.solved and math.isfinite(best.shortfall):
        lines.append("more trials may help")
    return tuple(lines)
