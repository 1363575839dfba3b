"""When visits come, and in which order, where windows and the dynamics have a say."""

import numpy as np
import pytest
from hard_scenes import scene

import stlguide
from stlguide.planning import settings
from stlguide.planning.grid import Grid
from stlguide.planning.routes_kernel import warped
from stlguide.planning.scene import Scene
from stlguide.planning.start import Explorer, Stages, Start
from stlguide.runtime.budget import Budget


def shuttle(task, horizon=12):
    system = stlguide.single_integrator(1)
    return stlguide.Problem(system, [0], task, horizon, 0.25, 0, "ux^2")


def polished(problem, times, places):
    """The plan that keeps the schedule of a path through these places."""
    grid = Grid(Scene(problem), problem.steps, problem.dt)
    guess = np.c_[np.interp(grid.times, [0, *times], [0, *places]), 0 * grid.times]
    return grid, grid.solve(guess[None], settings.ROUGH, Budget())[0]


def retimed(grid, plan):
    timing = grid.timing(plan, np.array([], np.intp))
    ((stages, gain),) = timing.balanced((1.0,))
    guess = warped(plan.trajectory, timing.events, stages)
    return grid.solve(guess[None], settings.ROUGH, Budget())[0], gain


@pytest.mark.parametrize(("deadline", "least"), [(12, 3), (2, 4 / 2 + 16 / 10)])
def test_one_forecast_evens_the_pace_as_far_as_a_deadline_allows(deadline, least):
    grid, plan = polished(shuttle(f"F[0,{deadline}] x >= 2 & F x <= -2"), [1, 12], [2, -2])
    better, gain = retimed(grid, plan)
    assert not better.violation and better.objective == pytest.approx(least, rel=0.01)
    assert gain == pytest.approx(plan.objective - least, rel=0.15)


@pytest.mark.parametrize("seed", range(10))
def test_a_new_timing_keeps_recurring_windows_and_costs_less(seed):
    rng = np.random.default_rng(seed)
    times = (0.25 * rng.integers(2, 9, 24)).cumsum()
    problem = shuttle("G[0,7] (F[0,5] x >= 1 & F[0,5] x <= -1)")
    grid, plan = polished(problem, times, [1.001, -1.001] * 12)
    better, _ = retimed(grid, plan)
    assert not (plan.violation or better.violation) and better.objective < plan.objective


def test_a_shift_past_a_deadline_is_refused():
    grid, plan = polished(shuttle("F[0,2] x >= 2 & F x <= -2"), [1, 12], [2, -2])
    timing = grid.timing(plan, first := np.array([4], np.intp))
    assert timing.shifted(first, np.array([8.0]))[0] == 8
    assert timing.shifted(first, np.array([9.0])) is None


@pytest.mark.parametrize(
    ("text", "best"),
    [
        pytest.param(scene("climbs", 202), 20.26, id="an input is dear"),
        pytest.param(scene("climbs", 302, 8).replace("20 * a", "a"), 25.12, id="turns are dear"),
        pytest.param(scene("errands", 2), 8.123, id="deadlines recur"),
        pytest.param(scene("errands", 502), 7.941, id="a trigger is darted through"),
        pytest.param(scene("inspection", 502), 0.121, id="a quadrotor"),
        pytest.param(scene("parking", 500), 0.1421, id="a far goal needs no turn"),
        pytest.param(scene("inspection", 1202), 0.273, id="a tilt loses lift"),
        pytest.param(scene("parking", 1201), 0.1385, id="the near part of a goal is tight"),
        pytest.param(scene("rovers", 500), 6.623, id="goals are shared"),
    ],
)
def test_the_shortest_order_is_not_the_cheapest(text, best):
    solution = stlguide.solve(stlguide.loads(text))
    assert solution.solved and solution.cost < 1.02 * best


def test_a_start_does_not_depend_on_the_errands_of_those_before_it():
    problem = stlguide.loads(scene("errands", 0, 2))
    fresh, used = (Explorer(problem, 0, 0.0, Stages(moves=0)) for _ in range(2))
    used(Start(2), Budget())
    one, other = (explorer(Start(3), Budget()).plans[0] for explorer in (fresh, used))
    assert not one.violation and (one.trajectory == other.trajectory).all()


@pytest.mark.parametrize("kind", ["step function", "delay"])
def test_later_starts_serve_systems_with_states_that_no_equation_gives(kind):
    task = "G[0,6] (F[0,6] x >= 1 & F[0,6] x <= -1) & G x - prev(x) <= 0.5"
    problem = shuttle(task) if kind == "delay" else shuttle(task.split(" & G")[0])
    if kind == "step function":
        system = stlguide.simulated_system(lambda x, u: x + 0.25 * u, ["x"], ["ux"], 0.25)
        problem = problem.replace(system=system)
    plan = Explorer(problem.augmented, 0, 0.0, Stages())(Start(3), Budget()).plans[0]
    assert not plan.violation and plan.robustness >= 0


@pytest.mark.parametrize("number", [2, 3])
def test_one_start_anneals_a_patrol_with_its_stay_at_the_charger(number):
    explorer = Explorer(stlguide.loads(scene("battery", 0, 3)), 0, 0.0, Stages(moves=0))
    plan = explorer(Start(number), Budget()).plans[0]
    assert not plan.violation and plan.objective < 1.02 * 24.97


def test_errands_are_annealed_where_only_a_limit_reads_the_battery():
    text = scene("battery", 0, 2).replace(" & G charge >= 0.15", "")
    text = text.replace('<= 1"]', '<= 1", "x <= 2 | charge >= 0.1"]')
    plan = Explorer(stlguide.loads(text), 0, 0.0, Stages(moves=0))(Start(2), Budget()).plans[0]
    assert not plan.violation and plan.robustness >= 0.02
