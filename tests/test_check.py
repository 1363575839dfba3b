import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from stlguide import InputError, check, load
from stlguide.cli import main

CASES = json.loads((Path(__file__).parent / "data" / "monitor-cases.json").read_text("utf-8"))
STATUS = {"satisfied": 0, "violated": 1, "inconclusive": 3}
PAPER = str(files("stlguide") / "examples" / "paper-b.toml")


def write(folder, trace):
    rows = [trace, *zip(*trace.values(), strict=True)]
    (folder / "run.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return str(folder / "run.csv")


@pytest.mark.parametrize("case", CASES, ids=[case["why"] for case in CASES])
def test_monitor_cases(case, tmp_path, capsys):
    expected = {key: case[key] for key in ("verdict", "robustness", "robustness_upper")}
    command = ["check", write(tmp_path, case["trace"]), "--task", case["task"]]
    assert main([*command, "--json"]) == STATUS[case["verdict"]]
    assert json.loads(capsys.readouterr().out) == expected
    assert main(command) == STATUS[case["verdict"]]
    assert capsys.readouterr().out.startswith(case["verdict"])
    found = check(case["task"], case["trace"])
    bounds = [float(expected[key]) for key in ("robustness", "robustness_upper")]
    assert [found.verdict, found.robustness, found.robustness_upper] == [case["verdict"], *bounds]
    assert bool(found) == (case["verdict"] == "satisfied")


def test_a_problem_file_gives_the_task_or_just_definitions(tmp_path, capsys):
    path = write(tmp_path, {"Time": [0, 5, 6], "X": [2.2, 1.5, 1], "Y": [0.9, 1.53, 3.5]})
    for option in ("--problem", "--task"):
        assert main(["check", path, option, PAPER]) == 1
        assert (
            "rock: entered by 0.03 at t = 5 (row 3, x = 1.5, y = 1.53)" in capsys.readouterr().out
        )
    assert main(["check", path, "--problem", PAPER, "--task", "F goal"]) == 0
    (tmp_path / "spec.toml").write_text('task = "G near"\n[define]\nnear = "x < 2"')
    assert main(["check", path, "--problem", str(tmp_path / "spec.toml")]) == 1
    assert main(["check", path, "--task", "-x<=0"]) == 0
    assert main(["check", path]) == 2


def test_a_window_without_a_sample_is_no_pass_and_names_its_row(tmp_path, capsys):
    path = write(tmp_path, {"t": [0, 1, 2, 9, 10], "x": [1, 1, 1, 1, 1]})
    for task in ["G[0,2] G[1,2] x > 0", "!F[0,2] F[1,2] x < 0"]:
        assert main(["check", path, "--task", task, "--json"]) == 3
        assert "holds no sample (row 4)" in capsys.readouterr().err
    assert main(["check", path, "--task", "G[11,inf] x > 0"]) == 3
    assert main(["check", path, "--task", "G[0,10.5] x > 0"]) == 3


def test_the_report_is_written_but_never_over_the_trace(tmp_path):
    path = write(tmp_path, {"t": [0, 1], "x": [1, 2]})
    assert main(["check", path, "--task", "G x > 0", "--report", path]) == 2
    assert main(["check", path, "--task", "G x > 1", "--report", str(tmp_path / "r.html")]) == 1
    assert "violated" in (tmp_path / "r.html").read_text("utf-8").lower()


def test_the_command_loads_nothing_heavy(tmp_path):
    command = ["check", write(tmp_path, {"t": [0, 1], "x": [1, 2]}), "--task", "G x > 0"]
    code = f"import sys, stlguide.cli; stlguide.cli.main({command}); print(*sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert output.stdout.startswith("satisfied")
    assert not {"jax", "scipy", "pandas", "matplotlib"} & set(output.stdout.split())


def test_tables_and_arrays():
    columns = {"time": [0, 0.5, 2], "speed (m/s)": [1, 3, 9]}
    stamps = np.datetime64("2024-01-01") + np.array([0, 500, 2000], "timedelta64[ms]")
    records = np.rec.fromarrays(list(columns.values()), names=list(columns))
    for trace in [columns, pa.table(columns), records, {**columns, "time": stamps}]:
        assert check("G[0,1] speed <= 4", trace).robustness == 1
    assert check("G[0,1] v <= 4", {"v": [1, 3, 9]}, time=columns["time"]).robustness == 1
    assert check("G[0,1] v <= 4", {"v": [1, 3, 9]}, dt=1).robustness == 1


def test_pandas_frames():
    pd = pytest.importorskip("pandas")
    stamps = pd.Timestamp("2024-03-31 01:59:59", tz="Europe/Paris") + pd.to_timedelta(
        [0, 1, 3], "s"
    )
    frame = pd.DataFrame({"time": stamps, "v": [1, 3, 9], "note": "text"})
    numbered = frame.assign(time=[0, 1, 3]).set_index("time")
    for trace in [frame, frame.set_index("time").rename_axis(None), numbered]:
        assert check("G[0,2] v <= 4", trace).robustness == 1
    with pytest.raises(InputError, match="'v'"):
        check("G v <= 4", frame.assign(v=pd.array([1, None, 2], "Int64")))


def test_a_solution_is_a_trace(solved_example):
    solution = solved_example("paper-a")
    assert check(solution.problem, solution).robustness == solution.robustness
    assert check("F goal & G norm(ux, uy) <= 1", solution)


def test_a_problem_takes_batches_of_states():
    problem = load(PAPER)
    around = np.array([problem.start, (0.3, 1.3), (0.3, 3), (1, 3.5), (1, 3.5)])
    paths = [np.interp(problem.times, [0, 2, 4, 5, 10], axis) for axis in around.T]
    states = np.stack([np.transpose(paths), np.linspace(problem.start, (1, 3.5), 501)])
    assert check(problem, states).verdict.tolist() == ["satisfied", "violated"]


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        ({"x": [1, 2]}, "pass time= or dt="),
        ({"t": [0, 1], "x": [[1, 2], [np.nan, 2]]}, "trace 1, sample 0: 'x' is NaN"),
        ({"t": [0, 1], "x": [1, None]}, "sample 1: 'x' is NaN"),
        ({"t": [0, 1], "x": np.ma.array([1, 2], mask=[0, 1])}, "sample 1: 'x' is NaN"),
        ({"t": [0, 1, 2], "x": np.ones((3, 2))}, "time goes on the last axis"),
        ({"t": [0, 2, 1], "x": [1, 2, 3]}, "sample 2: time runs backwards"),
        ({"t": [[0, 1], [0, 2]], "x": np.ones((2, 2))}, "share their time stamps"),
        ({"t": [], "x": []}, "one or more stamps"),
        ({"t": [0], "x": ["fast"]}, "not an array of numbers"),
        (np.ones(3), "a dictionary of arrays"),
    ],
)
def test_bad_arrays(trace, message):
    with pytest.raises(InputError, match=message):
        check("F x > 0", trace)
