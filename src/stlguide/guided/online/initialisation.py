"""Where learning starts: the first candidates, their parameters, and how widely to explore."""

from collections.abc import Callable, Sequence

import numpy as np

from stlguide.evaluate.judge import Run
from stlguide.evaluate.scores import signals_of
from stlguide.guided.funnels.derive import Outline
from stlguide.guided.funnels.written import Written
from stlguide.guided.online import candidate as at
from stlguide.guided.online.candidate import Candidate, Group, Sample
from stlguide.guided.online.objective import Objective
from stlguide.guided.online.settings import Settings
from stlguide.guided.online.steering import Steering
from stlguide.runtime.budget import Budget

# The sketcher runs the model for a few steps, this many times, to learn the sizes of the states.
SKETCH_ROLLOUTS = 16
_SKETCHES, _SKETCH_STEPS = 6, 100
_KNOTS = 12
_AHEAD = 0.06  # of the horizon
# A network plans its own pace, so its ramps only have to catch it if it falls far behind.
_NETWORK_DEPTH = 2.5
_SKETCH_DEPTH = 1.2  # a pursuer cuts the corners of a sketch
_PLAN_DEPTH = 1.5
_MORE_ROOM = 0.005  # in typical margins
_TIGHT_LIFT, _ROOMY_LIFT, _PROBED_LIFT = 1e-4, 3e-3, 0.03  # in typical margins


class Initialisation:
    def __init__(self, objective: Objective, steering: Steering, settings: Settings) -> None:
        self._objective, self._steering, self._settings = objective, steering, settings
        self._problem = problem = objective.problem
        self._written = Written.of(objective.table)
        knots = min(_KNOTS, problem.steps)
        self._values = knots if settings.noise == "knots" else problem.steps
        self._depth = _NETWORK_DEPTH if steering.weights and not settings.additive else 1

    def first(self, runs: Sequence[Run]) -> list[Group]:
        """Candidates from earlier `runs`, and from meeting every goal as late as allowed."""
        groups = []
        for run in runs:
            signals = signals_of(self._problem, run.states, run.inputs)
            margins = self._objective.table.tape.stacked(*signals.values())
            seeded = Candidate(self._outline(margins), inputs=run.inputs)
            groups += [self._group(seeded, depth=d, straightness=0, ahead=0) for d in (1, 1.5)]

        outline, routes = self._outline(self._objective.table.at_rest()), self._steering.routes
        groups += [self._group(Candidate(outline, self._written, route=r)) for r in range(routes)]
        if self._settings.search_funnels:
            if len(outline.events):
                delays = -outline.events[0] * np.array([0.3, 0.6])
                groups += [self._group(Candidate(outline), delay=delay) for delay in delays]
            if not self._steering.lookahead.direct:
                groups += [self._group(Candidate(outline), ahead=ahead) for ahead in (0.5, 2)]
        if "planned" in self._steering.law.tables and not self._steering.lookahead.direct:
            system, steps = self._problem.system, self._problem.steps
            rest = np.tile(np.r_[self._problem.start, system.saturation.resting], (steps + 1, 1))
            groups += [
                self.planned(rest, np.zeros((steps, len(system.inputs), len(system.states))))
            ]
        return groups

    def sketched(
        self,
        random: np.random.Generator,
        beaten: Sample | None = None,
        check: Callable[[], object] = bool,
    ) -> list[Group]:
        """Candidates along other orders and routes, which are found without the dynamics.

        With no cost, they leave more room than the rollout that is to be `beaten`. `check` raises
        when the time is up.
        """
        from stlguide.planning.grid import Grid
        from stlguide.planning.scene import Scene
        from stlguide.planning.sketch import Sketcher

        problem, candidates = self._problem, []
        steps = -(-problem.steps // -(-problem.steps // _SKETCH_STEPS))
        roomy = problem
        if beaten and not problem.cost and problem.min_robustness < beaten.robustness < np.inf:
            room = beaten.robustness + _MORE_ROOM * self._objective.length
            roomy = problem.replace(min_robustness=room)
        grid = Grid(Scene(roomy, int(random.integers(2**62))), steps, problem.horizon / steps)
        budget = Budget(cancelled=lambda: bool(check()))
        for sketch in Sketcher(grid)(random, budget, persistence=3).trajectories[:_SKETCHES]:
            signals = np.array([np.interp(problem.times, grid.times, row) for row in sketch.T])
            outline = self._outline(self._objective.table.tape.stacked(*signals, problem.times))
            path, routes = signals[: len(problem.start)], range(self._steering.routes)
            candidates += [Candidate(outline, path=path, route=route) for route in routes]
        varied = self._steering.name == "ppc" and not problem.system.simulator
        aheads = (1, 0.5, 2, 0.25) if varied else (1,)
        return [self._group(c, _SKETCH_DEPTH, 0, ahead) for ahead in aheads for c in candidates]

    def planned(self, trajectory: np.ndarray, gains: np.ndarray) -> Group:
        """A candidate that tracks a plan, (samples, n + m), within funnels that follow it."""
        n = len(self._problem.start)
        margins = self._objective.table.tape.stacked(*trajectory.T, self._problem.times)
        plan = trajectory[:-1, :n], gains
        candidate = Candidate(self._outline(margins), inputs=trajectory[:-1, n:], plan=plan)
        _, rows = self._group(candidate, _PLAN_DEPTH, straightness=0, ahead=0)
        rows[0, [at.LIFT_TO_REACH, at.LIFT_TO_KEEP]] = np.log(self._objective.least_lift)
        return candidate, rows

    def deviation(self, typical: Sample | None) -> np.ndarray:
        """Of each parameter. Noise on the inputs is sized to those of a `typical` rollout."""
        settings, guided = self._settings, self._steering.name != "none"
        scale, used = self._steering.lookahead.scale, 0.3
        if typical is not None and np.isfinite(typical.cost) and guided:
            used = max(np.sqrt(np.mean((typical.inputs / scale) ** 2)), 0.02)
        noise = np.tile(settings.spread * used * scale, self._values)
        deviation = np.r_[np.zeros(at.FEEDFORWARD.start), noise]
        if settings.search_funnels:
            deviation[[at.DEPTH, at.SAG, at.STRAIGHTNESS, at.AHEAD]] = 0.04, 0.15, 0.2, 0.2
            deviation[[at.LIFT_TO_REACH, at.LIFT_TO_KEEP]] = 0.7
            deviation[at.DELAYS] = max(0.04 * self._problem.steps, 0.6)
        return deviation

    def _outline(self, margins: np.ndarray) -> Outline:
        return Outline.read_off(self._objective.table, margins, self._problem.min_robustness)

    def _group(
        self,
        candidate: Candidate,
        depth: float = 1,
        straightness: float = 1,
        ahead: float = 1,
        delay: float = 0,
    ) -> Group:
        lookahead = self._steering.lookahead
        row = np.zeros(at.FEEDFORWARD.start + self._values * len(lookahead.scale))
        # One step's prediction is exact, so the funnels need hardly any room for error.
        exact = lookahead.direct and self._problem.cost
        lift = self._objective.length * (_TIGHT_LIFT if exact else _ROOMY_LIFT)
        lift = self._objective.length * _PROBED_LIFT if self._problem.system.simulator else lift
        steps = max(ahead * _AHEAD * self._problem.steps, lookahead.fewest)
        row[[at.DEPTH, at.AHEAD]] = np.log([max(depth, self._depth), steps])
        row[[at.LIFT_TO_REACH, at.LIFT_TO_KEEP]] = np.log(lift)
        row[at.STRAIGHTNESS], row[at.DELAYS] = straightness, delay
        # A system that cannot set off at once needs a ramp that starts flat.
        row[at.SAG] = straightness * (not lookahead.direct)
        return candidate, row[None]
