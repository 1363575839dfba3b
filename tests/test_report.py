import random
import re
import xml.etree.ElementTree as ET
from dataclasses import replace
from functools import partial

import naive
import numpy as np
import pytest
import resvg_py
from matplotlib.figure import Figure
from PIL import Image
from random_problems import random_problem
from scipy.spatial import KDTree

import stlguide
from stlguide.evaluate.judge import judge, replay
from stlguide.report.record import record_of
from stlguide.report.scene import planes_of
from stlguide.report.thinning import thinned_curve, thinned_path

T = np.linspace(0, 4, 41)
LINE = {"x": T, "y": T / 2, "z": T / 4}


def regions(task, signals=LINE):
    result = stlguide.check(task, signals, time=T)
    return [plane.regions for plane in planes_of(record_of(result), 560, 520)]


def area(loops):
    return abs(sum((loop.conj() * np.roll(loop, -1)).imag.sum() for loop in loops)) / 2


def words(svg):
    return " ".join(ET.fromstring(svg).itertext())


@pytest.mark.parametrize(
    ("task", "role", "size"),
    [
        ("F ball((x, y), (3, 1), 0.5)", "goal", np.pi / 4),
        ("F ball((x, y), (60, 1), 0.5)", "goal", np.pi / 4),
        ("F ball((x, y), (0, 0), 20)", "goal", 400 * np.pi),
        ("G ((x - 1)^2 + (y - 2)^2 >= 1)", "avoid", np.pi),
        ("F (1 <= x <= 2 & 0 <= y <= 3)", "goal", 3),
        ("G !box((x, y), (2, -1), (2.02, 0.5))", "avoid", 0.03),
        ("G !ball((x, y, z), (1, 2, 3), 1)", "avoid", np.pi),
        ("F (abs(norm(x - 2, y) - 1) <= 0.25)", "goal", np.pi),
    ],
)
def test_a_region_is_outlined_with_its_true_area(task, role, size):
    (region,) = regions(task)[0]
    assert region.role == role
    assert area(region.loops[0]) == pytest.approx(size, rel=0.01)


def test_a_moving_region_has_an_outline_at_each_time():
    ((region,),) = regions("G (norm(x - 2, y - 3 + t) >= 0.4)")
    centres = np.array([loops[0].mean() for loops in region.loops])
    assert abs(centres - (2 + 1j * (3 - T))).max() < 0.03
    assert T[region.telling] == pytest.approx(2)


def test_robots_share_the_outline_of_one_obstacle():
    team = {"x1": T, "y1": T, "x2": T, "y2": -T}
    assert len(regions("G (norm(x1 - 3, y1) >= 1 & norm(x2 - 3, y2) >= 1)", team)[0]) == 1


def test_a_region_that_robots_share_is_shown_when_it_matters_to_any():
    team = {"x[0]": T, "y[0]": T + 9, "x[1]": T, "y[1]": 0 * T}
    given = {"cart(i)": "ball((x[i], y[i]), (3, t - 3), 0.5)"}
    found = stlguide.check("G all(!cart(i) for i in range(2))", team, time=T, definitions=given)
    ((region,),) = (plane.regions for plane in planes_of(record_of(found), 560, 520))
    assert (region.name, T[region.telling], region.nearest) == ("cart", 3, 1)


def test_a_huge_trace_is_thinned_but_keeps_its_spike(tmp_path):
    values = np.sin(np.arange(2_000_000) / 999)
    values[123_457] = 9
    assert thinned_curve(np.arange(2e6), values, 1000)[1].max() == 9
    stlguide.save_report(stlguide.check("G (v <= 2)", {"v": values}, dt=0.01), tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 600_000


@pytest.mark.parametrize("task", ["G (v >= 0)", "true", "F[5,6] (v > 1)", "G (t <= 3)"])
@pytest.mark.parametrize("values", [[1.0], [0.0, 0.0], [1e300, -1e300], [1e9, 1e9 + 1e-6]])
def test_odd_traces_can_be_drawn(task, values, tmp_path):
    result = stlguide.check(task, {"v": np.array(values)}, dt=1)
    assert result.verdict.capitalize() in words(stlguide.picture(result))
    stlguide.save_report(result, tmp_path / "report.html")


@pytest.mark.filterwarnings("error")
def test_random_problems_can_be_drawn_even_when_the_run_blows_up(solved_example, tmp_path):
    for seed in range(12):
        made = random_problem(seed)
        problem = stlguide.loads(made.text)
        run = replay(problem, made.witness)
        if seed % 2:
            run.states[len(run.states) // 2 :] = np.nan if seed % 4 == 1 else np.inf
            with np.errstate(all="ignore"):
                run = judge(problem, run.states, run.inputs)
        solution = replace(solved_example("paper-a"), problem=problem, run=run, funnels={})
        assert ("Not solved" if seed % 2 else "Solved") in words(svg := stlguide.picture(solution))
        assert " nan" not in "".join(path.get("d", "") for path in ET.fromstring(svg).iter())
        stlguide.save_report(solution, tmp_path / "report.html")


def test_png_and_gif(solved_example, tmp_path):
    stlguide.save_picture(solved_example("paper-a"), tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        assert (0x25, 0x63, 0xEB) in {c for _, c in image.convert("RGB").getcolors(1 << 24)}
    short = stlguide.check("F (norm(x - 1, y) <= 1)", {"x": T[:6], "y": T[:6]}, dt=1)
    stlguide.save_animation(short, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as image:
        assert image.n_frames == 6
    with pytest.raises(stlguide.InputError, match=r"\.svg or \.png"):
        stlguide.save_picture(short, tmp_path / "a.jpg")


def test_a_notebook_shows_the_picture(solved_example):
    assert "goal" in words(solved_example("paper-a")._repr_svg_())


@pytest.mark.parametrize(
    ("task", "heading", "count"),
    [("F ball((x, y, z), (1, 1, 1), 0.2)", "x across,", 2), ("F a > 1", "a over time", 1)],
)
def test_every_view_is_drawn(task, heading, count):
    ramps = dict.fromkeys(["t", "x", "y", "z", "a"], np.linspace(0, 1, 9))
    assert stlguide.picture(stlguide.check(task, ramps)).count(heading) == count


def along(points, count):
    """Points on each step of a line."""
    filled = np.linspace(points[:-1], points[1:], count).reshape(-1, 2)
    return filled[~np.isnan(filled).any(1)]


@pytest.mark.parametrize("laps", [3, 401, 1603])
def test_a_thinned_path_stays_on_the_path_and_covers_it(laps):
    angles = np.linspace(0, 2 * np.pi * laps, 60_000)
    path = 100 + (60 + 5 * np.sin(angles / 7.3))[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    path[7777] = 190, 190  # one excursion
    drawn = thinned_path(path, (200, 200))
    assert len(drawn) < 20_000
    true = np.r_[along(path, 9), along(path[7776:7779], 400)]
    assert KDTree(true).query(along(drawn, 5))[0].max() < 1.5
    assert KDTree(along(drawn, 200)).query(np.r_[path[::40], true[-800:]])[0].max() < 1.5


def stretches(task, **signals):
    record = record_of(stlguide.check(task, signals, dt=1))
    return [(each.fault.label, each.first, each.last, each.worst) for each in record.stretches]


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("G a <= 9", []),
        ("G a <= 1", [("a <= 1", 1, 2, 2), ("a <= 1", 5, 5, 5)]),
        ("G[0,3] a < 2", [("a < 2", 1, 2, 2)]),
        ("!F (a >= 3)", [("!(a >= 3)", 2, 2, 2), ("!(a >= 3)", 5, 5, 5)]),
        ("G (b == 1 -> a <= 1)", [("a <= 1, given b == 1", 1, 1, 1)]),
        ("G (b == 1 -> G[0,1] a <= 2)", [("a <= 2, given b == 1", 2, 2, 2)]),
        ("G (b == 1 -> F[0,1] a <= 1)", [("F[0,1] (a <= 1), given b == 1", 1, 1, 1)]),
        ("G (a == 4 -> historically[1,3] a <= 2)", [("a <= 2, given a == 4", 2, 2, 2)]),
        ("G !rise(b)", [("!rise(b)", 1, 1, 1)]),
        ("F[1,4] a >= 4 & G b <= 1", [("F[1,4] (a >= 4)", 1, 4, 2)]),
        ("G (a <= 3 & b < 1)", [("b < 1", 1, 1, 1), ("a <= 3", 5, 5, 5)]),
    ],
)
def test_the_violated_stretches(task, expected):
    assert stretches(task, a=[0, 2, 3, 0, 0, 4], b=[0, 1, 0, 0, 0, 0]) == expected


def test_a_log_has_faults_unless_it_is_satisfied_and_each_is_real(tmp_path):
    rng = random.Random(0)
    for index in range(200):
        signals, times = naive.random_trace(rng, rng.randint(1, 14), index % 2)
        found = stlguide.check(naive.random_formula(rng, past=True), signals, time=times)
        record = record_of(found)
        assert bool(record.stretches) != found.satisfied
        for each in record.stretches:
            assert 0 <= each.first <= each.worst <= each.last < len(record.times)
            lower, upper = record.bounds(each.fault.formula)
            judged = slice(each.first, each.last + 1) if each.fault.lasting else each.fault.origin
            assert ((upper if found.verdict == "violated" else lower)[judged] < 0).all()
        if index % 12 == 0:
            stlguide.save_report(found, tmp_path / "report.html")


def test_of_many_stretches_the_first_and_the_worst_are_listed():
    values = np.tile([0.0, 2.0], 800)
    values[1], values[1577] = 1.5, 9
    starts = [first for _, first, *_ in stretches("G a <= 1", a=values)]
    assert len(starts) == 500 and starts == sorted(starts) and {1, 1577} <= set(starts)


def test_the_signal_that_fails_is_never_left_out(tmp_path):
    signals = {f"s{i}": np.zeros(5) for i in range(120)} | {"last": np.arange(5.0)}
    found = stlguide.check(" & ".join(f"G {name} <= 3" for name in signals), signals, dt=1)
    assert "last over time" in (svg := words(stlguide.picture(found))) and "last <= 3" in svg
    stlguide.save_report(found, tmp_path / "report.html")
    captions = re.findall("<figcaption><span[^>]*>(.*?)<", (tmp_path / "report.html").read_text())
    assert captions[0] == "last" and any(each.endswith("last &lt;= 3") for each in captions)


def test_of_too_many_regions_the_one_that_was_entered_is_drawn(monkeypatch):
    monkeypatch.setattr("stlguide.report.scene._MOST_REGIONS", 2)
    task = " & ".join(f"G !ball((x, y), ({k}, 2), 0.3)" for k in range(5))
    assert any(abs(region.loops[0][0].mean() - (4 + 2j)) < 0.05 for region in regions(task)[0])


FAR = """
task = "F goal & G !rock"
min_robustness = 0.05
horizon = 3
dt = 0.25
system = { start = { x = 0, y = 0 }, inputs = ["u", "v"], rate = { x = "u", y = "v" } }
define = { goal = "norm(x - 6, y - 4) <= 1", rock = "norm(x - 2, y + 0.5) <= 0.49" }
"""


def plan_of(solution, text, inputs):
    problem = stlguide.loads(text)
    return replace(solution, problem=problem, run=replay(problem, inputs), funnels={})


def test_an_unsolved_map_shows_the_gap_to_the_missed_goal(solved_example):
    plan = plan_of(solved_example("paper-a"), FAR, np.tile([1.0, 0.0], (12, 1)))
    ((gap,),) = (plane.gaps for plane in planes_of(record_of(plan), 560, 520))
    assert gap.words == "goal: missed by 4" and gap.missed
    assert np.r_[gap.start, gap.end] == pytest.approx([3, 0, 5.4, 3.2], abs=0.01)
    assert "goal: missed by 4 " in (svg := words(stlguide.picture(plan))) and "rock:" not in svg


def test_an_equality_that_a_plan_meets_within_rounding_is_shown_true(solved_example):
    text = FAR.replace("F goal & G !rock", "F x == 3").replace("0.05", "0")
    plan = plan_of(solved_example("paper-a"), text, np.tile([1 - 1e-9, 0.0], (12, 1)))
    assert plan.solved and plan.robustness < 0
    assert record_of(plan).bounds(plan.problem.task)[0][0] > 0


def test_a_plan_is_shown_with_its_past_operators_as_written(solved_example):
    text = FAR.replace("F goal & G !rock", "G (x > 2.1 -> once[0,0.5] prev(x) < 1.9)")
    plan = plan_of(solved_example("paper-a"), text, np.tile([1.0, 0.0], (12, 1)))
    (stretch,) = record_of(plan).stretches
    assert stretch.fault.label == "once[0,0.5] (prev(x) < 1.9), given x > 2.1"
    assert (stretch.first, stretch.last) == (11, 12)


def test_a_column_t_that_is_not_the_clock_is_a_signal():
    found = stlguide.check("G t <= 30", {"clock": [0, 1, 2], "t": [20, 35, 20]}, time="clock")
    assert [each.worst for each in record_of(found).stretches] == [1]
    assert "column t over time" in words(stlguide.picture(found))


@pytest.mark.parametrize("count", [12, 60])
def test_every_robot_is_named(count):
    fleet = {f"{a}[{i}]": T + i * (a == "y") for i in range(count) for a in "xy"}
    svg = ET.fromstring(stlguide.picture(stlguide.check("G (x + y >= -1)", fleet, time=T)))
    texts = {node.text for node in svg.iter() if node.tag.endswith("text")}
    assert {str(i) for i in range(count)} <= texts
    assert ({f"x[{i}], y[{i}]" for i in range(count)} <= texts) == (count == 12)
    assert ("60 paths, named at their starts" in texts) == (count == 60)


def test_a_png_has_its_text_with_no_fonts_installed(monkeypatch, tmp_path):
    bare = partial(resvg_py.svg_to_bytes, skip_system_fonts=True)
    monkeypatch.setattr(resvg_py, "svg_to_bytes", bare)
    stlguide.save_picture(stlguide.check("G x >= 1", LINE, time=T), tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        verdict = np.asarray(image.convert("RGB").crop((100, 20, 300, 80)))
    assert (verdict == (0xD1, 0x40, 0x3A)).all(-1).sum() > 300


def test_matplotlib(solved_example):
    solution, figure = solved_example("crossing"), Figure()
    on_map, margin, search, log = figure.subplots(2, 2).flat
    assert solution.plot(ax=on_map) is on_map
    (path,), labels = on_map.get_legend_handles_labels()
    assert labels == ["x, y"] and (path.get_xydata() == solution.states).all()
    assert "goal" in {text.get_text() for text in on_map.texts}
    stlguide.plot(solution, "!car1", ax=margin)
    assert margin.lines[-1].get_ydata().min() >= solution.robustness
    assert stlguide.plot(solution, "convergence", ax=search).get_title() == "Convergence"
    found = stlguide.check("G '$^$' <= 1", {"$^$": T}, time=T)
    assert (stlguide.plot(found, "$^$", ax=log).lines[-1].get_ydata() == T).all()
    figure.draw_without_rendering()
    with pytest.raises(stlguide.InputError, match="did you mean 'goal'"):
        solution.plot("gaol", ax=margin)
