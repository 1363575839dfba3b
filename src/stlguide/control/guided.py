"""The policy that PI2 learns: a guide, the funnels that it follows, and a feedforward input."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from stlguide.control.controller import Controller, Signature
from stlguide.control.law import Law
from stlguide.control.network import Architecture
from stlguide.control.storage import Contents
from stlguide.expr.tape import Tape


@dataclass(frozen=True, eq=False)
class GuidedController(Controller):
    kind = "guided"
    law: Law
    references: Mapping[str, np.ndarray]  # each (steps, rows), or (1, rows) if it never changes
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)

    def command(self, x: np.ndarray, step: int, fraction: float) -> np.ndarray:
        time = (step + fraction) * self.signature.dt
        references: Any = {
            name: table[step % len(table)].tolist() for name, table in self.references.items()
        }
        with np.errstate(all="ignore"):
            if x.ndim == 1:
                return np.array(
                    self.law.command(np, _floats, self.weights, x.tolist(), time, references)
                )
            state = list(x.reshape(-1, x.shape[-1]).T)
            inputs = self.law.command(np, _arrays, self.weights, state, time, references)
        stacked = np.stack(np.broadcast_arrays(state[0], *inputs)[1:], axis=-1)
        return stacked.reshape(*x.shape[:-1], -1)

    def contents(self) -> Contents:
        law = self.law
        arrays = {f"cue {name}": table for name, table in self.references.items()}
        arrays |= {f"weight {name}": values for name, values in self.weights.items()}
        settings = {"architecture": law.architecture and asdict(law.architecture)}
        return Contents(arrays, {"commands": law.commands, "features": law.features}, settings)

    @classmethod
    def restore(cls, signature: Signature, contents: Contents) -> Self:
        settings, graphs = contents.settings["architecture"], contents.graphs
        architecture = Architecture(**settings) if settings else None
        commands, features = tuple(graphs["commands"]), tuple(graphs["features"])
        law = Law(signature.states, commands, features, architecture)
        references = {name: contents.array(f"cue {name}", None, None) for name in law.tables}
        shapes = architecture.shapes(len(features)) if architecture else {}
        weights = {name: contents.array(f"weight {name}", *shape) for name, shape in shapes.items()}
        controller = cls(signature, law, references, weights)
        controller.command(np.zeros(len(signature.states)), 0, 0.0)  # fails if parts do not fit
        return controller


def _floats(tape: Tape, arguments: Sequence[float]) -> list[float]:
    return tape.floats(*arguments)


def _arrays(tape: Tape, arguments: Sequence[Any]) -> list[Any]:
    return tape(*arguments)
