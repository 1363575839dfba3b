"""Adaptive integration of a differential equation over one step, from many points at once.

Points advance side by side with Dormand and Prince's explicit pair of orders 5 and 4. One whose
step is held back by stability changes to Radau IIA collocation with four nodes, of order 7, and
back again when it can. Both methods describe the way between their ends by a quartic.
(Hairer, Norsett and Wanner, Solving Ordinary Differential Equations, I.II.5-6 and II.IV.5-8.)
"""

import cython
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import INFINITY, NAN, fabs, isfinite, pow, sqrt
from cython.cimports.stlguide.expr.kernel import GROUP, LANES, Machine
from numpy.polynomial import Legendre

_STAGES = cython.declare(cython.int, 7)
_NODES = cython.declare(cython.int, 4)
_STIFF = cython.declare(cython.double, 2.5)  # the step times the fastest rate
# Times lie this share inside the step, so that a switch at a sample belongs to one step alone.
_INSET = cython.declare(cython.double, 1e-10)
_SHORTEST = cython.declare(cython.double, 1e-13)  # of a step: no error can shorten it further
# Of a step, down to which a switch is tracked: for a verdict's first attempts, and otherwise. A
# quantity that rests at its switch would use up any number of attempts.
_FINEST_WATCH = cython.declare(cython.double, 1e-9)
_COARSE_WATCH = cython.declare(cython.double, 0.002)
_FINE_ATTEMPTS = cython.declare(cython.int, 400)
_NOISE = cython.declare(cython.double, 1e-8)  # of a rate's terms; its tolerance is their rounding
_SWING = cython.declare(cython.double, 100)  # times a state's net change; see `_swung`
_STRUGGLING = cython.declare(cython.int, 500)  # attempts, after which rounding is the likely cause

_TABLEAU = cython.declare(cython.double[:, ::1])
_TABLEAU = np.array([  # the denominators are floats, as C would divide whole numbers
    [0, 0, 0, 0, 0, 0, 0],
    [1/5., 0, 0, 0, 0, 0, 0],
    [3/40., 9/40., 0, 0, 0, 0, 0],
    [44/45., -56/15., 32/9., 0, 0, 0, 0],
    [19372/6561., -25360/2187., 64448/6561., -212/729., 0, 0, 0],
    [9017/3168., -355/33., 46732/5247., 49/176., -5103/18656., 0, 0],
    [35/384., 0, 500/1113., 125/192., -2187/6784., 11/84., 0],
    # The times of the stages, the weights of the error, and those of the quartic's middle.
    [0, 1/5., 3/10., 4/5., 8/9., 1, 1],
    [71/57600., 0, -71/16695., 71/1920., -17253/339200., 22/525., -1/40.],
    [-12715105075/11282082432., 0, 87487479700/32700410799., -10690763975/1880347072.,
     701980252875/199316789632., -1453857185/822651844., 69997945/29380423.],
])  # fmt: skip


def _radau() -> np.ndarray:
    """Four rows from rates to increments, four from those to control points, then the nodes."""
    roots = (Legendre.basis(4) - Legendre.basis(3)).roots().real  # complex-typed in newer NumPy
    nodes = (np.sort(roots) + 1) / 2
    nodes[3], powers = 1.0, np.arange(1, 5)
    integral = nodes[:, None] ** powers / powers @ np.linalg.inv(nodes[:, None] ** (powers - 1))
    bernstein = np.array([4, 6, 4, 1]) * nodes[:, None] ** powers
    bernstein *= (1 - nodes[:, None]) ** (4 - powers)
    return np.vstack([integral, np.linalg.inv(bernstein), nodes])


_RADAU = cython.declare(cython.double[:, ::1], _radau())
_FILTER = cython.declare(cython.double, 0.2)  # damps the stiff part of the estimate of the error


@cython.cfunc
@cython.nogil
def _factorise(matrix: cython.p_double, pivots: cython.p_int, size: cython.int) -> cython.void:
    """LU with row swaps, in place."""
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            if fabs(matrix[i * size + k]) > fabs(matrix[best * size + k]):
                best = i
        pivots[k] = best
        row, other = matrix + k * size, matrix + best * size
        for j in range(k, size):
            row[j], other[j] = other[j], row[j]
        for i in range(k + 1, size):
            other = matrix + i * size
            if other[k] != 0:
                factor = other[k] / row[k]
                other[k] = factor
                for j in range(k + 1, size):
                    other[j] -= factor * row[j]


@cython.cfunc
@cython.nogil
def _solve(
    matrix: cython.p_double, pivots: cython.p_int, size: cython.int, x: cython.p_double
) -> cython.void:
    for k in range(size):
        x[k], x[pivots[k]] = x[pivots[k]], x[k]
        for i in range(k + 1, size):
            x[i] -= matrix[i * size + k] * x[k]
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            x[k] -= matrix[k * size + j] * x[j]
        x[k] /= matrix[k * size + k]


def dense(entries: cython.const[cython.double][:, :], pattern: np.ndarray) -> np.ndarray:
    """For each row of `entries`, a matrix that has them where `pattern` is true."""
    places: cython.Py_ssize_t[::1] = np.flatnonzero(pattern)
    found = np.zeros((entries.shape[0], pattern.size))
    out: cython.double[:, ::1] = found
    for row in range(entries.shape[0]):
        for e in range(places.shape[0]):
            out[row, places[e]] = entries[row, e]
    return found.reshape(len(found), *pattern.shape)


def run_affine(
    rows: cython.double[:, ::1],
    matrix: cython.const[cython.double][:, :],
    offset: cython.const[cython.double][:],
) -> None:
    """As `Integrator.run`, where a step is known to be `matrix` times a point plus `offset`."""
    for k in range(rows.shape[0] - 1):
        for i in range(matrix.shape[0]):
            total: cython.double = 0
            for j in range(matrix.shape[1]):
                total += matrix[i, j] * rows[k, j]
            rows[k + 1, i] = total + offset[i]


@cython.final
@cython.cclass
class Integrator:
    """Integrates `width` values, of which the first `n` are the states and set the step size.

    `field` maps the values, the inputs and the time to the values' rates, then to the quantities
    that are watched: none may vary in one step by more than both its size and its entry in `calm`.
    A negative entry marks the operand of a root instead, which no step may leave below zero.
    `slopes` maps the states, inputs and time to their rates, then to the Jacobian at `entries`.
    `terms` maps the same to the size of the terms in each rate, which its rounding is a share of.
    The other values are the states' derivatives; `columns` (C, n) has their places, or -1.

    An error is measured against how far the state has moved. An explicit step that is the share
    `patience` of the whole is taken whatever its error; after `most` attempts a point is NaN.
    """

    field: Machine
    slopes: Machine
    terms: Machine
    entries: cython.int[:, ::1]
    columns: cython.int[:, ::1]
    calm: cython.double[::1]
    n: cython.int
    m: cython.int
    width: cython.int
    most: cython.int
    dt: cython.double
    tolerance: cython.double
    patience: cython.double
    operations = cython.declare(cython.longlong, visibility="readonly")  # about, in the last call

    # Of the points in hand: where each is, how far through the step, and its next step size.
    points: cython.const[cython.double][:, :]
    times: cython.const[cython.double][:]
    values: cython.double[:, ::1]
    point: cython.longlong[::1]
    tries: cython.int[::1]
    elapsed: cython.double[::1]
    stride: cython.double[::1]
    forced: cython.double[::1]  # `patience`, until the point turns out to be stiff
    counted: cython.double[::1]  # the share of its movement that an error is measured against
    moved: cython.double[:, ::1]
    # Of one attempt. Lanes are on the last axis.
    start: cython.double[:, ::1]
    rates: cython.double[:, :, ::1]
    watched: cython.double[:, :, ::1]
    errors: cython.double[:, :, ::1]  # of the states; their bends; that of their slopes; zeros
    step: cython.double[::1]
    error: cython.double[::1]
    size: cython.double[::1]
    inner: cython.double[:, ::1]
    # Of Newton's method.
    matrix: cython.double[::1]
    pivots: cython.int[::1]
    stages: cython.double[:, ::1]
    # The pieces of the way: (point, start, length), and five control points.
    spans: cython.double[:, ::1]
    controls: cython.double[:, :, ::1]
    pieces: cython.Py_ssize_t

    def __init__(
        self,
        field: Machine,
        slopes: Machine,
        terms: Machine,
        entries: np.ndarray,
        columns: np.ndarray,
        calm: np.ndarray,
        dt: float,
        tolerance: float,
        patience: float,
        most: int,
    ):
        self.field, self.slopes, self.entries, self.columns = field, slopes, entries, columns
        self.calm, self.dt, self.tolerance = calm, dt, tolerance
        self.terms, self.patience, self.most = terms, patience, most
        self.n, self.width = columns.shape[1], field.outputs - len(calm)
        self.m = field.inputs - self.width - 1
        self.point, self.tries = np.empty(LANES, np.longlong), np.empty(LANES, np.intc)
        self.elapsed, self.stride, self.forced, self.counted = np.empty((4, LANES))
        self.moved, self.start = np.empty((LANES, self.n)), np.zeros((self.width, LANES))
        self.rates, self.errors = (
            np.zeros((_STAGES, self.width, LANES)),
            np.zeros((4, self.n, LANES)),
        )
        self.watched = np.empty((3, len(calm), LANES))  # the least, the most and the last
        self.step = np.empty(self.width)
        self.error, self.size = np.empty((2, self.n))
        self.inner, self.stages = np.empty((3, self.n)), np.empty((3, _NODES * self.n))
        self.matrix, self.pivots = (
            np.empty((_NODES * self.n) ** 2),
            np.empty(_NODES * self.n, np.intc),
        )

    def __call__(
        self, points: np.ndarray, times: np.ndarray, first: np.ndarray, room: cython.Py_ssize_t
    ) -> tuple:
        """The values a step after `points` (P, n + m). Those past the states begin as `first`.

        Then the spans and control points of at most `room` pieces, and how many there are in all.
        """
        values = np.empty((len(points), self.width))
        values[:, self.n :] = first
        spans, controls = np.empty((room, 3)), np.empty((room, 5, self.n))
        self.points, self.times, self.values = points, times, values
        self.spans, self.controls, self.pieces, self.operations = spans, controls, 0, 0
        self._all()
        return values, spans[: self.pieces], controls[: self.pieces], self.pieces

    def run(self, rows: cython.double[:, ::1]) -> None:
        """Each of `rows` has states, inputs and a time. Fills in the states after the first."""
        self.spans, self.controls = np.empty((0, 3)), np.empty((0, 5, self.n))
        for k in range(rows.shape[0] - 1):
            self.points, self.times = rows[k : k + 1], rows[k : k + 1, self.n + self.m]
            self.values = rows[k + 1 : k + 2]
            PyErr_CheckSignals()
            self._all()

    @cython.cfunc
    @cython.nogil
    def _all(self) -> cython.void:
        """A lane whose point is done takes the next, so no point waits for a slow one."""
        waiting: cython.Py_ssize_t = 0
        lanes: cython.int = 0
        while lanes or waiting < self.points.shape[0]:
            while lanes < LANES and waiting < self.points.shape[0]:
                self._begin(lanes, waiting, 1)
                lanes, waiting = lanes + 1, waiting + 1
            self._explicit(lanes)
            for lane in range(lanes - 1, -1, -1):
                # Looking for stiffness costs as much as a step, so only slow points do, in turns.
                due: cython.bint = (
                    self.tries[lane] % 4 == 2 or self.stride[lane] <= self.forced[lane]
                )
                if due and self.stride[lane] < 0.1:
                    while self.elapsed[lane] < 1 and self._is_stiff(lane):
                        self.forced[lane] = 0
                        self._implicit(lane)
                if self.elapsed[lane] >= 1 and self._swung(lane):
                    self._begin(lane, self.point[lane], 1 / _SWING)
                elif self.elapsed[lane] >= 1:
                    lanes -= 1
                    self.point[lane], self.tries[lane] = self.point[lanes], self.tries[lanes]
                    self.elapsed[lane], self.stride[lane] = self.elapsed[lanes], self.stride[lanes]
                    self.forced[lane], self.counted[lane] = self.forced[lanes], self.counted[lanes]
                    for i in range(self.n):
                        self.moved[lane, i] = self.moved[lanes, i]

    @cython.cfunc
    @cython.nogil
    def _begin(
        self, lane: cython.int, point: cython.Py_ssize_t, counted: cython.double
    ) -> cython.void:
        self.point[lane], self.tries[lane], self.counted[lane] = point, 0, counted
        self.elapsed[lane], self.stride[lane], self.forced[lane] = 0, 1, self.patience
        for i in range(self.n):
            self.moved[lane, i], self.values[point, i] = 0, self.points[point, i]

    @cython.cfunc
    @cython.nogil
    def _swung(self, lane: cython.int) -> cython.bint:
        """Whether a state went far and came back. Its range at the samples may then be tiny, so an
        accurate step that gives only the next states is taken again, more closely."""
        point = self.point[lane]
        if self.patience or self.counted[lane] < 1 or self.width > self.n or self.spans.shape[0]:
            return False
        for i in range(self.n):
            if self.moved[lane, i] > _SWING * fabs(self.values[point, i] - self.points[point, i]):
                return True
        return False

    @cython.cfunc
    @cython.nogil
    def _time(self, lane: cython.int, node: cython.double) -> cython.double:
        share = self.elapsed[lane] + node * self.stride[lane]
        return self.times[self.point[lane]] + self.dt * min(max(share, _INSET), 1 - _INSET)

    @cython.cfunc
    @cython.nogil
    def _explicit(self, lanes: cython.int) -> cython.void:
        """One attempt in every lane."""
        slots: cython.p_double = self.field.slots
        width: cython.int = self.width
        at: cython.p_double
        rate: cython.p_double
        h = cython.declare(cython.double[LANES])
        zero = cython.address(self.errors[3, 0, 0])
        for p in range(lanes):
            h[p] = self.stride[p] * self.dt
            for i in range(width):
                self.start[i, p] = self.values[self.point[p], i]
            for i in range(self.m):
                slots[(width + i) * LANES + p] = self.points[self.point[p], self.n + i]
        for stage in range(_STAGES):
            for i in range(width):
                start = cython.address(self.start[i, 0])
                self._combine(start, stage, stage, i, slots + i * LANES, lanes)
            for p in range(lanes):
                slots[(width + self.m) * LANES + p] = self._time(p, _TABLEAU[7, stage])
            self.field.run(lanes)
            for i in range(width):
                at, rate = self.field.result(i), cython.address(self.rates[stage, i, 0])
                for p in range(lanes):
                    rate[p] = h[p] * at[p]
            for p in range(lanes if self.calm.shape[0] else 0):
                self._watch(p, p, stage == 0)

        for i in range(self.n):
            self._combine(zero, 8, _STAGES, i, cython.address(self.errors[0, i, 0]), lanes)
            if self.spans.shape[0]:
                self._combine(zero, 9, _STAGES, i, cython.address(self.errors[1, i, 0]), lanes)
            if self.columns.shape[0]:
                own = self.columns[i, i]
                self._combine(zero, 8, _STAGES, own, cython.address(self.errors[2, i, 0]), lanes)
        for p in range(lanes):
            for i in range(width):
                self.step[i] = slots[i * LANES + p] - self.start[i, p]
            for i in range(self.n):
                self.error[i] = self.errors[0, i, p]
            for i in range(self.n if self.spans.shape[0] else 0):
                first, last = self.rates[0, i, p], self.rates[6, i, p]
                self.inner[0, i], self.inner[2, i] = first / 4, self.step[i] - last / 4
                self.inner[1, i] = self.step[i] / 2 + (first - last + self.errors[1, i, p]) / 6
            self._measure(p)
            error = self._relative(p, cython.address(self.error[0]), 1)
            self._conclude(p, max(error, self._error_of_slopes(p)))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def _combine(
        self,
        base: cython.p_double,
        row: cython.int,
        stages: cython.int,
        value: cython.int,
        out: cython.p_double,
        lanes: cython.int,
    ) -> cython.void:
        """`base` plus a value's rates at the first `stages`, weighted by a `row` of the tableau."""
        total = cython.declare(cython.double[GROUP])
        weights = cython.address(_TABLEAU[row, 0])
        for lot in range((lanes + GROUP - 1) // GROUP):
            first: cython.Py_ssize_t = lot * GROUP
            for p in range(GROUP):
                total[p] = base[first + p]
            rates = cython.address(self.rates[0, value, first])
            for stage in range(stages):
                if weights[stage] != 0:  # which also keeps the compiler's vectors along the lanes
                    for p in range(GROUP):
                        total[p] += weights[stage] * rates[p]
                rates += self.width * LANES
            for p in range(GROUP):
                out[first + p] = total[p]

    @cython.cfunc
    @cython.nogil
    def _error_of_slopes(self, lane: cython.int) -> cython.double:
        """Of each state's derivative by its own start. At rest, only these show what is fast."""
        worst: cython.double = 0
        for i in range(self.n if self.columns.shape[0] else 0):
            error = fabs(self.errors[2, i, lane])
            worst = max(worst, error / (1 + fabs(self.start[self.columns[i, i], lane])))
        return min(worst / sqrt(self.tolerance), 1e300)

    @cython.cfunc
    @cython.nogil
    def _watch(self, lane: cython.int, source: cython.int, first: cython.bint) -> cython.void:
        for j in range(self.calm.shape[0]):
            value = self.field.result(self.width + j)[source]
            self.watched[2, j, lane] = value
            self.watched[0, j, lane] = value if first else min(value, self.watched[0, j, lane])
            self.watched[1, j, lane] = value if first else max(value, self.watched[1, j, lane])

    @cython.cfunc
    @cython.nogil
    def _measure(self, lane: cython.int) -> cython.void:
        """Each state's size: its movement, with a floor for what may be only rounding.

        The floor is a share of the largest state's size. A state far below that may just have
        other units, so its floor comes from the terms of its own rate, unless they are all zero.
        """
        point = self.point[lane]
        struggling: cython.bint = self.tries[lane] > _STRUGGLING
        largest: cython.double = 0
        smallest: cython.double = INFINITY
        for i in range(self.n):
            now, origin = self.values[point, i], self.points[point, i]
            reach = max(self.moved[lane, i], fabs(now + self.step[i] - origin))
            self.size[i] = self.counted[lane] * reach + 1e-6 * fabs(now)
            largest = max(largest, self.size[i])
            smallest = min(smallest, self.size[i]) if reach else smallest
        shared = 1e-6 * largest
        by_terms: cython.bint = not self.patience and (struggling or smallest < shared)
        if by_terms:
            for i in range(self.n + self.m):
                self.terms.slots[i * LANES] = self.points[point, i]
            self.terms.slots[(self.n + self.m) * LANES] = self.times[point]
            self.terms.run(1)
        for i in range(self.n):
            own: cython.double = _NOISE * self.dt * self.terms.result(i)[0] if by_terms else 0
            if not 0 < own < INFINITY:
                own = shared
            self.size[i] += (max(own, shared) if struggling else min(own, shared)) + 1e-300

    @cython.cfunc
    @cython.nogil
    def _relative(
        self, lane: cython.int, error: cython.p_double, each: cython.int
    ) -> cython.double:
        """The largest of `each` errors a state, as a share of what is allowed; infinite for NaN."""
        worst = 0.0
        for i in range(self.n):
            for j in range(each):
                share = fabs(error[i * each + j]) / self.size[i]
                if not isfinite(share + self.size[i]):
                    return INFINITY
                worst = max(worst, share)
        return worst / (self.tolerance * max(self.stride[lane], 0.01))

    @cython.cfunc
    @cython.nogil
    def _conclude(self, lane: cython.int, error: cython.double) -> cython.void:
        """Take or refuse the attempt that `step` and `inner` describe, and choose the next size."""
        point, stride = self.point[lane], self.stride[lane]
        self.tries[lane] += 1
        self.operations += _STAGES * (self.field.length + 4 * self.width) + 200
        fine: cython.bint = self.width == self.n and self.tries[lane] < _FINE_ATTEMPTS
        finest = _FINEST_WATCH if fine else _COARSE_WATCH
        for j in range(self.calm.shape[0]):
            low, high = self.watched[0, j, lane], self.watched[1, j, lane]
            if self.calm[j] < 0:
                error = INFINITY if self.watched[2, j, lane] < 0 else error
            elif stride > finest and high - low > max(self.calm[j], low, -high):
                error = max(error, 20.0)
        if not isfinite(error):  # a forced step would blow up too, though it may stay finite
            self.forced[lane] = 0
        shortest = max(self.forced[lane], _SHORTEST)
        if error <= 1 or (stride <= shortest and isfinite(error)):
            self._record(lane)
            for i in range(self.width):
                self.values[point, i] += self.step[i]
            if stride >= 1 - self.elapsed[lane]:
                self.elapsed[lane] = 1
                return
            for i in range(self.n):
                away = fabs(self.values[point, i] - self.points[point, i])
                self.moved[lane, i] = max(self.moved[lane, i], away)
            self.elapsed[lane] += stride
        if self.tries[lane] >= self.most or (stride <= _SHORTEST and not isfinite(error)):
            for i in range(self.width):
                self.values[point, i] = NAN
            self.elapsed[lane] = 1
            return
        wanted = stride * min(max(0.85 * pow(error, -0.2), 0.1), 5.0)
        self.stride[lane] = min(max(wanted, min(stride, shortest)), 1 - self.elapsed[lane])

    @cython.cfunc
    @cython.nogil
    def _record(self, lane: cython.int) -> cython.void:
        piece, point = self.pieces, self.point[lane]
        self.pieces += 1
        if piece >= self.spans.shape[0]:
            return
        self.spans[piece, 0] = point
        self.spans[piece, 1], self.spans[piece, 2] = self.elapsed[lane], self.stride[lane]
        for i in range(self.n):
            now = self.values[point, i]
            self.controls[piece, 0, i], self.controls[piece, 4, i] = now, now + self.step[i]
            for j in range(3):
                self.controls[piece, 1 + j, i] = now + self.inner[j, i]

    @cython.cfunc
    @cython.nogil
    def _at_nodes(
        self, machine: Machine, width: cython.int, lane: cython.int, increments: cython.p_double
    ) -> cython.void:
        """Run `machine` with Radau's nodes in its first four lanes, and the start in the fifth."""
        point = self.point[lane]
        for p in range(_NODES + 1):
            for i in range(width):
                machine.slots[i * LANES + p] = self.values[point, i]
            for i in range(self.n if p < _NODES else 0):
                machine.slots[i * LANES + p] += increments[i * _NODES + p]
            for i in range(self.m):
                machine.slots[(width + i) * LANES + p] = self.points[point, self.n + i]
            node = _RADAU[8, p] if p < _NODES else 0.0
            machine.slots[(width + self.m) * LANES + p] = self._time(lane, node)
        machine.run(_NODES + 1)

    @cython.cfunc
    @cython.nogil
    def _is_stiff(self, lane: cython.int) -> cython.bint:
        """By the power method, whose mean growth does not depend on the states' units for long."""
        vector, image = cython.address(self.stages[0, 0]), cython.address(self.stages[1, 0])
        for i in range(_NODES * self.n):
            vector[i] = 0
        self._at_nodes(self.slopes, self.n, lane, vector)
        for i in range(self.n):
            vector[i] = 1 + 0.618 * (i % 3)
        growth = 1.0
        for turn in range(12):
            for i in range(self.n):
                image[i] = 0
            for e in range(self.entries.shape[0]):
                slope = self.slopes.result(self.n + e)[_NODES]
                image[self.entries[e, 0]] += slope * vector[self.entries[e, 1]]
            largest = 0.0
            for i in range(self.n):
                largest = max(largest, fabs(image[i]))
            if not 0 < largest < INFINITY:
                return False
            for i in range(self.n):
                vector[i] = image[i] / largest
            if turn >= 4:
                growth *= largest * self.stride[lane] * self.dt / _STIFF
        return growth > 1

    @cython.cfunc
    @cython.nogil
    def _implicit(self, lane: cython.int) -> cython.void:
        """One attempt by collocation. Unknowns are increments, state by state and node by node."""
        n, size, h = self.n, _NODES * self.n, self.stride[lane] * self.dt
        matrix, pivots = cython.address(self.matrix[0]), cython.address(self.pivots[0])
        z, change = cython.address(self.stages[0, 0]), cython.address(self.stages[1, 0])
        for i in range(size):
            z[i] = 0
        before: cython.double = INFINITY
        slow: cython.bint = True
        for turn in range(12):
            self._at_nodes(self.slopes, n, lane, z)
            self.operations += 8 * self.slopes.length + size * size * (2 + slow * n)
            if slow:
                self._newton_matrix(h)
            for i in range(n):
                self._integrate(h, self.slopes.result(i), change + i * _NODES)
            for i in range(size):
                change[i] -= z[i]
            _solve(matrix, pivots, size, change)
            for i in range(size):
                z[i] += change[i]
            for i in range(n):
                self.step[i] = z[i * _NODES + _NODES - 1]
            self._measure(lane)
            left = self._relative(lane, change, _NODES)
            # A first change can be small only because the slope at the start is huge, as a root's.
            if turn and left < 0.05 and (left <= before or left < 1e-4):
                break
            if not isfinite(left) or turn == 11:
                self._conclude(lane, INFINITY)
                return
            before, slow = left, left > 0.02 * before

        self._at_nodes(self.slopes, n, lane, z)
        self._at_nodes(self.field, self.width, lane, z)
        for p in range(_NODES + 1):
            self._watch(lane, (p + _NODES) % (_NODES + 1), p == 0)
        if self.columns.shape[0]:
            self._newton_matrix(h)
        for c in range(self.columns.shape[0]):  # linear, so one solution is exact
            for i in range(size):
                change[i] = 0
            for i in range(n):
                if self.columns[c, i] >= 0:
                    self._integrate(h, self.field.result(self.columns[c, i]), change + i * _NODES)
            _solve(matrix, pivots, size, change)
            for i in range(n):
                if self.columns[c, i] >= 0:
                    self.step[self.columns[c, i]] = change[i * _NODES + _NODES - 1]

        # The error shows in how far the quartic's first slope is from the equation's.
        for i in range(n):
            for j in range(3):
                self.inner[j, i] = 0
                for p in range(_NODES):
                    self.inner[j, i] += _RADAU[4 + j, p] * z[i * _NODES + p]
            self.error[i] = _FILTER * (h * self.slopes.result(i)[_NODES] - 4 * self.inner[0, i])
        for i in range(n * n):
            matrix[i] = i % (n + 1) == 0
        for e in range(self.entries.shape[0]):
            slope = self.slopes.result(n + e)[_NODES - 1]
            matrix[self.entries[e, 0] * n + self.entries[e, 1]] -= _FILTER * h * slope
        _factorise(matrix, pivots, n)
        _solve(matrix, pivots, n, cython.address(self.error[0]))
        self._conclude(lane, self._relative(lane, cython.address(self.error[0]), 1))

    @cython.cfunc
    @cython.nogil
    def _integrate(
        self, h: cython.double, rates: cython.p_double, out: cython.p_double
    ) -> cython.void:
        for p in range(_NODES):
            out[p] = 0
            for q in range(_NODES):
                out[p] += h * _RADAU[p, q] * rates[q]

    @cython.cfunc
    @cython.nogil
    def _newton_matrix(self, h: cython.double) -> cython.void:
        size, matrix = _NODES * self.n, cython.address(self.matrix[0])
        for i in range(size * size):
            matrix[i] = 0
        for i in range(size):
            matrix[i * size + i] = 1
        for e in range(self.entries.shape[0]):
            slopes = self.slopes.result(self.n + e)
            block = matrix + _NODES * (self.entries[e, 0] * size + self.entries[e, 1])
            for p in range(_NODES):
                for q in range(_NODES):
                    block[p * size + q] -= h * _RADAU[p, q] * slopes[q]
        _factorise(matrix, cython.address(self.pivots[0]), size)
