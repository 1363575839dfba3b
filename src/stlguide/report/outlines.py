"""The outline of wherever a function of two variables is not negative, by marching squares.

Everything is batched over frames, so that a region which moves costs little more than a still one.
"""

from collections.abc import Callable

import numpy as np

# field(x, y, frame) on arrays that broadcast
Field = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_SEARCH_POINTS, _ZOOMS, _BISECTIONS = 24, 3, 8
_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))  # of a cell, anticlockwise; side i leaves corner i


def sample(field: Field, boxes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Grid lines (frames, 2, count) across `boxes` (frames, 2, 2), and values (frames, x, y)."""
    lines = np.linspace(boxes[..., 0], boxes[..., 1], count, axis=-1)
    frames = np.arange(len(boxes))[:, None, None]
    values = field(lines[:, 0, :, None], lines[:, 1, None, :], frames)
    return lines, np.broadcast_to(values, (len(boxes), count, count))


def enclose(field: Field, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shrink each box around the region, even one thinner than the grid, and say if it is there."""
    rows = np.arange(len(boxes))
    for _ in range(_ZOOMS):
        lines, values = sample(field, boxes, _SEARCH_POINTS)
        # A point is near the region if it lies no further below zero than its neighbours differ.
        rise = np.zeros(values.shape)
        for turned, total in ((values, rise), (values.swapaxes(1, 2), rise.swapaxes(1, 2))):
            change = abs(np.diff(turned, axis=1))
            total += np.fmax(
                np.concatenate([change[:, :1], change], 1),
                np.concatenate([change, change[:, -1:]], 1),
            )
        near = values + 0.6 * rise >= 0
        boxes = boxes.copy()
        for axis, hit in enumerate((near.any(2), near.any(1))):
            first, last = hit.argmax(1) - 1, _SEARCH_POINTS - hit[:, ::-1].argmax(1)
            boxes[:, axis] = lines[
                rows[:, None], axis, np.c_[first, last].clip(0, _SEARCH_POINTS - 1)
            ]
    return boxes, np.asarray((values >= 0).any((1, 2)))


def trace(field: Field, boxes: np.ndarray, count: int) -> list[list[np.ndarray]]:
    """For each frame, closed loops of complex points. A region is cut off where its box ends."""
    lines, values = sample(field, boxes, count)
    lines = np.pad(lines, ((0, 0), (0, 0), (1, 1)), mode="edge")
    inside = np.pad(values >= 0, ((0, 0), (1, 1), (1, 1)))
    size = count + 2
    views = [inside[:, i : size - 1 + i, j : size - 1 + j] for i, j in _CORNERS]
    cells = np.argwhere((views[0] != views[1]) | (views[1] != views[2]) | (views[2] != views[3]))
    corners = np.dot(cells, [size * size, size, 1])[:, None] + [i * size + j for i, j in _CORNERS]
    states = inside.ravel()[corners]

    # The outline crosses each side that joins a corner inside to one outside. From a side that
    # leaves the region it runs to the last side before that one which enters it.
    cell, side = np.nonzero(states & ~np.roll(states, -1, 1))
    held = [states[cell, (side - back) % 4] for back in (1, 2)]
    entry = (side - 1 - held[0] - (held[0] & held[1])) % 4
    inner, outer = corners[cell, side], corners[cell, (side + 1) % 4]
    keys = inner * inside.size + outer
    order = keys.argsort()
    wanted = corners[cell, (entry + 1) % 4] * inside.size + corners[cell, entry]
    following = order[keys[order].searchsorted(wanted)].tolist()

    frames = cells[cell, 0]
    ends = [
        lines[frames, 0, end // size % size] + 1j * lines[frames, 1, end % size]
        for end in (inner, outer)
    ]
    for _ in range(_BISECTIONS):
        middle = (ends[0] + ends[1]) / 2
        within = field(middle.real, middle.imag, frames) >= 0
        ends = [np.where(within, middle, ends[0]), np.where(within, ends[1], middle)]

    loops: list[list[np.ndarray]] = [[] for _ in boxes]
    for start in range(len(following)):
        at, loop = start, []
        while following[at] >= 0:
            loop.append(at)
            following[at], at = -1, following[at]
        if loop:
            loops[frames[start]].append(ends[0][loop])
    return loops


def sharpened(loop: np.ndarray) -> np.ndarray:
    """Without the points along straight sides, and with the corners that the grid cut restored."""
    loop = loop[loop != np.roll(loop, 1)]
    steps = np.roll(loop, -1) - loop
    loop = loop[abs(np.angle(steps / np.roll(steps, 1))) > 0.012]
    steps = np.roll(loop, -1) - loop
    before, after = np.roll(steps, 1), np.roll(steps, -1)
    slant = (before.conj() * after).imag
    cut = (abs(slant) > 0.5 * abs(before * after)) & (
        3 * abs(steps) < np.minimum(abs(before), abs(after))
    )
    loop[cut] += before[cut] * (steps.conj() * after).imag[cut] / slant[cut]
    return loop[~np.roll(cut, 1)]
