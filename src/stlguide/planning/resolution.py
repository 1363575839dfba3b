"""How coarse a grid the search can afford to work on."""

import numpy as np

from stlguide.expr.tape import tape_of
from stlguide.planning import settings
from stlguide.planning.bounds import depths
from stlguide.planning.scene import Scene
from stlguide.stl.normal import Node


def coarse_grid(scene: Scene, refinement: int = 1) -> tuple[int, float]:
    """The steps and their length. That is the problem's own grid if it is small."""
    problem = scene.problem
    if problem.system.memory:  # it moves on by one of the problem's samples
        return problem.steps, problem.dt
    root = scene.form.root
    windows = [node.window for node in root.walk() if node.margin is None]
    ends = np.array([end for w in windows for end in (w.low, w.high) if 0 < end < problem.horizon])
    visits = visits_of(scene)
    # Random inputs would make a drone tumble, but no plan does.
    read = np.r_[
        np.isin(range(len(problem.start)), scene.coordinates),
        [True] * (len(problem.system.inputs) + 1),
    ]
    rates = scene.natural_rates(np.where(read, scene.sizes.points[:7], np.r_[scene.rest, 0]))
    # A motion that only dies away needs no samples of its own.
    fastest = float(np.median(np.maximum(abs(rates.imag), rates.real).max(-1)))
    if problem.system.simulator:  # motors hold each joint, and servos damp what they stiffen
        swinging = np.where(abs(rates[0].imag) > -rates[0].real, abs(rates[0]), 0)
        fastest = settings.TURN_A_STEP * float(max(swinging.max(), rates[0].real.max()))
    wanted = max(
        (settings.STEPS_A_TURN if visits > 2 and scene.coasts else settings.STEPS_A_VISIT) * visits,
        problem.horizon * max([fastest / settings.TURN_A_STEP, *(2 / ends)]),
    )
    # A grid whose steps leap over obstacles ranks routes wrongly, however many steps it saves.
    leaping = max(1.5 * max(visits, 1) ** 0.5 / _obstacle_radius(scene), _steps_on_maps(scene))
    most = max(
        settings.MOST_STEPS, min(settings.STEPS_A_VISIT * visits // 2, 3 * settings.MOST_STEPS)
    )
    wanted = refinement * int(
        max(np.clip(wanted, settings.FEWEST_STEPS, most), min(leaping, problem.steps))
    )
    if problem.steps <= 2 * wanted + 12:
        return problem.steps, problem.dt

    lengths: np.ndarray
    if problem.system.continuous:
        lengths = problem.horizon / np.arange(wanted, 2 * wanted)
    else:
        lengths = problem.dt * np.arange(problem.steps // wanted, problem.steps // (2 * wanted), -1)
    # The coarsest grid on which the ends of the windows fall on samples, or nearly.
    marks = np.r_[ends, problem.horizon][:, None] / lengths
    misfit = abs(marks - np.rint(marks)).max(0) + 0.2 * lengths[0] / lengths
    length = float(lengths[misfit.argmin()])
    return round(problem.horizon / length), length


def visits_of(scene: Scene) -> int:
    """What must recur counts once for each of its windows that fits into the horizon."""

    def count(node: Node, span: float) -> int:
        span = 0 if node.kind == "or" else span  # a response may never be called for
        span = min(node.window.high - node.window.low, horizon) if node.kind == "always" else span
        if node.kind not in ("eventually", "until"):
            return sum(count(child, span) for child in node.children)
        times = 1 + int(span / max(node.window.high, horizon / settings.MOST_RECURRENCES))
        return times + sum(count(child, 0) for child in node.children)

    horizon = scene.problem.horizon
    return count(scene.form.root, 0)


def _steps_on_maps(scene: Scene) -> float:
    """So many that none leaps a thin wall."""
    problem, points = scene.problem, scene.sizes.points
    if not scene.floor:
        return 0.0
    width, place = scene.floor.width, scene.floor.place
    after = points.copy()
    after[:, : len(problem.start)] = scene.dynamics(problem.dt).step(points[:, :-1], points[:, -1])
    here, there = (tape_of(problem.system.signals, place).stacked(*at.T) for at in (points, after))
    stride = np.nan_to_num(np.hypot(*(there - here))).max()
    return problem.steps * min(1.25 * stride / width, 1)


@np.errstate(all="ignore")
def _obstacle_radius(scene: Scene) -> float:
    """The median depth of the round obstacles, in typical sizes. Longer steps would jump them."""
    held = (part for node in scene.form.root.conditions() if node.held for part in node.conjuncts)
    pieces = tuple(part.margin for part in held if part.margin and not part.children)
    deep = {p: depth for p, depth in zip(pieces, depths(pieces), strict=True) if depth < np.inf}
    if not deep:
        return np.inf
    every = tuple(predicate.margin for predicate in scene.form.predicates)  # its tape is at hand
    place = {piece: index for index, piece in enumerate(every)}
    slopes = scene.slopes(every, scene.sizes.points[:8])[1][:, [place[piece] for piece in deep]]
    # The longest axis counts: steps along it are the ones that leap.
    longest = ((slopes.T != 0) * scene.size[scene.coordinates]).max((0, 2), initial=0)
    steepness = longest * np.linalg.norm(slopes.T, axis=-1).min(0)
    return float(np.median(np.nan_to_num(list(deep.values()) / steepness, nan=np.inf)))
