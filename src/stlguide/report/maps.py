"""The path among its regions."""

import json

import numpy as np

from stlguide.expressions.tree import TIME
from stlguide.report.record import Record
from stlguide.report.scene import Plane, Region, planes_of
from stlguide.report.svg import BAD, GOOD, LETTER, MUTED, SERIES, Panel, safe, tag, text

WIDTH, HEIGHT = 560, 520  # of all the views together
_COLOURS = {"goal": GOOD, "avoid": BAD, "limit": MUTED}
_GHOSTS, _MOST_DOTS = 10, 80


def map_panels(record: Record, frame: int | None = None, *, live: bool = False) -> list[Panel]:
    """The whole run; or as it stands at one of `record.frames`; or `live`, for a slider to move."""
    planes = record.planes
    if not planes:
        planes += planes_of(record, WIDTH, HEIGHT)
    size = (WIDTH, HEIGHT // max(len(planes), 1))
    return [_panel(record, plane, size, frame, live) for plane in planes]


def _panel(record: Record, plane: Plane, size: tuple, frame: int | None, live: bool) -> Panel:
    across, up = plane.bodies[0][:2]
    title = f"{up} over time" if across == TIME else "Paths" if plane.bodies[1:] else "Path"
    panel = Panel(size, title, tuple(plane.box[0]), tuple(plane.box[1]))
    if plane.bodies[1:]:
        panel.legend = [(", ".join(b[:2]), _colour(i)) for i, b in enumerate(plane.bodies)]
    elif across != TIME:
        panel.note = f"{across} across, {up} up"
    if frame is not None:
        panel.legend, panel.note = [], f"t = {record.times[record.frames[frame]]:.4g}"

    labels: list[tuple[float, float, float]] = []
    names = "".join(_draw_region(panel, record, r, frame, live, labels) for r in plane.regions)
    for index, body in enumerate(plane.bodies):
        _draw_path(panel, record, body, _colour(index), frame, live)
    panel.add(tag("g", names, text_anchor="middle", font_weight=600))
    return panel


def _colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def _draw_region(
    panel: Panel, record: Record, region: Region, frame: int | None, live: bool, labels: list
) -> str:
    """Draws the region and returns its label, which goes above the paths."""

    def data(index: int) -> str:
        return "".join(panel.path_data(p.real, p.imag) + "Z" for p in region.loops[index] if p.size)

    colour, moves = _COLOURS[region.role], len(region.loops) > 1
    shown = 0 if not moves else region.telling if frame is None else frame
    style = {"fill": colour, "fill_opacity": 0.15, "fill_rule": "evenodd", "stroke": colour}
    name = region.name
    if moves and live:
        style |= {
            "class_": "moving",
            "data_frames": json.dumps(list(map(data, range(len(region.loops))))),
        }
    elif moves and frame is None:
        ghosts = "".join(map(data, np.linspace(0, len(region.loops) - 1, _GHOSTS).astype(int)))
        panel.add(tag("path", d=ghosts, fill="none", stroke=colour, stroke_opacity=0.14))
        name = f"{name} at t = {record.times[record.frames[shown]]:.4g}".strip()
    hint = tag("title", safe(region.name)) if region.name else ""
    panel.add(tag("path", hint, d=data(shown), stroke_opacity=0.7, **style))
    if not name or not region.loops[shown] or (moves and live):
        return ""

    loop = max(region.loops[shown], key=len)
    corners = panel.pixels(loop.real, loop.imag).clip(0, (panel.width, panel.height))
    if not len(corners):
        return ""
    (left, top), (right, bottom) = corners.min(0), corners.max(0)
    half = LETTER * 11 * len(name) / 2 + 2
    x = float(np.clip((left + right) / 2, half, max(half, panel.width - half)))
    roomy = right - left > 2 * half and bottom - top > (60 if region.role == "goal" else 14)
    for y in [(top + bottom) / 2 + 4] * bool(roomy) + [top - 5, bottom + 13, top + 13]:
        clear = all(abs(x - u) > half + w or abs(y - v) > 11 for u, v, w in labels)
        if clear and 10 < y < panel.height - 2:
            labels.append((x, y, half))
            return text(x, y, name, fill=colour)
    return ""


def _draw_path(
    panel: Panel,
    record: Record,
    body: tuple[str, ...],
    colour: str,
    frame: int | None,
    live: bool,
) -> None:
    x, y = (record.signals[name] for name in body[:2])
    now = len(x) - 1 if frame is None else record.frames[frame]
    if frame is not None:
        panel.line(x, y, colour, stroke_opacity=0.2, stroke_width=2)
    panel.line(x[: now + 1], y[: now + 1], colour, stroke_width=2.2)
    if len(x) <= _MOST_DOTS:
        panel.dots(x[: now + 1], y[: now + 1], 2.6, colour)
    panel.dots(x[0], y[0], 5.5, colour)
    panel.dots(x[0], y[0], 3.5, "#fff")
    if live:
        track = np.nan_to_num(panel.pixels(x[record.frames], y[record.frames]), nan=-99)
        style = {"fill": colour, "stroke": "#fff", "stroke_width": 2}
        panel.add(tag("circle", class_="body", r=7, data_track=json.dumps(track.tolist()), **style))
    else:
        panel.dots(x[now], y[now], 5, colour)
    worst = record.explanation.sample
    if not record.passed and frame is None and set(body) & set(record.explanation.values):
        u, v = np.nan_to_num(panel.pixels(x[worst], y[worst]), nan=-99)
        panel.add(tag("circle", cx=u, cy=v, r=10, fill="none", stroke=BAD, stroke_width=2))
