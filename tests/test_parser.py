import math
import random

import naive
import pytest

import stlguide
from stlguide import InputError, check, parse
from stlguide.expr.notation import show
from stlguide.expr.tree import apply, number, signal
from stlguide.stl.vocabulary import as_formula, scope_of


@pytest.mark.parametrize(
    ("spelt", "core"),
    [
        ("always[0:1]((x>=0) implies eventually[0:1](y>=0))", "G[0,1] (x>=0 -> F[0,1] y>=0)"),
        ("alw_[0,1] (x[t] > 0 => ev_[0, 1] (y[t] > 0))", "G[0,1] (x>0 -> F[0,1] y>0)"),
        ("x>0 until_[1,2] y>0", "x>0 U[1,2] y>0"),
        ("not x>0 and y>0 or True", "((!(x>0)) & y>0) | true"),
        ("NOT x>0 AND y>0", "!x>0 & y>0"),
        ("~x>0 && y>0 || x~=1", "!x>0 & y>0 | x!=1"),
        ("□_[0,∞) (¬x≥0 ∧ y≤−1 ∨ x≠π → ◇x>0)", "G (!x>=0 & y<=-1 | x!=pi -> F x>0)"),
        ("G[0,inf] x**2 > .5e1", "G x^2 > 5"),
        ("F x>0 U G y>0 & x>1", "((F (x>0)) U (G (y>0))) & (x>1)"),
        ("-x^2^y*3 - 1 - 2 > 2^-x", "((((-(x^(2^y)))*3) - 1) - 2) > 2^(-x)"),
        ("0 <= x < 5", "0 <= x & x < 5"),
        ("F[1/2, 2*3]\n\tx > 0", "F[0.5,6] x > 0"),
        ("G -x > 0", "G (-x > 0)"),
        ("G (F - 1 > U)", "G (`F` - 1 > `U`)"),
        ("G U > 0 U F[t] > G", "G (`U` > 0) U (`F` > `G`)"),
        ("'speed (m/s)' < pose.x", '"speed (m/s)" < `pose.x`'),
        ("ball((x, y), [1, 2], 3)", "norm(x - 1, y - 2) <= 3"),
        ("box(x, 0, 1)", "0 <= x <= 1"),
    ],
)
def test_spellings(spelt, core):
    assert parse(spelt) == parse(core)


def test_python_operators_build_the_same_tree():
    x, y = stlguide.signals("x y")
    goal = (stlguide.norm(x - 1, stlguide.sin(y)) <= 0.2).named("goal")
    built = goal.always().eventually(0, 6) & (x >= 0).until(y.equals(1), inclusive=False)
    text = "F[0,6] G goal & x >= 0 until_exclusive y == 1"
    assert built == parse(text, {"goal": "norm(x - 1, sin(y)) <= r", "r": 0.2})
    assert parse(show(built, expand=True)) == parse(text.replace("goal", str(goal.operand)))


def test_polygon_in_text():
    trace = {"t": [0], "x": [1], "y": [0.25]}
    assert check("polygon((x, y), (0, 0), (4, 0), (0, 4))", trace).robustness == 0.25


def random_expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        names = ["x", "pose.x", "F", "U", "speed (m/s)", "and", "pi", "a`b", "Δ", "min", "next"]
        numbers = [0, 2, -3, 0.1, -1e-9, 1e22, math.pi, math.inf]
        return rng.choice([signal(rng.choice(names)), number(rng.choice(numbers))])
    a, b = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
    op = rng.choice([*"+-*/^", "neg", "abs", "norm", "atan2"])
    return -a if op == "neg" else abs(a) if op == "abs" else apply(op, a, b)


def test_printing_parses_back():
    rng = random.Random(0)
    for _ in range(500):
        a, b, c = (random_expression(rng, 3) for _ in range(3))
        formula = naive.random_formula(rng).implies(((a <= b) & (b < c)).always() | ~(c > a))
        assert parse(show(formula)) == formula


@pytest.mark.parametrize(
    ("text", "message", "column"),
    [
        ("x > 0 $ y", "unknown character '\\$'", 7),
        ("x = 0", "write ==", 3),
        ("x>0 -> y>0 -> x>1", "add brackets", 12),
        ("x>0 U y>0 U x>1", "add brackets", 11),
        ("F[5,2] x > 0", "reversed", 2),
        ("F[-1,2] x > 0", "0 or later", 2),
        ("F[0,x] x > 0", "fixed number", 5),
        ("F[0,2) x > 0", "expected ']'", 6),
        ("F(0,2) x > 0", "closed", 2),
        ("G (x > 0", "the text ends", 9),
        ("G x", "compare it", 3),
        ("(x > 0) + 1 > 0", "this is a formula", 1),
        ("x < 0 == y", "one way", 7),
        ("sine(x) > 0", "did you mean 'sin'", 1),
        ("sin(x, y) > 0", "takes 1 argument", 1),
        ("x (y + 1) > 0", "to multiply", 1),
        ("G sped > 0", "did you mean 'speed'", 3),
        ("x>0 -> y>0 iff x>1", r"\(a -> b\) iff c", 12),
        ("G x = 0", "compare it", 3),
        ("G (x > 0 & y = 0)", "write ==|compare it", 12),
        ("x = y > 0", "write ==", 3),
        ("z = 0", "write ==", 3),
        ("a = G x > 0; b = G y > 0", "a would not be checked", 1),
        ("a = x; a = y; a > 0", "defined twice", 8),
        ("G x > 0 G y > 0", "expected an operator", 9),
        ("y > x // 2", "floor", 7),
        ("y > 0 /* why", "not closed", 7),
        ("X > 0", "did you mean 'x'", 1),
        ("F -x > 0", "ambiguous", 1),
        ("x > 1e999", "too large", 5),
        ("ball(x, y, 1, 2, 3)", "write ball", 1),
        ("", "the text ends", 1),
    ],
)
def test_errors_mark_their_column(text, message, column):
    with pytest.raises(InputError, match=message) as caught:
        as_formula(text, scope_of(["x", "y", "speed", *"F" * (message == "ambiguous")], {}))
    first, _, mark = str(caught.value).split("\n")
    assert first.endswith(f"(column {column})")
    assert mark.index("^") == column + 1


def doubling(operator, first):
    return {"d0": first} | {f"d{k + 1}": f"d{k} {operator} d{k}" for k in range(200)}


@pytest.mark.parametrize(
    ("text", "definitions", "message"),
    [
        ("(" * 50_000 + "x > 0" + ")" * 50_000, {}, "nested too deeply"),
        ("!" * 101 + "x > 0", {}, "nested too deeply"),
        ("abs(" * 5000 + "x" + ")" * 5000 + " > 0", {}, "nested too deeply"),
        ("x" + "^x" * 5000 + " > 0", {}, "nested too deeply"),
        ("x > 0 & " * 50_000, {}, "too long"),
        (
            "all(x > 0 for i in range(2) if " + "true iff (" * 40 + "true" + ")" * 41,
            {},
            "too large",
        ),
        ("d200", doubling("&", "x > 0"), "too large"),
        ("d200 > 0", doubling("+", "x"), "too large"),
        ("d0", {f"d{k}": f"!d{k + 1}" for k in range(3000)} | {"d3000": "x > 0"}, "too deeply"),
        ("a", {"a": "b & x > 0", "b": "F a"}, "circular definition: a -> b -> a"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_limits(text, definitions, message):
    with pytest.raises(InputError, match=message):
        parse(text, definitions)


def test_the_largest_formulas_allowed_can_be_used():
    trace = {"t": [0, 1], "x": [1, 2]}
    for text in ["G (" * 99 + "x > 0" + ")" * 99, "x" + " + 0" * 3000 + " > 0"]:
        found = check(text, trace)
        assert (found.robustness, found.explanation.sample) == (1, 0)
        assert parse(str(found.task)) == found.task


def test_fuzzing_gives_only_results_or_clear_errors():
    words = "x y t F G U ( ( ) ) [ ] , : 0 1 2.5 1e308 inf - + * / ^ < <= == != ! & | -> [0,1] [t]"
    words += " abs( min( ball( box( polygon( (x,y) true not until alw_ ` ' ∞ □ ² ٣ \0 . e _ once"
    rng, words, results = random.Random(0), [*words.split(), "\n", ""], 0
    for _ in range(4000):
        pieces = str(naive.random_formula(rng, 2)).replace("(", "( ").replace("[", " [ ").split()
        for _ in range(rng.choice([1, 1, 2, 12])):
            place = rng.randrange(len(pieces) + 1)
            pieces[place : place + rng.randint(0, 1)] = [rng.choice(words)]
        try:
            found = check(rng.choice([" ", ""]).join(pieces), {"x": [1, -1], "y": [0, 2]}, dt=1)
        except InputError as error:
            assert "column" in str(error)
        else:
            assert found.reason
            assert found.robustness <= found.robustness_upper
            results += 1
    assert results > 100
