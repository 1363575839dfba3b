"""The functions that text can call. To add one, list it in `FUNCTIONS`."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from stlguide.expr import operators, past
from stlguide.expr.arrays import (
    Array,
    Numeric,
    call,
    elementwise,
    flat,
    operate,
    shape_of,
    whole_number,
)
from stlguide.expr.conditions import Conditions, Truth, all_of, any_of, at_least, single
from stlguide.expr.shapes import check_size, split_entry
from stlguide.expr.tree import Expr, number, signal
from stlguide.runtime.errors import InputError
from stlguide.stl import data, regions
from stlguide.stl.footprints import Footprint, footprint, inside, outside
from stlguide.stl.names import Function, kind_of, mismatch
from stlguide.stl.tree import Formula


def taking(usage: str, function: Function, *kinds: Any, more: Any = ()) -> Function:
    """`function` for arguments of these `kinds`, and any number `more`; else `usage` is shown."""

    def checked(*arguments: Any) -> Any:
        if len(arguments) < len(kinds) or (len(arguments) > len(kinds) and not more):
            raise InputError(f"write {usage}")
        for place, argument in enumerate(arguments):
            if not isinstance(argument, kinds[place] if place < len(kinds) else more):
                raise InputError(f"write {usage}; argument {place + 1} is {kind_of(argument)}")
        return function(*arguments)

    return checked


def _numbers(arguments: Any) -> list[Numeric]:
    for argument in arguments:
        if not isinstance(argument, Numeric):
            raise InputError(mismatch(argument, Numeric))
    return list(arguments)


def _operator(name: str, *arguments: Any) -> Numeric:
    """One that takes any number of arguments also takes the entries of one array or generator."""
    count = operators.FUNCTIONS[name]
    if count not in (None, len(arguments)):
        raise InputError(f"{name} takes {count} argument(s)")
    if count is None and len(arguments) == 1 and isinstance(arguments[0], list):
        return operate(name, *_numbers(arguments[0])) if arguments[0] else call(name)
    return call(name, *_numbers(arguments))


def _sum(terms: Numeric | list[Any]) -> Numeric:
    if isinstance(terms, list):
        return reduce(partial(operate, "+"), _numbers(terms) or [operators.ZERO])
    return terms.sum() if isinstance(terms, Array) else terms


def _formulas(arguments: Sequence[Any]) -> Any:
    """A quantifier's: a generator, an array of them, or two or more listed."""
    if len(arguments) == 1 and isinstance(arguments[0], Conditions):
        return arguments[0]
    if len(arguments) == 1 and not isinstance(arguments[0], list):
        found = kind_of(arguments[0])
        raise InputError(f"expected several formulas, as in p for i in range(n), not {found}")
    for formula in (listed := arguments[0] if len(arguments) == 1 else arguments):
        if not isinstance(formula, Truth):
            raise InputError(mismatch(formula, Truth))
    return listed


def _at_least(count: Expr, *formulas: Any) -> Formula:
    return at_least(whole_number(count), _formulas(formulas))


def _range(*bounds: Expr) -> Array:
    whole = list(map(whole_number, bounds))
    if len(whole) > 3 or whole[2:] == [0]:
        raise InputError("write range(stop), range(start, stop) or range(start, stop, step)")
    steps = range(*whole)
    check_size((max(0, -((steps.start - steps.stop) // steps.step)),))
    return Array(np.array(steps, float))


def _pairs(among: Numeric) -> Array:
    """Each two of the numbers below a count, or of the rows of an array, once."""
    rows = (among if isinstance(among, Array) else _range(among)).entries
    check_size((len(rows) * (len(rows) - 1) // 2, 2, *rows.shape[1:]))
    return Array(rows[np.transpose(np.triu_indices(len(rows), 1))])


def _zeros(*lengths: Expr) -> Array:
    check_size(shape := tuple(map(whole_number, lengths)))
    if min(shape) < 0:
        raise InputError(f"an array cannot have the shape {shape}")
    return Array(np.zeros(shape))


def _point(value: Numeric) -> list[Expr]:
    if len(shape_of(value)) > 1:
        raise InputError(f"a point is a list of coordinates, but this is {kind_of(value)}")
    return flat(value)


def _ball(point: Numeric, centre: Numeric, radius: Expr) -> Formula:
    return regions.ball(_point(point), _point(centre), radius)


def _box(*points: Numeric) -> Formula:
    return regions.box(*map(_point, points))


def _polygon(point: Array, *vertices: Any) -> Formula:
    """The vertices one by one, or as the rows of one array."""
    if len(vertices) == 1 and len(shape_of(vertices[0])) == 2:
        vertices = tuple(vertices[0])
    if point.shape != (2,) or len(vertices) < 3:
        raise InputError(f"write {_POLYGON}")
    return regions.polygon(point[0], point[1], list(map(_point, vertices)))


_POLYGON = "polygon((x, y), (x1, y1), (x2, y2), (x3, y3), ...)"
_FOOTPRINT = "footprint((x, y), heading, (-behind, -right), (ahead, left))"


def _distance(*geoms: Numeric) -> Expr:
    """The signal that a MuJoCo model computes. Each geom is given by its position."""
    stems = [{split_entry(entry.name)[0] for entry in flat(geom)} for geom in geoms]
    if not all(len(stem) == 1 and min(stem).startswith("geom.") for stem in stems):
        raise InputError(f"write {_DISTANCE}; between points, write norm(a - b)")
    return signal(f"distance({', '.join(map(min, stems))})")


def _prev(value: Numeric | Truth) -> Any:
    return single(value).prev() if isinstance(value, Truth) else elementwise(past.prev, value)


_DISTANCE = "distance(geom.A, geom.B)"
OF_FORMULAS = ("all", "any", "atleast", "rise", "fall")  # in these a bare signal is a Boolean
FUNCTIONS: dict[str, Function] = {
    **{name: partial(_operator, name) for name in operators.FUNCTIONS},
    "ball": taking("ball((x, y), (centre_x, centre_y), radius)", _ball, Numeric, Numeric, Expr),
    "box": taking("box((x, y), (low_x, low_y), (high_x, high_y))", _box, *[Numeric] * 3),
    "polygon": taking(_POLYGON, _polygon, Array, more=Array),
    "interp": taking("interp(v, xs, ys)", data.interp, Numeric, Array, Array),
    "lookup": taking("lookup(v, xs, ys)", data.lookup, Numeric, Array, Array),
    "clearance": taking("clearance(map, x, y)", data.clearance, data.NamedMap, Numeric, Numeric),
    "footprint": taking(_FOOTPRINT, footprint, Array, Expr, Array, Array),
    "inside": taking(
        "inside(footprint, region or map)", inside, Footprint, Formula | data.NamedMap
    ),
    "outside": taking(
        "outside(footprint, region or footprint)", outside, Footprint, Formula | Footprint
    ),
    "distance": taking(_DISTANCE, _distance, Numeric, Numeric),
    "pow": taking("pow(x, exponent)", partial(operate, "^"), Numeric, Numeric),
    "prev": taking("prev(x)", _prev, Numeric | Truth),
    "rise": taking("rise(p)", lambda truth: single(truth).rise(), Truth),
    "fall": taking("fall(p)", lambda truth: single(truth).fall(), Truth),
    "delay": taking("delay(x, time)", partial(elementwise, past.delay), Numeric, Numeric),
    "sum": taking("sum(array) or sum(x[i] for i in range(n))", _sum, Numeric | list),
    "all": lambda *formulas: all_of(_formulas(formulas)),
    "any": lambda *formulas: any_of(_formulas(formulas)),
    "atleast": taking("atleast(2, p for i in range(n))", _at_least, Expr, object, more=object),
    "range": taking("range(n)", _range, Expr, more=Expr),
    "pairs": taking("pairs(n) or pairs(array)", _pairs, Numeric),
    "zeros": taking("zeros(n) or zeros(rows, columns)", _zeros, Expr, more=Expr),
    "len": taking("len(array)", lambda rows: number(len(rows)), Array | Conditions),
    "transpose": taking("transpose(matrix)", lambda matrix: Array(matrix.entries.T), Array),
}
