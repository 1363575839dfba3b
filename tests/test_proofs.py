"""A status claims only what is true, and arrival is paid for, not required."""

import pytest

import stlguide
from stlguide.evaluate.judge import replay
from stlguide.planning.bounds import proven, upper_bound

LINE = """
task = "true"
horizon = 4
dt = 0.5
system = { start = { x = 0 }, inputs = ["u"], limits = ["abs(u) <= 1"], rate = { x = "u" } }
define = { goal = "x >= 2" }
"""
PLANE = """
task = "F x >= 1"
horizon = 10
dt = 0.5
[system]
start = { x = 0, y = 0, z = 0 }
inputs = ["ux", "uy", "uz"]
limits = ["abs(ux) <= 1", "abs(uy) <= 1", "abs(uz) <= 1"]
rate = { x = "ux", y = "uy", z = "uz" }
[define]
near = "y >= 1"
high = "z >= 4"
beyond = "z <= -20"
goal = "x >= 1"
[cost]
running = "ux^2 + uy^2 + uz^2"
"""


def line(task, *limits, **entries):
    return stlguide.loads(LINE, {"task": task, "limits": ["abs(u) <= 1", *limits], **entries})


@pytest.mark.parametrize(
    ("problem", "u"),
    [
        (line("G x >= 0.1 + 0.2", **{"start.x": 0.3}), 0),
        (line("G x == 0.1 + 0.2", **{"start.x": 0.3}), 0),
        (line("G x == 1.00000005e-12", **{"start.x": 1e-12}), 0),
        (line("F x == 2.0000001", "x <= 2"), 0.5),
        (line("F x >= 2.000000001", "x <= 2"), 0.5),
        (line("G abs(x - 1) <= 0.3", **{"start.x": 0.8, "min_robustness": 0.1}), 0),
        (line("F (x >= 0.1 + 0.2 & x <= 0.3)"), 0.3),
        (line("F x * x * x * x == 1.00000005e8", "abs(x) <= 100", **{"start.x": 100}), 0),
        (line("F exp(x) >= exp(20) + 0.1", "x <= 20", **{"start.x": 20}), 0),
        (line("F u >= 1.0000000005"), 1),
    ],
    ids=lambda value: str(getattr(value, "task", "")),
)
def test_what_the_judge_accepts_by_rounding_is_not_called_impossible(problem, u):
    assert replay(problem, [[u]] * problem.steps).solved
    assert not upper_bound(problem).impossible


@pytest.mark.parametrize(
    ("problem", "bound"),
    [
        (line("G x >= 0.001"), -0.001),
        (line("F x >= 2.001", "x <= 2"), -0.001),
        (line("F x == 3", "abs(x) <= 2"), -1),
        (line("F x >= 2e-12", "x <= 1e-12"), -1e-12),
        (line("F abs(x - 1) <= 0.3", min_robustness=0.31), 0.3),
        (line("F u >= 1.5"), -0.5),
    ],
    ids=lambda value: str(getattr(value, "task", "")),
)
def test_what_is_clearly_impossible_is_infeasible(problem, bound):
    solution = stlguide.solve(problem, time_limit=0)
    assert solution.status == "infeasible" and solution.bound == pytest.approx(bound, 1e-9, 0)


def test_an_uncertain_start_proves_nothing_by_its_mean():
    problem = line("G x >= 0.001", **{"uncertainty.start.x": 1, "uncertainty.probability": 0.1})
    assert not upper_bound(problem).impossible
    assert stlguide.solve(problem, time_limit=0).status != "infeasible"


@pytest.mark.parametrize(
    ("problem", "u", "status", "bound"),
    [
        (line("F abs(x - 1) <= 0.3"), 1, "optimal", 0.3),
        (line("F abs(x - 1) <= 0.3"), 0.999, "solved", 0.3),
        (line("F abs(x - 1e-9) <= 3e-10"), 0.999e-9, "solved", 3e-10),
        (line("F x == 1"), 1, "optimal", 0),
        (line("F x >= 1"), 1, "solved", None),
        (line("F x >= 1"), 0, "not solved", None),
        (line("G x >= 0", **{"cost.running": "u^2"}), 0, "optimal", 0),
        (line("G x >= 0", **{"cost.running": "u^2"}), 1e-9, "solved", 0),
        (line("G x >= 0", **{"cost.running": "-u"}), 1, "optimal", -4),
        (line("G x >= 1", **{"cost.running": "u^2"}), 0, "infeasible", None),
        (line("G x >= 0.05", min_robustness=-0.1), 0, "not solved", -0.05),
        # The limit leaves the last sample free, and the cost reads it.
        (line("true", "x + 0 * u <= 0", **{"cost.final": "-x"}), 0, "solved", None),
    ],
)
def test_only_a_run_at_its_bound_is_optimal(problem, u, status, bound):
    assert proven(problem, replay(problem, [[u]] * problem.steps)) == pytest.approx((status, bound))


def test_a_negative_margin_counts_an_arrival_as_early_as_it_allows():
    entries = {"min_robustness": -0.6, "cost.arrival.goal": 1}
    solution = stlguide.solve(line("F goal", **entries))
    assert solution.solved and solution.robustness >= 0 and solution.cost == pytest.approx(1.5)


# Going d along an axis in the time T costs d^2 / T, and the task itself 0.1.
@pytest.mark.parametrize(
    ("weights", "least"),
    [
        ({"near": 0.001}, 0.01),
        ({"near": 0.25}, 0.5 + 0.5),
        ({"beyond": 1}, 10),
        ({"near": 0.25, "high": 0.01}, 1 + 0.1),
        ({"near": 0.001, "high": 1}, 0.01 + 4 + 4),
        ({"near": 0.25, "high": 1}, 1 + 8),
        ({"near": 0.25, "beyond": 1, "high": 0.01}, 1 + 10 + 0.1),
        ({"goal": 0.25, "high": 0.01, "near": 0.5}, 0.9 + 0.1 + 2 / 3 + 0.75),
    ],
    ids=str,
)
def test_only_the_arrivals_that_are_worth_it_are_made(weights, least):
    entries = {f"cost.arrival.{place}": weight for place, weight in weights.items()}
    solution = stlguide.solve(stlguide.loads(PLANE, entries))
    assert solution.solved and solution.cost == pytest.approx(0.1 + least, rel=0.01)


def test_a_place_that_the_task_forbids_is_paid_for():
    entries = {"task": "F goal & G !near", "cost.arrival.near": 1, "min_robustness": 0.01}
    solution = stlguide.solve(stlguide.loads(PLANE, entries))
    assert solution.solved and solution.cost == pytest.approx(10.102, rel=1e-3)


@pytest.mark.parametrize(
    ("task", "distance"),
    [
        ("F floor(x) > 1", 2),
        ("F floor(x) <= -2", 1),
        ("F !(floor(2 * x) < 3)", 1.5),
        ("F floor(x) == 2", 2),
        ("F where(x - 2, 1, -1) >= 0", 2),
        ("F where(x - 1, x - 3, -1) >= 0", 3),
    ],
)
def test_a_comparison_with_no_slope_is_met_at_its_edge(task, distance):
    solution = stlguide.solve(line(task, **{"cost.running": "u^2"}))
    assert solution.solved and solution.method == "auto"
    assert solution.cost == pytest.approx(distance**2 / 4, rel=0.01)
