"""Local search over schedules: many routes at once, with the effort going to the best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from stlguide.ocp.interior import Effort
from stlguide.planning import settings
from stlguide.planning.grid import Grid, Plan
from stlguide.planning.moves import Move, Neighbours
from stlguide.planning.routes_kernel import distinct
from stlguide.runtime.budget import Budget


@dataclass(eq=False)
class _Route:
    plan: Plan
    seen: set[int]
    moves: Iterator[Move] | None = None  # until they are wanted
    promise: float = 0.0  # what better timing may gain
    failures: float = 0


class Descent:
    """`patience` is how many neighbours in a row may fail before the best route is left alone.

    The descent also ends after `allowance` of work. A route that does not beat the objectives of
    the `known` local optima is left sooner, and at once if it has come to one of them.
    `breadth` scales the batches, and how far behind a route may be.
    """

    def __init__(
        self,
        grid: Grid,
        neighbours: Neighbours,
        effort: Effort,
        budget: Budget,
        patience: float,
        allowance: float,
        known: tuple[float, ...] = (),
        breadth: float = 1.0,
    ) -> None:
        self._grid, self._neighbours, self._effort, self._budget = grid, neighbours, effort, budget
        self._patience, self._allowance, self._known = patience, allowance, known
        self._rival = breadth * settings.RIVAL
        self._batch = max(2, round(breadth * settings.STAGES_A_ROUND) // grid.steps)
        self._routes: list[_Route] = []
        self._visited = grid.outlines(np.empty((0, grid.steps + 1, len(grid.scene.size))))
        self._stale = 0  # plans polished since the best one last improved

    def __call__(self, plans: list[Plan]) -> Iterator[list[Plan]]:
        """Yields the best plan of each route, best first: at the start, and after each batch."""
        end = self._budget.work + self._allowance
        self._add(plans)
        while True:
            yield [route.plan for route in self._routes]
            best = self._routes[0].plan
            if self._budget.work > end or self._stale > 4 * self._patience:
                return
            if (
                not best.violation and self._grid.scene.at_upper_bound(best.robustness)
            ) or not self._step():
                return

    def _add(self, plans: list[Plan]) -> None:
        self._remember(plans)
        self._routes += [_Route(plan, {*_digests(plan.required[None])}) for plan in plans]
        self._tidy()

    def _step(self) -> bool:
        """Try a batch of neighbours, if there are any left."""
        grid, best, room = self._grid, self._routes[0].plan, self._batch
        tried: list[tuple[_Route, Move]] = []
        for route in self._routes:
            if len(tried) == room or self._behind(route.plan) > settings.FAR_BEHIND:
                continue
            if route.moves is None:
                route.moves, route.promise = self._neighbours(route.plan)
            left = self._patience_with(route) - route.failures
            share = math.ceil(min(left, max(room // 3, 2), room - len(tried)))
            tried += [(route, move) for move in islice(route.moves, max(share, 0))]
        if not tried:
            return False

        guesses = np.array([move.trajectory for _, move in tried])
        levels = grid.leveller.levels(guesses, [move.without for _, move in tried])
        fresh, digests = [], _digests(levels.swapaxes(0, 1) > -np.inf)
        for b, ((route, move), digest) in enumerate(zip(tried, digests, strict=True)):
            route.failures += 0.25
            resumed = route.plan.hurried and move.trajectory is route.plan.trajectory
            new = resumed or digest not in route.seen
            if self._leads_elsewhere(route, move) if move.new_route else new:
                route.seen.add(digest)
                fresh.append(b)
        if not fresh:
            return True

        tried = [tried[b] for b in fresh]
        cutoff = np.array([self._cutoff(route.plan, move) for route, move in tried])
        levels = levels if len(fresh) == len(guesses) else levels.take(fresh, 1)
        plans = grid.solve(guesses[fresh], self._effort, self._budget, levels, cutoff)
        new_routes = []
        for (route, move), plan in zip(tried, plans, strict=True):
            route.failures += 0.75
            if plan.key < route.plan.key:
                if self._gain(route.plan, plan) > 2 * self._effort.tolerance:
                    route.moves, route.failures = None, 0
                route.plan = plan
            elif move.new_route and self._behind(plan) < self._rival / 3:
                new_routes.append(plan)
        self._remember([route.plan for route in self._routes])
        self._add(self._remember(new_routes))
        improved = self._gain(best, self._routes[0].plan) > 2 * self._effort.tolerance
        self._stale = 0 if improved else self._stale + len(fresh)
        return True

    def _patience_with(self, route: _Route) -> float:
        """Routes are compared as they may be once their timing is mended."""
        plan, promise = route.plan, route.promise * 0.5**route.failures
        behind = max(self._behind(plan, 0 if plan.violation else promise), 0)
        patience = self._patience * max(0, 1 - behind / self._rival) ** 2
        if not self._known or plan.violation:
            return patience
        close = settings.SAME_OPTIMUM * abs(plan.objective)
        if any(abs(plan.objective - objective) <= close for objective in self._known):
            return 0
        return patience * (settings.BEHIND_KNOWN if plan.objective > min(self._known) else 1)

    def _leads_elsewhere(self, route: _Route, move: Move) -> bool:
        """Whether a flip may find a new route: it does not land right beside a known one."""
        own, flipped = self._grid.outlines(np.array([route.plan.trajectory, move.trajectory]))
        return abs(self._visited - flipped).max(1).min() > 0.6 * abs(own - flipped).max()

    def _remember(self, plans: list[Plan]) -> list[Plan]:
        """Note where the plans go. Returns those that go where none went before."""
        if not plans:
            return []
        known, trajectories = self._visited, np.array([plan.trajectory for plan in plans])
        both = np.concatenate([known, self._grid.outlines(trajectories)])
        new = distinct(both, settings.DISTINCT, len(known))
        self._visited = np.concatenate([known, both[new]])
        return [plans[place - len(known)] for place in new]

    def _cutoff(self, parent: Plan, move: Move) -> float:
        if parent.violation:
            return (
                parent.objective
                + 1.5 * parent.violation * self._grid.program.penalties[0] * self._grid.cost_size
            )
        return parent.objective + 0.1 * move.new_route * abs(parent.objective)

    def _gain(self, old: Plan, new: Plan) -> float:
        if old.violation:
            return 0.1 * (1 - new.violation / old.violation) if old.violation < np.inf else 1
        return (old.objective - new.objective) / max(
            abs(old.objective), 1e-3 * self._grid.cost_size
        )

    def _behind(self, plan: Plan, gain: float = 0.0) -> float:
        """Roughly, the share by which a plan is worse than the best."""
        best = self._routes[0].plan
        if not math.isfinite(plan.violation):
            return np.inf
        if best.violation:
            return 0.05 * math.log(max(plan.violation / best.violation, 1e-3))
        dearer = (plan.objective - gain - best.objective) / max(
            abs(best.objective), 1e-3 * self._grid.cost_size
        )
        return (
            dearer
            if not plan.violation
            else max(dearer + 0.1 + 0.05 * math.log1p(plan.violation / 0.05), 0.1)
        )

    def _tidy(self) -> None:
        """Sort the routes, and drop those that have run into a better one."""
        scene = self._grid.scene
        self._routes.sort(key=lambda route: route.plan.key)
        columns = scene.coordinates
        paths = np.array([route.plan.trajectory for route in self._routes]).take(columns, -1)
        paths = paths / scene.size[columns]
        self._routes = [self._routes[place] for place in distinct(paths, settings.SAME_ROUTE)]
        self._grid.expect_cost(self._routes[0].plan.objective)


def retimed(fine: Grid, plan: Plan, rng: np.random.Generator, budget: Budget) -> Iterator[Plan]:
    """The best plan after each batch of a short descent on the problem's own grid."""
    neighbours = Neighbours(fine, rng, local=not plan.violation)
    effort = settings.FINE_PATIENCE, settings.FINE_WORK
    descent = Descent(fine, neighbours, fine.final_effort, budget, *effort)
    return (best for best, *_ in descent([plan]))


def _digests(required: np.ndarray) -> list[int]:
    """Of each schedule in a batch."""
    return [hash(bits.tobytes()) for bits in np.packbits(required.reshape(len(required), -1), 1)]
