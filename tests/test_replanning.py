from dataclasses import replace

import numpy as np
import pytest
import small

import stlguide
from stlguide.evaluate.judge import judge


def past(solution, now):
    return solution.states[: now + 1].copy(), solution.inputs[:now]


@pytest.mark.parametrize("name", ["paper-b", "crossing", "patrol", "respond", "stlpy-either-or"])
@pytest.mark.parametrize("share", [0, 0.3, 0.7])
def test_the_rest_of_an_optimal_plan_is_optimal(name, share, solved_example):
    solution = solved_example(name)
    states, inputs = past(solution, int(share * solution.problem.steps))
    again = stlguide.replan(solution, states, inputs)
    assert again.solved and again.cost == pytest.approx(solution.cost, rel=5e-3)
    np.testing.assert_array_equal(again.states[: len(states)], states)


def test_a_push_is_planned_from(solved_example):
    solution = solved_example("paper-a")
    states, inputs = past(solution, 50)
    states[-1] += [0.8, 0]
    again = stlguide.replan(solution, states, inputs)
    assert again.solved and again.cost > solution.cost
    np.testing.assert_allclose(again.policy(states[-1], 1.0), again.inputs[50])


def test_a_visit_in_the_past_counts_for_a_new_task(solved_example):
    solution = solved_example("paper-b")  # at the goal from t = 6 on
    again = stlguide.replan(solution, *past(solution, 310), "F goal & F G y >= 5 & G !rock")
    assert again.solved and again.states[-1, 1] >= 5
    assert again.cost - solution.cost == pytest.approx(
        (5.05 - again.states[310, 1]) ** 2 / 3.8, rel=0.01
    )


def test_what_the_past_broke_stays_broken_and_the_rest_is_still_planned(solved_example):
    solution = solved_example("paper-a")
    again = stlguide.replan(solution, *past(solution, 100), "G y >= 1 & F[8,10] x >= 4")
    assert not again.solved and again.robustness == pytest.approx(-0.1)
    assert again.states[:, 0].max() >= 4


def test_a_past_of_the_wrong_shape_is_refused(solved_example):
    solution = solved_example("paper-a")
    with pytest.raises(stlguide.InputError, match=r"\(k \+ 1, 2\)"):
        stlguide.replan(solution, solution.states[:5], solution.inputs[:5])
    with pytest.raises(stlguide.InputError, match="nothing left"):
        stlguide.replan(solution, solution.states, solution.inputs)


def pushed(solution, now, push):
    states, inputs = past(solution, now)
    states[-1] += push
    return stlguide.replan(solution, states, inputs)


def carried_on(again, now, plant):
    """The judged run in which `plant` follows the new policy from the pushed state."""
    states, inputs = again.states.copy(), again.inputs.copy()
    for k, t in list(enumerate(again.problem.times[:-1]))[now:]:
        inputs[k] = again.policy(states[k], t)
        states[k + 1] = plant(states[k], inputs[k], t)
    return judge(again.problem, states, inputs)


def test_a_replan_succeeds_as_often_as_required():
    problem = stlguide.loads(small.TEXT + "[uncertainty]\nnoise = { x = 0.08, y = 0.08 }")
    again, random = pushed(stlguide.solve(problem), 8, [-0.1, 0.2]), np.random.default_rng(0)
    assert again.solved and again.details["probability_bound"] >= 0.99

    def noisy(x, u, t):
        return x + 0.1 * u + 0.08 * 0.1**0.5 * random.standard_normal(2)

    assert sum(carried_on(again, 8, noisy).solved for _ in range(300)) >= 293


def test_a_replan_that_cannot_reach_the_probability_is_not_solved():
    problem = stlguide.loads(small.TEXT + "[uncertainty]\nnoise = { x = 0.08, y = 0.08 }")
    calm = stlguide.solve(problem.replace(uncertainty=None))
    states, inputs = past(calm, 39)
    states[-1] = [2.499, 1]  # the last step reaches the goal only just
    assert stlguide.replan(calm, states, inputs).solved
    again = stlguide.replan(replace(calm, problem=problem), states, inputs)
    assert again.robustness >= 0.05 and "probability" in again.run.faults[-1]


@pytest.mark.parametrize("push", [[-0.3, -0.3], [0, -0.5]], ids=str)
def test_a_replan_meets_the_task_on_the_plant_that_was_learned(push, learned):
    again = pushed(learned, 10, push)
    assert again.solved and carried_on(again, 10, small.windy).solved
    assert "not been run on the plant" in again.advice[-1]
    twice = pushed(again, 25, [0.2, 0])
    assert twice.solved and carried_on(twice, 25, small.windy).solved


@pytest.fixture(scope="module")
def learned():
    return stlguide.solve(stlguide.loads(small.TEXT), plant=small.windy)


@pytest.mark.parametrize(
    "options",
    [
        {"plant": small.windy, "method": "pi2", "trials": 64},
        {"plant": lambda x, u, t: x + 0.01 * u, "trials": 2},
        {"plant": lambda x, u, t: small.windy(x, u, t) if t < 2 else [np.nan] * 2, "trials": 2},
        {"plant": small.windy, "time_limit": 0},
    ],
    ids=["no model", "failed trials", "trials cut short", "no trial"],
)
def test_a_replan_on_a_model_that_no_success_has_fitted_is_not_solved(options):
    again = pushed(stlguide.solve(stlguide.loads(small.TEXT), **options), 10, [0, 0.1])
    assert not again.solved and "no successful trials" in again.run.faults[-1]
    assert np.isfinite(again.states).all()
