"""A candidate: one schedule and one route, with a search over its funnels and feedforward."""

from dataclasses import dataclass, replace

import numpy as np

from stlguide.funnels.curves import Funnels
from stlguide.funnels.derive import MOST_EVENTS, Outline, Shape
from stlguide.funnels.written import Written

# Places in the vector of parameters. The first four are logarithms.
DEPTH, LIFT_TO_REACH, LIFT_TO_KEEP, AHEAD, SAG, STRAIGHTNESS = range(6)
DELAYS = slice(6, 6 + MOST_EVENTS)
FEEDFORWARD = slice(DELAYS.stop, None)


@dataclass(frozen=True, eq=False)
class Candidate:
    outline: Outline
    written: Written | None = None  # the user's own funnels, which replace the derived ones
    inputs: np.ndarray | None = None  # (steps, m): a feedforward that the search adds to
    route: int = 0  # of a network

    def funnels(self, parameters: np.ndarray, least_lift: float, width: float) -> Funnels:
        """For each row of `parameters`. Funnels are lifted so that errors stay within the margin."""
        kept = self.outline.required[:, :1]
        lifts = np.where(kept, parameters[:, LIFT_TO_KEEP], parameters[:, LIFT_TO_REACH])
        shape = Shape(
            delays=parameters[:, DELAYS][:, : len(self.outline.events)],
            depth=np.exp(parameters[:, DEPTH]),
            sag=np.maximum(parameters[:, SAG], -1),
            straightness=np.clip(parameters[:, STRAIGHTNESS], 0, 1),
            lift=least_lift + np.exp(lifts),
        )
        funnels = self.outline.funnels(shape, width)
        return self.written.replace_in(funnels, shape.lift) if self.written else funnels

    def adapted(self, margins: np.ndarray, level: float) -> "Candidate":
        """With funnels that follow the `margins` (predicates, samples) of one of its rollouts."""
        table = self.outline.table
        required = table.schedule(margins[:, None], level)[:, 0]
        return replace(self, outline=Outline(table, required, margins, level), written=None)


@dataclass(frozen=True, eq=False)
class Trial:
    """One rollout, and how it did."""

    candidate: Candidate
    parameters: np.ndarray
    cost: float  # minus the robustness, if the problem has no cost
    robustness: float
    broken: float  # the sum over the limits on states of how far each is broken
    margins: np.ndarray  # (predicates, samples)
    inputs: np.ndarray  # (steps, m)
