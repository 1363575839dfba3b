"""How often a policy that was called solved on a random plant passes in further runs."""

import argparse

import numpy as np
from mismatches import example

import stlguide

DT = 0.1
HEADER = (
    "| method | trials | noise | solved | runs used, median "
    "| further runs that pass, mean / worst |\n" + "|---" * 6 + "|"
)


class Windy:
    """A gain, a wind and noise that the model lacks."""

    def __init__(self, sigma):
        self.sigma = sigma

    def begin_trial(self, seed):
        self.random = np.random.default_rng(seed)

    def __call__(self, x, u, t):
        return x + DT * (0.9 * u - 0.1) + self.sigma * DT**0.5 * self.random.standard_normal(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--runs", type=int, default=200, help="further runs of each policy")
    args = parser.parse_args()

    problem = stlguide.loads(example("paper-b"), {"dt": DT})
    print(HEADER)
    for method, trials in (("auto", 20), ("pi2", 400)):
        for sigma in (0.01, 0.03, 0.1):
            plant, used, shares = Windy(sigma), [], []
            for seed in range(args.seeds):
                found = stlguide.solve(problem, seed, plant=plant, method=method, trials=trials)
                used.append(found.details["trials"])
                if found.solved:
                    runs = [
                        stlguide.simulate(problem, found.policy, plant=plant, seed=run)
                        for run in range(args.runs)
                    ]
                    shares.append(np.mean([run.solved for run in runs]))
            passing = f"{np.mean(shares):.1%} / {min(shares):.1%}" if shares else ""
            print(
                f"| {method} | {trials} | {sigma} | {len(shares)} of {args.seeds} "
                f"| {np.median(used):g} | {passing} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
