"""A problem on one grid as a smooth program.

Where robustness is maximised, it is one more variable. The table of rows holds the task's pieces,
the limits' pieces, and then rows whose levels never change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from stlguide.expr.calculus import terms
from stlguide.expr.operators import ZERO, plus, times
from stlguide.expr.tape import tape_of
from stlguide.expr.tree import TIME, Expr, nodes, number, signal
from stlguide.models.dynamics import Dynamics
from stlguide.models.saturation import Saturation
from stlguide.ocp.constraints import following, reads_any
from stlguide.ocp.program import Program
from stlguide.planning import settings
from stlguide.problem.problem import Cost, Problem
from stlguide.stl.predicates import split_kinks

ROBUSTNESS = "#robustness"
_JUMPING = ("atan2", "floor", "where")


@dataclass(frozen=True)
class Sizes:
    """Typical magnitudes, which make the solver indifferent to units."""

    signals: np.ndarray  # (n + m,) the spread of each state and input
    points: np.ndarray  # (samples, n + m + 1) typical states, inputs and times
    upper_bound: float  # no trajectory has a larger robustness
    reach: np.ndarray  # (n + m,) a longer move of a sample could cross a wall unseen


@dataclass(frozen=True)
class Transcription:
    program: Program
    cost_size: float
    fixed_levels: np.ndarray  # (rows, 1, stages) of the rows from `program.first_fixed` on
    input_rows: int  # how many of those come first, and are the inputs' bounds and balls
    free_at_start: np.ndarray  # of each row before them: whether a plan can change it at the start


def transcribe(
    problem: Problem,
    dynamics: Dynamics,
    grid_times: np.ndarray,
    task: tuple[Expr, ...],
    limits: tuple[Expr, ...],
    sizes: Sizes,
    depths: np.ndarray,
    cuts: np.ndarray | None = None,
    values: Sequence[float] = (),
) -> Transcription:
    """`depths` are how far below zero each row of the `task` and the `limits` can go.

    `cuts` (C, stages, n + m + 1) are more rows, `cut . (x, u, 1) >= 0`, or NaN for none.
    `values` are those of the system's parameters.
    """
    system, cost, margin = problem.system, problem.cost, problem.min_robustness
    kinks: list[tuple[Expr, bool]] = []
    if cost is None:
        running, final = ZERO, -signal(ROBUSTNESS)
        true, ample = number(np.inf), number(2 * settings.LARGEST_ROBUSTNESS)  # rows must be finite
        task = tuple((ample if piece is true else piece) - signal(ROBUSTNESS) for piece in task)
    else:
        running, final = _lift(cost.running, False, kinks), _lift(cost.final, True, kinks)
    lead = () if cost else (ROBUSTNESS,)
    bounds, bounded = [f"#bound{i}" for i in range(len(kinks))], tuple(kink for kink, _ in kinks)
    variables = (*lead, *system.states, *system.inputs, *bounds)

    every, last = np.arange(len(grid_times)) < len(grid_times) - 1, grid_times == grid_times[-1]
    fixed = [(row, every, 0.0) for row in _input_rows(system.saturation)]
    input_rows = len(fixed)
    for bound, (kink, is_final) in zip(bounds, kinks, strict=True):
        # The multipliers of the rows under a bound add up to its weight in the cost.
        parts = kink.args if kink.op == "max" else (kink,)
        stages, weight = (last, 1.0) if is_final else (every, dynamics.dt)
        fixed += [(signal(bound) - part, stages, weight / len(parts)) for part in parts]
    if cost is None:
        # Below the floor the task's rows give way one by one, which shows what to mend.
        top = max(min(sizes.upper_bound, settings.LARGEST_ROBUSTNESS), margin)
        sides = signal(ROBUSTNESS) - margin, top + 1e-3 * abs(top) - signal(ROBUSTNESS)
        fixed += [(row, last, 0.0) for row in sides]
    table = (*task, *limits, *(row for row, *_ in fixed))

    parameters = dict(zip(system.parameters, values, strict=True))
    kink_values = tape_of((*system.signals, *parameters), bounded).stacked(*sizes.points.T, *values)
    typical = [*np.zeros((len(lead), 1)), *sizes.points.T[:-1], *kink_values]
    arguments = (*variables, *map(following, variables), TIME, *parameters)
    tape = tape_of(arguments, (*table, running, final))
    sampled = tape.stacked(*typical * 2, sizes.points[:, -1], *values)
    row_size = _near_zero(sampled[:-2])
    row_size[: len(depths)] = np.minimum(row_size[: len(depths)], settings.SIZE_A_DEPTH * depths)
    cost_size = float(_spread(grid_times[-1] * sampled[-2] + sampled[-1]))
    if cost is None:
        cost_size = 0.1 * float(np.median(row_size[: len(task)]))
    penalties = [settings.TASK_PENALTY] * len(task) + [settings.LIMIT_PENALTY] * len(limits)
    penalties += [settings.FIXED_PENALTY] * len(fixed)

    data: dict[str, np.ndarray] = {}
    for c, cut in enumerate(() if cuts is None else cuts):
        own = {f"#cut {c} {j}": column for j, column in enumerate(np.nan_to_num(cut).T)}
        *factors, offset = map(signal, own)
        row = reduce(plus, map(times, factors, map(signal, system.signals)), offset)
        fixed.append((row, np.isfinite(cut).all(1), 0.0))
        table, data, penalties = (*table, row), data | own, [*penalties, settings.LIMIT_PENALTY]

    first_fixed = len(task) + len(limits)
    program = Program(
        dynamics,
        grid_times,
        variables,
        running,
        final,
        table,
        size=np.r_[[10 * cost_size] * len(lead), sizes.signals, _spread(kink_values)],
        row_size=np.r_[row_size, np.ones(len(table) - len(row_size))],
        penalties=np.array(penalties),
        first_fixed=first_fixed,
        constants=(margin,) * len(lead),
        bounded=bounded,
        bound_weights=np.r_[np.zeros(first_fixed), [weight for *_, weight in fixed]],
        data=data,
        parameters=parameters,
        reach=sizes.reach,
        jumps=not system.continuous
        and any(node.op in _JUMPING for node in nodes(system.equations)),
        # Costs of arrival depend on the schedule alone, but they count in what is near enough.
        least_cost=0.3 if cost and cost.arrival else Program.least_cost,
        effort=_tie_break(cost) * cost_size,
    )
    levels = np.where([stages for _, stages, _ in fixed], 0, -np.inf).reshape(-1, 1, len(last))
    free = (ROBUSTNESS, *system.inputs, *map(following, system.states))
    return Transcription(
        program, cost_size, levels, input_rows, reads_any(table[:first_fixed], free)
    )


def _near_zero(values: np.ndarray) -> np.ndarray:
    """The size of each row near zero, which for a square is far below its spread."""
    spread = _spread(values)
    apart = np.sort(np.where(abs(values) > 1e-9 * spread[:, None], abs(values), np.inf))
    return np.minimum(spread, 8 * apart[:, values.shape[1] // 8])


def _spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation along the last axis, or 1 where there is none to go by."""
    finite = np.isfinite(values)
    count = np.maximum(finite.sum(-1, keepdims=True), 1)
    mean = np.where(finite, values, 0).sum(-1, keepdims=True) / count
    spread = np.sqrt((np.where(finite, values - mean, 0) ** 2 / count).sum(-1))
    return np.where(spread > 1e-12 * abs(mean[..., 0]), spread, 1.0)


def _lift(cost: Expr, is_final: bool, kinks: list[tuple[Expr, bool]]) -> Expr:
    """Replace each maximum or norm in the sum by a variable that bounds it from above."""
    parts = []
    for term, factor in terms(cost).items():
        part = times(number(factor), term)
        split = split_kinks(part)
        if split.op == "max" or (factor > 0 and term.op in ("norm", "sqrt")):
            kinks.append((split, is_final))
            part = signal(f"#bound{len(kinks) - 1}")
        parts.append(part)
    return reduce(plus, parts, ZERO)


def _input_rows(saturation: Saturation) -> list[Expr]:
    inputs = [signal(name) for name in saturation.inputs]
    rows = [sign * (inputs[index] - bound) for index, sign, bound in saturation.bounds]
    for ball in saturation.balls:
        row = number(1)
        for index, centre, radius in zip(ball.indices, ball.centre, ball.radii, strict=True):
            row = row - radius**-2 * plus(inputs[index], number(-centre)) ** 2
        rows.append(row)
    return rows


def _tie_break(cost: Cost | None) -> float:
    """Of plans that are equally robust, or that arrive as soon, the easiest is best."""
    if cost is None:
        return settings.TIE_BREAK
    return settings.EASE if cost.arrival and cost.running is cost.final is ZERO else 0.0
