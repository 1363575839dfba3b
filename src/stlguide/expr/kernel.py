"""The tape, interpreted by compiled code. Nothing is compiled for a particular problem.

Each slot holds `LANES` points side by side, so one dispatch serves a run of vector instructions.
"""

import cython
import numpy as np
from cython.cimports.cpython.buffer import PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.libc import math
from cython.cimports.libc.float import DBL_EPSILON
from cython.cimports.stlguide.expr.walls_kernel import Walls


@cython.cfunc
@cython.inline
@cython.nogil
def _row(column: cython.p_double, at: cython.double) -> cython.Py_ssize_t:
    """The last row at or before `at`, or else the first. Evenly spaced knots need no bisection."""
    knots = column + 2
    low: cython.Py_ssize_t = 0
    high: cython.Py_ssize_t = cython.cast(cython.Py_ssize_t, column[0]) - 1
    if at >= knots[high]:
        return high
    if not at >= knots[0]:
        return 0
    middle = cython.cast(cython.Py_ssize_t, high * ((at - knots[0]) / (knots[high] - knots[0])))
    if middle < high and knots[middle] <= at < knots[middle + 1]:
        return middle
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if knots[middle] <= at else (low, middle)
    return low


@cython.cfunc
@cython.inline
@cython.nogil
def _interpolate(at: cython.double, xs: cython.p_double, ys: cython.p_double) -> cython.double:
    i: cython.Py_ssize_t = 2 + _row(xs, at)
    if at <= xs[i] or at >= xs[1 + cython.cast(cython.Py_ssize_t, xs[0])]:
        return ys[i]
    return (ys[i + 1] - ys[i]) / (xs[i + 1] - xs[i]) * (at - xs[i]) + ys[i] if at == at else at


@cython.cfunc
@cython.inline
@cython.nogil
def _look_up(at: cython.double, xs: cython.p_double, ys: cython.p_double) -> cython.double:
    slack = min(8 * DBL_EPSILON * (math.fabs(at) + xs[1]), xs[1] / 4)  # as in `tables.py`
    return ys[2 + _row(xs, at + slack)] if at == at else at


@cython.cfunc
@cython.inline
@cython.nogil
def _in_groups(
    op: cython.int,
    a: cython.p_double,
    b: cython.p_double,
    c: cython.p_double,
    out: cython.p_double,
    lanes: cython.int,
) -> cython.void:
    """The cheapest operators. Whole groups need no loop for the rest, nor a test for overlap."""
    group = cython.declare(cython.double[GROUP])
    for lot in range((lanes + GROUP - 1) // GROUP):
        first: cython.Py_ssize_t = lot * GROUP
        for p in range(GROUP):
            x, y, z = a[first + p], b[first + p], c[first + p]
            if op <= 2:
                group[p] = x + y if op == 0 else x - y if op == 1 else x * y
            elif op == 5:
                group[p] = -x
            elif op == 18:
                group[p] = y if x >= 0 else z
            else:
                z = (x if x < y else y) if op == 16 else (x if x > y else y)
                group[p] = z if x == x else x
        for p in range(GROUP):
            out[first + p] = group[p]


@cython.final
@cython.cclass
class Machine:
    """A tape with slots of its own, so one thread at a time may use it. See `Tape.machine`."""

    def __init__(
        self,
        inputs: int,
        code: np.ndarray,
        slots: np.ndarray,
        results: np.ndarray,
        tables: list,
    ):
        self.inputs, self.outputs, self.length = inputs, len(results), len(code)
        self.code, self.results, self.tables = code, results, tables
        self.addresses = np.array([table.address for table in tables], np.intp)
        self.memory = np.repeat(slots, LANES)
        self.slots = cython.address(self.memory[0])

    def __call__(self, points: cython.const[cython.double][:, :]) -> np.ndarray:
        """The outputs (P, outputs) at `points` (P, inputs)."""
        count: cython.Py_ssize_t = points.shape[0]
        values = np.empty((count, self.outputs))
        view: cython.double[:, ::1] = values
        for lot in range((count + LANES - 1) // LANES):
            first: cython.Py_ssize_t = lot * LANES
            lanes: cython.int = min(LANES, count - first)
            for i in range(self.inputs):
                for p in range(lanes):
                    self.slots[i * LANES + p] = points[first + p, i]
            self.run(lanes)
            for i in range(self.outputs):
                result = self.result(i)
                for p in range(lanes):
                    view[first + p, i] = result[p]
        return values

    def stacked(self, arguments: tuple, shape: tuple) -> np.ndarray:
        """The outputs (outputs, *shape) for float64 arrays and floats that broadcast to `shape`."""
        assert len(arguments) == self.inputs
        values = np.empty((self.outputs, *shape))
        flat: cython.double[::1] = values.reshape(-1)
        if not flat.shape[0]:
            return values
        axes: cython.int = max(len(shape), 1)
        count: cython.Py_ssize_t = flat.shape[0] // self.outputs
        # A row for each input: its strides, then its address. Then the sizes, and the index.
        table: cython.Py_ssize_t[:, ::1] = np.zeros((self.inputs + 2, axes + 1), np.intp)
        sizes, index = (
            cython.address(table[self.inputs, 0]),
            cython.address(table[self.inputs + 1, 0]),
        )
        for axis in range(axes):
            sizes[axis] = shape[axis] if shape else 1
        view = cython.declare(Py_buffer)
        for i in range(self.inputs):
            if isinstance(arguments[i], float):
                for p in range(LANES):
                    self.slots[i * LANES + p] = arguments[i]
                continue
            PyObject_GetBuffer(arguments[i], cython.address(view), PyBUF_STRIDES)
            table[i, axes] = cython.cast(cython.Py_ssize_t, view.buf)
            for axis in range(view.ndim):
                if view.shape[axis] > 1:
                    table[i, axes - view.ndim + axis] = view.strides[axis]
            PyBuffer_Release(cython.address(view))

        for lot in range((count + LANES - 1) // LANES):
            first: cython.Py_ssize_t = lot * LANES
            lanes: cython.int = min(LANES, count - first)
            filled: cython.int = 0
            while filled < lanes:  # a run along the last axis at a time
                length: cython.int = min(lanes - filled, sizes[axes - 1] - index[axes - 1])
                for i in range(self.inputs):
                    address: cython.Py_ssize_t = table[i, axes]
                    if address:
                        for axis in range(axes):
                            address += index[axis] * table[i, axis]
                        slot, stride = self.slots + i * LANES + filled, table[i, axes - 1]
                        for p in range(length):
                            slot[p] = cython.cast(cython.p_double, address + p * stride)[0]
                filled += length
                index[axes - 1] += length
                for axis in range(axes - 1, 0, -1):
                    if index[axis] == sizes[axis]:
                        index[axis], index[axis - 1] = 0, index[axis - 1] + 1
            self.run(lanes)
            for i in range(self.outputs):
                result, out = self.result(i), cython.address(flat[i * count + first])
                for p in range(lanes):
                    out[p] = result[p]
        return values

    @cython.cfunc
    @cython.nogil
    def result(self, output: cython.int) -> cython.p_double:
        return self.slots + self.results[output] * LANES

    @cython.cfunc
    @cython.nogil
    def table(self, slot: cython.p_double) -> cython.p_void:
        return cython.cast(cython.p_void, self.addresses[cython.cast(cython.Py_ssize_t, slot[0])])

    @cython.cfunc
    @cython.nogil
    def run(self, lanes: cython.int) -> cython.void:
        """Operators are numbered as in `operators.OPERATORS`."""
        # A distance on a map and its derivatives share one search. Each lane keeps its last one.
        surveys = cython.declare(cython.double[192])  # `LANES` times four parts, x and y
        surveyed: cython.double = -1  # which map, and whether for the opposite wall
        for k in range(self.length):
            op = self.code[k, 0]
            out = self.slots + self.code[k, 1] * LANES
            a = self.slots + self.code[k, 2] * LANES
            b = self.slots + self.code[k, 3] * LANES
            c = self.slots + self.code[k, 4] * LANES
            if op == 0:
                _in_groups(0, a, b, c, out, lanes)
            elif op == 1:
                _in_groups(1, a, b, c, out, lanes)
            elif op == 2:
                _in_groups(2, a, b, c, out, lanes)
            elif op == 3:
                for p in range(lanes):
                    out[p] = a[p] / b[p]
            elif op == 4:
                for p in range(lanes):
                    out[p] = math.pow(a[p], b[p])
            elif op == 5:
                _in_groups(5, a, b, c, out, lanes)
            elif op == 6:
                for p in range(lanes):
                    out[p] = math.fabs(a[p])
            elif op == 7:
                for p in range(lanes):
                    out[p] = math.sqrt(a[p])
            elif op == 8:
                for p in range(lanes):
                    out[p] = math.exp(a[p])
            elif op == 9:
                for p in range(lanes):
                    out[p] = math.log(a[p])
            elif op == 10:
                for p in range(lanes):
                    out[p] = math.sin(a[p])
            elif op == 11:
                for p in range(lanes):
                    out[p] = math.cos(a[p])
            elif op == 12:
                for p in range(lanes):
                    out[p] = math.tan(a[p])
            elif op == 13:
                for p in range(lanes):
                    out[p] = math.tanh(a[p])
            elif op == 14:
                for p in range(lanes):
                    out[p] = math.floor(a[p])
            elif op == 15:
                for p in range(lanes):
                    out[p] = math.atan2(a[p], b[p])
            elif op == 16:
                _in_groups(16, a, b, c, out, lanes)
            elif op == 17:
                _in_groups(17, a, b, c, out, lanes)
            elif op == 18:
                _in_groups(18, a, b, c, out, lanes)
            elif op <= 20:
                xs = cython.cast(cython.p_double, self.table(b))
                ys = cython.cast(cython.p_double, self.table(c))
                for p in range(lanes):
                    out[p] = _interpolate(a[p], xs, ys) if op == 19 else _look_up(a[p], xs, ys)
            else:
                walls = self.table(a)
                opposite: cython.int = op >= 25
                other: cython.bint = surveyed != 2 * a[0] + opposite
                surveyed = 2 * a[0] + opposite
                for p in range(lanes):
                    last: cython.p_double = cython.address(surveys[6 * p])
                    if other or last[4] != b[p] or last[5] != c[p]:
                        cython.cast(Walls, walls).survey(opposite, b[p], c[p], last)
                        last[4], last[5] = b[p], c[p]
                    out[p] = last[(op - 21) % 4]
