"""What a network sees: expressions of the state, the time and the references."""

from collections.abc import Sequence
from functools import reduce

from stlguide.control.law import reference
from stlguide.expr.operators import ZERO, plus, times
from stlguide.expr.tree import TIME, Expr, apply, names, number, signal, substitute
from stlguide.guided.guides.lookahead import Lookahead
from stlguide.guided.guides.references import FREE, PREVIEWS
from stlguide.models.system import System

_STRONGEST_PULL = 2.0  # in input scales, so that it spans the whole range


def place_features(system: System, margins: Sequence[Expr]) -> list[Expr]:
    """The state, and the time if anything depends on it."""
    timed = system.reads_time or TIME in names(*margins)
    return [signal(name) for name in (*system.states, *[TIME] * timed)]


def preview_features(count: int, length: float) -> list[Expr]:
    """The paper's view of the funnels. A free predicate has one far below any margin."""
    return [
        apply("max", reference("preview", row), -3 * length) for row in range(count * len(PREVIEWS))
    ]


def predicate_features(
    lookahead: Lookahead, margins: Sequence[Expr], length: float, duration: float
) -> list[Expr]:
    """For each predicate in turn, its margin, its funnel ahead and its gradient, free of units.

    `length` is a typical margin and `duration` a typical wait.
    """
    system = lookahead.system
    rest = [*map(number, system.saturation.resting)]
    steps = number(1) if lookahead.direct else reference("ahead", 0)
    present = substitute(margins, dict(zip(system.inputs, rest, strict=True)))
    features = []
    for row, (coasting, slopes) in enumerate(lookahead.linearise(margins, rest, steps)):
        target, wait, margin = reference("target", row), reference("wait", row), present[row]
        slope = [times(number(s), slopes.get(j, ZERO)) for j, s in enumerate(lookahead.scale)]
        leverage = apply("sqrt", reduce(plus, (times(part, part) for part in slope), number(1e-14)))
        gap, drift = target - margin, coasting - margin
        # The input, along the gradient, that closes the gap in time with the least energy.
        share = lookahead.dt * steps / wait
        need = (gap * share - drift) / leverage
        need = 1.5 * share * need if lookahead.through_rates else need
        described = [
            number(1),
            _clip(gap / length, -3, 3),
            _clip(need, 0, _STRONGEST_PULL),
            _squash(need),
            _squash(gap / (0.1 * length)),
            _clip(wait / duration, 0, 2),
            _squash((margin - reference("lower", row)) / (0.3 * length)),
            _squash(drift / leverage),
            *(part / leverage for part in slope),
        ]
        features += [apply("where", target - FREE / 2, value, 0) for value in described]
    return features


def _clip(value: Expr, low: float, high: float) -> Expr:
    return apply("min", apply("max", value, low), high)


def _squash(value: Expr) -> Expr:
    return value / (1 + abs(value))
