"""How learning opens on a simulator: passes of the probing guide, whose inputs the race refines.

A pass takes hundreds of rollouts. One of a trained guide takes a few, as it probes its own model.
"""

import itertools
import math
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Protocol

import numpy as np

from stlguide.guided.guides.probing import Prober
from stlguide.guided.guides.step_model import WITNESSES, StepModel
from stlguide.guided.online.candidate import Group, Sample
from stlguide.guided.online.initialisation import SKETCH_ROLLOUTS, Initialisation
from stlguide.guided.online.objective import Objective

_PASS = 6  # rounds of probes at a stage, on average
_LEADING = 0.85  # the share of the budget for passes, once the task is met
_STAGES = (20, 10)  # of fresh passes, in turn: with fewer, the guide looks further ahead
_WORTHWHILE = 0.05  # of the cost: a pass that gains less is followed by a fresh one
_ENOUGH_IMAGINED, _MOST_IMAGINED = 6, 16  # passes on a model, with the task met and without

_Passes = Generator[list[Group], list[Sample], list[Sample]]


class Account(Protocol):
    """In rollouts: the budget, what is spent of it, and a batch."""

    rollouts: int
    spent: int
    size: int


class Leader:
    def __init__(
        self,
        objective: Objective,
        initialisation: Initialisation,
        model: StepModel | None,
        account: Account,
        check: Callable[[], object],
    ) -> None:
        self._objective, self._initialisation, self._account = objective, initialisation, account
        self._probers = [Prober(objective.table, stages, check) for stages in _STAGES]
        self._trained = [Prober(objective.table, n, check, model) for n in _STAGES if model]
        self._led: list[Sample] = []
        if model:  # it has been checked against the simulator
            account.spent += math.ceil(WITNESSES / objective.problem.steps)

    def lead(self, first: Group, sketching: bool, random: np.random.Generator) -> _Passes:
        """Send the guide along sketch after sketch, adapting funnels to each success."""
        problem, groups, self._led = self._objective.problem, [first], []
        points = 500 + 50 * len(problem.system.signals)  # stepped, at most, to size the sketches
        sizing = SKETCH_ROLLOUTS + math.ceil(points / problem.steps)
        least = (self._trained or self._probers)[0].least
        if sketching and self._left() >= least + sizing * problem.steps:
            self._account.spent += sizing
            sketched = self._initialisation.sketched(random)
            groups = groups * bool(problem.funnels) + sketched[:1] + sketched
        if self._trained:
            yield from self._passes(groups, self._trained, random)
        if not self._met():  # also where a model does not hold, as it never saw such states
            yield from self._passes(groups, self._probers, random)
        return self._led

    def _met(self) -> bool:
        return not all(map(self._objective.shortfall, self._led))

    def _left(self) -> int:
        """In steps."""
        account = self._account
        allowed = int((_LEADING if self._met() else 1) * account.rollouts)
        return (allowed - account.spent - account.size) * self._objective.problem.steps

    def _passes(
        self, groups: list[Group], probers: list[Prober], random: np.random.Generator
    ) -> Generator[list[Group], list[Sample], None]:
        objective, led, finest = self._objective, self._led, probers[0]
        fresh, again = zip(itertools.cycle(groups), itertools.cycle(probers)), None
        while self._left() >= finest.least:
            most = _ENOUGH_IMAGINED if self._met() else _MOST_IMAGINED
            if probers is self._trained and len(led) >= most:
                return
            (candidate, rows), prober = (again, finest) if again else next(fresh)
            funnels, (path,) = candidate.realise(rows, objective.least_lift, 0)
            before = prober.steps
            inputs = prober.follow(funnels, path, candidate.inputs, random, _PASS, self._left())
            self._account.spent += math.ceil((prober.steps - before) / objective.problem.steps)
            (trial,) = yield [(replace(candidate, inputs=inputs), rows)]
            stale = again and trial.cost > led[-1].cost - _WORTHWHILE * abs(led[-1].cost)
            led.append(trial)
            again = None
            if not (stale or objective.shortfall(trial)):
                adapted, row = trial.candidate.adapted(trial, objective.level(trial), 0)
                again = replace(adapted, path=None), row[None]
