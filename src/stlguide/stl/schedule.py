"""Schedules: which predicate must hold at which sample.

A schedule settles every choice in a formula: the branch of each `or`, and the sample at which each
`eventually` and `until` is met. Whatever keeps the scheduled predicates above a margin satisfies
the formula with that margin. Every trajectory has a best schedule, read off the arg-max choices
of its robustness, and the least margin on that schedule is its robustness.

Arrays have time on the last axis and a batch of trajectories before it.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from stlguide.expr.tape import tape_of
from stlguide.stl.kernel import KINDS, Reader
from stlguide.stl.normal import Node, NormalForm
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Window


def reader_of(
    root: Node, timeline: Timeline, unseen: float = -np.inf, frugal: bool = False
) -> tuple[Reader, dict[Node, int]]:
    """The compiled form of a formula on a timeline, and each node's place in it."""
    places, table, children, windows = _tabled(root)
    spans = np.array([*map(timeline.span, windows)], np.longlong).reshape(-1, 2, timeline.size)
    return Reader(table, children, spans, unseen, timeline.recorded, frugal), places


@lru_cache(maxsize=16)
def _tabled(root: Node) -> tuple[dict[Node, int], np.ndarray, np.ndarray, list[Window]]:
    places = {node: place for place, node in enumerate(dict.fromkeys(root.walk()))}
    windows: dict[Window, int] = {}
    table, children = [], [0]
    for node in places:
        which = node.count if node.children else node.index
        if node.kind not in ("predicate", "and", "or"):
            which = windows.setdefault(node.window, len(windows))
        begin = len(children)
        children += [places[child] for child in node.children]
        static = node.margin is not None
        table.append((KINDS.index(node.kind), which, begin, len(children), node.inclusive, static))
    return places, np.array(table, np.intc), np.array(children, np.intc), [*windows]


class Reading:
    """The robustness of every node of `form`, given the predicates' `margins` (P, batch, samples).

    Samples past the end count as `unseen`: -inf gives the lower bound. NaN counts as -inf. A
    `frugal` schedule, as for a verdict, waits no longer for an event than it has to.
    """

    def __init__(
        self,
        form: NormalForm,
        margins: np.ndarray,
        timeline: Timeline,
        unseen: float = -np.inf,
        *,
        frugal: bool = False,
    ) -> None:
        self.form, self.timeline = form, timeline
        self.margins = np.fmax(margins, -np.inf, dtype=float, order="C")
        self._reader, self._places = reader_of(form.root, timeline, unseen, frugal)

    @classmethod
    def of(
        cls,
        form: NormalForm,
        signals: Mapping[str, np.ndarray],
        timeline: Timeline,
        *,
        frugal: bool = False,
    ) -> Self:
        """The reading of trajectories that are given by their signals, each (..., samples)."""
        tape = tape_of(tuple(signals), tuple(predicate.margin for predicate in form.predicates))
        margins = tape.stacked(*signals.values())
        return cls(form, margins.reshape(len(margins), -1, timeline.size), timeline, frugal=frugal)

    @cached_property
    def signals(self) -> dict[Node, np.ndarray]:
        values = self._reader.signals(self.margins)
        return {
            node: values[place] if node.children else self.margins[node.index]
            for node, place in self._places.items()
        }

    @property
    def robustness(self) -> np.ndarray:
        """Of the whole formula, (batch,). Where it is -inf, no schedule implies the formula."""
        return self.signals[self.form.root][:, 0]

    def demands(self, enough: float = np.inf) -> dict[Node, np.ndarray]:
        """For each node, the samples at which the best schedule requires it.

        Margins above `enough` count as equal, which lets one sample serve many windows.
        """
        return self._demands_below(self.form.root, 0, enough)

    def _demands_below(self, top: Node, sample: int, enough: float) -> dict[Node, np.ndarray]:
        demands = self._reader.demands(self.margins, self._places[top], sample, enough)
        return dict(zip(self._places, demands, strict=True))

    def schedule(self, enough: float = np.inf) -> np.ndarray:
        """Whether each predicate must hold at each sample, in the shape of `margins`."""
        required = np.zeros(self.margins.shape, bool)
        for node, demand in self.demands(enough).items():
            if node.kind == "predicate":
                required[node.index] |= demand
        return required

    def weakest(self) -> tuple[int, int] | None:
        """The predicate and sample that decide the first trajectory, or None if no sample does."""
        node, sample = self.form.root, 0
        while node.kind != "predicate":
            value, demands = (
                self.signals[node][0, sample],
                self._demands_below(node, sample, np.inf),
            )
            for child in node.children:
                deciding = demands[child][0] & (self.signals[child][0] == value)
                if deciding.any():
                    node, sample = child, int(deciding.argmax())
                    break
            else:
                return None
        return node.index, sample
