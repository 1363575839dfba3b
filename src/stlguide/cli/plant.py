"""The option --plant."""

import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from stlguide.io.problem import load
from stlguide.problem.problem import Problem
from stlguide.runtime.errors import InputError, located, unknown
from stlguide.synthesis.plants.adapters.model import ModelPlant
from stlguide.synthesis.plants.trials import Plant, fitted


def load_plant(text: str, problem: Problem, overrides: Mapping[str, Any] | None = None) -> Plant:
    """The plant in a problem file, or named as `module:function` or `file.py:function`."""
    place, colon, name = text.rpartition(":")
    with located("--plant"):
        if colon and name.isidentifier():
            if overrides:
                raise InputError("noise cannot be added to a function; let it add its own")
            plant = _imported(place, name)
        elif text.endswith(".py") or not (Path(text).suffix or Path(text).exists()):
            raise InputError(f"expected a problem file or MODULE:FUNCTION, such as {text}:plant")
        else:
            plant = ModelPlant(load(text, overrides))
    fitted(problem, plant)
    return plant


def _imported(place: str, name: str) -> Any:
    folder, module = (
        (Path(place).parent, Path(place).stem) if place.endswith(".py") else (".", place)
    )
    sys.path.insert(0, str(Path(folder).resolve()))
    try:
        found = import_module(module)
    except Exception as error:  # the user's own code, so any failure is bad input
        raise InputError(f"importing {place} raised {type(error).__name__}: {error}") from None
    if not hasattr(found, name):
        with located(place):
            raise unknown("function", name, [n for n, v in vars(found).items() if callable(v)])
    return getattr(found, name)
