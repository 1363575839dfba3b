"""Charts over time, and the course of the search."""

import numpy as np

from stlguide.report.record import Record
from stlguide.report.svg import BAD, GOOD, INK, MUTED, SERIES, Panel, span, thinned
from stlguide.stl.explain import over_time
from stlguide.stl.normal import Predicate
from stlguide.stl.printing import brief

Size = tuple[float, float]


def _timed(record: Record, size: Size, title: str, *shown: object) -> Panel:
    return Panel(size, title, span(record.times[[0, -1]], pad=0.025), span(*shown, pad=0.12))


def tightest(record: Record, most: int) -> list[Predicate]:
    """At most `most` predicates, in the task's order: those that come nearest to failing."""
    predicates = record.form.predicates
    if len(predicates) <= most:
        return list(predicates)

    def room(index: int) -> float:
        predicate = predicates[index]
        margin, funnel = record.over_time(predicate.margin), record.funnels.get(predicate.label)
        gaps = abs(margin) if funnel is None else margin - funnel
        return -np.inf if predicate.source == record.explanation.predicate else np.fmin.reduce(gaps)

    with np.errstate(invalid="ignore"):
        return [predicates[i] for i in sorted(sorted(range(len(predicates)), key=room)[:most])]


def predicate_panel(record: Record, predicate: Predicate, size: Size) -> Panel:
    """A predicate's margin, and in red the funnel that it had to stay above."""
    times, margin = record.times, record.over_time(predicate.margin)
    funnel = record.funnels.get(predicate.label, np.empty(0))
    panel = _timed(record, size, predicate.label, margin, [0, funnel.max(initial=0)])
    panel.level(0, MUTED, stroke_opacity=0.5)
    if np.isfinite(funnel).any():
        # Each sample twice, so that the funnel's walls are upright and one sample leaves a mark.
        beside = np.c_[np.r_[-np.inf, funnel[:-1]], np.r_[funnel[1:], -np.inf]]
        walls = np.where(np.isfinite(beside), funnel[:, None], -np.inf)
        outline = np.c_[walls[:, 0], funnel, walls[:, 1]].ravel()
        changes = np.r_[
            True, (outline[2:] != outline[1:-1]) | (outline[:-2] != outline[1:-1]), True
        ]
        floor = 2 * panel.up[0] - panel.up[1]
        xs, ys = times.repeat(3)[changes], np.fmax(outline[changes], floor)
        panel.line(xs, ys, BAD, fill=BAD, fill_opacity=0.13, stroke_width=1.2, stroke_opacity=0.8)
    panel.line(times, margin, SERIES[0])
    worst = record.explanation
    if predicate.source == worst.predicate:
        panel.dots(times[worst.sample], margin[worst.sample], 3.5, GOOD if record.passed else BAD)
    return panel


def signal_panels(record: Record, names: list[str], size: Size) -> list[Panel]:
    """Each signal, and an input's bounds as dashed lines."""
    panels = []
    for name in names:
        bounds = []
        if record.problem and name in record.inputs:
            saturation = record.problem.system.saturation
            index = saturation.inputs.index(name)
            bounds = [saturation.low[index], saturation.high[index]]
        panels.append(_bounded(record, size, name, record.signals[name], bounds, bool(bounds)))
    return panels


def ball_panels(record: Record, size: Size) -> list[Panel]:
    """How much of each norm limit the inputs use."""
    panels = []
    for ball in record.problem.system.saturation.balls if record.problem else ():
        assert record.problem
        names = [record.problem.system.inputs[index] for index in ball.indices]
        if set(names) <= set(record.signals):
            parts = zip(names, ball.centre, ball.radii, strict=True)
            share = np.sqrt(sum(((record.signals[n] - c) / r) ** 2 for n, c, r in parts))
            title = f"({', '.join(names)}) as a share of its limit"
            panels.append(_bounded(record, size, title, share, [1.0], True))
    return panels


def _bounded(
    record: Record, size: Size, title: str, values: np.ndarray, bounds: list[float], held: bool
) -> Panel:
    panel = _timed(record, size, title, values, bounds)
    for bound in filter(np.isfinite, bounds):
        panel.level(bound, BAD, stroke_dasharray="5 4")
    if held and len(values) < 200:  # steps, since an input is held until the next sample
        panel.line(record.times.repeat(2)[1:], values.repeat(2)[:-1], SERIES[0])
    else:
        panel.line(record.times, values, SERIES[0])
    return panel


def subformula_panels(record: Record, size: Size, most: int) -> list[Panel]:
    """Each subformula's bounds, on green where it holds and on red where it fails."""
    panels: list[Panel] = []
    for series in over_time(record.task, record.signals, record.timeline):
        if len(panels) == most:
            break
        kept = thinned(series.lower, series.upper, buckets=250)
        times, lower, upper = record.times[kept], series.lower[kept], series.upper[kept]
        title = "·\u2002" * series.depth + brief(series.formula, 200)
        panel = _timed(record, size, title, lower, upper, [0])
        for verdict, colour in ((lower >= 0, GOOD), (upper < 0, BAD)):
            panel.area(times, np.where(verdict, np.inf, np.nan), -np.inf, colour, 0.16)
        panel.level(0, MUTED, stroke_opacity=0.5)
        if (lower != upper).any():
            shown = np.where(np.isfinite(upper), upper, np.nan)
            panel.line(times, shown, MUTED, stroke_width=1, stroke_dasharray="2 3")
        panel.line(times, np.where(np.isfinite(lower), lower, np.nan), INK, stroke_width=1.2)
        bounds = dict.fromkeys(f"{side[0]:.4g}" for side in (lower, upper))
        panel.note = f"{' to '.join(bounds)} at the start"
        panels.append(panel)
    return panels


def convergence_panel(record: Record, size: Size) -> Panel:
    """The best plan against the work done; red until it is solved."""
    history, costly = record.history, bool(record.problem and record.problem.cost)
    work = np.array([step.rollouts for step in history], float)
    values = np.array([step.cost if costly else step.robustness for step in history])
    solved = np.array([step.solved for step in history])
    around_last = values[-1] * np.array([0.99, 1.01])  # so that a trifling change looks like one
    across, up = span(work, [0, 1], pad=0.025), span(values, around_last, pad=0.15)
    panel = Panel(size, "Convergence", across, up)
    unit = "trials" if "trials" in record.figures else "rollouts"
    panel.note = f"{'cost' if costly else 'robustness'} of the best plan, against {unit}"
    panel.line(work.repeat(2)[1:], values.repeat(2)[:-1], MUTED, stroke_width=1.2)
    new = np.r_[True, (values[1:] != values[:-1]) | (solved[1:] != solved[:-1])]
    new[-1] = True
    for chosen, colour in ((new & ~solved, BAD), (new & solved, GOOD)):
        panel.dots(work[chosen], values[chosen], 3, colour)
    return panel
