import math
import random

import naive
import numpy as np
import pytest

from stlguide import check, parse
from stlguide.stl.horizon import horizon_needed
from stlguide.stl.robustness import Robustness, evaluate, lower_bound
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Window


@pytest.mark.parametrize("kind", ["grid", "recorded even", "recorded uneven"])
def test_agrees_with_the_definitions(kind):
    rng = random.Random(kind)
    for _ in range(500):
        formula = naive.random_formula(rng)
        signals, times = naive.random_trace(rng, rng.randint(2, 14), "uneven" not in kind)
        dt = times[1] - times[0] if kind == "grid" else None
        timeline = Timeline(times, recorded=dt is None)
        found = evaluate(formula, signals, timeline)
        assert (found.word, found.lower, found.upper) == naive.verdict(formula, signals, times, dt)
        bounds = Robustness(signals, timeline).bounds(formula, len(times))
        for values, unseen in zip(bounds, [-math.inf, math.inf], strict=True):
            assert values.tolist() == naive.meaning(formula, signals, times, unseen, dt=dt), formula


def test_more_samples_only_narrow_the_bounds_of_a_bounded_formula():
    rng = random.Random(1)
    for _ in range(150):
        formula = naive.random_formula(rng, bounded=True)
        signals, times = naive.random_trace(rng, 20, rng.random() < 0.5)
        cut = rng.randint(1, 19)
        early = check(formula, {name: v[:cut] for name, v in signals.items()}, time=times[:cut])
        late = check(formula, signals, time=times)
        assert early.robustness <= late.robustness <= late.robustness_upper
        assert late.robustness_upper <= early.robustness_upper
        assert early.verdict in ("inconclusive", late.verdict)


@pytest.mark.parametrize("even", [True, False])
def test_a_batch_equals_its_traces(even):
    rng = random.Random(2)
    for _ in range(60):
        formula = naive.random_formula(rng)
        shared, times = naive.random_trace(rng, 12, even)
        x = np.array([naive.random_trace(rng, 12, even)[0]["x"] for _ in range(6)])
        batch = evaluate(formula, {**shared, "x": x.reshape(2, 3, 12)}, times)
        singles = [evaluate(formula, {**shared, "x": row}, times) for row in x]
        assert batch.word.ravel().tolist() == [each.word for each in singles]
        assert batch.lower.ravel().tolist() == [each.lower for each in singles]


@pytest.mark.parametrize("even", [True, False])
def test_working_in_blocks_changes_nothing(even, monkeypatch):
    monkeypatch.setattr("stlguide.stl.robustness._BLOCK", 3)
    rng = random.Random(5)
    for _ in range(60):
        formula = naive.random_formula(rng, 2, lows=(0, 0.5), widths=(0, 0.5, 1))
        signals, times = naive.random_trace(rng, 70, even)
        lower, upper = Robustness(signals, Timeline(times, recorded=True)).bounds(formula, 70)
        assert lower.tolist() == naive.meaning(formula, signals, times, -math.inf)
        assert upper.tolist() == naive.meaning(formula, signals, times, math.inf)


def test_large_batches_equal_their_traces():
    rng = np.random.default_rng(0)
    formula, x = parse("G (x < 0 -> F[0,3] G[0,1] x > -1)"), rng.normal(size=(700, 300)).round()
    batch = evaluate(formula, {"x": x, "y": x[0]}, np.arange(300))
    singles = [evaluate(formula, {"x": row}, np.arange(300)) for row in x[::50]]
    assert batch.upper[::50].tolist() == [each.upper for each in singles]


def test_spans_of_a_long_uneven_trace():
    times = np.cumsum(np.random.default_rng(0).choice([0, 0.25, 1, 7], 5000))
    for low, high in [(0, 0), (0.5, 3), (7, 900), (1e4, 1e6)]:
        first, last = Timeline(times).span(Window(low, high))
        inside = times.searchsorted(times + high, "right") - 1
        assert (first == np.maximum(times.searchsorted(times + low), np.arange(5000))).all()
        assert (last == np.where(times + high > times[-1], 5000, inside)).all()


def test_lower_bound_compiles_in_jax():
    import jax

    rng = random.Random(3)
    for even in [True, True, True, False, False]:
        formula = naive.random_formula(rng, 2) & parse("x > 0 U[1,4] F[0,2] y > 0")
        signals, times = naive.random_trace(rng, 16, even)
        compiled = jax.jit(lambda s, formula=formula, times=times: lower_bound(formula, s, times))
        assert compiled(signals) == evaluate(formula, signals, times).lower


@pytest.mark.parametrize("start", [0, 10.1, 1.7e9])
@pytest.mark.parametrize("dt", [0.1, 0.02, 1 / 3, 0.007])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_rounding_never_moves_a_sample_out_of_a_window(start, dt, jitter):
    times = start + np.cumsum([0, *[dt] * 39])
    times = start + np.arange(40) * dt if start > 1e6 else times
    times[-1] += jitter * dt
    for steps in range(1, 38):
        bound, x = float(f"{steps * dt:.12g}"), {"x": np.arange(40.0)}
        assert check(f"F[0,{bound}] x >= 0", x, time=times).robustness == steps
        assert check(f"G[{bound},{bound}] x >= 0", x, time=times).robustness == steps


def test_nan_never_passes_nor_spoils_the_rest_of_a_batch():
    x = np.array([[1, np.nan, 1], [1, 1, 1]])
    for text in ["F x > 0", "G x > 0", "!G x < 0", "x > 0 U x > 0", "G x != 0"]:
        found = evaluate(parse(text), {"x": x}, [0, 1, 2])
        assert found.word.tolist() == ["inconclusive", "satisfied"]
        assert lower_bound(parse(text), {"x": x}, [0, 1, 2]).tolist() == [-math.inf, 1]


def test_a_comparison_without_a_value_is_unknown_in_a_log():
    trace = {"t": [0, 1], "x": [-1, 10]}
    assert check("G (x > 0 -> log(x) > 1)", trace).verdict == "satisfied"
    assert check("G (log(x) > 1)", trace).verdict == "inconclusive"
    assert check("G !(log(x) > 9)", trace).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("text", "needed"),
    [
        ("F[0,20] x > 0", 0),
        ("F[2,20] G[0,3] x > 0", 5),
        ("G[0,4] F[1,9] x > 0", 5),
        ("!F[0,7] x > 0", 7),
        ("G[0,9] x > 0 | G[0,4] y > 0", 4),
        ("G (x > 0 -> G[0,50] y > 0)", 0),
        ("G[0,2] x > 0 U[3,9] y > 0", 5),
        ("G F[1,2] x > 0", math.inf),
    ],
)
def test_horizon_needed(text, needed):
    assert horizon_needed(parse(text), 0.5) == needed


def test_horizon_needed_is_where_a_pass_first_becomes_possible():
    class Lucky(Robustness):
        def comparison(self, node, count):
            return np.full(count, np.inf), np.full(count, -np.inf)

    rng = random.Random(4)
    for _ in range(300):
        formula = naive.random_formula(rng, bounded=True, lows=(0, 1, 2), widths=(0, 1, 3))
        if "true" not in str(formula) and "false" not in str(formula):
            steps = horizon_needed(formula, 1)
            for size in range(max(steps, 1), steps + 2):
                possible = Lucky({}, Timeline(np.arange(size), recorded=True)).lower(formula) > 0
                assert possible == (size > steps), formula
