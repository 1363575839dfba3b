"""Evaluation of expressions as a flat list of steps: on NumPy, JAX, plain floats or compiled."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from stlguide.expr.data import Data
from stlguide.expr.kernel import Machine
from stlguide.expr.operators import NUMPY, OPERATORS, READERS, fold
from stlguide.expr.tables import data_of
from stlguide.expr.tree import Expr, nodes, rebuild

Functions = Mapping[str, Callable[..., Any]]

_FLOATS: Functions = {name: each.scalar for name, each in OPERATORS.items()}
_AS_THEY_ARE = {"+", "-", "*", "/", "neg", "sqrt"}  # most nodes, which `fold` would only copy
_CODES = {name: code for code, name in enumerate(OPERATORS)}


def lower(roots: Sequence[Expr]) -> tuple[Expr, ...]:
    """The same values, rounding included, with constants folded and `norm` spelled out."""

    def build(node: Expr, args: tuple[Expr, ...]) -> Expr:
        if not args or (node.op in _AS_THEY_ARE and args == node.args and args[0].op != "number"):
            return node
        return fold(node.op, args)

    return rebuild(roots, build)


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
            if node.op in ("number", "table"):
                slot[node] = len(inputs) + len(self._spare)
                self._spare.append(data_of(node) if node.op == "table" else node.value)

        # A slot is reused after its last reader, which keeps few large arrays alive.
        last_reader: dict[Expr, Expr | None] = {a: node for node in order for a in node.args}
        last_reader.update(dict.fromkeys(outputs))
        free: list[int] = []
        self._steps: list[tuple[str, int, int, int, int]] = []
        for node in order:
            if not node.args:
                continue
            operands = [*map(slot.__getitem__, node.args), -1, -1]
            for arg in node.args:
                if arg.args and last_reader[arg] is node:
                    last_reader[arg] = None
                    free.append(slot[arg])
            if not free:
                free.append(len(inputs) + len(self._spare))
                self._spare.append(None)
            slot[node] = free.pop()
            self._steps.append((node.op, slot[node], operands[0], operands[1], operands[2]))
        self._outputs = [slot[node] for node in outputs]

    @cached_property
    def hides_nan(self) -> bool:
        """Whether an input that is NaN can give an output that is not."""
        return any(op in ("where", "^", *READERS) for op, *_ in self._steps)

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

    def machine(self) -> Machine:
        """The same function for compiled kernels."""
        code = np.array([(_CODES[op], *slots) for op, *slots in self._steps], np.intc)
        slots = np.zeros(len(self.inputs) + len(self._spare))
        tables: list[Data] = []
        for place, value in enumerate(self._spare, len(self.inputs)):
            if isinstance(value, Data):  # its slot holds its place among the tables
                slots[place] = len(tables)
                tables.append(value)
            elif value is not None:
                slots[place] = value
        results = np.array(self._outputs, np.intc)
        return Machine(len(self.inputs), code.reshape(-1, 5).clip(0), slots, results, tables)

    def stacked(self, *arguments: Any) -> np.ndarray:
        """Evaluate into one array of shape (outputs, *broadcast arguments)."""
        shape = _common_shape(frozenset([getattr(argument, "shape", ()) for argument in arguments]))
        floats = [it if type(it) is float else np.asarray(it, float) for it in arguments]
        return self.shared_machine.stacked(tuple(floats), shape)

    def along_last(self, points: np.ndarray) -> np.ndarray:
        """Evaluate (..., outputs) at float64 `points` (..., inputs), with the least overhead."""
        values = self.shared_machine(points.reshape(-1, len(self.inputs)))
        return values.reshape(*points.shape[:-1], len(self._outputs))

    @cached_property
    def shared_machine(self) -> Machine:
        """For a kernel that is done with it before any other code runs."""
        return self.machine()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "shared_machine"}


@lru_cache(maxsize=512)
def _common_shape(shapes: frozenset[tuple[int, ...]]) -> tuple[int, ...]:
    return np.broadcast_shapes(*shapes)


@lru_cache(maxsize=512)
def tape_of(inputs: tuple[str, ...], outputs: tuple[Expr, ...]) -> Tape:
    """A tape that is kept, for code that asks for the same one again and again."""
    return Tape(inputs, outputs)
