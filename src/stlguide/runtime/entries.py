"""Loosely typed values, from a file or from Python, read as numbers, lists and tables."""

import reprlib
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import FunctionType
from typing import Any, cast

from stlguide.runtime.errors import InputError, unknown


def described(value: Any) -> str:
    if isinstance(value, FunctionType):
        return "a function; wrap it in stlguide.predicate or stlguide.expression"
    return f"the text {reprlib.repr(value)}" if isinstance(value, str) else reprlib.repr(value)


def as_number(value: Any) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"expected a number, not {described(value)}")
    if not abs(cast(float, value)) < 1e308:
        raise InputError(f"expected a finite number, not {described(value)}")
    return float(value)


def as_seed(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {described(value)}")
    return int(value)


def as_count(name: str, value: Any, most: int) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise InputError(
            f"{name} must be a whole number from 1 to {most:,}, not {described(value)}"
        )
    return int(value)


def as_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | PathLike) or "\0" in str(value):
        raise InputError(f"{name} must be a path, not {described(value)}")
    return Path(value)


def as_list(value: Any) -> list[Any]:
    """A list, where one item may stand alone."""
    return list(value) if isinstance(value, list | tuple) else [value]


def as_table(
    value: Any,
    keys: Collection[str] | None = None,
    required: Collection[str] = (),
    kind: str = "key",
) -> Mapping[str, Any]:
    """A table that has every `required` key and, if `keys` are given, no others than those."""
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table of names and values, not {described(value)}")
    for key in value:
        if keys is not None and key not in keys:
            raise unknown(kind, str(key), keys)
    for key in required:
        if key not in value:
            raise InputError(f"the {kind} {key!r} is missing")
    return value
