"""Formula shapes for `random_problems.py`, each fitted to a tour that has already been flown."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tour:
    """One body's visits, in order. Times are sample numbers until `window` prints them."""

    goals: list[str]
    inside: list[np.ndarray]  # for each goal and sample: in it with the margin
    near: list[np.ndarray]  # not out of it with the margin
    arrivals: list[int]
    wait: int  # samples spent at each goal
    steps: int
    dt: float
    slack: float  # 1 for deadlines that the witness only just meets
    decoy: Callable[[], str]  # names a new region that the witness need not visit
    door: Callable[[int], str]  # names a new region in the way, which it avoids until that sample
    rng: np.random.Generator

    def window(self, low: float, high: float) -> str:
        high = min(self.steps, np.ceil(high))
        return f"[{np.floor(low) * self.dt:.10g},{high * self.dt:.10g}]"

    def by(self, goal: int, since: int = 0) -> str:
        """A window that ends at a deadline for reaching `goal`, counted from sample `since`."""
        return self.window(0, (self.arrivals[goal] - since) * self.slack)

    def first_near(self, goal: int) -> int:
        return int(self.near[goal].argmax())

    def shuffled(self, parts: list[str], joint: str = " & ") -> str:
        return joint.join(self.rng.permutation(parts))


def reach(tour: Tour) -> str:
    return f"F{tour.by(0)} {tour.goals[0]}"


def settle(tour: Tour) -> str:
    return f"F{tour.by(0)} G {tour.goals[0]}"


def dwell(tour: Tour) -> str:
    stay = tour.window(0, tour.wait)
    return tour.shuffled([f"F{tour.by(i)} G{stay} {goal}" for i, goal in enumerate(tour.goals)])


def sequence(tour: Tour) -> str:
    text = ""
    for i, goal in reversed(list(enumerate(tour.goals))):
        window = tour.by(i, tour.arrivals[i - 1] if i else 0)
        text = f"F{window} ({goal} & {text})" if text else f"F{window} {goal}"
    return text


def timetable(tour: Tour) -> str:
    spans = tour.rng.uniform(0.02, 0.1, len(tour.goals)) * tour.steps
    return " & ".join(
        f"F{tour.window(max(0, at - span), at * tour.slack)} {goal}"
        for goal, at, span in zip(tour.goals, tour.arrivals, spans, strict=True)
    )


def any_order(tour: Tour) -> str:
    window = tour.rng.choice(["", tour.by(-1)])
    return tour.shuffled([f"F{window} {goal}" for goal in tour.goals])


def either_or(tour: Tour) -> str:
    choices = [tour.shuffled([goal, tour.decoy()], " | ") for goal in tour.goals]
    if tour.rng.random() < 0.3:  # between whole missions, not only places
        other = f"(F{tour.by(0)} {tour.decoy()} & F {tour.decoy()})"
        return "(" + tour.shuffled([f"({sequence(tour)})", other], " | ") + ")"
    return tour.shuffled([f"F{tour.by(-1)} ({choice})" for choice in choices])


def until(tour: Tour) -> str:
    *keys, goal = tour.goals
    doors = [f"(!{tour.door(tour.arrivals[i])} U{tour.by(i)} {key})" for i, key in enumerate(keys)]
    return " & ".join([*doors, f"(!{goal} U {keys[-1]})", f"F{tour.by(-1)} {goal}"])


def response(tour: Tour) -> str:
    (call, answer), (called, answered) = tour.goals, tour.arrivals
    last_call = np.flatnonzero(tour.near[0][:answered]).max()
    soonest = tour.rng.choice([0, 0.8]) * (answered - last_call)
    delay = tour.window(soonest, (answered - tour.first_near(0)) * tour.slack)
    stay = f"G{tour.window(0, tour.wait)} " if tour.wait else ""
    watch = tour.window(0, max(last_call, called * tour.slack))
    return f"F{tour.by(0)} {call} & G{watch} ({call} -> F{delay} {stay}{answer})"


def patrol(tour: Tour) -> str:
    gaps = [np.diff([0, *np.flatnonzero(inside), tour.steps]).max() for inside in tour.inside]
    period = min(np.ceil(max(gaps) * tour.slack), int(0.6 * tour.steps))
    returns = " & ".join(f"F{tour.window(0, period)} {goal}" for goal in tour.goals)
    return f"G{tour.window(0, tour.steps - period)} ({returns})"


def negated(tour: Tour) -> str:
    first, second = tour.goals
    early = tour.window(0, 0.9 * (tour.first_near(1) - 1))
    order = tour.rng.choice([f"!(F{early} {second})", f"!(!{first} U {second})"])
    return f"!(G{tour.by(0)} !{first}) & {order} & !(G{tour.by(1)} !{second})"


def nested(tour: Tour) -> str:
    a, b, c = tour.goals
    last_at_a = np.flatnonzero(tour.near[0][: tour.arrivals[1]]).max()
    cooling = tour.window(0, max(0, 0.7 * (tour.first_near(2) - last_at_a)))
    onward = f"F{tour.by(1, tour.arrivals[0])} (({b} | {tour.decoy()}) & F {c})"
    return (
        f"F{tour.by(0)} (G{tour.window(0, tour.wait)} {a} & {onward})"
        f" & G{tour.window(0, last_at_a)} ({a} -> G{cooling} !{c})"
    )


@dataclass(frozen=True)
class Shape:
    write: Callable[[Tour], str]
    stops: tuple[int, int]  # the fewest and the most
    waits: bool = False  # whether the witness must be able to stand still
    laps: int = 1


SHAPES = [
    Shape(reach, (1, 1)),
    Shape(settle, (1, 1), waits=True),
    Shape(dwell, (1, 3), waits=True),
    Shape(sequence, (2, 4)),
    Shape(timetable, (2, 4)),
    Shape(any_order, (2, 6)),
    Shape(either_or, (1, 4)),
    Shape(until, (2, 3)),
    Shape(response, (2, 2)),
    Shape(patrol, (2, 3), laps=2),
    Shape(negated, (2, 2)),
    Shape(nested, (3, 3)),
]
