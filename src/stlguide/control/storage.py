"""Controller and guide files: safetensors arrays, with a JSON header of names and expressions."""

import json
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from stlguide.expr.operators import OPERANDS
from stlguide.expr.tree import Expr, from_rows, names, to_rows
from stlguide.runtime.errors import InputError

VERSION = 1
_WRITERS = {"controller": "solve", "guide": "train", "checkpoint": "train"}


@dataclass(frozen=True)
class Contents:
    """What a file stores. The getters check what they return, since files can be wrong."""

    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    graphs: Mapping[str, Sequence[Expr]] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)  # anything that JSON holds

    def array(self, name: str, *shape: int | None) -> np.ndarray:
        """The array called `name`. None in `shape` allows any size."""
        found = self.arrays[name]
        sizes = zip(found.shape, shape, strict=False)
        if found.ndim != len(shape) or any(want not in (None, size) for size, want in sizes):
            raise InputError(f"the array {name!r} has shape {found.shape}, not {shape}")
        if np.isnan(found).any():
            raise InputError(f"the array {name!r} holds NaN")
        return found

    def expressions(self, name: str, signals: Collection[str]) -> tuple[Expr, ...]:
        """The expressions called `name`, which may read only `signals`."""
        found = tuple(self.graphs[name])
        if strangers := [signal for signal in names(*found) if signal not in signals]:
            raise InputError(f"the expressions {name!r} read the unknown signal {strangers[0]!r}")
        return found


def encode(contents: Contents, kind: str = "controller") -> bytes:
    from safetensors.numpy import save

    arrays = {name: np.ascontiguousarray(array) for name, array in contents.arrays.items()}
    graphs = {name: to_rows(roots) for name, roots in contents.graphs.items()}
    header = json.dumps({"settings": contents.settings, "graphs": graphs})
    stamp = {"format": f"stlguide {kind}", "version": str(VERSION)}
    return save(arrays, {**stamp, "checksum": _checksum(header, arrays), "header": header})


def read(path: Path, kind: str = "controller") -> Contents:
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise InputError("no such file")
    try:
        with safe_open(path, "numpy") as file:
            stamp = file.metadata() or {}
            if stamp.get("format") != f"stlguide {kind}":
                raise InputError(f"not a {kind} file: `stlguide {_WRITERS[kind]}` writes those")
            if stamp.get("version") != str(VERSION):
                raise InputError(
                    f"the file has version {stamp.get('version')}; this stlguide reads {VERSION}"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"cut short, or not a {kind} file ({error})") from None
    if stamp.get("checksum") != _checksum(stamp["header"], arrays):
        raise InputError("the file is damaged: its checksum does not match")
    header = json.loads(stamp["header"])
    graphs = {name: _checked_graph(*graph) for name, graph in header["graphs"].items()}
    return Contents(arrays, graphs, header["settings"])


def _checksum(header: str, arrays: Mapping[str, np.ndarray]) -> str:
    total = zlib.crc32(header.encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), total)
    return f"{total:08x}"


def _checked_graph(rows: list[Any], roots: list[int]) -> list[Expr]:
    for row in rows:
        if isinstance(row, list):
            op, count = row[0], len(row) - 1
            if not count or OPERANDS.get(op, 0) not in (None, count):
                raise InputError(f"there is no operation {op!r} on {count} operands")
    built = from_rows(rows)
    return [built[root] for root in roots]
