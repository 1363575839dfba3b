"""An associative operation over every window of an array, in O(n log w), on NumPy or JAX.

A table of folds over 1, 2, 4, ... samples is built by doubling. With `overlap`, for operations such
as the minimum that may count a sample twice, two entries cover any window. Without it, a window
takes one entry for each binary digit of its width.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # of NumPy or JAX
Parts = tuple[Array, ...]
Join = Callable[[Parts, Parts], Parts]  # of an earlier and a later stretch of samples


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, else `numpy`."""
    for array in arrays:
        if not isinstance(array, np.ndarray) and hasattr(array, "__array_namespace__"):
            return array.__array_namespace__()
    return np


def _extended(part: Array, length: int, filler: Any) -> Array:
    missing = length - part.shape[-1]
    if missing <= 0:
        return part[..., :length]
    xp = namespace(part)
    return xp.concatenate([part, xp.full((*part.shape[:-1], missing), filler, part.dtype)], axis=-1)


def _cut(parts: Parts, index: Any) -> Parts:
    return tuple([part[..., index] for part in parts])


def slide(
    parts: Parts,
    join: Join,
    neutral: Parts,
    unseen: Any,
    first: int,
    last: int,
    count: int,
    overlap: bool,
) -> Parts:
    """Fold the samples from `first` to `last` ahead, with slices alone.

    Those past the end are `unseen`, or left out if that is None.
    """
    past = neutral if unseen is None else [unseen] * len(parts)
    width, covered = last - first + 1, 1
    table = tuple(
        _extended(part[..., first:], count + width - 1, filler)
        for part, filler in zip(parts, past, strict=True)
    )
    if count == 1:  # a single window is halved instead, in O(w)
        while width > 1:
            width += width % 2
            table = tuple(map(_extended, table, [width] * len(table), neutral))
            table = join(_cut(table, slice(0, None, 2)), _cut(table, slice(1, None, 2)))
            width //= 2
        return table
    if overlap:
        while covered < width:
            shift = min(covered, width - covered)
            table = join(_cut(table, slice(-shift)), _cut(table, slice(shift, None)))
            covered += shift
        return table
    result: Parts = ()
    while True:
        if width & covered:
            entry = _cut(table, slice(width % covered, width % covered + count))
            result = join(result, entry) if result else entry
        if 2 * covered > width:
            return result
        table = join(_cut(table, slice(-covered)), _cut(table, slice(covered, None)))
        covered *= 2


def gather(
    parts: Parts,
    join: Join,
    neutral: Parts,
    unseen: Any,
    first: np.ndarray,
    last: np.ndarray,
    overlap: bool,
) -> Parts:
    """Fold the samples from index `first` to `last`; the one past the end is `unseen`."""
    xp, width = namespace(*parts), np.maximum(last - first + 1, 0)
    table = tuple(_extended(part, max(int(last.max()) + 1, 1), unseen) for part in parts)
    result = tuple(
        xp.full((*part.shape[:-1], len(first)), value, part.dtype)
        for part, value in zip(parts, neutral, strict=True)
    )
    covered, widest = 1, width.max()
    while covered <= widest:
        if covered > 1:
            half = covered // 2
            table = join(_cut(table, slice(-half)), _cut(table, slice(half, None)))
        chosen = np.flatnonzero(
            (width >= covered) & (width < 2 * covered) if overlap else width & covered
        )
        if chosen.size:
            if overlap:
                folded = join(_cut(table, first[chosen]), _cut(table, last[chosen] - (covered - 1)))
            else:
                entry = _cut(table, first[chosen] + width[chosen] % covered)
                folded = join(_cut(result, chosen), entry)
            result = tuple(_put(old, chosen, new) for old, new in zip(result, folded, strict=True))
        covered *= 2
    return result


def _put(array: Array, index: np.ndarray, values: Array) -> Array:
    if not isinstance(array, np.ndarray):
        return array.at[..., index].set(values)
    array[..., index] = values
    return array
