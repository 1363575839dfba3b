"""The samples that a page carries, and their bytes.

A page carries every sample while it stays small enough to mail. Past that it carries every sample
round each listed stretch and the deciding moment, and elsewhere some, with the least and the
greatest value up to the next.
"""

import math
import zlib
from base64 import b64encode
from hashlib import blake2b
from typing import Any

import numpy as np

from stlguide.report.faults import Stretch, reach_of
from stlguide.report.record import Record
from stlguide.report.thinning import envelope

MOST_VALUES = 3_000_000  # in a page that has every sample
_SHORT = 2000  # samples: so few are never thinned
_BUCKETS, _WINDOW = (400, 8000), (24, 2000)  # at least and at most
_CONTEXT = 12  # samples beside a stretch
_SIX_DIGITS = np.uint64(2**64 - 2**28)  # keeps 24 bits of a float's fraction


class Pack:
    """`series` is how many arrays of numbers will be added, and `room` how many values may be."""

    def __init__(self, record: Record, series: int, room: int) -> None:
        self._record, self._size = record, len(record.times)
        self._entries: list[dict[str, Any]] = []
        self._places: dict[bytes, int] = {}
        self._zipper, self._zipped = zlib.compressobj(4), [b""]
        self.complete = self._size <= max(_SHORT, room // series)
        each = room // (8 * series)  # samples for the overview, and for the windows
        fair = int(np.clip(each // (len(record.stretches) + 1), *_WINDOW))
        self._widest = self._size if self.complete else fair
        self.samples = np.arange(self._size) if self.complete else self._chosen(each)
        self._gaps = np.flatnonzero(np.diff(self.samples) > 1)

    def _chosen(self, each: int) -> np.ndarray:
        record, size = self._record, self._size
        strided = np.linspace(0, size - 1, int(np.clip(each, *_BUCKETS))).astype(int)
        views = [self._round(record.explanation.sample), *map(self._over, record.stretches)]
        windows = [np.arange(first, last + 1) for first, last in views]
        ends = [end for stretch in record.stretches for end in (stretch.first, stretch.last)]
        if (blank := record.timeline.blank) is not None:
            ends += blank.nonzero()[0][: _BUCKETS[1]].tolist()
        beside = np.add.outer(np.array(ends, int), np.arange(-2, 3)).ravel().clip(0, size - 1)
        return np.unique(np.concatenate([strided, beside, *windows]))

    def _round(self, sample: int) -> tuple[int, int]:
        half = min(self._widest, _WINDOW[1]) // 2
        return max(sample - half, 0), min(sample + half, self._size - 1)

    def _over(self, stretch: Stretch) -> tuple[int, int]:
        """Every sample that the page can spare for a stretch, and for what its formula reads."""
        first, last = self._span(stretch)
        spare = (self._widest - (last - first)) // 2
        if spare < 0:
            return self._round(stretch.worst)
        return max(first - spare, 0), min(last + spare, self._size - 1)

    def _span(self, stretch: Stretch) -> tuple[int, int]:
        first, last = stretch.first, stretch.last
        if stretch.fault.lasting:
            read = reach_of(stretch.fault.formula, self._record.timeline, first, last)
            first, last = min(first, read[0]), max(last, read[1])
        return first, last

    def jump(self, stretch: Stretch | None = None) -> list[int]:
        """The view and the cursor for a stretch, or the deciding moment, among `samples`."""
        sample = stretch.worst if stretch else self._record.explanation.sample
        first, last = self._span(stretch) if stretch else (sample, sample)
        low, high = self._over(stretch) if stretch else self._round(sample)
        context = max(_CONTEXT, (last - first) // 3) if stretch else _WINDOW[1] // 20
        view = max(first - context, low), min(last + context, high)
        return self.samples.searchsorted([*view, sample]).tolist()

    def add(self, values: np.ndarray | None, *, exact: bool = True, ranged: bool = True) -> Any:
        """Their place in the pack. Unless `exact`, they keep some six digits, and their sign.

        If `ranged`, the least and the greatest of those that are left out go with them.
        """
        if values is None:
            return None
        parts = [values[self.samples]]
        if ranged and not self.complete:
            parts += [side[self._gaps] for side in envelope(values, self.samples)]
        numbers = np.concatenate(parts).astype("<f8")
        decimals = _decimals(numbers)
        if decimals is not None:
            numbers = np.diff((numbers * 10.0**decimals).round(), prepend=0) + 0.0
        elif not exact:
            numbers.view("<u8")[abs(numbers) < 1e5] &= _SIX_DIGITS  # others show every digit
        # Byte by byte, as neighbours share their leading bytes, and round numbers their last.
        shuffled = numbers.view(np.uint8).reshape(-1, 8).T.tobytes()
        known = blake2b(shuffled, digest_size=16, salt=str(decimals).encode()).digest()
        if known not in self._places:
            self._places[known] = len(self._entries)
            self._entries.append({"length": len(numbers), "decimals": decimals})
            self._zipped.append(self._zipper.compress(shuffled))
        return self._places[known]

    def closed(self) -> dict[str, Any]:
        """For `unpack` in packing.js."""
        samples = self.add(np.arange(self._size), ranged=False)
        zipped = b"".join([*self._zipped, self._zipper.flush()])
        return {"series": self._entries, "samples": samples, "bytes": b64encode(zipped).decode()}


def _decimals(numbers: np.ndarray) -> int | None:
    """The fewest with which all are written, if whole numbers then hold them."""
    largest = np.abs(numbers).max()
    if not largest < 1e15:  # or NaN
        return None

    def fit(values: np.ndarray, scale: float) -> bool:
        return bool((abs((values * scale).round() / scale - values) <= 1e-15 * abs(values)).all())

    most = min(15 - math.ceil(math.log10(largest + 1)), 12)
    some = numbers[:: 1 + len(numbers) // 100]
    return next((d for d in range(most + 1) if fit(some, 10.0**d) and fit(numbers, 10.0**d)), None)
