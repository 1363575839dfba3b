"""Balls, boxes and polygons as formulas whose robustness is in units of distance.

Robustness is positive inside and negative outside. Its size is the distance to the boundary, or
less near a corner, so a margin of 0.1 always means a clearance of at least 0.1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stlguide.expr.operators import plus, times
from stlguide.expr.tape import lower
from stlguide.expr.tree import Expr, Operand, apply, as_expr, check_operand, number, signal
from stlguide.runtime.entries import as_items, check_type
from stlguide.runtime.errors import InputError
from stlguide.stl.tree import And, Formula, Or

Coordinate = Expr | str  # an expression, or the name of a signal
MOST_VERTICES = 100
_ROUNDING = 1e-9


def ball(coords: Sequence[Coordinate], centre: Sequence[Operand], radius: Operand) -> Formula:
    """Within `radius` of `centre`, in any number of dimensions. Both may change with time."""
    point, centre = _points(coords, centre=centre)
    check_operand("radius", radius)
    if (size := _constant(radius)) is not None and not size > 0:
        raise InputError(f"the radius of a ball must be positive, not {size:g}")
    return apply("norm", *(x - c for x, c in zip(point, centre, strict=True))) <= radius


def box(coords: Sequence[Coordinate], low: Sequence[Operand], high: Sequence[Operand]) -> Formula:
    """Between the corners `low` and `high`, in any number of dimensions."""
    sides: list[Formula] = []
    for x, least, most in zip(*_points(coords, low=low, high=high), strict=True):
        if (width := _constant(most - least)) is not None and not width >= 0:
            raise InputError(f"the box is reversed along {x}: from {least} to {most}")
        sides += [as_expr(least) <= x, x <= most]
    return And(tuple(sides))


def polygon(x: Coordinate, y: Coordinate, vertices: Sequence[Sequence[Operand]]) -> Formula:
    """Inside the polygon with these corners, in either order. It need not be convex.

    Each edge gives one half-plane, used once. Unlike a union of convex parts, such a formula has
    no seams inside the polygon along which its robustness would fall to zero.
    """
    across, up = _coordinate("x", x), _coordinate("y", y)
    corners = _corners(vertices)
    edges = np.roll(corners, -1) - corners
    half_planes: list[Formula] = []
    for corner, inward in zip(corners, 1j * edges / abs(edges), strict=True):
        height = plus(times(number(inward.real), across), times(number(inward.imag), up))
        half_planes.append(height >= (corner * inward.conjugate()).real)

    def left_of(chain: np.ndarray) -> Formula:
        """The side to the left of consecutive edges, the first and last prolonged for ever."""
        if len(chain) == 1:
            return half_planes[int(chain[0])]
        cut = _free_corner(corners[chain], edges[chain])
        convex = _cross(edges[chain[cut - 1]], edges[chain[cut]]) > 0
        return _joined(And if convex else Or, left_of(chain[:cut]), left_of(chain[cut:]))

    # Complex numbers sort by real part, then imaginary: these two are corners of the convex hull.
    first, last = corners.argmin(), corners.argmax()
    ring, cut = np.roll(np.arange(len(corners)), -first), (last - first) % len(corners)
    return _joined(And, left_of(ring[:cut]), left_of(ring[cut:]))


def _points(coords: Sequence[Coordinate], **others: Sequence[Operand]) -> list[list[Any]]:
    """The coordinates, then each of the `others`, all of one length."""
    coords = list(coords) if isinstance(coords, str) else coords  # "xy" names x and y
    point = [_coordinate("each entry of coords", x) for x in as_items("coords", coords, object)]
    if not point:
        raise InputError("a region needs at least one coordinate")
    points: list[list[Any]] = [point]
    for name, given in others.items():
        points.append(values := _operands(name, given))
        if len(values) != len(point):
            raise InputError(f"{len(point)} coordinates, but {name} has {len(values)} values")
    return points


def _coordinate(name: str, x: Coordinate) -> Expr:
    check_type(name, x, Expr | str | float, "an expression or the name of a signal")
    return signal(x) if isinstance(x, str) else as_expr(x)


def _operands(name: str, given: Any) -> list[Operand]:
    return as_items(name, given, Expr | float, "a number or an expression")


def _constant(operand: Operand) -> float | None:
    (folded,) = lower([as_expr(operand)])
    return folded.value if folded.op == "number" else None


def _joined(kind: type[And | Or], *parts: Formula) -> Formula:
    return kind(
        tuple(p for part in parts for p in (part.children if type(part) is kind else [part]))
    )


def _corners(vertices: Sequence[Sequence[Operand]]) -> np.ndarray:
    """The vertices as complex numbers, anticlockwise, without repeated or straight ones."""
    vertices = [
        _operands("each of the vertices", one) for one in as_items("vertices", vertices, object)
    ]
    if len(vertices) > MOST_VERTICES:
        raise InputError(f"a polygon has at most {MOST_VERTICES} vertices, not {len(vertices)}")
    if any(len(vertex) != 2 for vertex in vertices):
        raise InputError("each vertex of a polygon has two coordinates")
    values = np.array([_constant(value) for vertex in vertices for value in vertex], float)
    if not np.isfinite(values).all():
        raise InputError("a polygon's vertices must be numbers; to move it, shift x and y instead")
    corners = values.view(complex)
    corners = corners[corners != np.roll(corners, 1)]
    edges = np.roll(corners, -1) - corners
    corners = corners[abs(np.angle(edges / np.roll(edges, 1))) > _ROUNDING]
    area = _cross(corners - corners[:1], np.roll(corners, -1) - corners[:1]).sum()
    edges = np.roll(corners, -1) - corners
    for corner, edge in zip(corners, edges, strict=True):
        along = _meetings(corner, edge, corners, edges, 0.0, 1.0)
        if np.count_nonzero(along <= 1 + _ROUNDING) > 2:  # more than its two neighbours
            place = f"({corner.real:g}, {corner.imag:g})"
            raise InputError(f"the polygon crosses or touches itself, on the edge from {place}")
    if area == 0:
        raise InputError("a polygon needs at least three vertices that are not on one line")
    return corners if area > 0 else corners[::-1]


def _free_corner(starts: np.ndarray, edges: np.ndarray) -> int:
    """A corner of a chain beyond which both its edges can be prolonged without meeting the chain.

    Any corner of the chain's convex hull is one. The middle is tried first, to keep nesting low.
    """
    least, most = np.zeros(len(edges)), np.ones(len(edges))
    least[0], most[-1] = -np.inf, np.inf
    for cut in sorted(range(1, len(edges)), key=lambda cut: abs(2 * cut - len(edges))):
        rays = (edges[cut - 1], -edges[cut])
        meetings = [_meetings(starts[cut], ray, starts, edges, least, most) for ray in rays]
        if not any((along > _ROUNDING).any() for along in meetings):
            return cut
    raise InputError("the polygon crosses or touches itself")


def _meetings(
    origin: complex,
    ray: complex,
    starts: np.ndarray,
    edges: np.ndarray,
    least: np.ndarray | float,
    most: np.ndarray | float,
) -> np.ndarray:
    """Each s >= 0 at which origin + s ray = start + r edge for some least <= r <= most."""
    slant = _cross(ray, edges)
    slant = np.where(abs(slant) > _ROUNDING * abs(ray * edges), slant, np.nan)
    s, r = _cross(starts - origin, edges) / slant, _cross(starts - origin, ray) / slant
    return s[(s >= -_ROUNDING) & (r >= least - _ROUNDING) & (r <= most + _ROUNDING)]


def _cross(a: np.ndarray | complex, b: np.ndarray | complex) -> np.ndarray:
    return np.imag(np.conjugate(a) * b)
