"""A Gymnasium environment as a plant."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError
from stlguide.synthesis.plants.adapters.conventions import check_count, substeps, with_bounds
from stlguide.synthesis.plants.trials import TrialEnded


class GymnasiumPlant:
    """Drives `env` through `reset` and `step` alone.

    `observe` turns an observation into the problem's states. Those at the positions `angles` are
    unwrapped, so they do not jump by a turn. Every run begins with `env.reset(seed=, options=)`,
    which puts the environment at `start`.
    """

    def __init__(
        self,
        env: Any,
        observe: Callable[[Any], ArrayLike] = np.ravel,
        *,
        angles: Sequence[int] = (),
        seed: int = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        from gymnasium.spaces import Box

        space = env.action_space
        if not isinstance(space, Box) or space.dtype.kind != "f":
            raise InputError(f"the environment's actions must be a Box of floats, not {space}")
        self._env, self._observe, self._angles = env, observe, list(angles)
        self._seed, self._options = seed, options
        self._repeats, self._last_time = 1, math.inf
        self._trial_seed: int | None = None
        self.start = tuple(self._reset().tolist())
        settings = env.spec.kwargs if env.spec else {}
        self.identity = f"{env} {settings} {seed} {options}"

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
        dt = getattr(env.unwrapped, "dt", getattr(env.unwrapped, "tau", problem.dt))
        self._repeats, self._last_time = substeps(problem, dt), problem.horizon - 1.5 * problem.dt
        needed, allowed = problem.steps * self._repeats, env.spec and env.spec.max_episode_steps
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
        for left in reversed(range(self._repeats)):
            observation, _, terminated, truncated, _ = self._env.step(action)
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
        return np.array(self._observe(observation), float).ravel()
