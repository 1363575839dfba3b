"""What version 0.1.0 stored, or showed in its manual, still works.

That version wrote every file in data/release-0.1.0, so never write them anew. `answers.json` holds
the inputs that its controllers gave at some points (x, y, t), and the figures of their runs.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES

import stlguide
from stlguide.cli import main
from stlguide.io.ownership import check_replaceable

DATA = Path(__file__).parent / "data" / "release-0.1.0"
ANSWERS = json.loads((DATA / "answers.json").read_text())
SUMMARY = json.loads((DATA / "results/summary.json").read_text())


@pytest.fixture(autouse=True)
def problem(tmp_path, monkeypatch):
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return stlguide.load("problem.toml")


def files_in(folder):
    found = Path(folder).rglob("*.*")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.mark.parametrize("name", ANSWERS["controllers"])
def test_a_controller_gives_the_same_inputs_and_run(name, problem):
    controller, then = stlguide.load_controller(name), ANSWERS["controllers"][name]
    inputs = [controller([x, y], t) for x, y, t in ANSWERS["points"]]
    np.testing.assert_allclose(inputs, then["inputs"], rtol=1e-9, atol=1e-12)
    run = stlguide.simulate(problem, controller)
    assert run.solved
    assert (run.cost, run.robustness) == pytest.approx((then["cost"], then["robustness"]))


def test_the_guide_still_solves(problem):
    guide = stlguide.load_guide("guide.safetensors")
    assert guide.record["recipe"]["examples"] == 16
    solution = stlguide.solve(problem, guide=guide, rollouts=300)
    assert solution.solved and solution.cost < 1.1 * SUMMARY["cost"]
    check_replaceable("guide.safetensors", "guide")


def test_simulate_and_check_read_the_results(capsys):
    for line in [
        "simulate problem.toml results --out trace.csv --json",
        "check results/trajectory.csv --problem problem.toml --json",
    ]:
        assert main(line.split()) == 0
        robustness = json.loads(capsys.readouterr().out)["robustness"]
        assert robustness == pytest.approx(SUMMARY["robustness"])


def test_solving_again_replaces_the_results_and_keeps_every_key():
    assert main(["solve", "problem.toml", "--out", "results"]) == 0
    now = json.loads(Path("results/summary.json").read_text())
    assert now.keys() >= {*SUMMARY, "status", "bound"} and now["format"] == 1
    assert now["cost"] == pytest.approx(SUMMARY["cost"], rel=0.01)


def test_an_unsolved_rerun_keeps_the_results():
    assert main(["solve", "problem.toml", "--set", "start.x=-30", "--out", "results"]) == 1
    assert files_in("results/solved-1") == files_in(DATA / "results")


def test_a_sweep_is_judged_anew_and_kept(capsys):
    assert main(["sweep", "problem.toml", "--vary", "start.x=0,-30", "--out", "sweep"]) == 1
    assert "Solved 1 of 2 cases." in capsys.readouterr().out
    then, now = files_in(DATA / "sweep"), files_in("sweep")
    then["sweep-1.csv"] = then.pop("sweep.csv")
    assert then.items() <= now.items()
    for row in csv.DictReader(now["sweep.csv"].decode().splitlines()):
        assert not (DATA / "sweep" / row["folder"]).exists()


def test_the_example_that_the_manual_no_longer_shows():
    problem = stlguide.load(EXAMPLES / "paper-b.toml")

    from stlguide.synthesis.learning.settings import Settings

    solution = stlguide.solve(problem, method="pi2", settings=Settings(noise="walk", samples=16))
    assert solution.solved
