"""A problem on one grid of times, where trajectories become schedules and schedules become plans.

A trajectory here is an array (stages, n + m) of states and inputs.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stlguide.evaluate.scores import arrivals, cost_of
from stlguide.expr.calculus import terms
from stlguide.expr.operators import plus
from stlguide.expr.tree import names
from stlguide.ocp.interior import Effort, Polish
from stlguide.planning import settings
from stlguide.planning.bounds import depths
from stlguide.planning.reserves import Reserves
from stlguide.planning.routes_kernel import outlines
from stlguide.planning.scene import Scene
from stlguide.planning.scheduler import ExtraMargin, Scheduler
from stlguide.planning.timing_kernel import Timing
from stlguide.planning.transcription import transcribe
from stlguide.problem.problem import Problem
from stlguide.runtime.budget import Budget
from stlguide.stl.normal import Node
from stlguide.stl.tree import Window

_HOPELESS = 1e9


@dataclass(frozen=True, eq=False)
class Plan:
    """A local optimum of one schedule."""

    trajectory: np.ndarray
    violation: float  # of the task, limits and dynamics, in typical sizes; 0 if negligible
    objective: float  # the cost, or minus the robustness
    robustness: float
    required: np.ndarray  # (constraints, stages) the schedule that it was solved for
    multipliers: np.ndarray  # (constraints, stages) what each costs, those on inputs last
    hamiltonian: np.ndarray  # (steps,) what lengthening each step would add to the objective
    hurried: bool  # whether its polish ran out of iterations

    @property
    def key(self) -> tuple[float, float]:
        return self.violation, self.objective


class Grid:
    """`steps` steps of `dt`. If `exact`, that is the problem's own grid and its accurate dynamics.

    `extra_margin` is added to what the task and the limits on states require. `chords` is how many
    points within each step are kept clear, and `cuts` are as for `transcribe`. Walls are made
    thicker by `berth`, in typical sizes.
    """

    def __init__(
        self,
        scene: Scene,
        steps: int,
        dt: float,
        *,
        exact: bool = False,
        extra_margin: ExtraMargin = 0.0,
        chords: int = 0,
        cuts: np.ndarray | None = None,
        berth: float = 0.0,
    ) -> None:
        self.scene, self.steps = scene, steps
        problem = self.problem = _with_last_sample(scene.problem, dt)
        self.times = np.arange(steps + 1) * dt
        self.form = scene.form
        if steps != problem.steps:
            self.form = replace(self.form, root=_snap(self.form.root, dt, problem.dt))
        self.reserves = Reserves(scene)
        sides = self.reserves.sides()
        self.scheduler = scheduler = Scheduler(
            problem, self.form, self.times, extra_margin, chords, sides
        )
        self.dynamics = scene.dynamics(dt, self.reserves.eased(), rough=not exact)
        rows = scheduler.task, scheduler.limits
        self.transcription = transcribe(
            problem, self.dynamics, self.times, *rows, scene.sizes, depths(scheduler.sources), cuts
        )
        self.program, self.cost_size = self.transcription.program, self.transcription.cost_size
        self.first_limit = len(scheduler.task)
        self.row_size = self.program.row_size[: self.program.first_fixed, None, None]
        # How many trajectories' rows are worked on at once.
        self.lot = max(settings.VALUES_AT_ONCE // (max(len(self.row_size), 1) * (steps + 1)), 1)
        if berth:
            walls = scheduler.walls[:, None] * (self.times > 0)
            scheduler.extra = scheduler.extra + berth * self.row_size[:, 0] * walls
        self.leveller = scheduler.leveller(self.row_size.ravel())

    @cached_property
    def _polish(self) -> Polish:
        return Polish(self.program)

    @property
    def final_effort(self) -> Effort:
        return settings.FINAL if self.scheduler.has_inside.all() else settings.ON_EQUALITIES

    def solve(
        self,
        guesses: np.ndarray,
        effort: Effort,
        budget: Budget,
        levels: np.ndarray | None = None,
        cutoff: np.ndarray | None = None,
    ) -> list[Plan]:
        """Polish each guess under `levels`, by default those of its own best schedule."""
        if levels is None and len(guesses) > self.lot:
            lots = np.array_split(guesses, -(-len(guesses) // self.lot))
            return [plan for lot in lots for plan in self.solve(lot, effort, budget)]
        if self.reserves.rates or self.scene.floor:
            effort = replace(effort, firmness=settings.FIRMLY, first_gap=0.1)
        guesses, states = guesses.copy("C"), len(self.problem.start)
        guesses[:, 0, :states] = self.problem.start
        guesses[:, -1, states:] = guesses[:, -2, states:]  # the polish moves these two together
        levels = self.leveller.levels(guesses) if levels is None else levels
        cutoff = np.full(len(guesses), np.inf) if cutoff is None else cutoff
        if (levels > -np.inf).sum(0).max(initial=0) <= 1.5 * settings.NEAREST:
            return self._solve(guesses, levels, levels, effort, budget, cutoff)

        # Of many constraints on a sample, keep the nearest and those that a plan runs into.
        plans: dict[int, Plan] = {}
        left, kept = np.arange(len(guesses)), np.full(levels.shape, -np.inf)
        self.leveller.screen(guesses, levels, kept, settings.NEAREST, settings.NEAR)
        for _ in range(settings.SCREENINGS):
            found = self._solve(guesses[left], levels, kept, effort, budget, cutoff[left])
            plans.update(zip(left.tolist(), found, strict=True))
            reached = np.array([plan.trajectory for plan in found])
            again = self.leveller.screen(reached, levels, kept, settings.NEAREST, settings.NEAR)
            again &= [plan.objective for plan in found] < cutoff[left]
            if not again.any():
                break
            left, levels, kept = left[again], levels.compress(again, 1), kept.compress(again, 1)
        return list(plans.values())

    def _solve(
        self,
        guesses: np.ndarray,
        schedule: np.ndarray,
        levels: np.ndarray,
        effort: Effort,
        budget: Budget,
        cutoff: np.ndarray,
    ) -> list[Plan]:
        program, batch = self.program, len(guesses)
        budget.add(1e-4 * levels.size)
        inside = effort.inside * self.row_size * self.scheduler.has_inside[:, None, None]
        aimed = np.empty((len(program.table), batch, self.steps + 1))
        own, aimed[len(levels) :] = aimed[: len(levels)], self.transcription.fixed_levels
        np.add(levels, self.scheduler.extra[:, None] + inside, out=own)
        if self.problem.cost is None:  # those rows are measured from the robustness
            own[: self.first_limit] -= np.maximum(levels[: self.first_limit], -_HOPELESS)
        own[~self.transcription.free_at_start, :, 0] = -np.inf
        route = self.scene.coordinates
        polished = self._polish(guesses, aimed, effort, self.cost_size, budget, route, cutoff)

        trajectories = polished.points[..., program.signals]
        violation, objective, robustness = self.assess(trajectories)
        with np.errstate(all="ignore"):
            hamiltonian = program.hamiltonian(polished.points, polished.costate)
            hamiltonian[~np.isfinite(hamiltonian)] = 0
            for weight, when in arrivals(self.problem, self._signals(trajectories)):
                hamiltonian += weight * self.times[1] * (self.times[:-1] < when[:, None])
            violation = np.fmin(violation + polished.defect_norm + 0 * objective, np.inf)
        violation[violation < 10 * effort.feasibility] = 0
        required, multipliers = schedule > -np.inf, polished.multipliers
        return [
            Plan(
                trajectories[b],
                violation[b],
                objective[b],
                robustness[b],
                required[:, b],
                multipliers[:, b],
                hamiltonian[b],
                polished.hurried[b],
            )
            for b in range(batch)
        ]

    @np.errstate(all="ignore")
    def assess(self, trajectories: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The violation, objective and robustness of each, taking its dynamics on trust."""
        system = self.problem.system
        robustness, lacking = self.leveller.shortfalls(np.ascontiguousarray(trajectories))
        violation = self.program.penalties[: len(lacking)] / self.program.penalties[0] @ lacking
        inputs = trajectories[..., len(system.states) :]
        beyond = abs(inputs - system.saturation(inputs)) / self.scene.size[len(system.states) :]
        violation += beyond.sum((1, 2))
        if self.problem.cost is None:
            return violation, -robustness, robustness
        return violation, cost_of(self.problem, self._signals(trajectories)), robustness

    def _signals(self, trajectories: np.ndarray) -> dict[str, np.ndarray]:
        columns = (*trajectories.transpose(2, 0, 1), self.times)
        return dict(zip(self.problem.system.signals, columns, strict=True))

    def timing(self, plan: Plan, binding: np.ndarray) -> Timing:
        trajectory = np.ascontiguousarray(plan.trajectory)
        reader, conditions, _ = self.scheduler.skeleton
        places = list(conditions.values())
        return Timing(self.leveller, reader, places, trajectory, plan.hamiltonian, binding)

    def expect_cost(self, cost: float) -> None:
        """Set the scale of the cost from a plan's."""
        if self.problem.cost and np.isfinite(cost):
            self.cost_size = max(abs(cost), 1e-3 * self.transcription.cost_size)

    def outlines(self, trajectories: np.ndarray) -> np.ndarray:
        """Evenly spaced points along each route, which compare routes whatever their timing."""
        columns = self.scene.coordinates or [0]
        return outlines(trajectories.take(columns, -1) / self.scene.size[columns])

    def resample(self, trajectory: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A trajectory that was sampled at `times`, on this grid."""
        return sample_at(trajectory, np.interp(self.times, times, np.arange(len(times))))


def trajectory_of(states: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    held = np.concatenate([inputs, inputs[..., -1:, :]], -2)
    return np.concatenate([states, held], -1)


def sample_at(trajectory: np.ndarray, stages: np.ndarray) -> np.ndarray:
    """Interpolate at fractional stages."""
    before = np.minimum(stages.astype(int), len(trajectory) - 2)
    share = (stages - before)[..., None]
    return (1 - share) * trajectory[before] + share * trajectory[before + 1]


def _with_last_sample(problem: Problem, dt: float) -> Problem:
    """The trapezoid rule. Else a coarse grid's long last step could end at any speed for free."""
    cost, more = problem.cost, (dt - problem.dt) / 2
    if not (cost and more > 0 and problem.system.continuous):
        return problem
    states, final = set(problem.system.states), cost.final
    for term, factor in terms(cost.running).items():
        if (read := set(names(term))) and read <= states:
            final = plus(final, more * factor * term)
    return problem if final is cost.final else replace(problem, cost=replace(cost, final=final))


def _snap(node: Node, dt: float, own_dt: float, repeated: bool = False) -> Node:
    """Round windows to a coarse grid, so that none is left without a sample."""
    if node.margin is not None:
        return node
    low, high = node.window.low, node.window.high
    if repeated and node.kind != "always":  # in `G F`, visits may be a window and a step apart
        high = max(low, high - dt + own_dt)
    low, high = (dt * abs(float(np.ceil(end / dt - 0.5))) for end in (low, high))
    repeated |= node.kind == "always"
    children = tuple(_snap(child, dt, own_dt, repeated) for child in node.children)
    return replace(node, children=children, window=Window(low, high))
