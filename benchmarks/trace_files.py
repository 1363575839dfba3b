"""Time and peak memory of the `stlguide check` command, from a small file to ten million rows."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TASK = "G (x > 3 -> F[0,0.5] G[0,0.2] y > -1)"
COMMAND = str(Path(sys.executable).with_name("stlguide"))


def write(path, rows, even):
    import numpy as np
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    times = 0.01 * (np.arange(rows) + (not even) * rng.uniform(0, 0.5, rows))
    x, y = rng.normal(size=(2, rows)).round(6)
    table = pyarrow.table({"t": times.round(6), "x": x, "y": y})
    (pyarrow.csv.write_csv if path.suffix == ".csv" else pyarrow.parquet.write_table)(table, path)


def measure(*command):
    """Seconds and peak megabytes."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1, 3), command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(folder, writer):
    # Files are written by another process, since a child's peak memory counts its parent's.
    writer.submit(write, small := folder / "small.csv", 501, True).result()
    commands = {
        "python -c 'import pyarrow.csv'": [sys.executable, "-c", "import pyarrow.csv"],
        "check --json": [COMMAND, "check", small, "--task", TASK, "--json"],
        "check": [COMMAND, "check", small, "--task", TASK],
    }
    runs = [[measure(*command)[0] for command in commands.values()] for _ in range(12)]
    best = list(map(min, *runs))
    print("| 501 rows | seconds | ratio |\n|---|---|---|")
    for name, seconds in zip(commands, best, strict=True):
        print(f"| `{name}` | {seconds:.3f} | {seconds / best[0]:.2f} |")

    print("\n| file | rows | `--json`, s | MB | explained, s | MB |\n" + "|---" * 6 + "|")
    for suffix, even in [("csv", True), ("csv", False), ("parquet", True)]:
        for rows in (1_000_000, 10_000_000):
            writer.submit(write, path := folder / f"trace.{suffix}", rows, even).result()
            results = [
                measure(COMMAND, "check", path, "--task", TASK, *o) for o in (["--json"], [])
            ]
            cells = " | ".join(f"{seconds:.2f} | {memory:.0f}" for seconds, memory in results)
            print(f"| {suffix}, {'even' if even else 'uneven'} | {rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as pool:
        main(Path(scratch), pool)
