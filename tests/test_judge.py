"""The rules of "solved", on runs whose way between samples is known by hand."""

import math

import numpy as np
import pytest

import stlguide
from stlguide.evaluate.judge import judge, replay


def line(task="true", limits=(), rate="u", start=0, steps=4, continuous=True, **more):
    equation = stlguide.parse(f"{rate} >= 0").left
    limits = tuple(map(stlguide.parse, limits))
    system = stlguide.System(("x",), ("u",), (equation,), continuous, limits)
    return stlguide.Problem(system, (start,), task, horizon=steps, dt=1, **more)


def steady(problem, u=1.0):
    """By default x = t."""
    return replay(problem, np.full((problem.steps, 1), u))


WALL = "(1.4 <= x <= 1.41)"
CROSSED = {
    "always": {"task": f"G !{WALL}"},
    "limit": {"limits": [f"!{WALL}"]},
    "limit that reads an input": {"limits": [f"{WALL} -> u <= 0.5"]},
    "trigger": {"task": f"G ({WALL} -> F[0,1] x >= 9)"},
    "left of until": {"task": f"!{WALL} U x >= 3"},
    "nested always": {"task": f"F[0,1] G[0,2] !{WALL}"},
    "always in a response": {"task": f"G (x == 1 -> G[0,1] !{WALL})"},
    "negated eventually": {"task": f"!F {WALL}"},
    "handover": {"task": "G (x <= 1.4 | x >= 1.41)"},
    "time alone": {"task": "G cos(2 * pi * t) >= 0"},
    "thin wall": {"task": "G !(1.4 <= x <= 1.400001)"},
    "thin wall beside a broad one": {"task": "G min(abs(x - 1.4) - 1e-6, 0.001) >= 0"},
    "narrow bump": {"task": "G 2 * exp(-((x - 1.37) / 1e-5)^2) <= 1"},
    "narrow bump on a slope": {"task": "G x + 9 / (1 + ((x - 1.37) / 1e-5)^2) <= 5"},
    "narrow bump among loose intervals": {
        "task": "G x * (4 - x) + 9 * exp(-((x - 1.37) / 1e-4)^2) <= 4.001"
    },
    "no value": {"task": "G sqrt(abs(x - 1.4) - 0.01) <= 9"},
    "no value, in a limit": {"limits": ["log(abs(x - 1.4) - 0.01) <= 9"]},
}


@pytest.mark.parametrize("parts", CROSSED.values(), ids=CROSSED)
def test_what_fails_only_between_samples_is_not_solved(parts):
    run = steady(line(**parts))
    assert not run.solved and "between samples" in run.faults[0] and run.robustness >= 0
    assert steady(line(**parts, between_samples=False)).solved
    assert steady(line(**parts, rate="x + u", continuous=False)).solved


@pytest.mark.parametrize(
    "task",
    [
        f"G[2,4] !{WALL}",
        f"G[0,1] !{WALL}",
        f"!{WALL} U[0,1] x >= 1",
        f"F G !{WALL}",
        f"G ({WALL} -> F[0,1] x >= 3)",  # met at the later end of the step
        "G (x <= 1.41 | x >= 1.4)",
        "G (x <= 1.4 | x >= 1.4)",
        "G abs(x - 1.4) >= 0",
        "G x * (3 - x) <= 2.25",  # touches at 1.5
        "G exp(-((x - 1.37) / 1e-5)^2) <= 1.001",
    ],
)
def test_what_holds_between_samples_is_solved(task):
    assert steady(line(task)).solved


def test_between_samples_the_margin_is_not_needed():
    assert steady(line("G abs(x - 1.5) >= -0.01", min_robustness=0.5)).solved


def test_the_way_between_samples_is_the_true_one_and_the_fault_says_how_deep():
    run = steady(line(limits=["x <= 0.75"], rate="u * 2 * pi * cos(2 * pi * t)"))  # a sine
    assert abs(run.states).max() < 1e-7 and not run.solved
    step, share, depth = run.breaches[0]
    assert (step, share, depth) == pytest.approx((0, 0.25, 0.25), abs=0.01)


def test_a_limit_that_reads_an_input_is_free_at_the_last_sample():
    sold = np.array([[0.0], [0.0], [10.0]])
    shop = {"rate": "x - u", "start": 10, "steps": 3, "continuous": False}
    assert replay(line(limits=["u <= x"], **shop), sold).solved
    assert not replay(line(limits=["u <= x"], **shop), sold * 1.001).solved
    assert not replay(line(limits=["x >= 1"], **shop), sold).solved


@pytest.mark.parametrize("size", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("place", ["task", "limit"])
def test_rounding_is_relative(size, place):
    bound = f"x <= {4 * size}"
    problem = line(f"G {bound}") if place == "task" else line(limits=[bound])
    assert steady(problem, size * (1 + 5e-10)).solved
    assert not steady(problem, size * (1 + 2e-9)).solved


@pytest.mark.parametrize("size", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_equality_holds_within_a_share_of_its_size(size, sign):
    problem = line(f"F[4,4] x == {4 * size}")
    assert steady(problem, size * (1 + sign * 5e-8)).solved
    assert not steady(problem, size * (1 + sign * 2e-7)).solved


@pytest.mark.parametrize(
    ("text", "solved"),
    [
        ("x <= 4", True),
        ("!(x > 4)", True),
        ("x < 4", False),
        ("!(x >= 4)", False),
        ("x != 4", False),
    ],
)
def test_strict_comparisons_stay_strict(text, solved):
    states, inputs = np.arange(5.0)[:, None], np.ones((4, 1))
    assert judge(line(f"G {text}"), states, inputs).solved == solved
    assert judge(line(limits=[text]), states, inputs).solved == solved


def test_the_margin_is_allowed_its_rounding_but_check_is_exact():
    assert steady(line("G x < 5", min_robustness=1), 1 + 1e-10).solved
    assert not steady(line("G x < 5", min_robustness=1), 1 + 1e-8).solved
    assert stlguide.check("G x <= 4", {"t": [0, 1], "x": [0, 4 + 1e-12]}).verdict == "violated"


@pytest.mark.parametrize("task", ["F abs(x + 1) <= 0.1", "F x == 3", "G x >= 2", "F x <= 0"])
def test_a_run_that_diverges_is_allowed_no_more_for_it(task):
    run = steady(line(task, rate="10 * x + u", start=1))
    assert run.states[-1, 0] > 1e17 and not run.solved


def test_sides_that_grow_together_are_allowed_for_their_size():
    assert steady(
        line("G[1,4] x == exp(10 * t)", rate="22026.4658 * x + u", start=1, continuous=False), 0
    ).solved


def test_a_run_that_blows_up_says_when():
    run = steady(line(rate="x^2 + u"))  # tan(t)
    assert run.robustness == -math.inf and "after t = 1 " in run.faults[0]
