from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
import small
from scipy.stats import binom

import stlguide
from stlguide.control.tracking import track
from stlguide.evaluate.estimate import Estimate, estimate

NOISY = small.TEXT + "[uncertainty]\nnoise = { x = 0.08, y = 0.08 }\nstart = { y = 0.1 }\n"
# With no feedback x(1) is normal, and each source adds 0.01 to its variance.
WALK = """
task = "G[1,1] x <= 0.2"
horizon = 1
dt = 0.25
system = { start = { x = 0 }, inputs = ["u"], rate = { x = "u + drift" } }
define = { drift = 0 }
uncertainty = { noise = { x = 0.1 }, start = { x = 0.1 }, parameters = { drift = 0.1 } }
"""
TRUTH = NormalDist(0, 0.03**0.5).cdf(0.2)


def open_loop(policy):
    return replace(policy, gains=0 * policy.gains)


def idle(problem):
    return open_loop(track(problem, np.zeros((problem.steps + 1, 1)), np.zeros((problem.steps, 1))))


@pytest.mark.parametrize(("backend", "dt"), [("numpy", 0.25), ("numpy", 0.05), ("jax", 0.25)])
def test_the_probability_is_the_true_one_whatever_the_step(backend, dt):
    problem = stlguide.loads(WALK, {"dt": dt})
    found = stlguide.estimate_success(problem, idle(problem), runs=100_000, backend=backend)
    assert found.probability == pytest.approx(TRUTH, abs=0.004)


def test_single_runs_follow_the_same_law():
    problem = stlguide.loads(WALK)
    policy = idle(problem)
    ends = [stlguide.simulate(problem, policy, seed=seed).states[-1, 0] for seed in range(500)]
    assert np.std(ends) == pytest.approx(0.03**0.5, rel=0.1)


def test_the_bound_is_calibrated():
    problem = stlguide.loads(WALK)
    policy = idle(problem)
    found = [stlguide.estimate_success(problem, policy, runs=500, seed=s) for s in range(1000)]
    too_high = np.mean([each.bound > TRUTH for each in found])
    assert 0.02 < too_high < 0.065  # 5% at most, give or take this test's own sampling


@pytest.mark.parametrize("truth", [0.02, 0.5, 0.9, 0.99, 0.999])
def test_the_bound_never_overstates_more_often_than_its_risk(truth):
    counts = np.arange(401)
    bounds = np.array([Estimate(400, count, 0, 0, {}).bound for count in counts])
    assert binom.pmf(counts, 400, truth)[bounds > truth].sum() <= 0.05


def test_feedback_and_margins_meet_the_probability_that_open_loop_misses():
    problem = stlguide.loads(NOISY)
    calm, solution = stlguide.solve(problem.replace(uncertainty=None)), stlguide.solve(problem)
    assert stlguide.estimate_success(problem, open_loop(calm.policy)).probability < 0.5
    assert solution.solved and solution.cost < 1.6 * calm.cost
    fresh = stlguide.estimate_success(problem, solution.policy, seed=99)
    assert 0.99 <= solution.details["probability_bound"] <= fresh.probability
    on_device = stlguide.estimate_success(problem, solution.policy, backend="jax")
    assert on_device.mean_cost == pytest.approx(fresh.mean_cost, rel=0.03)


def test_a_plan_at_the_input_limit_leaves_room_for_feedback():
    hurried = {"cost.running": "norm(x - 2, y - 1)", "uncertainty.parameters.gain": 0.08}
    assert stlguide.solve(stlguide.loads(NOISY, hurried)).solved


def test_limits_on_states_count():
    problem = stlguide.loads(WALK, {"task": "G x <= 9", "limits": ["x <= 0"]})
    assert stlguide.estimate_success(problem, idle(problem)).probability < 0.45


def test_runs_that_blow_up_fail_alone():
    problem = stlguide.loads(WALK, {"task": "F x <= 9", "rate.x": "u + 0 * sqrt(drift)"})
    found = stlguide.estimate_success(problem, idle(problem))
    assert found.probability == pytest.approx(0.5, abs=0.02)


def test_too_much_noise_is_not_solved():
    solution = stlguide.solve(stlguide.loads(NOISY, {"uncertainty.start.x": 1.0}))
    assert not solution.solved and "probability" in solution.run.faults[-1]
    assert solution.details["probability_bound"] < 0.99


def test_a_time_limit_still_reports_fresh_runs():
    solution = stlguide.solve(stlguide.loads(NOISY), time_limit=0)
    assert solution.stopped == "time limit" and 0 < solution.details["runs"] <= 10_000


def test_a_pilot_ends_once_it_has_failed_often_enough_to_tell():
    problem = stlguide.loads(WALK)
    found = estimate(problem, idle(problem), 10**7, 0, most_failures=100)
    assert found.runs < 10**6 and found.probability == pytest.approx(TRUTH, abs=0.004)


def test_a_probability_too_high_to_show_is_refused():
    with pytest.raises(stlguide.InputError, match="too many runs"):
        stlguide.solve(stlguide.loads(NOISY + "probability = 0.9999999"))


# A door in a wall that is far thinner than a step. Open loop, a run passes if |y| < 0.1 at x = 1.1.
DOOR = """
task = "F x >= 1.9 & G !(1.1 <= x <= 1.101 & abs(y) >= 0.1)"
horizon = 2
dt = 0.25
system = { start = { x = 0, y = 0 }, inputs = ["u"], rate = { x = "1 + u", y = "0" } }
define = { gain = 0 }
"""
DOORS = {
    "start": {"uncertainty.start.y": 0.1},
    "stiff": {"rate.y": "400 * (gain - y) * (1 + y^2)", "uncertainty.parameters.gain": 0.1},
    # At the samples y is zero, whatever the parameter.
    "swinging": {
        "rate.y": "gain * 4 * pi * cos(4 * pi * t) / sin(4.4 * pi)",
        "uncertainty.parameters.gain": 0.1,
    },
}


@pytest.mark.parametrize("entries", DOORS.values(), ids=DOORS)
def test_many_runs_and_single_runs_see_the_same_thin_door(entries):
    problem = stlguide.loads(DOOR, entries)
    policy = open_loop(track(problem, np.zeros((9, 2)), np.zeros((8, 1))))
    truth = 2 * NormalDist().cdf(1) - 1
    for backend in ("numpy", "jax"):
        found = stlguide.estimate_success(problem, policy, runs=2000, backend=backend)
        assert found.probability == pytest.approx(truth, abs=0.03)
    runs = [stlguide.simulate(problem, policy, seed=seed) for seed in range(100)]
    assert np.mean([run.solved for run in runs]) == pytest.approx(truth, abs=0.12)


def test_the_device_steps_finely_enough_for_the_stiffest_draw():
    entries = {"task": "G abs(x) <= 9", "rate.x": "(u + 1 - x) * 8 * exp(8 * drift)"}
    problem = stlguide.loads(WALK, entries | {"uncertainty.parameters.drift": 0.13})
    found = stlguide.estimate_success(problem, idle(problem), runs=2000, backend="jax")
    assert found.probability == 1
