"""The words beyond G, F and U: how they are spelt, what they mean, and plans that use them."""

import math
import random

import naive
import numpy as np
import pytest

import stlguide
from stlguide import InputError, Monitor, check, parse
from stlguide.evaluate.tasks import read_task
from stlguide.stl import tree
from stlguide.stl.forward import forward
from stlguide.stl.recall import recalled
from stlguide.stl.robustness import evaluate
from stlguide.stl.timeline import Timeline


@pytest.mark.parametrize(
    ("spelt", "core"),
    [
        ("O[0:1] H p S[1,2] q", "(once[0,1] (historically p)) since[1,2] q"),
        ("X p W Y q", "((next p) U (prev q)) | G next p"),
        ("p unless[1,2] q", "(p U[1,2] q) | G[0,2] p"),
        ("p weak_until q", "p unless q"),
        ("p | q iff r", "((p | q) -> r) & (r -> (p | q))"),
        ("p xor q", "!(p <-> q)"),
        ("rise(x > 0) | fall(p)", "(x > 0 & !prev (x > 0)) | (!p & prev p)"),
        ("prev x > 0", "prev(x > 0)"),
        ("once -x > 0", "once (-x > 0)"),
        ("next -1 > 0", "`next` - 1 > 0"),
        ("pow(x, 2) > 1", "x^2 > 1"),
        ("p == true & q == False & r != true", "p & !q & !r"),
        ("all(p, q) | any([p, q])", "(p & q) | (p | q)"),
        ("G[0s,500ms] F[10,20 us] p", "G[0,0.5] F[1e-5,2e-5] p"),
        ("p # it's\n & /* q &\n */ '#r' // 50 km/h, or so", "p & `#r`"),
        ("out = p", "p"),
        ("d = x - 1\n (d > 0) -> p;", "x - 1 > 0 -> p"),
        ("input and output", "`input` & `output`"),
    ],
)
def test_spellings(spelt, core):
    assert parse(spelt) == parse(core)


WORDS = "O H S W X Y once historically since next prev rise fall pow iff xor unless out input float"


@pytest.mark.parametrize("word", WORDS.split())
@pytest.mark.parametrize(
    "text",
    ["G N > 0", "N - 1 > 0 U N <= 2", "F[0,1] N * N > -N", "!N - x > 0", "N[t] > 0 and x > N"],
)
def test_an_operators_word_is_still_a_name(word, text):
    written, quoted = text.replace("N", word), text.replace("N", f"`{word}`")
    assert parse(written) == parse(quoted)
    assert read_task(written, None, (word, "x")) == read_task(quoted, None, (word, "x"))


@pytest.mark.parametrize("word", WORDS.split())
def test_an_operators_word_can_still_be_defined(word):
    for text, definitions in [
        ("G N & F N U N", {"N": "x > 0"}),
        ("N U G[0,1] N", {"N": "x > 0"}),
        ("G N(2)", {"N(a)": "x > a"}),
        ("G N[0,1] - x > N[1][0] & N[1,1] > 0", {"N": [[1, 2], [3, 4]]}),
    ]:
        renamed = {key.replace("N", word): value for key, value in definitions.items()}
        trace = {"t": [0, 1], "x": [3, -1]}
        found = check(text.replace("N", word), trace, definitions=renamed)
        assert found.robustness == check(text, trace, definitions=definitions).robustness
        assert parse(text.replace("N", word), renamed) == found.task


SPECIFICATION = """/** A car keeps its distance. **/
specification Headway
from car.msg import Reading
input Reading gap   // in metres
input float speed
bool following
const float seconds = 2
float W
@ topic(gap, car/gap)

W = seconds * speed
close = following and gap.value < W;
out = always (close implies once[0:1] fall(speed > 9))
"""


def test_a_specification_file_is_a_task():
    trace = {"t": [0, 1, 2, 3], "speed": [10, 8, 7, 7], "gap.value": [30, 9, 9, 13.5]}
    found = check(SPECIFICATION, trace | {"following": [0, 1, 1, 1]})
    assert (found.verdict, found.robustness) == ("violated", -0.5)
    assert str(found.task) == "G (close -> once[0,1] fall(speed > 9))"


def verdicts(task, **signals):
    monitor, rows = Monitor(task, dt=1), zip(*signals.values(), strict=True)
    return [monitor.update(dict(zip(signals, row, strict=True))) for row in rows]


def test_booleans_and_text_score_infinity():
    mode, stop, speed = ["MANUAL", "AUTO", "AUTO"], [False, False, True], [4, 2, 3.5]
    for task, scores in [
        ('G (mode == "AUTO" -> speed <= 3)', [math.inf, 1, -0.5]),
        ('G (mode != prev(mode) -> mode == "AUTO" & speed < 3)', [math.inf, 1, 1]),
        ("G (rise(stop) -> speed <= 3)", [math.inf, math.inf, -0.5]),
        ("F fall(stop) | F prev(stop)", [-math.inf] * 3),
    ]:
        assert [s.robustness for s in verdicts(task, mode=mode, stop=stop, speed=speed)] == scores


def test_text_may_be_the_name_of_a_definition_or_a_column():
    formula, names, _ = read_task("G auto", {"auto": 'mode == "auto"'}, ("mode", "auto"))
    assert names == ("mode",) and str(formula.operand.operand) == 'mode == "auto"'
    assert read_task("mode == 'ON'", None, ("mode",)) == read_task('mode == "ON"')
    assert read_task('x == "x ref"', None, ("x", "x ref")) == read_task("x == `x ref`")


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ('mode == "A" & mode > 1', "it is no number"),
        ('mode == "A" & mode', "it is no number"),
        ('x + 1 == "A"', "only a signal"),
        ('x != "A"', "'x' is compared with text, but is"),
        ("G x + 1", "compare it"),
        ("G t", "compare it"),
    ],
)
def test_text_and_numbers_do_not_mix(task, message):
    with pytest.raises(InputError, match=message):
        verdicts(task, mode=["A"], x=[1])


def test_smooth_robustness_reads_the_past():
    rng = random.Random(0)
    for _ in range(60):
        formula = naive.random_formula(rng, past=True).eventually(3, 3)
        signals, times = naive.random_trace(rng, 12, True)
        smooth = stlguide.smooth_robustness(formula, signals, time=times, sharpness=1e4)
        assert smooth == pytest.approx(evaluate(formula, signals, times).lower, abs=0.01)


def test_a_plans_formula_has_the_same_robustness():
    rng, timeline, compared = random.Random(0), Timeline(np.arange(7.0)), 0
    while compared < 200:
        parts = [
            naive.random_formula(rng, 2, past=True, lows=(0, 0, 1, 9), widths=(0, 1, 2, 9)),
            rng.choice([tree.Once, tree.Historically])(naive.random_formula(rng, 0)),
        ]
        body = rng.choice([parts[0], parts[0].implies(parts[1]), ~(parts[1] | parts[0])])
        window = rng.choice([tree.Window(), tree.Window(0, 3), tree.Window(0, 6), tree.Window(2)])
        formula = rng.choice([tree.Always, tree.Eventually])(body, window)
        try:
            written, _, echoes = read_task(forward(formula, 1.0, 6, ("y",)))
        except InputError as error:
            assert "looks back" in str(error)
            continue
        assert not any(isinstance(n, tree.Past | tree.Shift) for n in tree.subformulas(written))
        signals, _ = naive.random_trace(rng, 7, True)
        found = evaluate(written, signals | recalled(echoes, signals, timeline, ("y",)), timeline)
        expected, compared = evaluate(formula, signals, timeline), compared + 1
        assert found.satisfied == expected.satisfied, formula
        assert found.lower.clip(-99, 99) == expected.lower.clip(-99, 99), formula


DOOR = """
task = "F goal"
min_robustness = 0.02
horizon = 8
dt = 0.5
[system]
start = { X = 0, Y = 0 }
inputs = ["u", "v"]
limits = ["abs(u) <= 2", "abs(v) <= 2"]
rate = { X = "u", Y = "v" }
[define]
key = "ball((X, Y), (0, 3), 0.4)"
door = "X >= 2"
goal = "ball((X, Y), (4, 0), 0.4)"
[cost]
running = "u^2 + v^2"
"""


@pytest.mark.parametrize(
    "task",
    [
        "F goal & G (door -> once key)  # the key comes first",
        "F (goal & once[2,3] key)",
        "F goal & G (2 <= X <= 3 -> once[0,2] key)",
        "F goal & G (rise(goal) -> F[0,3] key)",
    ],
)
def test_a_plan_can_speak_of_the_past(task):
    solution = stlguide.solve(stlguide.loads(DOOR, {"task": task}))
    assert solution.solved and solution.states.shape == (17, 2)
    assert solution.states[:, 1].max() > 2.6
    assert check(solution.problem, solution).robustness == pytest.approx(solution.robustness)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("G once[0,1] F[0,1] key", "looks back at what looks ahead"),
        ("G once[0.1,0.2] key", "holds no sample"),
        ("G (door since (door since (door since key)))", "too far"),
        ("G u", "compare it"),
        (parse("G u"), "no margin"),
    ],
)
def test_what_cannot_be_planned_is_refused(task, message):
    with pytest.raises(InputError, match=message):
        stlguide.loads(DOOR).replace(task=task)


def test_a_sliding_horizon_remembers_what_came_before_it():
    task = "F[0,6] G[0,1] goal & G[0,6] (2 <= X <= 3 -> once[0,3] key)"
    own = stlguide.loads(DOOR, {"task": task})
    states = np.array([[0, 0], [0, 3], [1, 3], [2.5, 2]] + [[4, 0]] * 13, float)
    problem, whole = own.augmented, own.remembered(states, np.zeros((16, 2)))
    signals = dict(zip(problem.system.states, whole.T, strict=True))
    assert evaluate(problem.task.always(0, 1.5), signals, problem.times).satisfied


def test_a_sliding_horizon_refuses_to_forget_what_the_task_recalls():
    with pytest.raises(InputError, match="look back no further"):
        stlguide.MPC(stlguide.loads(DOOR, {"task": "G (door -> once key)"}), sliding=True)
