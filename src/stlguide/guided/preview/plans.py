"""The cheapest inputs that keep a local model above the floors of a schedule.

It is a least-distance problem, solved by non-negative least squares (Lawson and Hanson). Only
rows that a solution breaks are added, as cutting planes, so few of the many ever enter.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from stlguide.control.gains import finite
from stlguide.guided.preview.demands import Demands, Release
from stlguide.guided.preview.model import LocalModel

_ROUNDS, _STRETCHES, _MOST_CUTS = 12, 40, 60
_GIVE = 1e-3  # its square is the typical margins by which a row yields to a unit multiplier
_INPUT_WEIGHT = 10  # a limit on inputs cannot yield, since they are saturated
_SATURATED, _SLACK = 0.002, 0.02  # in typical margins: left to saturation; a cut that is dropped
_TOUCHING = np.array([0, 0.1, 0.3, 1])  # shares of the way from the reference to a plan


@dataclass(frozen=True, eq=False)
class Plan:
    """A trajectory, predicted or run, and how it does on the schedule that has `floors`."""

    trajectory: np.ndarray
    floors: np.ndarray
    cost: float  # minus the robustness, if the problem has no cost
    violation: float  # in typical margins
    prices: np.ndarray  # (samples, rows): the multipliers, if it was planned
    objective: float = 0.0  # what the planner minimised, in typical costs


def assess(demands: Demands, trajectory: np.ndarray, floors: np.ndarray) -> Plan:
    room = np.where(floors > -np.inf, demands.margins(trajectory) - floors, np.inf)
    lack = np.maximum(-room[:, : demands.first_input].min(0), 0)
    if demands.problem.cost:
        cost = demands.cost(trajectory)
    else:
        cost = -float(room[:, : demands.first_limit].min(initial=np.inf))
    violation = float(np.linalg.norm(lack)) / demands.length
    return Plan(trajectory, floors, cost, violation, np.zeros(floors.shape))


class Planner:
    """Plans on one `model`. `unit` is a typical cost, and `damping` holds plans near the base."""

    def __init__(self, demands: Demands, model: LocalModel, unit: float, damping: float) -> None:
        self._demands, self.model = demands, model
        response, size = model.response, model.size
        slope, curvature = demands.expansion(model.base, size)
        curvature = curvature / unit + np.diag(damping / len(response) / size**2)
        flat = response.reshape(-1, response.shape[-1])
        hessian = flat.T @ (curvature @ response).reshape(flat.shape)
        values, vectors = np.linalg.eigh(finite(hessian + hessian.T))
        # In these variables the objective is half the squared distance from the free optimum.
        whitening = vectors / np.sqrt(np.maximum(abs(values), 1e-12 * abs(values).max()) / 2)
        self._response = (flat @ whitening).reshape(response.shape)
        self._free = model.base - self._response @ (slope.ravel() @ flat @ whitening / unit)

    def along(
        self,
        reference: np.ndarray,
        lift: float,
        release: Release | None = None,
        cutoff: float = np.inf,
    ) -> Plan:
        """On the schedule of `reference` and its side of each obstacle, with `lift` to spare.

        It gives up once the objective, which only rises, has passed `cutoff`.
        """
        demands, length = self._demands, self._demands.length
        floors = demands.floors(reference, release)
        rows = np.arange(floors.shape[1])
        soft = rows < demands.first_input
        wanted, weight = floors + lift * soft, np.where(soft, 1, _INPUT_WEIGHT) / length
        allowed = np.where(soft, lift / 2, _SATURATED * length)
        # With no cost, one more variable raises the task's floors, and would like to by a length.
        raised = length * (rows < demands.first_limit) * (not demands.problem.cost)
        places, cuts = np.zeros((2, 0), int), np.zeros((0, self._response.shape[-1] + 2))
        trajectory, rise, prices, objective = self._free, 1.0, np.zeros(0), 0.0
        for _ in range(_ROUNDS):
            lack = wanted + rise * raised - demands.margins(trajectory)
            lack[tuple(places)] -= 1.5 * prices * _GIVE**2 / weight[places[1]]  # what has yielded
            at, row = new = _worst(np.where(lack > allowed, lack, 0))
            if not len(at) or objective > cutoff:
                break
            value, slope = self._tangents(reference, trajectory, at, row, lift / 4)
            normal = (slope[:, None] @ self._response[at])[:, 0]
            bound = wanted[at, row] + raised[row] - value
            cuts = np.vstack(
                [cuts, np.column_stack([normal, -raised[row], bound]) * weight[row, None]]
            )
            step, prices = _nearest(cuts, -1.0 if raised.any() else 0.0)
            trajectory, rise = self._free + self._response @ step[:-1], 1 + step[-1]
            objective = (step @ step + _GIVE**2 * prices @ prices) / 2
            kept = cuts[:, :-1] @ step - cuts[:, -1] < _SLACK
            places, cuts, prices = np.hstack([places, new])[:, kept], cuts[kept], prices[kept]
        plan = assess(demands, trajectory, floors)
        np.add.at(plan.prices, tuple(places), prices)
        return replace(plan, objective=objective)

    def _tangents(
        self, reference: np.ndarray, plan: np.ndarray, at: np.ndarray, row: np.ndarray, error: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each sample and row, a tangent's value at the free optimum, and its slope.

        That at the reference keeps its side of an obstacle. Round a goal it is too loose, so there
        it is the tangent nearest the plan which does not underrate the reference.
        """
        way, each = (plan - reference)[at], np.arange(len(at))
        points = reference[at] + _TOUCHING[:, None, None] * way
        values, slopes = self._demands.linearise(points, at, row)
        rates = np.sum(slopes * way, axis=-1)
        fair = values - _TOUCHING[:, None] * rates >= values[0] - error
        chosen = fair.cumprod(0).sum(0).clip(1) - 1
        chosen[values[0] + rates[0] <= values[-1] + error] = 0
        slope = slopes[chosen, each]
        ahead = np.sum(slope * (self._free[at] - points[chosen, each]), axis=1)
        return finite(values[chosen, each] + ahead), slope


def _worst(lack: np.ndarray) -> np.ndarray:
    """(2, cuts): the sample and row of the largest lack of each row in each stretch of time."""
    at, row = np.nonzero(lack)
    order = np.argsort(-lack[at, row])
    stretches = at[order] * _STRETCHES // len(lack) * lack.shape[1] + row[order]
    chosen = order[np.sort(np.unique(stretches, return_index=True)[1])[:_MOST_CUTS]]
    return np.array([at[chosen], row[chosen]])


def _nearest(cuts: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The shortest v that all but meets `normal @ v >= bound` for each cut; their multipliers.

    A cut is a normal and then its bound. The last entry of v is at least `floor`.
    """
    count, width = len(cuts), cuts.shape[1] - 1
    matrix, target = np.zeros((width + 1 + count, count + 1)), np.zeros(width + 1 + count)
    matrix[: width + 1, :count], matrix[width - 1 : width + 1, count] = finite(cuts.T), (1, floor)
    np.fill_diagonal(matrix[width + 1 :], _GIVE)
    target[width] = 1
    try:
        shares, distance = nnls(matrix, target, maxiter=20 * count + 20)
    except RuntimeError:  # it cycles, as on the model of a rollout that ran wild
        return np.full(width, np.nan), np.zeros(count)
    prices = shares / distance**2
    return matrix[:width] @ prices, prices[:count]
