"""Any folder of problem files, each solved as a command on several seeds.

    python benchmarks/hard.py FOLDER [--seeds 10] [--referee FILE] [--long SECONDS]

Runs are held against the folder's best.json, which may also give `published_seconds`, or else
against the best of all runs and of one that keeps improving for `--long` seconds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from solving import row, table

import stlguide


def solved(path, referee, *options):
    """The summary of one command, with its seconds and the peak memory of all its processes."""
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "stlguide", "solve", path, "--out", out, *map(str, options)]
        started, peak = time.perf_counter(), 0
        child = psutil.Popen(line, stdout=subprocess.DEVNULL)
        while child.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (child, *child.children(True))))
                child.wait(0.2)
        seconds, summary = (
            time.perf_counter() - started,
            json.loads(Path(out, "summary.json").read_text()),
        )
        if referee and summary["solved"]:
            judge = [sys.executable, referee, path, os.path.join(out, "trajectory.csv")]
            subprocess.run(judge, check=True, stdout=subprocess.DEVNULL)
    return summary | {"command": seconds, "peak": peak / 2**20}


def warm(path, seeds):
    """The median seconds of a solve in a process that has solved it before."""
    problem = stlguide.load(path)
    return median([stlguide.solve(problem, seed).seconds for seed in range(seeds + 1)][1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--referee", help="an independent judge of every solved run")
    parser.add_argument("--long", type=float, default=0)
    args = parser.parse_args()
    listed = args.folder / "best.json"
    known, every = json.loads(listed.read_text()) if listed.exists() else {}, []

    table(
        "problem",
        "solved",
        "within 2%",
        "our best",
        "median excess",
        "worst excess",
        "command, s",
        "most, s",
        "MB",
        "to published",
    )
    for path in sorted(args.folder.glob("*.toml")):
        if args.names and path.stem not in args.names:
            continue
        best = known.get(path.stem, {})
        runs = [solved(path, args.referee, "--seed", seed) for seed in range(args.seeds)]
        long = ["--seed", args.seeds, "--keep-improving", "--time-limit", args.long]
        tried = [*runs, solved(path, args.referee, *long)] if args.long else runs
        aim, sign = ("cost", 1) if "[cost]" in path.read_text() else ("robustness", -1)
        values = np.array([sign * run[aim] if run["solved"] else np.inf for run in tried])
        mark = sign * best[aim] if aim in best else values.min()
        gaps = 100 * (values[: len(runs)] - mark) / abs(mark)
        every += gaps.tolist()
        commands, published = [run["command"] for run in runs], best.get("published_seconds")
        row(
            path.stem,
            f"{np.isfinite(gaps).sum()}/{len(runs)}",
            (gaps <= 2).sum(),
            f"{sign * values.min():.5g}",
            f"{median(gaps):+.1f}%",
            f"{max(gaps):+.1f}%",
            f"{median(commands):.1f}",
            f"{max(commands):.1f}",
            round(max(run["peak"] for run in runs)),
            f"{warm(path, min(args.seeds, 5)) / published:.2f}" if published else "",
        )
    print(f"\n{sum(gap <= 2 for gap in every)} of {len(every)} runs are within 2%.")


if __name__ == "__main__":
    main()
