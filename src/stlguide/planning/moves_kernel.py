"""The inner loops of choosing a plan's neighbours."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.stlguide.expr.kernel import LANES, Machine

_LEAST_SHARE = cython.declare(cython.double, 0.003)  # of the largest multiplier, that still binds
# The far side of an obstacle is sought by pushes that grow by one factor, in typical sizes.
_PUSHES = cython.declare(cython.int, 24)
_FIRST_PUSH = cython.declare(cython.double, 0.02)
_GROWTH = cython.declare(cython.double, 1.2065)


@cython.final
@cython.cclass
class Urn:
    """The flat places of the positive `weights`, in random order with the heavy ones first.

    They are drawn one by one, as few of thousands are ever wanted.
    """

    weights: cython.double[::1]
    random: object

    def __init__(self, weights: np.ndarray, rng: np.random.Generator):
        self.weights, self.random = np.fmax(weights, 0.0).ravel(), rng.random

    def __iter__(self):
        return self

    def __next__(self):
        total: cython.double = 0
        chosen: cython.Py_ssize_t = -1
        for place in range(self.weights.shape[0]):
            total += self.weights[place]
        total *= self.random()
        for place in range(self.weights.shape[0]):
            if self.weights[place] > 0:
                chosen, total = place, total - self.weights[place]
                if total < 0:
                    break
        if chosen < 0:
            raise StopIteration
        self.weights[chosen] = 0
        return chosen


def binding(
    multipliers: cython.const[cython.double][:, :],
    required: cython.const[cython.uchar][:, :],
    movable: cython.const[cython.uchar][::1],
) -> np.ndarray:
    """The multipliers of the `movable` rows that bind, and those of them at the ends of the
    stretches over which a row is `required`."""
    rows, stages = required.shape[0], required.shape[1]
    found = np.zeros((2, rows, stages))
    view: cython.double[:, :, ::1] = found
    most: cython.double = 0
    for row in range(rows):
        for s in range(stages if movable[row] else 0):
            if required[row, s]:
                most = max(most, multipliers[row, s])
    for row in range(rows):
        for s in range(stages if movable[row] else 0):
            if required[row, s] and multipliers[row, s] >= _LEAST_SHARE * min(most, 1):
                view[0, row, s] = multipliers[row, s]
                if s and not (required[row, s - 1] and (s + 1 == stages or required[row, s + 1])):
                    view[1, row, s] = multipliers[row, s]
    return found


def flipped(
    trajectory: cython.const[cython.double][:, :],
    stage: cython.Py_ssize_t,
    time: cython.double,
    columns: list,
    size: cython.const[cython.double][:],
    face: Machine,
    obstacle: Machine,
    margin: cython.double,
) -> np.ndarray | None:
    """With the stretch alongside an `obstacle` pushed through it, from the `face` met at `stage`.

    The machines give a margin, and then its slopes along `columns`. None if there is no far side.
    """
    stages, width = trajectory.shape[0], trajectory.shape[1]
    work: cython.double[::1] = np.zeros(width + stages)
    inward, along = cython.address(work[0]), cython.address(work[width])
    axis: cython.Py_ssize_t
    for i in range(width + 1):
        face.slots[i * LANES] = trajectory[stage, i] if i < width else time
    face.run(1)
    steepness: cython.double = 0
    for place, axis in enumerate(columns, 1):
        slope: cython.double = face.result(place)[0] * size[axis]
        inward[axis], steepness = -slope * size[axis], steepness + slope**2
    if not steepness > 0:
        return None

    for i in range(width):
        inward[i] /= sqrt(steepness)
    length: cython.double = _FIRST_PUSH
    for p in range(_PUSHES):
        for i in range(width):
            obstacle.slots[i * LANES + p] = trajectory[stage, i] + length * inward[i]
        obstacle.slots[width * LANES + p], length = time, length * _GROWTH
    obstacle.run(_PUSHES)
    entered: cython.bint = False
    length = _FIRST_PUSH
    for p in range(_PUSHES):
        free: cython.bint = obstacle.result(0)[p] >= margin
        if free and entered:
            break
        entered, length = entered or not free, length * _GROWTH
    else:
        return None

    for s in range(1, stages):
        stride: cython.double = 0
        for axis in columns:
            stride += ((trajectory[s, axis] - trajectory[s - 1, axis]) / size[axis]) ** 2
        along[s] = along[s - 1] + sqrt(stride) + 0.2 / (stages - 1)
    found = np.array(trajectory)
    view: cython.double[:, :] = found
    for s in range(1, stages):
        share = min(max(2 - abs(along[s] - along[stage]) / (0.6 * length), 0), 1)
        for i in range(width):
            view[s, i] += share * length * inward[i]
    return found
