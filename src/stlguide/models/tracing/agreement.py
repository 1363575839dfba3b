"""The check that a translation has the values of the function itself."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stlguide.expr.operators import NUMPY
from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, names

_SIZES = np.repeat(10.0 ** np.array([0, 0, 0.5, -0.5, 1, -1, 1.5, 2, -2, 3, -3, 4]), 8)
_DRAWS = 32  # of rounding errors; a tie falls the same way in all of them once in 2^31
_ULPS = 16  # the size of each such error, and the slack around their spread
_EXACT = ("neg", "abs", "min", "max", "floor", "where")


class Rounding(NamedTuple):
    """How exactly the function computes."""

    precision: np.finfo
    condition: float  # of work on constants, whose errors the expressions no longer show

    @property
    def error(self) -> float:
        """Relative, of one operation."""
        return min(float(self.precision.eps) * self.condition, 1e-4)


def _points(signals: int) -> np.ndarray:
    """Seeded points (count, signals) of many sizes, ordinary ones first."""
    random = np.random.default_rng(0)
    points = random.standard_normal((len(_SIZES), signals)) * _SIZES[:, None]
    # Random signs alone would seldom lie in the domain of a function with many roots.
    points[::4] = abs(points[::4])
    points[1::4] *= 10 ** random.uniform(-2, 2, points[1::4].shape)
    return points


def disagreement(
    signals: Sequence[str],
    translation: Sequence[Expr],
    functions: Sequence[Callable[[np.ndarray], np.ndarray]],
    rounding: Rounding,
) -> str:
    """In words, a point at which the translation differs from each of `functions`, if any.

    Those are ways to evaluate one function, the fastest first. Where it has no finite value, it
    is outside its domain and nothing is compared.
    """
    tape, points = Tape(signals, translation), _points(len(signals))
    found = _stacked(tape(*points.T), len(points))
    expected = np.transpose([functions[0](point) for point in points])
    suspects = np.flatnonzero(_outside(expected, found, found, rounding).any(0))
    if not suspects.size:
        return ""
    lows, highs = _rounding_range(tape, points[suspects], rounding)
    for place, low, high in zip(suspects, lows.T, highs.T, strict=True):
        wrong = np.ones(len(translation), bool)
        for function in functions:
            if wrong.any():
                wrong &= _outside(function(points[place]), low, high, rounding)
        if wrong.any():
            output = int(wrong.argmax())
            point, read = dict(zip(signals, points[place], strict=True)), names(translation[output])
            values = [f"{name} = {point[name]:.6g}" for name in read or signals]
            which = f" as its result {output}" if len(translation) > 1 else ""
            return (
                f"at {', '.join(values)} it gives {expected[output, place]:.9g}{which}, "
                f"but its translation gives {found[output, place]:.9g}"
            )
    return ""


@np.errstate(all="ignore")
def _outside(values: np.ndarray, low: np.ndarray, high: np.ndarray, rounding: Rounding) -> Any:
    slack = rounding.error**0.5 * abs(values) + float(rounding.precision.tiny)
    return np.isfinite(values) & ~((low - slack <= values) & (values <= high + slack))


@np.errstate(all="ignore")
def _rounding_range(tape: Tape, points: np.ndarray, rounding: Rounding) -> tuple[Any, Any]:
    """How low and how high rounding alone can take each output, (outputs, points).

    This is stochastic arithmetic: every operation is given a random error. So the range is wide
    just where two right programs can differ: at a tie, a cancellation or a near-singular matrix.
    """
    random, size = np.random.default_rng(0), len(points) * _DRAWS

    def rounded(value: Any) -> np.ndarray:
        value = value * (1 + _ULPS * rounding.error * random.uniform(-1, 1, size))
        # XLA flushes subnormal numbers to zero, and float32 overflows early.
        limited = np.where(
            abs(value) < rounding.precision.tiny, 0, value.astype(rounding.precision.dtype)
        )
        return np.where(random.random(size) < 0.5, limited, value)

    def with_error(name: str, exact: Callable[..., Any]) -> Callable[..., Any]:
        def operation(*operands: Any) -> np.ndarray:
            value = exact(*operands)
            if name in ("+", "-"):  # what nearly cancels may cancel, and so make an equality true
                tied = abs(value) < _ULPS * rounding.error * abs(operands[0])
                value = np.where(tied & (random.random(size) < 0.5), 0, value)
            whole = (value % 1 == 0) & (operands[0] % 1 == 0) & (operands[-1] % 1 == 0)
            return np.where(
                whole & (abs(value) * rounding.precision.eps < 1), value, rounded(value)
            )

        return operation

    operations = {name: f if name in _EXACT else with_error(name, f) for name, f in NUMPY.items()}
    arguments = [rounded(column) for column in np.repeat(points, _DRAWS, 0).T]
    draws = _stacked(tape.run(operations, arguments), size).reshape(-1, len(points), _DRAWS)
    low, high, finite = draws.min(-1), draws.max(-1), np.isfinite(draws)
    on_an_edge = finite.any(-1) & ~finite.all(-1)  # of the domain, where anything may come out
    spread = _ULPS * (high - low)
    return np.where(on_an_edge, -np.inf, low - spread), np.where(on_an_edge, np.inf, high + spread)


def _stacked(outputs: list[Any], size: int) -> np.ndarray:
    return np.array([np.broadcast_to(output, size) for output in outputs]).reshape(-1, size)
