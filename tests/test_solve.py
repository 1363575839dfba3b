"""The default method, on problems whose optimum is known from elsewhere or by hand."""

import math
import subprocess
import sys

import numpy as np
import pytest
from conftest import BEST, EXAMPLES

import stlguide
from stlguide.evaluate.judge import replay

ENERGY = "ux^2 + uy^2"


def plane(task, horizon=10, dt=0.1, margin=0.05, cost=ENERGY, speed=1, rates=("ux", "uy"), **more):
    equations = tuple(stlguide.parse(f"{rate} >= 0").left for rate in rates)
    limits = (stlguide.parse(f"norm(ux, uy) <= {speed}"),)
    system = stlguide.System(("x", "y"), ("ux", "uy"), equations, limits=limits)
    return stlguide.Problem(system, (0, 0), task, horizon, dt, margin, cost, **more)


def line(task, equation="u", limits=(), start=0, **more):
    equations = (stlguide.parse(f"{equation} >= 0").left,)
    system = stlguide.System(("x",), ("u",), equations, limits=tuple(map(stlguide.parse, limits)))
    return stlguide.Problem(system, (start,), task, **more)


def between_samples(solution):
    """Points along the straight steps of a single integrator."""
    shares = np.linspace(0, 1, 400)[:, None, None]
    return (solution.states[:-1] + shares * np.diff(solution.states, axis=0)).reshape(-1, 2).T


@pytest.mark.parametrize("name", sorted(BEST))
def test_every_example_is_solved_as_well_as_the_best_known(name, solved_example):
    solution, best = solved_example(name), BEST[name]
    assert solution.solved
    if "cost" in best:
        assert solution.cost <= 1.01 * best["cost"]
    else:
        assert solution.robustness >= 0.99 * best["robustness"]
    np.testing.assert_allclose(
        replay(solution.problem, solution.inputs).states, solution.states, atol=1e-9
    )
    np.testing.assert_allclose(
        solution.policy(solution.states[3], 3 * solution.problem.dt), solution.inputs[3], atol=1e-9
    )


def test_a_seed_gives_one_result():
    problem = stlguide.load(EXAMPLES / "crossing.toml")
    np.testing.assert_array_equal(*(stlguide.solve(problem, seed=3).inputs for _ in range(2)))


def test_the_default_method_needs_no_jax():
    code = "import stlguide as s, sys; s.solve(s.load(sys.argv[1])); print('jax' in sys.modules)"
    assert (
        subprocess.check_output(
            [sys.executable, "-c", code, EXAMPLES / "paper-a.toml"], text=True
        ).strip()
        == "False"
    )


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_units_do_not_matter(unit):
    task = "F norm(x - 4 * m, y) <= 0.5 * m & G norm(x - 2 * m, y - 0.1 * m) >= m"
    solution = stlguide.solve(plane(task, margin=0.05 * unit, speed=unit, definitions={"m": unit}))
    tangent, radius = math.sqrt(4.01 - 1.05**2), 1.05
    arc = math.pi - 2 * math.atan(0.05) - 2 * math.atan(tangent / radius)
    assert solution.cost == pytest.approx(
        (2 * tangent + radius * arc - 0.45) ** 2 / 10 * unit**2, rel=2e-3
    )


def test_eight_goals_in_any_order():
    angles = np.random.default_rng(0).permutation(8) * math.pi / 4
    task = " & ".join(
        f"F norm(x - {3 * math.cos(a):.6f}, y - {3 * math.sin(a):.6f}) <= 0.06" for a in angles
    )
    solution = stlguide.solve(plane(task, horizon=40, speed=2))
    assert solution.solved and solution.cost <= (3 + 7 * 6 * math.sin(math.pi / 8)) ** 2 / 40


def test_a_way_out_of_a_trap():
    walls = [
        "box((x, y), (1, -2), (1.1, 2))",
        "box((x, y), (-2, 1.9), (1.1, 2))",
        "box((x, y), (-2, -2), (1.1, -1.9))",
    ]
    solution = stlguide.solve(
        plane(f"F norm(x - 2, y) <= 0.2 & G !({' | '.join(walls)})", horizon=15)
    )
    assert solution.solved and solution.states[:, 0].min() < -2


@pytest.mark.parametrize(
    ("cost", "least"),
    [("abs(ux) + abs(uy)", 4), ("norm(ux, uy)", math.sqrt(10)), ({"arrival": {"there": 1}}, 3.2)],
)
def test_costs_with_kinks_and_costs_of_arrival(cost, least):
    problem = plane("F there", cost=cost, definitions={"there": "x >= 2.95 & y >= 0.95"})
    assert stlguide.solve(problem).cost == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize(
    ("obstacle", "is_inside"),
    [
        ("5 <= x <= 5.05 & -3 <= y <= 3", lambda x, y: (abs(x - 5.025) < 0.025) & (abs(y) < 3)),
        ("norm(x - 4.7, y) <= 0.3", lambda x, y: np.hypot(x - 4.7, y) < 0.3),
        (
            "((x - 4.7) / 0.15)^2 + (y / 3)^2 <= 1",
            lambda x, y: np.hypot((x - 4.7) / 0.15, y / 3) < 1,
        ),
    ],
)
def test_no_step_passes_through_an_obstacle(obstacle, is_inside):
    problem = plane(f"F norm(x - 10, y) <= 0.5 & G !({obstacle})", horizon=6, dt=1, speed=5)
    jumping = stlguide.solve(problem.replace(between_samples=False))
    assert jumping.solved and is_inside(*between_samples(jumping)).any()
    assert "between samples" in replay(problem, jumping.inputs).faults[0]
    solution = stlguide.solve(problem)
    assert solution.solved and not is_inside(*between_samples(solution)).any()


def test_a_plan_without_a_margin_stays_outside_between_samples():
    solution = stlguide.solve(plane("F x >= 4 & G norm(x - 2, y - 0.1) > 1", margin=0, dt=0.5))
    x, y = between_samples(solution)
    assert solution.solved and np.hypot(x - 2, y - 0.1).min() >= 1 - 1e-9


@pytest.mark.parametrize(
    "problem",
    [
        line(
            "G abs(x) <= 1 & F[8,10] x >= 0.5",
            "5 * x + u",
            start=0.1,
            horizon=10,
            dt=0.05,
            cost="u^2",
        ),
        line("F x >= 3", "x^2 + u + sqrt(x)", ["abs(u) <= 5"], 1, horizon=2, dt=0.05, cost="u^2"),
        line("F[0,4] x >= 2", limits=["abs(u) <= 0.5"], horizon=4, dt=1, cost="u^2"),
        line("G[1,2] u >= 0.5 & F[3,4] u <= -0.5", horizon=5, dt=0.1, cost={"final": "u^2 + x^2"}),
        line("F x >= 0.5", limits=["abs(u) <= 1"], horizon=1, dt=1),
        line("F G x >= 1", "200 * (u - x)", ["abs(u) <= 2"], horizon=5, dt=0.005, cost="u^2"),
        plane("F x >= 2 & F y >= 1", rates=("ux - max(-0.1, min(0.1, ux))", "uy")),
    ],
    ids=["unstable", "nan nearby", "at the limit", "inputs", "one step", "stiff", "dead zone"],
)
def test_awkward_systems(problem):
    assert stlguide.solve(problem).solved


def test_a_passage_exactly_two_margins_wide():
    walls = "!(1 <= x <= 2 & y >= 0.64) & !(1 <= x <= 2 & y <= 0.04)"
    solution = stlguide.solve(plane(f"F x >= 3 & G ({walls})", margin=0.3, dt=0.5))
    assert solution.solved and solution.robustness == pytest.approx(0.3, abs=1e-9)


def test_pi2_takes_over_where_derivatives_are_useless():
    rates = ("floor(4 * ux + 0.5) / 4", "floor(4 * uy + 0.5) / 4")
    solution = stlguide.solve(plane("F norm(x - 2, y - 3) <= 0.4", rates=rates))
    assert solution.solved and solution.method == "pi2"


def test_dynamics_that_always_blow_up_are_not_solved():
    problem = line("G x >= 0", "x^3 + u", ["abs(u) <= 0.1"], 2, horizon=5, dt=0.1, cost="u^2")
    solution = stlguide.solve(problem)
    assert not solution.solved and "not finite" in solution.run.faults[0]


def test_a_goal_out_of_reach_gets_advice_but_no_claim():
    solution = stlguide.solve(plane("F[0,2] goal", definitions={"goal": "norm(x - 3, y) <= 0.2"}))
    advice = " ".join(solution.advice)
    assert not solution.solved and solution.robustness == pytest.approx(-0.8, abs=1e-2)
    assert (
        "goal (t = 2)" in advice and "limits on inputs" in advice and "1.5 times as long" in advice
    )
    assert "impossible" not in advice


def test_what_is_proven_impossible_is_called_so():
    definitions = {"goal": "1 <= x <= 1.4", "rock": "norm(x, y) <= 0.3", "far": "y >= 9"}
    too_wide = stlguide.solve(plane("F goal", margin=0.3, definitions=definitions)).advice
    assert (
        "impossible: goal never has more than 0.2" in too_wide[0]
        and "min_robustness = 0.19" in too_wide[1]
    )
    inside = stlguide.solve(plane("G (!far & !rock)", definitions=definitions)).advice
    assert "impossible: !rock has robustness -0.3 at the start" in inside[0]


def test_a_time_limit_returns_a_judged_plan():
    solution = stlguide.solve(stlguide.load(EXAMPLES / "clutter.toml"), time_limit=0)
    assert solution.stopped == "time limit" and solution.states.shape == (601, 4)
    assert solution.solved == replay(solution.problem, solution.inputs).solved


def test_an_interruption_keeps_the_best_plan_so_far():
    def interrupt(progress):
        if not seen:
            seen.append(progress)
            raise KeyboardInterrupt

    seen = []
    solution = stlguide.solve(stlguide.load(EXAMPLES / "clutter.toml"), observer=interrupt)
    assert solution.stopped == "interrupted" and solution.solved


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "pi"}, "did you mean 'pi2'"),
        ({"seed": -1}, "seed"),
        ({"trials": 3}, "no plant"),
        ({"method": "auto", "rollouts": 5}, "rollouts belongs"),
        ({"time_limit": math.nan}, "time_limit"),
    ],
)
def test_senseless_options_are_refused(options, message):
    with pytest.raises(stlguide.InputError, match=message):
        stlguide.solve(plane("F x >= 1"), **options)
