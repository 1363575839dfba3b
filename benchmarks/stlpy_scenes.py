"""New scenes of the kinds in Kurtz and Lin's stlpy: a discrete double integrator among boxes.

    python benchmarks/stlpy_scenes.py FOLDER [--first 0] [--count 2]

Sizes, limits, horizons and costs follow the bundled `stlpy-*` examples; the layout is random.
"""

import argparse
from pathlib import Path

import numpy as np


def stlpy_scene(kind: str, seed: int, cost: bool = True) -> str:
    """A problem file: the least cost at a set margin, or with no `cost` the largest robustness."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    scene = {"width": 10, "top_speed": 1, "margin": 0.3, "weight": 1} | KINDS[kind](rng)
    (x, y), top, weight = scene["start"], scene["top_speed"], scene["weight"]
    limits = [
        "-0.5 <= ax <= 0.5",
        "-0.5 <= ay <= 0.5",
        f"0 <= x <= {scene['width']}",
        "0 <= y <= 10",
    ]
    limits += [f"-{top} <= {v} <= {top}" for v in ("vx", "vy")]
    lines = [
        f"# A new {kind} scene, seed {seed}, after Kurtz and Lin's stlpy.",
        f'task = "{scene["task"]}"',
        f"min_robustness = {scene['margin'] if cost else 0}\nhorizon = {scene['horizon']}\ndt = 1",
        f"\n[system]\nstart = {{ x = {x:.2f}, y = {y:.2f}, vx = 0, vy = 0 }}",
        f'inputs = ["ax", "ay"]\nlimits = {limits}'.replace("'", '"'),
        '\n[system.next]\nx = "x + vx"\ny = "y + vy"\nvx = "vx + ax"\nvy = "vy + ay"\n\n[define]',
        *(
            f'{name} = "{left:.2f} <= x <= {right:.2f} & {bottom:.2f} <= y <= {top:.2f}"'
            for name, (left, right, bottom, top) in scene["boxes"].items()
        ),
    ]
    if cost:
        speed = f"{weight} * (vx^2 + vy^2)"
        lines.append(f'\n[cost]\nrunning = "ax^2 + ay^2 + {speed}"\nfinal = "{speed}"')
    return "\n".join(lines) + "\n"


def _square(centre, side: float = 1.0) -> tuple[float, ...]:
    return tuple((np.repeat(centre, 2) + np.array([-1, 1, -1, 1]) * side / 2).tolist())


def _apart(rng, count: int, spacing: float, taken=(), low=0.5, high=9.5) -> list[np.ndarray]:
    """Random points at least `spacing` from one another and 2 from those `taken`, axis by axis."""
    points: list[np.ndarray] = []
    while len(points) < count:
        point = rng.uniform(low, high, 2)
        gaps = [(p, spacing) for p in points] + [(p, 2) for p in taken]
        if all(abs(point - other).max() >= gap for other, gap in gaps):
            points.append(point)
    return points


def _avoid(boxes: dict, horizon: int) -> str:
    return f"G[0,{horizon}] ({' & '.join('!' + name for name in boxes if name.startswith('obs'))})"


def multitarget(rng) -> dict:
    obstacle = rng.uniform(2, 8, 2)
    start, *targets = _apart(rng, 11, 1.1, [obstacle])
    boxes = {f"target{i // 2 + 1}_{i % 2 + 1}": _square(p) for i, p in enumerate(targets)}
    boxes["obs1"] = _square(obstacle, 2)
    visits = [f"F[0,25] (target{i}_1 | target{i}_2)" for i in range(1, 6)]
    task = " & ".join([_avoid(boxes, 25), *visits])
    return {"task": task, "horizon": 25, "start": start, "boxes": boxes}


def either_or(rng) -> dict:
    start, goal = rng.uniform(1, 3, 2), rng.uniform(7, 9, 2)
    obstacle = (start + goal) / 2 + rng.uniform(-0.5, 0.5, 2)
    one, two = _apart(rng, 2, 4, [start, goal, obstacle])
    boxes = {"goal": _square(goal), "target1": _square(one), "target2": _square(two)}
    boxes["obs1"] = _square(obstacle, 2)
    task = f"F[0,15] (G[0,5] target1 | G[0,5] target2) & {_avoid(boxes, 20)} & F[0,20] goal"
    return {"task": task, "horizon": 20, "start": start, "boxes": boxes, "weight": 0.1}


def narrow_passage(rng) -> dict:
    """Four blocks around a crossing, with gaps that are only sometimes wide enough."""
    (x, y), gaps, spans = (
        rng.uniform(4, 6, 2),
        rng.uniform(0.15, 0.5, (4, 2)),
        rng.uniform(2, 3.5, (4, 2)),
    )
    boxes = {}
    for i, signs in enumerate([(-1, -1), (1, -1), (-1, 1), (1, 1)]):
        ends = np.sort([(x, y) + signs * gaps[i], (x, y) + signs * (gaps[i] + spans[i])], axis=0)
        boxes[f"obs{i + 1}"] = tuple(ends.T.ravel().tolist())
    start = (max(0.1, boxes["obs1"][0] - 0.5), y - rng.uniform(1, 2))
    boxes["goal1"] = _square((x + rng.uniform(1, 3), min(9.9, boxes["obs4"][3] + 0.6)))
    boxes["goal2"] = _square((min(9.9, boxes["obs2"][1] + 0.6), y - rng.uniform(1, 2)))
    task = f"F[0,25] (goal1 | goal2) & {_avoid(boxes, 25)}"
    return {"task": task, "horizon": 25, "start": start, "boxes": boxes}


def door_puzzle(rng) -> dict:
    """Two keys in a room open two doors along a corridor that ends at the goal."""
    mouth, middle = rng.uniform(7.5, 9), rng.uniform(4, 6)
    low, high, screen = middle - 1, middle + 1, rng.uniform(3.2, 4)
    boxes = {
        "goal": (14.1, 14.9, low + 0.1, high - 0.1),
        "obs1": (mouth, 15.01, -0.01, low),
        "obs2": (mouth, 15.01, high, 10.01),
        "obs3": (screen, screen + 1.5, -0.01, rng.uniform(1.5, 3)),
        "obs4": (-0.01, rng.uniform(1.5, 2.8), 4, 6),
        "obs5": (screen, screen + 1.5, rng.uniform(7, 8.5), 10.01),
        "door1": (12.8, 14, low - 0.01, high + 0.01),
        "door2": (11.5, 12.7, low - 0.01, high + 0.01),
        "key1": _square(rng.uniform((1, 1.3), (2.3, 2.8))),
        "key2": _square(rng.uniform((1, 7.2), (2.3, 8.7))),
    }
    task = f"{_avoid(boxes, 25)} & (!door1 U[0,25] key1) & (!door2 U[0,25] key2) & F[0,25] goal"
    start = (rng.uniform(6, 7), rng.choice([1, 9]) + rng.uniform(-0.5, 0.5))
    return {
        "task": task,
        "horizon": 25,
        "start": start,
        "boxes": boxes,
        "width": 15,
        "top_speed": 2,
    }


def stepping_stones(rng) -> dict:
    """Stones under a walk that keeps the limits, and others that may or may not help."""
    position, velocity, wish = rng.uniform(1, 3, 2), np.zeros(2), rng.uniform(0.2, 0.7, 2)
    start, centres = position, [position]
    for _ in range(13):
        position = position + velocity
        velocity = np.clip(wish + rng.uniform(-0.4, 0.4, 2), velocity - 0.5, velocity + 0.5)
        velocity = velocity.clip(-1, np.minimum(1, (9.5 - position) / 3))
        if abs(position - centres[-1]).max() > 0.45:
            centres.append(position + np.clip(velocity / 2, -0.4, 0.4))
    centres = [*rng.uniform(0.5, 9.5, (15 - len(centres), 2)), *centres]
    boxes = {f"stone{i + 1}": _square(centre) for i, centre in enumerate(centres)}
    task = f"G[0,15] ({' | '.join(boxes)}) & F[0,15] stone15"
    return {"task": task, "horizon": 15, "start": start, "boxes": boxes, "margin": 0.03}


KINDS = {
    "door-puzzle": door_puzzle,
    "multitarget": multitarget,
    "narrow-passage": narrow_passage,
    "either-or": either_or,
    "stepping-stones": stepping_stones,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2, help="scenes of each kind")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        for seed in range(args.first, args.first + args.count):
            (args.folder / f"{kind}-{seed}.toml").write_text(stlpy_scene(kind, seed))
            (args.folder / f"{kind}-{seed}-margin.toml").write_text(stlpy_scene(kind, seed, False))
