"""Funnels that the user wrote."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME
from stlguide.guided.funnels.curves import Funnels
from stlguide.guided.funnels.table import PredicateTable
from stlguide.runtime.errors import located

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Written:
    """Curves (len(rows), samples) for some `rows` of a table of predicates."""

    rows: list[int]
    lower: np.ndarray
    width: np.ndarray
    level: float  # a curve this high means that the task needs the predicate there

    @classmethod
    def of(cls, table: PredicateTable) -> Self | None:
        problem = table.problem
        rows, lowers, widths = [], [], []
        for funnel in problem.funnels:
            with located(f"the funnel of {funnel.predicate}"):
                rows.append(table.row_of(funnel.predicate))
            curves = Tape([TIME], [funnel.lower, funnel.upper or funnel.lower])
            lower, upper = curves.stacked(problem.times)
            lowers.append(lower)
            widths.append(
                np.subtract(upper, lower, out=np.zeros_like(lower), where=lower > -np.inf)
            )
        return (
            cls(rows, np.array(lowers), np.array(widths), problem.min_robustness) if rows else None
        )

    def replace_in(self, derived: Funnels, lift: np.ndarray) -> Funnels:
        lower, width, required = derived.lower.copy(), derived.width.copy(), derived.required.copy()
        lower[self.rows] = self.lower[:, None] + lift[self.rows, :, None]
        width[self.rows] = self.width[:, None]
        required[self.rows] = self.lower[:, None] >= self.level - _ROUNDING
        return Funnels(lower, width, required)
