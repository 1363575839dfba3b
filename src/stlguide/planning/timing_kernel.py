"""When the events of a plan should come: a forecast of the cost, and a test of the task's windows.

Either costs far less than a polish, so many shifts are tried between two polishes.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, lrint, pow
from cython.cimports.stlguide.planning.levels_kernel import Leveller
from cython.cimports.stlguide.stl.kernel import Reader

_MOST_TESTS = cython.declare(cython.int, 1500)
_FINEST = cython.declare(cython.int, 400)  # on longer grids, more steps move in fewer tests
_MOST_PASSES = cython.declare(cython.int, 6)


@cython.final
@cython.cclass
class Timing:
    """The task's `conditions` are nodes of the `leveller`'s, and the predicates of `skeleton`.

    The `events` are the `binding` samples, and those at which a condition begins or ceases to be
    due. The stretches between them, and from the start and to the end, each keep their own pace.
    """

    skeleton: Reader
    truth: cython.double[:, ::1]  # (conditions, stages): 1 where each holds, else 0
    warped: cython.double[:, ::1]
    knots: cython.Py_ssize_t[::1]  # the start, the events and the end
    moved: cython.Py_ssize_t[::1]
    rates: cython.double[::1]  # what one more step in each stretch would cost
    count: cython.int  # of the stretches
    power: cython.double
    lot: cython.int  # of steps that move at once

    def __init__(
        self,
        leveller: Leveller,
        skeleton: Reader,
        conditions: list,
        trajectory: cython.const[cython.double][:, ::1],
        hamiltonian: cython.const[cython.double][:],
        binding: cython.const[cython.Py_ssize_t][:],
    ):
        stages: cython.int = leveller.stages
        leveller.measure(cython.address(trajectory[0, 0]))
        leveller.schedule(False)
        self.skeleton, self.lot = skeleton, max(stages // _FINEST, 1)
        self.truth, self.warped = np.empty((2, len(conditions), stages))
        self.knots, self.moved = np.zeros((2, stages + 1), np.intp)
        is_event = self.moved
        for i in range(binding.shape[0]):
            is_event[binding[i]] = 1
        for c in range(len(conditions)):
            value = leveller.task.reader.value(conditions[c])
            due = leveller.task.reader.due(conditions[c])
            for s in range(stages):
                self.truth[c, s] = value[s] >= leveller.margin or (due != cython.NULL and due[s])
            for s in range(1, stages if due else 0):
                is_event[s] |= due[s] and not (due[s - 1] and (s + 1 == stages or due[s + 1]))
        self.count = 1
        for s in range(1, stages):
            if is_event[s]:
                self.knots[self.count], self.count = s, self.count + 1
        self.knots[self.count], self.rates = stages - 1, np.zeros(self.count)
        _mean_rates(hamiltonian, self.knots, self.rates)

    @property
    def events(self) -> np.ndarray:
        return np.asarray(self.knots)[1 : self.count]

    def shifted(
        self, some: cython.const[cython.Py_ssize_t][:], to: cython.const[cython.double][:]
    ) -> np.ndarray | None:
        """The stages of all events, if `some` come at the stages `to`; None if the task forbids."""
        steps, next_ = self.knots[self.count], 0
        then: cython.double = 0
        there: cython.double = 0
        for i in range(self.count + 1):
            while next_ < some.shape[0] and some[next_] <= self.knots[i]:
                then, there, next_ = to[next_], some[next_], next_ + 1
            soon: cython.double = to[next_] if next_ < some.shape[0] else steps
            ahead: cython.double = some[next_] if next_ < some.shape[0] else steps + 1e-9
            self.moved[i] = lrint(then + (soon - then) * (self.knots[i] - there) / (ahead - there))
        self.moved[self.count] = steps
        return self._stages() if self._allowed() else None

    def balanced(self, powers: tuple) -> list:
        """For each power, the stages of the events that are forecast to cost least, and the gain.

        Steps go from the stretches that value them least to those that value them most.
        """
        for i in range(self.count + 1):
            self.moved[i] = self.knots[i]
        gain: cython.double
        loss: cython.double
        found = []
        for self.power in powers:
            tests: cython.int = 0
            changed: cython.bint = False
            for _ in range(_MOST_PASSES):
                before = self._forecast()
                takers = sorted([(self._change(i, self.lot), i) for i in range(self.count)])
                givers = sorted([(self._change(i, -self.lot), i) for i in range(self.count)])
                for gain, taker in takers:
                    for loss, giver in givers:
                        if gain + loss >= 0 or tests * self.lot >= _MOST_TESTS:
                            break
                        tests += self._transfer(giver, taker)
                if not self._forecast() < before:
                    break
                changed = True
            if changed:
                found.append((self._stages(), -self._forecast()))
        return found

    @cython.cfunc
    def _transfer(self, giver: cython.int, taker: cython.int) -> cython.int:
        """As long as that pays and is allowed. Returns the number of tests."""
        tests: cython.int = 0
        first, last = min(giver, taker) + 1, max(giver, taker) + 1
        later: cython.int = self.lot if taker < giver else -self.lot
        least: cython.int = self.lot + (giver + 1 < self.count)  # two events stay apart
        while giver != taker and self.moved[giver + 1] - self.moved[giver] >= least:
            if not self._change(giver, -self.lot) + self._change(taker, self.lot) < 0:
                break
            tests += 1
            for i in range(first, last):
                self.moved[i] += later
            if not self._allowed():
                for i in range(first, last):
                    self.moved[i] -= later
                break
        return tests

    @cython.cfunc
    def _cost(self, stretch: cython.int, more: cython.int) -> cython.double:
        old = self.knots[stretch + 1] - self.knots[stretch]
        new = self.moved[stretch + 1] - self.moved[stretch] + more
        return _stretched(self.rates[stretch], old, new, self.power)

    @cython.cfunc
    def _change(self, stretch: cython.int, more: cython.int) -> cython.double:
        return self._cost(stretch, more) - self._cost(stretch, 0)

    @cython.cfunc
    def _forecast(self) -> cython.double:
        total: cython.double = 0
        for i in range(self.count):
            total += self._cost(i, 0)
        return total

    @cython.cfunc
    def _stages(self) -> object:
        return np.array(self.moved[1 : self.count], float)

    @cython.cfunc
    def _allowed(self) -> cython.bint:
        """A condition holds between two samples if it holds at both."""
        for i in range(self.count):
            old: cython.Py_ssize_t = self.knots[i + 1] - self.knots[i]
            new: cython.Py_ssize_t = max(self.moved[i + 1] - self.moved[i], 1)
            end: cython.Py_ssize_t = self.moved[i + 1] + (i + 1 == self.count)
            for s in range(self.moved[i], end):
                along: cython.Py_ssize_t = old * (s - self.moved[i])
                low: cython.Py_ssize_t = self.knots[i] + along // new
                high: cython.Py_ssize_t = low + (along % new > 0)
                for c in range(self.truth.shape[0]):
                    self.warped[c, s] = self.truth[c, low] * self.truth[c, high]
        self.skeleton.read(cython.address(self.warped[0, 0]), self.warped.shape[1])
        return self.skeleton.value(self.skeleton.nodes - 1)[0] > 0


def shifts(
    hamiltonian: cython.const[cython.double][:],
    events: cython.const[cython.Py_ssize_t][:],
    longest: int,
    convex: cython.bint,
) -> tuple:
    """Each way to move a run of `events` by a power of two, up to `longest`.

    Returns their new stages (ways, events), the gain that is forecast, and how far they move.
    """
    count, steps = events.shape[0], hamiltonian.shape[0]
    sizes: cython.int = longest.bit_length()
    found = np.empty((sizes * count * (count + 1), count + 2))
    view: cython.double[:, ::1] = found
    knots: cython.Py_ssize_t[::1] = np.concatenate([(0,), events, (steps,)], dtype=np.intp)
    rates: cython.double[::1] = np.zeros(count + 1)
    _mean_rates(hamiltonian, knots, rates)
    ways: cython.Py_ssize_t = 0
    for size in range(2 * sizes):
        by: cython.Py_ssize_t = (1 - 2 * (size % 2)) * (1 << size // 2)
        for first in range(count):
            for last in range(first, count):
                before: cython.Py_ssize_t = 0
                farthest: cython.Py_ssize_t = 0
                gain: cython.double = 0
                for i in range(count + 1):
                    stage = min(max(knots[i + 1] + by * (first <= i <= last), before, 1), steps)
                    old, new = knots[i + 1] - knots[i], stage - before
                    if new != old:
                        gain -= (
                            _stretched(rates[i], old, new, 2) if convex else rates[i] * (new - old)
                        )
                    view[ways, i], before = stage, stage
                    farthest = max(farthest, abs(stage - knots[i + 1]))
                view[ways, count], view[ways, count + 1] = gain, farthest
                ways += farthest > 0
    return found[:ways, :count], found[:ways, count], found[:ways, count + 1]


@cython.cfunc
def _mean_rates(
    hamiltonian: cython.const[cython.double][:],
    knots: cython.Py_ssize_t[::1],
    rates: cython.double[::1],
) -> cython.void:
    for i in range(rates.shape[0]):
        for s in range(knots[i], knots[i + 1]):
            rates[i] += hamiltonian[s] / (knots[i + 1] - knots[i])


@cython.cfunc
@cython.inline
def _stretched(
    rate: cython.double, old: cython.double, new: cython.double, power: cython.double
) -> cython.double:
    """A stretch's cost goes with a power of its length: a squeeze loses more than its slope."""
    ratio: cython.double = (new + 0.5) / (old + 0.5)
    ratio = max(ratio, 1e-3)
    bend = ((1 / ratio**2 if power == 2 else pow(ratio, -power)) - 1) / power + ratio - 1
    return (old + 0.5) * (rate * (ratio - 1) + fabs(rate) * bend)
