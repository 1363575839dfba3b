"""The report: one HTML file that needs nothing else."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from stlguide.report import charts, maps
from stlguide.report.picture import colour_of
from stlguide.report.record import Record, record_of
from stlguide.report.svg import Panel, safe, tag
from stlguide.runtime.atomic import write_atomically
from stlguide.runtime.entries import as_path
from stlguide.stl.printing import brief

FORMAT = 1
_SMALL, _WIDE = (364, 140), (1100, 96)
_MOST_CHARTS, _MOST_READINGS = 48, 24
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


def save_report(result: Any, path: str | PathLike[str]) -> None:
    """Write the page for a `Solution` or a `Check`."""
    as_path("path", path)
    record, here = record_of(result), Path(__file__)
    style, script = (here.with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
    write_atomically(
        path,
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="generator" content="stlguide report {FORMAT}">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{safe(record.verdict.capitalize())}: '
        f"{safe(brief(record.task))}</title><style>{style}</style></head>\n"
        f"<body>{_header(record)}{_slider(record)}{tag('main', _sections(record))}"
        f"<script>{script}</script></body></html>\n",
    )


def _header(record: Record) -> str:
    figures = (tag("dt", safe(k)) + tag("dd", safe(v)) for k, v in record.figures.items())
    reason = tag("p", safe(f"Decided by {record.explanation.reason}"), id="reason")
    return tag(
        "header",
        tag("h1", safe(record.verdict.capitalize()), style=f"color:{colour_of(record)}")
        + tag("dl", "".join(tag("div", figure) for figure in figures))
        + tag("code", safe(brief(record.task, 2000)))
        + reason
        + tag("ul", "".join(tag("li", safe(note)) for note in record.notes)),
    )


def _slider(record: Record) -> str:
    frames = record.frames
    start = int(frames.searchsorted(record.explanation.sample))
    times = json.dumps([float(f"{time:.9g}") for time in record.times[frames]])
    return tag(
        "nav",
        tag("button", "Play", id="play")
        + f'<input id="time" type="range" aria-label="time" max="{len(frames) - 1}" '
        f'value="{start}" data-times="{times}" autocomplete="off">'
        + tag("output", id="now")
        + tag("button", "Deciding moment", id="decisive", data_frame=start),
    )


def _readings(record: Record) -> str:
    """The signals and the predicates' margins at the slider's time."""

    def table(title: str, rows: Sequence[tuple[str, Any]], kind: str) -> str:
        cells = ""
        for name, values in rows:
            shown = " ".join([f"{value:.4g}" for value in values[record.frames].tolist()])
            cells += tag("div", tag("dt", safe(name)) + tag("dd", data_values=shown, class_=kind))
        return tag("h3", title) + tag("dl", cells)

    names = [*record.states, *record.inputs][:_MOST_READINGS]
    predicates = charts.tightest(record, _MOST_READINGS)
    margins = [(p.label, record.over_time(p.margin)) for p in predicates]
    signals = table("Signals", [(name, record.signals[name]) for name in names], "value")
    return tag("aside", table("Margins", margins, "margin") + signals)


def _sections(record: Record) -> str:
    def section(title: str, hint: str, panels: list[Panel], kind: str = "small") -> str:
        if len(panels) >= _MOST_CHARTS:
            hint += f" At most {_MOST_CHARTS} are shown."
        for panel in panels if kind != "search" else ():
            panel.cursor(record.times[-1])
        figures = tag("div", "".join(p.standalone() for p in panels[:_MOST_CHARTS]), class_=kind)
        whole = tag("h2", title) + tag("p", hint) + figures
        return tag("section", whole, id=title.lower()) if panels else ""

    views = tag("div", "".join(panel.standalone() for panel in maps.map_panels(record, live=True)))
    predicates = charts.tightest(record, _MOST_CHARTS)
    inputs = charts.signal_panels(record, record.inputs[:_MOST_CHARTS], _SMALL)
    return "\n".join(
        [
            tag("section", views + _readings(record), id="scene"),
            section(
                "Predicates",
                "Each margin over time, positive where the predicate holds."
                + " It had to stay above its funnel, in red." * bool(record.funnels),
                [charts.predicate_panel(record, predicate, _SMALL) for predicate in predicates],
            ),
            section("Inputs", "Limits are dashed.", charts.ball_panels(record, _SMALL) + inputs),
            section(
                "Signals",
                "Each over time.",
                charts.signal_panels(record, record.states[:_MOST_CHARTS], _SMALL),
            ),
            section(
                "Subformulas",
                "Robustness, were each judged from that time on: green holds, red fails, and "
                "white depends on what lies past the last sample. Dotted is the best case.",
                charts.subformula_panels(record, _WIDE, _MOST_CHARTS),
                "wide",
            ),
            section(
                "Search",
                "Green plans are solved; red ones are not.",
                [charts.convergence_panel(record, (728, 200))] if record.history else [],
                "search",
            ),
        ]
    )
