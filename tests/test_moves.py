"""How the neighbours of a plan, and the places at which a condition holds, are found."""

import gc
from dataclasses import replace

import numpy as np
import pytest
import small

import stlguide
from stlguide.planning import settings
from stlguide.planning.descent import Descent
from stlguide.planning.grid import Grid
from stlguide.planning.moves import Move, Neighbours
from stlguide.planning.moves_kernel import Urn, binding
from stlguide.planning.scene import Scene
from stlguide.planning.timing_kernel import shifts
from stlguide.runtime.budget import Budget


def crossing(task):
    system = stlguide.single_integrator(2)
    return Scene(stlguide.Problem(system, [0, 0], task, 10, 0.25, 0.05, "ux^2 + uy^2"))


@pytest.mark.parametrize("seed", range(5))
def test_an_urn_gives_each_positive_place_once(seed):
    rng = np.random.default_rng(seed)
    weights = rng.choice([-1, 0, np.nan, 1e-30, 1, 1e30], (4, 7))
    before = weights.copy()
    assert sorted(Urn(weights, rng)) == np.flatnonzero(weights > 0).tolist()
    np.testing.assert_array_equal(weights, before)


def test_an_urn_draws_in_proportion():
    rng, weights = np.random.default_rng(0), np.array([0.1, 0, 0.6, 0.3])
    drawn = np.bincount([next(Urn(weights, rng)) for _ in range(4000)])
    assert drawn / 4000 == pytest.approx(weights, abs=0.03)


def test_only_the_ends_of_a_required_stretch_are_edges():
    required = np.array([[1, 1, 0, 1, 1, 1, 0, 1, 1]] * 2, bool)
    inside, at_edges = binding(np.ones(required.shape), required, np.array([True, False]))
    assert (inside[0] == required[0]).all() and not inside[1].any()
    assert np.flatnonzero(at_edges).tolist() == [1, 3, 5, 7]


@pytest.mark.parametrize("seed", range(5))
def test_shifts_keep_events_in_order_and_forecast_by_the_hamiltonian(seed):
    rng = np.random.default_rng(seed)
    events = np.sort(rng.choice(np.arange(1, 40), 4, replace=False))
    lengths = np.diff(events, prepend=0, append=40)
    rates = rng.normal(size=5)
    stages, gain, distance = shifts(rates.repeat(lengths), events, 8, False)
    moved = np.diff(stages, prepend=0, append=40)
    assert (moved >= 0).all() and (distance == abs(stages - events).max(1)).all()
    assert gain == pytest.approx((lengths - moved) @ rates)
    assert (shifts(rates.repeat(lengths), events, 8, True)[1] <= gain + 1e-12).all()


@pytest.mark.parametrize("obstacle", ["norm(x - 2, y - 0.2) >= 0.6", "abs(x - 2) > 1 | abs(y) > 1"])
def test_some_neighbour_passes_an_obstacle_on_its_other_side(obstacle):
    grid = Grid(crossing(f"F norm(x - 4, y) <= 0.2 & G ({obstacle})"), 40, 0.25)
    guess = np.c_[0.4 * grid.times, 1.5 * np.sin(np.pi * grid.times / 10), np.zeros((41, 2))]
    plan = grid.solve(guess[None], settings.ROUGH, Budget())[0]
    moves, _ = Neighbours(grid, np.random.default_rng(0), local=False)(plan)
    others = np.array([move.trajectory for move in moves if move.new_route])
    plans = [each for each in grid.solve(others, settings.ROUGH, Budget()) if not each.violation]
    assert plan.trajectory[20, 1] > 0.5 and any(each.trajectory[20, 1] < -0.3 for each in plans)


def test_a_descent_resumes_a_polish_that_ran_out_of_iterations():
    grid = Grid(crossing("F[10,10] norm(x - 4, y) <= 0.25"), 40, 0.25)
    guess = np.c_[0.4 * grid.times, 3 * np.sin(np.pi * grid.times / 10), np.zeros((41, 2))]
    (plan,) = grid.solve(guess[None], replace(settings.ROUGH, iterations=12), Budget())
    assert plan.hurried and plan.objective > 1.1 * 3.8**2 / 10

    def only_itself(plan):
        return iter([Move(plan.trajectory)]), 0.0

    *_, (best,) = Descent(grid, only_itself, settings.NEARBY, Budget(), 10, np.inf)([plan])
    assert not best.hurried and best.objective == pytest.approx(3.8**2 / 10, rel=0.005)


@pytest.mark.parametrize("goal", ["norm(x - 3, y + 1) <= 0.2", "x * y >= 4", "x - y^2 >= 2"])
def test_projected_points_meet_the_condition_with_its_margin(goal):
    scene = crossing(f"F {goal}")
    (margin,) = (predicate.margin for predicate in scene.form.predicates)
    points = np.c_[np.random.default_rng(0).uniform(-3, 3, (150, 2)), np.zeros((150, 3))]
    found, margins = scene.project(margin, points)
    assert margins == pytest.approx(scene.slopes((margin,), np.c_[found, points[:, 2:]])[0][0])
    assert (margins >= 0.05).mean() > 0.8


@pytest.mark.parametrize("threshold", [0, 700, 10**7])
def test_a_solve_leaves_the_garbage_collector_as_it_was(threshold):
    usual = gc.get_threshold()
    gc.set_threshold(threshold)
    try:
        assert stlguide.solve(stlguide.loads(small.TEXT)).solved
        assert gc.get_threshold() == (threshold, *usual[1:])
    finally:
        gc.set_threshold(*usual)
