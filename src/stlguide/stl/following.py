"""One formula on a growing trace: its echoes, its holes and its stages."""

import math
from collections import deque
from collections.abc import Collection
from copy import copy

import numpy as np

from stlguide.stl.holes import LONGEST, allowance, blanks_between, is_hole
from stlguide.stl.recall import Echo, Recall
from stlguide.stl.streaming import stage_for
from stlguide.stl.tree import Formula

_RECENT = 256  # samples whose pace tells what a hole is
_TRIAL = 64  # samples, within which a later hole may turn out to begin a slower rate


class Follower:
    """A step over `longest` is a hole. If that is None, the latest samples decide.

    The pace may show only after a hole, or turn out to have been chance. So at the start, and for
    a while after each hole, the samples are kept with the state before them. They are fed again
    whenever the holes among them change, as `check` would find them.
    """

    def __init__(
        self,
        formula: Formula,
        echoes: tuple[Echo, ...],
        inputs: Collection[str],
        longest: float | None,
    ) -> None:
        self._longest, self._run = longest, _Run(formula, echoes, inputs)
        self._times = deque[float](maxlen=_RECENT)
        self._least, self._widest = math.inf, 0.0  # of all steps, and of those on trial
        self._kept: list[tuple[dict[str, float], float]] = []
        self._saved, self._trial, self._holes = self._run.forked(), _RECENT, list[int]()

    def feed(self, sample: dict[str, float], time: float) -> np.ndarray:
        """The lower and the upper bound at the first sample, given this one more."""
        step = time - self._times[-1] if self._times else 0.0
        self._times.append(time)
        if self._longest:
            hole = is_hole(step, self._longest)
            return self._run.advance(sample, time, self._longest if hole else 0)
        if len(self._kept) >= self._trial:
            self._kept, self._trial, self._holes, self._widest = [], 0, [], 0.0
        self._least, self._widest = min(self._least, step or math.inf), max(self._widest, step)
        newest, (holes, longest) = len(self._kept), self._holes_on_trial()
        if holes and not self._trial:
            self._saved, self._trial = self._run.forked(), _TRIAL
        if [place for place in holes if place < newest] != self._holes:
            self._run = self._saved.forked()
            for place, earlier in enumerate(self._kept):
                self._run.advance(*earlier, longest if place in holes else 0)
        self._holes = holes
        if self._trial:
            self._kept.append((sample, time))
        return self._run.advance(sample, time, longest if newest in holes else 0)

    def _holes_on_trial(self) -> tuple[list[int], float]:
        """Which of the kept samples and the newest follow a hole, and the step that it exceeds."""
        if self._widest <= LONGEST * self._least:
            return [], 0
        allowed = allowance(times := np.array(self._times))
        holes = allowed.holes(np.diff(times, prepend=times[0]))[-1 - len(self._kept) :]
        return np.flatnonzero(holes).tolist(), allowed.lone


class _Run:
    """All that samples change."""

    def __init__(self, formula: Formula, echoes: tuple[Echo, ...], inputs: Collection[str]) -> None:
        self._stage, self._recall = stage_for(formula), Recall(echoes, inputs) if echoes else None
        self._latest, self._final = math.nan, False

    def forked(self) -> "_Run":
        other = copy(self)
        other._stage, other._recall = self._stage.forked(), self._recall and self._recall.forked()
        return other

    def advance(self, sample: dict[str, float], time: float, longest: float) -> np.ndarray:
        """Unless `longest` is 0, a hole of more than that comes first."""
        if longest:
            for moment in blanks_between(self._latest, time, longest):
                self._take(None, float(moment))
        self._take(sample, time)
        return self._bounds

    def _take(self, sample: dict[str, float] | None, time: float) -> None:
        if not self._final:
            if self._recall:
                self._recall.feed(sample, time)
            bounds, final = self._stage.feed(sample, time, wanted=math.isnan(self._latest))
            self._bounds, self._final = bounds[:, 0], bool(final)
        self._latest = time
