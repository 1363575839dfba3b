"""Bounds, norm balls and levels of inputs, found among the limits, and the map onto them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np

from stlguide.expr.calculus import at_origin, gradients, hessian
from stlguide.expr.operators import ZERO, plus, times
from stlguide.expr.past import past_nodes
from stlguide.expr.tape import Tape, lower
from stlguide.expr.tree import Expr, apply, names, nodes, number, signal
from stlguide.models.levels import ARITHMETIC, Levels, find_levels
from stlguide.runtime.errors import InputError
from stlguide.stl.predicates import conjuncts, margin_of, split_kinks
from stlguide.stl.tree import Formula

# A saturated input lands this fraction inside its ball, so that rounding cannot leave it outside.
_INSIDE = 1 - 1e-14
_SMOOTH = (*ARITHMETIC, "sqrt")


@dataclass(frozen=True)
class Ball:
    """sum(((u[i] - centre) / radius)^2 for i in indices) <= 1."""

    indices: tuple[int, ...]
    centre: tuple[float, ...]
    radii: tuple[float, ...]


@dataclass(frozen=True)
class Saturation:
    """`low` and `high` enclose the balls too. `others` are the margins of all other limits."""

    inputs: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    balls: tuple[Ball, ...] = ()
    others: tuple[Expr, ...] = ()
    levels: tuple[Levels, ...] = ()

    @cached_property
    def bounded(self) -> np.ndarray:
        """Which inputs have a range: two bounds, with room between them."""
        low, high = np.array(self.low), np.array(self.high)
        return np.isfinite(low) & np.isfinite(high) & (low < high)

    @cached_property
    def resting(self) -> np.ndarray:
        """The inputs within their bounds that are nearest to zero."""
        return np.clip(0.0, self.low, self.high)

    @cached_property
    def middle(self) -> np.ndarray:
        """Of each input's range; if it has none, where it rests."""
        return np.where(self.bounded, [self.low, self.high], self.resting).mean(0)

    @cached_property
    def scale(self) -> np.ndarray:
        """Half of each input's range; if it has none, 1."""
        return np.where(self.bounded, self.high - self.middle, 1.0)

    @cached_property
    def bounds(self) -> list[tuple[int, int, float]]:
        """(index, sign, bound) for each sign * (u[index] - bound) >= 0 that no ball implies."""
        implied = {
            (index, sign, centre - sign * radius)
            for ball in self.balls
            for index, centre, radius in zip(ball.indices, ball.centre, ball.radii, strict=True)
            for sign in (1, -1)
        }
        sides = ((1, self.low), (-1, self.high))
        every = [(index, sign, bound) for sign, side in sides for index, bound in enumerate(side)]
        return [entry for entry in every if np.isfinite(entry[2]) and entry not in implied]

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        """Each saturated input as an expression of the raw ones; inputs within limits stay."""
        values = [signal(name) for name in self.inputs]
        for index, sign, bound in self.bounds:
            values[index] = apply("max" if sign > 0 else "min", values[index], bound)
        for ball in self.balls:
            pulled = _pull_into(ball, [values[index] for index in ball.indices], self._pivot(ball))
            for index, value in zip(ball.indices, pulled, strict=True):
                values[index] = value
        for each in self.levels:
            values[each.index] = each.nearest(values[each.index])
        return tuple(values)

    @cached_property
    def tape(self) -> Tape:
        return Tape(self.inputs, self.expressions)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Saturate an array whose last axis is the inputs."""
        return self.tape.along_last(np.asarray(inputs, float))

    def _pivot(self, ball: Ball) -> list[float]:
        """The point within the bounds that is nearest to the ball's centre."""
        chosen = list(ball.indices)
        return np.clip(ball.centre, np.take(self.low, chosen), np.take(self.high, chosen)).tolist()


def _pull_into(ball: Ball, values: list[Expr], pivot: list[float]) -> list[Expr]:
    """Move along the line to `pivot` until inside the ball. That line stays within the bounds."""
    away = [plus(value, number(-p)) for value, p in zip(values, pivot, strict=True)]
    ray = [times(part, number(1 / r)) for part, r in zip(away, ball.radii, strict=True)]
    offset = (np.array(pivot) - ball.centre) / ball.radii
    room = _INSIDE - offset @ offset
    if room < 0:
        raise InputError("the limits leave no input: a norm ball lies outside the bounds")
    length = reduce(plus, (part * part for part in ray))
    along = reduce(plus, (times(part, number(o)) for part, o in zip(ray, offset, strict=True)))
    # The positive root s of |offset + s ray| = 1, in the form that is safe at ray = 0.
    root = apply("sqrt", plus(times(along, along), room * length))
    share = room / apply("max", plus(along, root), room)
    return [plus(number(p), share * part) for p, part in zip(pivot, away, strict=True)]


@lru_cache(maxsize=64)
def find_saturation(
    inputs: tuple[str, ...], limits: tuple[Formula, ...], integers: tuple[str, ...] = ()
) -> Saturation:
    low, high = [-np.inf] * len(inputs), [np.inf] * len(inputs)
    balls: dict[Expr, Ball] = {}
    others: list[Expr] = []
    alone: dict[str, list[Expr]] = {}  # the others that read one input and nothing else
    for margin in (part for limit in limits for part in conjuncts(split_kinks(margin_of(limit)))):
        on_inputs_alone = set(names(margin)) <= set(inputs) and not past_nodes([margin])
        # A jump, as of floor, has no slope to show that the margin is not linear.
        smooth = on_inputs_alone and all(node.op in _SMOOTH for node in nodes(lower([margin])))
        slopes = gradients([margin], inputs)[0] if smooth else {}
        if len(slopes) == 1 and all(slope.op == "number" for slope in slopes.values()):
            ((index, slope),) = slopes.items()
            bound = -at_origin(margin, inputs).value / slope.value + 0.0
            if slope.value > 0:
                low[index] = max(low[index], bound)
            else:
                high[index] = min(high[index], bound)
        elif slopes and (ball := _as_ball(margin, inputs)):
            balls[margin] = ball
        elif on_inputs_alone and len(read := names(margin)) == 1:
            alone.setdefault(read[0], []).append(margin)
        else:
            others.append(margin)
    for ball in balls.values():
        for index, centre, radius in zip(ball.indices, ball.centre, ball.radii, strict=True):
            low[index] = max(low[index], centre - radius)
            high[index] = min(high[index], centre + radius)
    levels = []
    for index, name in enumerate(inputs):
        bounds, own = (low[index], high[index]), alone.get(name, [])
        if found := find_levels(index, name, own, *bounds, whole=name in integers):
            low[index], high[index], own = found.low, found.high, list(found.unmet)
            levels.append(found)
        others += own
        if low[index] > high[index]:
            kind = "whole number" if found else "value"
            raise InputError(
                f"the limits leave no {kind} for {name}: {bounds[0]:g} to {bounds[1]:g}"
            )
    # Rounding would leave a ball again.
    for margin in [m for m, ball in balls.items() if any(e.index in ball.indices for e in levels)]:
        others.append(margin)
        del balls[margin]
    ends = tuple(low), tuple(high)
    return Saturation(tuple(inputs), *ends, tuple(balls.values()), tuple(others), tuple(levels))


def _as_ball(margin: Expr, inputs: Sequence[str]) -> Ball | None:
    """Recognise `norm(...) <= r` and its squared spellings."""
    (margin,) = lower([margin])
    if margin.op == "-" and margin.args[0].value > 0 and margin.args[1].op == "sqrt":
        margin = margin.args[0].value ** 2 - margin.args[1].args[0]
    (slopes,) = gradients([margin], inputs)
    curvature = hessian(margin, inputs)
    indices = sorted(slopes)
    bends = np.array([-curvature.get((index, index), ZERO).value for index in indices])
    if len(curvature) != len(indices) or not (bends > 0).all():
        return None
    centre = np.array([at_origin(slopes[index], inputs).value for index in indices]) / bends
    peak = at_origin(margin, inputs).value + bends @ centre**2 / 2
    if not peak > 0:
        return None
    return Ball(tuple(indices), tuple(centre.tolist()), tuple(np.sqrt(2 * peak / bends).tolist()))
