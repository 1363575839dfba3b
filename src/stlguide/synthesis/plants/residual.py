"""What the plant does that the model does not, learned from the transitions of the trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stlguide.controllers.gains import input_scales, linearise, state_scales
from stlguide.problem import Problem
from stlguide.synthesis.plants.regression import Fit, fit
from stlguide.synthesis.plants.trials import Trial
from stlguide.verify import step_tape

_MOST_TRANSITIONS = 3000
# A difference this small beside the state itself is rounding.
_ROUNDING = 1e-13
# One run cannot tell a dependence on time from one on the state, and the first is rarer.
_RELEVANCE, _RELEVANCE_OF_TIME = 0.1, 1e-4


@dataclass(frozen=True)
class Residual:
    """The correction to the model's one-step map: a regression for each state, plus `offsets`.

    The regression's linear features include the model's own increments, so that a wrong gain is
    learned exactly. The offsets are what it misses at each step in one trial after another, such
    as friction's jumps or a hidden lag: iterative learning control, in effect.
    """

    problem: Problem
    centre: np.ndarray  # of states, inputs, time and the model's increments
    scale: np.ndarray
    fits: tuple[Fit | None, ...]  # None where the model is exact
    offsets: np.ndarray  # (N, n)
    noise: np.ndarray  # (P, n): errors that did not repeat

    def __call__(
        self, x: np.ndarray, u: np.ndarray, t: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The correction (..., n) and its slopes (..., n, n+m)."""
        batch, n, width = x.shape[:-1], x.shape[-1], x.shape[-1] + u.shape[-1]
        x, u, t = x.reshape(-1, n), u.reshape(-1, width - n), np.broadcast_to(t, batch).ravel()
        features, points = self._standardised(_describe(self.problem, x, u, t))
        steps = np.clip(np.rint(t / self.problem.dt).astype(int), 0, len(self.offsets) - 1)
        delta, slopes = self.offsets[steps], np.zeros((len(x), n, width))
        increments = linearise(self.problem, x, u, t) - np.eye(n, width)
        for index, fitted in enumerate(self.fits):
            if fitted:
                values, bends = fitted(features, points)
                linear = fitted.linear[:-1] / self.scale
                delta[:, index] += values
                direct = linear[:width] + bends[:, :width] / self.scale[:width]
                slopes[:, index] = direct + linear[-n:] @ increments
        return delta.reshape(*batch, n), slopes.reshape(*batch, n, width)

    def _standardised(self, described: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled = (described - self.centre) / self.scale
        return np.c_[scaled, np.ones(len(scaled))], scaled[:, : -len(self.fits)]


def learn(problem: Problem, trials: Sequence[Trial], earlier: Residual | None) -> Residual | None:
    """Fit the residual to `trials`, each of at least one step. None if the model is exact."""
    n, m = len(problem.system.states), len(problem.system.inputs)
    each = [_transitions(problem, trial) for trial in trials]
    described, errors = (np.concatenate(part) for part in zip(*each, strict=True))
    # The newest trials lie nearest to the next, so they are kept most densely.
    kept = np.unique((np.linspace(0, 1, _MOST_TRANSITIONS) ** 0.6 * (len(errors) - 1)).astype(int))
    described, errors = described[kept], errors[kept]

    states, inputs = described[:, :n], described[:, n : n + m]
    reach = input_scales(problem.system, inputs)
    with np.errstate(all="ignore"):
        moved = state_scales(problem, states, inputs, reach, max(2, problem.steps // 20))
    scale = np.maximum(described.std(axis=0), np.r_[moved, reach / 4, problem.dt, np.zeros(n)])
    scale = np.where(scale > _ROUNDING * np.abs(described).max(axis=0), scale, 1.0)
    unknown = np.zeros((problem.steps, n))
    blank = Residual(problem, described.mean(axis=0), scale, (None,) * n, unknown, unknown)

    features, points = blank._standardised(described)
    bends = np.r_[np.full(n + m, _RELEVANCE), _RELEVANCE_OF_TIME]
    relevance = np.r_[bends, np.full(n, _RELEVANCE), 1.0, bends]
    wrong = np.abs(errors).max(axis=0) > _ROUNDING * np.abs(states).max(axis=0)
    if not wrong.any():
        return None
    before = (earlier or blank).fits
    fits = tuple(
        fit(features, points, errors[:, i], relevance, before[i]) if wrong[i] else None
        for i in range(n)
    )
    return _with_leftovers(replace(blank, fits=fits), each[-2:])


def _with_leftovers(residual: Residual, latest: list[tuple[np.ndarray, np.ndarray]]) -> Residual:
    """Split what the regression misses in the last trial into a part that repeats, and noise."""
    n, m = len(residual.fits), len(residual.problem.system.inputs)
    leftovers = [
        errors - residual(at[:, :n], at[:, n : n + m], at[:, n + m])[0] for at, errors in latest
    ]
    last, offsets = leftovers[-1], residual.offsets.copy()
    if len(leftovers) == 2:
        shared = min(map(len, leftovers))
        a, b = leftovers[0][:shared], last[:shared]
        size = np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
        correlation = (a * b).sum(axis=0) / np.where(size > 0, size, 1.0)
        # Pure noise stays below three standard errors; at twice that, all is taken to repeat.
        offsets[: len(last)] = np.clip(correlation * min(shared**0.5, 10) / 3 - 1, 0, 1) * last
    return replace(residual, offsets=offsets, noise=last - offsets[: len(last)])


def _transitions(problem: Problem, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """The description of each step taken, and the model's error there."""
    steps, n = trial.steps, trial.run.states.shape[1]
    states = trial.run.states[: steps + 1]
    described = _describe(problem, states[:-1], trial.run.inputs[:steps], problem.times[:steps])
    return described, np.diff(states, axis=0) - described[:, -n:]


def _describe(problem: Problem, x: np.ndarray, u: np.ndarray, t: np.ndarray) -> np.ndarray:
    modelled = step_tape(problem.system, problem.dt).stacked(*x.T, *u.T, t).T
    return np.c_[x, u, t, modelled - x]
