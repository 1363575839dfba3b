import json
import os
import subprocess
import sys
import threading
import weakref
from pathlib import Path
from xml.etree import ElementTree

import pyarrow.csv
import pytest

from stlguide import InputError, check, check_all
from stlguide.cli import main

REQUIREMENTS = """
[define]
limit = 3
wet = "rain > 0"  # no log has this column, and no requirement needs it

[requirements]
"speed <&> limit" = 'G (mode == "AUTO" -> speed <= limit)'
REQ-1.2 = "G (rise(estop) -> F[0,1] speed <= 0.25)"
"""
LOGS = {
    "good.csv": "0,MANUAL,false,4\n1,AUTO,false,2.5\n2,AUTO,true,1\n3,MANUAL,true,0\n4,OFF,true,0",
    "fast.csv": "0,AUTO,false,4\n1,AUTO,false,2",
    "short.csv": "0,AUTO,false,1\n1,AUTO,true,1",
    "broken.csv": "0,AUTO,false,1\n1,AUTO,\x01<b>,1",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("safety.toml").write_text(REQUIREMENTS)
    for name, rows in LOGS.items():
        Path(name).write_text(f"t,mode,estop,speed\n{rows}\n")


def run(*words):
    return main(["check", *words, "--requirements", "safety.toml"])


@pytest.mark.parametrize(
    ("logs", "status"),
    [("good", 0), ("good short", 3), ("fast short good", 1), ("broken fast", 2), ("good lost", 2)],
)
def test_the_status_is_the_worst(logs, status):
    assert run(*(f"{name}.csv" for name in logs.split())) == status


def test_every_task_counts():
    tasks = ["--task", "G speed <= 3", "--task", "G speed <= 20"]
    assert main(["check", "good.csv", *tasks]) == 1
    assert main(["check", "good.csv", *tasks[2:], *tasks[:2]]) == 1
    assert run("good.csv", *tasks[:2]) == 1
    Path("more.toml").write_text('[requirements]\nslow = "G speed < 1"')
    assert run("good.csv", "--requirements", "more.toml") == 1
    Path("task.toml").write_text('task = "G slow"\n[define]\nslow = "speed < 1"')
    assert main(["check", "good.csv", "--task", "task.toml", *tasks[2:]]) == 1
    assert main(["check", "good.csv", "--problem", "task.toml", "--problem", "task.toml"]) == 2


def test_the_table_and_the_json(capsys):
    assert run(*LOGS) == 2
    printed = capsys.readouterr()
    lines = printed.out.splitlines()
    assert lines[3].split()[:6] == ["fast.csv", "speed", "<&>", "limit", "violated", "-1"]
    assert "never triggered: rise(estop) ->" in lines[4]
    assert lines[-1] == "5 satisfied, 1 inconclusive, 1 violated, 1 error"
    assert printed.err.startswith("stlguide: broken.csv: row 3: the cell in column 'estop'")
    assert run("fast.csv", "--json") == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["format"], found["verdict"], found["untriggered"]) == (1, "violated", ["REQ-1.2"])
    bounds = [(each["requirement"], each["robustness"]) for each in found["results"]]
    assert bounds == [("speed <&> limit", -1), ("REQ-1.2", "inf")]
    assert check_all("safety.toml", ["fast.csv"], definitions={"limit": 4})


def test_junit():
    for _ in range(2):  # the second run replaces the first one's file
        assert run(*LOGS, "--junit", "out/results.xml") == 2
    root = ElementTree.parse("out/results.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["8", "2", "1"]
    faults = [
        (case.get("classname"), case.get("name"), part.tag, part.get("type"))
        for case in root.iter("testcase")
        for part in case
        if part.tag != "system-out"
    ]
    assert faults == [
        ("fast.csv", "speed <&> limit", "failure", "violated"),
        ("short.csv", "REQ-1.2", "failure", "inconclusive"),
        ("broken.csv", "REQ-1.2", "error", "error"),
    ]
    assert run("good.csv", "--junit", "fast.csv") == 2
    assert Path("fast.csv").read_text().startswith("t,")
    ElementTree.fromstring(check_all({"a\x01": "G speed < 9"}, ["good.csv"]).junit())


def test_a_verdict_does_not_depend_on_the_other_requirements():
    Path("rates.csv").write_text(
        "t,a,b\n" + "".join(f"{k},-{12 - k},\n{k}.1,,5\n" for k in range(12))
    )
    tasks = {"a": "G[1,3] a > prev(a)", "b": "G a < b", "c": "G c > 0", "text": 'G b == "5"'}
    together = check_all(tasks, ["rates.csv"])
    assert list(together) == [check_all({k: v}, ["rates.csv"])[0] for k, v in tasks.items()]
    assert [each.verdict for each in together] == ["satisfied", "satisfied", "error", "satisfied"]


@pytest.mark.parametrize(
    ("task", "idle"),
    [
        ("G (x > 9 -> y > 0)", ["x > 9 -> y > 0"]),
        ("G (x > 2 -> y > 0)", []),
        ("G (x >= 3 -> y > 0)", []),
        ("G[0,2] (x > 2 -> y > 0)", ["x > 2 -> y > 0"]),
        ("x > 2 -> y > 0", ["x > 2 -> y > 0"]),
        ("G (x < 1 -> (x > 2 -> y > 0))", ["x > 2 -> y > 0"]),
        ("G (x < 1 -> F[0,3] (x > 2 -> y > 0))", []),
        ("G (x > 2 -> historically[0,1] (x < 1 -> y > 0))", ["x < 1 -> y > 0"]),
        ("G (x > 9 iff y > 9)", []),
    ],
)
def test_an_implication_that_was_never_triggered(task, idle):
    found = check(task, {"t": [0, 1, 2, 3], "x": [0, 1, 2, 3], "y": [1, 1, 1, 1]})
    assert found and list(map(str, found.untriggered)) == idle


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no requirements"),
        ("[requirement]\na = 'G x'", "did you mean 'requirements'"),
        ("[requirements]\na = 3", "requirements: a: expected a formula"),
        ("[requirements]\na = 'G x'\na = 'F x'", "not valid TOML"),
        ("version = 2", "reads version 1"),
    ],
)
def test_a_bad_file_of_requirements(text, message):
    Path("safety.toml").write_text(text)
    with pytest.raises(InputError, match=f"safety.toml: .*{message}"):
        check_all("safety.toml", ["good.csv"])


def test_nothing_to_check_is_no_pass():
    for requirements, logs in (
        ({}, ["good.csv"]),
        ("safety.toml", []),
        ("safety.toml", "good.csv"),
    ):
        with pytest.raises(InputError):
            check_all(requirements, logs)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["--task", "G speed < 9", "--report", "out"], 0),
        (["--task", "G[0,9] speed < 9", "--json", "--report", "/dev/stdout"], 3),
        (["--requirements", "safety.toml", "--junit", "out"], 1),
    ],
)
@pytest.mark.skipif(os.name == "nt", reason="it has no /dev/stdout")
def test_a_closed_pipe_changes_nothing(words, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "stlguide", "check", "fast.csv", *words]
    with open(writer, "wb") as pipe:
        assert subprocess.run(command, stdout=pipe, stderr=pipe).returncode == status
    assert "out" not in words or Path("out").stat().st_size


def test_arrow_holds_nothing_of_pythons_after_a_check(monkeypatch):
    """If one of its threads lets go while Python exits, the process aborts."""
    held, options = [], pyarrow.csv.ParseOptions

    def noting(**given):
        held.append(released := threading.Event())
        weakref.finalize(given["invalid_row_handler"], released.set)
        return options(**given)

    monkeypatch.setattr(pyarrow.csv, "ParseOptions", noting)
    for _ in range(50):
        check("G speed < 9", "good.csv")
        assert held[-1].is_set()
        with pytest.raises(InputError):
            check("G estop", "broken.csv")
        assert held[-1].is_set()
