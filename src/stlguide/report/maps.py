"""The path among its regions."""

import colorsys
import json
import re
from functools import partial
from typing import Any

import numpy as np

from stlguide.report import charts
from stlguide.report.faults import covered
from stlguide.report.floors import BLOCKED, draw_floor
from stlguide.report.gaps import Gap
from stlguide.report.key import Entry
from stlguide.report.record import Record
from stlguide.report.robot import ROBOT, draw_robot
from stlguide.report.scene import Plane, Region, planes_of
from stlguide.report.svg import BAD, GOOD, GRID, INK, LETTER, MUTED, SERIES, Panel, fitted

WIDTH, HEIGHT = 560, 478  # of all the views together
_COLOURS = {"goal": GOOD, "avoid": BAD}
_GHOSTS, _MOST_DOTS, _MOST_MARKED = 10, 80, 400


def planes(record: Record) -> list[Plane]:
    if not record.planes:
        record.planes.extend(planes_of(record, WIDTH, HEIGHT))
    return record.planes


def map_panels(record: Record, frame: int | None = None, *, live: bool = False) -> list[Panel]:
    """The whole run; or as it stands at one of `record.frames`; or `live`, for a slider to move."""
    canvas = partial(Panel, (WIDTH, HEIGHT // max(len(planes(record)), 1)))
    return [draw_map(record, plane, canvas, frame, live) for plane in planes(record)]


def draw_map(
    record: Record,
    plane: Plane,
    canvas: charts.Canvas,
    frame: int | None = None,
    live: bool = False,
) -> Panel:
    if plane.timed and (name := plane.bodies[0][1]) in record.labels:
        return charts.draw(record, charts.signal_chart(record, name), canvas)
    return _View(record, plane, canvas, frame, live).draw()


def colour_of_body(index: int) -> str:
    if index < len(SERIES):
        return SERIES[index]
    # Hues by the golden ratio, leaving out the red of faults.
    parts = colorsys.hls_to_rgb(0.08 + 0.82 * (0.618 * index % 1), 0.3 + 0.06 * (index % 3), 0.7)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def robot_key(record: Record) -> list[Entry]:
    bodies = next((plane.bodies for plane in planes(record) if plane.bodies[1:]), [])
    return [Entry(", ".join(b[:2]), "line", colour_of_body(i)) for i, b in enumerate(bodies)]


def map_key(record: Record, *, moving: bool = False) -> list[Entry]:
    """The marks that the maps have, in a still picture or in one that is `moving`."""
    views = planes(record)
    regions = [region for plane in views for region in plane.regions]
    gaps = [gap for plane in views for gap in plane.gaps]
    roles, moves = {r.role for r in regions}, any(len(r.loops) > 1 for r in regions)
    colour = INK if robot_key(record) else SERIES[0]
    mapped = any(not plane.timed for plane in views)
    poses = {len(part) for plane in views for part in plane.robot}
    entries = {
        Entry("start", "dot", colour): views,
        Entry("now" if moving else "end", "dot", colour, colour): views,
        Entry("to reach or stay in", "area", GOOD, GOOD, 0.15): "goal" in roles,
        Entry("to avoid", "area", BAD, BAD, 0.15): "avoid" in roles,
        Entry("moves" + "; dot: the path then" * (not moving), "area", MUTED, dashes="3 2"): moves,
        Entry("past a limit", "area", BLOCKED, GRID): "limit" in roles,
        Entry("not free", "area", MUTED, BLOCKED): any(plane.floor for plane in views),
        Entry("robot", "area", MUTED, ROBOT, 0.7): any(count > 1 for count in poses),
        Entry("fixed solid", "area", "none", MUTED, 0.25): 1 in poses,
        Entry("fails here", "line", BAD): mapped and any(not gap.missed for gap in gaps),
        Entry("at its worst", "dot", BAD): any(not gap.missed for gap in gaps),
        Entry("fails between samples", "dot", BAD, dashes="2 2"): _breached(record),
        Entry("gap", "line", INK, dashes="3 3"): any((gap.start != gap.end).any() for gap in gaps),
    }
    return [entry for entry, shown in entries.items() if shown]


def _breached(record: Record) -> tuple[int, ...]:
    """The judge does not say whose path fails between samples, so there must be only one."""
    return () if record.faults or robot_key(record) else record.breaches[:_GHOSTS]


def _short_names(bodies: list[tuple[str, ...]]) -> list[str]:
    """What tells each from the others: 3 for `x[3]`, and b for `robot_b.x`."""
    words = [re.findall(r"\d+|[^\W\d_]+", body[0]) for body in bodies]
    shared = set.intersection(*(set(enumerate(each)) for each in words))
    own = [" ".join(w for i, w in enumerate(each) if (i, w) not in shared) for each in words]
    return [name or body[0] for name, body in zip(own, bodies, strict=True)]


class _View:
    def __init__(
        self, record: Record, plane: Plane, canvas: charts.Canvas, frame: int | None, live: bool
    ) -> None:
        self.record, self.plane, self.frame, self.live = record, plane, frame, live
        across, up = plane.bodies[0][:2]
        title = f"{up} over time" if plane.timed else "Paths" if plane.bodies[1:] else "Path"
        self.panel = panel = canvas(title, tuple(plane.box[0]), tuple(plane.box[1]))
        if frame is not None:
            panel.note = f"t = {self.time(frame)}"
        elif plane.left_out:
            panel.note = f"{plane.left_out} more regions are not drawn"
        elif not plane.timed:
            panel.note = f"{across} across, {up} up" + ", and so on" * bool(plane.bodies[1:])
        # Each body's place at each frame, (bodies, 2, frames), and the same in pixels.
        self.places = np.array(
            [[record.track(n)[record.frames] for n in b[:2]] for b in plane.bodies]
        )
        self.tracks = np.nan_to_num(panel.pixels(*self.places.swapaxes(0, 1)), nan=-99)
        self.taken = np.empty((0, 3))  # each label's middle and half width
        # A page starts at the deciding moment.
        self.deciding = int(record.frames.searchsorted(record.explanation.sample))

    def time(self, frame: int) -> str:
        return f"{self.record.times[self.record.frames[frame]]:.6g}"

    def draw(self) -> Panel:
        record, plane, panel = self.record, self.plane, self.panel
        gaps = plane.gaps if self.frame is None else []
        if plane.floor:
            draw_floor(panel, plane.floor)
        if plane.timed:
            charts.draw_faults(record, panel, charts.faulty(record, plane.bodies[0]))
        if plane.timed and not plane.regions:
            for level in charts.thresholds(record, plane.bodies[0][1]):
                panel.level(level, MUTED, stroke_dasharray="5 4")
        for gap in gaps:  # first, as no other label may crowd these out
            self.label_gap(gap)
        for index, name in enumerate(_short_names(plane.bodies) if plane.bodies[1:] else ()):
            x, y = self.tracks[index, 0]
            self.put(name, x, [y + 14, y - 14, y + 26], colour_of_body(index), always=True)
        for region in sorted(plane.regions, key=lambda r: (r.role != "limit", -len(r.loops))):
            self.draw_region(region)
        draw_robot(panel, plane.robot, self.deciding if self.live else self.frame, self.live)
        for index in range(len(plane.bodies)):
            self.draw_path(index)
        for gap in gaps:
            self.draw_gap(gap)
        for step in _breached(record):
            x, y = (record.track(name)[step : step + 2].mean() for name in plane.bodies[0][:2])
            panel.ring(x, y, 9, BAD, stroke_dasharray="2 4")
        return panel

    def draw_region(self, region: Region) -> None:
        panel = self.panel
        if region.role == "limit":
            panel.shape(region.loops[0], fill=GRID, fill_rule="evenodd")
            return
        colour, count, name = _COLOURS[region.role], len(region.loops), region.name
        shown = self.deciding if self.live else region.telling if self.frame is None else self.frame
        shown = min(shown, count - 1)
        style: dict[str, Any] = {"fill": colour, "fill_opacity": 0.15, "stroke": colour}
        if count > 1:
            style["stroke_dasharray"] = "4 3"
        if count > 1 and self.live:
            outlines = json.dumps(list(map(panel.outline, region.loops)))
            style |= {"class_": "moving", "data_frames": outlines}
            middles = [self.middle(loops) for loops in region.loops]
            following = {"class_": "following", "data_frames": json.dumps(middles)}
            panel.label(middles[shown][0], middles[shown][1], name, colour, **following)
            name = ""
        elif count > 1 and self.frame is None:
            # Where it goes, where it is when it matters most, and where the nearest body is then.
            ghosts = np.linspace(0, count - 1, _GHOSTS).astype(int)
            loops = [loop for frame in ghosts for loop in region.loops[frame]]
            panel.shape(loops, fill="none", stroke=colour, stroke_opacity=0.1)
            x, y = self.places[region.nearest, :, shown]
            panel.dots(x, y, 3.5, colour)
            name = f"{name} at t = {self.time(shown)}".strip()
        panel.shape(region.loops[shown], region.name, fill_rule="evenodd", **style)
        if name and (loop := max(region.loops[shown], key=len, default=np.empty(0))).size:
            self.label_region(name, panel.pixels(loop.real, loop.imag), colour, count > 1)

    def middle(self, loops: list[np.ndarray]) -> list[int]:
        loop = max(loops, key=len, default=np.empty(0))
        pixels = self.panel.pixels(loop.real, loop.imag)
        return (
            ((pixels.min(0) + pixels.max(0)) // 2).astype(int).tolist() if loop.size else [-99, -99]
        )

    def label_region(self, name: str, outline: np.ndarray, colour: str, always: bool) -> None:
        """In its region, above or below it."""
        outline = outline.clip(0, (self.panel.width, self.panel.height))
        top, bottom = outline[:, 1].min(), outline[:, 1].max()
        # The ends of the widest chord at half height, which lies inside even a concave region.
        starts, steps = outline - (0, (top + bottom) / 2), np.roll(outline, -1, 0) - outline
        cut = (starts[:, 1] > 0) != np.roll(starts[:, 1] > 0, -1)
        ends = np.sort(starts[cut, 0] - starts[cut, 1] * steps[cut, 0] / steps[cut, 1])
        if not ends.size:  # it lies outside the view
            return
        left, right = max(ends.reshape(-1, 2), key=np.ptp)
        roomy = right - left > LETTER * 11 * len(name) + 4 and bottom - top > 14
        heights = [(top + bottom) / 2] * bool(roomy) + [top - 9, bottom + 9]
        self.put(name, (left + right) / 2, heights, colour, always)

    def label_gap(self, gap: Gap) -> None:
        ends = self.panel.pixels(*np.c_[gap.start, gap.end])
        top, bottom = ends[:, 1].min(), ends[:, 1].max()
        heights = [(top + bottom) / 2] * bool(bottom - top > 50)  # on the line, if it is long
        heights += [bottom + 22, top - 22, bottom + 35, top - 35]
        if words := fitted(gap.words, 300, 11):
            self.put(words, ends[:, 0].mean(), heights, INK, always=gap is self.plane.gaps[0])

    def put(self, name: str, x: float, heights: list, colour: str, always: bool = False) -> None:
        """A label at one of `heights`: clear of other labels and, if it can be, of paths."""
        width, height, half = self.panel.width, self.panel.height, LETTER * 5.5 * len(name) + 2
        x = float(np.clip(x, half, max(half, width - half)))
        beside = self.taken[abs(self.taken[:, 0] - x) < half + self.taken[:, 2], 1]
        paths = np.concatenate([self.tracks, (self.tracks[:, 1:] + self.tracks[:, :-1]) / 2], 1)
        crossing = paths[abs(paths[..., 0] - x) < half + 3][:, 1]
        free = [y for y in heights if 6 < y < height - 6 and (abs(beside - y) > 11).all()]
        if free := free or [np.clip(heights[0], 8, height - 8)] * always:
            y = min(free, key=lambda y: bool((abs(crossing - y) < 9).any()))
            self.taken = np.vstack([self.taken, (x, y, half)])
            self.panel.label(x, y, name, colour)

    def draw_path(self, index: int) -> None:
        record, panel, colour = self.record, self.panel, colour_of_body(index)
        body = self.plane.bodies[index]
        x, y = map(record.track, body[:2])
        now = len(x) - 1 if self.frame is None else record.frames[self.frame]
        name = body[1] if self.plane.timed else ", ".join(body[:2])
        line = panel.curve if self.plane.timed else panel.line
        if self.frame is not None:
            line(x, y, colour, stroke_opacity=0.2, stroke_width=2)
        width = 2.2 if len(x) < 5000 else 1.4
        line(x[: now + 1], y[: now + 1], colour, name=name, stroke_width=width, class_="trail")
        if len(x) <= _MOST_DOTS // len(self.plane.bodies) ** 0.5:
            panel.dots(x[: now + 1], y[: now + 1], 2.6, colour, class_="trail")
        panel.ring(x[0], y[0], 4.5, colour, fill="#fff")
        if self.live:
            now = record.explanation.sample
            panel.shape([], fill="none", stroke=colour, stroke_width=2.6, class_="in-view")
            panel.ring(x[now], y[now], 6, "#fff", fill=colour, class_="body")
        else:
            panel.dots(x[now], y[now], 5, colour)

    def draw_gap(self, gap: Gap) -> None:
        panel, fault = self.panel, gap.fault
        if (gap.start != gap.end).any():
            xs, ys = np.c_[gap.start, gap.end]
            panel.line(xs, ys, INK, stroke_dasharray="3 4")
            panel.dots(xs, ys, 2.5, INK)
        if not gap.missed and not self.plane.timed:
            x, y = map(self.record.track, self.plane.bodies[gap.body][:2])
            failing = covered(fault.first, fault.last, len(x))
            panel.line(np.where(failing, x, np.nan), y, BAD, stroke_width=3)
            worst = fault.worst[:_MOST_MARKED]  # as a stretch of one sample leaves no line
            panel.dots(x[worst], y[worst], 2.5, BAD)
        if not gap.missed or (gap.start == gap.end).all():
            panel.ring(gap.start[0], gap.start[1], 10, BAD)
