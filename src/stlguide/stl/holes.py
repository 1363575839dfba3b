"""Holes in a log: stretches in which samples are missing, so that nothing is known.

Each hole gets two blank samples, one near each end. A window that reaches into the hole then holds
a blank or no sample at all, and either way it is unknown. That costs the same however long the
hole is. Since a blank stands for the whole stretch, every subformula is unknown there.
"""

import math
from typing import Any

import numpy as np

from stlguide.stl.timeline import Timeline

LONGEST = 5  # usual steps, beyond which a step is a hole
_VAST = 50  # usual steps
_SURE, _FEWEST = 8, 3  # steady steps that show a pace for certain, and at all
_STEADY = 1.5  # a step within this factor of the median keeps the pace
_REGULAR = 0.75  # the share of steps that keep it, in a regular log
_BURST = 32  # steps, over which bursts even out
_ENOUGH = 2048  # steps to judge by
# Where to pick them: by the golden ratio, which no rhythm in a log can follow.
_SPREAD = np.sort(np.arange(_ENOUGH) * 0.6180339887 % 1)
_NONE = np.empty(0, np.intp)
_BLOCK = 1 << 13


def longest_step(stamps: np.ndarray) -> float:
    """The longest step that is no hole. It is infinite for a log that has no regular pace."""
    usual, steady = _pace(steps := _some_steps(stamps))
    if not steady:  # stamps taken on receipt may keep a pace only over many steps
        span, steady = _pace(_some_steps(stamps[::_BURST]))
        return max(span, usual * LONGEST) if steady else math.inf
    pause, recurring = _pace(steps[steps > usual * LONGEST])
    if recurring >= max(_SURE, len(steps) / _BURST):  # between bursts, or at a second rate
        return pause * LONGEST
    # A few steady steps may be chance, so they make a hole only of a vast one.
    return usual * LONGEST if steady >= _SURE or steps.max() > usual * _VAST else math.inf


def _some_steps(stamps: np.ndarray) -> np.ndarray:
    """Those that are not 0; of a long log, enough to judge by."""
    places = (_SPREAD * (len(stamps) - 1)).astype(np.intp) if len(stamps) > _ENOUGH else _NONE
    if np.count_nonzero(steps := stamps[places + 1] - stamps[places]) < _ENOUGH // 8:
        steps = np.diff(stamps)
    return steps[steps > 0]


def _pace(steps: np.ndarray) -> tuple[float, int]:
    """The median step, and how many are near it; 0 unless most are."""
    if len(steps) < _FEWEST:
        return math.inf, 0
    usual = float(np.partition(steps, middle := (len(steps) - 1) // 2)[middle])
    steady = int(np.count_nonzero((steps >= usual / _STEADY) & (steps <= usual * _STEADY)))
    return usual, steady * (steady >= max(_FEWEST, _REGULAR * len(steps)))


def _widest(stamps: np.ndarray) -> float:
    """The longest step, a block at a time, which is faster than storing all."""
    blocks = (stamps[start : start + _BLOCK + 1] for start in range(0, len(stamps) - 1, _BLOCK))
    return max((float((block[1:] - block[:-1]).max()) for block in blocks), default=0.0)


def is_hole(step: Any, longest: float) -> Any:
    return step > longest * 1.001  # so that rounding does not decide for a step of just that length


def blanks_between(before: Any, after: Any, longest: float) -> tuple[Any, Any]:
    """The times of a hole's two blanks: as a rule half a step from the samples round it."""
    inset = longest / (2 * LONGEST)
    return before + inset, after - inset


def with_holes(
    timeline: Timeline, longest: float | None = None
) -> tuple[Timeline, np.ndarray | None]:
    """The timeline with blanks in each step over `longest`, and the old index of each sample.

    A blank has the index of the sample before it. With no hole there are no indices.
    """
    if timeline.dt is not None and longest is None:
        return timeline, None
    times = timeline.times
    longest = longest_step(times) if longest is None else longest
    if longest == math.inf or not is_hole(_widest(times), longest):
        return timeline, None
    (before,) = np.nonzero(is_hole(np.diff(times), longest))
    places = np.repeat(before + 1, 2)
    blanks = np.column_stack(blanks_between(times[before], times[before + 1], longest)).ravel()
    blank = np.insert(np.zeros(timeline.size, bool), places, True)
    return timeline.restamped(np.insert(times, places, blanks), blank), np.cumsum(~blank) - 1


def spread(values: np.ndarray, timeline: Timeline, source: np.ndarray | None) -> np.ndarray:
    """A signal on the timeline that `with_holes` gave, with NaN at the blanks."""
    if source is None or timeline.blank is None:
        return values
    return np.where(timeline.blank, np.nan, values[..., source])
