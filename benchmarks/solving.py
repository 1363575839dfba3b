"""The default method: its quality on bundled and random problems, and how its time grows.

    python benchmarks/solving.py [reference] [random] [growth]

Prints Markdown tables; docs/benchmarks/solving.md explains them.
"""

import argparse
import json
import operator
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial, reduce
from pathlib import Path
from statistics import median

import numpy as np
from random_problems import random_problem

import stlguide
from stlguide.io.results import save

EXAMPLES = Path(stlguide.__file__).parent / "examples"
BEST = json.loads((Path(__file__).parent / "best.json").read_text())


def table(*header):
    print()
    row(*header)
    row(*["---"] * len(header))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def excess(name, run):
    """By how many percent a run is worse than the best known; infinite if it is not solved."""
    best = BEST[name]
    ratio = run.cost / best["cost"] if "cost" in best else 2 - run.robustness / best["robustness"]
    return 100 * (ratio - 1) if run.solved else np.inf


def judged(text, seed, referee, time_limit=None):
    """A run and its seconds. An independent judge, if there is one, must not contradict it."""
    solution, seconds = timed(stlguide.solve, stlguide.loads(text), seed, time_limit=time_limit)
    if referee and solution.solved:
        with tempfile.TemporaryDirectory() as folder:
            save(solution, folder)
            Path(folder, "problem.toml").write_text(text)
            line = [sys.executable, referee, "problem.toml", "trajectory.csv"]
            subprocess.run(line, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return solution.run, seconds


def reference(args, pool):
    table("problem", "best known", "solved", "median excess", "worst excess")
    every = []
    for name, best in BEST.items():
        solve = partial(judged, (EXAMPLES / f"{name}.toml").read_text(), referee=args.referee)
        gaps = [excess(name, run) for run, _ in pool.map(solve, range(args.seeds))]
        every += gaps
        solved = f"{np.isfinite(gaps).sum()}/{len(gaps)}"
        row(
            name,
            best.get("cost") or best["robustness"],
            solved,
            f"{median(gaps):+.2f}%",
            f"{max(gaps):+.2f}%",
        )
    print(f"\n{sum(gap <= 1 for gap in every)} of {len(every)} runs are within 1%.")


def random(args, pool):
    made = [random_problem(seed) for seed in range(args.first, args.first + args.count)]
    results = list(pool.map(partial(judged, seed=0, referee=args.referee), [m.text for m in made]))
    tried, solved = Counter(m.system for m in made), Counter()
    for problem, (run, _) in zip(made, results, strict=True):
        solved[problem.system] += run.solved
        if not run.solved:
            print(problem.text.splitlines()[0], run.faults[0])
    table("system", "solved")
    for system, count in tried.most_common():
        row(system.replace("_", " "), f"{solved[system]}/{count}")
    row("all", f"{solved.total()}/{len(made)}")
    seconds = [seconds for _, seconds in results]
    print(f"\nSeconds: median {median(seconds):.2f}, most {max(seconds):.1f}.")


def field(obstacles, seed):
    """A crossing of a field of discs that cover a fifth of it."""
    rng, radius = np.random.default_rng(seed), (20 / np.pi / obstacles) ** 0.5
    discs = [stlguide.ball("xy", centre, radius) for centre in rng.uniform(0, 10, (obstacles, 2))]
    clear = reduce(operator.and_, (~disc for disc in discs))
    task = stlguide.ball("xy", (12, 12), 0.3).eventually() & clear.always()
    system = stlguide.double_integrator(2, max_acceleration=1)
    energy = " + ".join(f"{name}^2" for name in system.inputs)
    return stlguide.Problem(system, (-2, -2, 0, 0), task, 30, 0.1, 0.02, energy)


def ring(robots):
    """Robots on a circle, each of which crosses to the opposite point."""
    radius, places = max(0.25 * robots, 3), range(robots)
    angles = [2 * np.pi * (i + 0.1 * np.sin(i)) / robots for i in places]
    homes = [(round(radius * np.cos(a), 4), round(radius * np.sin(a), 4)) for a in angles]
    goals = (f"F norm(x{i} + {x}, y{i} + {y}) <= 0.2" for i, (x, y) in enumerate(homes))
    apart = (f"norm(x{i} - x{j}, y{i} - y{j}) >= 0.5" for i in places for j in range(i))
    return stlguide.loads(f"""
        task = "{" & ".join(goals)} & G ({" & ".join(apart)})"
        min_robustness = 0.02
        horizon = {4 * radius}
        dt = {radius / 25}
        [system]
        start = {{ {", ".join(f"x{i} = {x}, y{i} = {y}" for i, (x, y) in enumerate(homes))} }}
        inputs = {[f"u{axis}{i}" for i in places for axis in "xy"]}
        limits = {[f"norm(ux{i}, uy{i}) <= 1" for i in places]}
        rate = {{ {", ".join(f"x{i} = 'ux{i}', y{i} = 'uy{i}'" for i in places)} }}
        [cost]
        running = "{" + ".join(f"ux{i}^2 + uy{i}^2" for i in places)}"
    """)


def growth(args, pool):
    def seconds(problems):
        runs = [timed(stlguide.solve, problem, seed) for seed, problem in enumerate(problems)]
        assert all(solution.solved for solution, _ in runs)
        return median(seconds for _, seconds in runs)

    table("problem", "usual, s", "ten times, s", "ratio")
    pairs = {}
    for name in ("paper-a", "unicycle", "clutter", "swap"):
        problem = stlguide.load(EXAMPLES / f"{name}.toml")
        pairs[f"{name}, steps"] = [problem] * 3, [problem.replace(dt=problem.dt / 10)] * 3
    pairs["12 discs, obstacles"] = (
        [field(count, seed) for seed in range(3)] for count in (12, 120)
    )
    pairs["100 discs, obstacles"] = [field(100, 0)], [field(1000, 0)]
    pairs["5 robots that swap, robots"] = [ring(5)], [ring(50)]
    for name, pair in pairs.items():
        usual, large = map(seconds, pair)
        row(name, f"{usual:.3f}", f"{large:.3f}", f"{large / usual:.1f}")


PARTS = {part.__name__: part for part in (reference, random, growth)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="|".join(PARTS))
    parser.add_argument(
        "--referee", type=lambda path: Path(path).resolve(), help="an independent judge"
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--first", type=int, default=5000, help="the seed of the first random problem"
    )
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--workers", type=int, default=2, help="for the parts that measure quality")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.workers) as workers:
        for part in arguments.parts:
            PARTS[part](arguments, workers)
