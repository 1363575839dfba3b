"""Random formulas and traces, and their meaning computed straight from the definitions."""

import math
import operator

import numpy as np

from stlguide.expr.tree import number, signal
from stlguide.stl import tree

COMPARE = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
COMPARE |= {"==": operator.eq, "!=": operator.ne}


def random_formula(
    rng, depth=3, *, bounded=False, lows=(0, 0, 0.5, 1, 3), widths=(0, 0.25, 1, 2, 7), past=False
):
    def below():
        return random_formula(rng, depth - 1, bounded=bounded, lows=lows, widths=widths, past=past)

    low = rng.choice(lows)
    window = tree.Window(low, low + rng.choice([*widths, *[math.inf] * 2 * (not bounded)]))
    match rng.randrange(20 if past else 10) if depth else 0:
        case 0 if past and rng.random() < 0.15:
            return tree.Flag(signal(rng.choice("xy")), "!=", number(0))
        case 0 if rng.random() < 0.03:
            return tree.Constant(rng.random() < 0.5)
        case 0:
            left, right = signal(rng.choice("xy")), number(rng.randint(-2, 2))
            return tree.Comparison(left, rng.choice(list(COMPARE)), right)
        case 1:
            return ~below()
        case 2 | 3:
            operands = tuple(below() for _ in range(rng.randint(2, 3)))
            if len(operands) > 2 and rng.random() < 0.5:
                return tree.AtLeast((*operands, operands[0]), rng.randint(2, 3))
            return rng.choice([tree.And, tree.Or])(operands)
        case 4:
            return below().implies(below())
        case 5 | 6 | 7:
            return rng.choice([tree.Always, tree.Eventually])(below(), window)
        case 10 | 11 | 12:
            return rng.choice([tree.Historically, tree.Once])(below(), window)
        case 13 | 14:
            return tree.Since(below(), below(), window, rng.random() < 0.6)
        case 15:
            return tree.Previous(below(), rng.random() < 0.3)
        case 16:
            return below().next()
        case 17:
            return rng.choice([tree.Formula.rise, tree.Formula.fall])(below())
        case 18:
            return below().iff(below())
        case 19:
            return below().unless(below(), window.low, window.high, inclusive=rng.random() < 0.6)
    return tree.Until(below(), below(), window, rng.random() < 0.6)


def random_trace(rng, size, even):
    """Small whole values, so that ties and zero margins are common."""
    steps = [rng.choice([0.5, 1])] * size if even else rng.choices([0.25, 0.5, 1, 3], k=size)
    signals = {name: np.array(rng.choices(range(-4, 5), k=size), float) for name in "xy"}
    return signals, np.cumsum(steps)


def meaning(node, signals, times, unseen, *, truth=False, dt=None):
    """Robustness, or 1 and -1 for `truth`, at every sample, with `unseen` for what is unknown.

    With `dt` the samples lie on a grid that goes on, and an empty window is not unknown.
    Where the signal "blank" is set, the sample stands for a hole.
    """
    values = _meaning(node, signals, times, unseen, truth, dt)
    blank = signals.get("blank", [False] * len(times))
    return [unseen if b or math.isnan(v) else v for v, b in zip(values, blank, strict=True)]


def _meaning(node, signals, times, unseen, truth, dt):
    def of(child, sign=1):
        return [sign * v for v in meaning(child, signals, times, sign * unseen, truth=truth, dt=dt)]

    match node:
        case tree.Constant():
            return [math.inf if node.value else -math.inf] * len(times)
        case tree.Comparison():
            left, right = signals[node.left.name], node.right.value
            if truth or isinstance(node, tree.Flag):
                sign = np.where(COMPARE[node.op](left, right), 1, -1) + 0 * left
                return (sign * (1 if truth else math.inf)).tolist()
            gap = abs(left - right) if node.op in ("==", "!=") else left - right
            return (gap if node.op in (">", ">=", "!=") else -gap).tolist()
        case tree.Not():
            return of(node.operand, -1)
        case tree.Implies():
            return list(map(max, of(node.left, -1), of(node.right)))
        case tree.Junction():
            return [sorted(at)[-node.needed] for at in zip(*map(of, node.operands), strict=True)]
        case tree.Previous():
            values = of(node.operand)
            return [-math.inf if node.strong else values[0], *values[:-1]]
        case tree.Next():
            return [*of(node.operand)[1:], unseen]
        case tree.Once() | tree.Historically() | tree.Since():
            operands = list(map(of, node.children))
            return [_past(node, operands, times, now, unseen, dt) for now in range(len(times))]

    *left, right = ([*of(child), unseen] for child in node.children)
    low, high, size, result = node.window.low, node.window.high, len(times), []
    for now, start in enumerate(times):
        chosen = [k for k in range(now, size) if low <= times[k] - start <= high]
        if dt is None:
            overhangs = times[-1] < start + high < math.inf
        else:
            last = high // dt * dt if high < math.inf else -math.inf
            overhangs = low <= last and start + last > times[-1]
        options = [(k, right[k]) for k in chosen + [size] * int(overhangs)]
        if not options and dt is None:
            options = [(max(now, sum(time - start < low for time in times)), unseen)]
        if left:
            ends = [k + (node.inclusive and (k in chosen or k == size)) for k, _ in options]
            options = [
                (k, min([v, *left[0][now:e]])) for (k, v), e in zip(options, ends, strict=True)
            ]
        values = [value for _, value in options]
        always = isinstance(node, tree.Always)
        result.append(min(values, default=math.inf) if always else max(values, default=-math.inf))
    return result


def _past(node, operands, times, now, unseen, dt):
    *left, right = operands
    old = [k for k in range(now + 1) if times[now] - times[k] >= node.window.low]
    chosen = [k for k in old if times[now] - times[k] <= node.window.high]
    options = [(k + (bool(left) and not node.inclusive), right[k]) for k in chosen]
    if old and not chosen and dt is None:
        options = [(old[-1] + 1, unseen)]
    values = [min([value, *(left[0][k : now + 1] if left else ())]) for k, value in options]
    if isinstance(node, tree.Historically):
        return min(values, default=math.inf)
    return max(values, default=-math.inf)


def verdict(formula, signals, times, dt=None):
    """The word, the lower bound and the upper bound at the first sample."""
    lower, upper, true, possible = (
        meaning(formula, signals, times, unseen, truth=truth, dt=dt)[0]
        for truth in (False, True)
        for unseen in (-math.inf, math.inf)
    )
    return "satisfied" if true > 0 else "violated" if possible < 0 else "inconclusive", lower, upper
