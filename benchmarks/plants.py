"""Trials that learning on a plant needs, on the reference pairs and on random mismatches."""

import argparse
import importlib.util
import tempfile
from pathlib import Path

import numpy as np
from mismatches import KINDS, example, mismatched

import stlguide
from stlguide.planning.planner import Planner

BEST_KNOWN = {"paper-b": 2.13321, "unicycle": 8.62932}  # by IPOPT on the plant's own equations
MODELS = ("paper-b", "unicycle", "crossing", "respond", "pendulum", "stlpy-either-or")
HEADER = (
    "| model | plant | runs | met within 5 | within 2% by 20 | trials to meet, median / most "
    "| trials to 2%, median / most | cost over best, median / worst | seconds, median |\n"
    + "|---" * 9
    + "|"
)


def learn(name, plant_text, best, seed, referee, reference=False):
    """Trials until the task is met, trials until within 2%, cost over the best, and seconds."""
    plant = stlguide.ModelPlant(stlguide.loads(plant_text))
    solution = stlguide.solve(stlguide.loads(example(name)), plant=plant, seed=seed)
    if referee and solution.solved:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "plant.toml"
            path.write_text(plant_text)
            verdict = referee.Problem(path).judge(solution.inputs)
        assert verdict["solved"] and np.isclose(verdict["cost"], solution.cost), verdict
    if solution.solved:  # knowing the equations may improve on the route that was found, too
        known = Planner(stlguide.loads(plant_text)).refine(solution.states, solution.inputs)
        best = min(best, known.cost) if known.solved and not reference else best
    solved = [step for step in solution.history if step.solved]
    met = min((step.rollouts for step in solved), default=np.inf)
    near = min((step.rollouts for step in solved if step.cost <= 1.02 * best), default=np.inf)
    return met, near, solution.cost / best if solution.solved else np.inf, solution.seconds


def optimum(plant_text):
    """The best of three solves that know the plant's equations; None if none is solved."""
    solutions = (stlguide.solve(stlguide.loads(plant_text), seed=seed) for seed in range(3))
    return min((solution.cost for solution in solutions if solution.solved), default=None)


def show(name, plant, results):
    met, near, ratio, seconds = np.array(results).T
    print(
        f"| {name} | {plant} | {len(met)} | {sum(met <= 5)} | {sum(near <= 20)} "
        f"| {np.median(met):g} / {met.max():g} | {np.median(near):g} / {near.max():g} "
        f"| {np.median(ratio):.4f} / {ratio.max():.4f} | {np.median(seconds):.1f} |",
        flush=True,
    )


def imported(path):
    spec = importlib.util.spec_from_file_location("referee", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="for each reference pair")
    parser.add_argument("--plants", type=int, default=2, help="of each kind for each model")
    parser.add_argument("--first", type=int, default=2000, help="the seed of the first of those")
    parser.add_argument("--referee", type=imported, help="an independent judge's source file")
    args = parser.parse_args()

    print(HEADER)
    for name, best in BEST_KNOWN.items():
        text = example(f"{name}-real")
        results = [learn(name, text, best, s, args.referee, True) for s in range(args.seeds)]
        show(name, f"{name}-real", results)
    for name in MODELS if args.plants else ():
        results = []
        for kind in KINDS:
            for seed in range(args.first, args.first + args.plants):
                text = mismatched(name, kind, seed)
                if best := optimum(text):
                    results.append(learn(name, text, best, seed, args.referee))
        show(name, "random", results)


if __name__ == "__main__":
    main()
