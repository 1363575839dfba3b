"""Sharing out the goals that any of several agents may meet: vehicle routing, by annealing."""

import math
import random
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, permutations

import numpy as np

from stlguide.planning import settings
from stlguide.planning.scene import Scene
from stlguide.planning.team.agents import Agent, reads
from stlguide.stl import tree
from stlguide.stl.predicates import margin_of, split_kinks
from stlguide.stl.tree import Formula

Stop = tuple[int, tuple[float, ...]]  # an agent, and a point in its coordinates
Choice = tuple[int, ...]  # a branch for each place in a shared goal


@dataclass(frozen=True)
class Sharing:
    task: Formula  # with one branch of each shared goal
    lengths: list[float]  # of each agent's tour, in typical sizes


class Shares:
    """An agent's load is the square of its shortest tour, as the energy at an even pace is."""

    def __init__(self, scene: Scene, agents: list[Agent], rng: np.random.Generator) -> None:
        self._scene, self._agents, self._task = scene, agents, scene.problem.task
        self._random = random.Random(int(rng.integers(2**62)))
        names = [scene.problem.system.states[axis] for axis in scene.coordinates]
        self._axes = [np.isin(names, list(agent)) for agent in agents]
        self._size = scene.size[scene.coordinates]
        self._origin = scene.rest[scene.coordinates] / self._size
        self._shared: list[tree.Junction] = []  # each once for each branch that it needs
        self._fixed = self._stops(self._task, False, self._shared)
        goals = {id(goal): goal for goal in self._shared}
        stops = {
            key: [self._stops(b, True, []) for b in goal.operands] for key, goal in goals.items()
        }
        self._options = [stops[id(goal)] for goal in self._shared]
        self._length, self._loads = cache(self._tour_length), dict[Choice, float]()

    def ranked(self) -> list[Sharing]:
        """The most promising, best first."""
        steps = min(settings.MOVES_A_BRANCH * sum(map(len, self._options)), settings.MOST_MOVES)
        for _ in range(min(settings.MOVES_IN_ALL // steps, settings.ANNEALINGS) if steps else 1):
            self._anneal(steps)
        # Annealing passes by many good ones, which are a single change from the best.
        for choice in self._best():
            for i, options in enumerate(self._options):
                for branch in range(len(options)):
                    self._load([*choice[:i], branch, *choice[i + 1 :]])
        ranked = self._best()
        bar = settings.RIVAL_LOAD * self._loads[ranked[0]]
        return [self._sharing(choice) for choice in ranked if self._loads[choice] <= bar]

    def _best(self) -> list[Choice]:
        best: dict[frozenset[tuple[int, int]], Choice] = {}
        for choice in sorted(self._loads, key=self._loads.__getitem__):
            if len(best) < settings.MOST_SHARINGS:
                best.setdefault(self._branches(choice), choice)
        return [*best.values()]

    def _sharing(self, choice: Choice) -> Sharing:
        branches: dict[int, Formula] = {}
        for goal, place in zip(self._shared, choice, strict=True):
            branch = goal.operands[place]
            branches[id(goal)] = branches[id(goal)] & branch if id(goal) in branches else branch
        return Sharing(_chosen(self._task, branches), self._lengths(choice))

    def _branches(self, choice: Choice) -> frozenset[tuple[int, int]]:
        return frozenset(zip(map(id, self._shared), choice, strict=True))

    def _load(self, choice: list[int]) -> float:
        if (key := tuple(choice)) not in self._loads:
            if len(self._branches(key)) < len(key):
                return math.inf  # a branch counts once
            self._loads[key] = sum(length**2 for length in self._lengths(key))
        return self._loads[key]

    def _anneal(self, steps: int) -> None:
        options, rand, load = self._options, self._random, self._load
        owners = [[{agent for agent, _ in stops} for stops in own] for own in options]

        def serving(goal: int, agents: set[int]) -> int:
            return rand.choice([b for b, own in enumerate(owners[goal]) if own & agents] or [0])

        drawn = {id(own): rand.sample(range(len(own)), len(own)) for own in options}
        now = [drawn[id(own)].pop() for own in options]
        for step in range(steps if load(now) else 0):
            near, i, j = list(now), rand.randrange(len(now)), rand.randrange(len(now))
            near[i] = rand.randrange(len(options[i]))
            relieved, burdened, kind = owners[i][now[i]], owners[i][near[i]], rand.random()
            if kind < 0.3:  # the agent that was relieved takes over another goal
                near[j] = serving(j, relieved)
            elif kind < 0.7:  # or all those of the agent that took its place, or the two swap all
                for k in set(range(len(now))) - {i}:
                    if owners[k][now[k]] == burdened:
                        near[k] = serving(k, relieved)
                    elif owners[k][now[k]] == relieved and kind < 0.5:
                        near[k] = serving(k, burdened)
            temperature = 0.1 * load(now) * (1 - step / steps) ** 2 / len(now)
            if load(near) - load(now) < temperature * rand.expovariate(1):
                now = near

    def _lengths(self, choice: Choice) -> list[float]:
        points: list[set[tuple[float, ...]]] = [set() for _ in self._agents]
        for stops in (self._fixed, *map(list.__getitem__, self._options, choice)):
            for agent, point in stops:
                points[agent].add(point)
        return [self._length(agent, frozenset(own)) for agent, own in enumerate(points)]

    def _tour_length(self, agent: int, points: frozenset[tuple[float, ...]]) -> float:
        """Exactly for a few stops, else to the nearest one each time."""
        tour = [tuple(self._origin[self._axes[agent]].tolist())]
        left = sorted(points)
        while len(left) > settings.EXACT_STOPS:
            tour.append(min(left, key=lambda point: math.dist(point, tour[-1])))
            left.remove(tour[-1])
        orders = ([*tour, *order] for order in permutations(left))
        return min(sum(math.dist(*leg) for leg in pairwise(order)) for order in orders)

    def _stops(self, formula: Formula, due: bool, shared: list[tree.Junction]) -> list[Stop]:
        """Where the agents have to go, once something is `due`. Shared goals are only noted."""
        read = reads(formula)
        owners = [index for index, agent in enumerate(self._agents) if agent & read]
        temporal = any(isinstance(part, tree.Temporal) for part in tree.subformulas(formula))
        if due and len(owners) == 1 and not temporal:
            anchors = self._scene.anchors(split_kinks(margin_of(formula))).points / self._size
            axes = self._axes[owners[0]]
            points = np.where(np.isnan(anchors), self._origin, anchors)[:, axes]
            nearest = points[((points - self._origin[axes]) ** 2).sum(1).argmin()]
            return [(owners[0], tuple(nearest.tolist()))]
        if isinstance(formula, tree.Or | tree.AtLeast):
            if due and len({reads(branch) for branch in formula.operands}) > 1 and len(owners) > 1:
                shared += [formula] * formula.needed
            return []
        if isinstance(formula, tree.Until):
            return self._stops(formula.right, True, shared)
        if isinstance(formula, tree.Not | tree.Implies):
            return []
        due |= isinstance(formula, tree.Eventually)
        return [stop for child in formula.children for stop in self._stops(child, due, shared)]


def _chosen(formula: Formula, branches: dict[int, Formula]) -> Formula:
    if id(formula) in branches:
        return branches[id(formula)]
    return tree.with_children(formula, [_chosen(child, branches) for child in formula.children])
