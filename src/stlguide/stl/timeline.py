"""Time stamps, the samples that a window selects, and the temporal operators over them.

Values have time on the last axis and any batch axes before it. They may be NumPy or JAX arrays;
the stamps are always concrete. An operator takes O(n log w) for windows of w samples.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stlguide.stl import tree
from stlguide.stl.folds import Array, Join, Pair, gather, namespace, slide
from stlguide.stl.tree import Window
from stlguide.stl.windows_kernel import extremes, last_within, untils

Span = tuple[np.ndarray, np.ndarray]

ROUNDING = 1e-9
_HANDFUL, _FEW, _BLOCK, _LARGE = 40, 256, 1 << 14, 100_000  # samples


def step_range(window: Window, dt: float) -> tuple[int, float]:
    """The first and last step ahead that a window selects on a grid; the last may be infinite."""
    first, last = min(window.low / dt - ROUNDING, 2**62), min(window.high / dt + ROUNDING, 2**62)
    return math.ceil(first), math.inf if window.high == math.inf else math.floor(last)


class _Steps(NamedTuple):
    """A window on a timeline."""

    offsets: tuple[int, int] | None  # in samples ahead, where the same for every sample
    sliding: tuple[int, int] | None  # the same, where empty windows need no special care either


class Timeline:
    """Time stamps that never decrease. Samples with the same stamp follow one another.

    Even stamps are taken as a grid that goes on past the end, as a plan's do. If `recorded`,
    nothing is assumed between or after the samples: a window that ends after the last stamp,
    however slightly, or that holds no sample, is unknown.

    `blank` marks the samples that stand for holes: see `holes.py`. A `mirrored` timeline serves the
    past operators, and nothing lies past its end.

    Given `count`, an operator returns only that many samples, and reads only `reach` of them.
    """

    def __init__(self, times: Any, *, recorded: bool = False) -> None:
        given = np.asarray(times)
        self.times = given.astype(float, copy=False)
        self.size, self.recorded = len(given), recorded
        start, end = float(given[0]), float(given[-1])
        coarse = given is not self.times and given.dtype.kind == "f"
        precision = float(np.finfo(given.dtype).eps) if coarse else sys.float_info.epsilon
        dt = (end - start) / (self.size - 1) if self.size > 1 else 1.0
        self._resolution = min(2 * precision * max(abs(start), abs(end)), dt / 4)
        self.dt = dt if end > start and self._is_grid(dt) else None
        self.blank: np.ndarray | None = None
        self._closed = False
        self._spans: dict[Window, Span] = {}
        self._steps: dict[tuple[float, float], _Steps] = {}

    def _is_grid(self, dt: float) -> bool:
        """A block at a time, so that uneven stamps are found out at once."""
        if self.size <= _HANDFUL:  # as in a monitor's stages, where plain floats are faster
            drifts = [k * dt - time for k, time in enumerate(self.times.tolist())]
            return max(drifts) - min(drifts) <= self._resolution + ROUNDING * dt
        least, most = math.inf, -math.inf
        for start in range(0, self.size, _BLOCK):
            drift = np.arange(start, min(start + _BLOCK, self.size), dtype=float)
            drift *= dt
            drift -= self.times[start : start + _BLOCK]
            least, most = min(drift.min(), least), max(drift.max(), most)
            if not most - least <= self._resolution + ROUNDING * dt:
                return False
        return True

    def part(self, start: int, stop: int) -> "Timeline":
        """The samples from `start` up to `stop`, with the same grid and tolerance."""
        part = object.__new__(Timeline)  # several times faster than `copy`
        vars(part).update(vars(self))
        part.times, part._spans, part._steps = self.times[start:stop], {}, {}
        part.size = len(part.times)
        part.blank = None if self.blank is None else self.blank[start:stop]
        return part

    def select(self, samples: np.ndarray) -> "Timeline":
        """The given samples alone, with the same tolerance."""
        blank = None if self.blank is None else self.blank[samples]
        return self.restamped(self.times[samples], blank)

    def restamped(self, times: np.ndarray, blank: np.ndarray | None) -> "Timeline":
        """Other stamps, on no grid, with the same tolerance."""
        other = self.part(0, 0)
        other.times, other.size, other.blank, other.dt = times, len(times), blank, None
        return other

    def mirrored(self) -> "Timeline":
        """The samples from last to first. A window that runs past the first is cut there."""
        mirror = self.part(0, self.size)
        mirror.times, mirror._closed = -self.times[::-1], True
        mirror.blank = None if self.blank is None else self.blank[::-1]
        return mirror

    def read_by(self, node: tree.Timed, sample: int) -> range:
        """The samples in the window of `node` at `sample`."""
        if isinstance(node, tree.Next):
            return range(sample + 1, min(sample + 2, self.size))
        if isinstance(node, tree.Previous):
            return range(max(sample - 1, 0), max(sample, int(not node.strong)))
        if isinstance(node, tree.Temporal):
            (first,), (last,) = self.span_at(node.window, np.array([sample]))
            return range(first, min(last + 1, self.size))
        behind = self.part(self.reach_back(node.window, sample), sample + 1).mirrored()
        (first,), (last,) = behind.span(node.window, 1)
        return range(sample - last, sample - first + 1)

    def span(self, window: Window, count: int | None = None) -> Span:
        """The first and last index, both included, in each sample's window.

        `last == size` where a bounded window runs past the end; `first > last` where it is empty.
        """
        count = count or self.size
        if window not in self._spans or len(self._spans[window][0]) < count:
            span = self._span(window, np.arange(count))
            if count > _LARGE:  # keep one, in half the memory
                self._spans.clear()
                span = span[0].astype(np.int32), span[1].astype(np.int32)
            self._spans[window] = span
        first, last = self._spans[window]
        return first[:count], last[:count]

    def span_at(self, window: Window, samples: np.ndarray) -> Span:
        """`span` for the given samples alone."""
        return self._span(window, samples, self.times[samples])

    def _span(self, window: Window, samples: np.ndarray, now: np.ndarray | None = None) -> Span:
        """`now` are the stamps of the `samples`, unless those are the first so many."""
        end = self.size - (not self._overhangs(window))
        if offsets := self._in_steps(window).offsets:
            first, last = samples + offsets[0], samples + offsets[1]
            return np.minimum(first, self.size), np.minimum(last, end)
        leading, now = now is None, self.times[: len(samples)] if now is None else now

        def within(length: float) -> np.ndarray:
            if leading and len(now) > _FEW:
                return last_within(np.ascontiguousarray(self.times), len(now), length)
            return self.times.searchsorted(now + length, "right") - 1

        (low, _), (shortest, longest) = self._rounded(window.low), self._rounded(window.high)
        first = np.maximum(within(low) + 1, samples) if window.low else samples
        if window.high == math.inf:
            return first, np.full_like(samples, end)
        last = within(longest)
        if end == self.size and not (leading and now[-1] + shortest <= self.times[-1]):
            last[now + shortest > self.times[-1]] = end
        return first, last

    def reach_back(self, window: Window, sample: int) -> int:
        """The sample before the first that a past window from `sample` on can hold, or 0."""
        earliest = self.times[sample] - self._rounded(window.high)[1] - self._resolution
        return max(int(self.times.searchsorted(earliest)) - 1, 0)

    def before(self, delay: float) -> np.ndarray:
        """For each sample, the last one that is at least `delay` earlier; -1 if there is none."""
        return self.times.searchsorted(self.times - self._rounded(delay)[0], "right") - 1

    def reach(self, window: Window, count: int) -> int:
        """How many samples the windows of the first `count` samples read."""
        if offsets := self._in_steps(window).offsets:
            return min(count + offsets[1], self.size)
        latest = self.times[count - 1] + self._rounded(window.high)[1]
        return max(count, int(self.times.searchsorted(latest, "right")))

    def unknown(self, window: Window, count: int) -> np.ndarray | None:
        """For which of the first `count` samples `unseen` matters; None if for none."""
        if offsets := self._in_steps(window).sliding:
            if not self._overhangs(window) or count + offsets[1] <= self.size:
                return None
            mask = np.zeros(count, bool)
            mask[self.size - offsets[1] :] = True
            return mask
        first, last = self.span(window, count)
        if not window.low and last[-1] < self.size:  # each holds its own sample
            return None
        mask = (last == self.size) | self._unsampled(first, last)
        return mask if mask.any() else None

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
        if left.shape != right.shape:
            left, right = xp.broadcast_arrays(left, right)

        def meet(early: Pair, late: Pair) -> Pair:
            """Over a stretch: the least of `left`, and the until that starts and ends in it."""
            met = most(early.second, least(early.first, late.second))
            return Pair(least(early.first, late.first), met)

        both = Pair(left, least(left, right) if inclusive else right)
        neutral = Pair(math.inf, -math.inf)
        if not soft and self._suits_kernel(both.second, window) and _is_plain(left):
            met = self._by_kernel(untils, both.first, both.second, window=window, count=count)
            if (unknown := self.unknown(window, count)) is not None:
                # What is not seen follows all of the window that is; in an empty one, that is none.
                held = self._by_kernel(extremes, left, window=window, count=count)
                met = np.where(unknown, most(met, least(held, unseen)), met)
        else:
            met = self.fold(both, meet, neutral, window, unseen, count, overlap=not soft).second
        offsets = self._in_steps(window).offsets
        if (offsets[0] if offsets else window.low) == 0:
            return met
        if offsets:  # `left` must also hold before the window opens
            held = slide(left, least, math.inf, math.inf, (0, offsets[0] - 1), count, not soft)
        else:
            span = np.arange(count), self.span(window, count)[0] - 1
            held = gather(left, least, math.inf, unseen, span, not soft)
        return least(held, met)

    def fold(
        self,
        values: Array,
        join: Join,
        neutral: Any,
        window: Window,
        unseen: Any,
        count: int,
        *,
        overlap: bool = True,
    ) -> Array:
        """Join the samples of each window. Unless `overlap`, each sample enters exactly once."""
        if offsets := self._in_steps(window).sliding:
            past = unseen if self._overhangs(window) else neutral
            return slide(values, join, neutral, past, offsets, count, overlap)
        first, last = self.span(window, count)
        if (empty := self._unsampled(first, last)).any():
            first, last = np.where(empty, self.size, first), np.where(empty, self.size, last)
        return gather(values, join, neutral, unseen, (first, last), overlap)

    def _extreme(self, values: Array, window: Window, unseen: Any, count: int, name: str) -> Array:
        xp = namespace(values)
        pick, neutral = getattr(xp, name), math.inf if name == "minimum" else -math.inf
        if count == 1:
            offsets = self._in_steps(window).sliding
            first, last = offsets or (int(side[0]) for side in self.span(window, 1))
            if first <= last and first < self.size:
                seen = pick.reduce(values[..., first : last + 1], axis=-1, keepdims=True)
                return pick(seen, unseen) if last >= self.size and self._overhangs(window) else seen
        if xp is np and window.low == 0 and window.high == math.inf:
            # All that lies beyond `count` is one value, and reducing is faster than accumulating.
            ahead = pick.accumulate(values[..., count - 1 :: -1], axis=-1)[..., ::-1]
            if count == self.size:
                return ahead
            return pick(ahead, pick.reduce(values[..., count:], axis=-1, keepdims=True))
        if not self._suits_kernel(values, window):
            return self.fold(values, pick, neutral, window, unseen, count)
        kernel = partial(extremes, sign=math.copysign(1, neutral))
        seen = self._by_kernel(kernel, values, window=window, count=count)
        unknown = self.unknown(window, count)
        return seen if unknown is None else np.where(unknown, pick(seen, unseen), seen)

    def _suits_kernel(self, values: Array, window: Window) -> bool:
        """On a grid, slices are faster still. JAX, NaN and other precisions go by `fold`."""
        return not self._in_steps(window).sliding and _is_plain(values)

    def _by_kernel(self, kernel: Callable, *arrays: Array, window: Window, count: int) -> Array:
        span = (side.astype(np.intp, copy=False) for side in self.span(window, count))
        *batch, size = arrays[0].shape
        return kernel(*(each.reshape(-1, size) for each in arrays), *span).reshape(*batch, count)

    def _overhangs(self, window: Window) -> bool:
        """Whether what lies past the end counts, where `window` runs there."""
        return window.high < math.inf and not self._closed

    def _unsampled(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Which windows are unknown for holding no sample."""
        empty = (first > last) & self.recorded
        return empty & (first < self.size) if self._closed else empty

    def _rounded(self, bound: float) -> tuple[float, float]:
        """The least and the most that a difference of stamps can be, and still mean `bound`."""
        return bound * (1 - ROUNDING) - self._resolution, bound * (1 + ROUNDING) + self._resolution

    def _in_steps(self, window: Window) -> _Steps:
        key = window.low, window.high
        if key not in self._steps:
            offsets = sliding = self._offsets(window)
            open_ended = self.recorded and window.high == math.inf
            if offsets and (offsets[0] > offsets[1] or (open_ended and offsets[0])):
                sliding = None
            self._steps[key] = _Steps(offsets, sliding)
        return self._steps[key]

    def _offsets(self, window: Window) -> tuple[int, int] | None:
        if self.dt is None:
            return None
        if self.recorded or self._resolution > ROUNDING * self.dt:
            (low, _), (shortest, longest) = self._rounded(window.low), self._rounded(window.high)
            first, last = step_range(Window(max(low, 0), longest), self.dt)
            if self.recorded and last * self.dt < shortest:
                return None  # it can end after the last stamp with no grid point there
        else:
            first, last = step_range(window, self.dt)
        return min(first, self.size), int(min(last, self.size))


def _is_plain(values: Array) -> bool:
    usual = type(values) is np.ndarray and values.dtype == float
    return usual and not math.isnan(values.min(initial=0))


def as_timeline(times: Any) -> Timeline:
    return times if isinstance(times, Timeline) else Timeline(times)
