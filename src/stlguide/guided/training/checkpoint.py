"""What an unfinished training has done so far, kept in a file so that it can go on."""

import time
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from stlguide.control.storage import Contents, encode, read
from stlguide.runtime.atomic import check_writable, write_atomically
from stlguide.runtime.errors import located

_SECONDS_BETWEEN_SAVES = 5


class Checkpoint:
    """Named trees of arrays. A file left by a training with another `identity` is not used."""

    def __init__(self, path: str | PathLike[str] | None, identity: str) -> None:
        self._path, self._identity = None if path is None else Path(path), identity
        self._parts: dict[str, list[Any]] = {}
        self._saved = time.monotonic()
        if self._path is None:
            return
        check_writable(self._path)
        if self._path.exists():
            with located(str(path)):
                contents = read(self._path, kind="checkpoint")
            if contents.settings["identity"] == identity:
                for name, count in contents.settings["parts"].items():
                    self._parts[name] = [contents.arrays[f"{name} {i}"] for i in range(count)]

    def __contains__(self, name: str) -> bool:
        return name in self._parts

    def leaves(self, name: str) -> list[Any]:
        return self._parts[name]

    def get(self, name: str, otherwise: Any) -> Any:
        """The tree called `name`, which has the structure and shapes of `otherwise`."""
        blank, structure = jax.tree.flatten(otherwise)
        pairs = zip(self._parts.get(name, blank), blank, strict=True)
        return jax.tree.unflatten(structure, [np.reshape(a, np.shape(b)) for a, b in pairs])

    def put(self, name: str, tree: Any) -> None:
        self._parts[name] = jax.tree.leaves(tree)
        if time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        if self._path and self._parts:
            parts = self._parts.items()
            arrays = {
                f"{name} {i}": np.asarray(a) for name, part in parts for i, a in enumerate(part)
            }
            settings = {"identity": self._identity, "parts": {name: len(p) for name, p in parts}}
            write_atomically(self._path, encode(Contents(arrays, {}, settings), kind="checkpoint"))
        self._saved = time.monotonic()

    def discard(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
