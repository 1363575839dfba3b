"""With no usable model: guided PI2, where every sample is a run on the plant."""

from collections.abc import Iterator

import numpy as np

from stlguide.problem import Problem
from stlguide.synthesis.plants.journal import Journal
from stlguide.synthesis.plants.trials import Trial


class SampleLearner:
    """The problem's equations serve only the guide, to tell it which way each input pushes."""

    hopeless = False  # samples alone cannot tell

    def __init__(self, problem: Problem, journal: Journal, seed: int) -> None:
        self.problem, self.journal, self._seed = problem, journal, seed

    def work(self, budget: int) -> Iterator[None]:
        """Run batches of trials, yielding after each, until no more fit in `budget`."""
        from stlguide.synthesis.learning.learner import Learner

        learner = Learner(self.problem, rollouts=budget, seed=self._seed)
        for batch in learner:
            trials = self.journal.run([batch.controller(lane) for lane in range(len(batch))])
            yield
            states = np.array([trial.run.states for trial in trials])
            learner.tell(states, np.array([trial.run.inputs for trial in trials]))

    def eligible(self) -> list[Trial]:
        return self.journal.trials
