"""Kinds of option values that several commands share."""

import argparse
import math
from collections.abc import Callable
from typing import Any

from stlguide.runtime.errors import InputError


def at_least(least: int, kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be {least} or more, not {text}")
        return value

    number.__name__ = "whole number" if kind is int else "number"  # argparse's message names it
    return number


def override(setting: str) -> tuple[str, str]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"{setting}: expected KEY=VALUE, as in start.x=1")
    return key.strip(), value
