"""Signals at different rates on one timeline, each keeping its last value: a zero-order hold.

The samples are the moments at which a signal that the task reads was written. A signal is unknown
before its first value, and while it is silent for so long that this is a hole in its own rate.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stlguide.io.logs.clocks import on_one_axis, read_clock
from stlguide.io.logs.log import Clocking, Sheet, Timing
from stlguide.io.logs.trace import Trace
from stlguide.runtime.errors import InputError, located
from stlguide.stl.holes import Allowance, allowance, blanks_between, is_hole
from stlguide.stl.timeline import Timeline

# Topics begin and end one by one, within this time and this share of the log.
_RAGGED, _RAGGED_SHARE = 1.0, 0.05
# Nodes are also started and stopped by hand. Within these, a task that reads no other is spared.
_IDLE, _IDLE_SHARE = 5.0, 0.1
_DENSE = 0.7  # a column that fills more of the rows is no slower signal on their grid


class _Track(NamedTuple):
    """The values of one signal, or bare moments."""

    times: np.ndarray
    sheets: np.ndarray  # where each value is from
    indexes: np.ndarray
    values: np.ndarray


def aligned(
    sheets: list[Sheet], moments: Callable[[], list[Sheet]], clocking: Clocking, timing: Timing
) -> tuple[Trace, float | None]:
    """The trace, and the longest step in it that is no hole. `moments` gives the other stamps."""
    times = _times(sheets, clocking, timing)
    tracks = _tracks(sheets, times, clocking)
    closed = max(each[-1] for each in times)
    paces = {name: _allowance_of(track.times, closed) for name, track in tracks.items()}
    usual = {name: pace.longest for name, pace in paces.items()}
    # What is written only when it changes has too few samples to fill the task's windows.
    sporadic = all(step == math.inf for step in usual.values())
    if sporadic and (others := moments()):
        times = _times(sheets := [*sheets, *others], clocking, timing)
        tracks = _tracks(sheets, times, clocking)
    allowed = dict.fromkeys(paces, Allowance.of(clocking.max_gap)) if clocking.max_gap else paces
    gap = clocking.max_gap or max((s for s in usual.values() if s < math.inf), default=None)

    opened, closed = min(each[0] for each in times), max(each[-1] for each in times)
    ragged = min(_RAGGED, _RAGGED_SHARE * (closed - opened))
    cycles = {name: _cycle(track.times, usual[name]) for name, track in tracks.items()}
    quickest = min(filter(None, cycles.values()), default=0)
    grace = {n: max(ragged, clocking.max_gap or own or quickest) for n, own in cycles.items()}
    prompt = any(track.times[0] - opened <= grace[name] for name, track in tracks.items())
    begun = min((track.times[0] for track in tracks.values()), default=opened)
    idle = min(_IDLE, _IDLE_SHARE * (closed - opened))
    excused = not timing.anchored and (sporadic or begun - opened <= idle)
    start = begun if prompt or excused else opened

    # A hole in a faster signal may be none in the whole, and then needs samples of its own.
    extra = [_bare(times, start, sporadic)]
    silences = ((closed - track.times[-1], name) for name, track in tracks.items())
    if any(s > idle and is_hole(s, min(usual[n], allowed[n].longest)) for s, n in silences):
        extra.append(_bare(times, closed, False))  # the log goes on without that signal
    extra += [
        _blanks(tracks[n], s, len(sheets)) for n, s in allowed.items() if gap and s.lone < gap
    ]
    line, positions = _merged([track.times for track in (*extra, *tracks.values())])
    sources, indexes = np.empty(len(line), np.int32), np.empty(len(line), np.int32)
    for track, places in zip([*extra, *tracks.values()], positions, strict=True):
        sources[places], indexes[places] = track.sheets, track.indexes

    signals, assumed = {}, {}
    for (name, track), places in zip(tracks.items(), positions[len(extra) :], strict=True):
        signals[name] = _held(track, places, line, allowed[name], ragged)
        if places[0] and track.times[0] - start <= grace[name]:
            assumed[name] = int(places[0])
            signals[name][: places[0]] = track.values[0]
    trace = _traced(sheets, sources, indexes, Timeline(line, recorded=True), signals)
    return trace._replace(assumed=assumed), gap


def _times(sheets: list[Sheet], clocking: Clocking, timing: Timing) -> list[np.ndarray]:
    clocks = []
    for sheet in sheets:
        with located(sheet.file):
            clocks.append(read_clock(sheet, clocking, timing))
    return on_one_axis(clocks)


def _tracks(sheets: list[Sheet], times: list[np.ndarray], clocking: Clocking) -> dict[str, _Track]:
    parts: dict[str, list[_Track]] = {}
    for number, (sheet, line) in enumerate(zip(sheets, times, strict=True)):
        masks = [~(np.isnan(values) & sheet.sparse) for values in sheet.signals.values()]
        for (name, values), filled in zip(sheet.signals.items(), masks, strict=True):
            # Most values of some other signal have rows of their own.
            shared = not filled.all() and any(2 * (m & ~filled).sum() > m.sum() for m in masks)
            alone = sheet.width == 1 or (len(line) <= 3 and len(sheet.signals) == 1)
            with located(sheet.file):
                if not filled.any():
                    raise InputError(f"every cell in column {name!r} is empty")
                if not (clocking.max_gap or shared) and (lost := _first_lost(filled, line, alone)):
                    raise InputError(
                        f"{sheet.where(lost)}: the cell in column {name!r} is empty, and that "
                        "looks like a lost value; with --max-gap it keeps the value before"
                    )
            own = np.flatnonzero(filled).astype(np.int32)
            track = _Track(line[own], np.full(len(own), number, np.int16), own, values[own])
            parts.setdefault(name, []).append(track)
    return {name: _in_turn(name, found, sheets) for name, found in parts.items()}


def _first_lost(filled: np.ndarray, times: np.ndarray, alone: bool) -> int | None:
    """An empty cell that no other rate explains: most rows fill it, and a value was due.

    A row for another signal falls within one of this one's steps, where a lost value doubles one.
    If the signal is `alone`, there is no other to explain anything.
    """
    own = np.flatnonzero(filled)
    skips = np.diff(own, append=len(filled)) > 1
    if not skips.any() or not (alone or len(own) > _DENSE * (len(filled) - own[0])):
        return None
    steps = np.diff(times[own], append=times[-1])
    plain = np.sort(steps[:-1] if len(own) > 40 else steps[:-1][~skips[:-1]])
    usual = plain[int(0.9 * (len(plain) - 1))] if len(plain) else 0  # as long as a burst's pause
    steps[-1] += usual / 2
    skips &= ~is_hole(steps, allowance(times[own]).lone)  # holes, or a slower rate
    lost = skips.any() and (alone or np.median(steps[skips]) > 1.3 * usual)
    return int(own[skips.argmax()]) + 1 if lost else None


def _in_turn(name: str, parts: list[_Track], sheets: list[Sheet]) -> _Track:
    """A signal that goes on in another file, as in a log that was split."""
    parts = sorted(parts, key=lambda part: part.times[0])
    for early, late in pairwise(parts):
        if late.times[0] < early.times[-1] or late.times[0] == early.times[0]:
            files = " and ".join(sheets[part.sheets[0]].file for part in (early, late))
            raise InputError(
                f"{name!r} is ambiguous: {files} both have it at the same time; "
                f"put the file's name first, as in 'FILE/{name}'"
            )
    return parts[0] if len(parts) == 1 else _Track(*map(np.concatenate, zip(*parts, strict=True)))


def _allowance_of(times: np.ndarray, closed: float) -> Allowance:
    """A vast silence up to the end of the log is a hole too, after however few steady steps."""
    found = allowance(times)
    return found if found.longest < math.inf else allowance(np.append(times, closed))


def _cycle(times: np.ndarray, longest: float) -> float:
    """How long after a log opens the first value of a regular signal may still be on its way."""
    if longest < math.inf:
        return longest
    steps = np.diff(times)
    return float(steps.max()) if len(steps) > 1 and steps.max() <= 2 * steps.min() else 0


def _bare(times: list[np.ndarray], start: float, every: bool) -> _Track:
    """Moments that are samples whatever is written at them: the `start`, or `every` one since."""
    parts = []
    for number, line in enumerate(times):
        own = np.arange(
            line.searchsorted(start), len(line) if every else line.searchsorted(start, "right")
        )
        parts.append((line[own], np.full(len(own), number, np.int16), own))
    moments, sheets, indexes = map(np.concatenate, zip(*parts, strict=True))
    moments, first = np.unique(moments, return_index=True)
    return _Track(moments, sheets[first], indexes[first], moments)


def _blanks(track: _Track, allowed: Allowance, sheets: int) -> _Track:
    """Two moments in each hole. Their sheets are numbered after the real ones."""
    (before,) = np.nonzero(allowed.holes(np.diff(track.times)))
    pairs = blanks_between(track.times[before], track.times[before + 1], allowed.lone)
    moments, before = np.column_stack(pairs).ravel(), before.repeat(2)
    return _Track(moments, track.sheets[before] + sheets, track.indexes[before], moments)


def _merged(tracks: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """All the times in order, and where each track's are among them.

    Tracks share a sample where they share a stamp, so none is seen half updated. A stamp is there
    as often as one track repeats it.
    """
    distinct = np.unique(np.concatenate(tracks))
    slots = [distinct.searchsorted(times) for times in tracks]
    counts = np.zeros(len(distinct), np.intp)
    for own in slots:
        np.maximum(counts, np.bincount(own, minlength=len(distinct)), out=counts)
    firsts = counts.cumsum() - counts
    places = [firsts[own] + np.arange(len(own)) - own.searchsorted(own) for own in slots]
    return distinct.repeat(counts), places


def _held(
    track: _Track, places: np.ndarray, line: np.ndarray, allowed: Allowance, ragged: float
) -> np.ndarray:
    """The signal at every sample. It may end `ragged` earlier than the others."""
    silent = allowed.holes(np.diff(track.times, append=line[-1]))
    silent[-1] &= line[-1] - track.times[-1] > ragged
    latest = np.arange(len(places)).repeat(np.diff(places, append=len(line)))
    lost = silent[latest] & (line[places[0] :] > track.times[latest])
    return np.r_[np.full(places[0], np.nan), np.where(lost, np.nan, track.values[latest])]


def _traced(
    sheets: list[Sheet],
    sources: np.ndarray,
    indexes: np.ndarray,
    timeline: Timeline,
    signals: dict[str, np.ndarray],
) -> Trace:
    """The trace whose samples are at those `indexes` of the sheets `sources`."""
    alike = len({sheet.stamps.dtype for sheet in sheets}) == 1
    stamps = np.empty(len(indexes), sheets[0].stamps.dtype) if alike else None
    rows, labels = indexes.copy(), dict[str, dict[float, str]]()
    for number, sheet in enumerate(sheets):
        own = sources % len(sheets) == number
        if sheet.rows is not None:
            rows[own] = sheet.rows[indexes[own]]
        if stamps is not None:
            stamps[own] = sheet.stamps[indexes[own]]
        for name, words in sheet.labels.items():
            labels.setdefault(name, {}).update(words)
    places = tuple(
        sheet.place + f" of {sheet.file}".replace("{", "{{").replace("}", "}}") * bool(sheet.file)
        for sheet in sheets
    )
    places += tuple(f"after {place}" for place in places)
    clock = sheets[0].clock if alike else ""
    return Trace(timeline, signals, rows, stamps, clock, labels, places, sources)
