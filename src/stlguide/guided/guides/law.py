"""Building the law of a guide: none, PPC or a network."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

from stlguide.control.law import Law, reference
from stlguide.control.network import Architecture, Design
from stlguide.expr.operators import plus, times
from stlguide.expr.tree import Expr, apply, number, signal, substitute
from stlguide.guided.guides import features, ppc
from stlguide.guided.guides.lookahead import Lookahead
from stlguide.guided.guides.pursuit import pursue
from stlguide.models.system import System


@dataclass(frozen=True)
class Blueprint:
    """All of a network but its weights."""

    design: Design
    routes: int
    length: float  # a typical margin
    duration: float  # a typical wait


@lru_cache(maxsize=32)
def lookahead_for(system: System, dt: float, margins: tuple[Expr, ...]) -> Lookahead:
    """It ignores dead times, or it would see no effect of an input. PI2 makes up for them."""
    past, n = system.memory.sources if system.memory else {}, len(system.own_states)
    prompt = {name: signal(source) for name, source in past.items() if source in system.inputs}
    equations = substitute(system.equations[:n], prompt) + system.equations[n:]
    return Lookahead(replace(system, equations=equations), dt, margins)


@lru_cache(maxsize=32)
def build_law(
    system: System,
    dt: float,
    margins: tuple[Expr, ...],
    guide: str | Blueprint,
    additive: bool,
    previewed: bool = False,
) -> Law:
    """The law for the guide "none", "ppc" or a network.

    If `additive`, it is the paper's sum of guide and feedforward, where the guide is blind to the
    feedforward. Otherwise PPC has the last word, over the feedforward and any network alike.

    If `previewed`, a rollout whose reference "planned" is 1 tracks a plan instead. PPC corrects
    that only where its prediction is exact, as it would otherwise fight a plan that knows better.
    """
    feedforward = [reference("feedforward", j) for j in range(len(system.inputs))]
    if guide == "none":
        return Law(system.states, tuple(feedforward))
    lookahead = lookahead_for(system, dt, margins)
    base = [*map(number, system.saturation.resting)]
    law = Law(system.states, ())
    if isinstance(guide, Blueprint):
        law, base = _with_network(lookahead, margins, guide)
    elif not additive:
        base = pursue(lookahead)

    def corrected(inputs: Sequence[Expr]) -> tuple[Expr, ...]:
        proposed = dict(zip(system.inputs, inputs, strict=True))
        return substitute(ppc.correct(lookahead, margins), proposed)

    def unless_planned(inputs: Iterable[Expr]) -> tuple[Expr, ...]:
        if not previewed:
            return tuple(inputs)
        pairs = zip(map(plus, _feedback(system), feedforward), inputs, strict=True)
        return tuple(apply("where", reference("planned", 0) - 0.5, *pair) for pair in pairs)

    if additive:
        steering = base if law.architecture else ppc.saturated(system, corrected(base))
        return replace(law, commands=unless_planned(map(plus, steering, feedforward)))
    proposed = [*map(plus, base, feedforward)]
    if lookahead.direct:
        return replace(law, commands=corrected(unless_planned(proposed)))
    return replace(law, commands=unless_planned(corrected(proposed)))


def _feedback(system: System) -> list[Expr]:
    """The reference "gain", row by row, times the way from the state to the reference "plan"."""
    errors = [reference("plan", i) - signal(name) for i, name in enumerate(system.states)]
    return [
        reduce(plus, (reference("gain", j * len(errors) + i) * e for i, e in enumerate(errors)))
        for j in range(len(system.inputs))
    ]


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
        origin = system.saturation.resting
    proposed = [
        plus(number(origin[j]), times(number(scale), reference("network", j)))
        for j, scale in enumerate(lookahead.scale)
    ]
    architecture = Architecture(design, len(proposed), len(place), blueprint.routes)
    return Law(system.states, (), (*place, *rest), architecture), proposed
