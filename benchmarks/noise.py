"""Success under noise: the best open-loop plan against the returned feedback controller."""

import dataclasses

import numpy as np
from mismatches import example

import stlguide

RUNS = 10_000
CASES = {
    "paper-a": "noise = { x = 0.06, y = 0.06 }",
    "paper-b": "noise = { x = 0.05, y = 0.05 }\nstart = { x = 0.1, y = 0.1 }",
    "paper-c": "noise = { x = 0.05, y = 0.05 }",
    "unicycle": "noise = { x = 0.02, y = 0.02, heading = 0.05 }",
    "crossing": "noise = { x = 0.1, y = 0.1 }",
    "pendulum": "noise = { spin = 0.2 }\nstart = { angle = 0.1 }",
    "stlpy-either-or": "noise = { vx = 0.02, vy = 0.02 }",
}


def open_loop(solution):
    return dataclasses.replace(solution.policy, gains=np.zeros_like(solution.policy.gains))


def main():
    print(
        "| problem | uncertainty | open loop, cheapest | open loop, most robust | feedback alone "
        "| returned | reported bound | mean cost over noise-free | seconds |\n" + "|---" * 9 + "|"
    )
    for name, uncertainty in CASES.items():
        problem = stlguide.loads(f"{example(name)}\n[uncertainty]\n{uncertainty}\n")
        calm, solution = stlguide.solve(problem.replace(uncertainty=None)), stlguide.solve(problem)
        widest = stlguide.solve(problem.replace(uncertainty=None, cost=None))
        policies = open_loop(calm), open_loop(widest), calm.policy, solution.policy
        estimates = [
            stlguide.estimate_success(problem, policy, runs=RUNS, seed=12345) for policy in policies
        ]
        shares = " | ".join(f"{estimate.probability:.2%}" for estimate in estimates)
        bound = (
            f"{solution.details['probability_bound']:.2%}{' (not solved)' * (not solution.solved)}"
        )
        print(
            f"| {name} | `{uncertainty.replace(chr(10), ', ')}` | {shares} | {bound} "
            f"| {estimates[-1].mean_cost / calm.cost:.2f} | {solution.seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
