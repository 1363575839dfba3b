"""Tours: timed stops joined by straight lines, and the ways to vary one."""

import math
import random
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from operator import mul, sub
from typing import NamedTuple

import numpy as np

from stlguide.expr.tree import Expr
from stlguide.planning import settings
from stlguide.planning.roadmap import Roadmap
from stlguide.planning.scene import Anchors

VIA = -1


class Stop(NamedTuple):
    arrive: int
    leave: int
    condition: int  # the one that it serves, or VIA
    point: tuple[float, ...]  # in typical sizes; NaN where any value will do


Tour = list[Stop]


def paths(tours: Sequence[Tour], start: np.ndarray, steps: int) -> np.ndarray:
    """Each tour at every sample, (batch, w, stages). Each coordinate is joined up on its own."""
    knots = np.full((len(tours), len(start), steps + 1), np.nan)
    if not knots.size:
        return knots
    if stops := [
        (b, stop.arrive, stop.leave, *stop.point) for b, tour in enumerate(tours) for stop in tour
    ]:
        table = np.array(stops)
        stop, axis = np.nonzero(~np.isnan(table[:, 3:]))
        which, arrive, leave = table[stop, :3].astype(int).T
        knots[which, axis, leave] = knots[which, axis, arrive] = table[stop, 3 + axis]
    knots[..., 0] = start
    last = steps - np.isnan(knots[..., ::-1]).argmin(-1, keepdims=True)
    knots[..., -1:] = np.take_along_axis(knots, last, -1)
    known = np.flatnonzero(~np.isnan(knots))
    return np.interp(np.arange(knots.size), known, knots.ravel()[known]).reshape(knots.shape)


def visiting_order(tour: Tour) -> tuple:
    """Which conditions are served in turn, and roughly where."""
    visits = (stop for stop in tour if stop.condition != VIA)
    return tuple((s.condition, *(round(x / 0.5) for x in s.point if x == x)) for s in visits)


class Editor:
    def __init__(
        self,
        margins: Sequence[Expr],
        anchors: Callable[[int], Anchors],
        start: np.ndarray,
        bounds: np.ndarray,
        effort: np.ndarray,
        steps: int,
        seed: int,
    ) -> None:
        self._anchors, self._start, self._steps = anchors, tuple(start.tolist()), steps
        self._margins, self._bounds = margins, bounds
        self._effort, self._stretch = effort, np.sqrt(effort).tolist()
        self.random = random.Random(seed)

    def stop(self, condition: int, arrive: int, leave: int, near: np.ndarray | None) -> Stop:
        """A stop that serves `condition`, probably `near` a point, or else anywhere."""
        anchors = self._anchors(condition)
        if near is None:
            near = anchors.points[self.random.randrange(len(anchors.points))]
        distance = np.fmax((anchors.points - near) ** 2, 0).sum(1)
        if anchors.phases is not None:
            distance += (10 * (anchors.phases - arrive / self._steps)) ** 2
        return Stop(arrive, leave, condition, tuple(anchors.points[distance.argmin()].tolist()))

    def visit(self, tour: Tour, path: np.ndarray, condition: int, arrive: int, leave: int) -> Tour:
        near = path[:, arrive] if self.random.random() < 0.7 else None
        return self._insert(tour, self.stop(condition, max(arrive, 1), max(leave, 1), near))

    def detour(self, tour: Tour, path: np.ndarray, first: int, last: int, axes: np.ndarray) -> Tour:
        """Push the path aside along `axes`, between two samples."""
        reach = 0.6 * 10 ** -self.random.random()
        push = np.where(axes, [self.random.gauss(0, reach) for _ in axes], np.nan)
        wide = self.random.random() < 0.4
        before, after = max(first - 1, 1), min(last + 1, self._steps)
        for sample in {before, after} if wide else {max(1, self.random.randint(first, last))}:
            via = Stop(
                sample, sample, VIA, tuple((path[:, sample] + push).clip(*self._bounds).tolist())
            )
            tour = self._insert(tour, via)
        return tour

    def tighten(self, tour: Tour) -> Tour:
        """Drop the detours, and serve each condition where that makes the whole tour shortest."""
        tour = [stop for stop in tour if stop.condition != VIA]
        here, length, layers = np.array([self._start]), np.zeros(1), []
        for stop in tour:
            anchors = self._anchors(stop.condition)
            options = (
                anchors.points[: settings.MOST_OPTIONS]
                if anchors.phases is None
                else np.array([stop.point])
            )
            total = length + np.sqrt(np.fmax((options[:, None] - here) ** 2, 0) @ self._effort)
            layers.append((options, before := total.argmin(1)))
            here, length = np.where(options == options, options, here[before]), total.min(1)
        choice = length.argmin()
        for place, (options, before) in reversed(list(enumerate(layers))):
            tour[place] = tour[place]._replace(point=tuple(options[choice].tolist()))
            choice = before[choice]
        return tour

    def reroute(self, tour: Tour, roadmaps: list[Roadmap]) -> Tour:
        """Replace the detours by the shortest ways between the visits, at an even pace."""
        tour = [stop for stop in tour if stop.condition != VIA]
        vias: list[tuple[int, int, int, Stop]] = []
        for roadmap in roadmaps:
            axes, left = np.flatnonzero(roadmap.axes).tolist(), 0
            visited: set[Expr] = set()
            for (before, after), stop in zip(pairwise(self._points(tour)), tour, strict=True):
                shut = roadmap.shut(visited)
                visited.add(self._margins[stop.condition])
                if all(math.isnan(stop.point[axis]) for axis in axes):
                    continue
                here, there = (tuple(point[axis] for axis in axes) for point in (before, after))
                corners = roadmap.corners(here, there, shut)
                along = list(accumulate(map(math.dist, [here, *corners], [*corners, there])))
                for corner, distance in zip(corners, along, strict=False):
                    point = dict(zip(axes, corner, strict=True))
                    when = round(left + (stop.arrive - left) * distance / along[-1])
                    place = tuple(point.get(axis, math.nan) for axis in range(len(before)))
                    vias.append(
                        (stop.arrive, 0, len(vias), self._at(Stop(0, 0, VIA, place), when, when))
                    )
                left = stop.leave
        visits = [(stop.arrive, 1, place, stop) for place, stop in enumerate(tour)]
        return [entry[-1] for entry in sorted(visits + vias)]

    def unlock(self, tour: Tour, roadmap: Roadmap) -> Tour:
        """Reorder the visits: next is a near one among those that no shut door bars."""
        left = [stop for stop in tour if stop.condition != VIA]
        axes, here = np.flatnonzero(roadmap.axes).tolist(), self._start
        ordered: Tour = []
        while left:
            shut = roadmap.shut({self._margins[stop.condition] for stop in ordered})
            start, *ends = (
                tuple(point[axis] for axis in axes)
                for point in (here, *(_moved(here, stop) for stop in left))
            )
            lengths = [
                roadmap.distance(start, end, shut) * self.random.lognormvariate(0, settings.WHIM)
                for end in ends
            ]
            ordered.append(left.pop(lengths.index(min(lengths))))
            here = _moved(here, ordered[-1])
        return self.retime(ordered)

    def vary(self, tour: Tour, path: np.ndarray) -> Tour:
        if not tour:
            return tour
        tour, rand = list(tour), self.random
        i, j = rand.randrange(len(tour)), rand.randrange(len(tour))
        stop, move = tour[i], rand.random()
        if move < 0.15 and len(tour) > 1:
            del tour[i]
            return self.retime(tour) if rand.random() < 0.5 else tour
        if move < 0.4 and i != j:
            i, j = sorted((i, j))
            part = tour[i : j + 1]
            tour[i : j + 1] = rand.choice([part[::-1], part[1:] + part[:1], part[-1:] + part[:-1]])
            if rand.random() < 0.5:  # detours seldom suit the new order
                return self.retime([s for s in tour if s.condition != VIA] or tour)
            return (
                self.retime(tour)
                if rand.random() < 0.6
                else self.retime(tour, i, j, part[-1].leave)
            )
        if move < 0.65:
            tour[i] = self._relocate(stop, path)
            if stop.condition != VIA and rand.random() < 0.5:
                return self.retime(self._reinsert(tour[:i] + tour[i + 1 :], tour[i]))
            return self.retime(tour) if rand.random() < 0.6 else tour
        if move < 0.8:
            i, j = sorted((i, j))
            return self.retime(tour, i, j, tour[j].leave + self._shift() * (rand.random() < 0.5))
        shift = self._shift()
        if move < 0.87:
            tour[i] = self._at(stop, stop.arrive + shift * (rand.random() < 0.5), stop.leave)
            tour[i] = self._at(
                stop, tour[i].arrive, max(tour[i].arrive, stop.leave + self._shift())
            )
        else:
            for k in range(i, max(i, j) + 1):
                tour[k] = self._at(tour[k], tour[k].arrive + shift, tour[k].leave + shift)
        return sorted(tour)

    def retime(
        self, tour: Tour, first: int = 0, last: int | None = None, end: int | None = None
    ) -> Tour:
        """Keep one speed from the stop before `first` to `last`, which is left at `end`."""
        if not tour:
            return tour
        last = len(tour) - 1 if last is None else last
        if end is None:
            end = self._steps if self.random.random() < 0.7 else max(stop.leave for stop in tour)
        lengths = [self._length(*leg) + 1e-9 for leg in pairwise(self._points(tour[: last + 1]))]
        now = float(tour[first - 1].leave if first else 0)
        part, lengths = tour[first : last + 1], lengths[first:]
        travel = end - now - sum(stop.leave - stop.arrive + 1 for stop in part)
        pace, timed = max(travel, 0) / sum(lengths), []
        for stop, length in zip(part, lengths, strict=True):
            now += 1 + pace * length
            timed.append(self._at(stop, round(now), round(now) + stop.leave - stop.arrive))
            now += stop.leave - stop.arrive
        return sorted(tour[:first] + timed + tour[last + 1 :])

    def _insert(self, tour: Tour, stop: Stop) -> Tour:
        """Add a stop. If its time is taken, it goes just before or after."""
        for other in tour:
            if other.arrive <= stop.arrive <= other.leave:
                free = (
                    other.arrive - 1 - (stop.leave - stop.arrive)
                    if self.random.random() < 0.5
                    else other.leave + 1
                )
                if self.random.random() < 0.8:
                    stop = self._at(stop, free, free + stop.leave - stop.arrive)
                break
        return sorted([*tour, stop])

    def _reinsert(self, tour: Tour, stop: Stop) -> Tour:
        """Put a stop where it lengthens the tour least. The times are left to `retime`."""
        points = self._points(tour)
        extra = []
        for here, there in zip(points, [*points[1:], None], strict=True):
            via = _moved(here, stop)
            extra.append(
                math.dist(here, via)
                + (math.dist(via, there) - math.dist(here, there) if there else 0)
            )
        place = extra.index(min(extra))
        return [*tour[:place], stop, *tour[place:]]

    def _points(self, tour: Tour) -> list[tuple[float, ...]]:
        """The start, and the position at each stop."""
        return list(accumulate(tour, _moved, initial=self._start))

    def _length(self, one: Sequence[float], other: Sequence[float]) -> float:
        return math.hypot(*map(mul, map(sub, one, other), self._stretch))

    def _relocate(self, stop: Stop, path: np.ndarray) -> Stop:
        if stop.condition == VIA:
            reach = 0.2 * 10 ** -self.random.random()
            return stop._replace(point=tuple(x + self.random.gauss(0, reach) for x in stop.point))
        near = path[:, self.random.randint(0, self._steps)] if self.random.random() < 0.5 else None
        return self.stop(stop.condition, stop.arrive, stop.leave, near)

    def _shift(self) -> int:
        return self.random.choice([-1, 1]) * round((self._steps / 3) ** self.random.random())

    def _at(self, stop: Stop, arrive: int, leave: int) -> Stop:
        arrive = min(max(arrive, 1), self._steps)
        return Stop(arrive, min(max(leave, arrive), self._steps), stop.condition, stop.point)


def _moved(here: tuple[float, ...], stop: Stop) -> tuple[float, ...]:
    return tuple([old if new != new else new for old, new in zip(here, stop.point, strict=True)])
