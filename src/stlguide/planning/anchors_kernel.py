"""Newton steps from many points towards a condition."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt
from cython.cimports.stlguide.expr.kernel import LANES, Machine


def projected(
    machine: Machine,
    points: np.ndarray,
    columns: cython.const[cython.Py_ssize_t][::1],
    ranges: cython.const[cython.double][:, :],
    level: cython.double,
    most: cython.int,
) -> tuple:
    """The best `columns` that each point came to in at `most` so many steps, and its margin there.

    `machine` gives the margin and its slopes. `ranges` are each signal's size, least and most.
    """
    now: cython.double[:, ::1] = np.array(points, order="C")
    found, margins = points.take(columns, 1), np.full(len(points), -INFINITY)
    best: cython.double[:, :] = found
    highest: cython.double[::1] = margins
    count, axes = now.shape[0], columns.shape[0]
    for step in range(most):
        met: cython.Py_ssize_t = 0
        for lot in range((count + LANES - 1) // LANES):
            first: cython.Py_ssize_t = lot * LANES
            lanes: cython.int = min(LANES, count - first)
            for i in range(machine.inputs):
                for p in range(lanes):
                    machine.slots[i * LANES + p] = now[first + p, i]
            machine.run(lanes)
            for p in range(lanes):
                point, value = cython.address(now[first + p, 0]), machine.result(0)[p]
                if value > highest[first + p]:
                    highest[first + p] = value
                    for a in range(axes):
                        best[first + p, a] = point[columns[a]]
                met += highest[first + p] >= level
                steepness: cython.double = 0
                for a in range(axes):
                    steepness += (machine.result(a + 1)[p] * ranges[0, columns[a]]) ** 2
                steepness = sqrt(steepness)
                length = min((level - value) / steepness + 1e-3, 1) if value < level else 0
                for a in range(axes):
                    c = columns[a]
                    move = machine.result(a + 1)[p] * ranges[0, c] ** 2 * length / steepness
                    move = move if move == move else 0
                    point[c] = min(max(point[c] + move, ranges[1, c]), ranges[2, c])
        if met > (0.99 if step < 4 else 0.8) * count:  # the rest may never get there
            break
    return found, margins
