"""The neighbours of a plan. Each is a trajectory to read a new schedule off and to start from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, zip_longest

import numpy as np

from stlguide.planning import settings
from stlguide.planning.grid import Grid, Plan
from stlguide.planning.routes_kernel import warped
from stlguide.stl.normal import Node

_EFFORTS = np.exp(np.linspace(0, 1.35, 64) ** 2)  # multiples of a plan's inputs
_HURRIES = (1.0, 0.85, 0.65, 0.5, 0.3)  # time falls with a speed, or with the root of a force
_PUSHES = np.geomspace(0.02, 1.5, 24)  # by which the far side of an obstacle is sought


@dataclass(frozen=True)
class Move:
    trajectory: np.ndarray
    # A piece, and a first and last stage at which the schedule is to avoid it.
    without: tuple[int, int, int] | None = None
    new_route: bool = False


class Neighbours:
    def __init__(self, grid: Grid, rng: np.random.Generator, *, local: bool) -> None:
        """If `local`, only shifts in time that the multipliers say will pay."""
        self._grid, self._rng, self._local = grid, rng, local
        self._optional = grid.scheduler.optional
        self._movable = self._optional | (
            np.arange(len(self._optional)) < len(grid.scheduler.pieces)
        )
        self._obstacle: dict[int, Node] = {}
        for node in grid.form.root.conditions():
            for part in node.conjuncts:
                if part.held:
                    self._obstacle |= dict.fromkeys(part.pieces(), part)
        self._is_face = np.zeros(len(self._optional), bool)
        self._is_face[list(self._obstacle)] = True

    def __call__(self, plan: Plan) -> tuple[Iterator[Move], float]:
        """The moves, and the most that the multipliers promise of one that changes the timing."""
        multipliers = plan.multipliers[: len(plan.required)] * (
            plan.required & self._movable[:, None]
        )
        multipliers[multipliers < 0.003 * min(1, multipliers.max(initial=0))] = 0
        required = plan.required
        inside = np.zeros_like(required)
        inside[:, 1:] = required[:, :-1]
        inside[:, :-1] &= required[:, 1:]
        at_edges = multipliers * ~inside
        at_edges[:, 0] = 0
        events = np.sort(self._by_weight(at_edges.max(0, initial=0))[: settings.MOST_EVENTS])
        warps, promise = self._warps(plan, events)
        streams = [warps] * 3
        if not self._local:
            streams += [self._releases(plan, multipliers, at_edges), self._flips(plan, multipliers)]
            if not self._grid.problem.system.continuous:
                streams += [self._splices(plan, at_edges)] * 2
        in_turn = filter(None, chain.from_iterable(zip_longest(*streams)))
        return chain([Move(plan.trajectory)], self._hurries(plan, at_edges), in_turn), promise

    def _by_weight(self, weights: np.ndarray) -> np.ndarray:
        """The places of the positive weights, in random order with the heavy ones first."""
        places = np.flatnonzero(weights > 0)
        return places[np.argsort(self._rng.exponential(size=len(places)) / weights.ravel()[places])]

    def _warps(self, plan: Plan, events: np.ndarray) -> tuple[Iterator[Move], float]:
        """Move the samples at which the schedule binds earlier or later."""
        if not len(events):
            return iter(()), 0.0
        timing = self._grid.timing(plan, events)
        least = (1e-3 if self._local else 1e-4) * abs(plan.objective)
        balanced = [each for each in timing.balanced(settings.POWERS) if each[1] > least]
        shifted = (timing.shifted(events, to) for to in self._shifts(plan, events, least))
        bold, own = [to for to, _ in balanced], timing.events
        # The forecast overshoots where limits bind, and always for a robustness, which has kinks.
        shares = settings.BACKTRACKS if bold else ()
        short = [timing.shifted(own, own + share * (bold[0] - own)) for share in shares]
        first = [*bold[:1], *short, *bold[1:]] if self._grid.problem.cost else [*short, *bold[:1]]
        options = (to for to in chain(first, shifted) if to is not None and (to != own).any())
        moves = (Move(warped(plan.trajectory, own, to)) for to in options)
        return moves, max((gain for _, gain in balanced), default=0.0)

    def _shifts(self, plan: Plan, events: np.ndarray, least: float) -> Iterator[np.ndarray]:
        """New stages for the events, of which a run comes earlier or later. Likely ones first."""
        steps = self._grid.steps
        knots = np.concatenate([[0], events, [steps]])
        lengths = knots[1:] - knots[:-1]
        total = np.concatenate([[0], plan.hamiltonian.cumsum()])
        rates = (total[knots[1:]] - total[knots[:-1]]) / np.maximum(lengths, 1)
        longest = max(steps // (24 if self._local else 4), 1)
        options = events + _runs(len(events), longest)
        options = np.maximum.accumulate(np.minimum(np.maximum(options, 1), steps), axis=1)

        gain = (options - events) @ (rates[1:] - rates[:-1])
        convex = self._grid.problem.cost and not (plan.violation or self._grid.scene.moves)
        if convex:
            # A stretch's cost goes with a power of its length, so a hard squeeze loses more than
            # its slope says.
            ratios = (np.diff(options, prepend=0, append=steps) + 0.5) / (lengths + 0.5)
            gain -= ((ratios**-2 - 1) / 2 + ratios - 1) @ (abs(rates) * lengths)
        distance = abs(options - events).max(1)
        worthwhile = gain > least
        # The multipliers miss what moves, and the jumps of a coarse grid.
        blind = self._grid.scene.moves or (len(events) > 1 and not self._local)
        chance = np.where(worthwhile, 1.0, 0.2 * blind) * (distance > 0)
        chance *= np.maximum(distance, 1) ** np.where(worthwhile, 0.5 * self._local, -1.0)
        if convex:
            loss = gain / (settings.BEARABLE * abs(plan.objective) + 1e-300)
            chance *= np.where(worthwhile, gain / max(gain.max(), 1e-300), 1 / (1 + loss**2))
        chosen = self._by_weight(chance)[: settings.MOST_SHIFTS if convex else None]
        yield from options[chosen].astype(float)

    def _hurries(self, plan: Plan, at_edges: np.ndarray) -> Iterator[Move]:
        """Where arriving is paid for, take each step about as fast as the inputs allow."""
        grid, scene, trajectory = self._grid, self._grid.scene, plan.trajectory
        if plan.violation or not (grid.problem.cost and grid.problem.cost.arrival):
            return
        count, pieces = len(grid.problem.start), len(grid.scheduler.pieces)
        harder = np.tile(trajectory, (len(_EFFORTS), 1, 1))
        inputs = harder[..., count:]
        inputs += (_EFFORTS - 1)[:, None, None] * (inputs - scene.rest[count:])
        allowed = (grid.problem.system.saturation(inputs) == inputs).all(-1)
        limits = grid.leveller.margins_of(harder)[grid.first_limit :]
        allowed &= ((limits >= 0) | ~plan.required[grid.first_limit :, None]).all(0)
        needed = 1 / _EFFORTS[np.maximum(allowed.cumprod(0).sum(0) - 1, 0)][:-1]
        stays = (
            plan.required[:pieces]
            & ~(self._optional[:pieces] | plan.required[:pieces, 1:].all(1))[:, None]
        )
        staying = (stays[:, 1:] & stays[:, :-1]).any(0)
        marked = at_edges.any(0) | stays.any(0)
        marked[1:-1] &= ~(staying[1:] & staying[:-1])
        events = np.flatnonzero(marked[1:]) + 1
        # With each stretch's time rounded up, it is safe where inputs are speeds.
        lengths = np.diff(np.where(staying, 1, needed).cumsum()[events - 1], prepend=0)
        yield Move(warped(trajectory, events, np.ceil(lengths - 1e-6).cumsum()))
        for power in _HURRIES:
            times = np.where(staying, 1, needed**power).cumsum()
            yield Move(warped(trajectory, events, np.ceil(times[events - 1] - 1e-6)))

    def _splices(self, plan: Plan, at_edges: np.ndarray) -> Iterator[Move]:
        """Drop one sample and repeat another. Unlike a warp, this moves none of the rest."""
        binding = (at_edges[self._optional] > 0).any(0)
        near = np.convolve(binding, [1, 1, 1])[1:-1] > 0
        coordinates = plan.trajectory[:, self._grid.scene.coordinates]
        speed = np.linalg.norm(np.gradient(coordinates, axis=0), axis=1)
        slow = 1 / (speed + 0.2 * speed.mean() + 1e-12) ** 2
        weights = np.outer(near, slow) + np.outer(slow, near)
        weights[0] = weights[np.diag_indices(len(near))] = 0
        for place in self._by_weight(weights):
            counts = np.ones(len(near), int)
            counts[list(divmod(place, len(near)))] = 0, 2
            yield Move(plan.trajectory.repeat(counts, 0))

    def _releases(
        self, plan: Plan, multipliers: np.ndarray, at_edges: np.ndarray
    ) -> Iterator[Move]:
        """Meet the task another way at one binding sample, or over the whole stretch around it."""
        weights = np.array([at_edges, multipliers]) * self._optional[:, None]
        for place in self._by_weight(weights):
            whole, piece, stage = map(int, np.unravel_index(place, weights.shape))
            first, last = _run_around(plan.required[piece], stage) if whole else (stage, stage)
            if whole and first == last:
                first, last = 0, self._grid.steps
            yield Move(plan.trajectory, (piece, max(first, 1), last))

    def _flips(self, plan: Plan, multipliers: np.ndarray) -> Iterator[Move]:
        """Pass an obstacle that binds on its other side."""
        grid, scene = self._grid, self._grid.scene
        columns, stages = scene.coordinates, np.arange(grid.steps + 1)
        size = scene.size[columns]
        lengths = _PUSHES
        for piece in self._by_weight(multipliers.sum(1) * self._is_face):
            stage, obstacle = int(multipliers[piece].argmax()), self._obstacle[piece].margin
            assert obstacle is not None
            point = np.append(plan.trajectory[stage], grid.times[stage])
            inward = -scene.slopes((grid.scheduler.pieces[piece],), point[None])[1].ravel() * size
            if not (norm := np.linalg.norm(inward)) > 0:
                continue
            ray = np.tile(point, (len(lengths), 1))
            ray[:, columns] += lengths[:, None] * inward / norm * size
            (values,), _ = scene.slopes((obstacle,), ray)
            free = values >= grid.problem.min_robustness
            beyond = free & (np.cumsum(~free) > 0)
            if not beyond.any():
                continue
            push = ray[beyond.argmax(), columns] - point[columns]
            # Push the stretch of the path that lies alongside the obstacle.
            strides = np.linalg.norm(
                np.diff(plan.trajectory[:, columns] / size, axis=0) * (inward != 0).any(), axis=1
            )
            along = np.append(0, strides.cumsum()) + 0.2 * stages / grid.steps
            share = np.clip(2 - abs(along - along[stage]) / (0.6 * lengths[beyond.argmax()]), 0, 1)
            trajectory = plan.trajectory.copy()
            trajectory[1:, columns] += share[1:, None] * push
            yield Move(trajectory, new_route=True)


@lru_cache(maxsize=128)
def _runs(events: int, longest: int) -> np.ndarray:
    """Of any run of events, by one amount."""
    first, last = np.triu_indices(events)
    inside = (np.arange(events) >= first[:, None]) & (np.arange(events) <= last[:, None])
    sizes = 2 ** np.arange(longest.bit_length())
    return (np.r_[sizes, -sizes][:, None, None] * inside).reshape(-1, events)


def _run_around(mask: np.ndarray, sample: int) -> tuple[int, int]:
    """The ends of the stretch of true values around `sample`."""
    flags = mask.tobytes()
    end = flags.find(0, sample)
    return flags.rfind(0, 0, sample) + 1, (len(flags) if end < 0 else end) - 1
