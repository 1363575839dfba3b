"""Evaluation of expressions as a flat list of steps, on NumPy, JAX or plain floats."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from types import ModuleType
from typing import Any

import numpy as np

from stlguide.expr.tree import Expr, apply, nodes, number, rebuild

Functions = Mapping[str, Callable[..., Any]]

_ARITHMETIC: Functions = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "neg": operator.neg,
    "abs": abs,
}
_SAME_NAME = ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "atan2", "floor")


def array_functions(xp: ModuleType) -> Functions:
    """Every operation, on an array namespace such as `numpy` or `jax.numpy`."""
    return {
        **_ARITHMETIC,
        **{name: getattr(xp, name) for name in _SAME_NAME},
        "/": xp.divide,
        "^": xp.power,
        "min": xp.minimum,
        "max": xp.maximum,
        "where": lambda test, then, otherwise: xp.where(test >= 0, then, otherwise),
    }


NUMPY = array_functions(np)


def _rounded_as_numpy(op: str, checked: Callable[..., float]) -> Callable[..., float]:
    """NumPy's last digit differs from `math`'s, and an unstable replay would magnify that."""

    def function(*arguments: float) -> float:
        checked(*arguments)  # raises where NumPy would warn
        return float(NUMPY[op](*arguments))

    return function


# Many times faster than NumPy on single numbers, but these raise where NumPy gives inf or NaN.
_FLOATS: Functions = {
    **_ARITHMETIC,
    **{name: _rounded_as_numpy(name, getattr(math, name)) for name in _SAME_NAME},
    "sqrt": math.sqrt,
    "/": operator.truediv,
    "^": _rounded_as_numpy("^", math.pow),
    "min": lambda a, b: a if a < b or a != a else b,
    "max": lambda a, b: a if a > b or a != a else b,
    "where": lambda test, then, otherwise: then if test >= 0 else otherwise,
}


def fold(op: str, args: tuple[Expr, ...]) -> Expr:
    """The node `op(args)` in the operations that a tape has, computed now if it is constant."""
    if op == "norm":
        squares = [fold("*", (arg, arg)) for arg in args]
        return fold("sqrt", (reduce(lambda a, b: fold("+", (a, b)), squares),))
    if op in ("min", "max") and len(args) != 2:
        return reduce(lambda a, b: fold(op, (a, b)), args)
    if all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(NUMPY[op](*(arg.value for arg in args)))
    if op == "^" and args[1] is number(2):
        return apply("*", args[0], args[0])
    return Expr(op, args)


def lower(roots: Sequence[Expr]) -> tuple[Expr, ...]:
    """The same values, rounding included, with constants folded and `norm` spelled out."""
    return rebuild(roots, lambda node, args: fold(node.op, args) if args else node)


class Tape:
    """A function from the signals called `inputs` to the values of `outputs`.

    Arguments broadcast. An output that reads no signal comes back as a plain float.
    """

    def __init__(self, inputs: Sequence[str], outputs: Sequence[Expr]) -> None:
        outputs = lower(outputs)
        order = nodes(outputs)
        self.inputs = tuple(inputs)
        position = {name: index for index, name in enumerate(inputs)}
        slot = {node: position[node.name] for node in order if node.op == "name"}
        self._spare: list[Any] = []  # the slots after the inputs: constants, then temporaries
        for node in order:
            if node.op == "number":
                slot[node] = len(inputs) + len(self._spare)
                self._spare.append(node.value)

        # A slot is reused after its last reader, which keeps few large arrays alive.
        last_reader: dict[Expr, Expr | None] = {a: node for node in order for a in node.args}
        last_reader.update(dict.fromkeys(outputs))
        free: list[int] = []
        self._steps: list[tuple[str, int, int, int, int]] = []
        for node in order:
            if not node.args:
                continue
            free += {slot[a] for a in node.args if a.args and last_reader[a] is node}
            if not free:
                free.append(len(inputs) + len(self._spare))
                self._spare.append(None)
            slot[node] = free.pop()
            first, second, third = (*(slot[arg] for arg in node.args), -1, -1)[:3]
            self._steps.append((node.op, slot[node], first, second, third))
        self._outputs = [slot[node] for node in outputs]

    def __len__(self) -> int:
        return len(self._steps)

    def run(self, functions: Functions, arguments: Sequence[Any]) -> list[Any]:
        """Evaluate with a table of operations, such as `array_functions(jax.numpy)`."""
        slots = [*arguments, *self._spare]
        for op, target, first, second, third in self._steps:
            if second < 0:
                slots[target] = functions[op](slots[first])
            elif third < 0:
                slots[target] = functions[op](slots[first], slots[second])
            else:
                slots[target] = functions[op](slots[first], slots[second], slots[third])
        return [slots[index] for index in self._outputs]

    @np.errstate(all="ignore")
    def __call__(self, *arguments: Any) -> list[Any]:
        """Evaluate with NumPy. Invalid operations give NaN quietly; callers test for it."""
        return self.run(NUMPY, arguments)

    def floats(self, *arguments: float) -> list[float]:
        """Evaluate on single Python floats."""
        try:
            return self.run(_FLOATS, arguments)
        except (ArithmeticError, ValueError):
            return [float(value) for value in self(*arguments)]

    def stacked(self, *arguments: Any) -> np.ndarray:
        """Evaluate with NumPy into one array of shape (outputs, *broadcast arguments)."""
        shape = _common_shape(frozenset([getattr(argument, "shape", ()) for argument in arguments]))
        result = np.empty((len(self._outputs), *shape))
        for index, value in enumerate(self(*arguments)):
            result[index] = value
        return result


@lru_cache(maxsize=512)
def _common_shape(shapes: frozenset[tuple[int, ...]]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes)


@lru_cache(maxsize=512)
def tape_of(inputs: tuple[str, ...], outputs: tuple[Expr, ...]) -> Tape:
    """A tape that is kept, for code that asks for the same one again and again."""
    return Tape(inputs, outputs)
