import io
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stlguide
from stlguide.cli import COMMANDS, main
from stlguide.cli.options import override
from stlguide.evaluate.judge import replay
from stlguide.io.results import FILES
from stlguide.runtime.atomic import write_atomically


@pytest.fixture(autouse=True)
def paper_a(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["example", "paper-a"]) == 0


def summary(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(Path(folder, "summary.json").read_text(), parse_constant=refuse)


def test_solve_writes_files_that_replay_exactly(capsys):
    assert main(["solve", "paper-a.toml", "--out", "a/b", "--seed", "3"]) == 0
    assert "Solved: robustness 0.05" in capsys.readouterr().out
    assert sorted(os.listdir("a/b")) == sorted(FILES)
    assert Path("a/b/trajectory.csv").read_text().startswith("t,x,y,ux,uy\n")
    rows = np.loadtxt("a/b/trajectory.csv", delimiter=",", skiprows=1)
    run = replay(stlguide.load("paper-a.toml"), rows[:-1, 3:])
    assert run.solved and run.states == pytest.approx(rows[:, 1:3], abs=1e-12)
    expected = {"format": 1, "solved": True, "seed": 3, "cost": pytest.approx(run.cost)}
    assert {key: summary("a/b")[key] for key in expected} == expected
    controller = stlguide.load_controller("a/b/controller.safetensors")
    assert controller(rows[0, 1:3], 0.0) == pytest.approx(rows[0, 3:])


def test_a_goal_out_of_reach_exits_1_and_says_how_far(capsys):
    assert main(["solve", "paper-a.toml", "--set", "start.x=30", "--set", "dt=0.5"]) == 1
    said = capsys.readouterr().out
    assert "Not solved" in said and "goal: missed by 18.9" in said
    assert summary("out/paper-a")["solved"] is False


def test_infinities_are_valid_json():
    blowing_up = ["--set", "system.rate.x=exp(x^2)", "--set", "dt=0.5", "--time-limit", "1"]
    assert main(["solve", "paper-a.toml", *blowing_up]) == 1
    assert summary("out/paper-a")["robustness"] == "-inf"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("slove", "did you mean 'solve'"),
        ("solve", "PROBLEM.toml"),
        ("solve missing.toml", "missing.toml"),
        ("solve paper-a.toml --sed 1", "did you mean '--seed'"),
        ("solve paper-a.toml --seed -1", "--seed: must be 0 or more"),
        ("solve paper-a.toml --time-limit nan", "--time-limit"),
        ("solve paper-a.toml --method pi2 --rollouts many", "whole number"),
        ("solve paper-a.toml --set dt", "KEY=VALUE"),
        ("solve paper-a.toml --out paper-a.toml", "paper-a.toml: Not a directory"),
        ("solve paper-a.toml --animation run.mp4", "must end in .gif"),
        ("solve paper-a.toml --workers 2", "need --plant"),
        ("example papr-a", "did you mean 'paper-a'"),
    ],
)
def test_bad_input_exits_2_before_anything_is_written(line, cause, capsys):
    assert main(line.split()) == 2
    assert cause in capsys.readouterr().err
    assert os.listdir() == ["paper-a.toml"]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("between_samples=false", False),
        ("between_samples= True", True),
        ("task=true", "true"),
        ("task=F[0,1] x > 0", "F[0,1] x > 0"),
        ("limits=[]", []),
        ('limits=["norm(ux, uy) <= 1", "x >= 0"]', ["norm(ux, uy) <= 1", "x >= 0"]),
        ("limits=[norm(ux, uy) <= 1, x >= 0]", ["norm(ux, uy) <= 1", "x >= 0"]),
        ('start={x = 1, y = "pi"}', {"x": 1, "y": "pi"}),
    ],
)
def test_the_values_of_set(setting, value):
    assert override(setting)[1] == value


def test_solve_and_simulate_take_switches_and_lists():
    changes = ["--set", "between_samples=false", "--set", "limits=[abs(ux) <= 0.3, abs(uy) <= 2]"]
    assert main(["solve", "paper-a.toml", *changes, "--out", "a"]) == 0
    rows = np.loadtxt("a/trajectory.csv", delimiter=",", skiprows=1)
    assert abs(rows[:, 3]).max() <= 0.3
    assert main(["simulate", "paper-a.toml", "a", *changes]) == 0
    assert main(["simulate", "paper-a.toml", "a", "--set", 'limits=["x >= 100"]']) != 0


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_that_its_encoding_cannot_hold(encoding, monkeypatch):
    Path("log.csv").write_text("t,θ\n0,1\n1,2\n", "utf-8")
    for line in [
        ["check", "log.csv", "--task", "G θ > 0"],
        ["example", "paper-a", "--out", "θ.toml"],
        ["solve", "θ.toml"],
        ["sweep", "θ.toml"],
    ]:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
        assert main(line) == 0
        sys.stdout.flush()
        assert rb"\u03b8" in sys.stdout.buffer.getvalue()


def test_example_lists_and_never_overwrites_a_change(capsys):
    assert main(["example"]) == main(["example", "paper-a"]) == 0
    assert "pendulum" in capsys.readouterr().out
    Path("paper-a.toml").write_text("# mine")
    assert main(["example", "paper-a"]) == 2
    assert Path("paper-a.toml").read_text() == "# mine"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0 and f"usage: stlguide {command}" in capsys.readouterr().out


def test_the_default_solve_loads_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "stlguide", "solve", "paper-a.toml"]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    loaded = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "numpy" in loaded and not loaded & {"jax", "matplotlib", "rich", "PIL", "polars"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_at_the_progress_bar_keeps_the_best_plan(stop):
    screen, terminal = pty.openpty()
    line = ["solve", "paper-a.toml", "--method", "pi2", "--rollouts", "100000000"]
    # A test run started in the background hands down a deafness to Ctrl-C.
    program = (
        "import signal, stlguide.__main__ as command; signal.signal(signal.SIGHUP, signal.SIG_DFL);"
        "signal.signal(signal.SIGINT, signal.default_int_handler); command.run()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, *line],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        while b": solved" not in shown:
            shown += os.read(screen, 4096)
        if stop == signal.SIGHUP:  # the terminal is gone by then
            os.close(screen)
        process.send_signal(stop)
        said = process.communicate(timeout=60)[0]
    if stop != signal.SIGHUP:
        os.close(screen)
        assert process.returncode == 0 and b"interrupted" in said
    assert summary("out/paper-a")["solved"]
    assert summary("out/paper-a")["stopped"] == "interrupted"


def test_a_failed_write_leaves_the_old_file(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = Path("paper-a.toml").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"paper-a\.toml"):
        write_atomically("paper-a.toml", "new")
    assert os.listdir() == ["paper-a.toml"] and Path("paper-a.toml").read_bytes() == before
