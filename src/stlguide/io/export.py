"""Writing a controller as C."""

import re
from os import PathLike
from pathlib import Path

from stlguide.control.controller import Controller
from stlguide.control.export.program import program
from stlguide.io.ownership import check_replaceable
from stlguide.runtime.atomic import write_atomically
from stlguide.runtime.entries import as_path, described
from stlguide.runtime.errors import InputError


def export(controller: Controller, path: str | PathLike[str]) -> Path:
    """Write a controller as C99 to `path`, and its header beside it, which is returned.

    The C names begin with the file's, so one program can hold several controllers.
    """
    if not isinstance(controller, Controller):
        raise InputError(
            "only a controller such as solution.policy can be exported, "
            f"not {described(controller)}"
        )
    path = as_path("path", path)
    if not re.fullmatch(r"[A-Za-z][\w. -]*\.c", path.name, re.ASCII):
        raise InputError(
            f"{path}: the file's name begins the names in the C, so it must start with a letter, "
            "hold only ASCII letters, digits, spaces and _ - . and end in .c"
        )
    header = path.with_suffix(".h")
    for each in (path, header):
        check_replaceable(each, "C file")
    texts = program(controller, re.sub(r"\W", "_", path.stem), header.name)
    for each, text in zip((path, header), texts, strict=True):
        write_atomically(each, text)
    return header
