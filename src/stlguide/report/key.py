"""The key: what each mark on a map or a chart means."""

from collections.abc import Sequence
from typing import NamedTuple

from stlguide.report.svg import LETTER, MUTED, safe, tag, text

_SWATCH, _LINE = 22, 15  # pixels
_SHAPES = {
    "line": "M1 7H17",
    "area": "M3 2H15V12H3Z",
    "ribbon": "M1 5H17V10H1Z",
    "dot": "M5 7a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
}


class Entry(NamedTuple):
    words: str
    shape: str
    stroke: str
    fill: str = "none"
    opacity: float = 1.0  # of the fill
    dashes: str = "none"

    def swatch(self, **place: str) -> str:
        width = {"line": 2, "dot": 1.6}.get(self.shape, 1)
        style = {"stroke": self.stroke, "stroke_width": width, "stroke_dasharray": self.dashes}
        style |= {"fill": self.fill, "fill_opacity": self.opacity}
        return tag("path", d=_SHAPES[self.shape], **style, **place)


def as_svg(entries: Sequence[Entry], left: float, top: float, width: float, lines: int) -> str:
    """Empty unless all fit."""
    markup, x, line = "", 0.0, 0
    for entry in entries:
        room = _SWATCH + (LETTER - 0.07) * 10 * len(entry.words) + 14
        if x and x + room > width:
            x, line = 0, line + 1
        y = top + line * _LINE
        markup += entry.swatch(transform=f"translate({left + x:.0f} {y:.0f})")
        markup += text(left + x + _SWATCH, y + 10.5, entry.words)
        x += room
    return tag("g", markup, font_size=10, fill=MUTED) if line < lines else ""


def as_html(entries: Sequence[Entry]) -> str:
    size = {"width": 18, "height": 14, "aria_hidden": "true"}
    items = (tag("li", tag("svg", each.swatch(), **size) + safe(each.words)) for each in entries)
    return tag("ul", "".join(items), class_="key")
