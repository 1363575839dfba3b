"""Time stamps, the samples that a window selects, and the temporal operators over them.

Values have time on the last axis and any batch axes before it. They may be NumPy or JAX arrays;
the stamps are always concrete. An operator takes O(n log w) for windows of w samples.
"""

import math
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from stlguide.stl.folds import Array, Join, Parts, gather, namespace, slide
from stlguide.stl.tree import Window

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

    def part(self, start: int, stop: int) -> "Timeline":
        """The samples from `start` up to `stop`, with the same grid and tolerance."""
        part = copy(self)
        part.times, part._spans = self.times[start:stop], {}
        part.size = len(part.times)
        return part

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
        *,
        soft: tuple[Callable, Callable] | None = None,
    ) -> Array:
        """The best, over each window, of `right` there and `left` from now until there.

        `soft` are functions of two arrays to use in place of the minimum and the maximum.
        """
        xp, count = namespace(left, right), count or self.size
        least, most = soft or (xp.minimum, xp.maximum)
        left, right = xp.broadcast_arrays(left, right)

        def hold(early: Parts, late: Parts) -> Parts:
            return (least(early[0], late[0]),)

        def meet(early: Parts, late: Parts) -> Parts:
            """Over a stretch: the least of `left`, and the until that starts and ends in it."""
            return *hold(early, late), most(early[1], least(early[0], late[1]))

        parts, neutral = (left, least(left, right) if inclusive else right), (math.inf, -math.inf)
        met = self.fold(parts, meet, neutral, window, unseen, count, overlap=not soft)[1]
        offsets = self._offsets(window)
        if (offsets[0] if offsets else window.low) == 0:
            return met
        if offsets:  # `left` must also hold before the window opens
            (held,) = slide((left,), hold, neutral[:1], None, 0, offsets[0] - 1, count, not soft)
        else:
            span = np.arange(count), self.span(window, count)[0] - 1
            (held,) = gather((left,), hold, neutral[:1], unseen, *span, not soft)
        return least(held, met)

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
            past = None if window.high == math.inf else unseen
            return slide(parts, join, neutral, past, *offsets, count, overlap)
        first, last = self.span(window, count)
        if self.recorded and (empty := first > last).any():
            first, last = np.where(empty, self.size, first), np.where(empty, self.size, last)
        return gather(parts, join, neutral, unseen, first, last, overlap)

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


def as_timeline(times: Any) -> Timeline:
    return times if isinstance(times, Timeline) else Timeline(times)
