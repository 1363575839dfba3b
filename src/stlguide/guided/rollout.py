"""Batches of closed-loop trajectories in JAX, in float32.

Starts, funnels, feedforward and weights are arguments: only another system, law or array size is
compiled anew.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from stlguide.control.law import Law, References
from stlguide.control.network import Weights
from stlguide.evaluate.device import Signals, Trajectories, compile_, device, run_tape
from stlguide.evaluate.device import rollout as on_device
from stlguide.evaluate.rollout import rollout as on_host
from stlguide.models.explicit import ExplicitStep, explicit_step
from stlguide.models.system import System

Array = Any
_STEP_ERROR = 2e-4  # of how far a state moves in a step; feedback and a margin absorb it
_PROBES, _PROBE_STEPS = 4, 8


@dataclass(frozen=True)
class Loop:
    """A system under a law."""

    step: ExplicitStep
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

        def control(state: Signals, time: Array, now: References) -> Sequence[Any]:
            raw = self.law.command(jnp, run_tape, weights, state, time, fixed | now)
            return run_tape(self.step.system.saturation.tape, raw)

        return on_device(self.step, control, start, varying, lambda state, _: between(state))

    def fast_rollout(self, weights: Weights, start: Array, references: References) -> Trajectories:
        """`rollout`, not differentiable and several times faster on a processor.

        The hint makes XLA emit the whole loop as one function instead of scheduling dozens of
        small kernels in every step. Matrix products are better left to its libraries.
        """
        if self.law.architecture or not device().is_cpu:
            return self.rollout(weights, start, references)
        whole = jax.jit(partial(self.rollout, weights))(start, references)
        return set_xla_metadata(whole, xla_cpu_small_call="true", inlineable="false")


@lru_cache(maxsize=32)
@np.errstate(all="ignore")
def step_for(system: System, dt: float, start: tuple[float, ...]) -> ExplicitStep:
    """As finely as a few steps from `start` under random inputs need it."""
    saturation, dynamics = system.saturation, system.dynamics(dt)
    noise = np.random.default_rng(0).standard_normal((_PROBE_STEPS, _PROBES, len(system.inputs)))
    inputs = saturation(saturation.middle + saturation.scale * noise)
    states, inputs = on_host(
        lambda points, k: dynamics.step(points, k * dt),
        lambda _, k: inputs[k],
        np.tile(start, (_PROBES, 1)),
        _PROBE_STEPS,
        len(system.inputs),
    )
    points = np.concatenate([states[:, :-1], inputs], -1).reshape(_PROBES * _PROBE_STEPS, -1)
    times = np.resize(np.arange(_PROBE_STEPS) * dt, len(points))
    # Across a jump no number of fixed steps agrees, and more would only be slow.
    return explicit_step(system, dt, points, times, _STEP_ERROR * (100 if system.has_kinks else 1))


@lru_cache(maxsize=32)
def compiled(loop: Loop, lanes: int) -> Callable[[Weights, Array, References], Trajectories]:
    """The rollout for batches of `lanes`."""
    return compile_(loop.fast_rollout, bool(loop.law.architecture) and lanes >= device().lanes)
