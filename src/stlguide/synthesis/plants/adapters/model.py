"""Another problem's equations as a plant."""

from dataclasses import replace

import numpy as np

from stlguide.evaluate.random import RandomModel
from stlguide.expr.operators import ZERO
from stlguide.expr.tree import substitute, to_rows
from stlguide.problem.description import describe
from stlguide.problem.problem import Problem, check_problem
from stlguide.runtime.errors import InputError
from stlguide.runtime.fingerprint import digest
from stlguide.synthesis.plants.adapters.conventions import substeps, with_limits


class ModelPlant:
    """Another problem as a plant.

    It has the dynamics, limits, noise and uncertain parameters of `real`; not its task or start.
    """

    def __init__(self, real: Problem) -> None:
        check_problem(real)
        self._real, self._model = real, RandomModel.of(real.augmented)
        self._repeats = 1
        self._states = list(range(len(real.system.states)))
        self._inputs = list(range(len(real.system.inputs)))
        system = self._model.system
        steps = system.simulator.digest if system.simulator else to_rows(system.predicted(real.dt))
        self.identity = digest([steps, self._model.noise])
        self.begin_trial(0)

    @property
    def random(self) -> bool:
        given = self._real.uncertainty
        return given is not None and (any(given.noise) or any(p.sigma for p in given.parameters))

    def content(self) -> str:
        """A digest of all that decides a run."""
        given = self._real.uncertainty
        chance = given and [given.noise, repr(given.parameters), to_rows(given.equations)]
        return digest([describe(self._real), chance])

    def fit_to(self, problem: Problem) -> Problem:
        """Match the signals by name, and add the plant's limits to the problem's."""
        own, theirs = self._real.system, problem.system
        self._states = _positions("states", own.states, theirs.own_states)
        self._inputs = _positions("inputs", own.inputs, theirs.inputs)
        self._repeats = substeps(problem, self._real.dt)
        return with_limits(problem, own.limits)

    def as_judged(self, problem: Problem) -> Problem:
        """With the equations of the latest trial, whose way between samples is the true one."""
        own = self._model.system
        if own.simulator and problem.system.simulator:
            return replace(problem, system=replace(problem.system, simulator=own.simulator))
        simulated = own.simulator or problem.system.simulator
        if simulated or not own.continuous or self._real.augmented is not self._real:
            return problem
        drawn = dict(zip(own.inputs[len(self._inputs) :], self._draws.tolist(), strict=True))
        rates = dict(zip(own.states, substitute(own.equations, drawn), strict=True))
        equations = tuple(rates.get(name, ZERO) for name in problem.system.states)
        system = replace(problem.system, equations=equations, continuous=True)
        return replace(problem, system=system)

    def begin_trial(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._memory = np.empty(0)
        self._draws = self._random.standard_normal(self._model.parameters)

    def __call__(self, x: np.ndarray, u: np.ndarray, t: float) -> np.ndarray:
        system, dt = self._model.system, self._real.dt
        if not (t and len(self._memory)):
            self._memory = system.started(x[self._states])[len(x) :]
        point = np.concatenate([x[self._states], self._memory, u[self._inputs], self._draws])
        for repeat in range(self._repeats):
            after = system.dynamics(dt).step(point, t + repeat * dt)
            point[: len(after)] = self._model.disturbed(after, self._random)
        result, self._memory = np.empty(len(x)), after[len(x) :]
        result[self._states] = point[: len(x)]
        return result


def _positions(kind: str, own: tuple[str, ...], theirs: tuple[str, ...]) -> list[int]:
    if set(own) != set(theirs):
        raise InputError(f"its {kind} are {', '.join(own)}; the problem's are {', '.join(theirs)}")
    return [theirs.index(name) for name in own]
