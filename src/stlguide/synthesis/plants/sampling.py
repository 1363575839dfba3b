"""With no usable model: guided PI2, where every sample is a run on the plant."""

from collections.abc import Iterator

import numpy as np

from stlguide.control.controller import Controller
from stlguide.control.tracking import track
from stlguide.evaluate.judge import Run, rank, replay
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.synthesis.plants.adapters.conventions import with_limits
from stlguide.synthesis.plants.confirmation import clearance
from stlguide.synthesis.plants.journal import Journal
from stlguide.synthesis.plants.trials import Trial
from stlguide.synthesis.solution import LearnedModel


class SampleLearner:
    """The problem's equations serve only the guide, to tell it which way each input pushes."""

    hopeless = False  # samples alone cannot tell

    def __init__(self, problem: Problem, journal: Journal, seed: int, budget: Budget) -> None:
        problem.system.check_equations("guided PI2 on a plant")
        self.problem, self.journal, self._seed = problem, journal, seed

    def work(self) -> Iterator[None]:
        """Run batches of trials, yielding after each, until no more fit."""
        from stlguide.guided.online.learner import Learner

        journal, margin = self.journal, None
        # A wider margin makes it another problem, which is begun from the best run so far.
        while margin != journal.stage.margin and journal.left:
            margin = journal.stage.margin
            runs = [trial.run for trial in journal.trials if not (trial.ending or trial.outdated)]
            learner = Learner(
                _tightened(self.problem, margin),
                rollouts=journal.left,
                seed=self._seed,
                start_from=sorted(runs, key=lambda run: rank(self.problem, run))[:1],
                on_plant=True,
            )
            for batch in learner:
                done = journal.run([batch.controller(lane) for lane in range(len(batch))])
                yield
                if len(done) < len(batch) or not journal.left or margin != journal.stage.margin:
                    break
                states = np.array([trial.run.states for trial in done])
                learner.tell(states, np.array([trial.run.inputs for trial in done]))

    def untried(self) -> tuple[Run, Controller]:
        """What there is before any trial: the model's run under the least input."""
        problem = self.problem
        run = replay(problem, np.zeros((problem.steps, len(problem.system.inputs))))
        return run, track(problem, run.states, run.inputs)

    def model(self) -> LearnedModel:
        return LearnedModel(self.problem.system)

    def eligible(self) -> list[Trial]:
        """The trials that kept the margin that noise calls for, if any."""
        trials, margin = self.journal.trials, self.journal.stage.margin
        return [t for t in trials if not margin or clearance(self.problem, t.run) >= margin]


def _tightened(problem: Problem, margin: float) -> Problem:
    if not margin:
        return problem
    limits = [slack >= margin for slack in problem.system.saturation.others]
    return with_limits(problem, limits).replace(min_robustness=problem.min_robustness + margin)
