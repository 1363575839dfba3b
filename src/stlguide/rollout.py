"""Batches of closed-loop trajectories in JAX, in float32.

The state is a tuple of arrays with the batch on their last axis, so each operation of the model
and the guide is one vector instruction over many rollouts. Starts, funnels, feedforward and weights
are arguments: only another system, law or array size is compiled anew.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata

from stlguide.expressions.tape import Tape, array_functions
from stlguide.guides.cues import Cues
from stlguide.guides.law import Law
from stlguide.guides.network import Weights
from stlguide.systems.system import System

Array = Any
Signals = tuple[Array, ...]


def _once(value: Array, angle: Array) -> Array:
    """XLA takes sines for cheap and repeats them for each use. It never repeats a division."""
    return value / (1 + 0 * jax.lax.stop_gradient(angle))


@jax.custom_jvp
def _sin(angle: Array) -> Array:
    return _once(jnp.sin(angle), angle)


@jax.custom_jvp
def _cos(angle: Array) -> Array:
    return _once(jnp.cos(angle), angle)


_sin.defjvps(lambda change, _, angle: change * _cos(angle))
_cos.defjvps(lambda change, _, angle: -change * _sin(angle))
_FUNCTIONS: dict[str, Any] = {**array_functions(jnp), "sin": _sin, "cos": _cos}


@dataclass(frozen=True)
class Device:
    """What suits the hardware."""

    unroll: int
    lanes: int  # a batch of this size keeps it busy
    is_cpu: bool


@cache
def device() -> Device:
    # An accelerator pays for each launch of a kernel, so it takes several steps in one.
    return Device(1, 256, True) if jax.default_backend() == "cpu" else Device(10, 16384, False)


def run_tape(tape: Tape, arguments: Sequence[Any]) -> list[Any]:
    return tape.run(_FUNCTIONS, arguments)


def compile_(function: Callable[..., Any], fusion_emitters: bool = False) -> Callable[..., Any]:
    """`jax.jit`, with the compiler's options that suit rollouts.

    XLA's fusion emitters compile slowly, and in JAX 0.10 can be very slow at derivatives of a
    guide. They are better only at the passes between the layers of a network on a wide batch.
    """
    options = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_use_fusion_emitters": fusion_emitters}
    known = {name: value for name, value in options.items() if _is_option(name, value)}
    return jax.jit(function, compiler_options=known)


@cache
def _is_option(name: str, value: Any) -> bool:
    """XLA's options come and go between its versions."""
    try:
        jax.jit(abs, compiler_options={name: value}).lower(1.0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return device().is_cpu


def use_compile_cache() -> None:
    """Keep compiled code on disk between runs. This changes JAX's settings for the process."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "stlguide"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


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
        cues: Cues,
        between: Callable[[Signals], Signals] = tuple,
    ) -> Trajectories:
        """The trajectories from `start` (n, batch).

        A cue with one step holds for all. Gradients can be shaped `between` steps.
        """
        steps = max(len(table) for table in cues.values())
        fixed = {name: table[0] for name, table in cues.items() if len(table) < steps}
        varying = {name: table for name, table in cues.items() if name not in fixed}
        start = tuple(jnp.asarray(row, jnp.float32) for row in start)

        def fill(values: Sequence[Any]) -> Signals:
            return tuple(jnp.broadcast_to(jnp.float32(value), start[0].shape) for value in values)

        def step(state: Signals, now: tuple[Array, Cues]) -> tuple[Signals, Any]:
            time, state = now[0], between(state)
            raw = self.law.command(jnp, run_tape, weights, state, time, fixed | now[1])
            inputs = fill(run_tape(self.system.saturation.tape, raw))
            return fill(run_tape(self._step, [*state, *inputs, time])), (state, inputs)

        times = jnp.arange(steps, dtype=jnp.float32) * self.dt
        end, (states, inputs) = jax.lax.scan(step, start, (times, varying), unroll=device().unroll)
        return Trajectories(states, end, inputs)

    def fast_rollout(self, weights: Weights, start: Array, cues: Cues) -> Trajectories:
        """`rollout`, not differentiable and several times faster on a processor.

        The hint makes XLA emit the whole loop as one function instead of scheduling dozens of
        small kernels in every step. Matrix products are better left to its libraries.
        """
        if self.law.architecture or not device().is_cpu:
            return self.rollout(weights, start, cues)
        whole = jax.jit(partial(self.rollout, weights))(start, cues)
        return set_xla_metadata(whole, xla_cpu_small_call="true", inlineable="false")

    @cached_property
    def _step(self) -> Tape:
        return Tape(self.system.signals, self.system.step(self.dt))


@lru_cache(maxsize=32)
def compiled(loop: Loop, lanes: int) -> Callable[[Weights, Array, Cues], Trajectories]:
    """The rollout for batches of `lanes`."""
    return compile_(loop.fast_rollout, bool(loop.law.architecture) and lanes >= device().lanes)
