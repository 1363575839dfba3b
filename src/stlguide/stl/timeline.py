"""Time stamps, the samples that a window selects, and the temporal operators over them.

Values have time on the last axis and any batch axes before it. They may be NumPy or JAX arrays;
the stamps are always concrete. An operator takes O(n log w) for windows of w samples: it doubles
a table of folds over 1, 2, 4, ... samples and joins two overlapping entries for each window.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stlguide.stl.tree import Window

Array = Any  # of NumPy or JAX
Parts = tuple[Array, ...]
Join = Callable[[Parts, Parts], Parts]  # of an earlier and a later stretch of samples
Span = tuple[np.ndarray, np.ndarray]

ROUNDING = 1e-9


def step_range(window: Window, dt: float) -> tuple[int, float]:
    """The first and last step ahead that a window selects on a grid; the last may be infinite."""
    first, last = min(window.low / dt - ROUNDING, 2**62), min(window.high / dt + ROUNDING, 2**62)
    return math.ceil(first), math.inf if window.high == math.inf else math.floor(last)


def widened(window: Window, resolution: float) -> tuple[float, float]:
    """The bounds with room for rounding, for stamps that are known to within `resolution`."""
    return window.low * (1 - ROUNDING) - resolution, window.high * (1 + ROUNDING) + resolution


class Timeline:
    """Increasing time stamps.

    Even stamps are taken as a grid that goes on past the end, as a plan's do. If `recorded`,
    nothing is assumed between or after the samples: a window that ends after the last stamp,
    however slightly, or that holds no sample, is unknown.

    Given `count`, an operator returns only that many samples, and reads only `reach` of them.
    """

    def __init__(self, times: Any, *, recorded: bool = False) -> None:
        given = np.asarray(times)
        self.times = given.astype(float, copy=False)
        self.size, self.recorded = len(given), recorded
        start, end = float(given[0]), float(given[-1])
        precision = float(np.finfo(given.dtype if given.dtype.kind == "f" else float).eps)
        dt = (end - start) / (self.size - 1) if self.size > 1 else 1.0
        self._resolution = min(2 * precision * max(abs(start), abs(end)), dt / 4)
        drift = np.arange(self.size, dtype=float)
        drift *= dt
        drift -= self.times
        even = self.size > 1 and drift.max() - drift.min() <= self._resolution + ROUNDING * dt
        self.dt = dt if even else None
        self._spans: dict[Window, Span] = {}

    def span(self, window: Window, count: int | None = None) -> Span:
        """The first and last index, both included, in each sample's window.

        `last == size` where a bounded window runs past the end; `first > last` where it is empty.
        """
        count = count or self.size
        if window not in self._spans or len(self._spans[window][0]) < count:
            if self.size > 100_000:  # these are large, and cheap beside the work done with them
                self._spans.clear()
            self._spans[window] = self.span_at(window, np.arange(count))
        first, last = self._spans[window]
        return first[:count], last[:count]

    def span_at(self, window: Window, samples: np.ndarray) -> Span:
        """`span` for the given samples alone."""
        end = self.size - (window.high == math.inf)
        if offsets := self._offsets(window):
            return np.minimum(samples + offsets[0], self.size), np.minimum(
                samples + offsets[1], end
            )
        low, high = widened(window, self._resolution)
        now = self.times[samples]
        first = np.maximum(np.searchsorted(self.times, now + low), samples)
        last = np.searchsorted(self.times, now + high, side="right") - 1
        last[now + (window.high * (1 - ROUNDING) - self._resolution) > self.times[-1]] = end
        return first, last

    def reach(self, window: Window, count: int) -> int:
        """How many samples the windows of the first `count` samples read."""
        offsets = self._offsets(window)
        last = (
            count - 1 + offsets[1] if offsets else self.span_at(window, np.array([count - 1]))[1][0]
        )
        return max(count, min(int(last) + 1, self.size))

    def meets_unknown(self, window: Window, count: int) -> bool:
        """Whether `unseen` matters to any of the first `count` samples."""
        if (offsets := self._sliding(window)) is not None:
            return window.high < math.inf and count + offsets[1] > self.size
        first, last = self.span(window, count)
        return bool(last[-1] == self.size or (self.recorded and (first > last).any()))

    def minimum(
        self, values: Array, window: Window, unseen: Any, count: int | None = None
    ) -> Array:
        """The least value in each window, where samples past the end count as `unseen`."""
        return self._extreme(values, window, unseen, count or self.size, "minimum")

    def maximum(
        self, values: Array, window: Window, unseen: Any, count: int | None = None
    ) -> Array:
        return self._extreme(values, window, unseen, count or self.size, "maximum")

    def until(
        self,
        left: Array,
        right: Array,
        window: Window,
        unseen: Any,
        inclusive: bool = True,
        count: int | None = None,
    ) -> Array:
        """The best, over each window, of `right` there and `left` from now until there."""
        xp, count = namespace(left, right), count or self.size
        left, right = xp.broadcast_arrays(left, right)

        def join(early: Parts, late: Parts) -> Parts:
            return xp.minimum(early[0], late[0]), xp.maximum(
                early[1], xp.minimum(early[0], late[1])
            )

        parts = left, xp.minimum(left, right) if inclusive else right
        met = self.fold(parts, join, (math.inf, -math.inf), window, unseen, count)[1]
        held = self.before(left, xp.minimum, window, count)
        return met if held is None else xp.minimum(held, met)

    def before(
        self, values: Array, least: Callable, window: Window, count: int, *, overlap: bool = True
    ) -> Array | None:
        """The `least` of the values from each sample until its window opens, if that is later."""

        def join(early: Parts, late: Parts) -> Parts:
            return (least(early[0], late[0]),)

        if offsets := self._offsets(window):
            if offsets[0] == 0:
                return None
            return _slide((values,), join, (math.inf,), 0, offsets[0] - 1, count, overlap)[0]
        if window.low == 0:
            return None
        first, last = np.arange(count), self.span(window, count)[0] - 1
        return _gather((values,), join, (math.inf,), math.inf, first, last, overlap)[0]

    def fold(
        self,
        parts: Parts,
        join: Join,
        neutral: tuple[float, ...],
        window: Window,
        unseen: Any,
        count: int,
        *,
        overlap: bool = True,
    ) -> Parts:
        """Join the samples of each window. Unless `overlap`, each sample enters exactly once."""
        if (offsets := self._sliding(window)) is not None:
            past = neutral if window.high == math.inf else (unseen,) * len(parts)
            return _slide(parts, join, past, *offsets, count, overlap)
        first, last = self.span(window, count)
        if self.recorded and (empty := first > last).any():
            first, last = np.where(empty, self.size, first), np.where(empty, self.size, last)
        return _gather(parts, join, neutral, unseen, first, last, overlap)

    def _extreme(self, values: Array, window: Window, unseen: Any, count: int, name: str) -> Array:
        xp = namespace(values)
        pick, neutral = getattr(xp, name), math.inf if name == "minimum" else -math.inf
        if count == 1:
            offsets = self._sliding(window)
            first, last = offsets or (int(side[0]) for side in self.span(window, 1))
            if first <= last and first < self.size:
                seen = getattr(values[..., first : last + 1], name[:3])(axis=-1, keepdims=True)
                return pick(seen, unseen) if last >= self.size and window.high < math.inf else seen
        if xp is np and window == Window():
            return pick.accumulate(values[..., ::-1], axis=-1)[..., ::-1][..., :count]

        def join(early: Parts, late: Parts) -> Parts:
            return (pick(early[0], late[0]),)

        return self.fold((values,), join, (neutral,), window, unseen, count)[0]

    def _offsets(self, window: Window) -> tuple[int, int] | None:
        """The window in steps, where that is the same for every sample."""
        if self.dt is None:
            return None
        if self.recorded or self._resolution > ROUNDING * self.dt:
            low, high = widened(window, self._resolution)
            first, last = step_range(Window(max(low, 0), high), self.dt)
            if self.recorded and last * self.dt < window.high * (1 - ROUNDING) - self._resolution:
                return None  # it can end after the last stamp with no grid point there
        else:
            first, last = step_range(window, self.dt)
        return min(first, self.size), int(min(last, self.size))

    def _sliding(self, window: Window) -> tuple[int, int] | None:
        """`_offsets`, where empty windows need no special care."""
        offsets = self._offsets(window)
        if offsets is None or offsets[0] > offsets[1]:
            return None
        return None if self.recorded and window.high == math.inf and offsets[0] else offsets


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


def _slide(
    parts: Parts, join: Join, past: Parts, first: int, last: int, count: int, overlap: bool
) -> Parts:
    """Fold the samples from `first` to `last` ahead, with slices alone."""
    width, covered = last - first + 1, 1
    table = tuple(
        _extended(part[..., first:], count + width - 1, filler)
        for part, filler in zip(parts, past, strict=True)
    )
    if overlap:
        while covered < width:
            shift = min(covered, width - covered)
            table = join(_cut(table, slice(-shift)), _cut(table, slice(shift, None)))
            covered += shift
        return table
    result: Parts = ()
    while True:  # one entry for each binary digit of the width
        if width & covered:
            entry = _cut(table, slice(width % covered, width % covered + count))
            result = join(result, entry) if result else entry
        if 2 * covered > width:
            return result
        table = join(_cut(table, slice(-covered)), _cut(table, slice(covered, None)))
        covered *= 2


def _gather(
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
