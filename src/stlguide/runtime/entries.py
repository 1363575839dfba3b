"""Loosely typed values, from a file or from Python, read as numbers, lists and tables."""

import reprlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import FunctionType, NoneType, UnionType
from typing import Any, Literal, Union, cast, get_args, get_origin, get_type_hints

from stlguide.runtime.errors import InputError, unknown

_WORDS = {
    float: "a number",
    int: "a whole number",
    bool: "True or False",
    str: "text",
    NoneType: "None",
}
_SCALAR_KINDS = {float: "fiu", int: "iu", bool: "b"}  # of NumPy's and JAX's types


def described(value: Any) -> str:
    if isinstance(value, FunctionType):
        return "a function; wrap it in stlguide.predicate or stlguide.expression"
    if is_dataclass(type(value)):
        return f"an object of the class {type(value).__name__}"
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


def as_choice(kind: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise unknown(kind, value, known)
    return value


def as_items(name: str, value: Any, kind: Any, words: str = "") -> list[Any]:
    """The items of a list, an array or the like, each checked as by `check_type`."""
    if (
        not isinstance(value, Iterable)
        or isinstance(value, str | Mapping)
        or not getattr(value, "ndim", 1)
    ):
        raise InputError(f"{name} must be a list, not {described(value)}")
    for item in (items := list(value)):
        check_type(f"each entry of {name}", item, kind, words)
    return items


def check_type(name: str, value: Any, kind: Any, words: str = "") -> None:
    """Refuse an argument unless it fits the annotation `kind`, which `words` may describe."""
    if type(value) is not kind and not _fits(value, kind):
        raise InputError(f"{name} must be {words or _in_words(kind)}, not {described(value)}")


def check_fields(instance: Any) -> None:
    """Check each field of a dataclass against its annotation."""
    kinds = get_type_hints(type(instance))
    for field in fields(instance):
        check_type(field.name, getattr(instance, field.name), kinds[field.name])


def _fits(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin is tuple:
        if not isinstance(value, tuple):
            return False
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(_fits, value, parts))
    if kind in _SCALAR_KINDS and getattr(value, "shape", None) == ():
        return getattr(value.dtype, "kind", "f") in _SCALAR_KINDS[kind]
    if kind in (float, int):
        return isinstance(value, Real if kind is float else Integral) and type(value) is not bool
    return isinstance(value, kind)


def _in_words(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is tuple:
        return f"a tuple ({', '.join('...' if p is ... else p.__name__ for p in parts)})"
    if origin:
        return " or ".join(map(repr if origin is Literal else _in_words, parts))
    return _WORDS.get(kind) or f"a {kind.__name__}"
