"""A batch of trajectories, linearised, and the Newton step from there."""

from dataclasses import dataclass

import numpy as np

from stlguide.ocp.band import Band, Entries, dominance, solve_band
from stlguide.ocp.constraints import Block
from stlguide.ocp.program import Program

_MOST_FACTORISATIONS = 12


class Linearisation:
    """Cost, dynamics and rows at `points`, (batch, stages, variables). Costs are in `cost_size`.

    `rounding` (batch, 1) is the share of `row_size` within which norms are rounded off.
    """

    def __init__(
        self,
        program: Program,
        blocks: list[Block],
        points: np.ndarray,
        cost_size: float,
        rounding: np.ndarray,
        row_size: np.ndarray,
    ) -> None:
        self.points, self.blocks = points, blocks
        self.cost, self.gradient, self.cost_bends = program.cost(points, 1 / cost_size, rounding)
        self.defect, self.jacobian = program.defects(points)
        # By how much the dynamics are broken, summed in typical sizes.
        self.defect_norm = abs(self.defect).reshape(len(points), -1) @ program.per_defect_size
        self.value = np.empty_like(row_size)
        self.slopes, self.bends = [], []
        for block in blocks:
            tip = rounding * row_size[:, block.columns]
            value, slopes, bends = block.function(
                *points.take(block.places), *block.parameters, tip
            )
            self.value[:, block.columns] = value
            self.slopes.append(slopes)
            self.bends.append(bends)

    def rows_after(self, step: np.ndarray) -> np.ndarray:
        """By how much a step changes each row, to first order."""
        change = np.empty_like(self.value)
        for block, slopes in zip(self.blocks, self.slopes, strict=True):
            change[:, block.columns] = (slopes * step.take(block.places)).sum(0)
        return change

    def defect_after(self, step: np.ndarray) -> np.ndarray:
        carried = self.defect.shape[-1]
        return self.defect + step[:, 1:, :carried] - _apply(self.jacobian, step[:, :-1])


@dataclass(frozen=True)
class RowTerms:
    """What the rows add to a Newton step, each (batch, rows)."""

    dual: np.ndarray  # weighs their curvature
    stiffness: np.ndarray  # weighs the square of their slopes
    push: np.ndarray  # weighs their slopes on the right-hand side


def newton_step(
    program: Program,
    band: Band,
    at: Linearisation,
    costate: np.ndarray,
    rows: RowTerms | None,
    damping: np.ndarray,
    convexity: np.ndarray,
    active: np.ndarray,
    force: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The step of the `active` candidates, with `damping` on the diagonal and `force` pulling.

    Curvature is made convex only as far as it has to be: `convexity`, the share of `dominance`
    that each candidate needed, is updated in place.
    """
    shape = at.points.shape
    right = force - at.gradient
    tension = costate + band.stiffness * at.defect
    right[:, 1:, : program.carried] -= tension
    right[:, :-1] += _apply(np.swapaxes(at.jacobian, -1, -2), tension)
    matrix = band.start(at.jacobian, len(right))
    matrix.reshape(*shape, -1)[..., 0] += damping

    stage_bends = [*at.cost_bends, *program.dynamics_bends(at.points, costate)]
    stage_starts = np.arange(0, right.size, shape[-1]).reshape(shape[:2])
    curvature: list[Entries] = [
        (
            pairs[0, :, None, None] + stage_starts[:, stages],
            pairs[1, :, None, None] + stage_starts[:, stages],
            values,
        )
        for pairs, stages, values in stage_bends
        if pairs.size
    ]
    if rows is not None:
        for block, slopes, bends in zip(at.blocks, at.slopes, at.bends, strict=True):
            pushes = slopes * rows.push[:, block.columns]
            np.add.at(right.reshape(-1), block.places.ravel(), pushes.ravel())
            first, second = block.pairs
            weighted = slopes * rows.stiffness[:, block.columns]
            band.add(matrix, (*block.square, weighted.take(first, 0) * slopes.take(second, 0)))
            if len(bends):
                curvature.append((*block.bent, -rows.dual[:, block.columns] * bends))
    for entries in curvature:
        band.add(matrix, entries)

    right = right.reshape(len(right), -1)
    step, lacking = np.zeros_like(right), None
    convexity *= (convexity > 0.05) / 3
    for b in np.flatnonzero(active).tolist():
        added = 0.0
        for failures in range(_MOST_FACTORISATIONS):
            if (wanted := convexity[b]) > added:
                if lacking is None:
                    lacking = dominance(curvature, right.shape, program.size)
                matrix[b, :, 0] += (wanted - added) * lacking[b]
                added = wanted
            if (solution := solve_band(matrix[b], right[b])) is not None:
                step[b] = solution
                break
            if wanted == 1:  # convex, and still lost to rounding
                matrix[b, :, 0] *= 1 + 1e-15 * 8**failures
            convexity[b] = min(1, max(3 * wanted, 0.12))
    step = step.reshape(shape)
    step[:, 0, program.states] = 0
    return step


def _apply(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if matrix.ndim == 2:
        return vectors @ matrix.T
    return np.einsum("bkij,bkj->bki", matrix, vectors)
