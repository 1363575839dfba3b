"""The preview guide in a race: where it starts, and its lanes in each batch."""

from collections.abc import Sequence

import numpy as np

from stlguide.guided.funnels.table import PredicateTable
from stlguide.guided.guides.law import lookahead_for
from stlguide.guided.online import candidate as at
from stlguide.guided.online.candidate import Group, Sample
from stlguide.guided.online.initialisation import Initialisation
from stlguide.guided.preview.demands import Demands
from stlguide.guided.preview.descent import Descent
from stlguide.stl.tree import Comparison, subformulas

# States and inputs, with whose cube the work of a fit grows; and their values in one rollout.
_MOST_SIGNALS, _MOST_VALUES = 40, 50_000
_LANES = 4  # for a plan and its variations, if a racer has as many; or half of a wide share
_PROBING = 0.1  # of the first noise
_BEFORE_REST = 3  # sketches that go before the start from rest
_TRIES = 6  # other schedules, for each batch

# A rollout to set out from, and perhaps a sketch (n, samples) to follow.
Start = tuple[Sample, np.ndarray | None]


def can_preview(table: PredicateTable, on_plant: bool) -> bool:
    """On a plant no plan is tried unless PPC can correct it, as a bold one may hit something."""
    problem, system = table.problem, table.problem.system
    signals = len(system.states + system.inputs)
    if system.simulator or signals > _MOST_SIGNALS or signals * problem.steps > _MOST_VALUES:
        return False
    if any(isinstance(part, Comparison) and part.op == "==" for part in subformulas(problem.task)):
        return False  # a fitted model misses an equality by a hair, where PPC meets it exactly
    return not on_plant or lookahead_for(system, problem.dt, table.margins).direct


def starts(leaders: Sequence[Sample], tried: Sequence[Sample], count: int) -> list[Start]:
    """The best few `leaders`, the best pursuer of each route and sketch, then the other leaders.

    Both lists come best first. One sketch is also followed from rest, where the model is mildest.
    """
    pursuers = [trial for trial in tried if trial.candidate.path is not None]
    routes = {trial.candidate.route: trial for trial in reversed(pursuers)}
    sketches = {trial.candidate.outline: trial for trial in reversed(pursuers)}
    chosen = [t for best in (routes, sketches) for t in pursuers if t in best.values()]
    followed: list[Start] = [(trial, trial.candidate.path) for trial in dict.fromkeys(chosen)]
    resting = [(t, path) for t in tried if t.candidate.plan for _, path in followed[:1]]
    followed[_BEFORE_REST:_BEFORE_REST] = resting[:1]
    free: list[Start] = [(trial, None) for trial in leaders if trial not in chosen]
    few = max(count // 4, 1)
    return (free[:few] + followed + free[few:])[:count]


class Previewer:
    """Plans for one racer. The first is fitted to the rollouts `tried` so far."""

    def __init__(
        self,
        demands: Demands,
        initialisation: Initialisation,
        random: np.random.Generator,
        start: Start,
        tried: Sequence[Sample],
    ) -> None:
        self._initialisation, self._random, self._waiting = initialisation, random, False
        trial, path = start
        base = trial.trajectory
        sketch = None if path is None else np.c_[path.T, base[:, len(path) :]]
        self._descent = Descent(demands, random, base, _trajectories(tried), sketch)

    @property
    def finished(self) -> bool:
        return self._descent.finished

    def lanes(self, typical: Sample, most: int, share: float) -> list[Group]:
        """The next plan as it is, then with the little noise that the next fit needs; or nothing.

        The racer has `most` lanes, which are this `share` of the batch.
        """
        plan = None if self.finished else self._descent.propose(max(int(_TRIES * share), 1))
        self._waiting = plan is not None
        if plan is None:
            return []
        candidate, mean = self._initialisation.planned(*plan)
        noise = self._random.standard_normal((min(most, max(most // 2, _LANES)), mean.size))
        noise[0] = noise[:, : at.FEEDFORWARD.start] = 0
        return [(candidate, mean + _PROBING * self._initialisation.deviation(typical) * noise)]

    def tell(self, trials: Sequence[Sample]) -> None:
        """All the racer's rollouts in the batch, which begin with those asked for."""
        if self._waiting:
            self._descent.tell(_trajectories(trials), trials[0].broken)


def _trajectories(trials: Sequence[Sample]) -> np.ndarray:
    return np.array([trial.trajectory for trial in trials])
