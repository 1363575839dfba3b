"""Tours that are priced under the dynamics, and the ways and places that they are made of."""

import numpy as np
import pytest
from hard_scenes import scene

import stlguide
from stlguide.planning.efforts import motion_of
from stlguide.planning.grid import Grid
from stlguide.planning.roadmap import are_free, unblocked
from stlguide.planning.scene import Scene
from stlguide.planning.sketch import Sketcher
from stlguide.runtime.budget import Budget


def grid_of(problem):
    return Grid(Scene(problem), problem.steps, problem.dt)


def linear(rates, start, cost, task="F x >= 1"):
    return stlguide.loads(f"""
        task = "{task}"
        horizon = 8
        dt = 0.2
        [system]
        inputs = ["a"]
        start = {{ x = 0, v = {start} }}
        rate = {{ x = "v", v = "{rates}" }}
        [cost]
        running = "{cost}"
    """)


@pytest.mark.parametrize("seed", range(6))
def test_the_price_of_timed_points_is_what_the_solver_pays_for_them(seed):
    rng = np.random.default_rng(seed)
    drag, drift, speed, weight = rng.uniform([-0.2, -1, -1, 0], 1).round(2)
    stages, points = np.sort(rng.choice(np.arange(5, 41, 5), 3, replace=False)), rng.normal(size=3)
    model = f"a - {drag} * v + {drift}", speed, f"(a - 0.3)^2 + {weight} * v^2"
    calls = zip((0.2 * stages).round(1), points, strict=True)
    timed = (f"F[{time},{time}] abs(x - {x}) <= 1e-5" for time, x in calls)
    problem = linear(*model, " & ".join(timed))
    extra = stlguide.solve(problem).cost - stlguide.solve(linear(*model, "G x >= -1e3")).cost

    grid = grid_of(problem)
    (covariance,), free = motion_of(grid, 0.0)
    residuals = points / grid.scene.size[0] - free[stages, 0]
    price = residuals @ np.linalg.solve(covariance[np.ix_(stages, stages)], residuals)
    assert price * problem.dt / 2 == pytest.approx(extra, rel=0.01)


def test_a_drone_goes_round_a_tower_since_climbing_over_it_is_dearer():
    problem = stlguide.loads(scene("inspection", 0)).replace(dt=0.25)
    sketches = Sketcher(grid_of(problem))(np.random.default_rng(0), Budget())
    assert sketches.trajectories[:6, :, 2].max() < 11


def rover(task):
    return stlguide.Problem(stlguide.single_integrator(2), [0, 0], task, 10, 0.5, 0.02)


@pytest.mark.parametrize("when", ["F", "F G[0,1]", "G[5,6]", "x <= 9 U G[0,1]"])
def test_goals_are_landmarks_however_long_they_last_and_obstacles_are_not(when):
    task = f"({when} norm(x - 6, y) <= 0.5) & G norm(x, y + 7) >= 1"
    landmarks = Scene(rover(task)).landmarks
    assert landmarks[:, 0].max() > 5.5 and landmarks[:, 1].min() > -0.5


def test_a_goal_on_inputs_may_last():
    assert Scene(rover("F G[0,1] ux >= 0.5")).reads_inputs


def test_a_goal_whose_near_side_is_walled_up_has_free_places():
    goal, wall = "box((x, y), (6, -1), (7, 1))", "box((x, y), (5, -2), (6.8, 2))"
    own = Scene(rover(f"F {goal} & G !{wall}"))
    margin = next(own.form.root.goals()).margin
    near = np.array([[6.03, y] for y in (-0.9, 0, 0.9)])
    places = unblocked(own, margin, near)
    assert are_free(own, places).all() and (abs(places - [6.5, 0]) <= [0.5, 1]).all()
