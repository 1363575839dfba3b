"""Charts over time, which the picture, the page and Matplotlib draw alike; and convergence."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stlguide.expr.tree import signal
from stlguide.report.faults import comparisons_in, covered
from stlguide.report.key import Entry
from stlguide.report.record import Record
from stlguide.report.svg import BAD, GOOD, MUTED, NEUTRAL, SERIES, Panel, span
from stlguide.report.thinning import runs
from stlguide.stl import tree
from stlguide.stl.normal import Predicate
from stlguide.stl.printing import brief
from stlguide.stl.robustness import plain

Size = tuple[float, float]
# Makes a panel from its title and its two ranges.
Canvas = Callable[[str, tuple[float, float], tuple[float, float]], Panel]

STRETCHES = {"violated": "Violated", "inconclusive": "Unknown", "not solved": "Failing"}
FUNNEL = "#8b47d6"
_IDLE = "#9aa5b1"
_MOST_LEVELS = 6
_RIBBON = 5  # pixels


@dataclass(frozen=True, eq=False)
class Chart:
    """The arrays have an entry for each sample."""

    title: str
    values: np.ndarray
    faulty: np.ndarray | None = None  # whether a fault that has to do with it lies there
    truth: np.ndarray | None = None  # of a formula: 1 true, -1 false, 0 unknown
    upper: np.ndarray | None = None  # the best case, if `values` are only the worst
    funnel: np.ndarray | None = None
    levels: tuple[float, ...] = ()  # limits and thresholds
    words: tuple[str, ...] = ()  # for the values 0, 1 and so on, of a text signal
    held: bool = False  # whether each value lasts until the next sample
    deciding: bool = False
    depth: int = 0  # of a subformula


# A long log's charts are made one at a time, as each is as large as a signal.
Pending = Callable[[], Chart]


def fault_colour(record: Record) -> str:
    return NEUTRAL if record.verdict == "inconclusive" else BAD


def false_colour(record: Record) -> str:
    """Where all is well, a part that is false at times is no cause for alarm."""
    return _IDLE if record.passed else BAD


def faulty(
    record: Record, read: Collection[str | tree.Comparison] | None = None
) -> np.ndarray | None:
    """The samples of the faults that read any of these signals or comparisons, or of all."""
    faults = [f for f in record.faults if read is None or not f.reads.isdisjoint(read)]
    if not faults:
        return None
    ends = np.concatenate([f.first for f in faults]), np.concatenate([f.last for f in faults])
    return covered(*ends, len(record.times))


def formula_chart(
    record: Record,
    formula: tree.Formula,
    title: str,
    deciding: bool = False,
    depth: int = 0,
    funnel: np.ndarray | None = None,
) -> Chart:
    lower, upper = record.bounds(formula)
    truth = (lower > 0).astype(np.int8) - (upper < 0)
    best = None if lower is upper or (lower == upper).all() else plain(upper)
    failing = faulty(record, set(comparisons_in(formula)))
    chart = Chart(title, plain(lower), failing, truth, best, funnel, deciding=deciding, depth=depth)
    if np.isinf(lower).all() and np.isinf(upper).all():  # it has no degrees
        values = np.where(truth, truth > 0, np.nan)
        return replace(
            chart, values=values, upper=None, funnel=None, words=("false", "true"), held=True
        )
    return chart


def predicate_chart(record: Record, predicate: Predicate) -> Chart:
    formula = tree.Not(predicate.source) if predicate.negated else predicate.source
    funnel = record.funnels.get(predicate.label)
    funnel = funnel if funnel is not None and np.isfinite(funnel).any() else None
    deciding = predicate.source == record.explanation.predicate
    return formula_chart(record, formula, predicate.label, deciding, funnel=funnel)


def tightest(record: Record, most: int) -> list[Predicate]:
    """At most `most` predicates, in the task's order: those that fail, or come nearest to it."""
    predicates = record.predicates
    if len(predicates) <= most:
        return list(predicates)
    blamed = [record.explanation, *(fault.explanation for fault in record.faults[: most - 1])]
    sources = [why.predicate for why in blamed]

    def room(index: int) -> float:
        predicate = predicates[index]
        margin, funnel = record.over_time(predicate.margin), record.funnels.get(predicate.label)
        gaps = abs(margin) if funnel is None else margin - funnel
        return -np.inf if predicate.source in sources else np.fmin.reduce(gaps)

    with np.errstate(invalid="ignore"):
        return [predicates[i] for i in sorted(sorted(range(len(predicates)), key=room)[:most])]


def subformula_charts(record: Record, most: int) -> list[Pending]:
    """Of too many, those on the way to the reason, those at fault, and the outermost."""
    parts = record.explanation.parts
    blamed = {id(part) for f in record.faults[:most] for part in (f.formula, *f.formula.children)}

    def rank(index: int) -> tuple:
        return not parts[index].deciding, id(parts[index].formula) not in blamed, parts[index].depth

    order = sorted(range(len(parts)), key=rank)[: max(most, sum(p.deciding for p in parts))]
    return [
        partial(formula_chart, record, p.formula, brief(p.formula, 200), p.deciding, p.depth)
        for p in (parts[index] for index in sorted(order))
    ]


def signal_chart(record: Record, name: str) -> Chart:
    """With its thresholds, and an input's bounds."""
    values, failing = record.signals[name], faulty(record, [name])
    if words := record.labels.get(name):
        seen = [code for code in np.unique(values).tolist() if code in words]
        places = np.where(np.isnan(values), np.nan, np.searchsorted(seen, values))
        return Chart(name, places, failing, words=tuple(words[code] for code in seen), held=True)
    levels, is_input = thresholds(record, name), name in record.inputs
    if record.problem and is_input:
        saturation = record.problem.system.saturation
        index = saturation.inputs.index(name)
        levels += [saturation.low[index], saturation.high[index]]
    held = is_input or bool(record.log and record.log.sheets is not None)  # several rates
    held = held or bool(((values == 0) | (values == 1) | np.isnan(values)).all())
    return Chart(name, values, failing, levels=tuple(filter(np.isfinite, levels)), held=held)


def thresholds(record: Record, name: str) -> list[float]:
    """The numbers that the task compares a signal with, if they are few."""
    found: set[float] = set()
    own = signal(name)
    for part in (part for part in record.comparisons if not isinstance(part, tree.Flag)):
        for side, other in ((part.left, part.right), (part.right, part.left)):
            if other.op == "number" and (side is own or (side.op == "abs" and side.args[0] is own)):
                found |= {other.value} if side is own else {other.value, -other.value}
    return sorted(found) if len(found) <= _MOST_LEVELS else []


def ball_charts(record: Record) -> list[Pending]:
    """How much of each norm limit the inputs use."""

    def chart(names: list[str], centre: tuple, radii: tuple) -> Chart:
        parts = zip(names, centre, radii, strict=True)
        share = np.sqrt(sum(((record.signals[n] - c) / r) ** 2 for n, c, r in parts))
        title = f"({', '.join(names)}) as a share of its limit"
        return Chart(title, share, levels=(1.0,), held=True)

    if not record.problem:
        return []
    system = record.problem.system
    balls = [([system.inputs[i] for i in ball.indices], ball) for ball in system.saturation.balls]
    known = [(names, ball) for names, ball in balls if set(names) <= set(record.signals)]
    return [partial(chart, names, ball.centre, ball.radii) for names, ball in known]


def chart_key(record: Record) -> list[Entry]:
    colour, fault = fault_colour(record), STRETCHES.get(record.verdict, "").lower()
    return [
        Entry("true", "ribbon", "none", GOOD),
        Entry("false", "ribbon", "none", false_colour(record)),
        *[Entry(f"{fault} stretch", "area", "none", colour, 0.16)] * bool(record.faults),
        *[Entry("funnel, to stay above", "area", FUNNEL, FUNNEL, 0.15)] * bool(record.funnels),
    ]


def draw(record: Record, chart: Chart, canvas: Canvas) -> Panel:
    times, values = record.times, chart.values
    shown = [values, chart.levels, [0] * (chart.truth is not None), range(len(chart.words))]
    shown += [] if chart.upper is None else [chart.upper]
    shown += [] if chart.funnel is None else [[chart.funnel.max()]]
    panel = canvas(chart.title, span(times[[0, -1]], pad=0.025), span(*shown, pad=0.16))
    panel.words = chart.words
    draw_faults(record, panel, chart.faulty)
    if chart.truth is not None:
        for sign, colour in ((1, GOOD), (-1, false_colour(record))):
            panel.bands(*_spans(times, chart.truth == sign), (0, _RIBBON / panel.height), colour)
    if chart.truth is not None and not chart.words:
        panel.level(0, MUTED, stroke_opacity=0.5)
    for level in chart.levels:
        panel.level(level, MUTED, stroke_dasharray="5 4")
    if chart.funnel is not None:
        _draw_funnel(panel, times, chart.funnel)
    if chart.upper is not None:
        best = np.where(np.isfinite(chart.upper), chart.upper, np.nan)
        panel.curve(times, best, MUTED, stroke_width=1, stroke_dasharray="2 3")
        values = np.where(np.isfinite(values) | (values == chart.upper), values, np.nan)
    values = values.clip(*span(panel.up, pad=-0.1))  # what is infinite runs along the edge
    if chart.held:
        panel.curve(times.repeat(2)[1:], values.repeat(2)[:-1], SERIES[0])
    else:
        panel.curve(times, values, SERIES[0])
    if chart.deciding and not chart.depth:
        sample = record.explanation.sample
        panel.dots(times[sample], values[sample], 3.5, GOOD if record.passed else BAD)
    return panel


def draw_faults(record: Record, panel: Panel, failing: np.ndarray | None) -> None:
    if failing is not None:
        spans, colour = _spans(record.times, failing), fault_colour(record)
        panel.bands(*spans, (0, 1), colour, opacity=0.16)
        panel.bands(*spans, (1 - _RIBBON / panel.height, 1), colour)  # as a thin one is faint


def _spans(times: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When each run of `mask` starts, and when the sample after it comes."""
    first, last = runs(mask)
    return times[first], times[np.minimum(last + 1, len(times) - 1)]


def _draw_funnel(panel: Panel, times: np.ndarray, funnel: np.ndarray) -> None:
    # Each sample thrice, so that the funnel's walls are upright and one sample leaves a mark.
    beside = np.c_[np.r_[-np.inf, funnel[:-1]], np.r_[funnel[1:], -np.inf]]
    walls = np.where(np.isfinite(beside), funnel[:, None], -np.inf)
    outline = np.c_[walls[:, 0], funnel, walls[:, 1]].ravel()
    changes = np.r_[True, (outline[2:] != outline[1:-1]) | (outline[:-2] != outline[1:-1]), True]
    floor = 2 * panel.up[0] - panel.up[1]
    loop = times.repeat(3)[changes] + 1j * np.fmax(outline[changes], floor)
    panel.shape([loop], fill=FUNNEL, fill_opacity=0.15, stroke=FUNNEL, stroke_width=1.2)


def draw_convergence(record: Record, canvas: Canvas) -> Panel:
    """The best plan against the work done; red until it is solved."""
    history, costly = record.history, bool(record.problem and record.problem.cost)
    work = np.array([step.rollouts for step in history], float)
    values = np.array([step.cost if costly else step.robustness for step in history])
    solved = np.array([step.solved for step in history])
    around_last = values[-1] * np.array([0.99, 1.01])  # so that a trifling change looks like one
    panel = canvas(
        "Convergence", span(work, [0, 1], pad=0.025), span(values, around_last, pad=0.15)
    )
    unit = "trials" if "trials" in record.figures else "rollouts"
    panel.note = f"{'cost' if costly else 'robustness'} of the best plan, against {unit}"
    panel.line(work.repeat(2)[1:], values.repeat(2)[:-1], MUTED, stroke_width=1.2)
    new = np.r_[True, (values[1:] != values[:-1]) | (solved[1:] != solved[:-1])]
    new[-1] = True
    for chosen, colour in ((new & ~solved, BAD), (new & solved, GOOD)):
        panel.dots(work[chosen], values[chosen], 3, colour)
    return panel
