"""The paper's online stage on a model: compiled rollouts for the learner, and verification."""

import time
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from stlguide import rollout, verify
from stlguide.controllers.guided import GuidedController
from stlguide.errors import InputError
from stlguide.problem import Problem
from stlguide.solution import Observer, Progress, Solution
from stlguide.synthesis.learning.candidate import Trial
from stlguide.synthesis.learning.learner import Learner, batch_size
from stlguide.synthesis.learning.settings import Settings, settings_called
from stlguide.synthesis.learning.steering import Batch, GuideChoice
from stlguide.verify import Run

_DEFAULT_ROLLOUTS = 1250
_MOST_ROLLOUTS = 10**8
_MOST_REPLAYS = 6


@dataclass(frozen=True)
class _Verified:
    run: Run
    batch: Batch
    policy: GuidedController


def simulate(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """States (batch, N+1, n) and inputs (batch, N, m) of every policy, on the model."""
    steering = batch.steering
    problem = steering.problem
    start = np.repeat(np.array(problem.start, np.float32)[:, None], len(batch), axis=1)
    run = rollout.compiled(rollout.Loop(problem.system, problem.dt, steering.law), len(batch))
    before, end, inputs = map(np.array, run(steering.weights, start, batch.cues))
    states = np.concatenate([before, end[:, None]], axis=1)
    # Each signal is made contiguous in time, which is how it is read next.
    states, inputs = (np.array(part.swapaxes(1, 2), float, order="C") for part in (states, inputs))
    return np.moveaxis(states, 0, -1), np.moveaxis(inputs, 0, -1)


def learn(
    problem: Problem,
    *,
    guide: GuideChoice | None = None,
    rollouts: int | None = None,
    seed: int = 0,
    settings: str | Settings = "default",
    observer: Observer | None = None,
    time_limit: float | None = None,
    start_from: Run | None = None,
) -> Solution:
    """The best verified policy that guided PI2 finds.

    `guide` is "none", "ppc" (the default), a trained guide or its file. At most `rollouts`
    trajectories are simulated, those that verify a policy included. The schedule and inputs of
    `start_from` make one more candidate.
    """
    began, settings = time.perf_counter(), settings_called(settings)
    rollouts = _DEFAULT_ROLLOUTS if rollouts is None else rollouts
    if not (isinstance(rollouts, Integral) and 1 <= rollouts <= _MOST_ROLLOUTS):
        raise InputError(
            f"rollouts must be a whole number from 1 to {_MOST_ROLLOUTS:,}, not {rollouts}"
        )
    # The rest is kept for verification.
    budget = max(rollouts - 1 - min(rollouts // 500, 3), 1)
    size = settings.samples or batch_size(budget, rollout.device().lanes)
    learner = Learner(
        problem,
        guide=guide or "ppc",
        rollouts=budget,
        seed=seed,
        settings=replace(settings, samples=size),
        start_from=[start_from] if start_from else [],
    )
    history: list[Progress] = []

    def report(spent: int, cost: float, robustness: float, solved: bool) -> None:
        cost = cost if problem.cost else 0.0
        history.append(Progress("PI2", spent / rollouts, spent, cost, robustness, solved))
        if observer:
            observer(history[-1])

    stopped = ""
    try:
        for batch in learner if rollouts > 1 else ():
            learner.tell(*simulate(batch))
            best = learner.finalists()[0]
            report(learner.spent, best.cost, best.robustness, not learner.objective.shortfall(best))
            if time_limit is not None and time.perf_counter() - began > time_limit:
                stopped = "time limit"
                break
    except KeyboardInterrupt:
        stopped = "interrupted"

    result, replays = _best_verified(learner, min(rollouts - learner.spent, _MOST_REPLAYS))
    run, spent = result.run, learner.spent + replays
    report(spent, run.cost, run.robustness, run.solved)
    funnels = dict(zip(learner.table.labels, result.batch.funnels.lower[:, 0], strict=True))
    details: dict[str, Any] = {"guide": learner.steering.name}
    seconds = time.perf_counter() - began
    return Solution(
        problem, run, result.policy, "pi2", seed, spent, seconds, tuple(history), funnels, stopped,
        details=details,
    )  # fmt: skip


def _best_verified(learner: Learner, replays: int) -> tuple[_Verified, int]:
    """Replay the best policies in float64 until one is solved; also how many were replayed."""
    finalists: list[Trial] = learner.finalists()[:replays]
    results = [] if finalists else [_verified(learner.first_guess())]
    for trial in finalists:
        if results and (results[-1].run.solved or learner.objective.shortfall(trial)):
            break
        results.append(_verified(learner.batch_of(trial)))
    return min(results, key=lambda result: verify.rank(learner.problem, result.run)), len(results)


def _verified(batch: Batch) -> _Verified:
    problem, policy = batch.steering.problem, batch.controller(0)
    saturate = policy.signature.saturate.floats

    def control(step: int, state: list[float]) -> list[float]:
        return saturate(*policy.command(np.array(state), step, 0.0).tolist())

    return _Verified(verify.judge(problem, *verify.simulate(problem, control)), batch, policy)
