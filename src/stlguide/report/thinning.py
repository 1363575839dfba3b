"""Few enough points to draw, with nothing lost that would show and nothing made up."""

import numpy as np

_MOST_POINTS = 20_000  # of a line
_MOST_PIXELS = 8_000_000  # traced along its steps
_LONGEST = 1000  # steps, which are always traced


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


def thinned_path(points: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """A path in pixels, (N, 2), as a line that stays within a pixel of it. NaN lifts the pen.

    A path that loops too often for that becomes the pixels that it touches in a view of `size`.
    """
    if len(points) > _MOST_POINTS // 10:
        cells, leaps = (2 * points).round() @ [1, 1j], ~(abs(np.diff(points @ [1, 1j])) < 1)
        points = points[np.r_[True, (cells[1:-1] != cells[:-2]) | leaps[1:], True]]
    points = points[bends(points)]
    lifted = np.isnan(points).any(1)
    points = points[~(lifted & np.roll(lifted, 1))]
    return points if len(points) <= _MOST_POINTS else _touched(points, size)


def _touched(points: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """The runs of pixels in each row. Of noise that fills the view, not every step is traced."""
    width, height = int(size[0]) + 2, int(size[1]) + 1
    touched = np.zeros((height, width), bool)

    def mark(places: np.ndarray) -> None:
        x, y = places.real, places.imag
        seen = (x >= 0) & (x < width - 1) & (y >= 0) & (y < height)
        touched[y[seen].astype(int), x[seen].astype(int)] = True

    mark(places := points @ [1, 1j])
    steps = np.diff(places)
    lengths = np.nan_to_num(abs(steps)).clip(0, 4 * width).astype(int)
    if (stride := 1 + lengths.sum() // _MOST_PIXELS) > 1:
        rare = lengths > np.partition(lengths, -_LONGEST)[-_LONGEST]
        lengths *= rare | (np.arange(len(lengths)) % stride == 0)
    for batch in np.array_split(lengths.nonzero()[0], 16):
        counts = lengths[batch]
        which = batch.repeat(counts)
        along = np.arange(len(which)) - (counts.cumsum() - counts).repeat(counts) + 1
        mark(places[which] + steps[which] * along / (lengths[which] + 1))
    first, last = runs(touched.ravel())  # the last column is blank, so that no run wraps round
    xs = np.c_[first % width + 0.4, last % width + 0.6, np.full(len(first), np.nan)]
    return np.c_[xs.ravel(), (first // width + 0.5).repeat(3)]


def bends(points: np.ndarray) -> np.ndarray:
    """Which of a line's points it takes to stay within a fraction of a pixel of all of them."""
    steps = np.diff(points @ [1, 1j])
    lengths, turns = abs(steps), abs(np.angle(steps[1:] * steps[:-1].conj()))
    turns[lengths[1:] * lengths[:-1] == 0] = 1  # a repeated point may hide a corner
    kept = np.ones(len(points), bool)
    totals = np.nan_to_num([turns / 0.06, (lengths[1:] + lengths[:-1]) / 24], nan=1).cumsum(1)
    kept[1:-1] = np.diff(totals // 1, prepend=0).any(0)
    return kept
