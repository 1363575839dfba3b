"""Funnels from a schedule.

A predicate's funnel stands at `level` wherever the schedule requires it, so the funnels imply the
task with that margin. Before each required stretch a ramp leads up to it. The ramp starts when
the system is last needed elsewhere, from the margin that a reference trajectory has then.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stlguide.guided.funnels.curves import Funnels
from stlguide.guided.funnels.table import PredicateTable

# Past this many due times, neighbours move together, which keeps the search over them small.
MOST_EVENTS = 8


@dataclass(frozen=True)
class Shape:
    """What the search over funnels varies. Each array has the batch on its first axis."""

    delays: np.ndarray  # (batch, events): samples by which each due time moves
    depth: np.ndarray  # (batch,): scales the ramps; a deeper one leaves room for a detour
    sag: np.ndarray  # (batch,): above 0 a ramp starts slowly and ends fast
    straightness: np.ndarray  # (batch,): 0 follows the reference's curve and 1 is a line
    lift: np.ndarray  # (predicates, batch): added to the level


@dataclass(frozen=True, eq=False)
class Outline:
    """One schedule, from which funnels of many shapes are derived."""

    table: PredicateTable
    required: np.ndarray  # (predicates, samples)
    reference: np.ndarray  # (predicates, samples): the margins along some trajectory
    level: float

    @classmethod
    def read_off(cls, table: PredicateTable, margins: np.ndarray, level: float) -> "Outline":
        """The best schedule of the trajectory that has `margins`, with that as the reference."""
        return cls(table, table.schedule(margins[:, None], level)[:, 0], margins, level)

    @cached_property
    def stretches(self) -> np.ndarray:
        """A row (predicate, first, last) for each run of required samples."""
        edges = np.diff(self.required.astype(np.int8), prepend=0, append=0)
        (predicate, first), (_, after) = np.nonzero(edges > 0), np.nonzero(edges < 0)
        return np.c_[predicate, first, after - 1]

    @cached_property
    def events(self) -> np.ndarray:
        """The due times that can be moved, as samples."""
        due = np.unique(self.stretches[:, 1])
        due = due[due > 0]
        return due[:: -(-len(due) // MOST_EVENTS) or 1]

    def admissible(self, delays: np.ndarray) -> np.ndarray:
        """Whole delays (batch, events) after which the schedule still implies the task.

        Those that break a window of the formula are tried again one way only, then dropped.
        """
        delays = np.round(delays).astype(int)
        for retreat in (np.minimum(delays, 0), np.maximum(delays, 0), 0):
            if not delays.any():
                break
            if (valid := self.table.implies_task(self._shifted(delays)[2])).all():
                break
            delays = np.where(valid[:, None], delays, retreat)
        return delays

    def retimed(self, signals: np.ndarray, delays: np.ndarray) -> np.ndarray:
        """`signals` (rows, samples) stretched in time, so that each event has its delay."""
        samples = np.arange(signals.shape[1])
        due = np.maximum.accumulate(np.clip(self.events + delays, 1, samples[-1]))
        end = max(samples[-1], *(due + 1), 0)
        source = np.interp(samples, [0, *due, end], [0, *self.events, samples[-1]])
        return np.array([np.interp(source, samples, row) for row in signals])

    def funnels(self, shape: Shape, width: float = 0.0) -> Funnels:
        """Funnels that imply the task, for any shape whose delays are `admissible`."""
        first, last, required = self._shifted(shape.delays)
        level = self.level + shape.lift[..., None]
        lower = np.where(required, level, -np.inf)
        for stretch, earlier in self._ramps:
            predicate = self.stretches[stretch, 0]
            ramp = level[predicate] - self._deficit(stretch, earlier, first, last, shape)
            np.maximum(lower[predicate], ramp, out=lower[predicate])
        return Funnels(lower, np.full(lower.shape, width), required)

    @cached_property
    def _ramps(self) -> list[tuple[int, int | None]]:
        """Each stretch that has to be approached, with the one after which the approach begins."""
        predicates, firsts, lasts = self.stretches.T
        ramps = []
        for stretch, (predicate, first, _) in enumerate(self.stretches):
            # What is required from the start is, as a rule, a place to avoid and not one to leave.
            rivals = self.table.rivals[predicate, predicates] & (lasts < first) & (firsts > 0)
            earlier = int(np.where(rivals, lasts, -1).argmax()) if rivals.any() else None
            since = 0 if earlier is None else lasts[earlier]
            if (self.reference[predicate, since:first] < self.level).any():
                ramps.append((stretch, earlier))
        return ramps

    def _deficit(
        self, stretch: int, earlier: int | None, first: np.ndarray, last: np.ndarray, shape: Shape
    ) -> np.ndarray:
        """(batch, samples): how far the ramp lies below the level; infinite outside the ramp."""
        predicate, due, _ = self.stretches[stretch]
        since = 0 if earlier is None else self.stretches[earlier, 2]
        seen = np.nan_to_num(self.level - self.reference[predicate, since : due + 1], posinf=0)
        seen = np.maximum(seen, 0)
        marks = np.linspace(0, 1, len(seen))
        # Whatever the reference still misses at the due time is made up on the way.
        curve = np.maximum(seen - seen[-1] * marks, 0)

        begin = 0 if earlier is None else last[earlier][:, None]
        length = np.maximum(first[stretch][:, None] - begin, 1)
        phase = (np.arange(self.required.shape[1]) - begin) / length
        followed = np.interp(phase, marks, curve)
        deficit = followed + shape.straightness[:, None] * (seen[0] * (1 - phase) - followed)
        deficit *= 1 + shape.sag[:, None] * phase
        return np.where((phase >= 0) & (phase <= 1), shape.depth[:, None] * deficit, np.inf)

    def _shifted(self, delays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first and last samples of the delayed stretches, and the schedule that they make."""
        end = self.required.shape[1] - 1
        predicates, first, last = (self.stretches[:, column] for column in range(3))
        shift = np.zeros((len(first), len(delays)), int)
        if len(self.events):
            moving_end = np.where(first > 0, first, last)
            shift = delays.T[abs(moving_end[:, None] - self.events).argmin(1)]
        lasting = ((last == end) & (first < last))[:, None]
        first = np.clip(first[:, None] + shift, 1, end) * (first[:, None] > 0)
        last = np.where(lasting, end, np.clip(last[:, None] + shift, first, end))

        samples = np.arange(end + 1)
        required = np.zeros((len(self.required), len(delays), end + 1), bool)
        for predicate, low, high in zip(predicates, first, last, strict=True):
            required[predicate] |= (samples >= low[:, None]) & (samples <= high[:, None])
        return first, last, required
