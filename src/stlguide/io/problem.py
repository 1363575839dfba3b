"""Problem files: TOML in, a `Problem` out."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from stlguide.expr.arrays import constant
from stlguide.expr.shapes import check_index, split_entry
from stlguide.io.data.section import with_data
from stlguide.io.systems import as_numbers, read_system, uncertain_parameters
from stlguide.models.system import System
from stlguide.problem.parts import Uncertainty, read_uncertainty
from stlguide.problem.problem import Problem
from stlguide.runtime.entries import as_path, as_table, described
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.runtime.fingerprint import Files
from stlguide.stl.parser import Scope

VERSION = 1
LARGEST_FILE = 1_000_000
_VALUES = ("version", "task", "min_robustness", "horizon", "dt", "between_samples")
_KEYS = (*_VALUES, "system", "data", "define", "cost", "funnels", "uncertainty", "feedback")
_SYSTEM_KEYS = ("start", "inputs", "integers", "limits", "rate", "next", "mujoco", "keyframe")

Table = Mapping[str, Any]


def load(path: str | PathLike[str], overrides: Table | None = None) -> Problem:
    """Read a problem file.

    `overrides` replace entries by their dotted key, as in `{"start.x": 1, "define.radius": 0.3}`.
    """
    files = Files(as_path("path", path).parent)
    with located(str(path)):
        return read_problem(read_text(path), overrides, files)


def loads(text: str, overrides: Table | None = None) -> Problem:
    """Read a problem from the text of a problem file. Files are found in the current folder."""
    if not isinstance(text, str):
        raise InputError(f"expected the text of a problem file, not {described(text)}")
    return read_problem(text, overrides, Files())


def read_problem(text: str, overrides: Table | None, files: Files) -> Problem:
    document = read_document(text)
    with located("overrides"):
        changes = as_table({} if overrides is None else overrides)
    for key, value in changes.items():
        with located(f"override {key}"):
            _override(document, key, value)
    as_table(document, required=["task", "horizon", "dt", "system"])
    with located("system"):
        table = as_table(document["system"], _SYSTEM_KEYS)
    definitions = with_data(document, files)
    system, start, scope = read_system(table, definitions, files)
    numbers = {
        key: _number(document[key], key, scope)
        for key in ("horizon", "dt", "min_robustness")
        if key in document
    }
    return Problem(
        system,
        start,
        document["task"],
        **numbers,
        **{key: document[key] for key in ("cost", "between_samples", "funnels") if key in document},
        definitions=scope.definitions,
        feedback=document.get("feedback"),
        uncertainty=_uncertainty(document, definitions, system, scope),
        texts={f"define.{name}": text for name, text in document.get("define", {}).items()}
        | {"min_robustness": document.get("min_robustness")}
        | {key: table[key] for key in ("limits", "rate", "next") if key in table},
    )


def load_task(path: str | PathLike[str]) -> tuple[Any, Table]:
    """For checking: the problem and its definitions. A file with no system gives just its task."""
    with located(str(path)):
        document, files = read_document(text := read_text(path)), Files(Path(path).parent)
        if "system" not in document:
            return document.get("task"), with_data(document, files)
        problem = read_problem(text, None, files)
        return problem, problem.definitions


def read_text(path: str | PathLike[str]) -> str:
    with open(path, encoding="utf-8-sig") as file:
        try:
            return file.read(LARGEST_FILE + 1)
        except UnicodeDecodeError:
            raise InputError("the file is not UTF-8 text; save it as UTF-8") from None


def read_document(text: str) -> dict[str, Any]:
    document = read_toml(text, _KEYS)
    _check_placement(document)
    return document


def read_toml(text: str, keys: Collection[str]) -> dict[str, Any]:
    """The file's tables, with the version and the top-level keys checked."""
    if len(text) > LARGEST_FILE:
        raise InputError(f"too large: a problem file has at most {LARGEST_FILE:,} characters")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise InputError("not valid TOML: lists or tables are nested too deeply") from None
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}{_line_of(error, text)}") from None
    if (version := document.get("version", VERSION)) != VERSION:
        raise InputError(
            f"version: this stlguide reads version {VERSION}, not {described(version)}"
        )
    as_table(document, keys)
    return document


def _line_of(error: ValueError, text: str) -> str:
    line = str(error).rpartition("at line ")[2].partition(",")[0]
    return "\n  " + text.split("\n")[int(line) - 1][:100] if line.isdigit() else ""


def _check_placement(document: Table) -> None:
    """In TOML a key belongs to the table above it, so one added at the end goes astray."""
    for name, table in document.items():
        for key in _VALUES[1:] if isinstance(table, dict) else ():
            # `dt = 0.1` under [define] is an ordinary definition if the file has its own `dt`.
            if key in table and (name != "define" or key not in document):
                raise InputError(f"{name}.{key}: move {key} to the top, above the first [table]")


def _override(document: dict[str, Any], key: str, value: Any) -> None:
    if not isinstance(key, str):
        raise InputError('a key is text, such as "start.x"')
    *tables, last = ("system." + key if key.partition(".")[0] in _SYSTEM_KEYS else key).split(".")
    if (first := (tables or [last])[0]) not in _KEYS:
        if first in as_table(document.get("define", {})):
            raise InputError(f"a definition is changed as define.{first}")
        raise unknown("key", first, [*_KEYS, *_SYSTEM_KEYS])
    # A MuJoCo model has states that the file does not list.
    modelled = tables == ["system", "start"] and "mujoco" in as_table(document.get("system", {}))
    for name in tables:
        document = document.setdefault(name, {})
        as_table(document)
    stem, index = split_entry(last)
    if index and isinstance(document.get(stem), list):
        document[stem] = _with_entry(document[stem], stem, index, value)
        return
    known = last in document or (index and stem in document and tables != ["define"])
    if tables in (["data"], ["define"], ["system", "start"]) and not (known or modelled):
        raise unknown("name", last, document)  # a new one would be a slip that changes nothing
    if isinstance(value, Mapping) and isinstance(document.get(last), dict):
        value = {**document[last], **value}
    document[last] = value


def _with_entry(rows: Any, name: str, index: tuple[int, ...], value: Any) -> Any:
    if not index:
        return value
    check_index(name, (len(rows),) if isinstance(rows, list) else (), index[:1])
    changed = _with_entry(rows[index[0]], f"{name}[{index[0]}]", index[1:], value)
    return [*rows[: index[0]], changed, *rows[index[0] + 1 :]]


def _number(value: Any, place: str, scope: Scope) -> Any:
    """A number may be written as text too, such as "pi / 2"."""
    with located(place):
        return constant(scope.expression(value)) if isinstance(value, str) else value


def _uncertainty(
    document: Table, definitions: Table, system: System, scope: Scope
) -> Uncertainty | None:
    if "uncertainty" not in document:
        return None
    with located("uncertainty"):
        table = {
            key: {name: as_numbers(entry, f"{key}.{name}", scope) for name, entry in value.items()}
            if isinstance(value, Mapping)
            else value
            if key == "sensors"
            else _number(value, key, scope)
            for key, value in as_table(document["uncertainty"]).items()
        }
    with located("uncertainty.parameters"):
        parameters, equations = uncertain_parameters(
            table.pop("parameters", {}), document["system"], definitions, system, scope
        )
    return replace(read_uncertainty(table, system.states, equations, scope), parameters=parameters)
