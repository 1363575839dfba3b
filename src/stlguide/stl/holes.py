"""Holes in a log: stretches in which samples are missing, so that nothing is known.

Each hole gets two blank samples, one near each end. A window that reaches into the hole then holds
a blank or no sample at all, and either way it is unknown. That costs the same however long the
hole is. Since a blank stands for the whole stretch, every subformula is unknown there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stlguide.stl.timeline import Timeline

LONGEST = 5  # usual steps, beyond which a step is a hole
_VAST = 50  # usual steps
_SURE, _FEWEST = 8, 3  # steady steps that show a pace for certain, and at all
_STEADY, _ROUGH = 1.5, 4  # a step within this factor of the median keeps the pace, or roughly
_REGULAR = 0.75  # the share of steps that keep it, in a regular log
_BURST = 32  # steps, over which bursts even out
_BRIEF = 0.25  # seconds, for which a network or a driver may hold samples back
_ENOUGH = 2048  # steps to judge by
# Where to pick them: by the golden ratio, which no rhythm in a log can follow.
_SPREAD = np.sort(np.arange(_ENOUGH) * 0.6180339887 % 1)
_NONE = np.empty(0, np.intp)
_BLOCK = 1 << 13


class Allowance(NamedTuple):
    """The longest step that is no hole. It is infinite for a log that has no regular pace."""

    longest: float
    lone: float  # of a step between quick ones: less, if the log also has a slower rate

    @classmethod
    def of(cls, longest: float) -> "Allowance":
        return cls(longest, longest)

    def holes(self, steps: np.ndarray) -> np.ndarray:
        found = is_hole(steps, self.longest)
        if self.lone < self.longest:
            long = is_hole(steps[moving := steps > 0], self.lone)
            found[moving] |= long & ~np.r_[long[1:], False] & ~np.r_[False, long[:-1]]
        return found


ANY_STEP = Allowance.of(math.inf)


def allowance(stamps: np.ndarray, widest: float | None = None) -> Allowance:
    """What the pace of the stamps allows. `widest` is their longest step, if that is known."""
    usual, steady = _pace(steps := _some_steps(stamps))
    if not steady:
        return _if_uneven(stamps, steps, usual)
    widest = _widest(stamps) if widest is None else widest
    if is_hole(widest, usual * LONGEST) and (found := _second_pace(stamps, usual)):
        return found
    # A few steady steps may be chance, so they make a hole only of a vast one.
    return Allowance.of(usual * LONGEST) if steady >= _SURE or widest > usual * _VAST else ANY_STEP


def _second_pace(stamps: np.ndarray, usual: float) -> Allowance | None:
    """If the long steps are those of a slower rate, or lie between bursts."""
    steps = (steps := np.diff(stamps))[steps > 0]
    pause, recurring = _pace(steps[pauses := steps > usual * LONGEST])
    if recurring < _SURE:
        return None
    if np.count_nonzero(pauses[1:] & pauses[:-1]) >= _REGULAR * recurring:  # one after another
        return Allowance(pause * LONGEST, usual * LONGEST)
    # A logger that sleeps also pauses steadily, but longer, and after more samples.
    brief = pause <= _BRIEF and _pace(np.diff(np.flatnonzero(pauses)))[1]  # and not at random
    bursts = recurring * (_BURST if brief else LONGEST) >= len(steps)
    return Allowance.of(pause * LONGEST) if bursts else None


def _if_uneven(stamps: np.ndarray, steps: np.ndarray, usual: float) -> Allowance:
    """For a log with two paces, or with one that shows only roughly or over many steps."""
    if len(steps) < 2 * _SURE:
        return ANY_STEP
    quick = steps <= LONGEST * np.partition(steps, fifth := len(steps) // 5)[fifth]
    (step, fast), (_, slow) = _pace(steps[quick]), _pace(steps[~quick])
    if min(fast, slow) >= _SURE and (found := _second_pace(stamps, step)):
        return found
    span, steady = _pace(_some_steps(stamps[::_BURST]))  # as when stamps are taken on receipt
    longest = max(span, usual * LONGEST) if steady else math.inf
    # A solver's steps grow by degrees, where a hole stands apart from all other steps.
    apart = not ((steps > 2 * LONGEST * usual) & (steps <= _VAST * usual)).any()
    if apart and _pace(steps, _ROUGH)[1] >= 3 * _SURE:
        longest = min(longest, max(usual * _VAST, _BRIEF))
    return Allowance.of(longest)


def _some_steps(stamps: np.ndarray) -> np.ndarray:
    """Those that are not 0; of a long log, enough to judge by."""
    places = (_SPREAD * (len(stamps) - 1)).astype(np.intp) if len(stamps) > _ENOUGH else _NONE
    if np.count_nonzero(steps := stamps[places + 1] - stamps[places]) < _ENOUGH // 8:
        steps = np.diff(stamps)
    return steps[steps > 0]


def _pace(steps: np.ndarray, factor: float = _STEADY) -> tuple[float, int]:
    """The median step, and how many are near it; 0 unless most are."""
    if len(steps) < _FEWEST:
        return math.inf, 0
    usual = float(np.partition(steps, middle := (len(steps) - 1) // 2)[middle])
    steady = int(np.count_nonzero((steps >= usual / factor) & (steps <= usual * factor)))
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
    widest = _widest(times := timeline.times)
    allowed = allowance(times, widest) if longest is None else Allowance.of(longest)
    if not is_hole(widest, allowed.lone):
        return timeline, None
    (before,) = np.nonzero(allowed.holes(np.diff(times)))
    if not len(before):
        return timeline, None
    places = np.repeat(before + 1, 2)
    blanks = np.column_stack(blanks_between(times[before], times[before + 1], allowed.lone)).ravel()
    blank = np.insert(np.zeros(timeline.size, bool), places, True)
    return timeline.restamped(np.insert(times, places, blanks), blank), np.cumsum(~blank) - 1


def spread(values: np.ndarray, timeline: Timeline, source: np.ndarray | None) -> np.ndarray:
    """A signal on the timeline that `with_holes` gave, with NaN at the blanks."""
    if source is None or timeline.blank is None:
        return values
    return np.where(timeline.blank, np.nan, values[..., source])
