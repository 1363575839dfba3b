"""`prev` and `delay` on a problem's grid, as shift registers of states that users do not see."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from stlguide.expr.operators import ZERO
from stlguide.expr.past import PAST, past_nodes
from stlguide.expr.tree import TIME, Expr, apply, names, rebuild, signal, substitute
from stlguide.models.memory import Row
from stlguide.models.system import System
from stlguide.problem.parts import Cost, Uncertainty, UserFunnel
from stlguide.runtime.errors import InputError, located
from stlguide.stl.forward import forward
from stlguide.stl.predicates import with_sides
from stlguide.stl.timeline import ROUNDING
from stlguide.stl.tree import Formula, margins

MOST_REMEMBERED = 1_000
_CLOCK = "prev(#time)"  # the time of the latest sample


def augmented_fields(
    system: System,
    task: Formula,
    cost: Cost | None,
    funnels: tuple[UserFunnel, ...],
    chance: Uncertainty | None,
    dt: float,
    steps: int,
) -> dict[str, Any]:
    """These parts of a problem, rewritten to read a memory; nothing if none reads the past."""
    written, task = task, forward(task, dt, steps, system.inputs)
    if not _reads_past(system.equations, (task, *system.limits), cost):
        return {} if task == written else {"system": system, "task": task}
    lags = _Lags(system, dt, steps)
    with located(f"system.{'rate' if system.continuous else 'next'}"):
        equations = lags.expressions(system.equations, rates=system.continuous)
        drawn = lags.expressions(chance.equations if chance else (), rates=system.continuous)
    with located("system.limits"):
        limits = tuple(map(lags.formula, system.limits))
    with located("task"):
        task = lags.formula(task)
    if cost:
        with located("cost"):
            running, final = lags.expressions([cost.running, cost.final])
            cost = Cost(running, final, tuple((lags.formula(at), w) for at, w in cost.arrival))
    funnels = tuple(replace(each, predicate=lags.formula(each.predicate)) for each in funnels)
    system = replace(system, equations=equations, limits=limits).remembering(rows := lags.rows())
    if chance:
        none, drawn = (0.0,) * len(rows), drawn + system.equations[len(equations) :]
        chance = replace(
            chance, noise=chance.noise + none, start=chance.start + none, equations=drawn
        )
    return {"system": system, "task": task, "cost": cost, "funnels": funnels, "uncertainty": chance}


@lru_cache(maxsize=256)
def _reads_past(
    equations: tuple[Expr, ...], formulas: tuple[Formula, ...], cost: Cost | None
) -> bool:
    cost = cost or Cost()
    read = margins(*formulas, *(place for place, _ in cost.arrival))
    return bool(past_nodes([*equations, *read, cost.running, cost.final]))


class _Lags:
    """Rewrites expressions to read a memory, whose `rows` grow by what they need."""

    def __init__(self, system: System, dt: float, steps: int) -> None:
        self._system, self._dt, self._steps = system, dt, steps
        self._depths: dict[str, int] = {}  # how many samples of each signal are kept
        self._clocked = False

    def formula(self, formula: Formula) -> Formula:
        return with_sides(formula, self.expressions)

    def expressions(self, roots: Sequence[Expr], *, rates: bool = False) -> tuple[Expr, ...]:
        """They are read at the samples, unless they are `rates`, which hold at every moment."""
        lagged: dict[str, tuple[str, float]] = {}  # by a name of its own: a signal, and its lag

        def build(node: Expr, args: tuple[Expr, ...]) -> Expr:
            if node.op not in PAST:
                return Expr(node.op, args) if args else node
            lag, earlier = self._lag(node, names(args[0]), rates), {}
            for name in names(args[0]):
                base, before = lagged.get(name, (name, 0.0))
                if base in self._system.signals:  # else an uncertain parameter
                    earlier[name] = signal(f"#{base} {before + lag}")
                    lagged[earlier[name].name] = base, before + lag
            return substitute(args[:1], earlier)[0]

        pushed = rebuild(roots, build)
        read = (name for name in names(*pushed) if name in lagged)
        return substitute(pushed, {name: self._read(*lagged[name]) for name in read})

    def rows(self) -> list[Row]:
        rows = [(_CLOCK, signal(TIME) + self._dt, ZERO)] * self._clocked
        for base in self._system.signals:
            start = signal(base) if base in self._system.states else ZERO
            for lag in range(1, self._depths.get(base, 0) + 1):
                rows.append((self._name(base, lag), signal(self._name(base, lag - 1)), start))
        return rows

    def _lag(self, node: Expr, read: list[str], rates: bool) -> float:
        """In steps."""
        if outputs := self._system.outputs_in(node):
            raise InputError(
                f"{node}: the past of qpos, qvel, act and ctrl is kept, but not of {outputs[0]}"
            )
        if node.op == "prev":
            return 1.0
        lag = min(node.args[1].value / self._dt, self._steps + 1)
        whole = abs(lag - round(lag)) <= ROUNDING * lag
        flowing = [name for name in read if name in self._system.states and self._system.continuous]
        if flowing and rates:
            raise InputError(
                f"{node} delays the state {flowing[0]} in a differential equation, which cannot "
                "be integrated exactly; delay an input, read the sample before with prev, or "
                "write the system with next"
            )
        if flowing and not whole:
            raise InputError(
                f"{node} reads the state {flowing[0]} between two samples; "
                f"make the delay a whole number of steps of dt = {self._dt:g}"
            )
        return float(round(lag) if whole else lag if rates else math.ceil(lag))

    def _read(self, base: str, lag: float) -> Expr:
        if base == TIME:
            return apply("max", signal(TIME) - lag * self._dt, 0)
        older = math.ceil(lag * (1 - ROUNDING))
        self._depths[base] = max(self._depths.get(base, 0), older)
        if sum(self._depths.values()) > MOST_REMEMBERED:
            raise InputError(
                f"too large: the delays need over {MOST_REMEMBERED:,} earlier samples to be "
                "remembered; use a longer dt"
            )
        if older <= lag * (1 + ROUNDING):
            return signal(self._name(base, older))
        # The newer value arrives partway through the step.
        self._clocked, newer = True, signal(self._name(base, older - 1))
        arrived = signal(TIME) - signal(_CLOCK) - lag % 1 * self._dt
        return apply("where", arrived, newer, signal(self._name(base, older)))

    def _name(self, base: str, lag: int) -> str:
        return (base, f"prev({base})", f"delay({base}, {lag * self._dt:.12g})")[min(lag, 2)]
