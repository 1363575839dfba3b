"""What happens between the samples of a continuous system."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stlguide.expr.tape import Tape
from stlguide.expr.tree import signal
from stlguide.models.system import System
from stlguide.problem.problem import Problem
from stlguide.stl.normal import Node, NormalForm, normalise
from stlguide.stl.schedule import Reading
from stlguide.stl.timeline import Timeline
from stlguide.stl.tree import Formula

_POINTS = np.linspace(0, 1, 9)[:, None]
_ZOOMS = 5  # each looks four times closer
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Breach:
    """A condition that the schedule holds at two samples in a row, and that fails between them."""

    label: str
    depths: np.ndarray  # (N,) by how much in each step; 0 where it holds


@np.errstate(invalid="ignore")
def breaches(
    problem: Problem, states: np.ndarray, inputs: np.ndarray, signals: list
) -> list[Breach]:
    """Conditions need no margin between samples, but they must be true there."""
    if not (problem.system.continuous and problem.between_samples):
        return []
    form, margins, held = _prepare(problem.task, problem.system.signals)
    if not held:
        return []
    reading = Reading(form, margins.stacked(*signals)[:, None], Timeline(problem.times))
    demands = reading.demands(problem.min_robustness)
    start = np.vstack([states[:-1].T, inputs.T, problem.times[:-1]])
    advance = _advance(problem.system)
    # On a plant the model's step misses the next sample. That miss is spread over the step.
    miss = states[1:].T - advance.stacked(*start, problem.dt)

    def within(steps: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
        at, elapsed = start[:, steps], shares * problem.dt
        moved = advance.stacked(*at, elapsed) + shares * miss[:, None, steps]
        return [*moved, *at[len(moved) : -1], at[-1] + elapsed]

    level, found = min(problem.min_robustness, 0), []
    everywhere = within(np.arange(len(inputs)), _POINTS)
    for node, margin in held:
        both = demands[node][0, :-1] & demands[node][0, 1:]
        steps, shares = np.flatnonzero(both), _POINTS
        values, least = margin.stacked(*everywhere)[0][:, steps], np.full(len(inputs), np.inf)
        for _ in range(_ZOOMS):
            least[steps] = np.minimum(least[steps], values.min(0))
            # A thin wall shows as a slope that could reach the level before the next point.
            unsure = least[steps] - abs(np.diff(values, axis=0)).max(0) < level
            if not unsure.any():
                break
            shares, lowest = np.broadcast_to(shares, values.shape), values.argmin(0)[None]
            left, right = (
                np.take_along_axis(shares, (lowest + side).clip(0, len(shares) - 1), 0)[:, unsure]
                for side in (-1, 1)
            )
            steps, shares = steps[unsure], left + _POINTS * (right - left)
            (values,) = margin.stacked(*within(steps, shares))
        depths = np.maximum(level - np.nan_to_num(least, nan=-1), 0)
        if depths.max() > _ROUNDING:
            labels = (form.predicates[index].label for index in node.pieces())
            found.append(Breach(" | ".join(labels), depths))
    return found


@lru_cache(maxsize=32)
def _prepare(
    task: Formula, signals: tuple[str, ...]
) -> tuple[NormalForm, Tape, list[tuple[Node, Tape]]]:
    form = normalise(task)
    parts = [part for node in form.root.conditions() if node.held for part in node.conjuncts]
    held = [(part, Tape(signals, [part.margin])) for part in parts if part.margin is not None]
    return form, Tape(signals, [predicate.margin for predicate in form.predicates]), held


@lru_cache(maxsize=32)
def _advance(system: System) -> Tape:
    return Tape([*system.signals, "#elapsed"], system.step(signal("#elapsed")))
