"""The verdicts of requirements on logs, as a table, as JSON and as JUnit XML."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from stlguide.io.check import Check, show_bounds
from stlguide.runtime.errors import InputError
from stlguide.stl.printing import brief

FORMAT = 1
VERDICTS = ("satisfied", "inconclusive", "violated", "error")  # from the best to the worst


@dataclass(frozen=True)
class Outcome:
    """One requirement on one log."""

    log: str
    requirement: str
    task: str
    verdict: str = "error"
    robustness: float | None = None
    robustness_upper: float | None = None
    reason: str = ""  # unless it is satisfied
    untriggered: tuple[str, ...] = ()

    def of(self, found: Check) -> "Outcome":
        if found.result.lower.ndim:
            raise InputError("this is a batch; give each of its traces as a log")
        return replace(
            self,
            verdict=found.verdict,
            robustness=found.robustness,
            robustness_upper=found.robustness_upper,
            reason="" if found.satisfied else found.reason,
            untriggered=tuple(map(brief, found.untriggered)),
        )

    @property
    def bounds(self) -> str:
        if self.robustness is None or self.robustness_upper is None:
            return ""
        return show_bounds(self.robustness, self.robustness_upper)

    @property
    def note(self) -> str:
        return "; ".join(filter(None, [self.reason, never_triggered(self.untriggered)]))


def never_triggered(implications: Sequence[str]) -> str:
    more = f", and {len(implications) - 3} more" * (len(implications) > 3)
    return f"never triggered: {', '.join(implications[:3])}{more}" if implications else ""


def spelt(value: Any) -> Any:
    """JSON has no infinity."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Outcomes(tuple[Outcome, ...]):
    """What `check_all` gives. It is true if all are satisfied, and prints as the table."""

    @property
    def verdict(self) -> str:
        """The worst: "error", then "violated", "inconclusive" and "satisfied"."""
        return max((each.verdict for each in self), key=VERDICTS.index, default="error")

    def __bool__(self) -> bool:
        return self.verdict == "satisfied"

    def __repr__(self) -> str:
        rows = [("log", "requirement", "verdict", "robustness", "")]
        rows += [(o.log, _line(o.requirement), o.verdict, o.bounds, _line(o.note)) for o in self]
        widths = [min(max(map(len, column)), 60) for column in zip(*rows, strict=True)]
        layout = "{{:{}}}  {{:{}}}  {{:{}}}  {{:>{}}}  {{}}".format(*widths)
        counts = Counter(each.verdict for each in self)
        lines = [layout.format(*row).rstrip() for row in rows]
        lines += ["", ", ".join(f"{counts[word]} {word}" for word in VERDICTS if counts[word])]
        if idle := self._idle():
            lines.append(f"Triggered in no log: {', '.join(map(_line, idle))}")
        return "\n".join(lines)

    def _idle(self) -> list[str]:
        """The requirements with an implication that none of the logs triggers."""
        never: dict[str, set[str]] = {}
        for each in self:
            if each.verdict != "error":
                found = set(each.untriggered)
                never[each.requirement] = never.get(each.requirement, found) & found
        return [name for name, found in never.items() if found]

    def json(self) -> str:
        """The worst verdict and every outcome, as JSON."""
        results = [{key: spelt(value) for key, value in asdict(each).items()} for each in self]
        whole = {"format": FORMAT, "verdict": self.verdict, "results": results}
        return json.dumps(whole | {"untriggered": self._idle()}, indent=1)

    def junit(self) -> str:
        """JUnit XML, with a suite for each log. What is inconclusive counts as a failure."""
        from xml.etree import ElementTree

        def add(parent: Any, tag: str, text: str = "", **attributes: Any) -> Any:
            spelt = {key: _in_xml(str(value)) for key, value in attributes.items()}
            (element := ElementTree.SubElement(parent, tag, spelt)).text = _in_xml(text)
            return element

        root = ElementTree.Element("testsuites", {"name": "stlguide check"} | _counts(self))
        logs: dict[str, list[Outcome]] = {}
        for each in self:
            logs.setdefault(each.log, []).append(each)
        for log, outcomes in logs.items():
            suite = add(root, "testsuite", name=log, **_counts(outcomes))
            add(add(suite, "properties"), "property", name="format", value=FORMAT)
            for each in outcomes:
                case = add(suite, "testcase", classname=log, name=each.requirement, time=0)
                summary = each.verdict + f", robustness {each.bounds}" * bool(each.bounds)
                details = "\n".join(filter(None, [each.task, summary, each.note]))
                if each.verdict == "satisfied":
                    add(case, "system-out", details)
                else:
                    tag = "error" if each.verdict == "error" else "failure"
                    add(case, tag, details, message=_line(each.reason), type=each.verdict)
        ElementTree.indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _counts(outcomes: Iterable[Outcome]) -> dict[str, str]:
    counts = Counter(each.verdict for each in outcomes)
    failures = counts["violated"] + counts["inconclusive"]
    totals = {"tests": counts.total(), "failures": failures, "errors": counts["error"]}
    return {key: str(total) for key, total in totals.items()}


def _line(text: str) -> str:
    """On one line, and without the mark that points into a formula."""
    return " ".join(re.sub(r"\n.*\n *\^$", "", text).split())


def _in_xml(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
