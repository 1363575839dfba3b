"""The Riccati recursion: a quadratic cost under linear dynamics, in time linear in the horizon.

    minimise  sum(z' H z / 2 + g' z + x_next' C z)  subject to  x_next = A z - defect

A stage's variables z are constants, states, inputs and others, in that order, and x is the first
two kinds. The first states are zero, and the last stage has the inputs of the one before.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt
from cython.cimports.libc.string import memset

# A mode that grows and that no input reaches has a cost-to-go which would overflow.
_LARGEST_VALUE = cython.declare(cython.double, 1e100)


@cython.final
@cython.cclass
class Riccati:
    """`pattern` (carried, width) marks the entries of A; a Jacobian is their values, row by row.

    If `wide`, any stage may have a C, in the rows below its H. Only the lower triangle of H is
    kept, and it is overwritten.
    """

    def __init__(self, pattern: np.ndarray, stages: int, constants: int, signals: int, wide: bool):
        self.stages, self.constants, self.signals, self.wide = stages, constants, signals, wide
        self.carried, self.width = pattern.shape
        self.rows, self.columns = np.ascontiguousarray(np.nonzero(pattern), np.intc)
        self.entries = len(self.rows)
        self.stride = (self.width + wide * self.carried) * self.width
        self.hessian = np.empty((stages, self.stride // self.width, self.width))
        self.gradient = np.empty((stages, self.width))
        self.value = np.empty((self.carried + self.width, self.carried))
        self.product, self.last_cross = np.empty((2, self.carried, self.width))
        self.diagonal, self.slope = np.empty((2, self.width))

    def gains(self, jacobians: cython.double[:, ::1], weights: np.ndarray) -> np.ndarray | None:
        """The LQR gains (steps, m, n) for the H of each stage, `weights`."""
        self.clear()
        np.asarray(self.hessian)[:] = weights
        defects: cython.double[::1] = np.zeros(self.stages * self.carried)
        first = cython.address(jacobians[0, 0])
        if not self.backward(first, self.entries, cython.address(defects[0])):
            return None
        factor = np.asarray(self.hessian)[:-1, self.carried :]
        return np.linalg.solve(np.tril(factor[..., self.carried :]), factor[..., : self.carried])

    @cython.cfunc
    @cython.nogil
    def clear(self) -> cython.void:
        row: cython.size_t = 8 * self.width
        memset(cython.address(self.hessian[0, 0, 0]), 0, row * self.hessian.shape[1] * self.stages)
        memset(cython.address(self.last_cross[0, 0]), 0, row * self.carried)
        memset(cython.address(self.gradient[0, 0]), 0, row * self.stages)

    @cython.cfunc
    @cython.nogil
    def place(self, one: cython.int, other: cython.int) -> cython.int:
        """Of a second derivative, from its stage's H. Variables from `width` on are the next's."""
        if one < other:
            one, other = other, one
        if other < self.width:
            return one * self.width + other
        return self.stride + (one - self.width) * self.width + other - self.width

    @cython.cfunc
    @cython.nogil
    def backward(
        self, jacobians: cython.p_double, stride: cython.int, defects: cython.p_double
    ) -> cython.bint:
        """False unless the cost is convex along the dynamics. `stride` is 0 for one Jacobian."""
        n: cython.int = self.carried
        width: cython.int = self.width
        last: cython.int = self.stages - 1
        value = cython.address(self.value[0, 0])  # P, and below it the transpose of P A
        product, slope = cython.address(self.product[0, 0]), cython.address(self.slope[0])
        if not self.eliminate(last, self.signals, width):
            return False
        for j in range(n, self.signals):
            self.gradient[last - 1, j] += self.gradient[last, j]
            for i in range(n):
                self.coupling(last - 1)[i * width + j] += self.hessian[last, j, i]
            for i in range(n, j + 1):
                self.hessian[last - 1, j, i] += self.hessian[last, j, i]

        for k in range(last - 1, -1, -1):
            a: cython.p_double = jacobians + cython.cast(cython.Py_ssize_t, k) * stride
            defect, c = defects + k * n, self.coupling(k)
            after, h = (
                cython.address(self.hessian[k + 1, 0, 0]),
                cython.address(self.hessian[k, 0, 0]),
            )
            g = cython.address(self.gradient[k, 0])
            for i in range(n):
                slope[i] = 1.0
                if after[i * width + i] > _LARGEST_VALUE:
                    slope[i] = sqrt(_LARGEST_VALUE / after[i * width + i])
                for j in range(i + 1):
                    value[i * n + j] = after[i * width + j] * slope[i] * slope[j]
                    value[j * n + i] = value[i * n + j]
            for i in range(n):
                total: cython.double = self.gradient[k + 1, i]
                for j in range(n):
                    total -= value[i * n + j] * defect[j]
                slope[i] = total

            memset(value + n * n, 0, 8 * n * width)
            for e in range(self.entries):
                source, target = value + self.rows[e] * n, value + (n + self.columns[e]) * n
                entry = a[e]
                for i in range(n):
                    target[i] += entry * source[i]
            for i in range(n):
                for j in range(width):
                    product[i * width + j] = value[(n + j) * n + i]
            if c:
                for i in range(n):
                    for j in range(width):
                        product[i * width + j] += c[i * width + j]
                        g[j] -= c[i * width + j] * defect[i]
                for e in range(self.entries):
                    for j in range(self.columns[e], width):
                        h[j * width + self.columns[e]] += c[self.rows[e] * width + j] * a[e]
            for e in range(self.entries):
                source, target = product + self.rows[e] * width, h + self.columns[e] * width
                entry = a[e]
                for j in range(self.columns[e] + 1):
                    target[j] += entry * source[j]
                g[self.columns[e]] += entry * slope[self.rows[e]]
            if not self.eliminate(k, n, width):
                return False
        return self.eliminate(0, 0, self.constants)

    @cython.cfunc
    @cython.nogil
    def forward(
        self,
        jacobians: cython.p_double,
        stride: cython.int,
        defects: cython.p_double,
        step: cython.p_double,
        costate: cython.p_double,
    ) -> cython.void:
        """The minimiser (stages, width), and the multipliers of the dynamics (steps, carried)."""
        n: cython.int = self.carried
        width: cython.int = self.width
        for i in range(n):
            step[i] = 0
        self.substitute(0, 0, self.constants, step)
        for k in range(self.stages - 1):
            self.substitute(k, n, width, step)
            a: cython.p_double = jacobians + cython.cast(cython.Py_ssize_t, k) * stride
            after, c = step + width, self.coupling(k)
            for i in range(n):
                after[i] = -defects[k * n + i]
            for e in range(self.entries):
                after[self.rows[e]] += a[e] * step[self.columns[e]]
            for i in range(n):
                row = cython.address(self.hessian[k + 1, i, 0])
                total: cython.double = self.gradient[k + 1, i] + row[i] * after[i]
                for j in range(i):
                    total += row[j] * after[j]
                    costate[j] -= row[j] * after[i]
                for j in range(width if c else 0):
                    total += c[i * width + j] * step[j]
                costate[i] = -total
            step, costate = after, costate + n
        for j in range(n, self.signals):
            step[j] = step[j - width]
        self.substitute(self.stages - 1, self.signals, width, step)

    @cython.cfunc
    @cython.nogil
    def eliminate(self, stage: cython.int, first: cython.int, end: cython.int) -> cython.bint:
        """Minimise over these variables, the last first. Their rows keep the feedback law."""
        width: cython.int = self.width
        h, g = cython.address(self.hessian[stage, 0, 0]), cython.address(self.gradient[stage, 0])
        for j in range(first, end):
            self.diagonal[j] = h[j * width + j]
        for j in range(end - 1, first - 1, -1):
            row = h + j * width
            if not 0 <= 1e-15 * self.diagonal[j] < row[j] < INFINITY:
                return False
            inverse = 1 / row[j]
            for i in range(j):
                if row[i] != 0:
                    factor, target = row[i] * inverse, h + i * width
                    for p in range(i + 1):
                        target[p] -= factor * row[p]
                    g[i] -= factor * g[j]
        return True

    @cython.cfunc
    @cython.nogil
    def substitute(
        self, stage: cython.int, first: cython.int, end: cython.int, step: cython.p_double
    ) -> cython.void:
        for j in range(first, end):
            row = cython.address(self.hessian[stage, j, 0])
            total: cython.double = self.gradient[stage, j]
            for i in range(j):
                total += row[i] * step[i]
            step[j] = -total / row[j]

    @cython.cfunc
    @cython.nogil
    def coupling(self, stage: cython.int) -> cython.p_double:
        """A stage's C, or NULL."""
        if self.wide:
            return cython.address(self.hessian[stage, self.width, 0])
        return cython.address(self.last_cross[0, 0]) if stage == self.stages - 2 else cython.NULL
