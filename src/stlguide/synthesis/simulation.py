"""Replaying a controller, on the model or on a plant."""

import numpy as np

from stlguide.control.controller import Controller, check_controller
from stlguide.evaluate.judge import Run
from stlguide.problem.problem import Problem
from stlguide.runtime.entries import as_seed
from stlguide.synthesis.plants.adapters.model import ModelPlant
from stlguide.synthesis.plants.trials import Plant, fitted, run_trial


def simulate(
    problem: Problem, policy: Controller, *, plant: Plant | None = None, seed: int = 0
) -> Run:
    """One judged run of `policy`, on `plant` or else on the model with its uncertainty."""
    check_controller(problem, policy)
    random = np.random.default_rng(as_seed(seed))
    if plant is None:
        plant = ModelPlant(problem)
        if problem.uncertainty:
            problem = problem.replace(start=random.normal(problem.start, problem.uncertainty.start))
    return run_trial(fitted(problem, plant), plant, policy, int(random.integers(2**32))).run
