"""Shortest ways on a graph of free points: Dijkstra's method, then the string is pulled taut."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, ceil, sqrt
from cython.cimports.stlguide.expr.kernel import LANES, Machine

_SHARED = cython.declare(cython.double, 0.1)  # ends this near each other share one search
_MOST_PARTS = cython.declare(cython.int, 1 << 16)


@cython.final
@cython.cclass
class Field:
    """Each node's distance to `origin` while some doors are `shut`, and the next on its way."""


@cython.final
@cython.cclass
class Graph:
    """Points are in units of `size`, along those of a sketch's coordinates that `columns` lists.

    From two points, `machine` gives the margin of the line between them to the obstacles, and then
    to each door. Lines are tried in parts no longer than `step`. `doors` has, for each condition of
    a sketch, the doors that a visit to it opens. `effort` weighs the square of a move along each of
    its coordinates.
    """

    def __init__(
        self,
        machine: Machine,
        size: np.ndarray,
        level: float,
        columns: np.ndarray,
        doors: list,
        effort: np.ndarray,
    ):
        self.effort = effort[columns]
        self.machine, self.size, self.level, self.axes = machine, size, level, len(size)
        self.columns, self.doors, self.fields, self.ways = columns.astype(np.intc), doors, [], {}

    def forget(self) -> None:
        """A way depends a little on those that were asked for before it."""
        self.fields, self.ways = [], {}

    def blocked(self, starts: np.ndarray, ends: np.ndarray, step: float, most: int) -> np.ndarray:
        """What stands in the way of each line, which is tried in at `most` so many parts."""
        found = np.zeros(len(starts) + 1, np.ulonglong)
        out: cython.ulonglong[::1] = found
        one: cython.const[cython.double][:, ::1] = np.ascontiguousarray(starts)
        other: cython.const[cython.double][:, ::1] = np.ascontiguousarray(ends)
        self.step, first, last = step, cython.address(one[0, 0]), cython.address(other[0, 0])
        self._block(first, last, len(starts), most, cython.address(out[0]))
        return found[: len(starts)]

    def connect(
        self, nodes: np.ndarray, pairs: np.ndarray, corners: int, joined: int, step: float
    ) -> None:
        """Try these `pairs` (2, E), and join each of the first `corners` nodes to those near it.

        The first `joined` nodes are tried against each other, and from the ends of every way.
        """
        self.nodes, self.joined, more = nodes, joined, []
        near = cython.declare(cython.int[NEAREST])
        corner: cython.int
        for corner in range(corners):
            count = self._nearest(cython.address(self.nodes[corner, 0]), near)
            more += [(corner, near[i]) for i in range(count)]
        pairs = np.hstack([pairs, np.reshape(more, (-1, 2)).T, np.triu_indices(joined, 1)])
        first, second = pairs.astype(np.intc)
        barriers = self.blocked(nodes[first], nodes[second], step, 12)
        free = barriers & 1 == 0
        first, second = np.r_[first[free], second[free]], np.r_[second[free], first[free]]
        order = np.argsort(first, kind="stable")
        self.begin = first[order].searchsorted(np.arange(len(nodes) + 1)).astype(np.intc)
        self.targets, self.barriers = second[order], np.tile(barriers[free], 2)[order]
        self.lengths = np.sqrt((nodes[first] - nodes[second]) ** 2 @ self.effort)[order]

    def _block(self, starts, ends, count, most, out):
        """Parts of many lines fill the lanes together."""
        lines = cython.declare(cython.Py_ssize_t[LANES])
        slots, axes, lanes = self.machine.slots, self.axes, 0
        for line in range(count):
            start, end = starts + line * axes, ends + line * axes
            parts = cython.cast(cython.int, min(most, ceil(_apart(start, end, axes) / self.step)))
            parts, out[line] = max(parts, 1), 0
            for part in range(parts):
                for i in range(axes):
                    stride = (end[i] - start[i]) / parts
                    slots[i * LANES + lanes] = (start[i] + part * stride) * self.size[i]
                    slots[(axes + i) * LANES + lanes] = (
                        slots[i * LANES + lanes] + stride * self.size[i]
                    )
                lines[lanes], lanes = line, lanes + 1
                if lanes == LANES or (line == count - 1 and part == parts - 1):
                    self.machine.run(lanes)
                    for i in range(self.machine.outputs):
                        margins = self.machine.result(i)
                        for p in range(lanes):
                            if not margins[p] >= self.level:
                                out[lines[p]] |= cython.cast(Barriers, 1) << i
                    lanes = 0
                    if out[line] & 1:
                        break

    def _length(self, start, end):
        square: cython.double = 0
        for i in range(self.axes):
            square += self.effort[i] * (end[i] - start[i]) ** 2
        return sqrt(square)

    def _clear(self, start, end, shut):
        barriers = cython.declare(Barriers)
        self._block(start, end, 1, _MOST_PARTS, cython.address(barriers))
        return not barriers & shut

    def _nearest(self, point, found):
        distances = cython.declare(cython.double[NEAREST])
        count: cython.int = 0
        for node in range(self.nodes.shape[0]):
            distance: cython.double = 0  # its square
            for i in range(self.axes):
                distance += (point[i] - self.nodes[node, i]) ** 2
            if count < NEAREST or distance < distances[NEAREST - 1]:
                count = min(count + 1, NEAREST)
                place = count - 1
                while place and distances[place - 1] > distance:
                    distances[place], found[place] = distances[place - 1], found[place - 1]
                    place -= 1
                distances[place], found[place] = distance, node
        return count

    def _sight(self, point, shut, found):
        """Of the nearest nodes and the joined ones, those that can be seen from a point."""
        count, seen = self._nearest(point, found), 0
        for i in range(count + self.joined):
            node = found[i] if i < count else i - count
            if self._clear(point, cython.address(self.nodes[node, 0]), shut):
                found[seen], seen = node, seen + 1
        return seen

    def _field(self, end, shut):
        field: Field
        for field in self.fields:
            near: cython.bint = _apart(field.origin, end, self.axes) < _SHARED
            if field.shut == shut and near and self._clear(field.origin, end, shut):
                return field
        field = Field()
        field.shut = shut
        for i in range(self.axes):
            field.origin[i] = end[i]
        field.distances = np.full(self.nodes.shape[0], np.inf)
        field.following = np.full(self.nodes.shape[0], -1, np.intc)
        distances, following = field.distances, field.following
        seen: cython.int[::1] = np.empty(NEAREST + self.joined, np.intc)
        heap: _Heap = _Heap(self.targets.shape[0] + seen.shape[0])
        for i in range(self._sight(end, shut, cython.address(seen[0]))):
            distances[seen[i]] = self._length(end, cython.address(self.nodes[seen[i], 0]))
            heap.push(distances[seen[i]], seen[i])
        while heap.count:
            distance = heap.keys[0]
            node: cython.int = heap.pop()
            for edge in range(self.begin[node], self.begin[node + 1]):
                other, through = self.targets[edge], distance + self.lengths[edge]
                if through < distances[other] and not self.barriers[edge] & shut:
                    distances[other], following[other] = through, node
                    heap.push(through, other)
        self.fields.append(field)
        return field

    def way(self, start, end, shut):
        """Between two of a sketch's points: the length, infinite if there is no way, and a list of
        the corners, each its share of that length and then its coordinates."""
        ends = cython.declare(cython.double[6], [0, 0, 0, 0, 0, 0])
        for i in range(self.axes):
            ends[i], ends[3 + i] = start[self.columns[i]], end[self.columns[i]]
        key = ends[0], ends[1], ends[2], ends[3], ends[4], ends[5], shut
        found = self.ways.get(key)
        if found is None:
            found = self.ways[key] = self._way(ends, ends + 3, shut)
        return found

    def _way(self, start, end, shut):
        axes = self.axes
        if self._clear(start, end, shut):
            return self._length(start, end), []
        field: Field = self._field(end, shut)
        distances, following = field.distances, field.following
        seen: cython.int[::1] = np.empty(NEAREST + self.joined, np.intc)
        node: cython.int = -1
        least: cython.double = INFINITY
        for i in range(self._sight(start, shut, cython.address(seen[0]))):
            total = self._length(start, cython.address(self.nodes[seen[i], 0])) + distances[seen[i]]
            if total < least:
                node, least = seen[i], total
        if node < 0:
            return INFINITY, []
        way = [[start[i] for i in range(axes)]]
        while node >= 0:
            way.append([self.nodes[node, i] for i in range(axes)])
            node = following[node]
        way += [field.origin[i] for i in range(axes)], [end[i] for i in range(axes)]
        points: cython.double[:, ::1] = np.array(way)
        kept: cython.Py_ssize_t = 0
        for j in range(1, points.shape[0]):
            here = cython.address(points[kept, 0])
            if j + 1 == points.shape[0] or not self._clear(
                here, here + (j + 1 - kept) * axes, shut
            ):
                kept += 1
                for i in range(axes):
                    points[kept, i] = points[j, i]
        if axes > 2:
            self._level(points[: kept + 1], shut)
        length: cython.double = 0
        corners = []
        for j in range(1, kept + 1):
            here = cython.address(points[j, 0])
            length += self._length(here - axes, here)
            corners.append([length, *[here[i] for i in range(axes)]])
        for corner in corners:
            corner[0] /= length
        return length, corners[: kept - 1]

    def _level(self, points, shut):
        """In space a corner lies anywhere along an edge. Slide it to where the way needs it."""
        given = np.asarray(points)
        for axis in range(self.axes):
            strides = np.linalg.norm(np.diff(np.delete(given, axis, 1), axis=0), axis=1)
            along, even, last = np.r_[0, strides.cumsum()], given.copy(), len(given) - 1
            even[1:last, axis] = np.interp(along[1:last], along[[0, last]], given[[0, last], axis])
            if not (self.blocked(even[:last], even[1:], self.step, _MOST_PARTS) & shut).any():
                given[:] = even


@cython.cfunc
def _apart(
    one: cython.p_const_double, other: cython.p_const_double, axes: cython.int
) -> cython.double:
    square: cython.double = 0
    for i in range(axes):
        square += (one[i] - other[i]) ** 2
    return sqrt(square)


@cython.final
@cython.cclass
class _Heap:
    """A binary heap of nodes, with the least key first."""

    keys: cython.double[::1]
    nodes: cython.int[::1]
    count: cython.Py_ssize_t

    def __init__(self, room: int):
        self.keys, self.nodes = np.empty(room), np.empty(room, np.intc)

    @cython.cfunc
    def push(self, key: cython.double, node: cython.int) -> cython.void:
        place: cython.Py_ssize_t = self.count
        self.count += 1
        while place and self.keys[(place - 1) // 2] > key:
            above: cython.Py_ssize_t = (place - 1) // 2
            self.keys[place], self.nodes[place] = self.keys[above], self.nodes[above]
            place = above
        self.keys[place], self.nodes[place] = key, node

    @cython.cfunc
    def pop(self) -> cython.int:
        first: cython.int = self.nodes[0]
        self.count -= 1
        place: cython.Py_ssize_t = 0
        while 2 * place + 1 < self.count:
            below: cython.Py_ssize_t = 2 * place + 1
            if self.keys[below + 1] < self.keys[below]:
                below += 1
            if self.keys[below] >= self.keys[self.count]:
                break
            self.keys[place], self.nodes[place] = self.keys[below], self.nodes[below]
            place = below
        self.keys[place], self.nodes[place] = self.keys[self.count], self.nodes[self.count]
        return first
