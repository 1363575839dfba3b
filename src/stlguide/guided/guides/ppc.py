"""Prescribed performance control: the least change of input that keeps margins in their funnels.

With rho the margin that an input would give a look-ahead later and v its slope by input,

    u += v / |v|^2 * max(0, gamma - rho, k (Gamma - rho))

for each predicate. In terms of xi = (Gamma - rho) / (Gamma - gamma), the gain is
zero below 0, gentle up to 1, and beyond that just enough to be back on gamma.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

from stlguide.control.law import reference
from stlguide.expr.operators import ZERO, plus, times
from stlguide.expr.tree import Expr, apply, number, signal, substitute
from stlguide.guided.guides.lookahead import Lookahead
from stlguide.models.system import System
from stlguide.stl.predicates import conjuncts

_GENTLE_GAIN = 0.05  # k: the share of the way up to Gamma that one look-ahead makes good
# In input scales. A harder push would only be saturated, and would drown the feedforward.
_STRONGEST_PUSH = 1.5
_LEAST_OVERLAP = 0.4  # bounds the rescaling where pushes cancel
_FLAT = 1e-14  # keeps the push finite where no input moves a margin
_HUGE = 1e30

# A margin, its slopes by input, and the floors that it is pushed towards: gamma and perhaps Gamma.
_Demand = tuple[Expr, dict[int, Expr], tuple[Expr, ...]]


def saturated(system: System, inputs: Sequence[Expr]) -> tuple[Expr, ...]:
    return substitute(system.saturation.expressions, dict(zip(system.inputs, inputs, strict=True)))


def correct(lookahead: Lookahead, margins: Sequence[Expr]) -> tuple[Expr, ...]:
    """The corrected inputs, before their last saturation, as expressions of the proposed ones.

    All funnels are served first. Then those that the task requires, and the limits on states, are
    served again, so that they win any conflict with a mere approach.
    """
    system = lookahead.system
    pieces = [(row, piece) for row, margin in enumerate(margins) for piece in conjuncts(margin)]
    limits = system.saturation.others
    nearest = number(lookahead.fewest)
    ahead = nearest if lookahead.direct else reference("ahead", 0)

    def demands(inputs: Sequence[Expr], steps: Expr, *floors: str) -> list[_Demand]:
        lines = lookahead.linearise([piece for _, piece in pieces], inputs, steps)
        return [
            (*line, tuple(reference(floor, row) for floor in floors))
            for (row, _), line in zip(pieces, lines, strict=True)
        ]

    def kept_limits(inputs: Sequence[Expr]) -> list[_Demand]:
        lines = lookahead.linearise(limits, inputs, nearest)
        return [(*line, (reference("clearance", 0),)) for line in lines]

    proposed = tuple(map(signal, system.inputs))
    start = saturated(system, proposed)
    change = _push(lookahead, demands(start, ahead, "lower", "upper"))
    change = _push(lookahead, demands(start, ahead, "firm"), change)
    inputs = saturated(system, [*map(plus, start, change)])
    if not lookahead.direct:
        change = _push(lookahead, demands(inputs, ahead, "firm"))
        inputs = saturated(system, [*map(plus, inputs, change)])
    last = demands(inputs, nearest, "firm" if lookahead.direct else "near") + kept_limits(inputs)
    pairs = zip(map(plus, inputs, _push(lookahead, last)), proposed, strict=True)
    # Where a margin is not a number, the guide has no advice.
    return tuple(apply("where", _HUGE - abs(new), new, old) for new, old in pairs)


def _push(
    lookahead: Lookahead, demands: Sequence[_Demand], earlier: Sequence[Expr] = ()
) -> list[Expr]:
    """A change of the inputs, on top of an `earlier` one, towards meeting all the linear demands.

    The pushes are summed, and the sum is rescaled so that it is exact both for demands at right
    angles and for the same demand twice. Change is measured against each input's own scale.
    """
    weights = [number(scale**2) for scale in lookahead.scale]
    earlier = earlier or [ZERO] * len(weights)
    sums, effort = [ZERO] * len(weights), number(_FLAT)
    for margin, slopes, (lower, *upper) in demands:
        if not slopes:
            continue
        reach = _total(times(weights[j], slope * slope) for j, slope in slopes.items()) + _FLAT
        expected = plus(margin, _total(times(slope, earlier[j]) for j, slope in slopes.items()))
        gentle = [_GENTLE_GAIN * (floor - expected) for floor in upper]
        lack = apply("max", lower - expected, *gentle, 0)
        if upper and lookahead.bounded:
            lack = apply("min", lack, _STRONGEST_PUSH * apply("sqrt", reach))
        gain = lack / reach
        effort = effort + gain * lack
        for j, slope in slopes.items():
            sums[j] = plus(sums[j], gain * slope)
    size = _total(times(weight, part * part) for weight, part in zip(weights, sums, strict=True))
    overlap = apply("max", size / effort, _LEAST_OVERLAP)
    parts = zip(earlier, weights, sums, strict=True)
    return [plus(old, times(weight, part) / overlap) for old, weight, part in parts]


def _total(terms: Iterable[Expr]) -> Expr:
    return reduce(plus, terms, ZERO)
