import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import small

import stlguide
from stlguide.cli import main

PROBLEM = stlguide.loads(small.TEXT)
# Kills its own process partway through the third trial, once.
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
    environment = {**os.environ, "PYTHONPATH": str(Path(small.__file__).parent)}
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


def test_trials_from_before_an_edit_of_the_plant_give_no_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("p.toml").write_text(small.TEXT)

    def solved(body, trials):
        Path("edited_rig.py").write_text(f"def plant(x, u, t):\n    return {body}\n")
        sys.modules.pop("edited_rig", None)
        return main(f"solve p.toml --plant edited_rig.py:plant --trials {trials} --out o".split())

    assert solved("x + 0.1 * u", 2) == 0
    assert solved("x", 2) == 2 and "code has changed" in capsys.readouterr().err
    assert solved("x", 3) == 1
