"""A guided policy's fixed part: how state, time and references become an input.

References are all that a guide is told at each step, as tables that compiled code takes as
arguments, so equal laws compile once. A table has the shape (steps, rows, batch), where a batch of
one stands for all. Row 2 of the table "lower" is the signal `reference("lower", 2)`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

from stlguide.control.network import Architecture, Weights
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, names, signal

References = dict[str, Any]  # NumPy or JAX arrays
Array = Any
# Evaluates a tape on floats, NumPy or JAX.
Runner = Callable[[Tape, Sequence[Any]], Sequence[Any]]


def reference(table: str, row: int) -> Expr:
    return signal(f"{table} {row}")  # no name in a problem has a space


def locate(name: str) -> tuple[str, int]:
    """The table and row of a reference's signal."""
    table, row = name.split(" ")
    return table, int(row)


@dataclass(frozen=True)
class Law:
    """`features` feed the network, whose outputs are the rows of the reference "network"."""

    states: tuple[str, ...]
    commands: tuple[Expr, ...]  # the inputs, before saturation
    features: tuple[Expr, ...] = ()
    architecture: Architecture | None = None

    @cached_property
    def tables(self) -> frozenset[str]:
        """The references that it has to be given."""
        read = {table for stage in self._stages for table, _ in stage[1]} - {"network"}
        return frozenset(read | {"route"} if self.architecture else read)

    def see(
        self, xp: ModuleType, run: Runner, state: Sequence[Any], time: Any, references: References
    ) -> Array:
        """The network's features, (features, batch). `references` hold one step."""
        values = self._evaluate(0, run, state, time, references)
        if not xp.ndim(state[0]):
            return xp.array(values)[:, None]
        return xp.stack([xp.broadcast_to(value, state[0].shape) for value in values])

    def command(
        self,
        xp: ModuleType,
        run: Runner,
        weights: Weights,
        state: Sequence[Any],
        time: Any,
        references: References,
    ) -> Sequence[Any]:
        """The inputs, each a number or an array over the batch like the entries of `state`."""
        if self.architecture:
            seen = self.see(xp, run, state, time, references)
            route = xp.asarray(references["route"]).reshape(self.architecture.routes, -1)
            output = self.architecture.apply(weights, seen, route)
            references = {
                **references,
                "network": output if xp.ndim(state[0]) else output[:, 0].tolist(),
            }
        return self._evaluate(1, run, state, time, references)

    def _evaluate(
        self, stage: int, run: Runner, state: Sequence[Any], time: Any, references: References
    ) -> Sequence[Any]:
        tape, places = self._stages[stage]
        return run(tape, [*state, time, *(references[table][row] for table, row in places)])

    @cached_property
    def _stages(self) -> list[tuple[Tape, list[tuple[str, int]]]]:
        stages = []
        for outputs in (self.features, self.commands):
            read = [name for name in names(*outputs) if name not in (*self.states, TIME)]
            stages.append((Tape([*self.states, TIME, *read], outputs), [*map(locate, read)]))
        return stages
