"""What a controller will do near its plan, by the slopes of the learned model."""

from dataclasses import replace

import numpy as np

from stlguide.control.gains import input_scales, linearise
from stlguide.control.tracking import TrackingController, track
from stlguide.evaluate.judge import Run, judge, signals_of, step_tape
from stlguide.expr.tape import Tape
from stlguide.problem.problem import Problem
from stlguide.stl.robustness import lower_bound
from stlguide.synthesis.plants.residual import Residual

_WRONG_GAIN = 0.1
_EXCITATION = 0.05  # of each input's scale
_EXCITATION_KNOTS = 16
_NOISY_RUNS = 200
_NOISE_SAFETY = 1.2  # noise blurs the learned model too
_CONVERGED = 1e-5


class Forecast:
    """Clearance is the least margin that a run keeps, on the task or on a limit of the states."""

    def __init__(self, problem: Problem, plan: Run, residual: Residual | None = None) -> None:
        self._problem, self._plan, self._residual = problem, plan, residual
        along = plan.states[:-1], plan.inputs, problem.times[:-1]
        self._slopes = linearise(problem, *along) + (residual(*along)[1] if residual else 0.0)
        self._policy = track(problem, plan.states, plan.inputs, self._slopes)
        self._planned = float(self._clearance(plan.states, plan.inputs))

    def margin_for_wrong_gains(self) -> float:
        """The clearance lost if the plant moves a tenth more, or less, than the model."""
        pushes = _WRONG_GAIN * np.diff(self._plan.states, axis=0)
        return float(self._lost(self._policy, np.array([pushes, -pushes])).max())

    def margin_for_noise(self, random: np.random.Generator) -> float:
        """The clearance that nearly all runs keep within, under the plant's own noise."""
        if self._residual is None:
            return 0.0
        noise = self._residual.noise
        pushes = noise[random.integers(len(noise), size=(_NOISY_RUNS, self._problem.steps))]
        return _NOISE_SAFETY * float(np.quantile(self._lost(self._policy, pushes), 0.99))

    def excited(
        self, spare: float, random: np.random.Generator
    ) -> tuple[TrackingController, float]:
        """The tracking policy with a smooth random input that may use up `spare` clearance.

        Also the clearance that it is expected to keep.
        """
        policy, steps = self._policy, self._problem.steps
        if not spare:
            return policy, self._planned
        knots = np.linspace(0, steps, _EXCITATION_KNOTS)
        values = random.standard_normal((policy.inputs.shape[1], _EXCITATION_KNOTS))
        excitation = np.array([np.interp(np.arange(steps), knots, row) for row in values]).T
        excitation *= _EXCITATION * input_scales(self._problem.system, policy.inputs)
        calm = np.zeros((1, *policy.states[1:].shape))
        (lost,) = self._lost(replace(policy, inputs=policy.inputs + excitation), calm)
        policy = replace(policy, inputs=policy.inputs + excitation * spare / max(lost, spare))
        return policy, float(self._clearance(*self._runs(policy, calm))[0])

    def error(self, expected: float, run: Run) -> float:
        """How far the clearance of `run` was from that expected; 0 if either is unknown."""
        return float(_size(expected - float(self._clearance(run.states, run.inputs))))

    def _lost(self, policy: TrackingController, pushes: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return _size(self._planned - self._clearance(*self._runs(policy, pushes)))

    def _runs(
        self, policy: TrackingController, pushes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """States and inputs when `pushes` (runs, N, n) are added to the steps."""
        plan, inputs = self._plan, []
        states = [np.tile(plan.states[0], (len(pushes), 1))]
        with np.errstate(all="ignore"):
            for k, slopes in enumerate(self._slopes):
                inputs.append(policy(states[k], k * self._problem.dt))
                away = np.hstack([states[k] - plan.states[k], inputs[k] - plan.inputs[k]])
                states.append(plan.states[k + 1] + away @ slopes.T + pushes[:, k])
        return np.stack(states, axis=1), np.stack(inputs, axis=1)

    def _clearance(self, states: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        problem = self._problem
        signals = signals_of(problem, states, inputs)
        least = lower_bound(problem.task, signals, problem.times) - problem.min_robustness
        if others := problem.system.saturation.others:
            slacks = Tape(list(signals), others).stacked(*signals.values())
            least = np.minimum(least, slacks[..., 1:].min(axis=(0, -1)))
        return least


def attainable(problem: Problem, plan: Run, residual: Residual | None) -> Run:
    """`plan`, or its tracked run if a polish that did not converge left it off the model."""
    if residual is None or not np.isfinite(plan.cost):
        return plan
    step = step_tape(problem.system, problem.dt)

    def after(x: np.ndarray, u: np.ndarray, t: np.ndarray) -> np.ndarray:
        return step.stacked(*x.T, *u.T, t).T + residual(x, u, t)[0]

    defects = after(plan.states[:-1], plan.inputs, problem.times[:-1]) - plan.states[1:]
    if np.abs(defects).sum() <= _CONVERGED * np.abs(np.diff(plan.states, axis=0)).sum():
        return plan
    policy, states, inputs = track(problem, plan.states, plan.inputs), [plan.states[:1]], []
    with np.errstate(all="ignore"):
        for t in problem.times[:-1, None]:
            inputs.append(policy(states[-1], t[0]))
            states.append(after(states[-1], inputs[-1], t))
    return judge(problem, np.concatenate(states), np.concatenate(inputs))


def _size(difference: np.ndarray | float) -> np.ndarray:
    return np.where(np.isfinite(difference), np.abs(difference), 0.0)
