"""Occupancy maps under the paths, and the footprints of the vehicles on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stlguide.expr.calculus import terms
from stlguide.expr.maps import OccupancyMap, clearances
from stlguide.expr.tables import data_of
from stlguide.expr.tree import Expr, names
from stlguide.report.record import Record
from stlguide.report.svg import Panel, Range
from stlguide.stl.footprints import placement_of
from stlguide.stl.tree import Formula, margins, subformulas, transformed

_FREE, BLOCKED, _WALL = "#ffffff", "#d5dae0", "#46515d"
_MOST_PIXELS = 1000  # along a side: twice the panel's, for sharp screens
_WHOLE = 3  # a map is shown whole if it is at most this many times as large as the paths

Body = tuple[str, ...]


@dataclass(frozen=True)
class Site:
    bodies: list[Body]  # the states that place something on a map, or a footprint
    floors: dict[Body, OccupancyMap]
    vehicles: list[np.ndarray]  # corners (frames or 1, 4), as across + up * 1j

    def floor_under(self, view: Sequence[Body]) -> OccupancyMap | None:
        return next((self.floors[body[:2]] for body in view if body[:2] in self.floors), None)


def site_of(record: Record) -> Site:
    def body_at(*place: Expr) -> Body:
        """The two states that are this place, give or take an offset."""
        axes = [
            [t.name for t, k in terms(at).items() if k == 1 and t.name in states] for at in place
        ]
        return (axes[0][0], axes[1][0]) if all(axes) else ()

    def outline(corners: Sequence[tuple[Expr, Expr]]) -> np.ndarray:
        places = np.array([record.over_time(x) + 1j * record.over_time(y) for x, y in corners])
        return places.T[record.frames if names(*corners[0]) else [0]]

    problem, states = record.problem, set(record.states)
    formulas = [record.task, *(problem.system.limits if problem else ())]
    cost = [problem.cost.running, problem.cost.final] if problem and problem.cost else []
    floors = {
        body: data_of(node.args[0])
        for node in clearances(*margins(*formulas), *cost)[::-1]  # so that the first map wins
        if (body := body_at(*node.args[1:]))
    }
    placed = filter(None, (placement_of(part) for each in formulas for part in subformulas(each)))
    shapes = dict.fromkeys(shape for part in placed for shape in part.rectangles)
    known = [each for each in shapes if set(names(*each.corners[0])) <= set(record.signals)]
    bodies = dict.fromkeys([*(body_at(each.x, each.y) for each in known), *reversed(floors)])
    return Site(list(filter(None, bodies)), floors, [outline(each.corners) for each in known])


def of_points(formula: Formula) -> Formula:
    """With the region itself in place of each statement about a footprint and that region."""
    return transformed(formula, lambda part: it.region if (it := placement_of(part)) else part)


def framing(grid: OccupancyMap | None, paths: np.ndarray) -> list[np.ndarray]:
    """The ranges (2, 2) that hold all free cells, unless the `paths`' would be lost in them."""
    whole = grid and np.diff(grid.extent.T).max() <= _WHOLE * np.diff(paths).max()
    return [grid.extent.T] if grid and whole else []


def draw_floor(panel: Panel, grid: OccupancyMap) -> None:
    (left, right), (bottom, top) = panel.across, panel.up
    corners = np.array([left, right, right, left]) + 1j * np.array([bottom, bottom, top, top])
    panel.shape([corners], fill=BLOCKED)
    if found := _image(grid, panel.across, panel.up):
        panel.image(*found)


@lru_cache(maxsize=1)  # each frame of an animation asks for it
def _image(grid: OccupancyMap, across: Range, up: Range) -> tuple | None:
    """The part in view, and where its first pixel's corners lie. No thin wall is lost."""
    from PIL import Image, ImageColor

    seen = np.reshape(grid.to_cells(*np.meshgrid(across, up)), (2, -1))
    (left, right), (bottom, top) = (
        np.clip([np.floor(cells.min()), np.ceil(cells.max())], 0, size).astype(int)
        for cells, size in zip(seen, grid.free.shape[::-1], strict=True)
    )
    if not (free := grid.free[bottom:top, left:right]).size:
        return None
    stride = math.ceil(np.ptp(seen, axis=1).max() / _MOST_PIXELS)
    for axis in (1, 0):
        free = np.logical_and.reduceat(free, np.arange(0, free.shape[axis], stride), axis)
    ringed = np.pad(free, 1)
    beside = ringed[2:, 1:-1] | ringed[:-2, 1:-1] | ringed[1:-1, 2:] | ringed[1:-1, :-2]
    image = Image.fromarray(np.where(free, 0, 1 + beside).astype(np.uint8))
    image.putpalette([part for each in (_FREE, BLOCKED, _WALL) for part in ImageColor.getrgb(each)])
    steps = stride * np.eye(3)[1:]
    return image, *grid.to_world(left + steps[0], bottom + steps[1])
