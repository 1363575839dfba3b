"""A Gymnasium environment as a plant."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stlguide.problem.problem import Problem
from stlguide.runtime.entries import as_number, as_seed, described
from stlguide.runtime.errors import InputError, located
from stlguide.synthesis.plants.adapters import environment
from stlguide.synthesis.plants.adapters.conventions import check_count, substeps, with_bounds
from stlguide.synthesis.plants.adapters.mujoco import end_on_warning
from stlguide.synthesis.plants.trials import Misfit, TrialEnded


class GymnasiumPlant:
    """A Gymnasium environment as a plant. It is driven through `reset` and `step` alone.

    `observe` turns an observation into the problem's states. Those at the positions `angles` are
    unwrapped, so they do not jump by a turn. Every run begins with `env.reset(seed=, options=)`,
    which puts the environment at `start`. `dt` is the time that one `env.step` takes, wrappers
    included, for an environment that does not state its own.
    """

    def __init__(
        self,
        env: Any,
        observe: Callable[[Any], ArrayLike] = np.ravel,
        *,
        angles: Sequence[int] = (),
        seed: int = 0,
        options: dict[str, Any] | None = None,
        dt: float | None = None,
    ) -> None:
        _check(env, observe, options, dt)
        self._env, self._observe, self._dt = env, observe, dt
        self._seed, self._options = None if seed is None else as_seed(seed), options
        self._clock, self._repeats, self._last_time = 0, 1, math.inf
        self._trial_seed: int | None = None
        self.start = tuple(self._reset().tolist())
        self._angles = _positions(angles, len(self.start))
        settings = env.spec.kwargs if env.spec else {}
        self.identity = f"{env} {settings} {seed} {options}"

    def __getstate__(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        return vars(self), environment.attributes_lost(self._env)

    def __setstate__(self, state: tuple[dict[str, Any], list[dict[str, Any]]]) -> None:
        vars(self).update(state[0])
        environment.restore_attributes(self._env, state[1])

    def fit_to(self, problem: Problem) -> Problem:
        """Check the problem against the environment, and add the action bounds to its limits."""
        env, system, space = self._env, problem.system, self._env.action_space
        check_count("states", system.states, len(self.start), "what `observe` returns")
        check_count("inputs", system.inputs, space.low.size, f"the action space {space}")
        if not np.allclose(problem.start, self.start, atol=1e-6):
            raise InputError(
                f"the problem starts at {problem.start}, but resetting the environment with seed "
                f"{self._seed} gives {self.start}: use problem.replace(start=plant.start)"
            )
        clock = environment.clock(env) if self._dt is None else (env, self._dt)
        if clock is None:
            raise InputError(
                "the environment has no `dt` or `tau`: give the time that one step takes, "
                "as in GymnasiumPlant(env, dt=0.05)"
            )
        layer, dt = clock
        self._clock = list(environment.layers(env)).index(layer)
        self._repeats, self._last_time = substeps(problem, dt), problem.horizon - 1.5 * problem.dt
        needed, allowed = problem.steps * self._repeats, environment.step_limit(env, layer)
        if allowed and needed > allowed:
            raise InputError(
                f"the horizon takes {needed} steps, but the environment stops after {allowed}: "
                f"make it with max_episode_steps={needed}"
            )
        return with_bounds(problem, space.low.ravel().tolist(), space.high.ravel().tolist())

    def begin_trial(self, seed: int) -> None:
        self._trial_seed = seed

    def __call__(self, x: np.ndarray, u: np.ndarray, t: float) -> np.ndarray:
        if t == 0:
            self._reset()
        space, state = self._env.action_space, np.array(x, float)
        action = np.clip(np.reshape(u, space.shape).astype(space.dtype), space.low, space.high)
        layer, left = list(environment.layers(self._env))[self._clock], self._repeats
        while left:
            result, taken = environment.counted_step(self._env, action, layer)
            if not 0 < taken <= left:
                raise Misfit(
                    f"the wrappers take {taken} of the environment's steps at a time, but dt is "
                    f"{self._repeats} of them: make dt a whole number of the wrappers' steps"
                )
            for data in environment.simulations(self._env):
                end_on_warning(data)
            (observation, _, terminated, truncated, _), left = result, left - taken
            if (terminated or truncated) and (left or t < self._last_time):
                raise TrialEnded(f"the episode was {'terminated' if terminated else 'truncated'}")
            before, state = state[self._angles], self._state(observation)
            state[self._angles] -= math.tau * np.rint((state[self._angles] - before) / math.tau)
        return state

    def _reset(self) -> np.ndarray:
        observation, _ = self._env.reset(seed=self._seed, options=self._options)
        if self._trial_seed is not None:  # the same start each time, but not the same noise
            self._env.unwrapped.np_random = np.random.default_rng(self._trial_seed)
        return self._state(observation)

    def _state(self, observation: Any) -> np.ndarray:
        state = self._observe(observation)
        try:
            return np.array(state, float).ravel()
        except (TypeError, ValueError):
            raise Misfit(f"observe must return numbers, not {described(state)}") from None


def _check(env: Any, observe: Any, options: Any, dt: Any) -> None:
    from gymnasium import Env
    from gymnasium.spaces import Box

    if not isinstance(env, Env):
        raise InputError(f"expected an environment from gymnasium.make, not {described(env)}")
    space = getattr(env, "action_space", None)
    if not isinstance(space, Box) or space.dtype.kind != "f":
        raise InputError(f"the environment's actions must be a Box of floats, not {space}")
    if not callable(observe):
        raise InputError(f"observe must be a function, not {described(observe)}")
    if not isinstance(options, Mapping | None):
        raise InputError(f"options must be a dict, not {described(options)}")
    with located("dt"):
        if dt is not None and as_number(dt) <= 0:
            raise InputError(f"expected a positive time, not {dt}")


def _positions(angles: Any, count: int) -> list[int]:
    listed: list[Any] = list(angles) if isinstance(angles, Iterable) else [None]
    if not all(isinstance(at, Integral) and -count <= int(at) < count for at in listed):
        raise InputError(
            f"angles must list positions among the {count} states, not {described(angles)}"
        )
    return listed
