"""SVG elements, and a panel with two axes to draw them in."""

import io
import math
from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np

from stlguide.expr.notation import CALL
from stlguide.report.thinning import bends, thinned_curve, thinned_path

INK, MUTED, GRID, FRAME = "#1f2933", "#66727f", "#edf0f3", "#cfd6dd"
GOOD, BAD, NEUTRAL = "#12875a", "#d1403a", "#a76a00"
SERIES = ("#2563eb", "#e8830c", "#8b47d6", "#0e9aa7", "#d6409f", "#6b8e12", "#7a5c3e", "#51606f")
FONT = "Inter, 'Segoe UI', Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', Aileron, sans-serif"
LETTER = 0.56  # the mean width of a character, as a share of the font size
_NOT_IN_XML = dict.fromkeys([*range(32), 0xFFFE, 0xFFFF], " ")
_FAR = 1e5  # pixels; renderers lose precision on coordinates much beyond

Range = tuple[float, float]


def safe(words: object) -> str:
    """Text that stays text in SVG, in HTML and in their attributes."""
    return escape(str(words).translate(_NOT_IN_XML))


def tag(name: str, content: str = "", /, **attributes: Any) -> str:
    """An element around `content`, which is markup. Underscores in attributes become hyphens."""
    written = ""
    for key, value in attributes.items():
        shown = f"{value:.6g}" if isinstance(value, float) else safe(value)
        written += f' {key.rstrip("_").replace("_", "-")}="{shown}"'
    return f"<{name}{written}>{content}</{name}>"


def text(x: float, y: float, words: str, **style: Any) -> str:
    return tag("text", safe(words), x=round(x), y=round(y), **style)


def fitted(words: str, pixels: float, font_size: float) -> str:
    room = max(2, int(pixels / (LETTER * font_size)))
    # Calls such as at(0, stations[3]) differ at both ends.
    tail = words[-4:] if room > 8 and CALL.fullmatch(words) else ""
    return words if len(words) <= room else f"{words[: room - 1 - len(tail)]}…{tail}"


def document(content: str, width: float, height: float, label: str) -> str:
    return tag(
        "svg",
        tag("rect", width="100%", height="100%", fill="#fff") + content,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:g} {height:g}",
        width=width,
        height=height,
        font_family=FONT,
        font_size=11,
        fill=INK,
        role="img",
        aria_label=label,
    )


def span(*arrays: Any, pad: float = 0.07) -> Range:
    """A range that shows every finite value, with some room around."""
    finite = [np.asarray(array, float)[np.isfinite(array)] for array in arrays]
    low = max(min((float(a.min()) for a in finite if a.size), default=0.0), -1e300)
    high = min(max((float(a.max()) for a in finite if a.size), default=0.0), 1e300)
    if high - low <= 1e-9 * abs(high) + 1e-300:
        return low - (0.1 * abs(low) or 1), high + (0.1 * abs(high) or 1)
    return low - pad * (high - low), high + pad * (high - low)


def ticks(low: float, high: float, most: float) -> list[tuple[float, str]]:
    rough = (high - low) / max(most, 2)
    unit = 10.0 ** math.floor(math.log10(rough))
    for step in unit * np.array([10, 5, 2, 1, 0.5]):
        values = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
        if step < 2 * rough and len(values) > 1:
            break
    digits = max(6, math.ceil(math.log10(max(abs(low), abs(high)) / step)) + 1)
    return [(value, f"{value + 0.0:.{digits}g}") for value in values]


class Panel:
    """A titled plot in SVG. Marks take data and SVG's styles; `axes.AxesPanel` draws the same."""

    LEFT, RIGHT, TOP, BOTTOM = 52, 14, 26, 24

    def __init__(self, size: tuple[float, float], title: str, across: Range, up: Range) -> None:
        self.size, self.title, self.across, self.up = size, title, across, up
        self.width, self.height = self.plot_size(size)
        self.note = ""  # at the right of the title
        self.words: Sequence[str] = ()  # for the values 0, 1 and so on upwards
        self._marks: list[str] = []
        self._labels: list[str] = []

    @classmethod
    def plot_size(cls, size: tuple[float, float]) -> tuple[float, float]:
        return size[0] - cls.LEFT - cls.RIGHT, size[1] - cls.TOP - cls.BOTTOM

    def pixels(self, xs: Any, ys: Any, decimals: int = 1) -> np.ndarray:
        """(..., 2), with infinities brought near and NaN kept."""
        (left, right), (bottom, top) = self.across, self.up
        with np.errstate(over="ignore", invalid="ignore"):
            x = (np.asarray(xs, float) - left) / (right - left) * self.width
            y = (top - np.asarray(ys, float)) / (top - bottom) * self.height
        return np.stack(np.broadcast_arrays(x, y), -1).clip(-_FAR, _FAR).round(decimals)

    def outline(self, loops: Iterable[np.ndarray]) -> str:
        """The path data of closed loops, whose points are complex."""
        corners = (self.pixels(loop.real, loop.imag, 6) for loop in loops if loop.size)
        parts = (_path_data(points[bends(points)]) for points in corners)
        return "".join(f"{part}Z" for part in parts if part)

    def line(self, xs: Any, ys: Any, colour: str, name: str = "", **style: Any) -> None:
        """A path that may wind and loop, broken at each NaN."""
        data = _path_data(thinned_path(self.pixels(xs, ys, 6), (self.width, self.height)))
        style = {"fill": "none", "stroke_width": 1.6, **style}
        self._marks.append(tag("path", _hint(name), d=data, stroke=colour, **style))

    def curve(self, xs: np.ndarray, ys: np.ndarray, colour: str, **style: Any) -> None:
        """Values over time."""
        pixel = (self.across[1] - self.across[0]) / self.width
        self.line(*thinned_curve(xs, ys, pixel), colour, **style)

    def level(self, y: float, colour: str, **style: Any) -> None:
        self.line(self.across, [y, y], colour, **{"stroke_width": 1, **style})

    def shape(self, loops: Iterable[np.ndarray], name: str = "", **style: Any) -> None:
        self._marks.append(tag("path", _hint(name), d=self.outline(loops), **style))

    def bands(self, starts: Any, ends: Any, up: Range, colour: str, opacity: float = 1) -> None:
        """Upright bands between two shares of the height, none too thin to see."""
        left, right = (self.pixels(xs, 0)[:, 0] for xs in (starts, ends))
        if not left.size:
            return
        right = np.maximum(right, left + 2)
        apart = left[1:] > right[:-1]
        spans = zip(left[np.r_[True, apart]], right[np.r_[apart, True]], strict=True)
        bottom, top = (round(self.height * (1 - share), 1) for share in up)
        data = "".join(f"M{a:g} {top:g}H{b:g}V{bottom:g}H{a:g}Z" for a, b in spans)
        self._marks.append(tag("path", d=data, fill=colour, fill_opacity=opacity))

    def dots(self, xs: Any, ys: Any, radius: float, colour: str, **style: Any) -> None:
        points = self.pixels(xs, ys).reshape(-1, 2)
        data = "".join(f"M{x} {y}h.01" for x, y in points[~np.isnan(points).any(1)].tolist())
        self._marks.append(tag("path", d=data, stroke=colour, stroke_width=2.0 * radius, **style))

    def ring(self, x: float, y: float, radius: float, colour: str, **style: Any) -> None:
        u, v = np.nan_to_num(self.pixels(x, y), nan=-_FAR)
        style = {"fill": "none", "stroke": colour, "stroke_width": 2, **style}
        self._marks.append(tag("circle", cx=u, cy=v, r=radius, **style))

    def label(self, x: float, y: float, words: str, colour: str, **style: Any) -> None:
        """Above all marks. Unlike theirs, its middle is given in pixels."""
        self._labels.append(text(x, y + 4, words, fill=colour, **style))

    def image(self, picture: Any, xs: np.ndarray, ys: np.ndarray) -> None:
        """A Pillow image, given its first pixel's corner and those one across and one down."""
        corner, *ends = self.pixels(xs, ys, 9)
        matrix = " ".join(f"{entry:.7g}" for entry in np.r_[(ends - corner).ravel(), corner])
        picture.save(file := io.BytesIO(), "PNG")
        attributes = {
            "href": "data:image/png;base64," + b64encode(file.getvalue()).decode(),
            "width": picture.width,
            "height": picture.height,
            "image_rendering": "optimizeSpeed" if max(picture.size) < self.width / 2 else "auto",
        }
        self._marks.append(tag("image", **attributes, transform=f"matrix({matrix})"))

    def markup(self, left: float = 0, top: float = 0) -> str:
        grid, labels = "", ""
        for value, label in ticks(*self.across, self.width / 75):
            x = self.pixels(value, 0)[0]
            grid += f"M{x} 0V{self.height}"
            labels += text(x, self.height + 15, label, text_anchor="middle")
        words = [(float(i), fitted(word, self.LEFT, 10)) for i, word in enumerate(self.words)]
        for value, label in words[:: 1 + len(words) // 8] or ticks(*self.up, self.height / 42):
            y = self.pixels(0, value)[1]
            grid += f"M0 {y}H{self.width}"
            labels += text(-6, y + 4, label, text_anchor="end")
        box = {"width": self.width, "height": self.height}
        style = {"text_anchor": "middle", "font_weight": 600, "paint_order": "stroke"}
        halo = {"stroke": "#fff", "stroke_width": 2.5, "stroke_opacity": 0.7}
        plot = tag("path", d=grid, stroke=GRID) + tag("g", "".join(self._marks), class_="marks")
        plot += tag("g", "".join(self._labels), **style, **halo)
        title = fitted(self.title, self.width - LETTER * 11 * len(self.note) - 8, 12.5)
        parts = (
            tag("svg", plot, **box, stroke_linejoin="round", stroke_linecap="round"),  # it clips
            tag("rect", **box, fill="none", stroke=FRAME),
            tag("g", labels, fill=MUTED, font_size=10),
            text(0, -8, title, font_size=12.5, font_weight=600, class_="heading"),
            text(self.width, -8, self.note, text_anchor="end", fill=MUTED),
        )
        return tag("g", "".join(parts), transform=f"translate({left + self.LEFT} {top + self.TOP})")

    def standalone(self) -> str:
        return document(self.markup(), *self.size, self.title)


def _hint(name: str) -> str:
    return tag("title", safe(name)) if name else ""


def _path_data(points: np.ndarray) -> str:
    """A polyline, broken at each NaN."""
    points = points.round(1)
    drawn = ~np.isnan(points).any(-1)
    moves = ~np.r_[False, drawn[:-1]][drawn]
    rows = zip(moves.tolist(), points[drawn].tolist(), strict=True)
    return "".join([f"{'M' if move else ' '}{x:g} {y:g}" for move, (x, y) in rows])
