"""A vehicle's footprint, and the formulas that keep all of it inside or outside a region."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stlguide.expr.arrays import array, constants, flat, shape_of
from stlguide.expr.maps import OccupancyMap
from stlguide.expr.tree import Expr, Operand, as_expr, check_operand, names
from stlguide.runtime.entries import check_type
from stlguide.runtime.errors import InputError, located
from stlguide.stl.data import NamedMap, NamedResource, clearance
from stlguide.stl.predicates import margin_of
from stlguide.stl.printing import brief
from stlguide.stl.rectangles import Rectangle
from stlguide.stl.tree import Constant, Formula, Named, Not, is_timed


@dataclass(frozen=True)
class Footprint(NamedResource):
    rectangle: Rectangle
    name: str
    kind = "a footprint"


class Placement(str):
    """The name of an `inside` or an `outside`. It keeps the shapes, for pictures."""

    rectangles: tuple[Rectangle, ...]
    region: Formula  # what holds at every point of the first


def placement_of(formula: Formula) -> Placement | None:
    name = getattr(formula, "name", None)
    return name if isinstance(name, Placement) else None


def footprint(
    position: Sequence[Operand], heading: Operand, low: Sequence[float], high: Sequence[float]
) -> Footprint:
    """A box from `low` to `high`, each (ahead, to the left), that moves and turns with a pose."""
    check_operand("heading", heading)
    point, (least, most) = _pair("position", position), map(_corner, ("low", "high"), (low, high))
    if not (least < most).all():
        raise InputError(
            f"the footprint is reversed or flat: from {least.tolist()} to {most.tolist()}"
        )
    x, y = flat(point)
    rectangle = Rectangle(x, y, as_expr(heading), complex(*least), complex(*most))
    return Footprint(
        rectangle, f"footprint({point}, {as_expr(heading)}, {array(least)}, {array(most)})"
    )


def inside(body: Footprint, region: Formula | OccupancyMap | NamedMap) -> Formula:
    """Every point of the footprint is in the region, or in the free cells of the map.

    The region is written in the footprint's position, as if that were a point.
    """
    check_type("body", body, Footprint, "a footprint")
    check_type("region", region, Formula | OccupancyMap | NamedMap, "a formula or a map")
    if isinstance(region, Formula):
        return _within(f"inside({body.name}, {region})", body.rectangle, region)
    free = clearance(region, body.rectangle.x, body.rectangle.y)
    return _within(f"inside({body.name}, {free.args[0]})", body.rectangle, free >= 0)


def outside(body: Footprint, region: Formula | Footprint) -> Formula:
    """No point of the footprint is in the region, or in the other footprint."""
    check_type("body", body, Footprint, "a footprint")
    check_type("region", region, Formula | Footprint, "a formula or a footprint")
    if isinstance(region, Formula):
        return _within(f"outside({body.name}, {region})", body.rectangle, Not(region))
    both, name = (body.rectangle, region.rectangle), f"outside({body.name}, {region.name})"
    return _placed(name, both[0].apart(both[1]), both, Constant(True))


def _within(name: str, rectangle: Rectangle, region: Formula) -> Formula:
    if is_timed(region):
        raise InputError(f"a region has no temporal operator, but here is {brief(region)}")
    if not (names(rectangle.x) and names(rectangle.y)) or rectangle.x is rectangle.y:
        raise InputError("to be held against a region, a footprint needs a position of two signals")
    return _placed(name, rectangle.within(margin_of(region)), (rectangle,), region)


def _placed(name: str, margin: Expr, rectangles: tuple[Rectangle, ...], region: Formula) -> Formula:
    placement = Placement(name)
    placement.rectangles, placement.region = rectangles, region
    return Named(margin >= 0, placement)


def _pair(name: str, given: Any) -> Any:
    with located(name):
        if shape_of(found := array(given)) != (2,):
            raise InputError("expected two coordinates")
    return found


def _corner(name: str, given: Any) -> np.ndarray:
    corner = _pair(name, given)
    with located(name):
        if not np.isfinite(values := constants(corner)).all():
            raise InputError("expected finite numbers")
    return values
