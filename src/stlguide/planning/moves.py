"""The neighbours of a plan. Each is a trajectory to read a new schedule off and to start from."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np

from stlguide.planning import settings
from stlguide.planning.grid import Grid, Plan
from stlguide.planning.moves_kernel import Urn, binding, flipped
from stlguide.planning.routes_kernel import warped
from stlguide.planning.timing_kernel import shifts
from stlguide.stl.normal import Node

_EFFORTS = np.exp(np.linspace(0, 1.35, 64) ** 2)  # multiples of a plan's inputs
_HURRIES = (1.0, 0.85, 0.65, 0.5, 0.3)  # time falls with a speed, or with the root of a force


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
        multipliers, at_edges = binding(plan.multipliers, plan.required, self._movable)
        weights = at_edges.max(0, initial=0)
        events = np.flatnonzero(weights)
        if len(events) > settings.MOST_EVENTS:
            events = np.sort([*islice(Urn(weights, self._rng), settings.MOST_EVENTS)])
        warps, promise = self._warps(plan, events)
        streams = [warps] * 3
        if not self._local:
            streams += [self._releases(plan, multipliers, at_edges), self._flips(plan, multipliers)]
            if not self._grid.problem.system.continuous:
                streams += [self._splices(plan, at_edges)] * 2
        in_turn = filter(None, chain.from_iterable(zip_longest(*streams)))
        return chain([Move(plan.trajectory)], self._hurries(plan, at_edges), in_turn), promise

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
        grid = self._grid
        convex = bool(grid.problem.cost) and not (plan.violation or grid.scene.moves)
        longest = max(grid.steps // (24 if self._local else 4), 1)
        options, gain, distance = shifts(plan.hamiltonian, events, longest, convex)
        worthwhile = gain > least
        # The multipliers miss what moves, and the jumps of a coarse grid.
        blind = grid.scene.moves or (len(events) > 1 and not self._local)
        chance = np.where(worthwhile, distance ** (0.5 * self._local), 0.2 * blind / distance)
        if convex:
            loss = gain / (settings.BEARABLE * abs(plan.objective) + 1e-300)
            chance *= np.where(worthwhile, gain / gain.max(initial=1e-300), 1 / (1 + loss**2))
        for place in islice(Urn(chance, self._rng), settings.MOST_SHIFTS if convex else None):
            yield options[place]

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
        strides = np.sqrt(((coordinates[1:] - coordinates[:-1]) ** 2).sum(1))
        speed = np.concatenate([strides[:1], (strides[1:] + strides[:-1]) / 2, strides[-1:]])
        slow = 1 / (speed + 0.2 * speed.mean() + 1e-12) ** 2
        weights = near[:, None] * slow + slow[:, None] * near
        weights[0] = weights.flat[:: len(near) + 1] = 0
        for place in Urn(weights, self._rng):
            counts = np.ones(len(near), int)
            counts[list(divmod(place, len(near)))] = 0, 2
            yield Move(plan.trajectory.repeat(counts, 0))

    def _releases(
        self, plan: Plan, multipliers: np.ndarray, at_edges: np.ndarray
    ) -> Iterator[Move]:
        """Meet the task another way at one binding sample, or over the whole stretch around it."""
        pieces = np.flatnonzero(self._optional)
        weights = np.array([at_edges[pieces], multipliers[pieces]])
        for place in Urn(weights, self._rng):
            whole, row, stage = map(int, np.unravel_index(place, weights.shape))
            piece = int(pieces[row])
            first, last = _run_around(plan.required[piece], stage) if whole else (stage, stage)
            if whole and first == last:
                first, last = 0, self._grid.steps
            yield Move(plan.trajectory, (piece, max(first, 1), last))

    def _flips(self, plan: Plan, multipliers: np.ndarray) -> Iterator[Move]:
        """Pass an obstacle that binds on its other side."""
        grid, scene = self._grid, self._grid.scene
        given, level = (scene.coordinates, scene.size), grid.problem.min_robustness
        for piece in Urn(multipliers.sum(1) * self._is_face, self._rng):
            stage, obstacle = multipliers[piece].argmax(), self._obstacle[piece].margin
            assert obstacle is not None
            face, whole = (
                scene.slope_tape((margin,)).shared_machine
                for margin in (grid.scheduler.pieces[piece], obstacle)
            )
            other = flipped(plan.trajectory, stage, grid.times[stage], *given, face, whole, level)
            if other is not None:
                yield Move(other, new_route=True)


def _run_around(mask: np.ndarray, sample: int) -> tuple[int, int]:
    """The ends of the stretch of true values around `sample`."""
    flags = mask.tobytes()
    end = flags.find(0, sample)
    return flags.rfind(0, 0, sample) + 1, (len(flags) if end < 0 else end) - 1
