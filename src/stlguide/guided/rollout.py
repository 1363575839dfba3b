"""Batches of closed-loop trajectories in JAX, in float32.

The state is a tuple of arrays with the batch on their last axis, so each operation of the model
and the guide is one vector instruction over many rollouts. Starts, funnels, feedforward and weights
are arguments: only another system, law or array size is compiled anew.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from stlguide.control.law import Law, References
from stlguide.control.network import Weights
from stlguide.evaluate.device import compile_, device, run_tape
from stlguide.expr.tape import Tape
from stlguide.models.system import System

Array = Any
Signals = tuple[Array, ...]


class Trajectories(NamedTuple):
    before: Signals  # each state before each step, (N, batch)
    end: Signals  # each state after the last, (batch,)
    inputs: Signals  # each (N, batch)

    @property
    def states(self) -> Signals:
        """Each (N+1, batch). Joining them is a copy, which callers that make their own can save."""
        return tuple(
            jnp.concat([x, end[None]]) for x, end in zip(self.before, self.end, strict=True)
        )


@dataclass(frozen=True)
class Loop:
    """A system under a law."""

    system: System
    dt: float
    law: Law

    def rollout(
        self,
        weights: Weights,
        start: Array,
        references: References,
        between: Callable[[Signals], Signals] = tuple,
    ) -> Trajectories:
        """The trajectories from `start` (n, batch).

        A reference with one step holds for all. Gradients can be shaped `between` steps.
        """
        steps = max(len(table) for table in references.values())
        fixed = {name: table[0] for name, table in references.items() if len(table) < steps}
        varying = {name: table for name, table in references.items() if name not in fixed}
        start = tuple(jnp.asarray(row, jnp.float32) for row in start)

        def fill(values: Sequence[Any]) -> Signals:
            return tuple(jnp.broadcast_to(jnp.float32(value), start[0].shape) for value in values)

        def step(state: Signals, now: tuple[Array, References]) -> tuple[Signals, Any]:
            time, state = now[0], between(state)
            raw = self.law.command(jnp, run_tape, weights, state, time, fixed | now[1])
            inputs = fill(run_tape(self.system.saturation.tape, raw))
            return fill(run_tape(self._step, [*state, *inputs, time])), (state, inputs)

        times = jnp.arange(steps, dtype=jnp.float32) * self.dt
        end, (states, inputs) = jax.lax.scan(step, start, (times, varying), unroll=device().unroll)
        return Trajectories(states, end, inputs)

    def fast_rollout(self, weights: Weights, start: Array, references: References) -> Trajectories:
        """`rollout`, not differentiable and several times faster on a processor.

        The hint makes XLA emit the whole loop as one function instead of scheduling dozens of
        small kernels in every step. Matrix products are better left to its libraries.
        """
        if self.law.architecture or not device().is_cpu:
            return self.rollout(weights, start, references)
        whole = jax.jit(partial(self.rollout, weights))(start, references)
        return set_xla_metadata(whole, xla_cpu_small_call="true", inlineable="false")

    @cached_property
    def _step(self) -> Tape:
        return Tape(self.system.signals, self.system.step(self.dt))


@lru_cache(maxsize=32)
def compiled(loop: Loop, lanes: int) -> Callable[[Weights, Array, References], Trajectories]:
    """The rollout for batches of `lanes`."""
    return compile_(loop.fast_rollout, bool(loop.law.architecture) and lanes >= device().lanes)
