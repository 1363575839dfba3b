"""Learn a guide for a problem's system, predicates and cost, for `solve --method pi2 --guide FILE`.

On a MuJoCo model, the guide learns how the model steps, on all cores, and serves any task and cost.
If training is interrupted, the same command goes on from where it stopped.
"""

import argparse
import sys

from stlguide.cli.progress import progress_bar
from stlguide.cli.workers import add_worker_arguments
from stlguide.runtime.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM.toml")
    parser.add_argument("--out", required=True, metavar="FILE", help="the guide file to write")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument(
        "--range",
        action="append",
        default=[],
        metavar="STATE=LOW:HIGH",
        help="where a state may start; repeat for others (default: only as in the problem)",
    )
    parser.add_argument(
        "--recipe",
        default="default",
        metavar="NAME",
        help="default; any-scene, for a guide that survives a change of scene; or paper",
    )
    add_worker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from stlguide.io.ownership import check_replaceable
    from stlguide.io.problem import load
    from stlguide.runtime.executors import open_executor

    ranges, problem = _ranges(args.range), load(args.problem)
    check_replaceable(args.out, "guide")

    from stlguide.evaluate.device import use_compile_cache
    from stlguide.guided.training.train import train

    use_compile_cache()
    try:
        with open_executor(args.workers, args.scheduler) as executor, progress_bar() as show:
            options = {"seed": args.seed, "recipe": args.recipe, "executor": executor}
            record = train(problem, ranges, out=args.out, watcher=show, **options).record
    except KeyboardInterrupt:
        print("The same command will go on from here.", file=sys.stderr)
        raise
    score = record["held_out"]
    print(f"Trained on {record['examples']} examples in {record['seconds']:.0f} s: {args.out}")
    if problem.system.simulator:
        print(
            f"On {score['steps']} held-out steps, its model of the simulator errs by "
            f"{score['error']:.1%} of a typical change, in the state that it knows least."
        )
        return 0
    print(
        f"On {score['problems']} held-out problems, the guide alone differs from PI2 by "
        f"{score['median_excess']:+.1%} at the median (lower is better), and is at most 5% worse "
        f"on {score['within_5_percent']:.0%}."
    )
    return 0


def _ranges(texts: list[str]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for text in texts:
        name, _, span = (part.strip() for part in text.partition("="))
        try:
            low, high = map(float, span.split(":"))
        except ValueError:
            raise InputError(f"--range {text}: write STATE=LOW:HIGH, such as x=0:5") from None
        if name in ranges:
            raise InputError(f"--range {text}: {name} has a range already")
        ranges[name] = low, high
    return ranges
