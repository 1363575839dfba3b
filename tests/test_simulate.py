import json
import sys
from pathlib import Path

import pytest
import small

import stlguide
from stlguide.cli import main

ROOMY = stlguide.loads(small.TEXT, {"min_robustness": 0.15})


@pytest.fixture
def simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("p.toml").write_text(small.TEXT)
    Path("windy.toml").write_text(small.WINDY_TEXT)
    stlguide.solve(ROOMY).policy.save("out/controller.safetensors")

    def run(options):
        status = main(["simulate", "p.toml", "out", *options.split()])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in options else out + err

    return run


def test_a_replay_is_the_solution_and_can_be_checked(simulate):
    status, result = simulate("--json --out run.csv")
    assert status == 0 and result["cost"] == pytest.approx(stlguide.solve(ROOMY).cost)
    assert main(["check", "run.csv", "--task", "F x >= 1.5"]) == 0


def test_another_start_or_parameter(simulate):
    assert simulate("--start x=-0.3 --start y=0.2")[0] == 0
    status, words = simulate("--start x=1 --start y=0.3")
    assert status == 1 and "rock" in words
    assert simulate("--set define.gain=0.1")[0] == 1


def test_a_plant_as_a_file_or_a_function(simulate):
    as_file, as_function = (
        simulate(f"--json --plant {p}")[1] for p in ("windy.toml", "small:windy")
    )
    assert as_file["cost"] == pytest.approx(as_function["cost"])
    assert as_file["cost"] > 1.2 * simulate("--json")[1]["cost"]
    assert simulate("--json --plant windy.toml --noise 0.01")[1]["cost"] != as_file["cost"]


def test_noise_gives_a_probability(simulate):
    status, result = simulate("--json --noise 0.01 --out first.csv")
    assert status == 0 and result["runs"] == result["successes"] == 10_000
    assert len(Path("first.csv").read_text().splitlines()) == 42
    status, result = simulate("--json --noise y=0.5 --runs 500")
    assert status == 1 and result["probability_bound"] < result["probability"] < 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--start z=1", "unknown name 'z'"),
        ("--noise much", "expected a number"),
        ("--noise x=-1", "negative"),
        ("--noise z=1", "unknown state 'z'"),
        ("--runs 10", "needs --noise"),
        ("--set dt=0.2", "dt 0.1; the problem has 0.2"),
        ("--plant small", "MODULE:FUNCTION"),
        ("--plant small:windi", "did you mean 'windy'"),
        ("--plant no_such_rig:plant", "ModuleNotFoundError"),
        ("--plant small:windy --noise 1", "cannot be added"),
        ("--out p.toml", "would overwrite"),
    ],
)
def test_bad_input(simulate, options, message):
    status, words = simulate(options)
    assert status == 2 and message in words
