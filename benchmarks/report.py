"""The size of the report of a long log, and its CPU time beside that of reading and checking."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

import stlguide

TASKS = {
    "five rows": "G (estop == 1 -> speed <= 0.1)",
    "laps on a map": "G (norm(x - 10, y) >= 0.2) & G (speed > 2 -> F[0,5] x < 9.9)",
    "noise": "G (noise > 3 -> F[0,0.05] G[0,0.2] noise > -1)",
}


def write(path, rows):
    rng, t = np.random.default_rng(0), np.arange(rows) / 100
    estop = t % 100 > 90
    speed = np.where(estop, 0, 2 + np.sin(t / 7) + 0.05 * rng.normal(size=rows))
    speed[rows // 2 - 500 :][:5] = 1
    lap = (10 + 0.3 * np.sin(t / 91)) * np.exp(0.2j * t)
    signals = {"speed": speed, "x": lap.real, "y": lap.imag, "noise": rng.normal(size=rows)}
    columns = {"time": (1.7e9 + t).round(2), "estop": estop.astype(int)}
    pyarrow.csv.write_csv(
        pyarrow.table(columns | {k: v.round(4) for k, v in signals.items()}), path
    )


def main(folder):
    print("| rows | task | page, MB | `save_report`, s | `check`, s |\n|---|---|---|---|---|")
    for rows in (200_000, 2_000_000):
        write(log := folder / "log.csv", rows)
        for name, task in TASKS.items():
            page, start = folder / f"{name.split()[0]}-{rows}.html", time.process_time()
            result = stlguide.check(task, log)
            checked = time.process_time()
            stlguide.save_report(result, page)
            seconds = f"{time.process_time() - checked:.2f} | {checked - start:.2f}"
            print(f"| {rows:,} | {name} | {page.stat().st_size / 1e6:.2f} | {seconds} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))  # give a folder to keep the pages
