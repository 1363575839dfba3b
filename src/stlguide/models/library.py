"""Ready-made systems, in continuous time. Each takes further `limits`, as formulas or text."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from stlguide.expr.conditions import Truth
from stlguide.expr.tree import Expr, apply, signal
from stlguide.models.system import System
from stlguide.runtime.entries import as_items, check_type
from stlguide.runtime.errors import InputError, located
from stlguide.stl.tree import Formula
from stlguide.stl.vocabulary import as_formula, scope_of

Limits = Iterable[Truth | str] | Truth


def single_integrator(
    dimensions: int = 2, *, max_speed: float | None = None, limits: Limits = ()
) -> System:
    """States x, y, z; their velocities ux, uy, uz are the inputs."""
    axes = _axes(dimensions)
    inputs = tuple(f"u{axis}" for axis in axes)
    system = System(axes, inputs, _signals(inputs))
    return with_limits(system, _at_most(inputs, max_speed=max_speed), limits)


def double_integrator(
    dimensions: int = 2,
    *,
    max_acceleration: float | None = None,
    max_speed: float | None = None,
    limits: Limits = (),
) -> System:
    """States x, y, z, then vx, vy, vz; the accelerations ax, ay, az are the inputs."""
    axes = _axes(dimensions)
    speeds, inputs = (tuple(letter + axis for axis in axes) for letter in "va")
    system = System(axes + speeds, inputs, _signals(speeds + inputs))
    own = _at_most(inputs, max_acceleration=max_acceleration)
    own += _at_most(speeds, max_speed=max_speed)
    return with_limits(system, own, limits)


def unicycle(
    *, max_speed: float | None = None, max_turn_rate: float | None = None, limits: Limits = ()
) -> System:
    """States x, y, heading; inputs v, the speed forwards or backwards, and w, the turn rate."""
    v, w, heading = _signals(("v", "w", "heading"))
    rates = (v * apply("cos", heading), v * apply("sin", heading), w)
    own = _at_most(("v",), max_speed=max_speed) + _at_most(("w",), max_turn_rate=max_turn_rate)
    return with_limits(System(("x", "y", "heading"), ("v", "w"), rates), own, limits)


def mujoco_system(model: Any, *, keyframe: str | None = None, limits: Limits = ()) -> System:
    """The system of an MJCF or URDF file, or of an `MjModel`. Its ranges are limits.

    States qpos, qvel, act; inputs ctrl. A problem's start may leave out states, which are then as
    in the model or in its `keyframe`.
    """
    try:
        from stlguide.models.robots.robot import Robot
    except ModuleNotFoundError as error:
        raise InputError(f"{error}: run pip install 'stlguide[mujoco]'") from None
    robot = Robot(model, keyframe)
    system = System(robot.states, robot.inputs, (), limits=robot.limits, simulator=robot)
    return with_limits(system, limits)


def with_limits(system: System, *groups: Limits) -> System:
    scope = scope_of(system.readable, system.definitions)
    lists = ([group] if isinstance(group, str | Truth) else group for group in groups)
    listed = [
        one
        for group in lists
        for one in as_items("limits", group, str | Truth, "text or a Formula")
    ]
    with located("limits"):
        more = [as_formula(limit, scope) for limit in listed]
    return replace(system, limits=(*system.limits, *more))


def _axes(dimensions: int) -> tuple[str, ...]:
    check_type("dimensions", dimensions, int)
    if dimensions not in (1, 2, 3):
        raise InputError(f"dimensions must be 1, 2 or 3, not {dimensions!r}")
    return ("x", "y", "z")[:dimensions]


def _signals(names: tuple[str, ...]) -> tuple[Expr, ...]:
    return tuple(map(signal, names))


def _at_most(names: tuple[str, ...], **argument: float | None) -> list[Formula]:
    """A limit on the Euclidean length of these signals, if there is a bound."""
    ((name, bound),) = argument.items()
    if bound is None:
        return []
    check_type(name, bound, float)
    if not bound > 0:
        raise InputError(f"the limit on {', '.join(names)} must be positive, not {bound!r}")
    return [apply("norm" if len(names) > 1 else "abs", *_signals(names)) <= bound]
