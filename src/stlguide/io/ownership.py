"""Telling stlguide's own files from the user's by their contents, so that only those are replaced.

Each test must go on accepting what earlier releases wrote.
"""

import csv
import io
import json
import os
import re
import struct
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from os import PathLike
from typing import BinaryIO

from stlguide.runtime.atomic import check_writable, is_stream
from stlguide.runtime.errors import InputError

_HEAD = 2**24  # bytes; no file is read further to find out what it is
_SVG = rb'<svg xmlns="[^"]*" viewBox="0 0 1080 596" [^>]* role="img" aria-label="'
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 2160, 1192)
_GIF = b"GIF89a" + struct.pack("<HH", 570, 528)
_REPORT = rb'<!doctype html>\n.*<meta name="generator" content="stlguide report'
_TABLE = rb"(.*,)?seed,solved,robustness,cost,seconds,reason,folder\n"


def _begins(pattern: bytes, file: BinaryIO) -> bool:
    return bool(re.match(pattern, file.read(2**16)))


def _is_stored(kind: str, file: BinaryIO) -> bool:
    header = file.read(min(int.from_bytes(file.read(8), "little"), _HEAD))
    return header.startswith(b'{"') and f'"format":"stlguide {kind}"'.encode() in header


def _is_summary(file: BinaryIO) -> bool:
    return {"format", "solved", "min_robustness", "rollouts"} <= json.loads(file.read(_HEAD)).keys()


def _is_trajectory(file: BinaryIO) -> bool:
    """Even times from 0, each number as Python prints it, and the last input given twice."""
    with io.TextIOWrapper(file, "utf-8", newline="") as text:
        if text.read(2) != "t,":
            return False
        rows = csv.reader(text)
        last = deque([*islice(rows, 1, 3)], maxlen=2)
        start, dt = (float(row[0]) for row in last)
        for step, row in enumerate(rows, 2):
            if row[0] != repr(step * dt):
                return False
            last.append(row)
    printed = all(cell == repr(float(cell)) for row in last for cell in row)
    return start == 0 and printed and last[0][-1] == last[1][-1]


_TESTS: dict[str, Callable[[BinaryIO], bool]] = {
    "trajectory": _is_trajectory,
    "controller": partial(_is_stored, "controller"),
    "guide": partial(_is_stored, "guide"),
    "summary": _is_summary,
    "picture": partial(_begins, _SVG + b"|" + re.escape(_PNG)),
    "animation": partial(_begins, re.escape(_GIF)),
    "report": partial(_begins, _REPORT),
    "table": partial(_begins, _TABLE),
}


def is_ours(path: str | PathLike[str], kind: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return _TESTS[kind](file)
    except (ValueError, LookupError, AttributeError, RecursionError, csv.Error):
        return False


def check_replaceable(path: str | PathLike[str], kind: str) -> None:
    """Raise now, not after long work, if a `kind` cannot be written there without a loss."""
    check_writable(path)
    holds_data = os.path.exists(path) and not is_stream(path) and os.path.getsize(path)
    if holds_data and not is_ours(path, kind):
        raise refusal(path, kind)


def refusal(path: str | PathLike[str], kind: str) -> InputError:
    return InputError(
        f"that would overwrite {path}, which is no {kind} that stlguide wrote; "
        "move it away, or write somewhere else"
    )
