"""[data]: maps as ROS reads them, tables as people save them, and what a changed file undoes."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stlguide
from stlguide.cli import main
from stlguide.problem.description import describe
from stlguide.runtime.fingerprint import digest

YAML = """\
image: room.pgm
resolution: 0.1
origin: [-1, -1, 0]
negate: 0
occupied_thresh: 0.65
free_thresh: 0.196
"""
CSV = "hour,price,note\n0,0.25,dear\n1.5,0.5,\n3,0.125,cheap\n"
PROBLEM = """
task = "F goal & G clearance(floor, x, y) >= 0.1"
min_robustness = 0.05
horizon = 6
dt = 0.5
[data]
floor = "maps/room.yaml"
tariff = "tariff.csv"
[system]
start = { x = 0, y = 0 }
inputs = ["ux", "uy"]
limits = ["norm(ux, uy) <= 2"]
rate = { x = "ux + interp(t, tariff.hour, tariff.price)", y = "uy" }
[define]
goal = "ball((x, y), (2, 0), 0.3)"
[cost]
running = "(ux^2 + uy^2) * lookup(t, tariff.hour, tariff.price)"
"""
SHADES = np.array([[0, 100, 205], [206, 254, 255]], np.uint8)
FREE = [[True, True, True], [False, False, False]]  # the image's last row comes first


def room(wall=19):
    pixels = np.full((30, 40), 254, np.uint8)
    pixels[14:, wall] = 0
    Image.fromarray(pixels).save("site/maps/room.pgm")


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("site/maps").mkdir(parents=True)
    for name, text in {"maps/room.yaml": YAML, "tariff.csv": CSV, "p.toml": PROBLEM}.items():
        Path("site", name).write_text(text)
    room()


def change(name, old, new):
    path = Path("site", name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def free_in(image, name="m.png", text=YAML):
    Path(name).write_bytes(image) if isinstance(image, bytes) else image.save(name)
    Path("m.yaml").write_bytes(text.replace("room.pgm", name).encode())
    return stlguide.read_map("m.yaml").free.tolist()


def test_every_kind_of_image_gives_the_same_cells():
    grey = Image.fromarray(SHADES)
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        assert free_in(grey.convert(mode)) == FREE
    assert free_in(grey, "m.pgm") == free_in(grey, "m.bmp") == FREE
    assert free_in(Image.fromarray(SHADES.astype(np.uint16) * 257)) == FREE
    assert free_in(b"P2\n# made by hand\n3 2\n100\n0 50 80\n81 99 100\n", "m.pgm") == FREE
    assert free_in(b"P5 3 2 65535\n" + (SHADES.astype(int) * 257).astype(">u2").tobytes()) == FREE


def test_colours_are_averaged_and_what_is_not_opaque_is_unknown():
    pixels = np.uint8([[[255, 255, 106, 255], [255, 107, 255, 255], [255, 255, 255, 254]]])
    pixels[0, 0, 2] = 105
    assert free_in(Image.fromarray(pixels)) == [[False, True, False]]


@pytest.mark.parametrize(
    ("old", "new", "free"),
    [
        ("negate: 0", "negate: true", [[0, 0, 0], [1, 0, 0]]),
        ("0.196", "6.2e-1", [[1, 1, 1], [0, 1, 0]]),  # the savers' grey stays unknown
        ("0.196", "0.25\nmode: scale", [[1, 1, 1], [0, 0, 1]]),
        ("negate: 0", "negate: 0\nmode: scale", FREE),
        ("negate: 0", "negate: 0\nmode: Raw", [[0, 0, 0], [1, 0, 0]]),
        ("\n", "  # edited on Windows\r\n", FREE),
        ("image:", "\ufeffimage:", FREE),
    ],
)
def test_the_yaml_file_says_what_is_free(old, new, free):
    assert free_in(Image.fromarray(SHADES), text=YAML.replace(old, new)) == free


def test_the_origin_is_the_pose_of_the_lower_left_corner():
    change("maps/room.yaml", "[-1, -1, 0]", "[10, 20, 1.5707963267948966]")
    grid = stlguide.read_map("site/maps/room.yaml")
    assert grid.clearance(np.array([9.5, 9.5, 11]), [21.7, 21.95, 21]) == pytest.approx(
        [0.2, -0.05, -1]
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffHour;Price (EUR/kWh);Note\r\n0;0,25;a\r\n1,5;0,5;b\r\n3;0,125;c\r\n\r\n",
        "Tariff of May\n\nhour\tprice\n0\t0.25\n1.5\t0.5\n3\t.125",
        "price, hour\n0.25, 12:00:00\n0.5, 12:00:01.5\n0.125, 12:00:03",
    ],
)
def test_a_table_as_people_save_it_gives_the_same_problem(text):
    clean = stlguide.load("site/p.toml")
    Path("site/tariff.csv").write_bytes(text.encode())
    assert stlguide.load("site/p.toml") == clean
    assert stlguide.read_table("site/tariff.csv")["hour"].tolist() == [0, 1.5, 3]


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("p.toml", "tariff.csv", "tarif.csv", "data.tariff: site/tarif.csv: no such file"),
        ("p.toml", "maps/room.yaml", "maps", "data.floor: site/maps: not a file"),
        ("p.toml", "room.yaml", "room.pgm", "data.floor: name the map's YAML file"),
        ("p.toml", '"tariff.csv"', "3", "data.tariff: expected the name of a file"),
        ("p.toml", "goal = ", "floor = 1\ngoal = ", "data.floor: the name is also"),
        ("p.toml", "floor = ", "x = ", "data.x: the name"),
        ("p.toml", "tariff.price)", "tariff.prize)", "'prize'; did you mean 'price'"),
        ("p.toml", "tariff.price)", "tariff.note)", "tariff.csv: row 3: the cell in column 'note'"),
        ("p.toml", "(floor, x", "(tariff, x", "argument 1 is a table"),
        ("tariff.csv", CSV, "", "data.tariff: site/tariff.csv: the file is empty"),
        ("tariff.csv", "0.5,", "n/a,", "row 3: the cell in column 'price' holds 'n/a'"),
        ("tariff.csv", "0.5,", "nan,", "row 3: the cell in column 'price' is not a finite"),
        ("tariff.csv", "0.5,", "0.5", "row 3: there are 2 cell(s)"),
        ("tariff.csv", "1.5,", "4,", "tariff.hour must rise for interp, but 4 (entry 1)"),
        ("maps/room.yaml", "room.pgm", "hall.pgm", "image site/maps/hall.pgm: no such file"),
        ("maps/room.yaml", "room.pgm", "room.yaml", "not an image"),
        ("maps/room.yaml", "resolution: 0.1\n", "", "room.yaml: the key 'resolution' is missing"),
        ("maps/room.yaml", "0.1\n", "0,1\n", "resolution: expected a number"),
        ("maps/room.yaml", "0.1\n", "-0.1\n", "resolution: must be positive"),
        ("maps/room.yaml", ", 0]", "]", "origin: expected [x, y, yaw]"),
        ("maps/room.yaml", ", 0]", ", nan]", "origin: expected a finite number"),
        ("maps/room.yaml", ", 0]", "", "not valid YAML"),
        ("maps/room.yaml", "0.196", "19.6", "free_thresh <= occupied_thresh"),
        ("maps/room.yaml", "0.196", "0", "no cell of the map is free"),
        ("maps/room.yaml", "negate: 0", "negate: 0\nmode: binary", "mode: unknown mode"),
        ("maps/room.yaml", YAML, "[" * 5000, "too large"),
        ("maps/room.yaml", YAML, "", "room.yaml: expected a table"),
    ],
    ids=lambda value: value.split("\n")[0][:20],
)
def test_a_missing_or_malformed_file_exits_2_and_names_the_place(name, old, new, words, capsys):
    change(name, old, new)
    assert main(["solve", "site/p.toml"]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"P5 40 30 255\nshort", "damaged or cut short"),
        (b"P5 11000 11000 255\n", "too large: 11,000 by 11,000 cells"),
        (b"P5 90000 90000 255\n", "too large"),
    ],
)
def test_a_damaged_or_huge_image_is_refused(content, words):
    with pytest.raises(stlguide.InputError, match=words):
        free_in(content, "m.pgm")


def test_a_plan_is_solved_checked_drawn_and_sent_to_a_worker(capsys):
    assert main(["solve", "site/p.toml", "--out", "out"]) == 0
    assert "<image" in Path("out/picture.svg").read_text()
    assert "<image" in Path("out/report.html").read_text()
    assert main(["check", "out/trajectory.csv", "--problem", "site/p.toml"]) == 0
    Path("site/task.toml").write_text('[data]\nfloor = "maps/room.yaml"')
    task = ["--problem", "site/task.toml", "--task", "G clearance(floor, x, y) >= 0.4"]
    assert main(["check", "out/trajectory.csv", *task]) == 1
    assert "clearance(floor, x, y)" in capsys.readouterr().out
    problem = stlguide.load("site/p.toml")
    assert pickle.loads(pickle.dumps(problem)) == problem


def test_a_controller_carries_the_data_that_it_reads():
    solution = stlguide.solve(stlguide.load("site/p.toml"), method="pi2", rollouts=200)
    solution.policy.save("controller.safetensors")
    loaded = stlguide.load_controller("controller.safetensors")
    assert loaded([0.7, 0.1], 2).tolist() == solution.policy([0.7, 0.1], 2).tolist()


@pytest.mark.parametrize(
    "edit",
    [
        lambda: change("tariff.csv", "0.125", "0.126"),
        lambda: change("maps/room.yaml", "-1, 0]", "-1.01, 0]"),
        lambda: room(wall=20),
    ],
    ids=["table", "yaml", "image"],
)
def test_a_changed_file_starts_resumable_work_afresh(edit, capsys):
    def resumes():
        main(["sweep", "site/p.toml", "--out", "out", "--vary", "start.x=0", "--time-limit", "0"])
        return "done before" in capsys.readouterr().out

    before = digest(describe(stlguide.load("site/p.toml")))
    assert not resumes() and resumes()
    edit()
    assert not resumes()
    assert digest(describe(stlguide.load("site/p.toml"))) != before
