"""Which signals make a map, and where the task's regions lie on it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product, repeat

import numpy as np

from stlguide.expr.maps import OccupancyMap, clearances
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, names, nodes, signal, substitute
from stlguide.report import floors, outlines
from stlguide.report.bodies import bodies_among, parts_by_body, shared_name
from stlguide.report.faults import forward
from stlguide.report.gaps import Gap, gaps_of
from stlguide.report.record import Record
from stlguide.report.svg import Panel, span
from stlguide.stl.normal import Node, normalise
from stlguide.stl.predicates import margin_of, pieces, split_kinks
from stlguide.stl.tree import Formula, Named

# Regions are rewritten in these names, so that one which several robots share is drawn once.
_AXES = ("across ", "up ", "depth ")
_MOST_REGIONS, _MOST_MOVING = 150, 12


@dataclass(frozen=True)
class Region:
    name: str
    role: str  # "goal", "avoid" or "limit"
    loops: list[list[np.ndarray]]  # for each of the record's frames if it moves, else for one
    telling: int  # the frame at which it matters most
    nearest: int  # the body to which it matters most just then
    bounded: bool


@dataclass(frozen=True)
class Plane:
    """A view. Each body is its signals across and up; with time across, it is one signal's plot."""

    bodies: list[tuple[str, ...]]
    box: np.ndarray  # the ranges across and up, (2, 2)
    regions: list[Region]
    left_out: int  # regions past the limits on their number
    robot: list[np.ndarray]  # the silhouettes of its parts
    floor: OccupancyMap | None
    gaps: list[Gap]

    @property
    def timed(self) -> bool:
        return self.bodies[0][0] == TIME


@dataclass(frozen=True)
class _Condition:
    name: str
    margin: Expr  # what the task wants to be positive
    kept: bool  # reads as something to stay out of, where size does not tell
    is_limit: bool = False


def planes_of(record: Record, width: int, height: int, most: int = 3) -> list[Plane]:
    """One map; two for a scene in space; or, with no map, the signals that the task reads."""
    conditions = [c for c in _conditions(record) if not record.labels.keys() & names(c.margin)]
    states = set(record.states)
    read = [
        [name for name in names(c.margin) if name in states] for c in conditions if not c.is_limit
    ]
    # In a log, most pairs of signals that one condition reads are no coordinates of a place.
    paired = [
        group
        for group, c in zip(read, conditions, strict=False)
        if record.problem or _is_place(c.margin)
    ]
    bodies, site = bodies_among(record.states, read, paired), floors.site_of(record)
    if not {body[:2] for body in bodies}.issuperset(site.bodies):
        bodies = site.bodies
    views: list[list[tuple[str, ...]]]
    robots = [site.vehicles, [], []]  # for each of up to three views
    if figure := record.figure:
        views = [
            [tuple(point[i] for i in axes) for point in figure.points] for axes in figure.views()
        ]
        robots = [figure.silhouettes(*axes[:2]) for axes in figure.views()]
    elif not bodies:
        counts = Counter(name for group in read for name in group)
        suspects = [name for name in record.suspects if name in {*states, *record.inputs}]
        chosen = [*suspects, *(name for name, _ in counts.most_common(3))] or record.states
        views = [[(TIME, name)] for name in list(dict.fromkeys(chosen))[:3]]
    elif all(len(body) == 3 for body in bodies):
        views = [bodies, [(x, z, y) for x, y, z in bodies]]
    else:
        views = [bodies]
    views = views[:most]
    across, up = Panel.plot_size((width, height // max(len(views), 1)))
    with np.errstate(all="ignore"):
        return [
            _plane(record, view, conditions, across / up, robot, site.floor_under(view))
            for view, robot in zip(views, chain(robots, repeat([])), strict=False)
        ]


def _is_place(margin: Expr) -> bool:
    """Whether it is round, or has four sides or more."""
    rounded = any(node.op in ("norm", "^") for node in nodes([margin]))
    return rounded or len(pieces(split_kinks(margin))) >= 4


def _conditions(record: Record) -> Iterator[_Condition]:
    form = normalise(floors.of_points(forward(record.task)))

    def regions(node: Node) -> Iterator[_Condition]:
        leaves = [form.predicates[n.index] for n in node.walk() if n.kind == "predicate"]
        if node.kind == "predicate":
            name = leaves[0].name if isinstance(leaves[0].source, Named) else ""
            yield _Condition(name, leaves[0].margin, node.held or leaves[0].negated)
        elif (
            node.margin is not None
            and (node.kind == "or" or not node.held)
            and all(
                not isinstance(leaf.source, Named) and len(names(leaf.margin)) == 1
                for leaf in leaves
            )
        ):
            yield _Condition("", node.margin, node.held)  # a box written out side by side
        else:
            for child in node.children:
                yield from regions(child)

    yield from regions(form.root)
    for limit in record.problem.system.limits if record.problem else ():
        yield _Condition("", margin_of(floors.of_points(limit)), True, True)


def _plane(
    record: Record,
    bodies: list,
    conditions: list[_Condition],
    aspect: float,
    robot: list,
    floor: OccupancyMap | None,
) -> Plane:
    timed = bodies[0][0] == TIME
    tracks = [[record.track(body[axis]) for body in bodies] for axis in (0, 1)]
    for part in (part for part in robot if len(part) > 1):
        tracks[0].append(part.real)
        tracks[1].append(part.imag)
    box = np.array([span(*tracks[0], pad=0), span(*tracks[1], pad=0)])
    gaps = gaps_of(record, bodies)
    reasons = [record.explanation, *(gap.fault.explanation for gap in gaps)]
    shapes = _shapes(record, bodies, conditions, [why.predicate for why in reasons])
    surplus = [shape for shape in shapes if len(shape.times) > 1][_MOST_MOVING:]
    drawn = [shape for shape in shapes if shape not in surplus][:_MOST_REGIONS]

    centre, reach = box.mean(1, keepdims=True), np.diff(box)
    around = (reach * [[0.5], [2]] if timed else 2 * reach.max()) * np.array([[-1, 1]] * 2)
    extents = [
        box,
        *(e for shape in drawn if (e := shape.locate(centre, around, timed)) is not None),
    ]
    extents += [np.c_[gap.end, gap.end] for gap in gaps]
    extents += floors.framing(floor, box)
    box = np.stack([np.min(extents, 0)[:, 0], np.max(extents, 0)[:, 1]], 1)
    centre, reach = box.mean(1, keepdims=True), np.diff(box)
    if timed:
        reach = reach * [[1.05], [1.3]]
    else:  # the same scale on both axes
        reach = 1.1 * max(reach[0, 0] / aspect, reach[1, 0]) * np.array([[aspect], [1]])
    box = centre + reach * [-0.5, 0.5]
    regions = [shape.region(centre + reach * [-0.53, 0.53]) for shape in drawn]
    seen = [region for region in regions if any(region.loops)]
    return Plane(bodies, box, seen, len(shapes) - len(drawn), robot, floor, gaps)


def _shapes(
    record: Record, bodies: list, conditions: list[_Condition], deciding: list[Formula | None]
) -> list["_Shape"]:
    """One for each place. Those that are `deciding` come first, as only so many are drawn."""
    # For each place as it is drawn: the conditions, and the part of each that reads a body.
    readers: dict[Expr, list[tuple[_Condition, int, Expr]]] = {}
    for condition in (each for each in conditions if not clearances(each.margin)):
        for body, part in parts_by_body(condition.margin, bodies):
            (margin,) = substitute([part], dict(zip(body, map(signal, _AXES), strict=False)))
            readers.setdefault(margin, []).append((condition, bodies.index(body), part))
    blamed = {margin_of(floors.of_points(each)) for each in deciding if each is not None}
    blamed |= {-margin for margin in blamed}
    shapes = []
    for margin in sorted(readers, key=lambda m: blamed.isdisjoint(p for *_, p in readers[m])):
        # A place that is both sought and, at other times, avoided is drawn once, as a goal.
        if not (margin.op == "neg" and margin.args[0] in readers):
            alike = [condition for condition, *_ in readers[margin]]
            named = replace(alike[-1], name=shared_name([each.name for each in alike]))
            parts = {body: part for _, body, part in readers[margin]}
            shapes.append(_Shape(record, named, margin, bodies, parts))
    return shapes


class _Shape:
    """The side of a condition that is drawn: where it holds if that is small, else where not."""

    def __init__(
        self,
        record: Record,
        condition: _Condition,
        margin: Expr,
        bodies: list,
        parts: dict[int, Expr],
    ) -> None:
        """`parts` has the margin for each body that the condition speaks of."""
        self._condition, self._tape = condition, Tape([*_AXES, TIME], [margin])
        read, self._bodies = names(margin), list(parts)
        self.times = record.times[record.frames if TIME in read else [0]]
        self._depths = np.zeros(len(self.times))
        self._along = np.zeros((1, 1))  # the margins, (bodies, frames)
        if TIME in read:
            self._along = np.array([record.over_time(p)[record.frames] for p in parts.values()])
        deep = _AXES[2] in read
        self._deep = span(record.track(bodies[self._bodies[-1]][2]), pad=0) if deep else None
        self._boxes: np.ndarray | None = None
        self._sign = -1 if condition.kept else 1

    def _field(self, x: np.ndarray, y: np.ndarray, frame: np.ndarray) -> np.ndarray:
        return self._sign * self._tape(x, y, self._depths[frame], self.times[frame])[0]

    def locate(self, centre: np.ndarray, around: np.ndarray, timed: bool) -> np.ndarray | None:
        """The box that the view should take in, if the region is bounded."""
        usual = self._sign
        for farther in (1, 6, 36):  # a goal that was never reached may lie far from the path
            window = np.tile(
                centre + around * [[1 if timed else farther], [farther]], (len(self.times), 1, 1)
            )
            if not self._condition.is_limit and (farther == 1 or not self._condition.kept):
                share = np.mean(self._sign * outlines.sample(self._field, window[:1], 12)[1] >= 0)
                self._sign = 1 if share < 0.25 else -1 if share > 0.75 else usual
            if self._deep:
                self._slice(window)
            boxes, found = outlines.enclose(self._field, window)
            free = (boxes != window).all(2)[:, timed:].all(1)
            if found.any() and free[found].all():
                self._boxes = boxes
                shown = boxes[self._telling] if found[self._telling] else boxes[found.argmax()]
                return np.array([window[0, 0], shown[1]]) if timed else shown
            if self._condition.kept and not found.any():
                break
        return None

    def _slice(self, window: np.ndarray) -> None:
        """Cut a solid at the depth where it is thickest: for a ball or a box, its silhouette."""
        assert self._deep
        half = max(np.diff(window[0]).max() / 2, 2 * (self._deep[1] - self._deep[0]))
        best = np.c_[window.mean(2), np.full(len(window), np.mean(self._deep))]
        offsets = np.array(list(product(np.linspace(-1, 1, 5), repeat=3)))
        for zoom in range(16):
            points = best[:, None] + offsets * half * 0.6**zoom
            values = self._sign * self._tape(*points.transpose(2, 0, 1), self.times[:, None])[0]
            best = points[np.arange(len(best)), np.fmax(values, -np.inf).argmax(1)]
        self._depths = best[:, 2]

    @property
    def _telling(self) -> int:
        return int(self._nearness.max(0).argmax())

    @property
    def _nearness(self) -> np.ndarray:
        return np.fmax(self._sign * self._along, -np.inf)

    def region(self, view: np.ndarray) -> Region:
        bounded, still = self._boxes is not None, len(self.times) == 1
        boxes = np.tile(view, (len(self.times), 1, 1)) if self._boxes is None else self._boxes
        loops = outlines.trace(self._field, boxes, (48 if bounded else 96) if still else 14)
        if still:
            loops = [[outlines.sharpened(loop) for loop in loops[0]]]
        role = "limit" if self._condition.is_limit else "goal" if self._sign > 0 else "avoid"
        nearest = self._bodies[self._nearness[:, self._telling].argmax()]
        return Region(self._condition.name, role, loops, self._telling, nearest, bounded)
