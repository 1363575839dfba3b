"""A policy's fixed part: how state, time and cues become an input. Equal laws compile once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any

from stlguide.expressions.calculus import plus, times
from stlguide.expressions.tape import Tape
from stlguide.expressions.tree import TIME, Expr, names, number, substitute
from stlguide.guides import features, ppc
from stlguide.guides.cues import Cues, cue, locate
from stlguide.guides.lookahead import Lookahead
from stlguide.guides.network import Architecture, Design, Weights
from stlguide.guides.pursuit import pursue
from stlguide.systems.system import System

Array = Any
# Evaluates a tape on floats, NumPy or JAX.
Runner = Callable[[Tape, Sequence[Any]], Sequence[Any]]


@dataclass(frozen=True)
class Law:
    """`features` feed the network, whose outputs are the rows of the cue "network"."""

    states: tuple[str, ...]
    commands: tuple[Expr, ...]  # the inputs, before saturation
    features: tuple[Expr, ...] = ()
    architecture: Architecture | None = None

    @cached_property
    def tables(self) -> frozenset[str]:
        """The cues that it has to be given."""
        read = {table for stage in self._stages for table, _ in stage[1]} - {"network"}
        return frozenset(read | {"route"} if self.architecture else read)

    def see(
        self, xp: ModuleType, run: Runner, state: Sequence[Any], time: Any, cues: Cues
    ) -> Array:
        """The network's features, (features, batch). `cues` hold one step."""
        values = self._evaluate(0, run, state, time, cues)
        if not xp.ndim(state[0]):
            return xp.array(values)[:, None]
        return xp.stack([xp.broadcast_to(value, state[0].shape) for value in values])

    def command(
        self,
        xp: ModuleType,
        run: Runner,
        weights: Weights,
        state: Sequence[Any],
        time: Any,
        cues: Cues,
    ) -> Sequence[Any]:
        """The inputs, each a number or an array over the batch like the entries of `state`."""
        if self.architecture:
            seen = self.see(xp, run, state, time, cues)
            route = xp.asarray(cues["route"]).reshape(self.architecture.routes, -1)
            output = self.architecture.apply(weights, seen, route)
            cues = {**cues, "network": output if xp.ndim(state[0]) else output[:, 0].tolist()}
        return self._evaluate(1, run, state, time, cues)

    def _evaluate(
        self, stage: int, run: Runner, state: Sequence[Any], time: Any, cues: Cues
    ) -> Sequence[Any]:
        tape, places = self._stages[stage]
        return run(tape, [*state, time, *(cues[table][row] for table, row in places)])

    @cached_property
    def _stages(self) -> list[tuple[Tape, list[tuple[str, int]]]]:
        stages = []
        for outputs in (self.features, self.commands):
            cued = [name for name in names(*outputs) if name not in (*self.states, TIME)]
            stages.append((Tape([*self.states, TIME, *cued], outputs), [*map(locate, cued)]))
        return stages


@dataclass(frozen=True)
class Blueprint:
    """All of a network but its weights."""

    design: Design
    routes: int
    length: float  # a typical margin
    duration: float  # a typical wait


@lru_cache(maxsize=32)
def lookahead_for(system: System, dt: float, margins: tuple[Expr, ...]) -> Lookahead:
    return Lookahead(system, dt, margins)


@lru_cache(maxsize=32)
def build_law(
    system: System, dt: float, margins: tuple[Expr, ...], guide: str | Blueprint, additive: bool
) -> Law:
    """The law for the guide "none", "ppc" or a network.

    If `additive`, it is the paper's sum of guide and feedforward, where the guide is blind to the
    feedforward. Otherwise PPC has the last word, over the feedforward and any network alike.
    """
    feedforward = [cue("feedforward", j) for j in range(len(system.inputs))]
    if guide == "none":
        return Law(system.states, tuple(feedforward))
    lookahead = lookahead_for(system, dt, margins)
    base = [*map(number, features.resting_inputs(system))]
    law = Law(system.states, ())
    if isinstance(guide, Blueprint):
        law, base = _with_network(lookahead, margins, guide)
    elif not additive:
        base = pursue(lookahead)

    def corrected(inputs: Sequence[Expr]) -> tuple[Expr, ...]:
        proposed = dict(zip(system.inputs, inputs, strict=True))
        return substitute(ppc.correct(lookahead, margins), proposed)

    if not additive:
        return replace(law, commands=corrected([*map(plus, base, feedforward)]))
    steering = base if law.architecture else ppc.saturated(system, corrected(base))
    return replace(law, commands=tuple(map(plus, steering, feedforward)))


def _with_network(
    lookahead: Lookahead, margins: Sequence[Expr], blueprint: Blueprint
) -> tuple[Law, list[Expr]]:
    """A law that lacks only its commands, and the inputs that its network proposes."""
    system, design = lookahead.system, blueprint.design
    place = [] if design == "any-scene" else features.place_features(system, margins)
    if design == "paper":
        rest, origin = features.preview_features(len(margins), blueprint.length), lookahead.middle
    else:
        rest = features.predicate_features(lookahead, margins, blueprint.length, blueprint.duration)
        origin = features.resting_inputs(system)
    proposed = [
        plus(number(origin[j]), times(number(scale), cue("network", j)))
        for j, scale in enumerate(lookahead.scale)
    ]
    architecture = Architecture(design, len(proposed), len(place), blueprint.routes)
    return Law(system.states, (), (*place, *rest), architecture), proposed
