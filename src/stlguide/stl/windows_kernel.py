"""Windows over uneven stamps, in O(n). Neither end of a window ever moves back.

The inner loops have no branch that depends on the data, which jitter would make unpredictable.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY


def last_within(stamps: np.ndarray, count: cython.Py_ssize_t, length: cython.double) -> np.ndarray:
    """For each of the first `count` stamps, the last that is at most `length` later: a merge.

    Each step of a merge waits for the one before, so four quarters are merged side by side.
    """
    found = np.empty(count, np.intp)
    times: cython.const[cython.double][::1] = stamps
    lasts: cython.Py_ssize_t[::1] = found
    end: cython.Py_ssize_t = len(times) - 1
    while count and times[count - 1] + length >= times[end]:
        count -= 1
        lasts[count] = end  # for the others, the last stamp ends the search
    place = cython.declare(cython.Py_ssize_t[4])
    stop = cython.declare(cython.Py_ssize_t[4])
    passed = cython.declare(cython.Py_ssize_t[4])
    lane: cython.Py_ssize_t
    steps: cython.Py_ssize_t = count // 4
    due: cython.Py_ssize_t
    for lane in range(4):
        place[lane], stop[lane] = lane * count // 4, (lane + 1) * count // 4
        passed[lane] = stamps.searchsorted(times[place[lane]] + length)
    while steps:
        for _ in range(steps):
            for lane in range(4):
                due = times[passed[lane]] <= times[place[lane]] + length
                lasts[place[lane]] = passed[lane] - 1
                passed[lane] += due
                place[lane] += 1 - due
        for lane in range(4):
            steps = min(steps, stop[lane] - place[lane])
    for lane in range(4):
        for rest in range(place[lane], stop[lane]):
            while times[passed[lane]] <= times[rest] + length:
                passed[lane] += 1
            lasts[rest] = passed[lane] - 1
    return found


def extremes(
    rows: cython.const[cython.double][:, :],
    first: cython.const[cython.Py_ssize_t][::1],
    last: cython.const[cython.Py_ssize_t][::1],
    sign: cython.double = 1,
) -> np.ndarray:
    """The least of each window in each row, or with a `sign` of -1 the largest. Rows hold no NaN.

    This is van Herk's algorithm with blocks that fit the windows. All that hold the last sample of
    a block's first window are a suffix up to that sample and a prefix from it. A window is cut at
    the end of the row.
    """
    count: cython.Py_ssize_t = len(first)
    end: cython.Py_ssize_t = rows.shape[1] - 1
    found = np.empty((len(rows), count))
    result: cython.double[:, ::1] = found
    table: cython.double[::1] = np.empty(end + 1)
    start: cython.Py_ssize_t
    stop: cython.Py_ssize_t
    pivot: cython.Py_ssize_t
    k: cython.Py_ssize_t
    least: cython.double
    for row in range(rows.shape[0]):
        start = 0
        while start < count:
            pivot, stop = min(last[start], end), start + 1
            if first[start] > pivot:
                result[row, start] = sign * INFINITY
                start = stop
                continue
            while stop < count and first[stop] <= pivot:
                stop += 1
            least = INFINITY
            for k in range(pivot, first[start] - 1, -1):
                least = min(sign * rows[row, k], least)
                table[k] = least
            least = INFINITY
            for k in range(pivot, min(last[stop - 1], end) + 1):
                least = min(sign * rows[row, k], least)
                table[k] = least
            for k in range(start, stop):
                result[row, k] = sign * min(table[first[k]], table[min(last[k], end)])
            start = stop
    return found


def untils(
    left: cython.const[cython.double][:, :],
    right: cython.const[cython.double][:, :],
    first: cython.const[cython.Py_ssize_t][::1],
    last: cython.const[cython.Py_ssize_t][::1],
) -> np.ndarray:
    """The same for the best of `right` in each window, with `left` before it in that window."""
    count: cython.Py_ssize_t = len(first)
    end: cython.Py_ssize_t = left.shape[1] - 1
    found = np.empty((len(left), count))
    result: cython.double[:, ::1] = found
    held: cython.double[::1] = np.empty(end + 1)
    table: cython.double[::1] = np.empty(end + 1)
    start: cython.Py_ssize_t
    stop: cython.Py_ssize_t
    pivot: cython.Py_ssize_t
    k: cython.Py_ssize_t
    least: cython.double
    met: cython.double
    for row in range(left.shape[0]):
        start = 0
        while start < count:
            pivot, stop = min(last[start], end), start + 1
            if first[start] > pivot:
                result[row, start] = -INFINITY
                start = stop
                continue
            while stop < count and first[stop] <= pivot:
                stop += 1
            least, met = INFINITY, -INFINITY
            for k in range(pivot, first[start] - 1, -1):
                least, met = min(left[row, k], least), max(right[row, k], min(left[row, k], met))
                held[k], table[k] = least, met
            least, met = INFINITY, -INFINITY
            for k in range(pivot, min(last[stop - 1], end) + 1):
                least, met = min(left[row, k], least), max(min(right[row, k], least), met)
                table[k] = met
            for k in range(start, stop):
                met = min(held[first[k]], table[min(last[k], end)])
                result[row, k] = max(table[first[k]], met)
            start = stop
    return found
