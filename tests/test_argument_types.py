"""An argument of the wrong type is an InputError that names it, in every public call."""

from functools import cache, partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import small

import stlguide
from stlguide import InputError
from stlguide.guided.guides.guide import Guide

PROBLEM = stlguide.loads(small.TEXT)
X, Y = stlguide.signals("x y")
FORMULA, TRACE, STATES = X >= 0, {"x": [1.0, 2.0]}, np.zeros((41, 2))


@cache
def solution():
    return stlguide.solve(PROBLEM)


# Values that are wrong where each kind is expected. `solution` stands for its result.
NO_NUMBER = ["1", [1], PROBLEM]
NUMBER, WHOLE, FLAG = [None, *NO_NUMBER], [None, 2.5, *NO_NUMBER], [None, "no", 1, FORMULA]
TEXT, CHOICE = [None, 3, ["x"], Path("x")], [3, ["x"], PROBLEM]
PATH, TABLE = [None, 3, ["x"], PROBLEM], ["x", 3, ["x"], np.ones(3), FORMULA, {1: 2}]
LIST, OBJECT = [None, 3, [None], {"x": 1}, X], [None, 3, "p.toml", Path("p.toml"), {}]
TASK, RESULT = [None, 3, Path("p.toml"), X, solution], [*OBJECT, PROBLEM]


def system_with(**changes):
    parts = {"states": ("x", "y"), "inputs": ("ux", "uy"), "equations": (X, Y)}
    return PROBLEM.replace(system=stlguide.System(**parts | changes))


def with_solution(function, **parts):
    """`function`, by default given these parts of a solution."""
    return lambda **given: function(**{k: part(solution()) for k, part in parts.items()} | given)


def judging(function):
    return with_solution(function, problem=lambda s: s.problem, policy=lambda s: s.policy)


def saving(function, path):
    return with_solution(partial(function, path=path), result=lambda s: s)


# Each call, with valid arguments, and the wrong values to put in the place of each.
CALLS = {
    "Problem": (
        partial(
            stlguide.Problem, system=PROBLEM.system, start=[0, 0], task=FORMULA, horizon=1, dt=1
        ),
        {"system": [*OBJECT, PROBLEM], "start": [None, 3, "xy", [None, 1], np.array(1.0)]}
        | {"task": TASK, "horizon": NUMBER, "dt": NUMBER, "min_robustness": NUMBER}
        | {"cost": [[1], FORMULA, Path("x"), {"arrival": (1, 2)}], "between_samples": FLAG}
        | {"definitions": TABLE, "funnels": TABLE[:-1], "uncertainty": TABLE},
    ),
    "replace": (PROBLEM.replace, {"system": OBJECT, "definitions": TABLE, "dt": NUMBER}),
    "System": (
        system_with,
        dict.fromkeys(["states", "inputs", "equations", "limits"], (*LIST, "x", (1, 2)))
        | {"continuous": FLAG},
    ),
    "Cost": (
        lambda **parts: PROBLEM.replace(cost=stlguide.Cost(**parts)),
        {"running": [None, [1], FORMULA], "final": [None, [1]], "arrival": [None, 3, (1, 2)]},
    ),
    "parse": (partial(stlguide.parse, text="x > 0"), {"text": TEXT, "definitions": TABLE}),
    "signal": (stlguide.signal, {"name": TEXT}),
    "signals": (stlguide.signals, {"names": TEXT}),
    **{
        name: (getattr(stlguide, name), {"x": [*NUMBER, FORMULA]})
        for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh")
    },
    "atan2": (partial(stlguide.atan2, y=Y, x=X), {"y": NUMBER, "x": NUMBER}),
    **{
        name: (
            lambda argument, name=name: getattr(stlguide, name)(X, argument),
            {"argument": NUMBER},
        )
        for name in ("norm", "minimum", "maximum")
    },
    "equals": (X.equals, {"other": NUMBER}),
    "implies": (FORMULA.implies, {"other": [None, True, "x > 0", X]}),
    "always": (FORMULA.always, {"low": NUMBER, "high": NUMBER}),
    "eventually": (FORMULA.eventually, {"low": NUMBER, "high": NUMBER}),
    "until": (
        partial(FORMULA.until, other=FORMULA),
        {"other": TASK, "high": NUMBER, "inclusive": FLAG},
    ),
    "named": (FORMULA.named, {"name": TEXT}),
    "ball": (
        partial(stlguide.ball, coords=[X], centre=[0], radius=1),
        {"coords": LIST, "centre": [*LIST, ["1"]], "radius": NUMBER},
    ),
    "box": (
        partial(stlguide.box, coords=[X], low=[0], high=[1]),
        {"coords": LIST, "low": LIST, "high": LIST},
    ),
    "polygon": (
        partial(stlguide.polygon, x=X, y=Y, vertices=[(0, 0), (1, 0), (0, 1)]),
        {"x": [None, [X]], "y": [None, FORMULA], "vertices": [*LIST, [1, 2, 3], [(0, None)]]},
    ),
    "single_integrator": (
        stlguide.single_integrator,
        {"dimensions": [*WHOLE, 2.0], "max_speed": NO_NUMBER, "limits": LIST},
    ),
    "double_integrator": (stlguide.double_integrator, {"max_acceleration": NO_NUMBER}),
    "unicycle": (stlguide.unicycle, {"max_speed": NO_NUMBER, "max_turn_rate": NO_NUMBER}),
    "dynamics": (
        partial(stlguide.dynamics, function=lambda x, u: u, states=["x"], inputs=["u"]),
        {"function": OBJECT, "states": LIST, "inputs": LIST, "continuous": FLAG, "limits": [3]},
    ),
    "expression": (
        lambda function=jnp.sum, arguments="x": stlguide.expression(function, arguments),
        {"function": OBJECT, "arguments": [*LIST, ["x", ["y"]]]},
    ),
    "predicate": (stlguide.predicate, {"function": [*OBJECT, FORMULA]}),
    "check": (
        partial(stlguide.check, task="G x > 0", trace=TRACE, dt=1),
        {"task": TASK, "trace": [None, 3, [1], PROBLEM], "time": [3, [None], PROBLEM]}
        | {"dt": NO_NUMBER, "time_scale": NO_NUMBER, "definitions": TABLE},
    ),
    "check a problem": (
        partial(stlguide.check, PROBLEM, trace=STATES),
        {"trace": [None, 3, [["a", "b"]], [[1, 2], [3]]], "definitions": TABLE},
    ),
    "Monitor": (
        partial(stlguide.Monitor, task=FORMULA),
        {"task": TASK, "dt": NO_NUMBER, "definitions": TABLE},
    ),
    "update": (
        partial(stlguide.Monitor(PROBLEM).update, sample=[0, 0]),
        {"sample": [*OBJECT, ["a", "b"], [[1], 2]], "t": NO_NUMBER},
    ),
    "smooth_robustness": (
        partial(stlguide.smooth_robustness, task="G x > 0", signals=TRACE, dt=1),
        {"task": TASK, "signals": [*TABLE, {"x": None}, {"x": ["a"]}], "dt": NO_NUMBER}
        | {"time": ["t", 3, ["a", "b"]], "sharpness": NUMBER, "definitions": TABLE},
    ),
    "solve": (
        partial(stlguide.solve, problem=PROBLEM),
        {"problem": [*OBJECT, solution], "seed": WHOLE, "method": CHOICE, "guide": CHOICE}
        | {"rollouts": NO_NUMBER, "settings": CHOICE, "plant": OBJECT[1:], "journal": PATH[1:]}
        | {"time_limit": NO_NUMBER, "observer": OBJECT[1:]},
    ),
    "simulate": (
        judging(stlguide.simulate),
        {"problem": OBJECT, "policy": [*OBJECT, solution], "plant": OBJECT[1:], "seed": WHOLE},
    ),
    "estimate_success": (
        judging(stlguide.estimate_success),
        {"problem": OBJECT, "policy": [solution], "runs": WHOLE, "backend": [None, *CHOICE]},
    ),
    "Controller": (
        lambda x=(0, 0), t=0: solution().policy(x, t),
        {"x": [None, "a", {"x": 0, "y": 0}, [[0], 0]], "t": NUMBER},
    ),
    "Controller.save": (lambda path: solution().policy.save(path), {"path": PATH}),
    "load_controller": (stlguide.load_controller, {"path": PATH}),
    "Guide.save": (Guide(None, None, {}).save, {"path": PATH}),
    "load_guide": (stlguide.load_guide, {"path": PATH}),
    "train": (
        partial(stlguide.train, problem=PROBLEM),
        {"problem": OBJECT, "ranges": [*TABLE, {"x": 1}, {"x": (0, "1")}, {"x": (0, 1, 2)}]}
        | {"out": PATH[1:], "seed": WHOLE, "recipe": CHOICE, "executor": CHOICE, "watcher": OBJECT},
    ),
    "Settings": (
        stlguide.Settings,
        {"samples": [2.5, *NO_NUMBER], "noise": CHOICE, "spread": NUMBER, "rule": OBJECT}
        | {"penalty": CHOICE, "additive": FLAG, "width": NUMBER, "candidates": WHOLE},
    ),
    "Recipe": (
        stlguide.Recipe,
        {"design": [*CHOICE, "other"], "examples": WHOLE, "grid": NO_NUMBER, "dropout": NUMBER}
        | {"depths": [*LIST, (1,), (1, "2")], "penalty": CHOICE, "optimiser": CHOICE},
    ),
    "picture": (stlguide.picture, {"result": RESULT}),
    "save_picture": (saving(stlguide.save_picture, "a.svg"), {"result": RESULT, "path": PATH}),
    "save_animation": (saving(stlguide.save_animation, "a.gif"), {"result": RESULT, "path": PATH}),
    "save_report": (saving(stlguide.save_report, "a.html"), {"result": RESULT, "path": PATH}),
}


@pytest.mark.parametrize(
    ("call", "argument"), [(call, name) for call, (_, wrong) in CALLS.items() for name in wrong]
)
def test_a_wrong_type_is_refused_by_name(call, argument, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, wrong = CALLS[call]
    for value in wrong[argument]:
        with pytest.raises(InputError, match=rf"\b{argument}\b"):
            function(**{argument: solution() if value is solution else value})
    assert not list(tmp_path.iterdir())


def test_numbers_and_lists_of_numpy_and_jax_are_right_types():
    expected = stlguide.ball([X, Y], [1, 2], 0.5).always(0, 3)
    for xp in (np, jnp):
        ball = stlguide.ball(np.array(["x", "y"]), xp.array([1, 2]), xp.float32(0.5))
        assert ball.always(xp.int32(0), xp.array(3.0)) == expected
    assert stlguide.Settings(samples=np.int64(8), additive=np.True_).samples == 8
    monitor = stlguide.Monitor(PROBLEM)
    assert monitor.update(np.array([1, 0.3], object), np.float32(0)).verdict == "violated"


def test_operators_raise_type_errors_as_python_expects():
    for mistake in (lambda: FORMULA & True, lambda: X + None, lambda: bool(FORMULA)):
        with pytest.raises(TypeError):
            mistake()
