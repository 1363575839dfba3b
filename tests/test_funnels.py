import numpy as np
import pytest
from conftest import EXAMPLES
from test_schedule import random_formula

import stlguide
from stlguide.guided.funnels.derive import Outline, Shape
from stlguide.guided.funnels.table import PredicateTable
from stlguide.guided.funnels.written import Written
from stlguide.stl.robustness import evaluate

SYSTEM = stlguide.System(("a", "b", "c"), ("u",), (stlguide.signal("u"),) * 3)


def random_shape(outline, random, batch):
    delays = outline.admissible(random.normal(0, 3, (batch, len(outline.events))))
    depth, sag, straightness = random.uniform(0, [[3], [1], [1]], (3, batch))
    return Shape(delays, depth, sag, straightness, np.zeros((len(outline.required), batch)))


def plain_shape(outline, straightness):
    delays, lift = np.zeros((1, len(outline.events)), int), np.zeros((len(outline.required), 1))
    return Shape(delays, np.ones(1), np.zeros(1), np.full(1, straightness), lift)


def random_outlines(random, count):
    """Outlines of random formulas, read off random trajectories, with their signals."""
    while count:
        try:
            problem = stlguide.Problem(SYSTEM, [0, 0, 0], random_formula(random, 3), 20, 1)
        except stlguide.InputError:  # too long for the horizon
            continue
        table, states = PredicateTable(problem), random.normal(size=(3, 21))
        margins = table.tape.stacked(*states, 0, problem.times)
        yield Outline.read_off(table, margins, random.uniform(0, 0.5)), states
        count -= 1


@pytest.mark.parametrize("seed", range(4))
def test_margins_that_keep_to_derived_funnels_meet_the_task_with_its_margin(seed):
    random, moved = np.random.default_rng(seed), 0
    for outline, _ in random_outlines(random, 40):
        shape = random_shape(outline, random, 8)
        # The funnels themselves are the worst margins that keep to them.
        worst = outline.funnels(shape).lower
        assert (outline.table.read(worst).robustness >= outline.level).all()
        moved += shape.delays.any()
    assert moved > 5


@pytest.mark.parametrize("seed", range(2))
def test_a_trajectory_keeps_to_the_funnels_of_its_own_robustness(seed):
    random = np.random.default_rng(seed)
    for outline, states in random_outlines(random, 40):
        problem = outline.table.problem
        level = float(
            evaluate(problem.task, dict(zip("abc", states, strict=True)), problem.times).lower
        )
        own = Outline.read_off(outline.table, outline.reference, level)
        assert (own.reference >= own.funnels(plain_shape(own, 0)).lower[:, 0] - 1e-6).all()


def test_the_papers_task_gets_a_ramp_to_its_deadline_and_level_floors():
    table = PredicateTable(stlguide.load(EXAMPLES / "paper-b.toml"))
    outline = Outline.read_off(table, table.at_rest(), 0.05)
    lower = dict(
        zip(table.labels, outline.funnels(plain_shape(outline, 1)).lower[:, 0], strict=True)
    )
    start = 0.2 - np.hypot(1.2, 2.6)
    np.testing.assert_allclose(lower["goal"], np.interp(range(501), [0, 300], [start, 0.05]))
    assert (lower["!rock"] == 0.05).all()
    assert outline.admissible(np.array([[-40.0], [40.0]])).tolist() == [[-40], [0]]


def test_predicates_have_one_order_however_the_formula_is_written():
    problem = stlguide.load(EXAMPLES / "paper-a.toml")
    reordered = problem.replace(task="G !pond & (!rock U[0,9] goal)")
    assert PredicateTable(problem).margins == PredicateTable(reordered).margins


def test_a_funnel_for_a_predicate_that_the_task_lacks_is_refused():
    problem = stlguide.load(EXAMPLES / "paper-a.toml").replace(funnels={"rock": {"lower": "0"}})
    with pytest.raises(stlguide.InputError, match=r"of rock: the task's predicates are .*!rock"):
        Written.of(PredicateTable(problem))
