"""The choice of the sample at which each `eventually`, `until` and `release` is met."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY


def witnesses(
    demand: cython.const[cython.uchar][:, :],
    event: cython.const[cython.double][:, :],
    kept: cython.const[cython.double][:, :],
    first: cython.const[cython.longlong][:],
    last: cython.const[cython.longlong][:],
    kind: str,
    overlap: cython.bint,
    enough: cython.double,
    soonest: cython.bint,
) -> tuple:
    """Where the `event` must hold, and where what is `kept` until then, (batch, samples) each.

    Serve the earliest open `demand` with the sample that serves most others too, and repeat. Of
    those, take the best event, and of equals the latest; or else the `soonest`. Scores above
    `enough` count as equal. `first` and `last` are each sample's window. With `overlap`, `kept`
    holds at the event too.
    """
    size: cython.Py_ssize_t = demand.shape[1]
    release: cython.bint = kind == "release"
    waits: cython.bint = kind != "eventually"
    delay: cython.int = release and overlap
    found = np.zeros((2, demand.shape[0], size), np.uint8)
    marks: cython.uchar[:, :, ::1] = found
    score: cython.double[::1] = np.empty(size)
    now: cython.Py_ssize_t
    witness: cython.Py_ssize_t
    j: cython.Py_ssize_t
    for b in range(demand.shape[0]):
        now = 0
        while now < size:
            earliest: cython.Py_ssize_t = now if release else first[now]
            kept_from: cython.Py_ssize_t = first[now] if release else now
            latest: cython.Py_ssize_t = min(last[now] - delay, size - 1)
            if not demand[b, now] or earliest > latest:
                now += 1
                continue
            best: cython.double = -INFINITY
            so_far: cython.double = INFINITY
            for j in range(now, latest + 1):
                before: cython.double = so_far
                if waits and j >= kept_from:
                    so_far = min(so_far, kept[b, j])
                score[j] = min(event[b, j], so_far if overlap else before)
                if j >= earliest:
                    best = max(best, score[j])

            # The demands from `now` up to `opened` have their windows open by sample j.
            opened: cython.Py_ssize_t = now
            served: cython.Py_ssize_t = 0
            most: cython.Py_ssize_t = -1
            witness, following = latest, now + 1
            for j in range(earliest, latest + 1):
                while opened < size and (opened + delay if release else first[opened]) <= j:
                    served += demand[b, opened]
                    opened += 1
                good: cython.bint = score[j] >= min(best, enough)
                if good and (served > most or (not soonest and event[b, j] >= event[b, witness])):
                    witness, most, following = j, served, max(opened, now + 1)
            marks[0, b, witness] = 1
            for j in range(kept_from, witness + overlap if waits else 0):
                marks[1, b, j] = 1
            now = following
    return tuple(found.view(bool))
