"""Simulated annealing of a tour of legs, under a task's windows.

The price of lateness rises while the tour is late and falls while it is not. That keeps the search
at the edge of the deadlines, where the best tours are.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, log, lrint, sqrt
from cython.cimports.libc.string import memcpy, memmove
from cython.cimports.stlguide.planning.tours_kernel import Editor
from cython.cimports.stlguide.stl.kernel import ALWAYS, BEGIN, KIND, WHICH, Reader

# In typical legs: the temperatures, and the prices of a call and of a part of the task that fails.
_HOT = cython.declare(cython.double, 0.06)
_COLD = cython.declare(cython.double, 0.025)
_CALL = cython.declare(cython.double, 0.02)
_UNMET = cython.declare(cython.double, 6.0)
# An `always` that fails is priced by how long it does, as a share of the horizon.
_LATE = cython.declare(cython.double, 0.03)
_LEAST_RATE = cython.declare(cython.double, 2.0)
_ADAPTATION = cython.declare(cython.double, 8.0)  # the most that the rate's logarithm can rise


@cython.final
@cython.cclass
class Annealer:
    """`parts` are the nodes of the task's `skeleton` that must hold.

    Each leg has its `lengths` and its `profiles` (samples, conditions) of what holds along it. The
    last origin is the start. Places that stand in for each other have one of the `purposes`. A tour
    is a list of calls, each a place and a time.
    """

    editor: Editor
    skeleton: Reader
    parts: cython.int[::1]
    lengths: cython.double[:, ::1]
    profiles: cython.uchar[:, :, :, ::1]
    unit: cython.double  # a typical leg
    truth: cython.double[:, ::1]
    calls: cython.int[:, :, ::1]  # of the tour in hand and of a trial: the places, and the times
    # Of the trial, with the start as its first call.
    places: cython.p_int
    times: cython.p_int
    count: cython.int
    lateness: cython.double
    purposes: cython.int[::1]
    # For each sequence of purposes that has met the task, the least length and its tour.
    found = cython.declare(dict, visibility="readonly")

    def __init__(
        self,
        editor: Editor,
        skeleton: Reader,
        parts: list,
        lengths: np.ndarray,
        profiles: np.ndarray,
        purposes: list,
    ):
        self.purposes, self.found = np.array(purposes, np.intc), {}
        self.editor, self.skeleton, self.parts = editor, skeleton, np.array(parts, np.intc)
        self.lengths, self.profiles, self.unit = lengths, profiles, lengths.mean() + 1e-9
        self.truth = np.empty((profiles.shape[3], editor.steps + 1))
        self.calls = np.zeros((2, 2, editor.steps // 2 + 3), np.intc)
        self.calls[0, 0, 0] = len(lengths) - 1
        self.places = cython.address(self.calls[1, 0, 0])
        self.times = cython.address(self.calls[1, 1, 0])

    def __call__(self, tour: list, trials: cython.int) -> None:
        """Anneal from `tour`, which may be empty."""
        held, size = cython.address(self.calls[0, 0, 0]), 8 * self.calls.shape[2]
        tour = tour or [(0, self.editor.steps)]
        count: cython.int = len(tour) + 1
        for k in range(1, count):
            self.calls[0, 0, k], self.calls[0, 1, k] = tour[k - 1]
        score: cython.double = INFINITY  # of the tour in hand, but for its lateness
        lateness: cython.double = 0
        rate: cython.double = 2 * _LEAST_RATE
        rise: cython.double = 1 + _ADAPTATION / (trials + 1)
        for trial in range(trials):
            memcpy(self.places, held, size)
            self.count = count
            if not self._vary():
                continue
            share: cython.double = trial / (1.0 * trials)
            rate = max(rate * (rise if lateness else 1 / rise), _LEAST_RATE)
            bar = score + rate * lateness
            bar -= (_HOT + (_COLD - _HOT) * share) * log(1 - self.editor.random())
            length: cython.double = self._length()
            if length > bar:
                continue
            penalty: cython.double = self._penalty()
            if length + penalty + rate * self.lateness < bar:
                memcpy(held, self.places, size)
                score, lateness, count = length + penalty, self.lateness, self.count
                if not penalty:
                    self._keep(length)

    @cython.cfunc
    def _keep(self, length: cython.double) -> cython.void:
        key: cython.size_t = 0
        for k in range(1, self.count):
            key = key * 1_000_003 + self.purposes[self.places[k]] + 1
        if key not in self.found or length < self.found[key][0]:
            self.found[key] = (
                length,
                [(self.places[k], self.times[k]) for k in range(1, self.count)],
            )

    @cython.cfunc
    def _vary(self) -> cython.bint:
        """One random change, after which the calls around it keep an even pace."""
        editor, places, times = self.editor, self.places, self.times
        move, last = editor.random(), self.count - 1
        i, j = editor.between(1, last), editor.between(1, last)
        low, high = min(i, j), max(i, j)
        place = editor.between(0, self.lengths.shape[1] - 1)
        if move < 0.15 and self.count + 1 < self.calls.shape[2]:
            low = high = i = editor.between(1, last + 1)
            memmove(places + i + 1, places + i, 4 * (self.count - i))
            memmove(times + i + 1, times + i, 4 * (self.count - i))
            places[i], last = place, last + 1
        elif move < 0.3 and last > 1:
            memmove(places + i, places + i + 1, 4 * (last - i))
            memmove(times + i, times + i + 1, 4 * (last - i))
            last -= 1
            low = high = min(i, last)
        elif move < 0.5:
            places[i], low, high = place, i, i
        elif move < 0.6:
            for k in range((high - low + 1) // 2):
                places[low + k], places[high - k] = places[high - k], places[low + k]
        elif move < 0.75:
            place, step = places[i], 1 if i < j else -1
            for k in range(high - low):
                places[i + step * k] = places[i + step * (k + 1)]
            places[j] = place
        else:
            low = high = i
        self.count, times[last] = last + 1, editor.steps
        first, end = editor.between(0, low - 1), editor.between(min(high + 1, last), last)
        if editor.random() < 0.5:
            first, end = low - 1, min(high + 1, last)
        if move >= 0.75 and i < last:
            times[i] += editor._shift()
            return self._pace(first, i) and self._pace(i, end)
        return self._pace(first, end)

    @cython.cfunc
    def _pace(self, first: cython.int, last: cython.int) -> cython.bint:
        """Evenly from one call to another. False if their times leave no step for some leg."""
        places, times = self.places, self.times
        if times[last] - times[first] < last - first:
            return False
        total: cython.double = 1e-9
        along: cython.double = 0
        for k in range(first, last):
            total += self.lengths[places[k], places[k + 1]]
        for k in range(first + 1, last):
            along += self.lengths[places[k - 1], places[k]]
            time: cython.int = lrint(times[first] + (times[last] - times[first]) * along / total)
            times[k] = min(max(time, times[k - 1] + 1), times[last] - (last - k))
        return True

    @cython.cfunc
    def _length(self) -> cython.double:
        """Of an even-paced path of the same energy."""
        energy: cython.double = 0
        for k in range(1, self.count):
            length = self.lengths[self.places[k - 1], self.places[k]]
            energy += length * length / (self.times[k] - self.times[k - 1])
        return sqrt(self.editor.steps * energy) / self.unit + _CALL * self.count

    @cython.cfunc
    def _penalty(self) -> cython.double:
        """Of the parts that fail. It also sums the `lateness`."""
        reader, stages, conditions = self.skeleton, self.truth.shape[1], self.truth.shape[0]
        truth = cython.address(self.truth[0, 0])
        for k in range(1, self.count):
            profile = cython.address(self.profiles[self.places[k - 1], self.places[k], 0, 0])
            begin, end = self.times[k - 1], self.times[k]
            pace: cython.double = (self.profiles.shape[2] - 1.0) / (end - begin)
            for s in range(begin, end + 1):
                own = profile + cython.cast(cython.int, (s - begin) * pace + 0.5) * conditions
                for c in range(conditions):
                    truth[c * stages + s] = own[c]
        reader.read(truth, stages)
        self.lateness = 0
        penalty: cython.double = 0
        for i in range(self.parts.shape[0]):
            node = self.parts[i]
            if reader.value(node)[0] > 0:
                continue
            if reader.table[node, KIND] != ALWAYS:
                penalty += _UNMET
                continue
            penalty += _LATE
            values = reader._operand(reader.table[node, BEGIN], False)
            window = reader.table[node, WHICH]
            last: cython.Py_ssize_t = min(reader.spans[window, 1, 0], stages - 1)
            for s in range(reader.spans[window, 0, 0], last + 1):
                self.lateness += 0 if values[s] > 0 else 1.0 / stages
        return penalty
