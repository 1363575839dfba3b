"""What the search learns of a problem before it plans: its sizes, and where its conditions hold."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from stlguide.evaluate.rollout import rollout
from stlguide.expr.calculus import gradients
from stlguide.expr.operators import ZERO
from stlguide.expr.tape import Tape
from stlguide.expr.tree import TIME, Expr, names, nodes
from stlguide.models.dynamics import Dynamics
from stlguide.models.system import System
from stlguide.planning import settings
from stlguide.planning.anchors_kernel import projected
from stlguide.planning.bounds import signal_ranges, upper_bound
from stlguide.planning.floors import Floor, floor_of, unturned
from stlguide.planning.plateaus import sloped
from stlguide.planning.robots import kept_distances, prepared
from stlguide.planning.transcription import Sizes
from stlguide.problem.problem import Problem
from stlguide.stl.normal import NormalForm, smooth_form
from stlguide.stl.tree import And, Formula


@dataclass(frozen=True)
class Anchors:
    """Points at which a condition holds. Coordinates that it does not read are NaN."""

    points: np.ndarray  # (A, w)
    phases: np.ndarray | None  # (A,) for a condition that moves: when, as a share of the horizon


@lru_cache(maxsize=256)
def _with_slopes(
    margins: tuple[Expr, ...], signals: tuple[str, ...], along: tuple[str, ...]
) -> Tape:
    slopes = gradients(margins, along)
    flat = [row.get(i, ZERO) for i in range(len(along)) for row in slopes]
    return Tape(signals, [*margins, *flat])


@lru_cache(maxsize=1024)
def _reads(margin: Expr, signals: tuple[str, ...]) -> np.ndarray:
    return np.isin(signals, names(margin))


@lru_cache(maxsize=32)
def _angles(pieces: tuple[Expr, ...]) -> set[str]:
    """The signals of which they read only the sine and the cosine."""
    direct = {piece.name for piece in pieces}
    others = (node for node in nodes(pieces) if node.op not in ("sin", "cos"))
    return set(names(*pieces)) - direct - {arg.name for node in others for arg in node.args}


def form_of(problem: Problem, task: Formula) -> NormalForm:
    """Arrival is paid for only if it is scheduled, so each place of arrival is a goal."""
    if goals := [place.eventually() for place, _ in problem.cost.arrival] if problem.cost else []:
        task = And((task, *goals))
    return smooth_form(sloped(task, problem.min_robustness, maximised=not problem.cost))


class Scene:
    """`coordinates` are the states that the task reads: the space in which routes are drawn."""

    rest: np.ndarray
    size: np.ndarray
    _input_size: np.ndarray

    @np.errstate(all="ignore")
    def __init__(self, problem: Problem, seed: int = 0, like: "Scene | None" = None) -> None:
        """`like` is of the same problem with another margin, and lends its sizes."""
        self.problem = problem = prepared(problem)
        self.seed = seed
        system = problem.system
        self.form = form_of(problem, problem.task)
        self._pieces = tuple(predicate.margin for predicate in self.form.predicates)
        read = set(names(*self._pieces))
        self._goals = [node.margin for node in self.form.root.goals() if node.margin]
        self.reads_inputs = bool(set(names(*self._goals)) & set(system.inputs))
        self.moves = TIME in read or system.reads_time
        # An obstacle among the limits may have to be passed along a state that the task ignores.
        for limit in (set(names(limit)) for limit in system.saturation.others if limit.op == "max"):
            read |= limit if read & limit else set()
        read -= kept_distances(problem, self._pieces)
        self.coordinates = [i for i, name in enumerate(system.states) if name in read]
        self._names = tuple(system.states[i] for i in self.coordinates)
        self.low, self.high = np.array(list(signal_ranges(system).values())).T

        self._anchors: dict[Expr, Anchors] = {}
        self._like = like
        if like:
            self.rest, self.size, self._input_size = like.rest, like.size, like._input_size
            return
        self._input_size = system.saturation.scale.copy()
        self.rest = np.r_[problem.start, system.saturation(system.saturation.middle)]
        distance = self._distances()
        reach = (
            self._simulated_reach(distance) if system.simulator else self._needed_reach(distance)
        )
        self.size = np.r_[self._state_sizes(reach, distance), self._input_size]

    @cached_property
    def upper_bound(self) -> float:
        return self._like.upper_bound if self._like else upper_bound(self.problem).value

    @property
    def coasts(self) -> bool:
        """Whether the equation of some coordinate reads no input; a simulator has none."""
        system = self.problem.system
        reads = (read for axis, read in enumerate(system.reads) if axis in self.coordinates)
        return any(set(read).isdisjoint(system.inputs) for read in reads)

    @cached_property
    def floor(self) -> Floor | None:
        limits = [
            limit + self.problem.min_robustness for limit in self.problem.system.saturation.others
        ]
        return floor_of([*self._pieces, *limits], self.problem.min_robustness)

    @cached_property
    def sizes(self) -> Sizes:
        points = self._cloud(self.rng(1), np.full(settings.TYPICAL_POINTS, 0.5))
        reach = np.full(len(self.size), np.inf)
        if self.floor:
            place = names(*map(unturned, self.floor.place))
            reach[np.isin(self.problem.system.signals[:-1], place)] = self.floor.width
        return Sizes(self.size, points, np.inf if self.problem.cost else self.upper_bound, reach)

    @cached_property
    def _around(self) -> np.ndarray:
        return self._cloud(self.rng(3), np.geomspace(0.1, 1.2, 256))

    def rng(self, *purpose: int) -> np.random.Generator:
        """Each purpose has its own numbers, so that it does not matter what is asked for first."""
        return np.random.default_rng([self.seed, *purpose])

    def at_upper_bound(self, robustness: float) -> bool:
        """Whether robustness is to be maximised, and no plan could have noticeably more."""
        return not self.problem.cost and robustness * (1 + 3e-3) >= self.upper_bound

    def random_inputs(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        """Inputs that are often at their limits."""
        spread = rng.normal(size=(*shape, len(self._input_size))) * self._input_size
        return self.problem.system.saturation(self.rest[-len(self._input_size) :] + spread)

    def anchors(self, margin: Expr) -> Anchors:
        if margin not in self._anchors:
            self._anchors[margin] = self._find_anchors(margin)
        return self._anchors[margin]

    def axes(self, margin: Expr) -> np.ndarray:
        """Which coordinates an expression reads."""
        return _reads(margin, self._names)

    def slopes(
        self, margins: tuple[Expr, ...], points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values (M, S) at `points` (S, n + m + 1), and slopes along the coordinates (w, M, S)."""
        both = self.slope_tape(margins).stacked(*points.T).reshape(-1, len(margins), len(points))
        return both[0], both[1:]

    def slope_tape(self, margins: tuple[Expr, ...]) -> Tape:
        """The margins, and then their slopes along each coordinate in turn."""
        return _with_slopes(margins, self.problem.system.signals, self._names)

    def dynamics(
        self, length: float, system: System | None = None, *, rough: bool = True
    ) -> Dynamics:
        """A step of that length."""
        repeats = max(1, round(length / self.problem.dt))
        return (system or self.problem.system).dynamics(
            float(length), repeats=repeats, rough=rough, start=self.problem.start
        )

    @np.errstate(all="ignore")
    def natural_rates(self, points: np.ndarray) -> np.ndarray:
        """The eigenvalues of the dynamics, as rates, at the start and at each of `points`."""
        problem, count = self.problem, len(self.problem.start)
        points = np.vstack([np.r_[self.rest, 0], points])
        slopes = self.dynamics(problem.dt).linearise(points[:, :-1], points[:, -1])[1][..., :count]
        factors = np.linalg.eigvals(
            np.where(np.isfinite(slopes), slopes, 0).reshape(-1, count, count)
        )
        return np.log(np.where(abs(factors) > 0.1, factors, 0.1) + 0j) / problem.dt

    def _cloud(self, rng: np.random.Generator, radii: np.ndarray) -> np.ndarray:
        """Random states, inputs and times, at about `radii` typical sizes from the start."""
        offsets = rng.normal(size=(len(radii), len(self.size))) * self.size * radii[:, None]
        times = rng.uniform(0, self.problem.horizon, len(radii))
        return np.c_[np.clip(self.rest + offsets, self.low, self.high), times]

    def _reach(self, *, steered: bool = False) -> np.ndarray:
        """How far random inputs move each state in about an eighth of the horizon.

        If `steered`, that is from where it would drift to by itself.
        """
        problem, count = self.problem, len(self.problem.start)
        length = problem.dt * np.clip(
            problem.steps // 64, 1, None if problem.system.continuous else 16
        )
        steps = settings.PROBE_STEPS
        if memory := problem.system.memory:  # it takes single steps, and must first fill
            length, steps = problem.dt, steps * round(length / problem.dt) + len(memory.names)
        step, inputs = self.dynamics(length).step, self.random_inputs(self.rng(2), settings.PROBES)
        inputs[0] = self.rest[count:]
        states, _ = rollout(
            lambda points, k: step(points, k * length),
            lambda *_: inputs,
            np.tile(problem.start, (settings.PROBES, 1)),
            steps,
            inputs.shape[1],
        )
        moved = np.fmax.reduce(abs(states - (states[0] if steered else problem.start)), axis=1)
        reach = np.sort(np.nan_to_num(moved, posinf=0), axis=0)[3 * settings.PROBES // 4]
        start = abs(self.rest[:count])
        # What moves by rounding alone, beside its own value or beside the others, does not move.
        still = reach <= np.maximum(1e-12 * start, 1e-15 * reach.max())
        return np.where(still, np.maximum(start, 1), reach)

    def _needed_reach(self, distance: np.ndarray) -> np.ndarray:
        """Inputs without bounds are as large as the task needs them, also against a drift."""
        reach, bounded = self._reach(), self.problem.system.saturation.bounded
        if bounded.all():
            return reach
        reach, steered = (each[self.coordinates] for each in (reach, self._reach(steered=True)))
        ratios = np.maximum(distance, reach - 2 * steered) / steered
        self._input_size[~bounded] *= ratios.max(initial=0, where=ratios < settings.FARTHEST) or 1
        return self._reach()

    def _simulated_reach(self, distance: np.ndarray) -> np.ndarray:
        """A simulator knows what holds it still, and the sizes of its own signals."""
        problem, system, count = self.problem, self.problem.system, len(self._input_size)
        assert system.simulator
        length, duration = distance.max(initial=0) or 1.0, problem.horizon / settings.PROBE_STEPS
        own = system.simulator.sizes(problem.start, length, duration)
        if own is None:
            return self._needed_reach(distance)
        self.rest[-count:] = system.saturation(system.simulator.trim(problem.start))
        self._input_size, reach = own[-count:], np.full(len(problem.start), length)
        if system.memory:
            reach = np.where(np.isin(system.states, system.memory.names), self._reach(), reach)
        reach[: len(own) - count] = own[:-count]
        return reach

    def _distances(self) -> np.ndarray:
        """For each coordinate, how far it is to the farthest piece that fails at the start."""
        values, slopes = self.slopes(self._pieces, np.r_[self.rest, 0][None])
        with np.errstate(all="ignore"):
            distance = (self.problem.min_robustness - values) / np.sqrt((slopes**2).sum(0))
        return np.where((slopes != 0) & np.isfinite(distance), distance, 0).max((1, 2), initial=0)

    def _state_sizes(self, reach: np.ndarray, distance: np.ndarray) -> np.ndarray:
        size, here = reach.copy(), reach[self.coordinates]
        distance = np.minimum(distance, 100 * here)  # what is far beyond reach is not the scene
        size[self.coordinates] = np.where(distance > 0.01 * here, distance, here)
        room = (self.high - self.low)[: len(size)]
        size = np.where(room > 0, np.minimum(size, room), size)
        # Coordinates of like size probably share a unit, and routes are then measured in that.
        largest, angles = np.inf, _angles(self._pieces)
        for axis in sorted(self.coordinates, key=lambda axis: -size[axis]):
            if self.problem.system.states[axis] in angles:
                size[axis] = min(size[axis], settings.LARGEST_ANGLE)
                continue
            size[axis] = largest = (
                largest if settings.LIKE_SIZE * size[axis] > largest else size[axis]
            )
        return size

    def _find_anchors(self, margin: Expr) -> Anchors:
        moving = TIME in names(margin)
        count = 256 if moving or margin.op == "max" else 64
        points = self._around[:: 256 // count]
        best, values = self.project(margin, points)
        keep = values >= min(self.problem.min_robustness, np.sort(values)[-count // 8])
        best[:, ~self.axes(margin)] = np.nan
        if moving:
            return Anchors(best[keep], points[keep, -1] / self.problem.horizon)
        # One in each small cell, so that far parts are as likely as near ones.
        best, size = best[keep], self.size[self.coordinates]
        cells = np.nan_to_num(best / size // 0.03) @ np.sqrt(np.arange(len(size)) + np.pi)
        return Anchors(best[np.unique(cells, return_index=True)[1]], None)

    @cached_property
    def landmarks(self) -> np.ndarray:
        """The coordinates of the start, and of the near side of each goal."""
        columns = self.coordinates
        goals = (self.anchors(goal).points for goal in self._goals)
        nearest = [
            near[np.nan_to_num(abs(near - self.rest[columns])).sum(1).argsort()[:16]]
            for near in goals
        ]
        known = np.vstack([self.rest[columns], *nearest])
        return np.where(np.isnan(known), known[0], known)

    def spread_over_scene(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Random points in a box around the landmarks, with room to spare."""
        columns, points = self.coordinates, self._cloud(rng, np.zeros(count))
        room = self.size[columns] * (0.1 + 1.7 * rng.random((count, 1)) ** 2)
        low = np.maximum(self.landmarks.min(0) - room, self.low[columns])
        high = np.minimum(self.landmarks.max(0) + room, self.high[columns])
        points[:, columns] = low + (high - low) * rng.random((count, len(columns)))
        return points

    def project(self, margin: Expr, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Newton steps towards a condition. Returns the best coordinates, and the margins there."""
        machine, level = self.slope_tape((margin,)).shared_machine, self.problem.min_robustness
        given = np.array(self.coordinates, np.intp), np.array([self.size, self.low, self.high])
        return projected(machine, points, *given, level, settings.PROJECTIONS)
