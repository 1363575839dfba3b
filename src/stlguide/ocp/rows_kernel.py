"""Functions of one stage's variables, with their derivatives, at the stages where they apply."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs
from cython.cimports.stlguide.expr.kernel import LANES, Machine
from cython.cimports.stlguide.ocp.riccati_kernel import Riccati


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


@cython.final
@cython.cclass
class Curvature:
    """Passes second derivatives on to `system`.

    While `measuring`, it sums what the diagonal is `lacking` to dominate them (Gershgorin), in the
    variables' typical `size`. Adding that makes them convex.
    """

    def __init__(self, system: Riccati, size: np.ndarray):
        self.system, self.size = system, np.tile(size, 2)
        self.lacking = np.empty(system.stages * system.width)

    @cython.cfunc
    @cython.nogil
    def add(
        self, stage: cython.int, one: cython.int, other: cython.int, value: cython.double
    ) -> cython.void:
        self.system.add(stage, one, other, value)
        if self.measuring:
            lacking = cython.address(self.lacking[stage * self.system.width])
            if one == other:
                lacking[one] -= value
            else:
                lacking[other] += fabs(value) * self.size[one] / self.size[other]
                lacking[one] += fabs(value) * self.size[other] / self.size[one]


@cython.final
@cython.cclass
class Block:
    """A family's rows in one trajectory: `places` (count, 2) has each one's member and stage.

    They are the rows from `first` on in every array of rows that a method takes.
    """

    def __init__(self, family: Family, places: np.ndarray, first: int, width: int):
        self.family, self.places, self.first, self.width = family, places, first, width
        self.count, self.slopes, self.bends = len(places), len(family.read), family.pairs.shape[1]
        self.derivatives = np.empty((self.count, self.slopes + self.bends))

    @cython.cfunc
    @cython.nogil
    def evaluate(
        self,
        points: cython.p_double,
        rounding: cython.double,
        size: cython.p_double,
        out: cython.p_double,
    ) -> cython.void:
        """Norms are rounded off within the share `rounding` of a row's `size`."""
        slots: cython.p_double = self.family.machine.slots
        v: cython.int = self.family.variables.shape[1]
        given: cython.int = self.family.parameters.shape[2]
        timed: cython.int = self.family.parameters.shape[1] > 1
        r: cython.int = 0
        while r < self.count:
            lanes: cython.int = min(LANES, self.count - r)
            for p in range(lanes):
                member, stage = self.places[r + p, 0], self.places[r + p, 1]
                here, own = (
                    points + stage * self.width,
                    cython.address(self.family.variables[member, 0]),
                )
                parameters = cython.address(self.family.parameters[member, stage * timed, 0])
                for i in range(v):
                    slots[i * LANES + p] = here[own[i]]
                for i in range(given):
                    slots[(v + i) * LANES + p] = parameters[i]
                slots[(v + given) * LANES + p] = rounding * size[self.first + r + p]
            self.family.machine.run(lanes)
            result = self.family.machine.result(0)
            for p in range(lanes):
                out[self.first + r + p] = result[p]
            for i in range(self.slopes + self.bends):
                result = self.family.machine.result(1 + i)
                for p in range(lanes):
                    self.derivatives[r + p, i] = result[p]
            r += lanes

    @cython.cfunc
    @cython.nogil
    def along(self, step: cython.p_double, out: cython.p_double) -> cython.void:
        """By how much `step` changes each row, to first order."""
        for r in range(self.count):
            own = cython.address(self.family.variables[self.places[r, 0], 0])
            here = step + self.places[r, 1] * self.width
            total: cython.double = 0
            for i in range(self.slopes):
                total += self.derivatives[r, i] * here[own[self.family.read[i]]]
            out[self.first + r] = total

    @cython.cfunc
    @cython.nogil
    def add_slopes(self, weights: cython.p_double, total: cython.p_double) -> cython.void:
        for r in range(self.count):
            own = cython.address(self.family.variables[self.places[r, 0], 0])
            here, weight = total + self.places[r, 1] * self.width, weights[self.first + r]
            for i in range(self.slopes):
                here[own[self.family.read[i]]] += weight * self.derivatives[r, i]

    @cython.cfunc
    @cython.nogil
    def add_squares(self, weights: cython.p_double, system: Riccati) -> cython.void:
        """The outer product of each row's slopes."""
        for r in range(self.count):
            own = cython.address(self.family.variables[self.places[r, 0], 0])
            slopes, stage = cython.address(self.derivatives[r, 0]), self.places[r, 1]
            for i in range(self.slopes):
                weighted, one = weights[self.first + r] * slopes[i], own[self.family.read[i]]
                for j in range(i + 1):
                    system.add(stage, one, own[self.family.read[j]], weighted * slopes[j])

    @cython.cfunc
    @cython.nogil
    def add_bends(
        self, weights: cython.p_double, sign: cython.double, total: Curvature
    ) -> cython.void:
        for r in range(self.count if self.bends else 0):
            own = cython.address(self.family.variables[self.places[r, 0], 0])
            for i in range(self.bends):
                bend = sign * weights[self.first + r] * self.derivatives[r, self.slopes + i]
                one, other = own[self.family.pairs[0, i]], own[self.family.pairs[1, i]]
                total.add(self.places[r, 1], one, other, bend)
