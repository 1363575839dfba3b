"""Timings: a controller's call, Monte Carlo runs, and two workers against one on a slow plant."""

import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from distributed import LocalCluster
from mismatches import example

import stlguide

TRIALS = 32
# About 0.25 s a trial of 100 steps.
SLEEP, SPIN = 0.0025, 60_000


def waiting(x, u, t):
    time.sleep(SLEEP)
    return x + 0.1 * (u - 0.1)


def computing(x, u, t):
    sum(i * i for i in range(SPIN))
    return x + 0.1 * (u - 0.1)


def seconds(work, *arguments, **options):
    began = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - began, result


def calls():
    print("| controller for paper-b | one call, microseconds | load, ms |\n|---|---|---|")
    problem = stlguide.loads(example("paper-b"))
    for method, options in {"auto": {}, "pi2": {"rollouts": 32}}.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "controller.safetensors")
            stlguide.solve(problem, method=method, **options).policy.save(path)
            load = min(seconds(stlguide.load_controller, path)[0] for _ in range(5))
            names = {"policy": stlguide.load_controller(path), "x": np.array([2.0, 1.0])}
        call = np.median(timeit.repeat("policy(x, 1.0)", number=500, repeat=9, globals=names)) / 500
        print(f"| {names['policy'].kind} | {call * 1e6:.1f} | {load * 1e3:.1f} |")


def monte_carlo():
    print("\n| runs of paper-b | NumPy, s | JAX on the CPU, warm, s |\n|---|---|---|")
    problem = stlguide.loads(example("paper-b"))
    policy = stlguide.solve(problem).policy
    noisy = problem.replace(uncertainty={"noise": {"x": 0.05, "y": 0.05}})
    for runs in (10_000, 100_000):
        stlguide.estimate_success(noisy, policy, runs=runs, backend="jax")
        times = (
            seconds(stlguide.estimate_success, noisy, policy, runs=runs, backend=backend)[0]
            for backend in ("numpy", "jax")
        )
        print(f"| {runs:,} | {' | '.join(f'{value:.2f}' for value in times)} |")


def workers():
    print("\n| work | one worker, s | two processes | two Dask workers |\n|---|---|---|---|")
    problem = stlguide.loads(example("paper-b"), {"dt": 0.1})
    unicycle = stlguide.loads(example("unicycle"))

    def trials(plant):
        return lambda executor: (
            stlguide.solve(
                problem, plant=plant, method="pi2", trials=TRIALS, executor=executor
            ).cost
        )

    jobs = {
        f"{TRIALS} trials of a plant that waits": trials(waiting),
        f"{TRIALS} trials of a plant that computes": trials(computing),
        "8 seeds of unicycle": lambda executor: [
            solution.cost
            for solution in stlguide.solve_many(unicycle, seeds=range(8), executor=executor)
        ],
    }
    trials(lambda x, u, t: x + 0.1 * u)(None)  # so that one worker's time includes no imports
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **local) as cluster,
        stlguide.open_executor(scheduler=cluster.scheduler_address) as dask,
        stlguide.open_executor(workers=2) as processes,
    ):
        start, _ = seconds(stlguide.solve_many, problem, seeds=range(8), executor=processes)
        stlguide.solve_many(problem, seeds=range(8), executor=dask)
        for name, job in jobs.items():
            alone, expected = seconds(job, None)
            shared = [seconds(job, executor) for executor in (processes, dask)]
            assert all(result == expected for _, result in shared)
            cells = " | ".join(f"{alone / taken:.2f} times as fast" for taken, _ in shared)
            print(f"| {name} | {alone:.1f} | {cells} |", flush=True)
    print(f"\nStarting the two processes and their first small jobs took {start:.1f} s more.")


if __name__ == "__main__":
    calls()
    monte_carlo()
    workers()
