"""Learning on a simulator: passes of the probing guide, and a search on a surrogate.

A pass takes hundreds of rollouts. So the search goes first, for as long as it gains quickly, and it
refines whatever meets the task. A trained guide needs no such help, as its passes take a few.
"""

import itertools
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from stlguide.guided.guides.probing import Prober
from stlguide.guided.guides.step_model import WITNESSES, StepModel
from stlguide.guided.online.candidate import Group, Sample
from stlguide.guided.online.initialisation import SKETCH_ROLLOUTS, Initialisation
from stlguide.guided.online.objective import Objective
from stlguide.guided.online.surrogate import Surrogate

_PASS = 6  # rounds of probes at a stage, on average
_STAGES = (20, 10)  # of fresh passes, in turn: with fewer, the guide looks further ahead
_WORTHWHILE, _STALLS = 0.05, 2  # of the cost; so many passes in a row that gain less are the last
_LEADING = 0.85  # the share of the budget for passes, once the task is met
_MOST_PASSES, _IMAGINED = 16, 6  # in a row; and on a model, once it is met
_GRACE, _QUICK = 3, 0.8  # after so many batches, each must leave this share of the shortfall
_REFINING, _TRIAL = 64, 5  # batches of the search: as a rule, and on trial against more passes
_BRISK = 0.08  # of the cost: what that trial must gain
_NEAR = 0.1  # in typical margins: a pass that misses by less may be mended

_Plan = Generator[list[Group], list[Sample], None]
_Passes = Iterator[tuple[Group, Prober]]
_Found = Generator[list[Group], list[Sample], Sample]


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
        random: np.random.Generator,
        check: Callable[[], object],
    ) -> None:
        self._objective, self._initialisation = objective, initialisation
        self._account, self._random = account, random
        self._probers = [Prober(objective.table, stages, check) for stages in _STAGES]
        self._trained = [Prober(objective.table, n, check, model) for n in _STAGES if model]
        if model:  # it has been checked against the simulator
            account.spent += math.ceil(WITNESSES / objective.problem.steps)

    def plan(self, first: list[Group], sketching: bool) -> _Plan:
        """Meet the task and lower its cost, again and again from other sketches."""
        objective, account = self._objective, self._account
        start = min((yield first[-account.size :]), key=objective.rank)
        routes = self._routes(first[-1], sketching)
        fresh = zip(routes, itertools.cycle(self._probers))
        imagined = zip(routes, itertools.cycle(self._trained))
        # Every other time the guide goes first, as its way may be the cheaper one.
        for searching in itertools.cycle([True, False]):
            best = start
            if self._trained:
                best = yield from self._lead(best, imagined, trained=True)
            if searching and objective.shortfall(best):
                best = yield from self._approach(best)
            best = yield from self._lead(best, fresh, trained=False)
            left, usual = account.rollouts - account.spent, _REFINING * account.size
            yield from self._refine(best, usual if left > 1.5 * usual else left, narrowing=True)

    def _left(self, share: float = 1) -> int:
        """Of that share of the budget, in steps."""
        account, steps = self._account, self._objective.problem.steps
        return (int(share * account.rollouts) - account.spent - account.size) * steps

    def _routes(self, first: Group, sketching: bool) -> Iterator[Group]:
        """Without end. Sketches are made when first needed, if that leaves room to follow them."""
        problem, groups = self._objective.problem, [first]
        points = 500 + 50 * len(problem.system.signals)  # stepped, at most, to size the sketches
        sizing = SKETCH_ROLLOUTS + math.ceil(points / problem.steps)
        # A trained pass is simulated twice: as it goes, and whole.
        passes = 2 * _IMAGINED * problem.steps if self._trained else self._probers[0].least
        if sketching and self._left() >= sizing * problem.steps + passes:
            self._account.spent += sizing
            sketched = self._initialisation.sketched(self._random)
            groups = groups * bool(problem.funnels) + sketched[:1] + sketched
        yield from itertools.cycle(groups)

    def _pass(self, group: Group, prober: Prober, steps: int) -> _Found:
        candidate, rows = group
        funnels, (path,) = candidate.realise(rows, self._objective.least_lift, 0)
        before = prober.steps
        inputs = prober.follow(funnels, path, candidate.inputs, self._random, _PASS, steps)
        self._account.spent += math.ceil((prober.steps - before) / self._objective.problem.steps)
        (trial,) = yield [(replace(candidate, inputs=inputs), rows)]
        return trial

    def _lead(self, best: Sample, fresh: _Passes, trained: bool) -> _Found:
        """Passes along sketch after sketch. Funnels are adapted to a success, while that pays.

        Passes on the simulator itself do not begin if `best` meets the task.
        """
        objective, again, stalls = self._objective, None, 0
        finest = (self._trained if trained else self._probers)[0]
        for done in range(_MOST_PASSES):
            met = not objective.shortfall(best)
            share, enough = _LEADING if met else 1, done >= _IMAGINED if trained else not again
            if (met and enough) or self._left(share) < finest.least:
                break
            group, prober = (self._adapted(again), finest) if again else next(fresh)
            trial = yield from self._pass(group, prober, self._left(share))
            if not (met or trained) and objective.shortfall(trial) < _NEAR * objective.length:
                trial = yield from self._approach(trial)
                if not objective.shortfall(trial):
                    # Where runs are tame, the search lowers the cost much faster than passes do.
                    tried = yield from self._refine(trial, _TRIAL * self._account.size)
                    if _gains(tried, trial, _BRISK):
                        return tried
            gained = not again or _gains(trial, again, _WORTHWHILE)
            paid = gained and not objective.shortfall(trial)
            best, stalls = min(best, trial, key=objective.rank), 0 if paid else stalls + 1
            # A fresh pass needs several more to catch up, which only a trained guide can afford.
            retry = not trained and again and stalls < _STALLS
            again = trial if paid else best if retry else None
        return best

    def _adapted(self, trial: Sample) -> Group:
        candidate, row = trial.candidate.adapted(trial, self._objective.level(trial), 0)
        return replace(candidate, path=None), row[None]

    def _approach(self, start: Sample) -> _Found:
        """Search until the task is met, or comes nearer only slowly."""
        search, shortfall = self._search(start), self._objective.shortfall
        allowed = shortfall(start) / _QUICK**_GRACE
        while 0 < shortfall(search.best) < allowed:
            search.tell((yield search.ask(self._account.size, 0)))
            allowed *= _QUICK
        return search.best

    def _refine(self, start: Sample, rollouts: int, narrowing: bool = False) -> _Found:
        """With a trust region that is `narrowing` from wide to fine, or else of middle size."""
        account, search, begun = self._account, self._search(start), self._account.spent
        while (progress := (account.spent - begun) / max(rollouts, 1)) < 1:
            search.tell((yield search.ask(account.size, progress if narrowing else 0.5)))
        return search.best

    def _search(self, start: Sample) -> Surrogate:
        return Surrogate(self._objective, start, self._probers[0].rest, self._random)


def _gains(new: Sample, old: Sample, share: float) -> bool:
    return new.cost < old.cost - share * abs(old.cost)
