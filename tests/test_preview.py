from functools import partial
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES
from scipy.optimize import minimize

import stlguide
from stlguide.guided.preview import plans
from stlguide.guided.preview.model import LocalModel

learn = partial(stlguide.solve, method="pi2")


def chain(order, cost="u^2", rate="u", task="F (x0 >= 1)"):
    rates = "\n".join(f'rate.x{i} = "x{i + 1}"' for i in range(order - 1))
    return stlguide.loads(f"""
        task = "{task}"
        horizon = 2
        dt = 0.05
        cost.running = "{cost}"
        [system]
        start = {{ {", ".join(f"x{i} = 0" for i in range(order))} }}
        inputs = ["u"]
        limits = ["abs(u) <= 10"]
        {rates}
        rate.x{order - 1} = "{rate}"
    """)


@pytest.mark.parametrize("seed", range(5))
def test_a_linear_system_is_recovered_from_rollouts_though_some_ran_wild(seed):
    random = np.random.default_rng(seed)
    n, m = random.integers(1, 5), random.integers(1, 3)
    a, b = np.eye(n) + 0.05 * random.normal(size=(n, n)), 0.1 * random.normal(size=(n, m))
    runs = np.zeros((12, 41, n + m))
    runs[..., n:] = random.normal(size=(12, 41, m))
    for k in range(40):
        runs[:, k + 1, :n] = runs[:, k, :n] @ a.T + runs[:, k, n:] @ b.T
    runs[-3:] = 1e6 * random.normal(size=runs[-3:].shape)
    model = LocalModel(runs[0], runs, n)
    planned = model.base + model.response @ random.normal(size=model.response.shape[-1])
    defects = planned[1:, :n] - planned[:-1, :n] @ a.T - planned[:-1, n:] @ b.T
    assert abs(defects / model.size[:n]).max() < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_the_least_distance_solution_is_that_of_a_general_solver(seed):
    random = np.random.default_rng(seed)
    normals = random.normal(size=(9, 4))
    bounds = normals @ np.r_[random.normal(size=3), 1] - random.random(9)
    rows = {"type": "ineq", "fun": lambda v: np.r_[normals @ v - bounds, v[-1] + 0.1]}
    expected = minimize(lambda v: v @ v / 2, np.zeros(4), constraints=rows, tol=1e-12).x
    found, _ = plans._nearest(np.c_[normals, bounds], -0.1)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(("order", "least"), [(2, 3 / 8), (3, 5 / 8), (4, 63 / 32)])
def test_the_least_energy_is_found_through_several_integrators(order, least):
    solution = learn(chain(order), rollouts=125, settings=stlguide.Settings(candidates=1))
    assert solution.solved and solution.cost < 1.02 * least


def test_a_cost_with_a_kink_is_brought_near_its_least():
    # Full thrust for the time s, where 10 (2 s - s^2 / 2) = 1.
    solution = learn(chain(2, cost="abs(u)"), rollouts=250)
    assert solution.solved and solution.cost < 1.1 * 10 * (2 - 3.8**0.5)


def test_a_planned_policy_holds_an_unstable_system_from_another_start():
    problem = chain(2, rate="u + 4 * x0", task="F[0,1.5] G (0.5 <= x0 <= 1.5)")
    solution = learn(problem.replace(min_robustness=0.1), rollouts=125)
    state = np.array([-0.05, 0.0])
    for time in problem.times[:-1]:
        state = problem.dynamics.step(np.r_[state, solution.policy(state, time)], time)
    assert solution.solved and abs(state[0] - solution.states[-1, 0]) < 0.03


def test_learning_ends_early_once_a_fresh_start_finds_nothing_better():
    assert learn(chain(2)).rollouts < 1000


def test_with_no_cost_a_roomier_route_is_sought():
    problem = stlguide.load(EXAMPLES / "stlpy-narrow-passage-margin.toml")
    assert learn(problem).robustness > 0.39


def test_an_equality_is_met_exactly():
    assert learn(stlguide.load(Path(__file__).parent / "data/cases/terminal-equality.toml")).solved
