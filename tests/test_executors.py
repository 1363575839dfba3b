import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import small
from distributed import LocalCluster

import stlguide
from stlguide.runtime.executors import open_executor, run_jobs

PROBLEM = stlguide.loads(small.TEXT)


def cluster_of(workers):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module", params=["processes", "dask"])
def executor(request):
    if request.param == "processes":
        with open_executor(2) as pool:
            yield pool
        return
    with cluster_of(2) as cluster, open_executor(scheduler=cluster.scheduler_address) as pool:
        yield pool


def test_many_problems_give_the_same_on_any_number_of_workers(executor):
    starts = [{"x": -0.5}, [0, 1]]
    solutions = stlguide.solve_many(PROBLEM, starts=starts, seeds=[0, 1], executor=executor)
    cases = [(PROBLEM.replace(start=start), seed) for start in starts for seed in (0, 1)]
    for solution, case in zip(solutions, cases, strict=True):
        assert solution.seed == case[1]
        np.testing.assert_array_equal(solution.states, stlguide.solve(*case).states)


def test_a_killed_worker_loses_no_trial(executor, tmp_path):
    real = stlguide.loads(small.WINDY_TEXT, {"uncertainty.noise.x": 0.001})

    class Doomed(stlguide.ModelPlant):
        def begin_trial(self, seed):
            if seed and len(list(tmp_path.glob("*/trial-*"))) > 7 and not (tmp_path / "x").exists():
                (tmp_path / "x").touch()
                os._exit(9)
            super().begin_trial(seed)

    options = {"method": "pi2", "trials": 32}
    shared = stlguide.solve(
        PROBLEM, plant=Doomed(real), journal=tmp_path, executor=executor, **options
    )
    assert (tmp_path / "x").exists()
    alone = stlguide.solve(PROBLEM, plant=Doomed(real), **options)  # it dies only once
    assert shared.details["trials"] == alone.details["trials"] >= 31
    np.testing.assert_array_equal(shared.states, alone.states)


def test_a_job_that_always_kills_its_worker_is_given_up(executor):
    with pytest.raises(stlguide.InputError, match="died 4 times"):
        list(run_jobs(os._exit, [1], executor))


def test_after_a_job_fails_the_rest_stop_and_the_workers_serve_on():
    with open_executor(2) as pool:
        with pytest.raises(ValueError, match="non-negative"):
            list(run_jobs(time.sleep, [-1, *[600] * 20], pool))
        assert list(run_jobs(abs, [-1], pool)) == [(0, 1)]


def test_bad_choices_of_workers(monkeypatch):
    monkeypatch.setattr("stlguide.runtime.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        for options, message in [
            ({"workers": 0}, "between 1 and"),
            ({"workers": 2, "scheduler": address}, "not both"),
            ({"scheduler": address}, "no Dask scheduler answers"),
        ]:
            with pytest.raises(stlguide.InputError, match=message), open_executor(**options):
                pass


def test_an_executor_that_is_shut_down():
    with ThreadPoolExecutor(1) as pool:
        pass
    with pytest.raises(stlguide.InputError, match="no more jobs"):
        stlguide.solve_many(PROBLEM, executor=pool)


@contextmanager
def python(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_parent(stop):
    program = """
import os, time, stlguide
with stlguide.open_executor(2) as pool:
    pool.submit(lambda: (print("busy", flush=True), time.sleep(600))).result()
"""
    with python("-c", program, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.stdout.readline() == "busy\n"
        children = psutil.Process(parent.pid).children()
        assert len(children) >= 2
        parent.send_signal(stop)
        try:
            parent.communicate(timeout=60)  # the output ends only once no child holds it open
        except subprocess.TimeoutExpired:
            for child in children:
                child.kill()
            raise


def long_sweep(folder, *options):
    (folder / "p.toml").write_text(small.TEXT)
    line = ["sweep", "p.toml", "--seeds", "2000", "--out", "out", *options]
    return python("-m", "stlguide", *line, cwd=folder, stderr=subprocess.PIPE)


def test_a_terminated_sweep_writes_its_table(tmp_path):
    with long_sweep(tmp_path, "--workers", "2") as sweep:
        wait_for(lambda: len(list(tmp_path.glob("out/*/summary.json"))) > 1)
        sweep.terminate()
        assert sweep.communicate(timeout=60)[1] == "stlguide: ended by SIGTERM\n"
    assert sweep.returncode == 143 and "case-" in (tmp_path / "out/sweep.csv").read_text()


def test_a_killed_scheduler_ends_the_sweep_in_plain_words(tmp_path):
    program = """
import time, distributed
cluster = distributed.LocalCluster(
    n_workers=1, threads_per_worker=1, processes=False, protocol="tcp",
    host="127.0.0.1", dashboard_address="127.0.0.1:0",
)
print(cluster.scheduler_address, flush=True)
time.sleep(600)
"""
    with (
        python("-c", program, stdout=subprocess.PIPE) as cluster,
        long_sweep(tmp_path, "--scheduler", cluster.stdout.readline().strip()) as sweep,
    ):
        wait_for(lambda: len(list(tmp_path.glob("out/*/summary.json"))) > 1)
        cluster.kill()
        said = sweep.communicate(timeout=120)[1]
    assert sweep.returncode == 2 and "no longer answers" in said and "Traceback" not in said
    assert "case-" in (tmp_path / "out/sweep.csv").read_text()


def test_a_cluster_that_loses_every_worker_is_given_up(monkeypatch):
    with cluster_of(1) as cluster, open_executor(scheduler=cluster.scheduler_address) as pool:
        monkeypatch.setattr("stlguide.runtime.cluster._WORKER_SECONDS", 0)
        cluster.scale(0)
        wait_for(lambda: not cluster.scheduler.workers)
        with pytest.raises(stlguide.InputError, match="lost all its workers"):
            list(run_jobs(abs, [1], pool))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: open_executor("2"), "whole number"),
        (lambda: open_executor(2.5), "whole number"),
        (lambda: open_executor(None), "whole number"),
        (lambda: open_executor(scheduler=8786), "address as text"),
        (lambda: stlguide.solve_many("p.toml"), "problems must be a list"),
        (lambda: stlguide.solve_many(["p.toml"], starts=[[0, 0]]), "expected a Problem"),
        (lambda: stlguide.solve_many(PROBLEM, seeds=3), "seeds must be a list"),
        (lambda: stlguide.solve_many(PROBLEM, seeds=[0.5]), "seed must be"),
        (lambda: stlguide.solve_many(PROBLEM, starts={"x": 1}), "starts must be a list"),
        (lambda: stlguide.solve_many(PROBLEM, starts=[0, 1]), r"starts\[0\]"),
        (lambda: stlguide.solve_many(PROBLEM, seed=1), "did you mean 'seeds'"),
        (lambda: stlguide.solve_many(PROBLEM, executor=2), "executor must be"),
        (lambda: stlguide.solve_many(PROBLEM, executor=open_executor(2)), "with stlguide.open"),
        (lambda: stlguide.solve(PROBLEM, plant=small.windy, executor="dask"), "executor must be"),
    ],
)
def test_arguments_of_the_wrong_type(call, message):
    with pytest.raises(stlguide.InputError, match=message):
        call()
