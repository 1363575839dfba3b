"""The witness of `random_problems.py`: a winding tour, flown by a system's own pilot."""

from itertools import pairwise

import numpy as np
from random_systems import Model

from stlguide.expr.tape import Tape
from stlguide.expr.tree import signal

FINER = 16  # points a step at which the witness is held clear of obstacles


def winding_route(rng, model: Model, body, stops: int, laps: int) -> list[tuple[np.ndarray, bool]]:
    """Points to fly to, and whether each is a stop or only a bend that makes room for obstacles."""
    places = [np.array([model.start[x] for x in body])]
    spacing = 0.45 if stops < 3 else 0.25
    while len(places) <= stops:
        point = model.corner + rng.uniform(0, model.size, len(body))
        distances = np.linalg.norm(np.array(places) - point, axis=1) / model.size
        spacing *= 0.98
        if distances.min() > spacing and (laps == 1 or len(places) == 1 or distances[1] < 0.5):
            places.append(point)
    if stops > 3:  # nearest first, so that deadlines leave few other orders open
        for i in range(1, stops):
            places[i:] = sorted(places[i:], key=lambda p: np.linalg.norm(p - places[i - 1]))
    route, bends = [], {}
    order = [0, *list(range(1, stops + 1)) * laps, *[1] * (laps > 1)]
    for leg in pairwise(order):
        here, there = places[leg[0]], places[leg[1]]
        if len(body) > 1 and (leg[0] == 0 or rng.random() < 0.7 or leg in bends):
            along, aside = there - here, rng.normal(size=len(body))
            aside -= along * (aside @ along) / (along @ along)
            aside *= rng.uniform(0.2, 0.45) * np.linalg.norm(along) / np.linalg.norm(aside)
            route.append((bends.setdefault(leg, here + along / 2 + aside), False))
        route.append((there, True))
    return route


def fly(rng, model: Model, bare, routes, wait: int, slack: float):
    """States, inputs and each body's samples of arrival; None if the tour takes too long."""
    step, saturate = bare.dynamics.step, bare.system.saturation.tape.floats
    states, inputs, end = [list(bare.start)], [], model.most_steps + 1
    arrivals, legs, leave = [[] for _ in routes], [0] * len(routes), [None] * len(routes)
    for k in range(model.most_steps):
        named, wishes = dict(zip(model.start, states[-1], strict=True)), []
        for i, own in enumerate(np.reshape(states[-1], (len(routes), -1))):
            target, is_stop = routes[i][legs[i]]
            distance = np.linalg.norm(target - [named[x] for x in model.bodies[i]]) / model.size
            if leave[i] is None and distance < (model.nearness if is_stop else 0.07):
                leave[i] = k + wait * is_stop
                arrivals[i] += [k] * is_stop
            if leave[i] is not None and k >= leave[i] and legs[i] + 1 < len(routes[i]):
                legs[i], leave[i] = legs[i] + 1, None
            wishes += list(model.pilot(own, routes[i][legs[i]][0]))
        if end > model.most_steps and all(
            at is not None and leg + 1 == len(r)
            for at, leg, r in zip(leave, legs, routes, strict=True)
        ):
            end = max(15, int(slack * max(leave)) + 1)
        inputs.append(saturate(*map(float, wishes)))
        states.append(step(np.r_[states[-1], inputs[-1]], k * model.dt).tolist())
        if k + 1 == end:
            if wait and not _stood_still(model, np.array(states), arrivals, wait):
                return None
            return np.array(states), np.array(inputs), arrivals
    return None


def _stood_still(model: Model, states: np.ndarray, arrivals, wait: int) -> bool:
    for body, times in zip(model.bodies, arrivals, strict=True):
        path = states[:, [list(model.start).index(x) for x in body]]
        if any(np.ptp(path[k : k + wait + 1], axis=0).max() > 0.1 * model.size for k in times):
            return False
    return True


def finely(bare, states: np.ndarray, inputs: np.ndarray) -> dict[str, np.ndarray]:
    """States and time at FINER points a step; straight lines for a discrete system."""
    system, shares = bare.system, np.arange(FINER) / FINER
    if system.continuous:
        now = (*states[:-1].T, *inputs.T, np.arange(len(inputs)) * bare.dt)
        tape = Tape([*system.signals, "ahead"], system.predicted(signal("ahead")))
        between = tape.stacked(*(column[:, None] for column in now), shares * bare.dt)
    else:
        between = states[:-1].T[..., None] + np.diff(states, axis=0).T[..., None] * shares
    columns = np.column_stack([between.reshape(len(system.states), -1), states[-1]])
    times = np.arange(columns.shape[1]) * bare.dt / FINER
    return dict(zip(system.states, columns, strict=True)) | {"t": times}
