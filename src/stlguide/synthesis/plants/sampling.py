"""With no usable model: guided PI2, where every sample is a run on the plant."""

from collections.abc import Iterator

import numpy as np

from stlguide.control.controller import Controller
from stlguide.control.tracking import track
from stlguide.evaluate.judge import Run, replay
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.synthesis.plants.journal import Journal
from stlguide.synthesis.plants.trials import Trial
from stlguide.synthesis.solution import LearnedModel


class SampleLearner:
    """The problem's equations serve only the guide, to tell it which way each input pushes."""

    hopeless = False  # samples alone cannot tell

    def __init__(self, problem: Problem, journal: Journal, seed: int, budget: Budget) -> None:
        self.problem, self.journal, self._seed = problem, journal, seed

    def work(self, trials: int) -> Iterator[None]:
        """Run batches of trials, yielding after each, until no more fit in `trials`."""
        from stlguide.guided.online.learner import Learner

        learner = Learner(self.problem, rollouts=trials, seed=self._seed)
        for batch in learner:
            done = self.journal.run([batch.controller(lane) for lane in range(len(batch))])
            yield
            states = np.array([trial.run.states for trial in done])
            learner.tell(states, np.array([trial.run.inputs for trial in done]))

    def untried(self) -> tuple[Run, Controller]:
        """What there is before any trial: the model's run under the least input."""
        problem = self.problem
        run = replay(problem, np.zeros((problem.steps, len(problem.system.inputs))))
        return run, track(problem, run.states, run.inputs)

    def model(self) -> LearnedModel | None:
        return None

    def eligible(self) -> list[Trial]:
        return self.journal.trials
