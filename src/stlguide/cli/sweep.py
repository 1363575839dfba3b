"""Solve a problem for every combination of some starts, parameter values and seeds.

Each case is saved as it ends, and the same command resumes. The exit status is 0 if every case is
solved, 1 if not, and 2 for bad input.
"""

import argparse
import math
import re
from itertools import product
from pathlib import Path
from typing import Any

from stlguide.cli.options import at_least, entry, key_and_text, split_at_commas
from stlguide.cli.progress import progress_bar
from stlguide.cli.workers import add_worker_arguments
from stlguide.runtime.errors import InputError, located

MOST_CASES = 100_000
_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("problem", type=Path, metavar="PROBLEM.toml")
    add("--out", type=Path, metavar="DIR", help="where the results go (default out/PROBLEM-sweep)")
    add(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B,...|KEY=FROM:TO:COUNT",
        help="values for an entry of the file, as in start.x=0:5:11 or define.r=0.2,0.3; "
        "may be repeated",
    )
    add("--seeds", type=at_least(1, int), default=1, metavar="N", help="use the seeds 0 to N-1")
    add("--time-limit", type=at_least(0, float), metavar="SECONDS", help="for each case")
    add("--method", choices=["auto", "pi2"], help="as for solve")
    add("--guide", metavar="none|ppc|FILE", help="as for solve")
    add("--rollouts", type=at_least(1, int), metavar="N", help="as for solve")
    add_worker_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from stlguide.io.sweep import Sweep
    from stlguide.runtime.executors import open_executor

    axes: dict[str, list[Any]] = {}
    for key, text in map(key_and_text, args.vary):
        with located(f"--vary {key}"):
            if key in axes:
                raise InputError("is given twice")
            axes[key] = _values(key, text)
    if (count := args.seeds * math.prod(map(len, axes.values()))) > MOST_CASES:
        raise InputError(f"that makes {count:,} cases; the most is {MOST_CASES:,}")
    changes = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    names = ("time_limit", "method", "guide", "rollouts")
    options = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    folder = args.out or Path("out", f"{args.problem.stem}-sweep")
    sweep = Sweep(args.problem, changes, args.seeds, options, folder)

    with open_executor(args.workers, args.scheduler) as executor, progress_bar() as show:
        for done in sweep.run(executor):
            show(done / count, f"{done} of {count} cases")
    resumed = f" ({sweep.resumed} were done before)" if sweep.resumed else ""
    print(f"Solved {sweep.solved} of {count} cases{resumed}.\nWrote {sweep.table}")
    if sweep.earlier_table:
        print(f"The earlier table lists other cases, and is kept as {sweep.earlier_table}")
    return 0 if sweep.solved == count else 1


def _values(key: str, text: str) -> list[Any]:
    if span := re.fullmatch(rf"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?", text):
        low, high, count = float(span[1]), float(span[2]), float(span[3] or 0)
        if not (2 <= count <= MOST_CASES and count.is_integer()):
            raise InputError(f"a range is FROM:TO:COUNT, with a whole COUNT of 2 to {MOST_CASES:,}")
        return [float(f"{low + (high - low) * i / (count - 1):.15g}") for i in range(int(count))]
    parts = split_at_commas(text)
    if not all(map(str.strip, parts)):
        raise InputError("a value is empty")
    return [float(part) if re.fullmatch(_NUMBER, part) else entry(key, part) for part in parts]
