"""The default method: the search over schedules, with PI2 where derivatives mislead it."""

from dataclasses import replace

from stlguide.control.tracking import track
from stlguide.evaluate.judge import rank
from stlguide.expr.tree import nodes
from stlguide.planning.advice import advise
from stlguide.planning.planner import Planner
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.stl.tree import margins
from stlguide.synthesis.driver import Method
from stlguide.synthesis.solution import Outcome

_FALLBACK_ROLLOUTS = 10_000


class Search:
    reserve = 0.25  # for the final polish

    def __init__(self, problem: Problem, seed: int, budget: Budget) -> None:
        self._problem, self._seed, self._budget = problem, seed, budget
        self._planner = Planner(problem, seed, budget)
        self._fallback: Method | None = None
        self._advice: list[str] = []

    def run(self) -> None:
        problem, run = self._problem, self._planner.search()
        if run.solved:
            return
        # Where equations or predicates jump or lie flat, derivatives tell nothing. PI2 needs none.
        flat = any(node.op in ("floor", "where") for node in nodes(margins(problem.task)))
        if (flat or problem.system.has_kinks) and not self._planner.hopeless:
            from stlguide.synthesis.learning.refiner import GuidedPI2

            self._fallback = GuidedPI2(
                problem, self._seed, self._budget, rollouts=_FALLBACK_ROLLOUTS, start_from=[run]
            )
            self._fallback.run()
            if self._fallback.conclude().run.solved:
                return
        for line in advise(self._planner):  # one by one, as each may take a search
            self._advice.append(line)

    def conclude(self) -> Outcome:
        problem, run = self._problem, self._planner.conclude()
        best = Outcome(run=run, policy=track(problem, run.states, run.inputs), method="auto")
        if self._fallback:
            best = min(best, self._fallback.conclude(), key=lambda one: rank(problem, one.run))
        return replace(best, advice=tuple(self._advice))
