import os
import socket
import time

import numpy as np
import pytest
import small
from distributed import LocalCluster

import stlguide
from stlguide.runtime.executors import open_executor, run_jobs

PROBLEM = stlguide.loads(small.TEXT)


@pytest.fixture(scope="module", params=["processes", "dask"])
def executor(request):
    if request.param == "processes":
        with open_executor(2) as pool:
            yield pool
        return
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        open_executor(scheduler=cluster.scheduler_address) as pool,
    ):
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
    assert (tmp_path / "x").exists() and shared.details["trials"] == 32
    alone = stlguide.solve(PROBLEM, plant=stlguide.ModelPlant(real), **options)
    np.testing.assert_array_equal(shared.states, alone.states)


def test_a_job_that_always_kills_its_worker_is_given_up():
    with pytest.raises(stlguide.InputError, match="died"), open_executor(2) as pool:
        list(run_jobs(os._exit, [1], pool))


def test_after_a_job_fails_the_rest_stop_and_the_workers_serve_on():
    with open_executor(2) as pool:
        with pytest.raises(ValueError, match="non-negative"):
            list(run_jobs(time.sleep, [-1, *[600] * 20], pool))
        assert list(run_jobs(abs, [-1], pool)) == [(0, 1)]


def test_bad_choices_of_workers(monkeypatch):
    monkeypatch.setattr("stlguide.runtime.executors._CONNECT_SECONDS", 0.2)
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
