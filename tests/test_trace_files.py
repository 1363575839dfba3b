import gzip
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from stlguide import InputError, check

CLEAN = "t,x,note\n0,1.5,a\n0.5,-2.25,b\n2,30,c\n"


def with_times(*stamps, heading="time"):
    return f"{heading},x\n" + "".join(map("{},{}\n".format, stamps, [1.5, -2.25, 30]))


def read(tmp_path, text, task="G x > 0", **options):
    path = tmp_path / "run.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return check(task, path, **options)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": '"t","x"\n"0","1,5"\n"0,5","-2,25"\n"2","30"\n',
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "no last newline": CLEAN.strip(),
    "title": "Run 7, time, and place\nsep=,\n\n" + CLEAN,
    "padded title": "Run 7,,\nTime,12:00,\n" + CLEAN,
    "title with commas": "Run 7, of 9, day 2, hall 3\n" + CLEAN.replace(",", ";"),
    "comments": "# made today\n# " + CLEAN.replace("\n2,", "\n# a pause\n2,"),
    "header as a comment": "# a drive\n# " + CLEAN.replace(",", " "),
    "comment as wide as a row": CLEAN.replace("\n2,", "\n# stop, look, go\n2,"),
    "aligned columns": "#   t      x  note\n  0.0   1.50  a \n  0.5  -2.25  b\n  2.0  30.00  c",
    "row of units": CLEAN.replace("note\n", "note\n[s],[m],-\n"),
    "spaces round an empty cell": "t note x\n0  1.5\n0.5 b -2.25\n2  30\n",
    "letter case": CLEAN.replace("t,x", "Time,X"),
    "units": CLEAN.replace("t,x", "time (s),x [m]"),
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": ",t,x\n0,0,1.5\n1,0.5,-2.25\n2,2,30\n",
    "gaps in other columns": CLEAN.replace(",b", ",").replace(",a", ',"two\nlines"'),
    "number spellings": "t,x\n0,+1.5\n.5,−2.25\n2.,3E1\n",
    "temperature": "Time,T,x\n0,9,1.5\n0.5,8,-2.25\n2,7,30\n",
    "seconds of the day": with_times(45356.1, 45356.6, 45358.1),
    "epoch": with_times(1700000000.25, 1700000000.75, 1700000002.25),
    "epoch ms": with_times(1700000000250, 1700000000750, 1700000002250, heading="timestamp_ms"),
    "epoch ns": with_times(*(1700000000123456789 + k * 10**8 for k in (0, 5, 20)), heading="%time"),
    "iso": with_times("2024-12-31T23:59:59", "2024-12-31T23:59:59.5", "2025-01-01 00:00:01"),
    "zones": with_times("2024-01-01T00:00Z", "2024-01-01T01:00:00.5+01", "2024/01/01 00:00:02 UTC"),
    "clock": with_times("12:00:00", "12:00:00.500", "12:00:02"),
}  # fmt: skip


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_clean_result(name, tmp_path):
    found = read(tmp_path, VARIANTS[name])
    assert found.times.tolist() == [0, 0.5, 2]
    assert found.signals["x"].tolist() == [1.5, -2.25, 30]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-2.25", ""), "row 3: the cell in column 'x' is empty"),
        (CLEAN.replace("0.5,-2.25", ","), "row 3: the cell in column 't' is empty"),
        (CLEAN.replace("-2.25", "NaN"), "row 3: 'x' is NaN"),
        ("Title\n\nt,x\n\n0,1\n# note\n1,n/a\n", "row 7: the cell in column 'x' holds 'n/a'"),
        (CLEAN.replace("\n2,", "\n0.25,"), "row 4: time runs backwards"),
        (CLEAN.replace("\n2,", "\ninf,"), "row 4: time is not finite"),
        (CLEAN.replace("-2.25", "-2,25"), "row 3: there are 4 cell"),
        (CLEAN.replace("0.5,", "#DIV/0!,"), "row 3: the cell in column 't' holds '#DIV/0!'"),
        (CLEAN.replace("note\n", "note\nms,m,\n"), "--time-scale 0.001"),
        (CLEAN.replace("note\n", "note\ns,m,\n").replace("30", "?"), "row 5: .* 'x' holds"),
        ("note,t,x\na,0,-1\nnote,t,x\nb,1,1\n", "row 3: the cell in column 't' holds 't'"),
        (CLEAN + "3", "row 5: there are 1 cell"),
        (CLEAN + CLEAN, "row 5: the cell in column 't' holds 't'"),
        (CLEAN.replace(",a", ',"a'), "quot"),
        ("t;x\n0;1.234\n0,5;2\n", "decimal mark is ambiguous"),
        ('t,x\n0,"1,234"\n1,2\n', "'1,234' .row 2.* thousands separator"),
        ("t,x,x\n0,1,2\n", "'x' is ambiguous"),
        ("t,x (m),x (ft)\n0,1,2\n", "'x' is ambiguous"),
        ("t,time,x\n0,1,2\n", "choose one with --time"),
        ("step,x\n0,1\n", "no column is called t or time"),
        (with_times(0, 1, 2, heading="time (ms)"), "--time-scale 0.001"),
        (with_times(45356.5, 45356.5000115741), "spreadsheet's date"),
        (CLEAN.encode() + b"\n" * 200 + b"3,\xe9,d", "UTF8"),
        (with_times("01/02/2024", "02/02/2024"), "day or month"),
        (with_times("2024-01-01T00:00Z", "2024-01-01T00:01"), "row 3"),
        ("t,x\n", "no samples"),
        ("t,x", "no samples"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"PAR1 cut short", "Parquet"),
    ],
)
def test_a_refusal_names_its_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, "G[0,2] x >= 0")


def test_odd_names_flags_and_other_clocks(tmp_path):
    text = "tick,pose.x,speed (m/s),q[1],wheel speed,F,ok\n0,1,2,3,4,5,True\n500,1,2,3,4,9,FALSE\n"
    task = "G[0,0.5] (pose.x + speed (m/s) + `speed (m/s)` + q[1] + wheel_speed + F + ok >= 0)"
    assert read(tmp_path, text, task, time="tick", time_scale=0.001).robustness == 18


def test_parquet_and_gzip(tmp_path):
    stamps = pa.array([0, 500, 2000], pa.timestamp("ms", "UTC"))
    table = pa.table({"time": stamps, "pose": [{"x": 1}, {"x": 3}, {"x": 9}], "y": [1, None, 2]})
    pyarrow.parquet.write_table(table, tmp_path / "run.parquet")
    assert check("G[0,1] pose.x < 4", tmp_path / "run.parquet").robustness == 1
    with pytest.raises(InputError, match="row 2: the cell in column 'y' is empty"):
        check("F y > 0", tmp_path / "run.parquet")
    (tmp_path / "run.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert check("G x > 0", tmp_path / "run.csv.gz").robustness == -2.25


def test_rows_are_counted_across_batches(tmp_path):
    x = np.random.default_rng(0).random(120_000)
    lines = ["t,x", *(f"{k},{value!r}" for k, value in enumerate(x.tolist()))]
    lines[70_000:70_000] = ["# a pause", ""]
    lines[5:5] = ["# a note"]
    assert read(tmp_path, "\n".join(lines)).signals["x"].tolist() == x.tolist()
    with pytest.raises(InputError, match=f"row {len(lines) + 1}: .* holds 'oops'"):
        read(tmp_path, "\n".join([*lines, "1e6,oops"]))


def test_a_damaged_file_gives_a_result_or_a_clear_error(tmp_path):
    rng = random.Random(0)
    for _ in range(400):
        data = bytearray(rng.choice(list(VARIANTS.values())).encode())
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(data))
            data[place : place + rng.randint(0, 2)] = rng.choices(b',;"\n\r \t#.-:t0\xff', k=1)
        try:
            assert read(tmp_path, bytes(data)).reason
        except InputError as error:
            assert "run.csv" in str(error) or "unknown name 'x'" in str(error)
