"""The probability that a controller succeeds, from random runs, with an exact bound."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stlguide.control.controller import Controller, check_controller
from stlguide.evaluate.judge import Run, judge
from stlguide.evaluate.montecarlo import batches
from stlguide.evaluate.scores import Scores
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.runtime.entries import as_count, as_seed

CONFIDENCE = 0.95
MOST_RUNS = 10**8
_KEPT_RUNS = 1000


@dataclass(frozen=True)
class Estimate:
    """A run succeeds by the rules that make a single run solved."""

    runs: int
    successes: int
    mean_cost: float  # of the first thousand runs
    least_robustness: float
    sample: dict[str, np.ndarray] = field(repr=False)  # some first runs' signals, time last
    risk: float = 1 - CONFIDENCE

    @property
    def probability(self) -> float:
        return self.successes / self.runs

    @property
    def bound(self) -> float:
        """Clopper and Pearson's: it lies above the truth with a probability of at most `risk`."""
        from scipy.special import betaincinv

        failures = self.runs - self.successes
        return float(betaincinv(self.successes, failures + 1, self.risk)) if self.successes else 0.0

    def first_run(self, problem: Problem) -> Run:
        system = problem.system
        states, inputs = (
            np.array([self.sample[name][0] for name in names]).T
            for names in (system.states, system.inputs)
        )
        return judge(problem, states, inputs[:-1])

    def summary(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "successes": self.successes,
            "probability": self.probability,
            "probability_bound": self.bound,
            "confidence": CONFIDENCE,
            "mean_cost": self.mean_cost,
        }

    def __str__(self) -> str:
        # Rounded down, so that the printed bound is a bound too.
        return (
            f"{self.successes:,} of {self.runs:,} fresh runs succeed: the probability is at least "
            f"{int(self.bound * 1e5) / 1e5:g} with {CONFIDENCE:.0%} confidence"
        )


def estimate_success(
    problem: Problem,
    policy: Controller,
    *,
    runs: int = 10_000,
    seed: int = 0,
    backend: str = "numpy",
) -> Estimate:
    """How probably `policy` succeeds under `problem.uncertainty`. `backend="jax"` can use a GPU."""
    check_controller(problem, policy)
    runs = as_count("runs", runs, MOST_RUNS)
    return estimate(problem.augmented, policy, runs, as_seed(seed), backend)


def estimate(
    problem: Problem,
    policy: Controller,
    runs: int,
    seed: int | tuple[int, ...],
    backend: str = "numpy",
    budget: Budget | None = None,
    most_failures: float = np.inf,
) -> Estimate:
    """It ends after the batch in which the `budget` expires or `most_failures` are passed."""
    done, successes, least, budget = 0, 0, np.inf, budget or Budget()
    kept: list[Scores] = []
    for batch in batches(problem, policy, runs, np.random.default_rng(seed), backend):
        if done < _KEPT_RUNS:
            first = slice(_KEPT_RUNS - done)
            kept.append(Scores(problem, batch.states[first].copy(), batch.inputs[first].copy()))
        done, successes = done + len(batch.solved), successes + int(batch.solved.sum())
        budget.rollouts += len(batch.solved)
        least = min(least, float(batch.robustness.min()))
        if budget.expired or done - successes > most_failures:
            break
    mean_cost = float(np.concatenate([part.cost for part in kept]).mean())
    return Estimate(done, successes, mean_cost, least, kept[0].signals)
