"""Peak memory at the edge of each stated limit of size: python benchmarks/limits.py [CASE ...]"""

import resource
import sys
from multiprocessing import get_context

from solving import field, row, table, timed

import stlguide
from stlguide.planning.size import MOST_ENTRIES, MOST_ROWS, MOST_SLOPES

SECONDS = 60


def chain(states, term="{}"):
    """Each state follows the one before, for as many steps as are allowed."""
    steps = min(MOST_ENTRIES // (states + 1) ** 2 - 1, 100_000, 5_000_000 // (states + 2))
    names = [f"x{i}" for i in range(states)]
    rates = (
        f'{x} = "{term.format(before)} - {x}"'
        for before, x in zip(["u", *names], names, strict=False)
    )
    return stlguide.loads(f"""
        task = "F x1 >= 0.3"
        horizon = 4
        dt = "4 / {steps}"
        [system]
        start = {{ {", ".join(f"{x} = 0" for x in names)} }}
        inputs = ["u"]
        limits = ["abs(u) <= 1"]
        rate = {{ {", ".join(rates)} }}
        [cost]
        running = "u^2"
    """)


def crowded(obstacles):
    problem = field(obstacles, 0)
    return problem.replace(dt=problem.horizon / (MOST_ROWS // (obstacles + 2) - 1))


CASES = {
    "18 states": lambda: chain(18),
    "40 states": lambda: chain(40),
    "999 states": lambda: chain(999),
    "40 nonlinear states": lambda: chain(40, "sin({})"),
    "440 nonlinear states": lambda: chain(int((2 * MOST_SLOPES) ** 0.5) - 7, "sin({})"),
    "4,000 obstacles": lambda: crowded(4000),
}


def measured(name):
    problem = CASES[name]()
    solution, seconds = timed(stlguide.solve, problem, time_limit=SECONDS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return name, f"{problem.steps:,}", solution.status, f"{seconds:.0f}", f"{peak:,}"


if __name__ == "__main__":
    table("problem", "steps", "result", f"seconds, of {SECONDS}", "peak memory, MB")
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for cells in pool.imap(measured, sys.argv[1:] or CASES):
            row(*cells)
