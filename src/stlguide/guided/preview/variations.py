"""Other schedules near that of a plan, each given by a trajectory to read it off."""

from collections.abc import Iterator

import numpy as np

from stlguide.guided.preview.demands import Demands, Release
from stlguide.guided.preview.plans import Plan
from stlguide.planning.routes_kernel import warped

_RELEASES, _AT_ONE_SAMPLE = 0.3, 0.7  # shares of the moves, and of the releases
_LONGEST_SHIFT = 1 / 6  # of the horizon
_DRAWS, _MOST_DRAWS = 12, 60  # for each sample at which the schedule binds, and in all


def variations(
    demands: Demands, plan: Plan, random: np.random.Generator, boldness: float
) -> Iterator[tuple[np.ndarray, Release | None]]:
    """Shift some of the samples at which the schedule binds, or give up a choice at one."""
    count, trajectory = demands.first_input, plan.trajectory
    required, last = plan.floors[:, :count] > -np.inf, len(trajectory) - 1
    inside = np.pad(required[:-2] & required[2:], ((1, 1), (0, 0)))
    prices = plan.prices[:, :count] * ~inside
    prices[0] = 0
    choices = np.sqrt(prices * demands.optional).ravel()
    events = np.flatnonzero(prices.max(1, initial=0) > 1e-3 * prices.max(initial=0))
    seen = {required.tobytes()}
    for _ in range(min(_DRAWS * len(events), _MOST_DRAWS)):
        reference, release = trajectory, None
        if choices.any() and random.random() < _RELEASES:
            at, row = divmod(int(random.choice(len(choices), p=choices / choices.sum())), count)
            release = (row, at, at) if random.random() < _AT_ONE_SAMPLE else (row, 1, last)
        else:
            size = max(boldness * _LONGEST_SHIFT * last, 2) ** random.random()
            due = _shifted(events, size * random.choice([-1, 1]), last, random)
            reference = warped(trajectory, events, due)
        schedule = (demands.floors(reference, release)[:, :count] > -np.inf).tobytes()
        if schedule not in seen:
            seen.add(schedule)
            yield reference, release


def _shifted(events: np.ndarray, size: float, last: int, random: np.random.Generator) -> np.ndarray:
    """A run of `events` moves by `size`; or one does, and the others in proportion."""
    one, other = random.integers(len(events), size=2)
    if random.random() < 0.5:
        shifts = np.zeros(len(events))
        shifts[min(one, other) : max(one, other) + 1] = size
    else:
        shifts = np.interp(events, [0, events[one], last + 0.5], [0, size, 0])
    return np.maximum.accumulate(np.clip(np.round(events + shifts), 1, last))
