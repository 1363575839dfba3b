"""The one picture of a run, and its animation."""

import io
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stlguide.report import charts, key, maps
from stlguide.report.record import Record, record_of
from stlguide.report.svg import BAD, GOOD, LETTER, MUTED, NEUTRAL, Panel, document, fitted, text
from stlguide.runtime.atomic import check_writable, write_atomically
from stlguide.runtime.entries import as_path
from stlguide.runtime.errors import InputError
from stlguide.stl.printing import brief

PICTURES, ANIMATIONS = (".svg", ".png"), (".gif",)
_WIDTH, _HEADER, _CONVERGENCE, _KEY = 1080, 66, 120, 52
_MOST_PREDICATES = 12
_FRAMES, _SECONDS, _PAUSE = 80, 5.0, 1.2


def picture(result: Any) -> str:
    """SVG of a `Solution` or a `Check`: the path, each predicate's margin, and convergence."""
    record = record_of(result)
    predicates = charts.tightest(record, _MOST_PREDICATES)
    columns = 1 + (len(predicates) > 3) + (len(predicates) > 8)
    left, bottom = maps.WIDTH, _HEADER + maps.HEIGHT
    room = (_WIDTH - left - 8, maps.HEIGHT - _CONVERGENCE * bool(record.history))
    size = (room[0] // columns, room[1] // max(1, -(-len(predicates) // columns)))

    parts = [_header(record), _stacked(maps.map_panels(record), _HEADER)]
    for index, predicate in enumerate(predicates):
        chart, (row, column) = charts.predicate_chart(record, predicate), divmod(index, columns)
        panel = charts.draw(record, chart, partial(Panel, size))
        parts.append(panel.markup(left + column * size[0], _HEADER + row * size[1]))
    if record.history:
        panel = charts.draw_convergence(record, partial(Panel, (room[0], _CONVERGENCE)))
        parts.append(panel.markup(left, bottom - _CONVERGENCE))
    words = "margins over time"
    if (count := len(record.predicates)) > len(predicates):
        words = f"the tightest {len(predicates)} of {count} {words}"
    parts.append(text(_WIDTH - 22, _HEADER - 12, words, text_anchor="end", fill=MUTED))
    parts.append(_key(record, [*maps.map_key(record), *charts.chart_key(record)], _WIDTH, bottom))
    return document(
        "".join(parts), _WIDTH, bottom + _KEY, f"{record.verdict}: {brief(record.task)}"
    )


def save_picture(result: Any, path: str | PathLike[str]) -> None:
    """Write `picture(result)` as .svg or .png."""
    check_target(path, PICTURES)
    drawing = picture(result)
    write_atomically(path, _png(drawing, 2) if Path(path).suffix.lower() == ".png" else drawing)


def save_animation(result: Any, path: str | PathLike[str]) -> None:
    """Write the run among its regions as a .gif of a few seconds."""
    from PIL import Image

    check_target(path, ANIMATIONS)
    record, images = record_of(result), []
    frames = np.unique(np.linspace(0, len(record.frames) - 1, _FRAMES).round().astype(int))
    legend = _key(record, maps.map_key(record, moving=True), maps.WIDTH + 10, maps.HEIGHT + 2)
    for frame in frames:
        views = _stacked(maps.map_panels(record, int(frame)), 4) + legend
        drawing = document(views, maps.WIDTH + 10, maps.HEIGHT + _KEY - 2, record.verdict)
        images.append(Image.open(io.BytesIO(_png(drawing, 1))).convert("RGB"))
    palette = images[len(images) // 2].quantize(64)  # one for all frames, or colours flicker
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    durations = [1000 * _SECONDS / len(frames)] * len(rest) + [1000 * _PAUSE]
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    write_atomically(path, file.getvalue())


def check_target(path: str | PathLike[str], endings: tuple[str, ...]) -> None:
    if as_path("path", path).suffix.lower() not in endings:
        raise InputError(f"{path}: the name must end in {' or '.join(endings)}")
    check_writable(path)


def colour_of(record: Record) -> str:
    return GOOD if record.passed else NEUTRAL if record.verdict == "inconclusive" else BAD


def _png(drawing: str, zoom: int) -> bytes:
    """Pillow's own font, Aileron, comes last in `FONT`: a machine may have none of the others."""
    import resvg_py
    from PIL import ImageFont

    with TemporaryDirectory() as folder:
        font = Path(folder, "Aileron.ttf")
        font.write_bytes(ImageFont.load_default(12).font_bytes)  # type: ignore[union-attr]
        return bytes(resvg_py.svg_to_bytes(svg_string=drawing, zoom=zoom, font_files=[str(font)]))


def _key(record: Record, marks: list[key.Entry], width: float, top: float) -> str:
    """Robots are also named on the map, which must do if there are too many for the key."""
    robots = maps.robot_key(record)
    many = key.Entry(f"{len(robots)} paths, named at their starts", "line", MUTED)
    place = Panel.LEFT, top + 3, width - Panel.LEFT - 10, 3
    return key.as_svg([*marks, *robots], *place) or key.as_svg([*marks, many], *place)


def _stacked(panels: list[Panel], top: float) -> str:
    return "".join(panel.markup(0, top + i * panel.size[1]) for i, panel in enumerate(panels))


def _header(record: Record) -> str:
    left, verdict = Panel.LEFT, record.verdict.capitalize()
    figures = "   ·   ".join(f"{name} {value}" for name, value in record.figures.items())
    if not record.passed:
        figures += f"   ·   {record.reason}"
    after = left + 20 * (LETTER + 0.04) * len(verdict) + 14
    return (
        text(left, 32, verdict, font_size=20, font_weight=700, fill=colour_of(record))
        + text(after, 32, fitted(figures, _WIDTH - after + 60, 13), font_size=13)
        + text(
            left,
            54,
            fitted(brief(record.task, 200), _WIDTH - 340, 12.5),
            font_size=12.5,
            fill=MUTED,
        )
    )
