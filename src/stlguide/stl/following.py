"""One formula on a growing trace: its echoes, its holes and its stages."""

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from stlguide.stl.holes import LONGEST, blanks_between, is_hole, longest_step
from stlguide.stl.recall import Echo, Recall
from stlguide.stl.streaming import stage_for
from stlguide.stl.tree import Formula

_RECENT = 256  # samples whose pace tells what a hole is


class Follower:
    """A step over `longest` is a hole. If that is None, the latest samples decide.

    The pace may show only after a hole, or turn out to have been chance. So while all samples are
    recent, they are fed again whenever the holes among them change, as `check` would find them.
    """

    def __init__(
        self,
        formula: Formula,
        echoes: tuple[Echo, ...],
        inputs: Collection[str],
        longest: float | None,
    ) -> None:
        self._formula, self._echoes, self._inputs, self._longest = formula, echoes, inputs, longest
        self._times = deque[float](maxlen=_RECENT)
        self._opening: list[dict[str, float]] | None = [] if longest is None else None
        self._least, self._most = math.inf, 0.0  # of the steps
        self._restart()

    def feed(self, sample: dict[str, float], time: float) -> np.ndarray:
        """The lower and the upper bound at the first sample, given this one more."""
        step = time - self._times[-1] if self._times else 0.0
        self._least, self._most = min(self._least, step or math.inf), max(self._most, step)
        if len(self._times) == _RECENT:
            self._opening = None
        self._times.append(time)
        if self._opening is None:
            longest = self._longest or self._judged(step)
        else:
            longest = self._judged(self._most)
            if self._holes_so_far(longest) != self._holes:
                self._restart()
                for earlier, then in zip(self._opening, self._times, strict=False):
                    self._advance(earlier, then, longest)
            self._opening.append(sample)
        self._advance(sample, time, longest)
        return self._bounds

    def _judged(self, step: float) -> float:
        """The longest step that is no hole, or infinity if `step` is none."""
        if step <= LONGEST * self._least:
            return math.inf
        longest = longest_step(np.array(self._times))
        return longest if is_hole(step, longest) else math.inf

    def _holes_so_far(self, longest: float) -> int:
        """Before the newest step."""
        if longest == math.inf:
            return 0
        return int(is_hole(np.diff(np.array(self._times))[:-1], longest).sum())

    def _restart(self) -> None:
        self._stage, self._recall = stage_for(self._formula), Recall(self._echoes, self._inputs)
        self._holes, self._latest, self._final = 0, math.nan, False

    def _advance(self, sample: dict[str, float], time: float, longest: float) -> None:
        if is_hole(time - self._latest, longest):
            self._holes += 1
            for moment in blanks_between(self._latest, time, longest):
                self._take(None, float(moment))
        self._take(sample, time)

    def _take(self, sample: dict[str, float] | None, time: float) -> None:
        if not self._final:
            if self._echoes:
                self._recall.feed(sample, time)
            bounds, final = self._stage.feed(sample, time, wanted=math.isnan(self._latest))
            self._bounds, self._final = bounds[:, 0], bool(final)
        self._latest = time
