"""The guide for a system that can only be simulated: it looks ahead by trying inputs.

PPC needs the slope of each margin by the input. Through several integrators that slope says little,
and before a contact it is zero. So at each stage a few steps of PI2 choose the inputs of the next
several stages, by how well the simulator then keeps to the funnels, and the first is taken.

A trained guide probes its model of the simulator instead. Only the inputs that it takes are then
simulated, and each stage starts from where they really led.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stlguide.evaluate.rollout import rollout
from stlguide.expr.tape import Tape
from stlguide.expr.tree import names, number
from stlguide.guided import pi2
from stlguide.guided.funnels.curves import Funnels
from stlguide.guided.funnels.table import PredicateTable
from stlguide.guided.guides.step_model import StepModel
from stlguide.models.dynamics import Dynamics

_WINDOW = 4  # stages in one look ahead
_PROBES, _IMAGINED_PROBES = 16, 64  # in a round, on the simulator and on a model of it
_SPREADS = (0.05, 1)  # of an input's scale, for the first mirrored pair and the last
_NARROW = 0.25  # scales them about inputs that have worked before
_RULE = pi2.Rule(sharpness=2)
# Weights beside a ramp's: of what the task requires, of a gap to close, and of a typical cost.
_FIRM, _GAP, _COST = 5.0, 0.3, 0.2
_LATE = 4  # the power by which a lag counts more towards the end: a detour must have time to pay
_BEHIND = 0.1  # in typical margins: a lag that puts the task at stake
_WIDE = 0.3  # in typical margins: a gap that is more than room to get round the body
_PERSISTENCE = 8  # while it is, a stage takes up to this many times its usual rounds


class _Probe(NamedTuple):
    value: float  # how badly it did, in units of margin
    at_stake: bool
    plan: np.ndarray  # an input for each stage
    states: np.ndarray
    inputs: np.ndarray


class Prober:
    """It cuts the horizon into `stages`. `steps` counts those that it has simulated."""

    def __init__(
        self,
        table: PredicateTable,
        stages: int,
        check: Callable[[], object],
        model: StepModel | None = None,
    ) -> None:
        self._table, self._check, self._model, self.steps = table, check, model, 0
        self._probes = _IMAGINED_PROBES if model else _PROBES
        self._spreads = np.geomspace(*_SPREADS, self._probes // 2)[:, None]
        self._problem = problem = table.problem
        system, self._length = problem.system, table.typical_margin()
        assert system.simulator
        own = system.without_outputs
        self._dynamics, self._own = own.dynamics(problem.dt), len(own.states)
        self._outputs = system.simulator.outputs(system.outputs) if system.outputs else None
        self._stride = -(-problem.steps // stages)
        self._starts = range(0, problem.steps, self._stride)
        self.rest = system.saturation(system.simulator.trim(problem.start))
        self._reads = np.array([np.isin(system.states, names(each)) for each in table.margins])
        self._gaps = [system.simulator.gaps(names(margin)) for margin in table.margins]
        running = problem.cost.running if problem.cost else number(0)
        self._tape = Tape(system.signals, [running, *table.margins, *system.saturation.others])
        self._typical_cost = 0.0

    @property
    def least(self) -> int:
        """The fewest steps that a pass simulates."""
        return self._problem.steps if self._model else self._round

    @property
    def _round(self) -> int:
        """The steps that one round of probes at every stage takes."""
        return sum(map(self._round_at, self._starts))

    def _round_at(self, start: int) -> int:
        return self._probes * min(_WINDOW * self._stride, self._problem.steps - start)

    @np.errstate(all="ignore")
    def follow(
        self,
        funnels: Funnels,
        path: np.ndarray | None,
        guess: np.ndarray | None,
        random: np.random.Generator,
        rounds: int,
        steps: int,
    ) -> np.ndarray:
        """Inputs (N, m) that keep to one lane of `funnels`, and near a `path` (n, N + 1).

        It starts from the inputs of a `guess`, and takes up to `rounds` of probes at the average
        stage. It simulates at most `steps`, which must be no fewer than `least`.
        """
        problem, saturation, stride = self._problem, self._problem.system.saturation, self._stride
        state, plan, taken = np.array(problem.start), self.rest[None], []
        owed, scale = self._round, np.tile(saturation.scale, _WINDOW)
        left = rounds * owed if self._model else min(rounds * owed, steps)
        for start in self._starts:
            usual = max(left // owed // 2, 1)
            owed -= self._round_at(start)
            if guess is not None:
                plan = np.r_[plan, guess[start::stride][len(plan) :]] if start else guess[::stride]
            mean = plan[np.minimum(np.arange(_WINDOW), len(plan) - 1)].ravel()
            best: _Probe | None = None
            for done in range(1, _PERSISTENCE * usual + 1):
                self._check()
                spread = 1 if guess is None or (best and best.at_stake) else _NARROW
                search = pi2.Search(best.plan.ravel() if best else mean, spread * scale)
                noise = random.standard_normal((self._probes // 2, len(mean))) * self._spreads
                samples = pi2.sample(search, np.r_[noise, -noise])
                samples[-1] = mean
                plans = saturation(samples.reshape(self._probes, _WINDOW, -1))
                inputs = plans.repeat(stride, 1)[:, : problem.steps - start]
                states = self._run(self._model or self._dynamics, state, start, inputs)
                left -= self._round_at(start)
                values, at_stake = self._values(states, inputs, start, funnels, path)
                mean = pi2.update(search, plans.reshape(self._probes, -1), values, _RULE).mean
                i = values.argmin()
                if not best or values[i] < best.value:
                    best = _Probe(values[i], at_stake[i], plans[i], states[i], inputs[i])
                affordable = self._round_at(start) + owed <= left
                if not affordable or (done >= usual and not best.at_stake):
                    break
            assert best
            taken.append(best.inputs[:stride])
            state, plan = best.states[len(taken[-1])], best.plan[1:]
            if self._model:
                state = self._run(self._dynamics, best.states[0], start, taken[-1][None])[0, -1]
        return np.concatenate(taken)

    def _run(
        self, system: Dynamics | StepModel, state: np.ndarray, start: int, inputs: np.ndarray
    ) -> np.ndarray:
        """The states (P, k + 1, n) from `state` at the sample `start`, under `inputs` (P, k, m)."""
        self.steps += inputs[..., 0].size * (system is self._dynamics)
        states, _ = rollout(
            lambda points, k: system.step(points, (start + k) * self._problem.dt),
            lambda _, k: inputs[:, k],
            np.tile(state[: self._own], (len(inputs), 1)),
            *inputs.shape[1:],
        )
        return np.concatenate([states, self._outputs(states)], -1) if self._outputs else states

    def _waiting(self, margins: np.ndarray, due: np.ndarray) -> np.ndarray:
        """The robot's own goals that must wait, as it first has to bring a loose body to one."""
        loose = np.array([gaps is not None for gaps in self._gaps])
        unmet = loose & (margins < self._problem.min_robustness) & (due <= self._problem.steps)
        return ~loose & (due >= due[unmet].min(initial=self._problem.steps + 2))

    def _values(
        self,
        states: np.ndarray,
        inputs: np.ndarray,
        start: int,
        funnels: Funnels,
        path: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """How badly each run does, in units of margin; and whether it puts the task at stake."""
        problem, count = self._problem, len(self._gaps)
        window = slice(start + 1, start + states.shape[1])
        signals = np.moveaxis(np.concatenate([states[:, 1:], inputs], -1), -1, 0)
        rows = self._tape.stacked(*signals, problem.times[window])
        costs, margins, slacks = rows[0].mean(-1), rows[1 : 1 + count], rows[1 + count :]
        lower, required = funnels.lower[..., window], funnels.required[..., window]
        lack, broken = np.maximum(lower - margins, 0), np.maximum(-slacks, 0).max(-1).sum(0)
        now = self._table.tape.stacked(*states[0, 0], *inputs[0, 0], problem.times[start])
        waiting = self._waiting(now, funnels.next_required[:, 0, start + 1])
        lack[waiting] *= required[waiting]
        weights = np.linspace(0, 1, lack.shape[-1] + 1)[1:] ** _LATE
        weights /= weights.sum()
        values = lack.sum(0) @ weights + _FIRM * ((lack * required).max(-1).sum(0) + broken)
        if path is not None:
            read = np.flatnonzero(self._reads[~waiting].any(0))
            astray = signals[read] - path[read, None, window]
            values += np.linalg.norm(astray, axis=0) @ weights
        # Until the gap to a loose body closes, it is all that an input can change of a margin.
        lagging = now < lower[:, 0, 0] - _BEHIND * self._length
        for gaps, behind, urgent in zip(self._gaps, now < lower.max((1, 2)), lagging, strict=True):
            if gaps and behind:
                gap = gaps(states[:, :: self._stride]).min(-1).clip(0)
                wide = (gap - _WIDE * self._length).clip(0)
                values += _GAP * (gap + _FIRM * urgent * wide).mean(-1)
        self._typical_cost = self._typical_cost or np.ptp(np.nan_to_num(costs)) / 3
        if self._typical_cost:
            values += _COST * self._length * costs / self._typical_cost
        # Once far behind, it must get on at any cost. Else standing still can be a local minimum.
        late = np.maximum(lack[..., -1].max(0, initial=0) - _BEHIND * self._length, 0)
        values += _FIRM * late
        at_stake = (required & (margins < problem.min_robustness)).any((0, 2)) | (broken + late > 0)
        return np.where(np.isfinite(values), values, np.inf), at_stake
