"""Experience of a simulator: short bursts of random inputs, each from a state already seen.

As in Go-Explore, bursts set off from where few have been. They also prefer states whose step a
linear model got wrong, so that a contact, once found, is carried all over the scene.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stlguide.evaluate.rollout import rollout
from stlguide.planning.scene import Scene
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.runtime.cores import Ahead
from stlguide.runtime.executors import run_jobs

_BURSTS, _STEPS, _MOST_GENERATIONS = 256, 8, 32  # of a job
_FRESH = 16  # bursts of each generation that set off from a start
_REACH, _BINS = 2.0, 16  # the scene extends this many typical sizes beyond the starts
_GENTLEST, _SWITCHES = 0.05, 0.25  # of an input's scale; how often in a step it is drawn anew
_PLAIN = 0.1  # the interest of a step that holds no surprise, beside the average
_GENERATION_WORK = 20.0  # in the units of `Budget`, on a quick simulator
_KEPT = 0.4  # of the steps


class Experience(NamedTuple):
    points: np.ndarray  # (P, n + m)
    changes: np.ndarray  # (P, n)

    @property
    def unit(self) -> np.ndarray:
        """The typical change of each state."""
        return np.sqrt((self.changes.astype(float) ** 2).sum(0) / max(len(self.changes), 1))


@dataclass(frozen=True)
class Explorer:
    problem: Problem
    starts: np.ndarray  # (2, n): the lowest and the highest
    sizes: np.ndarray  # (n,)
    jobs: int
    generations: int
    seed: int

    @classmethod
    def of(cls, problem: Problem, starts: np.ndarray, steps: int, seed: int) -> Self:
        """For about that many `steps`, in at least two jobs: one is to be held out."""
        generations = -(-steps // (_BURSTS * _STEPS))
        jobs = max(-(-generations // _MOST_GENERATIONS), 2)
        sizes = Scene(problem).size[: len(problem.start)]
        return cls(problem, starts, sizes, jobs, -(-generations // jobs), seed)

    def run(self, jobs: list[int], executor: Executor | None) -> Iterator[tuple[int, Experience]]:
        """Each job with its experience, from the `executor`, or else from all cores."""
        if executor:
            return ((jobs[index], found) for index, found in run_jobs(self, jobs, executor))
        ahead = Ahead(self, Budget())
        ahead.expect(len(jobs) * self.generations * _GENERATION_WORK)
        return zip(jobs, ahead(jobs), strict=True)

    @np.errstate(all="ignore")
    def __call__(self, job: int, budget: Budget | None = None) -> Experience:
        random, n = np.random.default_rng([self.seed, job]), len(self.sizes)
        low, high = self.starts + _REACH * self.sizes * [[-1], [1]]
        points, changes = np.zeros((0, len(self.problem.system.signals) - 1)), np.zeros((0, n))
        for _ in range(self.generations):
            starts = random.uniform(self.starts[0], self.starts[1], (_BURSTS, n))
            inside = ((low <= points[:, :n]) & (points[:, :n] < high)).all(1)
            if inside.any():
                seen, interest = points[inside, :n], _interest(points, changes)[inside]
                chances = _rarity(((seen - low) / (high - low) * _BINS).astype(int), interest)
                starts[_FRESH:] = seen[random.choice(len(seen), _BURSTS - _FRESH, p=chances)]
            more = self._bursts(starts, random)
            points, changes = np.r_[points, more.points], np.r_[changes, more.changes]
        if not len(points):
            return Experience(points, changes)
        interest = _interest(points, changes) + 0.5
        count = int(_KEPT * len(points))
        kept = random.choice(len(points), count, replace=False, p=interest / interest.sum())
        return Experience(points[kept].astype(np.float32), changes[kept].astype(np.float32))

    def _bursts(self, starts: np.ndarray, random: np.random.Generator) -> Experience:
        problem, system = self.problem, self.problem.system
        assert system.simulator
        shape = _BURSTS, len(system.inputs)
        strength = system.saturation.scale * _GENTLEST ** random.random((_BURSTS, 1))
        drawn = strength * random.standard_normal((_STEPS, *shape))
        drawn = system.saturation(system.simulator.trim(problem.start) + drawn)
        for k in range(1, _STEPS):
            drawn[k] = np.where(random.random((_BURSTS, 1)) < _SWITCHES, drawn[k], drawn[k - 1])
        step = problem.dynamics.step
        states, inputs = rollout(step, lambda _, k: drawn[k], starts, _STEPS, shape[1])
        points, changes = np.concatenate([states[:, :-1], inputs], -1), np.diff(states, axis=1)
        finite = np.isfinite(changes.astype(np.float32)).all(-1)
        return Experience(points[finite], changes[finite])


@np.errstate(all="ignore")
def first_steps(problem: Problem) -> np.ndarray:
    """Where some bursts from round the start end, which tells one simulator from another."""
    random, saturation = np.random.default_rng(0), problem.system.saturation
    starts = problem.start + random.normal(0, np.geomspace(1e-3, 1, 64), (len(problem.start), 64)).T
    inputs = saturation(saturation.scale * random.standard_normal((64, len(saturation.scale))))
    states, _ = rollout(problem.dynamics.step, lambda *_: inputs, starts, _STEPS, inputs.shape[1])
    return np.nan_to_num(states[:, -1])


def _interest(points: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """How far each change is from the best linear fit, beside the average."""
    seen = np.c_[(points - points.mean(0)) / (points.std(0) + 1e-300), np.ones(len(points))]
    few = slice(None, None, 1 + len(points) // 4096)
    gram, moments = (np.einsum("pi,pj->ij", seen[few], part[few]) for part in (seen, changes))
    errors = abs(changes - seen @ (np.linalg.pinv(gram, 1e-10) @ moments))
    surprise = (errors / (errors.mean(0) + 1e-3 * abs(changes).mean(0) + 1e-300)).max(1)
    return (surprise / (surprise.mean() or 1)) ** 2 + _PLAIN


def _rarity(bins: np.ndarray, interest: np.ndarray) -> np.ndarray:
    """Chances that give each bin of each state an equal share, to be split by `interest`."""
    chances = interest * sum(1 / np.bincount(column, interest)[column] for column in bins.T)
    return chances / chances.sum()
