"""Pursuit of a path: the input that brings the states that the task reads towards a moving point.

Funnels say how near a goal to be and not which way to go, so alone they cannot lead through a maze.
"""

from functools import reduce

from stlguide.control.law import reference
from stlguide.expr.operators import plus, times
from stlguide.expr.tree import Expr, number, signal
from stlguide.guided.guides.lookahead import Lookahead


def pursue(lookahead: Lookahead) -> list[Expr]:
    """The inputs that close a share of the way to the reference "path" within one look-ahead.

    The reference "pursuit" holds 1 if there is a path (else 0), and that share.
    """
    system = lookahead.system
    inputs = [*map(number, system.saturation.resting)]
    here = [signal(system.states[index]) for index in lookahead.coordinates]
    lines = lookahead.linearise(
        here, inputs, number(1) if lookahead.direct else reference("ahead", 0)
    )
    misses = [
        reference("pursuit", 1) * (reference("path", row) - x) - (coasting - x)
        for row, (x, (coasting, _)) in enumerate(zip(here, lines, strict=True))
    ]
    # Least squares, one input at a time: exact when the inputs move at right angles to each other.
    for column, rest in enumerate(inputs):
        effects = {row: line[1][column] for row, line in enumerate(lines) if column in line[1]}
        if effects:
            size = reduce(plus, (times(e, e) for e in effects.values()), number(1e-14))
            change = reduce(plus, (times(e, misses[row]) for row, e in effects.items())) / size
            inputs[column] = plus(rest, reference("pursuit", 0) * change)
            for row, effect in effects.items():
                misses[row] = misses[row] - times(effect, change)
    return inputs
