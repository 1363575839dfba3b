import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import small
from conftest import EXAMPLES

import stlguide
from stlguide.evaluate import judge
from stlguide.guided import rollout
from stlguide.guided.online.initialisation import SKETCH_ROLLOUTS
from stlguide.guided.online.learner import Learner
from stlguide.guided.online.settings import Settings
from stlguide.models.explicit import ExplicitStep
from stlguide.synthesis.driver import drive
from stlguide.synthesis.learning import refiner as online
from stlguide.synthesis.learning.refiner import GuidedPI2

learn = partial(stlguide.solve, method="pi2")


def example(name, **changes):
    return stlguide.load(EXAMPLES / f"{name}.toml").replace(**changes)


def line(rate, task, **options):
    text = f"""
        task = "{task}"
        horizon = 2
        dt = 0.05
        min_robustness = 0.05
        cost.running = "u^2"
        [system]
        start.x = 0
        inputs = ["u"]
        limits = ["abs(u) <= 2"]
        rate.x = "{rate}"
    """
    return stlguide.loads(text).replace(**options)


@pytest.fixture(scope="module")
def paper_b():
    return learn(example("paper-b"))


@pytest.mark.parametrize(
    ("name", "optimum"), [("paper-a", 0.915961), ("paper-b", 1.5266), ("paper-c", 10.4451)]
)
@pytest.mark.parametrize(("preview", "rollouts"), [(False, 1250), (True, 125)])
def test_the_papers_tasks_come_within_two_percent(name, optimum, preview, rollouts):
    solution = learn(example(name), rollouts=rollouts, settings=Settings(preview=preview))
    assert solution.solved and solution.rollouts <= rollouts
    assert solution.cost <= 1.02 * optimum


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("unicycle", 1.05 * 5.65027),
        ("pendulum", np.inf),
        ("crossing", 1.05 * 3.54437),
        ("respond", 1.05 * 1.0683),
        ("stlpy-either-or", 1.05 * 1.10532),
    ],
)
def test_indirect_inputs_moving_predicates_and_choices_are_solved(name, most):
    solution = learn(example(name), rollouts=1250 if name == "pendulum" else 450)
    assert solution.solved and solution.cost < most
    assert judge.replay(solution.problem, solution.inputs).solved


def test_with_no_cost_robustness_is_maximised():
    assert learn(line("u", "F (0.5 <= x <= 1.5)", cost=None)).robustness > 0.49


def test_a_plan_does_not_cut_a_corner_between_coarse_samples():
    assert learn(example("paper-a", dt=1, min_robustness=0)).solved


def test_the_same_seed_gives_the_same_result(paper_b):
    first, same, other = (learn(paper_b.problem, rollouts=100, seed=s).inputs for s in (0, 0, 1))
    assert np.array_equal(first, same) and not np.array_equal(first, other)


@pytest.mark.parametrize("budget", [1, 2, 25, 130])
def test_every_simulated_trajectory_is_counted(budget, monkeypatch):
    counted, batched, single = [], online.simulate, judge.follow
    monkeypatch.setattr(online, "simulate", lambda b: counted.append(len(b)) or batched(b))
    monkeypatch.setattr(judge, "follow", lambda *a: counted.append(1) or single(*a))
    solution = learn(line("u", "F (x >= 1)"), rollouts=budget)
    assert solution.solved
    sketching = SKETCH_ROLLOUTS * (budget > 100)
    assert sum(counted) + sketching == solution.rollouts == solution.history[-1].rollouts <= budget


def test_a_new_start_margin_seed_funnel_or_formula_compiles_nothing(paper_b):
    problem = paper_b.problem
    law = Learner(problem, rollouts=1).steering.law
    compiled = rollout.compiled(rollout.Loop(ExplicitStep(problem.system, problem.dt), law), 16)
    before = rollout.compiled.cache_info().misses, compiled._cache_size()
    wide = Settings(samples=16)
    for change in (
        {"start": {"x": 4, "y": 3}},
        {"min_robustness": 0.1},
        {"funnels": {"goal": {"lower": "min(0.05, t - 5)", "upper": "0.15"}}},
        {"task": "G !pond & (!rock U[2,8] goal)"},
    ):
        assert learn(problem.replace(**change), seed=3, rollouts=100, settings=wide).solved
    assert (rollout.compiled.cache_info().misses, compiled._cache_size()) == before


def test_the_policy_is_feedback_and_recovers_from_a_push(paper_b):
    problem = paper_b.problem
    state, states, inputs = np.array(problem.start), [problem.start], []
    for step, time in enumerate(problem.times[:-1]):
        inputs.append(paper_b.policy(state, time))
        state = state + problem.dt * inputs[-1] + (step == 50) * np.array([0.5, -0.3])
        states.append(state)
    assert judge.judge(problem, np.array(states), np.array(inputs)).solved


def test_the_policy_runs_on_batches_and_from_its_file_without_jax(paper_b, tmp_path):
    states = paper_b.states[100] + np.random.default_rng(0).normal(0, 0.3, (2, 3, 2))
    expected = [[paper_b.policy(x, 2.0) for x in row] for row in states]
    np.testing.assert_allclose(paper_b.policy(states, 2.0), expected, atol=1e-12)
    paper_b.policy.save(path := tmp_path / "controller")
    script = (
        f"import stlguide, sys; policy = stlguide.load_controller({str(path)!r})\n"
        f"u = policy({states[0, 0].tolist()}, 2.0)\n"
        f"assert u.tolist() == {expected[0][0].tolist()} and 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_run_keeps_to_the_funnels_that_are_reported(paper_b):
    distance = np.hypot(*(paper_b.states - [1, 3.5]).T)
    assert set(paper_b.funnels) == {"goal", "!rock", "!pond"}
    assert (0.2 - distance >= paper_b.funnels["goal"] - 0.02).all()


def test_written_funnels_are_followed():
    early = line("u", "F (x >= 1)", funnels={"x >= 1": {"lower": "min(0.05, t - 1)"}})
    states = learn(early, rollouts=1).states[:, 0]
    np.testing.assert_allclose(states, np.minimum(early.times, 1.05), atol=1e-3)


def test_adaptation_recovers_from_poor_funnels():
    hasty = line("u", "F (x >= 1)", funnels={"x >= 1": {"lower": "min(0.05, 1.9 * t - 1)"}})
    fixed = learn(hasty, settings=Settings(candidates=1, preview=False, adapt_funnels=False))
    adapted = learn(hasty, settings=Settings(candidates=1, preview=False))
    assert adapted.cost < 1.02 * 1.05**2 / 2 < fixed.cost / 1.2


def test_a_run_to_start_from_is_kept_or_bettered(solved_example):
    run = solved_example("paper-b").run
    problem = example("paper-b")
    solution = drive(problem, partial(GuidedPI2, problem, 0, rollouts=25, start_from=[run]), 0)
    assert solution.solved
    assert solution.cost < 1.01 * run.cost


def test_rollouts_that_blow_up_do_not_poison_the_others():
    problem = line("u + 0 * sqrt(1.1 - x)", "F (x >= 1)")
    learner, failed = Learner(problem, rollouts=400), 0
    for batch in learner:
        states, inputs = online.simulate(batch)
        failed += np.isnan(states).any(axis=(1, 2)).sum()
        learner.tell(states, inputs)
    assert failed > 3
    assert learn(problem).cost < 1.02 * 1.05**2 / 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rate", ["u + sqrt(-1 - x^2)", "u / 10"])
def test_dynamics_that_always_blow_up_and_a_goal_out_of_reach_are_not_solved(rate):
    solution = learn(line(rate, "F (x >= 1)"), rollouts=200)
    assert not solution.solved
    assert solution.run.faults


def test_an_interruption_or_a_time_limit_keeps_the_best_so_far(paper_b):
    def interrupt(progress):
        if progress.rollouts == 48:
            raise KeyboardInterrupt

    stopped = learn(paper_b.problem, observer=interrupt)
    assert (stopped.solved, stopped.stopped, stopped.rollouts) == (True, "interrupted", 49)
    timed = learn(paper_b.problem, time_limit=0)
    assert (timed.solved, timed.stopped, timed.rollouts) == (True, "time limit", 17)


def test_the_papers_settings_run_its_batches_and_a_guide_helps():
    guided, unguided = (
        learn(example("paper-b"), settings="paper", guide=guide, rollouts=251)
        for guide in ("ppc", "none")
    )
    assert [progress.rollouts for progress in guided.history[:-1]] == list(range(25, 251, 25))
    assert guided.robustness > max(unguided.robustness, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rollouts": 0}, "rollouts must be"),
        ({"rollouts": 2.5}, "rollouts must be"),
        ({"settings": "papre"}, "did you mean 'paper'"),
        ({"guide": "pcc"}, "did you mean 'ppc'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(stlguide.InputError, match=message):
        learn(example("paper-a"), **options)


@pytest.mark.parametrize("lag", ["1e5 * (u - v)", "1e5 * (u - v - v^3)"])
def test_a_stiff_system_is_learned(lag):
    problem = stlguide.loads(small.LAGGING, {"rate.v": lag})
    solution = learn(problem, rollouts=400)
    assert solution.solved and solution.cost < 1.05 * stlguide.solve(problem).cost


def test_a_fast_lag_is_not_driven_beyond_its_input():
    solution = learn(line("(u - x) / 0.01", "F x >= 2.1"), rollouts=100)
    assert not solution.solved and solution.robustness == pytest.approx(-0.1, abs=1e-3)


@pytest.mark.filterwarnings("error")
def test_constants_may_lie_beyond_float32():
    assert learn(line("min(u, 1e300)", "F x >= 1"), rollouts=100).solved
