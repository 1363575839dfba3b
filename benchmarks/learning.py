"""What guided PI2 achieves for its rollouts. Counts and costs only, so any machine will do."""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from discs import PAPER, RANGES, example, random_scene
from random_problems import random_problem

import stlguide
from stlguide import Settings

learn = partial(stlguide.solve, method="pi2")

BEST = json.loads(Path(__file__).with_name("best.json").read_text())
VARIANTS = {
    "default": {},
    "no preview": {"settings": Settings(preview=False)},
    "no guide": {"guide": "none"},
}
HEADS = "solved", "within 5%", "median excess", "median rollouts to 5%"


def trained(folder, name, problem, ranges=RANGES, recipe="default"):
    """The guide called `name`, from `folder` if it is there."""
    path = Path(folder) / f"{name}-{recipe}.safetensors"
    if not path.exists():
        stlguide.train(problem, ranges, out=path, recipe=recipe)
    return stlguide.load_guide(path)


def excess(result, best):
    """Of a solution or a step of its history: cost above the best, or robustness below it."""
    if not result.solved:
        return np.inf
    if "cost" in best:
        return result.cost / best["cost"] - 1
    return 1 - result.robustness / best["robustness"]


def searched(problem):
    """What the default method reaches, as an entry of best.json."""
    solution = stlguide.solve(problem)
    return {"cost": solution.cost} if problem.cost else {"robustness": solution.robustness}


def compare(title, cases, seeds):
    """A row for each variant, and for each seed of the default; then the default's misses."""
    table(title, "variant", *HEADS)
    misses = []
    for label, seed in [*(("default", seed) for seed in seeds), ("no preview", 0), ("no guide", 0)]:
        found, needed = [], []
        for name, (problem, best) in cases.items():
            solution = learn(problem, seed=seed, **VARIANTS[label])
            found.append(excess(solution, best))
            near = (step.rollouts for step in solution.history if excess(step, best) <= 0.05)
            needed.append(min(near, default=np.inf))
            if label == "default" and found[-1] > 0.05:
                misses.append(f"{name} {percent(found[-1])}")
        counts = np.isfinite(found).sum(), np.less_equal(found, 0.05).sum()
        row(f"{label}, seed {seed}", *counts, percent(np.median(found)), f"{np.median(needed):.0f}")
    print("\nMissed by default:", ", ".join(misses))


def percent(value):
    return f"{value:+.1%}" if np.isfinite(value) else "unsolved"


def table(title, *heads):
    print(f"\n{title}\n")
    row(*heads)
    print("|" + "---|" * len(heads))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def reference(_):
    cases = {name: (example(name), best) for name, best in BEST.items()}
    compare(f"The {len(cases)} reference problems", cases, range(3))


def unseen(_):
    problems = {seed: stlguide.loads(random_problem(seed).text) for seed in range(5000, 5020)}
    cases = {seed: (problem, searched(problem)) for seed, problem in problems.items()}
    compare("Random problems 5000 to 5019, against the default method", cases, [0])


def guides(folder):
    variants = {
        "network, 25": {"rollouts": 25},
        "network, 125": {"rollouts": 125},
        "network, 125, no preview": {"rollouts": 125, **VARIANTS["no preview"]},
        "PPC, 125": {"rollouts": 125, "guide": "ppc"},
    }
    table("Scenario (a), 10 cases: solved, median excess, worst", "system", *variants)
    for label, cases, guide in _families(folder):
        cells = []
        for options in variants.values():
            found = [excess(learn(p, **{"guide": guide, **options}), best) for p, best in cases]
            figures = np.isfinite(found).sum(), percent(np.median(found)), percent(max(found))
            cells.append(", ".join(map(str, figures)))
        row(label, *cells)


def _families(folder):
    """Each a label, ten problems with their optima, and one guide for them."""
    paper = example("paper-a")
    for label, scenes, recipe in (
        ("point", [(PAPER, start) for start in PAPER.starts(10, seed=8, blocked=True)], "default"),
        ("point in unseen scenes", [random_scene(seed) for seed in range(10)], "any-scene"),
    ):
        cases = [
            (scene.problem(at), {"cost": scene.shortest(at) ** 2 / 10}) for scene, at in scenes
        ]
        yield label, cases, trained(folder, "paper-a", paper, recipe=recipe)
    for label, system, ranges in (
        ("double integrator", stlguide.double_integrator(2, max_acceleration=1), {}),
        (
            "unicycle",
            stlguide.unicycle(max_speed=1, max_turn_rate=1.5),
            {"heading": (-np.pi, np.pi)},
        ),
    ):
        energy, random = " + ".join(f"{u}^2" for u in system.inputs), np.random.default_rng(0)
        cases = []
        for start in PAPER.starts(10, seed=8):
            state = dict.fromkeys(system.states, 0.0) | {"x": start.real, "y": start.imag}
            state |= {name: random.uniform(*span) for name, span in ranges.items()}
            problem = paper.replace(system=system, start=[*state.values()], cost=energy, dt=0.05)
            cases.append((problem, searched(problem)))
        yield label, cases, trained(folder, label, problem, RANGES | ranges)


if __name__ == "__main__":
    tables = {function.__name__: function for function in (reference, unseen, guides)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)} (default: all)")
    parser.add_argument("--guides", metavar="FOLDER", help="keep trained guides here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.tables or tables:
            tables[name](arguments.guides or scratch)
