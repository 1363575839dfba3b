"""Guided PI2, apart from the rollouts: it asks for batches of policies and is told how they did.

    for batch in learner:
        learner.tell(*simulate(batch))

First every candidate is tried once, and if none is solved, so are sketches of other orders and
routes. Wide noise about the best then scouts further. The best few that differ race each other,
and the budget moves to the winner. Once that stops improving, all begins again.

Beside PI2's samples, each racer runs the plans of the preview guide, which are made on a model that
is fitted to its rollouts. PI2 goes on from a plan that does better than its samples.

On a simulator the guide has to probe, which takes hundreds of rollouts for one. There a `Leader`
makes the plan instead.
"""

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from stlguide.evaluate.judge import Run
from stlguide.guided import pi2
from stlguide.guided.funnels.curves import Funnels
from stlguide.guided.funnels.table import PredicateTable
from stlguide.guided.guides.feedforward import feedforward
from stlguide.guided.online import candidate as at
from stlguide.guided.online.candidate import Candidate, Group, Sample
from stlguide.guided.online.initialisation import SKETCH_ROLLOUTS, Initialisation
from stlguide.guided.online.leading import Leader
from stlguide.guided.online.objective import Objective
from stlguide.guided.online.previewing import Previewer, can_preview, starts
from stlguide.guided.online.settings import Settings
from stlguide.guided.online.steering import Batch, GuideChoice, Lanes, Steering
from stlguide.guided.preview.demands import Demands
from stlguide.planning.routes_kernel import distinct
from stlguide.problem.problem import Problem

_SCOUTING, _RACE = 0.05, 0.25  # shares of the budget
_MOST_SCOUTS, _PATIENCE = 8, 80  # batches
# With the preview guide, in batches: before any racer drops out, and patience once plans are final.
_HEATS, _POLISH = 3, 4
_ROLLOUTS_A_RESTART = 1000  # of the budget: each allows one more race that finds nothing better
_FINALISTS = 8
_CALMER = 0.15  # how much less noise a plan takes: it is near its best, and PPC may not correct it
_FEW = 4  # a candidate with more lanes than this gives one to its mean
# In typical margins: runs this far apart took different ways, or the same; and a near miss.
_DISTINCT, _SAME, _NEAR_MISS = 0.25, 0.02, 0.03

_Plan = Generator[list[Group], list[Sample], None]


@dataclass
class _Racer:
    candidate: Candidate
    search: pi2.Search
    best: Sample
    previewer: Previewer | None = None
    adapted_to: Sample | None = None


def batch_size(rollouts: int, lanes: int = 256) -> int:
    """Small batches learn most from each rollout; large budgets go to wide ones, up to `lanes`."""
    size = 8 if rollouts < 400 else 16
    while size < lanes and rollouts >= 400 * size:
        size *= 2
    return min(size, rollouts)


class Learner:
    """Asks for at most `rollouts` trajectories. The same seed and answers give the same batches."""

    def __init__(
        self,
        problem: Problem,
        *,
        guide: GuideChoice = "ppc",
        rollouts: int,
        seed: int = 0,
        settings: Settings | None = None,
        start_from: Sequence[Run] = (),
        check: Callable[[], object] = bool,
        on_plant: bool = False,
    ) -> None:
        self.problem, self.settings = problem, settings or Settings()
        if guide == "none" or problem.system.simulator:  # no rollout would follow the funnels
            self.settings = replace(self.settings, search_funnels=False, adapt_funnels=False)
        self.table = PredicateTable(problem)
        previewed = self.settings.preview and guide != "none" and can_preview(self.table, on_plant)
        self.steering = Steering(self.table, guide, self.settings.additive, previewed)
        self.objective = Objective(self.table, self.settings.penalty)
        self._demands = Demands(problem, self.objective.length) if previewed else None
        self.rollouts, self.spent = rollouts, 0
        self.size = min(self.settings.samples or batch_size(rollouts), rollouts)
        self._random, self._check = np.random.default_rng(seed), check
        self._initialisation = Initialisation(self.objective, self.steering, self.settings)
        self._first = self._initialisation.first(start_from)
        self._leader = None
        if problem.system.simulator and guide != "none":
            parts = self.objective, self._initialisation, self.steering.model
            self._leader = Leader(*parts, self, self._random, check)
        self._finalists: list[Sample] = []
        self._groups: list[Group] = []
        self._trials: list[Sample] = []

    def __iter__(self) -> Iterator[Batch]:
        plan = self._plan()
        self._groups = next(plan)
        with suppress(StopIteration):
            while self.spent + self.size <= self.rollouts:
                self._trials = []
                yield self._batch(self._groups)
                self._groups = plan.send(self._trials)

    def tell(self, states: np.ndarray, inputs: np.ndarray) -> list[Sample]:
        """What the last batch did: (batch, N+1, n) and (batch, N, m). NaN marks a failure."""
        lanes = [(candidate, row) for candidate, rows in self._groups for row in rows]
        judged = self.objective.judged
        scores = zip(*self.objective.score(states, inputs), states, inputs, strict=True)
        self._trials = [Sample(*lane, *score) for lane, score in zip(lanes, scores, strict=True)]
        self.spent += len(lanes)
        if self.problem.system.simulator:  # the way between samples had to be simulated again
            self.spent += self.objective.judged - judged
        self._finalists = sorted(self._finalists + self._trials, key=self.objective.rank)
        del self._finalists[_FINALISTS:]
        return self._trials

    def finalists(self) -> list[Sample]:
        """The best rollouts so far, best first."""
        return self._finalists

    def first_guess(self) -> Batch:
        """The policy that the first rollout would try."""
        return self._batch(self._first[:1])

    def batch_of(self, trial: Sample) -> Batch:
        """The policy of `trial` alone."""
        return self._batch([(trial.candidate, trial.parameters[None])])

    def _batch(self, groups: list[Group]) -> Batch:
        problem, settings, least = self.problem, self.settings, self.objective.least_lift
        realised = [c.realise(rows, least, settings.width) for c, rows in groups]
        funnels = Funnels.join([part for part, _ in realised])
        candidates = [candidate for candidate, rows in groups for _ in rows]
        parameters = np.concatenate([rows for _, rows in groups]).T
        values = parameters[at.FEEDFORWARD].reshape(-1, len(problem.system.inputs), len(candidates))
        inputs = feedforward(settings.noise, values, problem.steps)
        for lane, candidate in enumerate(candidates):
            if candidate.inputs is not None:
                inputs[..., lane] += candidate.inputs
        lanes = Lanes(
            feedforward=inputs,
            paths=[path for _, paths in realised for path in paths],
            plans=[candidate.plan for candidate in candidates],
            ahead=np.exp(parameters[at.AHEAD]),
            route=np.array([candidate.route for candidate in candidates]),
            clearance=least + np.exp(parameters[at.LIFT_TO_KEEP]),
        )
        return Batch(self.steering, funnels, self.steering.references(funnels, lanes))

    def _plan(self) -> _Plan:
        """Races, one after another until the budget ends or they keep failing to beat a plan."""
        if self._leader:
            yield from self._leader.plan(self._first, self.settings.candidates > 1)
        objective, vain = self.objective, 0
        yield from self._race((yield from self._open(again=False)))
        while vain < max(self.rollouts // _ROLLOUTS_A_RESTART, 1):
            best = self._finalists[0]
            yield from self._race((yield from self._open(again=True)))
            final = best.candidate.plan and not objective.shortfall(best)
            vain = vain + 1 if final and not objective.improves(self._finalists[0], best) else 0

    def _open(self, again: bool) -> Generator[list[Group], list[Sample], list[_Racer]]:
        initialisation, several = self._initialisation, self.settings.candidates > 1
        tried = [*(yield self._filled(self._first))]
        stuck = all(map(self.objective.shortfall, tried))
        # The preview guide makes much of a sketch. A network's own routes have the first turn.
        wanted = stuck or (self._demands and (again or self.steering.name == "ppc"))
        affordable = self.spent + SKETCH_ROLLOUTS + 2 * self.size <= self.rollouts
        if several and wanted and affordable and self.steering.name != "none":
            self.spent += SKETCH_ROLLOUTS
            sketched = initialisation.sketched(self._random, self._finalists[0], self._check)
            if self._demands and not again:  # plans need only a rough pursuit to start from
                del sketched[2 * self.size :]
            for first in range(0, len(sketched), self.size):
                tried += yield self._filled(sketched[first:])
        self.objective.calibrate(tried)

        entrants = tried if several else tried[:1]
        deviation = initialisation.deviation(min(entrants, key=self._value))
        scouts = min(round(_SCOUTING * self.rollouts / self.size), _MOST_SCOUTS)
        for _ in range(scouts if several and (again or not self._demands) else 0):
            leaders = self._distinct(tried, self.size // 4)
            tried += yield [
                (trial.candidate, self._sample(pi2.Search(trial.parameters, 2 * deviation), count))
                for trial, count in zip(leaders, self._shares(len(leaders)), strict=True)
            ]
        return self._field(entrants, tried, deviation)

    def _field(
        self, entrants: list[Sample], tried: list[Sample], deviation: np.ndarray
    ) -> list[_Racer]:
        """The racers. With the preview guide each needs half the lanes, so twice as many enter."""

        def racer(trial: Sample, previewer: Previewer | None = None) -> _Racer:
            search = pi2.Search(trial.parameters, deviation)
            return _Racer(trial.candidate, search, trial, previewer)

        count = min(self.settings.candidates, self.size // 4)
        finite = sorted((t for t in entrants if np.isfinite(t.cost)), key=self._value)
        if not (self._demands and finite):
            return [racer(trial) for trial in self._distinct(entrants, count)]
        count = 2 * count if self.settings.candidates > 1 and count else 1
        tools = self._demands, self._initialisation, self._random
        field = starts(self._distinct(finite, count), finite, count)
        return [racer(start[0], Previewer(*tools, start, tried)) for start in field]

    def _race(self, racers: list[_Racer]) -> _Plan:
        """Until the winner has all but stopped improving."""
        entered, milestone = len(racers), racers[0].best
        begun = self.spent + _HEATS * self.size * bool(self._demands)
        length = min(_RACE * self.rollouts, _PATIENCE * self.size)
        for round_ in itertools.count(1):
            elapsed = max(self.spent - begun, 0) / length
            racers.sort(key=lambda racer: self._value(racer.best))
            if self._demands and elapsed:  # plans that have run together need only one racer
                leaders = self._distinct([racer.best for racer in racers], entered, _SAME)
                racers = [racer for racer in racers if racer.best in leaders]
            del racers[max(1, int(np.ceil(entered ** (1 - elapsed) - 1e-9))) :]
            planned_out = all(racer.previewer and racer.previewer.finished for racer in racers)
            if round_ % (_POLISH if planned_out and racers[0].candidate.plan else _PATIENCE) == 0:
                if not self.objective.improves(racers[0].best, milestone):
                    return
                milestone = racers[0].best
            adapting = self.settings.adapt_funnels and round_ % 2 == 0
            shares = list(zip(racers, self._shares(len(racers)), strict=True))
            trials = yield [group for share in shares for group in self._lanes(*share, adapting)]
            for racer, count in shares:
                self._improve(racer, trials[:count])
                trials = trials[count:]

    def _lanes(self, racer: _Racer, count: int, adapting: bool) -> list[Group]:
        """What a racer does with `count` lanes: a plan, PI2's samples and adapted funnels."""
        groups = []
        if racer.previewer:
            groups = racer.previewer.lanes(racer.best, count, count / self.size)
            count -= sum(len(rows) for _, rows in groups)
        adapted = self._adapted(racer) if adapting and count > 2 else []
        rows = self._sample(racer.search, count - len(adapted))
        if count > _FEW:
            rows[0] = racer.search.mean
        return [*groups, (racer.candidate, rows), *adapted] if count else groups

    def _adapted(self, racer: _Racer) -> list[Group]:
        """The best rollout again, with funnels derived from what it did. It is on trial."""
        best = racer.best
        if best is racer.adapted_to or not np.isfinite(best.cost):
            return []
        racer.adapted_to = best
        candidate, parameters = best.candidate.adapted(
            best, self.objective.level(best), _NEAR_MISS * self.objective.length
        )
        return [(candidate, parameters[None])]

    def _improve(self, racer: _Racer, trials: list[Sample]) -> None:
        if racer.previewer:
            racer.previewer.tell(trials)
        if own := [trial for trial in trials if trial.candidate is racer.candidate]:
            samples = np.array([trial.parameters for trial in own])
            values = np.array([self._value(trial) for trial in own])
            racer.search = pi2.update(racer.search, samples, values, self.settings.rule)
        racer.best = best = min([racer.best, *trials], key=self._value)
        if best.candidate is not racer.candidate:
            calmer = _CALMER if best.candidate.plan and not racer.candidate.plan else 1
            racer.candidate = best.candidate
            racer.search = pi2.Search(best.parameters, calmer * racer.search.deviation)

    def _filled(self, groups: list[Group]) -> list[Group]:
        """A whole batch: the lanes that `groups` leave free try variations of them."""
        if (free := self.size - len(groups)) <= 0:
            return groups[: self.size]
        deviation = self._initialisation.deviation(None)
        more = np.bincount(np.arange(free) % len(groups))
        return groups + [
            (candidate, self._sample(pi2.Search(rows[0], deviation), count))
            for (candidate, rows), count in zip(groups, more, strict=False)
        ]

    def _sample(self, search: pi2.Search, count: int) -> np.ndarray:
        """In mirrored pairs, so that every direction is tried both ways."""
        noise = self._random.standard_normal((-(-count // 2), len(search.mean)))
        return pi2.sample(search, np.concatenate([noise, -noise])[:count])

    def _shares(self, count: int) -> list[int]:
        return np.bincount(np.arange(self.size) % count).tolist()

    def _value(self, trial: Sample) -> float:
        return self.objective.value(trial, self.spent / self.rollouts)

    def _distinct(self, trials: list[Sample], count: int, apart: float = _DISTINCT) -> list[Sample]:
        """The best trial, then the best that went another way, and so on."""
        best, *others = sorted(trials, key=self._value)
        trials = [best, *(trial for trial in others if np.isfinite(trial.cost))]
        stride = -(-self.problem.steps // 24)
        paths = np.nan_to_num([trial.margins[:, ::stride] for trial in trials])
        chosen = distinct(paths, apart * self.objective.length)
        return [trials[place] for place in islice(chosen, max(count, 1))]
