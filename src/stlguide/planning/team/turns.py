"""Prioritised planning: each agent in turn, round the plans of those before it.

A round takes time about linear in the agents. Its plans are then polished together, which lets the
early agents give way too. Some later rounds plan only a pair anew, round the best plans of the
rest: a large-neighbourhood search.
"""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from stlguide.evaluate.judge import Run, rank, replay
from stlguide.expr.tree import Expr
from stlguide.planning import settings
from stlguide.planning.planner import Planner, unseen
from stlguide.planning.start import Stages
from stlguide.planning.team.agents import Agent, known_of, part_of
from stlguide.planning.team.shares import Shares, Sharing
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.runtime.cores import Ahead, foreseen
from stlguide.stl.tree import Formula

_PLATEAU = 1e-9


class Round(NamedTuple):
    """In a calm round the longest tours choose first, and spare their effort. In a hasty one the
    shortest go first and hurry, which forms a queue where there is room for only one."""

    task: Formula
    margin: float
    order: list[int]
    haste: bool
    seed: int
    needed: bool  # whether there is no plan yet
    kept: Run | None = None  # for the agents that are not in the order


class Played(NamedTuple):
    run: Run | None  # None if too many agents found no way
    failed: list[int]  # those agents


@dataclass(eq=False)
class Team:
    """Plays rounds, on any core."""

    problem: Problem
    agents: list[Agent]
    on_run: Callable[[Run], Any] = field(default=id)  # in this process only

    def __reduce__(self) -> tuple[Any, ...]:
        return Team, (self.problem, self.agents)

    @property
    def size(self) -> int:
        return self.problem.steps * len(self.problem.system.signals) ** 3

    @property
    def widens(self) -> bool:
        """Whether robustness is left to a joint search, so that a round need only find an order."""
        return self.problem.cost is None and self.size <= settings.LARGEST_POLISHED

    @property
    def breadth(self) -> float:
        """Of the agents' starts. In a very large team, each is a small part of the cost."""
        huge = self.problem.cost and self.size > settings.LARGEST_POLISHED
        return settings.NARROW if huge else 1.0

    def __call__(self, round_: Round, budget: Budget) -> Played:
        problem, known, failed = self.problem, dict[str, Expr](), list[int]()
        aim = replace(problem, task=round_.task, min_robustness=round_.margin, funnels=())
        inputs = np.tile(problem.system.saturation.middle, (problem.steps, 1))
        if kept := round_.kept:
            moved = set[str]().union(*(self.agents[index] for index in round_.order))
            known, inputs = known_of(problem, kept.states, kept.inputs), kept.inputs.copy()
            known = {name: known[name] for name in known if name not in moved}
        mendable = 1 + self.widens + len(self.agents) // settings.AGENTS_A_FAILURE
        for index in round_.order:
            part = part_of(aim, self.agents[index], known, round_.haste)
            run = self._alone(part, round_.seed + index, round_.haste, budget)
            budget.add(settings.WORK_A_NEIGHBOUR * len(known))
            enough = self.widens and run.robustness >= problem.min_robustness
            failed += [index] * (not (run.solved or enough))
            if len(failed) > mendable or run.cost == np.inf:
                return Played(None, failed)
            known |= known_of(part, run.states, run.inputs)
            inputs[:, [problem.system.inputs.index(name) for name in part.system.inputs]] = (
                run.inputs
            )
        return Played(self._together(replay(problem, inputs), round_, budget), failed)

    def _alone(self, part: Problem, seed: int, haste: bool, budget: Budget) -> Run:
        """One agent's run. Without haste or a cost, the first that meets its task will do."""
        thrifty = haste or bool(self.problem.cost)
        for moves in (settings.AGENT_MOVES * thrifty, settings.AGENT_MOVES):
            stages = Stages(moves, restarts=False, breadth=self.breadth)
            run = (planner := Planner(part, seed := seed + 1000, budget, stages=stages)).search()
            if self.breadth < 1 and not run.solved:  # mending the team costs more than a round
                return planner.search_again()
            if run.solved or (moves and run.robustness <= 0):  # only a near miss is tried again
                break
        return run

    def _together(self, run: Run, round_: Round, budget: Budget) -> Run:
        self.on_run(run)
        small = self.widens or self.size <= settings.LARGEST_SEARCHED
        mended = settings.LARGEST_MENDED if round_.needed else settings.LARGEST_POLISHED
        if not small and (run.solved or self.size > mended):
            return run
        planner = Planner(self.problem, round_.seed, budget)
        polished = planner.refine(run.states, run.inputs, shifts=small)
        if self.widens and polished.solved and not planner.settled:
            self.on_run(polished)
            polished = planner.improve([polished])
        return min(run, polished, key=lambda run: rank(self.problem, run))


class Turns:
    """Chooses the rounds, and offers their runs to the `planner` of the whole problem."""

    def __init__(self, planner: Planner, agents: list[Agent], seed: int) -> None:
        self._planner, problem = planner, planner.problem
        self._team = Team(problem, agents, planner.finisher.offer)
        self._ahead = Ahead(self._team, planner.budget)
        self._ahead.expect(np.inf if len(agents) > 3 else 0)
        self._rng = np.random.default_rng([seed, len(agents)])
        self._sharings = Shares(planner.whole_scene(), agents, self._rng).ranked()
        self._results: dict[int, float] = {}  # the best objective of each that was tried, by place
        self._played = set[tuple[float, ...]]()
        self._blocked: list[int] = []  # the agents that failed last, and now go first
        self._haste: bool | None = None  # that of the last round that met its margin
        # Without a cost, a round aims between the robustness reached and one that it missed.
        self._reached = max(problem.min_robustness, 0)
        most = planner.scene.upper_bound if problem.cost is None else np.inf
        self._missed = dict.fromkeys((False, True), most if most < np.inf else self._reached)

    def search(self) -> Run:
        """A robustness of zero is a plateau, where agents touch one border from both sides."""
        best, planner = self.search_again(), self._planner
        flat = planner.problem.cost is None and best.solved and abs(best.robustness) < _PLATEAU
        return self.search_again() if flat and not planner.settled else best

    def search_again(self) -> Run:
        """The best run after some more rounds."""
        runs, planner = self._play(), self._planner
        if planner.settled or (runs and self._team.widens):
            return planner.conclude()
        if self._team.size <= settings.LARGEST_SEARCHED:
            return planner.improve(runs) if runs else planner.search()
        if runs and planner.problem.cost and self._team.size <= settings.LARGEST_POLISHED:
            planner.refine(planner.conclude().states, planner.conclude().inputs, shifts=False)
        return planner.conclude()

    def _play(self) -> list[Run]:
        """The solved runs of as many rounds as it takes."""
        planner, runs = self._planner, list[Run]()
        before = planner.budget.work
        for wave in starmap(range, pairwise(settings.WAVES_OF_ROUNDS)):
            rounds, played, done = self._next(len(wave)), [], False
            if runs and planner.problem.cost and wave.start >= settings.FRESH_ROUNDS:
                rounds[1::2] = map(self._partial, rounds[1::2])
            with closing(self._ahead(rounds)) as results:
                for round_, (run, failed) in zip(rounds, results, strict=False):
                    played.append(Played(run, failed))
                    self._note(round_, run)
                    runs += [run] if run and run.solved else []
                    count, work = wave.start + len(played), planner.budget.work - before
                    work = foreseen(work, count, wave)
                    if done := self._has_enough(work, count, bool(runs)):
                        break
            self._learn(rounds, played)
            if done:
                break
        return runs

    def _note(self, round_: Round, run: Run | None) -> None:
        planner = self._planner
        if run:
            planner.finisher.offer(run)
        if round_.kept:  # it is not independent
            return
        planner.objectives.append(rank(planner.problem, run)[-1] if run and run.solved else np.inf)
        place = [id(sharing.task) for sharing in self._sharings].index(id(round_.task))
        self._results[place] = min(self._results.get(place, np.inf), planner.objectives[-1])

    def _untried(self) -> list[int]:
        return [place for place in range(len(self._sharings)) if place not in self._results]

    def _has_enough(self, work: float, rounds: int, solved: bool) -> bool:
        """Rounds that agree say nothing of a sharing that none has tried."""
        planner = self._planner
        many = rounds >= settings.USUAL_ROUNDS
        if not solved:
            return planner.settled or many or work > 3 * settings.TEAM_WORK
        agreeing = planner.agreeing(settings.NEAR_BEST if many else settings.SAME)
        agreed = agreeing >= settings.AGREEING_STARTS and not self._untried()
        agreed &= agreeing >= rounds or unseen(planner.objectives) <= settings.UNSEEN
        alone = self._team.widens and planner.agreeing() == 1
        allowed = settings.LONE_TEAM_WORK if alone else settings.TEAM_WORK
        return planner.settled or agreed or work > self._team.breadth * allowed

    def _next(self, count: int) -> list[Round]:
        """In pairs that share out the goals alike, one calm and one hasty, until either will do.
        Under a cost the other kind still gets some, since a few rounds tell little of it.

        Once every sharing has been tried, the best is played again.
        """
        rounds, tried = [], sorted(self._results, key=self._results.__getitem__) or [0]
        places = chain(self._untried(), cycle(tried if self._haste is None else tried[:1]))
        for place in range(count):
            if self._haste is not None or place % 2 == 0:
                sharing: Sharing = self._sharings[next(places)]
            other = place % 4 == 2 and self._planner.problem.cost is not None
            haste = bool(place % 2) if self._haste is None else self._haste ^ other
            opening = not (self._planner.objectives or self._team.widens)
            if opening and self._missed[False] > self._reached:
                haste = False  # the first two differ in ambition instead
            room = max(self._missed[haste] - self._reached, 0)
            if self._team.widens:
                ambition = settings.MODEST[haste]
            elif opening and not place:
                ambition = settings.FIRST_AMBITION
            else:
                ambition = settings.AMBITIONS[place % 4]
            margin = self._reached + ambition * room
            order = self._order(sharing, haste, margin)
            seed, best = int(self._rng.integers(2**61)), self._planner.finisher.best
            needed = not (best and best.solved)
            rounds.append(Round(sharing.task, margin, order, haste, seed, needed))
        return rounds

    def _partial(self, round_: Round) -> Round:
        """One for a random pair, once each sharing has been tried."""
        if len(round_.order) <= 2 or self._untried():
            return round_
        task = self._sharings[min(self._results, key=self._results.__getitem__)].task
        pair = self._rng.permutation(round_.order)[:2].tolist()
        return round_._replace(task=task, order=pair, haste=False, kept=self._planner.conclude())

    def _order(self, sharing: Sharing, haste: bool, margin: float) -> list[int]:
        """By the lengths of the tours, which are blurred more until the round is a new one."""
        for blur in range(bool(self._planner.objectives), settings.SHUFFLES):
            noise = self._rng.lognormal(0, blur * settings.SHUFFLE, len(sharing.lengths))
            ranked = np.argsort(noise * sharing.lengths)[:: 1 if haste else -1].tolist()
            order = [*dict.fromkeys([*self._blocked, *ranked])]
            if (played := (id(sharing), haste, margin, *order)) not in self._played:
                break
        self._played.add(played)
        return order

    def _learn(self, rounds: list[Round], played: list[Played]) -> None:
        planner, met, missed = self._planner, [], self._missed
        for round_, (run, failed) in zip(rounds, played, strict=False):
            if round_.kept:
                continue
            if run and run.solved and not (failed and run.robustness < round_.margin):
                met.append((rank(planner.problem, run), round_.haste, run.robustness))
            else:
                missed[round_.haste] = min(missed[round_.haste], round_.margin)
        self._blocked, self._haste = [] if met else played[-1].failed, min(met)[1] if met else None
        for _, haste, robustness in () if planner.problem.cost or self._team.widens else met:
            self._reached = max(self._reached, robustness)
            missed[haste] = max(missed[haste], min(1.3 * self._reached, planner.scene.upper_bound))
