"""Solving on a plant, within a budget of trials."""

import math
import time
from concurrent.futures import Executor
from numbers import Integral
from os import PathLike

from threadpoolctl import threadpool_limits

from stlguide.errors import InputError
from stlguide.problem import Problem
from stlguide.solution import Observer, Progress, Solution
from stlguide.synthesis.plants.journal import Journal
from stlguide.synthesis.plants.modelling import ModelLearner
from stlguide.synthesis.plants.sampling import SampleLearner
from stlguide.synthesis.plants.trials import Plant, Trial, fitted
from stlguide.verify import Run, rank

_DEFAULT_TRIALS = {"auto": 20, "pi2": 1250}
MOST_TRIALS = 20_000  # each is kept in memory
# After this many exceptions in a row the plant is taken to be broken.
_MOST_CRASHES = 3


# The regression's matrices are small: on a busy machine, threads make it tens of times slower.
@threadpool_limits.wrap(limits=1, user_api="blas")
def solve_on_plant(
    problem: Problem,
    plant: Plant,
    *,
    trials: int | None = None,
    seed: int = 0,
    method: str = "auto",
    journal: str | PathLike[str] | None = None,
    executor: Executor | None = None,
    time_limit: float | None = None,
    observer: Observer | None = None,
) -> Solution:
    """The policy of the best of at most `trials` runs on `plant`, with that run as recorded."""
    began = time.perf_counter()
    budget = _DEFAULT_TRIALS[method] if trials is None else trials
    if not (isinstance(budget, Integral) and 1 <= int(budget) <= MOST_TRIALS):
        raise InputError(f"trials must be a whole number from 1 to {MOST_TRIALS:,}, not {budget!r}")
    problem = fitted(problem, plant)
    log = Journal(problem, plant, method, seed, journal, executor)
    learner = (SampleLearner if method == "pi2" else ModelLearner)(problem, log, seed)

    history: list[Progress] = []
    best: Run | None = None
    stopped = ""
    try:
        for _ in learner.work(int(budget)):
            latest = [trial.run for trial in log.trials[history[-1].rollouts if history else 0 :]]
            best = min(latest + ([best] if best else []), key=lambda run: rank(problem, run))
            count = len(log.trials)
            history.append(
                Progress("trials", count / budget, count, best.cost, best.robustness, best.solved)
            )
            if observer:
                observer(history[-1])
            if log.crashes >= _MOST_CRASHES:
                break
            if time_limit is not None and time.perf_counter() - began > time_limit:
                stopped = "time limit"
                break
    except KeyboardInterrupt:
        if not log.trials:
            raise
        stopped = "interrupted"

    chosen = _choose(problem, log, learner.eligible())
    details = {
        "trials": len(log.trials),
        "trials_resumed": log.resumed,
        "best_trial": next(n for n, trial in enumerate(log.trials, 1) if trial is chosen),
        "first_solved_trial": next((n for n, t in enumerate(log.trials, 1) if t.run.solved), None),
    }
    return Solution(
        problem,
        chosen.run,
        chosen.policy,
        method,
        seed,
        len(log.trials),
        time.perf_counter() - began,
        tuple(history),
        stopped=stopped,
        advice=_advice(problem, log, chosen.run, learner.hopeless),
        details=details,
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
