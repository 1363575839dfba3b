"""PI2 on a simulator, with most of its samples tried on a regression of the rollouts so far.

Robustness has kinks, and is one number for a whole run. The states along a run are far nearer to
linear in the inputs. So those are fitted round the present run, and the task and the cost are
applied to what the fit predicts, within a trust region.
"""

from dataclasses import replace

import numpy as np

from stlguide.evaluate.scores import Scores
from stlguide.guided.guides.feedforward import hats
from stlguide.guided.online import candidate as at
from stlguide.guided.online.candidate import Group, Sample
from stlguide.guided.online.objective import Objective

_KNOTS, _REMEMBERED, _RIDGE = 12, 4, 0.03  # the runs that are fitted, for each value at a knot
_ROUNDS, _IMAGINED, _ELITE = 8, 192, 32  # of the search on the fit
_FRACTIONS = np.array([1, 0.7, 0.4, 0.2])  # of the step that it proposes
# Radii are root mean squares. The widest is a share of the inputs' scale; the others are shares of
# the inputs in use: the least until the task is met, and from then on the first and the last.
_WIDEST, _NARROWEST, _FIRST, _LAST = 0.4, 0.15, 0.4, 0.06
_LEAST_IN_USE = 0.02
_DAMPING, _THRIFT = 0.4, 0.3  # of the shortfall: for a step of the whole radius, and a whole cost
_GROW, _SHRINK, _RECOVERY = 1.3, 0.7, 1.1
_WEIGHT = 6  # of a shortfall, in typical costs for a typical margin
_MISSES = 2  # batches in a row that may end short of the task, before the cost has to wait
_FAR, _MOST_LIFT = 0.1, 0.02  # in typical margins


class Surrogate:
    """A search from `start`. `rest` are the inputs that hold the system still."""

    def __init__(
        self, objective: Objective, start: Sample, rest: np.ndarray, random: np.random.Generator
    ) -> None:
        self._objective, self._rest, self._random = objective, rest, random
        self._problem = problem = objective.problem
        self._saturation = problem.system.saturation
        self._hats = hats(problem.steps, min(_KNOTS, problem.steps)).astype(float)
        self._to_knots = np.linalg.pinv(self._hats)
        self._size = self._hats.shape[1] * len(rest)
        self.best = self._centre = start
        self._seen: list[Sample] = []
        self._radius, self._caution, self._misses = _WIDEST, 1.0, 0
        self._lift, self._promised = 0.0, -np.inf
        if objective.shortfall(start) < _FAR * objective.length:
            self._radius = _FIRST * self._in_use()

    @property
    def met(self) -> bool:
        return not self._objective.shortfall(self.best)

    @property
    def _restoring(self) -> bool:
        return not self.met or self._misses >= _MISSES

    def ask(self, count: int, progress: float) -> list[Group]:
        """Steps towards what the fit promises, and runs round those that renew the fit."""
        if self.met:
            self._radius = self._caution * self._in_use() * _FIRST * (_LAST / _FIRST) ** progress
        steps, middle, spread = np.zeros((0, self._size)), 0.0, self._radius
        if self._seen:
            steps = _FRACTIONS[: max(count // 4, 1), None] * self._proposal()
            middle, spread = _FRACTIONS[1] * steps[0], self._radius / 2
        noise = self._random.standard_normal((count - len(steps), self._size))
        row = self._centre.parameters.copy()
        row[at.FEEDFORWARD] = 0
        inputs = self._inputs(np.r_[steps, middle + spread * noise])
        return [(replace(self._centre.candidate, inputs=each), row[None]) for each in inputs]

    def tell(self, trials: list[Sample]) -> None:
        objective = self._objective
        if self._seen:
            values = self._values([self._centre, *trials[: max(len(trials) // 4, 1)]])
            change = {1: _GROW, 2: 1.0}.get(int(values.argmin()), _SHRINK)
            self._radius = min(max(self._radius * change, _NARROWEST * self._in_use()), _WIDEST)
            missed = np.nan_to_num(self._promised - trials[0].robustness, posinf=0).clip(0)
            self._lift = min(self._lift / 2 + missed / 4, _MOST_LIFT * objective.length)
        # A blow makes outcomes noisy, and a lucky run would never be beaten. So the centre is
        # the best of the last batch alone, unless all of those went astray.
        finite = [trial for trial in trials if np.isfinite(trial.cost)]
        self._centre = finite[self._values(finite).argmin()] if finite else self._centre
        self.best = min([self.best, *trials], key=objective.rank)
        if self.met:
            short = objective.shortfall(self._centre)
            self._misses = self._misses + 1 if short else 0
            astray = short > _FAR * objective.length
            self._centre = self.best if astray else self._centre
            self._caution = min(self._caution * (_SHRINK if astray else _RECOVERY), 1)
        self._seen += finite
        del self._seen[: -_REMEMBERED * self._size]

    def _in_use(self) -> float:
        shares = (self._centre.inputs - self._rest) / self._saturation.scale
        return max(float(np.sqrt(np.mean(np.nan_to_num(shares) ** 2))), _LEAST_IN_USE)

    def _values(self, trials: list[Sample]) -> np.ndarray:
        costs = np.array([trial.cost for trial in trials])
        return self._merits(costs, np.array([*map(self._objective.shortfall, trials)]))

    @np.errstate(all="ignore")
    def _merits(self, costs: np.ndarray, shortfalls: np.ndarray) -> np.ndarray:
        """While restoring, the cost only breaks ties."""
        length, finite = self._objective.length, costs[np.isfinite(costs)]
        typical = abs(finite).mean() if self._problem.cost and finite.any() else length
        merits = costs / typical + (1e3 if self._restoring else _WEIGHT) * shortfalls / length
        return np.where(np.isfinite(merits), merits, np.inf)

    def _inputs(self, steps: np.ndarray) -> np.ndarray:
        knots = self._saturation.scale * steps.reshape(len(steps), -1, len(self._rest))
        return self._saturation(self._centre.inputs + self._hats @ knots)

    def _steps(self, inputs: np.ndarray) -> np.ndarray:
        """(runs, 1 + size): a constant for the fit's offset, and the steps that give `inputs`."""
        knots = self._to_knots @ ((inputs - self._centre.inputs) / self._saturation.scale)
        steps = knots.reshape(len(inputs), -1) / self._radius
        return np.c_[np.ones(len(inputs)), steps]

    def _slopes(self) -> np.ndarray:
        """(1 + size, samples, n), by ridge regression in which near runs count most.

        A state is fitted to the knots before it, and to no later ones.
        """
        steps = self._steps(np.array([trial.inputs for trial in self._seen]))
        moves = np.array([trial.states for trial in self._seen]) - self._centre.states
        weighted = steps.T / ((steps[:, 1:] ** 2).mean(1) + 0.25) ** 2
        gram = weighted @ steps + _RIDGE * np.eye(len(weighted))
        reached = np.r_[0, self._hats.shape[1] - (self._hats[:, ::-1] > 0).argmax(1)]
        slopes = np.zeros((len(gram), *moves.shape[1:]))
        for knots in np.unique(reached[1:]):
            some, when = slice(1 + knots * len(self._rest)), reached == knots
            fit = np.linalg.solve(gram[some, some], weighted[some])
            slopes[some, when] = np.tensordot(fit, moves[:, when], 1)
        return slopes

    @np.errstate(all="ignore")
    def _proposal(self) -> np.ndarray:
        """The best step on the fit, by the cross-entropy method with a full covariance."""
        problem, slopes, radius = self._problem, self._slopes(), self._radius
        mean, covariance = np.zeros(self._size), (radius / 2) ** 2 * np.eye(self._size)
        for _ in range(_ROUNDS):
            noise = self._random.standard_normal((_IMAGINED, self._size))
            steps = mean + noise @ np.linalg.cholesky(covariance).T
            steps[0] = mean
            steps /= np.maximum(np.sqrt((steps**2).mean(1, keepdims=True)) / radius, 1)
            inputs = self._inputs(steps)
            states = self._centre.states + np.tensordot(self._steps(inputs), slopes, 1)
            scores = Scores(problem, states, inputs)
            order = self._imagined_merits(scores, (steps**2).mean(1) / radius**2).argsort()
            moves = steps[order[:_ELITE]] - mean
            covariance = 0.3 * covariance + 0.7 * moves.T @ moves / _ELITE
            mean = mean + moves.mean(0)
        self._promised = scores.robustness[order[0]]
        return steps[order[0]]

    def _imagined_merits(self, scores: Scores, lengths: np.ndarray) -> np.ndarray:
        """While restoring: ample margin by a short and cheap step."""
        problem, objective = self._problem, self._objective
        if self._restoring:
            effort = _DAMPING * lengths + _THRIFT * scores.cost / (abs(scores.cost).mean() or 1)
            return objective.shortfall(self._centre) * effort + scores.broken - scores.robustness
        level = problem.min_robustness + objective.safety + self._lift
        shortfalls = np.maximum(level - scores.robustness, 0) + scores.broken
        return self._merits(scores.cost if problem.cost else -scores.robustness, shortfalls)
