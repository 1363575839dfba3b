import math

import numpy as np
import pytest

import stlguide
from stlguide.expr.calculus import gradients, hessian, terms
from stlguide.expr.intervals import bounds
from stlguide.expr.tape import Tape
from stlguide.expr.tree import apply, from_rows, number, signal, to_rows
from stlguide.stl.predicates import pieces, split_kinks
from stlguide.stl.robustness import evaluate

X, Y = signal("x"), signal("y")


def random_expression(rng, depth):
    if depth == 0:
        return [X, Y, X, Y, number(round(rng.normal(), 2))][rng.integers(5)]
    a, b = random_expression(rng, depth - 1), random_expression(rng, rng.integers(depth))
    positive = 0.5 + b**2
    options = [a + b, a - b, a * b, a / positive, -a, abs(a), a**3, positive ** apply("sin", a)]
    options += [apply(name, a) for name in ("sin", "cos", "tanh")]
    options += [apply(name, positive) for name in ("sqrt", "log")]
    options += [apply(name, a, b + 0.1) for name in ("min", "max", "norm")]
    options += [
        apply("atan2", a, positive),
        apply("exp", -positive),
        apply("tan", 1 / (1 + positive)),
    ]
    return options[rng.integers(len(options))]


def cases(count=150):
    rng = np.random.default_rng(0)
    return ((random_expression(rng, 3), rng.normal(size=(2, 20))) for _ in range(count))


def values(expression, points):
    return Tape("xy", [expression]).stacked(*points)[0]


def test_derivatives_match_differences():
    for expression, points in cases():
        (slopes,), bends = gradients([expression], "xy"), hessian(expression, "xy")
        for axis, nudge in enumerate(1e-6 * np.eye(2)[..., None]):
            pairs = [(expression, slopes.get(axis)), (slopes.get(1), bends.get((1, axis)))]
            for function, exact in ((f or number(0), e or number(0)) for f, e in pairs):
                difference = values(function, points + nudge) - values(function, points - nudge)
                np.testing.assert_allclose(values(exact, points), difference / 2e-6, 1e-3, 1e-4)


def test_every_rewriting_keeps_the_value():
    for expression, points in cases():
        expected = values(expression, points)
        rows, (root,) = to_rows([expression])
        assert from_rows(rows)[root] is expression
        np.testing.assert_allclose(values(split_kinks(expression), points), expected, atol=1e-12)
        summed = sum(factor * values(term, points) for term, factor in terms(expression).items())
        np.testing.assert_allclose(summed, expected, atol=1e-9)
        (single,) = Tape("xy", [expression]).floats(*points[:, 0].tolist())
        assert single == values(expression, points[:, 0])


def test_intervals_enclose_every_value():
    for expression, points in cases():
        ranges = {name: (axis.min(), axis.max()) for name, axis in zip("xy", points, strict=True)}
        low, high = bounds(expression, ranges)
        found = values(expression, points)
        assert low - 1e-9 <= found.min() <= found.max() <= high + 1e-9


def test_floats_give_nan_and_infinity_where_python_would_raise():
    root, quotient, least = Tape("xy", [apply("sqrt", X), X / Y, apply("min", 1, X**0.5)]).floats(
        -1.0, 0.0
    )
    assert math.isnan(root) and quotient == -math.inf and math.isnan(least)


def test_kinks_are_lifted_but_not_without_end():
    assert len(pieces(split_kinks(1 - apply("max", abs(X), Y)))) == 3
    nested = X
    for _ in range(60):
        nested = abs(nested - 1)
    assert len(pieces(split_kinks(nested))) <= 256


@pytest.mark.parametrize(
    "limits",
    [
        ["norm(a, b) <= 2"],
        ["a^2 + 4 * b^2 <= 1"],
        ["abs(a) <= 0.5", "0.2 <= b <= 3"],
        ["norm(a - 1, b) <= 2", "b >= 1", "max(a, -a) <= 1.5"],
    ],
)
def test_saturation_keeps_the_limits_and_leaves_what_is_inside(limits):
    formulas = tuple(map(stlguide.parse, limits))
    saturate = stlguide.System(("x",), ("a", "b"), (X,), limits=formulas).saturation
    raw = np.random.default_rng(0).normal(0, 1.5, (500, 2))

    def inside(inputs):
        signals = {"a": inputs[:, :1], "b": inputs[:, 1:]}
        return np.all([evaluate(limit, signals, np.zeros(1)).satisfied for limit in formulas], 0)

    assert not saturate.others and inside(saturate(raw)).all() and inside(raw).any()
    np.testing.assert_allclose(saturate(raw)[inside(raw)], raw[inside(raw)], atol=1e-12)


def test_a_ball_keeps_the_direction():
    system = stlguide.System(("x",), ("a", "b"), (X,), limits=(stlguide.parse("norm(a, b) <= 5"),))
    np.testing.assert_allclose(system.saturation(np.array([6.0, 8.0])), [3, 4])
