"""Say whether recorded logs meet tasks, and why.

Exit status, the worst of all: 0 satisfied, 3 inconclusive, 1 violated, 2 bad input.
"""

import argparse
import json
import math
import re
import sys
from typing import TYPE_CHECKING, Any

from stlguide.runtime.errors import InputError

if TYPE_CHECKING:
    from stlguide.io.check import Check
    from stlguide.io.requirements import Requirement

_STATUS = {"satisfied": 0, "violated": 1, "error": 2, "inconclusive": 3}
_MOST_PARTS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Else argparse takes the formula in `--task -x>=0` for an option.
    parser._negative_number_matcher = re.compile("-[^-]")
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="CSV, TSV, Parquet, a ROS bag, MCAP or ULog")
    add("--join", action="store_true", help="the logs are one run, on one clock")
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--task", metavar="FORMULA", **many, help='such as "G[0,5] speed <= 2"; may be repeated')
    add("--requirements", metavar="FILE", **many, help="a TOML file of named tasks")
    add("--problem", metavar="FILE", **many, help="its definitions and, if none is given, its task")
    add("--time", metavar="NAME", help="the time column if not t or time, or a message's own stamp")
    add("--dt", type=float, metavar="STEP", help="the time between rows, if they have no stamps")
    add(
        "--time-scale",
        type=float,
        metavar="FACTOR",
        help="multiply time by this to get the unit of the task's intervals",
    )
    add(
        "--max-gap",
        type=float,
        metavar="TIME",
        help="how long a signal keeps its value, or inf; by default a few of its usual steps",
    )
    add("--json", action="store_true", help="print the verdicts and bounds as JSON")
    add("--junit", metavar="FILE", help="write the verdicts as JUnit XML")
    add("--report", metavar="FILE", help="write a self-contained HTML report")


def run(args: argparse.Namespace) -> int:
    from stlguide.io.ownership import check_replaceable

    requirements = _requirements(args.task, args.requirements, args.problem)
    logs = [args.logs] if args.join and len(args.logs) > 1 else args.logs
    for path, kind in ((args.report, "report"), (args.junit, "JUnit file")):
        if path:
            check_replaceable(path, kind)
    if args.report and args.report == args.junit:
        raise InputError("--report and --junit name the same file")
    if len(logs) == len(requirements) == 1 and not (args.requirements or args.junit):
        return _STATUS[_check_one(requirements[0], logs[0], args)]
    return _STATUS[_check_many(requirements, logs, args)]


def _check_one(requirement: "Requirement", log: Any, args: argparse.Namespace) -> str:
    from stlguide.io.check import check
    from stlguide.io.outcomes import spelt

    options = {key: getattr(args, key) for key in ("time", "dt", "time_scale", "max_gap")}
    result = check(requirement.task, log, definitions=requirement.definitions, **options)
    if args.json:
        bounds = {key: spelt(getattr(result, key)) for key in ("robustness", "robustness_upper")}
        print(json.dumps({"verdict": result.verdict, **bounds}))
        if result.verdict == "inconclusive":
            print(result.reason, file=sys.stderr)
    else:
        print(_in_words(result))
    if args.report:
        _write_report(result, args.report)
    return str(result.verdict)


def _check_many(requirements: "list[Requirement]", logs: list, args: argparse.Namespace) -> str:
    from stlguide.io.logs.log import clocking
    from stlguide.io.outcomes import Outcomes
    from stlguide.io.requirements import check_each
    from stlguide.runtime.atomic import write_atomically

    clock, listed, checks = clocking(args.dt, args.time_scale, args.max_gap), [], []
    for outcome, found in check_each(requirements, logs, args.time, clock):
        listed.append(outcome)
        if args.report and found is not None:  # else no log stays in memory
            checks.append(found)
    outcomes = Outcomes(listed)
    print(outcomes.json() if args.json else outcomes)
    for log, reason in dict.fromkeys((o.log, o.reason) for o in listed if o.verdict == "error"):
        print(f"stlguide: {log}: {reason}", file=sys.stderr)
    if args.junit:
        write_atomically(args.junit, outcomes.junit())
    if checks:
        _write_report(checks, args.report)
    return outcomes.verdict


def _write_report(results: Any, path: str) -> None:
    from stlguide.report.page import save_report

    save_report(results, path)


def _requirements(texts: list[str], files: list[str], problems: list[str]) -> "list[Requirement]":
    from stlguide.io.requirements import Requirement, load_requirements

    if len(problems) > 1:
        raise InputError("give one --problem; for the tasks of several, write --task FILE for each")
    own, shared = _task_file(problems[0]) if problems else (None, {})
    listed = [each for file in files for each in load_requirements(file)]
    for text in texts:
        task, definitions = _task_file(text) if text.lower().endswith(".toml") else (text, {})
        if task is None:
            raise InputError(f"{text}: there is no task in it")
        listed.append(Requirement(text, task, definitions))
    if not listed and own is not None:
        listed = [Requirement(problems[0], own, {})]
    if not listed:
        raise InputError("give --task FORMULA, --requirements FILE, or --problem FILE with a task")
    if getattr(getattr(own, "system", None), "simulator", None):  # it computes what a log lacks
        listed = [_on_robot(each, own) if isinstance(each.task, str) else each for each in listed]
    return [each._replace(definitions={**shared, **each.definitions}) for each in listed]


def _on_robot(requirement: "Requirement", problem: Any) -> "Requirement":
    if requirement.definitions:
        problem = problem.replace(definitions=requirement.definitions)
    return requirement._replace(task=problem.replace(task=requirement.task))


def _task_file(path: str) -> tuple[Any, Any]:
    from stlguide.io.problem import load_task

    return load_task(path)


def _in_words(result: "Check") -> str:
    from stlguide.io.check import show_bounds
    from stlguide.io.outcomes import never_triggered
    from stlguide.stl.printing import brief

    lines = [repr(result)]
    if result.problem and result.satisfied and result.robustness < result.problem.min_robustness:
        lines.append(f"That is short of the problem's margin, {result.problem.min_robustness:g}.")
    if idle := never_triggered([brief(each) for each in result.untriggered]):
        lines.append(idle)
    parts = result.explanation.parts
    # Of a large formula show the outer levels, and the whole way down to the reason.
    depth = (
        sorted(part.depth for part in parts)[_MOST_PARTS] if len(parts) > _MOST_PARTS else math.inf
    )
    shown = [part for part in parts if part.depth < depth or part.deciding]
    table = [(" ", "robustness", "at t", "subformula")] + [
        (
            ">" if part.deciding else " ",
            show_bounds(part.lower, part.upper),
            f"{part.time:.12g}",
            "  " * part.depth + brief(part.formula),
        )
        for part in shown
    ]
    widths = [max(len(row[column]) for row in table) for column in (1, 2)]
    lines += ["", *(f"{m} {r:>{widths[0]}}  {t:>{widths[1]}}  {f}" for m, r, t, f in table)]
    if len(shown) < len(parts):
        lines.append(f"  ({len(parts) - len(shown)} inner subformulas left out)")
    return "\n".join(lines)
