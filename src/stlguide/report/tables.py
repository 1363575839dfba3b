"""The words and tables of a page, which say all that matters even where no script runs."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from stlguide.expr.arrays import Array
from stlguide.expr.conditions import Conditions
from stlguide.expr.notation import CALL, show
from stlguide.report.charts import STRETCHES
from stlguide.report.faults import FEW_SIGNALS, Stretch
from stlguide.report.packing import Pack
from stlguide.report.picture import colour_of
from stlguide.report.record import Record
from stlguide.report.svg import safe, tag
from stlguide.stl import tree
from stlguide.stl.names import Resource, Template
from stlguide.stl.printing import brief, rounded

ROWS = 9  # round the cursor
_MOST_PARTS, _MOST_DEFINITIONS, _MOST_ENTRIES, _LONGEST = 40, 100, 24, 600


def table(heads: Sequence[str], rows: Iterable[str], kind: str) -> str:
    head = tag("tr", "".join(tag("th", safe(words)) for words in heads))
    whole = tag("table", tag("thead", head) + tag("tbody", "".join(rows)))
    return tag("div", whole, class_=f"table {kind}")


def cells(heads: Sequence[str], contents: Sequence[str]) -> str:
    """Each knows its heading, for a screen too narrow for columns. `contents` are markup."""
    return "".join(tag("td", c, data_head=head) for head, c in zip(heads, contents, strict=True))


def section(title: str, hint: str, content: str, kind: str = "") -> str:
    heading = tag("h2", safe(title)) + tag("p", safe(hint)) * bool(hint)
    return tag("section", heading + content, class_=kind or title.lower()) if content else ""


def digits_of(record: Record) -> int:
    """Of signals. A log's are shown as they were written."""
    return 13 if record.log else 6


def exactly(value: float, digits: int) -> str:
    """A number of single precision has only its own digits. packing.js has the same function."""
    if abs(value) < 1e7 and float(np.float32(value)) == value:
        value = float(str(np.float32(value)))
    return "unknown" if math.isnan(value) else rounded(value, digits)


def value_at(record: Record, name: str, sample: int) -> str:
    value = float(record.signals[name][sample])
    words = (labels[value] for labels in record.labels.values() if value in labels)
    return next(words, None) or exactly(value, digits_of(record))


def bounds(lower: float, upper: float) -> str:
    if math.isinf(lower) and math.isinf(upper):
        return "unknown" if lower < upper else "true" if lower > 0 else "false"
    return " to ".join(dict.fromkeys([rounded(lower), rounded(upper)]))


def time_at(record: Record, sample: int) -> str:
    return rounded(record.shown_times[sample], 12)


def has_sheets(record: Record) -> bool:
    """Whether a number alone does not say where a sample is: of several files or topics."""
    return bool(record.log and record.log.sheets is not None and len(set(record.log.places)) > 1)


def places(record: Record) -> list[str]:
    """The headings under which a sample is found: its row, the log's own stamp, and time."""
    log = record.log
    own = log and log.stamps is not None and log.stamp(-1) != time_at(record, -1)
    clock = ["t as logged" if log.clock in ("t", "") else log.clock] if log and own else []
    row = "sample" if not log else "place" if has_sheets(record) else log.places[0].split()[0]
    return [row, *clock, "t"]


def place_at(record: Record, sample: int) -> list[str]:
    """Under `places`."""
    log, blank = record.log, record.timeline.blank
    if blank is not None and blank[sample]:
        return ["hole", *[""] * (len(places(record)) - 2), time_at(record, sample)]
    stamp = [log.stamp(sample)] if log and places(record)[2:] else []
    row = log.place(sample) if log and has_sheets(record) else str(record.numbers[sample])
    return [row, *stamp, time_at(record, sample)]


def whereabouts(record: Record, sample: int) -> str:
    (head, *heads), (row, *clocks) = places(record), place_at(record, sample)
    named = [f"{name} = {words}" for name, words in zip(heads, clocks, strict=True) if words]
    return ", ".join([f"{head} {row}" if row.isdigit() else row, *named])


def header(record: Record) -> str:
    why, log = record.explanation, record.log
    names = list(filter(None, [record.name, record.source]))
    figures = (tag("dt", safe(k)) + tag("dd", safe(v)) for k, v in record.figures.items())
    facts = [log.place(why.sample)] if log else []
    if log and places(record)[2:]:
        facts.append(f"{places(record)[1]} = {log.stamp(why.sample)}")
    facts += [f"{name} = {value_at(record, name, why.sample)}" for name in why.values][:12]
    where = f" ({', '.join(facts)})" * (bool(facts) and record.reason == why.reason)
    return tag(
        "header",
        tag("h1", safe(record.verdict.capitalize()), style=f"color:{colour_of(record)}")
        + tag("dl", "".join(tag("div", figure) for figure in figures))
        + tag("p", safe(" on ".join(names))) * bool(names)
        + tag("code", safe(brief(record.task, 2000)))
        + tag("p", tag("b", safe(record.reason)) + safe(where), class_="reason")
        + tag("ul", "".join(tag("li", safe(n)) for n in record.notes if n != record.reason)),
    )


def stretches(record: Record, pack: Pack) -> str:
    if not record.stretches:
        return ""
    unknown = record.verdict == "inconclusive"
    number, *clock, _ = places(record)
    heads = [
        "",
        "t",
        f"{number}s",
        *clock,
        "subformula",
        *["robustness", "at the worst"] * (not unknown),
    ]

    def row(stretch: Stretch) -> str:
        ends = [stretch.first, stretch.last]
        blank = record.timeline.blank
        if hole := blank is not None and blank[stretch.first : stretch.last + 1].all():
            ends = [stretch.first - 1, stretch.last + 1]
        first, last = (place_at(record, sample) for sample in ends)
        spans = [" to ".join(dict.fromkeys(pair)) for pair in zip(first, last, strict=True)]
        words = [spans[-1], "hole from " * bool(hole) + spans[0], *first[1:-1], stretch.fault.label]
        if not unknown:
            read = stretch.fault.signals if len(stretch.fault.signals) <= FEW_SIGNALS else []
            values = (f"{name} = {value_at(record, name, stretch.worst)}" for name in read)
            worst = ", ".join([*values, f"t = {time_at(record, stretch.worst)}"])
            words += [bounds(stretch.robustness, stretch.robustness), worst]
        jump = tag("button", "Show", class_="scripted", data_jump=json.dumps(pack.jump(stretch)))
        return tag("tr", cells(heads, [jump, *map(safe, words)]))

    total, shown = sum(len(fault.first) for fault in record.faults), len(record.stretches)
    hint = f"{total:,} in all; these are the first and the worst {shown}." * (total > shown)
    listing = table(heads, map(row, record.stretches), "stacked")
    return section(f"{STRETCHES[record.verdict]} stretches", hint, listing, "stretches")


def rows(record: Record, names: list[str], faulty: np.ndarray | None) -> str:
    """The samples round the deciding one. The script moves them with the cursor."""
    now, size = record.explanation.sample, len(record.times)
    first = max(0, min(now - ROWS // 2, size - ROWS))
    lines = []
    for sample in range(first, min(first + ROWS, size)):
        words = [*place_at(record, sample), *(value_at(record, name, sample) for name in names)]
        kind = "at " * (sample == now) + "faulty" * bool(faulty is not None and faulty[sample])
        lines.append(tag("tr", "".join(tag("td", safe(w)) for w in words), class_=kind))
    return table([*places(record), *names], lines, "rows")


def reasons(record: Record) -> str:
    """Of a large formula the outer levels, and the whole way down to the reason."""
    parts = record.explanation.parts
    deepest = sorted(p.depth for p in parts)[_MOST_PARTS] if parts[_MOST_PARTS:] else math.inf
    shown = [part for part in parts if part.depth < deepest or part.deciding]
    lines = [
        tag(
            "tr",
            tag("td", safe(brief(part.formula, 200)), style=f"padding-left:{8 + 12 * part.depth}px")
            + tag("td", bounds(part.lower, part.upper))
            + tag("td", time_at(record, part.sample)),
            class_="at" * part.deciding,
        )
        for part in shown
    ]
    hint = "Each subformula when it matters to its parent. Those that decide are bold."
    hint += f" {len(parts) - len(shown):,} inner ones are left out." * (len(shown) < len(parts))
    return section("Why", hint, table(["subformula", "robustness", "at t"], lines, "parts"))


def definitions(record: Record) -> str:
    """Those on the way to the reason come first."""
    texts = {
        part.formula.name: part.formula
        for part in record.explanation.parts
        if part.deciding and isinstance(part.formula, tree.Named)
    }
    found: dict[str, Any] = {**texts, **record.definitions}
    for part in tree.subformulas(record.task):
        if isinstance(part, tree.Named) and not CALL.fullmatch(part.name):
            found.setdefault(part.name, part)
    entries = ""
    for name, value in list(found.items())[:_MOST_DEFINITIONS]:
        words = _spelt(value)
        words = words if len(words) <= _LONGEST else words[: _LONGEST - 3] + "..."
        name = value.usage(name) if isinstance(value, Template) else name
        entries += tag("dt", safe(name)) + tag("dd", safe(words))
    hint = f"The first {_MOST_DEFINITIONS} of {len(found):,}." * (len(found) > _MOST_DEFINITIONS)
    return section("Definitions", hint, entries and tag("dl", entries))


def _spelt(value: Any) -> str:
    """A definition, whether it is as the user gave it or as the parser read it."""
    match value:
        case Template():
            return value.text
        case Resource():
            return value.kind
        case Conditions() if value.whole is not None:
            return _spelt(value.whole)
        case Array() | Conditions():
            return _spelt(value.entries)
        case tree.Named():
            return show(value.operand)
        case list() | tuple() | np.ndarray(ndim=1 | 2 | 3 | 4):
            more = ["..."] * (len(value) > _MOST_ENTRIES)
            return f"[{', '.join([*map(_spelt, value[:_MOST_ENTRIES]), *more])}]"
        case float():
            return rounded(value, 12)
    return str(value)
