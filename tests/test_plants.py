import math

import numpy as np
import pytest
import small
from conftest import BEST, EXAMPLES

import stlguide
from stlguide.synthesis.plants.regression import Fit
from stlguide.synthesis.plants.residual import learn
from stlguide.synthesis.plants.trials import run_trial

PROBLEM = stlguide.loads(small.TEXT)


@pytest.mark.parametrize("name", ["paper-b", "unicycle"])
def test_the_reference_plants(name):
    real = stlguide.load(EXAMPLES / f"{name}-real.toml")
    model = stlguide.load(EXAMPLES / f"{name}.toml")
    solution = stlguide.solve(model, plant=stlguide.ModelPlant(real), trials=20)
    assert solution.details["first_solved_trial"] <= 5
    assert solution.solved and solution.cost < 1.01 * BEST[f"{name}-real"]["cost"]
    again = stlguide.simulate(real, solution.policy)
    np.testing.assert_array_equal(again.states, solution.states)


def test_the_plant_is_only_stepped_forward_within_limits_and_budget():
    plant = small.Recorded()
    solution = stlguide.solve(PROBLEM, plant=plant, trials=3)
    assert solution.solved and len(plant.trials) == solution.rollouts == 3
    for calls in plant.trials:
        states, inputs, times = map(np.array, zip(*calls, strict=True))
        np.testing.assert_array_equal(times, PROBLEM.times[:-1])
        following = [small.windy(*call) for call in calls]
        np.testing.assert_array_equal(states, [PROBLEM.start, *following[:-1]])
        assert np.linalg.norm(inputs, axis=1).max() <= 1.5


def test_it_reaches_the_plants_own_optimum_and_stops():
    def in_place(x, u, t):
        x[:], u[:] = small.windy(x, u, t), 0
        return x

    solution = stlguide.solve(PROBLEM, plant=in_place, seed=3)
    assert solution.cost == pytest.approx(
        stlguide.solve(stlguide.loads(small.WINDY_TEXT)).cost, 0.005
    )
    assert solution.rollouts < 12


def test_an_exact_model_needs_two_trials():
    solution = stlguide.solve(PROBLEM, plant=stlguide.ModelPlant(PROBLEM))
    assert solution.rollouts == 2
    assert solution.cost == pytest.approx(stlguide.solve(PROBLEM).cost, 1e-3)


class Lagging:
    def __call__(self, x, u, t):
        self.felt = 0.3 * u + (0.7 * self.felt if t else 0)
        return small.windy(x, self.felt, t)


@pytest.mark.parametrize(
    "plant",
    [
        lambda x, u, t: x + 0.1 * (u - np.clip(u, -0.1, 0.1)),
        lambda x, u, t: x + 0.1 * (u - 0.3 * (x[0] > 1)),
        lambda x, u, t: x + 0.1 * (u + 0.2 * math.sin(3 * t)),
        Lagging(),
    ],
    ids=["dead zone", "jump", "gusts in time", "lag"],
)
def test_what_no_smooth_function_of_the_state_explains(plant):
    assert stlguide.solve(PROBLEM, plant=plant, trials=6).solved


def test_on_a_noisy_plant_success_is_not_luck():
    plant = stlguide.ModelPlant(stlguide.loads(small.WINDY_TEXT, {"uncertainty.noise.y": 0.01}))
    solution = stlguide.solve(PROBLEM, plant=plant, trials=8)
    runs = [stlguide.simulate(PROBLEM, solution.policy, plant=plant, seed=s) for s in range(100)]
    assert solution.solved and sum(run.solved for run in runs) >= 90


def share_passed(solution, plant):
    runs = (stlguide.simulate(PROBLEM, solution.policy, plant=plant, seed=s) for s in range(100))
    return np.mean([run.solved for run in runs])


@pytest.mark.parametrize(("method", "trials"), [("auto", 20), ("pi2", 400)])
def test_a_noisy_plant_is_solved_by_fresh_runs(method, trials):
    plant = small.Noisy(0.01)
    solution = stlguide.solve(PROBLEM, plant=plant, method=method, trials=trials)
    assert solution.solved and plant.runs == solution.details["trials"] <= trials
    passed, runs = solution.details["fresh_runs_passed"], solution.details["fresh_runs"]
    assert runs >= 5 and f"{passed} of {runs} fresh runs passed" in solution.advice[0]
    assert share_passed(solution, plant) >= 0.9


@pytest.mark.parametrize(
    ("method", "trials", "seeds"), [("auto", 2, 8), ("auto", 4, 3), ("pi2", 64, 3)]
)
def test_a_lucky_trial_solves_nothing(method, trials, seeds):
    """One plant in three is lucky within two trials, so the fewer trials, the more plants."""
    plants = [small.Noisy(0.1, seed) for seed in range(seeds)]
    solutions = [stlguide.solve(PROBLEM, plant=p, method=method, trials=trials) for p in plants]
    assert any(solution.details["first_solved_trial"] for solution in solutions)
    assert not any(solution.solved for solution in solutions)
    assert max(plant.runs for plant in plants) <= trials


def test_after_fresh_runs_fail_the_margin_is_widened():
    class Gusty(small.Noisy):
        """Nearly calm while the learner sizes its margin."""

        def __call__(self, x, u, t):
            self.sigma = 0.02 if self.runs > 16 else 0.002
            return super().__call__(x, u, t)

    plant = Gusty(0)
    solution = stlguide.solve(PROBLEM, plant=plant, trials=40)
    assert solution.solved and plant.runs <= 40 and share_passed(solution, plant) >= 0.9


@pytest.mark.parametrize(("method", "trials"), [("auto", 4), ("pi2", 16)])
@pytest.mark.parametrize(
    "plant",
    [
        lambda x, u, t: x + 0.1 * u if t < 2 else [1e200, -1e200],
        lambda x, u, t: 1e5 * x + 0.1 * u,
        lambda x, u, t: [1e308, 1e308],
    ],
    ids=["jump", "growth", "at once"],
)
def test_a_plant_that_diverges_but_stays_finite_is_a_failed_trial(plant, method, trials):
    solution = stlguide.solve(PROBLEM, plant=plant, method=method, trials=trials)
    assert not solution.solved and "the plant diverged" in solution.run.faults[0]
    assert np.nanmax(np.abs(solution.states)) < 1e3


def test_large_numbers_are_no_divergence_in_a_problem_of_that_size():
    far = PROBLEM.replace(task="G x >= 1e19", start=[1e20, 0])
    policy = stlguide.solve(PROBLEM).policy
    assert stlguide.simulate(far, policy, plant=small.windy).solved


def test_the_residuals_slopes_are_those_of_its_values():
    policy = stlguide.solve(PROBLEM).policy
    residual = learn(PROBLEM, [run_trial(PROBLEM, small.windy, policy, 0)], None)
    points, times = np.random.default_rng(0).normal(size=(20, 4)) * 2, np.full(20, 1.0)

    def at(points):
        return residual(points, times)

    steps = [(at(points + h)[0] - at(points - h)[0]) / 2e-5 for h in 1e-5 * np.eye(4)]
    np.testing.assert_allclose(at(points)[1], np.stack(steps, axis=-1), atol=1e-6)


def test_the_regressions_curvature_is_that_of_its_slopes():
    random = np.random.default_rng(0)
    fitted = Fit(np.zeros(1), random.normal(size=(5, 3)), np.array([1, 2, 0.5]), np.ones(5), None)
    points, weights, total = random.normal(size=(4, 3)), random.normal(size=4), np.zeros((4, 3, 3))
    fitted.add_curvature(total, points, weights)
    steps = [fitted.curved(points + h)[1] - fitted.curved(points - h)[1] for h in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(
        total, weights[:, None, None] * np.stack(steps, -1) / 2e-5, atol=1e-6
    )


def test_with_only_the_input_matrix_known():
    solution = stlguide.solve(PROBLEM, plant=small.windy, method="pi2", trials=400)
    assert solution.solved and solution.rollouts <= 400
    assert solution.cost < 1.25 * stlguide.solve(stlguide.loads(small.WINDY_TEXT)).cost
    again = stlguide.simulate(PROBLEM, solution.policy, plant=small.windy)
    assert again.cost == solution.cost


def test_a_plant_too_weak_for_the_task_is_not_solved_and_not_worn_out():
    solution = stlguide.solve(PROBLEM, plant=lambda x, u, t: x + 0.01 * u)
    assert not solution.solved and solution.rollouts < 10
    assert "no plan was found" in solution.advice[0]


@pytest.mark.parametrize(
    "fault",
    [lambda: [math.nan, 0], lambda: [1e200, 0], lambda: 1 / 0],
    ids=["NaN", "divergence", "exception"],
)
def test_a_failed_trial_costs_only_itself(fault):
    plant = small.Recorded(lambda trial, t: fault() if trial == 2 and t > 2 else None)
    solution = stlguide.solve(PROBLEM, plant=plant, trials=5)
    assert solution.solved and "1 of the trials were cut short" in solution.advice[0]
    assert len(plant.trials[1]) == 22  # never stepped after the failure


@pytest.mark.parametrize(
    ("plant", "trials", "message"),
    [
        (lambda x, u, t: None, 5, "next state as 2 numbers"),
        (lambda x, u, t: [1, 2, 3], 5, "next state as 2 numbers"),
        (lambda x, u: x, 5, "never took a step.*TypeError"),
        ("plant.toml", 5, "must be a function"),
        (small.windy, 0, "trials must be"),
        (small.windy, 2.5, "trials must be"),
        (small.windy, "5", "trials must be"),
    ],
)
def test_bad_input(plant, trials, message):
    with pytest.raises(stlguide.InputError, match=message):
        stlguide.solve(PROBLEM, plant=plant, trials=trials)


def test_the_journal_must_be_a_path():
    with pytest.raises(stlguide.InputError, match="journal must be a path, not True"):
        stlguide.solve(PROBLEM, plant=small.windy, journal=True)


def test_a_wrong_executor_is_refused_before_any_work():
    with pytest.raises(stlguide.InputError, match="executor must be"):
        stlguide.solve(PROBLEM, plant=small.windy, executor=4, time_limit=0)
