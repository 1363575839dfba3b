"""A candidate: one schedule and one route, with a search over its funnels and feedforward."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stlguide.guided.funnels.curves import Funnels
from stlguide.guided.funnels.derive import MOST_EVENTS, Outline, Shape
from stlguide.guided.funnels.written import Written

# Places in the vector of parameters. The first four are logarithms.
DEPTH, LIFT_TO_REACH, LIFT_TO_KEEP, AHEAD, SAG, STRAIGHTNESS = range(6)
DELAYS = slice(6, 6 + MOST_EVENTS)
FEEDFORWARD = slice(DELAYS.stop, None)


@dataclass(frozen=True, eq=False)
class Candidate:
    outline: Outline
    written: Written | None = None  # the user's own funnels, which replace the derived ones
    inputs: np.ndarray | None = None  # (steps, m): a feedforward that the search adds to
    path: np.ndarray | None = None  # (n, samples): a sketch to pursue
    route: int = 0  # of a network
    # The states (steps, n) that `inputs` are planned to give, and gains (steps, m, n) to hold them.
    plan: tuple[np.ndarray, np.ndarray] | None = None

    def realise(
        self, parameters: np.ndarray, least_lift: float, width: float
    ) -> tuple[Funnels, list[np.ndarray | None]]:
        """The funnels and the path for each row of `parameters`."""
        kept = self.outline.required[:, :1]
        lifts = np.where(kept, parameters[:, LIFT_TO_KEEP], parameters[:, LIFT_TO_REACH])
        shape = Shape(
            delays=self._delays(parameters),
            depth=np.exp(parameters[:, DEPTH]),
            sag=np.maximum(parameters[:, SAG], -1),
            straightness=np.clip(parameters[:, STRAIGHTNESS], 0, 1),
            lift=least_lift + np.exp(lifts),
        )
        funnels = self.outline.funnels(shape, width)
        if self.written:
            funnels = self.written.replace_in(funnels, shape.lift)
        return funnels, [self._path(delays) for delays in shape.delays]

    def adapted(
        self, trial: "Sample", level: float, small: float
    ) -> tuple["Candidate", np.ndarray]:
        """A candidate with the schedule and margins of one of this one's trials; its parameters.

        If the trial fell short by a `small` amount, the funnels are lifted to make up for it.
        """
        outline = Outline.read_off(self.outline.table, trial.margins, level)
        path = self._path(self._delays(trial.parameters[None])[0])
        parameters = trial.parameters.copy()
        parameters[DELAYS] = 0
        for place, missing in (
            (LIFT_TO_REACH, level - trial.robustness),
            (LIFT_TO_KEEP, max(trial.broken, level - trial.robustness)),
        ):
            if 0 < missing < small:
                parameters[place] = np.log(np.exp(parameters[place]) + 1.5 * missing)
        return replace(self, outline=outline, written=None, path=path), parameters

    def _delays(self, parameters: np.ndarray) -> np.ndarray:
        return self.outline.admissible(parameters[:, DELAYS][:, : len(self.outline.events)])

    def _path(self, delays: np.ndarray) -> np.ndarray | None:
        return None if self.path is None else self.outline.retimed(self.path, delays)


@dataclass(frozen=True, eq=False)
class Sample:
    """One rollout, and how it did."""

    candidate: Candidate
    parameters: np.ndarray
    cost: float  # minus the robustness, if the problem has no cost
    robustness: float
    broken: float  # how far limits on states, and conditions between samples, are broken
    margins: np.ndarray  # (predicates, samples)
    states: np.ndarray  # (samples, n)
    inputs: np.ndarray  # (steps, m)

    @cached_property
    def trajectory(self) -> np.ndarray:
        """(samples, n + m): the states and inputs, with the last input repeated."""
        return np.hstack([self.states, np.vstack([self.inputs, self.inputs[-1]])])


# A candidate, and rows of parameters to try it with.
Group = tuple[Candidate, np.ndarray]
