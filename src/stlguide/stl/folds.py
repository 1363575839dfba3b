"""An associative operation over every window of an array, in O(n log w), on NumPy or JAX.

A table of folds over 1, 2, 4, ... samples is built by doubling. With `overlap`, for operations such
as the minimum that may count a sample twice, two entries cover any window. Without it, a window
takes one entry for each binary digit of its width.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # of NumPy or JAX, or a Pair
Join = Callable[[Array, Array], Array]  # of an earlier and a later stretch of samples
_AT_ONCE = 1 << 18  # windows looked up together, which bounds the temporary arrays


class Pair:
    """Two arrays that are folded together, and so are indexed together."""

    __slots__ = ("first", "second")

    def __init__(self, first: Array, second: Array) -> None:
        self.first, self.second = first, second

    def __getitem__(self, index: Any) -> "Pair":
        return Pair(self.first[index], self.second[index])

    def take(self, indices: np.ndarray, axis: int) -> "Pair":
        return Pair(self.first.take(indices, axis), self.second.take(indices, axis))


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, else `numpy`."""
    for array in arrays:
        if type(array) is not np.ndarray and hasattr(array, "__array_namespace__"):
            return array.__array_namespace__()
    return np


def slide(
    values: Array,
    join: Join,
    neutral: Any,
    past: Any,
    offsets: tuple[int, int],
    count: int,
    overlap: bool,
) -> Array:
    """Fold the samples between two `offsets` ahead, with slices alone; `past` lies past the end."""
    width, covered = offsets[1] - offsets[0] + 1, 1
    table = _resized(values[..., offsets[0] :], count + width - 1, past)
    if count == 1:  # a single window is halved instead, in O(w)
        while width > 1:
            width = (width + 1) // 2
            table = _resized(table, 2 * width, neutral)
            table = join(table[..., ::2], table[..., 1::2])
        return table
    if overlap:
        while 2 * covered < width:
            table = join(table[..., :-covered], table[..., covered:])
            covered *= 2
        return join(table[..., :count], table[..., width - covered :]) if width > 1 else table
    result = None
    while True:
        if width & covered:
            entry = table[..., width % covered : width % covered + count]
            result = entry if result is None else join(result, entry)
        if 2 * covered > width:
            return result
        table = join(table[..., :-covered], table[..., covered:])
        covered *= 2


def gather(
    values: Array,
    join: Join,
    neutral: Any,
    past: Any,
    span: tuple[np.ndarray, np.ndarray],
    overlap: bool,
) -> Array:
    """Fold the samples between each two indices in `span`; `past` lies just past the end."""
    first, last = span
    width = np.maximum(last - first + 1, 0)
    table = _resized(values, int(last.max()) + 1, past)
    result = _resized(values[..., :0], len(first), neutral)
    covered, narrowest, widest = 1, width.min(), width.max()
    while covered <= widest:
        if covered > 1:
            table = join(table[..., : -covered // 2], table[..., covered // 2 :])
        if not overlap:
            (chosen,) = np.nonzero(width & covered)
            entry = table[..., first[chosen] + width[chosen] % covered]
            result = _put(result, chosen, join(result[..., chosen], entry))
        elif 2 * covered > narrowest:
            (fitting,) = np.nonzero((width >= covered) & (width < 2 * covered))
            for start in range(0, len(fitting), _AT_ONCE):
                chosen = fitting[start : start + _AT_ONCE]
                early, late = (
                    table.take(first[chosen], -1),
                    table.take(last[chosen] - (covered - 1), -1),
                )
                result = _put(result, chosen, join(early, late))
        covered *= 2
    return result


def _resized(values: Array, length: int, filler: Any) -> Array:
    if type(values) is Pair:
        first, second = (filler.first, filler.second) if type(filler) is Pair else (filler, filler)
        return Pair(_resized(values.first, length, first), _resized(values.second, length, second))
    *batch, size = values.shape
    if length <= size:
        return values[..., :length]
    if type(values) is np.ndarray:  # several times faster than concatenating, on short arrays
        longer = np.empty((*batch, length), values.dtype)
        longer[..., :size], longer[..., size:] = values, filler
        return longer
    xp = namespace(values)
    return xp.concatenate([values, xp.full((*batch, length - size), filler, values.dtype)], axis=-1)


def _put(array: Array, index: np.ndarray, values: Array) -> Array:
    if type(array) is Pair:
        return Pair(
            _put(array.first, index, values.first), _put(array.second, index, values.second)
        )
    if not isinstance(array, np.ndarray):
        return array.at[..., index].set(values)
    array.T[index] = values.T  # faster than indexing after an ellipsis
    return array
