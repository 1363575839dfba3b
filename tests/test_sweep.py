import csv
from pathlib import Path

import pytest
import small

import stlguide
from stlguide.cli import main


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("p.toml").write_text(small.TEXT)

    def run(*options):
        status = main(["sweep", "p.toml", "--out", "out", *options])
        return status, "".join(capsys.readouterr())

    return run


def table():
    return list(csv.DictReader(Path("out/sweep.csv").read_text().splitlines()))


def test_every_combination_in_order(sweep):
    options = "--vary start.x=-0.4:0:3 --vary define.radius=0.3,0.5 --seeds 2"
    assert sweep(*options.split())[0] == 0
    rows = table()
    assert len(rows) == 12
    assert [rows[7][key] for key in ("start.x", "define.radius", "seed")] == ["-0.2", "0.5", "1"]
    alone = stlguide.solve(stlguide.loads(small.TEXT, {"start.x": -0.2, "define.radius": 0.5}), 1)
    assert float(rows[7]["cost"]) == alone.cost
    policy = stlguide.load_controller(Path("out", rows[7]["folder"], "controller.safetensors"))
    assert policy([0, 0], 1).tolist() == alone.policy([0, 0], 1).tolist()


def test_a_wider_sweep_resumes_and_a_changed_file_does_not(sweep):
    sweep("--vary", "start.x=0,-1")
    assert "(2 were done before)" in sweep("--vary", "start.x=-2,-1,0")[1]
    Path("p.toml").write_text(small.TEXT.replace("radius = 0.4", "radius = 0.3"))
    earlier = Path("out/sweep.csv").read_bytes()
    assert not Path("out/sweep-1.csv").exists()
    words = sweep("--vary", "start.x=0,-1")[1]
    assert "before" not in words and "sweep-1.csv" in words
    assert Path("out/sweep-1.csv").read_bytes() == earlier


def test_switches_and_lists_as_values(sweep):
    limits = 'limits=["norm(ux, uy) <= 1.5"],[abs(ux) <= 0.1, abs(uy) <= 1]'
    sweep("--vary", "between_samples=true,false", "--vary", limits)
    rows = table()
    assert [row["between_samples"] for row in rows] == ["True", "True", "False", "False"]
    assert [row["solved"] for row in rows] == ["True", "False"] * 2
    assert rows[1]["limits"] == '["abs(ux) <= 0.1", "abs(uy) <= 1"]'
    assert float(rows[2]["cost"]) <= float(rows[0]["cost"])


def test_a_stranger_in_a_case_folder_is_left_alone(sweep):
    sweep()
    (summary := Path("out", table()[0]["folder"], "summary.json")).write_text("mine")
    status, words = sweep()
    assert status == 2 and "would overwrite" in words and summary.read_text() == "mine"


def test_formulas_as_values_and_an_unsolved_case(sweep):
    status, words = sweep("--vary", "task=F[0,4] goal,-x >= 1")
    assert status == 1 and "Solved 1 of 2" in words
    assert [row["task"] for row in table()] == ["F[0,4] goal", "'-x >= 1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary start.z=1,2", "unknown name 'z'"),
        ("--vary start.x=0:1", "FROM:TO:COUNT"),
        ("--vary start.x=1,,2", "empty"),
        ("--vary start.x=0 --vary start.x=1", "twice"),
        ("--vary dt=0.1,0", "dt=0"),
        ("--vary start.x=0:1:1000 --vary start.y=0:1:1000", "1,000,000 cases"),
        ("--workers 0", "workers"),
    ],
)
def test_bad_input_is_refused_before_any_work(sweep, options, message):
    status, words = sweep(*options.split())
    assert status == 2 and message in words and not Path("out").exists()
