"""Few enough points to draw, with nothing lost that would show and nothing made up."""

import numpy as np

_MOST_STEPS = 20_000  # of a path
_CELLS = (1, 2, 4, 8, 16)  # pixels


def envelope(values: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value from each of `starts` up to the next."""
    return np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)


def runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last index of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2] - 1


def thinned_curve(xs: np.ndarray, ys: np.ndarray, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """The first, least, greatest and last value in each column `pixel` wide (M4, by Jugel and
    others). `xs` do not fall."""
    starts = np.unique(xs.searchsorted(xs[0] + pixel * np.arange((xs[-1] - xs[0]) // pixel + 1)))
    if len(xs) <= 4 * len(starts):
        return xs, ys
    starts = starts[starts < len(xs)]
    ends = np.r_[starts[1:], len(xs)] - 1
    across = np.c_[xs[starts], xs[starts], xs[ends], xs[ends]]
    extremes = np.column_stack(envelope(ys, starts))
    extremes = np.where((ys[ends] < ys[starts])[:, None], extremes[:, ::-1], extremes)
    return across.ravel(), np.c_[ys[starts], extremes, ys[ends]].ravel()


def thinned_path(points: np.ndarray) -> np.ndarray:
    """Of a path in pixels, (N, 2), steps that it really takes, with NaN between the pieces.

    Points are dropped only while the path stays within half a pixel. If that leaves too many, so
    are the passes that repeat an earlier one, from the same cell of a grid to the same next cell.
    """
    if len(points) > _MOST_STEPS // 10:
        cells, leaps = _cells(points, 0.5), ~(abs(np.diff(points @ [1, 1j])) < 1)
        points = points[np.r_[True, (cells[1:-1] != cells[:-2]) | leaps[1:], True]]
    kept = np.ones(len(points) - 1, bool)
    for size in _CELLS:
        if kept.sum() <= _MOST_STEPS:
            break
        cells = _cells(points, size)
        enters = np.r_[True, cells[1:] != cells[:-1]]
        visited = cells[enters]
        _, firsts = np.unique(visited << 32 | np.roll(visited, -1), return_index=True)
        new = np.zeros(len(visited), bool)
        new[firsts] = True
        kept &= new[enters.cumsum()[:-1] - 1]
    if (count := int(kept.sum())) > _MOST_STEPS:  # noise that fills the view
        kept &= kept.cumsum() % -(-count // _MOST_STEPS) == 0
    drawn = np.r_[kept, False] | np.r_[False, kept] | (len(points) == 1)
    lifts = np.flatnonzero(~kept[drawn[:-1]]) + 1
    return np.insert(points[drawn], lifts, np.nan, axis=0)


def _cells(points: np.ndarray, size: float) -> np.ndarray:
    """A number of 30 bits for the cell of each point. Those far outside the view share cells."""
    places = np.nan_to_num(points / size + 2**14, nan=0).clip(0, 2**15 - 1).astype(np.int64)
    return places[:, 0] << 15 | places[:, 1]


def bends(points: np.ndarray) -> np.ndarray:
    """Which of a line's points it takes to stay within a fraction of a pixel of all of them."""
    steps = np.diff(points @ [1, 1j])
    lengths, turns = abs(steps), abs(np.angle(steps[1:] * steps[:-1].conj()))
    turns[lengths[1:] * lengths[:-1] == 0] = 1  # a repeated point may hide a corner
    kept = np.ones(len(points), bool)
    totals = np.nan_to_num([turns / 0.06, (lengths[1:] + lengths[:-1]) / 24], nan=1).cumsum(1)
    kept[1:-1] = np.diff(totals // 1, prepend=0).any(0)
    return kept
