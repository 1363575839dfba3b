"""Guides that are trained on a step function or a MuJoCo model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from test_simulators import SLED, Backlash, dragging

import stlguide
from stlguide import InputError, Recipe
from stlguide.cli import main
from stlguide.evaluate.judge import follow
from stlguide.guided.training import recipe
from stlguide.guided.training.symmetry import unnoticed_shifts

SMALL, TINY = Recipe(experience=30_000, fitting_steps=600), Recipe(experience=1, fitting_steps=3)
PLAIN = stlguide.Problem(stlguide.single_integrator(), [0, 0], "F x >= 1", 4, 0.1)


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    file = tmp_path_factory.mktemp("guide") / "backlash.safetensors"
    stlguide.train(dragging(Backlash()), out=file, recipe=SMALL)
    return stlguide.load_guide(file)


def test_a_guide_serves_another_task_far_away_and_every_step_is_counted(guide):
    task = "F (load <= 49.4 & F load >= 49.8) & G x >= 48.8"
    problem = dragging(step := Backlash(), task=task, start=[50, 0, 50], horizon=5)
    solution = stlguide.solve(problem, guide=guide, rollouts=80)
    assert step.calls / problem.steps <= solution.rollouts <= 80
    assert solution.solved
    assert follow(problem, solution.policy).solved
    assert next(step.rollouts for step in solution.history if step.solved) < 45
    assert guide.record["held_out"]["error"] < 0.1


def test_the_command_trains_on_a_model_with_contact(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(recipe.NAMED, "default", SMALL)
    (tmp_path / "sled.xml").write_text(SLED)
    (file := tmp_path / "sled.toml").write_text(
        'task = "F G abs(body.sled[0] - 1.6) <= 0.05"\nhorizon = 4\ndt = 0.1\n'
        '[system]\nmujoco = "sled.xml"\n[cost]\nrunning = "ctrl[0]^2"'
    )
    assert main(["train", str(file), "--out", str(out := tmp_path / "sled.safetensors")]) == 0
    assert "held-out steps" in capsys.readouterr().out
    # What does not change a step does not make it another simulator.
    (tmp_path / "sled.xml").write_text(SLED.replace('pos="0 2 0"', 'pos="0 3 0"'))
    problem = stlguide.load(file).replace(task="F G abs(qpos[1] - 0.9) <= 0.05")
    assert stlguide.solve(problem, guide=out, rollouts=70).solved


def test_an_executor_and_an_interruption_change_nothing(tmp_path):
    def interrupt(fraction, stage):
        raise KeyboardInterrupt

    problem, out = dragging(Backlash()), tmp_path / "guide.safetensors"
    with pytest.raises(KeyboardInterrupt):
        stlguide.train(problem, out=out, recipe=TINY, watcher=interrupt)
    assert out.with_suffix(".safetensors.partial").exists()
    resumed = stlguide.train(problem, out=out, recipe=TINY)
    with ThreadPoolExecutor(2) as executor:
        whole = stlguide.train(problem, recipe=TINY, executor=executor)
    assert all(np.array_equal(whole.weights[name], it) for name, it in resumed.weights.items())


def test_unfinished_work_on_another_function_of_the_same_name_is_not_used(tmp_path):
    def interrupt(fraction, stage):
        raise KeyboardInterrupt

    one, other = (dragging(lambda x, u, k=k: Backlash()(x, k * u)) for k in (1, 2))
    with pytest.raises(KeyboardInterrupt):
        stlguide.train(one, out=tmp_path / "guide", recipe=TINY, watcher=interrupt)
    guide = stlguide.train(other, out=tmp_path / "guide", recipe=TINY)
    assert np.array_equal(guide.weights["unit"], stlguide.train(other, recipe=TINY).weights["unit"])


@pytest.mark.parametrize(("wall", "count"), [(np.inf, 1), (3, 0)])
def test_a_symmetry_is_used_unless_a_far_wall_breaks_it(wall, count):
    dynamics = dragging(lambda x, u: Backlash()(x, u).clip(max=[wall, np.inf, np.inf])).dynamics
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (2000, 4))
    shifts = unnoticed_shifts(dynamics, points, np.ones(3), np.full(3, 0.1))
    assert abs(shifts) == pytest.approx(np.tile([0.5**0.5, 0, 0.5**0.5], (count, 1)), abs=1e-6)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (dragging(lambda x, u: Backlash()(x, 1.1 * u)), "another simulator: v now steps"),
        (dragging(Backlash(), dt=0.2), "the time step 0.1; the problem has 0.2"),
        (
            stlguide.Problem(stlguide.single_integrator(), [0, 0], "F x >= 1", 4, 0.1),
            "given by a simulator; the problem has equations",
        ),
    ],
)
def test_another_system_is_named(guide, problem, message):
    with pytest.raises(InputError, match=message):
        stlguide.solve(problem, guide=guide)


def test_mistakes_are_named(guide):
    problem = dragging(Backlash())
    whole = replace(problem.system, integers=("u",))
    for mistake, message in (
        (lambda: stlguide.train(problem.replace(cost="(u - prev(u))^2")), "no prev"),
        (lambda: stlguide.train(problem.replace(system=whole)), "no whole-number inputs"),
        (lambda: stlguide.train(problem, {"y": (0, 1)}), "range: unknown state"),
        (lambda: stlguide.train(dragging(lambda x, u: x * np.nan), recipe=TINY), "nothing can be"),
        (lambda: stlguide.solve(problem, guide=replace(guide, weights={})), "do not fit"),
        (lambda: Recipe(experience=0), "steps of experience"),
    ):
        with pytest.raises(InputError, match=message):
            mistake()
