"""Simulated annealing of a tour of legs, under a task's windows.

The price of lateness rises while the tour is late and falls while it is not. That keeps the search
at the edge of the deadlines, where the best tours are.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, log, lrint, sqrt
from cython.cimports.libc.string import memcpy, memmove
from cython.cimports.stlguide.planning.tours_kernel import Editor
from cython.cimports.stlguide.stl.kernel import ALWAYS, AND, BEGIN, END, KIND, WHICH, Reader

# In typical legs: the temperatures, and the prices of a call and of a part of the task that fails.
_HOT = cython.declare(cython.double, 0.06)
_COLD = cython.declare(cython.double, 0.025)
_CALL = cython.declare(cython.double, 0.02)
_UNMET = cython.declare(cython.double, 6.0)
# An `always` that fails is priced by how long it does, as a share of the horizon.
_LATE = cython.declare(cython.double, 0.03)
_LEAST_RATE = cython.declare(cython.double, 2.0)
_ADAPTATION = cython.declare(cython.double, 8.0)  # the most that the rate's logarithm can rise
_STAY = cython.declare(cython.int, 64)  # a call is its place, plus this times the steps of its stay


@cython.final
@cython.cclass
class Annealer:
    """`parts` are the nodes of the task's `skeleton` that must hold.

    Each leg has its `lengths` and its `profiles` (samples, conditions) of what holds along it. The
    last origin is the start. Places that stand in for each other have one of the `purposes`. A tour
    is a list of calls, each a place, the time of leaving it, and the steps before that spent there.

    Along a leg, a step takes each reserve by `refills` (samples, reserves), a factor and an offset.
    `reserves` are the first, least and most value of each. Calls stay at the `stations` alone.
    """

    editor: Editor
    skeleton: Reader
    parts: cython.int[::1]
    lengths: cython.double[:, ::1]
    profiles: cython.uchar[:, :, :, ::1]
    refills: cython.double[:, :, :, :, ::1]
    reserves: cython.double[:, ::1]
    stations: cython.uchar[::1]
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
        refills: np.ndarray,
        reserves: np.ndarray,
        purposes: list,
        stations: list,
    ):
        self.refills, self.reserves, self.stations = refills, reserves, np.array(stations, np.uint8)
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
        tour = tour or [(0, self.editor.steps, 0)]
        count: cython.int = len(tour) + 1
        for k in range(1, count):
            place, self.calls[0, 1, k], stay = tour[k - 1]
            self.calls[0, 0, k] = place + _STAY * stay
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
            key = key * 1_000_003 + self.purposes[self.places[k] % _STAY] + 1
        if key not in self.found or length < self.found[key][0]:
            calls = [
                (self.places[k] % _STAY, self.times[k], self.places[k] // _STAY)
                for k in range(1, self.count)
            ]
            self.found[key] = length, calls

    @cython.cfunc
    def _vary(self) -> cython.bint:
        """One random change, after which the calls around it keep an even pace."""
        editor, places, times = self.editor, self.places, self.times
        move, last = editor.random(), self.count - 1
        i, j = editor.between(1, last), editor.between(1, last)
        low, high = min(i, j), max(i, j)
        place = editor.between(0, self.lengths.shape[1] - 1)
        if self.stations[place]:
            place += _STAY * editor.between(0, editor.steps // 20 + 1)
        if self.stations[places[i] % _STAY] and editor.random() < 0.4:
            places[i] += _STAY * (1 if places[i] < _STAY or editor.random() < 0.5 else -1)
            move, low, high = 0, i, i
        elif move < 0.15 and self.count + 1 < self.calls.shape[2]:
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
        total: cython.double = 1e-9
        along: cython.double = 0
        moving: cython.int = times[last] - times[first]
        for k in range(first + 1, last + 1):
            total, moving = total + self._leg(k), moving - places[k] // _STAY
        if moving < last - first:
            return False
        moved: cython.int = 0
        for k in range(first + 1, last):
            along, before = along + self._leg(k), moved
            moved = min(max(lrint(moving * along / total), moved + 1), moving - (last - k))
            times[k] = times[k - 1] + moved - before + places[k] // _STAY
        return True

    @cython.cfunc
    @cython.inline
    def _leg(self, call: cython.int) -> cython.double:
        return self.lengths[self.places[call - 1] % _STAY, self.places[call] % _STAY]

    @cython.cfunc
    def _length(self) -> cython.double:
        """Of an even-paced path of the same energy."""
        energy: cython.double = 0
        for k in range(1, self.count):
            steps = self.times[k] - self.times[k - 1] - self.places[k] // _STAY
            energy += self._leg(k) ** 2 / steps
        return sqrt(self.editor.steps * energy) / self.unit + _CALL * self.count

    @cython.cfunc
    def _penalty(self) -> cython.double:
        """Of the parts that fail. It also sums the `lateness`."""
        reader, stages, conditions = self.skeleton, self.truth.shape[1], self.truth.shape[0]
        truth = cython.address(self.truth[0, 0])
        last: cython.Py_ssize_t = self.profiles.shape[2] - 1
        for k in range(1, self.count):
            origin, place = self.places[k - 1] % _STAY, self.places[k] % _STAY
            profile = cython.address(self.profiles[origin, place, 0, 0])
            begin, end = self.times[k - 1], self.times[k]
            pace: cython.double = 1.0 * last / (end - begin - self.places[k] // _STAY)
            for s in range(begin, end + 1):
                sample: cython.Py_ssize_t = min(lrint((s - begin) * pace), last)
                for c in range(conditions):
                    truth[c * stages + s] = profile[sample * conditions + c]
        reader.read(truth, stages)
        self.lateness = self._shortage()
        penalty: cython.double = _LATE if self.lateness else 0
        for i in range(self.parts.shape[0]):
            node = self.parts[i]
            if reader.value(node)[0] > 0:
                continue
            if reader.table[node, KIND] != ALWAYS:
                penalty += _UNMET
                continue
            penalty += _LATE
            window, body = reader.table[node, WHICH], reader.children[reader.table[node, BEGIN]]
            last = min(reader.spans[window, 1, 0], stages - 1)
            self.lateness += self._failures(body, reader.spans[window, 0, 0], last) / stages
        return penalty

    @cython.cfunc
    def _failures(
        self, node: cython.int, first: cython.Py_ssize_t, last: cython.Py_ssize_t
    ) -> cython.double:
        """The samples at which a node fails. Each conjunct counts, so that mending one pays."""
        reader = self.skeleton
        count: cython.double = 0
        if reader.table[node, KIND] == AND:
            for place in range(reader.table[node, BEGIN], reader.table[node, END]):
                count += self._failures(reader.children[place], first, last)
            return count
        values = reader.value(node)
        for s in range(first, last + 1):
            count += not values[s] > 0
        return count

    @cython.cfunc
    def _shortage(self) -> cython.double:
        """For how long reserves are out of their bounds, as a share of the horizon."""
        short: cython.double = 0
        last: cython.Py_ssize_t = self.refills.shape[2] - 1
        for r in range(self.reserves.shape[0]):
            value: cython.double = self.reserves[r, 0]
            for k in range(1, self.count):
                origin, place = self.places[k - 1] % _STAY, self.places[k] % _STAY
                steps: cython.int = self.times[k] - self.times[k - 1]
                pace: cython.double = 1.0 * last / (steps - self.places[k] // _STAY)
                for s in range(steps):
                    sample: cython.Py_ssize_t = min(lrint((s + 0.5) * pace), last)
                    refill = cython.address(self.refills[origin, place, sample, r, 0])
                    value = refill[0] * value + refill[1]
                    short += not self.reserves[r, 1] <= value <= self.reserves[r, 2]
        return short / self.truth.shape[1]
