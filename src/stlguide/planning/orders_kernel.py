"""The least cost of passing through timed points, and a descent over those times and points.

With linear dynamics and a quadratic cost, that is r' K^-1 r in each coordinate, where r is how far
the points are from the free motion and K is a Gaussian process's covariance at their times.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, isnan, lrint, sqrt
from cython.cimports.libc.string import memcpy
from cython.cimports.stlguide.planning.tours_kernel import Editor
from cython.cimports.stlguide.stl.kernel import Reader

# A visit's row: its condition, its anchors, the samples at which it may begin and how many more it
# lasts. Then what the descent changes: when it begins, and the anchors at its two ends.
Visit = cython.struct(
    condition=cython.int,
    first_anchor=cython.int,
    last_anchor=cython.int,
    earliest=cython.int,
    latest=cython.int,
    stay=cython.int,
    arrive=cython.int,
    anchors=cython.int[2],
)
_NUGGET = cython.declare(cython.double, 1e-12)  # or K of close samples would be singular


@cython.final
@cython.cclass
class Pacer:
    """A tour is an array of visits in order. `background` is what holds without them.

    `covariance` is (axes, stages, stages), and `free` (stages, axes).
    """

    editor: Editor
    skeleton: Reader
    background: cython.double[:, ::1]
    truth: cython.double[:, ::1]
    covariance: cython.double[:, :, ::1]
    free: cython.double[:, ::1]
    anchors: cython.double[:, ::1]
    rows: cython.double[::1]
    residuals: cython.double[::1]
    samples: cython.int[::1]
    trial: cython.int[:, ::1]
    visits: cython.pointer[Visit]  # of the trial
    count: cython.int

    def __init__(
        self,
        editor: Editor,
        skeleton: Reader,
        background: np.ndarray,
        covariance: np.ndarray,
        free: np.ndarray,
        anchors: np.ndarray,
        tour: np.ndarray,
    ):
        self.editor, self.skeleton, self.anchors = editor, skeleton, anchors
        self.background, self.truth = background, background.copy()
        self.covariance, self.free, self.count = covariance, free, len(tour)
        self.rows, self.residuals = np.empty((2 * len(tour) + 1) ** 2), np.empty(2 * len(tour))
        self.samples, self.trial = np.empty(2 * len(tour), np.intc), tour.copy()
        self.visits = cython.cast(cython.pointer[Visit], cython.address(self.trial[0, 0]))

    def set_windows(self, tour: cython.int[:, ::1]) -> None:
        """From the first and last sample at which each visit could begin, if no other moved."""
        visits = cython.cast(cython.pointer[Visit], cython.address(tour[0, 0]))
        for k in range(self.count):
            self.trial[:, :] = tour
            visits[k].earliest = visits[k].latest = visits[k].arrive
            for sample in range(1, self.editor.steps - visits[k].stay + 1):
                self.visits[k].arrive = sample
                if self._allowed():
                    visits[k].earliest = min(visits[k].earliest, sample)
                    visits[k].latest = max(visits[k].latest, sample)

    def spread(self, tour: cython.int[:, ::1]) -> None:
        """Give a new order its first times."""
        self.trial[:, :] = tour
        self._spread(0, self.count, 0, self.editor.steps + 1)
        tour[:, :] = self.trial

    def descend(self, tour: cython.int[:, ::1], trials: cython.int) -> float:
        """Keep the random changes that pay. Returns the cost, infinite if the task forbids all."""
        editor, visits, held = self.editor, self.visits, cython.address(tour[0, 0])
        least: cython.double = INFINITY
        for trial in range(trials):
            memcpy(visits, held, self.count * cython.sizeof(Visit))
            first, move = editor.between(0, self.count - 1), editor.random()
            one, timed = visits + first, move < 0.6 or least == INFINITY
            if timed:
                shift: cython.int = editor._shift() * (trial > 0)
                shift = (shift + (3 if shift > 0 else -3)) // 4 if editor.random() < 0.7 else shift
                for k in range(first, editor.between(first, self.count - 1) + 1):
                    visits[k].arrive += shift
            else:
                anchor = editor.between(one.first_anchor, one.last_anchor)
                one.anchors[0] = anchor if move < 0.85 or not one.stay else one.anchors[0]
                one.anchors[1] = anchor if move > 0.75 or not one.stay else one.anchors[1]
            cost: cython.double = self._cost(least)
            if cost < least and (not timed or self._allowed()):
                least = cost
                memcpy(held, visits, self.count * cython.sizeof(Visit))
        return least

    @cython.cfunc
    def _spread(
        self, first: cython.int, end: cython.int, after: cython.int, before: cython.int
    ) -> cython.void:
        """Each leg's time goes with the root of its length. The visit that this puts farthest from
        its window is held there, and those on either side are spread again."""
        visits = self.visits
        total: cython.double = 0
        spare: cython.double = before - after - (end == self.count)
        for k in range(first, end + (end < self.count)):
            total += self._share(k)
            spare -= visits[k].stay * (k < end)
        now: cython.double = after
        worst: cython.int = 0
        held: cython.int = first
        for k in range(first, end):
            now += spare * self._share(k) / total
            visits[k].arrive = min(max(lrint(now), visits[k].earliest), visits[k].latest)
            if abs(visits[k].arrive - lrint(now)) > worst:
                worst, held = abs(visits[k].arrive - lrint(now)), k
            now += visits[k].stay
        if worst:
            self._spread(first, held, after, visits[held].arrive)
            self._spread(held + 1, end, visits[held].arrive + visits[held].stay, before)

    @cython.cfunc
    def _share(self, k: cython.int) -> cython.double:
        editor = self.editor
        here = editor._from_start()
        for before in range(k):
            editor._move(here, cython.address(self.anchors[self.visits[before].anchors[1], 0]))
        there = cython.address(self.anchors[self.visits[k].anchors[0], 0])
        return sqrt(editor._move(here, there) + 1e-6)

    @cython.cfunc
    def _cost(self, bar: cython.double) -> cython.double:
        """Any value from `bar` up may stand for a higher one."""
        visits, samples = self.visits, cython.address(self.samples[0])
        left: cython.int = 0
        for k in range(self.count):
            if visits[k].arrive <= left:
                return INFINITY
            left = visits[k].arrive + visits[k].stay
        if left > self.editor.steps:
            return INFINITY
        cost: cython.double = 0
        for axis in range(self.editor.axes):
            n: cython.int = 0
            for k in range(self.count):
                for end in range(1 + (visits[k].stay > 0)):
                    point = self.anchors[visits[k].anchors[end], axis]
                    if not isnan(point):
                        samples[n] = visits[k].arrive + end * visits[k].stay
                        self.residuals[n], n = point - self.free[samples[n], axis], n + 1
            cost += self._eliminate(axis, n)
            if cost >= bar:
                break
        return cost

    @cython.cfunc
    def _eliminate(self, axis: cython.int, n: cython.int) -> cython.double:
        """r' K^-1 r by Gaussian elimination, with r as the last column of K's upper triangle."""
        samples, rows = cython.address(self.samples[0]), cython.address(self.rows[0])
        for i in range(n):
            row, own = rows + i * (n + 1), cython.address(self.covariance[axis, samples[i], 0])
            for j in range(i, n):
                row[j] = own[samples[j]]
            row[i], row[n] = (1 + _NUGGET) * row[i] + 1e-300, self.residuals[i]
        cost: cython.double = 0
        for i in range(n):
            row = rows + i * (n + 1)
            precision = 1 / fabs(row[i])
            cost += precision * row[n] * row[n]
            for k in range(i + 1, n):
                below, share = rows + k * (n + 1), precision * row[k]
                for j in range(k, n + 1):
                    below[j] -= share * row[j]
        return cost

    @cython.cfunc
    def _allowed(self) -> cython.bint:
        truth, stages = cython.address(self.truth[0, 0]), self.truth.shape[1]
        memcpy(truth, cython.address(self.background[0, 0]), 8 * self.truth.shape[0] * stages)
        for k in range(self.count):
            one = self.visits + k
            for s in range(one.arrive, one.arrive + one.stay + 1):
                truth[one.condition * stages + s] = 1
        self.skeleton.read(truth, stages)
        return self.skeleton.value(self.skeleton.nodes - 1)[0] > 0
