"""Schedules: which predicate must hold at which sample.

A schedule settles every choice in a formula: the branch of each `or`, and the sample at which each
`eventually` and `until` is met. Whatever keeps the scheduled predicates above a margin satisfies
the formula with that margin. Every trajectory has a best schedule, read off the arg-max choices
of its robustness, and the least margin on that schedule is its robustness.

Arrays have time on the last axis and a batch of trajectories before it.
"""

from collections.abc import Mapping
from functools import reduce
from typing import Self

import numpy as np

from stlguide.expr.tape import tape_of
from stlguide.stl.kernel import witnesses
from stlguide.stl.normal import Node, NormalForm
from stlguide.stl.timeline import Timeline

_TIE = 1e-7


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
        self.form, self.timeline, self._unseen = form, timeline, unseen
        self.margins, self._frugal = np.fmax(margins, -np.inf), frugal
        self.signals: dict[Node, np.ndarray] = {}
        for node in form.root.walk():
            self.signals[node] = self._robustness(node)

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

    @property
    def robustness(self) -> np.ndarray:
        """Of the whole formula, (batch,). Where it is -inf, no schedule implies the formula."""
        return self.signals[self.form.root][:, 0]

    def demands(self, enough: float = np.inf) -> dict[Node, np.ndarray]:
        """For each node, the samples at which the best schedule requires it.

        Margins above `enough` count as equal, which lets one sample serve many windows.
        """
        start = np.zeros(self.margins.shape[1:], bool)
        start[:, 0] = True
        return self._demands_below(self.form.root, start, enough)

    def _demands_below(
        self, top: Node, demand: np.ndarray, enough: float
    ) -> dict[Node, np.ndarray]:
        demands, waiting = {top: demand}, [top]
        while waiting:
            if (node := waiting.pop()).children:
                below = self._pass_down(node, demands[node], enough)
                demands.update(zip(node.children, below, strict=True))
                waiting += node.children
        return demands

    def schedule(self, enough: float = np.inf) -> np.ndarray:
        """Whether each predicate must hold at each sample, in the shape of `margins`."""
        return self.required(self.demands(enough))

    def required(self, demands: dict[Node, np.ndarray]) -> np.ndarray:
        """The schedule that `demands` make."""
        required = np.zeros(self.margins.shape, bool)
        for node, demand in demands.items():
            if node.kind == "predicate":
                required[node.index] |= demand
        return required

    def bridges(
        self, demands: dict[Node, np.ndarray], kept: list[Node], held: np.ndarray, enough: float
    ) -> np.ndarray:
        """For each step, the predicates that carry the `kept` nodes from one sample to the next.

        Both ends of a step share one branch of every `or`, so no step can jump through a wall. The
        predicates that are `held` read an input, and are judged by the first sample. A temporal
        branch needs one end of the step only; where it is chosen, that is added to `demands`.
        """
        margins = np.minimum(self.margins[..., :-1], self.margins[..., 1:])
        margins[held] = self.margins[held, :, :-1]
        required = np.zeros(margins.shape, bool)
        for top in kept:
            waiting = [(top, demands[top][:, :-1] & demands[top][:, 1:])]
            while waiting:
                node, steps = waiting.pop()
                if node.kind == "predicate":
                    required[node.index] |= steps
                elif node.kind == "or":
                    values = [self._over_step(child, margins, demands) for child in node.children]
                    best = np.argmax(values, axis=0)
                    waiting += [(c, steps & (best == i)) for i, c in enumerate(node.children)][::-1]
                elif node.kind == "and":
                    waiting += [(child, steps) for child in node.children[::-1]]
                else:
                    self._demand_an_end(node, steps, demands, enough)
        return required

    def _over_step(
        self, node: Node, margins: np.ndarray, demands: dict[Node, np.ndarray]
    ) -> np.ndarray:
        if node.kind == "predicate":
            return margins[node.index]
        if node.kind in ("and", "or"):
            pick = np.minimum if node.kind == "and" else np.maximum
            return reduce(pick, (self._over_step(c, margins, demands) for c in node.children))
        values, due = self.signals[node], demands[node]
        return np.where(due[:, :-1] | due[:, 1:], np.inf, np.maximum(values[:, :-1], values[:, 1:]))

    def _demand_an_end(
        self, node: Node, steps: np.ndarray, demands: dict[Node, np.ndarray], enough: float
    ) -> None:
        """The better end of each of the `steps` that has neither yet."""
        values, due = self.signals[node], demands[node]
        if (steps := steps & ~(due[:, :-1] | due[:, 1:])).any():
            later, more = values[:, 1:] > values[:, :-1], np.zeros_like(due)
            more[:, :-1] = steps & ~later
            more[:, 1:] |= steps & later
            for below, demand in self._demands_below(node, more, enough).items():
                demands[below] = demands[below] | demand

    def weakest(self) -> tuple[int, int] | None:
        """The predicate and sample that decide the first trajectory, or None if no sample does."""
        node, sample = self.form.root, 0
        while node.kind != "predicate":
            demand = np.zeros(self.margins.shape[1:], bool)
            demand[0, sample] = True
            value = self.signals[node][0, sample]
            for child, below in zip(node.children, self._pass_down(node, demand), strict=True):
                deciding = below[0] & (self.signals[child][0] == value)
                if deciding.any():
                    node, sample = child, int(deciding.argmax())
                    break
            else:
                return None
        return node.index, sample

    def _robustness(self, node: Node) -> np.ndarray:
        parts = [self.signals[child] for child in node.children]
        line, window, unseen = self.timeline, node.window, self._unseen
        match node.kind:
            case "predicate":
                return self.margins[node.index]
            case "and" | "or":
                return reduce(np.minimum if node.kind == "and" else np.maximum, parts)
            case "always":
                return line.minimum(parts[0], window, unseen)
            case "eventually":
                return line.maximum(parts[0], window, unseen)
            case "until":
                return line.until(parts[0], parts[1], window, unseen, node.inclusive)
            case "release":
                return -line.until(-parts[0], -parts[1], window, -unseen, node.inclusive)

    def _pass_down(
        self, node: Node, demand: np.ndarray, enough: float = np.inf
    ) -> list[np.ndarray]:
        """The samples at which each child must hold for `node` to hold at those in `demand`."""
        if node.kind in ("predicate", "and") or not demand.any():
            return [demand] * len(node.children)
        if node.kind == "or":
            best = np.argmax([self.signals[child] for child in node.children], axis=0)
            return [demand & (best == place) for place in range(len(node.children))]
        if node.kind == "always":
            return [self._spread(node, demand)]
        return self._choose_witnesses(node, demand, enough)

    def _spread(self, node: Node, demand: np.ndarray) -> np.ndarray:
        """The samples in the window of any demanded sample."""
        first, last = self.timeline.span(node.window)
        samples = np.arange(demand.shape[-1])
        before = np.zeros((len(demand), len(samples) + 1), np.int32)
        np.cumsum(demand, axis=-1, out=before[:, 1:])
        opened, closed = first.searchsorted(samples, "right"), last.searchsorted(samples)
        return before[:, opened] > before[:, closed]

    def _choose_witnesses(self, node: Node, demand: np.ndarray, enough: float) -> list[np.ndarray]:
        # For `until` the right side is the event and the left is kept; `release` swaps them.
        order = node.children[::-1] if node.kind == "until" else node.children
        event, kept = (np.asarray(self.signals[side], float) for side in (order[0], order[-1]))
        throughout = np.zeros_like(demand)
        if node.kind == "release":  # where the kept side lasts, no event is needed
            lasting = self.timeline.minimum(kept, node.window, self._unseen)
            throughout = demand & (lasting >= np.minimum(self.signals[node], enough))
        first, last = (side.astype(np.longlong) for side in self.timeline.span(node.window))
        overlap = node.inclusive == (node.kind == "until")
        open_ = (demand & ~throughout).view(np.uint8)
        if not self._frugal:  # a polished plan may be a hair short
            enough -= _TIE * min(abs(event).max(), 1)
        soonest = self._frugal and node.kind != "eventually" and order[0].margin is not None
        at_event, waiting = witnesses(
            open_, event, kept, first, last, node.kind, overlap, enough, soonest
        )
        if node.kind == "release":
            return [at_event, waiting | self._spread(node, throughout)]
        return [waiting, at_event] if node.kind == "until" else [at_event]
