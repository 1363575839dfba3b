"""The training distribution: random problems, and their objective, the paper's (6)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from stlguide.control.law import References
from stlguide.evaluate.device import Trajectories, run_tape
from stlguide.expr.operators import ZERO
from stlguide.expr.tape import Tape
from stlguide.expr.tree import Expr, names, signal
from stlguide.guided.funnels.curves import Funnels
from stlguide.guided.funnels.table import PredicateTable
from stlguide.guided.guides.law import Blueprint, build_law, lookahead_for
from stlguide.guided.guides.references import FREE, funnel_references, route_references
from stlguide.guided.rollout import Loop, step_for
from stlguide.guided.training.recipe import Penalty, Recipe
from stlguide.guided.training.scenes import OwnScene, RandomScenes
from stlguide.problem.problem import Cost, Problem
from stlguide.runtime.errors import InputError, unknown
from stlguide.stl.predicates import margin_of

Array = Any
Ranges = Mapping[str, tuple[float, float]]

_STEPS = 50  # a feedback law learnt on this few steps serves finer ones as well
_MOST_LEGS = 3
_EARLIEST = 0.3  # of the horizon: the earliest last due time
_AHEAD = 0.06  # of the horizon
_STEEPNESS = 120  # of the default penalty, in typical costs for a typical margin and horizon


class Exercises(NamedTuple):
    """A batch of problems. Every array has the batch on its last axis."""

    start: Array  # (n, batch)
    references: References
    floor: Array  # (samples, predicates, batch): gamma
    required: Array  # the same shape


class Distribution:
    def __init__(self, problem: Problem, ranges: Ranges, recipe: Recipe) -> None:
        self.problem, self.recipe, self.system = problem, recipe, problem.system
        self.low, self.high = start_box(problem, ranges)
        table = PredicateTable(problem)
        anywhere = recipe.design == "any-scene"
        self.scene = RandomScenes(table, self.low, self.high) if anywhere else OwnScene(table)
        self.steps = _coarse_steps(problem, self.low, self.high)
        self.dt = problem.horizon / self.steps if self.steps < problem.steps else problem.dt
        margins = self.scene.margins
        self.lookahead = lookahead_for(self.system, self.dt, margins)
        self._scenery = sorted(set(names(*margins)) - set(self.system.signals))
        self._margins = Tape([*self.system.signals, *self._scenery], margins)

        random = np.random.default_rng(0)
        start = self.starts(256, random)
        gaps = abs(self._at_start(start, self.scene.draw(start, random).parameters))
        length = float(np.median(np.nan_to_num(gaps, posinf=0).max(0))) or 1.0
        self.blueprint = Blueprint(recipe.design, recipe.routes, length, problem.horizon)
        step = step_for(self.system, self.dt, problem.start)
        self.guided = Loop(step, build_law(self.system, self.dt, margins, "ppc", False))
        # Through a look-ahead, PPC's corrections make gradients noisy, so they are left out.
        alone = recipe.design == "paper" or not self.lookahead.direct
        law = build_law(self.system, self.dt, margins, self.blueprint, alone)
        self.learnt = Loop(step, law)

    def starts(self, count: int, random: np.random.Generator) -> np.ndarray:
        return random.uniform(self.low[:, None], self.high[:, None], (len(self.low), count))

    def exercises(
        self, start: np.ndarray, random: np.random.Generator, loop: Loop, deepest: float = np.inf
    ) -> Exercises:
        """Random funnels for each start. The references for `loop` have no ramp below `deepest`."""
        batch, samples = start.shape[1], np.arange(self.steps + 1)
        draw, lanes = self.scene.draw(start, random), np.arange(batch)
        level = self.problem.min_robustness * random.uniform(*self.recipe.levels, (batch, 1))
        behind = np.nan_to_num(level - self._at_start(start, draw.parameters)[..., None], posinf=0)
        kept = draw.kept
        if self.recipe.omission:
            kept = kept & (random.random(kept.shape) >= self.recipe.omission)
        required = np.repeat(kept[..., None], len(samples), axis=-1)
        deficit = np.full(required.shape, np.inf)

        most = min(len(draw.goals), _MOST_LEGS)
        legs = random.integers(1, max(most, 1) + 1, batch)
        last_due = self.steps * np.minimum(random.uniform(_EARLIEST, 1.1, batch) ** (1 / legs), 1)
        order = random.random((len(draw.goals), batch)).argsort(0)
        # A system that cannot set off at once needs a ramp that starts flat.
        begin, sag = np.zeros((batch, 1)), float(not self.lookahead.direct)
        for leg in range(most):
            is_last = leg == legs - 1
            share = (leg + 1 + random.uniform(-0.3, 0.3, batch) * ~is_last) / legs
            due = np.maximum(np.round(share * last_due)[:, None], begin + 1)
            stay = np.where(is_last, self.steps, 0.05 * self.steps) * (random.random(batch) < 0.6)
            until = due + np.round(stay)[:, None]
            goal = (draw.goals[order[leg], :, lanes].T & (leg < legs))[..., None]
            required |= goal & (samples >= due) & (samples <= until)
            phase = (samples - begin) / (due - begin)
            ramp = np.maximum(behind, 0) * (1 - phase) * (1 + sag * phase)
            deficit = np.where(goal & (samples >= begin) & (samples < due), ramp, deficit)
            begin = until

        depth = random.uniform(*self.recipe.depths, (batch, 1))
        ahead = _AHEAD * self.steps * 2 ** random.uniform(-1, 1, batch)
        ahead = np.clip(np.round(ahead), self.lookahead.fewest, self.lookahead.most).astype(int)
        lower = np.where(required, level, level - np.minimum(depth, deepest) * deficit)
        width = np.full(lower.shape, self.recipe.penalty.width if self.recipe.penalty else 0.0)
        funnels = Funnels(lower, width, required)
        references = funnel_references(
            funnels, loop.law.tables, ahead, self.lookahead.fewest, self.dt
        )
        references |= route_references(np.zeros(batch), 1)
        references["scene"] = draw.parameters[None].astype(np.float32)
        references["feedforward"] = np.zeros((1, len(self.system.inputs), batch), np.float32)
        for unused in ("clearance", "path", "pursuit"):
            references[unused] = np.zeros((1, len(self.low) + 1, batch), np.float32)
        floor = np.maximum(np.where(required, level, level - depth * deficit), FREE)
        start, floor = start.astype(np.float32), floor.astype(np.float32)
        return Exercises(start, references, np.moveaxis(floor, -1, 0), np.moveaxis(required, -1, 0))

    def score(self, exercises: Exercises, run: Trajectories) -> tuple[Array, list[Array]]:
        """Each rollout's cost, and how far each margin is below gamma at each sample."""
        states, inputs = run.states, run.inputs
        shape, dt = states[0].shape, self.dt
        times = jnp.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1)) * dt
        signals = [*states, *(jnp.concat([u, u[-1:]]) for u in inputs), times]
        scenery = [exercises.references["scene"][0, int(name.split()[1])] for name in self._scenery]
        floors = exercises.floor.reshape(shape[0], -1, *[1] * (len(shape) - 2), shape[-1])
        margins = run_tape(self._margins, signals + scenery)
        below = [floors[:, row] - margin for row, margin in enumerate(margins)]

        cost = self._cost
        terms = [cost.running, cost.final, *(margin_of(place) for place, _ in cost.arrival)]
        tape = Tape(self.system.signals, [*terms, *self.system.saturation.others])
        running, final, *rest = (jnp.broadcast_to(v, shape) for v in run_tape(tape, signals))
        total = dt * running[:-1].sum(0) + final[-1]
        for margin, (_, weight) in zip(rest, cost.arrival, strict=False):
            # The time before arriving, with a soft edge so that it has a slope.
            to_go = self.problem.min_robustness - jax.lax.cummax(margin)
            total += (
                weight * dt * jnp.tanh(jnp.maximum(to_go, 0) * 10 / self.blueprint.length).sum(0)
            )
        below += [-slack for slack in rest[len(cost.arrival) :]]
        return total, [jnp.broadcast_to(values, shape) for values in below]

    def objective(self, exercises: Exercises, run: Trajectories, typical_cost: Array) -> Array:
        """The cost plus the integral of the penalty on each predicate."""
        total, below = self.score(exercises, run)
        penalty, length = self.recipe.penalty, self.blueprint.length
        for values in below:
            if penalty:
                charged = _linear_sigmoid(1 + values[1:] / penalty.width, penalty)
            else:
                slope = _STEEPNESS * typical_cost / (length * self.problem.horizon)
                charged = slope * jnp.maximum(values[1:], 0)
            total += self.dt * charged.sum(0)
        return total

    @property
    def _cost(self) -> Cost:
        """With no cost to minimise, the guide spares its inputs."""
        pairs = zip(self.system.inputs, self.lookahead.scale, strict=True)
        effort: Expr = sum(((signal(name) / scale) ** 2 for name, scale in pairs), ZERO)
        return self.problem.cost or Cost(effort)

    def _at_start(self, start: np.ndarray, scenery: np.ndarray) -> np.ndarray:
        parameters = [scenery[int(name.split()[1])] for name in self._scenery]
        return self._margins.stacked(*start, *self.system.saturation.resting, 0.0, *parameters)


def _linear_sigmoid(xi: Array, penalty: Penalty) -> Array:
    barrier = penalty.weight * jax.nn.sigmoid(penalty.beta * penalty.weight * (xi - 1))
    return penalty.alpha * jnp.maximum(xi, 0) + barrier


def start_box(problem: Problem, ranges: Ranges) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest start. A state with no range starts where the problem's does."""
    states = problem.system.states
    low, high = np.array(problem.start), np.array(problem.start)
    for name, (least, most) in ranges.items():
        if name not in states:
            raise InputError(f"range: {unknown('state', name, states)}")
        if not -1e9 <= least <= most <= 1e9:
            fault = "is reversed" if least > most else "must be finite, and within 1e9"
            raise InputError(f"the range of {name}, {least:g} to {most:g}, {fault}")
        low[states.index(name)], high[states.index(name)] = least, most
    return low, high


def _coarse_steps(problem: Problem, low: np.ndarray, high: np.ndarray) -> int:
    """Few steps to the horizon, but enough that one step agrees with two of half the length."""
    system, steps, random = problem.system, _STEPS, np.random.default_rng(0)
    if not system.continuous:
        return problem.steps
    step = Tape([*system.signals, "time step"], system.predicted(signal("time step"))).stacked
    states = random.uniform(low - 0.1, high + 0.1, (64, len(low))).T
    inputs = system.saturation(random.standard_normal((64, len(system.inputs)))).T
    while steps < problem.steps:
        dt = problem.horizon / steps
        whole = step(*states, *inputs, 0, dt)
        halves = step(*step(*states, *inputs, 0, dt / 2), *inputs, dt / 2, dt / 2)
        if np.nansum(abs(whole - halves)) <= 1e-3 * np.nansum(abs(halves - states)):
            return steps
        steps *= 2
    return problem.steps
