"""After a time limit or Ctrl-C, whatever the method, a judged result comes back and is written."""

import itertools
import json
import time

import numpy as np
import pytest
import small

import stlguide
from stlguide.evaluate.judge import judge
from stlguide.runtime.budget import Budget

PROBLEM = stlguide.loads(small.TEXT)
NOISY = stlguide.loads(small.TEXT + "[uncertainty]\nnoise = { x = 0.05, y = 0.05 }\n")
WAYS = {
    "search": {"problem": PROBLEM},
    "uncertainty": {"problem": NOISY},
    "pi2": {"problem": PROBLEM, "method": "pi2"},
    "plant": {"problem": PROBLEM, "plant": small.windy},
    "pi2 on a plant": {"problem": PROBLEM, "plant": small.windy, "method": "pi2"},
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def assert_judged_and_written(solution, folder, stopped):
    again = judge(solution.problem, solution.states, solution.inputs)
    assert solution.stopped == stopped and set(again.faults) <= set(solution.run.faults)
    assert (again.robustness, again.cost) == (solution.robustness, solution.cost)
    if solution.solved and solution.problem.uncertainty:
        assert solution.details["probability_bound"] >= 0.99
    stlguide.save(solution, folder)
    assert json.loads((folder / "summary.json").read_text())["solved"] == solution.solved
    assert np.isfinite(stlguide.load_controller(folder / "controller.safetensors")([0, 0], 0)).all()


def press_ctrl_c(monkeypatch, *moments):
    """At these looks at the deadline, counted from 1."""
    looks, expired = itertools.count(1), Budget.expired.fget

    def look(budget):
        if next(looks) in moments:
            raise KeyboardInterrupt
        return expired(budget)

    monkeypatch.setattr(Budget, "expired", property(look))


@pytest.fixture(scope="module")
def replannable():
    return {name: stlguide.solve(**WAYS[name]) for name in ("search", "uncertainty", "plant")}


def replanned(solution, **options):
    states = solution.states[:11].copy()
    states[-1, 0] -= 0.2
    return stlguide.replan(solution, states, solution.inputs[:10], **options)


@each_way
def test_no_time_at_all(way, tmp_path):
    assert_judged_and_written(stlguide.solve(**way, time_limit=0), tmp_path, "time limit")


@each_way
@pytest.mark.parametrize("seconds", [4, 25])
def test_the_time_runs_out_midway(way, seconds, tmp_path, monkeypatch):
    clock = itertools.count()  # a second passes at each look
    monkeypatch.setattr(time, "perf_counter", lambda: next(clock))
    solution = stlguide.solve(**way, time_limit=seconds)
    assert_judged_and_written(solution, tmp_path, "time limit")
    assert solution.seconds < seconds + 16  # JAX looks at the clock too


@each_way
@pytest.mark.parametrize("moments", [[1], [1, 2], [9], [9, 10]], ids=str)
def test_ctrl_c_once_or_twice(way, moments, tmp_path, monkeypatch):
    press_ctrl_c(monkeypatch, *moments)
    assert_judged_and_written(stlguide.solve(**way), tmp_path, "interrupted")


@each_way
def test_an_observer_that_keeps_interrupting(way, tmp_path):
    def observer(progress):
        raise KeyboardInterrupt

    assert_judged_and_written(stlguide.solve(**way, observer=observer), tmp_path, "interrupted")


def test_a_plant_is_not_run_once_its_first_search_has_used_the_time():
    solution = stlguide.solve(PROBLEM, plant=(plant := small.Recorded()), time_limit=0)
    assert not plant.trials and not solution.solved
    assert solution.run.faults[-1] == "the work stopped before the first trial"


@pytest.mark.parametrize("name", ["search", "uncertainty", "plant"])
@pytest.mark.parametrize("moments", [[], [1], [3, 4]], ids=str)
def test_a_replan_is_stopped_likewise(name, moments, replannable, tmp_path, monkeypatch):
    press_ctrl_c(monkeypatch, *moments)
    again = replanned(replannable[name], time_limit=None if moments else 0)
    assert again.stopped == ("interrupted" if moments else "time limit")
    assert not again.solved or again.robustness >= 0.05
    stlguide.save(again, tmp_path)
    np.testing.assert_array_equal(again.inputs[:10], replannable[name].inputs[:10])
