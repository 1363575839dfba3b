"""From funnels and feedforward inputs to policies, with the guide that the user chose."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stlguide.control.controller import Signature
from stlguide.control.guided import GuidedController
from stlguide.control.law import References
from stlguide.guided.funnels.curves import Funnels
from stlguide.guided.funnels.table import PredicateTable
from stlguide.guided.guides.guide import Guide, load_guide
from stlguide.guided.guides.law import build_law, lookahead_for
from stlguide.guided.guides.references import funnel_references, plan_references, route_references
from stlguide.runtime.entries import check_type
from stlguide.runtime.errors import InputError, unknown

GuideChoice = str | PathLike[str] | Guide
_ANALYTIC = ("none", "ppc")


@dataclass(frozen=True)
class Lanes:
    """What each policy of a batch has besides its funnels."""

    feedforward: np.ndarray  # (steps, m, batch)
    paths: list[Any]  # to pursue: (n, samples), or None
    plans: list[Any]  # to track: states and gains, or None
    ahead: np.ndarray  # (batch,): steps to look ahead
    route: np.ndarray  # (batch,): of a network
    clearance: np.ndarray  # (batch,): to keep from the limits on states


class Steering:
    def __init__(
        self, table: PredicateTable, guide: GuideChoice, additive: bool, previewed: bool
    ) -> None:
        check_type("guide", guide, str | PathLike | Guide, "a name, a Guide or its file")
        self.problem = problem = table.problem
        self.weights: dict[str, np.ndarray] = {}
        self.routes, margins = 1, table.margins
        self._rows = list(range(len(margins)))
        self.model = None
        if guide not in _ANALYTIC:
            guide = guide if isinstance(guide, Guide) else _loaded(guide)
            guide.purpose.check(problem.system, problem.dt)
            self.model = guide.step_model(problem.system)
        if not (isinstance(guide, Guide) and guide.blueprint):
            self.name = "network" if self.model else str(guide)
            closed_form = "none" if problem.system.simulator else self.name  # or see `Prober`
            self.law = build_law(
                problem.system, problem.dt, margins, closed_form, additive, previewed
            )
        else:
            if guide.purpose.margins:
                self._rows, margins = guide.purpose.rows(table), guide.purpose.margins
            self.name, self.weights, self.routes = (
                "network",
                {**guide.weights},
                guide.blueprint.routes,
            )
            self.law = build_law(
                problem.system, problem.dt, margins, guide.blueprint, additive, previewed
            )
            shapes = {name: values.shape for name, values in self.weights.items()}
            if self.law.architecture and shapes != self.law.architecture.shapes(
                len(self.law.features)
            ):
                raise InputError("the guide's weights do not fit its network: train it again")
        self._count = len(margins)
        self.lookahead = lookahead_for(problem.system, problem.dt, margins)
        if self.name == "ppc" and not problem.system.simulator:
            self.routes += self.lookahead.has_reverse

    def references(self, funnels: Funnels, lanes: Lanes) -> References:
        lookahead, wanted, problem = self.lookahead, self.law.tables, self.problem
        ahead = np.clip(np.round(lanes.ahead), lookahead.fewest, lookahead.most).astype(int)
        pursued, path = np.array([path is not None for path in lanes.paths]), None
        # Closing the whole way in a single step would cancel the feedforward.
        share = np.minimum(1 / lanes.ahead, 1) if lookahead.direct else np.ones(len(ahead))
        if "path" in wanted:
            path = np.zeros((len(lookahead.coordinates), len(ahead), problem.steps + 1), np.float32)
            for lane in np.flatnonzero(pursued):
                path[:, lane] = points = lanes.paths[lane][lookahead.coordinates]
                path[:, lane, 1:] += (1 / share[lane] - 1) * np.diff(points)
        own = {
            "feedforward": lanes.feedforward,
            **route_references(lanes.route, self.routes),
            "clearance": lanes.clearance[None, None],
            "pursuit": np.array([[pursued, share]]),
        }
        if "planned" in wanted:
            steps, m, _ = lanes.feedforward.shape
            own |= plan_references(lanes.plans, steps, m, len(problem.start))
        spread = funnels.spread_over(self._rows, self._count)
        references = funnel_references(spread, wanted, ahead, lookahead.fewest, problem.dt, path)
        return references | {name: own[name].astype(np.float32) for name in own if name in wanted}


def _loaded(path: str | PathLike[str]) -> Guide:
    if not Path(path).exists():
        raise InputError(f"{path}: no such file, and {unknown('guide', str(path), _ANALYTIC)}")
    return load_guide(path)


@dataclass(frozen=True)
class Batch:
    """Policies to try."""

    steering: Steering
    funnels: Funnels
    references: References

    def __len__(self) -> int:
        return self.funnels.lower.shape[1]

    def controller(self, lane: int) -> GuidedController:
        steering = self.steering
        references = {name: table[..., lane].copy() for name, table in self.references.items()}
        return GuidedController(
            Signature.of(steering.problem), steering.law, references, steering.weights
        )
