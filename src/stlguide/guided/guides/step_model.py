"""What a guide has learnt of a simulator: a network that predicts the change in one step."""

from itertools import pairwise
from typing import Any

import numpy as np

from stlguide.control.network import Weights, layers
from stlguide.models.dynamics import Dynamics
from stlguide.runtime.errors import InputError

WITNESSES = 32  # steps that are kept as they were, by which the simulator is known again
_WIDTHS = (128, 128, 128)
_SAME = 1e-3  # of a typical change


def features(points: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Of states and inputs (P, n + m). `angles` marks those that turn freely."""
    turned = points[:, angles]
    return np.concatenate([points[:, ~angles], np.sin(turned), np.cos(turned)], 1)


def layer_shapes(seen: int, states: int) -> dict[str, tuple[int, int]]:
    shapes = {"linear": (states, seen)}
    for layer, (before, after) in enumerate(pairwise((seen, *_WIDTHS, states))):
        shapes |= {f"main matrix {layer}": (after, before), f"main bias {layer}": (after, 1)}
    return shapes


def change(weights: Weights, whitened: Any) -> Any:
    """(n, batch), in units of each state's typical change. For NumPy and JAX alike."""
    return weights["linear"] @ whitened + layers(weights, "main", whitened, None)


class StepModel:
    def __init__(self, weights: Weights) -> None:
        self._weights, self._angles = weights, weights["angles"].astype(bool)

    def whitened(self, points: np.ndarray) -> np.ndarray:
        """(features, P)."""
        centred = features(points, self._angles) - self._weights["centre"]
        return (self._weights["whitening"] @ centred.T).astype(np.float32)

    def step(self, points: np.ndarray, times: Any = 0.0) -> np.ndarray:
        unit = self._weights["unit"]
        return points[:, : len(unit)] + change(self._weights, self.whitened(points)).T * unit

    def check(self, dynamics: Dynamics, states: tuple[str, ...]) -> None:
        """A simulator is known by how it steps: a function has no other identity."""
        points, after = self._weights["witnesses"], self._weights["after witnesses"]
        room = _SAME * self._weights["unit"] + 1e-9 * abs(after)
        if (differs := ~(abs(dynamics.step(points, 0.0) - after) <= room)).any():
            raise InputError(
                f"the guide was trained on another simulator: {states[differs.sum(0).argmax()]} "
                "now steps differently. Train it again"
            )


def fits(weights: Weights, states: int, inputs: int) -> bool:
    """Whether these are the weights of a step model for a system of that size."""
    width = states + inputs
    seen = width + int(np.count_nonzero(weights.get("angles", 0)))
    shapes = {"angles": (width,), "centre": (seen,), "whitening": (seen, seen), "unit": (states,)}
    kept = {"witnesses": (WITNESSES, width), "after witnesses": (WITNESSES, states)}
    given = {name: values.shape for name, values in weights.items()}
    return given == {**shapes, **kept, **layer_shapes(seen, states)}
