import numpy as np
import pytest

import stlguide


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
