"""Random vehicles for `random_problems.py`, each with a pilot that can take it to a point."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Model:
    start: dict[str, float]
    equations: list[str]
    bounds: dict[str, tuple[float, float]]  # of each input
    # Tasks speak of these coordinates. A team has several bodies, of equally many states each.
    bodies: list[tuple[str, ...]]
    # pilot(one body's states, target) -> its inputs, before saturation
    pilot: Callable[[np.ndarray, np.ndarray], list[float]]
    size: float  # the side of the scene, whose lowest corner is at `corner`
    dt: float
    corner: float = 0.0
    continuous: bool = True
    round_limit: bool = False  # a norm ball on each body's inputs instead of bounds
    can_wait: bool = True
    nearness: float = 0.03  # how close the pilot gets to a target, as a share of the size
    most_stops: int = 6
    most_steps: int = 300
    rest: float = 0.0  # the input that costs no effort
    speed: tuple[str, ...] = ()  # the components of the first body's velocity
    watched: tuple[str, ...] = ()  # states whose size a task may bound
    define: dict[str, str] = field(default_factory=dict)


def short(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def _scales(rng) -> tuple[float, float, float]:
    """A scene's size, a top speed and a time step: from a table top to an airfield."""
    size = rng.choice([0.05, 0.5, 5, 10, 10, 10, 40, 300, 2000]) * rng.uniform(0.8, 1.2)
    crossing = rng.choice([0.5, 3, 10, 10, 10, 60, 400]) * rng.uniform(0.8, 1.2)
    return short(size, 2), short(size / crossing, 2), short(crossing / rng.uniform(15, 60), 1)


def somewhere(rng, names, size: float) -> dict[str, float]:
    return {name: short(rng.uniform(0, size)) for name in names}


def towards(offset: np.ndarray, gain: float, most: float) -> np.ndarray:
    return offset * min(gain, most / (np.linalg.norm(offset) + 1e-300))


def _turn(offset: np.ndarray, heading: float) -> float:
    return math.remainder(math.atan2(offset[1], offset[0]) - heading, math.tau)


def single_integrator(rng, axes: str = "") -> Model:
    size, top, dt = _scales(rng)
    axes = axes or rng.choice(["xy", "xy", "xyz"])
    continuous = rng.random() < 0.7
    # Some are pushed by a steady current or a swirl, which the pilot only fights by feedback.
    drift = rng.choice(
        ["", "", f" + {0.15 * top:.2g}", f" + {0.15 * top:.2g} * sin(y / {size / 4:.2g})"]
    )
    rates = [f"u{a}" + (drift if a == "x" else "") for a in axes]
    return Model(
        somewhere(rng, axes, size),
        rates
        if continuous
        else [f"{a} + {dt:g} * ({r})" for a, r in zip(axes, rates, strict=True)],
        {f"u{a}": (-top, top) for a in axes},
        [tuple(axes)],
        lambda state, target: towards(target - state, 0.8 / dt, top),
        size,
        dt,
        continuous=continuous,
        round_limit=rng.random() < 0.6,
        speed=tuple(f"u{a}" for a in axes),
    )


def double_integrator(rng, axes: str = "") -> Model:
    size, top, dt = _scales(rng)
    axes = axes or rng.choice(["xy", "xy", "xyz"])
    push = short(top**2 / size * rng.uniform(3, 8), 2)
    continuous, n = rng.random() < 0.6, len(axes)
    drag = rng.choice([0, 0, short(0.2 * push / top, 2)])
    start = somewhere(rng, axes, size) | {f"v{a}": 0.0 for a in axes}
    rates = [f"v{a}" for a in axes] + [
        f"a{a}" + (f" - {drag:g} * v{a}" if drag else "") for a in axes
    ]

    def pilot(state, target):
        offset = target - state[:n]
        wish = towards(offset, 0.25 / dt, min(top, math.sqrt(push * np.linalg.norm(offset))))
        return towards(wish - state[n:], 0.9 / dt, push)

    return Model(
        start,
        rates
        if continuous
        else [f"{x} + {dt:g} * ({r})" for x, r in zip(start, rates, strict=True)],
        {f"a{a}": (-push, push) for a in axes},
        [tuple(axes)],
        pilot,
        size,
        dt,
        continuous=continuous,
        round_limit=rng.random() < 0.3,
        speed=tuple(f"v{a}" for a in axes),
        watched=tuple(f"v{a}" for a in axes),
    )


def unicycle(rng) -> Model:
    size, top, dt = _scales(rng)
    spin = short(top / size * rng.uniform(8, 20), 2)
    continuous = rng.random() < 0.75
    start = somewhere(rng, "xy", size) | {"heading": short(rng.uniform(-3, 3))}
    rates = ["v * cos(heading)", "v * sin(heading)", "w"]

    def pilot(state, target):
        offset = target - state[:2]
        distance, turn = np.linalg.norm(offset), _turn(offset, state[2])
        if distance < 0.01 * size:
            return [0, 0]
        return [min(top, 0.5 * distance / dt) * max(0, math.cos(turn)), 0.7 * turn / dt]

    return Model(
        start,
        rates if continuous else [f"{x} + {dt:g} * {r}" for x, r in zip(start, rates, strict=True)],
        {"v": (rng.choice([0, -top / 2]), top), "w": (-spin, spin)},
        [("x", "y")],
        pilot,
        size,
        dt,
        continuous=continuous,
        speed=("v",),
    )


def bicycle(rng) -> Model:
    size, top, dt = _scales(rng)
    base, push = (
        short(size * rng.uniform(0.02, 0.05), 2),
        short(top**2 / size * rng.uniform(4, 8), 2),
    )

    def pilot(state, target):
        offset = target - state[:2]
        distance = max(0, np.linalg.norm(offset) - 0.025 * size)
        wish = min(top, math.sqrt(push * distance), 0.3 * distance / dt)
        return [0.9 * (wish - state[3]) / dt, 0.8 * _turn(offset, state[2])]

    return Model(
        somewhere(rng, "xy", size) | {"heading": short(rng.uniform(-3, 3)), "v": 0.0},
        ["v * cos(heading)", "v * sin(heading)", f"v * tan(steer) / {base:g}", "throttle"],
        {"throttle": (-push, push), "steer": (-0.6, 0.6)},
        [("x", "y")],
        pilot,
        size,
        dt,
        nearness=0.04,
        most_stops=4,
        speed=("v",),
        watched=("v",),
    )


def aircraft(rng) -> Model:
    """Dubins's aircraft: it cannot fly slower than 60% of its top speed."""
    size, top, dt = _scales(rng)
    spin, axes = short(top / size * rng.uniform(7, 12), 2), rng.choice(["xy", "xyz"])
    n, climb = len(axes), short(0.5 * top)

    def pilot(state, target):
        offset = target - state[:n]
        turn = _turn(offset, state[n])
        return [top * math.cos(turn), 0.7 * turn / dt, 0.5 * offset[-1] / dt][:n]

    bounds = {"v": (short(0.6 * top), top), "w": (-spin, spin), "climb": (-climb, climb)}
    return Model(
        somewhere(rng, axes, size) | {"heading": short(rng.uniform(-3, 3))},
        [*["v * cos(heading)", "v * sin(heading)", "climb"][:n], "w"],
        dict(list(bounds.items())[:n]),
        [tuple(axes)],
        pilot,
        size,
        dt,
        can_wait=False,
        nearness=0.05,
        most_stops=4,
        speed=("v",),
    )


def team(rng) -> Model:
    """Two or three robots of one kind."""
    makers = [lambda r: single_integrator(r, "xy"), lambda r: double_integrator(r, "xy"), unicycle]
    one, robots = makers[rng.integers(3)](rng), range(1, rng.integers(2, 4) + 1)
    names = re.compile(r"\b(" + "|".join([*one.start, *one.bounds]) + r")\b")
    starts = [one.start | somewhere(rng, "xy", one.size) for _ in robots]
    return replace(
        one,
        start={f"{name}{i}": value for i in robots for name, value in starts[i - 1].items()},
        equations=[names.sub(rf"\g<1>{i}", text) for i in robots for text in one.equations],
        bounds={f"{name}{i}": bound for i in robots for name, bound in one.bounds.items()},
        bodies=[(f"x{i}", f"y{i}") for i in robots],
        most_stops=2,
        most_steps=160,
        speed=(),
        watched=(),
    )
