"""Robustness with every minimum and maximum softened, so that gradients reach all samples."""

import math
from collections.abc import Mapping
from copy import copy

from stlguide.stl.folds import Array
from stlguide.stl.robustness import Robustness
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Window


class SmoothRobustness(Robustness):
    """max(a, b) becomes log(exp(k a) + exp(k b)) / k, with k the `sharpness`.

    That is at most log(n) / k above the maximum of n values. Each sample enters a window once, by
    the timeline's doubling, so time and memory are O(n log w) under `jax.grad` too.
    """

    def __init__(self, signals: Mapping[str, Array], timeline: Timeline, sharpness: float) -> None:
        super().__init__(signals, timeline)
        self.sharpness = sharpness
        self.functions = {**self.functions, "sqrt": self._sqrt}
        self._soft = not isinstance(sharpness, float) or sharpness < math.inf  # it may be traced
        if self._soft:
            self.least, self.most = self._softmin, self._softmax

    def operators(self, timeline: Timeline) -> "Timeline | SmoothRobustness":
        if not self._soft:
            return timeline
        over = copy(self)
        over.timeline = timeline
        return over

    def minimum(self, values: Array, window: Window, unseen: float, count: int) -> Array:
        return -self.maximum(-values, window, -unseen, count)

    def maximum(self, values: Array, window: Window, unseen: float, count: int) -> Array:
        fold = self.timeline.fold
        return fold(values, self._softmax, -math.inf, window, unseen, count, overlap=False)

    def until(
        self, left: Array, right: Array, window: Window, unseen: float, inclusive: bool, count: int
    ) -> Array:
        soft = self._softmin, self._softmax
        return self.timeline.until(left, right, window, unseen, inclusive, count, soft=soft)

    def _softmin(self, a: Array, b: Array) -> Array:
        return -self._softmax(-a, -b)

    def _softmax(self, a: Array, b: Array) -> Array:
        # Infinities stand for what lies past the end. They must not meet in a subtraction, whose
        # NaN would spoil the gradient even in a branch that is not taken.
        xp, larger = self.xp, a > b
        finite = xp.isfinite(a) & xp.isfinite(b)
        gap = xp.where(finite, a, 0) - xp.where(finite, b, 0)
        excess = xp.log1p(xp.exp(self.sharpness * xp.where(larger, -gap, gap))) / self.sharpness
        return xp.where(larger | xp.isnan(a), a, b) + xp.where(finite, excess, 0)

    def _sqrt(self, square: Array) -> Array:
        """With slope 0 at 0, where `norm(ux, uy)` of a first guess so often is."""
        zero = square == 0
        return self.xp.where(zero, 0, self.xp.sqrt(self.xp.where(zero, 1, square)))
