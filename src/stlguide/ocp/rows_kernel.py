"""Functions of one stage's variables, with their derivatives, at the stages where they apply."""

import cython
import numpy as np
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Malloc
from cython.cimports.libc.math import fabs
from cython.cimports.libc.string import memcpy
from cython.cimports.stlguide.expr.kernel import LANES, Machine


@cython.final
@cython.cclass
class Family:
    """Functions of one shape: `machine` is a `Smooth` tape, with slopes `read` and bends `pairs`.

    Each of `members` has its own `variables` (M, v) and `parameters` (M, stages or 1, p).
    """

    def __init__(
        self,
        machine: Machine,
        read: np.ndarray,
        pairs: np.ndarray,
        members: np.ndarray,
        variables: np.ndarray,
        parameters: np.ndarray,
    ):
        self.machine, self.parameters = machine, np.array(parameters, order="C")
        self.read, self.pairs, self.members, self.variables = [
            np.array(each, np.intc, order="C") for each in (read, pairs, members, variables)
        ]


def allocated(size):
    """Memory to be freed by its owner. An array of NumPy's costs more than a small iteration."""
    memory = PyMem_Malloc(size + 1)
    if not memory:
        raise MemoryError
    return memory


def block_of(family, members, stages, first, count, system, squared):
    """The rows from `first` on, each one of the family's `members` at one of the `stages`.

    Every address is worked out here, so that an iteration is flat loops over the rows.
    """
    block: Block = Block.__new__(Block)
    block.family, block.first, block.count = family, first, count
    block.slopes, block.bends = family.read.shape[0], family.pairs.shape[1]
    v: cython.Py_ssize_t = family.variables.shape[1]
    given: cython.Py_ssize_t = family.parameters.shape[2]
    timed: cython.int = family.parameters.shape[1] > 1
    numbers = (given + block.slopes + block.bends) * count
    addresses = (v + block.bends + squared * block.slopes * (block.slopes + 1) // 2) * count
    block.parameters = cython.cast(cython.p_double, allocated(8 * numbers + 4 * addresses))
    block.derivatives = block.parameters + given * count
    block.reads = cython.cast(cython.p_int, block.parameters + numbers)
    block.entries = block.reads + v * count
    width, stride = system.width, system.stride
    begin: cython.Py_ssize_t = 0
    while begin < count:
        member, end = members[begin], begin + 1
        while end < count and members[end] == member:
            end += 1
        own, out = cython.address(family.variables[member, 0]), block.entries
        for i in range(given):
            for r in range(begin, end):
                block.parameters[i * count + r] = family.parameters[member, stages[r] * timed, i]
        for i in range(v):
            _stagewise(block.reads + i * count, stages, begin, end, width, own[i])
        for i in range(block.bends):
            place = system.place(own[family.pairs[0, i]], own[family.pairs[1, i]])
            out = _stagewise(out, stages, begin, end, stride, place) + count
        for i in range(block.slopes * squared):
            for j in range(i + 1):
                place = system.place(own[family.read[i]], own[family.read[j]])
                out = _stagewise(out, stages, begin, end, stride, place) + count
        begin = end
    return block


@cython.cfunc
@cython.inline
def _stagewise(
    out: cython.p_int,
    stages: cython.p_const_int,
    begin: cython.Py_ssize_t,
    end: cython.Py_ssize_t,
    stride: cython.int,
    place: cython.int,
) -> cython.p_int:
    for r in range(begin, end):
        out[r] = stages[r] * stride + place
    return out


def note_bend(lacking, size, one, other, value):
    """Sum what the diagonal lacks to dominate second derivatives (Gershgorin), in the variables'
    typical `size`. Adding that makes them convex."""
    if one == other:
        lacking[one] -= value
    else:
        ratio = size[one] / size[other]
        lacking[other] += fabs(value) * ratio
        lacking[one] += fabs(value) / ratio


@cython.final
@cython.cclass
class Block:
    """A family's rows in one trajectory. Its arrays have those rows on the last axis.

    `reads` are addresses among the points, and `entries` in the Hessian: of bends, then of squares.
    """

    def __dealloc__(self):
        PyMem_Free(self.parameters)

    def evaluate(self, points, rounding, size, out):
        """Norms are rounded off within the share `rounding` of a row's `size`."""
        machine: Machine = self.family.machine
        v: cython.int = self.family.variables.shape[1]
        for lot in range((self.count + LANES - 1) // LANES):
            r: cython.Py_ssize_t = lot * LANES
            lanes: cython.Py_ssize_t = min(LANES, self.count - r)
            slot = machine.slots
            for i in range(v):
                reads = self.reads + i * self.count + r
                for p in range(lanes):
                    slot[p] = points[reads[p]]
                slot += LANES
            for i in range(machine.inputs - v - 1):
                memcpy(slot, self.parameters + i * self.count + r, 8 * lanes)
                slot += LANES
            for p in range(lanes):
                slot[p] = rounding * size[self.first + r + p]
            machine.run(lanes)
            memcpy(out + self.first + r, machine.result(0), 8 * lanes)
            for i in range(self.slopes + self.bends):
                memcpy(self.derivatives + i * self.count + r, machine.result(1 + i), 8 * lanes)

    def add_changes(self, step, out):
        """By how much `step` changes each row, to first order."""
        out += self.first
        for i in range(self.slopes):
            slopes = self.derivatives + i * self.count
            reads = self.reads + self.family.read[i] * self.count
            for r in range(self.count):
                out[r] += slopes[r] * step[reads[r]]

    def add_slopes(self, weights, total):
        weights += self.first
        for i in range(self.slopes):
            slopes = self.derivatives + i * self.count
            reads = self.reads + self.family.read[i] * self.count
            for r in range(self.count):
                total[reads[r]] += weights[r] * slopes[r]

    def add_squares(self, weights, hessian):
        """The outer product of each row's slopes."""
        weights += self.first
        entries = self.entries + self.bends * self.count
        for i in range(self.slopes):
            for j in range(i + 1):
                one, other = self.derivatives + i * self.count, self.derivatives + j * self.count
                for r in range(self.count):
                    hessian[entries[r]] += weights[r] * one[r] * other[r]
                entries += self.count

    def add_bends(self, weights, sign, hessian, lacking, size):
        """They are noted in `lacking` too, unless that is NULL."""
        weights += self.first
        for i in range(self.bends):
            bends = self.derivatives + (self.slopes + i) * self.count
            entries = self.entries + i * self.count
            for r in range(self.count):
                hessian[entries[r]] += sign * weights[r] * bends[r]
            one = self.reads + self.family.pairs[0, i] * self.count
            other = self.reads + self.family.pairs[1, i] * self.count
            for r in range(self.count if lacking else 0):
                note_bend(lacking, size, one[r], other[r], sign * weights[r] * bends[r])
