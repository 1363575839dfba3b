# ruff: noqa: E501 (tables read best with one case a line)
import pickle
import random

import numpy as np
import pytest

import stlguide
from stlguide import InputError, check, loads, parse
from stlguide.cli import main
from stlguide.expr.tape import Tape
from stlguide.expr.tree import names
from stlguide.report.record import record_of
from stlguide.report.scene import planes_of
from stlguide.stl.vocabulary import as_formula, as_numeric, scope_of

TEXT = """
task = "all(F at(i, docks[i]) for i in range(n)) & G apart"
min_robustness = 0.05
horizon = 5
dt = 0.5

[system]
start = { x = "2 * range(n)", y = "zeros(n)" }
inputs = ["ux[n]", "uy[n]"]
limits = ["abs(ux) <= 1 & abs(uy) <= top"]
rate = { x = "ux + wind", y = "uy" }

[define]
n = 2
top = [1, 2]
wind = [0.1, 0]
docks = [[2, 2], [0, 3], [4, 1]]
"at(i, s)" = "ball((x[i], y[i]), s, 0.3)"
apart = "all(norm(x[i] - x[j], y[i] - y[j]) >= 0.5 for i, j in pairs(n))"

[cost]
running = "sum(ux^2 + uy^2)"
"""
CONSTANTS = {"A": [[1, 2, 0], [0, -1, 3]], "c": [[1], [2]], "n": 3}
X = ["x[0]", "x[1]", "x[2]"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A @ x + 1", lambda x, a: a @ x + 1),
        ("x @ transpose(A) @ A @ x", lambda x, a: x @ a.T @ a @ x),
        ("c * x - A / 2", lambda x, a: [[1], [2]] * x - a / 2),
        ("-x^2 + sin(x) * 2^x", lambda x, a: -(x**2) + np.sin(x) * 2**x),
        ("sum(A * x) + norm(x) + max(x) - min(A)", lambda x, a: (a * x).sum() + np.linalg.norm(x) + x.max() + 1),
        ("max(x, 0) + norm(x, 1) + where(x, 1, x)", lambda x, a: x.clip(0) + np.hypot(x, 1) + np.where(x >= 0, 1, x)),
        ("x[1:] + A[:, 1] + A[1][2] + A[0, -2] + x[:2][-1]", lambda x, a: x[1:] + a[:, 1] + 5 + x[1]),
        ("[x[(i + 1) % n] for i in range(len(x))]", lambda x, a: np.roll(x, -1)),
        ("sum(row * x[i] for row in A for i in range(1, n, 1) if i != 1)", lambda x, a: a.sum(0) * x[2]),
        ("sum(p * q for (p, q) in pairs(x)) + sum(x[i] for i, j in pairs(1))", lambda x, a: x @ np.roll(x, 1)),
        ("max(x[j] - x[i] for i in range(n) for j in range(i))", lambda x, a: max(x[0] - x[1], x[0] - x[2], x[1] - x[2])),
    ],
)  # fmt: skip
def test_arithmetic_is_numpys(text, expected):
    found = as_numeric(text, scope_of(X, CONSTANTS))
    entries = np.array(getattr(found, "entries", found))
    for x in np.random.default_rng(0).normal(size=(5, 3)):
        values = Tape(X, list(entries.flat)).stacked(*x).reshape(entries.shape)
        assert values == pytest.approx(expected(x, np.array(CONSTANTS["A"])))


@pytest.mark.parametrize(
    ("spelt", "core"),
    [
        ("F x >= 1", "F (x[0] >= 1 & x[1] >= 1)"),
        ("x == 0 | x == 1", "(x[0] == 0 | x[0] == 1) & (x[1] == 0 | x[1] == 1)"),
        ("any(0 <= x <= G)", "0 <= x[0] <= 3 | 0 <= x[1] <= 4"),
        ("G (y > 0 -> x > 0)", "G (y > 0 -> x[0] > 0 & x[1] > 0)"),
        ("G[0,G[1]] x[0] < G[0]", "G[0,4] x[0] < 3"),
        ("ball(x, G, 1) & box(x, -G, G)", "ball((x[0], x[1]), (3, 4), 1) & box(x, (-3, -4), G)"),
        ("polygon(x, [G, [0, 0], [5, 0]])", "polygon(x, (3, 4), (0, 0), (5, 0))"),
        ("all(y > t for t in G)", "y > 3 & y > 4"),
        ("all(y > x[0] for x in [G])", "y > 3"),
        ("all(y > i for i in range(0)) | any(y > i for i in range(0))", "true | false"),
        ("atleast(1, x > 0) & atleast(2, x > 0)", "any(x > 0) & all(x > 0)"),
        ("atleast(2, y > 0, x[0][t] > 0, y > 1)", "atleast(2, [y > 0, x[0] > 0, y > 1])"),
        ("twice(twice(y)) > sum", "2 * (2 * y) > 7"),
    ],
)
def test_spellings(spelt, core):
    scope = scope_of(["x[0]", "x[1]", "y"], {"G": [3, 4], "twice(x)": "2 * x", "sum": 7})
    assert as_formula(spelt, scope) == as_formula(core, scope)


def test_a_name_for_comparisons_is_one_formula_that_still_has_entries():
    trace, near = {"t": [0], "x[0]": [0.5], "x[1]": [3.0]}, {"near": "abs(x) <= 1"}
    scores = {"G near": -2, "G !near": 2, "any(near)": 0.5, "near[0]": 0.5, "all(!near)": -0.5}
    assert {task: check(task, trace, definitions=near).robustness for task in scores} == scores


def test_a_file_is_the_problem_that_its_entries_spell():
    problem = loads(TEXT)
    assert problem.system.states == ("x[0]", "x[1]", "y[0]", "y[1]")
    assert problem.start == (0, 2, 0, 0)
    assert problem.system.saturation.high == (1, 1, 1, 2)
    assert list(map(str, problem.system.equations)) == ["ux[0] + 0.1", "ux[1]", "uy[0]", "uy[1]"]
    assert str(problem.task) == "(F at(0, docks[0]) & F at(1, docks[1])) & G apart"
    copy = pickle.loads(pickle.dumps(problem))
    assert parse(str(problem.task), copy.definitions | signal_arrays()) == problem.task
    moved = copy.replace(start={"x": [1, 3], "y[1]": 4}, task="F at(1, (1, 1))")
    assert (moved.start, str(moved.task)) == ((1, 3, 0, 4), "F at(1, [1, 1])")


def signal_arrays():
    return {name: stlguide.signal_array(name, 2) for name in "xy"}


def test_sizes_and_entries_can_be_overridden():
    more = loads(TEXT, {"define.n": 3.0, "define.top": 1, "define.wind": 0, "start.y[2]": "1 / 2"})
    assert more.start == (0, 2, 4, 0, 0, 0.5)
    assert (
        loads(TEXT, {"define.docks[1][0]": 5}).task == loads(TEXT.replace("[0, 3]", "[5, 3]")).task
    )
    for key in ("define.docks[3]", "start.y[2]"):
        with pytest.raises(InputError, match="out of range"):
            loads(TEXT, {key: 1})


def test_uncertainty_is_given_for_an_array_or_its_entries():
    table = {"noise": {"x": 0.1, "y[1]": 0.2}, "start": {"y": [1, "1 / 2"]}}
    found = loads(TEXT, {"uncertainty": table | {"parameters": {"wind[1]": 0.3}}}).uncertainty
    assert (found.noise, found.start) == ((0.1, 0.1, 0, 0.2), (0, 0, 1, 0.5))
    assert [vars(each) for each in found.parameters] == [
        {"name": "wind[1]", "nominal": 0, "sigma": 0.3}
    ]
    assert names(*found.equations[:2]) == ["ux[0]", "ux[1]", "wind[1]"]


def test_the_results_are_checked_as_arrays(tmp_path, capsys):
    path, out = tmp_path / "pair.toml", tmp_path / "out"
    path.write_text(TEXT)
    assert main(["solve", str(path), "--out", str(out)]) == 0
    log = out / "trajectory.csv"
    assert log.read_text().startswith("t,x[0],x[1],y[0],y[1],ux[0]")
    assert check("G abs(ux) <= 1.001 & F sum(y) >= 4", log)
    problem = loads(TEXT, {"define.docks[1]": [9, 9]})
    assert check(problem, log).reason.startswith("at(1, docks[1]): missed by")


def test_a_reason_and_a_picture_single_out_the_members_of_a_fleet():
    places = [[0, 0], [2, 0], [2, 0.25], [5, 5]]
    trace = {f"p[{i}][{k}]": [v, v] for (i, k), v in np.ndenumerate(places)}
    definitions = {
        "apart": "all(norm(a - b) >= 1 for a, b in pairs(p))",
        "manned": "atleast(2, box(q, (1, -1), (3, 1)) for q in p)",
        "at(i, r)": "ball(p[i], (5, 5), r)",
    }
    task = "G apart & F manned & F any(at(i, 1) for i in range(4))"
    found = check(task, trace, dt=1, definitions=definitions)
    assert list(found.explanation.values) == ["p[1][0]", "p[2][0]", "p[1][1]", "p[2][1]"]
    (plane,) = planes_of(record_of(found), 600, 600)
    assert len(plane.bodies) == 4
    assert [region.name for region in plane.regions] == ["manned", "at(·, 1)"]


def test_a_problems_samples_may_hold_arrays():
    problem = loads(TEXT)
    x, y = np.array([[0, 2, 2], [2, 1, 0.0]]), np.array([[0, 2, 2], [0, 3, 3.0]])
    found, monitor = check(problem, {"x": x, "y": y}), stlguide.Monitor(problem)
    *_, last = (monitor.update({"x": a, "y": list(b)}) for a, b in zip(x.T, y.T, strict=True))
    assert found.robustness == last.robustness == 0.3


def test_python_builds_the_same_problem():
    x, y, ux, uy = (stlguide.signal_array(name, 2) for name in ("x", "y", "ux", "uy"))
    limit = (abs(ux) <= 1) & (abs(uy) <= np.array([1, 2]))
    system = stlguide.from_equations(
        {x: ux + np.array([0.1, 0]), y: "uy"}, [ux, uy], limits=[limit]
    )
    docks = np.array([[2, 2], [0, 3]])
    visits = (stlguide.ball((x[i], y[i]), docks[i], 0.3).eventually() for i in range(2))
    task = stlguide.all_of(visits) & (stlguide.norm(x[0] - x[1], y[0] - y[1]) >= 0.5).always()
    built = stlguide.Problem(
        system, {"x": [0, 2], "y": 0}, task, 5, 0.5, 0.05, (ux**2 + uy**2).sum()
    )
    loaded = loads(TEXT)
    assert (built.system, built.start, built.cost) == (loaded.system, loaded.start, loaded.cost)
    states = np.random.default_rng(0).normal(size=(4, 11, 4))
    assert (check(built, states).robustness == check(loaded, states).robustness).all()
    assert (
        str(stlguide.any_of(x[0] * stlguide.sin(y) < y[1]))
        == "x[0] * sin(y[0]) < y[1] | x[0] * sin(y[1]) < y[1]"
    )


def test_jax_functions_take_arrays():
    p = stlguide.signal_array("p", (2, 2))
    system = stlguide.dynamics(lambda x, u: x[::-1] + u.sum(), [p[0], "z"], ["u[2]"])
    assert system.signals == ("p[0][0]", "p[0][1]", "z", "u[0]", "u[1]", "t")
    assert stlguide.expression(lambda q: q[1, 0], p) is p[1, 0]


def test_a_state_space_model_is_a_system():
    from scipy.signal import StateSpace

    model = StateSpace([[0, 1], [0, -0.5]], [[0], [2]], [[3, 0]], [[0]])
    assert list(map(str, stlguide.from_state_space(model).equations)) == [
        "x[1]",
        "-0.5 * x[1] + 2 * u[0]",
    ]
    sampled = stlguide.from_state_space(model.to_discrete(0.25), limits="abs(u) <= 1 & y <= 4")
    problem = stlguide.Problem(sampled, [0, 0], "F y >= 3", 3, 0.25, cost="sum(u^2)")
    assert stlguide.solve(problem).states[:, 0].max() == pytest.approx(1, abs=1e-3)
    assert stlguide.Problem(model, [0, 0], "F y[0] >= 3", 3, 0.25).system.continuous
    with pytest.raises(InputError, match=r"dt: the model's step is 0\.25"):
        problem.replace(dt=0.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0.1, 0]", "[0.1, 0, 0]", "system.rate.x: the shapes (2,) and (3,) do not match (column 4)"),
        ('y = "uy"', 'y = "docks[:, 0]"', "system.rate.y: expected an array of shape (2,), but this is an array of shape (3,)"),
        ('y = "uy"', 'y = "docks @ docks"', "@ cannot multiply an array of shape (3, 2) by an array of shape (3, 2)"),
        ("[4, 1]]", "[4]]", "define.docks: the rows of an array must have one shape"),
        ('"sum(ux^2 + uy^2)"', '"ux^2"', "cost.running: expected a number, but this is an array of shape (2,)"),
        ("in range(n))", "in range(3))", "task: at(2, docks[2]): the index 2 is out of range for x, whose shape is (2,)"),
        ("docks[i]", "docks[i - 1]", "task: the index -1 is out of range"),
        ("docks[i]", "docks[i / 2]", "task: expected a whole number, not 0.5"),
        ("docks[i]", "docks[x[0]]", "task: expected a fixed number"),
        ("docks[i]", "docks[i, 0, 0]", "too many indices for docks"),
        ("docks[i]", "n[i]", "n is not an array"),
        ("docks[i]", "docks", "at(0, docks): a point is a list of coordinates"),
        ("at(i, docks[i])", "at(i)", "task: write at(i, s)"),
        ("for i, j in", "for i, j, k in", "define.apart: 3 variables cannot take a row of shape (2,)"),
        ("G apart", "G !(x <= 1)", "say which must hold, with all(...) or any(...)"),
        ("G apart", "atleast(3, x > 0)", "from 0 to all 2 formulas, not 3"),
        ("s, 0.3)", "s, 0.3) & at(i - 1, s)", "circular definition: at -> at"),
        ("n = 2", "n = 2\nx = 1", "define.x: the name 'x' is taken"),
        ("n = 2", "n = 2\nat = 1", "'at' is defined twice"),
        ("zeros(n)", "wnid", "system.start.y: unknown name 'wnid'; did you mean 'wind'?"),
        ("ux[n]", "ux[0]", "system.inputs: ux[0]: an array needs at least one entry"),
        ("ux[n]", "ux[10^9]", "system.inputs: ux[10^9]: too large"),
        ("n = 2", "n = 1e300", "system.start.x: too large"),
        ("G apart", "all(x[0] > i for i in range(50000))", "task: too large: over 20,000 subformulas"),
        ("G apart", "sum(i for i in range(2000) for j in range(2000)) > 0", "task: too large: it expands"),
        ("G apart", "sum(sum(sum(t for i in range(99)) for j in range(999)) for k in range(99)) > 0", "task: too large: it expands"),
        ("G apart", "sum(zeros(999, 1) + zeros(999) + t) > 0", "task: too large"),
        ("n = 2", 'n = 2\n"f0(a)" = "a"\n' + "".join(f'"f{k + 1}(a)" = "f{k}(a) + f{k}(-a)"\n' for k in range(60)), "too large"),
    ],
    ids=lambda value: value[:20],
)  # fmt: skip
def test_a_mistake_is_named_with_its_place(old, new, message):
    with pytest.raises(InputError) as caught:
        loads(TEXT.replace(old, new, 1))
    assert message in str(caught.value)


def test_fuzzing_gives_only_results_or_clear_errors():
    texts = ["all ( F near ( i , A [ 0 , 1 : ] ) for i in range ( n ) if i > 0 )"]
    texts += ["atleast ( 2 , A @ x <= c | ! ( x [ 0 ] > 0 ) ) & G sum ( x * r for r in A ) > 0"]
    texts += ["any ( norm ( [ p , q ] ) > max ( x ) for p , q in pairs ( x ) ) U box ( x , x , x )"]
    words = [
        *{word for text in texts for word in text.split()},
        "-",
        "%",
        "zeros",
        "len",
        "inf",
        "",
    ]
    definitions = CONSTANTS | {"near(i, s)": "ball((x[i], 0), s, 1)"}
    rng, trace, results = random.Random(0), dict.fromkeys(X, (1, 2)), 0
    for _ in range(1500):
        pieces = rng.choice(texts).split()
        for _ in range(rng.choice([1, 1, 2])):
            place = rng.randrange(len(pieces) + 1)
            pieces[place : place + rng.choice([0, 1, 1, 3])] = [rng.choice(sorted(words))]
        try:
            results += bool(check(" ".join(pieces), trace, dt=1, definitions=definitions).reason)
        except InputError as error:
            assert "column" in str(error)
    assert results > 20
