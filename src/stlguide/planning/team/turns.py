"""Prioritised planning: each agent in turn, round the plans of those before it.

A round takes time about linear in the agents. Its plans are then polished together, which lets the
early agents give way too.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from stlguide.evaluate.judge import Run, rank, replay
from stlguide.expr.tree import Expr
from stlguide.planning import settings
from stlguide.planning.planner import Planner
from stlguide.planning.start import Stages
from stlguide.planning.team.agents import Agent, known_of, part_of
from stlguide.planning.team.shares import Shares
from stlguide.problem.problem import Problem


class Turns:
    """Offers its runs to the `planner` of the whole problem.

    In a calm round the longest tours choose first, and spare their effort. In a hasty one the
    shortest go first and hurry, which forms a queue where there is room for only one.
    """

    def __init__(self, planner: Planner, agents: list[Agent], seed: int) -> None:
        self._planner, self._problem, self._agents = planner, planner.problem, agents
        self._rng = np.random.default_rng([seed, len(agents)])
        self._size = self._problem.steps * len(self._problem.system.signals) ** 3
        self._runs = self._rounds()

    def search(self) -> Run:
        """The best run after some more rounds."""
        planner, budget, before = self._planner, self._planner.budget, self._planner.budget.work
        runs: list[Run] = []
        for number, run in enumerate(self._runs, 1):
            runs += [run] if run and run.solved else []
            best, work = planner.conclude(), budget.work - before
            planner.objectives.append(
                rank(self._problem, run)[-1] if run and run.solved else np.inf
            )
            if planner.settled:
                return best
            allowed = settings.TEAM_WORK * (1 if best.solved else 3)
            agreed = planner.agreeing(settings.SAME) >= settings.AGREEING_STARTS
            if agreed or number >= settings.MOST_ROUNDS or work * (1 + 1 / number) > allowed:
                break
        if self._size > settings.LARGEST_SEARCHED:
            return planner.conclude()
        return planner.improve(runs) if runs else planner.search()

    def _rounds(self) -> Iterator[Run | None]:
        """The run of each round; None if it was given up."""
        planner, problem = self._planner, self._problem
        sharings = iter(Shares(planner.whole_scene(), self._agents, self._rng))
        sharing, blocked, haste, failures = next(sharings), list[int](), False, 0
        # Without a cost, a round aims between the robustness reached and one that was missed.
        reached = max(problem.min_robustness, 0)
        missed = planner.scene.upper_bound if problem.cost is None else np.inf
        for number in count():
            margin = (
                reached + settings.AMBITION * (missed - reached) if missed < np.inf else reached
            )
            blur = self._rng.lognormal(
                0, settings.SHUFFLE * (number > failures or number > 1), len(self._agents)
            )
            order = np.argsort(blur * sharing.lengths)[:: 1 if haste else -1].tolist()
            aim = replace(problem, task=sharing.task, min_robustness=margin, funnels=())
            inputs, failed = self._round(aim, list(dict.fromkeys([*blocked, *order])), haste)
            run = None if inputs is None else self._together(inputs)
            yield run
            if run and run.solved and not (failed and run.robustness < margin):
                sharing, blocked, failures = next(sharings), [], 0
                reached = max(reached, run.robustness) if problem.cost is None else reached
                missed = max(missed, min(1.2 * reached, planner.scene.upper_bound))
                continue
            haste, failures = not haste, failures + 1
            if failures % 2 == 0:  # both ways have failed
                sharing, blocked = next(sharings), failed
                missed = margin if missed < np.inf else missed

    def _round(
        self, problem: Problem, order: list[int], haste: bool
    ) -> tuple[np.ndarray | None, list[int]]:
        """The inputs of all, unless too many agents found no way; and those agents."""
        known: dict[str, Expr] = {}
        names, budget, failed = problem.system.inputs, self._planner.budget, []
        inputs = np.tile(problem.system.saturation.middle, (problem.steps, 1))
        for index in order:
            part, seed = (
                part_of(problem, self._agents[index], known, haste),
                self._rng.integers(2**62),
            )
            planner = Planner(part, int(seed), budget.part(), stages=Stages(restarts=False))
            run = planner.search()
            if not run.solved and run.robustness > 0:  # a near miss is cheaper to mend alone
                run = planner.search_again()
            budget.rollouts += planner.budget.rollouts
            budget.add(planner.budget.work + settings.WORK_A_NEIGHBOUR * len(known))
            failed += [index] * (not run.solved)
            if len(failed) > 1 + len(order) // settings.AGENTS_A_FAILURE or run.cost == np.inf:
                return None, failed
            known |= known_of(part, run.states, run.inputs)
            inputs[:, [names.index(name) for name in part.system.inputs]] = run.inputs
        return inputs, failed

    def _together(self, inputs: np.ndarray) -> Run:
        problem, run = self._problem, replay(self._problem, inputs)
        self._planner.finisher.offer(run)
        if self._size > (settings.LARGEST_POLISHED if run.solved else settings.LARGEST_MENDED):
            return run
        shifts = self._size <= settings.LARGEST_SEARCHED
        polished = self._planner.refine(run.states, run.inputs, shifts=shifts)
        return min(run, polished, key=lambda run: rank(problem, run))
