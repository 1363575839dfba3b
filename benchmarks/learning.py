"""What guided PI2 achieves for its rollouts. Counts and costs only, so any machine will do."""

import argparse
import json
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from discs import PAPER, RANGES, example, random_scene
from random_problems import random_problem

import stlguide
from stlguide.guided.online.settings import Settings

learn = partial(stlguide.solve, method="pi2")

BEST = json.loads(Path(__file__).with_name("best.json").read_text())
SCENARIOS = ("paper-a", "paper-b", "paper-c")
OTHERS = (
    *("crossing", "swap", "patrol", "respond", "unicycle", "pendulum", "clutter"),
    *("stlpy-reach-avoid", "stlpy-either-or", "stlpy-multitarget", "stlpy-door-puzzle"),
    *("stlpy-narrow-passage", "stlpy-stepping-stones"),
)
DEADLINES = {"paper-a": 10, "paper-b": 6}


def trained(folder, scenario, recipe="default"):
    """The guide for a scenario, from `folder` if it is there. (a) and (b) share one."""
    name = "paper-c" if scenario == "paper-c" else "paper-a"
    path = Path(folder) / f"{name}-{recipe}.safetensors"
    if not path.exists():
        stlguide.train(example(name), RANGES, out=path, recipe=recipe)
    return stlguide.load_guide(path)


@cache
def cases(name):
    """Three sets of (problem, optimum, seed) by label. From many starts the way is straight."""
    found = {"10 seeds": [(example(name), BEST[name]["cost"], seed) for seed in range(10)]}
    for label, blocked in (("20 starts", False), ("20 behind an obstacle", True)):
        found[label] = []
        for start in PAPER.starts(20, seed=7 + blocked, blocked=blocked):
            problem = example(name).replace(start=(start.real, start.imag))
            if name in DEADLINES:
                optimum = PAPER.shortest(start) ** 2 / DEADLINES[name]
            else:
                optimum = stlguide.solve(problem).cost
            found[label].append((problem, optimum, 0))
    return found


def excesses(runs, **options):
    return [excess(learn(problem, seed=seed, **options), best) for problem, best, seed in runs]


def excess(solution, optimum):
    return solution.cost / optimum - 1 if solution.solved else np.inf


def needed(solution, optimum, tolerance):
    """Rollouts until the first plan that was solved and this near, and one to verify it."""
    near = (p for p in solution.history if p.solved and p.cost <= (1 + tolerance) * optimum)
    return min((progress.rollouts + 1 for progress in near), default=np.inf)


def summary(values):
    """Solved, median excess and worst excess."""
    solved = f"{np.isfinite(values).sum()}/{len(values)}"
    return solved, percent(np.median(values)), percent(max(values))


def percent(value):
    return f"{value:+.1%}" if np.isfinite(value) else "unsolved"


def count(value):
    return f"{value:.0f}" if np.isfinite(value) else "over 1250"


def table(title, *heads):
    print(f"\n{title}\n")
    row(*heads)
    print("|" + "---|" * len(heads))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ppc(_):
    table("PPC, 1250 rollouts", "problem", "solved", "median excess", "worst")
    for name in SCENARIOS:
        for label, runs in cases(name).items():
            row(f"{name}, {label}", *summary(excesses(runs)))


def network(folder):
    table("The trained guide: solved, median excess, worst", "problem", "25 rollouts", "125")
    for name in SCENARIOS:
        guide = trained(folder, name)
        for label, runs in cases(name).items():
            found = (excesses(runs, guide=guide, rollouts=budget) for budget in (25, 125))
            row(f"{name}, {label}", *(", ".join(summary(each)) for each in found))


def efficiency(folder):
    table("Median rollouts to a solved plan within 2%", "problem", "no guide", "PPC", "network")
    for name in SCENARIOS:
        for label, runs in cases(name).items():
            cells = []
            for guide in ("none", "ppc", trained(folder, name)):
                options = {"guide": guide, "settings": Settings(samples=8)}
                found = [needed(learn(p, seed=s, **options), best, 0.02) for p, best, s in runs]
                cells.append(count(np.median(found)))
            row(f"{name}, {label}", *cells)


def scenes(folder):
    heads = (
        "median rollouts to 5%",
        "upper quartile",
        "reach 5%",
        "median excess of the first batch",
    )
    table("50 unseen scenes, 1250 rollouts", "guide", *heads)
    drawn = [random_scene(seed) for seed in range(50)]
    problems = [(scene.problem(start), scene.shortest(start) ** 2 / 10) for scene, start in drawn]
    for label, guide in (("PPC", "ppc"), ("any-scene", trained(folder, "paper-a", "any-scene"))):
        runs = [(learn(problem, guide=guide), best) for problem, best in problems]
        counts = np.sort([needed(solution, best, 0.05) for solution, best in runs])
        first = np.median([excess(solution.history[0], best) for solution, best in runs])
        reached = f"{np.isfinite(counts).sum()}/50"
        row(label, count(np.median(counts)), count(counts[37]), reached, percent(first))


def systems(_):
    budgets = ("network", 25), ("network", 125), ("ppc", 125), ("ppc", 1250)
    heads = (f"{guide}, {budget}" for guide, budget in budgets)
    table("Other systems in scenario (a), 10 starts: solved, median excess", "system", *heads)
    for label, system, ranges in (
        ("double integrator", stlguide.double_integrator(2, max_acceleration=1), {}),
        (
            "unicycle",
            stlguide.unicycle(max_speed=1, max_turn_rate=1.5),
            {"heading": (-np.pi, np.pi)},
        ),
    ):
        energy, random = " + ".join(f"{u}^2" for u in system.inputs), np.random.default_rng(0)
        problems = []
        for start in PAPER.starts(10, seed=8):
            state = dict.fromkeys(system.states, 0.0) | {"x": start.real, "y": start.imag}
            state |= {name: random.uniform(*span) for name, span in ranges.items()}
            problem = example("paper-a").replace(
                system=system, start=[*state.values()], cost=energy, dt=0.05
            )
            problems.append((problem, stlguide.solve(problem).cost))
        guides = {"ppc": "ppc", "network": stlguide.train(problem, RANGES | ranges)}
        runs = (
            [excess(learn(p, guide=guides[g], rollouts=n), best) for p, best in problems]
            for g, n in budgets
        )
        row(label, *(", ".join(summary(each)[:2]) for each in runs))


def ablation(_):
    variants = {
        "default": {},
        "no guide": {"guide": "none"},
        "one candidate": {"settings": Settings(candidates=1)},
        "no funnel search": {"settings": Settings(search_funnels=False)},
        "no adaptation": {"settings": Settings(adapt_funnels=False)},
    }
    table("1250 rollouts, 5 seeds: solved, median excess", "problem", *variants)
    totals = np.zeros(len(variants), int)
    for name in (*SCENARIOS, *OTHERS):
        problem, best = example(name), BEST[name]["cost"]
        runs = [
            [excess(learn(problem, seed=s, **v), best) for s in range(5)] for v in variants.values()
        ]
        totals += np.isfinite(runs).sum(1)
        row(name, *(", ".join(summary(each)[:2]) for each in runs))
    row("solved in all", *totals)


def adaptation(_):
    table(
        "Poor written funnels on paper-a, 10 seeds: solved, median excess",
        "funnel",
        "fixed",
        "adapted",
    )
    for label, lower in (
        ("hasty: at the goal by 4 s", "min(0.05, -2.7 + 0.69 * t)"),
        ("impossible: by 1.5 s", "min(0.05, -2.7 + 1.84 * t)"),
        ("late: a rush after 7 s", "0.05 - 0.9 * (10 - t)"),
        ("short of the goal", "-2.7 + 0.22 * t"),
    ):
        problem, cells = example("paper-a").replace(funnels={"goal": {"lower": lower}}), []
        for adapt in (False, True):
            settings = Settings(candidates=1, adapt_funnels=adapt)
            runs = [learn(problem, seed=seed, settings=settings) for seed in range(10)]
            cells.append(", ".join(summary([excess(s, BEST["paper-a"]["cost"]) for s in runs])[:2]))
        row(label, *cells)


def unseen(_):
    table("Random problems 1000 to 1039, PPC", "rollouts", "solved")
    problems = [stlguide.loads(random_problem(seed).text) for seed in range(1000, 1040)]
    solved = np.array([[learn(p, rollouts=n).solved for n in (1250, 5000)] for p in problems])
    for budget, total in zip((1250, 5000), solved.sum(0), strict=True):
        row(budget, f"{total}/{len(problems)}")


if __name__ == "__main__":
    every = ppc, network, efficiency, scenes, systems, ablation, adaptation, unseen
    tables = {function.__name__: function for function in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)} (default: all)")
    parser.add_argument("--guides", metavar="FOLDER", help="keep trained guides here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.tables or tables:
            tables[name](arguments.guides or scratch)
