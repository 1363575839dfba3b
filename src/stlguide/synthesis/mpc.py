"""Model predictive control: plan again at every step, and apply the plan's first input."""

import math
import time
import warnings
import weakref
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from stlguide.evaluate.random import RandomModel
from stlguide.models.simulator import aligned
from stlguide.planning import settings
from stlguide.planning.arrivals import Places, missed, optional, to_plan
from stlguide.planning.grid import trajectory_of
from stlguide.planning.receding.backoff import Doubts
from stlguide.planning.receding.past import Past
from stlguide.planning.receding.rerouting import Rerouting
from stlguide.planning.receding.window import Draft, Window
from stlguide.problem.problem import Problem, check_problem
from stlguide.problem.values import Values
from stlguide.runtime.entries import as_number, as_seed, check_type, described
from stlguide.runtime.errors import InputError, located
from stlguide.stl.forward import lookback
from stlguide.synthesis.solution import Solution
from stlguide.synthesis.solve import solve

# Of a step's time while a search is on: by when the present route is left as it is, the search is
# paused, and the plan that it found is polished. What is under way then has the rest to end in.
_SHARES = 0.3, 0.55, 0.8


class NoPlanWarning(RuntimeWarning):
    """An `MPC` has lost its plan, and gives the least harmful inputs until it has another."""

    def __init__(self, moment: float) -> None:
        super().__init__(moment)
        self.time = moment

    def __str__(self) -> str:
        return f"no plan meets the task at t = {self.time:g}; see the MPC's faults"


class MPC:
    """A model predictive controller, which plans again at every step.

    `u = mpc.step(x, t)` plans to the end of the horizon, and what the past has met counts.
    If `sliding`, the horizon moves on with time, and the task begins anew at every sample. A step
    has `time_limit` seconds, by default the problem's `dt`. Plans aim for `margin` more than the
    task and the limits on states require. The first plan is made here, with no limit on time.
    """

    problem: Problem
    sliding: bool
    time_limit: float
    _first: Solution
    _values: Values
    _doubts: Doubts
    _rerouting: Rerouting
    _window: Window
    _draft: Draft
    _now: np.ndarray  # the present states, with the memory and the outputs
    _faults: tuple[str, ...] | None

    def __init__(
        self,
        problem: Problem,
        *,
        sliding: bool = False,
        time_limit: float | None = None,
        margin: float = 0.0,
        seed: int = 0,
    ) -> None:
        check_problem(problem)
        check_type("sliding", sliding, bool, "True or False")
        limit = problem.dt if time_limit is None else time_limit
        if isinstance(limit, bool) or not (isinstance(limit, Real) and float(limit) >= 0):
            raise InputError(f"time_limit must be 0 or more seconds, not {described(limit)}")
        with located("margin"):
            if as_number(margin) < 0:
                raise InputError(f"must be 0 or more, not {margin:g}")
        if sliding and problem.cost and problem.cost.arrival:
            raise InputError("cost.arrival: a sliding horizon has no first arrival to pay for")
        if sliding and lookback(problem.task) > problem.horizon:
            raise InputError("task: a sliding horizon can look back no further than it is long")
        self.problem, self.sliding, self.time_limit = problem, sliding, float(limit)
        self._doubts = Doubts(float(margin), RandomModel.of(problem).noise)
        self._values = Values(problem)
        self._rerouting = Rerouting(as_seed(seed), problem.steps)
        weakref.finalize(self, self._rerouting.cancel)
        self._first = solve(problem.replace(uncertainty=None), seed=seed)
        self.reset()

    def reset(self) -> None:
        """Begin another run. The values that `step` was given stay."""
        problem, first = self.problem.augmented, self._first
        states = self.problem.remembered(first.states, first.inputs)
        self._rerouting.reset(first.cost if problem.cost else -first.robustness)
        self._sample, self._origin, self._time, self._begun = 0, 0.0, 0.0, False
        self._since, self._lost = 0, False  # since a plan was whole; and whether that was said
        self._build(missed(problem, states, first.inputs))
        trajectory = trajectory_of(problem.observed(states), first.inputs)
        self._present(trajectory[0, : len(self._window.system.states)])
        with np.errstate(all="ignore"):
            self._draft = self._converged(self._window.draft(trajectory), math.inf, warm=False)

    def step(self, x: ArrayLike, /, t: float | None = None, **values: ArrayLike) -> np.ndarray:
        """The inputs to hold from the states `x` at the time `t`, by default the next sample.

        Any number or array of the problem's definitions may be given anew, and then stays so.
        """
        began, state, (sample, moment) = time.perf_counter(), self._state(x), self._when(t)
        with np.errstate(all="ignore"):
            before = self._values.copy()
            if self._values.update(values):
                self._rebuild(self._skipped, before)
                began = time.perf_counter()
            follows = sample == self._sample + 1
            self._move_to(sample, state, moment, before)
            if follows:
                self._window.observe()
            lost = not self._plan(began)
            inputs = self._window.commit(self._draft, self._now)
        self._begun, was_lost, self._lost = True, self._lost, lost
        if lost and not was_lost:
            warnings.warn(NoPlanWarning(moment), stacklevel=2)
        return inputs

    @property
    def plan(self) -> tuple[np.ndarray, np.ndarray]:
        """The states (k + 1, n) and inputs (k, m) that are planned from the latest step on."""
        trajectory, system = self._window.trajectory(self._draft).copy(), self.problem.system
        return trajectory[:, : len(system.states)], trajectory[:-1, -len(system.inputs) :]

    @property
    def feasible(self) -> bool:
        """Whether the samples so far and the `plan` meet the task and the limits."""
        return not self.faults

    @property
    def faults(self) -> tuple[str, ...]:
        """Each reason why not. They are worked out when asked for, in a few steps' time."""
        if self._faults is None:
            with np.errstate(all="ignore"):
                self._faults = (*self._past().faults(), *self._window.faults(self._draft))
        return self._faults

    def _state(self, x: ArrayLike) -> np.ndarray:
        names = self.problem.system.states
        try:
            state = np.asarray(x, float)
        except (TypeError, ValueError):
            raise InputError(f"x must be an array of numbers, not {described(x)}") from None
        if state.shape != (len(names),):
            raise InputError(f"the states are {', '.join(names)}, but x has shape {state.shape}")
        if not np.isfinite(state).all():
            raise InputError(f"x must be finite, not {state.tolist()}")
        return state

    def _when(self, t: float | None) -> tuple[int, float]:
        """The nearest sample, and its time. A sliding run may start at any time."""
        dt = self.problem.dt
        with located("t"):
            moment = self._time + dt * self._begun if t is None else as_number(t)
        if self.sliding and (not self._begun or moment > self._time + self.problem.horizon):
            if self._begun:  # nothing is known of so long a pause
                self.reset()
            self._origin = moment
        if (sample := round((moment - self._origin) / dt)) < self._sample:
            raise InputError(f"t = {moment:g} is before {self._time:g}; reset() begins another run")
        if not self.sliding and sample >= self.problem.steps:
            raise InputError(
                f"t = {moment:g} leaves nothing of the horizon to plan; use sliding=True to go on"
            )
        return sample, moment if self.sliding else sample * dt

    def _build(self, skipped: Places) -> None:
        values, self._skipped = self._values, skipped
        problem = to_plan(values.problem.augmented, skipped)
        self._window = Window(problem, values.vector, self.sliding, self._first.cost, self._doubts)

    def _rebuild(self, skipped: Places, before: Values) -> None:
        """With the past and the plan of the old window, in which the values were as `before`."""
        past, trajectory = self._window.past(), self._window.trajectory(self._draft)
        self._build(skipped)
        self._window.recall(before.by_entry() | past)
        self._present(self._now, before)
        self._draft = self._window.draft(trajectory)

    def _move_to(self, sample: int, state: np.ndarray, moment: float, before: Values) -> None:
        """Samples that were skipped are taken from the model, under the input that was held."""
        window, problem = self._window, self._values.problem.augmented
        n, system, known = len(self._now), problem.system, self._now[: len(problem.start)]
        while self._sample < sample:
            row = window.table[window.now]
            if not self._begun:
                row[: len(window.system.signals) - 1] = window.trajectory(self._draft)[0]
            point = row[: len(window.system.signals) - 1].copy()
            window.advance()
            self._sample, self._draft = self._sample + 1, window.shifted(self._draft)
            if self._sample < sample or system.memory:
                after = window.dynamics.step(point, self._time)
                known, self._time = after[: len(known)], self._time + problem.dt
                self._present(after[:n], before)
                window.table[window.now, n : len(point)] = point[n:]
        state = aligned(state, known[: len(state)], system.quaternions)
        if system.memory:
            state = np.r_[state, known[len(state) :]] if sample else system.started(state)
        self._time = moment
        self._present(problem.observed(state))

    def _present(self, state: np.ndarray, values: Values | None = None) -> None:
        vector = self._values.vector if values is None else values.among(self._values)
        self._now, self._faults = state.copy(), None
        self._window.present(state, self._time, vector)

    def _past(self) -> Past:
        return Past(self._values.problem.augmented, self._window.past(), sliding=self.sliding)

    def _plan(self, began: float) -> bool:
        """Whether there is a plan, at least for what is due soon."""
        old, rerouting = self._draft, self._rerouting
        following, searching, adopting = (began + share * self.time_limit for share in _SHARES)
        following = following if rerouting.is_under_way else adopting
        self._draft = self._converged(old, following, warm=True)
        whole_numbers = bool(self._window.system.saturation.levels)
        due = rerouting.is_due(self._sample, *self._draft.key, unpolished=whole_numbers)
        # A solver that was cut short gets some more steps to finish in.
        if due and (time.perf_counter() < following or self._since >= settings.SLIGHT_STEPS):
            near = self._window.trajectory(self._draft).copy()
            rerouting.begin(self._past(), near, self._sample, urgent=self._draft.violation > 0)
        if (found := rerouting.found(self._sample, searching)) is not None:
            self._adopt(found, adopting)
        self._since = self._since + 1 if self._draft.violation else 0
        if self.sliding and 0 < self._since < settings.MOST_EXCUSED * self.problem.steps:
            # What has only just come into view must not spoil what is due soon.
            sooner = self._window.improve(old, adopting, warm=True, excused=self._since)
            if not sooner.violation:
                self._draft = sooner._replace(violation=self._draft.violation)
                return True
        return not self._since

    def _adopt(self, trajectory: np.ndarray, deadline: float) -> None:
        draft = self._converged(self._window.draft(trajectory), deadline, warm=False)
        self._draft = min(self._draft, draft, key=lambda each: each.key)
        if self._draft.violation and self._skipped != (every := optional(self.problem.augmented)):
            self._rebuild(every, self._values)  # an arrival is paid for, and not required
            self._draft = self._converged(self._window.draft(trajectory), deadline, warm=False)
        self._rerouting.note(self._sample, *self._draft.key)

    def _converged(self, draft: Draft, deadline: float, *, warm: bool) -> Draft:
        """Failing that, from cold; and failing that, the inputs just as they were."""
        window = self._window
        tried = [window.improve(draft, deadline, warm=warm)]
        if warm and tried[-1].violation and time.perf_counter() < deadline:
            tried.append(window.improve(draft, deadline, warm=False))
        if tried[-1].violation and time.perf_counter() < deadline:
            tried.append(window.replayed(draft))
        return min(tried, key=lambda each: each.key)
