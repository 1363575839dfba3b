"""Random systems with physical parameters for `random_problems.py`, each with its pilot."""

import math

import numpy as np
from random_systems import Model, short, somewhere, towards


def quadrotor(rng) -> Model:
    """In a vertical plane, with two rotors."""
    size, mass = short(rng.uniform(4, 10), 2), short(rng.uniform(0.4, 1.5), 2)
    lever = short(rng.uniform(8, 20) / mass, 2)  # arm length over inertia
    hover = short(mass * 9.81 / 2, 5)

    def pilot(state, target):
        wish = towards(3 * (towards(target - state[:2], 1.3, 3) - state[3:5]), 1, 5)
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
        somewhere(rng, "xz", size) | dict.fromkeys(["tilt", "vx", "vz", "spin"], 0.0),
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
