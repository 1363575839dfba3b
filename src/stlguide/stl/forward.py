"""A formula with the same robustness on a plan's grid, in the operators that planning knows.

`next` is an `F` of one step. What reaches back to the start under the task's own `G` or `F` is said
forwards: `G (door -> once key)` is `!door unless_exclusive key`. Any other past operator is written
out over delayed signals, which the plan then remembers as states.
"""

import math
from dataclasses import replace
from functools import lru_cache

from stlguide.expr.conditions import all_of, any_of
from stlguide.expr.past import delay
from stlguide.expr.tree import TIME, apply, names, signal
from stlguide.runtime.errors import InputError
from stlguide.stl import tree
from stlguide.stl.predicates import with_sides
from stlguide.stl.printing import brief
from stlguide.stl.size import MOST_SUBFORMULAS, SizeCheck
from stlguide.stl.timeline import step_range
from stlguide.stl.tree import Formula, Window

_CERTAIN = 1e9  # the margin of a fact about the clock; a solver cannot work with infinity


@lru_cache(maxsize=256)
def forward(formula: Formula, dt: float, steps: int, inputs: tuple[str, ...]) -> Formula:
    """`formula` at the first sample. `inputs` are the signals that `delay` makes 0 before it."""
    if not any(isinstance(part, tree.Past | tree.Shift) for part in tree.subformulas(formula)):
        return formula
    grid = _Grid(dt, steps, inputs)
    return tree.transformed(grid.from_start(formula), grid.written_out)


def lookback(formula: Formula) -> float:
    """The longest window into the past."""
    past = (part for part in tree.subformulas(formula) if isinstance(part, tree.Past))
    return max((part.window.high for part in past), default=0.0)


class _Grid:
    def __init__(self, dt: float, steps: int, inputs: tuple[str, ...]) -> None:
        self.dt, self.steps, self.inputs = dt, steps, inputs

    def from_start(self, node: Formula) -> Formula:
        """`node`, which is read at the first sample alone, with what can be said forwards."""
        if not isinstance(node, tree.Timed):
            return tree.with_children(node, list(map(self.from_start, node.children)))
        if not isinstance(node, tree.Always | tree.Eventually):
            return node
        if node.window.low or not lookback(node):
            return node
        always, (_, last) = isinstance(node, tree.Always), step_range(node.window, self.dt)
        spread, choice = (tree.And, tree.Or) if always else (tree.Or, tree.And)
        if len(parts := _parts(node.operand, spread)) > 1:
            return spread(tuple(self.from_start(replace(node, operand=part)) for part in parts))
        parts, high, implied = _parts(node.operand, choice), node.window.high, []
        for place, part in enumerate(parts):
            if not isinstance(part, tree.Past) or self.steps < last < math.inf:
                continue
            rest, then = _joined(choice, parts[:place] + parts[place + 1 :]), part.children[-1]
            exact = part.window == Window() and not isinstance(part, tree.Since)
            awaited = not isinstance(part, tree.Historically)
            said: Formula
            if awaited != always:
                said = type(node)(choice((then, type(node)(rest))))
                exact &= last >= self.steps
            elif always:
                said = rest.unless(then, 0, high, inclusive=False)
            else:
                said = then.until(rest, 0, high)
            if exact:
                return said
            if awaited and not any(map(tree.is_timed, (rest, then))):
                implied.append(self.begun(1) | said)  # a sliding horizon begins the task anew
        # The order of events adds nothing, but routes are first sought without the memory.
        return all_of([node, *implied])

    def written_out(self, node: Formula) -> Formula:
        """The same at every sample, given operands that have been written out."""
        if isinstance(node, tree.Next):
            return node.operand.eventually(self.dt, self.dt)
        if not isinstance(node, tree.Past | tree.Previous):
            return node
        if any(map(tree.is_timed, node.children)):
            why = "can be checked but not planned for, as it looks back at what looks ahead"
            raise InputError(f"{brief(node)} {why}")
        if isinstance(node, tree.Previous):
            earlier = self.at_lag(node.operand, 1)
            if node.strong:
                return self.begun(1) & earlier
            if not self.reads_input(node):
                return earlier
            return (self.begun(1) & earlier) | (~self.begun(1) & node.operand)
        first, last = step_range(node.window, self.dt)
        if first > last:
            raise InputError(f"the interval {node.window} holds no sample, with dt = {self.dt:g}")
        lags = range(first, int(min(last, self.steps)) + 1)
        copies = len(lags) * (lags.stop // 2 + 1 if isinstance(node, tree.Since) else 1)
        if copies * SizeCheck().check(node)[0] > MOST_SUBFORMULAS:
            raise InputError(f"{brief(node)} looks back too far to plan for; shorten its interval")
        if isinstance(node, tree.Historically):
            return ~self.once(~node.operand, None, True, lags)
        if isinstance(node, tree.Once):
            return self.once(node.operand, None, True, lags)
        return self.once(node.right, node.left, node.inclusive, lags)

    def once(self, event: Formula, kept: Formula | None, inclusive: bool, lags: range) -> Formula:
        """`event` at one of the `lags`, and `kept` since.

        Before the start a state repeats its first value, which adds nothing to a window that holds
        the first sample. An input does not, so each of its terms waits for the clock.
        """
        waits = self.reads_input(event) or (kept is not None and self.reads_input(kept))
        held = [] if kept is None else [self.at_lag(kept, lag) for lag in range(lags.stop)]
        options = []
        for lag in lags:
            begun = [self.begun(lag if waits else lags.start)] * bool(lag if waits else lags.start)
            terms = [*begun, self.at_lag(event, lag), *held[: lag + inclusive]]
            options.append(_joined(tree.And, terms))
        return _joined(tree.Or, options)

    def at_lag(self, formula: Formula, lag: int) -> Formula:
        def renamed(part: Formula) -> Formula:
            if not isinstance(part, tree.Named):
                return part
            return replace(part, name=f"delay({part.name}, {lag * self.dt:.12g})")

        if not lag:
            return formula
        delayed = with_sides(formula, lambda sides: [delay(x, lag * self.dt) for x in sides])
        return tree.transformed(delayed, renamed)

    def begun(self, lag: int) -> Formula:
        """That there is a sample `lag` steps back."""
        since = signal(TIME) - (lag - 1e-6) * self.dt
        return (apply("where", since, _CERTAIN, -_CERTAIN) >= 0).named(f"from({lag * self.dt:g})")

    def reads_input(self, formula: Formula) -> bool:
        return any(name in self.inputs for name in names(*tree.margins(formula)))


def _parts(formula: Formula, kind: type[tree.And | tree.Or]) -> list[Formula]:
    """What `kind` joins into `formula`, looking through names and negations of the past."""
    if not lookback(formula):
        return [formula]
    match formula:
        case tree.Named(inner) | tree.Not(tree.Not(inner)):
            return _parts(inner, kind)
        case tree.Implies(left, right):
            return _parts(tree.Or((~left, right)), kind)
        case tree.Not(tree.Named(inner)):
            return _parts(~inner, kind)
        case tree.Not(tree.Implies(left, right)):
            return _parts(tree.And((left, ~right)), kind)
        case tree.Not(tree.And(operands) | tree.Or(operands) as inner):
            dual = tree.Or if isinstance(inner, tree.And) else tree.And
            return _parts(dual(tuple(~operand for operand in operands)), kind)
        case tree.Not(tree.Once(inner, window)):
            return [tree.Historically(~inner, window)]
        case tree.Not(tree.Historically(inner, window)):
            return [tree.Once(~inner, window)]
    if isinstance(formula, kind):
        return [part for operand in formula.operands for part in _parts(operand, kind)]
    return [formula]


def _joined(kind: type[tree.And | tree.Or], parts: list[Formula]) -> Formula:
    return all_of(parts) if kind is tree.And else any_of(parts)
