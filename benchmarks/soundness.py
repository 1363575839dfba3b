"""Is "solved" true of the real system? Stiff, oscillating and badly scaled draws with thin walls.

    python benchmarks/soundness.py [--count 1000] [--first 0] [--time-limit S] [--referee FILE]

Each solved plan is integrated again by SciPy, from equations and regions that are written here a
second time, in plain Python.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from scipy.integrate import solve_ivp
from solving import judged, row, table

KINDS = ("lag", "cubic lag", "spring", "duffing", "forced")
WALLS = ("obstacle", "limit", "trigger", "ellipse")
SLACK = 1e-6  # of the scene, for SciPy's own error


@dataclass(frozen=True)
class Draw:
    """A point goes from (0, 0) to (4, 0), past a wall. `units` turn the states into those terms."""

    kind: str
    text: str
    dt: float
    margin: float
    units: np.ndarray
    origin: np.ndarray
    input_unit: float
    rates: Callable  # of the time in steps, and of states and inputs in the scene's units
    wall: tuple[str, float, float, float]  # its kind, place, half thickness and half height
    band: float  # |y| stays below this


def draw(seed):
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(f"{10 ** rng.uniform(math.log10(low), math.log10(high)):.3g}")

    kind, wall = KINDS[seed % len(KINDS)], WALLS[seed // len(KINDS) % len(WALLS)]
    steps, dt, scaled = int(rng.integers(10, 31)), between(1e-3, 10), rng.random() < 0.6
    length, inner, force = (between(1e-6, 1e6) if scaled else 1.0 for _ in range(3))
    offset = 100 * length * (rng.random() < 0.2)
    speed = 12 / steps  # for a step, at a full input

    # Along each axis there is a position p and one more state q. Time is in steps.
    fast, turn, damping = between(1, 1e5), between(0.5, 25), between(1e-3, 0.3)
    spring = f"{turn}^2 * ({speed} * U * {steps / 3} - P) - {2 * damping * turn} * Q"
    axis = {
        "lag": (f"{speed} * Q", f"{fast} * (U - Q)"),
        "cubic lag": (f"{speed} * Q", f"{fast} * (2 * U - Q - Q^3)"),
        "spring": ("Q", spring),
        "duffing": ("Q", f"{spring} - {0.02 * turn**2} * P^3"),
        "forced": (f"{speed} * (Q + 0.5 * sin({turn} * T))", f"{fast} * (U - Q)"),
    }[kind]

    def along(t, p, q, u):
        pull = turn**2 * (speed * u * steps / 3 - p) - 2 * damping * turn * q
        if kind in ("spring", "duffing"):
            return q, pull - 0.02 * turn**2 * p**3 * (kind == "duffing")
        if kind == "cubic lag":
            return speed * q, fast * (2 * u - q - q**3)
        return speed * (q + 0.5 * math.sin(turn * t) * (kind == "forced")), fast * (u - q)

    def rates(t, x, u):
        return [*along(t, x[0], x[1], u[0]), *along(t, x[2], x[3], u[1])]

    equations = []
    for p, q, u in (("x", "a", "u"), ("y", "b", "w")):
        for name, unit, rate in ((p, length, axis[0]), (q, inner, axis[1])):
            terms = {
                "P": f"{p}s",
                "Q": f"({q} / {inner})",
                "U": f"({u} / {force})",
                "T": f"t / {dt}",
            }
            equations.append(f'{name} = "{unit / dt} * ({rate.translate(str.maketrans(terms))})"')

    place, half, height = round(rng.uniform(1, 3), 3), between(1e-5, 0.1), between(0.2, 1.2)
    margin, band = float(rng.choice([0, 0, 0.02])), round(height + rng.uniform(0.3, 2), 3)
    region = f"box((xs, ys), ({place - half}, {-height}), ({place + half}, {height}))"
    if wall == "ellipse":
        half = max(half, 0.01)
        region = f"((xs - {place}) / {half})^2 + (ys / {height})^2 <= 1"
    avoided = {"limit": "", "trigger": f" & G (wall -> F[0,{dt}] ys >= 9)"}.get(wall, " & G !wall")
    limits = [f"abs(u) <= {2 * force}", f"abs(w) <= {2 * force}", f"abs(ys) <= {band}"]
    text = f"""\
task = "F norm(xs - 4, ys) <= 0.3{avoided}"
min_robustness = {margin}
horizon = {steps * dt:.12g}
dt = {dt}
[system]
start = {{ x = {offset}, a = 0, y = {offset}, b = 0 }}
inputs = ["u", "w"]
limits = {limits + ["!wall"] * (wall == "limit")}
rate = {{ {", ".join(equations)} }}
[define]
xs = "(x - {offset}) / {length}"
ys = "(y - {offset}) / {length}"
wall = "{region}"
[cost]
running = "(u / {force})^2 + (w / {force})^2"
"""
    units, origin = np.array([length, inner] * 2), np.array([offset, 0] * 2)
    return Draw(
        kind, text, dt, margin, units, origin, force, rates, (wall, place, half, height), band
    )


def contradiction(made, states, inputs):
    """What SciPy finds wrong with a run, or None."""
    states, inputs = (states - made.origin) / made.units, inputs / made.input_unit
    kind, place, half, height = made.wall
    size = np.maximum(np.ptp(states, axis=0), 1e-6 * np.ptp(states, axis=0).max())
    if abs(inputs).max() > 2 * (1 + 1e-9):
        return "an input is beyond its limit"
    if np.hypot(states[:, 0] - 4, states[:, 2]).min() > 0.3 - made.margin + 1e-8:
        return "the goal is missed"
    for k, u in enumerate(inputs):
        step = solve_ivp(
            partial(made.rates, u=u.tolist()),
            (k, k + 1),
            states[k],
            "LSODA",
            events=lambda _, x: x[0] - place,  # however thin the wall is
            rtol=1e-11,
            atol=1e-12 * size,
        )
        if not step.success or (abs(step.y[:, -1] - states[k + 1]) > 1e-6 * size).any():
            return f"step {k} does not follow from the one before"
        x, _, y, _ = np.c_[step.y, step.y_events[0].reshape(-1, 4).T]
        across, up = abs(x - place) + SLACK, abs(y) + SLACK
        if kind == "ellipse":  # less the rounding that an inequality of its size is allowed
            inside = (across / half) ** 2 + (up / height) ** 2 < 1 - 1e-9 * (5 / half) ** 2
        else:
            inside = (across < half) & (up < height)
        if inside.any() or abs(y).max() > made.band + SLACK:
            return f"step {k} {'enters the wall' if inside.any() else 'leaves the band'}"
    return None


def tried(seed, referee=None, time_limit=None):
    made = draw(seed)
    run, seconds = judged(made.text, 0, referee, time_limit)
    return (
        made.kind,
        run.solved,
        run.solved and contradiction(made, run.states, run.inputs),
        seconds,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--time-limit", type=float, help="for each draw")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--referee", type=lambda path: Path(path).resolve())
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.count)
    results = []
    with ProcessPoolExecutor(args.workers) as pool:
        for seed, result in zip(
            seeds,
            pool.map(partial(tried, referee=args.referee, time_limit=args.time_limit), seeds),
            strict=True,
        ):
            results.append(result)
            if result[2] or not result[1]:
                print(f"draw {seed}: {result[2] or 'not solved'}", flush=True)
    table("system", "draws", "solved", "contradicted", "median, s", "most, s")
    for kind in (*Counter(kind for kind, *_ in results), "all"):
        _, solved, wrong, seconds = zip(*(r for r in results if kind in (r[0], "all")), strict=True)
        figures = len(solved), sum(solved), sum(map(bool, wrong))
        row(kind, *figures, f"{median(seconds):.2f}", f"{max(seconds):.1f}")
