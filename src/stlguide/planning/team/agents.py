"""Which states form independent agents, and one agent's part of a problem."""

from collections.abc import Mapping, Set
from functools import lru_cache, reduce

import numpy as np

from stlguide.expr.calculus import terms
from stlguide.expr.conditions import at_least
from stlguide.expr.operators import ZERO, plus, times
from stlguide.expr.tables import sampled
from stlguide.expr.tree import TIME, Expr, names, number, signal, substitute
from stlguide.problem.problem import Cost, Problem
from stlguide.stl import tree
from stlguide.stl.normal import normalise
from stlguide.stl.predicates import substituted
from stlguide.stl.tree import Formula

Agent = frozenset[str]  # its states and inputs
Known = Mapping[str, Expr]  # the planned agents' signals, as functions of time
_MOST_COORDINATES = 3  # of one body


@lru_cache(maxsize=1 << 16)
def _names(expression: Expr) -> frozenset[str]:
    return frozenset(names(expression)) - {TIME}


def reads(formula: Formula) -> frozenset[str]:
    sides = (part for part in tree.subformulas(formula) if isinstance(part, tree.Comparison))
    return frozenset().union(*(_names(side) for each in sides for side in (each.left, each.right)))


def agents_of(problem: Problem) -> list[Agent]:
    """Bodies that move on their own, each in two coordinates or more; none if there is just one.

    Signals belong together if an equation or a ball of inputs ties them. So do the coordinates of
    one region, goals first, up to as many as a body has; in a goal, its speeds do not count.
    """
    system = problem.system
    coordinates = reads(problem.task) & set(system.states)
    if len(coordinates) < 4 or system.simulator:  # which can only be stepped as a whole
        return []
    groups = {name: Agent([name]) for name in system.signals[:-1]}
    places = set(coordinates)  # without speeds and headings

    def join(tied: frozenset[str], counted: Set[str] = frozenset()) -> None:
        whole = Agent().union(*map(groups.__getitem__, tied))
        if len(whole & counted) <= _MOST_COORDINATES:
            groups.update(dict.fromkeys(whole, whole))

    for state, read in zip(system.states, system.reads, strict=True):
        join(frozenset([state, *read]) - {TIME})
        if state in coordinates and set(read).isdisjoint(system.inputs):
            places -= set(read) - {state}
    for ball in system.saturation.balls:
        join(frozenset(system.inputs[index] for index in ball.indices))
    static = [node for node in normalise(problem.task).root.walk() if node.margin is not None]
    for node in sorted(static, key=lambda node: node.held):
        assert node.margin is not None
        for part in (node.margin, *node.margin.args):
            join(_names(part), coordinates if node.held else places)
    agents = list(dict.fromkeys(groups.values()))
    movable = all(len(agent & coordinates) > 1 and agent & set(system.inputs) for agent in agents)
    return agents if movable and len(agents) > 1 else []


def known_of(part: Problem, states: np.ndarray, inputs: np.ndarray) -> dict[str, Expr]:
    """The signals of an agent's run, for the others to plan round."""
    position, system = signal(TIME) / part.dt, part.system
    columns = zip((*system.states, *system.inputs), (*states.T, *inputs.T), strict=True)
    return {name: sampled(values, position) for name, values in columns}


def part_of(problem: Problem, agent: Agent, known: Known, haste: bool) -> Problem:
    """What `agent` must do, if the `known` ones keep their plans and the rest will give way.

    In `haste` it is paid to reach its goals early, which leaves more time to those after it.
    """
    system = problem.system
    kept = (_restricted(limit, agent, known) for limit in system.limits)
    own = system.part(agent, tuple(limit for limit in kept if isinstance(limit, Formula)))
    task = _restricted(problem.task, agent, known)
    task = tree.Constant(task) if isinstance(task, bool) else task
    start = [
        value for name, value in zip(system.states, problem.start, strict=True) if name in agent
    ]

    cost = problem.cost or Cost()
    running, final = (_own_terms(part, agent, known) for part in (cost.running, cost.final))
    arrival = tuple((place, weight) for place, weight in cost.arrival if reads(place) <= agent)
    if haste or (running is ZERO and not arrival):
        efforts = zip(own.inputs, own.saturation.scale, strict=True)
        running = reduce(plus, ((signal(name) / scale) ** 2 for name, scale in efforts))
    if haste:
        goals = (
            part.operand for part in tree.subformulas(task) if isinstance(part, tree.Eventually)
        )
        arrival = tuple((goal, 10.0) for goal in goals if _is_static(goal) and reads(goal))
    cost = Cost(running, final, arrival)
    margin, between = problem.min_robustness, problem.between_samples
    return Problem(own, start, task, problem.horizon, problem.dt, margin, cost, between)


def _is_static(formula: Formula) -> bool:
    return not any(isinstance(part, tree.Temporal) for part in tree.subformulas(formula))


def _own_terms(cost: Expr, agent: Agent, known: Known) -> Expr:
    parts = [
        times(number(factor), term)
        for term, factor in terms(cost).items()
        if _names(term) & agent and _names(term) - agent <= known.keys()
    ]
    return substitute([reduce(plus, parts, ZERO)], known)[0]


def _restricted(
    formula: Formula, agent: Agent, known: Known, positive: bool = True, apart: bool = True
) -> Formula | bool:
    """Unplanned agents' predicates go the task's way. So does whatever is required `apart` from
    the agent: by `and` and `always` alone, and of others only."""
    if isinstance(formula, tree.Comparison):
        read = _names(formula.left) | _names(formula.right)
        if (apart and not read & agent) or not read - agent <= known.keys():
            return positive
        return substituted(formula, known) if read - agent else formula
    if isinstance(formula, tree.Constant):
        return formula.value
    if isinstance(formula, tree.Implies):
        formula = ~formula.left | formula.right
    together = isinstance(
        formula, (tree.Or, tree.Eventually) if positive else (tree.And, tree.Always)
    )
    if apart and (together or isinstance(formula, tree.Until | tree.AtLeast)):
        if not reads(formula) & agent:
            return positive
        apart = False
    positive ^= isinstance(formula, tree.Not)
    parts = [_restricted(child, agent, known, positive, apart) for child in formula.children]
    open_ = [part for part in parts if isinstance(part, Formula)]
    if isinstance(formula, tree.Junction):
        needed = formula.needed - sum(part is True for part in parts)
        if not 0 < needed <= len(open_):
            return needed <= 0
        return open_[0] if len(open_) == 1 else at_least(needed, open_)
    if not open_ and isinstance(formula, tree.Unary):
        return parts[0] != isinstance(formula, tree.Not)
    if not open_:
        return bool(parts[0] and parts[1])
    return tree.with_children(
        formula, [tree.Constant(p) if isinstance(p, bool) else p for p in parts]
    )
