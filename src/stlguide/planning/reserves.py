"""Reserves: states such as a battery's charge, which no input steers but which some places refill.

A sketch does not draw a reserve. It works one out along its path, and calls at such a place when it
runs short. A switch has no slope, so the polish gets a ramp that errs on the safe side, and a
schedule that holds the plan on it.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stlguide.expr.calculus import gradients
from stlguide.expr.intervals import bounds
from stlguide.expr.operators import ZERO, plus
from stlguide.expr.tape import Tape, tape_of
from stlguide.expr.tree import TIME, Expr, apply, names, nodes, rebuild, signal, substitute
from stlguide.models.system import System
from stlguide.planning import settings
from stlguide.planning.modes import in_mode
from stlguide.planning.scene import Anchors, Scene
from stlguide.stl.tree import Formula


class Reserves:
    """`rates` are by place among the scene's coordinates, under inputs of a usual size."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._system = scene, scene.problem.system
        rates = ((place, self._rate(axis)) for place, axis in enumerate(scene.coordinates))
        self.rates = {place: rate for place, rate in rates if rate}
        self.tape = tape_of(self._system.signals, (*self.rates.values(),))
        self.axes = [scene.coordinates[place] for place in self.rates]

    def steps(self, signals: np.ndarray, dt: float) -> np.ndarray:
        """The factor and offset (..., reserves, 2) of a step from there, with affine rates."""
        found = np.empty((*signals.shape[:-1], len(self.axes), 2))
        for r, axis in enumerate(self.axes):
            points, size = np.insert(signals, signals.shape[-1], 0, -1), self._scene.size[axis] / 2
            rate, value = self.tape.along_last(points)[..., r], signals[..., axis]
            points[..., axis] -= size
            growth = dt * (rate - self.tape.along_last(points)[..., r]) / size + 1e-12
            factor = np.exp(growth)
            offset = (1 - factor) * value + dt * rate * np.expm1(growth) / growth
            found[..., r, 0], found[..., r, 1] = factor, offset
        return found

    def ranges(self, margins: tuple[Expr, ...]) -> np.ndarray:
        """Each reserve's first value, and the least and most at which `margins` are met there."""
        scene, found = self._scene, np.empty((len(self.axes), 3))
        for r, axis in enumerate(self.axes):
            points = np.tile(np.r_[scene.rest, 0], (4001, 1))
            points[:, axis] += scene.size[axis] * np.sinh(np.linspace(-7, 7, len(points)))
            kept = tape_of(self._system.signals, margins).along_last(points)
            met = (kept >= scene.problem.min_robustness).all(1)
            values = [scene.rest[axis], *points[met, axis]]
            found[r] = values[0], min(values), max(values)
        return found

    def _rate(self, axis: int) -> Expr | None:
        scene, system, count = self._scene, self._system, len(self._system.states)
        if axis >= len(system.equations):
            return None
        others = set(system.reads[axis]) - {TIME, system.states[axis], *system.inputs}
        if not others or not others <= {system.states[each] for each in scene.coordinates}:
            return None
        rate, points = system.equations[axis], scene.sizes.points.copy()
        if not system.continuous:
            rate = (rate - signal(system.states[axis])) / scene.problem.dt
        points[:, count:-1] = scene.rest[count:]
        (slopes,) = gradients([rate], system.signals[:-1])
        slopes.pop(axis, None)
        pulls = tape_of(system.signals, (*slopes.values(),)).stacked(*points.T)
        pull = np.median(abs(pulls), axis=1) @ scene.size[list(slopes)]
        if not pull * scene.problem.horizon < settings.UNSTEERED * scene.size[axis]:
            return None
        usual = system.saturation(scene.rest[count:] + 0.5 * scene.size[count:])
        return substitute([rate], dict(zip(system.inputs, usual, strict=True)))[0]

    @cached_property
    def _gain(self) -> Expr:
        """How fast half-spent reserves move in the direction that the task wants."""
        scene, gain, spent = self._scene, ZERO, {}
        pieces = tuple(predicate.margin for predicate in scene.form.predicates)
        slopes = np.nan_to_num(scene.slopes(pieces, scene.sizes.points)[1])
        for place, rate in self.rates.items():
            axis, wanted = scene.coordinates[place], float(np.sign(slopes[place].sum()))
            spent[self._system.states[axis]] = scene.rest[axis] - wanted * scene.size[axis] / 2
            gain = plus(gain, wanted / scene.size[axis] * rate)
        return substitute([gain], spent)[0]

    @cached_property
    def _ramps(self) -> dict[Expr, Expr]:
        """For each switch, what is positive on its better side, and 1 a short way into that."""
        scene, ramps = self._scene, {}
        for node in nodes([self._gain]):
            if node.op == "where" and set(names(test := node.args[0])) - {TIME}:
                sides = (in_mode([self._gain], {test: side})[0] for side in (True, False))
                values = Tape(self._system.signals, [*sides]).stacked(*scene.sizes.points.T)
                better = test if np.median(values[0] - values[1]) > 0 else -test
                slopes = scene.slopes((test,), scene.sizes.points)[1][:, 0].T
                size = np.median(np.linalg.norm(slopes * scene.size[scene.coordinates], axis=1))
                ramps[test] = better / min(settings.RAMP * size, bounds(better, {})[1] / 3)
        return ramps

    def eased(self) -> System:
        """The system with ramps in place of its reserves' switches."""

        def build(node: Expr, args: tuple[Expr, ...]) -> Expr:
            if node.op != "where" or not (ramp := self._ramps.get(node.args[0])):
                return Expr(node.op, args) if args else node
            better, worse = args[1:] if ramp.args[0] is node.args[0] else args[:0:-1]
            return better + (worse - better) * (1 - apply("min", apply("max", ramp, 0), 1)) ** 2

        equations = list(self._system.equations)
        for axis in self.axes:
            (equations[axis],) = rebuild([equations[axis]], build)
        return replace(self._system, equations=tuple(equations)) if self.rates else self._system

    def sides(self) -> tuple[Formula, ...]:
        """That each sample is on a ramp or off it, which says nothing but makes a schedule choose.

        `F[0,0]` lets a step cross over.
        """
        ramps = self._ramps.values() if self.rates else ()
        return tuple((r >= 0.1).eventually(0, 0) | (r <= 0.1).eventually(0, 0) for r in ramps)

    @cached_property
    def stations(self) -> Anchors:
        """Where the reserves gain fastest."""
        scene, level = self._scene, self._scene.problem.min_robustness
        points = scene.spread_over_scene(scene.rng(5), settings.STATION_PROBES)
        for first, ramp in enumerate(self._ramps.values()):
            some = points[first :: 2 * len(self._ramps)]
            some[:, scene.coordinates] = scene.project(ramp - 1 + level, some)[0]
        (gains,) = np.nan_to_num(tape_of(self._system.signals, (self._gain,)).stacked(*points.T))
        best = points[gains >= gains.max() - 0.2 * np.ptp(gains)][:, scene.coordinates]
        best[:, ~scene.axes(self._gain)] = np.nan
        return Anchors(best[:64], None)
