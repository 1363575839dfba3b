"""Named requirements, checked on many logs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from stlguide.evaluate.tasks import Task, inputs_of, problem_of, recorded
from stlguide.io.check import Check, judge, needs_of
from stlguide.io.logs.log import Clocking, clocking
from stlguide.io.logs.source import Source, is_path, name_of
from stlguide.io.outcomes import Outcome, Outcomes
from stlguide.runtime.entries import as_table, check_type, described
from stlguide.runtime.errors import InputError, located
from stlguide.stl.vocabulary import Definitions, as_definitions


class Requirement(NamedTuple):
    name: str
    task: Task
    definitions: Definitions


def load_requirements(path: str | PathLike[str]) -> list[Requirement]:
    """Those of a TOML file with a table `[requirements]`, and perhaps `[define]` and `[data]`."""
    from stlguide.io.data.section import with_data
    from stlguide.io.problem import read_text, read_toml
    from stlguide.runtime.fingerprint import Files

    with located(str(path)):
        document = read_toml(read_text(path), ("version", "requirements", "define", "data"))
        definitions = with_data(document, Files(Path(path).parent))
        with located("requirements"):
            named = list(_flattened(as_table(document.get("requirements", {}))))
        if not named:
            raise InputError(
                'there are no requirements; write name = "formula" under [requirements]'
            )
        return [Requirement(name, text, definitions) for name, text in named]


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """To TOML, `REQ-1.2` is a key within a table."""
    for key, value in table.items():
        if isinstance(value, Mapping) and len(prefix) < 200:
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield prefix + key, value
        else:
            raise InputError(f"{prefix}{key}: expected a formula in quotes, not {described(value)}")


def check_all(
    requirements: str | PathLike[str] | Mapping[str, Task],
    logs: Sequence[Any],
    *,
    time: Any = None,
    dt: float | None = None,
    time_scale: float | None = None,
    max_gap: float | None = None,
    definitions: Definitions | None = None,
) -> Outcomes:
    """Check every requirement on every log, for one table, JSON or JUnit XML.

    `requirements` is a file of them, or tasks by name. Each log is a file, a list of files that
    are one run, or a table; the other arguments are those of `check`. A log that cannot be read
    gives the verdict "error", and the rest are still checked.
    """
    check_type("requirements", requirements, str | PathLike | Mapping, "a file or a dictionary")
    check_type("logs", logs, list | tuple, "a list of logs")
    given = as_definitions(definitions)
    if isinstance(requirements, Mapping):
        listed = [Requirement(str(name), task, given) for name, task in requirements.items()]
    else:
        listed = load_requirements(requirements)
        listed = [each._replace(definitions={**each.definitions, **given}) for each in listed]
    if not (listed and logs):
        raise InputError(f"there are no {'logs' if listed else 'requirements'} to check")
    found = check_each(listed, logs, time, clocking(dt, time_scale, max_gap))
    return Outcomes(outcome for outcome, _ in found)


def check_each(
    requirements: Sequence[Requirement], logs: Sequence[Any], time: Any, clock: Clocking
) -> Iterator[tuple[Outcome, Check | None]]:
    """Log by log, each of which is read once if it can be."""
    problems = [problem_of(each.task) for each in requirements]
    plan_dt = next((problem.dt for problem in problems if problem), None)
    for number, log in enumerate(logs, 1):
        name, source = name_of(log) or f"log {number}", None
        try:
            source = Source(log, time, clock, plan_dt)
            _read_ahead(source, requirements)
        except (InputError, OSError) as error:
            fault = _in_words(error)
        for (title, task, definitions), problem in zip(requirements, problems, strict=True):
            outcome, found = Outcome(name, title, str(problem.task if problem else task)), None
            if source:
                try:
                    found = judge(task, source, definitions, inputs_of(problem))
                    found = replace(found, name=title, log=name)
                    outcome = outcome.of(found)
                except (InputError, OSError) as error:
                    fault, found = _in_words(error), None
            if found is None:
                outcome = replace(outcome, reason=fault.removeprefix(f"{name}: " * is_path(log)))
            yield outcome, found


def _read_ahead(source: Source, requirements: Sequence[Requirement]) -> None:
    """A fault is left for the requirements that it concerns to meet."""
    names, texts = dict[str, None](), set[str]()
    for _, task, definitions in requirements:
        with suppress(InputError):
            needs = needs_of(task, definitions, source)
            names |= dict.fromkeys(recorded(problem_of(task), needs.names, source.columns))
            texts |= needs.texts
    with suppress(InputError):
        source.keep(tuple(names), texts)


def _in_words(error: InputError | OSError) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: " * bool(error.filename) + str(error.strerror or error)
    return str(error)
