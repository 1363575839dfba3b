"""How coarse a grid the search can afford to work on."""

import numpy as np

from stlguide.synthesis.search.scene import Scene

_FEWEST_STEPS, _MOST_STEPS = 24, 120
_TURN_A_STEP = 0.5  # radians of the fastest natural motion


def coarse_grid(scene: Scene, refinement: int = 1) -> tuple[int, float, int]:
    """The steps, their length and their repeats. That is the problem's own grid if it is small."""
    problem = scene.problem
    root = scene.form.root
    windows = [node.window for node in root.walk() if node.margin is None]
    ends = np.array([end for w in windows for end in (w.low, w.high) if 0 < end < problem.horizon])
    visits = sum(node.kind in ("eventually", "until") for node in root.walk())
    rates = scene.natural_rates(scene.sizes.points[:7])
    # A motion that only dies away needs no samples of its own.
    fastest = float(np.median(np.maximum(abs(rates.imag), rates.real).max(-1)))
    wanted = max(12 * visits, problem.horizon * max([fastest / _TURN_A_STEP, *(2 / ends)]))
    wanted = refinement * int(np.clip(wanted, _FEWEST_STEPS, _MOST_STEPS))
    if problem.steps <= 2.5 * wanted:
        return problem.steps, problem.dt, 1

    if problem.system.continuous:
        lengths = problem.horizon / np.arange(wanted, 2 * wanted)
    else:
        lengths = problem.dt * np.arange(problem.steps // wanted, problem.steps // (2 * wanted), -1)
    # The coarsest grid on which the ends of the windows fall on samples, or nearly.
    marks = np.r_[ends, problem.horizon][:, None] / lengths
    misfit = abs(marks - np.rint(marks)).max(0) + 0.2 * lengths[0] / lengths
    length = float(lengths[misfit.argmin()])
    return round(problem.horizon / length), length, scene.repeats(length, rates)
