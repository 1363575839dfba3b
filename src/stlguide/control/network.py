"""The networks. Arrays have features on the first axis and the batch on the last.

paper      the paper's: the state and three samples of each funnel, to an input through tanh
scene      the state and every predicate's features, for one scene
any-scene  the predicates' features alone, pooled over however many there are

The last two add to the pull, the input that would close every gap in a straight line. They are
also told which of several routes to take, so that they never have to average two.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

Array = Any
Design = Literal["paper", "scene", "any-scene"]
Weights = Mapping[str, Array]
Dropout = Callable[[Array], Array]

# Each predicate is described by this many numbers, followed by its direction among the inputs.
SCALARS = 8
IN_USE, GAP, PULL = 0, 1, 2
_WIDTH, _POOLED_WIDTH = 64, 24
_FREE_SHARE = 0.3  # the output that does not scale with the pull starts out this much weaker


@dataclass(frozen=True)
class Architecture:
    design: Design
    inputs: int
    places: int  # features that come before those of the predicates
    routes: int

    def shapes(self, features: int) -> dict[str, tuple[int, ...]]:
        """The shape of each array of weights. `shift` and `scale` normalise, and are not learnt."""
        normalised, outputs = self.places, 2 * self.inputs
        if self.design == "paper":
            normalised, outputs = features, self.inputs
        stacks: dict[str, tuple[int, ...]]
        if self.design == "any-scene":
            each = (SCALARS + 3 + self.routes, _POOLED_WIDTH, _POOLED_WIDTH)
            stacks = {"each": each, "main": (_POOLED_WIDTH + self.routes, _WIDTH, 4)}
        else:
            extra = self.inputs + self.routes if self.design == "scene" else 0
            stacks = {"main": (features + extra, _WIDTH, _WIDTH, outputs)}
        shapes: dict[str, tuple[int, ...]] = {"shift": (normalised, 1), "scale": (normalised, 1)}
        for name, sizes in stacks.items():
            for layer, (before, after) in enumerate(pairwise(sizes)):
                shapes[f"{name} matrix {layer}"] = after, before
                shapes[f"{name} bias {layer}"] = after, 1
        return shapes

    def initial(self, features: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
        """Random weights, and the normalisation of the sample `features`."""
        weights = {}
        for name, shape in self.shapes(len(features)).items():
            last = "main" in name and shape[0] != _WIDTH
            spread = (0.1 if last else 1) * (2 / shape[1]) ** 0.5 * ("matrix" in name)
            weights[name] = spread * random.standard_normal(shape)
        sample = features[: len(weights["shift"])]
        spread = sample.std(axis=1, keepdims=True)
        varied = spread > 1e-3 * abs(sample).max(axis=1, keepdims=True)
        weights["shift"] = sample.mean(axis=1, keepdims=True)
        weights["scale"] = varied / np.where(varied, spread, 1)
        return {name: values.astype(np.float32) for name, values in weights.items()}

    def apply(
        self, weights: Weights, features: Array, route: Array, dropout: Dropout | None = None
    ) -> Array:
        """Inputs (m, batch) in units of their scales. `route` is one-hot, (routes, batch)."""
        xp = features.__array_namespace__()
        count = len(weights["shift"])
        place = (features[:count] - weights["shift"]) * weights["scale"]
        if self.design == "paper":
            return xp.tanh(layers(weights, "main", place, dropout))

        described = features[count:].reshape(-1, SCALARS + self.inputs, features.shape[-1])
        pull = (described[:, PULL, None] * described[:, SCALARS:]).sum(0)
        strength = xp.sqrt((pull * pull).sum(0) + 1e-8)
        route = xp.broadcast_to(route, (self.routes, features.shape[-1]))
        if self.design == "scene":
            seen = xp.concat([place, features[count:], pull, route])
            scaled, free = xp.split(layers(weights, "main", seen, dropout), 2)
        else:
            scaled, free = _pooled(weights, described, pull / strength, route, dropout)
        return pull + strength * scaled + _FREE_SHARE * free


def _pooled(
    weights: Weights, described: Array, forward: Array, route: Array, dropout: Dropout | None
) -> tuple[Array, Array]:
    """Every direction is taken relative to the pull, so turning the scene turns the output."""
    xp = described.__array_namespace__()
    count, _, batch = described.shape
    scalars, normals = xp.moveaxis(described[:, :SCALARS], 0, 1), described[:, SCALARS:]
    # A quarter turn in each pair of inputs; the last of an odd number has no partner.
    turned = [
        (forward[j - 1] if j % 2 else -forward[j + 1]) if j ^ 1 < len(forward) else 0 * forward[j]
        for j in range(len(forward))
    ]
    sideways = xp.stack(turned)
    to_go = xp.maximum(scalars[GAP].max(0), 1e-3)
    relative = [
        (normals * forward).sum(1),
        (normals * sideways).sum(1),
        xp.clip(scalars[GAP] / to_go, -2, 1),
    ]
    routes = xp.broadcast_to(route[:, None], (len(route), count, batch))
    seen = xp.concat([scalars, xp.stack(relative), routes]).reshape(-1, count * batch)
    each = layers(weights, "each", seen, dropout).reshape(-1, count, batch) * scalars[IN_USE]
    pooled = xp.concat([xp.maximum(each[1:].max(1), 0), scalars[PULL].max(0)[None], route])
    along, across, free_along, free_across = layers(weights, "main", pooled, dropout)
    away = (0.1 * xp.maximum(each[0], 0)[:, None] * normals).sum(0)
    return along * forward + across * sideways + away, free_along * forward + free_across * sideways


def layers(weights: Weights, name: str, values: Array, dropout: Dropout | None) -> Array:
    xp = values.__array_namespace__()
    for layer in range(sum(key.startswith(f"{name} matrix") for key in weights)):
        if layer:
            values = xp.maximum(values, 0)
            values = dropout(values) if dropout else values
        values = weights[f"{name} matrix {layer}"] @ values + weights[f"{name} bias {layer}"]
    return values
