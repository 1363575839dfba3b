import gc
import random
import tracemalloc
from dataclasses import astuple
from importlib.resources import files

import naive
import numpy as np
import pytest

from stlguide import InputError, Monitor, check, load


def assert_equals_offline(formula, signals, times, every=1):
    monitor = Monitor(formula)
    for k, time in enumerate(times):
        status = monitor.update({name: values[k] for name, values in signals.items()}, time)
        if k % every == 0:
            so_far = {name: values[: k + 1] for name, values in signals.items()}
            found = check(formula, so_far, time=times[: k + 1])
            expected = found.verdict, found.robustness, found.robustness_upper
            assert astuple(status) == expected, (str(formula), k)


@pytest.mark.parametrize("even", [True, False])
def test_equals_the_offline_result_after_every_sample(even):
    rng = random.Random(even)
    for _ in range(100):
        assert_equals_offline(naive.random_formula(rng), *naive.random_trace(rng, 15, even))


@pytest.mark.parametrize("even", [True, False])
def test_equals_the_offline_result_on_traces_long_enough_to_be_merged(even):
    rng = random.Random(even)
    for _ in range(40):
        formula = naive.random_formula(rng, 2, widths=(1, 30, 45))
        _, times = naive.random_trace(rng, 90, even)
        walks = {name: np.cumsum([rng.gauss(0, 1) for _ in times]) for name in "xy"}
        assert_equals_offline(formula, walks, times, every=7)


@pytest.mark.parametrize(
    "task",
    [
        "G[0,1e6] (x > 0 -> F[0,5] x < 0)",
        "G (x > 0 -> F[0,5] x < 0)",
        "F[0,6] G x > 0",
        "x > -9 U G[0,3] x > 9",
        "G (once[2,inf] x > 0 | x > -9 since[0,5] next x > 0)",
    ],
)
def test_memory_stays_bounded(task):
    monitor, sizes = Monitor(task, dt=1), []
    tracemalloc.start()
    for _ in range(2):
        for k in range(400):
            monitor.update({"x": np.sin(k)})
        gc.collect()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        sizes.append(
            sum(t.size for t in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
        )
    tracemalloc.stop()
    assert sizes[1] < sizes[0] + 2000  # keeping even the time stamps would add 3200


def test_takes_a_problems_state_vectors():
    problem = load(files("stlguide") / "examples" / "paper-a.toml")
    states, monitor = np.linspace(problem.start, (1, 3.5), 30), Monitor(problem)
    statuses = [monitor.update(state) for state in states]
    assert statuses[-1].robustness_upper == check(problem, states).robustness_upper


@pytest.mark.parametrize(
    ("sample", "t", "message"),
    [
        ({"x": float("nan")}, 2, "sample 1: 'x' is NaN"),
        ({"X": 1}, 2, "did you mean 'X'"),
        ({"x": None}, 2, "not a number"),
        ({"x": -9}, 0.5, "time runs backwards"),
        ({"x": -9}, None, "it has no time"),
        ([1], 2, "values by name"),
    ],
)
def test_a_refused_sample_changes_nothing(sample, t, message):
    monitor = Monitor("G (x >= t)")
    monitor.update({"x": 5, "t": 1})
    with pytest.raises(InputError, match=message):
        monitor.update(sample, t)
    assert astuple(monitor.update({"x": 4, "time": 3})) == ("satisfied", 2, 2)
