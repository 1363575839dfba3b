"""Many random runs of a controller on the model, in batches, on NumPy or on a JAX device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from stlguide.control.controller import Controller, Signature
from stlguide.control.tracking import TrackingController
from stlguide.evaluate.judge import ROUNDING
from stlguide.evaluate.random import RandomDynamics
from stlguide.expr.tape import Tape, array_functions
from stlguide.expr.tree import TIME
from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError, unknown
from stlguide.stl.predicates import margin_of
from stlguide.stl.robustness import evaluate, lower_bound

Array = Any
Signals = dict[str, Array]  # each (runs, N+1), and the times

BACKENDS = ("numpy", "jax")
# How many numbers one batch records. This bounds memory, and an accelerator needs more to be busy.
_ON_A_PROCESSOR, _ON_AN_ACCELERATOR = 8e6, 2e8


@dataclass(frozen=True)
class Batch:
    signals: Signals  # left on the device
    robustness: np.ndarray
    succeeded: np.ndarray

    def first(self, count: int) -> dict[str, np.ndarray]:
        """The signals of the first runs."""
        return {
            name: np.asarray(values if name == TIME else values[:count])
            for name, values in self.signals.items()
        }


def batches(
    problem: Problem, policy: Controller, runs: int, random: np.random.Generator, backend: str
) -> Iterator[Batch]:
    """`runs` independent runs under the problem's uncertainty, in float64."""
    if backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    roll, room = (_on_numpy, _ON_A_PROCESSOR) if backend == "numpy" else (_on_jax, _jax_room())
    count = int(np.ceil(runs * (problem.steps + 1) * len(problem.system.signals) / room))
    size = -(-runs // count)
    for done in range(0, runs, size):
        signals, lower, kept = roll(problem, policy, size, random)
        batch = Batch(signals, lower, kept & (lower >= problem.min_robustness))
        if (batch.succeeded & (lower <= 0)).any():  # only there can truth differ from the margin
            true = evaluate(problem.task, batch.first(size), problem.times).satisfied
            batch = replace(batch, succeeded=batch.succeeded & true)
        yield Batch(signals, lower[: runs - done], batch.succeeded[: runs - done])


def _roll(
    xp: Any,
    scan: Callable[..., Any],
    normal: Callable[[Any, tuple[int, int]], Array],
    problem: Problem,
    policy: Controller,
    runs: int,
) -> tuple[Signals, Array, Array]:
    """The signals, the robustness, and whether each run stayed finite and within its limits.

    `normal(key, shape)` draws standard normal numbers, which must be independent between keys.
    """
    system, steps, functions = problem.system, problem.steps, array_functions(xp)
    dynamics, n = RandomDynamics.of(problem), len(system.states)
    draws = normal(steps, (n + len(dynamics.parameters), runs))
    start = xp.asarray(problem.start)[:, None] + xp.asarray(dynamics.spread)[:, None] * draws[:n]
    noisy = [index for index, sigma in enumerate(dynamics.noise) if sigma]
    parameters = list(draws[n:])

    def stacked(rows: list[Any]) -> Array:
        return xp.asarray([row if xp.ndim(row) else xp.full(runs, row) for row in rows])

    def step(state: Array, k: Any) -> tuple[Array, tuple[Array, Array]]:
        inputs = policy.signature.saturate.run(functions, list(policy.command(state.T, k, 0.0).T))
        after = dynamics.tape.run(functions, [*state, *inputs, k * problem.dt, *parameters])
        for index, draw in zip(noisy, normal(k, (len(noisy), runs)), strict=True):
            after[index] = after[index] + dynamics.noise[index] * draw
        return stacked(after), (state, stacked(inputs))

    end, (states, inputs) = scan(step, start, xp.arange(steps))
    states, inputs = xp.concat([states, end[None]]), xp.concat([inputs, inputs[-1:]])
    columns = [part[:, index].T for part in (states, inputs) for index in range(part.shape[1])]
    signals = dict(zip(system.signals, [*columns, problem.times], strict=True))

    kept = xp.isfinite(states.sum(axis=(0, 1)) + inputs.sum(axis=(0, 1)))
    # The controller may have been made for other limits, so those on inputs are checked too.
    limits = Tape(system.signals, [margin_of(limit) for limit in system.limits])
    for slack in limits.run(functions, list(signals.values())):
        kept &= (xp.atleast_1d(slack) >= -ROUNDING).all(axis=-1)
    return signals, lower_bound(problem.task, signals, problem.times), kept


def _on_numpy(
    problem: Problem, policy: Controller, runs: int, random: np.random.Generator
) -> tuple[Signals, np.ndarray, np.ndarray]:
    def scan(step: Callable[..., Any], state: Array, steps: Array) -> tuple[Array, list[Array]]:
        widths = len(problem.system.states), len(problem.system.inputs)
        records = [np.empty((len(steps), width, runs)) for width in widths]
        for k in steps.tolist():
            state, (records[0][k], records[1][k]) = step(state, k)
        return state, records

    with np.errstate(all="ignore"):
        return _roll(
            np, scan, lambda _, shape: random.standard_normal(shape), problem, policy, runs
        )


def _jax_room() -> float:
    from stlguide.evaluate.device import device

    return _ON_A_PROCESSOR if device().is_cpu else _ON_AN_ACCELERATOR


def _on_jax(
    problem: Problem, policy: Controller, runs: int, random: np.random.Generator
) -> tuple[Signals, np.ndarray, np.ndarray]:
    import jax

    if not isinstance(policy, TrackingController):
        raise InputError(f"a {policy.kind} controller runs on the backend 'numpy' only")
    with jax.enable_x64(True):
        key, plan = jax.random.key(random.integers(2**62)), (policy.states, policy.inputs)
        signals, lower, kept = _compiled(problem, policy.signature, runs)(key, *plan, policy.gains)
    return signals, np.asarray(lower), np.asarray(kept)


@lru_cache(maxsize=8)
def _compiled(problem: Problem, signature: Signature, runs: int) -> Callable[..., Any]:
    import jax

    from stlguide.evaluate.device import compile_, device

    def roll(key: Array, *plan: Array) -> tuple[Signals, Array, Array]:
        def normal(step: Array, shape: tuple[int, int]) -> Array:
            return jax.random.normal(jax.random.fold_in(key, step), shape)

        scan = partial(jax.lax.scan, unroll=device().unroll)
        return _roll(jax.numpy, scan, normal, problem, TrackingController(signature, *plan), runs)

    return compile_(roll)
