"""The language as users meet it: text with definitions and regions, or objects in its place."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Any

import numpy as np

from stlguide.expr.arrays import Array, Numeric, array, stack
from stlguide.expr.conditions import Conditions, throughout
from stlguide.expr.maps import OccupancyMap
from stlguide.expr.notation import (
    CALL,
    CONSTANT_WORDS,
    NAME,
    PREFIX_WORDS,
    SOFT_INFIX_WORDS,
    SOFT_PREFIX_WORDS,
    keyword,
)
from stlguide.expr.shapes import MOST_AXES
from stlguide.expr.tree import TIME, Expr, number
from stlguide.runtime.entries import as_number, as_table, check_type, described
from stlguide.runtime.errors import InputError, located
from stlguide.stl.data import NamedMap
from stlguide.stl.functions import FUNCTIONS
from stlguide.stl.names import Resource, Table, Template, Value, mismatch, table_in
from stlguide.stl.parser import Scope
from stlguide.stl.size import MOST_EXPANDED
from stlguide.stl.statements import read_specification
from stlguide.stl.tokens import Tokens
from stlguide.stl.tree import Formula, Named

Definitions = Mapping[
    str, Value | Template | OccupancyMap | str | float | Sequence[Any] | np.ndarray
]

_WINDOWED = (*PREFIX_WORDS, *SOFT_PREFIX_WORDS, *SOFT_INFIX_WORDS, "U")
_CALL = 4  # symbols in the shortest: f(x)


def parse(text: str, definitions: Definitions | None = None) -> Formula:
    """The formula that `text` spells. Any name that is not defined is a signal."""
    check_type("text", text, str | Formula, "the text of a formula")
    return as_formula(text, scope_of((), as_definitions(definitions), strict=False, logged=True))


def as_definitions(given: Any) -> Definitions:
    """The argument `definitions`, where None is none."""
    if given is None or (type(given) is dict and not given):  # short traces notice the checks
        return {}
    check_type("definitions", given, Mapping | None, "a dictionary")
    for name in given:
        check_type("each name in definitions", name, str)
    return given


def scope_of(
    signals: Collection[str],
    definitions: Definitions,
    *,
    strict: bool = True,
    shadow: bool = False,
    logged: bool = False,
    only_for: Any = None,
) -> Scope:
    """The meaning of each name. Definitions may be text, and may use one another in any order.

    With `shadow` a definition hides a signal of its name, as it should a stray column of a log.
    With `only_for`, a text or nested lists of texts, just the definitions that those need are read.
    """
    with located("define"):
        listed = [_definition(*item) for item in as_table(definitions).items()]
        if len(given := dict(listed)) < len(listed):
            twice = Counter(name for name, _ in listed).most_common(1)[0][0]
            raise InputError(f"the name {twice!r} is defined twice")
    resolved: dict[str, Value | Template] = {}
    scope = Scope(signals, resolved, FUNCTIONS, strict, logged)
    for name in _in_order_of_use(given, only_for, logged):
        value = given[name]
        with located(f"{'data' if isinstance(value, OccupancyMap | Table) else 'define'}.{name}"):
            taken = (name in signals or name in scope.arrays) and not shadow
            if taken or name in (TIME, *CONSTANT_WORDS):
                raise InputError(f"the name {name!r} is taken by a signal or a constant")
            resolved[name] = (
                value if isinstance(value, Template) else _named(as_value(value, scope), name)
            )
    scope.definitions = {name: resolved[name] for name in given if name in resolved}
    return scope


def as_value(value: Any, scope: Scope, axes: int = 0) -> Value:
    """Text, a number, an object of the language, or nested lists of those."""
    if isinstance(value, str):
        return scope.value(value)
    if isinstance(value, list | tuple) and axes <= MOST_AXES:
        return stack([as_value(row, scope, axes + 1) for row in value])
    if isinstance(value, OccupancyMap):
        return NamedMap(value)
    if isinstance(value, Value):
        return value
    return array(value) if hasattr(value, "ndim") else as_expression(value, scope)


def as_numeric(value: Any, scope: Scope) -> Expr | Array:
    found = scope.value(value, Numeric) if isinstance(value, str) else as_value(value, scope)
    if not isinstance(found, Numeric):
        raise InputError(mismatch(found, Numeric))
    return found


def as_formula(value: Any, scope: Scope) -> Formula:
    if isinstance(value, Formula | Conditions):
        scope.sizes.check(formula := throughout(value))
        return formula
    if not isinstance(value, str):
        raise InputError(f"expected a formula, not {described(value)}")
    return read_specification(value, scope)


def as_expression(value: Any, scope: Scope) -> Expr:
    if isinstance(value, Expr):
        return value
    if not isinstance(value, str | Real):
        raise InputError(f"expected a number or an expression, not {described(value)}")
    return scope.expression(value) if isinstance(value, str) else number(as_number(value))


def _definition(key: str, value: Any) -> tuple[str, Any]:
    """A key such as `at(i, s)` gives the name `at` to a text with parameters."""
    call = CALL.fullmatch(key.strip()) if isinstance(key, str) else None
    parameters = tuple(part.strip() for part in call[2].split(",")) if call else ()
    if not (call and all(map(NAME.fullmatch, parameters))):
        return key, value
    if len(set(parameters)) < len(parameters):
        raise InputError(f"{key}: two parameters have the same name")
    return call[1], Template(parameters, _spelt(value))


def _spelt(value: Any) -> str:
    return f"[{', '.join(map(_spelt, value))}]" if isinstance(value, list | tuple) else str(value)


def _named(value: Value, name: str) -> Value:
    if isinstance(value, Array):
        return replace(value, name=name)
    if isinstance(value, Resource):
        return value.named(name)
    whole = value.whole if isinstance(value, Conditions) else value
    if not isinstance(value, Formula | Conditions) or (
        isinstance(whole, Named) and whole.name == name
    ):
        return value
    return value.named(name)


def _texts(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), list | tuple):
            waiting += value
        elif isinstance(value, str | Template):
            yield value if isinstance(value, str) else value.text


def _uses(value: Any, definitions: Mapping[str, Any], logged: bool) -> Iterator[str]:
    """Each mention of a definition."""
    for text in _texts(value):
        source = Tokens(text, definitions.__contains__)
        hidden = {*getattr(value, "parameters", ()), *source.variables()}
        for place, token in enumerate(source.tokens[:-1]):
            if logged and source.is_text(place) and NAME.fullmatch(token.text):
                continue
            if table := table_in(token.text, definitions):
                yield table
            if token.text not in definitions or token.text in hidden:
                continue
            after = source.tokens[place + 1].kind
            if after == "(" and not isinstance(definitions[token.text], Template):
                continue
            window = keyword(token.text) in _WINDOWED and source.opens_window(place + 1)
            if after != "number" and not window:
                yield token.text


def _in_order_of_use(definitions: Mapping[str, Any], only_for: Any, logged: bool) -> list[str]:
    uses: dict[str, list[str]] = {}
    waiting = list(definitions if only_for is None else _uses(only_for, definitions, logged))[::-1]
    while waiting:
        if (name := waiting.pop()) not in uses:
            with located(f"define.{name}"):
                uses[name] = list(_uses(definitions[name], definitions, logged))
            waiting += uses[name]
    try:
        order = list(TopologicalSorter(uses).static_order() if any(uses.values()) else uses)
    except CycleError as error:
        cycle = error.args[1][::-1]
        path = " -> ".join(cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]])
        raise InputError(f"define.{cycle[0]}: circular definition: {path}") from None
    _check_calls((name for name in order if isinstance(definitions[name], Template)), uses)
    return order


def _check_calls(templates: Iterable[str], uses: Mapping[str, list[str]]) -> None:
    """Refuse definitions whose calls of one another multiply, before any call is made."""
    symbols: dict[str, int] = {}
    for name in templates:
        symbols[name] = sum(_CALL + symbols[used] for used in uses[name] if used in symbols)
        if symbols[name] > MOST_EXPANDED:
            limit = f"{MOST_EXPANDED:,} symbols"
            raise InputError(f"define.{name}: too large: it expands to over {limit}")
