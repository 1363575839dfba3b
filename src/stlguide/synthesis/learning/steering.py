"""From funnels and feedforward inputs to policies, with the guide that the user chose."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from stlguide.controllers.controller import Signature
from stlguide.controllers.guide_file import load_guide
from stlguide.controllers.guided import GuidedController
from stlguide.funnels.curves import Funnels
from stlguide.funnels.table import PredicateTable
from stlguide.guides.cues import Cues, funnel_cues
from stlguide.guides.guide import Guide
from stlguide.guides.law import build_law, lookahead_for

GuideChoice = str | PathLike[str] | Guide


class Steering:
    def __init__(self, table: PredicateTable, guide: GuideChoice, additive: bool) -> None:
        self.problem = problem = table.problem
        self.weights: dict[str, np.ndarray] = {}
        self.routes, margins = 1, table.margins
        self._rows = list(range(len(margins)))
        if guide in ("none", "ppc"):
            self.name = str(guide)
            self.law = build_law(problem.system, problem.dt, margins, self.name, additive)
        else:
            guide = guide if isinstance(guide, Guide) else load_guide(guide)
            guide.purpose.check(problem.system, problem.dt)
            if guide.purpose.margins:
                self._rows, margins = guide.purpose.rows(table), guide.purpose.margins
            self.name, self.weights, self.routes = (
                "network",
                {**guide.weights},
                guide.blueprint.routes,
            )
            self.law = build_law(problem.system, problem.dt, margins, guide.blueprint, additive)
        self._count = len(margins)
        self.lookahead = lookahead_for(problem.system, problem.dt, margins)

    def cues(
        self,
        funnels: Funnels,
        feedforward: np.ndarray,
        ahead: np.ndarray,
        route: np.ndarray,
        clearance: np.ndarray,
    ) -> Cues:
        """`clearance` is what to keep from the limits on states. The last three are (batch,)."""
        lookahead, wanted = self.lookahead, self.law.tables
        ahead = np.clip(np.round(ahead), lookahead.fewest, lookahead.most).astype(int)
        spread = funnels.spread_over(self._rows, self._count)
        own = {
            "feedforward": feedforward,
            "route": (np.arange(self.routes)[:, None] == route)[None],
            "clearance": clearance[None, None],
        }
        cues = funnel_cues(spread, wanted, ahead, lookahead.fewest, self.problem.dt)
        return cues | {name: np.float32(own[name]) for name in own if name in wanted}  # type: ignore[misc]


@dataclass(frozen=True)
class Batch:
    """Policies to try."""

    steering: Steering
    funnels: Funnels
    cues: Cues

    def __len__(self) -> int:
        return self.funnels.lower.shape[1]

    def controller(self, lane: int) -> GuidedController:
        steering = self.steering
        cues = {name: table[..., lane].copy() for name, table in self.cues.items()}
        return GuidedController(
            Signature.of(steering.problem), steering.law, cues, steering.weights
        )
