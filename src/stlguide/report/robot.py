"""A simulated robot in a map: the silhouettes of its parts, from above or from the side."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stlguide.evaluate.tasks import outputs_from
from stlguide.expr.tree import TIME, names
from stlguide.problem.problem import Problem
from stlguide.report.svg import MUTED, Panel
from stlguide.stl.tree import Formula, margins

ROBOT = "#b8c4d1"
_CORNERS = 24  # of a silhouette, at most
_GHOSTS = 6
_FLAT = 0.01  # of the farthest motion along an axis: any less needs no view of its own
_WAYS = np.exp(2j * np.pi * (np.arange(_CORNERS) + 0.5) / _CORNERS)


@dataclass(frozen=True)
class Figure:
    solids: list[np.ndarray]  # points round each part, (frames or 1, V, 3)
    points: list[tuple[str, ...]]  # whose paths are drawn: the names of their x, y and z
    signals: dict[str, np.ndarray]  # those by name, at every sample

    def views(self) -> list[tuple[int, int, int]]:
        """The axes across, up and in depth: from above, and from the side that shows most."""
        paths = [[self.signals[name] for name in point] for point in self.points]
        x, y, z = np.nan_to_num(np.ptp(paths, axis=2)).max(0)
        above = [(0, 1, 2)] * bool(min(x, y) > _FLAT * z or z <= _FLAT * max(x, y))
        return above + [(0, 2, 1) if x >= y else (1, 2, 0)] * bool(z > _FLAT * max(x, y))

    def silhouettes(self, across: int, up: int) -> list[np.ndarray]:
        """Each solid's convex outline, (frames or 1, corners), as across + up * 1j."""
        found = []
        for solid in self.solids:
            points = solid[..., across] + 1j * solid[..., up]
            farthest = np.nan_to_num(points[..., None] * _WAYS.conj()).real.argmax(1)
            found.append(np.take_along_axis(points, farthest, 1))
        return found


def figure_of(
    problem: Problem | None, task: Formula, signals: Mapping[str, np.ndarray], frames: np.ndarray
) -> Figure | None:
    """None unless there is a simulator, and the signals have the states that place its parts."""
    simulator = problem.system.simulator if problem else None
    if not (simulator and simulator.pose and set(simulator.pose) <= set(signals)):
        return None
    poses = np.stack([signals[name] for name in simulator.pose], -1)
    solids, points = simulator.solids(poses[frames]), simulator.points(names(*margins(task)))
    if points:
        more = outputs_from(problem, [name for point in points for name in point], signals)
        return Figure(solids, points, {**signals, **more})
    if not solids:
        return None
    # The task names no point, so the part that travels farthest stands for the robot.
    path = max((solid.mean(1) for solid in solids), key=lambda path: np.ptp(path, axis=0).sum())
    path, times = np.broadcast_to(path, (len(frames), 3)), signals[TIME]
    axes = {name: np.interp(times, times[frames], path[:, i]) for i, name in enumerate("xyz")}
    return Figure(solids, [tuple(axes)], {**signals, **axes})


def draw_robot(panel: Panel, outlines: list[np.ndarray], frame: int | None, live: bool) -> None:
    """At one `frame`, from which a slider moves it if `live`; or at its end, with earlier poses."""

    def at(parts: list[np.ndarray], frame: int) -> list[np.ndarray]:
        return [np.array([*dict.fromkeys(part[frame].tolist())]) for part in parts]

    if fixed := [part for part in outlines if len(part) == 1]:
        panel.shape(at(fixed, 0), fill=MUTED, fill_opacity=0.25)
    if not (moving := [part for part in outlines if len(part) > 1]):
        return
    count = len(moving[0])
    style: dict[str, Any] = {"fill": ROBOT, "fill_opacity": 0.7, "stroke": MUTED}
    if live:
        frames = json.dumps([panel.outline(at(moving, frame)) for frame in range(count)])
        style |= {"class_": "moving", "data_frames": frames}
    elif frame is None:
        for ghost in np.linspace(0, count - 1, _GHOSTS, endpoint=False).astype(int):
            panel.shape(at(moving, ghost), **{**style, "fill_opacity": 0.2, "stroke_opacity": 0.3})
    panel.shape(at(moving, -1 if frame is None else frame), **style)
