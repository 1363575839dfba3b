"""Feedforward inputs from the parameters that PI2 explores."""

from functools import lru_cache
from typing import Literal, get_args

import numpy as np

# knots: smooth, interpolated between a few values. walk: the running sum of one value a step.
# white: one value a step.
Noise = Literal["knots", "walk", "white"]
NOISES: tuple[str, ...] = get_args(Noise)


@lru_cache(maxsize=8)
def hats(steps: int, knots: int) -> np.ndarray:
    """(steps, knots): the weight of each evenly spaced knot at each step."""
    places = np.linspace(0, knots - 1, steps)[:, None]
    return np.maximum(1 - abs(places - np.arange(knots)), 0).astype(np.float32)


def feedforward(noise: Noise, values: np.ndarray, steps: int) -> np.ndarray:
    """Inputs (steps, m, batch) of about the size of `values`, (knots or steps, m, batch)."""
    if noise == "knots":
        return np.tensordot(hats(steps, len(values)), values.astype(np.float32), 1)
    return values.cumsum(axis=0) / steps**0.5 if noise == "walk" else values
