"""What the names in a text mean."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from stlguide.expr.arrays import Array, Numeric, signal_array
from stlguide.expr.conditions import Conditions, Truth
from stlguide.expr.shapes import arrays_among
from stlguide.expr.tree import TIME, Expr, signal
from stlguide.runtime.errors import unknown
from stlguide.stl.size import SizeCheck
from stlguide.stl.tree import Formula


class Resource:
    """A value that only a function can read, such as a map."""

    kind = "a resource"  # as messages call it

    def named(self, name: str) -> Self:
        return self


class Table(Resource):
    """Under the name `prices`, its columns are the arrays `prices.hour` and so on."""

    kind = "a table"

    def __getitem__(self, heading: str) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class Template:
    """A definition with parameters. Its text is read anew for each call."""

    parameters: tuple[str, ...]
    text: str

    def usage(self, name: str) -> str:
        return f"{name}({', '.join(self.parameters)})"


Value = Expr | Array | Formula | Conditions | Resource
# It gets a `Value` for each argument, and a list of them for a generator.
Function = Callable[..., Any]


@dataclass
class Names:
    """Unless `strict`, a name that is not listed is a signal too.

    Signals that are `logged` may be Booleans and text; those of a system are numbers.
    """

    signals: Collection[str] = ()
    definitions: Mapping[str, Value | Template] = field(default_factory=dict)
    functions: Mapping[str, Function] = field(default_factory=dict)
    strict: bool = True
    logged: bool = False
    sizes: SizeCheck = field(default_factory=SizeCheck)
    _columns: dict[str, Array] = field(default_factory=dict)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """The signals `x[0]`, `x[1]` and so on are also the array `x`."""
        return {name: signal_array(name, to) for name, to in arrays_among(self.signals).items()}

    def __contains__(self, name: Any) -> bool:
        return name in self.definitions or name in self.arrays or name in self.signals

    def is_compound(self, name: str) -> bool:
        """Whether brackets after `name` hold an index or arguments."""
        found = self.definitions.get(name, self.arrays.get(name))
        return isinstance(found, Array | Conditions | Template) or bool(
            table_in(name, self.definitions)
        )

    def is_template(self, name: str) -> bool:
        return isinstance(self.definitions.get(name), Template)

    def is_plain(self, text: str) -> bool:
        """Whether `text`, such as `speed (m/s)`, is one name, brackets and all."""
        stem = text.partition("[")[0].partition("(")[0].rstrip()
        return text in self and not (self.is_compound(stem) and text.startswith("[", len(stem)))

    def lookup(self, name: str) -> Value | Template:
        if name in self.definitions:
            return self.definitions[name]
        if name in self.arrays:
            return self.arrays[name]
        if table := table_in(name, self.definitions):
            entries = cast(Table, self.definitions[table])[name.removeprefix(f"{table}.")]
            return self._columns.setdefault(name, Array(entries, name))
        if name in self.signals or name == TIME or not self.strict:
            return signal(name)
        raise unknown("name", name, [*self.arrays, *self.signals, *self.definitions])


def table_in(name: str, definitions: Mapping[str, Any]) -> str:
    """The table of which `name` is a column, if it is one."""
    stem, dot, _ = name.partition(".")
    return stem if dot and isinstance(definitions.get(stem), Table) else ""


def kind_of(value: Any) -> str:
    """What `value` is, for a message."""
    if isinstance(value, Array | Conditions):
        return f"an array{' of formulas,' * isinstance(value, Conditions)} of shape {value.shape}"
    if isinstance(value, Resource):
        return value.kind
    return {Expr: "a number", list: "a generator"}.get(type(value), "a formula")


def mismatch(value: Any, kind: Any) -> str:
    """Why `value` will not do where `kind` is needed."""
    if kind in (Truth, Formula):
        hint = "; compare it, as in x >= 0" * isinstance(value, Numeric)
        if isinstance(value, Array) and value.shape == (2,):
            hint += ". Intervals are closed, as in F[0,5]"
        return f"expected a formula, but this is {kind_of(value)}{hint}"
    wanted = {Expr: "a number", Numeric: "a number", Value: "a number, an array or a formula"}
    return f"expected {wanted.get(kind, 'range(n) or an array')}, but this is {kind_of(value)}"
