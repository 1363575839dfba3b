import pytest
from random_problems import random_problem
from stlpy_scenes import KINDS, stlpy_scene

import stlguide
from stlguide.evaluate.judge import rank, replay


def test_a_random_problem_is_solved_by_its_witness_and_fixed_by_its_seed():
    made = [random_problem(seed) for seed in range(40)]
    assert all(replay(stlguide.loads(one.text), one.witness).solved for one in made)
    assert len({one.system for one in made}) >= 8 and len({one.shape for one in made}) >= 8
    assert random_problem(7).text == made[7].text


@pytest.mark.parametrize("seed", range(2, 5))
def test_a_random_problem_is_solved_no_worse_than_by_its_witness(seed):
    made = random_problem(seed)
    problem = stlguide.loads(made.text)
    solution, witness = stlguide.solve(problem), replay(problem, made.witness)
    assert solution.solved and rank(problem, solution.run) <= rank(problem, witness)


@pytest.mark.parametrize("kind", KINDS)
def test_new_stlpy_scenes_load_and_differ(kind):
    first, second = (stlguide.loads(stlpy_scene(kind, seed)) for seed in (0, 1))
    assert first.task != second.task
    assert stlguide.loads(stlpy_scene(kind, 0, cost=False)).cost is None
