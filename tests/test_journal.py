import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import small

import stlguide
from stlguide.cli import main

PROBLEM = stlguide.loads(small.TEXT)
RELEASED = Path(__file__).parent / "data" / "journal"  # written by version 0.1.0
# Kills its own process partway through the third run, once.
RIG = """
import os, pathlib, small

def plant(x, u, t):
    log = pathlib.Path("started")
    if t == 0:
        log.write_text(log.read_text() + "+")
    if t > 2 and log.read_text() == "+++":
        os._exit(9)
    return small.windy(x, u, t)
"""


def failing_from(first, error):
    def fault(trial, t):
        if trial >= first:
            raise error

    return small.Recorded(fault)


def test_a_killed_command_resumes_without_repeating_a_finished_trial(tmp_path):
    for name, text in {"p.toml": small.TEXT, "rig.py": RIG, "started": ""}.items():
        (tmp_path / name).write_text(text)
    command = "-m stlguide solve p.toml --plant rig:plant --trials 4 --out out"
    places = Path(small.__file__).parent, Path(stlguide.__file__).parents[1]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, places))}
    for status in (9, 0):
        done = subprocess.run([sys.executable, *command.split()], cwd=tmp_path, env=environment)
        assert done.returncode == status
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (summary["trials"], summary["trials_resumed"]) == (4, 2)
    assert (tmp_path / "started").read_text() == "+" * 5
    unbroken = stlguide.solve(PROBLEM, plant=small.windy, trials=4)
    assert summary["cost"] == pytest.approx(unbroken.cost, rel=1e-6)


@pytest.mark.parametrize("error", [OSError("unplugged"), KeyboardInterrupt()])
@pytest.mark.parametrize(("method", "trials"), [("auto", 4), ("pi2", 32)])
def test_work_resumes_after_the_plant_breaks_or_ctrl_c(tmp_path, error, method, trials):
    options = {"method": method, "trials": trials}
    first = stlguide.solve(PROBLEM, plant=failing_from(3, error), journal=tmp_path, **options)
    assert first.stopped == "interrupted" or "unplugged" in " ".join(first.advice)

    mended = small.Recorded()
    resumed = stlguide.solve(PROBLEM, plant=mended, journal=tmp_path, **options)
    assert resumed.details["trials_resumed"] == 2 and len(mended.trials) == trials - 2
    unbroken = stlguide.solve(PROBLEM, plant=small.Recorded(), **options)
    np.testing.assert_array_equal(resumed.states, unbroken.states)


def test_trials_of_another_problem_plant_or_seed_are_neither_used_nor_lost(tmp_path):
    def plant(gain):
        return stlguide.ModelPlant(stlguide.loads(small.TEXT, {"define.gain": gain}))

    other = PROBLEM.replace(task="F[0,3] goal & G !rock")
    cases = [(PROBLEM, 0.9, 0), (other, 0.9, 0), (PROBLEM, 0.8, 0), (PROBLEM, 0.9, 1)]
    for expected in (0, 1):
        for problem, gain, seed in cases:
            solution = stlguide.solve(problem, seed, plant=plant(gain), trials=1, journal=tmp_path)
            assert solution.details["trials_resumed"] == expected
    saved = sorted(tmp_path.glob("*/trial-0001.safetensors"))
    assert len(saved) == 4 and stlguide.load_controller(saved[0])([0, 0], 0).shape == (2,)


def test_an_edit_of_an_imported_constant_changes_the_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("p.toml").write_text(small.TEXT)
    Path("geared_rig.py").write_text(
        "from gearing import GAIN\ndef plant(x, u, t):\n    return x + GAIN * u\n"
    )

    def status(gain):
        Path("gearing.py").write_text(f"GAIN = {gain}")
        for name in ("geared_rig", "gearing"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        return main(["solve", "p.toml", "--plant=geared_rig.py:plant", "--trials=2", "--out=o"])

    assert [status(0.1), status(0.1), status(0.001)] == [0, 0, 1]
    assert "the plant has changed" in capsys.readouterr().out


def geared(gain, **members):
    def plant(x, u, t):
        plant.runs += t == 0
        return x + 0.1 * (gain * u - 0.1)

    vars(plant).update(members, runs=0)
    return plant


class Geared(stlguide.ModelPlant):
    def __init__(self, gain):
        super().__init__(PROBLEM)
        self.gain = gain

    def __call__(self, x, u, t):
        return super().__call__(x, self.gain * u, t)


@pytest.mark.parametrize(
    "plants",
    [
        (geared(1), geared(0.1)),
        (geared(1, identity="rig"), geared(0.1, identity="rig")),
        (lambda x, u, t: x + 0.1 * u, lambda x, u, t: x + 0.01 * u),
        (Geared(1), Geared(0.1)),
    ],
    ids=["closure", "identity", "lambda", "subclass"],
)
def test_saved_trials_give_no_verdict_on_another_plant_of_the_same_name(tmp_path, plants):
    strong, weak = (stlguide.solve(PROBLEM, plant=p, trials=4, journal=tmp_path) for p in plants)
    assert strong.solved and not weak.solved and weak.details["trials_resumed"]
    again = stlguide.simulate(PROBLEM, weak.policy, plant=plants[1])
    np.testing.assert_array_equal(weak.states, again.states)


@pytest.mark.parametrize(("before", "after"), [(1, 0.75), (0.1, 1)])
def test_a_changed_plant_is_learned_anew_and_that_work_resumes_too(tmp_path, before, after):
    stlguide.solve(PROBLEM, plant=geared(before), journal=tmp_path)
    changed = stlguide.solve(PROBLEM, plant=geared(after), journal=tmp_path)
    assert changed.solved and stlguide.simulate(PROBLEM, changed.policy, plant=geared(after)).solved
    assert changed.cost == pytest.approx(stlguide.solve(PROBLEM, plant=geared(after)).cost, 0.01)
    again = stlguide.solve(PROBLEM, plant=(plant := geared(after)), journal=tmp_path)
    assert again.solved and again.cost <= changed.cost and plant.runs <= 2


@pytest.mark.parametrize(("method", "trials"), [("auto", 3), ("auto", 20), ("pi2", 96)])
def test_finished_work_is_confirmed_by_one_run(tmp_path, method, trials):
    plants, options = [geared(1), geared(1)], {"method": method, "trials": trials}
    first, again = (stlguide.solve(PROBLEM, plant=p, journal=tmp_path, **options) for p in plants)
    assert first.solved and again.solved and again.cost == first.cost
    assert plants[0].runs <= trials and plants[1].runs == 1


def test_a_plant_that_has_become_noisy_is_not_solved_by_its_quiet_trials(tmp_path):
    for sigma in (0, 0.3):
        plant = small.Noisy(sigma)
        solution = stlguide.solve(PROBLEM, plant=plant, trials=8, journal=tmp_path)
        assert solution.solved != solution.details["plant_is_random"] == bool(sigma)
        assert plant.runs <= 8


def test_saved_trials_give_no_verdict_while_the_plant_is_broken(tmp_path):
    assert stlguide.solve(PROBLEM, plant=small.Recorded(), trials=4, journal=tmp_path).solved
    plant = failing_from(1, OSError("unplugged"))
    solution = stlguide.solve(PROBLEM, plant=plant, trials=4, journal=tmp_path)
    assert not solution.solved and "unplugged" in " ".join(solution.advice)


def test_a_problem_file_is_run_again_only_if_its_content_differs(tmp_path):
    def solution(dt):  # with a finer dt, the same map is applied more often
        plant = stlguide.ModelPlant(stlguide.loads(small.WINDY_TEXT, {"dt": dt}))
        return stlguide.solve(PROBLEM, plant=plant, trials=3, journal=tmp_path)

    first, same, finer = solution(0.1), solution(0.1), solution(0.05)
    assert same.solved and same.cost == first.cost and same.details["fresh_runs"] == 0
    assert finer.details["fresh_runs"] == 1 and finer.cost != first.cost


def test_journals_of_the_first_release_are_found_and_read(tmp_path):
    def drifting(x, u, t):
        return x + 0.25 * (u - 0.1)

    drifting.identity, problem = "drifting", stlguide.loads(small.TEXT, {"dt": 0.25})
    weak = stlguide.ModelPlant(stlguide.loads(small.TEXT, {"dt": 0.25, "define.gain": 0.9}))
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    for plant, trials, cost in ((drifting, 3, 1.55035), (weak, 2, 1.13134)):
        solution = stlguide.solve(problem, plant=plant, trials=trials, journal=tmp_path)
        assert solution.solved and solution.cost == pytest.approx(cost, 1e-5)
        assert (solution.details["trials_resumed"], solution.details["fresh_runs"]) == (trials, 1)
