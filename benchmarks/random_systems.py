"""Random systems for `random_problems.py`, each with a simple pilot that can fly it to a point."""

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


def _somewhere(rng, names, size: float) -> dict[str, float]:
    return {name: short(rng.uniform(0, size)) for name in names}


def _towards(offset: np.ndarray, gain: float, most: float) -> np.ndarray:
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
        _somewhere(rng, axes, size),
        rates
        if continuous
        else [f"{a} + {dt:g} * ({r})" for a, r in zip(axes, rates, strict=True)],
        {f"u{a}": (-top, top) for a in axes},
        [tuple(axes)],
        lambda state, target: _towards(target - state, 0.8 / dt, top),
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
    start = _somewhere(rng, axes, size) | {f"v{a}": 0.0 for a in axes}
    rates = [f"v{a}" for a in axes] + [
        f"a{a}" + (f" - {drag:g} * v{a}" if drag else "") for a in axes
    ]

    def pilot(state, target):
        offset = target - state[:n]
        wish = _towards(offset, 0.25 / dt, min(top, math.sqrt(push * np.linalg.norm(offset))))
        return _towards(wish - state[n:], 0.9 / dt, push)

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
    start = _somewhere(rng, "xy", size) | {"heading": short(rng.uniform(-3, 3))}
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
        _somewhere(rng, "xy", size) | {"heading": short(rng.uniform(-3, 3)), "v": 0.0},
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
        _somewhere(rng, axes, size) | {"heading": short(rng.uniform(-3, 3))},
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


def quadrotor(rng) -> Model:
    """In a vertical plane, with two rotors."""
    size, mass = short(rng.uniform(4, 10), 2), short(rng.uniform(0.4, 1.5), 2)
    lever = short(rng.uniform(8, 20) / mass, 2)  # arm length over inertia
    hover = short(mass * 9.81 / 2, 5)

    def pilot(state, target):
        wish = _towards(3 * (_towards(target - state[:2], 1.3, 3) - state[3:5]), 1, 5)
        thrust = mass * (9.81 + wish[1]) / math.cos(state[2])
        torque = (70 * (-math.atan2(wish[0], 9.81 + wish[1]) - state[2]) - 13 * state[5]) / lever
        return [(thrust - torque) / 2, (thrust + torque) / 2]

    lift = f"(left + right) / {mass:g}"
    accelerations = [
        f"-{lift} * sin(tilt)",
        f"{lift} * cos(tilt) - 9.81",
        f"{lever:g} * (right - left)",
    ]
    return Model(
        _somewhere(rng, "xz", size) | dict.fromkeys(["tilt", "vx", "vz", "spin"], 0.0),
        ["vx", "vz", "spin", *accelerations],
        dict.fromkeys(["left", "right"], (0, short(2 * hover))),
        [("x", "z")],
        pilot,
        size,
        0.05,
        most_stops=3,
        rest=hover,
        speed=("vx", "vz"),
        watched=("tilt",),
    )


def pendulum(rng) -> Model:
    """Too weak to lift itself: it must swing. Tasks speak of the angle, which is zero below."""
    gravity, friction = short(rng.uniform(5, 15)), short(rng.uniform(0.02, 0.2), 1)
    most = short(gravity * rng.uniform(0.25, 0.6), 2)

    def pilot(state, target):
        (angle, spin), load = state, gravity * math.sin(target[0])
        if abs(load) < 0.8 * most and abs(angle - target[0]) < 0.4:
            return [gravity * math.sin(angle) + 20 * (target[0] - angle) - 7 * spin]
        lacking = gravity * (math.cos(angle) - math.cos(target[0])) - spin**2 / 2
        return [2 * lacking * math.copysign(1, spin) + friction * spin]

    return Model(
        {"angle": short(rng.uniform(-0.3, 0.3), 1), "spin": 0.0},
        ["spin", f"-{gravity:g} * sin(angle) - {friction:g} * spin + torque"],
        {"torque": (-most, most)},
        [("angle",)],
        pilot,
        6.2,
        rng.choice([0.04, 0.05, 0.1]),
        corner=-3.1,
        most_stops=3,
        watched=("spin",),
    )


def cart_pole(rng) -> Model:
    """A cart that carries its pole upright, or hanging like a crane's load."""
    cart, bob = short(rng.uniform(0.8, 2), 2), short(rng.uniform(0.1, 0.4), 1)
    upright = rng.random() < 0.5
    length = short(rng.uniform(1.5, 2.5) if upright else rng.uniform(0.5, 1.5), 2)
    g = 9.81 if upright else -9.81
    # Gains that put all four poles of the linearised cart at -rate.
    rate = 3.0 if upright else 2.5
    on_x, on_v = rate**4 * length / g, 4 * rate**3 * length / g
    on_tilt, on_spin = g + length * (6 * rate**2 + on_x), length * (4 * rate + on_v)

    def pilot(state, target):
        x, tilt, v, spin = state
        away = np.clip(x - target[0], -2, 2)
        return [cart * (on_x * away + on_v * v + on_tilt * tilt + on_spin * spin) + bob * g * tilt]

    pulls = f"force + {bob:g} * sin(tilt) * ({length:g} * spin^2 - {g:g} * cos(tilt))"
    return Model(
        {"x": short(rng.uniform(0, 3), 2), "tilt": 0.0, "v": 0.0, "spin": 0.0},
        ["v", "spin", "push", f"({g:g} * sin(tilt) - push * cos(tilt)) / {length:g}"],
        {"force": (-short(8 * cart), short(8 * cart))},
        [("x",)],
        pilot,
        3.0,
        0.05,
        most_stops=2 if upright else 3,
        most_steps=130 if upright else 300,  # beyond this, rounding alone topples a replay
        watched=("tilt",),
        define={"push": f"({pulls}) / ({cart:g} + {bob:g} * sin(tilt)^2)"},
    )


def tanks(rng) -> Model:
    """A pump fills the upper tank, which drains into the lower one."""
    drain, area = short(rng.uniform(0.2, 0.4), 2), short(rng.uniform(2, 30), 2)
    upper, lower = (f"{drain:g} * sqrt({name})" for name in ("upper", "level"))

    def pilot(state, target):
        wish = max(0.15, target[0] + 3 * (target[0] - state[1]))
        return [drain * math.sqrt(wish) + 1.5 * (wish - state[0])]

    return Model(
        dict.fromkeys(["upper", "level"], short(rng.uniform(0.5, 2), 2)),
        [f"(pump - {upper}) / {area:g}", f"({upper} - {lower}) / {area:g}"],
        {"pump": (0.05, short(3 * drain))},
        [("level",)],
        pilot,
        1.5,
        short(0.3 * area, 1),
        corner=0.5,
        most_stops=3,
        watched=("upper",),
    )


def thermostat(rng) -> Model:
    """Two rooms that share a wall, a heater in each, and weather outside. Time is in minutes."""
    leak, wall = short(rng.uniform(0.01, 0.02), 2), short(rng.uniform(0.004, 0.012), 2)
    heat = short(leak * rng.uniform(30, 40), 2)
    rooms = [("hall", "den"), ("den", "hall")]
    return Model(
        {"hall": short(rng.uniform(15, 25)), "den": short(rng.uniform(15, 25))},
        [
            f"{leak:g} * (outside - {a}) + {wall:g} * ({b} - {a}) + {heat:g} * heat_{a}"
            for a, b in rooms
        ],
        {"heat_hall": (0, 1), "heat_den": (0, 1)},
        [("hall", "den")],
        lambda state, target: (leak * (state - 5) + 0.4 * (target - state)) / heat,
        10.0,
        rng.choice([1.0, 2.0]),
        corner=15.0,
        most_stops=3,
        define={"outside": f"5 + 2 * sin(t / {rng.integers(40, 200)})"},
    )


def team(rng) -> Model:
    """Two or three robots of one kind."""
    makers = [lambda r: single_integrator(r, "xy"), lambda r: double_integrator(r, "xy"), unicycle]
    one, robots = makers[rng.integers(3)](rng), range(1, rng.integers(2, 4) + 1)
    names = re.compile(r"\b(" + "|".join([*one.start, *one.bounds]) + r")\b")
    starts = [one.start | _somewhere(rng, "xy", one.size) for _ in robots]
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


# Each maker with its share of the problems.
SYSTEMS = {
    single_integrator: 4,
    double_integrator: 4,
    unicycle: 3,
    bicycle: 2,
    aircraft: 2,
    team: 2,
    quadrotor: 1.5,
    pendulum: 1,
    cart_pole: 1,
    tanks: 0.75,
    thermostat: 0.75,
}
