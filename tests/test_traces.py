"""Past operators, repeated stamps, unknown values and holes: offline and streaming."""

import math
import random
from dataclasses import astuple

import naive
import numpy as np
import pytest

from stlguide import Monitor, parse
from stlguide.evaluate.tasks import read_task
from stlguide.expr.notation import show
from stlguide.stl import tree
from stlguide.stl.explain import explain
from stlguide.stl.holes import allowance, spread, with_holes
from stlguide.stl.recall import recalled
from stlguide.stl.robustness import Decisive, Robustness, evaluate, plain
from stlguide.stl.timeline import Timeline

KINDS = ["even", "uneven", "events", "holes"]


def random_log(rng, size, kind):
    signals, times = naive.random_trace(rng, size, kind == "even")
    if kind in ("events", "holes"):
        times = np.cumsum(rng.choices([0, 0.5, 0.5, 1, 4 if kind == "holes" else 0], k=size))
    return signals, times.astype(float), 2.5 if kind == "holes" else math.inf


def opened(signals, times, longest=None):
    timeline, source = with_holes(Timeline(times, recorded=True), longest)
    return {name: spread(v, timeline, source) for name, v in signals.items()}, timeline


def offline(task, signals, times, longest=None):
    (formula, _, echoes), (signals, timeline) = read_task(task), opened(signals, times, longest)
    found = evaluate(formula, signals | recalled(echoes, signals, timeline), timeline)
    return found.word, found.lower, found.upper


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_the_definitions(kind, monkeypatch):
    monkeypatch.setattr("stlguide.stl.robustness._BLOCK", 2)
    rng = random.Random(kind)
    for _ in range(100):
        formula = naive.random_formula(rng, past=True)
        signals, timeline = opened(*random_log(rng, rng.randint(1, 18), kind))
        signals["x"][[rng.random() < 0.05 for _ in timeline.times]] = np.nan
        known = signals if timeline.blank is None else signals | {"blank": timeline.blank}
        found, times = evaluate(formula, signals, timeline), timeline.times
        assert (found.word, found.lower, found.upper) == naive.verdict(formula, known, times)
        assert explain(formula, signals, timeline).parts[0].lower == found.lower
        start = rng.randrange(timeline.size)
        stop = rng.choice([timeline.size, rng.randint(start + 1, timeline.size)])
        bounds = Decisive(signals, timeline).since(start).bounds(formula, stop - start)
        for values, unseen in zip(bounds, [-math.inf, math.inf], strict=True):
            expected = naive.meaning(formula, known, times, unseen)[start:stop]
            assert plain(values).tolist() == expected, formula


@pytest.mark.parametrize("kind", KINDS[1:])
def test_the_ways_of_long_traces_change_nothing(kind, monkeypatch):
    monkeypatch.setattr("stlguide.stl.robustness._BLOCK", 6)
    monkeypatch.setattr("stlguide.stl.timeline._FEW", 0)
    rng = random.Random(kind)
    for _ in range(25):
        body = naive.random_formula(rng, 2, lows=(0, 0.5), widths=(0, 0.5, 1), past=True)
        window = tree.Window(rng.choice([0, 2]), rng.choice([30, 900, math.inf]))
        formula = rng.choice([tree.Always, tree.Eventually])(body, window)
        _, times, longest = random_log(rng, 60, kind)
        noise = {name: np.array([rng.gauss(0, 1) for _ in times]) for name in "xy"}
        signals, timeline = opened(noise, times, longest)
        known = signals if timeline.blank is None else signals | {"blank": timeline.blank}
        found = evaluate(formula, signals, timeline)
        assert (found.word, found.lower, found.upper) == naive.verdict(
            formula, known, timeline.times
        )


def test_agrees_with_the_definitions_on_a_grid():
    rng = random.Random(0)
    for _ in range(200):
        formula = naive.random_formula(rng, past=True)
        signals, times = naive.random_trace(rng, 12, True)
        lower, _ = Robustness(signals, Timeline(times)).bounds(formula, 12)
        dt = times[1] - times[0]
        assert lower.tolist() == naive.meaning(formula, signals, times, -math.inf, dt=dt), formula


def assert_streams(task, signals, times, longest=None, every=1):
    monitor = Monitor(task, max_gap=longest)
    for k, time in enumerate(times):
        status = monitor.update({name: values[k] for name, values in signals.items()}, time)
        if k % every == 0:
            so_far = {name: values[: k + 1] for name, values in signals.items()}
            assert astuple(status) == offline(task, so_far, times[: k + 1], longest), (task, k)


@pytest.mark.parametrize("kind", KINDS)
def test_streaming_equals_offline(kind):
    rng = random.Random(kind)
    for _ in range(50):
        formula = naive.random_formula(rng, past=True)
        later = rng.choice([0, 1, 3])
        assert_streams(formula.eventually(later, later + 1), *random_log(rng, 14, kind), every=2)


@pytest.mark.parametrize("kind", KINDS)
def test_streaming_equals_offline_once_the_past_is_merged_or_dropped(kind):
    rng = random.Random(kind)
    for _ in range(15):
        formula = naive.random_formula(rng, 2, widths=(1, 5, 30), past=True)
        _, times, longest = random_log(rng, 70, kind)
        walks = {name: np.cumsum([rng.gauss(0, 1) for _ in times]) for name in "xy"}
        late = formula.eventually(times[55] - times[0], times[56] - times[0])
        assert_streams(late, walks, times, longest, every=23)


@pytest.mark.parametrize("place", [1, 2, 12, 300])
def test_a_monitor_finds_the_holes_that_check_finds(place):
    times = np.arange(place + 20) * 0.125 + 3 * (np.arange(place + 20) >= place)
    signals = {"x": np.sin(times)}
    assert_streams("G x - prev(x) < 2", signals, times, every=1 + place // 20)
    assert offline("G x < 2", signals, times)[0] == "inconclusive"


@pytest.mark.parametrize(
    ("steps", "word"),
    [
        ([1] * 300 + [100] * 30, "satisfied"),
        ([1] * 300 + [100] * 4 + [1] * 80, "inconclusive"),
        ([100] * 20 + [1] * 280 + [200] + [1] * 9, "inconclusive"),
        (([1] * 19 + [6000]) * 16, "inconclusive"),  # a logger that sleeps
        (([0.5, 1, 2] * 6 + [6000]) * 16, "inconclusive"),
        (([0.1] * 9 + [9]) * 30, "satisfied"),  # bursts on receipt
    ],
)
def test_a_monitor_and_check_agree_on_changes_of_pace(steps, word):
    times = np.cumsum([0, *steps]) / 128
    signals, task = {"x": np.sin(times)}, "G (once[0,1] x - prev(x) < 3)"
    assert_streams(task, signals, times, every=7)
    assert offline("G x < 3", signals, times)[0] == word


def test_a_verdict_holds_whatever_lay_in_the_hole():
    rng, decided = random.Random(0), 0
    for _ in range(250):
        formula = naive.random_formula(rng, past=True, lows=(0, 0, 1, 7), widths=(0, 1, 2, 9))
        signals, times = naive.random_trace(rng, 30, True)[0], np.arange(30.0)
        kept = np.r_[: (start := rng.randint(1, 9)), start + rng.randint(5, 12) : 30]
        word, lower, upper = offline(formula, {n: v[kept] for n, v in signals.items()}, times[kept])
        truth = offline(formula, signals, times)
        assert word in (truth[0], "inconclusive"), formula
        assert lower <= truth[1] <= truth[2] <= upper, formula
        decided += word != "inconclusive"
    assert decided > 120


@pytest.mark.parametrize(
    ("task", "word"),
    [
        ("G[0,60] x <= 1", "inconclusive"),
        ("G[0,1] x <= 1", "inconclusive"),
        ("F[10,20] x <= 1", "inconclusive"),
        ("G (20 <= t <= 30 -> x <= 1)", "inconclusive"),
        ("F[60,60] where(prev(x), 1, 1) > 0", "inconclusive"),
        ("F[60,60] historically[0,5] x <= 1", "inconclusive"),
        ("G[0,0.9] x <= 1", "satisfied"),
        ("G[60,60.4] x <= 1", "satisfied"),
        ("F x >= 1", "satisfied"),
        ("G x < 1", "violated"),
    ],
)
def test_only_what_depends_on_a_hole_is_inconclusive(task, word):
    times = np.r_[0:10, 600:605] / 10
    signals = {"x": (times > 60.3) * 1.0}
    assert offline(task, signals, times)[0] == word
    if "prev" not in task:
        reason = explain(parse(task), *opened(signals, times)).reason
        assert ("hole of the log from t = 0.9 to 60" in reason) == (word == "inconclusive")


def longest_step(stamps):
    return allowance(stamps).longest


def test_only_a_regular_log_has_holes():
    rng = np.random.default_rng(0)
    jittery = np.arange(50_000) + rng.uniform(0, 0.4, 50_000)
    assert longest_step(jittery) == pytest.approx(5, rel=0.02)
    assert longest_step(np.repeat(np.arange(9000.0), 4)) == 5
    assert longest_step(np.repeat(np.arange(20.0), 9000)) == 5
    assert longest_step(np.array([0, 1, 2, 3, 600, 601.0])) == 5
    assert longest_step(np.cumsum([1, 1, 1, 37.0] * 50 + [6e4])) == 185
    assert longest_step(np.cumsum(([1.0] * 6 + [34]) * 100 + [6e4]) / 1024) == 170 / 1024
    assert longest_step(np.cumsum(rng.choice([1.0, 2], 50))) < 200
    assert longest_step(np.cumsum(([1.0] * 200 + [34]) * 100)) == 5
    arrivals = rng.exponential(size=50_000)
    assert arrivals.max() < longest_step(arrivals.cumsum()) < 40
    for irregular in rng.pareto(0.5, 900).cumsum(), np.array([0, 1, 2, 3, 12.0]), np.zeros(9):
        assert longest_step(irregular) == math.inf


def test_read_by_gives_the_samples_of_a_window():
    timeline, p = Timeline([0, 1, 1, 2, 4.0], recorded=True), parse("p")
    cases = [(p.once(1, 3), 4), (p.once(0, 0), 1), (p.once(2, 3), 2), (p.always(0, 1), 2)]
    cases += [(p.prev(), 0), (tree.Previous(p, True), 0), (p.prev(), 3), (p.next(), 4)]
    found = [list(timeline.read_by(*case)) for case in cases]
    assert found == [[1, 2, 3], [1], [], [2, 3], [0], [], [2], []]


def test_printing_parses_back():
    rng = random.Random(0)
    for _ in range(300):
        formula = naive.random_formula(rng, past=True)
        assert parse(show(formula)) == formula
