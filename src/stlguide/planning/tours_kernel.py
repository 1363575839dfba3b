"""Tours: lists of timed stops joined by straight lines, and the ways to vary one.

Points are in typical sizes, with NaN where any value will do. A path is (stages, axes).
"""

import cython
import numpy as np
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.libc.math import INFINITY, NAN, cos, exp, isnan, log, lrint, pi, pow, sqrt
from cython.cimports.libc.string import memcpy
from cython.cimports.stlguide.planning.roadmap_kernel import Barriers, Graph

_MOST_OPTIONS = cython.declare(cython.int, 24)  # places in a region that `tighten` chooses among
_WHIM = cython.declare(cython.double, 0.7)  # the spread of the logarithms of distances in `unlock`
_SAME_PLACE = cython.declare(cython.double, 0.5)


@cython.final
@cython.cclass
class Numbers:
    """An array that costs a tenth of NumPy's to make."""

    def __dealloc__(self):
        PyMem_Free(self.at)


def numbers(count):
    made: Numbers = Numbers.__new__(Numbers)
    made.at = cython.cast(cython.p_double, PyMem_Malloc(8 * count + 1))
    if not made.at:
        raise MemoryError
    return made


@cython.final
@cython.cclass
class Stop:
    """At `point` from one sample to another, for the sake of a `condition`. It never changes."""


def stop_of(arrive, leave, condition, point):
    stop: Stop = Stop.__new__(Stop)
    stop.arrive, stop.leave, stop.condition, stop.point = arrive, leave, condition, point
    return stop


def visits(tour):
    return [stop for stop in tour if cython.cast(Stop, stop).condition != VIA]


def in_time(tour):
    """Sorts in place by insertion, as a tour is nearly in order."""
    stop: Stop
    other: Stop
    for i in range(1, len(tour)):
        stop, place = tour[i], i
        while place:
            other = tour[place - 1]
            if other.arrive < stop.arrive + (other.leave <= stop.leave):
                break
            tour[place], place = other, place - 1
        tour[place] = stop
    return tour


@cython.final
@cython.cclass
class Editor:
    """`anchors(condition)` gives points at which it holds, and if it moves their phases.

    `effort` weighs the square of a move along each axis.
    """

    def __init__(
        self,
        anchors: object,
        start: np.ndarray,
        bounds: np.ndarray,
        effort: np.ndarray,
        steps: int,
        seed: int,
    ):
        self.find_anchors, self.anchors, self.steps, self.state = anchors, {}, steps, seed
        self.start, self.bounds, self.effort, self.axes = start, bounds, effort, len(start)
        self.here, self.there = np.empty((2, len(start)))

    def random(self):
        """Steele, Lea and Flood's SplitMix64."""
        self.state += cython.cast(cython.ulonglong, 0x9E3779B97F4A7C15)
        z = self.state
        z = (z ^ (z >> 30)) * cython.cast(cython.ulonglong, 0xBF58476D1CE4E5B9)
        z = (z ^ (z >> 27)) * cython.cast(cython.ulonglong, 0x94D049BB133111EB)
        return ((z ^ (z >> 31)) >> 11) / 2.0**53

    def between(self, low, high):
        return low + cython.cast(cython.int, self.random() * (high - low + 1))

    def normal(self):
        radius = sqrt(-2 * log(1 - self.random()))
        return radius * cos(2 * pi * self.random())

    def trace(self, tour, path):
        """Each coordinate is joined up on its own."""
        stop: Stop
        axes = self.axes
        for i in range(axes):
            column = path + i
            for s in range(self.steps + 1):
                column[s * axes] = NAN
            for stop in tour:
                if not isnan(stop.point.at[i]):
                    column[stop.arrive * axes] = column[stop.leave * axes] = stop.point.at[i]
            column[0], known = self.start[i], 0
            for s in range(1, self.steps + 1):
                if s == self.steps and isnan(column[s * axes]):
                    column[s * axes] = column[known * axes]
                if not isnan(column[s * axes]):
                    stride = (column[s * axes] - column[known * axes]) / (s - known)
                    for j in range(1, s - known):
                        column[(known + j) * axes] = column[known * axes] + j * stride
                    known = s

    def order(self, tour):
        """A digest of the order in which conditions are first served, and roughly where."""
        stop: Stop
        digest: cython.size_t = 0
        seen: cython.ulonglong = 0
        for stop in tour:
            bit = cython.cast(cython.ulonglong, 1) << (stop.condition & 63)
            for i in range(0 if stop.condition == VIA or seen & bit else self.axes):
                place = 0 if isnan(stop.point.at[i]) else lrint(stop.point.at[i] / _SAME_PLACE)
                digest = (digest * 1_000_003 + stop.condition + 1) * 1_000_003 + place
            seen |= 0 if stop.condition == VIA else bit
        return digest

    def _anchors(self, condition):
        """Each has its phase after its coordinates, or NaN."""
        if condition not in self.anchors:
            points, phases = self.find_anchors(condition)
            rows: cython.double[:, ::1] = np.empty((len(points), self.axes + 1))
            np.asarray(rows)[:] = np.c_[
                points, [np.nan] * len(points) if phases is None else phases
            ]
            self.anchors[condition] = []
            for row in range(rows.shape[0]):
                anchor: Numbers = numbers(self.axes + 1)
                memcpy(anchor.at, cython.address(rows[row, 0]), 8 * (self.axes + 1))
                self.anchors[condition].append(anchor)
        return self.anchors[condition]

    def _stop(self, condition, arrive, leave, near):
        """A stop that serves `condition`, probably `near` a point, or else anywhere."""
        anchors = self._anchors(condition)
        anchor: Numbers
        best: Numbers = anchors[self.between(0, len(anchors) - 1)]
        near = near if near else best.at
        least: cython.double = INFINITY
        for anchor in anchors:
            distance = max(0.0, (10 * (anchor.at[self.axes] - arrive / (1.0 * self.steps))) ** 2)
            for i in range(self.axes):
                distance += max(0.0, (anchor.at[i] - near[i]) ** 2)  # 0 for NaN
            if distance < least:
                best, least = anchor, distance
        return stop_of(arrive, leave, condition, best)

    def visit(self, tour, path, condition, arrive, leave):
        near = path + arrive * self.axes if self.random() < 0.7 else cython.NULL
        return self._insert(tour, self._stop(condition, max(arrive, 1), max(leave, 1), near))

    def detour(self, tour, path, first, last, axes):
        """Push the path aside along the marked `axes`, between two samples."""
        reach, push = 0.6 * pow(10, -self.random()), cython.address(self.there[0])
        for i in range(self.axes):
            push[i] = reach * self.normal() if axes[i] else NAN
        if self.random() < 0.4:
            first, last = max(first - 1, 1), min(last + 1, self.steps)
        else:
            first = last = max(1, self.between(first, last))
        for side in range(1 + (first < last)):
            sample = last if side else first
            point: Numbers = numbers(self.axes)
            for i in range(self.axes):
                value = path[sample * self.axes + i] + push[i]
                point.at[i] = min(max(value, self.bounds[0, i]), self.bounds[1, i])
            tour = self._insert(tour, stop_of(sample, sample, VIA, point))
        return tour

    def linger(self, tour, condition, before):
        """Lengthen the last stop for `condition` `before` a sample; None if there is none."""
        stop: Stop
        for place in range(len(tour) - 1, -1, -1):
            stop = tour[place]
            if stop.condition == condition and stop.arrive < before:
                most: cython.int = self.steps // 100 + 1
                arrive = stop.arrive - self.between(0, most)
                stop = self._at(stop, arrive, stop.leave + self.between(1, most))
                return in_time([*tour[:place], stop, *tour[place + 1 :]])
        return None

    def tighten(self, tour):
        """Drop the detours, and serve each condition where that makes the whole tour shortest."""
        stop: Stop
        option: Numbers
        tour, axes = visits(tour), self.axes
        # For each stop and option: the length so far, the option before, and the position.
        row = axes + 2
        table: Numbers = numbers((len(tour) + 1) * _MOST_OPTIONS * row)
        before, count, layers = table.at, 1, []
        before[0] = 0
        memcpy(before + 2, self._from_start(), 8 * axes)
        for stop in tour:
            options = self._anchors(stop.condition)[:_MOST_OPTIONS]
            layers.append(options if isnan(stop.point.at[axes]) else [stop.point])
            now = own = before + _MOST_OPTIONS * row
            for option in layers[len(layers) - 1]:
                own[0], own[1] = INFINITY, 0
                for j in range(count):
                    square: cython.double = 0
                    for i in range(axes):
                        square += max(
                            0.0, self.effort[i] * (option.at[i] - before[j * row + 2 + i]) ** 2
                        )
                    if before[j * row] + sqrt(square) < own[0]:
                        own[0], own[1] = before[j * row] + sqrt(square), j
                memcpy(own + 2, before + lrint(own[1]) * row + 2, 8 * axes)
                self._move(own + 2, option.at)
                own += row
            before, count = now, (own - now) // row
        choice: cython.long = 0
        for j in range(count):
            choice = j if before[j * row] < before[choice * row] else choice
        for place in range(len(tour) - 1, -1, -1):
            stop = tour[place]
            tour[place] = stop_of(stop.arrive, stop.leave, stop.condition, layers[place][choice])
            choice, before = lrint(before[choice * row + 1]), before - _MOST_OPTIONS * row
        return tour

    def pull(self, tour):
        """Move each visit to where it lies best between the stops on either side of it."""
        stop: Stop
        option: Numbers
        tour, here, there = list(tour), self._from_start(), cython.address(self.there[0])
        for place in range(len(tour)):
            stop = tour[place]
            best: Numbers = stop.point
            least: cython.double = INFINITY
            following: Stop = tour[min(place + 1, len(tour) - 1)]
            if stop.condition != VIA and isnan(best.at[self.axes]):
                for option in self._anchors(stop.condition):
                    memcpy(there, here, 8 * self.axes)
                    length = self._move(there, option.at)
                    length += self._move(there, following.point.at) if following is not stop else 0
                    if length < least:
                        best, least = option, length
                tour[place] = stop_of(stop.arrive, stop.leave, stop.condition, best)
            self._move(here, best.at)
        return tour

    def repeat(self, tour):
        """If visits recur, make one lap of them, and go round that about as often; else None."""
        stop: Stop
        stops, lap, counts = visits(tour), [], {}
        first = self.between(0, max(len(stops) - 1, 0))
        for stop in stops[first:] + stops[:first]:
            counts[stop.condition] = counts.get(stop.condition, 0) + 1
            if counts[stop.condition] == 1:
                lap.append(stop)
        most: cython.int = max(counts.values(), default=0)
        if most < 3:
            return None
        count = self.between(2 * len(lap) * most // 3, len(lap) * (most + 1))
        return self.retime(self.tighten((lap * (most + 1))[:count]), 0, -1, self.steps)

    def reroute(self, tour, graphs):
        """Replace the detours by the shortest ways between the visits, at an even pace."""
        stop: Stop
        graph: Graph
        corner: list
        tour = visits(tour)
        legs: list = [[] for _ in tour]
        there = cython.address(self.there[0])
        for graph in graphs:
            here, left, shut = self._from_start(), 0, ~cython.cast(Barriers, 0)
            for place in range(len(tour)):
                stop = tour[place]
                memcpy(there, here, 8 * self.axes)
                self._move(here, stop.point.at)
                for corner in graph.way(there, here, shut)[1]:
                    point: Numbers = numbers(self.axes)
                    for i in range(self.axes):
                        point.at[i] = NAN
                    for i in range(graph.axes):
                        point.at[graph.columns[i]] = corner[1 + i]
                    when = lrint(
                        left + (stop.arrive - left) * cython.cast(cython.double, corner[0])
                    )
                    legs[place].append(self._at(stop_of(0, 0, VIA, point), when, when))
                shut &= ~cython.cast(Barriers, graph.doors[stop.condition])
                for i in range(graph.axes):
                    left = left if isnan(stop.point.at[graph.columns[i]]) else stop.leave
        return [stop for place in range(len(tour)) for stop in (*legs[place], tour[place])]

    def unlock(self, tour, graph):
        """Reorder the visits: next is a near one among those that no shut door bars."""
        stop: Stop
        left, ordered, shut = visits(tour), [], ~cython.cast(Barriers, 0)
        here, there = self._from_start(), cython.address(self.there[0])
        while left:
            chosen: cython.Py_ssize_t = 0
            least: cython.double = INFINITY
            for place in range(len(left)):
                stop = left[place]
                memcpy(there, here, 8 * self.axes)
                self._move(there, stop.point.at)
                length: cython.double = graph.way(here, there, shut)[0]
                length *= exp(_WHIM * self.normal())
                if length < least:
                    chosen, least = place, length
            stop = left.pop(chosen)
            ordered.append(stop)
            self._move(here, stop.point.at)
            shut &= ~cython.cast(Barriers, graph.doors[stop.condition])
        return self.retime(ordered)

    def vary(self, tour, path):
        """One random change: drop a stop, reorder some, move one, or change their timing."""
        tour, count = list(tour), len(tour)
        if not count:
            return tour
        i, j = self.between(0, count - 1), self.between(0, count - 1)
        low, high, move = min(i, j), max(i, j), self.random()
        stop: Stop = tour[i]
        last: Stop = tour[high]
        if move < 0.15 and count > 1:
            del tour[i]
            return self.retime(tour) if self.random() < 0.5 else tour
        if move < 0.4 and i != j:
            part, kind = tour[low : high + 1], self.between(0, 2)
            turn = 1 if kind == 1 else high - low
            tour[low : high + 1] = part[turn:] + part[:turn] if kind else part[::-1]
            if self.random() < 0.5:  # detours seldom suit the new order
                return self.retime(visits(tour) or tour)
            if self.random() < 0.6:
                return self.retime(tour)
            return self.retime(tour, low, high, last.leave)
        if move < 0.65:
            tour[i] = self._relocate(stop, path)
            if stop.condition != VIA and self.random() < 0.5:
                return self.retime(self._reinsert(tour[:i] + tour[i + 1 :], tour[i]))
            return self.retime(tour) if self.random() < 0.6 else tour
        shift = self._shift()
        if move < 0.8:
            return self.retime(tour, low, high, max(last.leave + shift * (self.random() < 0.5), 0))
        if move < 0.87:
            arrive = stop.arrive + shift * (self.random() < 0.5)
            tour[i] = self._at(stop, arrive, stop.leave + self._shift())
        else:
            for k in range(i, high + 1):
                stop = tour[k]
                tour[k] = self._at(stop, stop.arrive + shift, stop.leave + shift)
        return in_time(tour)

    def retime(self, tour, first=0, last=-1, end=-1):
        """Keep one speed from the stop before `first` to `last`, which is left at `end`."""
        stop: Stop
        tour, here = list(tour), self._from_start()
        last = len(tour) - 1 if last < 0 else last
        if end < 0:
            end = self.steps if self.random() < 0.7 else 0
            for stop in tour:
                end = max(end, stop.leave)
        lengths: Numbers = numbers(last + 2)
        now: cython.double = 0
        travel: cython.double = end
        for place in range(last + 1):
            stop = tour[place]
            lengths.at[place] = self._move(here, stop.point.at) + 1e-9
            if place < first:
                now = stop.leave
            else:
                travel -= stop.leave - stop.arrive
        pace: cython.double = INFINITY
        for _ in range(4):  # a leg takes at least one step, which leaves less for the others
            left: cython.double = travel - now
            total: cython.double = 1e-9
            for place in range(first, last + 1):
                if pace * lengths.at[place] > 1:
                    total += lengths.at[place]
                else:
                    left -= 1
            pace = max(left, 0) / total
        for place in range(first, last + 1):
            stop = tour[place]
            now += max(pace * lengths.at[place], 1.000001)
            tour[place] = self._at(stop, lrint(now), lrint(now) + stop.leave - stop.arrive)
            now += stop.leave - stop.arrive
        return in_time(tour)

    def _insert(self, tour, stop):
        """Add a stop. If its time is taken, it goes just before or after."""
        other: Stop
        stay = stop.leave - stop.arrive
        for other in tour:
            if other.arrive <= stop.arrive <= other.leave:
                free = other.arrive - 1 - stay if self.random() < 0.5 else other.leave + 1
                if self.random() < 0.8:
                    stop = self._at(stop, free, free + stay)
                break
        return in_time([*tour, stop])

    def _reinsert(self, tour, stop):
        """Put a stop where it lengthens the tour least. The times are left to `retime`."""
        following: Stop
        here, there = self._from_start(), cython.address(self.there[0])
        best: cython.Py_ssize_t = 0
        least: cython.double = INFINITY
        for place in range(len(tour) + 1):
            memcpy(there, here, 8 * self.axes)
            extra = self._move(there, stop.point.at)
            if place < len(tour):
                following = tour[place]
                extra -= self._move(here, following.point.at)
                extra += self._move(there, here)
            if extra < least:
                best, least = place, extra
        return [*tour[:best], stop, *tour[best:]]

    def _relocate(self, stop, path):
        if stop.condition != VIA:
            near = path + self.between(0, self.steps) * self.axes
            near = near if self.random() < 0.5 else cython.NULL
            return self._stop(stop.condition, stop.arrive, stop.leave, near)
        point: Numbers = numbers(self.axes)
        reach = 0.2 * pow(10, -self.random())
        for i in range(self.axes):
            point.at[i] = stop.point.at[i] + reach * self.normal()
        return stop_of(stop.arrive, stop.leave, VIA, point)

    def _from_start(self):
        memcpy(cython.address(self.here[0]), cython.address(self.start[0]), 8 * self.axes)
        return cython.address(self.here[0])

    def _move(self, here, point):
        """Take `here` to a point, and say how far that was."""
        square: cython.double = 0
        for i in range(self.axes):
            if not isnan(point[i]):
                square += self.effort[i] * (point[i] - here[i]) ** 2
                here[i] = point[i]
        return sqrt(square)

    def _shift(self):
        sign = 1 if self.random() < 0.5 else -1
        return sign * lrint(pow(self.steps / 3.0, self.random()))

    def _at(self, stop, arrive, leave):
        arrive = min(max(arrive, 1), self.steps)
        return stop_of(arrive, min(max(leave, arrive), self.steps), stop.condition, stop.point)
