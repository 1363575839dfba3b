"""Several agents: how they are found, and that their plans are good together."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES
from hard_scenes import scene
from solving import ring

import stlguide
from stlguide.planning.grid import Grid
from stlguide.planning.planner import Planner
from stlguide.planning.scene import Scene
from stlguide.planning.team.agents import agents_of, known_of, part_of
from stlguide.planning.team.shares import Shares
from stlguide.planning.team.turns import Round, Team, Turns
from stlguide.runtime.budget import Budget


def pair(task, rate="ux1", **entries):
    return stlguide.loads(f"""
        task = "{task}"
        min_robustness = 0.02
        horizon = 10
        dt = 0.25
        [system]
        start = {{ x0 = 0, y0 = 0, x1 = 6, y1 = 0 }}
        inputs = ["ux0", "uy0", "ux1", "uy1"]
        limits = ["norm(ux0, uy0) <= 2", "norm(ux1, uy1) <= 2"]
        rate = {{ x0 = "ux0", y0 = "uy0", x1 = "{rate}", y1 = "uy1" }}
        [define]
        apart = "norm(x0 - x1, y0 - y1) >= 0.5"
        [cost]
        running = "ux0^2 + uy0^2 + ux1^2 + uy1^2"
    """).replace(**entries)


def at(robot, x, y):
    return f"norm(x{robot} - {x}, y{robot} - {y}) <= 0.12"


SWAP = f"F {at(0, 6, 0)} & F {at(1, 0, 0)} & G apart"


def test_agents_are_found_from_the_equations():
    assert agents_of(pair(SWAP)) == [{f"{s}{i}" for s in ("x", "y", "ux", "uy")} for i in (0, 1)]
    assert not agents_of(pair(SWAP, rate="ux1 + 0.1 * (x0 - x1)"))
    assert not agents_of(stlguide.load(EXAMPLES / "stlpy-door-puzzle.toml"))


def test_a_ring_of_robots_crosses_at_nearly_the_cost_of_straight_lines():
    solution = stlguide.solve(ring(8))
    assert solution.solved and solution.cost < 1.08 * 8 * (6 - 0.18) ** 2 / 12


def test_an_agent_of_a_very_large_team_that_fails_searches_again(monkeypatch):
    monkeypatch.setattr(Planner, "search", Planner.conclude)  # which stands still
    monkeypatch.setattr("stlguide.planning.settings.LARGEST_POLISHED", 0)
    team = Team(problem := ring(8), agents_of(problem))
    played = team(Round(problem.task, 0.02, [*range(8)], False, 0, True), Budget())
    assert played.run.solved and not played.failed


def test_goals_are_shared_out():
    goals = (f"F ({at(0, x, y)} | {at(1, x, y)})" for x in (0, 6) for y in (1, 2, 3))
    solution = stlguide.solve(pair(" & ".join(goals) + " & G apart"))
    assert solution.solved and solution.cost == pytest.approx(2 * 2.9**2 / 10, rel=0.01)


def test_robots_take_turns_at_a_gap():
    wall = " & ".join(f"!(2.5 <= x{i} <= 3.5 & abs(y{i}) >= 0.15)" for i in (0, 1))
    solution = stlguide.solve(pair(f"{SWAP} & G ({wall})"))
    inside = abs(solution.states[:, [0, 2]] - 3) < 0.5
    assert solution.solved and inside.any(0).all()


def test_a_team_does_not_settle_for_a_robustness_of_zero():
    problem = pair(SWAP, cost=None, min_robustness=0)
    turns = Turns(Planner(problem), agents_of(problem), 0)
    plateau = replace(stlguide.solve(pair(SWAP)).run, robustness=0.0)
    searches = iter([lambda: plateau, turns.search_again])
    turns.search_again = lambda: next(searches)()
    assert turns.search().robustness == pytest.approx(0.12, rel=0.02)


def test_a_round_with_no_cost_is_widened_by_a_joint_search():
    problem = stlguide.load(Path(__file__).parent / "data/queue.toml")
    every = (Turns(Planner(problem), agents_of(problem), seed) for seed in range(3))
    runs = [turns._team(turns._next(1)[0], Budget()).run for turns in every]
    assert all(run.solved for run in runs) and np.median([run.robustness for run in runs]) > 0.88


def test_chords_keep_clear_of_a_neighbour_that_moves():
    problem = pair(SWAP, dt=1)
    first, second = agents_of(problem)
    leader = stlguide.solve(part_of(problem, first, {}, False))
    known = known_of(leader.problem, leader.states, leader.inputs)
    scene = Scene(part_of(problem, second, known, False))
    grid = Grid(scene, 10, 1.0, chords=3, exact=True)
    guess = np.linspace([6, 0.1, -0.6, 0], [0, 0.1, -0.6, 0], 11)
    (plan,) = grid.solve(guess[None], grid.final_effort, Budget())
    apart = plan.trajectory[:, :2] - leader.states
    between = apart[:-1] + np.linspace(0, 1, 101)[:, None, None] * np.diff(apart, axis=0)
    assert not plan.violation
    assert np.linalg.norm(between, axis=-1).min() == pytest.approx(0.5, abs=0.01)


def test_every_promising_sharing_is_planned_before_rounds_count_as_agreeing(monkeypatch):
    tasks, play = set(), Team.__call__
    monkeypatch.setattr("stlguide.runtime.cores._POOL.take", lambda *_: [])
    monkeypatch.setattr(Team, "__call__", lambda *given: tasks.add(given[1].task) or play(*given))
    goals = (f"F ({at(0, 3, y)} | {at(1, 3, y)})" for y in (2, -2, 0))
    assert stlguide.solve(pair(" & ".join(goals) + " & G apart")).solved
    assert len(tasks) == 6  # all but the two in which one robot does everything


def test_the_best_sharing_of_goals_is_no_matter_of_luck():
    problem = stlguide.loads(scene("stations", 502))
    own, agents = Scene(problem), agents_of(problem)
    ranked = [Shares(own, agents, np.random.default_rng(seed)).ranked() for seed in range(8)]
    loads = [np.square(best.lengths).sum() for best, *_ in ranked]
    assert max(loads) < 1.005 * min(loads)


def test_the_order_of_two_way_traffic_is_no_matter_of_luck():
    solution = stlguide.solve(stlguide.loads(scene("gap", 1304)), seed=1)
    assert solution.solved and solution.cost < 1.02 * 9.35


def test_a_partial_round_keeps_the_plans_of_the_other_agents():
    problem, runs = ring(4), []
    agents = agents_of(problem)
    team = Team(problem, agents, runs.append)
    whole = Round(problem.task, problem.min_robustness, [0, 1, 2, 3], False, 0, True)
    best = team(whole, Budget()).run
    runs.clear()
    team(whole._replace(order=[2, 0], kept=best), Budget())
    kept = np.isin(problem.system.inputs, [*agents[1], *agents[3]])
    assert runs[0].solved and np.allclose(runs[0].inputs[:, kept], best.inputs[:, kept])


def test_a_queue_with_no_cost_is_timed_to_its_widest_margin():
    assert stlguide.solve(stlguide.loads(scene("corridor", 501))).robustness > 1.47


@pytest.mark.parametrize("axes", [2, 3])
def test_one_body_is_no_team_though_the_task_bounds_its_speed_along_each_axis(axes):
    system = stlguide.double_integrator(axes)
    goal = " & ".join(f"1 <= {place} <= 2" for place in system.states[:axes])
    slow = " & ".join(f"abs({speed}) <= 1" for speed in system.states[axes:])
    assert not agents_of(
        stlguide.Problem(system, [0] * 2 * axes, f"F ({goal}) & G ({slow})", 5, 0.5)
    )
