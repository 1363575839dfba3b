"""The speed of guided rollouts, and of `solve --method pi2` cold, cached and warm.

The peers compute the same PPC law on the paper's scene: one as a plain `vmap` over whole rollouts,
one as a Numba loop. All are pinned to one core, and must agree on the trajectories.
"""

# ruff: noqa: E402
import os
import tempfile
import time
from functools import partial
from importlib.resources import files

CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {min(CORES)})  # before any library counts them

import jax
import jax.numpy as jnp
import numba
import numpy as np
from discs import example
from training import timed_command

import stlguide
from stlguide.guided import rollout
from stlguide.guided.online.learner import Learner
from stlguide.guided.online.settings import Settings
from stlguide.models.explicit import ExplicitStep

learn = partial(stlguide.solve, method="pi2")

DT = np.float32(0.02)
DISCS = {"goal": (1, 3.5, 0.2, -1), "!rock": (1.5, 2.2, 0.7, 1), "!pond": (3.5, 1.5, 0.5, 1)}
TABLES = ("feedforward", "path", "lower", "upper", "firm")


def fastest(function, *arguments):
    jax.block_until_ready(function(*arguments))
    times, end = [], time.perf_counter() + 1
    while len(times) < 3 or time.perf_counter() < end:
        began = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - began)
    return min(times)


def plain_rollout(discs, start, pursuit, *tables):
    """One rollout with small vectors and autodiff, as one would first write it."""

    def margins(x):
        return discs[:, 3] * (jnp.linalg.norm(x - discs[:, :2], axis=1) - discs[:, 2])

    def saturate(u):
        return u / jnp.maximum(jnp.linalg.norm(u), 1)

    def push(slopes, lack):
        gain = jnp.maximum(lack, 0) / (slopes**2).sum(1)
        total = gain @ slopes
        return total / jnp.maximum(total @ total / (gain @ lack + 1e-14), 0.4)

    def step(x, row):
        feedforward, path, lower, upper, firm = row
        u = saturate(feedforward + pursuit[0] * pursuit[1] * (path - x) / DT)
        rho, slopes = margins(x + DT * u), DT * jax.jacobian(margins)(x + DT * u)
        lack = jnp.maximum(lower - rho, 0.05 * (upper - rho))
        change = push(slopes, jnp.minimum(lack, 1.5 * jnp.linalg.norm(slopes, axis=1)))
        u = saturate(u + change + push(slopes, firm - rho - slopes @ change))
        rho, slopes = margins(x + DT * u), DT * jax.jacobian(margins)(x + DT * u)
        u = saturate(u + push(slopes, firm - rho))
        return x + DT * u, (x, u)

    return jax.lax.scan(step, start, tables)[1]


inlined = numba.njit(inline="always", fastmath=True, error_model="numpy")
ZERO, ONE, TINY, LEAST, GENTLE, MOST = np.float32([0, 1, 1e-14, 0.4, 0.05, 1.5 * DT])


@inlined
def _saturate(u, v):
    share = ONE / max(np.sqrt(u * u + v * v), ONE)
    return u * share, v * share


@inlined
def _disc(disc, x, y):
    a, b = x - disc[0], y - disc[1]
    distance = np.sqrt(a * a + b * b)
    factor = disc[3] * DT / distance
    return disc[3] * (distance - disc[2]), a * factor, b * factor


@inlined
def _push(p, q, r, lack_p, lack_q, lack_r):
    """By hand, one knows that every slope has the length DT."""
    a, b, c = max(lack_p, ZERO), max(lack_q, ZERO), max(lack_r, ZERO)
    u, v = a * p[1] + b * q[1] + c * r[1], a * p[2] + b * q[2] + c * r[2]
    effort = (a * a + b * b + c * c + TINY * DT * DT) * DT * DT
    share = ONE / (max((u * u + v * v) / effort, LEAST) * DT * DT)
    return u * share, v * share


@inlined
def _lack(rho, lower, upper):
    return min(max(lower - rho, GENTLE * (upper - rho)), MOST)


@numba.njit(fastmath=True, error_model="numpy")
def numba_rollouts(discs, start, pursuit, feedforward, path, lower, upper, firm):
    """The batch is the inner loop, which the compiler turns into vector instructions."""
    steps, _, batch = feedforward.shape
    states, inputs = np.empty((steps + 1, 2, batch), np.float32), np.empty_like(feedforward)
    states[0], now, out = start, start.copy(), np.empty((4, batch), np.float32)
    for k in range(steps):
        low, up, hard, ff, to = lower[k], upper[k], firm[k], feedforward[k], path[k]
        for i in range(batch):
            x, y, pull = now[0, i], now[1, i], pursuit[0, i] * pursuit[1, i] / DT
            u, v = _saturate(ff[0, i] + pull * (to[0, i] - x), ff[1, i] + pull * (to[1, i] - y))
            a, b = x + DT * u, y + DT * v
            p, q, r = _disc(discs[0], a, b), _disc(discs[1], a, b), _disc(discs[2], a, b)
            du, dv = _push(
                p, q, r,
                _lack(p[0], low[0, i], up[0, i]),
                _lack(q[0], low[1, i], up[1, i]),
                _lack(r[0], low[2, i], up[2, i]),
            )  # fmt: skip
            eu, ev = _push(
                p, q, r,
                hard[0, i] - p[0] - p[1] * du - p[2] * dv,
                hard[1, i] - q[0] - q[1] * du - q[2] * dv,
                hard[2, i] - r[0] - r[1] * du - r[2] * dv,
            )  # fmt: skip
            u, v = _saturate(u + du + eu, v + dv + ev)
            a, b = x + DT * u, y + DT * v
            p, q, r = _disc(discs[0], a, b), _disc(discs[1], a, b), _disc(discs[2], a, b)
            du, dv = _push(p, q, r, hard[0, i] - p[0], hard[1, i] - q[0], hard[2, i] - r[0])
            u, v = _saturate(u + du, v + dv)
            out[0, i], out[1, i], out[2, i], out[3, i] = x + DT * u, y + DT * v, u, v
        for j in range(2):
            for i in range(batch):
                now[j, i] = states[k + 1, j, i] = out[j, i]
                inputs[k, j, i] = out[2 + j, i]
    return states, inputs


def first_batch(problem, samples):
    learner = Learner(problem, rollouts=samples, settings=Settings(samples=samples, preview=False))
    start = np.repeat(np.float32(problem.start)[:, None], samples, axis=1)
    return learner.table, start, next(iter(learner))


def ppc_table(problem):
    print("| samples | ours | plain vmap | Numba | ours / vmap | ours / Numba |")
    print("|---|---|---|---|---|---|")
    for samples in (25, 1024):
        table, start, batch = first_batch(problem, samples)
        discs = np.float32([DISCS[label] for label in table.labels])
        arrays = [
            start,
            batch.references["pursuit"][0],
            *(batch.references[name] for name in TABLES),
        ]
        ours = rollout.compiled(
            rollout.Loop(ExplicitStep(problem.system, problem.dt), batch.steering.law), samples
        )
        plain = jax.jit(jax.vmap(lambda *row, discs=discs: plain_rollout(discs, *row)))
        calls = [
            (ours, {}, *jax.device_put((start, batch.references))),
            (plain, *(jnp.asarray(np.moveaxis(array, -1, 0)) for array in arrays)),
            (numba_rollouts, tuple(map(tuple, discs)), *arrays),
        ]
        own, vmapped, looped = (function(*arguments)[0] for function, *arguments in calls)
        for theirs in (vmapped[:, -1, 1], looped[-2, 1]):
            assert np.median(abs(own[1][-1] - theirs)) < 1e-3, "the laws differ"
        a, b, c = (samples * problem.steps / fastest(*call) / 1e6 for call in calls)
        print(f"| {samples} | {a:.0f} | {b:.1f} | {c:.0f} | {a / b:.0f} | {a / c:.2f} |")


def command_table():
    print("\n| problem | cold, s | cached, s | warm, s | peak memory, MB |\n|---|---|---|---|---|")
    for name in ("paper-a", "unicycle"):
        with tempfile.TemporaryDirectory() as folder:
            path = files("stlguide") / "examples" / f"{name}.toml"
            command = ["solve", path, "--out", folder, "--method", "pi2"]
            (cold, memory), (cached, _) = (timed_command(command, folder) for _ in range(2))
        warm = fastest(lambda problem: learn(problem).cost, example(name))
        print(f"| {name} | {cold:.2f} | {cached:.2f} | {warm:.2f} | {memory:.0f} |")


if __name__ == "__main__":
    print("Million simulated steps a second with PPC, on one core:\n")
    ppc_table(example("paper-a"))
    os.sched_setaffinity(0, CORES)
    command_table()
