"""Kinds of problem on which a search from straight lines goes wrong, and the effort it takes."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from conftest import EXAMPLES
from hard_scenes import scene
from solving import field

import stlguide
from stlguide.cli import main
from stlguide.planning.grid import Grid
from stlguide.planning.headings import headings
from stlguide.planning.resolution import coarse_grid
from stlguide.planning.scene import Scene


def problem(task, start, inputs, equations, horizon, dt, cost, limits=(), margin=0, kind="rate"):
    return stlguide.loads(f"""
        task = "{task}"
        min_robustness = {margin}
        horizon = {horizon}
        dt = {dt}
        cost = {{ running = "{cost}" }}
        [system]
        start = {{ {start} }}
        inputs = {inputs.split()}
        limits = {list(limits)}
        {kind} = {{ {equations} }}
    """)


def line(task, horizon=4, dt=0.25):
    return problem(task, "x = 0", "u", "x = 'u'", horizon, dt, "u^2")


@pytest.mark.parametrize(
    ("task", "least"),
    [
        ("F u >= 0.5 & F u <= -0.5", 2 * 0.25 * 0.5**2),
        ("F[0,3] G[0,0.5] u >= 1 & F[0,3] u <= -1", 4 * 0.25),
        ("F exp(-50 * (x - 2)^2) >= 0.5", (2 - (np.log(2) / 50) ** 0.5) ** 2 / 4),
        ("F tanh(40 * (x - 2)) >= 0", 1),
        ("!(1.4 <= x <= 1.41) U x >= 1 & G[4,4] x >= 2", 1),
    ],
)
def test_goals_with_no_route_to_draw_or_no_slope_to_follow(task, least):
    solution = stlguide.solve(line(task))
    assert solution.solved and solution.cost == pytest.approx(least, rel=0.01)


def test_an_until_waits_only_for_its_first_event():
    drifting = problem("!(1.4 <= x <= 1.41) U x >= 1", "x = 0", "u", "x = '1'", 3, 0.25, "u^2")
    tiny = problem("x <= 2.5e-9 U x >= 5e-10", "x = 0", "u", "x = '1e-9'", 5, 1, "u^2")
    assert stlguide.solve(drifting).solved and stlguide.solve(tiny).solved


def test_the_short_way_crosses_a_jump_in_the_dynamics():
    wrapped = "a = 'atan2(sin(a + 0.1 * u), cos(a + 0.1 * u))'"
    task = "F[3,3] abs(a + 2.9) <= 0.02"
    solution = stlguide.solve(problem(task, "a = 3", "u", wrapped, 3, 0.1, "u^2", kind="next"))
    assert solution.cost == pytest.approx((2 * np.pi - 5.92) ** 2 / 3, rel=0.01)


def test_keys_are_fetched_in_the_order_that_the_doors_allow():
    # Four dead ends off a corridor. The key to each lies in one at the corridor's other end.
    walls = [f"!box((x, y), ({x}, 1), ({x + 1}, 4))" for x in (-1, 1, 3, 5, 7)]
    order, doors = [0, 6, 2, 4], []
    for key, door in itertools.pairwise(order):
        shut = f"box((x, y), ({door - 0.2}, 1.2), ({door + 1.2}, 1.8))"
        doors.append(f"(!{shut} U ball((x, y), ({key + 0.5}, 3), 0.3))")
    task = f"F ball((x, y), (4.5, 3), 0.3) & {' & '.join(doors)}"
    task += f" & G ({' & '.join(walls)} & box((x, y), (-0.5, 0), (7.5, 3.5)))"
    rates = "x = 'u', y = 'v'"
    maze = problem(task, "x = 3.5, y = 0.5", "u v", rates, 30, 0.2, "u^2 + v^2", margin=0.02)
    solution = stlguide.solve(maze)
    x = solution.states[solution.states[:, 1] > 2.5, 0]
    assert solution.solved and [k for k, _ in itertools.groupby(np.floor(x))] == order


def test_a_limit_and_an_equality_together():
    # Bryson and Denham's problem, whose least cost is 4 / (9 * limit).
    task, rates = "F[1,1] (x == 0 & v == -1)", "x = 'v', v = 'u'"
    bounded = problem(task, "x = 0, v = 1", "u", rates, 1, 0.02, "0.5 * u^2", ["x <= 1 / 9"])
    solution = stlguide.solve(bounded)
    assert solution.solved and solution.cost == pytest.approx(4, rel=0.005)


def test_tanks_that_start_empty():
    rates = "h = 'q - sqrt(h)', g = 'sqrt(h) - 0.5 * sqrt(g)'"
    tanks = problem("F g >= 0.5", "h = 0, g = 0", "q", rates, 4, 0.05, "q", ["0 <= q <= 2"])
    assert stlguide.solve(tanks).solved


def test_dry_friction_is_overcome_without_sticking():
    rates = "x = 'v', v = 'u - where(v, 1, -1)'"
    block = problem("F x <= -1", "x = 0, v = 0", "u", rates, 4, 0.5, "u^2", ["abs(u) <= 4"])
    solution = stlguide.solve(block)
    assert solution.solved and (solution.states[1:, 1] < 0).all()


def test_keeping_on_spends_the_time_and_loses_nothing(solved_example):
    plain = solved_example("paper-a")
    longer = stlguide.solve(plain.problem, time_limit=1.5, keep_improving=True)
    assert longer.stopped == "time limit" and longer.solved and longer.cost <= plain.cost
    assert longer.details["starts"] >= longer.details["agreeing_starts"] >= plain.details["starts"]


def test_keeping_on_ends_at_a_proven_optimum():
    proven = stlguide.load(EXAMPLES / "stlpy-reach-avoid-margin.toml")
    assert not stlguide.solve(proven, time_limit=600, keep_improving=True).stopped


def test_keeping_on_needs_a_time_limit(tmp_path, capsys):
    line = ["solve", str(EXAMPLES / "paper-a.toml"), "--out", str(tmp_path), "--keep-improving"]
    assert main(line) == 2 and "give a time limit" in capsys.readouterr().err


def chain(states, steps, term="{}"):
    """Each state follows the one before."""
    names = ["u", *(f"x{i}" for i in range(states))]
    start = ", ".join(f"{x} = 0" for x in names[1:])
    rates = ", ".join(f'{x} = "{term.format(a)} - {x}"' for a, x in itertools.pairwise(names))
    return problem("F x1 >= 0.3", start, "u", rates, 4, 4 / steps, "u^2")


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (lambda: chain(40, 100_000), "41 states and inputs the limit is 23,794 steps"),
        (lambda: field(200, 0).replace(dt=5e-4), "comparisons the limit is"),
        (lambda: chain(460, 100, "sin({})"), "the limit for a nonlinear system"),
    ],
)
def test_what_would_not_fit_in_memory_is_refused(made, message):
    with pytest.raises(stlguide.InputError, match=message):
        stlguide.solve(made())


def test_a_battery_is_charged_where_the_task_never_sends_it():
    solution = stlguide.solve(stlguide.loads(scene("battery", 0, 3)))
    assert solution.solved and solution.cost < 25.5
    assert np.diff(solution.states[:, 2]).max() > 0.02


def test_a_vehicle_faces_the_way_that_its_route_goes():
    rates = "x = 'v * cos(h)', y = 'v * sin(h)', h = 'w'"
    car = problem("F norm(x + 2, y) <= 1", "h = 0, y = 0, x = 0", "v w", rates, 8, 1, "v^2")
    (heading,) = headings(Scene(car))
    turns = np.linspace(0, 3 * np.pi, 40)
    circle = np.c_[0 * turns, 1 - np.cos(turns), np.sin(turns), np.zeros((40, 2))]
    np.testing.assert_allclose(heading.faced(circle[None])[0, :-1, 0], turns[:-1], atol=1e-9)


def test_a_heading_is_not_sized_like_a_position():
    rates = "x = 'v * cos(h)', y = 'v * sin(h)', h = 'w'"
    task = "F (x + cos(h) >= 12 & y + 3 * sin(h) >= 9)"
    car = problem(task, "h = 0, y = 0, x = 0", "v w", rates, 8, 1, "v^2")
    turn, *position, _, _ = Scene(car).size
    assert turn <= np.pi / 2 and min(position) > 5


@pytest.mark.parametrize("goal", [(25, 0), (0, 25), (20, 15)])
def test_no_coarse_step_leaps_a_disc_whichever_way_the_route_runs(goal):
    task = f"F norm(x - {goal[0]}, y - {goal[1]}) <= 0.2 & G norm(x - 9, y - 1) >= 0.5"
    rates, limits = "x = 'u', y = 'v'", ["norm(u, v) <= 1"]
    crossing = problem(task, "x = 0, y = 0", "u v", rates, 50, 0.1, "u^2 + v^2", limits)
    steps, _ = coarse_grid(Scene(crossing))
    assert 25 / steps < 0.5 and steps < crossing.steps


def test_among_very_many_obstacles_one_pair_of_starts_is_made():
    solution = stlguide.solve(field(600, 0))
    assert solution.solved and solution.cost < 0.24 and solution.details["starts"] == 2


def test_starts_that_end_alike_agree_though_a_coarse_grid_tells_them_apart():
    pendulum = stlguide.load(EXAMPLES / "pendulum.toml")
    assert all(stlguide.solve(pendulum, seed).details["starts"] <= 8 for seed in (0, 1))


@pytest.mark.parametrize("seed", range(3))
def test_screening_keeps_the_nearest_rows_and_finds_what_they_left_out(seed):
    crossing, rng = field(40, seed).replace(dt=1), np.random.default_rng(seed)
    grid = Grid(Scene(crossing), crossing.steps, crossing.dt)
    one, other = rng.uniform(0, 10, (2, 4, crossing.steps + 1, 6))
    levels = grid.leveller.levels(one)
    kept = np.full(levels.shape, -np.inf)
    grid.leveller.screen(one, levels, kept, 3, 0.1)
    room = (grid.leveller.margins_of(one) - levels) / grid.row_size
    near = room <= np.maximum(np.sort(room, 0)[2], 0.1)
    assert (kept == np.where(near, levels, -np.inf)).all()
    other[0] = one[0]
    broken = (grid.leveller.margins_of(other) < levels) & ~near
    assert grid.leveller.screen(other, levels, kept, 3, 0.1).tolist() == [False, True, True, True]
    assert (kept[broken] == levels[broken]).all()


@pytest.mark.parametrize("rate", ["u - 0.3 * x + 1", "u * sin(t) - x^3", "1e5 * (u - tanh(x))"])
def test_a_whole_run_takes_the_same_steps_as_single_ones(rate):
    flow = problem("true", "x = 0.5, y = 0", "u", f"x = '{rate}', y = 'x'", 3, 0.1, "u^2").dynamics
    inputs = np.random.default_rng(0).uniform(-0.9, 0.9, (30, 1))
    states = flow.run((0.5, 0), inputs)
    after = flow.step(np.c_[states[:-1], inputs], 0.1 * np.arange(30))
    assert states[0].tolist() == [0.5, 0]
    np.testing.assert_allclose(states[1:], after, rtol=1e-13)


def test_an_input_with_no_bound_is_sized_against_a_drift():
    windy = problem("G[1,4] abs(x) <= 1", "x = 0", "u", "x = '1e9 + 1e4 * u'", 4, 0.25, "u^2")
    assert stlguide.solve(windy).cost == pytest.approx(4e10, 1e-3)


def test_a_task_that_asks_for_nothing_keeps_the_limits():
    limits = ["-4 <= u <= 2", "abs(u - prev(u)) <= 0.125"]
    idle = problem("true", "x = 0", "u", "x = 'u'", 15, 0.05, "u^2", limits).replace(cost=None)
    assert stlguide.solve(idle).solved


def test_a_tour_is_driven_as_fast_as_the_limit_allows():
    task = "F (x >= 3 & F G[0,1] (x <= 1 & y >= 2)) & (y <= 3 U (x <= 1 & y >= 2))"
    rates, limits = "x = 'u', y = 'v'", ["abs(u) + abs(v) <= 2"]
    tour = problem(task, "x = 0, y = 0", "u v", rates, 30, 0.1, "0", limits)
    solution = stlguide.solve(
        tour.replace(cost={"arrival": {"y >= 6": 1}}, task=f"{task} & F y >= 6")
    )
    assert solution.solved and solution.cost <= 4.7


_ON_CORES = """
import sys, stlguide
from stlguide.runtime import cores
cores._POOL.expect(1e9, "stlguide.planning.team.turns")
for spare in cores._POOL._spares:
    spare._pipe.poll(60)
taken, result = [], cores._Spare.result
cores._Spare.result = lambda *given: taken.append(result(*given)) or taken[-1]
for text in sys.argv[1:]:
    solution = stlguide.solve(stlguide.loads(text), 3)
    print(solution.inputs.tobytes().hex(), solution.rollouts, solution.details)
print(sum(map(bool, taken)))
"""


def test_the_result_does_not_depend_on_the_cores():
    texts, printed = [(EXAMPLES / "unicycle.toml").read_text(), scene("gap", 0, 2)], []
    for cores in "12":
        line, env = [sys.executable, "-c", _ON_CORES, *texts], {"LOKY_MAX_CPU_COUNT": cores}
        done = subprocess.run(line, env=os.environ | env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        printed.append(done.stdout.splitlines())
    (*alone, none), (*shared, some) = printed
    assert alone == shared and none == "0"
    assert int(some) >= 2 or os.cpu_count() == 1


@pytest.mark.parametrize("task", ["F goal & true", "true U goal", "F goal & G (x >= 9 -> true)"])
def test_a_part_that_is_true_leaves_the_widest_margin_as_it_is(task):
    system, goal = stlguide.double_integrator(2), {"goal": "norm(x - 3, y) <= 0.4"}
    solution = stlguide.solve(stlguide.Problem(system, [0] * 4, task, 10, 0.5, definitions=goal))
    assert solution.solved and solution.robustness == pytest.approx(0.4, rel=0.01)
