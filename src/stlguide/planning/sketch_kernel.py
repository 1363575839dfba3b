"""Tours that evolve by small edits and by repairs of what their schedules lack."""

from operator import attrgetter

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, NAN, fabs, sqrt
from cython.cimports.libc.string import memchr, memset
from cython.cimports.stlguide.expr.kernel import LANES, Machine
from cython.cimports.stlguide.planning.levels_kernel import Leveller
from cython.cimports.stlguide.planning.roadmap_kernel import Graph
from cython.cimports.stlguide.planning.routes_kernel import OUTLINE_POINTS, differ, outline
from cython.cimports.stlguide.planning.tours_kernel import (
    VIA,
    Editor,
    Numbers,
    Stop,
    in_time,
    numbers,
    stop_of,
    visits,
)

from stlguide.planning import settings

_NEGLIGIBLE = cython.declare(cython.double, settings.NEGLIGIBLE)
_PLACES_A_STEP = cython.declare(cython.int, 4)
_DISTINCT = cython.declare(cython.double, settings.DISTINCT)


@cython.final
@cython.cclass
class Sketch:
    """Each of `faults` is a condition, a stretch where it is unmet, and the stretch it is due."""

    tour = cython.declare(list, visibility="readonly")
    score = cython.declare(cython.double, visibility="readonly")
    penalty = cython.declare(cython.double, visibility="readonly")  # for what it does not meet
    length: cython.double
    order: cython.Py_hash_t
    path: Numbers  # followed by its outline
    faults: list


@cython.final
@cython.cclass
class Population:
    """Each of `conditions` is its node in the task's reader, the end of its rows in `rows`, and
    whether it is an obstacle and whether it reads one of the `reserves`, whose `rates` are given.
    `reads` marks the coordinates of each.

    A path gives the `columns` of a trajectory that is otherwise at `rest`, in units of `size`.
    Without a `longest` move, a tour would gain by leaping over walls.
    """

    editor = cython.declare(Editor, visibility="readonly")
    check: object  # is called now and then, and may end the work
    leveller: Leveller
    conditions: cython.int[:, ::1]
    rows: cython.int[::1]
    reads: cython.uchar[:, ::1]
    columns: cython.int[::1]
    size: cython.double[::1]
    longest: cython.double[::1]
    trajectory: cython.double[:, ::1]
    lacks: cython.double[:, ::1]
    reserves: cython.int[::1]
    rates: Machine
    first_limit: cython.int
    severity: cython.double
    graphs: list
    room: cython.int  # for members
    bars: dict  # for each order that has its share of the members, the score to beat
    bar: cython.double  # and for any other
    assessed = cython.declare(cython.long, visibility="public")  # counts the schedules read
    members = cython.declare(list, visibility="readonly")  # the best first

    def __init__(
        self,
        editor: Editor,
        check: object,
        leveller: Leveller,
        conditions: np.ndarray,
        rows: np.ndarray,
        reads: np.ndarray,
        first_limit: int,
        rest: np.ndarray,
        columns: np.ndarray,
        size: np.ndarray,
        longest: np.ndarray,
        reserves: np.ndarray,
        rates: Machine,
    ):
        self.editor, self.leveller, self.conditions, self.rows = editor, leveller, conditions, rows
        self.reads, self.first_limit, self.columns = reads, first_limit, columns
        self.size, self.longest, self.lacks = size, longest, np.empty((2, leveller.stages))
        self.reserves, self.rates, self.check = reserves, rates, check
        self.trajectory = np.tile(rest, (leveller.stages, 1))
        self.bars, self.bar, self.room = {}, INFINITY, settings.SURVIVORS
        self.severity, self.graphs, self.members = 1, [], []

    @property
    def visits(self) -> list:
        """Of the best tour."""
        return visits(self.members[0].tour)

    def paths(self, tours: list) -> np.ndarray:
        found = np.empty((len(tours), self.leveller.stages, self.editor.axes))
        view: cython.double[:, :, ::1] = found
        for b in range(len(tours)):
            self._trace(tours[b], cython.address(view[b, 0, 0]))
        return found

    def through(self, calls: list) -> list:
        """The tour along the roadmaps through `calls`."""
        return self.editor.reroute(self.stops(calls), self.graphs)

    def stops(self, calls: list) -> list:
        """Each of `calls` is a time, a condition, a point, and perhaps the steps of a stay."""
        tour = []
        for time, condition, given, *stay in calls:
            point: Numbers = numbers(self.editor.axes + 1)
            for i in range(self.editor.axes):
                point.at[i] = given[i]
            point.at[self.editor.axes] = NAN  # it has no phase
            tour.append(stop_of(time - sum(stay), time, condition, point))
        return tour

    def corners(self, tour: list) -> list:
        """For each visit, the points by which the tour comes to it."""
        stop: Stop
        legs: list = [[]]
        for stop in tour:
            if stop.condition == VIA:
                legs[len(legs) - 1].append([stop.point.at[i] for i in range(self.editor.axes)])
            else:
                legs.append([])
        return legs

    def found(self, count: int, stays: list) -> None:
        """Begin with `count` tours. Each of `stays` is a tour, a condition and two samples."""
        editor, tours = self.editor, [[] for _ in range(count)]
        resting: cython.double[:, :, ::1] = self.paths([[]])
        for b, condition, first, last in stays:
            path = cython.address(resting[0, 0, 0])
            tours[b] = editor.visit(tours[b], path, condition, first, last)
        tours[::4] = [editor.tighten(tour) for tour in tours[::4]]
        tours[::2] = [editor.retime(tour) for tour in tours[::2]]
        self.admit(tours)

    def follow(self, graphs: list) -> None:
        """From now on these roadmaps are used."""
        self.graphs = graphs
        for graph in graphs:
            graph.forget()

    def reroute(self) -> None:
        """Try each member along the roadmaps, also in a new order."""
        graph: Graph
        editor, graphs, tours, many = self.editor, self.graphs, [], len(self.visits) > 3
        for sketch in self.members:
            tours.append(sketch.tour)
            for graph in graphs:
                if many or any(graph.doors):
                    tours.append(editor.unlock(sketch.tour, graph))
        self.admit([editor.retime(editor.reroute(tour, graphs)) for tour in tours])

    def breed(self, count: int, room: int) -> None:
        self.room = max(self.room, room)
        tours, several = [], len(self.visits) > 1
        for child in range(count):
            if child % 16 == 15:
                self.check()
            place = cython.cast(cython.int, len(self.members) * self.editor.random() ** 2)
            tours.append(self._child(self.members[place], several))
        self.admit(tours)

    @cython.cfunc
    def _child(self, parent: Sketch, several: cython.bint) -> list:
        editor: Editor = self.editor
        tour = self._edited(parent)
        reordered: cython.bint = editor.order(tour) != parent.order
        if reordered and several and editor.random() < 0.5:
            tour = editor.tighten(tour)
            tour = editor.retime(tour) if editor.random() < 0.7 else tour
        if self.graphs and editor.random() < (0.7 if reordered else 0.1):
            tour = editor.reroute(tour, self.graphs)
            tour = editor.pull(tour) if editor.random() < 0.5 else tour
            return editor.retime(tour) if editor.random() < 0.7 else in_time(tour)
        return tour

    @cython.cfunc
    def _edited(self, parent: Sketch) -> list:
        editor: Editor = self.editor
        path = parent.path.at
        if parent.faults and editor.random() < 0.6:
            return self._repaired(parent, 0.4, 0)
        if editor.random() < 0.1 or not parent.tour:
            sample = editor.between(1, editor.steps)
            axes = cython.address(self.reads[editor.between(0, self.reads.shape[0] - 1), 0])
            return editor.detour(parent.tour, path, sample, sample, axes)
        if editor.random() < 0.1 and (tour := editor.repeat(parent.tour)):
            return editor.retime(editor.reroute(tour, self.graphs)) if self.graphs else tour
        if editor.random() < 0.05:
            return editor.retime(editor.pull(parent.tour))
        tour = editor.vary(parent.tour, path)
        return editor.vary(tour, path) if editor.random() < 0.3 else tour

    @cython.cfunc
    def _repaired(self, parent: Sketch, retimed: cython.double, rerouted: cython.double) -> list:
        """Visit a condition that is unmet for most of the time that it is due, or else swerve.

        The rest of the tour is then made to fit, with these chances.
        """
        editor: Editor = self.editor
        stop: Stop
        fault: tuple[cython.int, cython.int, cython.int, cython.int, cython.int]
        seen: cython.int = 0
        for fault in parent.faults:  # one sample of all, by reservoir sampling
            seen += fault[2] - fault[1] + 1
            if seen * editor.random() < fault[2] - fault[1] + 1:
                condition, first, last, begin, end = fault
        if self.conditions[condition, 3]:  # stay longer at a station, or add a call at one
            if editor.random() < 0.6 and (tour := editor.linger(parent.tour, condition, first)):
                return tour
            first = max(first - editor.between(0, editor.steps // 5), 1)
            last = min(first + editor.between(0, editor.steps // 30 + 1), editor.steps)
            tour = editor.visit(parent.tour, parent.path.at, condition, first, last)
            return editor.retime(editor.reroute(tour, self.graphs) if self.graphs else tour)
        if editor.random() >= (0.9 if 2 * (last - first) >= end - begin else 0.15):
            axes = cython.address(self.reads[condition, 0])
            tour = editor.detour(parent.tour, parent.path.at, first, last, axes)
            return editor.retime(tour) if editor.random() < retimed else tour
        if editor.random() < 0.7:
            first, last = begin, end
        if begin == end and editor.random() < 0.5:  # the closest pass is not always the best time
            first = last = editor.between(1, editor.steps)
        tour = editor.visit(parent.tour, parent.path.at, condition, first, last)
        if self.conditions[condition, 2]:
            for place in range(len(tour)):
                stop = tour[place]
                if stop.condition == condition:
                    tour[place] = stop_of(stop.arrive, stop.leave, VIA, stop.point)
        if self.graphs and editor.random() < rerouted:
            tour = editor.pull(editor.reroute(tour, self.graphs))
        return editor.retime(tour) if editor.random() < retimed else tour

    @cython.cfunc
    def _mended(self, tour: list) -> Sketch:
        """A new order seldom survives as it is, so one that is short enough gets a few repairs."""
        sketch: Sketch = self._assessed(tour)
        for _ in range(settings.MENDINGS if self.members else 0):
            if sketch is None or not sketch.faults or sketch.length > self.members[0].score:
                break
            again: Sketch = self._assessed(self._repaired(sketch, 1, 0.7))
            if again is not None and again.penalty < sketch.penalty:
                sketch = again
        return sketch

    @cython.cfunc
    def _trace(self, tour: list, path: cython.p_double) -> cython.void:
        """Into `trajectory` too. Reserves take Euler steps, at their mean rate along the way."""
        axes, slots, times = self.editor.axes, self.rates.slots, self.leveller.times
        self.editor.trace(tour, path)
        for i in range(axes):
            column, size = self.columns[i], self.size[i]
            for s in range(self.leveller.stages):
                self.trajectory[s, column] = path[s * axes + i] * size
        for s in range(self.editor.steps if self.reserves.shape[0] else 0):
            for r in range(self.reserves.shape[0]):
                column = self.columns[self.reserves[r]]
                self.trajectory[s + 1, column] = self.trajectory[s, column]
            for p in range(_PLACES_A_STEP):
                share = (p + 0.5) / _PLACES_A_STEP
                for i in range(self.leveller.width):
                    here = self.trajectory[s, i]
                    slots[i * LANES + p] = here + share * (self.trajectory[s + 1, i] - here)
                slots[self.leveller.width * LANES + p] = times[s] + share * times[1]
            self.rates.run(_PLACES_A_STEP)
            for r in range(self.reserves.shape[0]):
                i = self.reserves[r]
                value: cython.double = self.trajectory[s, self.columns[i]]
                for p in range(_PLACES_A_STEP):
                    value += times[1] * self.rates.result(r)[p] / _PLACES_A_STEP
                value = min(
                    max(value / self.size[i], self.editor.bounds[0, i]), self.editor.bounds[1, i]
                )
                path[(s + 1) * axes + i] = value
                self.trajectory[s + 1, self.columns[i]] = value * self.size[i]

    @cython.cfunc
    def _assessed(self, tour: list) -> Sketch:
        """None if its length alone rules it out."""
        editor: Editor = self.editor
        axes, stages = editor.axes, self.leveller.stages
        sketch: Sketch = Sketch.__new__(Sketch)
        sketch.tour, sketch.path = tour, numbers((stages + OUTLINE_POINTS) * axes)
        path = sketch.path.at
        self._trace(tour, path)
        energy: cython.double = 0
        for i in range(axes):
            for s in range(1, stages):
                move = fabs(path[s * axes + i] - path[(s - 1) * axes + i])
                energy += editor.effort[i] * move * move
                sketch.penalty += 4 * max(move - self.longest[i], 0)
        # The length of an even-paced path of the same energy.
        sketch.length = sqrt(editor.steps * energy) + 0.005 * len(tour)
        sketch.order = editor.order(tour)
        if sketch.length + self.severity * sketch.penalty > self.bars.get(sketch.order, self.bar):
            return None
        self.assessed += 1
        if self.assessed % 16 == 0:
            self.check()
        self.leveller.measure(cython.address(self.trajectory[0, 0]))
        self.leveller.schedule(False)
        self._find_faults(sketch)
        self._demote_idle(sketch)
        outline(path, axes, stages, cython.address(self.lacks[0, 0]), path + stages * axes)
        return sketch

    @cython.cfunc
    def _demote_idle(self, sketch: Sketch) -> cython.void:
        """A visit that the schedule has no use for is a mere detour, which edits soon drop."""
        stop: Stop
        tour, first = sketch.tour, 0
        for place in range(len(tour) if not sketch.faults else 0):
            stop = tour[place]
            last: cython.int = self.editor.steps
            if place + 1 < len(tour):
                last = cython.cast(Stop, tour[place + 1]).arrive
            if stop.condition != VIA:
                due = self.leveller.task.reader.due(self.conditions[stop.condition, 0])
                if not (due and memchr(due + first, 1, max(last - first + 1, 0))):
                    sketch.tour = tour = list(tour)
                    tour[place] = stop_of(stop.arrive, stop.leave, VIA, stop.point)
                    sketch.order = self.editor.order(tour)
            first = stop.leave

    @cython.cfunc
    def _find_faults(self, sketch: Sketch) -> cython.void:
        """The root in the penalty makes grazing a wall dear."""
        leveller: Leveller = self.leveller
        stages, sketch.faults, row = leveller.stages, [], 0
        lacks, own = cython.address(self.lacks[0, 0]), cython.address(self.lacks[1, 0])
        for condition in range(self.conditions.shape[0]):
            due, short = leveller.task.reader.due(self.conditions[condition, 0]), False
            for place in range(row, self.conditions[condition, 1] if due else 0):
                if leveller.lacking(self.rows[place], own):
                    for s in range(stages):
                        lacks[s] = max(lacks[s], own[s]) if short else own[s]
                    short = True
            row, first = self.conditions[condition, 1], 0
            for s in range(stages + 1 if short else 0):
                if s < stages and due[s] and lacks[s] > _NEGLIGIBLE:
                    sketch.penalty += 5 * (lacks[s] - _NEGLIGIBLE) + sqrt(lacks[s] - _NEGLIGIBLE)
                    continue
                if first < s:
                    begin, end = first, s - 1
                    while begin and due[begin - 1]:
                        begin -= 1
                    while end + 1 < stages and due[end + 1]:
                        end += 1
                    sketch.faults.append((condition, first, s - 1, begin, end))
                first = s + 1
        memset(lacks, 0, 8 * stages)
        for row in range(self.first_limit, leveller.rows):
            for s in range(stages if leveller.lacking(row, own) else 0):
                lacks[s] += own[s]
        for s in range(stages):
            sketch.penalty += 5 * lacks[s] + sqrt(lacks[s])

    def admit(self, tours: list) -> None:
        """Keep the best that are distinct. Detours on one order must not crowd out other orders."""
        sketch: Sketch
        other: Sketch
        assessed = [self._mended(tour) for tour in tours]
        sketches = self._ranked(self.members + [each for each in assessed if each is not None])
        size = OUTLINE_POINTS * self.editor.axes
        offset = self.leveller.stages * self.editor.axes
        kept, spare, distinct, orders = [], [], [], {}
        for sketch in sketches:
            for other in distinct:
                if not differ(sketch.path.at + offset, other.path.at + offset, size, _DISTINCT):
                    break
            else:
                distinct.append(sketch)
                count = orders[sketch.order] = orders.get(sketch.order, 0) + 1
                (kept if count <= settings.SURVIVORS_AN_ORDER else spare).append(sketch)
                if len(kept) == self.room:
                    break
        self.members = sorted((kept + spare)[: self.room], key=attrgetter("score"))
        if (
            len(self.members) == self.room
            and not self.members[0].penalty > settings.GRAZING_PENALTY
        ):
            self.bar, self.bars = self.members[self.room - 1].score, {}
            for sketch in self.members:
                if orders[sketch.order] >= settings.SURVIVORS_AN_ORDER:
                    self.bars[sketch.order] = sketch.score

    @cython.cfunc
    def _ranked(self, sketches: list) -> list:
        """However long the way to a goal is, leaving it out must not pay."""
        sketch: Sketch
        least: cython.double = INFINITY
        for sketch in sketches:
            least = min(least, sketch.penalty)
        while True:
            for sketch in sketches:
                sketch.score = sketch.length + self.severity * sketch.penalty
            sketches.sort(key=attrgetter("score"))
            if not sketches[0].penalty > max(settings.GRAZING_PENALTY, 2 * least):
                return sketches
            self.severity *= 2
