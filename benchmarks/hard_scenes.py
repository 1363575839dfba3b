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


def inspection(rng):
    """A quadrotor hovers at a point on each side of a tower, and flies home."""
    sides, along = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]]), rng.uniform(-3, 3, (4, 1))
    places = [9, 0] + sides * rng.uniform(5.5, 7, (4, 1)) + sides[:, ::-1] * along
    task = (
        "all(F G[0,1] ball((x, y, z), s, 0.6) for s in spots) & F[27,28] norm(x, y, z - 1) <= 0.6"
        " & G (z >= 0.4 & !box((x, y, z), (5, -4, -1), (13, 4, 11)))"
    )
    return (
        _head(task, 28, 0.1)
        + f"""
        [system]
        inputs = ["lift", "nod", "tip"]
        limits = ["4 <= lift <= 16", "abs(nod) <= 8", "abs(tip) <= 8", "norm(pitch, roll) <= 0.6"]
        start = {{ x = 0, y = 0, z = 1, u = 0, v = 0, w = 0, pitch = 0, roll = 0, q = 0, p = 0 }}
        [system.rate]
        x = "u"
        y = "v"
        z = "w"
        u = "lift * sin(pitch) * cos(roll) - 0.12 * u"
        v = "-lift * sin(roll) - 0.12 * v"
        w = "lift * cos(pitch) * cos(roll) - 9.81 - 0.12 * w"
        pitch = "q"
        roll = "p"
        q = "nod"
        p = "tip"
        [cost]
        running = "(lift - 9.81)^2 + 0.02 * (nod^2 + tip^2) + 0.1 * (p^2 + q^2)"
        [define]
        spots = {_listed(np.c_[places, rng.uniform(2, 9, 4)])}
    """
    )


def parking(rng):
    """A van, seen as three discs, stops at the kerb: between two others, or beyond them."""
    gap, (x, y) = rng.uniform(6.8, 7.8), _listed(rng.uniform([-2, 3.4], [9, 4]))
    task = "F G[0,1] (y <= 1.25 & abs(sin(h)) <= 0.1 & abs(v) <= 0.05) & G (clear & 1 <= y <= 5)"
    return (
        _head(task, 24, 0.2)
        + f"""
        [system]
        inputs = ["a", "w"]
        limits = ["abs(a) <= 1.2", "abs(w) <= 0.5", "abs(s) <= 0.6", "abs(v) <= 2"]
        start = {{ x = {x}, y = {y}, h = 0, v = 0, s = 0 }}
        rate = {{ x = "v * cos(h)", y = "v * sin(h)", h = "v * tan(s) / 2.8", v = "a", s = "w" }}
        [cost]
        running = "a^2 + w^2"
        [define]
        discs = [0, 1.4, 2.8]
        vans = {_listed([-3.8, -2.4, -1, gap + 1, gap + 2.4, gap + 3.8])}
        clear = "all(norm(x + d*cos(h) - c, y + d*sin(h) - 1) >= 2 for d in discs for c in vans)"
    """
    )


def rovers(rng, sites=5):
    """Two robots share a survey, and neither stays away from the dock for long."""
    angles = rng.uniform(0, 2 * np.pi) + np.arange(sites) * 2 * np.pi / sites
    places = rng.uniform(3, 5.5, (sites, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    task = (
        "all(F any(ball((x[i], y[i]), s, 0.5) for i in range(n)) for s in sites)"
        " & all(G[0,15] F[0,25] norm(x[i], y[i]) <= 1.5 for i in range(n)) & G apart"
    )
    system = _ROBOTS.format(x=[-0.5, 0.5], y=[0, 0], n=2)
    return _head(task, 40, 0.5) + system + f"sites = {_listed(places)}\n"


def corridor(rng, robots=4):
    """Sliding robots cross a passage one at a time, with as wide a margin as they can."""
    x, y = -rng.uniform(3, 7, robots), 1.5 * (np.arange(robots) - robots / 2 + rng.random(robots))
    return f"""
        task = "all(F x[i] >= 1 for i in range(n)) & G (clear & alone)"
        horizon = 4
        dt = 0.04
        [system]
        inputs = ["ax[{robots}]", "ay[{robots}]"]
        limits = ["abs(ax) <= 4", "abs(ay) <= 4"]
        start = {{ x = {_listed(x)}, y = {_listed(y)}, u = {[0] * robots}, v = {[0] * robots} }}
        rate = {{ x = "u", y = "v", u = "ax", v = "ay" }}
        [define]
        n = {robots}
        clear = "all(abs(x[i]) >= 0.6 | abs(y[i]) <= 1.5 for i in range(n))"
        alone = "all(abs(x[i]) >= 0.6 | abs(x[j]) >= 0.6 for i, j in pairs(n))"
    """


def strip(rng):
    """A thin strip lies across the way, and may be crossed only at a crawl."""
    left, (low, high) = rng.uniform(1, 4), rng.uniform(0.5, 3, 2)
    corners = _listed([[left, -low], [left + rng.uniform(0.01, 0.08), high]])
    inside = f"box((x, y), {corners[0]}, {corners[1]})"
    task = f"F ball((x, y), (5, 0), 0.4) & G ({inside} -> norm(ux, uy) <= 0.15)"
    system = 'start = { x = 0, y = 0 }\nrate = { x = "ux", y = "uy" }\n'
    return _head(task, 10, 0.25) + _ROVER + system


_ALONE = keys, battery, errands, climbs, inspection, parking, strip
KINDS = {kind.__name__: kind for kind in (*_ALONE, gap, stations, rovers, corridor)}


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
