"""The report: one HTML file that needs nothing else.

It is whole without its script, at the deciding moment. The script draws the same charts again from
a `Pack` of the samples, with a zoom and a cursor.
"""

import json
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stlguide.report import charts, key, maps, tables
from stlguide.report.charts import Chart, Pending
from stlguide.report.packing import MOST_VALUES, Pack
from stlguide.report.picture import colour_of
from stlguide.report.record import Record, record_of
from stlguide.report.svg import BAD, MUTED, SERIES, Panel, safe, tag
from stlguide.runtime.atomic import write_atomically
from stlguide.runtime.entries import as_path
from stlguide.runtime.errors import InputError
from stlguide.stl.printing import brief

FORMAT = 2
_FILES = ("page.css", "packing.js", "charts.js", "maps.js", "page.js")
_SMALL = (364, 124)
_MOST_CHARTS, _MOST_COLUMNS, _MOST_IN_FULL = 48, 8, 12
_ORDER = ("violated", "not solved", "inconclusive", "satisfied", "solved")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


def save_report(result: Any, path: str | PathLike[str]) -> None:
    """Write the page for a `Solution`, a `Check`, or a list of those."""
    as_path("path", path)
    results = result if isinstance(result, list | tuple) else [result]
    if not results:
        raise InputError("result is an empty list")
    if len(results) == 1:
        record = record_of(results[0])
        title = f"{record.verdict.capitalize()}: {record.title}"
        body = _article(record, MOST_VALUES)
    else:
        title, body = _several(results)
    style, *scripts = (Path(__file__).with_name(name).read_text("utf-8") for name in _FILES)
    script = "\n".join(['"use strict";', *scripts])
    write_atomically(
        path,
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="generator" content="stlguide report {FORMAT}">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{safe(title)}</title>'
        f"<style>{style}</style></head>\n"
        f"<body>{body}<script>{script}</script></body></html>\n",
    )


def _several(results: Sequence[Any]) -> tuple[str, str]:
    """A table of all, the worst first, and as many of those in full as a page can bear."""
    records = sorted(map(record_of, results), key=lambda record: _ORDER.index(record.verdict))
    verdicts = [record.verdict for record in records]
    title = ", ".join(f"{verdicts.count(v)} {v}" for v in dict.fromkeys(verdicts))
    heads, full = ["verdict", "task", "log", "robustness", "reason"], records[:_MOST_IN_FULL]
    rows, articles = [], ""
    for place, record in enumerate(records):
        verdict = tag("b", record.verdict, style=f"color:{colour_of(record)}")
        task = safe(record.name or brief(record.task))
        if place < len(full):
            content = tag("summary", f"{verdict} {safe(record.title)}")
            content += _article(record, MOST_VALUES // len(full))
            unfolded = {} if place else {"open": ""}
            articles += tag("details", content, id=f"result-{place}", **unfolded)
            task = tag("a", task, href=f"#result-{place}")
        words = map(safe, (record.source, record.figures["robustness"], record.reason))
        rows.append(tag("tr", tables.cells(heads, [verdict, task, *words])))
    hint = f"The first {len(full)} follow in full." * (len(full) < len(records))
    listing = tables.section("Results", hint, tables.table(heads, rows, "stacked"))
    return title, tag("header", tag("h1", title)) + listing + articles


def _article(record: Record, room: int) -> str:
    groups = _groups(record)
    # Plots of signals over time are among the charts, unless a plan has regions to show in them.
    planes = [plane for plane in maps.planes(record) if not (plane.timed and record.log)]
    tracked = {name for plane in planes for body in plane.bodies for name in body[:2]}
    tracked -= {*record.foremost(record.states, _MOST_CHARTS), *record.inputs}
    pack = Pack(record, sum(len(pending) for *_, pending in groups) + len(tracked) + 1, room)
    faulty = charts.faulty(record)
    columns = record.foremost([*record.states, *record.inputs], _MOST_COLUMNS)

    scene = tag("div", _maps(record, pack), class_="maps") if planes else ""
    scene += tag("aside", tag("h2", "Rows") + tables.rows(record, columns, faulty))
    sections = [
        tables.section(title, hint, _figures(record, pack, own)) for title, hint, own in groups
    ]
    sections.insert(0 if planes else 1, tag("section", scene, class_="scene"))
    sections.insert(2, tables.reasons(record) + tables.definitions(record))
    if record.history:
        search = charts.draw_convergence(record, partial(Panel, (364, 150))).standalone()
        hint = "Green plans are solved; red ones are not."
        sections.append(tables.section("Search", hint, search))
    data = {
        "times": pack.add(record.shown_times, ranged=False),
        "faulty": pack.add(faulty),
        "frames": record.shown_times[record.frames].tolist(),
        "columns": [_series(record, pack, charts.signal_chart(record, name)) for name in columns],
        "places": tables.places(record),
        "deciding": pack.jump(),
        "colour": charts.fault_colour(record),
        "falsehood": charts.false_colour(record),
        **_clock(record, pack),
    }
    parts = [
        tables.header(record),
        tables.stretches(record, pack),
        tag("main", _controls(record, not pack.complete) + "".join(sections)),
        # With `<` escaped, no name or word of the user's can end the element.
        tag(
            "script",
            json.dumps(data | pack.closed()).replace("<", "\\u003c"),
            type="application/json",
        ),
    ]
    colours = f"--fault:{data['colour']};--false:{MUTED if record.passed else BAD}"
    return tag("article", "".join(parts), style=colours)


def _groups(record: Record) -> list[tuple[str, str, list[Pending]]]:
    """Each section of charts, with its title and its hint."""

    def signals(names: list[str]) -> list[Pending]:
        return [
            partial(charts.signal_chart, record, n) for n in record.foremost(names, _MOST_CHARTS)
        ]

    def cut(count: int) -> str:
        return f" These are the {_MOST_CHARTS} that matter most of {count:,}." * (
            count > _MOST_CHARTS
        )

    groups = [
        ("Signals", "Thresholds are dashed." + cut(len(record.states)), signals(record.states)),
        (
            "Inputs",
            "Limits are dashed." + cut(len(record.inputs)),
            charts.ball_charts(record)[:_MOST_CHARTS] + signals(record.inputs),
        ),
        (
            "Subformulas",
            "The robustness of each, were it judged at that time. Where the strip below is blank "
            "its truth is unknown, and the best case is dotted."
            + cut(len(record.explanation.parts)),
            charts.subformula_charts(record, _MOST_CHARTS),
        ),
    ]
    if not record.log:
        tightest = charts.tightest(record, _MOST_CHARTS)
        hint = "The margin of each." + cut(len(record.predicates))
        groups.insert(
            0, ("Predicates", hint, [partial(charts.predicate_chart, record, p) for p in tightest])
        )
    return [group for group in groups if group[2]]


def _controls(record: Record, thinned: bool) -> str:
    def button(words: str, action: str, label: str = "") -> str:
        return tag(
            "button", words, class_=action, **{"aria_label": label, "title": label} if label else {}
        )

    steps = button("‹", "previous", "Previous stretch") + button("›", "next", "Next stretch")
    buttons = (
        button("Play", "play")
        + button("Deciding" + tag("span", " moment"), "decisive")
        + steps * (len(record.stretches) > 1)
        + button("+", "closer", "Zoom in")
        + button("−", "farther", "Zoom out")
        + button("All", "whole", "Show the whole time")
    )
    slider = '<input type="range" aria-label="time" step="any" autocomplete="off">'
    now = tables.whereabouts(record, record.explanation.sample)
    bar = tag("div", tag("canvas") + slider, class_="scripted slider")
    bar += tag("div", buttons, class_="scripted buttons") + tag("output", safe(now), class_="now")
    bar += tag("output", class_="scripted view")
    left_out = key.Entry("range of the samples left out", "area", "none", SERIES[0], 0.4)
    entries = charts.chart_key(record) + [left_out] * thinned
    hint = tag("p", "Point at a chart to read it, and drag across it to zoom.", class_="scripted")
    return tag("nav", bar) + tag("div", key.as_html(entries) + hint, class_="legend")


def _clock(record: Record, pack: Pack) -> dict[str, Any]:
    """Rows and stamps. Whole stamps count from the first, as they may outgrow a float."""
    log, blank, rows = record.log, record.timeline.blank, record.numbers
    found = {"rows": pack.add(rows if blank is None else np.where(blank, -1, rows), ranged=False)}
    if log and tables.has_sheets(record):
        around = [place.format("\0").split("\0") for place in log.places]
        found["sheets"] = {"series": pack.add(log.sheets, ranged=False), "around": around}
    if log and log.stamps is not None and tables.places(record)[2:]:
        stamps, kind = log.stamps, log.stamps.dtype.kind
        if kind in "mM":
            stamps = stamps.astype(f"{kind}8[ns]").astype(np.int64)
        origin = 0 if kind == "f" else stamps[0]
        series = pack.add(stamps - origin, ranged=False)
        found["stamps"] = {"series": series, "kind": kind, "origin": str(origin)}
    return found


def _maps(record: Record, pack: Pack) -> str:
    views = ""
    for plane, panel in zip(maps.planes(record), maps.map_panels(record, live=True), strict=True):
        tracks = [[pack.add(record.track(name)) for name in body[:2]] for body in plane.bodies]
        view = {"tracks": tracks, "box": plane.box.tolist(), "size": [panel.width, panel.height]}
        views += tag("div", panel.standalone(), data_map=json.dumps(view))
    entries = [*maps.map_key(record, moving=True), *maps.robot_key(record)]
    return views + key.as_html(entries) + tag("output", class_="frame")


def _series(record: Record, pack: Pack, chart: Chart) -> dict[str, Any]:
    is_signal = chart.truth is None
    return {
        "values": pack.add(chart.values, exact=is_signal and bool(record.log)),
        "digits": tables.digits_of(record) if is_signal else 6,
        "words": chart.words,
    }


def _figures(record: Record, pack: Pack, pending: list[Pending]) -> str:
    figures, sample = "", record.explanation.sample
    for chart in (make() for make in pending):
        data = _series(record, pack, chart) | {"levels": chart.levels, "held": chart.held}
        for name in ("faulty", "truth", "upper", "funnel"):
            data[name] = pack.add(getattr(chart, name), exact=False)
        words, kind = _reading(record, chart, sample)
        title = tag(
            "span", safe("·\u2002" * chart.depth + chart.title), class_="at" * chart.deciding
        )
        caption = tag("figcaption", title + tag("output", safe(words), class_=kind))
        still = charts.draw(record, chart, partial(Panel, _SMALL)).standalone()
        figures += tag("figure", caption + tag("div", still), data_chart=json.dumps(data))
    return tag("div", figures, class_="charts wide" if record.log else "charts")


def _reading(record: Record, chart: Chart, sample: int) -> tuple[str, str]:
    """A chart's value in words, and its truth. `reading` in charts.js says the same."""
    value = float(chart.values[sample])
    if chart.truth is None:
        if chart.words and not np.isnan(value):
            return chart.words[int(value)], ""
        return tables.exactly(value, tables.digits_of(record)), ""
    truth = ("unknown", "true", "false")[chart.truth[sample]]
    if chart.words:
        return truth, truth
    amount = tables.bounds(value, value if chart.upper is None else chart.upper[sample])
    return ", ".join(dict.fromkeys([truth, amount])), truth
