"""Running a controller on NumPy: one trajectory, or a batch side by side."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

Step = Callable[[np.ndarray, int], Any]  # from states and inputs (..., n + m) at a sample, the next
Control = Callable[[np.ndarray, int], Any]  # from the states at a sample, the inputs


def rollout(
    step: Step, control: Control, start: Any, steps: int, inputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """States (..., steps + 1, n) and inputs (..., steps, m) from `start` (..., n).

    If `step` or `control` raises `Ended`, the rest is NaN.
    """
    *batch, n = np.shape(start)
    # Each signal's batch is contiguous, which is how tapes read it.
    run = np.moveaxis(np.full((steps + 1, n + inputs, *batch), np.nan), 1, -1)
    run[0, ..., :n] = start
    with suppress(Ended):
        for k in range(steps):
            now = run[k]
            now[..., n:] = control(now[..., :n], k)
            run[k + 1, ..., :n] = step(now, k)
    run = np.moveaxis(run, 0, -2)
    return run[..., :n], run[..., :-1, n:]


class Ended(Exception):
    """Ends a rollout early."""
