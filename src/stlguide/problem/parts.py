"""The optional parts of a problem, and how each is read from a table like the problem file's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stlguide.expr.operators import ZERO
from stlguide.expr.shapes import by_entry
from stlguide.expr.tree import Expr
from stlguide.problem.sensors import Sensor, as_sigma, read_sensors
from stlguide.runtime.entries import as_number, as_table, check_type
from stlguide.runtime.errors import InputError, located
from stlguide.stl.parser import Scope
from stlguide.stl.tree import Formula
from stlguide.stl.vocabulary import as_expression, as_formula


@dataclass(frozen=True)
class Cost:
    """What a plan minimises.

    It is dt * sum(running, k = 0..N-1) + final(N) + sum(weight * time of arrival).
    The time of arrival at a predicate is that of the first sample at which it has the problem's
    `min_robustness`, or the horizon if there is none.
    """

    running: Expr = ZERO
    final: Expr = ZERO
    arrival: tuple[tuple[Formula, float], ...] = ()


@dataclass(frozen=True)
class UserFunnel:
    """The paper's gamma (`lower`) and Gamma (`upper`) for one predicate, as expressions of t."""

    predicate: Formula
    lower: Expr
    upper: Expr | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    nominal: float
    sigma: float


@dataclass(frozen=True)
class Uncertainty:
    """Standard deviations. `noise` and `start` have one for each state, in order.

    `equations` are the system's, with each of the `parameters` left as a signal. With no
    `sensors` a controller is told the true state.
    """

    noise: tuple[float, ...]
    start: tuple[float, ...]
    parameters: tuple[Parameter, ...]
    equations: tuple[Expr, ...]
    probability: float = 0.99
    sensors: tuple[Sensor, ...] = ()


def read_cost(given: Any, scope: Scope) -> Cost | None:
    """A `Cost`, a table of its fields, or the running cost alone."""
    if isinstance(given, str | Expr) or callable(given):
        given = {"running": given}
    with located("cost"):
        table = vars(given) if isinstance(given, Cost) else as_table(given, vars(Cost()))
    terms, arrival = [], []
    for key in ("running", "final"):
        with located(f"cost.{key}"):
            terms.append(as_expression(table.get(key, ZERO), scope))
    with located("cost.arrival"):
        places = table.get("arrival", ())
        pairs = places if isinstance(places, tuple) else tuple(as_table(places).items())
        check_type("it", pairs, tuple[tuple[object, object], ...], "a weight for each predicate")
        for place, weight in pairs:
            if not as_number(weight) >= 0:
                raise InputError(f"the weight of {place} is negative")
            arrival.append((as_formula(place, scope), float(weight)))
    return Cost(terms[0], terms[1], tuple(arrival)) if table else None


def read_funnels(given: Any, scope: Scope) -> tuple[UserFunnel, ...]:
    """`UserFunnel`s, or a table of `lower` and `upper` for each predicate."""
    if isinstance(given, list | tuple) and all(isinstance(each, UserFunnel) for each in given):
        return tuple(given)
    with located("funnels"):
        tables = as_table(given)
    funnels = []
    for name, table in tables.items():
        with located(f"funnels.{name}"):
            predicate = as_formula(name, scope)
            as_table(table, ["lower", "upper"], required=["lower"])
        sides = {}
        for side, value in table.items():
            with located(f"funnels.{name}.{side}"):
                sides[side] = as_expression(value, scope)
        funnels.append(UserFunnel(predicate, **sides))
    return tuple(funnels)


def read_uncertainty(
    given: Any, states: Sequence[str], equations: tuple[Expr, ...], scope: Scope
) -> Uncertainty:
    """A table of `noise`, `start`, `sensors` and `probability`, with no uncertain parameter."""
    with located("uncertainty"):
        table = as_table(given, ["noise", "start", "parameters", "sensors", "probability"])
        if table.get("parameters"):
            raise InputError("uncertain parameters need the equations as text: use stlguide.load")
    spreads = []
    for key in ("noise", "start"):
        with located(f"uncertainty.{key}"):
            sigmas = read_sigmas(by_entry(table.get(key, {}), states, "state"))
        spreads.append(tuple(sigmas.get(state, 0.0) for state in states))
    with located("uncertainty.probability"):
        probability = as_number(table.get("probability", Uncertainty.probability))
    sensors = read_sensors(table["sensors"], scope) if "sensors" in table else ()
    return Uncertainty(spreads[0], spreads[1], (), equations, probability, sensors)


def read_sigmas(table: Mapping[str, Any]) -> dict[str, float]:
    for name, sigma in table.items():
        with located(name):
            as_sigma(sigma)
    return {name: float(sigma) for name, sigma in table.items()}
