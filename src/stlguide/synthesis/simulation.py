"""Replaying a controller, on the model or on a plant."""

import numpy as np

from stlguide.adapters.model import ModelPlant
from stlguide.controllers.controller import Controller
from stlguide.problem import Problem
from stlguide.synthesis.plants.trials import Plant, fitted, run_trial
from stlguide.verify import Run


def simulate(
    problem: Problem, policy: Controller, *, plant: Plant | None = None, seed: int = 0
) -> Run:
    """One judged run of `policy`, on `plant` or else on the model with its uncertainty."""
    policy.signature.check(problem)
    random = np.random.default_rng(seed)
    if plant is None:
        plant = ModelPlant(problem)
        if problem.uncertainty:
            problem = problem.replace(start=random.normal(problem.start, problem.uncertainty.start))
    return run_trial(fitted(problem, plant), plant, policy, int(random.integers(2**32))).run
