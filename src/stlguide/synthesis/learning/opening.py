"""Where learning starts: the first candidates, their parameters, and how widely to explore."""

from collections.abc import Sequence

import numpy as np

from stlguide.funnels.derive import Outline
from stlguide.funnels.written import Written
from stlguide.synthesis.learning import X
from stlguide.synthesis.learning import candidate as at
from stlguide.synthesis.learning.candidate import Candidate, Trial
from stlguide.synthesis.learning.objective import Objective
from stlguide.synthesis.learning.settings import Settings
from stlguide.synthesis.learning.steering import Steering
from stlguide.verify import Run

_KNOTS = 8
_AHEAD = 0.06  # of the horizon
# A network plans its own pace, so its ramps only have to catch it if it falls far behind.
_NETWORK_DEPTH = 2.5


class Opening:
    def __init__(
        self, objective: Objective, steering: Steering, settings: Settings, runs: Sequence[Run]
    ) -> None:
        self._objective, self._steering, self._settings = objective, steering, settings
        table, problem = objective.table, objective.problem
        self._values = (
            min(X.get("knots", _KNOTS), problem.steps)
            if settings.noise == "knots"
            else problem.steps
        )
        self.entries: list[tuple[Candidate, np.ndarray]] = []
        for run in runs:
            margins = objective.score(run.states[None], run.inputs[None])[3][0]
            seeded = Candidate(self._outline(margins), inputs=run.inputs)
            self._enter(seeded, straightness=0)
            self._enter(seeded, straightness=0, depth=1.5, ahead=0)

        outline, written = self._outline(table.at_rest()), Written.of(table)
        trained = steering.name == "network" and not settings.additive
        depth = _NETWORK_DEPTH if trained else 1
        for route in range(steering.routes):
            self._enter(Candidate(outline, written, route=route), depth=depth)
        if settings.search_funnels:
            derived = Candidate(outline)
            if len(outline.events):
                for earlier in (0.3, 0.6):
                    self._enter(derived, depth=depth, delay=-earlier * outline.events[0])
            if not steering.lookahead.direct:
                for ahead in (0.5, 2):
                    self._enter(derived, depth=depth, ahead=ahead)

    def deviation(self, typical: Trial | None) -> np.ndarray:
        """Of each parameter. Noise on the inputs is sized to those of a `typical` rollout."""
        problem, settings = self._objective.problem, self._settings
        scale = self._steering.lookahead.scale
        size = scale * X.get("first", 0.3)
        if typical is not None and np.isfinite(typical.cost) and self._steering.name != "none":
            used = np.sqrt(np.mean((typical.inputs / scale) ** 2))
            size = scale * max(used, 0.02)
        deviation = np.r_[
            np.zeros(at.FEEDFORWARD.start), np.tile(settings.spread * size, self._values)
        ]
        if settings.search_funnels and self._steering.name != "none":
            deviation[at.DEPTH], deviation[at.STRAIGHTNESS] = X.get("depth", 0.04), 0.2
            deviation[[at.LIFT_TO_REACH, at.LIFT_TO_KEEP]] = 0.7
            deviation[at.SAG] = X.get("sag", 0.15)
            deviation[at.AHEAD] = 0.2
            deviation[at.DELAYS] = max(X.get("delay", 0.04) * problem.steps, 0.6)
        return deviation

    def _outline(self, margins: np.ndarray) -> Outline:
        table, level = self._objective.table, self._objective.problem.min_robustness
        return Outline(table, table.schedule(margins[:, None], level)[:, 0], margins, level)

    def _enter(
        self,
        candidate: Candidate,
        depth: float = 1,
        straightness: float = 1,
        ahead: float = 1,
        delay: float = 0,
    ) -> None:
        objective, lookahead = self._objective, self._steering.lookahead
        row = np.zeros(at.FEEDFORWARD.start + self._values * len(lookahead.scale))
        exact = lookahead.direct and objective.problem.cost
        lift = objective.length * (1e-4 if exact else X.get("lift", 3e-3))
        steps = np.clip(ahead * _AHEAD * objective.problem.steps, lookahead.fewest, lookahead.most)
        row[[at.DEPTH, at.LIFT_TO_REACH, at.LIFT_TO_KEEP, at.AHEAD]] = np.log(
            [depth, lift, lift, steps]
        )
        row[at.STRAIGHTNESS], row[at.DELAYS] = straightness, delay
        self.entries.append((candidate, row[None]))
