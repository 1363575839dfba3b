"""What is called solved is true of the real system."""

import json
from pathlib import Path

import numpy as np
import pytest
from soundness import KINDS, WALLS, contradiction, draw

import stlguide
from stlguide.evaluate.judge import replay

CASES = Path(__file__).parent / "data" / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
DRAWS = [0, 5, 11, 12, 15, 22, 27, 30, 37, 38, 49, 54, 79]  # among the quickest of each kind


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.toml")))
def test_a_case_gives_its_known_result(name):
    solution, expected = stlguide.solve(stlguide.load(CASES / f"{name}.toml")), EXPECTED[name]
    assert solution.solved == expected["solved"]
    for figure in expected.keys() - {"solved"}:
        assert getattr(solution, figure) == pytest.approx(expected[figure], rel=0.02)
    if name == "sine-product":
        assert (solution.status, solution.bound) == ("optimal", 0.5)
    else:
        assert solution.status == ("solved" if solution.solved else "not solved")
        # Without the dynamics, all that is known is that an effort is not negative.
        assert solution.bound == (None if name == "stock-limit" else 0)


def test_the_draws_cover_every_kind_of_system_and_wall():
    assert {made.kind for made in map(draw, DRAWS)} == set(KINDS)
    assert {made.wall[0] for made in map(draw, DRAWS)} == set(WALLS)


@pytest.mark.parametrize("seed", DRAWS)
def test_scipy_bears_out_a_solved_draw(seed):
    made = draw(seed)
    solution = stlguide.solve(stlguide.loads(made.text))
    assert solution.solved and contradiction(made, solution.states, solution.inputs) is None


@pytest.mark.parametrize("seed", [25, 27, 30])
def test_scipy_and_the_judge_both_catch_a_plan_that_jumps_the_wall(seed):
    made = draw(seed)
    problem = stlguide.loads(made.text)
    jump = stlguide.solve(problem.replace(between_samples=False))
    assert jump.solved and "enters the wall" in contradiction(made, jump.states, jump.inputs)
    assert "between samples" in replay(problem, jump.inputs).faults[0]


def test_scipy_catches_a_state_that_does_not_follow():
    made = draw(25)
    solution = stlguide.solve(stlguide.loads(made.text))
    states = solution.states.copy()
    states[3] += 1e-5 * np.ptp(states, axis=0)
    assert contradiction(made, states, solution.inputs).startswith("step 2 does not follow")
