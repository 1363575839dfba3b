"""Fresh scenes of the kinds on which a search depends most on luck. Each returns a problem file.

python benchmarks/hard_scenes.py FOLDER [--first 0] [--count 2]
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np

_ROBOTS = """
[system]
start = {{ x = {x}, y = {y} }}
inputs = ["ux[{n}]", "uy[{n}]"]
limits = ["norm(ux, uy) <= 1"]
rate = {{ x = "ux", y = "uy" }}
[cost]
running = "sum(ux^2 + uy^2)"
[define]
n = {n}
apart = "all(norm(x[i] - x[j], y[i] - y[j]) >= 0.6 for i, j in pairs(n))"
"""
_ROVER = """
[cost]
running = "ux^2 + uy^2"
[system]
inputs = ["ux", "uy"]
limits = ["norm(ux, uy) <= 1"]
"""


def _head(task, horizon, dt):
    return f'task = "{task}"\nmin_robustness = 0.02\nhorizon = {horizon}\ndt = {dt}\n'


def _listed(values):
    return np.round(values, 2).tolist()


def keys(rng, rooms=4):
    """Rooms off a corridor. Each has a door, and holds the key to another."""
    order, lines = rng.permutation(rooms), []
    for room in range(rooms):
        left, gap = 3 * room, 3 * room + rng.uniform(0.4, 1.8)
        item = _listed(rng.uniform(0.8, 2.2, 2) + np.array([left, 3]))
        lines += [
            f'wall{room} = "box((x, y), ({left - 0.2}, 2), ({left + 0.2}, 6.5))'
            f" | box((x, y), ({left}, 2), ({gap:.2f}, 2.4))"
            f' | box((x, y), ({gap + 0.8:.2f}, 2), ({left + 3}, 2.4))"',
            f'door{room} = "box((x, y), ({left}, 2), ({left + 3}, 2.4))"',
            f'item{room} = "ball((x, y), {item}, 0.3)"',
        ]
    doors = (f"(!door{b} U item{a})" for a, b in pairwise(order))
    walls = " & ".join(f"!wall{room}" for room in range(rooms))
    task = f"{' & '.join(doors)} & F item{order[-1]} & G ({walls} & 0 <= x <= {3 * rooms} & y <= 6)"
    start = f"start = {{ x = {rng.uniform(1, 3 * rooms - 1):.2f}, y = 1 }}\n"
    start += 'rate = { x = "ux", y = "uy" }\n'
    return _head(task, 20 * rooms, 0.5) + _ROVER + start + "[define]\n" + "\n".join(lines)


def gap(rng, robots=4):
    """Robots cross a wall both ways, through a gap that takes one at a time."""
    x = np.resize([-1, 1], robots) * rng.uniform(2, 4, robots)
    y, middle = np.arange(robots) - robots / 2 + rng.uniform(0, 0.3, robots), rng.uniform(-1, 1)
    task = "all(F ball((x[i], y[i]), goals[i], 0.3) for i in range(n)) & G (apart & clear)"
    return (
        _head(task, 20, 0.25)
        + _ROBOTS.format(x=_listed(x), y=_listed(y), n=robots)
        + (
            f"goals = {_listed(np.c_[-x, rng.permutation(y)])}\n"
            f'clear = "all(abs(x[i]) >= 0.6 | abs(y[i] - {middle:.2f}) <= 0.2 for i in range(n))"\n'
        )
    )


def stations(rng, robots=6):
    """Some robot visits each station among shelves, and two meet at a dock."""
    width = 2.3 * robots
    shelves = np.arange(4, width - 2, 5)
    places = np.c_[rng.choice([*(shelves - 2), *(shelves + 3)], robots), rng.uniform(2, 10, robots)]
    task = (
        "all(F any(ball((x[i], y[i]), s, 0.5) for i in range(n)) for s in stations)"
        " & F G[0,2] atleast(2, box((x[i], y[i]), (7, 11), (9.5, 13)) for i in range(n))"
        " & G apart"
        " & G all(!box((x[i], y[i]), (s, 2), (s + 1, 10)) for i in range(n) for s in shelves)"
    )
    system = _ROBOTS.format(x=_listed(1 + 2.3 * np.arange(robots)), y=[0] * robots, n=robots)
    return (
        _head(task, 30, 0.5)
        + system
        + f"stations = {_listed(places)}\nshelves = {_listed(shelves)}\n"
    )


def battery(rng, laps=5):
    """A patrol of three posts, on a battery that one place charges and the task never names."""
    angles = np.arange(4) * np.pi / 2 + rng.uniform(-0.3, 0.3, 4)
    *posts, (a, b) = _listed(rng.uniform(3, 5, (4, 1)) * np.c_[np.cos(angles), np.sin(angles)])
    task = (
        f"G[0,{40 * laps - 40}] all(F[0,40] ball((x, y), p, 0.5) for p in posts) & G charge >= 0.15"
    )
    charging = f"where(0.8 - norm(x - {a}, y - {b}), 0.15 * (1 - charge), 0) - 0.01"
    return (
        _head(task, 40 * laps, 1)
        + _ROVER
        + (
            f"start = {{ x = 0, y = 0, charge = 1 }}\n"
            f'rate = {{ x = "ux", y = "uy", charge = "{charging}" }}\n'
            f"[define]\nposts = {posts}\n"
        )
    )


def errands(rng, sites=4):
    """A survey of sites, each of which is reported soon after, with regular calls at a dock."""
    angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(sites) / sites
    places = rng.uniform(4, 6, (sites, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    masts = np.array([[-1], [1]]) * rng.uniform(2, 4, (2, 2))
    task = (
        "all(F ball((x, y), s, 0.5) for s in sites) & G[0,60] F[0,30] norm(x, y) <= 1.2"
        " & G[0,70] (any(ball((x, y), s, 1) for s in sites) -> F[0,20] mast)"
    )
    return (
        _head(task, 90, 0.5)
        + _ROVER
        + 'start = { x = 0, y = 0 }\nrate = { x = "ux", y = "uy" }\n'
        + f"[define]\nsites = {_listed(places)}\nmasts = {_listed(masts)}\n"
        + 'mast = "any(ball((x, y), m, 0.6) for m in masts)"\n'
    )


def climbs(rng, goals=5):
    """Goals in the air, for a drone that pays for its acceleration, and far more for climbing."""
    task = "all(F ball((p[0], p[1], p[2]), g, 0.4) for g in goals) & F[19,20] norm(p) <= 0.5"
    return (
        _head(task, 20, 0.1)
        + f"""
        [system]
        start = {{ p = [0, 0, 0], v = [0, 0, 0] }}
        inputs = ["a[3]"]
        limits = ["abs(a) <= 6"]
        rate = {{ p = "v", v = "a - 0.02 * v * norm(v)" }}
        [cost]
        running = "a[0]^2 + a[1]^2 + 20 * a[2]^2"
        [define]
        goals = {_listed(rng.uniform([-6, -6, 0], 6, (goals, 3)))}
    """
    )


KINDS = {kind.__name__: kind for kind in (keys, gap, stations, battery, errands, climbs)}


def scene(kind, seed, *size):
    return KINDS[kind](np.random.default_rng(seed), *size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=2)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        for seed in range(args.first, args.first + args.count):
            (args.folder / f"{kind}-{seed}.toml").write_text(scene(kind, seed))
