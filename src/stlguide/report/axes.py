"""The maps and charts on Matplotlib's axes."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from stlguide.report import charts, maps
from stlguide.report.record import record_of
from stlguide.report.scene import planes_of
from stlguide.report.svg import Panel, Range
from stlguide.runtime.entries import check_type
from stlguide.runtime.errors import InputError, unknown
from stlguide.stl.printing import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINT = 0.75  # of a pixel


def plot(result: Any, what: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a `Solution` or a `Check` on Matplotlib axes, the current ones by default.

    `what` is a signal, a predicate or a subformula as the report names it, "robustness" for the
    whole task over time, or "convergence". Without it, this is the map, or the deciding signal.
    """
    record = record_of(result)
    check_type("what", what, str | None, "a name")
    try:
        from matplotlib.axes import Axes
    except ImportError:
        raise InputError("plot needs Matplotlib, which is in stlguide's extra `plot`") from None
    check_type("ax", ax, Axes | None, "Matplotlib axes")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    width, height = np.array(ax.bbox.size) * 96 / ax.figure.dpi - Panel.plot_size((0, 0))
    canvas = partial(AxesPanel, ax, (width, height))

    if what is None and (planes := planes_of(record, width, height, most=1)):
        panel = maps.draw_map(record, planes[0], canvas)
        names = planes[0].bodies[0][:2]
        ax.set(xlabel=_literal(names[0]), ylabel=_literal(names[1]))
        ax.set_aspect("auto" if planes[0].timed else "equal")
    elif what == "convergence" and record.history and what not in record.signals:
        panel = charts.draw_convergence(record, canvas)
        ax.set_xlabel(panel.note)
    else:
        formulas = {brief(part.formula, 200): part.formula for part in record.explanation.parts}
        formulas["robustness"], what = record.task, what or "robustness"
        options = {n: partial(charts.formula_chart, record, f, n) for n, f in formulas.items()}
        options |= {p.label: partial(charts.predicate_chart, record, p) for p in record.predicates}
        options |= {name: partial(charts.signal_chart, record, name) for name in record.signals}
        if what not in options:
            raise unknown("signal or subformula", what, options)
        panel = charts.draw(record, options[what](), canvas)
        ax.set_xlabel("t")
    if panel.words:
        ax.set_yticks(range(len(panel.words)), list(map(_literal, panel.words)))
    return ax


def _literal(words: str) -> str:
    return words.replace("$", r"\$")  # or Matplotlib reads mathematics


def _stroke(style: dict[str, Any]) -> dict[str, Any]:
    width = style.get("stroke_width", 1)
    dashes = [float(dash) / width for dash in style.get("stroke_dasharray", "").split()]
    return {"linewidth": _POINT * width, "linestyle": (0, dashes) if dashes else "-"}


def _paints(style: dict[str, Any]) -> tuple[Any, Any]:
    """The colours of the fill and of the stroke."""
    from matplotlib.colors import to_rgba

    fill, stroke = (
        to_rgba(style.get(part, "none"), style.get(f"{part}_opacity", 1))
        for part in ("fill", "stroke")
    )
    return fill, stroke


class AxesPanel(Panel):
    """Lines get every sample, since the user can zoom."""

    def __init__(
        self, ax: "Axes", size: tuple[float, float], title: str, across: Range, up: Range
    ) -> None:
        super().__init__(size, title, across, up)
        self.ax = ax
        ax.set(title=_literal(title), xlim=across, ylim=up)

    def line(self, xs: Any, ys: Any, colour: str, name: str = "", **style: Any) -> None:
        stroke, alpha = _stroke({"stroke_width": 1.6, **style}), style.get("stroke_opacity")
        self.ax.plot(xs, ys, color=colour, alpha=alpha, label=_literal(name), **stroke)

    def curve(self, xs: np.ndarray, ys: np.ndarray, colour: str, **style: Any) -> None:
        self.line(xs, ys, colour, **style)

    def shape(self, loops: Iterable[np.ndarray], name: str = "", **style: Any) -> None:
        from matplotlib.patches import PathPatch
        from matplotlib.path import Path

        closed = (np.r_[loop, loop[:1]] for loop in loops if loop.size)
        paths = [Path(np.c_[loop.real, loop.imag], closed=True) for loop in closed]
        fill, stroke = _paints(style)
        whole = Path.make_compound_path(*paths)
        self.ax.add_artist(PathPatch(whole, facecolor=fill, edgecolor=stroke, **_stroke(style)))

    def bands(self, starts: Any, ends: Any, up: Range, colour: str, opacity: float = 1) -> None:
        spans, shares = list(zip(starts, ends - starts, strict=True)), self.ax.get_xaxis_transform()
        self.ax.broken_barh(
            spans, (up[0], up[1] - up[0]), color=colour, alpha=opacity, transform=shares
        )

    def dots(self, xs: Any, ys: Any, radius: float, colour: str, **style: Any) -> None:
        self.ax.scatter(xs, ys, (2 * _POINT * radius) ** 2, colour, linewidths=0, zorder=2)

    def ring(self, x: float, y: float, radius: float, colour: str, **style: Any) -> None:
        paints = {"facecolors": style.get("fill", "none"), "edgecolors": colour}
        stroke = _stroke({"stroke_width": 2, **style})
        self.ax.scatter(x, y, (2 * _POINT * radius) ** 2, **paints, **stroke, zorder=2)

    def label(self, x: float, y: float, words: str, colour: str, **style: Any) -> None:
        across = self.across[0] + x / self.width * np.ptp(self.across)
        up = self.up[1] - y / self.height * np.ptp(self.up)
        font = {"fontsize": 11 * _POINT, "fontweight": "bold", "ha": "center", "va": "center"}
        self.ax.text(across, up, _literal(words), color=colour, clip_on=True, **font)  # type: ignore[arg-type]

    def image(self, picture: Any, xs: np.ndarray, ys: np.ndarray) -> None:
        from matplotlib.transforms import Affine2D

        corner, across, down = np.c_[xs, ys]
        placed = Affine2D.from_values(*(across - corner), *(down - corner), *corner)
        shown = self.ax.imshow(
            np.asarray(picture.convert("RGB")),
            extent=(0, picture.width, picture.height, 0),
            transform=placed + self.ax.transData,
        )
        shown.set_zorder(1)  # as the shapes, so that the order of drawing holds
        self.ax.set(xlim=self.across, ylim=self.up)
