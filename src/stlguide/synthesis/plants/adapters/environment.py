"""Looking inside a Gymnasium environment: its wrappers, its clock, and what pickling loses."""

import copy
import sys
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np


def layers(env: Any) -> Iterator[Any]:
    """The environment proper, then each wrapper around it."""
    from gymnasium import Wrapper

    if isinstance(env, Wrapper):
        yield from layers(env.env)
    yield env


def clock(env: Any) -> tuple[Any, float] | None:
    """The innermost layer that states how long its step takes, and that time."""
    for layer in layers(env):
        for dt in (getattr(layer, name, None) for name in ("dt", "tau")):
            if isinstance(dt, Real) and float(dt) > 0:
                return layer, float(dt)
    return None


def counted_step(env: Any, action: np.ndarray, layer: Any) -> tuple[tuple[Any, ...], int]:
    """What `env.step(action)` returns, and how many steps of `layer` it took.

    Any wrapper may repeat an action, and none has to say so.
    """
    own, step, count = "step" in vars(layer), layer.step, 0

    def counting(*args: Any, **kwargs: Any) -> Any:
        nonlocal count
        count += 1
        return step(*args, **kwargs)

    layer.step = counting
    try:
        return env.step(action), count
    finally:
        layer.step = step
        if not own:
            del layer.step


def step_limit(env: Any, layer: Any) -> int | None:
    """The most steps of `layer` in an episode, unless a wrapper makes that depend on itself."""
    from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

    stack = list(layers(env))
    for wrapper in stack[stack.index(layer) + 1 :]:
        if isinstance(wrapper, TimeLimit):
            return wrapper._max_episode_steps
        if not isinstance(wrapper, OrderEnforcing | PassiveEnvChecker):
            break
    return None


def simulations(env: Any) -> list[Any]:
    """Each `MjData` that the environment steps."""
    return [value for value in vars(env.unwrapped).values() if _is_mujoco(value, "MjData")]


def attributes_lost(env: Any) -> list[dict[str, Any]]:
    """For each layer, what to set again after unpickling: `EzPickle` only calls the constructor."""
    from gymnasium.utils import EzPickle

    return [
        {name: value for name, value in vars(layer).items() if _portable(value)}
        if isinstance(layer, EzPickle)
        else {}
        for layer in layers(env)
    ]


def restore_attributes(env: Any, lost: list[dict[str, Any]]) -> None:
    for layer, attributes in zip(layers(env), lost, strict=True):
        built: Any = getattr(layer, "model", None)
        vars(layer).update(attributes)
        if _is_mujoco(built, "MjModel") and built.nbuffer != layer.model.nbuffer:
            layer.data = sys.modules["mujoco"].MjData(layer.model)  # the model was replaced


def _portable(value: Any) -> bool:
    """Not so a simulator's live state, or a view of it: the constructor's own must stay linked."""
    borrowed = isinstance(value, np.ndarray) and not isinstance(value.base, np.ndarray | None)
    if borrowed or _is_mujoco(value, "MjData"):
        return False
    try:
        copy.deepcopy(value)
    except Exception:  # a window, or a Box2D world; each library refuses in its own way
        return False
    return True


def _is_mujoco(value: Any, kind: str) -> bool:
    return "mujoco" in sys.modules and isinstance(value, getattr(sys.modules["mujoco"], kind))
