"""The curves gamma and Gamma of every predicate, for a batch of rollouts."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Funnels:
    """Arrays of shape (predicates, batch, samples)."""

    lower: np.ndarray  # gamma; -inf where the predicate is free
    width: np.ndarray  # Gamma - gamma: how far above `lower` a guide begins to push
    required: np.ndarray  # where the task needs the predicate, not just the approach to it

    @cached_property
    def next_required(self) -> np.ndarray:
        """The first required sample from each one on, or the number of samples if none is."""
        return first_from(self.required)

    @cached_property
    def next_due(self) -> np.ndarray:
        """The first sample from each one on at which any predicate becomes required."""
        due = np.zeros(self.required.shape[1:], bool)
        due[:, 1:] = (self.required[..., 1:] > self.required[..., :-1]).any(0)
        return first_from(due)

    def spread_over(self, rows: list[int], count: int) -> Self:
        """The same funnels as the given `rows` of `count` predicates; all others are free."""
        if rows == list(range(count)):
            return self
        shape = (count, *self.lower.shape[1:])
        lower, width, required = np.full(shape, -np.inf), np.zeros(shape), np.zeros(shape, bool)
        for own, row in enumerate(rows):
            np.maximum(lower[row], self.lower[own], out=lower[row])
            width[row] = self.width[own]
            required[row] |= self.required[own]
        return type(self)(lower, width, required)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """One batch of several."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*(np.concatenate(column, axis=1) for column in columns))


def first_from(marked: np.ndarray) -> np.ndarray:
    """Along the last axis, the first marked index at or after each one; its length if none is."""
    size = marked.shape[-1]
    indices = np.where(marked, np.arange(size, dtype=np.int32), np.int32(size))
    return np.minimum.accumulate(indices[..., ::-1], axis=-1)[..., ::-1]
