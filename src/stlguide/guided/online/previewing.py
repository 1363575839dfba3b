"""The preview guide in a race: where it starts, and its lanes in each batch."""

from collections.abc import Sequence

import numpy as np

from stlguide.guided.online import candidate as at
from stlguide.guided.online.candidate import Group, Sample
from stlguide.guided.online.initialisation import Initialisation
from stlguide.guided.preview.demands import Demands
from stlguide.guided.preview.descent import Descent

MOST_SIGNALS = 40  # states and inputs: the work of a fit grows with their cube
_LANES = 4  # for a plan and its variations, if a racer has as many; or half of a wide share
_PROBING = 0.1  # of the first noise
_TRIES = 6  # other schedules, for each batch

# A rollout to set out from, and perhaps a sketch (n, samples) to follow.
Start = tuple[Sample, np.ndarray | None]


def starts(leaders: Sequence[Sample], tried: Sequence[Sample], count: int) -> list[Start]:
    """The best few `leaders`, each sketch of those `tried`, then the rest. Both come best first.

    The first sketch is also followed from rest, where the model is at its mildest.
    """
    sketched = {t.candidate.outline: t for t in reversed(tried) if t.candidate.path is not None}
    pursuers = [trial for trial in tried if sketched.get(trial.candidate.outline) is trial]
    resting = [trial for trial in tried if trial.candidate.plan][:1]
    pairs = [*zip(resting, pursuers, strict=False), *zip(pursuers, pursuers, strict=True)]
    found: list[Start] = [(trial, None) for trial in leaders]
    few = max(count // 4, 1)
    found[few:few] = [(trial, pursuer.candidate.path) for trial, pursuer in pairs]
    return found[:count]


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
