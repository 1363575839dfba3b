"""The language as users meet it: text with definitions and regions, or objects in its place."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any

from stlguide.expr.notation import CONSTANT_WORDS
from stlguide.expr.tree import TIME, Expr, number
from stlguide.runtime.entries import as_number, as_table, check_type, described
from stlguide.runtime.errors import InputError, located
from stlguide.stl import regions
from stlguide.stl.parser import Scope, Value
from stlguide.stl.tokens import tokenise
from stlguide.stl.tree import Formula, Named

Definitions = Mapping[str, Value | str | float]


def parse(text: str, definitions: Definitions | None = None) -> Formula:
    """The formula that `text` spells. Any name that is not defined is a signal."""
    check_type("text", text, str | Formula, "the text of a formula")
    return as_formula(text, scope_of((), as_definitions(definitions), strict=False))


def as_definitions(given: Any) -> Definitions:
    """The argument `definitions`, where None is none."""
    check_type("definitions", given, Mapping | None, "a dictionary")
    for name in given or ():
        check_type("each name in definitions", name, str)
    return given or {}


def scope_of(
    signals: Collection[str], definitions: Definitions, *, strict: bool = True, shadow: bool = False
) -> Scope:
    """The meaning of each name. Definitions may be text, and may use one another in any order.

    With `shadow` a definition hides a signal of its name, as it should a stray column of a log.
    """
    with located("define"):
        as_table(definitions)
    resolved: dict[str, Value] = {}
    scope = Scope(signals, resolved, _REGIONS, strict)
    for name in _in_order_of_use(definitions):
        with located(f"define.{name}"):
            if (name in signals and not shadow) or name in (TIME, *CONSTANT_WORDS):
                raise InputError(f"the name {name!r} is taken by a signal or a constant")
            value = definitions[name]
            if isinstance(value, str):
                value = scope.value(value)
            if not isinstance(value, Formula):
                value = as_expression(value, scope)
            elif not (isinstance(value, Named) and value.name == name):
                value = Named(value, name)
            resolved[name] = value
    scope.definitions = {name: resolved[name] for name in definitions}
    return scope


def as_formula(value: Any, scope: Scope) -> Formula:
    if isinstance(value, Formula):
        scope.sizes.check(value)
        return value
    if not isinstance(value, str):
        raise InputError(f"expected a formula, not {described(value)}")
    return scope.formula(value)


def as_expression(value: Any, scope: Scope) -> Expr:
    if isinstance(value, Expr):
        return value
    if not isinstance(value, str | Real):
        raise InputError(f"expected a number or an expression, not {described(value)}")
    return scope.expression(value) if isinstance(value, str) else number(as_number(value))


def _in_order_of_use(definitions: Definitions) -> list[str]:
    uses: dict[str, list[str]] = {name: [] for name in definitions}
    texts = {name: text for name, text in definitions.items() if isinstance(text, str)}
    for name, text in texts.items():
        with located(f"define.{name}"):
            tokens = tokenise(text, definitions)
        uses[name] = [
            token.text
            for token, after in pairwise(tokens)
            if token.text in definitions and after.kind not in ("(", "number")
            if after.kind != "[" or text.startswith(f"[{TIME}]", after.start)
        ]
    try:
        return list(TopologicalSorter(uses).static_order()) if texts else list(uses)
    except CycleError as error:
        cycle = error.args[1][::-1]
        path = " -> ".join(cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]])
        raise InputError(f"define.{cycle[0]}: circular definition: {path}") from None


def _points(usage: str, *arguments: Any) -> list[tuple[Expr, ...]]:
    points = [argument if isinstance(argument, tuple) else (argument,) for argument in arguments]
    if not all(isinstance(part, Expr) for point in points for part in point):
        raise InputError(f"write {usage}")
    return points


def _ball(*arguments: Any) -> Formula:
    usage = "ball((x, y), (centre_x, centre_y), radius)"
    if len(arguments) != 3 or not isinstance(arguments[2], Expr):
        raise InputError(f"write {usage}")
    coords, centre = _points(usage, *arguments[:2])
    return regions.ball(coords, centre, arguments[2])


def _box(*arguments: Any) -> Formula:
    usage = "box((x, y), (low_x, low_y), (high_x, high_y))"
    if len(arguments) != 3:
        raise InputError(f"write {usage}")
    return regions.box(*_points(usage, *arguments))


def _polygon(*arguments: Any) -> Formula:
    usage = "polygon((x, y), (x1, y1), (x2, y2), (x3, y3), ...)"
    coords, *vertices = _points(usage, *arguments)
    if len(coords) != 2 or len(vertices) < 3:
        raise InputError(f"write {usage}")
    return regions.polygon(coords[0], coords[1], vertices)


_REGIONS = {"ball": _ball, "box": _box, "polygon": _polygon}
