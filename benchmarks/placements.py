"""Guides trained once on a simulator, on new placements of two goals and a hole.

    python benchmarks/placements.py [PUSH.toml] [--placements 20] [--seed 0] [--guides FOLDER]

PUSH.toml is a problem whose robot moves `site.puck`. The goals lie in any direction, and the hole
is in the way to one of them. Guides in FOLDER are used again, and missing ones are saved there.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import stlguide

UNTRAINED = 6  # placements that are also solved without training, which is slow


def trailer():
    """A step function: a tug, driven by velocity, drags a load on a rope that can go slack."""

    def step(x, u):
        tug = x[:, :2] + 0.1 * u
        rope = tug - x[:, 2:]
        length = np.linalg.norm(rope, axis=1, keepdims=True)
        return np.c_[tug, tug - rope * 0.15 / length.clip(0.15)]

    states, limits = ["x", "y", "load_x", "load_y"], "norm(u, v) <= 0.5"
    system = stlguide.simulated_system(step, states, ["u", "v"], 0.1, limits=limits)
    task = "F norm(load_x - 0.4, load_y - 0.2) <= 0.04"
    return stlguide.Problem(system, [0, 0, -0.05, 0], task, 8, 0.1, 0.01, "u^2 + v^2")


def placed(problem, point, start, random):
    """The problem with another task, for the `point` (two names) that is at `start`."""

    def within(centre, radius):
        return f"norm({point[0]} - {centre[0]:.3f}, {point[1]} - {centre[1]:.3f}) <= {radius}"

    while True:
        legs = random.uniform(0.2, 0.45, 2) * np.exp(2j * np.pi * random.random(2))
        stops = np.cumsum([complex(*start), *legs])
        leg = random.integers(2)
        hole = stops[leg] + legs[leg] * complex(0.5, random.uniform(-0.15, 0.15))
        if abs(stops - hole).min() >= 0.14:
            first, second, hole = ((z.real, z.imag) for z in (*stops[1:], hole))
            goals = f"F ({within(first, 0.04)} & F {within(second, 0.04)})"
            return problem.replace(task=f"{goals} & G !({within(hole, 0.08)})")


def measured(problems, **options):
    began, first, costs = time.process_time(), [], []
    for problem in problems:
        solution = stlguide.solve(problem, **options)
        plans = [step.rollouts for step in solution.history if step.solved and solution.solved]
        first.append(min(plans, default=np.inf))
        costs.append(solution.cost if solution.solved else np.inf)
    seconds = (time.process_time() - began) / len(problems)
    solved = f"{np.isfinite(costs).sum()} of {len(problems)}"
    return f"{solved} | {np.median(first):.0f} | {np.median(costs):.2f} | {seconds:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("push", nargs="?")
    parser.add_argument("--placements", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--guides", type=Path)
    given = parser.parse_args()
    systems = {"trailer": (trailer(), ("load_x", "load_y"), (-0.05, 0))}
    if given.push:
        problem, puck = stlguide.load(given.push), ("site.puck[0]", "site.puck[1]")
        start = problem.system.simulator.outputs(puck)(np.array(problem.start))
        systems = {"push": (problem, puck, start)} | systems
    print("| system | guide | budget | solved | first plan | cost | CPU s |\n" + "|---" * 7 + "|")
    for name, (problem, *where) in systems.items():
        file = given.guides and given.guides / f"{name}.safetensors"
        stored = file and file.exists()
        guide = stlguide.load_guide(file) if stored else stlguide.train(problem, out=file)
        random = np.random.default_rng(given.seed)
        problems = [placed(problem, *where, random) for _ in range(given.placements)]
        trained = f"trained in {guide.record['seconds']:.0f} s"
        rows = (trained, guide, 125, problems), ("untrained", "ppc", 1250, problems[:UNTRAINED])
        for label, each, budget, some in rows:
            figures = measured(some, guide=each, rollouts=budget)
            print(f"| {name} | {label} | {budget} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
