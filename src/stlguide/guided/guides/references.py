"""The tables of references that a guide is given, made from funnels and routes."""

from collections.abc import Collection, Sequence

import numpy as np

from stlguide.control.law import References
from stlguide.guided.funnels.curves import Funnels

FREE = -1e15  # stands for -inf, which would turn a product with zero into NaN
PREVIEWS = (0.0, 1.0, 2.0)  # the times ahead at which the paper's network sees the funnels


def route_references(route: np.ndarray, routes: int) -> References:
    """The `route` of each rollout, one-hot, and its gear: the last of several is in reverse."""
    one_hot = (np.arange(routes)[:, None] == route).astype(np.float32)
    return {"route": one_hot[None], "gear": 1 - 2 * one_hot[None, -1:] * (routes > 1)}


def plan_references(
    plans: Sequence[tuple[np.ndarray, np.ndarray] | None], steps: int, m: int, n: int
) -> References:
    """Whether each rollout is `planned`, and if so the states of its `plan` and their `gain`."""
    states, gains = (np.zeros((steps, rows, len(plans)), np.float32) for rows in (n, m * n))
    for lane, plan in enumerate(plans):
        if plan:
            states[..., lane], gains[..., lane] = plan[0], plan[1].reshape(steps, -1)
    return {"planned": np.array([[[*map(bool, plans)]]]), "plan": states, "gain": gains}


def funnel_references(
    funnels: Funnels,
    wanted: Collection[str],
    ahead: np.ndarray,
    fewest: int,
    dt: float,
    path: np.ndarray | None = None,
) -> References:
    """The `wanted` tables that come from funnels. Each rollout looks `ahead` (batch,) steps.

    ahead    the steps to look ahead: fewer near a due time, so as not to look past it
    lower    gamma, that far ahead
    upper    Gamma, that far ahead
    firm     gamma that far ahead, where the task requires the predicate
    near     the same, the `fewest` steps ahead
    target   gamma at the next required sample
    wait     the time until then
    preview  gamma at each of the times in PREVIEWS
    path     the point of `path`, (coordinates, batch, samples), as far ahead as gamma
    """
    _, batch, size = funnels.lower.shape
    now = np.arange(size - 1)
    lower = np.maximum(funnels.lower, FREE, dtype=np.float32)
    firm = np.where(funnels.required, lower, np.float32(FREE))
    varies = (ahead > fewest).any()
    steps = np.full((1, len(now)), fewest)
    if varies:
        room = np.minimum(funnels.next_due[:, 1:], size - 1) - now
        steps = np.maximum(np.minimum(room, ahead[:, None]), fewest)

    def later(values: np.ndarray, by: np.ndarray | int) -> np.ndarray:
        samples = np.minimum(now + by, size - 1)
        if samples.size == len(now):
            return values.take(samples.ravel(), axis=-1)
        return values.reshape(len(values), -1).take(
            samples + size * np.arange(batch)[:, None], axis=-1
        )

    def due() -> np.ndarray:
        return np.minimum(funnels.next_required[..., 1:], size - 1)

    makers = {
        "ahead": lambda: np.broadcast_to(steps, (1, batch, len(now))),
        "lower": lambda: later(lower, steps),
        "upper": lambda: later(lower + funnels.width, steps),
        "firm": lambda: later(firm, steps),
        "near": lambda: later(firm, fewest),
        "target": lambda: np.take_along_axis(firm, due(), axis=-1),
        "wait": lambda: np.maximum(due() - now, steps) * dt,
        "preview": lambda: np.concatenate([later(lower, round(time / dt)) for time in PREVIEWS]),
    }
    if path is not None:
        makers["path"] = lambda: later(path, steps)
    return {
        name: np.ascontiguousarray(np.moveaxis(make(), -1, 0), np.float32)
        for name, make in makers.items()
        if name in wanted
    }
