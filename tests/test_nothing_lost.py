"""Writing results never costs the user a file, or a solved controller."""

import errno
import json
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
import small

import stlguide
from stlguide.cli import main
from stlguide.io import results
from stlguide.io.results import FILES
from stlguide.runtime.atomic import write_atomically

LOG = "t,x,y\n0.0,1.0,2.0\n0.5,1.5,2.5\n"
CHECK = ["check", "log.csv", "--task", "G x > 0"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(small.TEXT)
    Path("log.csv").write_text(LOG)


@pytest.fixture(scope="module")
def solutions():
    """Two that are solved, and one that is not."""
    return [stlguide.solve(stlguide.loads(small.TEXT, {"start.x": x})) for x in (0, -0.5, -30)]


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("among_results", [False, True])
def test_a_folder_with_a_file_of_the_users_is_refused(name, among_results, solutions, monkeypatch):
    if among_results:
        stlguide.save(solutions[0], "run")
    write_atomically(Path("run", name), '{"solved": true}' if name.endswith("json") else LOG)
    before = contents("run")
    with pytest.raises(stlguide.InputError, match=name):
        stlguide.save(solutions[1], "run")
    monkeypatch.setattr("stlguide.synthesis.solve.solve", None)  # it must not get that far
    assert main(["solve", "p.toml", "--out", "run"]) == 2
    assert contents("run") == before


def test_a_lone_trajectory_is_no_earlier_result(solutions):
    write_atomically("run/trajectory.csv", "t,x,u\n0.0,1.0,2.0\n0.5,1.5,2.0\n")
    with pytest.raises(stlguide.InputError, match="would overwrite"):
        stlguide.save(solutions[0], "run")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("solve p.toml --picture mine.png", "mine.png"),
        ("solve p.toml --picture mine.svg", "mine.svg"),
        ("solve p.toml --animation mine.gif", "mine.gif"),
        ("check log.csv --task x>0 --report mine.html", "mine.html"),
        ("simulate p.toml run --out mine.csv", "mine.csv"),
        ("sweep p.toml --out .", "sweep.csv"),
    ],
)
def test_a_named_file_is_replaced_only_if_empty_or_ours(line, name, solutions, capsys, monkeypatch):
    monkeypatch.setattr(sys.modules["stlguide.report.picture"], "_FRAMES", 2)
    stlguide.save(solutions[0], "run")
    Path(name).write_text(LOG)
    before = contents(".")
    assert main(line.split()) == 2 and f"would overwrite {name}" in capsys.readouterr().err
    assert contents(".") == before
    Path(name).write_text("")
    assert main(line.split()) == main(line.split()) == 0 and Path(name).stat().st_size


@pytest.mark.parametrize(
    "line",
    [
        "train p.toml --out log.csv",
        "train p.toml --out run/controller.safetensors",
        "simulate p.toml run --out run/trajectory.csv",
        "check log.csv --task x>0 --report log.csv",
    ],
)
def test_no_command_writes_over_its_inputs_or_a_result(line, solutions, capsys):
    stlguide.save(solutions[0], "run")
    before = contents("."), contents("run")
    assert main(line.split()) == 2 and "would overwrite" in capsys.readouterr().err
    assert (contents("."), contents("run")) == before


def test_an_unsolved_rerun_keeps_the_solved_results(solutions, capsys):
    assert stlguide.save(solutions[1], "run") is stlguide.save(solutions[0], "run") is None
    solved = contents("run")
    assert main(["solve", "p.toml", "--set", "start.x=-30", "--out", "run"]) == 1
    assert "kept in run/solved-1" in capsys.readouterr().out
    assert json.loads(contents("run")["summary.json"])["status"] in ("not solved", "infeasible")
    assert stlguide.save(solutions[2], "run") is None
    stlguide.save(solutions[1], "run")
    Path("run/summary.json").unlink()
    assert stlguide.save(solutions[2], "run") == Path("run/solved-2")
    assert contents("run/solved-1") == solved
    assert set(contents("run")) == {*FILES, "solved-1", "solved-2"}


@pytest.mark.parametrize("room", range(len(FILES)))
@pytest.mark.parametrize("new", [1, 2])
def test_a_full_disk_leaves_the_earlier_results(room, new, solutions, monkeypatch):
    stlguide.save(solutions[0], "run")
    before, left = contents("run"), iter(range(room))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space left on device: 'run'"):
        stlguide.save(solutions[new], "run")
    assert contents("run") == before


def test_ctrl_c_while_drawing_keeps_the_controller(solutions, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    stlguide.save(solutions[0], "run")
    monkeypatch.setattr(results, "picture", interrupted)
    with pytest.raises(KeyboardInterrupt):
        stlguide.save(solutions[1], "run")
    assert set(contents("run")) == set(FILES[:3])
    assert results.read_summary(Path("run"))["cost"] == solutions[1].cost


def test_two_saves_into_one_folder_take_turns(solutions, monkeypatch):
    stlguide.save(solutions[1], "alone")
    move, other = results.move_into_place, []

    def move_and_let_another_save_start(draft, path):
        move(draft, path)
        if not other and threading.current_thread() is threading.main_thread():
            other.append(pool.submit(stlguide.save, solutions[1], "run"))
            wait(other, timeout=1)

    monkeypatch.setattr(results, "move_into_place", move_and_let_another_save_start)
    with ThreadPoolExecutor(1) as pool:
        stlguide.save(solutions[0], "run")
        other[0].result()
    for name in ("trajectory.csv", "summary.json", "picture.svg"):
        assert contents("run")[name] == contents("alone")[name]


def test_modes_and_links_outlive_a_rerun(solutions):
    stlguide.save(solutions[0], "run")
    Path("run/summary.json").rename("linked.json")
    Path("run/summary.json").symlink_to("../linked.json")
    paths = [*Path("run").iterdir(), Path("log.csv")]
    for path in paths:
        path.chmod(0o600)
    stlguide.save(solutions[1], "run")
    write_atomically("log.csv", "new")
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
    assert json.loads(Path("linked.json").read_text())["cost"] == solutions[1].cost


def test_a_pipe_is_written_to_and_stays_a_pipe(solutions):
    stlguide.save(solutions[0], "run")
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert main(["simulate", "p.toml", "run", "--out", "pipe"]) == 0
        assert len(reader.readlines()) == 42
    assert Path("pipe").is_fifo()
    Path("pipe").rename("run/report.html")
    assert main(["solve", "p.toml", "--out", "run"]) == 2 and Path("run/report.html").is_fifo()


def test_a_closed_pipe_costs_no_result_and_no_status():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        for line in ("solve p.toml --out run", "simulate p.toml run --out /dev/stdout"):
            command = [sys.executable, "-m", "stlguide", *line.split()]
            assert subprocess.run(command, stdout=pipe, stderr=pipe).returncode == 0


def test_redirected_output_is_continued():
    Path("notes").write_text("mine\n")
    with open("notes", "a") as notes:
        line = [sys.executable, "-m", "stlguide", *CHECK, "--json", "--report", "/dev/fd/1"]
        subprocess.run(line, stdout=notes, check=True)
    mine, verdict, page, *_ = Path("notes").read_text().splitlines()
    assert (mine, json.loads(verdict)["verdict"], page) == ("mine", "satisfied", "<!doctype html>")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda solution: stlguide.save("run", solution), "expected the Solution"),
        (lambda solution: stlguide.save(solution.policy, "run"), "expected the Solution"),
        (lambda solution: stlguide.save(solution, None), "folder must be a path"),
        (lambda _: stlguide.load(0), "must be a path"),
        (lambda _: stlguide.load({"task": "x > 0"}), "must be a path"),
        (lambda _: stlguide.load("p.toml", ["dt=1"]), "overrides: expected a table"),
        (lambda _: stlguide.load("p.toml", {1: 2}), "a key is text"),
        (lambda _: stlguide.loads(Path("p.toml")), "expected the text"),
        (lambda _: stlguide.loads(small.TEXT.encode()), "expected the text"),
    ],
)
def test_arguments_of_the_wrong_type(call, message, solutions):
    with pytest.raises(stlguide.InputError, match=message):
        call(solutions[0])
    assert sorted(os.listdir()) == ["log.csv", "p.toml"]
